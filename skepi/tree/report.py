"""A grown tree with its final fit, and the tables and text that describe it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from skepi._arrays import Ints
from skepi.glm.diagnostics import attributable
from skepi.glm.model import AdjustedFit
from skepi.inference.selection import Allowance, log_p_value
from skepi.poisson import PoissonFit, fit_poisson
from skepi.tree.grow import Tree
from skepi.tree.levels import Grid
from skepi.tree.search import BoxSearch, box_statistics


@dataclass(frozen=True)
class TreeReport:
    """The allowance for the search is worked out on first use, so that tuning never pays for it."""

    grid: Grid
    tree: Tree
    model: AdjustedFit
    min_days: int
    seed: int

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

    def summary(self, confidence_level: float) -> pd.DataFrame:
        search = Allowance(self._search.against_referent, self._sizes(self.tree.leaves))
        return self.leaf_table(self.model, confidence_level, search)

    def leaf_table(
        self, model: AdjustedFit, confidence_level: float, search: Allowance | None = None
    ) -> pd.DataFrame:
        leaves, days = self.tree.leaves, model.columns.sum(axis=0).astype(np.int64)
        table = model.effects(np.eye(len(leaves))).table(confidence_level, search)
        table.insert(0, "days", days)
        table["conditions"] = [self._conditions(leaf) for leaf in leaves]
        table["relative_to"] = self.grid.describe(self.grid.referent)
        table["referent_days"] = len(model.columns) - days.sum()
        return table.set_axis(pd.Index(leaves, name="leaf"))

    def attributable(self, confidence_level: float) -> pd.DataFrame:
        search = Allowance(self._search.against_referent, self._sizes([*self.tree.leaves, 1]))
        table = attributable(self.model, self.model.columns, confidence_level, search)
        table["relative_to"] = self.grid.describe(self.grid.referent)
        return table.set_axis(pd.Index([*self.tree.leaves, "all"], name="leaf"))

    def search_p_value(self) -> float:
        boxes = self.tree.boxes
        z = box_statistics(
            self._alone, self.model.noise, self.grid, self._levels, [*boxes.values()]
        )
        return float(self._search.against_other_days.p_values(z, self._sizes([*boxes])).min())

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

    def _conditions(self, leaf: int) -> str:
        box = self.tree.boxes[leaf]
        parts = [self.grid.describe(box), "not referent" * (box.low == self.grid.referent.low)]
        return " and ".join(filter(None, parts))

    def _sizes(self, nodes: list[int]) -> Ints:
        return np.array([self.grid.size(self.tree.boxes[node]) for node in nodes])

    @property
    def _levels(self) -> Ints:
        return self.grid.levels(self.model.study.exposures)

    @cached_property
    def _alone(self) -> PoissonFit:
        return fit_poisson(self.model.fit.counts, self.model.study.confounding.confounders)

    @cached_property
    def _search(self) -> BoxSearch:
        noise = self.model.noise
        return BoxSearch.of(self._alone, noise, self.grid, self._levels, self.min_days, self.seed)
