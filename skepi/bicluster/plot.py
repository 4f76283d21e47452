"""Figures of the blocks and of their sums of squares. Matplotlib is imported only to draw."""

from __future__ import annotations

from itertools import cycle
from math import ceil
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skepi._arrays import Floats, Ints
from skepi._parameters import check_choice, check_count
from skepi.bicluster.choice import sums_of_squares
from skepi.exceptions import SkepiError
from skepi.plotting.display import COLORS, FONT_SIZE, AxesDisplay, pyplot
from skepi.plotting.formats import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 40
_CAPTIONS = {
    "between": "Sum of squares between blocks",
    "within": "Sum of squares within blocks",
    "pseudo_f": "Pseudo-F",
}


class BlockDisplay(AxesDisplay):
    """A matrix with its rows and columns in order of cluster, and lines between the blocks.

    Parameters
    ----------
    image : ndarray
        The reordered cells, or means of neighbouring cells. NaN is drawn in grey.
    row_sizes, column_sizes : list of ndarray
        For each cluster, how many of the matrix's lines each of its lines in the image stands for.
    centre : float
        The value drawn in white.
    label : str
        For the colour bar.
    names : list of str, optional
        Of the image's columns.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    mesh_ : QuadMesh
    """

    def __init__(
        self,
        image: Floats,
        row_sizes: list[Ints],
        column_sizes: list[Ints],
        *,
        centre: float = 0.0,
        label: str = "Value",
        names: list[str] | None = None,
    ) -> None:
        self.image = image
        self.row_sizes = row_sizes
        self.column_sizes = column_sizes
        self.centre = centre
        self.label = label
        self.names = names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        confounders: Any = None,
        *,
        pixels: int = 120,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted ``DoubleKMeans``'s training data, on the scale that it clustered.

        A side of more than ``pixels`` lines is averaged down to about that or less, by cluster.
        """
        pixels, (frame, matrix) = check_count("pixels", pixels), estimator._matrix(X, confounders)
        if frame.n_given != len(estimator.row_labels_):
            raise SkepiError(
                f"X has {frame.n_given} rows, but the model was fitted on "
                f"{len(estimator.row_labels_)}. Give the training data."
            )
        rows, row_sizes = _bins(estimator.row_labels_[frame.rows], pixels)
        columns, column_sizes = _bins(estimator.column_labels_, pixels)
        by_row = matrix.row_sums(columns, estimator.clustered_columns_)
        sums, counts = (rows @ part.T for part in by_row)
        _check_order(estimator, sums, counts, row_sizes, column_sizes)
        means = np.divide(sums, counts, np.full(sums.shape, np.nan), where=counts > 0)
        label = "Standardised value" if estimator.standardize else "Value"
        label += ", mean of neighbouring cells" * bool(counts.max() > 1)
        level = matrix.scaling.level
        names = estimator.column_clusters().sort_values(kind="stable").index.tolist()
        names = names if len(names) <= min(pixels, _MOST_NAMES) else None
        display = cls(
            means + level, row_sizes, column_sizes, centre=level, label=label, names=names
        )
        return display.plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = self._start(ax, 7.5, 5)
        edges = []
        sides = (ax.xaxis, ax.axvline, self.column_sizes), (ax.yaxis, ax.axhline, self.row_sizes)
        for (axis, rule, sizes), name in zip(sides, ("Column", "Row"), strict=True):
            totals = np.array([part.sum() for part in sizes])
            names = [f"{k}\n({total:,})" for k, total in enumerate(totals)]
            axis.set_ticks(totals.cumsum() - totals / 2, names)
            axis.set_label_text(f"{name} cluster (number of {name.lower()}s)", fontsize=FONT_SIZE)
            axis.labelpad = 8
            for end in totals.cumsum()[:-1]:
                rule(end, color="black", linewidth=1)
            edges.append(np.concatenate([[0], *sizes]).cumsum())
        if self.names:
            top = ax.secondary_xaxis("top")
            top.set_ticks(edges[0][1:] - 0.5, [*map(literal, self.names)], rotation=90)
            top.tick_params(length=0, labelsize=FONT_SIZE - 1)
        reach = np.nanquantile(np.abs(self.image - self.centre), 0.99) or 1
        colours = pyplot().get_cmap("RdBu_r").with_extremes(bad="0.55")
        low, high = self.centre - reach, self.centre + reach
        self.mesh_ = ax.pcolormesh(
            *edges, self.image, cmap=colours, vmin=low, vmax=high, rasterized=True
        )
        ax.set(xlim=(0, edges[0][-1]), ylim=(edges[1][-1], 0))
        ax.tick_params(length=0)
        bar = ax.figure.colorbar(self.mesh_, ax=ax, extend="both")
        bar.set_label(self.label, fontsize=FONT_SIZE)
        bar.ax.tick_params(labelsize=FONT_SIZE)
        return self


def _check_order(estimator: Any, sums: Floats, counts: Floats, *sizes: list[Ints]) -> None:
    """Only the training rows, in their order, give the block means that were fitted."""
    rows, columns = (np.cumsum([0, *map(len, side[:-1])]) for side in sizes)
    sums, counts = (np.add.reduceat(np.add.reduceat(x, rows), columns, 1) for x in (sums, counts))
    spread = np.sqrt(estimator._scaling.squares / max(counts.sum(), 1))
    if not np.allclose(sums / counts.clip(1), estimator._centres, atol=1e-5 * spread):
        raise SkepiError(
            "X does not give the blocks that were fitted. Give the training data, with its rows in "
            "the same order."
        )


def _bins(labels: Ints, pixels: int) -> tuple[Any, list[Ints]]:
    """Which lines each bin holds, and the bins' sizes by cluster. No bin spans two clusters."""
    clusters = [np.flatnonzero(labels == k) for k in range(labels.max() + 1)]
    step = ceil((labels >= 0).sum() / pixels)  # whole, or uneven noise would look like structure
    bins = [np.array_split(lines, ceil(len(lines) / step)) for lines in clusters]
    sizes = [np.array([len(part) for part in parts]) for parts in bins]
    order, firsts = np.concatenate(clusters), np.concatenate([[0], *sizes]).cumsum()
    shape = len(firsts) - 1, len(labels)
    return sparse.csr_array((np.ones(len(order)), order, firsts), shape), sizes


