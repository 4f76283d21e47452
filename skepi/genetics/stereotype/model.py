"""A fitted stereotype model: its levels, its estimates, and the merges that they suggest."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np

from skepi._arrays import Ints
from skepi._parameters import check_number
from skepi.exceptions import SkepiError, TooFewDaysError, listed
from skepi.genetics.levels import Levels
from skepi.genetics.stereotype.fit import StereotypeFit
from skepi.genetics.stereotype.tables import Columns, near_neighbours


@dataclass(frozen=True)
class StereotypeModel:
    """``positions`` are the rows' levels before any merge, and ``counts`` the sizes after it."""

    columns: Columns
    positions: Ints
    levels: Levels
    counts: Ints
    ordered: bool
    estimates: StereotypeFit
    proposed_merge: list[list[Hashable]]

    @classmethod
    def of(
        cls, columns: Columns, positions: Ints, levels: Levels, ordered: bool, tolerance: float
    ) -> Self:
        tolerance = check_number("merge_tolerance", tolerance, 0, 1, closed="left")
        if not isinstance(ordered, bool | np.bool_):
            raise SkepiError(f"ordered must be True or False, not {ordered!r:.60}.")
        names, ranks = levels.names, levels.ranks[positions]
        if len(names) < 2:
            raise TooFewDaysError(
                f"There must be two levels or more, but there is 1 class: {names}."
            )
        counts = np.bincount(ranks, minlength=len(names))
        if empty := [names[k] for k in np.flatnonzero(counts == 0)]:
            raise TooFewDaysError(
                f"No complete row has the level {listed(empty)}, so it can have no score. Leave "
                "it out, or join it to a neighbour with merge=."
            )
        estimates = columns.fit(ranks, bool(ordered))
        proposed = [
            [level for rank in run for level in levels.groups[rank]]
            for run in near_neighbours(estimates.scores, tolerance)
        ]
        return cls(columns, positions, levels, counts, bool(ordered), estimates, proposed)
