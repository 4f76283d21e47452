"""A fit in which many columns each belong to one stratum, as when every summer has its own spline.

The information is an arrow of many small blocks, which are eliminated all at once. Time and memory
are then linear in the strata, where a dense fit's are cubic and quadratic.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from skepi._arrays import MANY_COLUMNS, Bools, Floats, Ints, Matrix, dense
from skepi.families import Family
from skepi.solver.banded import fit_banded
from skepi.solver.basis import Basis, orthonormal_basis
from skepi.solver.fit import GLMFit, fit_glm
from skepi.solver.information import RIDGE, VANISHED, DenseInformation
from skepi.solver.newton import maximise


@dataclass(frozen=True)
class OwnColumns:
    """Columns that are zero outside one stratum, in the order of those ``strata``."""

    columns: sparse.csc_array
    strata: Ints

    @cached_property
    def slots(self) -> Bools:
        """A row for each stratum that has columns, padded with False to the widest."""
        widths = np.unique(self.strata, return_counts=True)[1]
        return np.arange(widths.max(initial=0)) < widths[:, None]

    @cached_property
    def packed(self) -> Floats:
        """Each row's values in the columns of its own stratum."""
        return np.asarray(self.columns @ np.eye(self.slots.shape[1])[self.slots.nonzero()[1]])

    @cached_property
    def transposed(self) -> sparse.csr_array:
        return self.columns.T

    def by_stratum(self, values: Floats) -> Floats:
        """From a row for each column, to a padded block for each stratum."""
        blocks = np.zeros(self.slots.shape + values.shape[1:])
        blocks[self.slots] = values
        return blocks


@dataclass(frozen=True)
class Blocks:
    """The information of the strata's own columns, and then of the common ones."""

    own: OwnColumns
    blocks: Floats
    cross: Floats
    common: DenseInformation

    def at(self, weights: Floats) -> Self:
        own, strata, width = self.own, self.common.strata, self.blocks.shape[1]
        centred = strata.centre(np.hstack([own.packed, self.common.columns]), weights)
        products = own.transposed @ (centred * weights[:, None])
        diagonal = np.where(own.slots, RIDGE, 1)[:, None] * np.eye(width)
        blocks = own.by_stratum(products[:, :width]) + diagonal
        return type(self)(own, blocks, products[:, width:], self.common.at(weights))

    def extended(self, columns: Floats) -> Self:
        cross = np.pad(self.cross, [(0, 0), (0, columns.shape[1])])
        return replace(self, cross=cross, common=self.common.extended(columns))

    def predictor(self, coef: Floats) -> Floats:
        n_own = len(self.cross)
        return np.asarray(self.own.columns @ coef[:n_own] + self.common.predictor(coef[n_own:]))

    def score(self, residuals: Floats) -> Floats:
        return np.concatenate([self.own.transposed @ residuals, self.common.score(residuals)])

    def solve(self, score: Floats) -> Floats:
        (slopes, complement), own = self._eliminated, score[: len(self.cross)]
        common = np.linalg.solve(complement, score[len(own) :] - slopes.T @ own)
        return np.concatenate([self._solve_own(own) - slopes @ common, common])

    def n_unbounded(self) -> int:
        matrices = self.blocks, self._eliminated[1]
        return sum(int(np.count_nonzero(np.linalg.eigvalsh(m) < VANISHED)) for m in matrices)

    def _solve_own(self, score: Floats) -> Floats:
        blocks = self.own.by_stratum(score if score.ndim == 2 else score[:, None])
        return (self._inverses @ blocks)[self.own.slots].reshape(score.shape)

    @cached_property
    def _inverses(self) -> Floats:
        return np.linalg.inv(self.blocks)

    @cached_property
    def _eliminated(self) -> tuple[Floats, Floats]:
        """The common columns' slopes on the strata's own, and the Schur complement."""
        slopes = self._solve_own(self.cross)
        return slopes, self.common.matrix - self.cross.T @ slopes


