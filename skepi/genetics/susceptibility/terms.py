"""The columns of the logistic models. The first two are the exposure and its interaction."""

import numpy as np

from skepi._arrays import Bools, Floats
from skepi.genetics.susceptibility.logistic import label_variances
from skepi.preprocessing.spline import Knots

_MOST_EXPOSURE_DF, _MOST_SCORE_DF = 8, 3
_PEOPLE_PER_PRODUCT = 25


def overall_terms(exposure: Floats, confounders: Floats, crossed: bool) -> Floats:
    """A line in the exposure and no interaction. ``crossed`` adds confounder x exposure terms."""
    x, z = _centred(exposure[:, None]), _centred(confounders)
    return np.column_stack([x, np.zeros(len(x)), z, *([x * z] if crossed else [])])


def interaction_terms(
    case: Bools,
    exposure: Floats,
    confounders: Floats,
    crossed: bool,
    score: Floats,
    modifier: Floats,
) -> Floats:
    """Exposure x ``modifier``, beside everything else that such a product could stand in for.

    Where the score goes with the exposure, their product is partly the square of each, so both
    main effects are curved. Where either goes with a confounder, it is partly the other's product
    with that confounder; where both do, partly a product of confounders.
    ``modifier`` is the score or its band.

    The exposure's own coefficient is the slope of the line that best fits its curve where cases
    and controls overlap, so a tail that holds only cases cannot carry it away.
    """
    size = min(case.sum(), (~case).sum())
    design = overall_terms(exposure, confounders, crossed)
    x, m, z = design[:, :1], _centred(modifier[:, None]), _centred(confounders)
    design[:, 1] = x[:, 0] * modifier
    x_blend, m_blend = _predicted(x, z), _predicted(m, z)
    if size >= _PEOPLE_PER_PRODUCT * 2 * z.shape[1]:
        products = [x * z, m * z]
    else:
        # To first order, only the blend of confounders that predicts one factor can mimic it.
        products = [x * m_blend, m * x_blend]
    df = int(np.cbrt(size + 0.5))
    bends = _bends(exposure, min(df, _MOST_EXPOSURE_DF))
    if bends.size:
        overlap = label_variances(np.hstack([x, bends]), case)
        weighted = overlap * (x[:, 0] - np.average(x[:, 0], weights=overlap))
        bends -= x * (weighted @ bends) / (weighted @ x)
    main = [m, _centred(score[:, None]), _bends(score, min(df, _MOST_SCORE_DF))]
    return np.column_stack([design, bends, *main, *products, x_blend * m_blend])


def _bends(values: Floats, df: int) -> Floats:
    """A natural spline less its best line, or no columns if the values are too few to bend.

    Knots are at quantiles of the distinct values, since scores and detection limits make ties.
    """
    line = _centred(values[:, None])
    scaled = (line[:, 0] / (np.ptp(values) or 1)).round(9)
    distinct = np.unique(scaled)
    if (df := min(df, len(distinct) - 1)) < 2:
        return np.empty((len(values), 0))
    basis = _centred(Knots.place(distinct, df).basis(scaled))
    return np.linalg.svd(basis - _predicted(basis, line), full_matrices=False).U[:, : df - 1]


def _predicted(columns: Floats, predictors: Floats) -> Floats:
    """Least squares on centred columns, whatever the predictors' units."""
    norms = np.linalg.norm(predictors, axis=0)
    scaled = predictors / np.where(norms, norms, 1)
    return np.asarray(scaled @ np.linalg.lstsq(scaled, columns, rcond=1e-9)[0])


def _centred(columns: Floats) -> Floats:
    """Exactly 0 where constant, so that rounding is not taken for variation."""
    return np.asarray((columns - columns.mean(axis=0)) * (np.ptp(columns, axis=0) > 0))
