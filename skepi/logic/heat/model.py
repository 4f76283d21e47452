"""The fit of a heat rule, in one place or several, and what limits the weight of one episode."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from skepi._arrays import TINY, Floats, Ints
from skepi.data.study import Study, split_by_study
from skepi.families import Poisson
from skepi.inference.effects import Effects
from skepi.inference.model import AdjustedFit, ColumnsFit
from skepi.inference.noise import Noise
from skepi.inference.pooled_model import PooledFit, fit_studies
from skepi.inference.selection import SearchCorrection
from skepi.inference.serial import Calendar, SerialNoise
from skepi.inference.tails import Tail
from skepi.solver.fit import GLMFit, extend_fit
from skepi.solver.layout import fit_design

APART = 7  # steps between rule days that start a new episode
_LONGEST = 30  # steps in an episode
_MOST_EVIDENCE = 2.0  # standard errors that one episode can count for


class RuleModel(ColumnsFit):
    """The first of ``heat_columns`` is a rule's, and the model's own curves follow it."""

    heat_columns: Floats

    @property
    @abstractmethod
    def calendar(self) -> Calendar: ...

    @abstractmethod
    def with_columns(self, heat_columns: Floats) -> Self:
        """The same days and adjustment."""

    @property
    def rule_contrast(self) -> Floats:
        return np.eye(1, self.columns.shape[1])

    @property
    def days(self) -> int:
        return int(self.columns[:, 0].sum())

    def table(
        self, confidence_level: float, search: SearchCorrection | None = None
    ) -> pd.DataFrame:
        effects = self.effects(self.rule_contrast)
        effects = replace(effects, tails=partial(self._tails, effects))
        table = effects.table(confidence_level, search)
        table.insert(0, "days", self.days)
        return table

    def _tails(self, effects: Effects, _: int) -> list[Tail]:
        """Real counts have spikes, as from an epidemic, and a search finds a rule that holds then.

        So the score is summed over episodes, each of which counts for two standard errors at most.
        """
        episodes = _nearest_episodes(self.calendar.times, self.columns[:, 0] > 0)
        influence, se = self.of_columns.influence(self.rule_contrast)[:, 0], float(effects.se[0])
        shares = np.bincount(episodes, influence**2) / (influence @ influence + TINY)
        surpluses = np.bincount(episodes, influence * self.fit.residuals)

        def z(deviation: float) -> float:
            if deviation <= 0:
                return -deviation / se
            root = np.exp(min(deviation, 100) / 2)
            scores = ((shares + surpluses) * root - shares / root) / se
            return max(float(np.minimum(scores, _MOST_EVIDENCE * np.sqrt(shares)).sum()), 0)

        return [z]


@dataclass(frozen=True)
class RuleFit(AdjustedFit, RuleModel):
    """A rule's days fall in a few months, too few for the sandwich, which would also take the
    difference between a mild and a deadly heat wave for noise."""

    @property
    def heat_columns(self) -> Floats:  # type: ignore[override]
        return self.columns

    def with_columns(self, heat_columns: Floats) -> Self:
        return self.of(self.study, self.family, heat_columns, self.fixed_dispersion)

    def _estimate_noise(self) -> Noise:
        return SerialNoise.of(self.fit, self.calendar, self.fixed_dispersion, by_month=False)


@dataclass(frozen=True)
class PooledRuleFit(PooledFit, RuleModel):
    """The rule's ratio is common. The curves join each group's confounders in ``studies``."""

    without_curves: dict[Any, Study]
    heat_columns: Floats

    @classmethod
    def of(cls, studies: dict[Any, Study], columns: Floats, dispersion: float | None) -> Self:
        own = _each_with_curves(studies, columns[:, 1:])
        fit = PooledFit.of(own, columns[:, :1], dispersion)
        return cls(fit.columns, fit.fit, dispersion, own, studies, columns)

    def with_columns(self, heat_columns: Floats) -> Self:
        return self.of(self.without_curves, heat_columns, self.fixed_dispersion)

    def apart(self, city: Any) -> RuleFit:
        study, columns = self.without_curves[city], self.by_city(self.heat_columns)[city]
        return RuleFit.of(study, Poisson.of_study(study), columns, self.fixed_dispersion)

    def expected_in(self, city: Any, study: Study, columns: Floats) -> Floats:
        return super().expected_in(city, _with_curves(study, columns[:, 1:]), columns[:, :1])


@dataclass(frozen=True)
class Days:
    """The days that are searched: the study of one place, or those of several groups in turn."""

    studies: dict[Any, Study]

    @property
    def first(self) -> Study:
        return next(iter(self.studies.values()))

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar.of_studies([*self.studies.values()])

    def base(self, curves: Floats) -> GLMFit:
        """The fit of the adjustment and these curves, which each group has apart."""
        if len(self.studies) == 1:
            return extend_fit(self._alone, curves)
        return fit_studies(_each_with_curves(self.studies, curves), curves[:, :0])

    def fit(self, heat_columns: Floats, dispersion: float | None) -> RuleModel:
        if len(self.studies) == 1:
            return RuleFit.of(self.first, self._alone.family, heat_columns, dispersion)
        return PooledRuleFit.of(self.studies, heat_columns, dispersion)

    @cached_property
    def _alone(self) -> GLMFit:
        return fit_design(Poisson.of_study(self.first), self.first.confounders)


def _each_with_curves(studies: dict[Any, Study], curves: Floats) -> dict[Any, Study]:
    parts = split_by_study(studies, curves)
    return {group: _with_curves(study, parts[group]) for group, study in studies.items()}


def _with_curves(study: Study, curves: Floats) -> Study:
    names = [*study.confounder_names, *(f"curve[{j}]" for j in range(curves.shape[1]))]
    return replace(study, confounders=study.design_with(curves), confounder_names=names)


def _nearest_episodes(times: Floats, flags: np.ndarray) -> Ints:
    """For every row, the nearest run of rule days. A long run counts as several."""
    held = np.unique(times[flags])
    starts = np.maximum.accumulate(np.where(np.diff(held, prepend=-np.inf) > APART, held, -np.inf))
    breaks = np.flatnonzero((np.diff(starts) > 0) | (np.diff((held - starts) // _LONGEST) > 0))
    return np.searchsorted((held[breaks] + held[breaks + 1]) / 2, times)
