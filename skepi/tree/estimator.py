"""The day-type tree of one place, or one tree for several.

``fit`` is ``skepi.base.EffectModel.fit``. It reads the data into a ``Study``, calls ``_find``
here, and stores the fitted attributes that ``TreeFinding.attributes`` gives. With ``by``, there is
a ``Study`` for each group, and ``_fit`` here does the same for them all.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Ints
from skepi._estimator import stops_searches
from skepi._parameters import check_choice, check_count, check_number, check_quantiles, draw_seed
from skepi.base import fixed_dispersion, only_for
from skepi.data.inputs import Tables
from skepi.data.percentiles import Percentiles, Reference, Source
from skepi.data.seasons import in_months
from skepi.data.study import Study
from skepi.exceptions import SkepiError, TooFewDaysError, check_memory, warn
from skepi.families import Family, Poisson
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.grouped import GroupedSearch, Groups
from skepi.inference.model import AdjustedFit
from skepi.inference.plot import ForestDisplay
from skepi.inference.pooled_model import PooledFit, check_pooled_size
from skepi.solver.fit import GLMFit, fit_glm
from skepi.solver.layout import fit_pooled
from skepi.tree.finding import TreeFinding
from skepi.tree.grow import MAX_DEPTH, Limits, Tree, grow
from skepi.tree.levels import Grid, check_cuts, spell
from skepi.tree.plot import DayTypeTreeDisplay

ENOUGH_REFERENT_DAYS = 100


class DayTypeTree(GroupedSearch):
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
    by : str or int, optional
        For counts: the column that names places or subgroups, to grow one tree for them all. Each
        has its own adjustment, and its own ``quantiles``: ``o3`` becomes ``o3_percentile``.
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
    groups_, dropped_groups_, percentiles_
        With ``by``: the groups fitted, the reason for each that was left out, and a table of each
        group's cuts in the exposures' units. Otherwise None.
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
        by: str | int | None = None,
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
        self.by = by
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

    def summary(
        self, confidence_level: float = 0.95, *, reference: str = "referent"
    ) -> pd.DataFrame:
        """Each leaf's ``rate_ratio``, ``odds_ratio`` or ``difference`` against the referent.

        ``lower``, ``upper`` and ``p_value`` allow for dependence between rows and for the search.
        They hold for all leaves at once, and for any ``alpha``, ``max_leaves`` or ``max_depth``.
        They do not cover a choice of exposures or cuts, and the effects themselves are exaggerated.
        The ``naive_`` columns are the conventional figures.

        With ``reference="other days"``, each leaf is set against all rows outside it, which has
        more power. So is each inner node that stands out more than any node below it, and the
        smallest ``p_value`` is ``search_p_value()``.
        """
        check_is_fitted(self)
        if check_choice("reference", reference, ("referent", "other days")) == "referent":
            return self._finding.summary(confidence_level)
        return self._finding.against_other_days(confidence_level)

    def search_p_value(self) -> float:
        """The chance, were there no effect, of finding a node that stands out as much as any here.

        Each node is compared with all other days, so this has more power than the leaves' tests
        against the referent alone. ``summary(reference="other days")`` shows that node.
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

    def plot_forest(
        self,
        *,
        confidence_level: float = 0.95,
        reference: str = "referent",
        naive: bool = False,
        ax: Any = None,
    ) -> ForestDisplay:
        """Draw the effects of ``summary``; with ``naive``, the conventional intervals too."""
        return ForestDisplay.from_estimator(
            self, confidence_level=confidence_level, reference=reference, naive=naive, ax=ax
        )

    def _find(self, study: Study, family: Family, dispersion: float | None) -> TreeFinding:
        """Grow the tree on the non-referent rows, then fit its leaves on all rows."""
        seed, confounders = draw_seed(self.random_state), study.dense_confounders
        grid = Grid.of(study.exposure_names, study.exposures, self.quantiles, self.cuts)
        levels = grid.levels(study.exposures)

        def adjusted(rows: Ints) -> GLMFit:
            return fit_glm(family.take(rows), confounders[rows])

        tree = self._grow(adjusted, grid, levels, family.rows, dispersion)
        model = AdjustedFit.of(study, family, tree.indicators(levels), dispersion)
        return TreeFinding(model, grid, self.min_days, seed, tree)

    def _fit(self, tables: Tables) -> Self:
        if self.by is None:
            return super()._fit(tables)
        self._refuse_groups_of_people()
        seed, dispersion = draw_seed(self.random_state), fixed_dispersion(self.dispersion)
        table = tables["X"]
        given = Specification.of(tables, self.exposures, self.adjust, self.date, self.by)
        cuts = check_cuts(self.cuts, given.exposures)
        names = {name: name if name in cuts else f"{name}_percentile" for name in given.exposures}
        percentiles = None
        if made := {new: Source(name, name) for name, new in names.items() if new != name}:
            reference = self._reference(tables, given)
            quantiles = check_quantiles(self.quantiles)
            percentiles = Percentiles.of(table, str(given.by), quantiles, made, reference)
            tables = tables | {"X": percentiles.added_to(table, reference)}
            cuts |= dict.fromkeys(made, percentiles.levels)
        specification = replace(given.of_series(), exposures=[*names.values()])
        groups = Groups.of(specification, specification.read(tables))

        exposures = groups.exposures
        grid = Grid.of(specification.exposures, exposures, self.quantiles, cuts)
        levels, adjusted = grid.levels(exposures), partial(_fit_groups, [*groups.studies.values()])
        tree = self._grow(adjusted, grid, levels, Poisson.rows, dispersion)
        n_leaves = len(tree.leaves)
        check_pooled_size(len(levels), n_leaves, f"{n_leaves} leaves", "Set max_leaves.")
        model = PooledFit.of(groups.studies, tree.indicators(levels), dispersion)
        finding = TreeFinding(model, grid, self.min_days, seed, tree)
        return self._store_groups(table, specification, groups, percentiles, finding)

    def _reference(self, tables: Tables, specification: Specification) -> Reference:
        """A model of one season takes the percentiles of that season, as it does for one place."""
        table, date, months = tables["X"], specification.date, specification.months
        values = super()._reference(tables, specification)
        if not months or date is None:
            return values
        in_season = cache(lambda: in_months(table.dates(date), months))
        return lambda name, rows: values(name, rows[in_season()[rows]])

    def _refuse_groups_of_people(self) -> None:
        check_choice("dependence", self.dependence, ("auto", "serial", "independent"))
        if self.family != "poisson" or self.dependence == "independent" or self.cluster is not None:
            raise SkepiError(
                "by= pools only daily counts. Leave family, dependence and cluster at their "
                f"defaults, or leave by= out and put {self.by!r} in the adjustment's strata."
            )

    def _grow(
        self,
        adjusted: Callable[[Ints], GLMFit],
        grid: Grid,
        levels: Ints,
        called: str,
        dispersion: float | None,
    ) -> Tree:
        """``adjusted`` fits the adjustment alone to some of the rows."""
        limits = self._limits()
        within_node = check_choice("split_on", self.split_on, ("all", "node")) == "node"
        n_splits = sum(map(len, grid.cuts.values()))
        check_memory(len(levels), 4 * n_splits, "The candidate splits", "Use fewer cuts.")
        rows = np.flatnonzero(~grid.referent.holds(levels))
        _check_referent(grid, len(levels) - len(rows), len(levels), called)
        return grow(
            lambda some: adjusted(rows[some]),
            levels[rows],
            grid.whole,
            limits,
            within_node=within_node,
            dispersion=dispersion,
        )

    def _limits(self) -> Limits:
        return Limits(
            check_number("alpha", self.alpha, 0, 1),
            check_count("min_days", self.min_days),
            np.inf if self.max_leaves is None else check_count("max_leaves", self.max_leaves),
            MAX_DEPTH
            if self.max_depth is None
            else min(check_count("max_depth", self.max_depth, least=0), MAX_DEPTH),
        )


def _fit_groups(studies: list[Study], rows: Ints) -> GLMFit:
    """Each group's own adjustment. ``rows`` rise, and count through the groups in turn."""
    starts = np.cumsum([0, *(len(study.y) for study in studies[:-1])])
    parts = zip(studies, np.split(rows, np.searchsorted(rows, starts[1:])), starts, strict=True)
    own = [(study, some - start) for study, some, start in parts if len(some)]
    return fit_pooled(
        [Poisson.of_study(study).take(some) for study, some in own],
        [study.dense_confounders[some] for study, some in own],
        np.empty((len(rows), 0)),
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
