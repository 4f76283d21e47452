"""Newton's method on the conditional Poisson likelihood."""

from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from skepi._arrays import Floats, summing_matrix
from skepi.families.poisson import Counts

MAX_STEPS = 100
VANISHED = 1e-7  # a mean or an information this far below its start is on its way to zero
_TOLERANCE = 1e-10  # on the relative change in any mean
_NEGLIGIBLE = 1e-11  # of its null mean, for the change in a mean that may be heading for zero
_STILL_FAST = 1e-3  # while each step gains this much less than the last, the information is kept
_BLOCK = 1024
RIDGE = 1e-14  # keeps the information invertible while an estimate runs to infinity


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
        sums = summing_matrix(counts.strata, len(counts.totals), means) @ columns
        matrix = _products(columns, means) - _products(sums, counts.inverse_totals)
        matrix.flat[:: len(matrix) + 1] += RIDGE
        return cls(counts, columns, matrix, sums)

    @classmethod
    def empty(cls, counts: Counts) -> Self:
        heights = len(counts.y), 0, len(counts.totals)
        return cls(counts, *(np.empty((height, 0)) for height in heights))

    def at(self, means: Floats) -> Self:
        return self.of(self.counts, self.columns, means)

    def extended(self, columns: Floats) -> Self:
        """With more columns, which are orthonormal, and orthogonal to these and to the strata."""
        rank, added = len(self.matrix), columns.shape[1]
        matrix = np.eye(rank + added)
        matrix[:rank, :rank] = self.matrix
        sums = np.hstack([self.stratum_sums, np.zeros((len(self.stratum_sums), added))])
        columns = np.hstack([self.columns, columns]) if rank else columns
        return type(self)(self.counts, columns, matrix, sums)

    def predictor(self, coef: Floats) -> Floats:
        return self.columns @ coef

    def score(self, residuals: Floats) -> Floats:
        return self.columns.T @ residuals

    def solve(self, score: Floats) -> Floats:
        return np.linalg.solve(self.matrix, score)

    def n_unbounded(self) -> int:
        """The number of directions in which the estimate runs to infinity."""
        return int(np.count_nonzero(np.linalg.eigvalsh(self.matrix) < VANISHED))


def _products(columns: Floats, weights: Floats) -> Floats:
    """``columns' diag(weights) columns``, in blocks of rows that stay in the cache."""
    total = np.zeros((columns.shape[1],) * 2)
    for start in range(0, len(columns), _BLOCK):
        block = columns[start : start + _BLOCK]
        total += block.T @ (block * weights[start : start + _BLOCK, None])
    return total


def maximise(
    counts: Counts, information: _Curvature, coef: Floats
) -> tuple[Floats, Floats, _Curvature, bool]:
    """Climb from ``coef``, where the information is already known.

    Returns the coefficients, the means, the information there, and whether it converged.
    """
    total = counts.totals.sum()
    negligible = _NEGLIGIBLE * counts.null_means * (counts.y == 0)
    current, last_gain = True, np.inf
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is halved
        means, likelihood = counts.means(information.predictor(coef))
        for _ in range(MAX_STEPS):
            score = information.score(counts.y - means)
            step = information.solve(score)
            if not current and score @ step > _STILL_FAST * last_gain:
                information, current = information.at(means), True
                step = information.solve(score)
            trial_means, trial = counts.means(information.predictor(coef + step))
            # Stopping short of this step keeps the information exact for the means returned.
            if (np.abs(trial_means - means) <= _TOLERANCE * means + negligible).all():
                return coef, means, information if current else information.at(means), True
            for _ in range(MAX_STEPS):
                if trial >= likelihood - 1e-12 * (total + abs(likelihood)):
                    break
                step /= 2
                trial_means, trial = counts.means(information.predictor(coef + step))
            else:
                break
            coef, means, likelihood = coef + step, trial_means, trial
            current, last_gain = False, float(score @ step)
    return coef, means, information.at(means), False
