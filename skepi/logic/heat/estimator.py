"""Learn what makes a heat day harmful."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats, Ints
from skepi._estimator import stops_searches
from skepi._parameters import check_choice, check_count, check_quantiles, draw_seed
from skepi.base import fixed_dispersion
from skepi.data.frame import ModelFrame
from skepi.data.inputs import Tables
from skepi.data.percentiles import Percentiles, Reference
from skepi.data.series import find_series_dates
from skepi.data.table import Table
from skepi.data.variables import Variable
from skepi.families import Poisson
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.grouped import GroupedSearch, Groups
from skepi.inference.checks import checked_outcome
from skepi.logic.climate import checked_climates
from skepi.logic.expression import Expression
from skepi.logic.heat.candidates import Candidate, Settings, Weather
from skepi.logic.heat.curves import heat_curves
from skepi.logic.heat.finding import HeatRule
from skepi.logic.heat.groups import in_percentiles, refuse_annealing, refuse_cold_seasons
from skepi.logic.heat.metrics import ReferenceDays, Thresholds, given_thresholds
from skepi.logic.heat.model import Days
from skepi.logic.heat.plan import Plan, as_rule, lag_pattern, metrics_to_try
from skepi.logic.heat.search import HeatSearch
from skepi.logic.heat.sensitivity import sensitivity
from skepi.logic.heat.stability import Stability, one_place
from skepi.logic.plot import (
    HeatCalendarDisplay,
    LagTableDisplay,
    LogicTreeDisplay,
    ScoreBySizeDisplay,
)
from skepi.logic.rule import Rule
from skepi.logic.search.path import blocks_of_time, size_and_folds


class LogicHeatRegressor(GroupedSearch):
    """Find the pattern of hot days, over the last few days, that goes with more events.

    A base model is fitted. For each metric and threshold, the Boolean rule of "above the threshold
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
        Columns that get a spline, such as the dew point. Under the paper's procedure they are in
        the models of their own metric only.
    combine : bool
        Search all metrics and thresholds at once for one rule, by simulated annealing.
    criterion : {"score", "pearson"}
        The efficient score allows for what the base model absorbs. The paper uses least squares on
        the Pearson residuals.
    direction : {"harmful", "either"}
        Whether the rule's days must have more events, or may have fewer.
    procedure : {"one base", "paper"}
        By default all candidates are compared on one base model, and a rule gains a condition only
        if held-out days support it by a standard error. In the paper each candidate has its own
        base, which favours the highest threshold, and the best held-out size wins.
    by : str or int, optional
        The column that names places or subgroups. One rule is found for all, in each one's own
        percentiles, such as ``tmax_percentile_lag1 > 98``. Each has its own adjustment and curves.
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
        Each metric and threshold with its ``rule``, harmful ones and best ``qaic`` first. The
        ``rate_ratio`` is on the base model that they are compared on, so not that of ``summary``.
    path_ : DataFrame or None
        For the winner, by size: the best ``rule``, its ``days``, its ``score`` (a chi-square) and
        its ``held_out_score`` with a ``standard_error``. None if the rule was given.
    coef_ : ndarray of shape (1,)
        The log of the rule's ``rate_ratio``.
    groups_, dropped_groups_, percentiles_
        With ``by``: the groups searched, why others were left out, and each one's thresholds.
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
        direction: str = "harmful",
        procedure: str = "one base",
        by: str | int | None = None,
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
        self.direction = direction
        self.procedure = procedure
        self.by = by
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
        """The ``rate_ratio`` of the rule's days over days at the threshold, and their
        ``season_ratio`` against all the other days modelled.

        ``lower``, ``upper`` and ``p_value`` allow for serial correlation and for the search over
        rules, metrics and thresholds, and after a search limit one episode's evidence of harm. The
        ``naive_`` columns are the paper's figures. ``note`` says if no rule beats chance, if
        thresholds cannot be told apart, if episodes differ in harm or, without ``by``, if one
        carries the result. With ``by``, ``days`` counts a date once for each group.
        """
        check_is_fitted(self)
        return self._finding.summary(confidence_level)

    def search_p_value(self) -> float:
        """The chance, were there no effect, of finding a rule that stands out as much."""
        check_is_fitted(self)
        return float(self._model.table(0.95, self._finding.correction)["p_value"].item())

    def attributable(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The whole excess of events on the rule's days, by ``season_ratio``, and its fraction.

        It is not the burden of heat, which also falls on hot days outside the rule.
        """
        check_is_fitted(self)
        return self._finding.attributable(confidence_level)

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
        With ``by`` there are only the confounders' curves, of each group.
        """
        if self._is_pooled:
            return super().confounder_curves(confidence_level)
        return heat_curves(self._finding.search, confidence_level)

    def plot(self, *, ax: Any = None) -> LogicTreeDisplay:
        """Draw the rule as a tree of ANDs and ORs. Plots need the ``plot`` extra."""
        return LogicTreeDisplay.from_estimator(self, ax=ax)

    def plot_lags(self, *, ax: Any = None) -> LagTableDisplay:
        """Draw the rule as a table of the lags that must, and must not, be hot."""
        return LagTableDisplay.from_estimator(self, ax=ax)

    def plot_calendar(self, *, ax: Any = None) -> HeatCalendarDisplay:
        """Draw the heat days among the days modelled, a row for each season."""
        one_place(self._model, "plot_calendar")
        return HeatCalendarDisplay.from_estimator(self, ax=ax)

    def plot_path(self, *, ax: Any = None) -> ScoreBySizeDisplay:
        """Draw the winner's score by size of rule, as searched and held out."""
        return ScoreBySizeDisplay.from_estimator(self, ax=ax)

    def _fit(self, tables: Tables) -> Self:
        table, rule = tables["X"], as_rule(self.rule)
        specification = Specification.of(tables, [0], self.adjust, self.date, self.by, self.months)
        date, by, months = specification.date, specification.by, specification.months
        metrics = metrics_to_try(
            self.metrics, rule, table, self.adjust is not None or by is not None
        )
        given = plan = Plan.of(
            table, metrics, self.max_lag, self.covariates, self.temperature, date
        )
        dates = table.dates(date) if date else find_series_dates(tables)
        if rule and not lag_pattern(rule):
            rule._check_units(table)
            percentiles, candidates = None, plan.given(rule)
        else:
            reference = self._reference(tables, specification)
            plan, percentiles, thresholds = self._thresholds(plan, table, by, reference)
            candidates = self._candidates(plan, thresholds, lag_pattern(rule) if rule else None)
            tables = tables | {
                "X": percentiles.added_to(table, reference) if percentiles else table
            }
        specification = replace(specification, exposures=plan.columns).of_series()
        frame, groups = specification.read(tables), None
        if by is None:
            specification, study = specification.fit(frame)
            days, rows = Days({by: study}), study.frame.rows
        else:
            refuse_annealing(candidates)
            refuse_cold_seasons(table, given, specification, frame, dates)
            groups = Groups.of(specification, frame)
            days, rows = Days(groups.studies), frame.rows
        climates = checked_climates(table, given.metrics, date, dates, rows, months)
        if groups is None:
            checked_outcome(study, Poisson)

        weather = Weather(groups.exposures if groups else study.exposures, plan.columns)
        settings, dispersion = self._settings(days), fixed_dispersion(self.dispersion)
        search = HeatSearch.of(days, weather, settings, dispersion, candidates)
        finding = HeatRule(search.model, search, search.rule._learned_in(climates), plan.metrics)
        specification = replace(specification, exposures=finding.exposures)
        if groups:
            return self._store_groups(table, specification, groups, percentiles, finding)
        return self._store(table, specification, study, _finding=finding, **finding.attributes())

    def _reference(self, tables: Tables, specification: Specification) -> Reference:
        table, date = tables["X"], specification.date
        numbers, of = cache(table.numbers), (self.quantile_of, self.reference_period)

        @cache
        def days() -> ReferenceDays:
            dates = table.dates(date) if date else find_series_dates(tables)
            return ReferenceDays(dates, specification.months, *of)

        return lambda name, rows: days().of(numbers(name), name, rows)

    def _thresholds(
        self, plan: Plan, table: Table, by: str | None, reference: Reference
    ) -> tuple[Plan, Percentiles | None, Thresholds]:
        """With ``by``, metrics that have no given thresholds are taken in percentiles."""
        thresholds = given_thresholds(plan.metrics, self.thresholds)
        names, percentiles = [name for name in plan.metrics if name not in thresholds], None
        shares = check_quantiles(self.quantiles) if names else np.empty(0)
        if names and by is not None:
            plan, percentiles = in_percentiles(plan, names, table, by, shares, reference)
        for name in plan.metrics.keys() - thresholds.keys():
            if percentiles:
                values = percentiles.levels
            else:
                values = np.quantile(
                    reference(plan.metrics[name][0], np.arange(table.n_rows)), shares
                )
            thresholds[name] = dict(zip(values.tolist(), shares.tolist(), strict=True))
        return plan, percentiles, thresholds

    def _candidates(
        self, plan: Plan, thresholds: Thresholds, pattern: Expression | None
    ) -> list[Candidate]:
        if self.combine and not pattern:
            return plan.together(thresholds)
        return plan.apart(thresholds, pattern, one_base=not self._follows_paper())

    def _follows_paper(self) -> bool:
        return check_choice("procedure", self.procedure, ("one base", "paper")) == "paper"

    def _settings(self, days: Days) -> Settings:
        size, folds = size_and_folds(
            self.n_leaves, self.max_leaves, days.first, Poisson.of_study(days.first)
        )
        folds = None if folds is None else blocks_of_time(days.calendar.times)
        criterion = check_choice("criterion", self.criterion, ("score", "pearson"))
        harmful = check_choice("direction", self.direction, ("harmful", "either")) == "harmful"
        min_days, seed = check_count("min_days", self.min_days), draw_seed(self.random_state)
        return Settings(criterion, size, min_days, folds, seed, harmful, not self._follows_paper())

    def _tables(self, X: Any, **given: object) -> Tables:
        tables = super()._tables(X, **given)
        self.rule_._check_units(tables["X"], self.exposures_)
        return tables