def fit_in_blocks(family: Family, design: Matrix) -> GLMFit:
    """What ``fit_glm`` gives, but sooner if many columns each cover only a block of rows."""
    if design.shape[1] >= MANY_COLUMNS and (whitened := _whiten(family, design)):
        basis, start = whitened
        zeros = np.zeros(basis.transform.shape[1])
        fit = GLMFit.of(maximise(family, start, zeros), basis)
        # With very few events the blocks can stall before an estimate is seen to run away.
        return fit if fit.converged else fit_glm(family, dense(design))
    banded = None if isinstance(design, np.ndarray) else fit_banded(family, design)
    return banded or fit_glm(family, dense(design))


def _whiten(family: Family, design: Matrix) -> tuple[Basis, Blocks] | None:
    """None if blocks would gain nothing, or would not keep the first of repeated columns."""
    owners = _owners(family.strata.codes, design)
    own, common = np.flatnonzero(owners >= 0), np.flatnonzero(owners < 0)
    if len(own) < MANY_COLUMNS or family.strata.count < 2:
        return None
    own = own[np.argsort(owners[own], kind="stable")]
    first, columns = _whiten_own(family, OwnColumns(sparse.csc_array(design[:, own]), owners[own]))

    weights, rest = family.null.weights, dense(design[:, common])
    root, centred = np.sqrt(weights)[:, None], family.strata.centre(rest, weights)
    slopes = columns.transposed @ (centred * weights[:, None])
    left = centred - columns.columns @ slopes
    norms = (np.linalg.norm(root * values, axis=0) for values in (rest, centred))
    second = orthonormal_basis(root * left, *norms)
    if not len(slopes) or (common[~second.transform.any(axis=1)] < own.max()).any():
        return None

    shift, rank = -first.transform @ slopes, len(slopes)
    hidden = first.scale[:, None] * (shift / second.scale) @ second.null
    order = np.argsort(np.concatenate([own, common]))
    basis = Basis(
        _triangular(first.transform, shift @ second.transform, second.transform)[order],
        _triangular(first.null, hidden, second.null)[order],
        np.concatenate([first.scale, second.scale])[order],
    )
    n_blocks, width = columns.slots.shape
    identity, none = np.tile(np.eye(width), (n_blocks, 1, 1)), DenseInformation.empty(family.strata)
    start = Blocks(columns, identity, np.empty((rank, 0)), none)
    return basis, start.extended(left @ second.transform)


def _owners(strata: Ints, design: Matrix) -> Ints:
    """The one stratum outside which each column is zero, or -1. Any will do for zeros alone."""
    used = sparse.csc_array(design != 0)
    filled = np.diff(used.indptr) > 0
    seen, starts = strata[used.indices], used.indptr[:-1][filled]
    low, high = (extreme.reduceat(seen, starts) for extreme in (np.minimum, np.maximum))
    owners = np.full(len(filled), strata[0])
    owners[filled] = np.where(low == high, low, -1)
    return owners


def _whiten_own(family: Family, own: OwnColumns) -> tuple[Basis, OwnColumns]:
    weights = family.null.weights
    root, centred = np.sqrt(weights)[:, None], family.strata.centre(own.packed, weights)
    strata, order = np.unique(own.strata), np.argsort(family.strata.codes, kind="stable")
    spans = np.searchsorted(family.strata.codes[order], [strata, strata + 1]).T
    bases, whitened, members = [], [], []
    for (start, end), width in zip(spans, own.slots.sum(axis=1), strict=True):
        rows = order[start:end]
        sizes = np.linalg.norm(root[rows] * own.packed[rows, :width], axis=0)
        bases.append(orthonormal_basis(root[rows] * centred[rows, :width], sizes))
        whitened.append((centred[rows, :width] @ bases[-1].transform).T)
        members += [rows] * len(whitened[-1])
    columns = sparse.csc_array(
        (
            np.concatenate(whitened, axis=None),
            np.concatenate([order[:0], *members]),
            np.cumsum([0, *map(len, members)]),
        ),
        shape=(len(weights), len(members)),
    )
    basis = Basis(
        block_diag(*(basis.transform for basis in bases)),
        block_diag(*(basis.null for basis in bases)),
        np.concatenate([basis.scale for basis in bases]),
    )
    return basis, OwnColumns(columns, np.repeat(strata, [*map(len, whitened)]))


def _triangular(first: Floats, corner: Floats, second: Floats) -> Floats:
    return np.block([[first, corner], [np.zeros((len(second), first.shape[1])), second]])
