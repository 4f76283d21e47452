"""Figures of a rule, of its days and of the search. Matplotlib is imported only to draw."""

from __future__ import annotations

from calendar import month_abbr
from itertools import count
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi.data.seasons import month_starts, season_days, season_years
from skepi.exceptions import SkepiError
from skepi.logic.expression import Expression, Leaf
from skepi.logic.heat.metrics import Metrics
from skepi.logic.heat.stability import season_of
from skepi.logic.rule import Indicator, Rule
from skepi.plotting.display import COLORS, FONT_SIZE, AxesDisplay
from skepi.plotting.formats import literal, wrap
from skepi.plotting.words import Wording, spell_lag

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COOL, _HOT = COLORS[:2]


class LogicTreeDisplay(AxesDisplay):
    """A rule's smallest known tree, from its root on the left to its conditions on the right.

    Parameters
    ----------
    rule : Rule or str

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    gates_, leaves_ : list of Text
        The leaves are in order from the top. A negated one is white, with a dashed edge.

    Examples
    --------
    >>> display = LogicTreeDisplay("smoker and not (fit or age <= 50)").plot()
    >>> [leaf.get_text() for leaf in display.leaves_]
    ['age above 50', 'not fit', 'smoker']
    >>> import matplotlib.pyplot as plt
    >>> plt.close(display.figure_)
    """

    def __init__(self, rule: Rule | str) -> None:
        self.rule = rule

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw a fitted model's ``rule_``."""
        check_is_fitted(estimator)
        return cls(estimator.rule_).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure that is sized to the tree."""
        rule = self.rule if isinstance(self.rule, Rule) else Rule(self.rule)
        if not rule.indicators:
            raise SkepiError(f"The rule is always {rule}, so it has no tree to draw.")
        depth, rows = _depth(rule.tree), count()
        wording = Wording.of_rule(rule)
        words = {
            leaf: wording.rule(rule.indicators[leaf.index].spell(leaf.negated))
            for leaf in rule.tree.leaves
        }
        room = 0.5 + 0.08 * max(map(len, words.values()))  # inches
        ax = self._start(ax, 0.9 * depth + room + 0.5, 0.3 + 0.45 * rule.n_leaves)
        self.gates_: list[Any] = []
        self.leaves_: list[Any] = []

        def draw(node: Expression, level: int) -> tuple[float, float]:
            if isinstance(node, Leaf):
                y: float = next(rows)
                self.leaves_.append(_box(ax, depth, y, words[node], not node.negated, ha="left"))
                return depth, y
            ends = [draw(branch, level + 1) for branch in node.branches]
            for x, y in ends:
                ax.plot([level, level, x], [ends[0][1], y, y], color="0.35", linewidth=1)
            y = (ends[0][1] + ends[-1][1]) / 2
            gate = {"bbox": {"boxstyle": "round", "fc": "0.92", "ec": "0.35"}, "weight": "bold"}
            self.gates_.append(_text(ax, level, y, "AND" if node.every else "OR", **gate))
            return level, y

        draw(rule.tree, 0)
        ax.set(xlim=(-0.4, depth + room / 0.9), ylim=(rule.n_leaves - 0.5, -0.5))
        ax.set_axis_off()
        return self


class LagTableDisplay(AxesDisplay):
    """A heat rule as a table of lags. A heat day meets any one clause, and all of its cells.

    Parameters
    ----------
    rule : Rule
    metrics : dict of str to list of str
        Each metric's columns, from lag 0.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    table_ : DataFrame
        What is drawn: by ``clause`` and ``condition``, "Y", "N" or "" at each lag.
    """

    def __init__(self, rule: Rule, metrics: Metrics) -> None:
        self.rule = rule
        self.metrics = metrics

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw a fitted ``LogicHeatRegressor``'s rule."""
        check_is_fitted(estimator)
        return cls(estimator.rule_, estimator._finding.metrics).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure that is sized to the table."""
        table = self.table_ = _lag_table(self.rule, self.metrics)
        (n_rows, n_lags), clauses = table.shape, table.index.get_level_values("clause")
        joints = np.where(np.diff(clauses) > 0, "or ", "and ")
        wording = Wording.of_rule(self.rule)
        words = [*map(wording.rule, table.index.get_level_values("condition"))]
        labels = [joint + text for joint, text in zip(["", *joints], words, strict=True)]
        width = 0.6 + 0.08 * max(map(len, labels)) + max(0.9 * n_lags, 3.4)
        ax = self._start(ax, width, 1.0 + 0.4 * n_rows)
        for (row, lag), cell in np.ndenumerate(table.to_numpy()):
            if cell:
                _box(ax, lag, row, f" {cell} ", cell == "Y")
            else:
                _text(ax, lag, row, "·")
        for row in np.flatnonzero(np.diff(clauses)):
            ax.axhline(row + 0.5, color="0.6", linewidth=0.8)
        ax.set(xlim=(-0.5, n_lags - 0.5), ylim=(n_rows - 0.5, -0.5))
        ax.set_xticks(range(n_lags), [*map(spell_lag, range(n_lags))])
        ax.set_yticks(range(n_rows), [*map(literal, labels)])
        ax.tick_params(length=0)
        ax.set_title("Y: above the threshold    N: not above    · either", fontsize=FONT_SIZE)
        return self


class HeatCalendarDisplay(AxesDisplay):
    """A row for each season, with its heat days marked and counted. Days left out are white.

    Parameters
    ----------
    dates : array of datetime64, of shape (n_days,)
    heat_day : array of shape (n_days,)
        1 or 0, as from ``is_heat_day``. Days with NaN are left out.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    heat_days_, other_days_ : BarContainer and LineCollection
    """

    def __init__(self, dates: Any, heat_day: Any) -> None:
        self.dates = dates
        self.heat_day = heat_day

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw the days that a ``LogicHeatRegressor`` was fitted on."""
        check_is_fitted(estimator)
        model = estimator._model
        if model.study.dates is None:
            raise SkepiError("A calendar needs dates. Name their column with date=.")
        display = cls(model.study.dates, model.columns[:, 0]).plot(ax=ax)
        words = Wording.of_rule(estimator.rule_).rule(str(estimator.rule_))
        title = wrap(f"Heat day: {words}", 85)
        display.ax_.set_title(literal(title), loc="left", fontsize=FONT_SIZE)
        return display

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure that is sized to the years."""
        dates, flags = np.asarray(self.dates, "datetime64[D]"), np.asarray(self.heat_day, float)
        known = ~np.isnan(flags) & ~np.isnat(dates)
        dates, hot = dates[known], flags[known] == 1
        season = season_of(dates)
        years, days = season_years(dates, season), season_days(dates, season)
        rows, starts = np.arange(years.min(), years.max() + 1), month_starts(season)
        ax = self._start(ax, 8, 0.9 + 0.24 * len(rows))
        ends = days[~hot], days[~hot] + 1
        self.other_days_ = ax.hlines(years[~hot], *ends, color="0.8", lw=3, antialiased=False)
        self.heat_days_ = ax.barh(years[hot], 1, 0.8, days[hot], color=_HOT, zorder=3)
        beside = ax.get_yaxis_transform()
        for year in rows:
            _text(ax, 1.04, year, str(hot[years == year].sum()), transform=beside, ha="right")
        ax.set_title("Heat days", x=1.04, ha="right", fontsize=FONT_SIZE)
        straddles = season[-1] < season[0]
        ax.set_yticks(rows, [f"{y}/{(y + 1) % 100:02}" if straddles else str(y) for y in rows])
        ax.set_xticks(starts[:-1], [f"1 {month_abbr[month]}" for month in season])
        ax.set(xlim=(0, starts[-1]), ylim=(rows[-1] + 0.6, rows[0] - 0.6))
        ax.spines[["left", "top", "right"]].set_visible(False)
        ax.tick_params(left=False)
        return self


class ScoreBySizeDisplay(AxesDisplay):
    """The score of the best rule of each size, on the days searched and on days held out.

    Parameters
    ----------
    path : DataFrame
        By size, ``score`` and perhaps ``held_out_score`` with its ``standard_error``, as ``path_``.
    chosen : int, optional
        A size to mark.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    lines_ : dict
        The Line2D of each score, by column.
    """

    def __init__(self, path: pd.DataFrame, *, chosen: int | None = None) -> None:
        self.path = path
        self.chosen = chosen

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw a fitted ``LogicHeatRegressor``'s ``path_``."""
        check_is_fitted(estimator)
        if (path := estimator.path_) is None:
            raise SkepiError("The rule was given, so no sizes were searched. Fit without rule=.")
        return cls(path, chosen=(path.rule == estimator.rule_).idxmax()).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax, path = self._start(ax, 6, 3.8), self.path
        self.lines_ = {"score": ax.plot(path.score, "o--", color=_COOL, label="searched")[0]}
        if "held_out_score" in path:
            label, held_out = "held out, ± SE of the gap to the chosen", path.held_out_score
            bars = ax.errorbar(
                path.index, held_out, path.standard_error, fmt="s-", color=_HOT, label=label
            )
            self.lines_["held_out_score"] = bars[0]
        if self.chosen is not None:
            ax.axvspan(self.chosen - 0.2, self.chosen + 0.2, color="0.9", zorder=0, label="chosen")
        ax.axhline(0, color="0.35", linewidth=0.8)
        ax.set_xticks(path.index)
        ax.set_xlabel("Most conditions in the rule", fontsize=FONT_SIZE)
        ax.set_ylabel("Gain over no rule (chi-square)", fontsize=FONT_SIZE)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0,
            ncols=3,
            frameon=False,
            fontsize=FONT_SIZE,
            columnspacing=1,
        )
        return self


