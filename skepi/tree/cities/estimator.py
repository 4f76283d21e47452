"""Day-type trees in several cities, and the mixtures that they agree on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats, Ints
from skepi._estimator import stops_searches
from skepi._parameters import check_choice, check_number, draw_seed
from skepi.base import fixed_dispersion
from skepi.data.cities import CityResults, split_cities
from skepi.data.frame import ModelFrame
from skepi.data.inputs import Tables
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.exceptions import SkepiError, warn
from skepi.families.poisson import refuse_negative_counts
from skepi.formula.specification import Specification
from skepi.grouped import GroupedModel
from skepi.inference.plot import ForestDisplay
from skepi.inference.pooled_model import PooledFit, check_pooled_size
from skepi.tree.cities import describe
from skepi.tree.cities import plot as pooled_plot
from skepi.tree.cities.continuous import MODELS, Comparison
from skepi.tree.cities.finding import PooledFinding
from skepi.tree.cities.mixtures import Mixtures
from skepi.tree.estimator import DayTypeTree
from skepi.tree.levels import Grid, distinct_day_types


class MultiCityDayTypeTree(GroupedModel):
    """A day-type tree for each city, and one pooled model of the mixtures that they agree on.

    All cities share the cuts. Two or more day-types that share a leaf in every city are a mixture.
    Each mixture gets a rate ratio against the referent days, with confounders and strata fitted
    city by city (Gass et al. 2015, Environmental Health 14:58).

    Parameters
    ----------
    estimator : DayTypeTree, optional
        The tree to grow in each city. Its ``quantiles`` are taken over all cities' days together.
    by : str or int, optional
        The column of X that names the city. Without it, all rows are one city.
    agreement : float
        The share of cities in which every pair of day-types in a mixture must share a leaf. With
        many cities, few mixtures survive the default of 1.
    n_jobs : int, optional
        The number of cities to fit at once.

    Attributes
    ----------
    estimators_ : dict
        Each city's fitted ``DayTypeTree``.
    mixtures_ : DataFrame
        Numbered from 1 in the order of their first day-type: the range of each exposure's levels in
        ``day_types``, ``n_day_types``, ``days``, ``agreement`` and ``conditions``.
    dropped_cities_ : dict
        The reason for each city that was left out, such as having no referent days.
    coef_ : ndarray
        The log rate ratios of the rows of ``summary``.
    cuts_, exposures_, dispersion_, deviance_, dropped_rows_
        As in ``DayTypeTree``.

    Examples
    --------
    >>> from skepi import Adjustment
    >>> from skepi.simulate import make_cities
    >>> days = make_cities(random_state=0).frame
    >>> adjust = Adjustment.case_crossover(temperature="temperature")
    >>> tree = DayTypeTree(["o3", "no2"], adjust=adjust, max_leaves=2)
    >>> model = MultiCityDayTypeTree(tree, by="city").fit(days, days.deaths)
    >>> model.mixtures_.day_types.tolist()
    ['1-3/1-4', '4/1-4']
    """

    _called = "city"
    _finding: PooledFinding
    estimators_: dict[Any, DayTypeTree]

    def __init__(
        self,
        estimator: DayTypeTree | None = None,
        *,
        by: Any = None,
        agreement: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.by = by
        self.agreement = agreement
        self.n_jobs = n_jobs

    @stops_searches
    def apply(self, X: Any) -> Ints:
        """Each day's mixture: 0 for the referent, and -1 where an exposure is missing.

        The day-types left over, which the tables call "other", get ``len(mixtures_) + 1``.
        """
        frame, exposures = self._read_exposures(X)
        return frame.in_place(
            self._finding.mixtures.apply(self._finding.grid.levels(exposures)), -1
        )

    def summary(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The pooled rate ratio against the referent days, for each mixture and for "other" days.

        ``lower``, ``upper`` and ``p_value`` allow for the search, for serial correlation and for
        noise that cities share. They hold for all rows at once, and for any ``agreement`` or size
        of tree. The ``naive_`` columns are the paper's figures. If cities differ, a ratio is the
        weighted average of these cities', and its interval says nothing of other cities.
        """
        return self._fitted().summary(confidence_level)

    def joint_test(self) -> pd.Series:
        """The Wald test that no row of ``summary`` differs from the referent.

        ``p_value`` allows for the search. ``naive_p_value`` is the paper's, which does not.
        """
        return self._fitted().joint_test()

    def search_p_value(self) -> float:
        """The chance, were there no effect, of a box of day-types that stands out as much."""
        return self._fitted().search_p_value()

    def attributable(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The events, and their fraction, due to each mixture and to ``"all"`` together."""
        return self._fitted().attributable(confidence_level)

    def compare_continuous(
        self, confidence_level: float = 0.95, *, models: str | Sequence[str] = MODELS
    ) -> pd.DataFrame:
        """Each mixture's rate ratio in pooled models that treat the exposures as continuous.

        Rows are indexed by ``model``, ``at`` and ``mixture``. A ratio contrasts the mixture's
        ``"mean"`` or ``"median"`` concentrations with the referent's.

        Parameters
        ----------
        confidence_level : float
        models : str or list of {"linear", "interactions", "squares"}
            A slope for each exposure; those with all their products; or those with their squares.
        """
        tables = {m: c.table(confidence_level) for m, c in self._comparisons(models).items()}
        return pd.concat(tables, names=["model"]).sort_index(level=[0, 1], sort_remaining=False)

    def continuous_tests(self, *, models: str | Sequence[str] = MODELS) -> pd.DataFrame:
        """Wald tests of ``"all"`` terms of each comparison model, and of those beyond linear."""
        comparisons = self._comparisons(models).items()
        rows = {(m, terms): test.row() for m, c in comparisons for terms, test in c.tests.items()}
        return pd.DataFrame(rows).T.infer_objects().rename_axis(["model", "terms"])

    def city_ratios(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Each mixture's rate ratio in each city alone. Intervals hold for all rows at once."""
        return self._fitted().city_ratios(confidence_level)

    def heterogeneity(self) -> pd.DataFrame:
        """Cochran's ``q`` and ``i_squared`` for each mixture's ratios across the cities.

        A mixture drawn by one city's noise has too high a Q. Only ``p_value`` allows for that,
        and the "other" days, which could have been any, get none.
        """
        return self._fitted().heterogeneity()

    def describe_referent(self, X: Any, columns: Any = None) -> pd.DataFrame:
        """``describe_groups`` for the referent and the other days of each city in X."""
        labels = self.apply(X)
        table = self._tables(X)["X"]
        return describe.describe_referent(table, labels, self._specification, columns)

    def describe_day_types(self) -> pd.DataFrame:
        """Each day-type's mixture and, by city, its days and its leaf (0 for the referent).

        On a grid of over 4,096 day-types, only those that occur are listed.
        """
        report = self._fitted()
        return describe.describe_day_types(
            report, {c: t._finding.tree for c, t in self.estimators_.items()}
        )

    def describe_mixtures(self) -> pd.DataFrame:
        """Days, and each exposure's mean and standard deviation, by mixture and city."""
        return describe.describe_mixtures(self._fitted())

    def correlations(self) -> pd.DataFrame:
        """Spearman's correlations between the exposures, within each city."""
        return describe.correlations(self._fitted())

    def plot_forest(
        self,
        *,
        confidence_level: float = 0.95,
        naive: bool = False,
        compare: str | None = "linear",
        ax: Any = None,
    ) -> ForestDisplay:
        """Draw the mixtures' rate ratios beside those of a comparison model, at the means.

        With ``naive``, the conventional intervals are drawn too.
        """
        return pooled_plot.mixtures_forest(self, confidence_level, naive, compare, ax)

    def plot_cities(
        self, mixture: int | str, *, confidence_level: float = 0.95, ax: Any = None
    ) -> ForestDisplay:
        """Draw one mixture's rate ratio in each city and pooled, with its Q and I-squared."""
        return pooled_plot.cities_forest(self, mixture, confidence_level, ax)

    def _fit(self, tables: Tables) -> Self:
        template, agreement = self._template(), check_number("agreement", self.agreement, 0, 1)
        seed, dispersion = draw_seed(template.random_state), fixed_dispersion(template.dispersion)
        columns = template.exposures, template.adjust, template.date, self.by
        specification = Specification.of(tables, *columns).of_series()
        table, frame, names = tables["X"], specification.read(tables), specification.exposures
        complete = frame.usable()
        refuse_negative_counts(complete)
        _refuse_unnamed_cities(specification, complete)
        grid = Grid.of(
            names, specification.exposures_of(complete), template.quantiles, template.cuts
        )
        tree = clone(template).set_params(exposures=names, cuts=grid.cuts)
        grow = partial(_grow, tree, table.header(), specification)
        grown = CityResults.of(grow, split_cities(frame, specification.by), self.n_jobs)

        studies = {city: tree._model.study for city, tree in grown.results.items()}
        levels = grid.levels(np.vstack([study.exposures for study in studies.values()]))
        leaves = [[*tree._finding.groups] for tree in grown.results.values()]
        mixtures = Mixtures.of(leaves, distinct_day_types(levels)[0], agreement)
        remedy = "Grow smaller trees, lower agreement, or use fewer exposures."
        check_pooled_size(len(levels), mixtures.other, f"{mixtures.other - 1} mixtures", remedy)
        model = PooledFit.of(studies, mixtures.indicators(levels), dispersion)
        has_other = bool(model.columns[:, -1].any())
        finding = PooledFinding(model, grid, 1, seed, mixtures, has_other, template.min_days)
        _warn_of_little_pooling(len(studies), mixtures, agreement)

        n_lost = len(complete.rows) - len(levels)
        return self._store(
            table,
            specification,
            Study.of_rows(complete),
            _finding=finding,
            _specifications={city: own._specification for city, own in grown.results.items()},
            estimators_=grown.results,
            dropped_cities_=grown.left_out,
            dropped_rows_=complete.dropped | ({"in a city left out": n_lost} if n_lost else {}),
            cuts_={name: list(cuts) for name, cuts in grid.cuts.items()},
            mixtures_=describe.list_mixtures(finding),
            **finding.attributes(),
        )

    def _template(self) -> DayTypeTree:
        if not isinstance(self.estimator, DayTypeTree | None):
            raise SkepiError(f"estimator must be a DayTypeTree, not {self.estimator!r:.60}.")
        tree = DayTypeTree() if self.estimator is None else self.estimator
        if tree.by is not None:
            raise SkepiError(
                f"The tree has by={tree.by!r}, and so is already one tree for all cities. Fit it "
                "alone, or give by= only to MultiCityDayTypeTree for a tree in each city."
            )
        if tree.family != "poisson" or tree.dependence == "independent" or tree.cluster is not None:
            raise SkepiError(
                "Several cities are pooled only as daily counts. Leave the tree's family, "
                "dependence and cluster at their defaults, or fit one tree with cities as strata."
            )
        return tree

    def _expected_in(self, group: Any, study: Study) -> Floats:
        """Nothing is known of the day-types left over, if no training day had one."""
        unknown = (self._finding.columns(study.exposures)[:, -1] > 0) & (
            not self._finding.has_other
        )
        return np.where(unknown, np.nan, super()._expected_in(group, study))

    def _fitted(self) -> PooledFinding:
        check_is_fitted(self)
        return self._finding

    def _comparisons(self, models: str | Sequence[str]) -> dict[str, Comparison]:
        given = [*models] if isinstance(models, list | tuple) and models else [models]
        names = [check_choice("A model", name, MODELS) for name in given]
        return {name: self._fitted().comparison(name) for name in names}


def _grow(
    tree: DayTypeTree, header: Table, specification: Specification, city: Any, frame: ModelFrame
) -> DayTypeTree:
    return clone(tree)._fit_frame(header, replace(specification, by=None), frame)


def _refuse_unnamed_cities(specification: Specification, frame: ModelFrame) -> None:
    dates = specification.dates_of(frame)
    if specification.by is None and dates is not None and len(np.unique(dates)) < len(dates):
        raise SkepiError("Dates repeat, so name the column that tells cities apart with by=.")


def _warn_of_little_pooling(n_cities: int, mixtures: Mixtures, agreement: float) -> None:
    if n_cities == 1:
        warn("There is only one city, so the mixtures are just the leaves of its tree.")
    if not mixtures.agreements:
        warn(
            f"No two day-types share a leaf in {agreement:.0%} of the {n_cities} cities, so there "
            "are no mixtures, and all days but the referent's are 'other'. Lower agreement, or "
            "grow smaller trees with a lower alpha."
        )
