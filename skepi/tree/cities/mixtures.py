"""Mixtures: the day-types that the cities' trees keep together.

A box lies within one leaf exactly when its opposite corners do. So the share of cities in which a
box is whole is the least agreement of any pair of day-types in it, and no day-type need be listed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from skepi._arrays import Floats, Ints
from skepi.tree.levels import Box, distinct_day_types


@dataclass(frozen=True)
class Mixtures:
    """Boxes in the order of their first day-type, with the share of cities that keep each whole."""

    agreements: dict[Box, float]

    @classmethod
    def of(cls, trees: Sequence[Sequence[Box]], seen: Ints, agreement: float) -> "Mixtures":
        """Find the mixtures among each city's leaves that hold some of the ``seen`` day-types.

        With an ``agreement`` of 1 they are the intersections of the leaves. Below it, boxes are
        split only until enough cities keep them whole, and then joined as in complete linkage.
        """
        leaves = _Leaves(trees)
        needed = int(np.ceil(agreement * len(trees) - 1e-9))
        boxes = _join({*leaves.carve(seen[(seen > 1).any(axis=1)], needed)}, leaves, needed)
        mixtures = sorted((box for box in boxes if box.n_day_types > 1), key=_first_day_type)
        return cls({box: leaves.n_whole(box) / len(trees) for box in mixtures})

    @property
    def other(self) -> int:
        """The label of the day-types that are left over."""
        return len(self.agreements) + 1

    def apply(self, levels: Ints) -> Ints:
        day_types, types = distinct_day_types(levels)
        labels = np.full(len(day_types), self.other)
        for number, box in enumerate(self.agreements, start=1):
            labels[box.holds(day_types)] = number
        labels[(day_types == 1).all(axis=1)] = 0
        return labels[types]

    def indicators(self, levels: Ints) -> Floats:
        """A 0/1 column for each mixture, and one for the day-types left over."""
        return (self.apply(levels)[:, None] == np.arange(1, self.other + 1)).astype(float)


class _Leaves:
    """Every city's leaves, as arrays."""

    def __init__(self, trees: Sequence[Sequence[Box]]) -> None:
        self.low = np.array([leaf.low for tree in trees for leaf in tree])
        self.high = np.array([leaf.high for tree in trees for leaf in tree])
        self.city = np.repeat(np.arange(len(trees)), [len(tree) for tree in trees])

    def n_whole(self, box: Box) -> int:
        return int(((self.low <= box.low) & (self.high >= box.high)).all(axis=1).sum())

    def carve(self, seen: Ints, needed: int) -> Iterator[Box]:
        """Split until each box is whole in enough cities. Those without days are passed over."""
        root = Box(tuple(self.low.min(axis=0).tolist()), tuple(self.high.max(axis=0).tolist()))
        stack = [(root, seen)]
        while stack:
            box, day_types = stack.pop()
            if self.n_whole(box) >= needed:
                yield box
            else:
                exposure, level = self._cleanest_split(box)
                high = day_types[:, exposure] > level
                halves = zip(box.halves(exposure, level), (~high, high), strict=True)
                stack += [(half, day_types[rows]) for half, rows in halves if rows.any()]

    def _cleanest_split(self, box: Box) -> tuple[int, int]:
        """The split that runs through leaves in the fewest cities.

        A tree that divides the box has a split that runs through none of its leaves there, so this
        one never parts day-types that all the trees keep together.
        """
        near = ((self.low <= box.high) & (self.high >= box.low)).all(axis=1)
        options = [(j, k) for j, low in enumerate(box.low) for k in range(low, box.high[j])]
        exposures, levels = np.transpose(options)
        through = (self.low[near][:, exposures] <= levels) & (
            self.high[near][:, exposures] > levels
        )
        firsts = np.flatnonzero(np.diff(self.city[near], prepend=-1))
        return options[np.logical_or.reduceat(through, firsts).sum(axis=0).argmin()]


def _join(boxes: set[Box], leaves: _Leaves, needed: int) -> set[Box]:
    """Join neighbours that make a box which enough cities keep whole, the best agreed first."""
    n_whole = cache(leaves.n_whole)
    while unions := [pair for pair in _neighbours(boxes) if n_whole(pair[0]) >= needed]:
        for union, *pair in sorted(unions, key=lambda u: (-n_whole(u[0]), u[0].low, u[0].high)):
            if boxes.issuperset(pair):
                boxes = boxes.difference(pair) | {union}
    return boxes


def _neighbours(boxes: set[Box]) -> Iterator[tuple[Box, Box, Box]]:
    """Each union of two boxes that is itself a box, with the two."""
    by_corner = {box.low: box for box in boxes}
    for box in boxes:
        for j, level in enumerate(box.high):
            if above := by_corner.get((*box.low[:j], level + 1, *box.low[j + 1 :])):
                union = Box(box.low, above.high)
                if union.halves(j, level) == (box, above):
                    yield union, box, above


def _first_day_type(box: Box) -> tuple[int, ...]:
    if max(box.low) > 1:
        return box.low
    last = max(j for j, high in enumerate(box.high) if high > 1)  # the one after the referent
    return box.halves(last, 1)[1].low
