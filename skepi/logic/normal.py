"""Least squares, in the form of a Poisson fit with every mean at 1, whose inference it shares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skepi._arrays import Floats, Ints
from skepi.data.labels import match_labels
from skepi.data.study import Study
from skepi.exceptions import SkepiError, TooFewDaysError
from skepi.families.poisson import Counts
from skepi.inference.model import AdjustedFit
from skepi.inference.serial import NoiseModel
from skepi.solver.fit import PoissonFit, fit_poisson

_EXACT = 1e-24  # a sum of squares this far below that of the outcome is rounding error


@dataclass(frozen=True)
class LeastSquares(PoissonFit):
    """``counts`` holds only the strata; the deviance is the residual sum of squares."""

    y: Floats

    @classmethod
    def of(cls, y: Floats, ones: Counts, design: Floats) -> "LeastSquares":
        flat = fit_poisson(ones, design)
        centred = ones.centre(y[:, None], flat.means)[:, 0]
        weights = flat.information.solve(flat.information.score(centred))
        return cls(ones, weights, flat.means, flat.information, True, flat.basis, y)

    @cached_property
    def residuals(self) -> Floats:
        return self.residualise(self.y[:, None])[:, 0]

    @property
    def deviance(self) -> float:
        return float(self.residuals @ self.residuals)

    @property
    def exact(self) -> bool:
        return self.deviance <= _EXACT * float(self.y @ self.y)


def less_offset(study: Study) -> Floats:
    offset = study.offset
    return study.y if offset is None else study.y - offset


def ones_of(study: Study) -> Counts:
    """A count of 1 for each row, in its stratum, once the rows are known to be comparable."""
    strata = study.strata
    ones = Counts.of(np.ones(len(study.y)), None if strata is None else strata.codes)
    if ones.df < 1:
        raise TooFewDaysError(
            "Every stratum has just 1 sample, so no rows can be compared. Use more rows or wider "
            "strata."
        )
    if np.ptp(study.y) == 0:
        raise TooFewDaysError(
            f"y is {study.y[0]:g} on every usable row, so there is nothing to explain."
        )
    return ones


def explained_share(study: Study, effect: Floats) -> float:
    """The share of the adjustment-only sum of squares that a fixed effect removes."""
    y = less_offset(study)
    alone = LeastSquares.of(y, ones_of(study), study.dense_confounders)
    if alone.df_residual < 1 or alone.exact:
        raise SkepiError(
            f"The adjustment alone fits these {len(y)} rows exactly, so there is nothing left to "
            "score. Use larger folds, and check that no confounder is made from y."
        )
    return 1 - float((alone.residualise((y - effect)[:, None]) ** 2).sum()) / alone.deviance


@dataclass(frozen=True)
class NormalFit(AdjustedFit):
    """``E y = offset + stratum + confounders + effects``. Its "log ratios" are differences."""

    fit: LeastSquares

    @classmethod
    def of(
        cls, study: Study, counts: Counts, columns: Floats, dispersion: float | None
    ) -> "NormalFit":
        design = np.hstack([study.dense_confounders, columns])
        return cls(columns, LeastSquares.of(less_offset(study), counts, design), dispersion, study)

    def alone(self) -> LeastSquares:
        return LeastSquares.of(self.fit.y, self.fit.counts, self.study.dense_confounders)

    @cached_property
    def noise(self) -> NoiseModel:
        if self.fit.exact:
            raise SkepiError(
                "The model fits y exactly, so its noise cannot be estimated. Check that no "
                "exposure or confounder is made from y."
            )
        return self._estimate_noise()

    def expected(self, study: Study, columns: Floats) -> Floats:
        known = self.study.strata
        strata: Ints = np.zeros(len(columns), dtype=np.intp)
        if known is not None and study.strata is not None:
            strata = match_labels(study.strata, known.categories, "stratum")
        return self._predictor(study, columns) + self._intercepts[strata]

    @cached_property
    def _intercepts(self) -> Floats:
        left = self.study.y - self._predictor(self.study, self.columns)
        return np.bincount(self.fit.counts.strata, left) * self.fit.counts.inverse_totals
