"""How far a heat rule and its ratio rest on a few years, or on one heat wave."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from skepi._arrays import Bools, Dates, Floats, Ints
from skepi._parameters import error_rate
from skepi.data.seasons import Months, season_years
from skepi.exceptions import SkepiError
from skepi.families import Poisson
from skepi.inference.selection import SearchCorrection
from skepi.logic.heat.candidates import CandidateFit
from skepi.logic.heat.model import APART, RuleFit, RuleModel
from skepi.logic.heat.search import HeatSearch, fit_base
from skepi.logic.rule import Rule
from skepi.logic.search.path import best_rules
from skepi.solver.fit import GLMFit
from skepi.solver.layout import fit_design

_REFITTED = 3  # episodes, of those that seem to matter most
_UNEVEN = 1e-3  # the p-value for residuals being larger on rule days
_CARRIES = 0.5  # of the log ratio


@dataclass(frozen=True)
class Stability:
    """What ``LogicHeatRegressor.stability`` finds.

    Attributes
    ----------
    rules : DataFrame
        Each ``rule`` that won on some half of the years, with its ``share`` of the halves.
    lags : DataFrame
        By ``metric`` and ``lag``, the ``share`` of halves whose rule has it hot.
    years : DataFrame
        By year: the rule's ``days``, and the ``rate_ratio`` with that year left out.
    episodes : DataFrame
        The runs of rule days that matter most: ``first``, ``last``, ``days``, and the
        ``rate_ratio`` without them.
    dispersion : Series
        The mean squared Pearson residual on ``"rule days"`` and on ``"other days"``. If the first
        is far larger, heat waves differ in harm, and the ratio is their average.
    note : str
        That of ``summary``, less its rival thresholds. If no rule beats chance, high shares mean
        nothing.
    """

    rules: pd.DataFrame
    lags: pd.DataFrame
    years: pd.DataFrame
    episodes: pd.DataFrame
    dispersion: pd.Series
    note: str

    @classmethod
    def of(cls, report: HeatSearch, metrics: dict[str, list[str]], n_resamples: int) -> "Stability":
        model = one_place(report.model, "stability")
        years = _years(model.study.dates)
        winners = pd.Series(_resampled_rules(report, years, n_resamples), dtype=object).dropna()
        shares = winners.value_counts() / n_resamples
        hot = [
            {rule.indicators[leaf.index].column for leaf in rule.tree.leaves if not leaf.negated}
            for rule in shares.index
        ]
        lags = {
            (metric, lag): shares[[column in needed for needed in hot]].sum()
            for metric, columns in metrics.items()
            for lag, column in enumerate(columns)
        }
        flags, episodes = model.columns[:, 0] > 0, weightiest_episodes(model)
        by_year = {
            year: (flags[years == year].sum(), _ratio_without(model, years == year))
            for year in np.unique(years).tolist()
        }
        squares = model.fit.residuals**2
        return cls(
            pd.DataFrame({"rule": shares.index, "share": shares.to_numpy()}),
            pd.Series(lags).rename_axis(["metric", "lag"]).to_frame("share"),
            pd.DataFrame(by_year.values(), pd.Index(by_year, name="year"), ["days", "rate_ratio"]),
            episodes,
            pd.Series({"rule days": squares[flags].mean(), "other days": squares[~flags].mean()}),
            caveat(model, report.correction_for(report.rule), 0.95),
        )


def one_place(model: RuleModel, call: str) -> RuleFit:
    if not isinstance(model, RuleFit):
        raise SkepiError(
            f"{call}() is for a model of one place. With by=, see group_ratios(), or confirm the "
            "rule in other years or places."
        )
    return model


def season_of(dates: Dates) -> Months:
    """The run of months that holds these days. It begins after their longest break."""
    seen = np.unique(dates.astype("datetime64[M]").astype(np.int64) % 12)
    breaks = np.diff(seen, prepend=seen[-1] - 12)
    return tuple(((seen[breaks.argmax()] + np.arange(13 - breaks.max())) % 12 + 1).tolist())


def _years(dates: Dates | None) -> Ints:
    """The year in which each day's season began, so that a southern summer is one."""
    if dates is None:
        raise SkepiError("Stability is judged by year, so name the column of dates with date=.")
    years = season_years(dates, season_of(dates))
    if len(np.unique(years)) < 4:
        raise SkepiError("Stability is judged by resampling years, which needs at least four.")
    return years


