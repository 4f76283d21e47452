"""What a reviewer asks of a model: its rows, its residuals and its burden."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz

from skepi._arrays import Floats
from skepi.exceptions import SkepiError
from skepi.inference.effects import Effects
from skepi.inference.model import AdjustedFit, ColumnsFit
from skepi.inference.selection import SearchCorrection


def describe_fit(model: AdjustedFit) -> pd.Series:
    frame, fit, family = model.study.frame, model.fit, model.family
    rows, compared = family.rows, (family.strata.sizes > 1) & family.informative
    idle = {"events": " or without events", "cases": " or alike in outcome"}.get(
        str(family.events), ""
    )
    facts: dict[str, object] = {
        f"{rows} given": frame.n_given,
        **{f"{rows} dropped, {cause}": count for cause, count in frame.dropped.items()},
        f"{rows} used": len(frame.rows),
        f"{rows} alone{idle} in their stratum": int((~compared[family.strata.codes]).sum()),
        **({family.events: float(family.y.sum())} if family.events else {}),
        "strata": family.strata.count,
        "coefficients": fit.rank,
        "residual degrees of freedom": fit.df_residual,
        "deviance": fit.deviance,
        "dispersion": model.dispersion,
    }
    if model.study.serial:
        facts["lag-1 residual autocorrelation"] = float(autocorrelations(model, 1)[0][0])
    if model.study.clusters is not None:
        facts["clusters"] = len(np.unique(model.study.clusters.codes))
    facts["converged"] = bool(fit.converged)
    return pd.Series(facts, dtype=object)


def autocorrelations(model: AdjustedFit, max_lag: int) -> tuple[Floats, Floats]:
    """The residuals' correlation at lags from 1, and the number of pairs behind each."""
    informative = model.fit.weights > 0
    times, slots = np.unique(model.calendar.times[informative].round(), return_inverse=True)
    residuals = np.bincount(slots, model.fit.residuals[informative]) / np.sqrt(np.bincount(slots))
    residuals -= residuals.mean()
    later = times + np.arange(1, max_lag + 1)[:, None]
    found = np.minimum(np.searchsorted(times, later), len(times) - 1)
    paired = times[found] == later
    n_pairs = np.where(paired.any(axis=1), paired.sum(axis=1), np.nan)
    with np.errstate(invalid="ignore"):  # an exact fit has no residuals to correlate
        return (residuals[found] * paired) @ residuals / n_pairs / np.mean(residuals**2), n_pairs


def residual_autocorrelation(model: AdjustedFit, max_lag: int) -> pd.DataFrame:
    if not model.study.serial:
        raise SkepiError(
            "The rows were not taken as a series, so they have no order. If they are days, name "
            "their dates with date=, or pass dependence='serial'."
        )
    most = min(len(model.study.y) // 2, 400)
    if max_lag > most:
        raise SkepiError(f"max_lag can be at most {most} here, not {max_lag}.")
    correlations, n_pairs = autocorrelations(model, max_lag)
    matrix = toeplitz(np.append(1, correlations))
    partial = [np.linalg.solve(matrix[:k, :k], correlations[:k])[-1] for k in range(1, max_lag + 1)]
    return pd.DataFrame(
        {"autocorrelation": correlations, "partial": partial, "bound": 1.96 / np.sqrt(n_pairs)},
        index=pd.RangeIndex(1, max_lag + 1, name="lag"),
    )


def attributable(
    model: ColumnsFit,
    excess: Floats,
    confidence_level: float,
    search: SearchCorrection | None = None,
    n_listed: int | None = None,
) -> pd.DataFrame:
    """The events due to each column of ``excess`` over the reference, and then to all of them.

    A day's share is ``1 - 1 / rate ratio``. The interval comes from the delta method on the log of
    observed over counterfactual events, which for a 0/1 column is its coefficient exactly.
    Only the first ``n_listed`` columns get a row of their own.
    """
    width = excess.shape[1]
    parts = [
        _burden(model, excess * chosen) for chosen in [*np.eye(width)[:n_listed], np.ones(width)]
    ]
    events, log_ratio, se, df = np.transpose(parts)
    limits = Effects("rate_ratio", log_ratio, se, se, df=df).limits(confidence_level, search)
    counts = -events * np.expm1(-np.vstack([log_ratio, limits]))
    return counts_and_fractions(counts, _events(model).sum())


def counts_and_fractions(counts: Iterable[Floats], total: float) -> pd.DataFrame:
    """The table of attributable events, from their estimates, lower limits and upper limits."""
    figures = dict(zip(["", "_lower", "_upper"], counts, strict=True))
    return pd.DataFrame(
        {f"count{end}": values for end, values in figures.items()}
        | {f"fraction{end}": values / total for end, values in figures.items()}
    )


def _burden(model: ColumnsFit, excess: Floats) -> tuple[float, float, float, float]:
    """The events on exposed days, the log of their ratio to those spared, its error and its df."""
    exposed = excess.any(axis=1)
    columns, y = excess[exposed], _events(model)[exposed]
    if not y.any() or not np.isfinite(model.of_columns.estimates(columns)).all():
        return y.sum(), np.nan if exposed.any() else 0, 0, np.inf
    shares = -np.expm1(-columns @ model.coef)
    spared = y * (1 - shares)
    weights = model.of_columns.influence((spared @ columns / spared.sum())[None])
    if not np.isin(columns, (0, 1)).all():
        # Days on both sides of the reference cancel in the slope, but not in the counts' noise.
        noise = np.zeros_like(weights)
        noise[exposed, 0] = np.sqrt(model.fit.weights[exposed]) * shares / spared.sum()
        weights = np.hstack([weights, weights + noise])
    se, df = np.sqrt(model.noise.variances(weights).max()), model.noise.degrees_of_freedom(weights)
    return y.sum(), np.log(y.sum() / spared.sum()), se, df.min()


def _events(model: ColumnsFit) -> Floats:
    return model.family.y * model.family.sample_weight
