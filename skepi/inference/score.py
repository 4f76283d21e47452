"""The held-out score."""

from collections.abc import Iterable

from skepi._arrays import Floats, Matrix
from skepi.exceptions import SkepiError, TooFewDaysError
from skepi.families.poisson import Counts
from skepi.solver.blocks import fit_in_blocks


def held_out_score(cities: Iterable[tuple[Counts, Matrix, Floats]]) -> float:
    """The share of the adjustment-only deviance that a fixed exposure effect removes.

    Each city comes as its counts, its confounders and its days' log rate ratios.
    """
    n_rows, df, events, without, with_effect = 0, 0, 0.0, 0.0, 0.0
    for counts, confounders, log_rate_ratio in cities:
        alone = fit_in_blocks(counts, confounders)
        shifted = Counts.of(counts.y, counts.strata, counts.offset + log_rate_ratio)
        n_rows, df = n_rows + len(counts.y), df + max(alone.df_residual, 0)
        events, without = events + counts.totals.sum(), without + alone.deviance
        with_effect += fit_in_blocks(shifted, confounders).deviance
    if df < 1:
        raise TooFewDaysError(
            f"The adjustment leaves no degrees of freedom on these {n_rows} rows, so they "
            "cannot be scored. Use larger folds that keep strata whole, such as GroupKFold by year."
        )
    if without <= 1e-12 * events:
        raise SkepiError(
            "The adjustment alone fits these rows exactly, so there is nothing left to score. "
            "Check that the counts vary and that no confounder is made from them."
        )
    return 1 - with_effect / without
