"""The day-type tree of one city."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats, Ints
from skepi._estimator import stops_searches
from skepi._parameters import check_choice, check_count, check_number, draw_seed
from skepi.data.frame import ModelFrame
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.exceptions import TooFewDaysError, check_memory, warn
from skepi.families.poisson import Counts
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.glm.base import CountModel
from skepi.inference.model import AdjustedFit
from skepi.tree.grow import DEEPEST, Limits, grow
from skepi.tree.levels import Grid, spell
from skepi.tree.plot import DayTypeTreeDisplay
from skepi.tree.report import TreeReport

ENOUGH_REFERENT_DAYS = 100


class DayTypeTree(CountModel):
    """A regression tree on the levels of several exposures, adjusted for confounders.

    Each exposure is cut into levels. Days with every level at 1 are the referent. The others are
    split by Wald tests in the adjusted quasi-Poisson model, and each leaf gets a rate ratio against
    the referent (Gass et al. 2015, Environmental Health 14:58).

    Parameters
    ----------
    exposures : str, int, list or column selector, optional
        The exposure columns of X. By default all of them; with ``adjust`` they must be named.
    adjust : Adjustment, optional
        Confounders, strata and an offset from the columns of X. Or pass them to ``fit``.
    quantiles : sequence of float
        Where to cut the exposures that are not in ``cuts``.
    cuts : dict of str to list of float, optional
        Cuts in the exposures' own units. A value equal to a cut is in the lower level.
    alpha : float
        A node is split if its smallest p-value is below this.
    min_days : int
        The fewest days on either side of a split.
    max_leaves : int, optional
        Not counting the referent. The smallest p-values are split first.
    max_depth : int, optional
    split_on : {"all", "node"}
        The days that test a split below the root: all non-referent days, or the node's own.
    date : str, optional
        The date column, for serial correlation. By default that of ``adjust``; without one, the
        rows must be in time order.
    dispersion : "pearson" or float
        Estimated by default; 1 gives plain Poisson.
    random_state : int, RandomState or Generator, optional
        For the draws behind the intervals. The tree itself is not random, and None is a fixed seed.

    Attributes
    ----------
    cuts_ : dict of str to list of float
    splits_ : DataFrame
        By node: the ``exposure``, the highest ``level`` of the low child and its ``cut``, the
        conventional ``p_value``, the node's ``days``, and the ``rate_ratio`` of high to low.
        That p-value does not allow for the search: report ``search_p_value()``.
        Node n has the children 2n (low) and 2n + 1 (high).
    leaves_ : dict of int to dict
        For each leaf, the lowest and the highest level of each exposure.
    coef_ : ndarray of shape (n_leaves,)
        The leaves' log rate ratios.
    exposures_, dispersion_, deviance_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    Examples
    --------
    >>> from skepi.simulate import make_day_types
    >>> days = make_day_types(random_state=0).frame
    >>> adjust = Adjustment.case_crossover(temperature="temperature")
    >>> tree = DayTypeTree(["o3", "no2", "pm10"], adjust=adjust).fit(days, days.deaths)
    >>> tree.search_p_value() < 0.05
    True
    """

    def __init__(
        self,
        exposures: Any = None,
        *,
        adjust: Adjustment | None = None,
        quantiles: Sequence[float] = (0.4, 0.6, 0.8),
        cuts: Mapping[str, Sequence[float]] | None = None,
        alpha: float = 0.15,
        min_days: int = 60,
        max_leaves: int | None = None,
        max_depth: int | None = None,
        split_on: str = "all",
        date: str | None = None,
        dispersion: str | float = "pearson",
        random_state: Any = None,
    ) -> None:
        self.exposures = exposures
        self.adjust = adjust
        self.quantiles = quantiles
        self.cuts = cuts
        self.alpha = alpha
        self.min_days = min_days
        self.max_leaves = max_leaves
        self.max_depth = max_depth
        self.split_on = split_on
        self.date = date
        self.dispersion = dispersion
        self.random_state = random_state

    @stops_searches
    def apply(self, X: Any) -> Ints:
        """Each day's leaf: 0 for the referent, and -1 where an exposure is missing."""
        frame, exposures = self._read_exposures(X)
        return frame.in_place(self._tree.apply(self._grid.levels(exposures)), -1)

    def day_types(self, X: Any) -> Any:
        """Each day's levels, such as ``"2/2/4"``; None where an exposure is missing."""
        frame, exposures = self._read_exposures(X)
        return frame.in_place(np.array(spell(self._grid.levels(exposures)), dtype=object), None)

    def summary(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Each leaf's rate ratio against the referent days.

        ``lower``, ``upper`` and ``p_value`` allow for serial correlation and for the search. They
        hold for all leaves at once, and for any ``alpha``, ``max_leaves`` or ``max_depth``. They do
        not cover a choice of exposures or cuts, and the ratios themselves lean away from 1. The
        ``naive_`` columns are the conventional figures.
        """
        check_is_fitted(self)
        return self._report.summary(confidence_level)

    def search_p_value(self) -> float:
        """The chance, were there no effect, of finding a node that stands out as much as any here.

        Each node is compared with all other days, so this has more power than the leaves' tests
        against the referent alone.
        """
        check_is_fitted(self)
        return self._report.search_p_value()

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
        """The table of ``summary`` for these cuts and leaves on other years, cities or outcomes.

        The adjustment is fitted afresh. Nothing is searched, so each interval stands alone and
        allows only for serial correlation. But another outcome on the days and in the place that
        were searched, such as one age group, keeps the allowance for the search, as ``note`` says.
        """
        model, searched = self._refit(X, y, confounders=confounders, strata=strata, offset=offset)
        return self._report.confirmation(model, confidence_level, searched)

    def attributable(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The events, and their fraction, due to each leaf and to ``"all"`` together.

        They are those that would not have happened had its days been like the referent days. The
        intervals allow for the search.
        """
        check_is_fitted(self)
        return self._report.attributable(confidence_level)

    def export_text(self, confidence_level: float = 0.95) -> str:
        """The tree as indented text, with each leaf's days, rate ratio and interval."""
        check_is_fitted(self)
        return self._report.text(confidence_level)

    def plot(self, *, confidence_level: float = 0.95, ax: Any = None) -> DayTypeTreeDisplay:
        """Draw the tree, with each leaf's levels, days and rate ratio. Needs the ``plot`` extra."""
        return DayTypeTreeDisplay.from_estimator(self, confidence_level=confidence_level, ax=ax)

    def _fit(self, table: Table, specification: Specification, frame: ModelFrame) -> Self:
        seed = draw_seed(self.random_state)
        super()._fit(table, specification, frame)
        self._report = TreeReport(self._grid, self._model, self.min_days, seed, self._tree)
        self.cuts_ = {name: list(cuts) for name, cuts in self._grid.cuts.items()}
        self.splits_ = self._report.splits()
        self.leaves_ = {
            leaf: dict(zip(self.cuts_, zip(box.low, box.high, strict=True), strict=True))
            for leaf, box in sorted(self._tree.boxes.items())
            if leaf not in self._tree.splits
        }
        return self

    def _fit_study(self, study: Study, counts: Counts, dispersion: float | None) -> AdjustedFit:
        limits = self._limits()
        within_node = check_choice("split_on", self.split_on, ("all", "node")) == "node"
        self._grid = grid = Grid.of(self._specification, study.exposures, self.quantiles, self.cuts)
        levels = grid.levels(study.exposures)
        n_splits = sum(map(len, grid.cuts.values()))
        check_memory(len(levels), 4 * n_splits, "The candidate splits", "Use fewer cuts.")
        rows = np.flatnonzero(~grid.referent.holds(levels))
        _check_referent(grid, len(levels) - len(rows), len(levels))
        self._tree = grow(
            counts.take(rows),
            study.dense_confounders[rows],
            levels[rows],
            grid.whole,
            limits,
            within_node=within_node,
            dispersion=dispersion,
        )
        return super()._fit_study(study, counts, dispersion)

    def _limits(self) -> Limits:
        return Limits(
            check_number("alpha", self.alpha, 0, 1),
            check_count("min_days", self.min_days),
            np.inf if self.max_leaves is None else check_count("max_leaves", self.max_leaves),
            DEEPEST
            if self.max_depth is None
            else min(check_count("max_depth", self.max_depth, least=0), DEEPEST),
        )

    def _columns(self, exposures: Floats) -> Floats:
        leaves = self._tree.apply(self._grid.levels(exposures))
        return (leaves[:, None] == self._tree.leaves).astype(float)

    def _effect_names(self) -> list[str]:
        return [f"leaf {leaf}" for leaf in self._tree.leaves]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


def _check_referent(grid: Grid, n_referent: int, n_days: int) -> None:
    referent = grid.describe(grid.referent)
    remedy = "Widen the lowest levels with a higher first quantile or cut, or use fewer exposures."
    if n_referent == 0:
        raise TooFewDaysError(f"There are no referent days, with {referent}. {remedy}")
    if n_referent == n_days:
        raise TooFewDaysError(
            f"Every day is a referent day, with {referent}. Check that the exposures vary and "
            "that the cuts are in their units."
        )
    if n_referent < ENOUGH_REFERENT_DAYS:
        warn(
            f"Only {n_referent} days are referent days, with {referent}. Every rate ratio rests on "
            f"them, and {ENOUGH_REFERENT_DAYS} or more are advised. {remedy}"
        )
