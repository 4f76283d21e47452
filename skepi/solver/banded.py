"""Many columns with few values in each row, as with a spline of time over many years.

This exists for speed alone. With ``ns(date, per_year=8)``, weekdays and a few dense columns, a
fit is about 3 times as fast as a dense one on 14 years, and 6 times on 23.

Orthonormal columns would be dense, so the products are taken of the columns as they stand, and
transformed after. That loses digits, and so serves only for columns that are well apart.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve, solve_triangular

from skepi._arrays import Floats, Ints, summing_matrix
from skepi.families import Family
from skepi.families.strata import Strata
from skepi.solver.basis import well_apart
from skepi.solver.information import RIDGE

_SLOWER = 60  # a sparse product's time for each multiplication, over a dense one's


@dataclass(frozen=True)
class Band:
    """One block of all the rows. Its columns, ``design @ transform``, are never formed."""

    strata: Strata
    design: sparse.csr_array
    sizes: Floats
    transform: Floats
    matrix: Floats

    @classmethod
    def of(cls, family: Family, design: sparse.csr_array) -> Self | None:
        """None if dense columns would be faster, or if these are too nearly redundant."""
        (n_rows, width), weights = design.shape, family.null.weights
        if _SLOWER * np.square(np.diff(design.indptr), dtype=float).sum() > n_rows * width**2:
            return None
        products = _centred_products(family.strata, design, weights)
        sizes, identity = np.sqrt(weights @ design.power(2)), np.eye(width)
        if not well_apart(products, sizes):
            return None
        transform = solve_triangular(np.linalg.cholesky(products).T, identity, check_finite=False)
        return cls(family.strata, design, sizes, transform, identity)

    @property
    def width(self) -> int:
        return len(self.matrix)

    def at(self, weights: Floats, common: Floats) -> tuple[Self, Floats]:
        """With other weights, and the products with the ``common`` columns within strata."""
        cross = self.score(self.strata.centre(common, weights) * weights[:, None])
        products = _centred_products(self.strata, self.design, weights)
        # The transform magnifies the products' rounding, so the ridge must go in before it.
        products.flat[:: self.width + 1] += RIDGE * self.sizes**2
        return replace(self, matrix=self.transform.T @ products @ self.transform), cross

    def add_predictor(self, total: Floats, coef: Floats) -> None:
        total += self.design @ (self.transform @ coef)

    def score(self, residuals: Floats) -> Floats:
        return np.asarray(self.transform.T @ (self.design.T @ residuals))

    def solve(self, score: Floats) -> Floats:
        return np.asarray(lu_solve(self._factor, score, check_finite=False))

    @cached_property
    def _factor(self) -> tuple[Floats, Ints]:
        factors, pivots = lu_factor(self.matrix, check_finite=False)
        return factors, pivots


def _centred_products(strata: Strata, design: sparse.csr_array, weights: Floats) -> Floats:
    sums = summing_matrix(strata.codes, strata.count, weights).tocsr() @ design
    return _products(design, weights) - _products(sums, strata.inverse_totals(weights))


def _products(columns: sparse.csr_array, weights: Floats) -> Floats:
    values = columns.data * np.repeat(weights, np.diff(columns.indptr))
    weighted = sparse.csr_array((values, columns.indices, columns.indptr), columns.shape)
    return np.asarray((columns.T.tocsr() @ weighted).toarray())
