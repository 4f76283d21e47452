"""A heat search over several groups: its metrics in percentiles, and each group's season."""

from dataclasses import replace

import numpy as np
import pandas as pd

from skepi._arrays import Dates, Floats
from skepi.data.cities import city_positions
from skepi.data.frame import ModelFrame
from skepi.data.labels import rows_by_label
from skepi.data.percentiles import Percentiles, Reference, Source, as_levels
from skepi.data.table import Table
from skepi.exceptions import SkepiError
from skepi.formula.specification import Specification
from skepi.logic.climate import checked_climates
from skepi.logic.heat.candidates import Candidate
from skepi.logic.heat.plan import Plan
from skepi.logic.search.exact import MOST_INDICATORS


def in_percentiles(
    plan: Plan, names: list[str], table: Table, by: str, quantiles: Floats, reference: Reference
) -> tuple[Plan, Percentiles]:
    """The metrics named become ``<metric>_percentile``, with the percentiles of their lag 0."""
    columns: dict[str, Source] = {}
    metrics, covariates, curves = {}, {}, {}
    for metric, lags in plan.metrics.items():
        new, own = metric, lags
        if metric in names:
            new = f"{metric}_percentile"
            own = [f"{new}_lag{k}" for k in range(len(lags))]
            columns |= {name: Source(lag, lags[0]) for name, lag in zip(own, lags, strict=True)}
            for level in as_levels(quantiles).tolist():
                linear = {f"{lag} about {level}": Source(lag, lags[0], level) for lag in lags}
                columns, curves[new, level] = columns | linear, [*linear]
        metrics[new], covariates[new] = own, plan.covariates[metric]
    percentiles = Percentiles.of(table, by, quantiles, columns, reference)
    return replace(plan, metrics=metrics, covariates=covariates, curve_columns=curves), percentiles


def refuse_annealing(candidates: list[Candidate]) -> None:
    if any(c.fixed is None and len(c.indicators) > MOST_INDICATORS for c in candidates):
        raise SkepiError(
            f"With by=, a rule is searched for among {MOST_INDICATORS} conditions at most. Lower "
            f"max_lag to {MOST_INDICATORS - 1} and leave combine off, or give the rule."
        )


def refuse_cold_seasons(
    table: Table, plan: Plan, specification: Specification, frame: ModelFrame, dates: Dates | None
) -> None:
    """Group by group, since one may lie in the other hemisphere."""
    assert specification.by is not None
    all_rows = rows_by_label(table.labels(specification.by))
    values = pd.DataFrame({lags[0]: table.numbers(lags[0]) for lags in plan.metrics.values()})
    for group, positions in city_positions(frame, specification.by).items():
        rows = all_rows[group]
        modelled = np.searchsorted(rows, frame.rows[positions])
        own = Table(values.iloc[rows]), plan.metrics, None, None if dates is None else dates[rows]
        try:
            checked_climates(*own, modelled, specification.months)
        except SkepiError as error:
            raise SkepiError(f"In group {group!r}: {error}") from error
