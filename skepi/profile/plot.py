"""Figures of the clusters and of the chains. Matplotlib is imported only to draw."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi._parameters import check_names, error_rate
from skepi.exceptions import SkepiError
from skepi.inference.chains import credible
from skepi.plotting.display import COLORS, FONT_SIZE, AxesDisplay, fold, pyplot, state_level
from skepi.plotting.formats import literal, wrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FILLS = {"above": COLORS[4], "spans": "white", "below": COLORS[5]}
_TRACED = {
    "cluster_rate_ratio": "Rate ratio of cluster {} to the average day",
    "confounder_coef": "Log rate ratio per unit of {}",
    "sigma": "Sigma (log rate)",
    "concentration": "Concentration",
    "n_clusters": "Occupied clusters",
}


def _key_and_panels(
    ax: Any, n_panels: int, shape: tuple[int, int], height: float
) -> tuple[Any, list[Any]]:
    """Divide the space of ``ax`` among a strip for the key, and panels of this height below it."""
    ax.set_axis_off()
    n_rows, n_columns = shape
    heights = [0.3 / height] + [1] * n_rows
    grid = ax.get_subplotspec().subgridspec(n_rows + 1, n_columns, height_ratios=heights)
    key = ax.figure.add_subplot(grid[0, :])
    key.set_axis_off()
    panels = [ax.figure.add_subplot(grid[n_columns + k]) for k in range(n_panels)]
    for panel in panels:
        panel.tick_params(labelsize=FONT_SIZE - 1)
        panel.spines[["top", "right"]].set_visible(False)
    return key, panels


class ProfileDisplay(AxesDisplay):
    """Box plots of the posterior of each cluster's rate ratio, and of its mean of each exposure.

    Boxes hold the middle half of the draws, and whiskers the ``confidence_level``. The dashed line
    is the average day. A box is filled if its whiskers lie wholly above or below that line.

    Parameters
    ----------
    profiles : dict of str to ndarray of shape (n_draws, n_clusters)
        By exposure.
    sizes : array-like of shape (n_clusters,)
        The days in each cluster.
    rate_ratios : ndarray of shape (n_draws, n_clusters), optional
    units : str or dict of str to str, optional
        Of all exposures or of each, for the axis labels.
    logged : list of str
        The exposures whose means are geometric.
    confidence_level : float

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure, and the Axes whose space the panels share
    axes_ : list of Axes
    boxes_ : list of dict
        For each panel, the artists of ``Axes.bxp``.
    """

    def __init__(
        self,
        profiles: Mapping[str, Floats],
        sizes: Any,
        *,
        rate_ratios: Floats | None = None,
        units: Mapping[str, str] | str | None = None,
        logged: Collection[str] = (),
        confidence_level: float = 0.95,
    ) -> None:
        self.profiles = profiles
        self.sizes = sizes
        self.rate_ratios = rate_ratios
        self.units = units
        self.logged = logged
        self.confidence_level = confidence_level

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        units: Any = None,
        confidence_level: float = 0.95,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted model's representative clusters."""
        posterior = estimator._posterior()
        draws = np.moveaxis(posterior.profile_draws(), 2, 0)
        ratios = posterior.pooled("cluster_rate_ratio") if posterior.model.baseline else None
        profiles = dict(zip(estimator.exposures_, draws, strict=True))
        scale = posterior.model.scale
        logged = [scale.names[j] for j in scale.kept[scale.logged]]
        return cls(
            profiles,
            posterior.sizes,
            rate_ratios=ratios,
            units=units,
            logged=logged,
            confidence_level=confidence_level,
        ).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw in the space of ``ax``, or on a new figure that is sized to the panels."""
        alpha, units = error_rate(self.confidence_level), self.units or {}
        units = dict.fromkeys(self.profiles, units) if isinstance(units, str) else units
        check_names("units", units, self.profiles, "exposures")
        panels = []
        if self.rate_ratios is not None:
            panels.append(("Risk", "Rate ratio to the average day", self.rate_ratios, 1.0))
        for name, draws in self.profiles.items():
            average = np.average(draws.mean(axis=0), weights=self.sizes)
            mean = "Geometric mean" if name in self.logged else "Mean"
            panels.append((name, f"{mean} ({units.get(name, 'units as given')})", draws, average))
        width = max(2.4, 1 + 0.42 * len(self.sizes))
        shape = fold(len(panels), max(int(12.5 / width), 1))
        ax = self._start(ax, max(width * shape[1], 5), 2.4 * shape[0] + 0.5)
        strip, self.axes_ = _key_and_panels(ax, len(panels), shape, 2.4)
        ticks = [f"{k}\n({size})" for k, size in enumerate(self.sizes)]
        self.boxes_ = []
        for panel, (title, label, draws, average) in zip(self.axes_, panels, strict=True):
            self.boxes_.append(_boxes(panel, draws, average, alpha))
            panel.set_xticks(range(len(ticks)), ticks)
            panel.set_title(literal(wrap(str(title), 28)), fontsize=FONT_SIZE, fontweight="bold")
            panel.set_xlabel("Cluster (days)", fontsize=FONT_SIZE - 1)
            panel.set_ylabel(literal(label), fontsize=FONT_SIZE - 1)
        key = (
            f"Boxes: 50% intervals. Whiskers: {100 * (1 - alpha):g}%. Dashed: the average day.\n"
            "A box is filled if its whiskers lie wholly above or below that line."
        )
        strip.text(0.5, 0.5, key, ha="center", va="center", fontsize=FONT_SIZE)
        return self


def _boxes(ax: Any, draws: Floats, average: float, alpha: float) -> dict[str, Any]:
    quantiles = np.quantile(draws, [alpha / 2, 0.25, 0.5, 0.75, 1 - alpha / 2], axis=0).T
    artists = ax.bxp(
        [dict(zip(["whislo", "q1", "med", "q3", "whishi"], row, strict=True)) for row in quantiles],
        positions=range(len(quantiles)),
        widths=0.6,
        showfliers=False,
        patch_artist=True,
        medianprops={"color": "black"},
    )
    for box, (lower, *_, upper) in zip(artists["boxes"], quantiles, strict=True):
        side = "above" if lower > average else "below" if upper < average else "spans"
        box.set(facecolor=_FILLS[side], linewidth=0.6)
    ax.axhline(average, color="0.35", linewidth=0.8, linestyle="--", zorder=0)
    return dict(artists)


class MembershipDisplay(AxesDisplay):
    """Each day's membership of each cluster, over time. Days that were not modelled are grey.

    Parameters
    ----------
    membership : DataFrame
        A column for each cluster, indexed by date or by row number. Rows of one date are averaged.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    image_ : AxesImage
    """

    def __init__(self, membership: pd.DataFrame) -> None:
        self.membership = membership

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw a fitted model's ``membership_``."""
        study = estimator._posterior().model.study
        rows = study.frame.rows
        index = rows if study.dates is None else pd.DatetimeIndex(study.dates)
        return cls(pd.DataFrame(estimator.membership_[rows], index)).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure that is sized to the clusters."""
        plt, table = pyplot(), self.membership.groupby(level=0).mean()
        from matplotlib import dates

        n_clusters, dated = table.shape[1], isinstance(table.index, pd.DatetimeIndex)
        days = np.asarray(dates.date2num(table.index) if dated else table.index).astype(int)
        grid = np.full((n_clusters, np.ptp(days) + 1), np.nan)
        grid[:, days - days[0]] = table.to_numpy().T
        ax = self._start(ax, 10, 1.2 + 0.4 * n_clusters)
        # Rows are repeated, so that smoothing along time does not blur one cluster into the next.
        self.image_ = ax.imshow(
            grid.repeat(40, axis=0),
            plt.get_cmap("Blues").with_extremes(bad="0.7"),
            vmin=0,
            vmax=1,
            aspect="auto",
            extent=(days[0] - 0.5, days[-1] + 0.5, n_clusters - 0.5, -0.5),
        )
        ax.hlines(np.arange(n_clusters - 1) + 0.5, *ax.get_xlim(), color="black", linewidth=0.6)
        if dated:
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        ax.set_yticks(range(n_clusters), [literal(name) for name in table.columns])
        ax.set_xlabel("Date" if dated else "Row", fontsize=FONT_SIZE)
        ax.set_ylabel("Cluster", fontsize=FONT_SIZE)
        bar = self.figure_.colorbar(self.image_, ax=ax, pad=0.01, aspect=10)
        bar.set_label("Membership (share)", fontsize=FONT_SIZE)
        bar.ax.tick_params(labelsize=FONT_SIZE)
        return self


class ConfounderDisplay(AxesDisplay):
    """The confounders' coefficients and their intervals, with a row for each column of a spline.

    Parameters
    ----------
    table : DataFrame
        With the columns ``coef``, ``lower`` and ``upper``, indexed by name.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure and Axes
    points_, intervals_ : Line2D and LineCollection
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, confidence_level: float = 0.95, ax: Axes | None = None
    ) -> Self:
        """Draw the medians and intervals of a fitted model's ``posterior_["confounder_coef"]``."""
        posterior = estimator._with_counts()
        if not posterior.confounders:
            raise SkepiError("The model has no confounders, so it has no coefficients to draw.")
        limits = credible(posterior.pooled("confounder_coef"), error_rate(confidence_level), "coef")
        display = cls(pd.DataFrame(limits, posterior.confounders)).plot(ax=ax)
        state_level(display.ax_, confidence_level)
        return display

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure that is sized to the rows."""
        table, rows = self.table, np.arange(len(self.table))
        ax = self._start(ax, 7, 1.1 + 0.2 * len(rows))
        ax.axvline(0, color="0.35", linewidth=0.8, linestyle="--")
        self.intervals_ = ax.hlines(rows, table.lower, table.upper, color=COLORS[0])
        (self.points_,) = ax.plot(table.coef, rows, "o", color=COLORS[0], markersize=4)
        ax.set_yticks(rows, [literal(name) for name in table.index])
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.set_xlabel("Log rate ratio per unit of the column", fontsize=FONT_SIZE)
        ax.spines[["top", "right"]].set_visible(False)
        return self


class TraceDisplay(AxesDisplay):
    """Each chain's draws in order, with a panel for each quantity.

    Parameters
    ----------
    traces : dict of str to ndarray of shape (n_chains, n_draws)
        By title.

    Attributes
    ----------
    figure_, ax_ : matplotlib Figure, and the Axes whose space the panels share
    axes_ : list of Axes
        Each has a line for each chain.
    """

    def __init__(self, traces: Mapping[str, Floats]) -> None:
        self.traces = traces

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw ``posterior_``; of the confounders, only the one with the fewest effective draws."""
        posterior, traces = estimator._posterior(), {}
        for name, draws in posterior.arrays.items():
            if not draws.size:
                continue
            table, draws = posterior.diagnostics.loc[name], np.atleast_3d(draws)
            shown = [table.ess_bulk.argmin()] if name == "confounder_coef" else range(len(table))
            for k in shown:
                r_hat = table.r_hat.iloc[k]
                note = "" if np.isnan(r_hat) else f" (R-hat {r_hat:.2f})"
                traces[_TRACED[name].format(table.index[k]) + note] = draws[:, :, k]
        return cls(traces).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw in the space of ``ax``, or on a new figure that is sized to the panels."""
        shape = fold(len(self.traces), 2)
        ax = self._start(ax, 5 * shape[1], 1.7 * shape[0] + 0.5)
        strip, self.axes_ = _key_and_panels(ax, len(self.traces), shape, 1.7)
        for panel, (title, chains) in zip(self.axes_, self.traces.items(), strict=True):
            whole = chains.dtype.kind in "iu"  # flat lines, which a thin pen would lose
            for draws, color, style in zip(chains, cycle(COLORS), cycle(["-", "--", ":", "-."])):
                panel.plot(draws, color=color, linestyle=style, linewidth=1.6 if whole else 0.7)
            if whole:
                panel.yaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
            panel.set_title(literal(wrap(title, 64)), loc="left", fontsize=FONT_SIZE)
            panel.set_xlabel("Draw", fontsize=FONT_SIZE - 1)
        lines = self.axes_[0].lines
        legend = strip.legend(
            lines,
            [f"Chain {k}" for k in range(len(lines))],
            loc="center",
            ncols=4,
            frameon=False,
            fontsize=FONT_SIZE,
        )
        legend.set_in_layout(False)
        for line in legend.get_lines():
            line.set_linewidth(1.5)
        return self
