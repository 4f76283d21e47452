"""How well each estimator did in a simulation study, with the Monte Carlo error of each measure."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skepi._arrays import Bools
from skepi._parameters import check_number
from skepi.exceptions import SkepiError, check_memory, listed
from skepi.simulate.repetition import NOTES

_LIMITS = ["lower", "upper", "p_value"]
_INGREDIENTS = ["truth", *_LIMITS, *(f"naive_{name}" for name in _LIMITS), "found", "present"]
_PAIR = ["scenario", "estimator"]


def summarize_study(
    results: pd.DataFrame,
    *,
    estimate: str = "estimate",
    by: str | Sequence[str] = (),
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The ``value`` and Monte Carlo ``standard_error`` of each measure that the results allow.

    - The estimate and ``truth`` give ``bias`` and ``rmse``.
    - ``lower`` and ``upper`` give ``width`` and, with ``truth``, ``coverage``.
    - ``p_value`` gives ``power``, which is the rate of false findings where there is no effect.
    - The same three with ``naive_`` before them give ``naive_width`` and so on.
    - ``found`` and ``present``, both true or false, give ``sensitivity`` and ``specificity``.
    - Any other number, or true or false, is averaged under its own name.
    - ``failed`` and ``warned`` are the shares of fits that did so.
    - ``no_result`` is the share that failed, or lack an estimate, limit, p-value or ``found`` that
      the estimator gives at other times.

    What has no result counts as not rejecting and as not found. The other measures are over the
    results that there are. With ``by="estimand"``, a repetition that lacks an estimand's row has no
    result for it.

    A repetition's estimands are averaged first, since they are not independent. ``repetitions``
    counts those that gave the measure.

    Parameters
    ----------
    results : DataFrame
        From ``run_study``.
    estimate : str
        The column of estimates, such as ``"rate_ratio"`` where the rows are from a ``summary()``.
    by : str or list of str
        More columns to group by, besides scenario and estimator, such as ``"estimand"``.
    alpha : float
        The level for ``power``.

    Returns
    -------
    DataFrame
        Indexed by scenario, estimator, ``by`` and ``measure``, in the study's order.

    Examples
    --------
    >>> results = pd.DataFrame({"scenario": "a", "estimator": "b", "repetition": [0, 1]})
    >>> results = results.assign(estimate=[1.0, 2.0], truth=1.0)
    >>> summarize_study(results).loc["a", "b", "bias"].tolist()
    [0.5, 0.5, 2.0]
    """
    by = [by] if isinstance(by, str) else list(by)
    groups = [*_PAIR, *by]
    needed = [*groups, "repetition", *[estimate] * (estimate != "estimate")]
    if absent := [name for name in needed if name not in results]:
        raise SkepiError(f"The results lack {listed(absent)}. They have {listed(results, 20)}.")
    results = _with_absent_rows(results.reset_index(drop=True), by)
    own = _numbers(
        results.drop(columns=[*needed, estimate, *_INGREDIENTS, "estimand"], errors="ignore")
    )
    derived = _derived(results, own, by, estimate, check_number("alpha", alpha, 0, 1))
    if twice := [name for name in derived if name in own]:
        raise SkepiError(
            f"The results have their own {listed(twice)}, which the summary would also "
            "work out. Rename that column."
        )
    keys = [results[name] for name in (*groups, "repetition")]
    each = (
        pd.concat([derived, own], axis=1)
        .groupby(keys, sort=False, dropna=False, observed=True)
        .mean()
    )
    means = each.groupby(level=groups, sort=False, dropna=False, observed=True)
    value, error = means.mean(), means.sem()
    if "rmse" in derived:
        value["rmse"] = np.sqrt(value["rmse"])
        error["rmse"] /= 2 * value["rmse"].replace(0, 1)
    columns = {"value": value, "standard_error": error, "repetitions": means.count()}
    table = pd.DataFrame(
        {k: v.rename_axis(columns="measure").stack(future_stack=True) for k, v in columns.items()}
    )
    return table.iloc[np.lexsort(table.index.codes[::-1])].query("repetitions > 0")


def _numbers(table: pd.DataFrame) -> pd.DataFrame:
    """A failed fit leaves gaps, which turn a column of true and false into objects."""
    flags = [name for name in table if pd.api.types.infer_dtype(table[name]) == "boolean"]
    return table.astype(dict.fromkeys(flags, float)).select_dtypes("number").astype(float)


