"""The base class of every estimator that takes confounders."""

from abc import ABCMeta, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi.adjustment.records import Records
from skepi.adjustment.study import Protocol, Study, tables_of
from skepi.preprocessing.table import Table, remember_columns, table_as_fitted


class AdjustedEstimator(BaseEstimator, metaclass=ABCMeta):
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
        try:
            protocol = self._protocol_of(tables)
            return self._fit(tables["X"], protocol, protocol.read(tables))
        except BaseException:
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
