"""The base classes of the estimators that take confounders."""

from abc import ABCMeta, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi._estimator import Estimator, name_subsampling, stops_searches
from skepi.data.frame import NO_ROWS, ModelFrame
from skepi.data.inputs import tables_of
from skepi.data.study import Study
from skepi.data.table import Table, remember_columns, table_as_fitted
from skepi.exceptions import SkepiError, TooFewDaysError
from skepi.formula.specification import Specification

_REQUESTED = {"confounders": True}


class AdjustedEstimator(Estimator, metaclass=ABCMeta):
    """It reads X, y and the fit params, and is left as it was by a fit that fails."""

    _specification: Specification
    exposures: Any
    adjust: Any

    def _specification_of(self, tables: dict[str, Table]) -> Specification: ...

    def _fit(self, table: Table, specification: Specification, frame: ModelFrame) -> Self:
        """``frame`` still hold their incomplete rows."""

    def _store(
        self, table: Table, specification: Specification, study: Study, **fitted: object
    ) -> Self:
        """The last step of a fit, and the only one that changes the estimator.

        So a fit that fails or is interrupted leaves it as it was.
        """
        adjust = getattr(self, "adjust", None)
        adjust = adjust and clone(adjust)._adopt(table, specification.design, study)
        named = {"exposures_": list(specification.exposures)} if specification.exposures else {}
        common = {"adjust_": adjust, "dropped_rows_": dict(study.frame.dropped), **named}
        remember_columns(self, table)
        self.__dict__.update(common | fitted, _specification=specification)
        return self

    def _fit_or_keep(self, X: Any, **given: Any) -> Self:
        tables, before = tables_of(Table(X), **given), dict(vars(self))
        if not tables["X"].n_rows:
            raise TooFewDaysError(NO_ROWS)
        try:
            specification = self._specification_of(tables)
            return self._fit(tables["X"], specification, specification.read(tables))
        except BaseException as error:
            name_subsampling(self, error)
            self.__dict__ = before
            raise

    def _study_of(self, table: Table, specification: Specification, frame: ModelFrame) -> Study:
        """The training rows, with the adjustment fitted on them and kept."""
        self._specification, study = specification.fit(frame)
        self.adjust_ = self.adjust and clone(self.adjust)._adopt(
            table, self._specification.design, study
        )
        return study

    def _remember(self, table: Table, dropped: dict[str, int]) -> None:
        remember_columns(self, table)
        if self._specification.exposures:
            self.exposures_ = list(self._specification.exposures)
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
