"""The picture of a day-type tree."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi.plotting.display import COLORS, FONT_SIZE, AxesDisplay
from skepi.plotting.formats import NO_EFFECT, literal, spell_effect, wrap
from skepi.plotting.tables import check_columns, measure_of
from skepi.plotting.words import Wording
from skepi.tree.levels import Box, Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The drawing is laid out in inches, with a row for each leaf, and then scaled to its axes.
_LINE = 0.16
_CHARACTER = 0.08
_GAP = 0.12
_ROW = 0.46
_BAR = 0.72

_COMPARED = {"rate_ratio": "rate", "odds_ratio": "odds", "difference": "mean"}


class DayTypeTreeDisplay(AxesDisplay):
    """A tree from left to right, which ends in a table with a row for each leaf.

    At each split the branch with the higher rate, odds or mean is bold. A leaf's row states its
    range of each exposure, its size and its effect. Over each range is a bar with a cell for each
    level, filled if the leaf holds that level, and pale if it takes any.

    Parameters
    ----------
    cuts : dict of str to list of float
    splits : DataFrame
        The ``cuts_`` and ``splits_`` of a fitted tree.
    summary : DataFrame
        Its ``summary()``, or the result of its ``confirm``.
    interval : str
        What the caption calls the intervals.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    branches_ : dict of int to Line2D
        The line that leads to each node below the root.
    wedges_ : dict of int to dict
        For each leaf, and 0 for the referent, the patches of each exposure's bar, by level.

    Examples
    --------
    >>> from skepi import Adjustment, DayTypeTree
    >>> from skepi.simulate import make_day_types
    >>> days = make_day_types(random_state=0).frame
    >>> adjust = Adjustment.case_crossover(temperature="temperature")
    >>> tree = DayTypeTree(["o3", "no2"], adjust=adjust, max_leaves=2).fit(days, days.deaths)
    >>> display = DayTypeTreeDisplay.from_estimator(tree)
    >>> sorted(display.wedges_)
    [0, 2, 3]
    >>> import matplotlib.pyplot as plt
    >>> plt.close(display.figure_)
    """

    def __init__(
        self,
        cuts: dict[str, list[float]],
        splits: pd.DataFrame,
        summary: pd.DataFrame,
        *,
        interval: str = "intervals",
    ) -> None:
        self.cuts = cuts
        self.splits = splits
        self.summary = summary
        self.interval = interval

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, confidence_level: float = 0.95, ax: Axes | None = None
    ) -> Self:
        """Draw a fitted ``DayTypeTree``."""
        check_is_fitted(estimator)
        summary = estimator.summary(confidence_level)
        interval = f"{100 * confidence_level:g}% intervals that allow for the search"
        return cls(estimator.cuts_, estimator.splits_, summary, interval=interval).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on a new figure that is sized to the tree, or scale the drawing to fit ``ax``."""
        measure = measure_of(self.summary, "The summary")
        unit, size = ("days", "days") if "days" in self.summary else ("rows", "n")
        check_columns(self.summary, [size, f"referent_{size}", "lower", "upper"], "The summary")
        check_columns(self.splits, [measure], "The table of splits")
        notes = self._notes(measure, size)
        layout = _Layout(Grid(self.cuts), self.splits, f"other\n{unit}", notes)
        ax = self._start(ax, layout.width, layout.height, margins=False)
        ax.set(xlim=(0, layout.width), ylim=(layout.height, 0), aspect="equal")
        ax.set_axis_off()
        pen = _Pen(ax)

        effects = f"{measure.replace('_', ' ').capitalize()}s"
        caption = f"{effects} against the referent {unit}, with {self.interval}"
        guide = f"At each split, the bold branch had the higher {_COMPARED[measure]}."
        pen.write(_GAP, 0.2, caption, weight="bold")
        pen.write(_GAP, 0.2 + 1.2 * _LINE, guide)
        self.branches_ = self._draw_branches(pen, layout, measure)
        self.wedges_ = {leaf: _draw_ranges(pen, layout, leaf) for leaf in layout.rows}
        _draw_table(pen, layout, notes)
        return self

    def _notes(self, measure: str, size: str) -> dict[int, tuple[str, str]]:
        """Each leaf's size and effect; under 0 the referent's, and under -1 their headings."""
        referent = self.summary[f"referent_{size}"].iloc[0]
        notes = {
            -1: ("Days" if size == "days" else size, measure.replace("_", " ").capitalize()),
            0: (f"{referent:,}", f"{NO_EFFECT[measure]} (reference)"),
        }
        for leaf, n, *effect in self.summary[[size, measure, "lower", "upper"]].itertuples():
            notes[leaf] = f"{n:,}", spell_effect(measure, *effect)
        return notes

    def _draw_branches(self, pen: _Pen, layout: _Layout, measure: str) -> dict[int, Any]:
        # A split's effect is that of its high child, whose number is odd, against its low child.
        excess = self.splits[measure] - NO_EFFECT[measure]
        higher = {*(2 * excess.index[excess > 0] + 1), *(2 * excess.index[excess < 0])}
        branches = {}
        for node, label in layout.labels.items():
            start, y, bold = layout.x.get(node // 2, _GAP), layout.y[node], node in higher
            xs, ys = [start, start, layout.x[node]], [layout.y[node // 2 or 1], y, y]
            branches[node] = pen.line(xs, ys, *(("black", 2.6) if bold else ("0.5", 0.9)))
            weight = "bold" if bold else "normal"
            above, below = label.rsplit("\n", 1)
            pen.write(start + _GAP / 2, y - 0.03, above, va="bottom", weight=weight)
            pen.write(start + _GAP / 2, y + 0.04, below, va="top", weight=weight)
        del branches[1]
        return branches


class _Layout:
    """Where everything goes, in inches from the top left. The high branch is the upper one."""

    def __init__(
        self, grid: Grid, splits: pd.DataFrame, root: str, notes: dict[int, tuple[str, str]]
    ) -> None:
        self.grid, self.splits, self.wording = grid, splits, Wording(grid.cuts)
        self.boxes, self.labels = {1: grid.whole}, {1: root}
        self.x: dict[int, float] = {}
        self.leaves: list[int] = []
        self._place(1, _GAP)
        self.rows = {0: grid.referent} | {k: _less_referent(self.boxes[k]) for k in self.leaves}
        self.names = {leaf: f"leaf {leaf}" if leaf else "referent" for leaf in self.rows}
        self.ranges = {leaf: self._ranges(box) for leaf, box in self.rows.items()}
        self.headings = [*map(self._heading, grid.cuts)]

        self.x |= dict.fromkeys(self.leaves, end := max(self.x.values()))
        self.name_x = end + _GAP / 2
        columns = zip(self.headings, *self.ranges.values(), strict=True)
        widths = [max(_BAR, _width(*column)) + 1.5 * _GAP for column in columns]
        edges = self.name_x + _width(*self.names.values()) + np.cumsum([0, *widths])
        self.range_x = (edges[:-1] + edges[1:]) / 2
        sizes, effects = zip(*notes.values(), strict=True)
        self.size_x = edges[-1] + _width(*sizes) + _GAP / 2
        self.width = max(self.size_x + _width(*effects) + 2 * _GAP, 6.8)

        self.top = 0.6 + max(map(_height, self.headings))
        self.y = {leaf: self.top + (i + 0.5) * _ROW for i, leaf in enumerate(self.rows)}
        for node in sorted(splits.index, reverse=True):
            self.y[node] = (self.y[2 * node] + self.y[2 * node + 1]) / 2
        self.bottom = self.top + _ROW * len(self.rows) + _GAP / 2
        self.key = wrap(self._key(), int(self.width / _CHARACTER))
        self.height = self.bottom + _height(self.key) + 2 * _GAP

    def _place(self, node: int, start: float) -> None:
        self.x[node] = start + _width(self.labels[node]) + 1.5 * _GAP
        if node not in self.splits.index:
            self.leaves.append(node)
            return
        name, level, cut = self.splits.loc[node, ["exposure", "level", "cut"]]
        low, high = 2 * node, 2 * node + 1
        halves = self.boxes[node].halves(list(self.grid.cuts).index(name), int(level))
        self.boxes[low], self.boxes[high] = halves
        for child in (high, low):
            bound = self.wording.bound(name, cut, child == high, symbol=True)
            words = bound.split()  # the last two words go under the branch
            above = " ".join([self.wording.name(name), *words[:-2]])
            self.labels[child] = f"{above}\n{' '.join(words[-2:])}"
            self._place(child, self.x[node])

    def _heading(self, name: str) -> str:
        scale = "\n(percentile)" if self.wording.is_percentile(name) else ""
        return wrap(self.wording.name(name), 14) + scale

    def _ranges(self, box: Box) -> list[str]:
        ranges = []
        for (name, cuts), low, high in zip(self.grid.cuts.items(), box.low, box.high, strict=True):
            ends = ["", *(self.wording.number(name, cut) for cut in cuts), ""]
            lower, upper = ends[low - 1], ends[high]
            if lower and upper:
                ranges.append(f"{lower} to {upper}")
            else:
                ranges.append(f"> {lower}" if lower else f"≤ {upper}" if upper else "any")
        return ranges

    def _key(self) -> str:
        cuts = "; ".join(
            f"{self.wording.name(name)} at {', '.join(self.wording.number(name, c) for c in cuts)}"
            for name, cuts in self.grid.cuts.items()
        )
        return f"The leaves exclude the referent. Bars show the levels held, with cuts for {cuts}."


class _Pen:
    """Draws with fonts and lines that keep their proportion to the layout."""

    def __init__(self, ax: Any) -> None:
        from matplotlib.artist import Artist

        self.ax = ax
        self.sizes: list[tuple[Any, str, float]] = []
        # The size of the axes is final only when the figure is drawn. This artist goes first.
        first: Any = ax.add_artist(Artist())
        first.set(zorder=-1, in_layout=False)
        first.draw = self.rescale

    def rescale(self, renderer: Any) -> None:
        scale = np.ptp(self.ax.transData.transform([(0, 0), (1, 0)])[:, 0]) / self.ax.figure.dpi
        for artist, attribute, size in self.sizes:
            getattr(artist, f"set_{attribute}")(size * scale)

    def write(self, x: float, y: float, text: str, va: str = "center", **style: Any) -> None:
        style |= {"va": va, "fontsize": FONT_SIZE, "in_layout": False}
        self.sizes.append((self.ax.text(x, y, literal(text), **style), "fontsize", FONT_SIZE))

    def line(self, xs: list[float], ys: list[float], color: str, width: float) -> Any:
        (line,) = self.ax.plot(xs, ys, color=color, linewidth=width, zorder=2 + width / 10)
        self.sizes.append((line, "linewidth", width))
        return line

    def bar(self, x: float, y: float, n_levels: int, held: range, color: str) -> list[Any]:
        from matplotlib.patches import Rectangle

        step, shade = _BAR / n_levels, (color, 0.25 if len(held) == n_levels else 1)
        look: dict[str, Any] = {"facecolor": shade, "edgecolor": "0.3"}
        cells = [
            Rectangle((x - _BAR / 2 + k * step, y), step, 0.09, fill=k + 1 in held, **look)
            for k in range(n_levels)
        ]
        self.sizes += [(self.ax.add_artist(cell), "linewidth", 0.4) for cell in cells]
        return cells


def _draw_ranges(pen: _Pen, layout: _Layout, leaf: int) -> dict[str, list[Any]]:
    box, y, bars = layout.rows[leaf], layout.y[leaf], {}
    for j, (name, cuts) in enumerate(layout.grid.cuts.items()):
        x, held = layout.range_x[j], range(box.low[j], box.high[j] + 1)
        bars[name] = pen.bar(x, y - 0.13, len(cuts) + 1, held, COLORS[j % len(COLORS)])
        pen.write(x, y, layout.ranges[leaf][j], va="top", ha="center")
    return bars


def _draw_table(pen: _Pen, layout: _Layout, notes: dict[int, tuple[str, str]]) -> None:
    """All but the ranges: the headings, the rules, each leaf's figures and the key."""
    heading: dict[str, Any] = {"va": "bottom", "weight": "bold"}
    for x, text in zip(layout.range_x, layout.headings, strict=True):
        pen.write(x, layout.top - 0.04, text, ha="center", **heading)
    for leaf, (size, effect) in notes.items():
        y, style = (layout.y[leaf], {}) if leaf in layout.rows else (layout.top - 0.04, heading)
        pen.write(layout.size_x, y, size, ha="right", **style)
        pen.write(layout.size_x + 1.5 * _GAP, y, effect, **style)
    for leaf, name in layout.names.items():
        pen.write(layout.name_x, layout.y[leaf], name)
    for y in (layout.top, layout.top + _ROW, layout.bottom):
        pen.line([_GAP, layout.width - _GAP], [y, y], "0.8", 0.6)
    pen.write(_GAP, layout.bottom + _GAP / 2, layout.key, va="top")


def _less_referent(box: Box) -> Box:
    """Where just one exposure can rise above level 1, its level 1 is the referent's alone."""
    rising = [j for j, high in enumerate(box.high) if high > 1]
    return box.halves(rising[0], 1)[1] if len(rising) == 1 and max(box.low) == 1 else box


def _width(*texts: str) -> float:
    return _CHARACTER * max(len(line) for text in texts for line in text.split("\n"))


def _height(text: str) -> float:
    return _LINE * (text.count("\n") + 1)
