"""Bayesian stick-breaking regression of an outcome that may be only partly known."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Bools, Floats, Ints
from skepi._estimator import checked_fit, stops_searches
from skepi._parameters import check_count, error_rate
from skepi.base import AdjustedClassifier
from skepi.data.frame import ModelFrame
from skepi.data.inputs import Tables, required, training_tables
from skepi.data.table import TableLike
from skepi.data.variables import Variable
from skepi.exceptions import check_memory
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.multinomial import refits, tables
from skepi.multinomial.labels import Classes
from skepi.multinomial.model import Outcome, Settings, StickModel
from skepi.multinomial.odds import Curves, reference_of
from skepi.multinomial.plot import CoefficientDisplay, OddsRatioDisplay
from skepi.multinomial.terms import Terms

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = Variable("y", "label", "y", optional=True)


class StickBreakingMultinomial(AdjustedClassifier):
    """Regression of classes of severity on exposures, when a row's class may be one of several.

    Each class in turn takes a logistic share of the probability that is left. A row's likelihood is
    the sum over the classes that it could be, which assumes that being left unresolved does not
    depend on which of them is true.

    Parameters
    ----------
    exposures : str, int, list or column selector, optional
        The exposure columns of X. By default all of them; with ``adjust`` they must be named.
    adjust : Adjustment, optional
        Confounders from the columns of X, without strata or an offset. Or pass them to ``fit``.
    classes : list, optional
        From the least to the most severe. Required if any label is joined, as in ``"icu|death"``.
    stick_order : list or "largest", optional
        The order in which classes take their shares, which is part of the model. By default that of
        ``classes``. The paper goes from the largest class to the smallest.
    interactions : bool
        Add the product of each pair of exposures.
    prior_scale, intercept_scale : float
        The standard deviations of the normal priors; infinity for flat ones. The first is for an
        exposure's interquartile range, a confounder's standard deviation, or a flag.
    scale_confounders : bool
        With False and ``intercept_scale=1``, the prior is exactly the paper's.
    unresolved_weights : dict of class to float, optional
        For a tipping-point analysis: how much likelier each class is to be left unresolved.
    sampler : {"hmc", "gibbs", "laplace"}
        The first two are exact. "laplace" is the normal approximation, for searches and studies.
    n_chains, n_warmup, n_draws : int
    n_jobs : int, optional
        The number of chains to run at once.
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    classes_ : ndarray
        Sorted, as are the columns of ``predict_proba``.
    class_order_, stick_order_ : list
    terms_ : list of str
    posterior_ : dict
        ``coef``, shaped (chain, draw, stick, term): log odds per unit of each column, with the
        intercept at zero. A product is of exposures less their means.
    coef_, mode_ : ndarray of shape (n_classes - 1, n_terms)
        The posterior mean and mode.
    exposures_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    References
    ----------
    Hoskovec et al. (2022). Association between air pollution and COVID-19 disease severity via
    Bayesian multinomial logistic regression with partially missing outcomes. *Environmetrics*.
    doi:10.1002/env.2751

    Examples
    --------
    >>> X = np.linspace(-2, 2, 60)[:, None]
    >>> y = ["mild"] * 20 + ["mild|icu", "icu"] * 10 + ["icu|death", "death"] * 10
    >>> model = StickBreakingMultinomial(classes=["mild", "icu", "death"], random_state=0)
    >>> model.fit(X, y).predict([[-2], [2]]).tolist()
    ['mild', 'death']
    """

    class_order_: list[Hashable]
    stick_order_: list[Hashable]
    terms_: list[str]
    _model: StickModel
    _sorted: Ints

    def __init__(
        self,
        exposures: Any = None,
        *,
        adjust: Adjustment | None = None,
        classes: Sequence[Any] | None = None,
        stick_order: Sequence[Any] | str | None = None,
        interactions: bool = False,
        prior_scale: float = 1.0,
        intercept_scale: float = 5.0,
        scale_confounders: bool = True,
        unresolved_weights: Mapping[Any, float] | None = None,
        sampler: str = "hmc",
        n_chains: int = 4,
        n_warmup: int = 300,
        n_draws: int = 500,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.exposures = exposures
        self.adjust = adjust
        self.classes = classes
        self.stick_order = stick_order
        self.interactions = interactions
        self.prior_scale = prior_scale
        self.intercept_scale = intercept_scale
        self.scale_confounders = scale_confounders
        self.unresolved_weights = unresolved_weights
        self.sampler = sampler
        self.n_chains = n_chains
        self.n_warmup = n_warmup
        self.n_draws = n_draws
        self.n_jobs = n_jobs
        self.random_state = random_state

    @checked_fit
    def fit(self, X: TableLike, y: ArrayLike, confounders: TableLike | None = None) -> Self:
        """Sample the posterior. ``y`` holds a class, several joined by ``|``, or NaN for any.

        Rows that lack an exposure or a confounder are left out.
        """
        given = training_tables(X, y=required(y), confounders=confounders)
        specification = self._specify(given)
        classes = Classes.of(self.classes, given["y"].column("y"), given["y"].labels("y"))
        frame = specification.read(given)
        classes.allowed(frame.readings[_LABELS])  # refuses a bad label even on an incomplete row
        specification, study = specification.fit(frame)

        allowed = classes.allowed(study.frame.readings[_LABELS])
        outcome = Outcome.of(classes, allowed, self.stick_order, self.unresolved_weights)
        terms = Terms.of(study, specification.exposures, self.interactions, self.scale_confounders)
        settings = Settings.of(self.get_params(deep=False), len(terms.names))
        model = StickModel.of(study, terms, outcome, settings)
        classes.warn_of_doubts(allowed)
        return self._store(given["X"], specification, study, **_attributes(model))

    @stops_searches
    def predict_log_proba(self, X: TableLike, confounders: TableLike | None = None) -> Floats:
        """The log of ``predict_proba``, which is right even where that underflows."""
        frame, design = self._read(X, confounders)
        return frame.in_place(self._model.mean_log_probabilities(design)[self._sorted].T)

    def predict_proba_draws(self, X: TableLike, confounders: TableLike | None = None) -> Floats:
        """The draws that ``predict_proba`` averages, shaped (draws, rows, classes)."""
        frame, design = self._read(X, confounders)
        draws = np.exp(self._model.log_probabilities(design)[self._sorted].T)
        return frame.in_place(draws).swapaxes(0, 1)

    @stops_searches
    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        confounders: TableLike | None = None,
    ) -> float:
        """The mean log probability of the classes that each complete row could be."""
        frame, design = self._read(X, confounders, y=y, sample_weight=sample_weight)
        logs = np.where(self._allowed(frame), self._model.mean_log_probabilities(design), -np.inf)
        weights = None if sample_weight is None else np.asarray(sample_weight)[frame.rows]
        return float(np.average(logsumexp(logs, axis=0), weights=weights))

    def impute(
        self,
        X: TableLike,
        y: ArrayLike,
        confounders: TableLike | None = None,
        *,
        n_draws: int | None = None,
    ) -> Any:
        """Each row's probabilities given the classes it could be, in the order of ``classes_``.

        With ``n_draws``, that many completed outcomes instead, shaped (draws, rows), for multiple
        imputation. An incomplete row gets NaN or None.
        """
        frame, design = self._read(X, confounders, y=y)
        model, allowed = self._model, self._allowed(frame)
        if n_draws is None:
            return frame.in_place(model.resolved(design, allowed)[self._sorted].T)
        n_draws = check_count("n_draws", n_draws)
        check_memory(n_draws, 3 * frame.n_given, "The draws", "Take fewer.")
        draws = model.imputed(design, allowed, n_draws, np.random.default_rng(model.settings.seed))
        names = np.array(self.class_order_, dtype=object)
        return frame.in_place(np.transpose([names[classes] for _, classes in draws]), None).T

    def summary(
        self, confidence_level: float = 0.95, *, per: float | Mapping[str, float] | str = 1
    ) -> pd.DataFrame:
        """Each stick's log odds of its class against the later ones, by term.

        They depend on the stick order: read effects from ``odds_ratios``. ``per`` is the rise in
        the exposures, as a number, a dict or "iqr". Confounders are per unit.
        """
        return tables.coefficients(self._fitted(), per, error_rate(confidence_level))

    def odds_ratios(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        values: Any = None,
        baseline: Any = None,
        per: float | Mapping[str, float] | str | None = None,
        others: float | Sequence[float] = 0.5,
        reference: Any = None,
        incremental: bool = False,
        profile: Mapping[str, Any] | str | None = None,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """Each class's odds at each ``value`` of a variable, over its odds at the ``baseline``.

        Rows are indexed by ``variable``, ``others`` and ``class``. ``supported`` is False where
        the data hold no such combination of exposures.

        Parameters
        ----------
        variables : str or list of str, optional
            Exposures, or the confounders' columns. By default every exposure.
        values, baseline : optional
            In the variable's units, or a dict of them by variable. By default the baseline is its
            mean, and the values lie within two interquartile ranges of that and the range seen.
        per : float, dict or "iqr", optional
            In place of a curve, one ratio for a rise of this size. Without a ``baseline`` it is
            centred between the quartiles, so that "iqr" goes from the lower to the upper.
        others : float or list of float
            The quantile at which the other exposures are held, such as ``[0.25, 0.5, 0.75]``.
        reference : class, optional
            What the odds are against. By default the least severe class.
        incremental : bool
            Take each class's odds against all less severe classes instead.
        profile : dict or "zeros", optional
            Values at which to hold the confounders' columns; the rest are as ``held_at()`` gives.
            The paper sets every term to zero.
        confidence_level : float
        """
        curves = Curves(self._fitted(), self._specification, profile)
        against = reference_of(self._model.outcome.classes, reference, incremental)
        alpha = error_rate(confidence_level)
        return curves.table(variables, values, baseline, per, others, against, alpha)

    def held_at(self, others: float = 0.5) -> dict[str, Any]:
        """Where ``odds_ratios`` holds each variable: a quantile, a median or a mode."""
        return Curves(self._fitted(), self._specification).held(others)

    def probability_changes(
        self, confidence_level: float = 0.95, *, per: float | Mapping[str, float] | str = "iqr"
    ) -> pd.DataFrame:
        """The change in each class's probability, averaged over the rows, if an exposure rose."""
        alpha = error_rate(confidence_level)
        return tables.probability_changes(self._fitted(), self._specification, per, alpha)

    def missingness(self) -> pd.DataFrame:
        """The training rows with each pattern of possible classes."""
        return tables.missingness(self._fitted())

    def predictive_check(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Counts of each class, completed by imputation, beside those that the model replicates.

        They are overall (quartile 0) and by quartile of each exposure. A ``p_value`` near 0 or 1
        shows a misfit.
        """
        return tables.predictive_check(self._fitted(), error_rate(confidence_level))

    def diagnostics(self) -> pd.DataFrame:
        """R-hat, and the bulk and tail effective sizes, of every coefficient."""
        return self._fitted().diagnostics.copy()

    def complete_cases(self) -> Self:
        """A copy that is fitted to the fully known outcomes alone, with the same scaling."""
        return self._refitted(refits.complete_cases(self._fitted().outcome))

    def collapsed(self, severe: Any) -> Self:
        """A copy with two classes: "mild", and "severe" for ``severe`` and all above it."""
        two = self._refitted(refits.collapsed(self._fitted().outcome, severe))
        return two.set_params(classes=two.class_order_, stick_order=two.stick_order_)

    def sensitivity(self, *, severe: Any = None, confidence_level: float = 0.95) -> pd.DataFrame:
        """``odds_ratios(per="iqr")`` in four analyses.

        They are this one, the complete cases, the sticks in reverse order, and two classes split
        at ``severe``, by default the middle class. ``unresolved_weights`` rule the last out.
        """
        curves = Curves(self._fitted(), self._specification)
        return refits.sensitivity(curves, severe, error_rate(confidence_level))

    def plot(
        self, variables: Any = None, *, ax: "Axes | None" = None, **params: Any
    ) -> OddsRatioDisplay:
        """Draw ``odds_ratios(variables, **params)``, with other exposures at their quartiles."""
        return OddsRatioDisplay.from_estimator(self, variables, ax=ax, **params)

    def plot_coefficients(
        self, terms: Any = None, *, ax: "Axes | None" = None, **params: Any
    ) -> CoefficientDisplay:
        """Draw ``summary(**params)`` beside that of ``complete_cases()``, which is fitted now."""
        return CoefficientDisplay.from_estimator(self, terms, ax=ax, **params)

    def _specify(self, given: Tables) -> Specification:
        specification = Specification.of(given, self.exposures, self.adjust)
        specification.refuse_strata_and_offset("StickBreakingMultinomial")
        return replace(specification, outcome=_LABELS, date=None)

    def _refitted(self, outcome: Outcome) -> Self:
        refit = copy(self)
        refit.__dict__.update(_attributes(self._model.refitted(outcome)))
        return refit

    def _fitted(self) -> StickModel:
        check_is_fitted(self)
        return self._model

    def _read(
        self, X: TableLike, confounders: TableLike | None, **given: Any
    ) -> tuple[ModelFrame, Floats]:
        tables = self._tables(X, confounders=confounders, **given)
        frame = self._specification.read(tables)
        frame = frame.usable() if "y" in tables else frame.complete()
        if not len(frame.rows):
            return frame, np.empty((0, len(self.terms_)))
        return frame, self._model.design_of(self._specification.apply(frame))

    def _allowed(self, frame: ModelFrame) -> Bools:
        return self._model.outcome.classes.allowed(frame.readings[_LABELS])


def _attributes(model: StickModel) -> dict[str, object]:
    order, coef = list(model.outcome.classes.order), model.terms.in_units(model.coef)
    by_name = np.argsort(order, kind="stable")
    return {
        "_model": model,
        "_sorted": by_name,
        "classes_": np.array(order)[by_name],
        "class_order_": order,
        "stick_order_": [order[k] for k in model.outcome.sticks],
        "terms_": list(model.terms.names),
        "posterior_": {"coef": coef},
        "coef_": coef.mean(axis=(0, 1)),
        "mode_": model.terms.in_units(model.mode),
    }
