"""Figures of odds ratios and of coefficients. Matplotlib is imported only to draw."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi.exceptions import SkepiError, listed
from skepi.plotting.display import COLORS, FONT_SIZE, AxesDisplay, Panels, fold, pyplot, ratio_ticks
from skepi.plotting.formats import literal, wrap

_LINES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "osD^v"
_CHARACTERS = 28  # that fit side by side under a panel
_UNSUPPORTED = {"marker": "x", "linestyle": "", "markersize": 5, "mew": 0.7}


class OddsRatioDisplay(AxesDisplay):
    """Odds ratios on a log axis: a row of panels for each variable, and a column for each class.

    Parameters
    ----------
    table : DataFrame
        As ``StickBreakingMultinomial.odds_ratios`` gives it.
    title : str, optional
        For the legend.

    Attributes
    ----------
    figure_, legend_ : matplotlib Figure and Legend
    axes_ : ndarray of Axes, shaped (variables, classes)
    lines_, unsupported_ : dict
        By variable, quantile and class, the Line2D of the ratios and that of the crosses on them.
    """

    def __init__(self, table: pd.DataFrame, *, title: str = "") -> None:
        self.table = table
        self.title = title

    @classmethod
    def from_estimator(
        cls, estimator: Any, variables: Any = None, *, ax: Panels | None = None, **params: Any
    ) -> Self:
        """Draw ``odds_ratios(variables, **params)``. ``others`` is by default the quartiles."""
        check_is_fitted(estimator)
        several = len(estimator.exposures_) > 1
        params.setdefault("others", [0.25, 0.5, 0.75] if several else 0.5)
        table = estimator.odds_ratios(variables, **params)
        title = _intervals(params) + "; other exposures at their" * several
        return cls(table, title=title).plot(ax=ax, label_others=several)

    def plot(self, ax: Panels | None = None, *, label_others: bool = True) -> Self:
        """Draw on ``ax``, which is one Axes or one for each panel, or on a new figure."""
        names, quantiles, classes = (self.table.index.unique(k).tolist() for k in range(3))
        shape = len(names), len(classes)
        grid, size = _page(shape, (2.4, 2.3), (0.4, 1.1))
        self.axes_ = self._start_panels(ax, shape, size, grid)
        looks = zip(cycle(COLORS), cycle(_LINES), cycle(_MARKERS))
        styles = dict(zip(quantiles, looks, strict=False))
        for panel in self.axes_.flat:
            panel.tick_params(labelsize=FONT_SIZE - 1)
        self.lines_: dict[Any, Any] = {}
        self.unsupported_: dict[Any, Any] = {}
        entries = {}
        for (name, outcome), rows in self.table.groupby(["variable", "class"], sort=False):
            panel = self.axes_[names.index(name), classes.index(outcome)]
            for quantile, curve in rows.groupby("others"):
                shift = 0.5 * ((quantiles.index(quantile) + 0.5) / len(quantiles) - 0.5)
                key, drawn = (
                    (name, quantile, outcome),
                    _draw(panel, curve, shift, *styles[quantile]),
                )
                self.lines_[key], self.unsupported_[key] = drawn
                entries[f"{quantile:.0%} quantile" if label_others else "odds ratio"] = drawn[0]
            _label(panel, name, outcome, rows.iloc[0])
            _log_axis(panel)
        for panel in self.axes_.flat[:: (grid if ax is None else shape)[1]]:
            panel.set_ylabel("Odds ratio (log scale)", fontsize=FONT_SIZE)
        if not self.table.supported.all():
            entries["outside the data"] = pyplot().Line2D([], [], color="0.2", **_UNSUPPORTED)
        holder = self.figure_ if ax is None else self.axes_[0, 0]
        title = wrap(self.title, int(13 * holder.bbox.width / self.figure_.dpi))
        self.legend_ = _legend(holder, entries, title, grid[1])
        return self


class CoefficientDisplay(AxesDisplay):
    """The coefficients of several fits side by side, with a panel for each stick.

    Parameters
    ----------
    tables : dict of str to DataFrame
        As ``StickBreakingMultinomial.summary`` gives them, with the same rows.
    title : str, optional
        For the legend.

    Attributes
    ----------
    figure_, legend_ : matplotlib Figure and Legend
    axes_ : ndarray of Axes, shaped (1, sticks)
    points_, intervals_ : dict
        By table name and stick, the Line2D of the medians and the LineCollection of the intervals.
    """

    def __init__(self, tables: Mapping[str, pd.DataFrame], *, title: str = "") -> None:
        self.tables = tables
        self.title = title

    @classmethod
    def from_estimator(
        cls, estimator: Any, terms: Any = None, *, ax: Panels | None = None, **params: Any
    ) -> Self:
        """Draw ``summary(**params)`` beside the complete cases'. ``per`` is by default "iqr".

        ``terms`` are by default the exposures and their products.
        """
        params.setdefault("per", "iqr")
        main, known, n = estimator.summary(**params), estimator.terms_, len(estimator.exposures_)
        if terms is None:
            terms = known[1 : 1 + (n * (n + 1) // 2 if estimator.interactions else n)]
        terms = np.ravel(terms).tolist()
        if unknown := [term for term in terms if term not in known]:
            raise SkepiError(f"{listed(unknown)} is not among the terms ({listed(known, 12)}).")
        both = {"all rows": main, "complete cases": estimator.complete_cases().summary(**params)}
        tables = {name: table[table.index.isin(terms, "term")] for name, table in both.items()}
        return cls(tables, title=_intervals(params)).plot(ax=ax)

    def plot(self, ax: Panels | None = None) -> Self:
        """Draw on ``ax``, which is one Axes or one for each stick, or on a new figure."""
        first = next(iter(self.tables.values()))
        if not all(table.index.equals(first.index) for table in self.tables.values()):
            raise SkepiError("The tables must have the same sticks and terms, in the same order.")
        sticks, n_tables = first.index.unique("stick"), len(self.tables)
        n_terms = len(first) // len(sticks)
        shape = 1, len(sticks)
        grid, size = _page(shape, (2.1, 1.2 + 0.17 * n_tables * n_terms), (2.2, 0.7))
        self.axes_ = self._start_panels(ax, shape, size, grid)
        leftmost = list(self.axes_.flat[:: (grid if ax is None else shape)[1]])
        self.points_: dict[Any, Any] = {}
        self.intervals_: dict[Any, Any] = {}
        shifts = 0.6 * ((np.arange(n_tables) + 0.5) / n_tables - 0.5)
        for panel, stick in zip(self.axes_.flat, sticks, strict=True):
            looks = zip(self.tables, shifts, cycle(COLORS), cycle(_MARKERS))
            for name, shift, color, marker in looks:
                rows, heights = self.tables[name].xs(stick), np.arange(n_terms) + shift
                key = name, stick
                (self.points_[key],) = panel.plot(rows.coef, heights, marker, color=color, ms=4)
                self.intervals_[key] = panel.hlines(heights, rows.lower, rows.upper, color=color)
            labels = [literal(f"{term}, per {per:.3g}") for term, per in rows.per.items()]
            panel.set_yticks(range(n_terms), labels)
            panel.set_ylim(n_terms - 0.5, -0.5)
            panel.tick_params(left=False, labelleft=panel in leftmost, labelsize=FONT_SIZE - 1)
            panel.locator_params("x", nbins=4)
            panel.axvline(0, color="0.35", linewidth=0.8, linestyle=":")
            title = wrap(f"{stick} against {rows.relative_to.iloc[0]}", 28)
            panel.set_title(literal(title), fontsize=FONT_SIZE)
            panel.set_xlabel("Change in log odds", fontsize=FONT_SIZE)
        holder = self.figure_ if ax is None else self.axes_[0, 0]
        entries = {name: self.points_[name, sticks[0]] for name in self.tables}
        self.legend_ = _legend(holder, entries, self.title, grid[1])
        return self


def _page(
    shape: tuple[int, int], panel: tuple[float, float], margin: tuple[float, float]
) -> tuple[tuple[int, int], tuple[float, float]]:
    """A new figure's grid and size. A lone row of over three panels is folded to fit a page."""
    rows, columns = fold(shape[1], 3) if shape[0] == 1 else shape
    return (rows, columns), (max(margin[0] + panel[0] * columns, 4.5), margin[1] + panel[1] * rows)


