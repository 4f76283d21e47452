"""The first stage: one place's fit, boiled down to what pooling needs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from skepi._arrays import Ints, summing_matrix
from skepi.base import EffectModel, SearchModel
from skepi.data.inputs import Tables
from skepi.exceptions import SkepiError, TooFewDaysError, listed
from skepi.formula.curve import Curve
from skepi.inference.meta import PlaceEstimates
from skepi.inference.model import AdjustedFit


@dataclass(frozen=True)
class PlaceRows:
    """One place's X, and its y and fit params by name."""

    X: Any
    given: dict[str, Any]

    @classmethod
    def of(cls, tables: Tables, given: dict[str, Any], rows: Ints) -> Self:
        return cls(_rows(tables["X"].data, rows), {k: _rows(v, rows) for k, v in given.items()})

    @property
    def n_given(self) -> int:
        return len(self.X)

    def params_for(self, estimator: BaseEstimator) -> dict[str, Any]:
        if isinstance(estimator, Pipeline) and (params := [k for k in self.given if k != "y"]):
            raise SkepiError(f"A pipeline is not given {listed(params)}. Use adjust= in its model.")
        return self.given

    def fitted(self, estimator: BaseEstimator) -> Any:
        return clone(estimator).fit(self.X, **self.params_for(estimator))


@dataclass(frozen=True)
class Place:
    """The fitted model is not kept, as hundreds would not fit in memory."""

    curves: list[Curve]
    estimates: PlaceEstimates
    n_rows: int
    size: str
    dropped: dict[str, int]

    @classmethod
    def of(cls, estimator: BaseEstimator, _: object, rows: PlaceRows) -> Self:
        regression = last_step(rows.fitted(estimator))
        finding, model = regression._finding, regression._model
        curves = finding.curves
        if isinstance(regression, SearchModel):
            if finding.correction is not None:
                raise SkepiError(
                    "The rule's threshold or metric was chosen on the data, so its ratio cannot be "
                    "pooled. Give one metric, and one value in quantiles= or thresholds=."
                )
            model = finding.against_season
            curves = [replace(curves[0], name=str(regression.rule))]
        if len(lost := np.flatnonzero(~np.isfinite(regression.coef_))):
            raise TooFewDaysError(
                f"The effect of {finding.names[lost[0]]!r} has no finite estimate."
            )
        estimates = _estimates(model, len(regression.coef_))
        return cls(
            curves, estimates, len(model.columns), model.family.size, regression.dropped_rows_
        )


def last_step(estimator: BaseEstimator) -> Any:
    model = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    searches = isinstance(model, SearchModel) and getattr(model, "rule", None) is None
    if getattr(model, "by", None) is not None:
        raise SkepiError("TwoStage fits each group apart, so leave by= out of its estimator.")
    if searches or not isinstance(model, EffectModel):
        raise SkepiError(
            "TwoStage pools a regression of skepi.glm, or a LogicHeatRegressor whose rule= is "
            f"given, not {model!r:.60}. A search would find something else in each place."
        )
    return model


def _estimates(model: AdjustedFit, n_effects: int) -> PlaceEstimates:
    contrasts, study = np.eye(n_effects, model.columns.shape[1]), model.study
    periods, errors = np.empty(0, dtype=np.int64), np.empty((0, n_effects))
    if study.serial and study.dates is not None:
        months = study.dates.astype("datetime64[M]").astype(np.int64)
        periods, slots = np.unique(months, return_inverse=True)
        influence = model.of_columns.influence(contrasts)
        errors = summing_matrix(slots, len(periods), model.fit.residuals) @ influence
    covariances = model.naive_covariance(contrasts), model.joint_covariance(contrasts)
    df = float(np.min(model.effects(contrasts[:1]).df))
    return PlaceEstimates(
        model.family.measure, model.coef[:n_effects], *covariances, periods, errors, df
    )


def _rows(data: Any, rows: Ints) -> Any:
    """In the user's own container."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.iloc[rows]
    if isinstance(data, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
        return data[rows]
    wrapped = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    return [data[row] for row in rows]
