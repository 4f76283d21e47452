"""Several cities' counts, each on its own adjustment, with columns of effects in common."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skepi._arrays import Floats
from skepi.data.study import Study, split_by_study
from skepi.exceptions import check_memory
from skepi.families import Poisson
from skepi.inference.model import AdjustedFit, ColumnsFit
from skepi.inference.pooled import PooledNoise
from skepi.inference.serial import Calendar
from skepi.solver.fit import GLMFit
from skepi.solver.layout import fit_pooled


def check_pooled_size(n_rows: int, width: int, what: str, remedy: str) -> None:
    """For callers to ask before they build the columns."""
    check_memory(max(n_rows, width), 6 * width, what, remedy)


@dataclass(frozen=True)
class PooledFit(ColumnsFit):
    """``columns`` hold the rows of the ``studies`` in turn."""

    studies: dict[Any, Study]

    @classmethod
    def of(cls, studies: dict[Any, Study], columns: Floats, dispersion: float | None) -> Self:
        return cls(columns, fit_studies(studies, columns), dispersion, studies)

    @property
    def exposures(self) -> Floats:
        return np.vstack([study.exposures for study in self.studies.values()])

    def by_city(self, values: Any) -> dict[Any, Any]:
        return split_by_study(self.studies, values)

    def by_series(self) -> dict[str, Study]:
        return {str(city): study for city, study in self.studies.items()}

    def alone(self) -> GLMFit:
        return fit_studies(self.studies, self.columns[:, :0])

    def apart(self, city: Any) -> AdjustedFit:
        """The same columns, fitted to one city."""
        study, columns = self.studies[city], self.by_city(self.columns)[city]
        return AdjustedFit.of(study, Poisson.of_study(study), columns, self.fixed_dispersion)

    def expected_in(self, city: Any, study: Study, columns: Floats) -> Floats:
        """The mean counts of other days of one city."""
        return self.parts[city].expected(study, columns[:, :0]) * np.exp(columns @ self.coef)

    @cached_property
    def parts(self) -> dict[Any, AdjustedFit]:
        """Each city's own part of this fit: its adjustment, with the effects as an offset."""
        parts = {}
        for city, effect in self.by_city(self.columns @ self.coef).items():
            study = self.studies[city]
            given = study.offset
            offset = effect if given is None else effect + given
            study = replace(study, offset=offset)
            none = np.empty((len(effect), 0))
            parts[city] = AdjustedFit.of(
                study, Poisson.of_study(study), none, self.fixed_dispersion
            )
        return parts

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar.of_studies([*self.studies.values()])

    def _estimate_noise(self) -> PooledNoise:
        fits = [part.fit for part in self.parts.values()]
        return PooledNoise.of(self.fit, fits, self.calendar, self.fixed_dispersion)


def fit_studies(studies: dict[Any, Study], columns: Floats) -> GLMFit:
    confounders = [study.dense_confounders for study in studies.values()]
    return fit_pooled([*map(Poisson.of_study, studies.values())], confounders, columns)
