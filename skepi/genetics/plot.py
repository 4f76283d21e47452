"""The figure of a susceptibility analysis's scores."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skepi.exceptions import SkepiError
from skepi.plotting.display import COLORS, AxesDisplay, Panels
from skepi.plotting.formats import literal


class ScoreDisplay(AxesDisplay):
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
    def from_estimator(cls, estimator: Any, *, ax: Panels | None = None) -> Self:
        """Draw the in-sample counts of risk alleles of a ``SusceptibilityAnalysis``."""
        check_is_fitted(estimator)
        groups = estimator.groups_
        scores = {
            group: (values[groups == group], values[groups.codes == 0])
            for group, values in estimator.naive_scores_.items()
        }
        return cls(scores, cuts=estimator.group_table().cut).plot(ax=ax)

    def plot(self, ax: Panels | None = None) -> Self:
        """Draw on ``ax``, which is one Axes or one for each group, or on a new figure."""
        if not (n := len(self.scores)):
            raise SkepiError("scores holds no group, so there is nothing to draw.")
        self.axes_ = self._start_panels(ax, (1, n), (4.2 * n, 3.2))[0]
        cuts = {} if self.cuts is None else dict(self.cuts)
        for axes, (group, pair) in zip(self.axes_, self.scores.items(), strict=True):
            axes.set(title=literal(group), xlabel="Polygenic score", ylabel="Share of people")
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
