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
    strata: Strata
    basis: Basis
    columns: Floats

    @classmethod
    def of(cls, family: Family, rows: Ints, design: Floats) -> Self:
        weights, codes = family.null.weights[rows], family.strata.codes[rows]
        strata, root = Strata.of(codes - codes.min()), np.sqrt(weights)[:, None]
        centred = strata.centre(design, weights)
        sizes = np.sqrt(np.einsum("t,tj,tj->j", weights, design, design))
        basis = orthonormal_basis(root * centred, sizes)
        return cls(rows, strata, basis, centred @ basis.transform)

    @property
    def shape(self) -> tuple[int, int]:
        """Blocks that agree in this can be stacked, with less than half of the rows as padding."""
        return self.columns.shape[1], len(self.rows).bit_length()


@dataclass(frozen=True)
class Stack:
    """Blocks of like shape, which are worked on at once. Shorter ones are padded with zeros.

    ``columns`` and ``matrix`` have a first axis for the block. The rest run over all padded rows.
    """

    rows: Ints | slice
    filled: Bools
    strata: Strata
    columns: Floats
    matrix: Floats

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> Self:
        heights = np.array([len(block.rows) for block in blocks])
        filled = (np.arange(heights.max()) < heights[:, None]).ravel()
        firsts = np.cumsum([0, *(block.strata.count for block in blocks[:-1])])
        codes = [block.strata.codes + first for block, first in zip(blocks, firsts, strict=True)]
        rows = np.concatenate([block.rows for block in blocks])
        columns = _padded(np.concatenate([block.columns for block in blocks]), filled)
        return cls(
            slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows,
            filled,
            Strata.of(_padded(np.concatenate(codes), filled).astype(np.intp)),
            columns.reshape(len(blocks), heights.max(), -1),
            np.tile(np.eye(columns.shape[1]), (len(blocks), 1, 1)),
        )

    @property
    def width(self) -> int:
        return self.matrix.shape[0] * self.matrix.shape[1]

    def at(self, weights: Floats, common: Floats) -> tuple[Self, Floats]:
        """With other weights, and the products with the ``common`` columns within strata."""
        weights, shape = _padded(weights[self.rows], self.filled), self.columns.shape
        centred = self.strata.centre(self.columns.reshape(-1, shape[2]), weights)
        centred *= weights[:, None]
        weighted = centred.reshape(shape).swapaxes(1, 2)
        matrix = weighted @ self.columns + RIDGE * np.eye(shape[2])
        return replace(self, matrix=matrix), self._products(weighted, common)

    def add_predictor(self, total: Floats, coef: Floats) -> None:
        values = (self.columns @ self._by_block(coef)).reshape(len(self.filled), *coef.shape[1:])
        total[self.rows] += values if self.filled.all() else values.compress(self.filled, axis=0)

    def score(self, residuals: Floats) -> Floats:
        return self._products(self.columns.swapaxes(1, 2), residuals)

    def solve(self, score: Floats) -> Floats:
        # An explicit inverse would not do: beside a runaway estimate its rounding swamps the Schur
        # complement, and the steps in the common columns go astray.
        return np.linalg.solve(self.matrix, self._by_block(score)).reshape(score.shape)

    def _products(self, transposed: Floats, values: Floats) -> Floats:
        padded = _padded(values[self.rows], self.filled)
        products = transposed @ padded.reshape(*self.columns.shape[:2], values[0].size)
        return products.reshape(self.width, *values.shape[1:])

    def _by_block(self, values: Floats) -> Floats:
        return values.reshape(*self.matrix.shape[:2], values.size // self.width)


def _padded(values: Floats, filled: Bools) -> Floats:
    if len(values) == len(filled):
        return values
    padded = np.zeros((len(filled), *values.shape[1:]))
    padded[filled] = values
    return padded


def stacked(blocks: Iterable[Block]) -> list[Stack]:
    """Neighbours of like shape go together, so the columns keep their order."""
    stacks = []
    for (_, bits), alike in groupby((b for b in blocks if b.columns.size), lambda b: b.shape):
        while some := list(islice(alike, max(_STACK >> bits, 1))):
            stacks.append(Stack.of(some))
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
        left -= family.strata.centre(alone.predictor(slopes), weights)  # a band is not centred
        left *= root
        basis = orthonormal_basis(left, *norms)
        left /= root + TINY
        return alone.extended(left @ basis.transform), basis, slopes

    @property
    def rank(self) -> int:
        return sum(self.cross.shape)

    def at(self, weights: Floats) -> Self:
        found = [part.at(weights, self.common.columns) for part in self.own]
        cross = np.concatenate([self.cross[:0], *(products for _, products in found)])
        return type(self)([part for part, _ in found], cross, self.common.at(weights))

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
