"""Figures of an exposure's curve and of its lags. Matplotlib is imported only to draw."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi.exceptions import SkepiError
from skepi.plotting.display import (
    COLORS,
    FONT_SIZE,
    AxesDisplay,
    Panels,
    fold,
    pyplot,
    ratio_ticks,
    state_level,
)
from skepi.plotting.formats import NO_EFFECT, literal, wrap
from skepi.plotting.tables import check_columns, measure_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 60
_FOOT = 0.12  # the share of a panel's height that the histogram takes
_GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 0.8}


class _BandsDisplay(AxesDisplay):
    """Curves with their intervals, a panel for each, all on one scale of effects."""

    confidence_level: float | None

    def _draw(
        self, tables: Mapping[Any, pd.DataFrame], ax: Panels | None, xlabel: str, foot: float = 0
    ) -> None:
        if not 0 < len(tables) <= _MOST_PANELS:
            raise SkepiError(
                f"A figure holds 1 to {_MOST_PANELS} curves, not {len(tables)}. List those to draw."
            )
        together = pd.concat(tables.values())
        measure = _checked_measure(together)
        n_rows, n_columns = grid = fold(len(tables), 4)
        width, height = (5.5, 3.4) if n_columns == 1 else (min(3.6, 9 / n_columns), 6 / n_columns)
        size = 0.6 + width * n_columns, 0.5 + max(height, 2) * n_rows
        self.axes_ = self._start_panels(ax, (1, len(tables)), size, grid)[0]
        self.ax_ = self.axes_[0]
        self.lines_: dict[Hashable, Any] = {}
        self.bands_: dict[Hashable, Any] = {}
        ends = _ends(together, measure, foot)
        for panel, (name, table) in zip(self.axes_, tables.items(), strict=True):
            x, color = table.index.to_numpy(float), COLORS[0]
            _lay_out(panel, measure, *ends)
            self.bands_[name] = panel.fill_between(
                x, table.lower, table.upper, color=color, alpha=0.2, linewidth=0
            )
            (self.lines_[name],) = panel.plot(x, table[measure], color=color)
            panel.set_xlabel(literal(xlabel), fontsize=FONT_SIZE)
        shared = ax is None and len(tables) > 1  # small panels have no room for long captions
        if shared and n_rows > 1:
            self.figure_.supylabel(_caption(together, measure, 70), fontsize=FONT_SIZE)
        else:
            width = 44 if ax is None and not shared else 30
            self.ax_.set_ylabel(_caption(together, measure, width), fontsize=FONT_SIZE)
        if self.confidence_level is not None and shared:
            level = f"{100 * self.confidence_level:g}% intervals"
            self.figure_.suptitle(level, x=0.99, ha="right", fontsize=FONT_SIZE)
        elif self.confidence_level is not None:
            state_level(self.axes_[-1], self.confidence_level)


class ExposureResponseDisplay(_BandsDisplay):
    """The effect along an exposure, with its interval: a ratio on a log axis, or a difference.

    A ring marks the reference. The histogram at the foot shows where the data are.

    Parameters
    ----------
    tables : DataFrame, or dict of DataFrame
        From ``exposure_response``. Each named table gets a panel.
    confidence_level : float, optional
        That of the tables, to be stated on the figure.

    Attributes
    ----------
    figure_, ax_, axes_ : matplotlib Figure, the first Axes, and all of them
    lines_, bands_, references_, histograms_ : dict
        The artists, by table name. A lone table is named ``""``.
    """

    def __init__(
        self,
        tables: pd.DataFrame | Mapping[Any, pd.DataFrame],
        *,
        confidence_level: float | None = None,
    ) -> None:
        self.tables = tables
        self.confidence_level = confidence_level

    def plot(self, ax: Panels | None = None) -> Self:
        """Draw on ``ax``, which is one Axes or one for each table, or on a new figure."""
        given = self.tables if isinstance(self.tables, Mapping) else {"": self.tables}
        tables = {name: table.sort_index() for name, table in given.items()}
        for table in tables.values():
            check_columns(table, ["percentile"], "The table")
        exposures = dict.fromkeys(str(table.index.name) for table in tables.values())
        self._draw(tables, ax, " or ".join(exposures), _FOOT)
        self.references_: dict[Hashable, Any] = {}
        self.histograms_: dict[Hashable, Any] = {}
        x = np.concatenate([table.index for table in tables.values()])
        for panel, (name, table) in zip(self.axes_, tables.items(), strict=True):
            point = table.reference.iloc[0], NO_EFFECT[measure_of(table)]
            (self.references_[name],) = panel.plot(*point, "o", color="k", mfc="w", markersize=5)
            self.histograms_[name] = _draw_histogram(panel, table.percentile)
            panel.set_xlim(x.min(), x.max())
            if name != "":
                title = f"{wrap(str(name), 28)}\n(reference {point[0]:.4g})"
                panel.set_title(literal(title), loc="left", fontsize=FONT_SIZE)
        return self


class LagResponseDisplay(_BandsDisplay):
    """The effect of one day's exposure at each lag, with a panel for each value of the exposure.

    Parameters
    ----------
    table : DataFrame
        From ``lag_response``.
    confidence_level : float, optional
        That of the table, to be stated on the figure.

    Attributes
    ----------
    figure_, ax_, axes_ : matplotlib Figure, the first Axes, and all of them
    lines_, bands_ : dict
        The artists, by value of the exposure.
    """

    def __init__(self, table: pd.DataFrame, *, confidence_level: float | None = None) -> None:
        self.table = table
        self.confidence_level = confidence_level

    def plot(self, ax: Panels | None = None) -> Self:
        """Draw on ``ax``, which is one Axes or one for each value, or on a new figure."""
        table = _by_lag(self.table)
        tables = {value: table.xs(value) for value in table.index.unique(0)}
        self._draw(tables, ax, "Lag (days)")
        for panel, (value, line) in zip(self.axes_, self.lines_.items(), strict=True):
            line.set(marker="o", markersize=2.5)
            panel.locator_params("x", integer=True, nbins=6, steps=[1, 2, 5, 10])
            title = literal(f"{table.index.names[0]} = {value:.4g}")
            panel.set_title(title, loc="left", fontsize=FONT_SIZE)
        return self


class LagContourDisplay(AxesDisplay):
    """The effect by exposure and lag: red above no effect, and blue with dashed contours below.

    The contours are at steps of 1, 2 and 5, so that a small, lasting effect shows beside a large,
    brief one. There are no intervals.

    Parameters
    ----------
    table : DataFrame
        From ``lag_response``, at many values of the exposure.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    contours_, colorbar_ : matplotlib QuadContourSet and Colorbar
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        table = _by_lag(self.table)
        measure = _checked_measure(table)
        surface = table[measure].unstack(0)
        if min(surface.shape) < 2:
            raise SkepiError("Contours need two or more values of the exposure, and of the lag.")
        levels = _levels(surface.to_numpy(), measure)
        colors = pyplot().get_cmap("RdBu_r")(np.linspace(0.05, 0.95, len(levels) - 1))
        grid = surface.columns, surface.index, surface.to_numpy(), levels
        ax = self._start(ax, 6.4, 4.2)
        self.contours_ = ax.contourf(*grid, colors=colors)
        styles = ["dashed" if level < NO_EFFECT[measure] else "solid" for level in levels]
        ax.contour(*grid, colors="0.25", linewidths=0.4, linestyles=styles)
        ax.axvline(table.reference.iloc[0], linestyle=":", **_GUIDE)
        ax.set_xlim(surface.columns[0], surface.columns[-1])
        ax.set_xlabel(literal(table.index.names[0]), fontsize=FONT_SIZE)
        ax.set_ylabel("Lag (days)", fontsize=FONT_SIZE)
        ax.locator_params("y", integer=True, nbins=6, steps=[1, 2, 5, 10])
        decimals = max(1 - int(np.floor(np.log10(np.diff(levels).min() * 1.1))), 0)
        self.colorbar_ = self.figure_.colorbar(self.contours_, ax=ax)
        labels = [f"{round(level, decimals):,.12g}" for level in levels]
        self.colorbar_.set_ticks(levels.tolist(), labels=labels, fontsize=FONT_SIZE)
        self.colorbar_.set_label(_caption(table, measure, 60, scale=""), fontsize=FONT_SIZE)
        return self


