"""A model in each place, pooled with random effects."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats, Ints
from skepi._estimator import Estimator, checked_fit, refuse_weights, stops_searches
from skepi.base import SearchModel
from skepi.data.cities import CityResults, city_positions
from skepi.data.frame import ModelFrame
from skepi.data.inputs import Tables, one_column, required, tables_of, training_tables
from skepi.data.table import TableLike, remember_columns, table_as_fitted
from skepi.data.variables import Variable
from skepi.exceptions import SkepiError, TooFewDaysError, listed
from skepi.inference.response_plot import ExposureResponseDisplay, LagResponseDisplay
from skepi.inference.summary import chosen_exposure, joined, steps_for
from skepi.pooling.moderators import centred_design, moderator_values
from skepi.pooling.places import Place, PlaceRows, last_step
from skepi.pooling.plot import PooledForestDisplay
from skepi.pooling.pool import Pool

_REQUESTED = {"confounders": True, "strata": True, "offset": True}


class TwoStage(MetaEstimatorMixin, RegressorMixin, Estimator):
    """Fit a model in each place or subgroup, and pool its effects with random effects.

    Each exposure is pooled apart, by REML. A curve's knots are each place's own percentiles, so
    curves are pooled on that scale, and shown for a place whose quantiles are the mean of all.
    ``lower``, ``upper`` and ``p_value`` allow for serial correlation, for noise that places share
    and for there being few places. The ``naive_`` columns are the conventional figures.

    Parameters
    ----------
    estimator : regression or heat rule
        A regression of ``skepi.glm``, a ``LogicHeatRegressor`` with a given ``rule`` and one
        threshold, or a ``Pipeline`` that ends in either. It is given one group's rows at a time.
    by : str or int
        The column of X that names the place or subgroup.
    moderators : str or list of str, optional
        Columns of X that may explain why groups differ. A number counts by its mean in each group.
        Pooled effects are then those of a group with the mean of every moderator.
    n_jobs : int, optional
        The number of groups to fit at once.

    Attributes
    ----------
    groups_ : list
        Those that were pooled.
    dropped_groups_ : dict
        The reason for each group that could not be fitted. A warning names them too.
    coef_ : dict of str to ndarray
        For each exposure, the pooled slope or the coefficients of its curve, summed over lags.
    covariance_, naive_covariance_, between_covariance_ : dict of str to ndarray
        Their default and their conventional covariance, and that between groups.
    moderators_ : DataFrame
        Each group's values.
    dropped_rows_ : dict
        The rows left out, by cause.

    References
    ----------
    Gasparrini, Armstrong and Kenward (2012). Multivariate meta-analysis for non-linear and other
    multi-parameter associations. Statistics in Medicine 31:3821.

    Examples
    --------
    >>> from skepi import Adjustment
    >>> from skepi.glm import AdjustedPoissonRegressor
    >>> from skepi.simulate import make_cities
    >>> days = make_cities(4, 1096, random_state=0).frame
    >>> adjust = Adjustment.case_crossover(temperature="temperature")
    >>> model = TwoStage(AdjustedPoissonRegressor("no2", adjust=adjust), by="city")
    >>> model.fit(days, days.deaths).group_ratios(per=10).shape[0]
    4
    """

    __metadata_request__fit: ClassVar = _REQUESTED
    __metadata_request__predict: ClassVar = _REQUESTED
    __metadata_request__score: ClassVar = _REQUESTED

    def __init__(
        self,
        estimator: BaseEstimator,
        by: str | int,
        *,
        moderators: str | Sequence[str] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.by = by
        self.moderators = moderators
        self.n_jobs = n_jobs

    @checked_fit
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        confounders: TableLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit each group, and pool them. The arguments are those of the estimator's ``fit``."""
        last_step(self.estimator)
        given = _given(y=required(y), confounders=confounders, strata=strata, offset=offset)
        tables = training_tables(X, **given)
        table, by = tables["X"], one_column(tables["X"], self.by, "by")
        if not (positions := _positions(tables, by)):
            raise TooFewDaysError(f"There are no usable rows: {by!r} is missing throughout.")
        names = [] if self.moderators is None else table.select(self.moderators)
        rows = {group: PlaceRows.of(tables, given, own) for group, own in positions.items()}
        work = partial(Place.of, self.estimator)
        fitted = CityResults.of(work, rows, self.n_jobs, called="group", forgives=SkepiError)
        places, first = fitted.results, next(iter(fitted.results.values()))
        moderators = moderator_values(table, names, {group: positions[group] for group in places})
        design, estimates = centred_design(moderators), {g: p.estimates for g, p in places.items()}
        pools = [
            Pool(
                _alike({group: place.curves[j] for group, place in places.items()}),
                estimates,
                design,
            )
            for j in range(len(first.curves))
        ]
        pooled = {pool.average.name: pool.meta.pooled() for pool in pools}
        covariances = {name: own.covariance(np.eye(len(own.coef))) for name, own in pooled.items()}
        dropped = sum((Counter(place.dropped) for place in places.values()), Counter())
        dropped += {"in a group left out": sum(len(positions[g]) for g in fitted.left_out)}
        dropped += {f"missing {by}": table.n_rows - sum(map(len, positions.values()))}

        remember_columns(self, table)
        self._by, self._pools, self._places = by, pools, places
        self._estimator = deepcopy(self.estimator)
        self._rows = {str(group): rows[group] for group in places}
        self.groups_, self.dropped_groups_ = [*places], fitted.left_out
        self.moderators_, self.dropped_rows_ = moderators, dict(dropped)
        self.coef_, self.covariance_ = {name: own.coef for name, own in pooled.items()}, covariances
        self.naive_covariance_ = {name: own.naive for name, own in pooled.items()}
        self.between_covariance_ = {name: own.meta.between for name, own in pooled.items()}
        return self

    def summary(self, confidence_level: float = 0.95, *, per: Any = 1) -> pd.DataFrame:
        """The pooled effects, with ``prediction_lower`` and ``prediction_upper`` for a new group.

        A slope is for a rise of ``per``, as in the regressions. A curve is given at its 1st and
        99th percentiles, against its point of least risk. Prediction needs three groups.
        """
        table = joined([pool.summary(step, confidence_level) for pool, step in self._steps(per)])
        table.insert(table.columns.get_loc("lower") - 1, "groups", len(self.groups_))
        return self._labelled(table)

    def group_ratios(self, confidence_level: float = 0.95, *, per: Any = 1) -> pd.DataFrame:
        """The rows of ``summary`` in each group alone, and ``shrunken`` towards the pool (BLUP)."""
        table = joined(
            [pool.group_ratios(step, confidence_level) for pool, step in self._steps(per)]
        )
        places = [self._places[group] for group in table.index.get_level_values("group")]
        table.insert(table.columns.get_loc("lower") - 1, places[0].size, [p.n_rows for p in places])
        return self._labelled(table)

    def heterogeneity(self) -> pd.DataFrame:
        """For each exposure: whether groups differ, and whether each moderator explains it.

        The row "between groups" has Cochran's Q as its ``statistic``, with ``i_squared`` and, for
        a slope, its standard deviation ``tau``. With moderators it is of what they leave. Each
        moderator has a Wald test.
        """
        check_is_fitted(self)
        tables = {pool.average.name: pool.heterogeneity() for pool in self._pools}
        return pd.concat(tables, names=["exposure"])

    def moderator_effects(self, confidence_level: float = 0.95, *, per: Any = 1) -> pd.DataFrame:
        """How each row of ``summary`` changes with a unit of each moderator: a ratio of ratios."""
        steps = self._steps(per)
        if not self.moderators_.shape[1]:
            raise SkepiError("The model has no moderators. Name columns of X in moderators=.")
        return pd.concat([pool.moderator_effects(step, confidence_level) for pool, step in steps])

    def exposure_response(
        self,
        at: ArrayLike | None = None,
        reference: float | None = None,
        *,
        exposure: str | None = None,
        group: Hashable = None,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """The pooled curve, or one ``group``'s shrunken curve, as in the regressions."""
        return (
            self._pool(exposure).response(group).exposure_response(at, reference, confidence_level)
        )

    def lag_response(
        self,
        at: ArrayLike | None = None,
        reference: float | None = None,
        *,
        exposure: str | None = None,
        group: Hashable = None,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """The effect at each lag, pooled or shrunken, as in the regressions.

        For each value, the groups' curves over the lags are pooled afresh. So their sum
        over lags is close to ``exposure_response``, but not equal to it.
        """
        return self._pool(exposure).lag_response(at, reference, group, confidence_level)

    def minimum_risk(
        self, *, exposure: str | None = None, confidence_level: float = 0.95
    ) -> pd.DataFrame:
        """The point of least risk of each group's shrunken curve, and of the pooled one, "all"."""
        return self._pool(exposure).minimum_risk(confidence_level)

    def attributable(
        self,
        confidence_level: float = 0.95,
        *,
        baseline: float | None = None,
        exposure: str | None = None,
    ) -> pd.DataFrame:
        """For counts: the events due to an exposure in each group, and in "all" together.

        They follow from the shrunken curves. "cold" is the part below the ``baseline``, and "heat"
        that above. By default it is each group's point of least risk, or 0 for a slope or a rule.
        """
        pool = self._pool(exposure)
        if pool.meta.places[0].measure != "rate_ratio":
            raise SkepiError("Only a model of counts has attributable events.")
        table = pool.attributable(baseline, confidence_level)
        return table.xs("total", level="part", drop_level=False) if pool.average.is_line else table

    def plot_forest(
        self, *, confidence_level: float = 0.95, per: Any = 1, ax: Any = None
    ) -> PooledForestDisplay:
        """Draw ``group_ratios`` above ``summary``, with a panel for each row of the summary."""
        tables = (table(confidence_level, per=per) for table in (self.summary, self.group_ratios))
        return PooledForestDisplay(*tables, confidence_level=confidence_level).plot(ax)

    def plot_exposure_response(
        self,
        *,
        reference: float | None = None,
        exposure: str | None = None,
        groups: bool | Hashable | Sequence[Hashable] = False,
        confidence_level: float = 0.95,
        ax: Any = None,
    ) -> ExposureResponseDisplay:
        """Draw the pooled curve, or a panel with the shrunken curve of each of ``groups``.

        ``groups`` is one, a list, or True for all.
        """
        curve = partial(
            self.exposure_response,
            reference=reference,
            exposure=exposure,
            confidence_level=confidence_level,
        )
        tables: pd.DataFrame | dict[Hashable, pd.DataFrame] = curve()
        if groups is not False:
            named: Any = self.groups_ if groups is True else groups
            named = named if pd.api.types.is_list_like(named) else [named]
            tables = {group: curve(group=group) for group in named}
        return ExposureResponseDisplay(tables, confidence_level=confidence_level).plot(ax)

    def plot_lag_response(
        self,
        at: ArrayLike | None = None,
        reference: float | None = None,
        *,
        exposure: str | None = None,
        group: Hashable = None,
        confidence_level: float = 0.95,
        ax: Any = None,
    ) -> LagResponseDisplay:
        """Draw ``lag_response``, with a panel for each value in ``at``."""
        table = self.lag_response(
            at, reference, exposure=exposure, group=group, confidence_level=confidence_level
        )
        return LagResponseDisplay(table, confidence_level=confidence_level).plot(ax)

    def group_model(self, group: Hashable) -> BaseEstimator:
        """One group's own model, for its diagnostics. It is fitted again from the rows kept."""
        check_is_fitted(self)
        if str(group) not in self._rows:
            raise SkepiError(
                f"The group {group!r} was not fitted; those that were are {listed(self.groups_)}."
            )
        return self._rows[str(group)].fitted(self._estimator)

    @stops_searches
    def predict(
        self,
        X: TableLike,
        confounders: TableLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Floats:
        """The mean outcome by each group's own model; NaN for incomplete rows."""
        given = _given(confounders=confounders, strata=strata, offset=offset)
        check_is_fitted(self)
        predicted = np.full(table_as_fitted(self, X).n_rows, np.nan)
        for group, rows, positions in self._each_group(X, given):
            model = self.group_model(group)
            predicted[positions] = model.predict(rows.X, **rows.params_for(model))
        return predicted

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
        """The mean of the groups' own held-out scores, weighted by rows. Use folds by year.

        A group with too few usable rows here is left out, with a warning.
        """
        refuse_weights(self, sample_weight)
        self._refuse_search_of_adjustments()
        given = _given(y=required(y), confounders=confounders, strata=strata, offset=offset)
        if not (rows := {group: own for group, own, _ in self._each_group(X, given)}):
            raise TooFewDaysError(f"No row's {self._by!r} is among {listed(self.groups_)}.")
        scores = CityResults.of(self._score_of, rows, called="group").results
        return float(np.average([*scores.values()], weights=[rows[g].n_given for g in scores]))

    def _score_of(self, group: Hashable, rows: PlaceRows) -> float:
        model = self.group_model(group)
        return model.score(rows.X, **rows.params_for(model))

    def _each_group(
        self, X: TableLike, given: dict[str, Any]
    ) -> Iterator[tuple[Hashable, PlaceRows, Ints]]:
        """Those that were left out of the fit are passed over."""
        check_is_fitted(self)
        tables = tables_of(table_as_fitted(self, X), **given)
        for group, positions in _positions(tables, self._by).items():
            if str(group) not in map(str, self.dropped_groups_):
                yield group, PlaceRows.of(tables, given, positions), positions

    def _pool(self, exposure: str | None) -> Pool:
        check_is_fitted(self)
        return self._pools[chosen_exposure([pool.average for pool in self._pools], exposure)]

    def _steps(self, per: object) -> list[tuple[Pool, float]]:
        check_is_fitted(self)
        steps = steps_for(per, [pool.average for pool in self._pools])
        if self._is_rule and (steps != 1).any():
            raise SkepiError("A rule holds or does not, so its ratio has no per=. Leave it out.")
        return list(zip(self._pools, steps.tolist(), strict=True))

    @property
    def _is_rule(self) -> bool:
        return isinstance(last_step(self._estimator), SearchModel)

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._is_rule:
            return table.drop(columns="per").assign(relative_to="the other days modelled")
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _given(**params: object) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def _positions(tables: Tables, by: str) -> dict[Hashable, Ints]:
    return city_positions(ModelFrame.read([Variable(by, "label")], tables), by)


def _alike(curves: dict[Hashable, Any]) -> dict[Hashable, Any]:
    widths = pd.Series({group: curve.n_basis for group, curve in curves.items()})
    if len(odd := widths.index[widths != widths.mode()[0]]):
        raise SkepiError(
            f"The curve of {curves[odd[0]].name!r} has other knots in {listed(odd)}, whose values "
            "are tied. Choose knots that every group has values around."
        )
    return curves
