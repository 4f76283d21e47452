"""Anderson's ordered stereotype model, which learns the spacing of an outcome's levels."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats, Ints
from skepi._estimator import checked_fit, stops_searches
from skepi._parameters import error_rate
from skepi.base import AdjustedClassifier
from skepi.data.frame import ModelFrame
from skepi.data.inputs import Tables, required, training_tables
from skepi.data.study import Study
from skepi.data.table import Table, TableLike
from skepi.data.variables import Variable
from skepi.exceptions import SkepiError, listed
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.genetics.levels import Levels, has_order, in_order
from skepi.genetics.stereotype import tables
from skepi.genetics.stereotype.model import StereotypeModel
from skepi.inference.plot import ForestDisplay
from skepi.plotting.display import state_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = Variable("y", "label", "y")
_MOST_LEVELS = 100


class OrderedStereotype(AdjustedClassifier):
    """Regression of an ordinal outcome that gives each level a score.

    The model is ``log P(y = k) / P(y = 1) = mu_k + phi_k x'b`` with ``0 = phi_1 <= ... <= phi_K =
    1``, where x holds the exposures and the confounders. Levels that x cannot tell apart get the
    same score, and can be merged.

    Parameters
    ----------
    exposures : str, int, list or column selector, optional
        The exposure columns of X. By default all of them; with ``adjust`` they must be named.
    adjust : Adjustment, optional
        Confounders from the columns of X, without strata or an offset. Or pass them to ``fit``.
    classes : list, optional
        The levels, from the lowest. Not needed for numbers or an ordered categorical.
    ordered : bool
        With False, the scores between the first and the last are free.
    merge_tolerance : float
        Neighbours whose scores are this close on the scale 1 to K are proposed for merging.
    merge : list of lists, optional
        Neighbouring levels to fit as one, such as ``[[4, 5, 6]]``. y keeps its own labels.

    Attributes
    ----------
    classes_ : ndarray
        Sorted, as are the columns of ``predict_proba``. After a merge they are text, as ``"4+5"``.
    class_order_ : list
        From the lowest. The next three attributes follow it.
    scores_, rescaled_scores_, intercepts_ : ndarray of shape (n_classes,)
        phi, ``1 + (K - 1) phi`` and mu.
    terms_ : list of str
    coef_ : ndarray of shape (n_terms,)
        The log odds of the highest level against the lowest, per unit of each term.
    covariance_ : ndarray
        Of ``intercepts_``, ``scores_`` and ``coef_`` in turn, taking any ties as known.
    proposed_merge_ : list of lists
        The runs of tied or near levels, by their labels in y.
    identified_ : bool
        False if the slopes are too weak to identify the scores, or run to infinity.
    log_likelihood_ : float
    exposures_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    References
    ----------
    The model is from Anderson (1984), as used in
    *Modeling Unobserved Heterogeneity in Susceptibility to Ambient Benzo[a]pyrene Concentration
    among Children with Allergic Asthma Using an Unsupervised Learning Algorithm*.

    Examples
    --------
    >>> X = np.repeat([0, 1, 0, 1, 0, 1], [40, 10, 20, 20, 20, 20])[:, None]
    >>> y = np.repeat([1, 2, 3], [50, 40, 40])
    >>> model = OrderedStereotype().fit(X, y)
    >>> model.scores_.round(3), model.proposed_merge_
    (array([0., 1., 1.]), [[2, 3]])
    >>> model.merged().level_scores([1, 2, 3])
    array([1., 2., 2.])
    """

    _model: StereotypeModel
    _sorted: Ints

    def __init__(
        self,
        exposures: Any = None,
        *,
        adjust: Adjustment | None = None,
        classes: Sequence[Any] | None = None,
        ordered: bool = True,
        merge_tolerance: float = 0.1,
        merge: Sequence[Sequence[Any]] | None = None,
    ) -> None:
        self.exposures = exposures
        self.adjust = adjust
        self.classes = classes
        self.ordered = ordered
        self.merge_tolerance = merge_tolerance
        self.merge = merge

    @checked_fit
    def fit(self, X: TableLike, y: ArrayLike, confounders: TableLike | None = None) -> Self:
        """Maximise the likelihood. Rows that lack a value are left out."""
        given = training_tables(X, y=required(y), confounders=confounders)
        specification, levels = self._specify(given), self._levels_of(given["y"])
        specification, study = specification.fit(specification.read(given))

        names = [*study.exposure_names, *study.confounder_names]
        columns = tables.Columns.of(_terms(study), names, len(study.exposure_names))
        positions = levels.positions(study.frame.readings[_LABELS], "y")
        model = StereotypeModel.of(columns, positions, levels, self.ordered, self.merge_tolerance)
        return self._store(given["X"], specification, study, **_attributes(model))

    @stops_searches
    def predict_log_proba(self, X: TableLike, confounders: TableLike | None = None) -> Floats:
        """The log of ``predict_proba``, which is right even where that underflows."""
        frame = self._read(X, confounders).complete()
        return frame.in_place(self._log_probabilities(frame)[:, self._sorted])

    @stops_searches
    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        confounders: TableLike | None = None,
    ) -> float:
        """The mean log probability of each complete row's level.

        Merged levels split theirs as in training, so that merges can be compared.
        """
        frame = self._read(X, confounders, y=y, sample_weight=sample_weight).usable()
        model = self._model
        positions = model.levels.positions(frame.readings[_LABELS], "y")
        ranks, counts = model.levels.ranks[positions], np.bincount(model.positions)
        if unseen := [model.levels.given[k] for k in np.setdiff1d(positions, model.positions)]:
            raise SkepiError(f"fit saw no row with y = {listed(unseen)}. Use stratified folds.")
        logs = self._log_probabilities(frame)[np.arange(len(ranks)), ranks]
        logs += np.log(counts[positions] / model.counts[ranks])
        weights = None if sample_weight is None else np.asarray(sample_weight)[frame.rows]
        return float(np.average(logs, weights=weights))

    def summary(
        self, confidence_level: float = 0.95, *, per: float | Mapping[str, float] | str = 1
    ) -> pd.DataFrame:
        """Each term's odds ratio for the highest level against the lowest.

        ``per`` is the rise in the exposures: a number, a dict or "iqr". Confounders are per unit.
        """
        check_is_fitted(self)
        table = tables.slope_table(
            self._model.estimates, self._model.columns, per, error_rate(confidence_level)
        )
        return table.assign(level=self.class_order_[-1], relative_to=self.class_order_[0])

    def plot_forest(
        self,
        *,
        confidence_level: float = 0.95,
        per: float | Mapping[str, float] | str = 1,
        ax: "Axes | None" = None,
    ) -> ForestDisplay:
        """Draw the ratios of ``summary``."""
        table = self.summary(confidence_level, per=per)
        rows = table.per.items()
        labels = {term: f"{self.class_order_[-1]}, per {step:.3g} of {term}" for term, step in rows}
        display = ForestDisplay(table, labels=labels).plot(ax)
        state_level(display.ax_, confidence_level)
        return display

    def levels(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Each level's score, whether it is ``tied``, and what it would ``merge_into``.

        The first and last scores are fixed and tied ones are on the boundary, so these have no
        standard error.
        """
        check_is_fitted(self)
        model, alpha = self._model, error_rate(confidence_level)
        proposed = model.levels.merged(self._all_merges())
        return tables.level_table(
            model.estimates, model.levels, model.counts, proposed, model.ordered, alpha
        )

    def merged(self, merge: Sequence[Sequence[Any]] | None = None) -> Self:
        """A copy, refitted with the proposed merge added, or with ``merge`` in place of its own."""
        check_is_fitted(self)
        merge, old = self._all_merges() if merge is None else merge, self._model
        model = StereotypeModel.of(
            old.columns, old.positions, old.levels.merged(merge), self.ordered, self.merge_tolerance
        )
        refit = copy(self)
        refit.__dict__.update(_attributes(model), merge=merge)
        return refit

    def level_scores(self, y: ArrayLike) -> Floats:
        """The rescaled score of each row's level, to use in place of y. NaN stays NaN."""
        check_is_fitted(self)
        table = Table.of_columns(y, "y")
        if len(table.names) != 1:
            raise SkepiError(f"y must be one column, but it has {len(table.names)}.")
        positions = self._model.levels.positions(table.labels(table.names[0]), "y")
        return np.append(self.rescaled_scores_[self._model.levels.ranks], np.nan)[positions]

    def _specify(self, given: Tables) -> Specification:
        specification = Specification.of(given, self.exposures, self.adjust)
        specification.refuse_strata_and_offset("This model")
        return replace(specification, outcome=_LABELS, date=None)

    def _levels_of(self, table: Table) -> Levels:
        column, labels, order = table.column("y"), table.labels("y"), self.classes
        if order is None:
            order = in_order(column, labels)
            declared = isinstance(column, pd.Categorical)
            if (labels.categories.dtype.kind == "f" and not declared) or len(order) > _MOST_LEVELS:
                raise SkepiError(
                    "Unknown label type: y is continuous, but must hold a few levels. Cut it into "
                    "bands, or list its levels in classes=."
                )
            if self.ordered and len(order) > 2 and not has_order(column, labels):
                raise SkepiError(
                    f"The levels of y ({listed(order, 12)}) have no order, and the results depend "
                    "on it. List them from the lowest in classes=, or pass an ordered categorical."
                )
        levels = Levels.of(order, "classes")
        levels.positions(labels, "y")  # a bad label is refused even on a row that is left out
        return levels.merged(() if self.merge is None else self.merge)

    def _all_merges(self) -> list[list[Any]]:
        merged = self._model.levels.merged(self._model.levels.groups + self.proposed_merge_)
        return [group for group in merged.groups if len(group) > 1]

    def _read(self, X: TableLike, confounders: TableLike | None, **others: Any) -> ModelFrame:
        given = self._tables(X, confounders=confounders, **others)
        return self._specification.read(given)

    def _log_probabilities(self, frame: ModelFrame) -> Floats:
        if not len(frame.rows):
            return np.empty((0, len(self.scores_)))
        index = _terms(self._specification.apply(frame)) @ self.coef_
        return np.asarray(log_softmax(self.intercepts_ + np.outer(index, self.scores_), axis=1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # one direction cannot part classes in any layout
        return tags


def _attributes(model: StereotypeModel) -> dict[str, object]:
    fit, names = model.estimates, model.levels.names
    by_name = np.argsort(names, kind="stable")
    return {
        "_model": model,
        "_sorted": by_name,
        "classes_": np.array(names)[by_name],
        "class_order_": names,
        "terms_": model.columns.names,
        "intercepts_": fit.intercepts,
        "scores_": fit.scores,
        "rescaled_scores_": tables.rescaled(fit.scores),
        "coef_": fit.slopes,
        "covariance_": fit.covariance,
        "log_likelihood_": fit.log_likelihood,
        "identified_": fit.converged and not model.columns.doubt(fit),
        "proposed_merge_": model.proposed_merge,
    }


def _terms(study: Study) -> Floats:
    return np.hstack([study.exposures, study.dense_confounders])
