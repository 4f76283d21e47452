"""The base class of the count models that are fitted by quasi-likelihood."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi._estimator import stops_searches
from skepi._parameters import check_count, check_number
from skepi.data.frame import ModelFrame
from skepi.data.inputs import required
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.families.poisson import Counts
from skepi.formula.specification import Specification
from skepi.glm.estimator import CountRegressor
from skepi.inference.curves import confounder_curves
from skepi.inference.diagnostics import describe_fit, residual_autocorrelation
from skepi.inference.model import AdjustedFit, ColumnsFit, counts_of
from skepi.inference.overlap import overlaps
from skepi.inference.plot import ForestDisplay


class CountModel(CountRegressor):
    """``log E y = offset + stratum + confounders + effects``.

    A subclass says how exposures become columns of effects, and may learn that from the data.
    """

    dispersion: Any

    @abstractmethod
    def _columns(self, exposures: Floats) -> Floats:
        """The columns of effects for complete rows."""

    @abstractmethod
    def _effect_names(self) -> list[str]:
        """What messages call each column of effects."""

    def _fit(self, table: Table, specification: Specification, frame: ModelFrame) -> Self:
        dispersion = fixed_dispersion(self.dispersion)
        study = self._study_of(table, specification, frame)
        model = self._fit_study(study, self._counts_of(study), dispersion)
        return self._keep(table, model, study.frame.dropped)

    def _counts_of(self, study: Study) -> Counts:
        return counts_of(study)

    def _fit_study(self, study: Study, counts: Counts, dispersion: float | None) -> AdjustedFit:
        """A model that searches does so here, before ``_columns`` is first called."""
        return AdjustedFit.of(study, counts, self._columns(study.exposures), dispersion)

    def _keep(self, table: Table, model: ColumnsFit, dropped: dict[str, int]) -> Self:
        self._model: Any = model
        self.coef_ = model.reported_coef(self._effect_names())
        self._remember(table, dropped)
        self.dispersion_ = model.dispersion
        self.deviance_ = model.fit.deviance
        return self

    @stops_searches
    def predict_rate_ratio(self, X: Any) -> Floats:
        """The effect of the exposures alone, NaN for incomplete rows. It needs no confounders."""
        frame, exposures = self._read_exposures(X)
        return frame.in_place(np.exp(self._model.log_ratios(self._columns(exposures))))

    def diagnostics(self) -> pd.Series:
        """Days used and dropped, events, strata, dispersion and residual autocorrelation."""
        check_is_fitted(self)
        return describe_fit(self._model)

    def residual_autocorrelation(self, max_lag: int = 14) -> pd.DataFrame:
        """The autocorrelation and partial autocorrelation of the Pearson residuals, by lag.

        Days are paired by date, so gaps do no harm. ``bound`` is the 95% limit for white noise.
        Matching on weekday makes lags 7, 14 and 21 negative by construction.
        """
        check_is_fitted(self)
        return residual_autocorrelation(self._model, check_count("max_lag", max_lag))

    def confounder_curves(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The fitted rate ratio along each confounder, at up to 50 of its observed values.

        A curve joins all the terms of one ``variable``, and there is one for each level (``by``)
        of the categories it interacts with. Ratios are relative to the median, or to the first
        level. Those that the strata absorb are NaN.
        """
        check_is_fitted(self)
        return confounder_curves(self._model, confidence_level)

    def plot_forest(
        self, *, confidence_level: float = 0.95, naive: bool = False, ax: Any = None
    ) -> ForestDisplay:
        """Draw the ratios of ``summary``; with ``naive``, the conventional intervals too."""
        return ForestDisplay.from_estimator(
            self, confidence_level=confidence_level, naive=naive, ax=ax
        )

    def _expected(self, frame: ModelFrame) -> Floats:
        study = self._specification.apply(frame)
        return self._model.expected(study, self._columns(study.exposures))

    def _carried(self, exposures: Floats) -> Floats:
        return self._columns(exposures) @ self._model.finite_coef

    def _refit(self, X: Any, y: Any, **params: Any) -> tuple[ColumnsFit, bool]:
        """What was learned, fitted afresh on other data, and whether those were searched."""
        model = self._fit_again(self._specification.read(self._tables(X, y=required(y), **params)))
        searched = overlaps(self._model, model)
        model.reported_coef(self._effect_names())
        return model, searched

    def _fit_again(self, frame: ModelFrame) -> ColumnsFit:
        study = self._specification.study(frame.usable())
        columns = self._columns(study.exposures)
        return self._model.of(study, self._counts_of(study), columns, self._model.fixed_dispersion)


def fixed_dispersion(dispersion: Any) -> float | None:
    if isinstance(dispersion, str) and dispersion == "pearson":
        return None
    return check_number("dispersion, unless it is 'pearson',", dispersion, low=0)
