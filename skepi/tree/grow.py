"""Grow a tree by Wald tests in the adjusted model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skepi._arrays import Floats, Ints
from skepi.families import Normal
from skepi.inference.selection import critical_value
from skepi.inference.tails import student_to_normal
from skepi.solver.candidates import Extension, best_candidate
from skepi.solver.newton import Solution
from skepi.tree.levels import Box

REFERENT = 0
MAX_DEPTH = 61  # node numbers double with depth, and must fit in 64 bits


@dataclass(frozen=True)
class Split:
    """Days above ``level`` go to the high child. ``effect`` compares it with the low one."""

    exposure: int
    level: int
    n_rows: int
    effect: float
    z: float


@dataclass(frozen=True)
class Tree:
    """Node n has the children 2n (low) and 2n + 1 (high). The root is 1."""

    whole: Box
    splits: dict[int, Split]

    @cached_property
    def boxes(self) -> dict[int, Box]:
        """Every node's day-types, were the referent not withheld."""
        boxes = {1: self.whole}
        for node, split in sorted(self.splits.items()):
            halves = boxes[node].halves(split.exposure, split.level)
            boxes[2 * node], boxes[2 * node + 1] = halves
        return boxes

    @property
    def leaves(self) -> list[int]:
        return sorted(self.boxes.keys() - self.splits.keys())

    def apply(self, levels: Ints) -> Ints:
        nodes = np.where((levels > 1).any(axis=1), 1, REFERENT).astype(np.int64)
        for node, split in sorted(self.splits.items()):
            rows = np.flatnonzero(nodes == node)
            nodes[rows] = 2 * node + (levels[rows, split.exposure] > split.level)
        return nodes

    def indicators(self, levels: Ints) -> Floats:
        """A 0/1 column for each leaf."""
        return (self.apply(levels)[:, None] == self.leaves).astype(float)


@dataclass(frozen=True)
class Limits:
    """The stopping rules."""

    alpha: float
    min_days: int
    max_leaves: float
    max_depth: int


def grow(
    adjusted: Callable[[Ints], Solution],
    levels: Ints,
    whole: Box,
    limits: Limits,
    *,
    within_node: bool,
    dispersion: float | None,
) -> Tree:
    """Grow on the non-referent days, the smallest p-value first.

    A split is tested on all days, with an indicator for each branch left behind on the way. Those
    span the same columns for both children: the fit that won their parent's split. Or else it is
    tested ``within_node``. ``adjusted`` fits the adjustment alone to some of these days.
    """
    options = [(j, level) for j, high in enumerate(whole.high) for level in range(1, high)]
    above = np.column_stack([levels[:, j] > level for j, level in options])
    least_z = float(critical_value(np.log(limits.alpha)))
    splits: dict[int, Split] = {}
    pending: dict[int, tuple[Ints, int, Extension]] = {}

    def consider(node: int, rows: Ints, base: Solution | None) -> None:
        if node.bit_length() > limits.max_depth or len(splits) + 1 >= limits.max_leaves:
            return
        sides = above.take(rows, axis=0)
        n_high = np.count_nonzero(sides, axis=0)
        allowed = np.flatnonzero(np.minimum(n_high, len(rows) - n_high) >= limits.min_days)
        if not len(allowed):
            return
        tested = rows
        if base is None:
            base, tested = adjusted(rows), np.arange(len(rows))
        candidates = sides[:, allowed].astype(float)
        best = best_candidate(base, tested, candidates, least_z=least_z, dispersion=dispersion)
        if best is not None and isinstance(base.family, Normal) and dispersion is None:
            z = student_to_normal(np.array(best.z), np.array(best.solution.df_residual))
            best = replace(best, z=float(np.copysign(z, best.z)))
        if best is not None and abs(best.z) > least_z:
            pending[node] = rows, allowed[best.candidate], best

    consider(1, np.arange(len(levels)), None)
    while pending and len(splits) + 1 < limits.max_leaves:
        node = max(pending, key=lambda node: abs(pending[node][2].z))
        rows, option, best = pending.pop(node)
        splits[node] = Split(*options[option], len(rows), float(best.coef), float(best.z))
        high, base = above[rows, option], None if within_node else best.solution
        consider(2 * node, rows[~high], base)
        consider(2 * node + 1, rows[high], base)
    return Tree(whole, dict(sorted(splits.items())))
