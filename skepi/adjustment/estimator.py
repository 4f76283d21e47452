"""The base classes of the estimators that take confounders."""

from abc import ABCMeta, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi._searches import SearchCandidate, name_subsampling, stops_searches
from skepi.adjustment.records import NO_ROWS, Records
from skepi.adjustment.study import Protocol, Study, tables_of
from skepi.exceptions import SkepiError, TooFewDaysError
from skepi.preprocessing.table import Table, remember_columns, table_as_fitted

_REQUESTED = {"confounders": True}


class AdjustedEstimator(SearchCandidate, metaclass=ABCMeta):
    """It reads X, y and the fit params, and is left as it was by a fit that fails."""

    exposures: Any
    adjust: Any

    @abstractmethod
    def _protocol_of(self, tables: dict[str, Table]) -> Protocol: ...

    @abstractmethod
    def _fit(self, table: Table, protocol: Protocol, records: Records) -> Self:
        """``records`` still hold their incomplete rows."""

    def _fit_or_keep(self, X: Any, **given: Any) -> Self:
        tables, before = tables_of(Table(X), **given), dict(vars(self))
        if not tables["X"].n_rows:
            raise TooFewDaysError(NO_ROWS)
        try:
            protocol = self._protocol_of(tables)
            return self._fit(tables["X"], protocol, protocol.read(tables))
        except BaseException as error:
            name_subsampling(self, error)
            self.__dict__ = before
            raise

    def _study_of(self, table: Table, protocol: Protocol, records: Records) -> Study:
        """The training rows, with the adjustment fitted on them and kept."""
        records = records.usable()
        # The model keeps these arrays, so they must not be views of data that the user may edit.
        study = protocol.study(records.take(np.arange(len(records.rows))))
        self._protocol = replace(protocol, design=study.design)
        self.adjust_ = self.adjust and clone(self.adjust)._adopt(
            table, study.design, study.confounding
        )
        return study

    def _remember(self, table: Table, dropped: dict[str, int]) -> None:
        remember_columns(self, table)
        if self._protocol.exposures:
            self.exposures_ = list(self._protocol.exposures)
        self.dropped_rows_ = dict(dropped)

    def _tables(self, X: Any, **given: Any) -> dict[str, Table]:
        check_is_fitted(self)
        return tables_of(table_as_fitted(self, X), **given)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class AdjustedClassifier(ClassifierMixin, AdjustedEstimator):
    """Its classes and probabilities follow from ``predict_log_proba``."""

    __metadata_request__fit: ClassVar = _REQUESTED
    __metadata_request__predict: ClassVar = _REQUESTED
    __metadata_request__predict_proba: ClassVar = _REQUESTED
    __metadata_request__predict_log_proba: ClassVar = _REQUESTED
    __metadata_request__score: ClassVar = _REQUESTED

    classes_: Any

    @abstractmethod
    def predict_log_proba(self, X: Any, confounders: Any = None) -> Floats: ...

    def fit(self, X: Any, y: Any, confounders: Any = None) -> Self:
        if y is None:
            raise SkepiError("This model requires y to be passed, but the target y is None.")
        return self._fit_or_keep(X, y=y, confounders=confounders)

    def predict_proba(self, X: Any, confounders: Any = None) -> Floats:
        """Probabilities in the order of ``classes_``; NaN for incomplete rows.

        Those of a Bayesian model are posterior means.
        """
        return np.exp(self.predict_log_proba(X, confounders))

    @stops_searches
    def predict(self, X: Any, confounders: Any = None) -> Any:
        """The most probable class."""
        logs = self.predict_log_proba(X, confounders)
        if (incomplete := np.isnan(logs[:, 0])).any():
            raise SkepiError(
                f"{incomplete.sum()} row(s) have NaN in a column that is needed, first row "
                f"{incomplete.argmax()}, so they have no class. Drop them, or use predict_proba."
            )
        return self.classes_[logs.argmax(axis=1)]
