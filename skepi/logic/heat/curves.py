"""The fitted curves of a heat model: the adjustment's, then its own."""

import numpy as np
import pandas as pd

from skepi.inference.curves import confounder_curves
from skepi.logic.heat.search import HeatSearch
from skepi.logic.heat.stability import one_place

_N_POINTS = 50


def heat_curves(report: HeatSearch, confidence_level: float) -> pd.DataFrame:
    model, weather = one_place(report.model, "heat_curves"), report.weather
    own = [curve for curve in report.winner.candidate.curves if curve.knots]
    tables, start = [], 1  # the rule's column comes first
    if model.study.terms or not own:
        tables.append(confounder_curves(model, confidence_level))
    for curve in own:
        values, basis = curve.values(weather), curve.basis(weather)
        order = np.argsort(values)
        grid = np.linspace(values.min(), values.max(), _N_POINTS)
        rows = order[np.unique(values[order].searchsorted(grid))]
        median, end = order[(len(order) - 1) // 2], start + basis.shape[1]
        contrasts = np.zeros((len(rows), model.columns.shape[1]))
        contrasts[:, start:end], start = basis[rows] - basis[median], end
        first, *more = curve.columns
        name = f"mean of {first} to {more[-1]}" if more else first
        labels = {"variable": name, "by": "", "value": values[rows], "relative_to": values[median]}
        ratios = model.effects(contrasts).table(confidence_level)[["rate_ratio", "lower", "upper"]]
        tables.append(pd.DataFrame(labels).join(ratios))
    return pd.concat(tables, ignore_index=True)
