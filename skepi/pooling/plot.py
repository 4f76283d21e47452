"""The forest plot of a meta-analysis. Matplotlib is imported only to draw."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Self

import pandas as pd

from skepi.exceptions import SkepiError
from skepi.inference.plot import ForestDisplay
from skepi.plotting.display import FONT_SIZE, AxesDisplay, Panels, fold
from skepi.plotting.formats import literal, wrap
from skepi.plotting.tables import check_columns, measure_of

_MOST_ROWS = 1000
_KEY = ["own", "shrunken", "pooled"]
_ABOVE = {"loc": (0, 1), "ncols": 3, "frameon": False, "handletextpad": 0.1, "fontsize": FONT_SIZE}


class PooledForestDisplay(AxesDisplay):
    """Each group's own and shrunken effect, then the pooled one and the range for a new group.

    Each row of the summary gets a panel, so a curve has two.

    Parameters
    ----------
    summary, group_ratios : DataFrame
        From the methods of ``TwoStage`` with these names. Select rows of either to draw fewer.
    confidence_level : float, optional
        That of the tables, to be stated on the figure.

    Attributes
    ----------
    figure_, axes_ : matplotlib Figure and array of Axes
    forests_ : dict of ForestDisplay
        By row of the summary. Their tables are named "own", "shrunken" and "pooled".
    """

    def __init__(
        self,
        summary: pd.DataFrame,
        group_ratios: pd.DataFrame,
        *,
        confidence_level: float | None = None,
    ) -> None:
        self.summary = summary
        self.group_ratios = group_ratios
        self.confidence_level = confidence_level

    def plot(self, ax: Panels | None = None) -> Self:
        """Draw on ``ax``, which is one Axes or one for each panel, or on a new figure."""
        check_columns(self.summary, ["prediction_lower", "prediction_upper"], "The summary")
        check_columns(self.group_ratios, ["shrunken_lower", "shrunken_upper"], "group_ratios")
        if len(self.group_ratios) > _MOST_ROWS:
            raise SkepiError(
                f"A forest plot holds {_MOST_ROWS:,} rows, not {len(self.group_ratios):,}. Give "
                "PooledForestDisplay the summary and a selection from group_ratios."
            )
        self.forests_ = {row: self._forest(row) for row in self.summary.index}
        n_rows, n_columns = grid = fold(len(self.summary), 2)
        n_groups = len(self.group_ratios.index.unique("group"))
        size = 1.5 + 5 * n_columns, (1.3 + 0.42 * (n_groups + 2)) * n_rows
        self.axes_ = self._start_panels(ax, (1, len(self.summary)), size, grid)[0]
        for panel, (row, forest) in zip(self.axes_, self.forests_.items(), strict=True):
            points = forest.plot(panel).points_
            points["shrunken"].set_marker("s")
            points["pooled"].set_marker("D")
            panel.legend([points[name] for name in _KEY], _KEY, **_ABOVE)
            panel.axhline(n_groups - 0.5, color="0.35", linewidth=0.8)
            panel.set_title(literal(wrap(str(row), 45)), loc="left", fontsize=FONT_SIZE + 1, pad=20)
            panel.set_xlabel(panel.get_xlabel().replace(" relative to", "\nrelative to", 1))
            if self.confidence_level is not None:
                level = f"{100 * self.confidence_level:g}% intervals"
                panel.text(1.03, 1.01, level, transform=panel.transAxes, fontsize=FONT_SIZE - 1)
        return self

    def _forest(self, row: Hashable) -> ForestDisplay:
        """Rows go by position, as a group may have any name."""
        groups, pooled = self.group_ratios.xs(row), self.summary.loc[[row]]
        columns = [measure := measure_of(pooled), "lower", "upper"]
        labels = [*groups.index, "Pooled", "Prediction interval"]
        same = groups.relative_to.eq(pooled.relative_to.item()).all()
        reference = pooled.relative_to.item() if same else "each one's point of least risk"
        groups = groups.reset_index(drop=True)
        shrunken = groups[["shrunken", "shrunken_lower", "shrunken_upper"]]
        new = pooled[[measure, "prediction_lower", "prediction_upper"]].dropna()
        foot = pd.concat([pooled[columns], new.set_axis(columns, axis=1)], ignore_index=True)
        tables = {
            "own": groups[columns],
            "pooled": foot.set_axis(foot.index + len(groups)),  # second, so centred in its rows
            "shrunken": shrunken.set_axis(columns, axis=1),
        }
        return ForestDisplay(tables, reference=reference, labels=dict(enumerate(labels)))
