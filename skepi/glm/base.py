"""The base class of the count models."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi._parameters import check_count, check_number
from skepi.adjustment.expression import Variable
from skepi.adjustment.records import Records
from skepi.adjustment.study import Protocol, Study, tables_of
from skepi.exceptions import SkepiError, stops_searches
from skepi.glm.curves import confounder_curves
from skepi.glm.diagnostics import describe_fit, residual_autocorrelation
from skepi.glm.model import AdjustedFit, ColumnsFit, counts_of, refuse_negative_counts
from skepi.poisson import Counts, held_out_score
from skepi.preprocessing.table import Table, remember_columns, table_as_fitted

_REQUESTED = {"confounders": True, "strata": True, "offset": True}


class CountModel(RegressorMixin, BaseEstimator, metaclass=ABCMeta):
    """``log E y = offset + stratum + confounders + effects``.

    A subclass says how exposures become columns of effects, and may learn that from the data.
    """

    __metadata_request__fit: ClassVar = _REQUESTED
    __metadata_request__predict: ClassVar = _REQUESTED
    __metadata_request__score: ClassVar = _REQUESTED

    exposures: Any
    adjust: Any
    date: Any
    dispersion: Any

    @abstractmethod
    def _columns(self, exposures: Floats) -> Floats:
        """The columns of effects for complete rows."""

    @abstractmethod
    def _effect_names(self) -> list[str]:
        """What messages call each column of effects."""

    def fit(
        self, X: Any, y: Any, confounders: Any = None, strata: Any = None, offset: Any = None
    ) -> Self:
        """Fit the model on the rows that have every value it needs.

        A fit that fails or is interrupted leaves the model as it was.

        Parameters
        ----------
        X : DataFrame or array of shape (n_days, n_columns)
            The exposures and, with ``adjust=``, the columns that the adjustment reads.
        y : array-like of shape (n_days,)
            Counts.
        confounders : DataFrame or array of shape (n_days, n_confounders), optional
        strata : array-like of shape (n_days,), optional
            Labels. Days are compared only within a stratum.
        offset : array-like of shape (n_days,), optional
            On the log scale.
        """
        params = {"confounders": confounders, "strata": strata, "offset": offset}
        tables = tables_of(Table(X), y=required(y), **params)
        before = dict(vars(self))
        try:
            protocol = self._protocol_of(tables)
            return self._fit(tables["X"], protocol, protocol.read(tables))
        except BaseException:
            self.__dict__ = before
            raise

    def _protocol_of(self, tables: dict[str, Table]) -> Protocol:
        return Protocol.of(tables, self.exposures, self.adjust, self.date)

    def _fit(self, table: Table, protocol: Protocol, records: Records) -> Self:
        dispersion, records = fixed_dispersion(self.dispersion), records.usable()
        # The model keeps these arrays, so they must not be views of data that the user may edit.
        study = protocol.study(records.take(np.arange(len(records.rows))))
        counts = counts_of(study)
        self._protocol = replace(protocol, design=study.design)
        model = self._fit_study(study, counts, dispersion)
        self.adjust_ = self.adjust and clone(self.adjust)._adopt(
            table, study.design, study.confounding
        )
        return self._keep(table, model, study.records.dropped)

    def _fit_study(self, study: Study, counts: Counts, dispersion: float | None) -> AdjustedFit:
        """A model that searches does so here, before ``_columns`` is first called."""
        return AdjustedFit.of(study, counts, self._columns(study.exposures), dispersion)

    def _keep(self, table: Table, model: ColumnsFit, dropped: dict[str, int]) -> Self:
        self._model: Any = model
        self.coef_ = model.reported_coef(self._effect_names())
        remember_columns(self, table)
        self.exposures_ = list(self._protocol.exposures)
        self.dropped_rows_ = dict(dropped)
        self.dispersion_ = model.dispersion
        self.deviance_ = model.fit.deviance
        return self

    @stops_searches
    def predict(
        self, X: Any, confounders: Any = None, strata: Any = None, offset: Any = None
    ) -> Floats:
        """Expected counts, NaN for incomplete rows. It needs whatever ``fit`` was given.

        Strata and levels must have been seen in training. For other days, use
        ``predict_rate_ratio`` or ``score``.
        """
        tables = self._tables(X, confounders=confounders, strata=strata, offset=offset)
        records = self._protocol.undated().read(tables).complete()
        return records.in_place(self._expected(records) if len(records.rows) else np.empty(0))

    @stops_searches
    def predict_rate_ratio(self, X: Any) -> Floats:
        """The effect of the exposures alone, NaN for incomplete rows. It needs no confounders."""
        records, exposures = self._read_exposures(X)
        return records.in_place(np.exp(self._model.log_ratios(self._columns(exposures))))

    @stops_searches
    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: None = None,
        confounders: Any = None,
        strata: Any = None,
        offset: Any = None,
    ) -> float:
        """The share of the adjustment-only deviance that the learned effect removes.

        The adjustment is fitted afresh on these rows, so they may be of other years and strata.
        The score is 0 for no effect and seldom over 0.01. It ranks models that share one
        adjustment, and is not a test. An estimate that ran to infinity counts as no effect.
        ``sample_weight`` is there only because a ``Pipeline`` routes nothing to a ``score``
        without it.
        """
        if sample_weight is not None:
            raise SkepiError("Counts take no sample_weight. For unequal populations use an offset.")
        tables = self._tables(
            X, y=required(y), confounders=confounders, strata=strata, offset=offset
        )
        records = self._protocol.undated().read(tables).usable()
        refuse_negative_counts(records)
        return held_out_score(
            (counts, study.confounding.confounders, self._carried(study.exposures))
            for study, counts in self._held_out(records)
        )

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

    def _expected(self, records: Records) -> Floats:
        study = self._protocol.study(records, fit=False)
        return self._model.expected(study.confounding, self._columns(study.exposures))

    def _carried(self, exposures: Floats) -> Floats:
        """The log rate ratios that ``score`` takes from training to other rows."""
        return self._columns(exposures) @ self._model.finite_coef

    def _held_out(self, records: Records) -> Iterator[tuple[Study, Counts]]:
        """Each city among these records, with its adjustment built afresh."""
        study = self._protocol.study(records)
        yield study, counts_of(study)

    def _tables(self, X: Any, **given: Any) -> dict[str, Table]:
        check_is_fitted(self)
        return tables_of(table_as_fitted(self, X), **given)

    def _read_exposures(self, X: Any) -> tuple[Records, Floats]:
        tables = self._tables(X)
        variables = [Variable(name, "number") for name in self.exposures_]
        records = Records.read(variables, tables).complete()
        return records, self._protocol.exposures_of(records)

    def _refit(self, X: Any, y: Any, **params: Any) -> ColumnsFit:
        """Fit what was learned, with a fresh adjustment, on other data."""
        model = self._fit_again(self._protocol.read(self._tables(X, y=required(y), **params)))
        model.reported_coef(self._effect_names())
        return model

    def _fit_again(self, records: Records) -> ColumnsFit:
        study = self._protocol.study(records.usable())
        columns = self._columns(study.exposures)
        return self._model.of(study, counts_of(study), columns, self._model.fixed_dispersion)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.positive_only = True
        return tags


def fixed_dispersion(dispersion: Any) -> float | None:
    if isinstance(dispersion, str) and dispersion == "pearson":
        return None
    return check_number("dispersion, unless it is 'pearson',", dispersion, low=0)


def required(y: Any) -> Any:
    if y is None:
        raise SkepiError("A count model requires y to be passed, but the target y is None.")
    return y