def weightiest_episodes(model: RuleFit) -> pd.DataFrame:
    """The episodes whose days do most to move the ratio from 1."""
    rows = np.flatnonzero(model.columns[:, 0])
    rows = rows[np.argsort(model.calendar.times[rows], kind="stable")]
    runs = np.split(rows, 1 + np.flatnonzero(np.diff(model.calendar.times[rows]) > APART))
    leverage = (
        model.of_columns.influence(model.rule_contrast)[:, 0]
        * model.fit.residuals
        * np.sign(model.coef[0])
    )
    when = model.study.frame.rows if model.study.dates is None else model.study.dates
    table = [
        (
            when[run[0]],
            when[run[-1]],
            len(run),
            _ratio_without(model, np.isin(np.arange(len(leverage)), run)),
        )
        for run in sorted(runs, key=lambda run: -leverage[run].sum())[:_REFITTED]
    ]
    episodes = pd.DataFrame(table, columns=["first", "last", "days", "rate_ratio"])
    ascending = bool(model.coef[0] > 0)
    return episodes.sort_values(
        "rate_ratio", ascending=ascending, na_position="first", ignore_index=True
    )


def caveat(model: RuleModel, search: SearchCorrection | None, confidence_level: float) -> str:
    """What a reader of the ratio must know, if anything."""
    if not model.table(confidence_level, search)["p_value"].item() < error_rate(confidence_level):
        return "No rule beats chance, allowing for the search." if search else ""
    if isinstance(model, RuleFit) and (note := _episode_note(model, weightiest_episodes(model))):
        return note
    flags, squares = model.columns[:, 0] > 0, model.fit.residuals**2
    ratio = squares[flags].mean() / squares[~flags].mean()
    if fdtrc(flags.sum(), (~flags).sum(), ratio) < _UNEVEN:
        return "Heat days differ in harm. The interval is for the average of those seen."
    return ""


def _episode_note(model: RuleFit, episodes: pd.DataFrame) -> str:
    first, last, _, without = episodes.iloc[0]
    if without > 0 and np.log(without) / model.coef[0] > _CARRIES:
        return ""
    span = (
        f"rows {first:.0f} to {last:.0f}"
        if model.study.dates is None
        else f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"
    )
    left = "there is no ratio" if np.isnan(without) else f"the ratio is {without:.3f}"
    return f"One episode, {span}, carries the result: without it {left}."


def _ratio_without(model: RuleFit, dropped: Bools) -> float:
    rows = np.flatnonzero(~dropped)
    design = model.study.design_with(model.columns)[rows]
    contrast = np.eye(1, design.shape[1], design.shape[1] - model.columns.shape[1])
    fit = fit_design(model.fit.family.take(rows), design)
    return float(np.exp(fit.estimates(contrast)[0]))


def _resampled_rules(report: HeatSearch, years: Ints, n_resamples: int) -> list[Rule | None]:
    """The winner on random halves of the years, which vary as bootstrap samples do."""
    distinct, slots = np.unique(years, return_inverse=True)
    rng = np.random.default_rng(report.settings.seed)
    halves = rng.permuted(np.tile(np.arange(len(distinct)) % 2 == 0, (n_resamples, 1)), axis=1)
    base = lru_cache(1)(partial(fit_base, report.days, report.weather))
    results = [
        _on_subsets(report, base(f.candidate.base_curves), f, halves[:, slots])
        for f in report.fits
        if f.rule
    ]
    best = np.argmin([misfits for _, misfits in results], axis=0)
    return [results[winner][0][k] for k, winner in enumerate(best)]


def _on_subsets(
    report: HeatSearch, base: GLMFit, found: CandidateFit, subsets: Bools
) -> tuple[list[Rule | None], Floats]:
    """A candidate's rules, of at most the size chosen on all days, and their quasi-AIC.

    The base model is not refitted, and the score statistic stands for the rule's drop in deviance.
    """
    candidate, settings, weather = found.candidate, report.settings, report.weather
    if found.path is None:
        scores, rules = found.scores[:, 0], [found.rule] * len(subsets)
        totals = subsets @ (scores * base.residuals)
        drops = totals**2 / (subsets @ scores**2 + 1e-300)
        if settings.harmful:
            drops = np.copysign(drops, totals)
    else:
        above, limits = weather.above(candidate.indicators), (settings.min_days, settings.seed)
        known = found.scores if settings.criterion == "score" else None
        best = best_rules(
            settings.to_explain(base),
            above,
            subsets,
            found.path.size,
            *limits,
            known,
            harmful=settings.harmful,
        )
        largest = [row[-1] for row in best.expressions]
        named = {e: Rule.of(e, candidate.indicators) for e in set(largest) if e}
        rules = [named[e] if e else None for e in largest]
        drops = best.statistics[:, -1]
    counts = base.family
    assert isinstance(counts, Poisson)
    deviances = subsets @ counts.deviances(base.fitted) - drops
    return rules, deviances / report.common_dispersion + 2 * base.rank * subsets.mean(axis=1)
