"""Figures of a susceptibility analysis."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi.exceptions import SkepiError
from skepi.inference.plot import COLORS, ForestDisplay, literal, pyplot

_FIGURES = ["odds_ratio", "lower", "upper"]


class OddsRatioDisplay(ForestDisplay):
    """A forest plot of odds ratios.

    It is a ``ForestDisplay`` of tables with ``odds_ratio``, ``lower`` and ``upper``, such as that
    of ``odds_ratios``. ``reference`` is the controls by default.
    """

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, naive: bool = True, ax: Any = None, **summary_params: Any
    ) -> Self:
        """Draw a ``SusceptibilityAnalysis``: with ``naive``, its in-sample figures too."""
        table = estimator.summary(**summary_params)
        tables = {} if estimator.folds_ is None else {"cross-fitted": table}
        if naive or not tables:
            tables["in-sample"] = table[[f"naive_{c}" for c in _FIGURES]].set_axis(_FIGURES, axis=1)
        display = cls(tables, reference=f"controls, per unit of {estimator.exposure_}").plot(ax=ax)
        level = 100 * summary_params.get("confidence_level", 0.95)
        display.ax_.set_title(f"{level:g}% intervals", loc="right", fontsize=9)
        return display

    def plot(self, ax: Any = None) -> Self:
        given = self.tables
        if isinstance(given, dict):
            tables: Any = {name: _as_forest(table) for name, table in given.items()}
        else:
            tables = _as_forest(given)
        forest = ForestDisplay(tables, reference=self.reference or "controls", labels=self.labels)
        forest.plot(ax)
        self.ax_, self.figure_ = forest.ax_, forest.figure_
        self.points_, self.intervals_ = forest.points_, forest.intervals_
        self.ax_.xaxis.label.set_text(self.ax_.get_xlabel().replace("Rate", "Odds", 1))
        return self


class ScoreDisplay:
    """Histograms of a polygenic score in cases and in controls, a panel for each group.

    Parameters
    ----------
    scores : dict
        By group, a pair: the cases' scores and the controls'. Missing scores are not drawn.
    cuts : dict, optional
        By group, the lowest high score.

    Attributes
    ----------
    figure_ : matplotlib Figure
    axes_ : ndarray of Axes
    """

    def __init__(self, scores: dict[Any, tuple[Any, Any]], *, cuts: Any = None) -> None:
        self.scores = scores
        self.cuts = cuts

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the in-sample counts of risk alleles of a ``SusceptibilityAnalysis``."""
        check_is_fitted(estimator)
        groups = estimator.groups_
        scores = {
            group: (values[groups == group], values[groups.codes == 0])
            for group, values in estimator.naive_scores_.items()
        }
        return cls(scores, cuts=estimator.group_table().cut).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, an Axes for each group, or on a new figure."""
        if not (n := len(self.scores)):
            raise SkepiError("scores holds no group, so there is nothing to draw.")
        if ax is None:
            ax = pyplot().subplots(1, n, figsize=(4.2 * n, 3.2), layout="constrained")[1]
        if np.size(ax) != n:
            raise SkepiError(f"ax must hold {n} Axes, one for each group, not {np.size(ax)}.")
        self.axes_ = np.ravel(ax)
        self.figure_, cuts = self.axes_[0].figure, {} if self.cuts is None else dict(self.cuts)
        for axes, (group, pair) in zip(self.axes_, self.scores.items(), strict=True):
            axes.set(title=literal(group), xlabel="Polygenic score", ylabel="Share of people")
            axes.spines[["top", "right"]].set_visible(False)
            _histograms(axes, [np.asarray(v, dtype=float) for v in pair], cuts.get(group, np.nan))
        return self


def _histograms(ax: Any, pair: list[Any], cut: float) -> None:
    pair = [values[~np.isnan(values)] for values in pair]
    if not all(map(len, pair)):
        ax.text(0.5, 0.5, "no score", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    both = np.concatenate(pair)
    whole = np.mean(both % 1 == 0) > 0.5  # counts, but for the few with a missing call
    if whole:
        edges = np.arange(np.floor(both.min() + 0.5) - 0.5, both.max() + 1.0001)
        ax.xaxis.get_major_locator().set_params(integer=True)
    else:
        edges = np.histogram_bin_edges(both, "sturges")
    cases, controls = (np.histogram(values, edges)[0] / len(values) for values in pair)
    ax.stairs(cases, edges, fill=True, color=COLORS[0], alpha=0.55, label=f"{len(pair[0])} cases")
    ax.stairs(controls, edges, color=COLORS[1], linewidth=1.6, label=f"{len(pair[1])} controls")
    if not np.isnan(cut):
        line = cut - 0.5 if whole and cut % 1 == 0 else cut
        ax.axvline(line, 0, 0.8, color="0.2", linestyle="--", label=f"high from {cut:.3g}")
    ax.set_ylim(0, 1.3 * max(cases.max(), controls.max()))
    ax.legend(frameon=False, fontsize=8, ncols=3, loc="upper center", columnspacing=1)


def _as_forest(table: Any) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame) or not set(_FIGURES) <= set(table.columns):
        raise SkepiError(f"The plot needs a DataFrame with the columns {_FIGURES}.")
    return table[_FIGURES].rename(columns={"odds_ratio": "rate_ratio"})
