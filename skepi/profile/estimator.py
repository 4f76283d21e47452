"""Dirichlet-process profile regression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats, Ints
from skepi._estimator import checked_fit, stops_searches
from skepi._parameters import check_count, check_number, draw_seed, error_rate, generator
from skepi.base import AdjustedRegressor
from skepi.data.frame import ModelFrame
from skepi.data.inputs import required, training_tables
from skepi.data.study import Study
from skepi.data.table import Table, table_as_fitted
from skepi.exceptions import SkepiError
from skepi.families import Poisson
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.inference.diagnostics import residual_autocorrelation
from skepi.inference.model import AdjustedFit
from skepi.inference.plot import ForestDisplay
from skepi.profile import prediction
from skepi.profile.model import ProfileModel
from skepi.profile.plot import ConfounderDisplay, MembershipDisplay, ProfileDisplay, TraceDisplay
from skepi.profile.posterior import Posterior
from skepi.profile.prediction import NewDays
from skepi.profile.priors import Priors
from skepi.profile.sampler.runs import Run, sensitivity, starts_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ProfileRegressionDP(AdjustedRegressor):
    """Cluster days by their exposures and their counts together, and give each cluster's risk.

    Within a cluster, exposures are multivariate normal and counts are Poisson with the cluster's
    own rate, the confounders and a normal error. A Dirichlet process leaves the number of clusters
    open (Pirani et al. 2015). Missing exposures are part of the model, so no day is lost to them.

    Parameters
    ----------
    exposures : str, int, list or column selector, optional
        The exposure columns of X. By default all of them; with ``adjust`` they must be named.
    adjust : Adjustment, optional
        Confounders, strata and an offset from the columns of X. Or pass them to ``fit``.
    log : bool or list of str
        The exposures to cluster on the log scale, or True for all. If one has zeros, half its
        smallest other value is added first.
    priors : Priors, optional
    n_chains, n_warmup, n_draws : int
        ``n_warmup`` sweeps are dropped from each chain, and ``n_draws`` are kept.
    initial_clusters : int or list of int
        The number of clusters that each chain starts from, in turn. Starts far apart let R-hat
        show whether chains forget them.
    date : str, optional
        The date column, for plots. By default that of ``adjust``.
    n_jobs : int, optional
        The number of chains to run at once.
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    labels_ : ndarray of shape (n_days,)
        The representative partition, numbered from 0 for the largest cluster; -1 for dropped rows.
    membership_ : ndarray of shape (n_days, n_clusters)
        The posterior mean share of a day's cluster-mates that lie in each representative cluster.
    posterior_ : dict of arrays shaped (chain, draw, ...)
        ``cluster_rate_ratio``, ``confounder_coef`` (per unit, as ``diagnostics`` lists them),
        ``sigma``, ``concentration`` and ``n_clusters``.
    exposures_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    References
    ----------
    Pirani et al. (2015). Analysing the health effects of simultaneous exposure to physical and
    chemical properties of airborne particles.

    Escobar and West (1995). Bayesian density estimation and inference using mixtures. Journal of
    the American Statistical Association 90, 577-588.

    Dahl (2005). Sequentially-allocated merge-split sampler for conjugate and nonconjugate
    Dirichlet process mixture models. Technical report, Texas A&M University.

    Examples
    --------
    >>> from skepi.simulate import make_profiles
    >>> city = make_profiles(500, n_exposures=4, random_state=0)
    >>> model = ProfileRegressionDP(city.exposures, n_warmup=200, n_draws=300, random_state=0)
    >>> len(model.fit(city.frame, city.frame.deaths).summary())
    3
    """

    _run: Run
    exposures_: list[str]

    def __init__(
        self,
        exposures: Any = None,
        *,
        adjust: Adjustment | None = None,
        log: bool | str | Sequence[str] = False,
        priors: Priors | None = None,
        n_chains: int = 4,
        n_warmup: int = 1000,
        n_draws: int = 1000,
        initial_clusters: int | Sequence[int] = (1, 30, 10, 20),
        date: str | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.exposures = exposures
        self.adjust = adjust
        self.log = log
        self.priors = priors
        self.n_chains = n_chains
        self.n_warmup = n_warmup
        self.n_draws = n_draws
        self.initial_clusters = initial_clusters
        self.date = date
        self.n_jobs = n_jobs
        self.random_state = random_state

    @checked_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        confounders: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Sample the posterior. Without ``y``, the days are clustered by their exposures alone.

        Rows that lack a count or a confounder are left out. The arguments are those of
        ``AdjustedPoissonRegressor.fit``.
        """
        params = {"confounders": confounders, "strata": strata, "offset": offset}
        if y is None and any(given is not None for given in (self.adjust, *params.values())):
            raise SkepiError(
                "Without y there is nothing to adjust. Pass y, or drop the adjustment."
            )
        priors = Priors() if self.priors is None else self.priors
        if not isinstance(priors, Priors):
            raise SkepiError(f"priors must be a skepi.profile.Priors, not {priors!r:.60}.")
        n_chains = check_count("n_chains", self.n_chains)
        lengths = check_count("n_warmup", self.n_warmup, 0), check_count("n_draws", self.n_draws)

        tables = training_tables(X, y=y, **params)
        specification = Specification.of(tables, self.exposures, self.adjust, self.date)
        specification = replace(specification.of_series(), takes_gaps=True)
        logged = self._logged(tables["X"], specification)
        specification, study = specification.fit(specification.read(tables))
        model = ProfileModel.of(study, logged, priors)
        starts = starts_of(model, self.initial_clusters, n_chains, *lengths)
        run = Run.of(model, starts, *lengths, draw_seed(generator(self.random_state)), self.n_jobs)
        run.posterior.check_convergence()
        return self._store(tables["X"], specification, study, **_attributes(run))

    def resume(self, n_draws: int = 1000, *, discard: bool = False) -> Self:
        """Run each chain on for ``n_draws`` more, from where it stopped.

        The representative partition stays as it is. With ``discard``, the draws so far count as
        warm-up, and the partition is found anew.
        """
        check_is_fitted(self)
        run = self._run.resumed(check_count("n_draws", n_draws), discard, self.n_jobs)
        run.posterior.check_convergence()
        self.__dict__.update(_attributes(run))
        return self

    def summary(
        self, confidence_level: float = 0.95, *, reference: int | None = None
    ) -> pd.DataFrame:
        """Each cluster's rate ratio against the average day, or against the cluster ``reference``.

        In each draw, a cluster's log rate is the mean of its days'. The ratio is the posterior
        median, with an equal-tailed interval.
        """
        posterior = self._with_counts()
        if reference is not None:
            check_count("reference", reference, 0, len(posterior.sizes) - 1)
        return posterior.ratios(error_rate(confidence_level), reference)

    def profiles(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Each cluster's mean of each exposure, in its own units; a geometric mean if logged."""
        return self._posterior().profiles(error_rate(confidence_level))

    def diagnostics(self) -> pd.DataFrame:
        """R-hat, and the bulk and tail effective sizes, of all that ``posterior_`` holds."""
        return self._posterior().diagnostics.copy()

    def residual_autocorrelation(self, max_lag: int = 14) -> pd.DataFrame:
        """The autocorrelation by lag of what the adjustment and ``labels_`` leave of the counts.

        The model takes the days as independent, so where it is high the intervals are too narrow.
        """
        posterior = self._with_counts()
        study, clusters = posterior.model.study, np.eye(len(posterior.sizes))[posterior.labels, 1:]
        model = AdjustedFit.of(study, Poisson.of_study(study), clusters, None)
        return residual_autocorrelation(model, check_count("max_lag", max_lag))

    def confounder_curves(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The rate ratio along each confounder, as in ``AdjustedPoissonRegressor``."""
        return self._with_counts().confounder_curves(error_rate(confidence_level))

    def sensitivity(
        self, *, concentrations: Sequence[tuple[float, float] | float] = ((1.0, 2.0), (4.0, 1.0))
    ) -> pd.DataFrame:
        """Refit under other priors of the concentration, and from 1 and from 30 clusters alone.

        Each row has the clusters found, their ``agreement`` with ``labels_`` (the adjusted Rand
        index), the lowest and the highest rate ratio, and the largest R-hat.
        """
        check_is_fitted(self)
        return sensitivity(self._run, concentrations, self.n_jobs)

    @stops_searches
    def predict_membership(self, X: ArrayLike) -> Floats:
        """Each day's probability of each representative cluster, from its exposures alone."""
        return self._new_days(X).membership()

    def apply(self, X: ArrayLike) -> Ints:
        """Each day's most probable representative cluster, from its exposures alone."""
        return self.predict_membership(X).argmax(axis=1)

    @stops_searches
    def predict_rate_ratio(self, X: ArrayLike) -> Floats:
        """The posterior mean rate ratio against the average training day, from the exposures."""
        self._with_counts()
        return self._new_days(X).rate_ratios()

    @stops_searches
    def predict_interval(
        self,
        X: ArrayLike,
        confounders: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """``expected`` counts, and the ``lower`` and ``upper`` limits for the count itself.

        ``new_cluster`` is the probability that a day is like none of the clusters seen. Where it is
        high, the prediction is an extrapolation.
        """
        posterior, alpha = self._with_counts(), error_rate(confidence_level)
        given, study = self._read(X, confounders=confounders, strata=strata, offset=offset)
        days = NewDays(posterior, study.exposures)
        table = days.intervals(days.baselines(study), alpha, self._run.generator())
        return _in_place(table, study.frame, given)

    def check_held_out(
        self,
        X: ArrayLike,
        y: ArrayLike,
        confounders: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """Predictive intervals for other years, whose mean of ``inside`` is their coverage.

        A time trend cannot be extrapolated, so only the clusters' effects are carried over. The
        adjustment is refitted on these rows, without the day that is being predicted.
        """
        posterior, alpha = self._with_counts(), error_rate(confidence_level)
        params = {"confounders": confounders, "strata": strata, "offset": offset}
        given, study = self._read(X, y=required(y), **params)
        table = prediction.held_out_intervals(posterior, study, alpha, self._run.generator())
        return _in_place(table, study.frame, given)

    def compare_scenarios(
        self,
        baseline: ArrayLike,
        scenario: ArrayLike | Mapping[str, float],
        confounders: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """The percent change in expected counts, and the counts avoided, under other exposures.

        ``scenario`` has a row of exposures for each row of ``baseline``, matched by position. Or
        it is a dict of fixed values for some of them, such as ``{"pm10": 20}``. Both arms take the
        baseline's confounders. ``days_outside`` counts the scenario's days that are unlike any
        seen in training, and there is a warning if they are over a twentieth.
        """
        posterior, alpha = self._with_counts(), error_rate(confidence_level)
        given, study = self._read(baseline, confounders=confounders, strata=strata, offset=offset)
        if isinstance(scenario, Mapping):
            self._specification.check_exposures(scenario, "scenario")
            changed = given.matrix(self.exposures_)
            for name, value in scenario.items():
                changed[:, self.exposures_.index(name)] = check_number(f"scenario[{name!r}]", value)
        else:
            changed = table_as_fitted(self, scenario).matrix(self.exposures_)
        return prediction.compare_scenarios(posterior, study, changed, alpha)

    def plot(
        self,
        *,
        confidence_level: float = 0.95,
        units: Mapping[str, str] | None = None,
        ax: "Axes | None" = None,
    ) -> ProfileDisplay:
        """Draw each cluster's risk and profile, with ``units`` such as ``{"no2": "ppb"}``."""
        return ProfileDisplay.from_estimator(
            self, units=units, confidence_level=confidence_level, ax=ax
        )

    def plot_forest(
        self,
        *,
        confidence_level: float = 0.95,
        reference: int | None = None,
        ax: "Axes | None" = None,
    ) -> ForestDisplay:
        """Draw the ratios of ``summary``."""
        return ForestDisplay.from_estimator(
            self, confidence_level=confidence_level, reference=reference, ax=ax
        )

    def plot_membership(self, *, ax: "Axes | None" = None) -> MembershipDisplay:
        """Draw each day's membership of each cluster, over time."""
        return MembershipDisplay.from_estimator(self, ax=ax)

    def plot_coefficients(
        self, *, confidence_level: float = 0.95, ax: "Axes | None" = None
    ) -> ConfounderDisplay:
        """Draw the confounders' coefficients, with their intervals."""
        return ConfounderDisplay.from_estimator(self, confidence_level=confidence_level, ax=ax)

    def plot_traces(self, *, ax: "Axes | None" = None) -> TraceDisplay:
        """Draw each chain's draws in order."""
        return TraceDisplay.from_estimator(self, ax=ax)

    def _logged(self, table: Table, specification: Specification) -> list[str]:
        if isinstance(self.log, bool | np.bool_):
            return specification.exposures if self.log else []
        logged = table.select(self.log)
        specification.check_exposures(logged, "log")
        return logged

    def _expected(self, frame: ModelFrame) -> Floats:
        posterior, study = self._with_counts(), self._specification.apply(frame)
        total = sum(NewDays(posterior, study.exposures).expected(study))
        return np.divide(total, len(posterior.detailed))

    def _effect_of(self, exposures: Floats) -> Floats:
        return np.log(NewDays(self._with_counts(), exposures).rate_ratios())

    def _read(self, X: ArrayLike, **given: ArrayLike | None) -> tuple[Table, Study]:
        """The usable rows. The adjustment is fitted afresh if they come with counts."""
        tables = self._tables(X, **given)
        frame = self._specification.for_prediction().read(tables).usable()
        return tables["X"], (
            self._specification.study if "y" in given else self._specification.apply
        )(frame)

    def _new_days(self, X: ArrayLike) -> NewDays:
        return NewDays(self._posterior(), self._read_exposures(X)[1])

    def _posterior(self) -> Posterior:
        check_is_fitted(self)
        return self._run.posterior

    def _with_counts(self) -> Posterior:
        if self._posterior().model.baseline is None:
            raise SkepiError(
                "The model was fitted without y, so it has no risks. Use profiles(), labels_ or "
                "apply(), or fit it with counts."
            )
        return self._run.posterior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score, tags.target_tags.required = True, False
        return tags


def _attributes(run: Run) -> dict[str, object]:
    posterior, frame = run.posterior, run.posterior.model.study.frame
    return {
        "_run": run,
        "posterior_": dict(posterior.arrays),
        "labels_": frame.in_place(posterior.labels, -1),
        "membership_": frame.in_place(posterior.membership()),
    }


def _in_place(table: pd.DataFrame, frame: ModelFrame, given: Table) -> pd.DataFrame:
    return pd.DataFrame(frame.in_place(table.to_numpy()), given.index, table.columns)
