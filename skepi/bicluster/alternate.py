"""Vichi's alternating least squares, for many starts at once.

Each side keeps the sums of its clusters' lines. They are all that the other side needs to move, and
they change only by the lines that did.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from skepi._arrays import Bools, Floats, Ints
from skepi.bicluster.matrix import Matrix

_MOST_SUMS = 2**22  # numbers kept for the starts that run together
_GAIN = 1e-7  # of a line's cost, below which a move is only rounding
_SHAKES = 3
_MOST_SHAKEN = 2**24  # cells, above which shaking takes too long

_objective = attrgetter("objective")


@dataclass(frozen=True)
class Guide:
    """A column with a mean of its own in each row cluster. ``weights`` are 0 where missing."""

    values: Floats
    weights: Floats


class Side:
    """The rows or the columns: ``labels`` are shaped (starts, lines)."""

    def __init__(self, matrix: Matrix, axis: int, labels: Ints, n_clusters: int) -> None:
        self.matrix, self.axis, self.labels, self.n_clusters = matrix, axis, labels, n_clusters
        self.sizes = _sizes(labels, n_clusters)
        sums = matrix.combine(axis, self.members().reshape(-1, labels.shape[1]))
        self.sums = sums.astype(float, copy=False).reshape(len(labels), n_clusters, -1)

    def members(self) -> Floats:
        return (self.labels[:, None] == np.arange(self.n_clusters)[:, None]).astype(float)

    def sums_and_counts(self) -> tuple[Floats, Floats]:
        """For each line of the other side, by cluster of this one. Counts may be one for all."""
        if self.matrix.gappy:
            sums, counts = np.split(self.sums, 2, axis=2)
            return sums, counts
        return self.sums, self.sizes[:, :, None].astype(float)

    def move(self, labels: Ints) -> Bools:
        """Take these labels, and say in which starts any is new."""
        moved, width = labels != self.labels, labels.shape[1]
        lines, starts = np.divmod(np.flatnonzero(moved.T), len(labels))
        if len(lines):
            clusters = np.array([labels[starts, lines], self.labels[starts, lines]])
            clusters += starts * self.n_clusters
            signs = np.tile(np.array([1, -1], self.matrix.dtype), len(lines))
            firsts = 2 * np.bincount(lines + 1, minlength=width + 1).cumsum()
            change = sparse.csc_array((signs, clusters.T.ravel(), firsts), (self.sizes.size, width))
            self.sums += self.matrix.combine(self.axis, change).reshape(self.sums.shape)
            np.add.at(self.sizes.reshape(-1), clusters[0], 1)
            np.add.at(self.sizes.reshape(-1), clusters[1], -1)
        self.labels = labels
        return moved.any(axis=1)

    def keep(self, starts: Any) -> None:
        self.labels, self.sums = self.labels[starts], self.sums[starts]
        self.sizes = self.sizes[starts]


def block_means(members: Floats, sums: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """And the blocks' counts. A block with no cells has the mean 0."""
    totals = members @ sums.mT
    cells = (
        members.sum(axis=2, keepdims=True) * counts.mT
        if counts.shape[2] == 1
        else members @ counts.mT
    )
    return _ratio(totals, cells), cells


def _ratio(sums: Floats, counts: Floats) -> Floats:
    """0 without cells, where a running sum is left with rounding."""
    return sums / np.where(counts > 0, counts, np.inf)


def costs_of(centres: Floats, sums: Floats, counts: Floats) -> Floats:
    """Each line's squared error in each cluster, less its own sum of squares."""
    costs = -2 * centres @ sums
    costs += centres**2 @ counts
    return costs


