"""One table across several adjustments, or across several outcomes."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skepi._parameters import error_rate
from skepi.base import EffectModel
from skepi.data.inputs import required, tables_of
from skepi.data.table import Table
from skepi.exceptions import SkepiError
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.glm.regressor import AdjustedPoissonRegressor
from skepi.inference.diagnostics import autocorrelations


def compare_adjustments(
    adjustments: Mapping[str, Adjustment] | Sequence[Adjustment],
    X: Any,
    y: Any,
    *,
    exposures: Any,
    date: str | None = None,
    per: Any = 1,
    confidence_level: float = 0.95,
) -> pd.DataFrame:
    """How well each adjustment fits, and the exposures' log-linear estimates under it.

    All are fitted on the days that all of them can use. The information criteria count strata as
    parameters and share one dispersion, that of the model with the most; smaller is better. Unlike
    ``score``, they can be compared across adjustments.

    Parameters
    ----------
    adjustments : dict of str to Adjustment, or list
    X, y, exposures, date
        As for ``AdjustedPoissonRegressor``.
    per, confidence_level
        As for its ``summary``.

    Returns
    -------
    DataFrame
        A row per adjustment and exposure: ``parameters``, ``qaic``, ``qbic``, ``dispersion``, the
        lag-1 residual ``autocorrelation``, and the columns of ``summary``.
    """
    named = _named(adjustments)
    tables = tables_of(Table(X), y=required(y))
    protocols = [
        Specification.of(tables, exposures, adjust, date, takes_terms=True)
        for adjust in named.values()
    ]
    variables = [v for specification in protocols for v in specification.variables(tables)]
    date = next((specification.date for specification in protocols if specification.date), None)
    common = replace(protocols[0], date=date, lag_date=date).of_series().read(tables, variables)
    common = common.usable()
    models = [
        AdjustedPoissonRegressor()._fit_frame(
            tables["X"], replace(specification, date=date), common
        )
        for specification in protocols
    ]

    n_days = len(common.rows)
    sizes = [m._model.family.strata.count + m._model.fit.rank for m in models]
    dispersion = models[int(np.argmax(sizes))].dispersion_
    rows = {}
    for name, model, size in zip(named, models, sizes, strict=True):
        summary = model.summary(confidence_level, per=per)
        criteria = {
            "parameters": size,
            "qaic": model.deviance_ / dispersion + 2 * size,
            "qbic": model.deviance_ / dispersion + np.log(n_days) * size,
            "dispersion": model.dispersion_,
            "autocorrelation": autocorrelations(model._model, 1)[0][0],
        }
        rows[name] = pd.DataFrame(criteria, index=summary.index).join(summary)
    return pd.concat(rows, names=["adjustment"])


def _named(adjustments: Any) -> dict[Any, Adjustment]:
    if isinstance(adjustments, Iterable):
        named = dict(adjustments if isinstance(adjustments, Mapping) else enumerate(adjustments))
        if named and all(isinstance(adjust, Adjustment) for adjust in named.values()):
            return named
    raise SkepiError(
        "adjustments must be a dict or a list of one or more Adjustment. For the crude model, "
        "use Adjustment()."
    )


def compare_outcomes(
    estimator: Any,
    X: Any,
    outcomes: Any,
    *,
    confidence_level: float = 0.95,
    per: Any = None,
    **fit_params: Any,
) -> pd.DataFrame:
    """Fit a model to each of several outcomes, and allow for their number.

    ``lower``, ``upper`` and ``p_value`` get Bonferroni's correction for the outcomes; the
    ``naive_`` columns do not. A model that searches does so anew for each outcome. To test one
    finding on other outcomes, use its ``confirm``.

    Parameters
    ----------
    estimator : regression, tree or logic model
        Any but ``ProfileRegressionDP``, which has no p-values to correct.
    X : DataFrame or array
    outcomes : list of str, or DataFrame
        Columns of X, or a table with a column of counts for each outcome.
    confidence_level : float
    per : optional
        For the ``summary`` of an ``AdjustedPoissonRegressor``.
    **fit_params
        ``confounders``, ``strata`` and ``offset``.
    """
    if not isinstance(estimator, EffectModel):
        raise SkepiError(
            f"compare_outcomes needs a model with p-values, which {type(estimator).__name__} "
            "is not. Fit it to each outcome in turn."
        )
    alpha, table = error_rate(confidence_level), Table(X)
    if np.ndim(outcomes) == 2:
        table = tables_of(table, outcomes=outcomes)["outcomes"]
        names = table.names
    else:
        names = table.select(outcomes)
    if not names:
        raise SkepiError("outcomes must name at least one column of counts.")
    options = {} if per is None else {"per": per}
    if options and "per" not in inspect.signature(estimator.summary).parameters:
        raise SkepiError(f"The summary of {type(estimator).__name__} has no per=. Leave it out.")
    summaries = {}
    for name in names:
        try:
            model = clone(estimator).fit(X, table.numbers(name), **fit_params)
        except SkepiError as error:
            raise SkepiError(f"With the outcome {name!r} as y: {error}") from None
        summary = model.summary(confidence_level, **options)
        wider = model.summary(1 - alpha / len(names), **options)
        p_values = (summary["p_value"] * len(names)).clip(upper=1)
        summaries[name] = summary.assign(
            lower=wider["lower"], upper=wider["upper"], p_value=p_values
        )
    return pd.concat(summaries, names=["outcome"])
