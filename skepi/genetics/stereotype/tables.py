"""A stereotype fit in the columns' own units, and its tables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import ndtr, ndtri

from skepi._arrays import Bools, Floats, Ints
from skepi.exceptions import ConvergenceWarning, TooFewDaysError, check_memory, listed, warn
from skepi.genetics.levels import Levels
from skepi.genetics.stereotype.fit import StereotypeFit, chance_likelihood_ratios, fit_stereotype
from skepi.inference.intervals import interval_table
from skepi.inference.steps import interquartile_ranges, steps_of
from skepi.solver.basis import orthonormal_basis

_WILD = 10  # free scores span this much only if the first and last levels are nearly alike


@dataclass(frozen=True)
class Columns:
    """The exposures and then the confounders, with the ``transform`` that whitens them."""

    names: list[str]
    whitened: Floats
    centres: Floats
    transform: Floats
    estimable: Bools
    ranges: Floats  # the exposures' interquartile ones

    @classmethod
    def of(cls, values: Floats, names: list[str], n_exposures: int) -> "Columns":
        check_memory(len(values), 4 * len(names), "The terms", "Use fewer columns.")
        centres = values.mean(axis=0)
        centred = values - centres
        basis = orthonormal_basis(centred, np.linalg.norm(values, axis=0))
        if not basis.transform.size:
            raise TooFewDaysError(
                f"{listed(names)} is constant in the {len(values)} sample(s), so nothing can tell "
                "the levels apart. Give an exposure that varies."
            )
        estimable = basis.estimable(np.eye(len(names)))
        if lost := [
            name for name, ok in zip(names[:n_exposures], estimable, strict=False) if not ok
        ]:
            warn(
                f"{listed(lost)} is constant, or fully explained by the other columns, so it has "
                "no slope of its own. Leave one out."
            )
        transform = basis.transform * np.sqrt(len(values))
        ranges = interquartile_ranges(values[:, :n_exposures])
        return cls(names, centred @ transform, centres, transform, estimable, ranges)

    def fit(self, ranks: Ints, ordered: bool) -> StereotypeFit:
        """Fit, warn of what the data cannot settle, and undo the whitening."""
        fit = fit_stereotype(self.whitened, ranks, ordered)
        k, slopes = len(fit.scores), self.transform @ fit.slopes
        shift = self.centres @ slopes
        jacobian = block_diag(np.eye(2 * k), self.transform)
        jacobian[:k, k:] = -np.hstack(
            [shift * np.eye(k), np.outer(fit.scores, self.centres @ self.transform)]
        )
        if not fit.converged:
            warn(
                "The stereotype fit found no finite optimum, so it has no slopes or standard "
                "errors to report. The columns probably separate some levels completely: merge "
                "rare levels, or leave out a column.",
                ConvergenceWarning,
            )
        elif doubt := self.doubt(fit):
            warn(f"The slopes are too weak to identify the scores: {doubt}")
        return replace(
            fit,
            intercepts=fit.intercepts - shift * fit.scores,
            slopes=slopes,
            covariance=jacobian @ fit.covariance @ jacobian.T,
        )

    def by_chance(self, fit: StereotypeFit) -> Floats:
        return chance_likelihood_ratios(len(fit.scores), self.whitened.shape[1])

    def doubt(self, fit: StereotypeFit) -> str:
        """Why the scores are not identified, if they are not. Two levels have none to estimate."""
        if len(fit.scores) == 2:
            return ""
        chance = np.quantile(self.by_chance(fit), 0.95)
        if fit.likelihood_ratio < chance:
            return (
                f"their likelihood ratio is {fit.likelihood_ratio:.1f}, and chance gives up to "
                f"{chance:.1f}. Do not merge levels on this fit; add columns that predict y."
            )
        if np.ptp(fit.scores) > _WILD:
            return "they barely tell the first level from the last. Put unlike levels at the ends."
        return ""


def rescaled(scores: Floats) -> Floats:
    return 1 + (len(scores) - 1) * scores


def near_neighbours(scores: Floats, tolerance: float) -> list[list[int]]:
    """Runs of two or more levels, each within the tolerance of the next on the scale 1 to K."""
    cuts = np.flatnonzero(np.abs(np.diff(rescaled(scores))) > tolerance) + 1
    return [run.tolist() for run in np.split(np.arange(len(scores)), cuts) if len(run) > 1]


def slope_table(fit: StereotypeFit, columns: Columns, per: Any, alpha: float) -> pd.DataFrame:
    steps = np.ones(len(columns.names))
    steps[: len(columns.ranges)] = steps_of(
        per, columns.names[: len(columns.ranges)], columns.ranges
    )
    known = np.where(columns.estimable & fit.converged, steps, np.nan)
    slopes, errors = known * fit.slopes, np.abs(known) * _errors(fit)[2]
    reach, p_values = -ndtri(alpha / 2) * errors, 2 * ndtr(-np.abs(slopes / errors))
    if len(fit.scores) > 2 and fit.likelihood_ratio > 0:
        # Scores fitted to noise flatter the slopes, so none is surer than the fit as a whole.
        chance = columns.by_chance(fit)
        floor = np.mean(chance >= fit.likelihood_ratio)
        p_values = np.maximum(p_values, floor)
        if floor > alpha:  # Scheffe's limits, which then hold zero
            critical = np.quantile(chance, 1 - alpha, method="higher")
            reach = np.maximum(reach, np.abs(slopes) * np.sqrt(critical / fit.likelihood_ratio))
    ratios = interval_table("odds_ratio", slopes, slopes + np.outer([-1, 1], reach), p_values)
    table = {"per": steps, "coef": slopes, "standard_error": errors, **ratios}
    return pd.DataFrame(table, index=pd.Index(columns.names, name="term"))


def level_table(
    fit: StereotypeFit, levels: Levels, counts: Ints, proposed: Levels, ordered: bool, alpha: float
) -> pd.DataFrame:
    intercept_errors, errors, _ = _errors(fit)
    tied = np.append(fit.tied, False) | np.append(False, fit.tied)
    errors[tied] = errors[[0, -1]] = intercept_errors[0] = np.nan
    lower, upper = _limits(fit.scores, errors, alpha)
    firsts = np.unique(levels.ranks, return_index=True)[1]
    table: dict[str, Any] = {
        "n": counts,
        "score": fit.scores,
        "standard_error": errors,
        "lower": lower.clip(0, 1) if ordered else lower,
        "upper": upper.clip(0, 1) if ordered else upper,
        "rescaled_score": rescaled(fit.scores),
        "tied": tied,
        "merge_into": [proposed.names[rank] for rank in proposed.ranks[firsts]],
        "intercept": fit.intercepts if fit.converged else np.nan,
        "intercept_standard_error": intercept_errors,
    }
    return pd.DataFrame(table, index=pd.Index(levels.names, name="level"))


def _errors(fit: StereotypeFit) -> list[Floats]:
    errors = np.sqrt(np.maximum(np.diagonal(fit.covariance), 0))
    return np.split(errors, [len(fit.scores), 2 * len(fit.scores)])


def _limits(estimates: Floats, errors: Floats, alpha: float) -> Floats:
    return np.asarray(estimates + np.outer([1, -1], ndtri(alpha / 2) * errors))
