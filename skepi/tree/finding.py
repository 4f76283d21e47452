"""Boxes of day-types with their fit, and the tables and text that describe them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from skepi._arrays import Bools, Floats, Ints
from skepi.inference.diagnostics import attributable
from skepi.inference.finding import SearchFinding
from skepi.inference.model import ColumnsFit
from skepi.inference.selection import ANY, SearchCorrection, log_p_value
from skepi.plotting.formats import spell_effect
from skepi.solver.fit import GLMFit
from skepi.tree.grow import Tree
from skepi.tree.levels import Box, Grid, distinct_day_types
from skepi.tree.other_days import against_other_days
from skepi.tree.search import BoxSearch


@dataclass(frozen=True)
class BoxFinding(SearchFinding):
    """Boxes of day-types, and the model that has a 0/1 column for each.

    ``min_days`` is the fewest days in a box that the search could have found.
    """

    grid: Grid
    min_days: int
    seed: int

    @property
    @abstractmethod
    def groups(self) -> pd.Series:
        """The box behind each of the model's columns, by label; None for days that form no box."""

    @abstractmethod
    def _boxes_to_test(self, day_types: Ints, days: Ints) -> tuple[Bools, Ints]:
        """The members and the sizes of the boxes to test against all other days."""

    @property
    def names(self) -> list[str]:
        return [f"{self.groups.index.name} {label}" for label in self.groups.index]

    @property
    def index(self) -> pd.Index:
        return self.groups.index

    @property
    def correction(self) -> SearchCorrection:
        return self._correction_for([*self.groups])

    def table(
        self, model: ColumnsFit, confidence_level: float, search: SearchCorrection | None
    ) -> pd.DataFrame:
        groups, n_rows = self.groups, model.columns.sum(axis=0).astype(np.int64)
        table = model.effects(np.eye(len(groups), len(n_rows))).table(confidence_level, search)
        table.insert(0, model.family.size, n_rows[: len(groups)])
        table["conditions"] = [
            self.grid.conditions(box) if box else "any other day-type" for box in groups
        ]
        table["relative_to"] = self.grid.describe(self.grid.referent)
        table[f"referent_{model.family.size}"] = len(model.columns) - n_rows.sum()
        return table.set_axis(groups.index)

    def attributable(self, confidence_level: float) -> pd.DataFrame:
        groups, search = self.groups, self._correction_for([*self.groups, self.grid.whole])
        table = attributable(self.model, self.model.columns, confidence_level, search, len(groups))
        table["relative_to"] = self.grid.describe(self.grid.referent)
        return table.set_axis(pd.Index([*groups.index, "all"], name=groups.index.name))

    def search_p_value(self) -> float:
        return float(self.search.against_other_days.p_values(*self._score_tests).min())

    @cached_property
    def _score_tests(self) -> tuple[Floats, Ints]:
        """The size of each tested box's z against all other days, and its number of bounds."""
        day_types, types = distinct_day_types(self.levels)
        members, sizes = self._boxes_to_test(day_types, np.bincount(types))
        batches = (members[batch].T[types] for batch in gen_batches(len(members), 16))
        z = np.concatenate(
            [self.model.score_statistics(self._adjustment_fit, 1.0 * b) for b in batches]
        )
        return z, sizes

    def sizes(self, boxes: Sequence[Box | None]) -> Ints:
        """Each box's number of bounds, not of days."""
        return np.array([self.grid.n_bounds(box) if box else ANY for box in boxes])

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
        return BoxSearch.of(
            self._adjustment_fit, noise, self.grid, self.levels, self.min_days, self.seed
        )

    @cached_property
    def _adjustment_fit(self) -> GLMFit:
        return self.model.alone()

    def _correction_for(self, boxes: list[Box | None]) -> SearchCorrection:
        null = self.search.against_referent
        return SearchCorrection(null, self.sizes(boxes), self.n_contrasts)


