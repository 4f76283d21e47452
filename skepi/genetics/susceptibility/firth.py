"""Firth's penalised likelihood: its maximum, and its profile along one contrast."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from skepi._arrays import Floats
from skepi.genetics.susceptibility.likelihood import Likelihood, inverse, spectrum


def firth_estimate(likelihood: Likelihood, plain: Floats) -> Floats:
    """Maximise the log likelihood plus half the log determinant of the information."""
    # It need not be concave, as when a few rows have much leverage, so either start can be stuck.
    ends = [_descend(likelihood, s, _whitening(likelihood, s)) for s in (plain, 0 * plain)]
    return min(ends, key=lambda end: end[1])[0]


@dataclass(frozen=True)
class Profile:
    """The penalised likelihood of ``direction @ coef``, with all else at its best.

    Distances from Firth's estimate, ``coef``, are roots of twice the drop in that likelihood, and
    are read as z statistics. Wald's would make the limits of a large odds ratio too low.
    """

    likelihood: Likelihood
    coef: Floats
    direction: Floats

    def distance_to_zero(self) -> float:
        along, across = self._axes()
        start = self.coef - along * (self.direction @ self.coef) / (self.direction @ along)
        least = _descend(self.likelihood, start, across)[1]
        return float(np.sqrt(2 * max(least - _loss(self.likelihood, self.coef)[0], 0)))

    def limit(self, distance: float) -> float:
        """The value that far above the estimate, or below it if ``distance`` is negative."""
        axes = np.column_stack(self._axes()) * distance
        least, first = _loss(self.likelihood, self.coef)[0], np.eye(len(self.coef))[0]

        @lru_cache(maxsize=1)
        def room(*step: float) -> tuple[float, Floats]:
            value, gradient = _loss(self.likelihood, self.coef + axes @ step)
            return 0.5 - (value - least) / distance**2, -gradient @ axes / distance**2

        within = {"type": "ineq", "fun": lambda u: room(*u)[0], "jac": lambda u: room(*u)[1]}
        found = minimize(
            lambda u: (-u[0], -first), first, jac=True, method="SLSQP", constraints=within, tol=1e-7
        )
        if abs(room(*found.x)[0]) > 1e-3:
            return float(np.copysign(np.inf, distance))
        return float(self.direction @ (self.coef + axes @ found.x))

    def _axes(self) -> tuple[Floats, Floats]:
        """Steps of one standard error: that which raises the contrast, and those that keep it."""
        scale = _whitening(self.likelihood, self.coef)
        rise = self.direction @ scale
        return scale @ rise / np.linalg.norm(rise), scale @ null_space(rise[None])


def _loss(likelihood: Likelihood, coef: Floats) -> tuple[float, Floats]:
    information = likelihood(coef, None).information
    at = likelihood(coef, inverse(information))
    value = at.value + np.log(spectrum(information)[0]).sum() / 2
    return -value, -at.scores.sum(axis=0) - at.tilt / 2


def _whitening(likelihood: Likelihood, coef: Floats) -> Floats:
    values, vectors = spectrum(likelihood(coef, None).information)
    return np.asarray(vectors / np.sqrt(np.maximum(values, 1e-2)))


def _descend(likelihood: Likelihood, start: Floats, axes: Floats) -> tuple[Floats, float]:
    """Where the loss is least, of the points that ``axes`` reach from ``start``, and its value."""
    if not axes.size:
        return start, _loss(likelihood, start)[0]

    def loss(step: Floats) -> tuple[float, Floats]:
        value, gradient = _loss(likelihood, start + axes @ step)
        return value, gradient @ axes

    found = minimize(loss, np.zeros(axes.shape[1]), jac=True, method="BFGS", tol=1e-6)
    return start + axes @ found.x, float(found.fun)