class SumsOfSquaresDisplay(AxesDisplay):
    """A sum of squares by the number of row clusters, a line for each number of column clusters.

    Parameters
    ----------
    table : DataFrame
        From ``sums_of_squares``.
    statistic : {"between", "within", "pseudo_f"}

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    lines_ : dict of int to Line2D
        By the number of column clusters.
    """

    def __init__(self, table: pd.DataFrame, *, statistic: str = "between") -> None:
        self.table = table
        self.statistic = statistic

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        statistic: str = "between",
        ax: Axes | None = None,
        **params: Any,
    ) -> Self:
        """Draw ``sums_of_squares(estimator, X, **params)``."""
        check_choice("statistic", statistic, _CAPTIONS)
        return cls(sums_of_squares(estimator, X, **params), statistic=statistic).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        values = self.table[check_choice("statistic", self.statistic, _CAPTIONS)].unstack()
        ax = self._start(ax, 7, 4.5)
        self.lines_ = {
            q: ax.plot(values[q], color=color, marker=marker, markersize=5, linewidth=1, label=q)[0]
            for q, color, marker in zip(values, cycle(COLORS), cycle("osD^vPX*<"))
        }
        ax.set_xticks(values.index)
        ax.set_xlabel("Row clusters, K", fontsize=FONT_SIZE)
        ax.set_ylabel(_CAPTIONS[self.statistic], fontsize=FONT_SIZE)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(
            title="Column\nclusters, Q",
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            fontsize=FONT_SIZE,
            title_fontsize=FONT_SIZE,
        )
        return self
