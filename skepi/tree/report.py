"""Boxes of day-types with their fit, and the tables and text that describe them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Bools, Ints
from skepi.inference.diagnostics import attributable
from skepi.inference.model import ColumnsFit
from skepi.inference.overlap import OVERLAP_NOTE
from skepi.inference.selection import ANY, SearchCorrection, log_p_value
from skepi.solver.fit import PoissonFit
from skepi.tree.grow import Tree
from skepi.tree.levels import Grid, distinct_day_types
from skepi.tree.search import BoxSearch, score_statistics


@dataclass(frozen=True)
class BoxReport(ABC):
    """The allowance for the search is worked out on first use, so that tuning never pays for it.

    ``min_days`` is the smallest box that the search could have found.
    """

    grid: Grid
    model: ColumnsFit
    min_days: int
    seed: int

    @property
    @abstractmethod
    def groups(self) -> pd.Series:
        """The box behind each of the model's columns, by label; None for days that form no box."""

    @abstractmethod
    def _tested(self, day_types: Ints, days: Ints) -> tuple[Bools, Ints]:
        """The members and the sizes of the boxes to test against all other days."""

    def summary(self, confidence_level: float, n_searches: int = 1) -> pd.DataFrame:
        search = self._allowance([*self.groups], n_searches)
        return self.table(self.model, confidence_level, search)

    def confirmation(
        self, model: ColumnsFit, confidence_level: float, searched: bool
    ) -> pd.DataFrame:
        search = self._allowance([*self.groups]) if searched else None
        return self.table(model, confidence_level, search).assign(note=OVERLAP_NOTE * searched)

    def table(
        self, model: ColumnsFit, confidence_level: float, search: SearchCorrection | None = None
    ) -> pd.DataFrame:
        groups, days = self.groups, model.columns.sum(axis=0).astype(np.int64)
        table = model.effects(np.eye(len(groups), len(days))).table(confidence_level, search)
        table.insert(0, "days", days[: len(groups)])
        table["conditions"] = [
            self.grid.conditions(box) if box else "any other day-type" for box in groups
        ]
        table["relative_to"] = self.grid.describe(self.grid.referent)
        table["referent_days"] = len(model.columns) - days.sum()
        return table.set_axis(groups.index)

    def attributable(self, confidence_level: float) -> pd.DataFrame:
        groups, search = self.groups, self._allowance([*self.groups, self.grid.whole])
        table = attributable(self.model, self.model.columns, confidence_level, search, len(groups))
        table["relative_to"] = self.grid.describe(self.grid.referent)
        return table.set_axis(pd.Index([*groups.index, "all"], name=groups.index.name))

    def search_p_value(self) -> float:
        day_types, types = distinct_day_types(self.levels)
        members, sizes = self._tested(day_types, np.bincount(types))
        z = score_statistics(self._alone, self.model.noise, members, types)
        return float(self.search.against_other_days.p_values(z, sizes).min())

    def sizes(self, boxes: list[Any]) -> Ints:
        return np.array([self.grid.size(box) if box else ANY for box in boxes])

    @property
    def levels(self) -> Ints:
        return self.grid.levels(self.model.exposures)

    @cached_property
    def n_contrasts(self) -> int:
        """The day-types that occur, besides the referent."""
        return len(distinct_day_types(self.levels)[0]) - 1

    @cached_property
    def search(self) -> BoxSearch:
        noise = self.model.noise
        return BoxSearch.of(self._alone, noise, self.grid, self.levels, self.min_days, self.seed)

    @cached_property
    def _alone(self) -> PoissonFit:
        return self.model.alone()

    def _allowance(self, boxes: list[Any], n_searches: int = 1) -> SearchCorrection:
        null = self.search.against_referent
        return SearchCorrection(null, self.sizes(boxes), self.n_contrasts, n_searches)


@dataclass(frozen=True)
class TreeReport(BoxReport):
    tree: Tree

    @property
    def groups(self) -> pd.Series:
        boxes = {leaf: self.tree.boxes[leaf] for leaf in self.tree.leaves}
        return pd.Series(boxes).rename_axis("leaf")

    def _tested(self, day_types: Ints, days: Ints) -> tuple[Bools, Ints]:
        nodes, exposed = [*self.tree.boxes.values()], ~self.grid.referent.holds(day_types)
        return np.array([box.holds(day_types) & exposed for box in nodes]), self.sizes(nodes)

    def splits(self) -> pd.DataFrame:
        names, splits = list(self.grid.cuts), self.tree.splits.values()
        columns = {
            "exposure": pd.array([names[s.exposure] for s in splits], dtype="str"),
            "level": np.array([s.level for s in splits], dtype=np.int64),
            "cut": np.array([self.grid.cuts[names[s.exposure]][s.level - 1] for s in splits]),
            "p_value": np.exp(log_p_value(np.array([s.z for s in splits]))),
            "days": np.array([s.days for s in splits], dtype=np.int64),
            "rate_ratio": np.exp([s.log_ratio for s in splits]),
        }
        return pd.DataFrame(columns, index=pd.Index(self.tree.splits, dtype=np.int64, name="node"))

    def text(self, confidence_level: float) -> str:
        summary = self.summary(confidence_level)
        referent = summary.iloc[0]
        lines = [
            f"Rate ratios, with {100 * confidence_level:g}% intervals that allow for the search",
            f"referent: {referent.relative_to}, {referent.referent_days} days",
        ]

        def write(node: int, label: str, indent: str) -> None:
            if node in summary.index:
                leaf = summary.loc[node]
                ratio = f"{leaf.rate_ratio:.3f} ({leaf.lower:.3f} to {leaf.upper:.3f})"
                lines.append(f"{label}: leaf {node}, {leaf.days} days, {ratio}")
                return
            lines.append(label)
            split = self.tree.splits[node]
            low, high = map(self.grid.describe, self.grid.whole.halves(split.exposure, split.level))
            write(2 * node, f"{indent}|-- {low}", f"{indent}|   ")
            write(2 * node + 1, f"{indent}`-- {high}", f"{indent}    ")

        write(1, "other days", "")
        return "\n".join(lines)
