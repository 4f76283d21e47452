"""Learn what makes a heat day harmful."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Dates, Floats, Ints
from skepi._estimator import stops_searches
from skepi._parameters import check_choice, check_count, draw_seed
from skepi.base import SearchModel, fixed_dispersion
from skepi.data.frame import ModelFrame
from skepi.data.inputs import Tables
from skepi.data.seasons import Months
from skepi.data.series import find_series_dates
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.data.variables import Variable
from skepi.families import Poisson
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.inference.checks import checked_outcome
from skepi.inference.diagnostics import attributable
from skepi.logic.climate import checked_climates
from skepi.logic.heat.candidates import Candidate, Settings, Weather
from skepi.logic.heat.curves import heat_curves
from skepi.logic.heat.finding import HeatRule
from skepi.logic.heat.metrics import ReferenceDays, find_thresholds
from skepi.logic.heat.plan import Plan, as_rule, lag_pattern, metrics_to_try
from skepi.logic.heat.search import HeatSearch
from skepi.logic.heat.sensitivity import sensitivity
from skepi.logic.heat.stability import Stability
from skepi.logic.plot import (
    HeatCalendarDisplay,
    LagTableDisplay,
    LogicTreeDisplay,
    ScoreBySizeDisplay,
)
from skepi.logic.rule import Rule
from skepi.logic.search.path import size_and_folds


class LogicHeatRegressor(SearchModel):
    """Find the pattern of hot days, over the last few days, that goes with more events.

    For each metric and threshold, a base model is fitted, the Boolean rule of "above the threshold
    at lag k" that best explains what is left is found, and the model is refitted with it. The
    smallest quasi-AIC wins. Up to four lags, the search is exact.

    Parameters
    ----------
    metrics : str or list of str, optional
        Each needs the columns ``<metric>_lag<k>`` that ``Lags`` adds. By default all that have
        them; with ``adjust`` they must be named. Columns without such names, or given by position,
        are the lags of one metric, in order.
    adjust : Adjustment, optional
        Usually ``Adjustment.warm_season()``. Or pass confounders, strata and an offset to ``fit``.
    quantiles : sequence of float
        The thresholds of the metrics that are not in ``thresholds``.
    thresholds : float, list, or dict of them by metric, optional
        In the metrics' own units. A hot day is strictly above its threshold.
    quantile_of : {"year", "season"}
        Whether quantiles are of all days of the year, or of the ``months`` modelled.
    reference_period : pair of years or of dates, optional
        The first and the last of the days that quantiles are taken of.
    max_lag : int
    months : sequence of int, optional
        The rows to model. By default the season of ``adjust`` if it has one, or else all.
    n_leaves : "cv" or int
        The most conditions in the rule, or "cv" to choose by 10-fold cross-validation.
    max_leaves : int
        The largest size that cross-validation tries.
    min_days : int
        The fewest days on which a rule that is searched for must hold, and fail.
    rule : Rule or str, optional
        A rule to fit without a search, such as ``"tmax_lag0 > 30 and tmax_lag1 > 30"``. Or a
        pattern such as ``"lag0 and lag1"``, for which only metric and threshold are chosen.
    temperature : {"capped", "uncapped", None}
        Splines of the same-day metric, and of its mean over the other lags, in the base model.
        Capped at the threshold, they leave the rule all the effect above it.
    covariates : dict of str to column or list of columns, optional
        Columns that get a spline in the models of one metric only, such as the dew point for
        temperature but not for apparent temperature.
    combine : bool
        Search all metrics and thresholds at once for one rule, by simulated annealing.
    criterion : {"score", "pearson"}
        The efficient score allows for what the base model absorbs. The paper uses least squares on
        the Pearson residuals.
    date, dispersion
        As in ``AdjustedPoissonRegressor``.
    random_state : int, RandomState or Generator, optional
        For annealing, resampling and the draws behind the intervals. None is a fixed seed.

    Attributes
    ----------
    rule_ : Rule
        There always is one. ``summary`` says whether it beats chance.
    n_leaves_ : int
        The conditions in the rule.
    metric_ : str
    threshold_ : float
        NaN if the rule was made of several.
    candidates_ : DataFrame
        Each metric and threshold with its ``rule``, best ``qaic`` first.
    path_ : DataFrame or None
        For the winner, by size: the best ``rule``, its ``days``, its ``score`` (a chi-square) and
        its ``held_out_score`` with a ``standard_error``. None if the rule was given.
    coef_ : ndarray of shape (1,)
        The log rate ratio of the rule's days.
    exposures_, dispersion_, deviance_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    Examples
    --------
    >>> from skepi.preprocessing import Lags
    >>> from skepi.simulate import make_heat_days
    >>> days = make_heat_days(rate_ratio=1.15, random_state=0).frame
    >>> days = Lags("atmin").fit_transform(days)
    >>> model = LogicHeatRegressor("atmin", adjust=Adjustment.warm_season())
    >>> model.fit(days, days.visits).rule_.columns
    ['atmin_lag0', 'atmin_lag1']
    """

    _finding: HeatRule

    def __init__(
        self,
        metrics: Any = None,
        *,
        adjust: Adjustment | None = None,
        quantiles: Sequence[float] = (0.95, 0.98, 0.99),
        thresholds: Any = None,
        quantile_of: str = "year",
        reference_period: Any = None,
        max_lag: int = 3,
        months: Sequence[int] | None = None,
        n_leaves: int | str = "cv",
        max_leaves: int = 8,
        min_days: int = 15,
        rule: Rule | str | None = None,
        temperature: str | None = "capped",
        covariates: Mapping[str, Any] | None = None,
        combine: bool = False,
        criterion: str = "score",
        date: str | None = None,
        dispersion: str | float = "pearson",
        random_state: Any = None,
    ) -> None:
        self.metrics = metrics
        self.adjust = adjust
        self.quantiles = quantiles
        self.thresholds = thresholds
        self.quantile_of = quantile_of
        self.reference_period = reference_period
        self.max_lag = max_lag
        self.months = months
        self.n_leaves = n_leaves
        self.max_leaves = max_leaves
        self.min_days = min_days
        self.rule = rule
        self.temperature = temperature
        self.covariates = covariates
        self.combine = combine
        self.criterion = criterion
        self.date = date
        self.dispersion = dispersion
        self.random_state = random_state

    @stops_searches
    def is_heat_day(self, X: Any) -> Floats:
        """1 where the rule holds, in any month; 0 where not; NaN where a lag is missing."""
        tables, columns = self._tables(X), self.rule_.columns
        frame = ModelFrame.read([Variable(name, "number") for name in columns], tables).complete()
        weather = Weather(np.column_stack([*frame.readings.values()]), columns)
        return frame.in_place(weather.flags(self.rule_)[:, 0])

    def apply(self, X: Any) -> Ints:
        """Each day's group, as a tree numbers it: 1 for a heat day, 0 if not, -1 if unknown."""
        return np.nan_to_num(self.is_heat_day(X), nan=-1).astype(np.intp)

    def predict_rate_ratio(self, X: Any) -> Floats:
        """The rule's rate ratio on heat days and 1 on others. It needs only the rule's columns."""
        flags = self.is_heat_day(X)
        return np.where(flags == 1, np.exp(self.coef_[0]), flags + 1)

    def summary(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The rate ratio of the rule's days against the other days modelled.

        ``lower``, ``upper`` and ``p_value`` allow for serial correlation and for the search over
        rules, metrics and thresholds. The ``naive_`` columns are the paper's figures. ``note`` says
        if no rule beats chance, if one episode carries the result, or if episodes differ in harm.
        """
        check_is_fitted(self)
        return self._finding.summary(confidence_level)

    def search_p_value(self) -> float:
        """The chance, were there no effect, of found a rule that stands out as much."""
        check_is_fitted(self)
        return float(self._model.table(0.95, self._finding.correction)["p_value"].item())

    def attributable(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The events that the rule's ratio accounts for, and their fraction of all modelled.

        It is not the burden of heat, which also falls on hot days outside the rule.
        """
        check_is_fitted(self)
        excess = self._model.columns * self._model.rule_contrast
        search = self._finding.correction
        table = attributable(self._model, excess, confidence_level, search, n_listed=0)
        return self._finding.labelled(table.assign(relative_to="the other days modelled"))

    def sensitivity(self, *, confidence_level: float = 0.95) -> pd.DataFrame:
        """The main result beside those of three other analyses.

        They are the conventional heat wave of two consecutive days; the rule with its gaps filled
        and its NOTs removed; and a new search with the temperature curves uncapped.
        """
        check_is_fitted(self)
        return sensitivity(self._finding.search, self._finding.metrics, confidence_level)

    def stability(self, n_resamples: int = 200) -> Stability:
        """How often each rule and lag wins on half the years, and the ratio without each year.

        On a half, each metric and threshold keeps the size of rule that it had on all years.
        """
        check_is_fitted(self)
        return Stability.of(
            self._finding.search, self._finding.metrics, check_count("n_resamples", n_resamples)
        )

    def confounder_curves(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The fitted rate ratio along each confounder, and along the model's own curves.

        Those are the winner's temperature and covariate splines. A capped one ends at the
        threshold, above which it is flat. Ratios are relative to the median, or the first level.
        """
        check_is_fitted(self)
        return heat_curves(self._finding.search, confidence_level)

    def plot(self, *, ax: Any = None) -> LogicTreeDisplay:
        """Draw the rule as a tree of ANDs and ORs. Plots need the ``plot`` extra."""
        return LogicTreeDisplay.from_estimator(self, ax=ax)

    def plot_lags(self, *, ax: Any = None) -> LagTableDisplay:
        """Draw the rule as a table of the lags that must, and must not, be hot."""
        return LagTableDisplay.from_estimator(self, ax=ax)

    def plot_calendar(self, *, ax: Any = None) -> HeatCalendarDisplay:
        """Draw the heat days among the days modelled, a row for each season."""
        return HeatCalendarDisplay.from_estimator(self, ax=ax)

    def plot_path(self, *, ax: Any = None) -> ScoreBySizeDisplay:
        """Draw the winner's score by size of rule, as searched and held out."""
        return ScoreBySizeDisplay.from_estimator(self, ax=ax)

    def _fit(self, tables: Tables) -> Self:
        table, date = tables["X"], Specification.of(tables, [0], self.adjust, self.date).date
        metrics = metrics_to_try(self.metrics, as_rule(self.rule), table, self.adjust is not None)
        plan = Plan.of(table, metrics, self.max_lag, self.covariates, self.temperature, date)
        specification = Specification.of(
            tables, plan.columns, self.adjust, self.date, months=self.months
        ).of_series()
        dates = table.dates(date) if date else find_series_dates(tables)
        candidates = self._candidates(plan, table, dates, specification.months)
        dispersion = fixed_dispersion(self.dispersion)

        specification, study = specification.fit(specification.read(tables))
        climates = checked_climates(table, plan.metrics, date, dates, study, specification.months)
        counts, weather = checked_outcome(study, Poisson), Weather(study.exposures, plan.columns)
        assert isinstance(counts, Poisson)
        settings = self._settings(study, counts)
        search = HeatSearch.of(study, counts, weather, settings, dispersion, candidates)
        finding = HeatRule(search.model, search, search.rule._learned_in(climates), plan.metrics)
        specification = replace(specification, exposures=finding.exposures)
        return self._store(table, specification, study, _finding=finding, **finding.attributes())

    def _candidates(
        self, plan: Plan, table: Table, dates: Dates | None, months: Months | None
    ) -> list[Candidate]:
        rule = as_rule(self.rule)
        pattern = lag_pattern(rule) if rule else None
        if rule and not pattern:
            rule._check_units(table)
            return plan.given(rule)
        days = ReferenceDays(dates, months, self.quantile_of, self.reference_period)
        thresholds = find_thresholds(table, plan.metrics, self.thresholds, self.quantiles, days)
        if self.combine and not rule:
            return plan.together(thresholds)
        return plan.apart(thresholds, pattern)

    def _settings(self, study: Study, counts: Poisson) -> Settings:
        size, folds = size_and_folds(self.n_leaves, self.max_leaves, study, counts)
        criterion = check_choice("criterion", self.criterion, ("score", "pearson"))
        min_days = check_count("min_days", self.min_days)
        return Settings(criterion, size, min_days, folds, draw_seed(self.random_state))

    def _tables(self, X: Any, **given: object) -> Tables:
        tables = super()._tables(X, **given)
        self.rule_._check_units(tables["X"], self._specification.exposures)
        return tables
