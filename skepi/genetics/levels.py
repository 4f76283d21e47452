"""The order of a column's levels, and the merging of neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Ints
from skepi.exceptions import SkepiError, listed


@dataclass(frozen=True)
class Levels:
    """The levels from lowest to highest, and the ``ranks`` that merged neighbours share."""

    given: list[Any]
    ranks: Ints

    @classmethod
    def of(cls, order: Any, parameter: str) -> "Levels":
        given = pd.Series(order).tolist() if np.ndim(order) == 1 else None
        if given is None or len({*map(_text, given)}) < len(given):
            raise SkepiError(
                f"{parameter} must list each level once, from the lowest, unlike {order!r:.80}."
            )
        return cls(given, np.arange(len(given)))

    @property
    def groups(self) -> list[list[Any]]:
        return [
            [level for level, own in zip(self.given, self.ranks, strict=True) if own == rank]
            for rank in np.unique(self.ranks)
        ]

    @property
    def names(self) -> list[Any]:
        """Once any levels are merged, all are named by text, as in ``"4+5"``."""
        groups = self.groups
        if len(groups) == len(self.given):
            return list(self.given)
        return ["+".join(map(_text, group)) for group in groups]

    def merged(self, groups: Any) -> "Levels":
        starts = np.ones(len(self.given), dtype=bool)
        for group in groups if np.iterable(groups) else [groups]:
            if isinstance(group, str) or not np.iterable(group):
                raise SkepiError(f"merge must hold lists of levels, such as [{self.given[-2:]}].")
            positions = np.sort(self._positions(group, "merge"))
            if (np.diff(positions) != 1).any():
                raise SkepiError(
                    f"Only neighbours can be merged, unlike {listed(group)}. The order is "
                    f"{listed(self.given, 12)}."
                )
            starts[positions[1:]] = False
        return Levels(self.given, np.cumsum(starts) - 1)

    def positions(self, labels: pd.Categorical, column: str) -> Ints:
        """Each row's place among the given levels, or -1 if it has none."""
        return np.append(self._positions(labels.categories, column), -1)[labels.codes]

    def _positions(self, levels: Any, source: str) -> Ints:
        known = {_text(level): position for position, level in enumerate(self.given)}
        if unknown := [level for level in levels if _text(level) not in known]:
            raise SkepiError(
                f"{source} holds {listed(unknown)}, which is not among the levels "
                f"({listed(self.given, 12)})."
            )
        return np.array([known[_text(level)] for level in levels], dtype=np.intp)


def has_order(column: Any, labels: pd.Categorical) -> bool:
    """Whether ``labels``, as read from ``column``, are sorted by more than the alphabet."""
    return bool(getattr(column, "ordered", False)) or labels.categories.dtype.kind in "iufbM"


def in_order(column: Any, labels: pd.Categorical) -> list[Any]:
    """The levels that occur. Numbers go by size unless the column declares another order."""
    by_size = has_order(column, labels) and not getattr(column, "ordered", False)
    return list((labels.categories.sort_values() if by_size else labels.categories).tolist())


def _text(level: Any) -> str:
    """2.0 and "2" are one level."""
    whole = isinstance(level, float | np.floating) and level % 1 == 0
    return str(int(level)) if whole else str(level)
