"""The winner among the candidates, with figures that allow for the whole search."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd

from skepi._arrays import Floats, Ints
from skepi.exceptions import TooFewDaysError, listed, warn
from skepi.inference.selection import SearchCorrection, SearchNull, null_maxima
from skepi.logic.heat.candidates import Candidate, CandidateFit, Curve, Settings, Weather, design_of
from skepi.logic.heat.model import Days, RuleModel
from skepi.logic.rule import Rule
from skepi.logic.search import exact
from skepi.logic.search.counting import count_trees
from skepi.logic.search.path import cells_of
from skepi.solver.fit import GLMFit

_COVERED = 8  # leaves that the figures always cover, so that they survive tuning up to here
_CLOSE = 6  # of quasi-AIC: a likelihood of a twentieth of the best
_SIMULATED = 4  # leaves, above which rules are too many to draw


@dataclass(frozen=True)
class HeatSearch:
    """``n_strata`` counts among the parameters of every candidate."""

    days: Days
    weather: Weather
    settings: Settings
    dispersion: float | None
    fits: list[CandidateFit]
    n_strata: int

    @classmethod
    def of(
        cls,
        days: Days,
        weather: Weather,
        settings: Settings,
        dispersion: float | None,
        candidates: list[Candidate],
    ) -> "HeatSearch":
        fits = []
        for curves, alike in groupby(candidates, lambda candidate: candidate.base_curves):
            base = fit_base(days, weather, curves)
            fits += [CandidateFit.of(base, weather, candidate, settings) for candidate in alike]
        _check_found(fits, weather, settings.min_days)
        return cls(days, weather, settings, dispersion, fits, base.family.strata.count)

    @cached_property
    def common_dispersion(self) -> float:
        """That of the best-fitting model, so that the candidates compare."""
        return self.dispersion or min(f.dispersion for f in self.fits if f.rule) or 1.0

    @cached_property
    def qaic(self) -> Floats:
        sizes = np.array([f.n_parameters for f in self.fits]) + self.n_strata
        return np.array([f.deviance for f in self.fits]) / self.common_dispersion + 2 * sizes

    @cached_property
    def ranking(self) -> Ints:
        """Best first. In a search for harm, rules that show none come last."""
        harmless = np.array([self.settings.harmful and not f.log_ratio > 0 for f in self.fits])
        return np.lexsort(np.array([self.qaic, harmless, np.isnan(self.qaic)]))

    @cached_property
    def winner(self) -> CandidateFit:
        best = self.fits[self.ranking[0]]
        return replace(best, candidate=best.candidate.placed(self.weather))

    @property
    def rivals(self) -> list[Candidate]:
        """The other metrics and thresholds that fit about as well."""
        best, *others = self.ranking
        effects = self.model.effects(self.model.rule_contrast)
        margin = _CLOSE * (effects.se[0] / effects.naive_se[0]) ** 2  # for noise that days share
        close = [self.fits[k] for k in others if abs(self.qaic[k] - self.qaic[best]) < margin]
        return [f.candidate for f in close if f.log_ratio * self.winner.log_ratio > 0]

    @property
    def rule(self) -> Rule:
        assert self.winner.rule is not None
        return self.winner.rule

    @cached_property
    def model(self) -> RuleModel:
        return self.fit_rule(self.rule)

    def fit_rule(self, rule: Rule) -> RuleModel:
        """Any rule, beside the winner's curves."""
        columns = np.hstack([self.weather.flags(rule), self.winner.candidate.design(self.weather)])
        return self.days.fit(columns, self.dispersion)

    def candidates(self) -> pd.DataFrame:
        rows = [
            {
                "metric": f.candidate.metric,
                "quantile": f.candidate.quantile,
                "threshold": f.candidate.threshold,
                "qaic": qaic,
                "n_leaves": f.rule.n_leaves if f.rule else 0,
                "days": f.days,
                "rate_ratio": np.exp(f.log_ratio),
                "rule": f.rule,
            }
            for f, qaic in zip(self.fits, self.qaic, strict=True)
        ]
        return pd.DataFrame(rows).iloc[self.ranking].reset_index(drop=True)

    def path(self) -> pd.DataFrame | None:
        path, indicators = self.winner.path, self.winner.candidate.indicators
        return path and path.table(indicators, self.common_dispersion)

    def correction_for(self, rule: Rule) -> SearchCorrection | None:
        """None if nothing was chosen on the data."""
        if len(self.fits) == 1 and self.winner.candidate.fixed:
            return None
        null = self._null
        return SearchCorrection(null, np.clip([rule.n_leaves - 1], 0, len(null.costs) - 1))

    @cached_property
    def _null(self) -> SearchNull:
        """All candidates' scores are drawn from one noise, so their correlation is kept."""
        families, counts = zip(*map(self._family, self.fits), strict=True)
        covariance = self.model.noise.covariance(np.hstack([f.scores for f in self.fits]))
        maxima = null_maxima(covariance, [*families], self.settings.seed)
        return SearchNull.of(maxima, np.maximum(sum(counts), 1))

    def _family(self, found: CandidateFit) -> tuple[tuple[Floats, Ints], Floats]:
        """A candidate's simplest rules with their sizes from 0, and its count of every size."""
        indicators, width = found.candidate.indicators, found.scores.shape[1]
        largest = max(self.settings.max_leaves, _COVERED)
        if found.candidate.fixed or len(indicators) > exact.MOST_INDICATORS:
            counts = np.ones(1) if found.candidate.fixed else count_trees(width, largest)
            return (np.eye(width), np.zeros(width, dtype=np.intp)), counts
        functions = exact.functions(len(indicators), largest)
        days = functions.tables @ cells_of(self.weather.above(indicators)).sum(axis=0)
        allowed = np.minimum(days, len(self.weather.values) - days) >= self.settings.min_days
        drawn = allowed & (functions.sizes <= _SIMULATED)
        counts = np.bincount(functions.sizes[allowed] - 1, minlength=largest).astype(float)
        return (functions.tables[drawn], functions.sizes[drawn] - 1), counts


def fit_base(days: Days, weather: Weather, curves: tuple[Curve, ...]) -> GLMFit:
    return days.base(design_of((curve.placed(weather) for curve in curves), weather))


def _check_found(fits: list[CandidateFit], weather: Weather, min_days: int) -> None:
    empty = [f.candidate for f in fits if f.rule is None]
    if not empty:
        return
    passed = [weather.above(candidate.indicators).sum(axis=0).max() for candidate in empty]
    named = listed(f"{c.describe()} ({n} days)" for c, n in zip(empty, passed, strict=True))
    need = (
        "some days and fail on others"
        if empty[0].fixed
        else f"min_days={min_days} and fail on as many"
    )
    message = (
        f"No rule can be fitted for {named}. Among the {len(weather.values)} sample(s) modelled, "
        f"one must hold on {need}, and not be explained by the adjustment. Check the units, or "
        "lower the threshold."
    )
    if len(empty) == len(fits):
        raise TooFewDaysError(message)
    warn(message)
