"""Forest plots of a study of several cities."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from skepi.exceptions import SkepiError
from skepi.inference.plot import ForestDisplay, conventional
from skepi.plotting.formats import literal, wrap
from skepi.plotting.words import Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEGENDS = {
    "linear": "linear model",
    "interactions": "model with interactions",
    "squares": "model with squares",
}


def mixtures_forest(
    model: Any, confidence_level: float, naive: bool, compare: str | None, ax: Axes | None
) -> ForestDisplay:
    """The day-types left over are not drawn: their wide interval would squeeze the rest."""
    summary = model.summary(confidence_level)
    rows = [*model.mixtures_.index] or [*summary.index]
    tables = {"mixtures": summary.loc[rows]}
    if naive:
        tables["conventional"] = conventional(tables["mixtures"])
    if compare is not None:
        continuous = model.compare_continuous(confidence_level, models=compare)
        tables[_LEGENDS[compare]] = continuous.droplevel("model").loc["mean"].loc[rows]
    labels = {row: f"{row}: {summary.conditions[row]}" for row in rows}
    display = ForestDisplay(tables, reference=summary.relative_to.iloc[0], labels=labels)
    display._worded_as(model).plot(ax)
    display.ax_.set_title(_intervals(confidence_level), loc="right", fontsize=9, pad=22)
    return display


def cities_forest(
    model: Any, mixture: Any, confidence_level: float, ax: Axes | None
) -> ForestDisplay:
    summary = model.summary(confidence_level)
    if mixture not in summary.index.tolist():
        raise SkepiError(f"There is no mixture {mixture!r}. Choose from {summary.index.tolist()}.")
    cities = model.city_ratios(confidence_level).xs(mixture)
    table = pd.concat([cities, summary.loc[[mixture]]], ignore_index=True)
    names = [*cities.index, "All cities, pooled"]
    labels = {row: f"{names[row]} ({days:,} days)" for row, days in table.days.items()}
    display = ForestDisplay(table, labels=labels)._worded_as(model).plot(ax)
    display.ax_.axhline(len(cities) - 0.5, color="0.35", linewidth=0.8)
    spread = model.heterogeneity().loc[mixture]
    conditions = Wording(model.cuts_).conditions(summary.conditions[mixture])
    lines = [wrap(f"Mixture {mixture}: {conditions}", 70)]
    if spread.cities > 1:
        lines += [f"Q = {spread.q:.1f}, I² = {spread.i_squared:.0%}, p = {spread.p_value:.2g}"]
    title = "\n".join([*lines, _intervals(confidence_level)])
    display.ax_.set_title(literal(title), loc="left", fontsize=9)
    return display


def _intervals(confidence_level: float) -> str:
    return f"{100 * confidence_level:g}% intervals that allow for the search"
