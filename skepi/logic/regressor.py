"""Logic regression on any binary predictors."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import TINY, Bools, Floats, Ints
from skepi._estimator import stops_searches
from skepi._parameters import check_choice, check_count, draw_seed
from skepi.data.frame import ModelFrame
from skepi.data.inputs import required
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.exceptions import SkepiError, listed, warn
from skepi.families.poisson import Counts
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.glm.base import CountModel
from skepi.inference.diagnostics import attributable
from skepi.inference.model import AdjustedFit, ColumnsFit
from skepi.inference.overlap import OVERLAP_NOTE
from skepi.inference.selection import SearchCorrection
from skepi.logic.expression import MOST_LEAVES
from skepi.logic.normal import LeastSquares, NormalFit, explained_share, less_offset, ones_of
from skepi.logic.plot import ScoreBySizeDisplay
from skepi.logic.rule import Indicator, Rule
from skepi.logic.search.additive import AdditiveSearch, Trees, bonferroni
from skepi.logic.search.path import Path, find_path, size_and_folds
from skepi.logic.search.target import Target
from skepi.solver.fit import PoissonFit, fit_poisson


def _has_rates(model: "LogicRegressor") -> bool:
    if model.family == "normal":
        raise AttributeError("A model with family='normal' has differences, not rate ratios.")
    return True


class LogicRegressor(CountModel):
    """Regression on Boolean rules of binary predictors, adjusted for confounders.

    It searches for the rules, such as ``(a and not b) or c``, that best explain the outcome
    (Ruczinski, Kooperberg and LeBlanc 2003). Each is turned to hold on the fewer rows, and its
    effect is relative to the rest.

    Parameters
    ----------
    exposures : str, int, list or column selector, optional
        The 0/1 columns of X. By default all of them; with ``adjust`` they must be named. Any
        other values are read as "above 0", with a warning.
    adjust : Adjustment, optional
        Confounders, strata and an offset from the columns of X. Or pass them to ``fit``.
    family : {"poisson", "normal"}
        Counts with a log link, or measurements by least squares.
    n_trees : int
        The most rules. Their effects add, on the log scale for counts.
    n_leaves : "cv" or int
        The most leaves in all rules together. By default ten blocks of time choose it.
    max_leaves : int
        The largest size that cross-validation tries, up to 16.
    min_days : int
        The fewest rows on which a rule must hold, and on which it must fail.
    date : str, optional
        The date column, for the folds and for serial correlation. By default that of ``adjust``;
        without one, row order is taken as time order.
    dispersion : "pearson" or float
        Estimated by default. For ``family="normal"`` it is the residual variance.
    random_state : int, RandomState or Generator, optional
        For the annealing. None is a fixed seed.

    Attributes
    ----------
    rules_ : list of Rule
        Empty, with a warning, if no rule is possible.
    coef_ : ndarray of shape (n_rules,)
        Log rate ratios, or differences in the mean.
    n_leaves_ : int
        In all the rules.
    path_ : DataFrame
        By size: the best ``rules``, their chi-square ``score`` and, after cross-validation, the
        ``held_out_score`` with the ``standard_error`` of its gap to the best.
    exposures_, dispersion_, deviance_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.random((500, 4)) < 0.5, columns=list("abcd"))
    >>> y = rng.poisson(np.where(X.a & ~X.c, 30, 20))
    >>> LogicRegressor().fit(X, y).rules_
    [Rule('a and not c')]
    """

    def __init__(
        self,
        exposures: Any = None,
        *,
        adjust: Adjustment | None = None,
        family: str = "poisson",
        n_trees: int = 1,
        n_leaves: int | str = "cv",
        max_leaves: int = 8,
        min_days: int = 15,
        date: str | None = None,
        dispersion: str | float = "pearson",
        random_state: Any = None,
    ) -> None:
        self.exposures = exposures
        self.adjust = adjust
        self.family = family
        self.n_trees = n_trees
        self.n_leaves = n_leaves
        self.max_leaves = max_leaves
        self.min_days = min_days
        self.date = date
        self.dispersion = dispersion
        self.random_state = random_state

    def summary(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Each rule's ``rate_ratio``, or its ``difference`` in the mean, with the others fixed.

        ``lower``, ``upper`` and ``p_value`` allow for serial correlation and, by Bonferroni's
        bound, for every model of every size. The estimates themselves lean away from no effect.
        The ``naive_`` columns are the conventional figures.
        """
        check_is_fitted(self)
        return self._table(self._model, confidence_level, self._allowance)

    def search_p_value(self) -> float:
        """The chance, were there no effect, of a rule that stands out as much as any here."""
        return float(np.nanmin([*self.summary()["p_value"], 1]))

    @available_if(_has_rates)
    def attributable(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The events, and their fraction, due to each rule and to ``"all"`` together.

        They are those that would not have happened had the rule failed on every day. The intervals
        allow for the search.
        """
        check_is_fitted(self)
        table = attributable(self._model, self._model.columns, confidence_level, self._allowance)
        table["relative_to"] = "days on which it fails"
        return table.set_axis(pd.Index([*self._effect_names(), "all"], name="rule"))

    def confirm(
        self,
        X: Any,
        y: Any,
        confounders: Any = None,
        strata: Any = None,
        offset: Any = None,
        *,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """The table of ``summary`` for these rules on other rows or outcomes.

        The adjustment is fitted afresh. Nothing is searched, so each interval allows only for
        serial correlation. But another outcome of the rows that were searched keeps the allowance
        for the search, as ``note`` says.
        """
        model, searched = self._refit(X, y, confounders=confounders, strata=strata, offset=offset)
        table = self._table(model, confidence_level, self._allowance if searched else None)
        return table.assign(note=OVERLAP_NOTE * searched)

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
        """The share of the adjustment-only deviance, or sum of squares, that the rules remove.

        The adjustment is fitted afresh on these rows, so they may be of other years and strata.
        ``sample_weight`` is there only because a ``Pipeline`` routes nothing without it.
        """
        params = {"confounders": confounders, "strata": strata, "offset": offset}
        check_is_fitted(self)
        if not self._normal:
            return super().score(X, y, sample_weight, **params)
        if sample_weight is not None:
            raise SkepiError("LogicRegressor takes no sample_weight.")
        self._refuse_search_of_adjustments()
        frame = self._specification.undated().read(self._tables(X, y=required(y), **params))
        study = self._specification.study(frame.usable())
        return explained_share(study, self._columns(study.exposures) @ self._model.coef)

    predict_rate_ratio = available_if(_has_rates)(CountModel.predict_rate_ratio)
    plot_forest = available_if(_has_rates)(CountModel.plot_forest)
    confounder_curves = available_if(_has_rates)(CountModel.confounder_curves)

    def diagnostics(self) -> pd.Series:
        """Rows used and dropped, strata, dispersion and residual autocorrelation."""
        return super().diagnostics().drop(["events"] if self._normal else [])

    def plot_path(self, *, ax: Any = None) -> ScoreBySizeDisplay:
        """Draw the score by the number of leaves, as searched and held out."""
        check_is_fitted(self)
        chosen = self.path_.rules.map(lambda rules: [*rules] == self.rules_).idxmax()
        return ScoreBySizeDisplay(self.path_, chosen=chosen).plot(ax=ax)

    def _fit(self, table: Table, specification: Specification, frame: ModelFrame) -> Self:
        self._normal = check_choice("family", self.family, ("poisson", "normal")) == "normal"
        return super()._fit(table, specification, frame)

    def _counts_of(self, study: Study) -> Counts:
        return ones_of(study) if self._normal else super()._counts_of(study)

    def _fit_study(self, study: Study, counts: Counts, dispersion: float | None) -> AdjustedFit:
        self._binary = _is_binary(study.exposures)
        models, path = self._search(study, counts)
        indicators = [Indicator(name) for name in self._specification.exposures]
        rules = [tuple(Rule.of(tree, indicators) for tree in trees) for trees in models]
        self.rules_ = list(rules[path.size - 1])
        self.n_leaves_ = sum(rule.n_leaves for rule in self.rules_)
        self._allowance = bonferroni(len(indicators), self.n_trees, max(self.n_leaves_, 1))
        if not self.rules_:
            warn(
                f"No rule holds on {self.min_days} rows, fails on as many and differs from the "
                "adjustment, so there is none. Check that the exposures vary, or lower min_days."
            )
        kind = NormalFit if self._normal else AdjustedFit
        model = kind.of(study, counts, self._columns(study.exposures), dispersion)
        table = path.table(indicators, max(model.dispersion, TINY**0.5)).drop(columns="rule")
        self.path_ = table.assign(rules=pd.Series(rules, table.index))
        return model

    def _search(self, study: Study, counts: Counts) -> tuple[list[Trees], Path]:
        n_trees = check_count("n_trees", self.n_trees, most=MOST_LEAVES)
        largest, folds = size_and_folds(self.n_leaves, self.max_leaves, study)
        min_days, seed = check_count("min_days", self.min_days), draw_seed(self.random_state)
        indicators = _binarised(study.exposures, self._specification.exposures)

        def fit(rows: Ints, columns: Floats) -> PoissonFit:
            design = np.hstack([study.dense_confounders[rows], columns])
            if self._normal:
                return LeastSquares.of(less_offset(study)[rows], counts.take(rows), design)
            return fit_poisson(counts.take(rows), design)

        base = fit(np.arange(len(indicators)), np.empty((len(indicators), 0)))
        target = Target(base, base.residuals)
        if n_trees > 1:
            search = AdditiveSearch(fit, indicators, n_trees, largest, min_days, seed)
            return search.path(target, folds)
        path = find_path(target, indicators, largest, min_days, folds, seed)
        return [() if tree is None else (tree,) for tree in path.expressions], path

    def _table(
        self, model: ColumnsFit, level: float, search: SearchCorrection | None
    ) -> pd.DataFrame:
        effects = model.effects(np.eye(len(self.rules_)))
        table = effects.table(level, search)
        if self._normal:
            table = table.rename(columns={"rate_ratio": "difference"})
            table["difference"] = effects.log_ratio
            table["lower"], table["upper"] = effects.limits(level, search)
            naive = replace(effects, se=effects.naive_se)
            table["naive_lower"], table["naive_upper"] = naive.limits(level)
        days = model.columns.sum(axis=0).astype(int)
        table.insert(0, "days", days)
        table["relative_to"] = "days on which it fails"
        table["referent_days"] = len(model.columns) - days
        return table.set_axis(pd.Index(self._effect_names(), name="rule"))

    def _columns(self, exposures: Floats) -> Floats:
        used = np.isin(
            self._specification.exposures, [c for rule in self.rules_ for c in rule.columns]
        )
        if (recoded := used & self._binary & ~_is_binary(exposures)).any():
            raise SkepiError(
                f"{listed(np.array(self._specification.exposures)[recoded])} held only 0 and 1 "
                "in fit, and now holds other values. Code it as it was: 1 for yes and 0 for no."
            )
        columns = [rule.holds(exposures, self._specification.exposures) for rule in self.rules_]
        return np.array(columns, dtype=float).reshape(len(columns), len(exposures)).T

    def _effect_names(self) -> list[str]:
        return [str(rule) for rule in self.rules_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        tags.target_tags.positive_only = self.family != "normal"
        return tags


def _is_binary(exposures: Floats) -> Bools:
    return np.asarray(((exposures == 0) | (exposures == 1)).all(axis=0))


def _binarised(exposures: Floats, names: list[str]) -> Bools:
    ones, twos = exposures == 1, exposures == 2
    if (coded := (ones | twos).all(axis=0) & ones.any(axis=0) & twos.any(axis=0)).any():
        raise SkepiError(
            f"{listed(np.array(names)[coded])} is coded 1 and 2, and both would be read as yes. "
            "Pass a column that is true for yes, such as X['smoker'] == 1."
        )
    if (other := ~_is_binary(exposures)).any():
        warn(
            f"The values of {listed(np.array(names)[other])} are not all 0 or 1, so they are read "
            "as 'above 0'. For another threshold, pass a column such as X['t'] > 30."
        )
    return exposures > 0
