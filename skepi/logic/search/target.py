"""What a rule is to explain: the residuals of a base model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skepi._arrays import Floats, Ints
from skepi.families.poisson import Counts
from skepi.solver.fit import Solution, fit_poisson


@dataclass(frozen=True)
class Target:
    """A rule with the column h has the statistic ``(a @ residuals)**2 / (a @ a)``.

    There ``a = scores(h)`` is h, weighted by the root of ``base.means``, less all that the strata
    and columns of ``base`` explain. That is the drop in the weighted sum of squares.
    """

    base: Solution[Any]
    residuals: Floats

    @classmethod
    def poisson(cls, fit: Solution[Any]) -> "Target":
        """The efficient score test."""
        return cls(fit, fit.residuals)

    @classmethod
    def linear(
        cls, y: Floats, design: Floats | None = None, strata: Ints | None = None
    ) -> "Target":
        """Least squares, whose geometry is that of a Poisson fit with every mean at 1."""
        design = np.empty((len(y), 0)) if design is None else design
        base = fit_poisson(Counts.of(np.ones(len(y)), strata), design)
        return cls(base, base.residualise(y[:, None])[:, 0])

    def scores(self, columns: Floats) -> Floats:
        return self.base.efficient_scores(columns)
