"""The base of every Display, and the look they share. Matplotlib is imported only to draw."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from skepi.exceptions import SkepiError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure, SubFigure

Panels: TypeAlias = "Axes | Sequence[Axes] | NDArray[Any]"

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""The palette of Okabe and Ito, less its yellow. No figure relies on colour alone."""

FONT_SIZE = 9


def pyplot() -> ModuleType:
    """Import ``matplotlib.pyplot``, or say how to get it."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Figures need matplotlib, from skepi's plot extra. "
            'Run pip install ".[plot]" in the skepi checkout.'
        ) from error
    return plt


class AxesDisplay:
    """The base of every Display. It draws on the user's Axes, or on a figure sized in inches."""

    figure_: Figure | SubFigure

    def _start(self, ax: Axes | None, width: float, height: float, *, margins: bool = True) -> Axes:
        """One Axes, kept as ``ax_``."""
        if ax is None:
            figure = pyplot().figure(figsize=(width, height))
            if margins:
                figure.set_layout_engine("constrained")
            ax = figure.add_subplot() if margins else figure.add_axes((0, 0, 1, 1))
        self.ax_, self.figure_ = ax, ax.figure
        ax.tick_params(labelsize=FONT_SIZE)
        return ax

    def _start_panels(
        self,
        ax: Panels | None,
        shape: tuple[int, int],
        size: tuple[float, float],
        folded: tuple[int, int] | None = None,
    ) -> NDArray[Any]:
        """An array of Axes in this shape. The space of a lone one is divided among the panels.

        A new figure lays them out on the ``folded`` grid, if there is one.
        """
        n_panels = shape[0] * shape[1]
        if ax is None:
            figure = pyplot().figure(figsize=size, layout="constrained")
            ax = [figure.add_subplot(*(folded or shape), k + 1) for k in range(n_panels)]
        panels = np.asarray(ax, dtype=object)
        if panels.size == 1 < n_panels:
            panels.item().set_axis_off()
            panels = panels.item().get_subplotspec().subgridspec(*shape).subplots()
        if panels.size != n_panels:
            raise SkepiError(f"ax must be one Axes or {shape[0]} x {shape[1]}, not {panels.size}.")
        self.figure_ = panels.flat[0].figure
        for panel in panels.flat:
            panel.spines[["top", "right"]].set_visible(False)
        return panels.reshape(shape)


def fold(n_panels: int, most_columns: int) -> tuple[int, int]:
    """The rows and columns of the evenest grid that holds the panels."""
    n_rows = -(-n_panels // most_columns)
    return n_rows, -(-n_panels // n_rows)


def ratio_ticks(axis: Axis, low: float, high: float, most: int) -> None:
    """Round ticks along a log axis: up to ``most`` even steps, if it is short."""
    from matplotlib import ticker

    if high < 5 * low:
        axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 5, 10]))
    elif high < 1000 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_minor_locator(ticker.NullLocator())


def state_level(ax: Axes, confidence_level: float) -> None:
    ax.set_title(f"{100 * confidence_level:g}% intervals", loc="right", fontsize=FONT_SIZE)
