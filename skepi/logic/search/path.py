"""Find the best rule of each size, and choose the size by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import TINY, Bools, Floats, Ints
from skepi._parameters import check_count
from skepi.data.study import Study
from skepi.families import Binomial, Family
from skepi.inference.model import independent_units
from skepi.inference.serial import Calendar
from skepi.logic.expression import MOST_LEAVES, Expression
from skepi.logic.rule import Indicator, Rule
from skepi.logic.search import exact
from skepi.logic.search.deviance import deviance_drop, least_deviance, score_bounds
from skepi.solver.newton import Solution

N_FOLDS = 10
_EXPLAINED = 1e-9  # a rule with less than this share of its information left is redundant
_TIE = 1e-9


@dataclass(frozen=True)
class Path:
    """For each size from 1, the best rule with at most that many leaves; None if there is none.

    ``statistics`` are their drops in the sum of squares or, for a yes/no outcome, in the deviance.
    ``held_out`` has, for each fold, the drops in the sum of squares on its rows of the rules found
    and fitted without it.
    """

    expressions: list[Expression | None]
    days: Ints
    statistics: Floats
    held_out: Floats
    simplest_within_error: bool = False
    simplest_if_none: bool = False

    @property
    def size(self) -> int:
        """The size that cross-validation chooses or, without folds, the largest.

        If it prefers no rule at all, the nearest to that is the rule with the fewest days, or
        with ``simplest_if_none`` the smallest.
        With ``simplest_within_error`` it is the smallest within a standard error of the best.
        """
        if not len(self.held_out):
            return len(self.expressions)
        gains = self.held_out.sum(axis=0)
        merits = gains if gains[self.days > 0].max(initial=0) > 0 else -self.days
        if self.simplest_if_none and merits is not gains:
            return 1 + int(np.argmax(self.days > 0))
        best = int(_first_best(np.where(self.days > 0, merits, -np.inf)))
        if self.simplest_within_error and merits is gains:
            errors = (self.held_out - self.held_out[:, [best]]).std(axis=0) * len(
                self.held_out
            ) ** 0.5
            best = int(np.argmax((self.days > 0) & (gains + errors >= gains[best])))
        return 1 + best

    @property
    def chosen(self) -> Expression | None:
        return self.expressions[self.size - 1]

    def table(self, indicators: Sequence[Indicator], dispersion: float) -> pd.DataFrame:
        """The scores are chi-squares. A standard error is of the gap to the best size."""
        columns: dict[str, Any] = {"days": self.days, "score": self.statistics / dispersion}
        if n_folds := len(self.held_out):
            behind = self.held_out - self.held_out[:, [self.size - 1]]
            columns["held_out_score"] = self.held_out.sum(axis=0) / dispersion
            columns["standard_error"] = behind.std(axis=0) * np.sqrt(n_folds) / dispersion
        columns["rule"] = [e and Rule.of(e, indicators) for e in self.expressions]
        return pd.DataFrame(columns, pd.RangeIndex(1, len(self.expressions) + 1, name="n_leaves"))


def blocks_of_time(times: Floats, n_folds: int = N_FOLDS) -> Ints:
    """Each row's fold. Neighbouring days share their weather, so folds are runs of time."""
    distinct, slots = np.unique(times, return_inverse=True)
    return slots * min(n_folds, len(distinct)) // len(distinct)


@dataclass(frozen=True)
class Best:
    """On each of some subsets of the rows, and for each size, the best rule and its sums.

    ``totals`` are ``a @ residuals`` and ``information`` is ``a @ a``. Each is shaped (2, subsets,
    sizes): over all rows, and over the subset's own. They are zero where there is no rule.
    """

    expressions: list[list[Expression | None]]
    totals: Floats
    information: Floats

    @property
    def statistics(self) -> Floats:
        return self.totals[1] ** 2 / (self.information[1] + TINY)

    @property
    def held_out(self) -> Floats:
        """The drop in the sum of squares of the rows outside each subset."""
        slopes = self.totals[1] / (self.information[1] + TINY)
        return 2 * slopes * np.subtract(*self.totals) - slopes**2 * np.subtract(*self.information)


