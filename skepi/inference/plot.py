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
from skepi.plotting.tables import check_columns, measure_of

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
        ``summary`` has. Several named tables are drawn side by side, with their rows matched by
        index. Differences cannot be drawn beside ratios.
    reference : str, optional
        What the effects are relative to. By default the tables' ``relative_to`` column.
    labels : dict or Series, optional
        The text for a row, by index. By default the index itself.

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
        labels = None
        if "conditions" in table:
            rows = table.conditions.items()
            labels = {row: f"{table.index.name} {row}: {conditions}" for row, conditions in rows}
        display = cls(tables, labels=labels).plot(ax=ax)
        state_level(display.ax_, summary_params.get("confidence_level", 0.95))
        return display

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure that is sized to the rows."""
        tables = _named(self.tables)
        rows = list(dict.fromkeys(row for table in tables.values() for row in table.index))
        reference, labels = self._captions(tables, rows)
        lines = max(label.count("\n") + 1 for label in labels)
        pitch = 0.12 + max(0.15 * lines, 0.16 * len(tables))
        ax = self._start(ax, 9.5, 1.3 + 0.15 * reference.count("\n") + pitch * len(rows))
        numbers = np.concatenate([_numbers(table) for table in tables.values()])
        span = _Span.of(measure_of(next(iter(tables.values()))), numbers)
        span.lay_out(ax)
        ax.set_xlabel(reference, fontsize=FONT_SIZE)
        ax.set_yticks(range(len(rows)), labels)
        ax.set_ylim(len(rows) - 0.5, -0.5)
        for stripe in range(0, len(rows), 2):
            ax.axhspan(stripe - 0.5, stripe + 0.5, color="0.95", linewidth=0, zorder=0)

        self.points_: dict[Any, Any] = {}
        self.intervals_: dict[Any, Any] = {}
        place = {row: i for i, row in enumerate(rows)}
        shifts = 0.85 * ((np.arange(len(tables)) + 0.5) / len(tables) - 0.5)
        for name, shift, color, marker in zip(tables, shifts, cycle(COLORS), cycle(_MARKERS)):
            heights = np.array([place[row] for row in tables[name].index]) + shift
            drawn = _draw_table(ax, _numbers(tables[name]), heights, span, color, marker)
            self.points_[name], self.intervals_[name] = drawn
        if isinstance(self.tables, Mapping):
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

    def _captions(self, tables: dict[Any, pd.DataFrame], rows: list[Any]) -> tuple[str, list[str]]:
        """The axis label and the rows' labels. A reference that varies goes with each row."""
        given = {} if self.labels is None else dict(self.labels)
        labels = [given.get(row, row) for row in rows]
        labels = [", ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in labels]
        reference = self.reference
        if reference is None:
            stated = _references(tables, rows)
            if len(set(stated)) == 1:
                reference = stated[0]
            else:
                reference = "each row's reference"
                labels = [f"{x} (against {y})" for x, y in zip(labels, stated, strict=True)]
        measures = dict.fromkeys(measure_of(table).replace("_", " ") for table in tables.values())
        scale = "" if "difference" in measures else " (log scale)"
        caption = wrap(f"{' or '.join(measures).capitalize()}{scale} relative to {reference}", 70)
        return literal(caption), [literal(wrap(label, 48)) for label in labels]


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


def _references(tables: dict[Any, pd.DataFrame], rows: list[Any]) -> list[str]:
    """What each row is relative to, by table where they differ."""
    if not all("relative_to" in table for table in tables.values()):
        raise SkepiError(
            "Say what the effects are relative to, with reference= or a 'relative_to' column."
        )
    columns = {name: table.relative_to.astype(str).to_dict() for name, table in tables.items()}
    references = []
    for row in rows:
        stated = {name: column[row] for name, column in columns.items() if row in column}
        each = "; ".join(f"{text} ({name})" for name, text in stated.items())
        references.append(each if len(set(stated.values())) > 1 else next(iter(stated.values())))
    return references
