"""Counts in strata, and the means that follow once each stratum's level is profiled out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from skepi._arrays import TINY, Floats, Ints, summing_matrix

_SAFE_EXPONENT = 50.0


def _below_highest(values: Floats, strata: Ints, n_strata: int) -> Floats:
    """Only differences within a stratum matter, and the exponentials of these cannot overflow."""
    highest = np.full(n_strata, -np.inf)
    np.maximum.at(highest, strata, values)
    return values - highest[strata]


@dataclass(frozen=True)
class Counts:
    """The outcome, its strata and its offset.

    A stratum without events gets means of zero, so its rows weigh nothing in any sum.
    """

    y: Floats
    strata: Ints
    offset: Floats
    totals: Floats
    inverse_totals: Floats

    @classmethod
    def of(cls, y: Floats, strata: Ints | None = None, offset: Floats | None = None) -> "Counts":
        """``strata`` holds non-negative codes; without it, all rows share one stratum."""
        strata = np.zeros(len(y), np.intp) if strata is None else strata.astype(np.intp)
        y, totals = np.asarray(y, dtype=float), np.bincount(strata, y).astype(float)
        inverse = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
        offset = np.zeros(len(y)) if offset is None else _below_highest(offset, strata, len(totals))
        return cls(y, strata, offset, totals, inverse)

    def take(self, rows: Ints) -> "Counts":
        return Counts.of(self.y[rows], self.strata[rows], self.offset[rows])

    @property
    def df(self) -> int:
        """Rows less strata, among the strata that have events."""
        return int((np.bincount(self.strata) - 1) @ (self.totals > 0))

    @cached_property
    def null_means(self) -> Floats:
        """The means under the strata and the offset alone."""
        return self.means(0.0)[0]

    def means(self, predictor: Floats | float) -> tuple[Floats, float]:
        """Means that sum to each stratum's total, and the conditional log-likelihood."""
        eta = predictor + self.offset
        if np.abs(eta).max(initial=0) > _SAFE_EXPONENT:
            eta = _below_highest(eta, self.strata, len(self.totals))
        rates = np.exp(eta)
        sums = np.bincount(self.strata, rates) + TINY
        rates *= (self.totals / sums)[self.strata]
        return rates, float(self.y @ eta - self.totals @ np.log(sums))

    def centre(self, columns: Floats, means: Floats) -> Floats:
        """Subtract from each column its mean within each stratum, weighted by ``means``."""
        weights = means * self.inverse_totals[self.strata]
        averages = summing_matrix(self.strata, len(self.totals), weights) @ columns
        centres = averages.take(self.strata, axis=0)
        return np.subtract(columns, centres, out=centres)

    def residuals(self, means: Floats) -> Floats:
        """Pearson residuals."""
        return (self.y - means) / np.sqrt(means + TINY)

    def deviances(self, means: Floats) -> Floats:
        """Each row's part of the Poisson deviance."""
        return 2 * (xlogy(self.y, self.y / (means + TINY)) - (self.y - means))

    def deviance(self, means: Floats) -> float:
        return max(float(self.deviances(means).sum()), 0.0)