def _legend(holder: Any, entries: dict[str, Any], title: str, n_columns: int) -> Any:
    """Above a figure, or within a panel."""
    style: dict[str, Any] = {"fontsize": FONT_SIZE, "title_fontsize": FONT_SIZE, "frameon": False}
    if isinstance(holder, pyplot().Figure):
        style |= {"loc": "outside upper center", "ncols": 4 if n_columns > 2 else 2}
    return holder.legend(entries.values(), [*map(literal, entries)], title=literal(title), **style)


def _intervals(params: Mapping[str, Any]) -> str:
    return f"Medians and {100 * params.get('confidence_level', 0.95):g}% intervals"


def _draw(
    ax: Any, curve: pd.DataFrame, shift: float, color: str, line: Any, marker: str
) -> tuple[Any, Any]:
    """A line in a band for an amount; points and bars for levels."""
    from matplotlib import dates

    values = pd.Series(curve.value.tolist())  # a table of several variables holds objects
    if values.dtype.kind in "fiM" and len(values) > 2:
        x, curve = values.sort_values().to_numpy(), curve.iloc[values.argsort()]
        ax.fill_between(x, curve.lower, curve.upper, color=color, alpha=0.13, linewidth=0)
        (ratios,) = ax.plot(x, curve.odds_ratio, color=color, linestyle=line, linewidth=1.4)
        ax.axvline(curve.baseline.iloc[0], color="0.35", linewidth=0.8, linestyle=":")
        if values.dtype.kind == "M":
            locator = dates.AutoDateLocator(minticks=2, maxticks=5)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        x = np.arange(len(values)) + shift
        ax.vlines(x, curve.lower, curve.upper, color=color)
        (ratios,) = ax.plot(x, curve.odds_ratio, marker, color=color, markersize=4)
        names = [literal(_spell(value)) for value in values]
        crowded = len(names) * max(map(len, names)) > _CHARACTERS
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        ax.set_xticks(range(len(values)), names, **slant)
        ax.set_xlim(-0.5, len(values) - 0.5)
    outside = ~curve.supported.to_numpy()
    return ratios, ax.plot(x[outside], curve.odds_ratio[outside], color=color, **_UNSUPPORTED)[0]


def _label(ax: Any, name: str, outcome: Any, row: pd.Series) -> None:
    ax.axhline(1, color="0.35", linewidth=0.8, linestyle=":")
    ax.set_title(literal(wrap(f"{outcome} against {row.relative_to}", 30)), fontsize=FONT_SIZE)
    caption = wrap(f"{name} (baseline {_spell(row.baseline)})", 32)
    ax.set_xlabel(literal(caption), fontsize=FONT_SIZE)


def _log_axis(ax: Any) -> None:
    """Each panel has its own, or a rare class's wide band would flatten the rest."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    ratio_ticks(ax.yaxis, low, high, 6)
    ax.yaxis.set_major_formatter("{x:.6g}")


def _spell(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