def reassign(side: Side, other: Side, guide: Guide | None) -> tuple[Floats, Bools]:
    """Update the block means and then one side's labels.

    Returns each start's objective before the labels moved, less a constant, and whether any did.
    """
    members, (sums, counts) = side.members(), other.sums_and_counts()
    costs = costs_of(block_means(members, sums, counts)[0], sums, counts)
    if guide is not None:
        guided = (guide.values * guide.weights)[None, None], guide.weights[None, None]
        costs += costs_of(block_means(members, *guided)[0], *guided)
    current = np.einsum("skn,skn->sn", members, costs)
    labels, least = side.labels.copy(), current - _GAIN * np.abs(current)
    for cluster in range(side.n_clusters):
        np.putmask(labels, costs[:, cluster] < least, cluster)
        np.minimum(least, costs[:, cluster], out=least)
    moved = side.move(labels)
    if not side.sizes.all():
        labels = labels.copy()
        for start in np.flatnonzero(side.sizes.min(axis=1) == 0):
            alone = -_ratio(sums[start] ** 2, counts[start]).sum(axis=0)
            _refill(labels[start], least[start] - alone, side.n_clusters)
        side.move(labels)
    return current.sum(axis=1), moved


def _sizes(labels: Ints, n_clusters: int) -> Ints:
    cells = labels + n_clusters * np.arange(len(labels))[:, None]
    return np.bincount(cells.ravel(), minlength=len(labels) * n_clusters).reshape(-1, n_clusters)


def _refill(labels: Ints, gains: Floats, n_clusters: int) -> None:
    """An empty cluster takes the line that gains most alone, so the objective never rises."""
    for empty in np.setdiff1d(np.arange(n_clusters), labels):
        shared = np.bincount(labels)[labels] > 1
        labels[np.where(shared, gains, -np.inf).argmax()] = empty


@dataclass(frozen=True)
class Solution:
    objective: float
    rows: Ints
    columns: Ints
    n_iter: int
    converged: bool


def descend(rows: Side, columns: Side, guide: Guide | None, max_iter: int) -> Iterator[Solution]:
    """Each start's solution, as it comes to rest."""
    before: Floats | float = np.inf
    for n_iter in range(1, max_iter + 1):
        _, columns_moved = reassign(columns, rows, None)
        objectives, rows_moved = reassign(rows, columns, guide)
        # Among identical lines, refilling could go on moving labels for no gain.
        resting = ~(rows_moved | columns_moved) | (objectives >= before)
        for k in np.flatnonzero(resting | (n_iter == max_iter)):
            yield Solution(objectives[k], rows.labels[k], columns.labels[k], n_iter, resting[k])
        if resting.all():
            return
        before = objectives[~resting]
        if resting.any():
            rows.keep(~resting)
            columns.keep(~resting)


