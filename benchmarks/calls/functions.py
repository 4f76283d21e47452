"""The public functions to time. Each group prepares its inputs and yields calls by name."""

import atexit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.calls import inputs
from benchmarks.calls.estimators import ESTIMATORS
from benchmarks.calls.inputs import CLASSES, Source
from skepi import Adjustment, bicluster, genetics, glm, multinomial, simulate
from skepi.bicluster.plot import SumsOfSquaresDisplay
from skepi.inference import describe_groups
from skepi.logic import Rule
from skepi.preprocessing import apparent_temperature, daily_counts, daily_metrics

NOT_TIMED = {
    "SkepiError Priors __version__": "They only hold values.",
    (
        "BlockDisplay CoefficientDisplay ConfounderDisplay DayTypeTreeDisplay ForestDisplay "
        "HeatCalendarDisplay LagTableDisplay LogicTreeDisplay MembershipDisplay OddsRatioDisplay "
        "ProfileDisplay ScoreBySizeDisplay ScoreDisplay TraceDisplay "
        "ExposureResponseDisplay LagContourDisplay LagResponseDisplay PooledForestDisplay"
    ): "They are what the estimators' plot methods draw.",
    "fetch_asthma fetch_chicago fetch_england_wales fetch_korea fetch_london": (
        "They download files of a fixed size."
    ),
}


@dataclass(frozen=True)
class Functions:
    name: str
    source: Source
    calls: Callable


FUNCTIONS = []


def on(source):
    def register(calls):
        FUNCTIONS.append(Functions(calls.__name__, source, calls))

    return register


def call(function, *args, **kwargs):
    return function.__qualname__, partial(function, *args, **kwargs)


def model_of(name, data):
    (estimator,) = (each for each in ESTIMATORS if each.name == name)
    return estimator.make(data.columns, data.adjust)


@on(inputs.city)
def daily_functions(data, n):
    days, model = data.frame.assign(half=data.y // 2), model_of("AdjustedPoissonRegressor", data)
    adjustments = {"calendar": Adjustment.case_crossover(), "weather": data.adjust}
    yield call(glm.compare_adjustments, adjustments, days, data.y, exposures="o3")
    yield call(glm.compare_outcomes, model, days, ["deaths", "half"])
    yield call(daily_counts, days[["date"]].iloc[np.arange(len(days)).repeat(data.y)])
    yield call(describe_groups, days, days.o3 > 50)
    yield call(simulate.make_day_types, n, random_state=0)
    yield call(simulate.make_cities, 3, n, random_state=0)
    yield call(simulate.make_profiles, n, random_state=0)


@on(inputs.summers)
def heat_functions(data, n):
    days, text = data.frame, "tmax_lag0 > 30 and (tmax_lag1 > 30 or tmax_lag2 > 30)"
    rule, times = Rule(text), pd.date_range("1993-01-01", periods=24 * len(days), freq="h")
    hourly = pd.DataFrame({"time": times, "temperature": days.tmean.to_numpy().repeat(24)})
    hourly["dew_point"] = hourly.temperature - 5
    yield call(Rule, text)
    yield call(Rule.of, rule.tree, rule.indicators)
    yield call(rule.evaluate, days)
    yield call(rule.holds, days[rule.columns].to_numpy(), rule.columns)
    yield call(rule.table)
    yield call(apparent_temperature, hourly.temperature, dew_point=hourly.dew_point, unit="C")
    yield call(daily_metrics, hourly, dew_point="dew_point", unit="C")
    yield call(simulate.make_heat_days, n, random_state=0)


@on(inputs.cases)
def severity_functions(data, n):
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(rng.choice(["yes", "no", "unknown"], (n, len(CLASSES) - 1)))
    matrix = np.eye(len(CLASSES))[rng.integers(len(CLASSES), size=n)]
    model = model_of("StickBreakingMultinomial", data)
    yield call(multinomial.cross_val_proba, model, data.frame, data.y, cv=2)
    yield call(multinomial.labels_from_flags, answers, CLASSES)
    yield call(multinomial.labels_from_matrix, matrix, CLASSES)
    yield call(simulate.make_denver_cases, n, random_state=0)
    yield call(simulate.make_severity, n, random_state=0)


@on(inputs.genotypes)
def genetics_functions(data, n):
    people, counts, adjust = data.frame, data.frame[data.columns], Adjustment("smokers + age + bmi")
    case, score = people.severity > 1, counts.iloc[:, :5].sum(axis=1)
    sizes = {"n_row_clusters": [2, 3], "n_column_clusters": [2, 3]}
    model = model_of("DoubleKMeans", data)
    yield call(bicluster.sums_of_squares, model, people, **sizes)
    table = bicluster.sums_of_squares(model.set_params(n_init=1), people, **sizes)
    yield call(SumsOfSquaresDisplay(table).plot)
    yield call(genetics.cluster_table, people, "severity", columns=["age", "bmi", "site", "bap"])
    yield call(genetics.hardy_weinberg, counts, controls=~case)
    yield call(genetics.jonckheere_terpstra, people.bap, people.severity)
    scored = people.assign(score=score)
    yield call(genetics.odds_ratios, scored, case, "bap", score="score", adjust=adjust)
    yield call(genetics.score_bands, score)
    yield call(genetics.select_confounders, people, case, "bap", adjust=adjust)
    yield call(genetics.select_snps, counts[case], people.bap[case], random_state=0)
    yield call(simulate.make_susceptibility, n // 2, n // 2, random_state=0)


@on(Source(lambda _: None, 5, 20, "repetitions of a year"))
def study_functions(_, n):
    def evaluate(model, city):
        table = model.fit(city.frame, city.frame.deaths).summary()
        return table[["lower", "upper", "p_value"]].assign(estimate=table.rate_ratio, truth=1)

    scenarios = {"no effect": partial(simulate.make_day_types, 365, effects=[])}
    estimators = {"crude": glm.AdjustedPoissonRegressor("no2", date="date")}
    yield call(simulate.run_study, scenarios, estimators, evaluate, n)
    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    file = Path(folder.name) / "study.jsonl"
    results = simulate.run_study(scenarios, estimators, evaluate, n, checkpoint=file)
    yield call(simulate.summarize_study, results)
    yield call(simulate.read_study, file)
