"""What every model of counts shares: how it takes its data, predicts and is scored."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi.adjustment.records import Records
from skepi.adjustment.study import Protocol, Study, tables_of
from skepi.exceptions import SkepiError, stops_searches
from skepi.glm.model import counts_of, refuse_negative_counts
from skepi.poisson import Counts, held_out_score
from skepi.preprocessing.table import Table, remember_columns, table_as_fitted

REQUESTED = {"confounders": True, "strata": True, "offset": True}


class CountRegressor(RegressorMixin, BaseEstimator, metaclass=ABCMeta):
    """Counts on exposures, with confounders from ``adjust`` or as fit params."""

    __metadata_request__fit: ClassVar = REQUESTED
    __metadata_request__predict: ClassVar = REQUESTED
    __metadata_request__score: ClassVar = REQUESTED

    exposures: Any
    adjust: Any
    date: Any

    @abstractmethod
    def _fit(self, table: Table, protocol: Protocol, records: Records) -> Self:
        """``records`` still hold their incomplete rows."""

    @abstractmethod
    def _expected(self, records: Records) -> Floats: ...

    @abstractmethod
    def _carried(self, exposures: Floats) -> Floats:
        """The log rate ratios that ``score`` takes from training to other rows."""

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
        return self._fit_or_keep(
            X, y=required(y), confounders=confounders, strata=strata, offset=offset
        )

    def _fit_or_keep(self, X: Any, **given: Any) -> Self:
        tables, before = tables_of(Table(X), **given), dict(vars(self))
        try:
            protocol = self._protocol_of(tables)
            return self._fit(tables["X"], protocol, protocol.read(tables))
        except BaseException:
            self.__dict__ = before
            raise

    def _protocol_of(self, tables: dict[str, Table]) -> Protocol:
        return Protocol.of(tables, self.exposures, self.adjust, self.date)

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
        self.exposures_ = list(self._protocol.exposures)
        self.dropped_rows_ = dict(dropped)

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

    def _held_out(self, records: Records) -> Iterator[tuple[Study, Counts]]:
        """Each city among these records, with its adjustment built afresh."""
        study = self._protocol.study(records)
        yield study, counts_of(study)

    def _tables(self, X: Any, **given: Any) -> dict[str, Table]:
        check_is_fitted(self)
        return tables_of(table_as_fitted(self, X), **given)

    def _read_exposures(self, X: Any) -> tuple[Records, Floats]:
        tables = self._tables(X)
        records = Records.read(self._protocol.exposure_variables, tables).complete()
        return records, self._protocol.exposures_of(records)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.positive_only = True
        return tags


def required(y: Any) -> Any:
    if y is None:
        raise SkepiError("A count model requires y to be passed, but the target y is None.")
    return y
