"""The winning heat rule, as the estimator keeps it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi.inference.diagnostics import counts_and_fractions
from skepi.inference.finding import SearchFinding
from skepi.inference.model import ColumnsFit
from skepi.inference.selection import SearchCorrection
from skepi.logic.heat.candidates import Weather
from skepi.logic.heat.metrics import Metrics
from skepi.logic.heat.model import PooledRuleFit, RuleModel
from skepi.logic.heat.search import HeatSearch
from skepi.logic.heat.sensitivity import OTHER_DAYS, labels
from skepi.logic.heat.stability import caveat
from skepi.logic.rule import Rule


@dataclass(frozen=True)
class HeatRule(SearchFinding):
    """The model's first column is the rule's, and the winner's own curves follow it."""

    model: RuleModel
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
        """The covariates, which come last, are no effect of heat. Groups have curves of their own,
        so only the ratio against other days can be carried to new ones."""
        columns, width = self.columns(exposures), 1 + self._n_temperature_columns
        if isinstance(self.model, PooledRuleFit):
            return columns[:, 0] * self.against_season.finite_coef[0]
        return columns[:, :width] @ self.model.finite_coef[:width]

    @cached_property
    def against_season(self) -> RuleModel:
        """Without the temperature curves, the rule's ratio is that against the other days."""
        return self._without_temperature(self.model)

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
        assert isinstance(model, RuleModel)
        plain = self.against_season if model is self.model else self._without_temperature(model)
        season = plain.table(confidence_level, search)
        table = model.table(confidence_level, search).assign(
            **labels(self.search),
            season_ratio=season.rate_ratio,
            season_lower=season.lower,
            season_upper=season.upper,
            referent_days=len(model.columns) - model.days,
            note=caveat(model, search, confidence_level),
        )
        return table.set_axis(self.index)

    def summary(self, confidence_level: float) -> pd.DataFrame:
        table, rivals = super().summary(confidence_level), self.search.rivals
        if self.search.settings.harmful and self.correction and table.rate_ratio.item() < 1:
            return table.assign(note=f"No rule shows harm. {table.note.item()}".strip())
        if not rivals or not table.p_value.item() < 1 - confidence_level:
            return table
        others = " or ".join(rival.describe() for rival in rivals)
        note = f"The data cannot tell this threshold from {others}. {table.note.item()}"
        return table.assign(note=note.strip())

    def attributable(self, confidence_level: float) -> pd.DataFrame:
        """The whole excess of the rule's days over the other days."""
        model = self.against_season
        ratios = model.table(confidence_level, self.correction)[["rate_ratio", "lower", "upper"]]
        events = model.family.y @ model.columns[:, 0]
        table = counts_and_fractions(events * (1 - 1 / ratios.to_numpy().T), model.family.y.sum())
        return table.assign(relative_to=OTHER_DAYS).set_axis(self.index)

    @property
    def _n_temperature_columns(self) -> int:
        curves = self.search.winner.candidate.temperature
        return sum(curve.knots.df for curve in curves if curve.knots)

    def _without_temperature(self, model: RuleModel) -> RuleModel:
        if not (width := self._n_temperature_columns):
            return model
        return model.with_columns(np.delete(model.heat_columns, np.s_[1 : 1 + width], axis=1))
