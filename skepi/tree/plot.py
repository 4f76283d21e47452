"""The picture of a day-type tree."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi.plotting.display import COLORS, FONT_SIZE, AxesDisplay
from skepi.plotting.formats import NO_EFFECT, literal, spell_cut, spell_effect, wrap
from skepi.plotting.tables import check_columns, measure_of
from skepi.tree.levels import Box, Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The drawing is laid out in inches, with a row for each leaf, and then scaled to its axes.
_LINE = 0.16
_CHARACTER = 0.08
_GAP = 0.12

_COMPARED = {"rate_ratio": "rate", "odds_ratio": "odds", "difference": "mean"}


class DayTypeTreeDisplay(AxesDisplay):
    """A tree from left to right, with a pie, the size and the effect of each leaf.

    At each split the branch with the higher rate, odds or mean is bold. A pie has a sector for each
    exposure, clockwise from the top, and in it a wedge for each level, from the centre outwards. A
    wedge is filled if the leaf holds that level: in full colour if the leaf is bounded on that
    exposure, and pale if it takes any level.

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
        For each leaf, and 0 for the referent, a list of Wedges by level for each exposure.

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
        longest = max(len(line) for lines in notes.values() for line in lines)
        layout = _Layout(Grid(self.cuts), self.splits, f"other {unit}", longest)
        ax = self._start(ax, layout.width, layout.height, margins=False)
        ax.set(xlim=(0, layout.width), ylim=(layout.height, 0), aspect="equal")
        ax.set_axis_off()
        pen = _Pen(ax)

        effects = f"{measure.replace('_', ' ').capitalize()}s"
        caption = f"{effects} against the referent {unit}, with {self.interval}"
        guide = f"At each split, the bold branch had the higher {_COMPARED[measure]}."
        pen.write(_GAP, 0.2, caption, weight="bold")
        pen.write(_GAP, 0.2 + 1.2 * _LINE, guide)
        self.wedges_ = {0: _draw_referent(pen, layout)}
        self.branches_ = self._draw_branches(pen, layout, measure)
        for leaf in layout.leaves:
            box = _less_referent(layout.boxes[leaf])
            self.wedges_[leaf] = pen.pie(layout, layout.pie_x, layout.y[leaf], box)
        for leaf in self.wedges_:
            y = layout.y[leaf] if leaf else layout.referent_y
            pen.write(layout.text_x, y - _LINE / 2, notes[leaf][0])
            pen.write(layout.text_x, y + _LINE / 2, notes[leaf][1])
        _draw_key(pen, layout)
        return self

    def _notes(self, measure: str, size: str) -> dict[int, tuple[str, str]]:
        """The two lines beside each leaf's pie, and under 0 the referent's."""
        name, count = ("referent", "{:,} days") if size == "days" else ("referent rows", "n = {:,}")
        referent = count.format(self.summary[f"referent_{size}"].iloc[0])
        notes = {0: (f"{name}, {referent}", f"{NO_EFFECT[measure]} (reference)")}
        for leaf, n, *effect in self.summary[[size, measure, "lower", "upper"]].itertuples():
            notes[leaf] = f"leaf {leaf}, {count.format(n)}", spell_effect(measure, *effect)
        return notes

    def _draw_branches(self, pen: _Pen, layout: _Layout, measure: str) -> dict[int, Any]:
        # A split's effect is that of its high child, whose number is odd, against its low child.
        excess = self.splits[measure] - NO_EFFECT[measure]
        higher = {*(2 * excess.index[excess > 0] + 1), *(2 * excess.index[excess < 0])}
        branches = {}
        for node, label in layout.labels.items():
            start, y, bold = layout.x.get(node // 2, _GAP), layout.y[node], node in higher
            xs, ys = [start, start, layout.x[node]], [layout.y.get(node // 2, y), y, y]
            branches[node] = pen.line(xs, ys, *(("black", 2.6) if bold else ("0.5", 0.9)))
            weight = "bold" if bold else "normal"
            pen.write(start + _GAP / 2, y - 0.03, label, va="bottom", weight=weight)
        del branches[1]
        return branches


class _Layout:
    """Where everything goes, in inches from the top left. The high branch is the upper one."""

    def __init__(self, grid: Grid, splits: pd.DataFrame, root: str, longest_note: int) -> None:
        self.grid, self.splits = grid, splits
        self.radius = 0.26 if len(grid.cuts) <= 6 else 0.36
        self.boxes, self.labels = {1: grid.whole}, {1: root}
        self.x: dict[int, float] = {}
        self.leaves: list[int] = []
        self._place(1, _GAP)

        self.pie_x = max(*self.x.values(), 3.2) + self.radius + _GAP / 2
        self.x |= dict.fromkeys(self.leaves, self.pie_x - self.radius - _GAP / 2)
        self.text_x = self.pie_x + self.radius + _GAP
        self.width = max(self.text_x + max(2.1, _CHARACTER * longest_note), 6.8)

        pitch = 2 * self.radius + 0.08
        self.referent = _wrap(grid.describe(grid.referent), self.pie_x - self.radius - 2 * _GAP)
        self.top = 0.6 + max(pitch, _height(self.referent)) + _GAP
        self.referent_y = (0.6 + self.top - _GAP) / 2
        self.y = {leaf: self.top + (i + 0.5) * pitch for i, leaf in enumerate(self.leaves)}
        for node in sorted(splits.index, reverse=True):
            self.y[node] = (self.y[2 * node] + self.y[2 * node + 1]) / 2

        self.key_top = self.top + pitch * len(self.leaves) + _GAP
        self.key_x = 2 * (self.radius + 0.25) + 2 * _GAP
        self.key = [
            _wrap(f"{name}: cut at {', '.join(map(spell_cut, cuts))}", self.width - 2)
            for name, cuts in grid.cuts.items()
        ]
        listing = 2.5 * _LINE + sum(map(_height, self.key))
        self.height = self.key_top + max(listing, 2 * (self.radius + 0.25)) + 2 * _GAP

    def _place(self, node: int, start: float) -> None:
        self.x[node] = start + _CHARACTER * len(self.labels[node]) + 2 * _GAP
        if node not in self.splits.index:
            self.leaves.append(node)
            return
        split = self.splits.loc[node]
        where = list(self.grid.cuts).index(split.exposure), int(split.level)
        low, high = 2 * node, 2 * node + 1
        self.boxes[low], self.boxes[high] = self.boxes[node].halves(*where)
        self.labels[low] = f"{split.exposure} ≤ {spell_cut(split.cut)}"
        self.labels[high] = f"{split.exposure} > {spell_cut(split.cut)}"
        self._place(high, self.x[node])
        self._place(low, self.x[node])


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

    def pie(
        self, layout: _Layout, x: float, y: float, box: Box, pale: float = 0.25
    ) -> dict[str, list[Any]]:
        from matplotlib.patches import Wedge

        grid, wedges = layout.grid, {}
        arc = 360 / len(grid.cuts)
        for j, (name, n_levels) in enumerate(zip(grid.cuts, grid.whole.high, strict=True)):
            held = range(box.low[j], box.high[j] + 1)
            color = COLORS[j % len(COLORS)], pale if len(held) == n_levels else 1
            # A hole in the middle leaves the wedges of level 1 large enough to see.
            step = 0.8 * layout.radius / n_levels
            wedges[name] = [
                Wedge(
                    (x, y),
                    0.2 * layout.radius + level * step,
                    j * arc - 90,  # the y axis points down, so angles run clockwise
                    (j + 1) * arc - 90,
                    width=step,
                    fill=level in held,
                    facecolor=color,
                    edgecolor="0.3",
                )
                for level in range(1, n_levels + 1)
            ]
            for wedge in wedges[name]:
                self.sizes.append((self.ax.add_artist(wedge), "linewidth", 0.4))
        return wedges


def _draw_referent(pen: _Pen, layout: _Layout) -> dict[str, list[Any]]:
    y = layout.referent_y
    pen.write(layout.pie_x - layout.radius - _GAP, y, layout.referent, ha="right")
    pen.line([_GAP, layout.width - _GAP], [layout.top - _GAP / 2] * 2, "0.8", 0.6)
    return pen.pie(layout, layout.pie_x, y, layout.grid.referent)


def _draw_key(pen: _Pen, layout: _Layout) -> None:
    """A pie with numbered sectors, and each number's exposure."""
    x, y = layout.key_x / 2, layout.key_top + layout.radius + 0.3
    pen.line([_GAP, layout.width - _GAP], [layout.key_top - _GAP / 2] * 2, "0.8", 0.6)
    pen.pie(layout, x, y, layout.grid.whole, pale=1)
    guide = (
        "Levels rise from the centre outwards, and are filled if the leaf holds them.\n"
        "A pale sector means any level of that exposure."
    )
    pen.write(layout.key_x, layout.key_top + 0.05, guide, va="top")
    line = layout.key_top + 0.05 + 2.5 * _LINE
    for j, entry in enumerate(layout.key):
        angle, reach = 2 * np.pi * (j + 0.5) / len(layout.key), layout.radius + _GAP
        pen.write(x + reach * np.sin(angle), y - reach * np.cos(angle), str(j + 1), ha="center")
        pen.write(layout.key_x, line, "■", va="top", color=COLORS[j % len(COLORS)])
        pen.write(layout.key_x + 0.32, line, str(j + 1), va="top", ha="right")
        pen.write(layout.key_x + 0.42, line, entry, va="top")
        line += _height(entry)


def _less_referent(box: Box) -> Box:
    """Where just one exposure can rise above level 1, its level 1 is the referent's alone."""
    rising = [j for j, high in enumerate(box.high) if high > 1]
    return box.halves(rising[0], 1)[1] if len(rising) == 1 and max(box.low) == 1 else box


def _wrap(text: str, inches: float) -> str:
    return wrap(text, int(inches / _CHARACTER))


def _height(text: str) -> float:
    return _LINE * (text.count("\n") + 1)
