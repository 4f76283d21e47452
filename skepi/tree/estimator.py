"""The day-type tree of one city.

``fit`` is ``skepi.base.EffectModel.fit``. It reads the data into a ``Study``, calls ``_find``
here, and stores the fitted attributes that ``TreeFinding.attributes`` gives.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Ints
from skepi._estimator import stops_searches
from skepi._parameters import check_choice, check_count, check_number, draw_seed
from skepi.base import SearchModel, only_for
from skepi.data.study import Study
from skepi.exceptions import TooFewDaysError, check_memory, warn
from skepi.families import Family, Poisson
from skepi.formula import Adjustment
from skepi.inference.model import AdjustedFit
from skepi.tree.finding import TreeFinding
from skepi.tree.grow import MAX_DEPTH, Limits, grow
from skepi.tree.levels import Grid, spell
from skepi.tree.plot import DayTypeTreeDisplay

ENOUGH_REFERENT_DAYS = 100


class DayTypeTree(SearchModel):
    """A regression tree on the levels of several exposures, adjusted for confounders.

    Each exposure is cut into levels. Days with every level at 1 are the referent. The others are
    split by Wald tests in the adjusted model, and each leaf gets a rate ratio against the referent.
    With another ``family`` the rows may be people, and the leaves get odds ratios or differences.

    Parameters
    ----------
    exposures : str, int, list or column selector, optional
        The exposure columns of X. By default all of them; with ``adjust`` they must be named.
    adjust : Adjustment, optional
        Confounders, strata and an offset from the columns of X. Or pass them to ``fit``.
    family : {"poisson", "binomial", "normal"}
        Counts; yes or no, within matched sets if there are strata; or measurements.
    quantiles : sequence of float
        Where to cut the exposures that are not in ``cuts``.
    cuts : dict of str to list of float, optional
        Cuts in the exposures' own units. A value equal to a cut is in the lower level.
    alpha : float
        A node is split if its smallest p-value is below this.
    min_days : int
        The fewest rows on either side of a split.
    max_leaves : int, optional
        Not counting the referent. The smallest p-values are split first.
    max_depth : int, optional
    split_on : {"all", "node"}
        The days that test a split below the root: all non-referent days, or the node's own.
    date, dispersion, dependence, cluster
        As in ``AdjustedPoissonRegressor``. The dispersion of a yes/no outcome is 1.
    random_state : int, RandomState or Generator, optional
        For the draws behind the intervals. The tree itself is not random, and None is a fixed seed.

    Attributes
    ----------
    cuts_ : dict of str to list of float
    splits_ : DataFrame
        By node: the ``exposure``, the highest ``level`` of the low child and its ``cut``, the
        conventional ``p_value``, the node's ``days``, and the ``rate_ratio`` of high to low.
        Other families have ``n``, and ``odds_ratio`` or ``difference``.
        That p-value does not allow for the search: report ``search_p_value()``.
        Node n has the children 2n (low) and 2n + 1 (high).
    leaves_ : dict of int to dict
        For each leaf, the lowest and the highest level of each exposure.
    coef_ : ndarray of shape (n_leaves,)
        The leaves' log rate ratios, log odds ratios or differences.
    exposures_, dispersion_, deviance_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    References
    ----------
    Gass et al. (2015). Environmental Health 14:58.

    Examples
    --------
    >>> from skepi.simulate import make_day_types
    >>> days = make_day_types(random_state=0).frame
    >>> adjust = Adjustment.case_crossover(temperature="temperature")
    >>> tree = DayTypeTree(["o3", "no2", "pm10"], adjust=adjust).fit(days, days.deaths)
    >>> tree.search_p_value() < 0.05
    True
    """

    _finding: TreeFinding

    def __init__(
        self,
        exposures: Any = None,
        *,
        adjust: Adjustment | None = None,
        family: str = "poisson",
        quantiles: Sequence[float] = (0.4, 0.6, 0.8),
        cuts: Mapping[str, Sequence[float]] | None = None,
        alpha: float = 0.15,
        min_days: int = 60,
        max_leaves: int | None = None,
        max_depth: int | None = None,
        split_on: str = "all",
        date: str | None = None,
        dispersion: str | float = "pearson",
        dependence: str = "auto",
        cluster: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.exposures = exposures
        self.adjust = adjust
        self.family = family
        self.quantiles = quantiles
        self.cuts = cuts
        self.alpha = alpha
        self.min_days = min_days
        self.max_leaves = max_leaves
        self.max_depth = max_depth
        self.split_on = split_on
        self.date = date
        self.dispersion = dispersion
        self.dependence = dependence
        self.cluster = cluster
        self.random_state = random_state

    @stops_searches
    def apply(self, X: Any) -> Ints:
        """Each day's leaf: 0 for the referent, and -1 where an exposure is missing."""
        frame, exposures = self._read_exposures(X)
        return frame.in_place(self._finding.tree.apply(self._finding.grid.levels(exposures)), -1)

    def day_types(self, X: Any) -> Any:
        """Each day's levels, such as ``"2/2/4"``; None where an exposure is missing."""
        frame, exposures = self._read_exposures(X)
        levels = self._finding.grid.levels(exposures)
        return frame.in_place(np.array(spell(levels), dtype=object), None)

    def summary(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Each leaf's ``rate_ratio``, ``odds_ratio`` or ``difference`` against the referent.

        ``lower``, ``upper`` and ``p_value`` allow for dependence between rows and for the search.
        They hold for all leaves at once, and for any ``alpha``, ``max_leaves`` or ``max_depth``.
        They do not cover a choice of exposures or cuts, and the effects themselves are exaggerated.
        The ``naive_`` columns are the conventional figures.
        """
        check_is_fitted(self)
        return self._finding.summary(confidence_level)

    def search_p_value(self) -> float:
        """The chance, were there no effect, of finding a node that stands out as much as any here.

        Each node is compared with all other days, so this has more power than the leaves' tests
        against the referent alone.
        """
        check_is_fitted(self)
        return self._finding.search_p_value()

    @only_for(Poisson)
    def attributable(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """For counts: the events, and their fraction, due to each leaf and to ``"all"`` together.

        They are those that would not have happened had its days been like the referent days. The
        intervals allow for the search.
        """
        check_is_fitted(self)
        return self._finding.attributable(confidence_level)

    def export_text(self, confidence_level: float = 0.95) -> str:
        """The tree as indented text, with each leaf's days, rate ratio and interval."""
        check_is_fitted(self)
        return self._finding.text(confidence_level)

    def plot(self, *, confidence_level: float = 0.95, ax: Any = None) -> DayTypeTreeDisplay:
        """Draw the tree, with each leaf's levels, days and rate ratio. Needs the ``plot`` extra."""
        return DayTypeTreeDisplay.from_estimator(self, confidence_level=confidence_level, ax=ax)

    def _find(self, study: Study, family: Family, dispersion: float | None) -> TreeFinding:
        """Grow the tree on the non-referent rows, then fit its leaves on all rows."""
        limits, seed = self._limits(), draw_seed(self.random_state)
        within_node = check_choice("split_on", self.split_on, ("all", "node")) == "node"
        grid = Grid.of(study.exposure_names, study.exposures, self.quantiles, self.cuts)
        levels = grid.levels(study.exposures)
        n_splits = sum(map(len, grid.cuts.values()))
        check_memory(len(levels), 4 * n_splits, "The candidate splits", "Use fewer cuts.")
        rows = np.flatnonzero(~grid.referent.holds(levels))
        _check_referent(grid, len(levels) - len(rows), len(levels), family.rows)
        tree = grow(
            family.take(rows),
            study.dense_confounders[rows],
            levels[rows],
            grid.whole,
            limits,
            within_node=within_node,
            dispersion=dispersion,
        )
        model = AdjustedFit.of(study, family, tree.indicators(levels), dispersion)
        return TreeFinding(model, grid, self.min_days, seed, tree)

    def _limits(self) -> Limits:
        return Limits(
            check_number("alpha", self.alpha, 0, 1),
            check_count("min_days", self.min_days),
            np.inf if self.max_leaves is None else check_count("max_leaves", self.max_leaves),
            MAX_DEPTH
            if self.max_depth is None
            else min(check_count("max_depth", self.max_depth, least=0), MAX_DEPTH),
        )


def _check_referent(grid: Grid, n_referent: int, n_rows: int, rows: str) -> None:
    referent = grid.describe(grid.referent)
    remedy = "Widen the lowest levels with a higher first quantile or cut, or use fewer exposures."
    if n_referent == 0:
        raise TooFewDaysError(f"There are no referent {rows}, with {referent}. {remedy}")
    if n_referent == n_rows:
        raise TooFewDaysError(
            f"Every {rows[:-1]} is a referent {rows[:-1]}, with {referent}. Check that the "
            "exposures vary and that the cuts are in their units."
        )
    if n_referent < ENOUGH_REFERENT_DAYS:
        warn(
            f"Only {n_referent} {rows} are referent {rows}, with {referent}. Every effect rests on "
            f"them, and {ENOUGH_REFERENT_DAYS} or more are advised. {remedy}"
        )
