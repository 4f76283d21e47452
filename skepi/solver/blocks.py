"""Block elimination, for groups of rows that have columns of their own beside some common ones.

A block is made of whole strata: a summer with its spline, or a city with its confounders. Time and
memory are linear in the number of blocks, where a dense fit's are cubic and quadratic.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple, Self

import numpy as np

from skepi._arrays import TINY, Bools, Floats, Ints
from skepi.families import Family
from skepi.families.strata import Strata
from skepi.solver.banded import Band
from skepi.solver.basis import Basis, orthonormal_basis
from skepi.solver.information import RIDGE, VANISHED, DenseInformation

_STACK = 8192  # rows that stay in the cache together


class Block(NamedTuple):
    """Whitened ``columns`` on some ``rows``, and the ``basis`` that gave them."""

    rows: Ints
    basis: Basis
    columns: Floats

    @classmethod
    def of(cls, family: Family, rows: Ints, design: Floats) -> Self:
        weights, codes = family.null.weights[rows], family.strata.codes[rows]
        centred = Strata.of(codes - codes.min()).centre(design, weights)
        sizes = np.sqrt(np.einsum("t,tj,tj->j", weights, design, design))
        basis = orthonormal_basis(np.sqrt(weights)[:, None] * centred, sizes)
        return cls(rows, basis, centred @ basis.transform)

    @property
    def shape(self) -> tuple[int, int]:
        """Blocks that agree in this can be stacked, with less than half of the rows as padding."""
        return self.columns.shape[1], len(self.rows).bit_length()


@dataclass(frozen=True)
class Stack:
    """Blocks of like shape, which are worked on at once. Each array's first axis is the block."""

    rows: Ints
    filled: Bools
    strata: Strata
    columns: Floats
    matrix: Floats

    @classmethod
    def of(cls, strata: Strata, blocks: Sequence[Block]) -> Self:
        heights, width = np.array([len(b.rows) for b in blocks]), blocks[0].columns.shape[1]
        filled = np.arange(heights.max()) < heights[:, None]
        rows, columns = np.zeros(filled.shape, np.intp), np.zeros((*filled.shape, width))
        for i, block in enumerate(blocks):
            rows[i, : heights[i]], columns[i, : heights[i]] = block.rows, block.columns
        codes = np.unique(strata.codes[rows.ravel()], return_inverse=True)[1]
        identity = np.tile(np.eye(width), (len(blocks), 1, 1))
        return cls(rows, filled, Strata.of(codes), columns, identity)

    @property
    def width(self) -> int:
        return self.matrix.shape[0] * self.matrix.shape[1]

    def at(self, weights: Floats) -> Self:
        weights, shape = (weights[self.rows] * self.filled).ravel(), self.columns.shape
        centred = self.strata.centre(self.columns.reshape(-1, shape[2]), weights)
        centred *= np.sqrt(weights)[:, None]
        centred = centred.reshape(shape)
        return replace(self, matrix=centred.swapaxes(1, 2) @ centred + RIDGE * np.eye(shape[2]))

    def add_predictor(self, total: Floats, coef: Floats) -> None:
        values, rows = self.columns @ self._by_block(coef), self.rows[self.filled]
        values = values.reshape(self.rows.size, *coef.shape[1:]).compress(self.filled.ravel(), 0)
        total[rows] = total.take(rows, axis=0) + values

    def score(self, residuals: Floats) -> Floats:
        products = self.columns.swapaxes(1, 2) @ np.atleast_3d(residuals.take(self.rows, axis=0))
        return products.reshape(self.width, *residuals.shape[1:])

    def solve(self, score: Floats) -> Floats:
        # An explicit inverse would not do: beside a runaway estimate its rounding swamps the Schur
        # complement, and the steps in the common columns go astray.
        return np.linalg.solve(self.matrix, self._by_block(score)).reshape(score.shape)

    def _by_block(self, values: Floats) -> Floats:
        return values.reshape(*self.matrix.shape[:2], values.size // self.width)


def stacked(strata: Strata, blocks: Iterable[Block]) -> list[Stack]:
    """Neighbours of like shape go together, so the columns keep their order."""
    stacks = []
    for (_, bits), alike in groupby((b for b in blocks if b.columns.size), lambda b: b.shape):
        while some := list(islice(alike, max(_STACK >> bits, 1))):
            stacks.append(Stack.of(strata, some))
    return stacks


@dataclass(frozen=True)
class BlockInformation:
    """The information of the ``own`` columns, which share no stratum, and then of the common ones.

    ``cross`` holds the products of the two. Systems are solved by the Schur complement.
    """

    own: Sequence[Stack | Band]
    cross: Floats
    common: DenseInformation

    @classmethod
    def whiten(
        cls, family: Family, own: Sequence[Stack | Band], common: Floats
    ) -> tuple[Self, Basis, Floats]:
        """Also the basis of what ``own`` leave of the ``common`` columns, and their slopes."""
        weights, rank = family.null.weights, sum(part.width for part in own)
        alone = cls(own, np.empty((rank, 0)), DenseInformation.empty(family.strata))
        left, root = family.strata.centre(common, weights), np.sqrt(weights)[:, None]
        norms = [np.sqrt(np.einsum("t,tj,tj->j", weights, c, c)) for c in (common, left)]
        slopes = alone.score(left * weights[:, None])
        left -= family.strata.centre(alone.predictor(slopes), weights)
        left *= root
        basis = orthonormal_basis(left, *norms)
        left /= root + TINY
        return alone.extended(left @ basis.transform), basis, slopes

    @property
    def rank(self) -> int:
        return sum(self.cross.shape)

    def at(self, weights: Floats) -> Self:
        common = self.common.at(weights)
        centred = common.strata.centre(common.columns, weights)
        centred *= weights[:, None]
        cross = np.concatenate([self.cross[:0], *(part.score(centred) for part in self.own)])
        return type(self)([part.at(weights) for part in self.own], cross, common)

    def extended(self, columns: Floats) -> Self:
        cross = np.hstack([self.cross, np.zeros((len(self.cross), columns.shape[1]))])
        return type(self)(self.own, cross, self.common.extended(columns))

    def predictor(self, coef: Floats) -> Floats:
        total = self.common.predictor(coef[len(self.cross) :])
        for part, span in self._spans:
            part.add_predictor(total, coef[span])
        return total

    def score(self, residuals: Floats) -> Floats:
        own = (part.score(residuals) for part in self.own)
        return np.concatenate([*own, self.common.score(residuals)])

    def solve(self, score: Floats) -> Floats:
        (slopes, complement), own = self._eliminated, score[: len(self.cross)]
        common = np.linalg.solve(complement, score[len(own) :] - slopes.T @ own)
        return np.concatenate([self._solve_own(own) - slopes @ common, common])

    def n_unbounded(self) -> int:
        matrices = *(part.matrix for part in self.own), self._eliminated[1]
        return sum(int(np.count_nonzero(np.linalg.eigvalsh(m) < VANISHED)) for m in matrices)

    def _solve_own(self, score: Floats) -> Floats:
        return np.concatenate([score[:0], *(part.solve(score[span]) for part, span in self._spans)])

    @cached_property
    def _spans(self) -> list[tuple[Stack | Band, slice]]:
        ends = np.cumsum([part.width for part in self.own])
        return [(p, slice(end - p.width, end)) for p, end in zip(self.own, ends, strict=True)]

    @cached_property
    def _eliminated(self) -> tuple[Floats, Floats]:
        """The common columns' slopes on the own ones, and the Schur complement."""
        slopes = self._solve_own(self.cross)
        return slopes, self.common.matrix - self.cross.T @ slopes