def transfer(side: Side, other: Side, guide: Guide | None) -> bool:
    """Hartigan's step, for one start: move lines that gain once the means follow them.

    A line pulls its own blocks' means towards itself, so ``reassign`` leaves such lines in place.
    """
    sums, counts = (part[0] for part in other.sums_and_counts())
    if guide is not None:
        sums = np.vstack([sums, guide.values * guide.weights])
        counts = np.vstack([np.broadcast_to(counts, sums[1:].shape), guide.weights])
    labels, each = side.labels[0], np.arange(sums.shape[1])

    def blocks(labels: Ints) -> tuple[Floats, Floats]:
        members = (labels == np.c_[: side.n_clusters]).astype(float)
        return members @ sums.T, members @ np.broadcast_to(counts, sums.shape).T

    def explained(totals: Floats, cells: Floats) -> Floats:
        return _ratio(totals**2, cells).sum(axis=0)

    totals, cells = blocks(labels)
    before = explained(totals.T, cells.T)
    gains = np.array(
        [
            explained(t[:, None] + sums, c[:, None] + counts)
            for t, c in zip(totals, cells, strict=True)
        ]
    )
    gains += explained(totals.T[:, labels] - sums, cells.T[:, labels] - counts) - before[labels]
    gains -= before[:, None]
    gains[labels, each] = 0
    best, least = gains.max(axis=0), 1e-10 * before.sum()
    movers = np.flatnonzero(best > least)
    movers = movers[np.argsort(-best[movers], stable=True)]
    while len(movers):  # each gain assumes that no other line moves
        trial = labels.copy()
        trial[movers] = gains[:, movers].argmax(axis=0)
        full = np.bincount(trial, minlength=side.n_clusters).all()
        if full and explained(*blocks(trial)).sum() > before.sum() + least:
            side.move(trial[None])
            return True
        movers = movers[: len(movers) // 2]
    return False


def polish(matrix: Matrix, solution: Solution, guide: Guide | None, max_iter: int) -> Solution:
    """Transfer lines until no single move lowers the objective."""
    rows, columns = (
        Side(matrix, axis, labels[None], labels.max() + 1)
        for axis, labels in enumerate([solution.rows, solution.columns])
    )
    for _ in range(max_iter):
        if not transfer(rows, columns, guide) | transfer(columns, rows, None):
            break
    return replace(solution, rows=rows.labels[0], columns=columns.labels[0])


def search(
    matrix: Matrix,
    shape: tuple[int, int],
    guide: Guide | None,
    n_init: int,
    max_iter: int,
    rng: np.random.Generator,
) -> Solution:
    """The best of ``n_init`` starts, shaken out of its local optimum and polished."""
    together = max(_MOST_SUMS // (max(shape) * max(matrix.shape) * (1 + matrix.gappy)), 1)

    def solutions(
        n_starts: int, labels_of: Callable[..., Ints], sources: list[Any]
    ) -> Iterator[Solution]:
        for first in range(0, n_starts, together):
            starts = np.arange(first, min(first + together, n_starts))
            rows, columns = (
                Side(matrix, axis, labels_of(sources[axis], n, starts, rng), n)
                for axis, n in enumerate(shape)
            )
            yield from descend(rows, columns, guide, max_iter)

    components = _leading_components(matrix, sum(shape), rng)
    best = min(solutions(n_init, _seed, components), key=_objective)
    for _ in range(_SHAKES if np.prod(matrix.shape) <= _MOST_SHAKEN else 0):
        shaken = solutions((n_init + 1) // 2, _shake, [best.rows, best.columns])
        best = min(best, min(shaken, key=_objective), key=_objective)
    return polish(matrix, best, guide, max_iter)


def _shake(labels: Ints, n_clusters: int, starts: Ints, rng: np.random.Generator) -> Ints:
    """Copies of the labels, each with its own share of them drawn afresh."""
    shape = len(starts), len(labels)
    afresh = rng.random(shape) < rng.uniform(0.3, 0.9, (len(starts), 1))
    return np.where(afresh, rng.integers(n_clusters, size=shape), labels)


def _leading_components(matrix: Matrix, rank: int, rng: np.random.Generator) -> list[Floats]:
    """Rows and columns in few dimensions, where their distances are not drowned in noise."""
    n_rows, n_columns = matrix.shape
    columns: Floats = rng.standard_normal((min(rank, n_rows, n_columns), n_columns))
    for _ in range(2):
        rows = matrix.combine(1, np.linalg.qr(columns.T)[0].T)[:, :n_rows]
        columns = matrix.combine(0, np.linalg.qr(rows.T)[0].T)[:, :n_columns]
    return [rows.T.astype(float), columns.T.astype(float)]


def _seed(points: Floats, n_clusters: int, starts: Ints, rng: np.random.Generator) -> Ints:
    """By k-means++. Every fourth start is at random instead, for variety."""
    squares, each = (points**2).sum(axis=1), np.arange(len(starts))
    labels = np.zeros((len(starts), len(points)), dtype=np.intp)
    nearest, chances = np.full(labels.shape, np.inf), np.ones(labels.shape)
    centres = np.empty((n_clusters, len(starts)), dtype=np.intp)
    for cluster in range(n_clusters):
        cumulative = chances.cumsum(axis=1)
        centres[cluster] = (cumulative < rng.random((len(starts), 1)) * cumulative[:, -1:]).sum(
            axis=1
        )
        distances = (
            squares[centres[cluster], None] - 2 * points[centres[cluster]] @ points.T + squares
        )
        np.putmask(labels, distances < nearest, cluster)
        np.minimum(nearest, distances, out=nearest)
        chances = nearest.clip(1e-300)
        chances[each, centres[: cluster + 1]] = 0
    labels[each, centres] = np.arange(n_clusters)[:, None]
    for k in np.flatnonzero(starts % 4 == 3):
        labels[k] = rng.integers(n_clusters, size=len(points))
        labels[k, centres[:, k]] = np.arange(n_clusters)
    return labels
