"""A study's outcome, fitted on its adjustment and on some columns of effects."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import eigh, null_space

from skepi._arrays import TINY, Floats, Ints
from skepi.data.labels import match_labels
from skepi.data.study import Study
from skepi.exceptions import (
    ConvergenceWarning,
    SkepiError,
    TooFewDaysError,
    check_memory,
    listed,
    warn,
)
from skepi.families import Binomial, Family, Normal, Poisson
from skepi.families.binomial import MatchedSets
from skepi.inference.effects import Effects
from skepi.inference.noise import ClusteredNoise, IndependentNoise, Noise
from skepi.inference.serial import Calendar, SerialNoise
from skepi.inference.tails import Tail, likelihood_tail, resampling_tail, student_to_normal
from skepi.inference.wald import WaldTest
from skepi.solver.fit import GLMFit, extend_fit, fit_glm
from skepi.solver.layout import fit_design


@dataclass(frozen=True)
class ColumnsFit(ABC):
    """The fit of an adjustment and then ``columns``. Contrasts are on those columns alone."""

    columns: Floats
    fit: GLMFit
    fixed_dispersion: float | None

    def __post_init__(self) -> None:
        if self.family.df <= self.fit.rank or np.isnan(self.dispersion):
            raise TooFewDaysError(
                f"The {len(self.columns)} usable rows leave no degrees of freedom after the strata "
                f"and {self.fit.rank} columns. Use more rows, wider strata or fewer terms."
            )
        if not self.fit.converged:
            warn("The fit did not converge. Look for extreme values.", ConvergenceWarning)

    @property
    @abstractmethod
    def exposures(self) -> Floats: ...

    @abstractmethod
    def by_series(self) -> dict[str, Study]:
        """The study of each city, by its name as text."""

    @abstractmethod
    def alone(self) -> GLMFit:
        """The fit of the adjustment without the columns."""

    @abstractmethod
    def _estimate_noise(self) -> Noise: ...

    @property
    def family(self) -> Family:
        return self.fit.family

    @property
    def dispersion(self) -> float:
        return self.fit.dispersion if self.fixed_dispersion is None else self.fixed_dispersion

    @property
    def is_exact(self) -> bool:
        """Whether no noise is left to estimate the dispersion from."""
        rounding = 1e-16 * self.family.predictor_scale**2 * self.fit.weights.mean()
        return self.family.dispersion is None and self.fit.dispersion <= rounding

    @cached_property
    def noise(self) -> Noise:
        if self.is_exact:
            raise SkepiError(
                "The model fits y exactly, so its noise cannot be estimated. Check that no "
                "exposure or confounder is made from y."
            )
        return self._estimate_noise()

    @property
    def coef(self) -> Floats:
        """Always finite, and so right for fitted values but not for reporting."""
        return self.of_columns.coef

    @property
    def finite_coef(self) -> Floats:
        """With zero for a runaway estimate, whose size is only where the fit happened to stop."""
        return np.where(np.isinf(self.of_columns.estimates(np.eye(len(self.coef)))), 0, self.coef)

    @cached_property
    def of_columns(self) -> GLMFit:
        """The same fit, whose ``coef`` leave out the confounders'."""
        return GLMFit.of(self.fit, self.fit.basis.of_last(self.columns.shape[1]))

    def effects(self, contrasts: Floats, *, of_confounders: bool = False) -> Effects:
        """With ``of_confounders``, the contrasts begin with the confounders' columns."""
        fit, noise = self.fit if of_confounders else self.of_columns, self.noise
        estimates, directions = _determined(fit, contrasts), fit.directions(contrasts)
        steps = fit.solve(directions)
        variances = naive = noise.dispersion * np.abs((directions * steps).sum(axis=0))
        df = np.full(len(naive), self._df)
        if not isinstance(noise, IndependentNoise):
            influence = fit.change_in_fit(steps)
            variances = noise.variances(influence)
            df = np.minimum(noise.degrees_of_freedom(influence), df)
        known = np.where(np.isfinite(estimates), 1, np.nan)

        @cache
        def tails(j: int) -> list[Tail]:
            likelihood = likelihood_tail(fit, directions[:, j], noise.dispersion)
            return [likelihood, *self._resampled(fit.change_in_fit(steps[:, [j]])[:, 0])]

        return Effects(
            self.family.measure,
            estimates,
            known * np.sqrt(naive),
            known * np.sqrt(variances),
            self._df,
            df,
            tails if self._has_long_tails else None,
        )

    def naive_covariance(self, contrasts: Floats) -> Floats:
        directions = self.of_columns.directions(contrasts)
        return self.dispersion * directions.T @ self.fit.solve(directions)

    def covariance(self, contrasts: Floats) -> Floats:
        """Its diagonal gives the standard errors of ``effects``."""
        if isinstance(self.noise, IndependentNoise):
            shape = self.naive_covariance(contrasts)
        else:
            shape = self.noise.covariance(self.of_columns.influence(contrasts))
        scale = self.effects(contrasts).se / np.sqrt(np.abs(np.diagonal(shape)) + TINY)
        return scale[:, None] * shape * scale

    def joint_covariance(self, contrasts: Floats) -> Floats:
        """For combinations that are yet to be chosen, such as the points of a curve.

        Scaling correlated contrasts one by one would distort their differences. So the variances
        are taken along the axes of the noise, where the contrasts are uncorrelated.
        """
        naive = self.naive_covariance(contrasts)
        if isinstance(self.noise, IndependentNoise):
            return naive
        influence = self.of_columns.influence(contrasts)
        axes = eigh(self.noise.covariance(influence), naive)[1]
        return naive @ axes * self.noise.variances(influence @ axes) @ axes.T @ naive

    def test(self, contrasts: Floats) -> WaldTest:
        return WaldTest.of(self.of_columns, self.noise, contrasts)

    def score_statistics(self, alone: GLMFit, groups: Floats) -> Floats:
        """The size of the z for adding each 0/1 column of ``groups`` to the adjustment alone."""
        influence, noise = alone.efficient_scores(groups), self.noise
        testable = (influence**2).sum(axis=0) > 1e-9 * (alone.weights @ groups)
        scores, variances = testable * (alone.residuals @ influence), noise.variances(influence)
        df = np.minimum(noise.degrees_of_freedom(influence), self._df)
        z = student_to_normal(scores / np.sqrt(variances + TINY), df)
        for j in np.flatnonzero(testable) if self._has_long_tails else ():
            drop = max(alone.deviance - extend_fit(alone, groups[:, [j]]).deviance, 0)
            others = [tail(scores[j]) for tail in self._resampled(influence[:, j])]
            z[j] = min(z[j], np.sqrt(drop / noise.dispersion), *others)
        return z

    def reported_coef(self, names: list[str]) -> Floats:
        """The first columns' estimates, with a warning that names those that are not finite."""
        contrasts, labels = np.eye(len(names), self.columns.shape[1]), np.array(names, dtype=object)
        estimates = _determined(self.of_columns, contrasts)
        redundant = ~self.of_columns.basis.estimable(contrasts)
        if redundant.any():
            warn(
                f"The effect of {listed(labels[redundant])} cannot be estimated and is "
                "NaN: it does not vary, or the adjustment and the other exposures explain it fully."
            )
        if (hidden := np.isnan(estimates) & ~redundant).any():
            warn(
                f"The effect of {listed(labels[hidden])} cannot be estimated and is NaN: the other "
                "columns already tell the cases from the controls (separation). Look for a "
                "confounder or an exposure that is made from y, or use fewer terms.",
                ConvergenceWarning,
            )
        if np.isinf(estimates).any():
            warn(
                f"The estimate of {listed(labels[np.isinf(estimates)])} runs to infinity "
                f"(separation), as when the {self.family.rows} on one side have no "
                f"{self.family.events}. It gets no interval.",
                ConvergenceWarning,
            )
        return estimates

    @property
    def _df(self) -> float:
        """Least squares takes Student's t, as it does in R."""
        estimated = isinstance(self.family, Normal) and self.fixed_dispersion is None
        return self.fit.df_residual if estimated else np.inf

    @property
    def _has_long_tails(self) -> bool:
        """Groups of days hold enough events for the normal distribution; people's do not."""
        of_people = isinstance(self.noise, IndependentNoise | ClusteredNoise)
        return of_people or not isinstance(self.family, Poisson)

    def _resampled(self, influence: Floats) -> list[Tail]:
        """Where the dispersion is estimated, the family does not give the noise's shape either."""
        if self.fixed_dispersion is not None:
            return []
        residuals = self.fit.residuals[self.fit.weights > 0]
        return [resampling_tail(influence, residuals, self.dispersion)]


