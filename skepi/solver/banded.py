"""A fit to a wide design with few values in each row, as with a spline of time over many years.

Orthonormal columns would be dense, so the products are taken of the design as it stands, and
transformed after. That loses digits, and so serves only for columns that are well apart.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, lu_factor, lu_solve, solve_triangular

from skepi._arrays import Floats, summing_matrix
from skepi.families import Family
from skepi.solver.basis import Basis, well_apart
from skepi.solver.fit import GLMFit
from skepi.solver.information import RIDGE, VANISHED
from skepi.solver.newton import maximise

_SLOWER = 60  # a sparse product's time for each multiplication, over a dense one's


@dataclass(frozen=True)
class Banded:
    """The information of the columns ``design @ transform``, which are never formed."""

    family: Family
    design: sparse.csr_array
    transform: Floats
    matrix: Floats

    def at(self, weights: Floats) -> Self:
        products = _centred_products(self.family, self.design, weights)
        matrix = self.transform.T @ products @ self.transform
        matrix.flat[:: len(matrix) + 1] += RIDGE
        return replace(self, matrix=matrix)

    def extended(self, columns: Floats) -> Self:
        design = sparse.hstack([self.design, sparse.csr_array(columns)], format="csr")
        grown = (block_diag(m, np.eye(columns.shape[1])) for m in (self.transform, self.matrix))
        return type(self)(self.family, design, *grown)

    def predictor(self, coef: Floats) -> Floats:
        return np.asarray(self.design @ (self.transform @ coef))

    def score(self, residuals: Floats) -> Floats:
        return np.asarray(self.transform.T @ (self.design.T @ residuals))

    def solve(self, score: Floats) -> Floats:
        return np.asarray(lu_solve(self._factor, score, check_finite=False))

    def n_unbounded(self) -> int:
        return int(np.count_nonzero(np.linalg.eigvalsh(self.matrix) < VANISHED))

    @cached_property
    def _factor(self) -> Any:
        return lu_factor(self.matrix, check_finite=False)


def fit_banded(family: Family, design: sparse.csc_array) -> GLMFit | None:
    """None where a dense fit would be faster, or is needed for redundant or runaway estimates."""
    rows, (n_rows, width), weights = design.tocsr(), design.shape, family.null.weights
    if _SLOWER * np.square(np.diff(rows.indptr), dtype=float).sum() > n_rows * width**2:
        return None
    products = _centred_products(family, rows, weights)
    if not well_apart(products, np.sqrt(weights @ rows.power(2))):
        return None
    transform = solve_triangular(np.linalg.cholesky(products).T, np.eye(width), check_finite=False)
    basis = Basis(transform, np.empty((width, 0)), np.sqrt(np.diagonal(products)))
    start = Banded(family, rows, transform, np.eye(width))
    fit = GLMFit.of(maximise(family, start, np.zeros(width)), basis)
    return fit if fit.converged and (fit.weights >= VANISHED * weights).all() else None


def _centred_products(family: Family, design: sparse.csr_array, weights: Floats) -> Floats:
    strata = family.strata
    sums = summing_matrix(strata.codes, strata.count, weights).tocsr() @ design
    return _products(design, weights) - _products(sums, strata.inverse_totals(weights))


def _products(columns: sparse.csr_array, weights: Floats) -> Floats:
    return np.asarray((columns.T @ (sparse.diags_array(weights) @ columns)).toarray())