def stratified_folds(study: Study, family: Family, n_folds: int = N_FOLDS) -> Ints:
    """Each row's fold, for rows with no order. Clusters and matched sets stay whole.

    They are ranked by their own values, outcome first, and go to the folds in turn. So the folds
    are balanced, and depend neither on the order of rows nor on their labels.
    """
    units = np.unique(independent_units(study, family), return_inverse=True)[1]
    # Rounding hides the last digits of fitted bases, which do depend on the order of rows.
    values = np.column_stack([study.y, study.exposures, study.dense_confounders.round(6) + 0.0])
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()
    keys = np.zeros(units.max() + 1, dtype=np.uint64)
    np.add.at(keys, units, hashes)
    order = np.lexsort((keys, np.bincount(units, study.y).astype(np.float32)))
    return (np.argsort(order) % n_folds)[units]


def size_and_folds(
    n_leaves: int | str, max_leaves: int, study: Study, family: Family
) -> tuple[int, Ints | None]:
    """The largest rule to search for, and the folds if its size is to be cross-validated."""
    largest = check_count("max_leaves", max_leaves, most=MOST_LEAVES)
    if not (isinstance(n_leaves, str) and n_leaves == "cv"):
        return check_count("n_leaves, unless it is 'cv',", n_leaves, most=MOST_LEAVES), None
    if study.serial:
        return largest, blocks_of_time(Calendar.of(study.dates, study.frame.rows).times)
    return largest, stratified_folds(study, family)


def find_path(
    base: Solution,
    indicators: Bools,
    max_leaves: int,
    min_days: int,
    folds: Ints | None,
    seed: int,
    scores: Floats | None = None,
    *,
    harmful: bool = False,
) -> Path:
    subsets = [np.ones(len(indicators), dtype=bool)]
    subsets += [] if folds is None else [folds != fold for fold in np.unique(folds)]
    best = best_rules(
        base, indicators, np.array(subsets), max_leaves, min_days, seed, scores, harmful=harmful
    )
    rules, statistics = best.expressions[0], best.statistics[0]
    holds = {rule: rule.evaluate(indicators) for rule in rules if rule}
    days = np.array([holds[rule].sum() if rule else 0 for rule in rules])
    if isinstance(base.family, Binomial):
        drops = {rule: deviance_drop(base, column.astype(float)) for rule, column in holds.items()}
        statistics = np.array([drops[rule] if rule else 0.0 for rule in rules])
    return Path(rules, days, statistics, best.held_out[1:])


def best_rules(
    base: Solution,
    indicators: Bools,
    subsets: Bools,
    max_leaves: int,
    min_days: int,
    seed: int,
    scores: Floats | None = None,
    *,
    harmful: bool = False,
) -> Best:
    """Exactly for up to four indicators, and by annealing for more.

    A rule must hold on ``min_days`` rows and fail on as many; on a subset, in proportion. Each is
    turned to hold on the fewer. ``scores`` are the efficient scores of each pattern, if known.
    A ``harmful`` rule is not turned: it fails when every indicator does, and raises the outcome.
    """
    least = np.floor(min_days * subsets.mean(axis=1)).clip(1).astype(int)
    if indicators.shape[1] <= exact.MOST_INDICATORS:
        return _exact_best(base, indicators, subsets, max_leaves, least, scores, harmful)
    return _annealed_best(base, indicators, subsets, max_leaves, least, seed, harmful)


def cells_of(indicators: Bools) -> Floats:
    """A 0/1 column for each pattern of a few indicators."""
    n_indicators = indicators.shape[1]
    return np.eye(2**n_indicators).take(indicators @ (1 << np.arange(n_indicators)), axis=0)


def _products(left: Floats, right: Floats, subsets: Bools) -> Floats:
    """``left.T @ right`` on each subset, summed from groups of rows that no subset divides."""
    memberships = np.packbits(subsets, axis=0)
    order = np.lexsort(memberships)
    starts = 1 + np.flatnonzero(np.diff(memberships[:, order]).any(axis=0))
    groups = np.split(order, starts)
    products = [left.take(rows, axis=0).T @ right.take(rows, axis=0) for rows in groups]
    return np.tensordot(subsets[:, [rows[0] for rows in groups]], products, axes=1)


