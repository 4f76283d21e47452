"""Newton's method on the conditional Poisson likelihood."""

from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from skepi._arrays import Floats
from skepi.poisson.counts import Counts

MAX_STEPS = 100
VANISHED = 1e-7  # a mean or an information this far below its start is on its way to zero
_TOLERANCE = 1e-9  # on the relative change in any mean
_NEGLIGIBLE = 1e-11  # of its null mean, for the change in a mean that may be heading for zero
_RIDGE = 1e-14  # keeps the information invertible while an estimate runs to infinity


class Curvature(Protocol):
    """The information at given means, for a design that may be dense or in blocks."""

    def at(self, means: Floats) -> Self: ...
    def predictor(self, coef: Floats) -> Floats: ...
    def score(self, residuals: Floats) -> Floats: ...
    def solve(self, score: Floats) -> Floats: ...
    def n_unbounded(self) -> int: ...


_Curvature = TypeVar("_Curvature", bound=Curvature)


@dataclass(frozen=True)
class Information:
    """``C' diag(means) C``, with C the columns centred within strata."""

    counts: Counts
    columns: Floats
    matrix: Floats
    stratum_sums: Floats

    @classmethod
    def of(cls, counts: Counts, columns: Floats, means: Floats) -> Self:
        weighted = columns * means[:, None]
        sums = counts.by_stratum @ weighted
        matrix = columns.T @ weighted - sums.T @ (sums * counts.inverse_totals[:, None])
        matrix.flat[:: len(matrix) + 1] += _RIDGE
        return cls(counts, columns, matrix, sums)

    def at(self, means: Floats) -> Self:
        return self.of(self.counts, self.columns, means)

    def predictor(self, coef: Floats) -> Floats:
        return self.columns @ coef

    def score(self, residuals: Floats) -> Floats:
        return self.columns.T @ residuals

    def solve(self, score: Floats) -> Floats:
        return np.linalg.solve(self.matrix, score)

    def n_unbounded(self) -> int:
        """The number of directions in which the estimate runs to infinity."""
        return int(np.count_nonzero(np.linalg.eigvalsh(self.matrix) < VANISHED))


def maximise(
    counts: Counts, information: _Curvature, coef: Floats
) -> tuple[Floats, Floats, _Curvature, bool]:
    """Climb from ``coef``, where the information is already known.

    Returns the coefficients, the means, the information there, and whether it converged.
    """
    total = counts.totals.sum()
    negligible = _NEGLIGIBLE * counts.null_means * (counts.y == 0)
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is halved
        means, likelihood = counts.means(information.predictor(coef))
        for _ in range(MAX_STEPS):
            step = information.solve(information.score(counts.y - means))
            trial_means, trial = counts.means(information.predictor(coef + step))
            # Stopping short of this step keeps the information exact for the means returned.
            if (np.abs(trial_means - means) <= _TOLERANCE * means + negligible).all():
                return coef, means, information, True
            for _ in range(MAX_STEPS):
                if trial >= likelihood - 1e-12 * (total + abs(likelihood)):
                    break
                step /= 2
                trial_means, trial = counts.means(information.predictor(coef + step))
            else:
                break
            coef, means, likelihood = coef + step, trial_means, trial
            information = information.at(means)
    return coef, means, information, False