def _checked_measure(table: pd.DataFrame) -> str:
    measure = measure_of(table)
    check_columns(table, ["lower", "upper", "reference", "relative_to"], "The table")
    if not np.isfinite(_linear(table[measure].to_numpy(float), measure)).any():
        raise SkepiError("The exposure's effect could not be estimated, so it cannot be drawn.")
    return measure


def _by_lag(table: pd.DataFrame) -> pd.DataFrame:
    if table.index.names[1:] != ["lag"]:
        raise SkepiError("The table must be indexed by exposure and lag, as lag_response's is.")
    return table[~table.index.duplicated()]


def _caption(table: pd.DataFrame, measure: str, width: int, scale: str = " (log scale)") -> str:
    stated = table.relative_to.unique()
    reference = stated[0] if len(stated) == 1 else "each panel's reference"
    name = measure.replace("_", " ").capitalize() + ("" if measure == "difference" else scale)
    lines = [name, f"relative to {reference}"]
    joint = " " if sum(map(len, lines)) < width else "\n"
    return literal(joint.join(wrap(line, width + 6) for line in lines))


def _linear(effects: Floats, measure: str) -> Floats:
    """On the scale where no effect is 0."""
    with np.errstate(divide="ignore"):
        return effects if measure == "difference" else np.log(effects)


