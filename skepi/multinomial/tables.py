"""Tables of a fitted stick-breaking model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Floats, Ints
from skepi.data.columns import distinct_rows
from skepi.formula.specification import Specification
from skepi.inference.chains import credible
from skepi.inference.steps import steps_of
from skepi.multinomial.labels import join_labels
from skepi.multinomial.model import StickModel
from skepi.multinomial.samplers import draw_classes

_MOST_DRAWS = 400


def _steps(model: StickModel, per: Any) -> Floats:
    terms = model.terms
    return steps_of(per, terms.exposures, terms.spreads[: terms.n_exposures])


def coefficients(model: StickModel, per: Any, alpha: float) -> pd.DataFrame:
    terms, order = model.terms, [model.outcome.classes.order[k] for k in model.outcome.sticks]
    steps = terms.by_term(np.append(_steps(model, per), np.ones(len(terms.kept))))
    draws, tables = terms.in_units(model.draws()) * steps, {}
    for k, stick in enumerate(order[:-1]):
        columns = {
            "per": steps,
            **credible(draws[:, k], alpha, "coef"),
            "sd": draws[:, k].std(axis=0),
        }
        columns["probability_above_0"] = (draws[:, k] > 0).mean(axis=0)
        table = pd.DataFrame(columns, pd.Index(terms.names, name="term"))
        tables[stick] = table.assign(relative_to=" or ".join(map(str, order[k + 1 :])))
    return pd.concat(tables, names=["stick"])


def probability_changes(
    model: StickModel, specification: Specification, per: Any, alpha: float
) -> pd.DataFrame:
    """Through the adjustment, so that its terms move with an exposure that they use."""
    frame, index = model.study.frame, pd.Index(model.outcome.classes.order, name="class")
    before, tables = model.average_probabilities(model.design, _MOST_DRAWS), {}
    for name, rise in zip(model.terms.exposures, _steps(model, per), strict=True):
        raised = {
            v: replace(values, calendar=values.calendar + rise) if v.history else values + rise
            for v, values in frame.readings.items()
            if (v.source, v.name) == ("X", name) and (v.history or values.dtype.kind == "f")
        }
        study = specification.apply(replace(frame, readings=frame.readings | raised))
        design = model.design_of(study)
        changes = (model.average_probabilities(design, _MOST_DRAWS) - before).T
        columns = {
            "per": rise,
            "probability": before.mean(axis=1),
            **credible(changes, alpha, "change"),
        }
        tables[name] = pd.DataFrame(columns, index)
    return pd.concat(tables, names=["exposure"])


def missingness(model: StickModel) -> pd.DataFrame:
    patterns, positions = distinct_rows(model.outcome.allowed.T)
    rows = np.bincount(positions)
    index = pd.Index(join_labels(patterns, model.outcome.classes.order), name="label")
    columns = {"n_classes": patterns.sum(axis=1), "n": rows, "share": rows / rows.sum()}
    return pd.DataFrame(columns, index)[::-1].sort_values("n_classes", kind="stable")


def predictive_check(model: StickModel, alpha: float) -> pd.DataFrame:
    """The completed outcomes against fresh ones, overall and by quartile of each exposure."""
    rng, exposures = np.random.default_rng(model.settings.seed), model.study.exposures
    groups = {"all rows": np.zeros(len(exposures), dtype=np.intp)}
    for name, values in zip(model.terms.exposures, exposures.T, strict=True):
        groups[name] = 1 + np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values)
    n_classes = len(model.outcome.sticks)
    cells = [group * n_classes for group in groups.values()]

    def count(classes: Ints) -> Ints:
        return np.concatenate([np.bincount(c + classes, minlength=5 * n_classes) for c in cells])

    draws = model.imputed(model.design, model.outcome.allowed, _MOST_DRAWS, rng)
    counts = [(count(completed), count(draw_classes(p, rng))) for p, completed in draws]
    seen, fresh = np.swapaxes(counts, 0, 1)
    columns = {"observed": seen.mean(axis=0), **credible(fresh, alpha, "replicated")}
    columns["p_value"] = (fresh > seen).mean(axis=0) + (fresh == seen).mean(axis=0) / 2
    levels = [groups, range(5), model.outcome.classes.order]
    table = pd.DataFrame(
        columns, pd.MultiIndex.from_product(levels, names=["by", "quartile", "class"])
    )
    return table[table.groupby(["by", "quartile"])["observed"].transform("sum") > 0]
