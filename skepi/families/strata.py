"""Sums and means within strata, which stand in for a column of dummies for each."""

from dataclasses import dataclass

import numpy as np

from skepi._arrays import Floats, Ints, summing_matrix


@dataclass(frozen=True)
class Strata:
    """Each row's stratum, as a code below ``count``. A model without strata has one."""

    codes: Ints
    count: int

    @classmethod
    def of(cls, codes: Ints) -> "Strata":
        return cls(codes.astype(np.intp), int(codes.max(initial=-1)) + 1)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.codes, minlength=self.count)

    def totals(self, values: Floats) -> Floats:
        if self.count == 1:
            return values.sum(keepdims=True)
        return np.bincount(self.codes, values, self.count).astype(float, copy=False)

    def inverse_totals(self, weights: Floats) -> Floats:
        """Zero for a stratum that weighs nothing."""
        totals = self.totals(weights)
        return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 1e-300)

    def sums(self, columns: Floats, weights: Floats) -> Floats:
        """The weighted sum of each column in each stratum, shaped (strata, columns)."""
        if self.count == 1:
            return (weights @ columns)[None]
        return summing_matrix(self.codes, self.count, weights) @ columns

    def centre(self, columns: Floats, weights: Floats) -> Floats:
        """Subtract from each column its weighted mean within each stratum."""
        means = self.sums(columns, weights) * self.inverse_totals(weights)[:, None]
        if self.count == 1:
            return columns - means
        centres = means.take(self.codes, axis=0)
        return np.subtract(columns, centres, out=centres)

    def below_highest(self, values: Floats) -> Floats:
        """Only differences within a stratum matter, and their exponentials cannot overflow."""
        highest = np.full(self.count, -np.inf)
        np.maximum.at(highest, self.codes, values)
        return values - highest[self.codes]

    def shares(self, logs: Floats) -> tuple[Floats, Floats]:
        """Each row's share of its stratum's sum of ``exp(logs)``, and the log of that share."""
        if np.abs(logs).max(initial=0) > 50:
            logs = self.below_highest(logs)
        values = np.exp(logs)
        totals = np.maximum(self.totals(values), 1e-300)
        return values / totals[self.codes], logs - np.log(totals)[self.codes]