@dataclass(frozen=True)
class TreeFinding(BoxFinding):
    """The result of ``DayTypeTree.fit``: the boxes are the leaves of ``tree``."""

    tree: Tree

    def columns(self, exposures: Floats) -> Floats:
        return self.tree.indicators(self.grid.levels(exposures))

    def attributes(self) -> dict[str, object]:
        cuts = {name: list(values) for name, values in self.grid.cuts.items()}
        leaves = {
            leaf: dict(zip(cuts, zip(box.low, box.high, strict=True), strict=True))
            for leaf, box in self.groups.items()
        }
        return super().attributes() | {"cuts_": cuts, "splits_": self.splits(), "leaves_": leaves}

    @property
    def groups(self) -> pd.Series:
        boxes = {leaf: self.tree.boxes[leaf] for leaf in self.tree.leaves}
        return pd.Series(boxes).rename_axis("leaf")

    def _boxes_to_test(self, day_types: Ints, days: Ints) -> tuple[Bools, Ints]:
        nodes, exposed = [*self.tree.boxes.values()], ~self.grid.referent.holds(day_types)
        return np.array([box.holds(day_types) & exposed for box in nodes]), self.sizes(nodes)

    def against_other_days(self, confidence_level: float) -> pd.DataFrame:
        """The leaves, and each inner node that stands out more than all the nodes below it."""
        (z, sizes), null = self._score_tests, self.search.against_other_days
        nodes = [*self.tree.boxes]
        least: dict[int, float] = {}  # the smallest p-value at or below each node
        p_values = dict(zip(nodes, null.p_values(z, sizes), strict=True))
        shown = np.zeros(len(nodes), dtype=bool)
        for k, node in reversed([*enumerate(nodes)]):
            below = min(least.get(2 * node, np.inf), least.get(2 * node + 1, np.inf))
            shown[k], least[node] = p_values[node] < below, min(p_values[node], below)

        index = pd.Index(nodes, name="node")[shown]
        levels, boxes = self.levels, [self.tree.boxes[node] for node in index]
        exposed = ~self.grid.referent.holds(levels)
        table = against_other_days(
            self.model,
            self._adjustment_fit,
            [box.holds(levels) & exposed for box in boxes],
            z[shown],
            SearchCorrection(null, sizes[shown]),
            confidence_level,
        )
        table["conditions"] = [self.grid.conditions(box) for box in boxes]
        table["is_leaf"] = index.isin(self.tree.leaves)
        return table.set_axis(index).sort_index()

    def splits(self) -> pd.DataFrame:
        names, splits = list(self.grid.cuts), self.tree.splits.values()
        family, effects = self.model.family, np.array([s.effect for s in splits])
        columns = {
            "exposure": pd.array([names[s.exposure] for s in splits], dtype="str"),
            "level": np.array([s.level for s in splits], dtype=np.int64),
            "cut": np.array([self.grid.cuts[names[s.exposure]][s.level - 1] for s in splits]),
            "p_value": np.exp(log_p_value(np.array([s.z for s in splits]))),
            family.size: np.array([s.n_rows for s in splits], dtype=np.int64),
            family.measure: np.exp(effects) if family.measure.endswith("_ratio") else effects,
        }
        return pd.DataFrame(columns, index=pd.Index(self.tree.splits, dtype=np.int64, name="node"))

    def text(self, confidence_level: float) -> str:
        summary = self.summary(confidence_level)
        referent, family = summary.iloc[0], self.model.family
        measures = f"{family.measure.replace('_', ' ').capitalize()}s"
        n_referent = referent[f"referent_{family.size}"]
        lines = [
            f"{measures}, with {100 * confidence_level:g}% intervals that allow for the search",
            f"referent: {referent.relative_to}, {n_referent} {family.rows}",
        ]

        def write(node: int, label: str, indent: str) -> None:
            if node in summary.index:
                leaf = summary.loc[node]
                effect = spell_effect(family.measure, leaf[family.measure], leaf.lower, leaf.upper)
                lines.append(f"{label}: leaf {node}, {leaf[family.size]} {family.rows}, {effect}")
                return
            lines.append(label)
            split = self.tree.splits[node]
            low, high = map(self.grid.describe, self.grid.whole.halves(split.exposure, split.level))
            write(2 * node, f"{indent}|-- {low}", f"{indent}|   ")
            write(2 * node + 1, f"{indent}`-- {high}", f"{indent}    ")

        write(1, f"other {family.rows}", "")
        return "\n".join(lines)
