"""Fit a design in the layout that suits it: in blocks, as a band, or dense."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from skepi._arrays import MANY_COLUMNS, Floats, Ints, Matrix, dense
from skepi.families import Family
from skepi.solver.banded import Band
from skepi.solver.basis import Basis
from skepi.solver.blocks import Block, BlockInformation, Stack, stacked
from skepi.solver.fit import GLMFit, fit_glm
from skepi.solver.newton import maximise

_FULL = 0.25  # a column with values on more of the rows is kept out of a band
_Own = tuple[Ints, Basis, Sequence[Stack | Band]]  # columns to eliminate, with their positions


def fit_design(family: Family, design: Matrix) -> GLMFit:
    """What ``fit_glm`` gives, but sooner if many columns are zero on most rows."""
    own = design.shape[1] >= MANY_COLUMNS and (_blocks(family, design) or _band(family, design))
    if not own:
        return fit_glm(family, dense(design))
    positions, first, parts = own
    common = np.delete(np.arange(design.shape[1]), positions)
    start, second, slopes = BlockInformation.whiten(family, parts, dense(design[:, common]))
    if (common[~second.transform.any(axis=1)] < positions.max()).any():
        return fit_glm(family, dense(design))  # of repeated columns, the first must be kept

    shift = -first.transform @ slopes
    hidden = first.scale[:, None] * (shift / second.scale) @ second.null
    order = np.argsort(np.concatenate([positions, common]))
    basis = Basis(
        _triangular(first.transform, shift @ second.transform, second.transform)[order],
        _triangular(first.null, hidden, second.null)[order],
        np.concatenate([first.scale, second.scale])[order],
    )
    return GLMFit.of(maximise(family, start, np.zeros(start.rank)), basis)


def fit_pooled(cities: Sequence[Family], confounders: Sequence[Floats], common: Floats) -> GLMFit:
    """A block for each city. ``coef`` are those of ``common``, which has their rows in turn."""
    family = _joined(cities)
    rows = np.split(np.arange(len(common)), np.cumsum([len(city.y) for city in cities])[:-1])
    blocks = (Block.of(family, *city) for city in zip(rows, confounders, strict=True))
    start, basis, _ = BlockInformation.whiten(family, stacked(blocks), common)
    return GLMFit.of(maximise(family, start, np.zeros(start.rank)), basis)


def _joined(cities: Sequence[Family]) -> Family:
    firsts = np.cumsum([0, *(city.strata.count for city in cities[:-1])])
    codes = [city.strata.codes + first for city, first in zip(cities, firsts, strict=True)]
    return cities[0].of(
        np.concatenate([city.y for city in cities]),
        np.concatenate(codes),
        np.concatenate([city.offset for city in cities]),
        np.concatenate([city.sample_weight for city in cities]),
    )


def _blocks(family: Family, design: Matrix) -> _Own | None:
    """A block for each stratum that has columns of its own, if there are many such columns."""
    codes = family.strata.codes
    if family.strata.count < 2:
        return None
    owners = _owners(codes, design)
    if np.count_nonzero(owners >= 0) < MANY_COLUMNS:
        return None
    own, order = np.argsort(owners, kind="stable"), np.argsort(codes, kind="stable")
    own = own[owners[own] >= 0]
    diagonal, strata = sparse.csr_array(design[:, own])[order], np.unique(owners[own])
    spans = (np.searchsorted(c, [strata, strata + 1]).T for c in (codes[order], owners[own]))
    found = [
        (Block.of(family, order[top:end], diagonal[top:end, left:right].toarray()), own[left:right])
        for (top, end), (left, right) in zip(*spans, strict=True)
    ]
    blocks, positions = zip(*sorted(found, key=lambda pair: pair[0].shape), strict=True)
    basis = Basis(
        block_diag(*(block.basis.transform for block in blocks)),
        block_diag(*(block.basis.null for block in blocks)),
        np.concatenate([block.basis.scale for block in blocks]),
    )
    return np.concatenate(positions), basis, stacked(blocks)


def _owners(strata: Ints, design: Matrix) -> Ints:
    """The one stratum outside which each column is zero, or -1. Any will do for zeros alone."""
    used = sparse.csc_array(design != 0)
    filled = np.diff(used.indptr) > 0
    seen, starts = strata[used.indices], used.indptr[:-1][filled]
    low, high = (extreme.reduceat(seen, starts) for extreme in (np.minimum, np.maximum))
    owners = np.full(len(filled), strata[0])
    owners[filled] = np.where(low == high, low, -1)
    return owners


def _band(family: Family, design: Matrix) -> _Own | None:
    """The columns that are zero on most rows, if there are many."""
    counts = (design != 0).sum(axis=0)
    own = np.flatnonzero((counts > 0) & (counts <= _FULL * design.shape[0]))
    if len(own) < MANY_COLUMNS or not (band := Band.of(family, sparse.csr_array(design[:, own]))):
        return None
    return own, Basis(band.transform, np.empty((len(own), 0)), band.sizes), [band]


def _triangular(first: Floats, corner: Floats, second: Floats) -> Floats:
    return np.block([[first, corner], [np.zeros((len(second), first.shape[1])), second]])