def _depth(node: Expression) -> int:
    return 0 if isinstance(node, Leaf) else 1 + max(map(_depth, node.branches))


def _lag_table(rule: Rule, metrics: Metrics) -> pd.DataFrame:
    place = {c: (name, lag) for name, lags in metrics.items() for lag, c in enumerate(lags)}
    n_lags = max(map(len, metrics.values()))
    rows: dict[tuple[int, str], list[str]] = {}
    for number, clause in enumerate(rule.clauses, 1):
        for leaf in clause:
            column, threshold = rule.indicators[leaf.index]
            metric, lag = place[column]
            cells = rows.setdefault((number, Indicator(metric, threshold).spell()), [""] * n_lags)
            cells[lag] = "N" if leaf.negated else "Y"
    index = pd.MultiIndex.from_tuples(rows, names=["clause", "condition"])
    return pd.DataFrame([*rows.values()], index, pd.RangeIndex(n_lags, name="lag"))


def _text(ax: Any, x: float, y: float, text: str, **style: Any) -> Any:
    style = {"ha": "center", "va": "center", "fontsize": FONT_SIZE} | style
    return ax.text(x, y, literal(text), **style)


def _box(ax: Any, x: float, y: float, text: str, holds: bool, **style: Any) -> Any:
    look = {"fc": "#F7DFCC", "ec": _HOT} if holds else {"fc": "white", "ec": _COOL, "ls": "--"}
    return _text(ax, x, y, text, bbox={"boxstyle": "square,pad=0.4"} | look, **style)