def _with_absent_rows(results: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Give every fit a row for each label in ``by`` that other repetitions have.

    A column with one value in each fit, such as a tree's size, divides the fits and is no label.
    """
    fits = results.groupby([*_PAIR, "repetition"], observed=True)
    labels = [name for name in by if name == "estimand" or fits[name].nunique().max() > 1]
    if not labels:
        return results
    shared = [*_PAIR, *(name for name in by if name not in labels)]
    fit, notes = [*shared, "repetition"], list(results.columns.intersection(NOTES))
    blank = results.drop(columns=[*fit, *notes]).isna().all(axis=1)
    seen = results.loc[~blank, [*shared, *labels]].drop_duplicates()
    check_memory(
        len(seen) * results.repetition.nunique(),
        results.shape[1] + 30,
        "A row for every label in every repetition",
        f"Leave {listed(labels)} out of by, or summarize one scenario at a time.",
    )
    wanted = results.drop_duplicates(fit)[[*fit, *notes]].merge(seen, on=shared)
    absent = wanted[~_among(wanted, results, [*fit, *labels])]
    replaced = blank & _among(results, seen, shared)
    return pd.concat([results[~replaced], absent], ignore_index=True)


def _among(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> Bools:
    matched = rows[columns].merge(others[columns].drop_duplicates(), how="left", indicator=True)
    return np.asarray(matched["_merge"] == "both")


def _anywhere(flags: pd.DataFrame, results: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Whether each flag holds on any row that shares these columns."""
    keys = [results[name] for name in columns if name in results]
    return flags.groupby(keys, dropna=False, observed=True).transform("any")


def _lacking(
    figures: pd.DataFrame, failed: pd.Series, results: pd.DataFrame, by: list[str]
) -> pd.DataFrame:
    """The gaps where a figure was due, unlike a referent's p-value, which is never given."""
    given, worked = figures.notna(), figures.assign(**dict.fromkeys(figures, ~failed))
    kind = ["estimator", *by]
    of_estimator = _anywhere(given, results, kind) | ~_anywhere(worked, results, kind)
    none_in_fit = ~_anywhere(given, results, [*kind, "scenario", "repetition"])
    due = _anywhere(given, results, [*kind, "estimand"]) | (of_estimator & none_in_fit)
    return due & ~given & given.any()


def _derived(
    results: pd.DataFrame, own: pd.DataFrame, by: list[str], estimate: str, alpha: float
) -> pd.DataFrame:
    """For each row. What cannot be told, as coverage without a limit, is NaN and not a miss."""
    given = results.reindex(columns=[estimate, *_INGREDIENTS])
    known = _numbers(given)
    if text := [name for name in given if name not in known]:
        raise SkepiError(f"{listed(text)} must hold numbers, or true and false, in the results.")
    notes = results.reindex(columns=NOTES).astype("string").fillna("").ne("").astype(bool)
    figures = known.drop(columns=["truth", "present"])
    lacking = _lacking(figures, notes["error"], results, by)
    error = known[estimate] - known.truth
    measures = {"bias": error, "rmse": error**2}
    for kind in "", "naive_":
        lower, upper, p_value = (known[kind + name] for name in _LIMITS)
        told = lower.notna() & upper.notna() & known.truth.notna()
        measures |= {
            f"{kind}coverage": known.truth.between(lower, upper).where(told),
            f"{kind}width": upper - lower,
            f"{kind}power": (p_value < alpha).where(p_value.notna() | lacking[kind + "p_value"]),
        }
    # A fit that does not say what was present has missed whatever its scenario has.
    truths = pd.DataFrame({"present": known.present == 1, "absent": known.present == 0})
    untold = lacking.found & known.present.isna()
    truths = truths.mask(untold, _anywhere(truths, results, ["scenario", *by]), axis=0)
    found = known.found.mask(lacking.found, 0)
    main = [estimate, *_LIMITS, "found"]
    main = main if known[main].notna().any(axis=None) else list(figures)
    numbers = pd.concat([figures, own], axis=1).notna().any(axis=1).to_frame("any")
    empty = ~_anywhere(numbers, results, [*_PAIR, *by, "repetition"])["any"] & numbers["any"].any()
    measures |= {
        "sensitivity": found.where(truths.present),
        "specificity": 1 - found.where(truths.absent),
        "no_result": notes["error"] | lacking[main].any(axis=1) | empty,
        "failed": notes["error"],
        "warned": notes["warnings"],
    }
    return pd.DataFrame(measures).astype(float).dropna(axis=1, how="all")
