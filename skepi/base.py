"""The estimators' base classes: what fit, predict, score and confirm share.

Data takes one way::

    X, y, fit params -> Specification -> Study -> ``_find`` -> Finding -> tables and plots

``_store`` assigns the result, so a fit that fails leaves the estimator as it was.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi._estimator import Estimator, checked_fit, refuse_weights, stops_searches
from skepi._parameters import check_choice, check_count, check_number
from skepi.data.frame import ModelFrame
from skepi.data.inputs import Tables, required, tables_of, training_tables
from skepi.data.study import Study
from skepi.data.table import Table, TableLike, remember_columns, table_as_fitted
from skepi.exceptions import SkepiError
from skepi.families import FAMILIES, Binomial, Family, Poisson
from skepi.families.poisson import refuse_yes_or_no
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.inference.checks import checked_outcome
from skepi.inference.curves import confounder_curves
from skepi.inference.diagnostics import describe_fit, residual_autocorrelation
from skepi.inference.finding import Finding, SearchFinding
from skepi.inference.model import ColumnsFit
from skepi.inference.overlap import OVERLAP_NOTE, overlaps
from skepi.inference.plot import ForestDisplay
from skepi.inference.score import held_out_score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CONFOUNDERS = {"confounders": True}
_ADJUSTMENT = {"confounders": True, "strata": True, "offset": True}


class AdjustedEstimator(Estimator, metaclass=ABCMeta):
    """An estimator that takes confounders, from ``adjust`` or as fit params."""

    exposures: Any
    adjust: Adjustment | None
    _specification: Specification

    def _store(
        self, table: Table, specification: Specification, study: Study, **fitted: object
    ) -> Self:
        """The last step of a fit, and the only one that changes the estimator."""
        adjust = getattr(self, "adjust", None)
        adjust = adjust and clone(adjust)._adopt(table, specification.design, study)
        named = {"exposures_": list(specification.exposures)} if specification.exposures else {}
        common = {"adjust_": adjust, "dropped_rows_": dict(study.frame.dropped), **named}
        remember_columns(self, table)
        self.__dict__.update(common | fitted, _specification=specification)
        return self

    def _tables(self, X: TableLike, **given: object) -> Tables:
        check_is_fitted(self)
        return tables_of(table_as_fitted(self, X), **given)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class AdjustedClassifier(ClassifierMixin, AdjustedEstimator):
    """Its classes and probabilities follow from ``predict_log_proba``."""

    __metadata_request__fit: ClassVar = _CONFOUNDERS
    __metadata_request__predict: ClassVar = _CONFOUNDERS
    __metadata_request__predict_proba: ClassVar = _CONFOUNDERS
    __metadata_request__predict_log_proba: ClassVar = _CONFOUNDERS
    __metadata_request__score: ClassVar = _CONFOUNDERS

    classes_: np.ndarray

    @abstractmethod
    def predict_log_proba(self, X: TableLike, confounders: TableLike | None = None) -> Floats: ...

    def predict_proba(self, X: TableLike, confounders: TableLike | None = None) -> Floats:
        """Probabilities in the order of ``classes_``; NaN for incomplete rows.

        Those of a Bayesian model are posterior means.
        """
        return np.exp(self.predict_log_proba(X, confounders))

    @stops_searches
    def predict(self, X: TableLike, confounders: TableLike | None = None) -> np.ndarray:
        """The most probable class."""
        logs = self.predict_log_proba(X, confounders)
        if (incomplete := np.isnan(logs[:, 0])).any():
            raise SkepiError(
                f"{incomplete.sum()} row(s) have NaN in a column that is needed, first row "
                f"{incomplete.argmax()}, so they have no class. Drop them, or use predict_proba."
            )
        return self.classes_[logs.argmax(axis=1)]


def only_for(family: type[Family]) -> Callable[[Any], Any]:
    """Hide a method from models of the other families."""
    return available_if(lambda model: model._family is family)


class AdjustedRegressor(RegressorMixin, AdjustedEstimator):
    """An outcome on exposures, with confounders, strata and an offset."""

    __metadata_request__fit: ClassVar = _ADJUSTMENT
    __metadata_request__predict: ClassVar = _ADJUSTMENT
    __metadata_request__score: ClassVar = _ADJUSTMENT

    family = "poisson"
    date: str | None
    _takes_weights = False

    @abstractmethod
    def _expected(self, frame: ModelFrame) -> Floats: ...

    @abstractmethod
    def _effect_of(self, exposures: Floats) -> Floats:
        """What ``score`` carries from training to other rows, such as their log rate ratios."""

    @stops_searches
    def predict(
        self,
        X: TableLike,
        confounders: TableLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Floats:
        """The mean outcome, NaN for incomplete rows. It needs whatever ``fit`` was given.

        That is the expected count, the expected measurement, or the probability of a yes. In a
        matched set it is the probability of being the case, among the set's rows in X. Other
        strata and levels must have been seen in training; ``score`` needs none of them.
        """
        tables = self._tables(X, confounders=confounders, strata=strata, offset=offset)
        frame = self._specification.for_prediction().read(tables).complete()
        return frame.in_place(self._expected(frame) if len(frame.rows) else np.empty(0))

    @stops_searches
    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        confounders: TableLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """The share of the adjustment-only deviance that the learned effect removes.

        The adjustment is fitted afresh on these rows, so they may be of other years and strata.
        The score is 0 for no effect, and for daily deaths seldom over 0.01. It ranks models that
        share one adjustment, and is not a test. An estimate that ran to infinity counts as no
        effect. Only the regressions of ``skepi.glm`` take ``sample_weight``.
        """
        if not self._takes_weights:
            refuse_weights(self, sample_weight)
        self._refuse_search_of_adjustments()
        params = {"confounders": confounders, "strata": strata, "offset": offset}
        tables = self._tables(X, y=required(y), sample_weight=sample_weight, **params)
        frame = self._specification.for_prediction().read(tables)
        return held_out_score(
            (family, study.confounders, self._effect_of(study.exposures))
            for study, family in self._held_out(frame)
        )

    @property
    def _family(self) -> type[Family] | None:
        """That of the fit, if there has been one. None if ``family`` names none."""
        fitted = self.__dict__.get("_fitted_family")
        return fitted or FAMILIES.get(str(self.family))

    def _held_out(self, frame: ModelFrame) -> Iterator[tuple[Study, Family]]:
        """Each city among these rows, with its adjustment built afresh."""
        study = self._specification.for_prediction().study(frame)
        yield study, checked_outcome(study, self._family or Poisson)

    def _read_exposures(self, X: TableLike) -> tuple[ModelFrame, Floats]:
        tables = self._tables(X)
        specification = self._specification
        variables = specification.exposure_variables
        frame = ModelFrame.read(variables, tables, specification.lag_date).complete()
        return frame, self._specification.exposures_of(frame)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._family is Poisson
        return tags


class EffectModel(AdjustedRegressor):
    """``link(E y) = offset + stratum + confounders + effects``, by maximum likelihood.

    A subclass's ``_find`` says how exposures become columns of effects.
    """

    __metadata_request__predict_proba: ClassVar = _ADJUSTMENT

    dispersion: str | float = "pearson"
    dependence = "auto"
    cluster: str | None = None
    _takes_terms = False
    _finding: Finding

    @checked_fit
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        confounders: TableLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the model on the rows that have every value it needs.

        A fit that fails or is interrupted leaves the model as it was.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The exposures and, with ``adjust=``, the columns that the adjustment reads.
        y : array-like of shape (n_rows,)
            Counts, measurements, or 1 for yes and 0 for no, as the family has it.
        confounders : DataFrame or array of shape (n_rows, n_confounders), optional
        strata : array-like of shape (n_rows,), optional
            Labels. Rows are compared only within a stratum, such as a matched set.
        offset : array-like of shape (n_rows,), optional
            On the scale of the linear predictor: for counts, the log.
        """
        params = {"confounders": confounders, "strata": strata, "offset": offset}
        return self._fit(training_tables(X, y=required(y), **params))

    def _fit(self, tables: Tables) -> Self:
        family = FAMILIES[check_choice("family", self.family, FAMILIES)]
        specification = Specification.of(
            tables,
            self.exposures,
            self.adjust,
            self.date,
            cluster=self.cluster,
            takes_terms=self._takes_terms,
        ).with_dependence(tables, self.dependence, of_counts=family is Poisson)
        return self._fit_frame(tables["X"], specification, specification.read(tables))

    def _fit_frame(self, table: Table, specification: Specification, frame: ModelFrame) -> Self:
        family = FAMILIES[self.family]
        dispersion = fixed_dispersion(self.dispersion) or family.dispersion
        specification, study = specification.fit(frame)
        if family is Poisson and self.dependence != "serial":
            refuse_yes_or_no(study)
        finding = self._find(study, checked_outcome(study, family), dispersion)
        fitted = {"_finding": finding, "_fitted_family": family, **finding.attributes()}
        return self._store(table, specification, study, **fitted)

    def _find(self, study: Study, family: Family, dispersion: float | None) -> Finding:
        """The hook. Heat rules and several cities need more than a study, and replace ``_fit``."""
        raise NotImplementedError

    @only_for(Binomial)
    def predict_proba(
        self,
        X: TableLike,
        confounders: TableLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Floats:
        """For a yes/no outcome: the probabilities of no and of yes, shaped (rows, 2)."""
        chances = self.predict(X, confounders, strata, offset)
        return np.column_stack([1 - chances, chances])

    @property
    def classes_(self) -> np.ndarray:
        """For a yes/no outcome: 0 and 1."""
        if self.__dict__.get("_fitted_family") is not Binomial:
            raise AttributeError("Only a fitted model of a yes/no outcome has classes_.")
        return np.array([0, 1])

    @only_for(Poisson)
    @stops_searches
    def predict_rate_ratio(self, X: TableLike) -> Floats:
        """For counts: the exposures' effect alone, NaN for incomplete rows."""
        frame, exposures = self._read_exposures(X)
        columns = self._finding.columns(exposures) - self._finding.baseline
        return frame.in_place(np.exp(self._model.of_columns.estimates(columns)))

    def diagnostics(self) -> pd.Series:
        """Rows used and dropped, events, strata, dispersion and residual autocorrelation."""
        return describe_fit(self._model)

    def residual_autocorrelation(self, max_lag: int = 14) -> pd.DataFrame:
        """The autocorrelation and partial autocorrelation of the Pearson residuals, by lag.

        Days are paired by date, so gaps do no harm. ``bound`` is the 95% limit for white noise.
        Matching on weekday makes lags 7, 14 and 21 negative by construction.
        """
        return residual_autocorrelation(self._model, check_count("max_lag", max_lag))

    def confounder_curves(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The fitted effect along each confounder, at up to 50 of its observed values.

        A curve joins all the terms of one ``variable``, and there is one for each level (``by``)
        of the categories it interacts with. Effects are relative to the median, or to the first
        level. Those that the strata absorb are NaN.
        """
        return confounder_curves(self._model, confidence_level)

    def plot_forest(
        self, *, confidence_level: float = 0.95, naive: bool = False, ax: "Axes | None" = None
    ) -> ForestDisplay:
        """Draw the effects of ``summary``; with ``naive``, the conventional intervals too."""
        return ForestDisplay.from_estimator(
            self, confidence_level=confidence_level, naive=naive, ax=ax
        )

    @property
    def _model(self) -> Any:
        check_is_fitted(self)
        return self._finding.model

    def _expected(self, frame: ModelFrame) -> Floats:
        study = self._specification.for_prediction().apply(frame)
        return self._model.expected(study, self._finding.columns(study.exposures))

    def _effect_of(self, exposures: Floats) -> Floats:
        return self._finding.effect_of(exposures)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self._family is Binomial:  # scorers take probabilities only from a classifier
            tags.estimator_type, tags.regressor_tags = "classifier", None
            tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


class SearchModel(EffectModel):
    """A model that searches for its groups of rows, which other data can then confirm."""

    _finding: SearchFinding

    def confirm(
        self,
        X: TableLike,
        y: ArrayLike,
        confounders: TableLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """The table of ``summary`` for the same groups in other years, places or people.

        The adjustment is fitted afresh. Nothing is searched, so each interval stands alone. But
        another outcome of the rows that were searched, such as the deaths of one age group, keeps
        the allowance for the search, as ``note`` says. The searched outcome itself is refused.
        """
        params = {"confounders": confounders, "strata": strata, "offset": offset}
        tables = self._tables(X, y=required(y), **params)
        finding, model = self._finding, self._refit(self._specification.read(tables))
        search = finding.correction if overlaps(finding.model, model) else None
        model.reported_coef(finding.names)
        table = finding.table(model, confidence_level, search)
        notes = table.get("note", [""] * len(table))
        return table.assign(note=[f"{OVERLAP_NOTE * bool(search)} {n}".strip() for n in notes])

    def _refit(self, frame: ModelFrame) -> ColumnsFit:
        study, model = self._specification.study(frame), self._model
        family = checked_outcome(study, type(model.family))
        return model.of(
            study, family, self._finding.columns(study.exposures), model.fixed_dispersion
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        (tags.regressor_tags or tags.classifier_tags).poor_score = True
        return tags


def fixed_dispersion(dispersion: object) -> float | None:
    if isinstance(dispersion, str) and dispersion == "pearson":
        return None
    return check_number("dispersion, unless it is 'pearson',", dispersion, low=0)
