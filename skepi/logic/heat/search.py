"""The winner among the candidates, with figures that allow for the whole search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from skepi._arrays import Floats, Ints
from skepi.data.study import Study
from skepi.exceptions import TooFewDaysError, listed, warn
from skepi.families import Poisson
from skepi.inference.model import AdjustedFit
from skepi.inference.noise import Noise
from skepi.inference.selection import SearchCorrection, SearchNull, null_maxima
from skepi.inference.serial import SerialNoise
from skepi.logic.heat.candidates import Candidate, CandidateFit, Settings, Weather
from skepi.logic.rule import Rule
from skepi.logic.search import exact
from skepi.logic.search.counting import count_trees
from skepi.logic.search.path import cells_of
from skepi.solver.layout import fit_design

_COVERED = 8  # leaves that the figures always cover, so that they survive tuning up to here
_SIMULATED = 4  # leaves, above which rules are too many to draw


@dataclass(frozen=True)
class RuleFit(AdjustedFit):
    """The first column is a rule's.

    Its days fall in a few months, too few for the sandwich, which would also take the difference
    between a mild and a deadly heat wave for noise.
    """

    def _estimate_noise(self) -> Noise:
        return SerialNoise.of(self.fit, self.calendar, self.fixed_dispersion, by_month=False)

    @property
    def rule_contrast(self) -> Floats:
        return np.eye(1, self.columns.shape[1])

    def table(
        self, confidence_level: float, search: SearchCorrection | None = None
    ) -> pd.DataFrame:
        table, days = self.effects(self.rule_contrast).table(confidence_level, search), self.days
        table.insert(0, "days", days)
        table["relative_to"] = "the other days modelled"
        table["referent_days"] = len(self.columns) - days
        return table

    @property
    def days(self) -> int:
        return int(self.columns[:, 0].sum())


@dataclass(frozen=True)
class HeatSearch:
    study: Study
    counts: Poisson
    weather: Weather
    settings: Settings
    dispersion: float | None
    fits: list[CandidateFit]

    @classmethod
    def of(
        cls,
        study: Study,
        counts: Poisson,
        weather: Weather,
        settings: Settings,
        dispersion: float | None,
        candidates: list[Candidate],
    ) -> "HeatSearch":
        alone = fit_design(counts, study.confounders)
        fits = [CandidateFit.of(alone, weather, candidate, settings) for candidate in candidates]
        _check_found(fits, weather, settings.min_days)
        return cls(study, counts, weather, settings, dispersion, fits)

    @cached_property
    def common_dispersion(self) -> float:
        """That of the best-fitting model, so that the candidates compare."""
        return self.dispersion or min(f.dispersion for f in self.fits if f.rule) or 1.0

    @cached_property
    def qaic(self) -> Floats:
        sizes = np.array([f.n_parameters for f in self.fits]) + self.counts.strata.count
        return np.array([f.deviance for f in self.fits]) / self.common_dispersion + 2 * sizes

    @cached_property
    def winner(self) -> CandidateFit:
        return self.fits[int(np.argmin(np.nan_to_num(self.qaic, nan=np.inf)))]

    @property
    def rule(self) -> Rule:
        assert self.winner.rule is not None
        return self.winner.rule

    @cached_property
    def model(self) -> RuleFit:
        return self.fit_rule(self.rule)

    def fit_rule(self, rule: Rule) -> RuleFit:
        """Any rule, on the winner's base model."""
        columns = np.hstack([self.weather.flags(rule), self.winner.candidate.design(self.weather)])
        return RuleFit.of(self.study, self.counts, columns, self.dispersion)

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
        return pd.DataFrame(rows).sort_values("qaic", kind="stable", ignore_index=True)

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
        allowed = np.minimum(days, len(self.study.y) - days) >= self.settings.min_days
        drawn = allowed & (functions.sizes <= _SIMULATED)
        counts = np.bincount(functions.sizes[allowed] - 1, minlength=largest).astype(float)
        return (functions.tables[drawn], functions.sizes[drawn] - 1), counts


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
