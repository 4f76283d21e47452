"""What the three regressions share: a slope or a curve for each exposure."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi._estimator import checked_fit
from skepi._parameters import check_names
from skepi.base import EffectModel
from skepi.data.inputs import required, training_tables
from skepi.data.study import Study
from skepi.data.table import Table, TableLike
from skepi.exceptions import SkepiError, listed
from skepi.families import Family
from skepi.formula import Adjustment
from skepi.formula.curve import Curve
from skepi.inference.finding import Finding
from skepi.inference.model import AdjustedFit
from skepi.inference.plot import ForestDisplay
from skepi.inference.response import Response
from skepi.inference.response_plot import (
    ExposureResponseDisplay,
    LagContourDisplay,
    LagResponseDisplay,
)
from skepi.inference.summary import chosen_exposure, joined, spell_step, steps_for, summary_rows


@dataclass(frozen=True)
class Slopes(Finding):
    study: Study

    def columns(self, exposures: Floats) -> Floats:
        return exposures

    @property
    def names(self) -> list[str]:
        return self.study.exposure_names

    @cached_property
    def responses(self) -> list[Response]:
        return [Response(curve, self.model, self._is_estimable(curve)) for curve in self.curves]

    def _is_estimable(self, curve: Curve) -> bool:
        rises = curve.contrasts(np.diff(curve.basis(curve.percentiles), axis=0))
        return curve.is_line or bool(np.isfinite(self.model.of_columns.estimates(rises)).all())

    @cached_property
    def curves(self) -> list[Curve]:
        return self.study.curves or super().curves

    @property
    def baseline(self) -> Floats:
        """The columns with every curve at its point of least risk, and every line at 0."""
        at = [
            r.curve.contrasts(r.curve.basis(np.array([r.reference(None)]))) for r in self.responses
        ]
        return np.sum(at, axis=0)


class AdjustedGLM(EffectModel):
    """A regression on the exposures as they are. A subclass names its ``family``."""

    _takes_weights = _takes_terms = True
    _finding: Slopes

    def __init__(
        self,
        exposures: Any = None,
        *,
        adjust: Adjustment | None = None,
        date: str | None = None,
        dependence: str = "auto",
        cluster: str | None = None,
    ) -> None:
        self.exposures = exposures
        self.adjust = adjust
        self.date = date
        self.dependence = dependence
        self.cluster = cluster

    @checked_fit
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        confounders: TableLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the model on the rows that have every value it needs.

        A fit that fails or is interrupted leaves the model as it was.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The exposures and, with ``adjust=``, the columns that the adjustment reads.
        y : array-like of shape (n_rows,)
        confounders : DataFrame or array of shape (n_rows, n_confounders), optional
        strata : array-like of shape (n_rows,), optional
            Labels. Rows are compared only within a stratum, such as a matched set.
        offset : array-like of shape (n_rows,), optional
            On the scale of the linear predictor: for counts, the log.
        sample_weight : array-like of shape (n_rows,), optional
            Sampling weights, as of a survey. Errors then come from the sandwich, and scaling all
            the weights changes nothing.
        """
        params = {"confounders": confounders, "strata": strata, "offset": offset}
        return self._fit(training_tables(X, y=required(y), sample_weight=sample_weight, **params))

    @property
    def covariance_(self) -> Floats:
        """The covariance of ``coef_`` behind ``lower`` and ``upper``; NaN for an exact fit."""
        identity = np.eye(len(self._model.coef))
        return identity * np.nan if self._model.is_exact else self._model.covariance(identity)

    def summary(self, confidence_level: float = 0.95, *, per: Any = 1) -> pd.DataFrame:
        """Each exposure's ``rate_ratio``, ``odds_ratio`` or ``difference``, with the others fixed.

        ``lower``, ``upper`` and ``p_value`` allow for dependence between rows, one exposure at a
        time. The ``naive_`` columns are the conventional figures. A curve has two rows, for its
        1st and 99th percentiles against its point of least risk. Effects are summed over lags.

        Parameters
        ----------
        confidence_level : float
        per : float, dict or "iqr"
            The rise that an effect is for, in the exposure's units. A dict gives it by exposure,
            with 1 for the rest; "iqr" is the interquartile range on the rows used.
        """
        check_is_fitted(self)
        finding, family = self._finding, self._model.family
        steps = steps_for(per, finding.curves)
        if finding.study.curves:
            pairs = zip(finding.responses, steps.tolist(), strict=True)
            table = joined([summary_rows(one, step, confidence_level) for one, step in pairs])
        else:  # all the slopes at once
            table = self._model.effects(np.diag(steps)).table(confidence_level)
            table.insert(0, "per", steps)
            table["relative_to"] = [*map(spell_step, steps.tolist())]
            table.index = pd.Index(finding.names, name="exposure")
        table.insert(table.columns.get_loc(family.measure), family.size, len(family.y))
        return table

    def exposure_response(
        self,
        at: ArrayLike | None = None,
        reference: float | None = None,
        *,
        exposure: str | None = None,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """The effect along one exposure, summed over its lags, with the others fixed.

        Parameters
        ----------
        at : float or array-like, optional
            Values of the exposure. By default 101, evenly spaced over its range.
        reference : float, optional
            The value to compare with. By default the point of least risk, a slope's threshold, or
            0 for a line.
            ``lower`` and ``upper`` then allow for that choice.
        exposure : str, optional
            The column, if several exposures are curved.
        confidence_level : float
        """
        return self._response(exposure).exposure_response(at, reference, confidence_level)

    def lag_response(
        self,
        at: ArrayLike | None = None,
        reference: float | None = None,
        *,
        exposure: str | None = None,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """The effect at each lag of one day's exposure, for each value in ``at``.

        By default those are the 1st and 99th percentiles. The rest is as in ``exposure_response``.
        """
        return self._response(exposure).lag_response(at, reference, confidence_level)

    def minimum_risk(
        self, *, exposure: str | None = None, confidence_level: float = 0.95
    ) -> pd.DataFrame:
        """The ``value`` and the whole ``percentile``, from 1 to 99, at which a curve is lowest.

        ``lower`` and ``upper`` come from draws of the curve.
        """
        response = self._response(exposure)
        index = pd.Index([response.curve.name], name="exposure")
        return pd.DataFrame([response.minimum_risk(confidence_level)], index)

    def contrast(self, a: Any, b: Any, confidence_level: float = 0.95) -> pd.DataFrame:
        """The effect of the exposures ``a`` relative to ``b``.

        Each is a dict or a Series for one row, or a table of several; one row is compared with
        all on the other side. An exposure that neither names is held fixed. Values without names
        are in the order of ``exposures_``.
        """
        check_is_fitted(self)
        (named_a, rows_a), (named_b, rows_b) = self._scenarios(a, "a"), self._scenarios(b, "b")
        if named_a != named_b:
            lone = listed(sorted(named_a ^ named_b))
            raise SkepiError(f"Give {lone} in both a and b, or in neither to hold it fixed.")
        if len(rows_a) != len(rows_b) and 1 not in (len(rows_a), len(rows_b)):
            raise SkepiError(f"a has {len(rows_a)} rows but b has {len(rows_b)}.")
        table = self._model.effects(rows_a - rows_b).table(confidence_level)
        labelled = [s for s in (a, b) if isinstance(s, pd.DataFrame) and len(s) == len(table)]
        return table.set_axis(labelled[0].index) if labelled else table

    def plot_forest(
        self, *, confidence_level: float = 0.95, naive: bool = False, per: Any = 1, ax: Any = None
    ) -> ForestDisplay:
        """Draw the effects of ``summary``; with ``naive``, the conventional intervals too."""
        return ForestDisplay.from_estimator(
            self, confidence_level=confidence_level, naive=naive, per=per, ax=ax
        )

    def plot_exposure_response(
        self,
        *,
        reference: float | None = None,
        exposure: str | None = None,
        confidence_level: float = 0.95,
        ax: Any = None,
    ) -> ExposureResponseDisplay:
        """Draw ``exposure_response`` over the range of the data, above their histogram."""
        table = self.exposure_response(
            reference=reference, exposure=exposure, confidence_level=confidence_level
        )
        return ExposureResponseDisplay(table, confidence_level=confidence_level).plot(ax)

    def plot_lag_response(
        self,
        at: ArrayLike | None = None,
        reference: float | None = None,
        *,
        exposure: str | None = None,
        confidence_level: float = 0.95,
        ax: Any = None,
    ) -> LagResponseDisplay:
        """Draw ``lag_response``, with a panel for each value in ``at``."""
        table = self.lag_response(
            at, reference, exposure=exposure, confidence_level=confidence_level
        )
        return LagResponseDisplay(table, confidence_level=confidence_level).plot(ax)

    def plot_lag_contour(
        self, *, reference: float | None = None, exposure: str | None = None, ax: Any = None
    ) -> LagContourDisplay:
        """Draw ``lag_response`` as contours, over the range of the data and every lag."""
        lowest, highest = self._response(exposure).curve.percentiles[[0, -1]]
        at = np.linspace(lowest, highest, 101)
        return LagContourDisplay(self.lag_response(at, reference, exposure=exposure)).plot(ax)

    def _find(self, study: Study, family: Family, dispersion: float | None) -> Slopes:
        model = AdjustedFit.of(study, family, study.exposures, dispersion)
        return Slopes(model, study)

    def _response(self, exposure: str | None) -> Response:
        check_is_fitted(self)
        return self._finding.responses[chosen_exposure(self._finding.curves, exposure)]

    def _scenarios(self, given: Any, role: str) -> tuple[set[str], Floats]:
        """The exposures that are named, and the columns that they make if held over all lags."""
        curves = self._finding.curves
        names = [curve.name for curve in curves]
        if isinstance(given, Mapping | pd.Series):
            check_names(role, given.keys(), names, "exposures")
            lengths = {len(values) for _, values in given.items() if np.ndim(values)}
            if len(lengths) > 1:
                raise SkepiError(f"The lists in {role} must all have the same length.")
            given = pd.DataFrame(dict(given), index=None if lengths else [0])
        table = Table(np.reshape(given, (1, -1)) if np.ndim(given) < 2 else given, role)
        if not table.named and len(table.names) == len(names):
            table.names = names
        values = {name: table.numbers(name) for name in names if name in table.names}
        if not values:
            raise SkepiError(f"{role} must give values for the exposures {listed(names)}.")
        if np.isnan([*values.values()]).any():
            raise SkepiError(f"{role} has missing values, so its effect is undefined.")
        columns = [c.contrasts(c.basis(values[c.name])) for c in curves if c.name in values]
        return {*values}, np.sum(columns, axis=0)
