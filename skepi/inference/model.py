"""A study's counts, fitted on its adjustment and on some columns of effects."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skepi._arrays import Floats, Ints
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
from skepi.families.poisson import Counts
from skepi.inference.effects import Effects, influence, log_ratios
from skepi.inference.guards import (
    refuse_broken_series,
    refuse_negative_counts,
    refuse_unlogged_offset,
)
from skepi.inference.serial import Calendar, Noise, NoiseModel
from skepi.inference.wald import WaldTest
from skepi.solver.blocks import fit_in_blocks
from skepi.solver.fit import PoissonFit


def stratified(study: Study) -> Counts:
    strata = study.strata
    return Counts.of(study.y, None if strata is None else strata.codes, study.offset)


def counts_of(study: Study) -> Counts:
    """The outcome in its strata, once it is known to hold counts that can be compared."""
    refuse_negative_counts(study.frame)
    refuse_broken_series(study)
    y = study.y
    if not y.any():
        raise TooFewDaysError(f"The counts in y are all zero on the {len(y)} usable row(s).")
    counts = stratified(study)
    if counts.df < 1:
        raise TooFewDaysError(
            "Every stratum with events has just 1 sample, so no days can be compared. Use more "
            "rows or wider strata; in a search, use folds by year, which keep strata whole."
        )
    if np.ptp(y) == 0:
        raise TooFewDaysError(f"y is {y[0]:g} on every usable row, so there is nothing to explain.")
    refuse_unlogged_offset(study, counts)
    return counts


@dataclass(frozen=True)
class ColumnsFit(ABC):
    """The fit of an adjustment and then ``columns``. Contrasts are on those columns alone."""

    columns: Floats
    fit: PoissonFit
    fixed_dispersion: float | None

    def __post_init__(self) -> None:
        if self.fit.df_residual < 1:
            raise TooFewDaysError(
                f"The {len(self.columns)} usable rows leave no degrees of freedom after the strata "
                f"and {len(self.fit.weights)} columns. Use more rows, wider strata or fewer terms."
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
    def alone(self) -> PoissonFit:
        """The fit of the adjustment without the columns."""

    @abstractmethod
    def _estimate_noise(self) -> NoiseModel: ...

    @property
    def dispersion(self) -> float:
        return self.fit.dispersion if self.fixed_dispersion is None else self.fixed_dispersion

    @cached_property
    def noise(self) -> NoiseModel:
        if self.fit.dispersion <= 1e-16 * self.fit.counts.y.mean():
            raise SkepiError(
                "The model fits the counts exactly, so their noise cannot be estimated. Check "
                "that no exposure or confounder is made from y."
            )
        return self._estimate_noise()

    @property
    def coef(self) -> Floats:
        """Always finite, and so right for fitted values but not for reporting."""
        return self._of_columns.coef

    @property
    def finite_coef(self) -> Floats:
        """With zero for a runaway estimate, whose size is only where the fit happened to stop."""
        return np.where(np.isinf(self.log_ratios(np.eye(len(self.coef)))), 0, self.coef)

    def log_ratios(self, contrasts: Floats) -> Floats:
        return log_ratios(self._of_columns, contrasts)

    def effects(self, contrasts: Floats) -> Effects:
        return Effects.of(self._of_columns, self.noise, contrasts)

    def influence(self, contrasts: Floats) -> Floats:
        return influence(self._of_columns, contrasts)

    def test(self, contrasts: Floats) -> WaldTest:
        return WaldTest.of(self._of_columns, self.noise, contrasts)

    def reported_coef(self, names: list[str]) -> Floats:
        """The first columns' estimates, with a warning that names those that are not finite."""
        estimates = self.log_ratios(np.eye(len(names), self.columns.shape[1]))
        labels = np.array(names, dtype=object)
        if np.isnan(estimates).any():
            warn(
                f"The effect of {listed(labels[np.isnan(estimates)])} cannot be estimated and is "
                "NaN: it does not vary, or the adjustment and the other exposures explain it fully."
            )
        if np.isinf(estimates).any():
            warn(
                f"The estimate of {listed(labels[np.isinf(estimates)])} runs to infinity, as when "
                "the days on one side have no events. It gets no interval.",
                ConvergenceWarning,
            )
        return estimates

    @property
    def _of_columns(self) -> PoissonFit:
        """The same fit, whose ``coef`` leave out the confounders'."""
        return replace(self.fit, basis=self.fit.basis.of_last(self.columns.shape[1]))


@dataclass(frozen=True)
class AdjustedFit(ColumnsFit):
    """The fit of one city."""

    study: Study

    @classmethod
    def of(cls, study: Study, counts: Counts, columns: Floats, dispersion: float | None) -> Self:
        width = len(study.confounder_names) + columns.shape[1]
        check_memory(max(len(columns), width), 4 * width, "The fit", "Use fewer columns.")
        fit = fit_in_blocks(counts, study.design_with(columns))
        return cls(columns, fit, dispersion, study)

    @property
    def exposures(self) -> Floats:
        return self.study.exposures

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar.of(self.study.dates, self.study.frame.rows)

    def by_series(self) -> dict[str, Study]:
        return {"": self.study}

    def alone(self) -> PoissonFit:
        return fit_in_blocks(self.fit.counts, self.study.confounders)

    def _estimate_noise(self) -> Noise:
        return Noise.of(self.fit, self.calendar, self.fixed_dispersion)

    def expected(self, study: Study, columns: Floats) -> Floats:
        """Expected counts on other rows of the same strata."""
        known = self.study.strata
        strata: Ints = np.zeros(len(columns), dtype=np.intp)
        if known is not None and study.strata is not None:
            strata = match_labels(study.strata, known.categories, "stratum")
        return np.exp(self._predictor(study, columns) + self._intercepts[strata])

    @cached_property
    def _intercepts(self) -> Floats:
        counts = self.fit.counts
        eta = self._predictor(self.study, self.columns)
        log_sums = np.full(len(counts.totals), -np.inf)
        np.logaddexp.at(log_sums, counts.strata, eta)
        with np.errstate(divide="ignore"):  # a stratum without events expects none
            return np.log(counts.totals) - log_sums

    def _predictor(self, study: Study, columns: Floats) -> Any:
        eta = study.design_with(columns) @ self.fit.coef
        return eta if study.offset is None else eta + study.offset
