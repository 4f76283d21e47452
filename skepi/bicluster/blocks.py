"""A fitted double k-means: its blocks, and the way from the data to the scale that it clustered."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.bicluster.alternate import Solution, block_means
from skepi.bicluster.matrix import Matrix, Scaling
from skepi.solver.basis import orthonormal_basis


@dataclass(frozen=True)
class Whitening:
    """It makes the training confounders uncorrelated, with a mean of 0 and a variance of 1."""

    centre: Floats
    transform: Floats

    @classmethod
    def of(cls, confounders: Floats) -> Self:
        centre = confounders.mean(axis=0)
        basis = orthonormal_basis(confounders - centre, np.linalg.norm(confounders, axis=0))
        return cls(centre, basis.transform * np.sqrt(len(confounders)))

    def design(self, confounders: Floats) -> Floats:
        """A constant, and then the whitened confounders."""
        whitened = (confounders - self.centre) @ self.transform
        return np.column_stack([np.ones(len(whitened)), whitened])


@dataclass(frozen=True)
class Blocks:
    """The clusters of the usable rows and of the columns, numbered from the largest.

    ``centres`` are the blocks' means less ``scaling.level``, and ``counts`` their numbers of cells.
    """

    whitening: Whitening
    scaling: Scaling
    rows: Ints
    columns: Ints
    centres: Floats
    counts: Floats
    n_iter: int

    @classmethod
    def of(cls, matrix: Matrix, whitening: Whitening, best: Solution, names: list[str]) -> Self:
        """In double precision, whatever the search used."""
        rows, columns = _by_size(best.rows), _by_size(best.columns)
        sums, cells = matrix.row_sums(members_of(columns), names)
        (centres,), (counts,) = block_means(members_of(rows)[None] * 1.0, sums[None], cells[None])
        return cls(whitening, matrix.scaling, rows, columns, centres, counts, best.n_iter)

    @property
    def means(self) -> Floats:
        return np.where(self.counts > 0, self.centres + self.scaling.level, np.nan)

    @property
    def between(self) -> float:
        return float(np.vdot(self.counts, self.centres**2))

    @property
    def within(self) -> float:
        return max(self.scaling.squares - self.between, 0.0)

    @property
    def pseudo_f(self) -> float:
        n_cells, n_blocks = self.counts.sum(), self.counts.size
        within = self.within * (n_blocks - 1)
        return self.between * float(n_cells - n_blocks) / within if within else np.nan


def members_of(labels: Ints) -> Bools:
    """Shaped (clusters, labels). A label of -1 is in none."""
    return np.asarray(labels == np.arange(labels.max() + 1)[:, None])


def _by_size(labels: Ints) -> Ints:
    """Of equals, that which comes first."""
    _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    return np.argsort(np.lexsort((firsts, -sizes)))[labels]
