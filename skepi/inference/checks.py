"""From a study to its outcome in a family, once it is known that a fit would not mislead."""

from dataclasses import replace

import numpy as np

from skepi._arrays import Floats
from skepi.data.checks import refuse_broken_series
from skepi.data.study import Study
from skepi.exceptions import SkepiError, TooFewDaysError
from skepi.families import Family, Poisson
from skepi.solver.fit import extend_fit
from skepi.solver.layout import fit_design

_LARGEST_OFFSET = 50  # the log of all the seconds that anyone has lived is below this
_FAR_BETTER = 25  # a drop in the scaled deviance: five standard errors


def checked_outcome(study: Study, kind: type[Family]) -> Family:
    family, y = kind.of_study(study), study.y
    family.check(study)
    refuse_broken_series(study, of_counts=kind is Poisson)
    if family.df < 1:
        raise TooFewDaysError(
            f"Every stratum{' with events' * (kind is Poisson)} has just 1 sample, so no "
            f"{family.rows} can be compared. Use more rows or wider strata; in a search, use folds "
            "that keep strata whole, such as by year."
        )
    if np.ptp(y) == 0:
        raise TooFewDaysError(f"y is {y[0]:g} on every usable row, so there is nothing to explain.")
    if kind is Poisson:
        _refuse_unlogged_offset(study, family)
    return family


def _refuse_unlogged_offset(study: Study, counts: Family) -> None:
    offset = study.offset
    if offset is None:
        return
    remedy = "it must be on the log scale, as in offset='log(population)'"
    if (largest := np.abs(offset).max()) > _LARGEST_OFFSET:
        raise SkepiError(f"The offset reaches {largest:g}, but {remedy}.")
    if offset.min() > 0 and _fits_better_logged(study, counts, np.log(offset)):
        raise SkepiError(
            f"The counts are in proportion to the offset itself, and fit far better once it is "
            f"logged: {remedy}. If it is a log already, subtract its mean, which changes no ratio."
        )


def _fits_better_logged(study: Study, counts: Family, logs: Floats) -> bool:
    """The counts must follow the offset too, since a true log offset can just fit badly."""
    logged = replace(counts, offset=logs)
    crude = [own.deviance(own.null) for own in (counts, logged)]
    if crude[0] <= crude[1] * (1 + _FAR_BETTER / 2 / len(logs)):
        return False
    design = study.design_with(np.nan_to_num(study.exposures))
    given, better = fit_design(counts, design), fit_design(logged, design)
    if not given.deviance - better.deviance > _FAR_BETTER * better.dispersion:
        return False
    slope = 1 + extend_fit(better, logs[:, None]).coef[0]
    without = fit_design(replace(counts, offset=0 * logs), design)
    shown = without.deviance - better.deviance > 9 * better.dispersion
    return bool(0.4 < slope < 2 and (shown or np.ptp(np.exp(logs)) > 1))
