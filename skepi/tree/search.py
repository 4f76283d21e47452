"""Allow for a search that could have ended at any box of day-types.

Every node of every tree on a grid is a box, and so is every intersection of leaves. Figures that
hold for all boxes at once therefore hold however the tree was grown, pruned or tuned.
"""

from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from skepi._arrays import TINY, Bools, Floats, Ints
from skepi.inference.noise import Noise
from skepi.inference.selection import SearchNull, null_maxima
from skepi.solver.newton import Solution
from skepi.tree.grow import MAX_DEPTH
from skepi.tree.levels import Grid, distinct_day_types

_BATCH = 16  # columns of scores at a time
_MOST_BOXES = 4000
_MOST_SCORES = 512
_MOST_CELLS = 2**25  # of the rows x scores matrix


@dataclass(frozen=True)
class BoxSearch:
    """The scores of the simplest boxes at the adjustment-only fit.

    ``boxes`` are rows of weights on some basic scores, and never hold the referent. The first is
    the root. ``counts`` are the boxes of every size, listed here or not. ``members`` are the
    day-types in each box, and ``z`` is its score statistic under the model of the noise.
    A box's size is its number of bounds. This grows no tree: it gives the null distribution of the
    largest statistic over the boxes.
    """

    boxes: Floats
    sizes: Ints
    counts: Floats
    information: Floats
    covariance: Floats
    members: Bools
    z: Floats
    seed: int

    @classmethod
    def of(
        cls,
        adjustment_fit: Solution,
        noise: Noise,
        grid: Grid,
        levels: Ints,
        min_days: int,
        seed: int,
    ) -> "BoxSearch":
        day_types, types = distinct_day_types(levels)
        days = np.bincount(types)
        most_scores = np.clip(_MOST_CELLS // len(levels), 64, _MOST_SCORES)
        few_types = len(day_types) <= most_scores
        counts = count_boxes(grid.whole.high)
        largest = (
            np.count_nonzero(counts.cumsum() <= (_MOST_BOXES if few_types else most_scores)) - 1
        )

        members, sizes = list_boxes(grid.whole.high, day_types, int(largest))
        members &= ~grid.referent.holds(day_types)
        possible = (members @ days >= min_days) | (sizes == 0)
        members, sizes = members[possible].astype(float), sizes[possible]
        counts[: sizes.max() + 1] = np.bincount(sizes)
        basis = np.eye(len(day_types)) if few_types else members.T
        boxes = members if few_types else np.eye(len(members))
        scores = np.empty((len(levels), basis.shape[1]))
        for batch in gen_batches(basis.shape[1], _BATCH):
            scores[:, batch] = adjustment_fit.efficient_scores(basis[:, batch][types])
        covariance = noise.covariance(scores)
        spreads = np.sqrt(np.abs(((boxes @ covariance) * boxes).sum(axis=1)))
        z = (
            boxes
            @ (adjustment_fit.residuals @ scores)
            / np.maximum(spreads, 1e-6 * spreads.max() + TINY)
        )
        return cls(boxes, sizes, counts, scores.T @ scores, covariance, members > 0, z, seed)

    def strongest(self, days: Ints, min_days: int) -> tuple[Bools, Ints]:
        """The members and sizes of the boxes that stand out most: two of each size."""
        allowed = np.flatnonzero((self.members @ days >= min_days) | (self.sizes == 0))
        ranked = allowed[np.argsort(-np.abs(self.z[allowed]), kind="stable")]
        best = np.concatenate([ranked[self.sizes[ranked] == k][:2] for k in np.unique(self.sizes)])
        return self.members[best], self.sizes[best]

    @cached_property
    def against_other_days(self) -> SearchNull:
        return self._null(self.boxes)

    @cached_property
    def against_referent(self) -> SearchNull:
        """For a box's coefficient beside one for the other non-referent days."""
        rest = self.boxes[0] - self.boxes
        weighted = rest @ self.information
        own = (weighted * rest).sum(axis=1)
        slopes = (weighted * self.boxes).sum(axis=1) / np.maximum(own, 1e-9 * own.max() + TINY)
        return self._null(self.boxes - slopes[:, None] * rest)

    def _null(self, contrasts: Floats) -> SearchNull:
        maxima = null_maxima(self.covariance, [(contrasts, self.sizes)], self.seed)
        return SearchNull.of(maxima, self.counts)


def count_boxes(n_levels: tuple[int, ...]) -> Floats:
    """The number of boxes with 0, 1, 2... bounds."""
    counts = np.ones(1)
    for n_cuts in np.subtract(n_levels, 1):
        counts = np.convolve(counts, [1, 2 * n_cuts, comb(n_cuts, 2)])[: MAX_DEPTH + 1]
    return np.trim_zeros(counts)


def list_boxes(n_levels: tuple[int, ...], day_types: Ints, largest: int) -> tuple[Any, Ints]:
    """Which day-types each box of up to ``largest`` bounds holds, and its number of bounds."""
    members, sizes = np.ones((1, len(day_types)), dtype=bool), np.zeros(1, dtype=np.intp)
    for top, levels in zip(n_levels, day_types.T, strict=True):
        low, high = np.add(np.triu_indices(top), 1)
        added = (low > 1).astype(np.intp) + (high < top)
        old, new = np.nonzero(sizes[:, None] + added <= largest)
        members = members[old] & (levels >= low[new, None]) & (levels <= high[new, None])
        sizes = sizes[old] + added[new]
    order = np.argsort(sizes, kind="stable")
    return members[order], sizes[order]