def _ends(table: pd.DataFrame, measure: str, foot: float) -> Floats:
    """Hold no effect, every estimate, and as much of the band as would not flatten the curve."""
    numbers = _linear(table[[measure, "lower", "upper"]].to_numpy(float), measure)
    estimates = np.append(numbers[np.isfinite(numbers[:, 0]), 0], 0)
    limits = numbers[:, 1:][np.isfinite(numbers[:, 1:])]
    reach = 3 * max(np.ptp(estimates), np.median(np.abs(limits)) if limits.size else 0)
    shown = np.append(estimates, limits.clip(estimates.min() - reach, estimates.max() + reach))
    margins = (np.ptp(shown) or 1) * np.array([-0.04 - 1.25 * foot, 0.04])
    ends = np.array([shown.min(), shown.max()]) + margins
    return ends if measure == "difference" else np.exp(ends.clip(-69, 69))


def _lay_out(ax: Axes, measure: str, low: float, high: float) -> None:
    ax.set(yscale="linear" if measure == "difference" else "log", ylim=(low, high))
    if measure != "difference":
        ratio_ticks(ax.yaxis, low, high, 7)
    ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.axhline(NO_EFFECT[measure], linestyle="--", **_GUIDE)
    ax.tick_params(labelsize=FONT_SIZE)


def _draw_histogram(ax: Axes, percentiles: pd.Series) -> Any:
    from matplotlib.patches import StepPatch

    edges = np.linspace(percentiles.index[0], percentiles.index[-1], 26)
    below = np.interp(edges, percentiles.index, percentiles)
    shares = np.diff(below)
    heights = _FOOT * shares / (shares.max() or 1)
    bars = StepPatch(heights, edges, color="0.8", linewidth=0, transform=ax.get_xaxis_transform())
    return ax.add_artist(bars)


def _levels(effects: Floats, measure: str) -> Floats:
    """Six steps on each side of no effect, the last beyond every estimate."""
    sizes = np.abs(_linear(effects, measure))
    largest = sizes[np.isfinite(sizes)].max() or 1
    largest = largest if measure == "difference" else np.expm1(min(largest, 69))
    steps = np.outer(10 ** (np.floor(np.log10(largest)) + np.arange(-2, 2)), [1, 2, 5]).ravel()
    steps = steps[: np.searchsorted(steps, largest) + 1][-6:]
    if measure == "difference":
        return np.append(-steps[::-1], steps)
    return np.append(1 / (1 + steps[::-1]), 1 + steps)
