"""The far tails of an estimate, which are not normal if cases are rare or measurements skewed.

A search is judged four or five standard errors out. A group of 60 people with 3 cases expected
gets there by chance many times more often than the normal distribution says. So each function here
gives the z that a deviation is really worth, and a search takes the smallest.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtr, ndtri, stdtr, stdtrit

from skepi._arrays import TINY, Floats
from skepi.solver.newton import Solution

Tail: TypeAlias = Callable[[float], float]
"""From an estimate less a supposed truth, to the size of its z."""

_TILTS = np.geomspace(0.02, 60, 120)  # in standard errors


def student_to_normal(t: Floats, df: Floats) -> Floats:
    """The size of the z with the same p-value."""
    return np.where(np.isinf(df), np.abs(t), np.minimum(-ndtri(stdtr(df, -np.abs(t))), np.abs(t)))


def normal_to_student(z: Floats, df: Floats) -> Floats:
    return np.where(np.isinf(df), z, -stdtrit(df, ndtr(-z)))


def likelihood_tail(fit: Solution, direction: Floats, dispersion: float) -> Tail:
    """The root of the likelihood ratio, with the other coefficients moved as they covary."""
    steps = fit.solve(direction)
    steps /= direction @ steps
    best, slope = fit.information.predictor(np.column_stack([fit.basis_coef, steps])).T

    def z(deviation: float) -> float:
        drop = fit.fitted.log_likelihood - fit.family.at(best - deviation * slope).log_likelihood
        return float(np.sqrt(2 * max(drop, 0) / dispersion))

    return z


def resampling_tail(influence: Floats, residuals: Floats, dispersion: float) -> Tail:
    """The saddlepoint root for ``influence @ residuals``, were the residuals drawn from these."""
    se = np.sqrt(dispersion * influence @ influence) + TINY
    (rows, n_rows), (draws, n_draws) = _binned(influence, 32), _binned(residuals, 128)
    draws = (draws - n_draws @ draws / n_draws.sum()) * np.sqrt(n_draws.sum())
    tilts = np.concatenate([-_TILTS, _TILTS])
    products = tilts[:, None, None] * np.outer(rows, draws)
    cumulants = logsumexp(products, axis=2, b=n_draws / n_draws.sum()) @ n_rows
    return partial(_saddlepoint_root, tilts / se, cumulants)


def _saddlepoint_root(tilts: Floats, cumulants: Floats, deviation: float) -> float:
    return float(np.sqrt(2 * np.max(tilts * deviation - cumulants, initial=0)))


def _binned(values: Floats, n_bins: int) -> tuple[Floats, Floats]:
    """The means of bins of equal width, scaled to a sum of squares of 1, and their counts."""
    bins = ((values - values.min()) / (np.ptp(values) + TINY) * (n_bins - 1)).round().astype(int)
    counts, sums = np.bincount(bins), np.bincount(bins, values)
    means, counts = sums[counts > 0] / counts[counts > 0], counts[counts > 0]
    return means / np.sqrt(counts @ means**2 + TINY), 1.0 * counts


def widened(deviation: float, z: float, tail: Tail) -> float:
    """This deviation, or the larger one that is really worth ``z``."""
    if not (np.isfinite(deviation) and tail(deviation) < z):
        return deviation
    for factor in 2.0 ** np.arange(1, 12):
        if tail(factor * deviation) >= z:
            return deviation * brentq(lambda k: tail(k * deviation) - z, 1, factor, xtol=1e-9)
    return deviation * np.inf
