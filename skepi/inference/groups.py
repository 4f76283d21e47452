"""The effects that one search found, in each of its groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from skepi.inference.effects import Effects
from skepi.inference.plot import ForestDisplay
from skepi.inference.pooled_model import PooledFit
from skepi.plotting.display import state_level
from skepi.plotting.rows import described

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def group_effects(model: PooledFit, n_effects: int) -> list[Effects]:
    fits = (model.apart(group) for group in model.studies)
    return [fit.effects(np.eye(n_effects, fit.columns.shape[1])) for fit in fits]


def groups_forest(
    by_group: pd.DataFrame, pooled: pd.DataFrame, confidence_level: float, ax: Axes | None
) -> ForestDisplay:
    """For each row of the ``pooled`` summary: each group, and then all together."""
    blocks = {
        row: pd.concat([by_group.xs(row), pooled.loc[[row]].set_axis(["All groups"])])
        for row in pooled.index
    }
    table = pd.concat(blocks, names=[pooled.index.name, "group"])
    display = ForestDisplay(table, labels=described(pooled)).plot(ax)
    state_level(display.ax_, confidence_level)
    return display
