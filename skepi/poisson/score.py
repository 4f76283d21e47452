"""The held-out score."""

from skepi._arrays import Floats
from skepi.exceptions import SkepiError
from skepi.poisson.counts import Counts
from skepi.poisson.fit import fit_poisson


def held_out_score(counts: Counts, confounders: Floats, log_rate_ratio: Floats) -> float:
    """The share of the adjustment-only deviance that a fixed exposure effect removes."""
    alone = fit_poisson(counts, confounders)
    if alone.df_residual < 1:
        raise SkepiError(
            f"The adjustment leaves no degrees of freedom on these {len(counts.y)} rows, so they "
            "cannot be scored. Use larger folds that keep strata whole, such as GroupKFold by year."
        )
    with_effect = Counts.of(counts.y, counts.strata, counts.offset + log_rate_ratio)
    deviance = fit_poisson(with_effect, confounders).deviance
    if alone.deviance <= 1e-12 * counts.totals.sum():
        raise SkepiError(
            "The adjustment alone fits these rows exactly, so there is nothing left to score. "
            "Check that the counts vary and that no confounder is made from them."
        )
    return 1 - deviance / alone.deviance
