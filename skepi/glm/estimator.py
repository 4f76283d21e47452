"""What every model of counts shares: how it takes its data, predicts and is scored."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from skepi._arrays import Floats
from skepi._estimator import stops_searches
from skepi.base import AdjustedEstimator
from skepi.data.frame import ModelFrame
from skepi.data.inputs import required
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.exceptions import SkepiError
from skepi.families.poisson import Counts
from skepi.formula.specification import Specification
from skepi.inference.guards import refuse_negative_counts
from skepi.inference.model import counts_of
from skepi.inference.score import held_out_score

REQUESTED = {"confounders": True, "strata": True, "offset": True}


class CountRegressor(RegressorMixin, AdjustedEstimator):
    """Counts on exposures, with confounders from ``adjust`` or as fit params."""

    __metadata_request__fit: ClassVar = REQUESTED
    __metadata_request__predict: ClassVar = REQUESTED
    __metadata_request__score: ClassVar = REQUESTED

    date: Any

    @abstractmethod
    def _expected(self, frame: ModelFrame) -> Floats: ...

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

    @stops_searches
    def predict(
        self, X: Any, confounders: Any = None, strata: Any = None, offset: Any = None
    ) -> Floats:
        """Expected counts, NaN for incomplete rows. It needs whatever ``fit`` was given.

        Strata and levels must have been seen in training. For other days, use
        ``predict_rate_ratio`` or ``score``.
        """
        tables = self._tables(X, confounders=confounders, strata=strata, offset=offset)
        frame = self._specification.undated().read(tables).complete()
        return frame.in_place(self._expected(frame) if len(frame.rows) else np.empty(0))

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
        self._refuse_search_of_adjustments()
        tables = self._tables(
            X, y=required(y), confounders=confounders, strata=strata, offset=offset
        )
        frame = self._specification.undated().read(tables).usable()
        refuse_negative_counts(frame)
        return held_out_score(
            (counts, study.confounders, self._carried(study.exposures))
            for study, counts in self._held_out(frame)
        )

    def _specification_of(self, tables: dict[str, Table]) -> Specification:
        return Specification.of(tables, self.exposures, self.adjust, self.date).of_series()

    def _held_out(self, frame: ModelFrame) -> Iterator[tuple[Study, Counts]]:
        """Each city among these frame, with its adjustment built afresh."""
        study = self._specification.study(frame)
        yield study, counts_of(study)

    def _read_exposures(self, X: Any) -> tuple[ModelFrame, Floats]:
        tables = self._tables(X)
        frame = ModelFrame.read(self._specification.exposure_variables, tables).complete()
        return frame, self._specification.exposures_of(frame)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
