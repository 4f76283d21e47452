"""The base class of count models that span several cities."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi._parameters import check_count
from skepi.base import SearchModel
from skepi.data.cities import CityResults, city_positions, split_cities
from skepi.data.frame import ModelFrame
from skepi.data.labels import WITHOUT_ADJUSTMENT
from skepi.data.study import Study
from skepi.data.variables import OUTCOME
from skepi.exceptions import SkepiError
from skepi.families import Family, Poisson
from skepi.families.poisson import refuse_negative_counts
from skepi.formula.specification import Specification
from skepi.inference.checks import checked_outcome
from skepi.inference.curves import confounder_curves
from skepi.inference.diagnostics import describe_fit, residual_autocorrelation
from skepi.inference.model import AdjustedFit
from skepi.inference.pooled_model import PooledFit


class MultiCityModel(SearchModel):
    """Each city has its own knots, strata and confounder effects. The exposures' are common."""

    estimators_: dict[Any, Any]

    def diagnostics(self) -> pd.DataFrame:
        """By city: days used and dropped, events, strata, dispersion and autocorrelation."""
        check_is_fitted(self)
        table = self._each(describe_fit, axis=1)
        dropped = table.index.str.startswith("days dropped")
        table[dropped] = table[dropped].where(table[dropped].notna(), 0)
        return table

    def residual_autocorrelation(self, max_lag: int = 14) -> pd.DataFrame:
        """The autocorrelation and partial autocorrelation of the residuals, by city and lag."""
        check_is_fitted(self)
        return self._each(residual_autocorrelation, check_count("max_lag", max_lag))

    def confounder_curves(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Each city's fitted rate ratio along each confounder.

        The intervals come from fitting the same terms to that city alone.
        """
        check_is_fitted(self)
        cities = self._model.studies
        curves = {c: confounder_curves(self._model.apart(c), confidence_level) for c in cities}
        return pd.concat(curves, names=["city"]).droplevel(1)

    def _each(self, describe: Any, *args: Any, axis: int = 0) -> pd.DataFrame:
        tables = {city: describe(part, *args) for city, part in self._model.parts.items()}
        return pd.concat(tables, names=["city"], axis=axis)

    def _expected(self, frame: ModelFrame) -> Floats:
        known = {str(city): part for city, part in self._model.parts.items()}
        expected = np.empty(len(frame.rows))
        for city, rows in city_positions(frame, self._specification.by).items():
            if (part := known.get(str(city))) is None:
                raise SkepiError(
                    f"Unseen city: {city!r}. Expected counts need its adjustment, which was not "
                    f"fitted. {WITHOUT_ADJUSTMENT}"
                )
            study = self._specification_in(city).apply(frame.take(rows))
            baseline = part.expected(study, np.empty((len(rows), 0)))
            expected[rows] = baseline * np.exp(self._log_ratios(study.exposures))
        return expected

    def _log_ratios(self, exposures: Floats) -> Floats:
        return self._finding.columns(exposures) @ self._model.coef

    def _held_out(self, frame: ModelFrame) -> Iterator[tuple[Study, Family]]:
        """A city without events adds nothing to a score, but some city must have them."""
        frame = frame.usable()
        refuse_negative_counts(frame)
        if not frame.readings[OUTCOME].any():
            raise SkepiError(
                f"The counts in y are all zero on the {len(frame.rows)} usable row(s)."
            )
        for city, own in split_cities(frame, self._specification.by).items():
            study = self._specification_in(city).study(own)
            yield study, Poisson.of_study(study)

    def _refit(self, frame: ModelFrame) -> PooledFit:
        refuse_negative_counts(frame.usable())
        studies = CityResults.of(
            self._study_in, split_cities(frame, self._specification.by)
        ).results
        columns = np.vstack([self._finding.columns(study.exposures) for study in studies.values()])
        return PooledFit.of(studies, columns, self._model.fixed_dispersion)

    def _study_in(self, city: Any, frame: ModelFrame) -> Study:
        """Refused, as in ``fit``, if its days cannot support its adjustment."""
        study = self._specification_in(city).study(frame)
        AdjustedFit.of(study, checked_outcome(study, Poisson), study.exposures[:, :0], None)
        return study

    def _specification_in(self, city: Any) -> Specification:
        """A new city takes after the first, such as in its knots per year."""
        designs = {str(c): tree._specification.design for c, tree in self.estimators_.items()}
        return replace(
            self._specification, design=designs.get(str(city), next(iter(designs.values())))
        )
