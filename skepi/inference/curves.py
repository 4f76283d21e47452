"""The fitted effect of each confounder, read off the observed days."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from skepi._arrays import Floats, Ints, dense
from skepi.data.study import Study
from skepi.exceptions import SkepiError, warn
from skepi.inference.model import AdjustedFit

_N_POINTS = 50


def confounder_curves(model: AdjustedFit, confidence_level: float) -> pd.DataFrame:
    def ratios(steps: Floats) -> pd.DataFrame:
        contrasts = np.pad(steps, [(0, 0), (0, model.columns.shape[1])])
        return model.effects(contrasts, of_confounders=True).table(confidence_level)

    return curves_of(model.study, ratios)


def curves_of(study: Study, ratios: Callable[[Floats], pd.DataFrame]) -> pd.DataFrame:
    """``ratios`` gives the effects and their limits, as its first columns, for some steps."""
    curves = []
    confounders = study.steady_confounders() if study.steady_confounders else study.confounders
    for axes in {frozenset(term.axes): term.axes for term in study.terms}.values():
        if any(axes.keys() < term.axes.keys() for term in study.terms):
            continue  # drawn with the interaction that holds it
        chosen = np.zeros(len(study.confounder_names), dtype=bool)
        for term in study.terms:
            chosen[term.columns] = term.axes.keys() <= axes.keys()
        if not chosen.any():
            continue
        values = pd.DataFrame({name: read() for name, read in axes.items()})
        for labels, rows, reference in _points(values):
            points = dense(confounders[np.append(rows, reference)])
            steps = (points[:-1] - points[-1]) * chosen
            curves.append(labels.join(ratios(steps).iloc[:, :3]))
    if not curves:
        raise SkepiError("The model has no confounder terms with a curve to show.")
    return pd.concat(curves, ignore_index=True)


def _points(values: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, Ints, int]]:
    """For each curve: its labels, the rows that give its points, and its reference row."""
    amounts = [name for name in values if not isinstance(values[name].dtype, pd.CategoricalDtype)]
    if len(amounts) > 1:
        warn(f"{' and '.join(amounts)} interact, so neither has one curve. They are left out.")
        return
    variable = amounts[0] if amounts else values.columns[0]
    others = [name for name in values if name != variable]
    for levels, group in values.groupby(others, observed=True) if others else [((), values)]:
        ordered = group[variable].dropna().sort_values()
        if ordered.empty:
            continue
        reference = ordered.index[(len(ordered) - 1) // 2 if amounts else 0]
        points = ordered.drop_duplicates()
        if amounts and len(points) > _N_POINTS:
            grid = np.linspace(0, 1, _N_POINTS) * (points.iloc[-1] - points.iloc[0])
            nearest = points.searchsorted(points.iloc[0] + grid).clip(max=len(points) - 1)
            points = points.iloc[np.unique(nearest)]
        by = ", ".join(f"{name} = {level}" for name, level in zip(others, levels, strict=True))
        labels = {"variable": variable, "by": by, "value": points.tolist()}
        labels["relative_to"] = ordered[reference]
        yield pd.DataFrame(labels), points.index.to_numpy(), reference
