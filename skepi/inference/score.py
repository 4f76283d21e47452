"""The held-out score."""

from collections.abc import Iterable

from skepi._arrays import Floats, Matrix
from skepi.exceptions import SkepiError, TooFewDaysError
from skepi.families import Family
from skepi.solver.layout import fit_design


def held_out_score(cities: Iterable[tuple[Family, Matrix, Floats]]) -> float:
    """The share of the adjustment-only deviance that a fixed exposure effect removes.

    Each city comes as its outcome, its confounders and its rows' effects.
    """
    n_rows, df, rounding, without, with_effect = 0, 0, 0.0, 0.0, 0.0
    for family, confounders, effects in cities:
        alone = fit_design(family, confounders)
        n_rows, df = n_rows + len(family.y), df + max(alone.df_residual, 0)
        rounding += 1e-12 * family.predictor_scale**2 * family.null.weights.sum()
        without += alone.deviance
        with_effect += fit_design(family.shifted(effects), confounders).deviance
    if df < 1:
        raise TooFewDaysError(
            f"The adjustment leaves no degrees of freedom on these {n_rows} rows, so they "
            "cannot be scored. Use larger folds that keep strata whole, such as GroupKFold by year."
        )
    if without <= rounding:
        raise SkepiError(
            "The adjustment alone fits these rows exactly, so there is nothing left to score. "
            "Check that y varies and that no confounder is made from it."
        )
    return 1 - with_effect / without
