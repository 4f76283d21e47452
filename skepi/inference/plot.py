"""The forest plot. Matplotlib is imported only to draw."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi.exceptions import SkepiError, listed
from skepi.plotting.display import COLORS, FONT_SIZE, AxesDisplay, ratio_ticks, state_level
from skepi.plotting.formats import NO_EFFECT, literal, spell_effect, wrap
from skepi.plotting.rows import Rows, described
from skepi.plotting.tables import check_columns, measure_of
from skepi.plotting.words import Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "osD^vPX*"
_LIMITS = ["lower", "upper"]


def conventional(table: pd.DataFrame) -> pd.DataFrame:
    """A summary with its naive figures in the place of its own."""
    check_columns(table, ["naive_lower", "naive_upper"], "The summary")
    return table.assign(**table.filter(regex="^naive_").rename(columns=lambda name: name[6:]))


class ForestDisplay(AxesDisplay):
    """Effects and their intervals, a row for each: ratios on a log axis, differences on a linear.

    An effect that is NaN or off the axis is named in its row. An interval that runs off the axis
    ends in an arrow.

    Parameters
    ----------
    tables : DataFrame, or dict of str to DataFrame
        With ``rate_ratio``, ``odds_ratio`` or ``difference``, and ``lower`` and ``upper``, as
        ``summary`` has. Named tables that share rows are drawn side by side, matched by index.
        Those whose rows differ go one under another, each with a heading, as do the blocks of a
        two-level index. Differences cannot be drawn beside ratios.
    reference : str, optional
        What the effects are relative to. By default the tables' ``relative_to`` column.
    labels : dict or Series, optional
        The text for a row or a block, by index. By default the index itself. The tables'
        conditions are shown with short cuts, and their rules in words.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    points_, intervals_ : dict
        By table name, the Line2D of its effects and the LineCollection of its intervals. A lone
        table is named ``""``.

    Examples
    --------
    >>> table = pd.DataFrame({"rate_ratio": [1.05], "lower": [1.01], "upper": [1.09]}, ["heat"])
    >>> display = ForestDisplay({"deaths": table}, reference="other summer days").plot()
    >>> display.ax_.get_xlabel()
    'Rate ratio (log scale) relative to other summer days'
    >>> import matplotlib.pyplot as plt
    >>> plt.close(display.figure_)
    """

    _wording = Wording()

    def __init__(
        self,
        tables: pd.DataFrame | Mapping[str, pd.DataFrame],
        *,
        reference: str | None = None,
        labels: Mapping[Any, str] | pd.Series | None = None,
    ) -> None:
        self.tables = tables
        self.reference = reference
        self.labels = labels

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, naive: bool = False, ax: Axes | None = None, **summary_params: Any
    ) -> Self:
        """Draw a fitted model's ``summary(**summary_params)``.

        With ``naive``, the conventional intervals are drawn beside the model's own.
        """
        tables = table = estimator.summary(**summary_params)
        if naive:
            tables = {"corrected": table, "conventional": conventional(table)}
        display = cls(tables, labels=described(table))._worded_as(estimator).plot(ax=ax)
        state_level(display.ax_, summary_params.get("confidence_level", 0.95))
        return display

    def _worded_as(self, estimator: Any) -> Self:
        """A model knows more than its tables: all of its cuts, and its rule's units."""
        rule = getattr(estimator, "rule_", None)
        cuts = getattr(estimator, "cuts_", {})
        self._wording = Wording(cuts) if rule is None else Wording.of_rule(rule)
        return self

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure that is sized to the rows."""
        tables = _named(self.tables)
        given = {} if self.labels is None else dict(self.labels)
        rows = Rows.of(tables, given, self.reference, self._wording)
        reference = _caption(tables, rows.reference)
        labels = [literal(wrap(label, 48)) for label in rows.labels]
        abreast = 1 if rows.stacked else len(tables)
        inches = 0.12 + np.maximum([0.15 * (x.count("\n") + 1) for x in labels], 0.16 * abreast)
        if not rows.headings:
            inches[:] = inches.max()
        ax = self._start(ax, 9.5, 1.3 + 0.15 * reference.count("\n") + inches.sum())
        numbers = np.concatenate([_numbers(table) for table in tables.values()])
        span = _Span.of(measure_of(next(iter(tables.values()))), numbers)
        span.lay_out(ax)
        ax.set_xlabel(reference, fontsize=FONT_SIZE)
        middles = _lay_out_rows(ax, labels, inches / inches.max(), rows.headings)

        self.points_: dict[Any, Any] = {}
        self.intervals_: dict[Any, Any] = {}
        shifts = 0.85 * ((np.arange(abreast) + 0.5) / abreast - 0.5)
        looks = [*zip(shifts, cycle(COLORS), cycle(_MARKERS))]
        for name, (shift, color, marker) in zip(tables, cycle(looks)):
            places = rows.places[name]
            heights = middles[places] + shift * inches[places] / inches.max()
            drawn = _draw_table(ax, _numbers(tables[name]), heights, span, color, marker)
            self.points_[name], self.intervals_[name] = drawn
        if isinstance(self.tables, Mapping) and not rows.stacked:
            ax.legend(
                self.points_.values(),
                map(literal, tables),
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=3,
                frameon=False,
                borderaxespad=0,
                handletextpad=0.1,
                fontsize=FONT_SIZE,
            )
        return self


def _caption(tables: dict[Any, pd.DataFrame], reference: str) -> str:
    measures = dict.fromkeys(measure_of(table).replace("_", " ") for table in tables.values())
    scale = "" if "difference" in measures else " (log scale)"
    return literal(wrap(f"{' or '.join(measures).capitalize()}{scale} relative to {reference}", 70))


def _lay_out_rows(ax: Any, labels: list[str], heights: Floats, headings: list[int]) -> Floats:
    """Label the rows and shade every other one, or every other block. Returns their middles."""
    edges = np.append(0, heights.cumsum()) - 0.5
    middles = edges[:-1] + heights / 2
    ax.set_yticks(middles, labels)
    ax.set_ylim(edges[-1], edges[0])
    ticks = ax.get_yticklabels()
    for heading in headings:
        ticks[heading].set_fontweight("bold")
    bands = edges[[*headings, len(labels)]] if headings else edges
    for top, bottom in zip(bands[::2], bands[1::2], strict=False):
        ax.axhspan(top, bottom, color="0.95", linewidth=0, zorder=0)
    return np.asarray(middles)


@dataclass(frozen=True)
class _Span:
    """The ends of the axis of effects."""

    measure: str
    low: float
    high: float

    @classmethod
    def of(cls, measure: str, numbers: Floats) -> Self:
        """Hold no effect, every estimate, and every limit that would not squeeze the rest."""
        if measure == "difference":
            estimates = np.append(numbers[np.isfinite(numbers[:, 0]), 0], 0).clip(-1e30, 1e30)
            limits = numbers[:, 1:][np.abs(numbers[:, 1:]) < 1e30]
            usual = max(np.ptp(estimates), np.median(np.abs(limits)) if limits.size else 0)
            shown = np.append(estimates, limits[np.abs(limits) <= 20 * usual])
            margin = 0.06 * np.ptp(shown) or 1
            return cls(measure, shown.min() - margin, shown.max() + margin)
        with np.errstate(divide="ignore"):
            logs = np.log10(numbers)
        ratios = np.append(logs[np.isfinite(logs[:, 0]), 0], 0).clip(-30, 30)
        shown = np.append(ratios, logs[(logs > ratios.min() - 2) & (logs < ratios.max() + 2)])
        margin = 0.06 * np.ptp(shown) or 0.05
        return cls(measure, 10 ** (shown.min() - margin), 10 ** (shown.max() + margin))

    def lay_out(self, ax: Any) -> None:
        if self.measure == "difference":
            ax.set(xscale="linear", xlim=(self.low, self.high))
            ax.locator_params("x", nbins=6, steps=[1, 2, 5, 10])
            ax.xaxis.set_major_formatter("{x:,.10g}")
        else:
            ax.set(xscale="log", xlim=(self.low, self.high))
            ratio_ticks(ax.xaxis, self.low, self.high, 7)
            ax.xaxis.set_major_formatter("{x:.10g}")
        ax.axvline(NO_EFFECT[self.measure], color="0.35", linewidth=0.8, linestyle="--")
        ax.spines[["left", "top", "right"]].set_visible(False)
        ax.tick_params(labelsize=FONT_SIZE, left=False)


def _draw_table(
    ax: Any, numbers: Floats, heights: Floats, span: _Span, color: str, marker: str
) -> tuple[Any, Any]:
    effects, limits = numbers[:, 0], numbers[:, 1:].clip(span.low, span.high)
    inside = (effects >= span.low) & (effects <= span.high)
    bounded = ~np.isnan(limits).any(axis=1)
    (points,) = ax.plot(effects[inside], heights[inside], marker, color=color, markersize=5)
    intervals = ax.hlines(heights[bounded], *limits[bounded].T, color=color)
    beyond = (numbers < span.low).any(axis=1), (numbers > span.high).any(axis=1)
    for end, arrow, off in zip((span.low, span.high), "<>", beyond, strict=True):
        if off.any():
            ax.plot(np.full(off.sum(), end), heights[off], arrow, color=color, clip_on=False)
    beside = {"transform": ax.get_yaxis_transform(), "va": "center", "fontsize": FONT_SIZE - 1}
    for height, row in zip(heights, numbers, strict=True):
        ax.text(1.03, height, spell_effect(span.measure, *row), **beside)
        if np.isnan(row[0]):
            ax.text(0.5, height, "not estimable", ha="center", color=color, **beside)
    return points, intervals


def _named(given: Any) -> dict[Any, pd.DataFrame]:
    tables = dict(given) if isinstance(given, Mapping) else {"": given}
    if not tables or not all(isinstance(table, pd.DataFrame) for table in tables.values()):
        raise SkepiError("A forest plot takes a pandas DataFrame, or a dict of them by name.")
    for name, table in tables.items():
        what = "The table" if name == "" else f"The table {name!r}"
        check_columns(table, columns := [measure_of(table, what), *_LIMITS], what)
        if table.index.has_duplicates:
            twice = listed(table.index[table.index.duplicated()].unique())
            raise SkepiError(f"{what} repeats the rows {twice}. Give each row its own index.")
        if not all(table[column].dtype.kind in "iuf" for column in columns) or table.empty:
            raise SkepiError(f"{what} must have rows, with numbers in {listed(columns)}.")
        if columns[0] != "difference" and (_numbers(table) < 0).any():
            raise SkepiError(f"{what} has negative values. Give ratios, not their logarithms.")
    linear = [name for name, table in tables.items() if measure_of(table) == "difference"]
    if 0 < len(linear) < len(tables):
        raise SkepiError(
            f"The differences in {listed(linear)} cannot share an axis with the other tables' "
            "ratios. Draw them in a forest plot of their own."
        )
    return tables


def _numbers(table: pd.DataFrame) -> Floats:
    return table[[measure_of(table), *_LIMITS]].to_numpy(dtype=float, na_value=np.nan)
