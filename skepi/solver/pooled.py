"""One fit across cities, each with its own strata and confounders, and some columns in common.

The information is an arrow of blocks. Each city is eliminated in turn, so that time and memory are
linear in their number.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skepi._arrays import TINY, Floats, Ints
from skepi.families import Family
from skepi.solver.basis import orthonormal_basis
from skepi.solver.fit import GLMFit, whiten
from skepi.solver.information import VANISHED, DenseInformation
from skepi.solver.newton import maximise


@dataclass(frozen=True)
class Arrow:
    """Each block has a city's own columns and then the common ones.

    Coefficients are laid out as every city's own in turn, and then the common ones.
    """

    blocks: list[DenseInformation]
    n_common: int

    def at(self, weights: Floats) -> Self:
        parts = zip(self.blocks, self._by_city(weights), strict=True)
        return type(self)([block.at(part) for block, part in parts], self.n_common)

    def extended(self, columns: Floats) -> Self:
        raise NotImplementedError

    def predictor(self, coef: Floats) -> Floats:
        *own, common = np.split(coef, self._widths.cumsum())
        parts = zip(self.blocks, own, strict=True)
        return np.concatenate([b.predictor(np.concatenate([g, common])) for b, g in parts])

    def score(self, residuals: Floats) -> Floats:
        parts = zip(self.blocks, self._by_city(residuals), self._widths, strict=True)
        own, common = zip(*(np.split(b.score(r), [width]) for b, r, width in parts), strict=True)
        return np.concatenate([*own, sum(common)])

    def solve(self, score: Floats) -> Floats:
        inverses, slopes, complement = self._eliminated
        *own, common = np.split(score, self._widths.cumsum())
        common = np.linalg.solve(complement, common - slopes.T @ score[: len(slopes)])
        alone = np.concatenate([inverse @ g for inverse, g in zip(inverses, own, strict=True)])
        return np.concatenate([alone - slopes @ common, common])

    def n_unbounded(self) -> int:
        own = [b.matrix[:w, :w] for b, w in zip(self.blocks, self._widths, strict=True)]
        values = np.concatenate([np.linalg.eigvalsh(m) for m in (*own, self._eliminated[2])])
        return int(np.count_nonzero(values < VANISHED))

    @cached_property
    def _widths(self) -> Ints:
        return np.array([len(block.matrix) - self.n_common for block in self.blocks])

    def _by_city(self, values: Floats) -> list[Floats]:
        return np.split(
            values, np.cumsum([len(block.columns) for block in self.blocks[:-1]], dtype=int)
        )

    @cached_property
    def _eliminated(self) -> tuple[list[Floats], Floats, Floats]:
        """Each city's inverse, the common columns' slopes on its own, and the Schur complement."""
        inverses, slopes, complement = [], [], np.zeros((self.n_common, self.n_common))
        for block, w in zip(self.blocks, self._widths, strict=True):
            inverses.append(np.linalg.inv(block.matrix[:w, :w]))
            slopes.append(inverses[-1] @ block.matrix[:w, w:])
            complement += block.matrix[w:, w:] - block.matrix[w:, :w] @ slopes[-1]
        return inverses, np.vstack(slopes), complement


def fit_pooled(cities: Sequence[Family], confounders: Sequence[Floats], common: Floats) -> GLMFit:
    """``common`` holds the cities' rows in turn. The fit's ``coef`` are those of its columns."""
    ends = np.cumsum([len(city.y) for city in cities[:-1]], dtype=int)
    left, own = np.empty_like(common), []
    squares, variation = np.zeros((2, common.shape[1]))
    for city, design, columns, rest in zip(
        cities, confounders, np.split(common, ends), np.split(left, ends), strict=True
    ):
        weights = city.null.weights
        root = np.sqrt(weights)[:, None]
        own.append(whiten(city, design)[1])
        np.multiply(city.strata.centre(columns, weights), root, out=rest)
        squares += np.einsum("t,tj,tj->j", weights, columns, columns)
        variation += np.einsum("tj,tj->j", rest, rest)
        orthonormal = own[-1] * root
        rest -= orthonormal @ (orthonormal.T @ rest)
    basis = orthonormal_basis(left, np.sqrt(squares), np.sqrt(variation))

    blocks, rank = [], basis.transform.shape[1]
    for city, rest in zip(cities, np.split(left, ends), strict=True):
        shared = rest @ basis.transform
        shared /= np.sqrt(city.null.weights)[:, None] + TINY
        columns = np.hstack([own.pop(0), shared])
        matrix = np.eye(columns.shape[1])
        matrix[len(matrix) - rank :] /= len(cities)  # only their sum over the cities is used
        blocks.append(
            DenseInformation(
                city.strata, columns, matrix, np.zeros((city.strata.count, len(matrix)))
            )
        )
    family, start = _joined(cities), Arrow(blocks, rank)
    return GLMFit.of(maximise(family, start, np.zeros(start._widths.sum() + rank)), basis)


def _joined(cities: Sequence[Family]) -> Family:
    firsts = np.cumsum([0, *(city.strata.count for city in cities[:-1])])
    return cities[0].of(
        np.concatenate([city.y for city in cities]),
        np.concatenate(
            [city.strata.codes + first for city, first in zip(cities, firsts, strict=True)]
        ),
        np.concatenate([city.offset for city in cities]),
    )