@dataclass(frozen=True)
class AdjustedFit(ColumnsFit):
    """The fit of one study."""

    study: Study

    @classmethod
    def of(cls, study: Study, family: Family, columns: Floats, dispersion: float | None) -> Self:
        width = len(study.confounder_names) + columns.shape[1]
        check_memory(max(len(columns), width), width, "The fit", "Use fewer columns.", copies=4)
        return cls(columns, fit_design(family, study.design_with(columns)), dispersion, study)

    @property
    def exposures(self) -> Floats:
        return self.study.exposures

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar.of(self.study.dates, self.study.frame.rows)

    def by_series(self) -> dict[str, Study]:
        return {"": self.study}

    def alone(self) -> GLMFit:
        return fit_design(self.family, self.study.confounders)

    def expected(self, study: Study, columns: Floats) -> Floats:
        """The mean outcome of other rows."""
        new = self._predictor(study, columns), self._strata_of(study)
        return self.family.predict(self._trained, *new)

    def _estimate_noise(self) -> Noise:
        study = self.study
        if study.serial:
            return SerialNoise.of(self.fit, self.calendar, self.fixed_dispersion)
        if study.clusters is None and study.weights is None:
            return IndependentNoise(self.dispersion)
        return ClusteredNoise.of(self.fit, independent_units(study, self.family), self.dispersion)

    @cached_property
    def _trained(self) -> Floats:
        return self._predictor(self.study, self.columns)

    def _predictor(self, study: Study, columns: Floats) -> Floats:
        eta = study.design_with(columns) @ self.fit.coef
        return eta if study.offset is None else eta + study.offset

    def _strata_of(self, study: Study) -> Ints:
        known, strata = self.study.strata, study.strata
        if known is None or strata is None:
            return np.zeros(len(study.exposures), dtype=np.intp)
        levels = known.categories
        if isinstance(self.family, MatchedSets):  # which need no level of their own
            levels = pd.Index([*levels.astype(str), *strata.categories.astype(str)]).unique()
        return match_labels(strata, levels, "stratum")


def _determined(fit: GLMFit, contrasts: Floats) -> Floats:
    """The estimates, with NaN for a runaway log odds ratio that fits as well when held at zero.

    Once other columns separate the cases, any value of it will do, and its sign is an accident.
    """
    estimates = fit.estimates(contrasts)
    for j in np.flatnonzero(np.isinf(estimates)) if isinstance(fit.family, Binomial) else ():
        others = fit.information.predictor(null_space(fit.directions(contrasts[[j]]).T))
        if fit_glm(fit.family, others).deviance < fit.deviance + 1e-4:
            estimates[j] = np.nan
    return estimates


def independent_units(study: Study, family: Family) -> Ints:
    """Each row's cluster, or else its matched set, or else the row itself."""
    if study.clusters is not None:
        return study.clusters.codes
    return family.strata.codes if isinstance(family, MatchedSets) else np.arange(len(study.y))