def _exact_best(
    base: Solution,
    indicators: Bools,
    subsets: Bools,
    max_leaves: int,
    least: Ints,
    scores: Floats | None,
    harmful: bool,
) -> Best:
    """Every function's statistic comes from sums by pattern. The first sums are over all rows."""
    functions, cells = exact.functions(indicators.shape[1], max_leaves), cells_of(indicators)
    scores = base.efficient_scores(cells) if scores is None else scores
    rows = np.vstack([np.ones(len(cells), dtype=bool), subsets])
    products = _products(scores, np.column_stack([base.residuals, scores]), rows)
    totals = products[:, :, 0] @ functions.tables.T
    information = functions.quadratic(products[:, :, 1:])
    held = rows @ cells @ functions.tables.T

    allowed = np.minimum(held[1:], subsets.sum(axis=1, keepdims=True) - held[1:]) >= least[:, None]
    allowed &= information[1:] > _EXPLAINED * (functions.tables @ (base.weights @ cells))
    squares = totals[1:] * (np.abs(totals[1:]) if harmful else totals[1:])
    statistics = np.where(allowed, squares / (np.abs(information[1:]) + TINY), -np.inf)
    ends = functions.starts.take(np.arange(1, max_leaves + 1), mode="clip")
    best = np.transpose([_first_best(statistics[:, :end]) for end in ends])
    if isinstance(base.family, Binomial):
        for k in np.flatnonzero(subsets.all(axis=1)):
            slopes = totals[0] / (np.abs(information[0]) + TINY)
            bounds = score_bounds(base, cells > 0, scores, functions.tables, totals[0], slopes)
            best[k] = _exact_refit(base, functions, cells, scores, statistics[k], bounds, ends)

    found = np.take_along_axis(allowed, best, axis=1)
    rarer = {
        k: functions.expression(functions.tables[k] == (harmful or held[0, k] <= len(cells) / 2))
        for k in np.unique(best[found]).tolist()
    }
    expressions = [[rarer.get(k) for k in row] for row in np.where(found, best, -1).tolist()]
    sums = (
        found * np.array([values[0, best], np.take_along_axis(values[1:], best, axis=1)])
        for values in (totals, information)
    )
    return Best(expressions, *sums)


def _exact_refit(
    base: Solution,
    functions: exact.Functions,
    cells: Floats,
    scores: Floats,
    statistics: Floats,
    bounds: Floats,
    ends: Ints,
) -> list[int]:
    """Each size's function of least deviance, or 0 if none is allowed."""
    tables, seen = functions.tables, cells.sum(axis=0) > 0
    # Of functions that differ only on patterns that nobody has, the first is the simplest.
    firsts = np.unique(tables @ (seen << np.arange(len(seen))), return_index=True)[1]
    firsts = np.sort(firsts[np.isfinite(statistics[firsts])])
    by_size = np.split(firsts, np.searchsorted(firsts, ends[:-1]))
    leaders = least_deviance(
        base,
        lambda k: (cells @ tables[k], scores @ tables[k]),
        [numbers[np.argsort(-statistics[numbers])] for numbers in by_size],
        bounds,
    )
    return [k or 0 for k in leaders]


def _annealed_best(
    base: Solution,
    indicators: Bools,
    subsets: Bools,
    max_leaves: int,
    least: Ints,
    seed: int,
    harmful: bool,
) -> Best:
    from skepi.logic.search.annealing import N_QUICK_ROUNDS, N_ROUNDS, anneal

    expressions, sums = [], np.empty((2, 2, len(subsets), max_leaves))
    for k, rows in enumerate(subsets):
        n_rounds = N_ROUNDS if rows.all() else N_QUICK_ROUNDS
        found = anneal(base, indicators, rows, max_leaves, int(least[k]), seed, n_rounds, harmful)
        columns = np.array([e.evaluate(indicators) if e else rows & False for e in found])
        coolest = np.flatnonzero(rows)[np.lexsort(indicators[rows].T[::-1])[0]]
        common = columns[:, coolest] if harmful else columns.mean(axis=1) > 0.5
        expressions.append([~e if e and flip else e for e, flip in zip(found, common, strict=True)])
        scores, both = base.efficient_scores(columns.T.astype(float)), np.array([rows | True, rows])
        sums[:, :, k] = (both * base.residuals) @ scores, both @ scores**2
    return Best(expressions, *sums)


def _first_best(values: Floats) -> Ints:
    """Rounding must not break a tie in favour of the more complex rule."""
    best = values.max(axis=-1, keepdims=True)
    return np.asarray((values >= best * (1 - _TIE * np.sign(best))).argmax(axis=-1))
