"""The winning heat rule, as the estimator keeps it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi.inference.finding import SearchFinding
from skepi.inference.model import ColumnsFit
from skepi.inference.selection import SearchCorrection
from skepi.logic.heat.candidates import Weather
from skepi.logic.heat.metrics import Metrics
from skepi.logic.heat.search import HeatSearch, RuleFit
from skepi.logic.heat.sensitivity import estimand
from skepi.logic.heat.stability import caveat
from skepi.logic.rule import Rule


@dataclass(frozen=True)
class HeatRule(SearchFinding):
    """The model's first column is the rule's, and the winner's own curves follow it."""

    model: RuleFit
    search: HeatSearch
    rule: Rule
    metrics: Metrics

    @property
    def exposures(self) -> list[str]:
        """The columns that the winner reads, of all that were tried."""
        curves = self.search.winner.candidate.curves
        needed = {*self.rule.columns}.union(*(curve.columns for curve in curves))
        return [name for name in self.search.weather.names if name in needed]

    def columns(self, exposures: Floats) -> Floats:
        weather = Weather(exposures, self.exposures)
        return np.hstack([weather.flags(self.rule), self.search.winner.candidate.design(weather)])

    def effect_of(self, exposures: Floats) -> Floats:
        """The covariates, which come last, are no effect of heat."""
        curves = self.search.winner.candidate.temperature
        width = 1 + sum(curve.knots.df for curve in curves if curve.knots)
        return self.columns(exposures)[:, :width] @ self.model.finite_coef[:width]

    @property
    def names(self) -> list[str]:
        return [str(self.rule)]

    @property
    def correction(self) -> SearchCorrection | None:
        return self.search.correction_for(self.rule)

    def attributes(self) -> dict[str, object]:
        winner = self.search.winner.candidate
        return super().attributes() | {
            "rule_": self.rule,
            "n_leaves_": self.rule.n_leaves,
            "metric_": winner.metric,
            "threshold_": winner.threshold,
            "candidates_": self.search.candidates(),
            "path_": self.search.path(),
        }

    def table(
        self, model: ColumnsFit, confidence_level: float, search: SearchCorrection | None
    ) -> pd.DataFrame:
        assert isinstance(model, RuleFit)
        table = self.labelled(model.table(confidence_level, search))
        return table.assign(note=caveat(model, search, confidence_level))

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.assign(estimand=estimand(self.search))
        return table.set_axis(pd.Index(self.names, name="rule"))
