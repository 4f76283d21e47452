"""Turn a design into orthonormal columns, so that nothing depends on a column's scale."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from skepi._arrays import Bools, Floats, cross_products

_REDUNDANT = 1e-7  # of a column's variation within strata; R's lm has the same tolerance
_ROUNDING = 1e-12  # of its size before centring
_APART = 1e-6  # least eigenvalue of the columns' correlations that leaves ten good digits
_HIDDEN = 1e-5  # of a contrast, lying where the data cannot see
_BLOCK = 512


@dataclass(frozen=True)
class Basis:
    """A full-rank version of a design.

    Attributes
    ----------
    transform : ndarray of shape (columns, rank)
        ``design @ transform`` is orthonormal. The rows of redundant columns are zero.
    null : ndarray of shape (columns, columns - rank)
        The directions of the coefficients that the data cannot see, in units of ``scale``.
    scale : ndarray of shape (columns,)
    """

    transform: Floats
    null: Floats
    scale: Floats

    def of_last(self, n_columns: int) -> "Basis":
        """For contrasts on the last columns alone."""
        rows = slice(len(self.scale) - n_columns, None)
        return Basis(self.transform[rows], self.null[rows], self.scale[rows])

    def estimable(self, contrasts: Floats) -> Bools:
        """Whether the data determine each row of ``contrasts`` times the coefficients."""
        scaled = contrasts / self.scale
        hidden = np.linalg.norm(scaled @ self.null, axis=1)
        return hidden <= _HIDDEN * np.linalg.norm(scaled, axis=1)

    def estimable_span(self, contrasts: Floats) -> Floats:
        """Rows that span the combinations of ``contrasts`` which the data determine."""
        scaled = contrasts / self.scale
        norms = np.linalg.norm(scaled, axis=1, keepdims=True)
        vectors, values, _ = np.linalg.svd(scaled @ self.null / norms)
        return np.asarray(vectors.T[np.count_nonzero(values > _HIDDEN) :] @ (contrasts / norms))


def well_apart(products: Floats, norms: Floats) -> bool:
    """Whether the cross-products of columns of these sizes can stand in for the columns."""
    return bool(
        norms.all() and (np.linalg.eigvalsh(products / norms / norms[:, None]) > _APART).all()
    )


def _triangular_factor(matrix: Floats, weights: Floats | None) -> Floats:
    """The R of a QR decomposition.

    Cholesky's factor of the cross-products is far cheaper, and as good for columns that are well
    apart. For the rest, blocks of rows stay in the cache and need no large copies.
    """
    products = matrix.T @ matrix if weights is None else cross_products(matrix, weights)
    if well_apart(products, np.sqrt(np.diagonal(products))):
        return np.linalg.cholesky(products).T
    matrix = matrix if weights is None else matrix * np.sqrt(weights)[:, None]
    size = max(_BLOCK, 16 * matrix.shape[1])
    if len(matrix) > size:
        blocks = np.split(matrix, range(size, len(matrix), size))
        matrix = np.vstack([np.linalg.qr(block, mode="r") for block in blocks])
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def orthonormal_basis(
    centred: Floats, sizes: Floats, variation: Floats | float = 0.0, weights: Floats | None = None
) -> Basis:
    """Keep, in order, each column that those before it do not explain.

    ``sizes`` are the columns' norms before centring, which tell rounding noise from variation.
    If other columns have already been taken out of these, ``variation`` is their norm before that.
    The result is orthonormal under the rows' ``weights``.
    """
    width = centred.shape[1]
    upper = np.zeros((width, width))
    upper[: len(centred)] = _triangular_factor(centred, weights)
    norms = np.linalg.norm(upper, axis=0)
    noise = _ROUNDING * sizes + _REDUNDANT * variation
    varies = norms > noise
    scale = np.where(varies, norms, np.where(sizes > 0, sizes, 1.0))
    upper *= varies / scale
    tolerance = _REDUNDANT + noise / scale

    kept = np.flatnonzero(varies)
    while True:
        triangle = np.linalg.qr(upper[:, kept], mode="r")
        explained = np.abs(np.diagonal(triangle)) <= tolerance[kept]
        if not explained.any():
            break
        kept = np.delete(kept, explained.argmax())  # the diagonal after it cannot be trusted

    transform = np.zeros((width, len(kept)))
    inverse = solve_triangular(triangle, np.eye(len(kept)), check_finite=False)
    transform[kept] = inverse / scale[kept, None]
    null = np.delete(np.eye(width), kept, axis=1)
    if null.size:
        null[kept] = -np.linalg.lstsq(upper[:, kept], upper @ null)[0]
    return Basis(transform, null, scale)
