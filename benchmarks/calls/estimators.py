"""The estimators and transformers to time. Their methods are found by looking."""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.calls import inputs
from benchmarks.calls.inputs import METRICS, POLLUTANTS, Source
from skepi import Adjustment, genetics, preprocessing
from skepi.bicluster import DoubleKMeans
from skepi.glm import AdjustedLinearRegressor, AdjustedLogisticRegressor, AdjustedPoissonRegressor
from skepi.logic import LogicHeatRegressor, LogicRegressor
from skepi.multinomial import StickBreakingMultinomial
from skepi.pooling import TwoStage
from skepi.profile import ProfileRegressionDP
from skepi.tree import DayTypeTree, MultiCityDayTypeTree


@dataclass(frozen=True)
class Estimator:
    """``make`` takes the columns and the adjustment, which are None for arrays.

    With ``by_name``, X must be a frame even then. ``arguments`` are for methods that need more than
    the data, and ``grid`` is for ``GridSearchCV``. ``curved`` are the parameters under which
    the methods of a curve, of its lags or of groups are timed.
    """

    kind: type
    source: Source
    make: Callable
    grid: dict | None = None
    arguments: dict = field(default_factory=dict)
    by_name: bool = False
    curved: dict | None = None

    @property
    def name(self):
        return self.kind.__name__


def usual(kind, source, *, grid=None, arguments=None, curved=None, **params):
    """One that takes its exposures first."""

    def make(columns, adjust):
        return kind(columns, adjust=adjust, **params)

    return Estimator(kind, source, make, grid, arguments or {}, curved=curved)


def snps(columns):
    return columns and [name for name in columns if name.startswith("snp")]


LAGGED = {"exposures": "distributed_lag(o3, 21)"}

ESTIMATORS = [
    usual(
        AdjustedPoissonRegressor,
        inputs.city,
        grid={"dispersion": ["pearson", 1]},
        arguments={"a": {"o3": 60}, "b": {"o3": 20}},
        curved=LAGGED,
    ),
    *(
        usual(
            kind,
            source,
            grid={"dependence": ["serial", "independent"]},
            arguments={"a": {"o3": 60}, "b": {"o3": 20}},
            curved=LAGGED,
            dependence="serial",
        )
        for kind, source in [
            (AdjustedLinearRegressor, inputs.city),
            (AdjustedLogisticRegressor, inputs.bad_days),
        ]
    ),
    Estimator(
        TwoStage,
        inputs.regions,
        lambda _, adjust: TwoStage(
            AdjustedPoissonRegressor(**LAGGED, adjust=adjust, date="date"),
            by="city",
            moderators="no2",
        ),
        grid={"estimator__dispersion": ["pearson", 1]},
        arguments={"group": 1},
        by_name=True,
    ),
    usual(DayTypeTree, inputs.city, grid={"alpha": [0.05, 0.15]}, curved={"by": "period"}),
    Estimator(
        MultiCityDayTypeTree,
        inputs.cities,
        lambda _, adjust: MultiCityDayTypeTree(
            DayTypeTree(POLLUTANTS, adjust=adjust, date="date", max_leaves=4), by="city"
        ),
        grid={"estimator__alpha": [0.05, 0.15]},
        arguments={"mixture": 1},
        by_name=True,
    ),
    Estimator(
        LogicHeatRegressor,
        inputs.summers,
        lambda _, adjust: LogicHeatRegressor(METRICS, adjust=adjust, date="date"),
        grid={"n_leaves": [2, 4]},
        by_name=True,
        curved={"by": "period"},
    ),
    usual(LogicRegressor, inputs.flags, grid={"n_leaves": [2, 4]}, n_leaves=4),
    usual(
        ProfileRegressionDP,
        inputs.particles,
        grid={"initial_clusters": [(5,), (10,)]},
        arguments={"n_draws": 50},
        n_chains=1,
        n_warmup=50,
        n_draws=50,
        initial_clusters=(10,),
        random_state=0,
    ),
    usual(
        StickBreakingMultinomial,
        inputs.cases,
        grid={"prior_scale": [0.5, 1]},
        arguments={"severe": "hospitalized"},
        classes=inputs.CLASSES,
        interactions=True,
        n_chains=1,
        n_warmup=10,
        n_draws=30,
        random_state=0,
    ),
    Estimator(
        DoubleKMeans,
        inputs.genotypes,
        lambda columns, adjust: DoubleKMeans(columns=columns, adjust=adjust, random_state=0),
        grid={"n_row_clusters": [2, 3]},
        arguments={"i": 0},
    ),
    usual(genetics.OrderedStereotype, inputs.severities, grid={"ordered": [True, False]}),
    Estimator(
        genetics.SusceptibilityAnalysis,
        inputs.children,
        lambda columns, adjust: genetics.SusceptibilityAnalysis(
            "bap", snps=snps(columns), adjust=adjust, traits=columns and ["bmi"], random_state=0
        ),
        by_name=True,
    ),
    Estimator(
        genetics.GenotypeCoder,
        inputs.children,
        lambda columns, _: genetics.GenotypeCoder(snps(columns) or [*range(1, 620)]),
    ),
    Estimator(
        genetics.PolygenicScore,
        inputs.genotypes,
        lambda columns, _: genetics.PolygenicScore(columns),
    ),
    Estimator(Adjustment, inputs.city, lambda *_: inputs.CASE_CROSSOVER, by_name=True),
    *(
        Estimator(kind, inputs.cities, lambda *_, k=kind: k(POLLUTANTS, by="city"), by_name=True)
        for kind in (preprocessing.Lags, preprocessing.MovingAverage)
    ),
    Estimator(
        preprocessing.NaturalSpline,
        inputs.pollutants,
        lambda columns, _: preprocessing.NaturalSpline(columns, df=4),
    ),
    Estimator(
        preprocessing.ModifiedZScore,
        inputs.pollutants,
        lambda columns, _: preprocessing.ModifiedZScore(columns),
    ),
]
