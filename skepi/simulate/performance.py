"""How well each estimator did in a simulation study, with the Monte Carlo error of each measure."""

import numpy as np
import pandas as pd

from skepi._parameters import check_number
from skepi.exceptions import SkepiError

_NOT_AVERAGED = {
    "repetition",
    "estimate",
    "truth",
    "lower",
    "upper",
    "p_value",
    "error",
    "warnings",
}


def summarize_study(
    results: pd.DataFrame, *, by: list[str] | None = None, alpha: float = 0.05
) -> pd.DataFrame:
    """The ``value`` and Monte Carlo ``standard_error`` of each measure that the results allow.

    ``estimate`` and ``truth`` give ``bias`` and ``rmse``. ``lower`` and ``upper`` give ``width``
    and, with ``truth``, ``coverage``. ``p_value`` gives ``power``, which is the rate of false
    findings where there is no effect. Any other numeric column, such as ``sensitivity`` or
    ``specificity``, is averaged. ``failed`` is the share of fits that failed.

    A repetition's estimands are averaged first, since they are not independent. ``repetitions``
    counts those that gave the measure.

    Parameters
    ----------
    results : DataFrame
        From ``run_study``.
    by : list of str, optional
        More columns to group by, besides scenario and estimator, such as ``["estimand"]``.
    alpha : float
        The level for ``power``.

    Examples
    --------
    >>> results = pd.DataFrame({"scenario": "a", "estimator": "b", "repetition": [0, 1]})
    >>> results = results.assign(estimate=[1.0, 2.0], truth=1.0, error="")
    >>> summarize_study(results).loc["a", "b", "bias"].tolist()
    [0.5, 0.5, 2.0]
    """
    groups = ["scenario", "estimator", *(by or [])]
    if absent := [name for name in (*groups, "repetition", "error") if name not in results]:
        raise SkepiError(f"The results lack the columns {absent}. Pass the table of run_study.")
    measures = _measures(results, groups, check_number("alpha", alpha, 0, 1))
    each = measures.groupby(
        [results[name] for name in (*groups, "repetition")], sort=False, dropna=False
    ).mean()
    means = each.groupby(level=groups, sort=False, dropna=False)
    value, error = means.mean(), means.sem()
    if "rmse" in value:
        value["rmse"] = np.sqrt(value["rmse"])
        error["rmse"] /= 2 * value["rmse"]
    columns = {"value": value, "standard_error": error, "repetitions": means.count()}
    stacked = {
        k: table.rename_axis(columns="measure").stack(future_stack=True)
        for k, table in columns.items()
    }
    return pd.DataFrame(stacked).query("repetitions > 0").sort_index()


def _measures(results: pd.DataFrame, groups: list[str], alpha: float) -> pd.DataFrame:
    """For each row. What cannot be told, as from a missing limit, is NaN and not a miss."""
    others = results.drop(columns=[*groups, *_NOT_AVERAGED, "estimand"], errors="ignore")
    flags = [name for name in others if pd.api.types.infer_dtype(others[name]) == "boolean"]
    measures = others.astype(dict.fromkeys(flags, float)).select_dtypes("number").astype(float)
    known = results.reindex(columns=["estimate", "truth", "lower", "upper", "p_value"]).astype(
        float
    )
    error, width = known.estimate - known.truth, known.upper - known.lower
    covered = known.truth.between(known.lower, known.upper)
    derived = {
        "bias": error,
        "rmse": error**2,
        "width": width,
        "coverage": covered.astype(float).where((width + known.truth).notna()),
        "power": (known.p_value < alpha).astype(float).where(known.p_value.notna()),
        "failed": (results["error"].fillna("") != "").astype(float),
    }
    return measures.assign(**{k: values for k, values in derived.items() if values.notna().any()})
