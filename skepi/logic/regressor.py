"""Logic regression on any binary predictors."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._parameters import check_count, draw_seed
from skepi.base import SearchModel, only_for
from skepi.data.study import Study
from skepi.exceptions import warn
from skepi.families import Family, Poisson
from skepi.formula import Adjustment
from skepi.inference.diagnostics import attributable
from skepi.logic.expression import MOST_LEAVES
from skepi.logic.finding import Rules, binarised
from skepi.logic.plot import ScoreBySizeDisplay
from skepi.logic.search.additive import AdditiveSearch
from skepi.logic.search.path import find_path, size_and_folds
from skepi.solver.fit import fit_glm


class LogicRegressor(SearchModel):
    """Regression on Boolean rules of binary predictors, adjusted for confounders.

    It searches for the rules, such as ``(a and not b) or c``, that best explain the outcome.
    Each is turned to hold on the fewer rows, and its effect is relative to the rest.

    Parameters
    ----------
    exposures : str, int, list or column selector, optional
        The 0/1 columns of X. By default all of them; with ``adjust`` they must be named. Any
        other values are read as "above 0", with a warning.
    adjust : Adjustment, optional
        Confounders, strata and an offset from the columns of X. Or pass them to ``fit``.
    family : {"poisson", "binomial", "normal"}
        Counts; yes or no, within matched sets if there are strata; or measurements.
    n_trees : int
        The most rules. Their effects add, on the scale of the linear predictor.
    n_leaves : "cv" or int
        The most leaves in all rules together. By default ten folds choose it: blocks of time for a
        series, and otherwise folds that keep clusters and matched sets whole.
    max_leaves : int
        The largest size that cross-validation tries, up to 16.
    min_days : int
        The fewest rows on which a rule must hold, and on which it must fail.
    date, dispersion, dependence, cluster
        As in ``AdjustedPoissonRegressor``. The dispersion of a measurement is its residual
        variance, and that of a yes/no outcome is 1.
    random_state : int, RandomState or Generator, optional
        For the annealing. None is a fixed seed.

    Attributes
    ----------
    rules_ : list of Rule
        Empty, with a warning, if no rule is possible.
    coef_ : ndarray of shape (n_rules,)
        Log rate ratios, log odds ratios, or differences in the mean.
    n_leaves_ : int
        In all the rules.
    path_ : DataFrame
        By size: the best ``rules``, their chi-square ``score`` and, after cross-validation, the
        ``held_out_score`` with the ``standard_error`` of its gap to the best. For a yes/no outcome
        ``score`` is the drop in deviance.
    exposures_, dispersion_, deviance_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    References
    ----------
    Ruczinski, Kooperberg and LeBlanc (2003). Logic regression. Journal of Computational and
    Graphical Statistics 12:475.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.random((500, 4)) < 0.5, columns=list("abcd"))
    >>> y = rng.poisson(np.where(X.a & ~X.c, 30, 20))
    >>> LogicRegressor().fit(X, y).rules_
    [Rule('a and not c')]
    """

    _finding: Rules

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
        dependence: str = "auto",
        cluster: str | None = None,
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
        self.dependence = dependence
        self.cluster = cluster
        self.random_state = random_state

    def summary(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Each rule's ``rate_ratio``, ``odds_ratio`` or ``difference``, with the others fixed.

        ``lower``, ``upper`` and ``p_value`` allow for dependence between rows and, by Bonferroni's
        bound, for every model of every size. The estimates themselves lean away from no effect.
        The ``naive_`` columns are the conventional figures.
        """
        check_is_fitted(self)
        return self._finding.summary(confidence_level)

    def search_p_value(self) -> float:
        """The chance, were there no effect, of a rule that stands out as much as any here."""
        return float(np.nanmin([*self.summary()["p_value"], 1]))

    @only_for(Poisson)
    def attributable(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """For counts: the events, and their fraction, due to each rule and to ``"all"`` together.

        They are those that would not have happened had the rule failed on every day. The intervals
        allow for the search.
        """
        check_is_fitted(self)
        model, search = self._model, self._finding.correction
        table = attributable(model, model.columns, confidence_level, search)
        table["relative_to"] = "days on which it fails"
        return table.set_axis(pd.Index([*self._finding.names, "all"], name="rule"))

    def plot_path(self, *, ax: Any = None) -> ScoreBySizeDisplay:
        """Draw the score by the number of leaves, as searched and held out."""
        check_is_fitted(self)
        chosen = self.path_.rules.map(lambda rules: [*rules] == self.rules_).idxmax()
        return ScoreBySizeDisplay(self.path_, chosen=chosen).plot(ax=ax)

    def _find(self, study: Study, family: Family, dispersion: float | None) -> Rules:
        n_trees = check_count("n_trees", self.n_trees, most=MOST_LEAVES)
        largest, folds = size_and_folds(self.n_leaves, self.max_leaves, study, family)
        min_days, seed = check_count("min_days", self.min_days), draw_seed(self.random_state)
        holds, confounders = (
            binarised(study.exposures, study.exposure_names),
            study.dense_confounders,
        )
        base = fit_glm(family, confounders)
        if n_trees > 1:
            search = AdditiveSearch(family, confounders, holds, n_trees, largest, min_days, seed)
            models, path = search.path(base, folds)
        else:
            path = find_path(base, holds, largest, min_days, folds, seed)
            models = [() if tree is None else (tree,) for tree in path.expressions]
        path = replace(path, simplest_within_error=not study.serial)
        if not models[path.size - 1]:
            warn(
                f"No rule holds on {min_days} rows, fails on as many and differs from the "
                "adjustment, so there is none. Check that the exposures vary, or lower min_days."
            )
        return Rules.of(study, family, dispersion, models, path, n_trees)
