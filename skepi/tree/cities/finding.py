"""Mixtures with their pooled fit: ratios, joint tests and differences between cities."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from skepi._arrays import Bools, Floats, Ints
from skepi.inference.pooled_model import PooledFit
from skepi.inference.wald import heterogeneity
from skepi.tree.cities.continuous import Comparison
from skepi.tree.cities.mixtures import Mixtures
from skepi.tree.finding import BoxFinding
from skepi.tree.levels import Box

OTHER = "other"


@dataclass(frozen=True)
class MixtureFinding(BoxFinding):
    """The model has a column for each mixture, and then one for the day-types left over.

    ``least_tested`` is the fewest days on which a score test is trusted.
    """

    mixtures: Mixtures
    has_other: bool
    least_tested: int

    def columns(self, exposures: Floats) -> Floats:
        return self.mixtures.indicators(self.grid.levels(exposures))

    @property
    def groups(self) -> pd.Series:
        boxes: dict[Any, Box | None] = dict(enumerate(self.mixtures.agreements, start=1))
        if self.has_other:
            boxes[OTHER] = None if boxes else self.grid.whole
        return pd.Series([*boxes.values()], pd.Index(boxes, dtype=object, name="mixture"), object)

    def _boxes_to_test(self, day_types: Ints, days: Ints) -> tuple[Bools, Ints]:
        return self.search.strongest(days, self.least_tested)


@dataclass(frozen=True)
class PooledFinding(MixtureFinding):
    model: PooledFit
    comparisons: dict[str, Comparison] = field(default_factory=dict)

    @property
    def labels(self) -> Ints:
        return self.mixtures.apply(self.levels)

    def joint_test(self) -> pd.Series:
        """Two tests share the level, as one sees diffuse effects and the other concentrated ones.

        The first is Scheffe's: whatever the mixtures, their Wald statistic is at most that of all
        the day-types apart. The second is the smallest p-value in the summary.
        """
        test = self.model.test(np.eye(self.model.columns.shape[1]))
        row, diffuse = test.row(), chdtrc(self.n_contrasts, test.statistic)
        least = np.fmin(diffuse, self.summary(0.95)["p_value"].min())
        row["p_value"] = float(np.clip(2 * least, row["p_value"], 1))
        return row

    def comparison(self, model: str) -> Comparison:
        if model not in self.comparisons:
            days = pd.DataFrame(self.model.exposures, columns=[*self.grid.cuts]).groupby(
                self.labels
            )
            index = pd.Index(["referent", *self.groups.index], dtype=object, name="mixture")
            typical = {at: days.agg(at).set_axis(index) for at in ("mean", "median")}
            self.comparisons[model] = Comparison.of(model, self.model, typical)
        return self.comparisons[model]

    def city_ratios(self, confidence_level: float) -> pd.DataFrame:
        tables = {}
        for city, own in self._cities.items():
            search = replace(own.correction, n_searches=len(self._cities))
            tables[city] = own.table(own.model, confidence_level, search)
        return pd.concat(tables, names=["city"]).swaplevel().loc[[*self.groups.index]]

    def heterogeneity(self) -> pd.DataFrame:
        """A city's noise helps to draw the mixtures, so Q gets Bonferroni's bound over boxes."""
        contrasts = np.eye(len(self.groups), self.model.columns.shape[1])
        table = heterogeneity([report.model.effects(contrasts) for report in self._cities.values()])
        counts = self.search.counts
        tried = [
            len(counts) * counts[self.grid.n_bounds(box)] if box else np.nan for box in self.groups
        ]
        table["p_value"] = (table["p_value"] * tried).clip(upper=1)
        return table.set_axis(self.groups.index)

    @cached_property
    def _cities(self) -> dict[Any, MixtureFinding]:
        alike = MixtureFinding(
            self.model, self.grid, 1, self.seed, self.mixtures, self.has_other, self.least_tested
        )
        return {city: replace(alike, model=self.model.apart(city)) for city in self.model.studies}
