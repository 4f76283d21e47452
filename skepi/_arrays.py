"""The array types of annotations, and the few operations on them that every layer needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Dates: TypeAlias = NDArray[np.datetime64]
Matrix: TypeAlias = Floats | sparse.csc_array

TINY = np.finfo(float).tiny
MANY_COLUMNS = 40  # with fewer, a dense matrix is as fast as a sparse one


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray(order="C")


def summing_matrix(groups: Ints, n_groups: int, weights: Floats | None = None) -> sparse.csc_array:
    """The sparse (groups, rows) matrix that sums rows by group."""
    data = np.ones(len(groups)) if weights is None else weights
    starts = np.arange(len(groups) + 1, dtype=groups.dtype)
    return sparse.csc_array((data, groups, starts), shape=(n_groups, len(groups)))


def cross_products(columns: Floats, weights: Floats) -> Floats:
    """``columns' diag(weights) columns``, in blocks of rows that stay in the cache."""
    total, roots = np.zeros((columns.shape[1],) * 2), np.sqrt(weights)[:, None]
    for start in range(0, len(columns), 2048):
        block = columns[start : start + 2048] * roots[start : start + 2048]
        total += block.T @ block
    return total
