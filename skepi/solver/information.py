"""The information matrix of some columns, with the strata absorbed."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from skepi._arrays import Floats, cross_products
from skepi.families.strata import Strata

VANISHED = 1e-7  # a weight or an information this far below its start is on its way to zero
RIDGE = 1e-14  # keeps the information invertible while an estimate runs to infinity


class Information(Protocol):
    """Some columns and their information, which may be stored whole or in blocks."""

    def at(self, weights: Floats) -> Self:
        """With other weights on the rows."""

    def extended(self, columns: Floats) -> Self:
        """With more columns, which are orthonormal, and orthogonal to these and to the strata."""

    def predictor(self, coef: Floats) -> Floats:
        """The columns times ``coef``."""

    def score(self, residuals: Floats) -> Floats:
        """The columns' products with ``residuals``."""

    def solve(self, score: Floats) -> Floats:
        """The inverse of the information, times ``score``."""

    def n_unbounded(self) -> int:
        """The number of directions in which the estimate runs to infinity."""


@dataclass(frozen=True)
class DenseInformation:
    """``C' diag(weights) C``, with C the columns centred within strata."""

    strata: Strata
    columns: Floats
    matrix: Floats
    stratum_sums: Floats

    @classmethod
    def empty(cls, strata: Strata) -> Self:
        heights = len(strata.codes), 0, strata.count
        return cls(strata, *(np.empty((height, 0)) for height in heights))

    def at(self, weights: Floats) -> Self:
        strata, sums = self.strata, self.strata.sums(self.columns, weights)
        matrix = cross_products(self.columns, weights)
        matrix -= cross_products(sums, strata.inverse_totals(weights))
        matrix.flat[:: len(matrix) + 1] += RIDGE
        return type(self)(strata, self.columns, matrix, sums)

    def extended(self, columns: Floats) -> Self:
        rank, added = len(self.matrix), columns.shape[1]
        matrix = np.eye(rank + added)
        matrix[:rank, :rank] = self.matrix
        sums = np.hstack([self.stratum_sums, np.zeros((len(self.stratum_sums), added))])
        columns = np.hstack([self.columns, columns]) if rank else columns
        return type(self)(self.strata, columns, matrix, sums)

    def predictor(self, coef: Floats) -> Floats:
        return self.columns @ coef

    def score(self, residuals: Floats) -> Floats:
        return self.columns.T @ residuals

    def solve(self, score: Floats) -> Floats:
        return np.linalg.solve(self.matrix, score)

    def n_unbounded(self) -> int:
        return int(np.count_nonzero(np.linalg.eigvalsh(self.matrix) < VANISHED))
