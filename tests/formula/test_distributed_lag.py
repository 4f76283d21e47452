"""Earlier days are looked up by date, whatever the table's shape and whichever model reads it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline

from skepi import (
    Adjustment,
    DayTypeTree,
    DoubleKMeans,
    LogicHeatRegressor,
    ProfileRegressionDP,
    SkepiError,
    StickBreakingMultinomial,
)
from skepi.exceptions import DataWarning
from skepi.genetics import OrderedStereotype
from skepi.glm import (
    AdjustedLinearRegressor,
    AdjustedLogisticRegressor,
    AdjustedPoissonRegressor,
    compare_adjustments,
)
from skepi.logic import LogicRegressor
from skepi.preprocessing import Lags
from skepi.simulate import make_cities
from skepi.tree import MultiCityDayTypeTree

TERM = "distributed_lag(temperature, 3, shape='line', lag_knots='each')"
BY_HAND = ["t0", "t1", "t2", "t3"]
LAGGED, PLAIN = Adjustment(TERM), Adjustment(" + ".join(BY_HAND))


def looped(days):
    """The same rows, with their temperatures of that day and of three before."""
    known = {(r.city, r.date): r.temperature for r in days.itertuples() if pd.notna(r.date)}
    rows = [
        [known.get((r.city, r.date - pd.Timedelta(days=k)), np.nan) for k in range(4)]
        for r in days.itertuples()
    ]
    return days.assign(**dict(zip(BY_HAND, np.transpose(rows), strict=True)))


@pytest.fixture(scope="module")
def cities():
    """Two cities in no order, with absent days and missing temperatures, counts and dates."""
    days, rng = make_cities(2, 1096, random_state=0).frame, np.random.default_rng(0)
    days = days.sample(frac=0.99, random_state=0).reset_index(drop=True)
    for name in ("temperature", "deaths", "date"):
        days[name] = days[name].mask(rng.random(len(days)) < 0.01)
    return looped(days).assign(smog=days.no2 > days.no2.median(), haze=days.o3 > days.o3.median())


@pytest.fixture(scope="module")
def days(cities):
    return cities[cities.city == cities.city[0]].reset_index(drop=True)


def fit(X, y, adjust=LAGGED, **params):
    return AdjustedPoissonRegressor("no2", adjust=adjust, **params).fit(X, y)


def assert_alike(found, expected):
    columns = expected.select_dtypes("number").columns
    np.testing.assert_allclose(found[columns].astype(float), expected[columns], 1e-6, 1e-10)


SHAPES = {
    "shuffled": lambda d: d,
    "sorted": lambda d: d.sort_values("date"),
    "repeated days": lambda d: pd.concat([d, d[::7]]),
    "text dates": lambda d: d.assign(date=d.date.dt.strftime("%Y-%m-%d")),
    "hours and a zone": lambda d: d.assign(
        date=(d.date + pd.Timedelta(hours=23)).dt.tz_localize("America/Chicago")
    ),
    "another name": lambda d: d.rename(columns={"date": "day"}),
    "index": lambda d: d.set_index("date"),
    "polars": lambda d: pl.DataFrame(
        {k: d[k].to_numpy() for k in d.select_dtypes("f8")} | {"date": d.date.to_numpy("M8[D]")}
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_fit_predict_and_score_equal_a_loop(days, shape):
    X = SHAPES[shape](days)
    y = X["deaths"].to_numpy()
    found, expected = (fit(X, y, a, dependence="independent") for a in (LAGGED, PLAIN))
    assert_alike(found.summary(), expected.summary())
    np.testing.assert_allclose(found.predict(X), expected.predict(X))
    assert found.score(X, y) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize("shape", ["shuffled", "another name", "index"])
def test_serial_errors_use_the_same_dates(days, shape):
    X = SHAPES[shape](days)
    assert_alike(fit(X, X.deaths).summary(), fit(days, days.deaths, PLAIN, date="date").summary())


def test_a_missing_count_costs_only_its_own_day():
    days = make_cities(2, 400, random_state=0).frame.sort_values(["city", "date"])[:400]
    y = days.deaths.mask(np.arange(400) == 200)
    model = fit(days, y, Adjustment("distributed_lag(temperature, 21)"))
    assert sorted(model.dropped_rows_.values()) == [1, 21]
    assert model.dropped_rows_["missing an earlier day's temperature"] == 21


def test_places_keep_their_own_days(cities):
    within = Adjustment(TERM.replace(")", ", by=city)"))
    found, expected = (
        fit(cities, cities.deaths, Adjustment(a.formula, strata="city"), date="date")
        for a in (within, PLAIN)
    )
    assert_alike(found.summary(), expected.summary())
    np.testing.assert_allclose(found.predict(cities), expected.predict(cities))
    with pytest.raises(SkepiError, match=r"several values on .*by="):
        fit(cities, cities.deaths)


def test_the_date_that_is_named_is_the_one_used(days):
    X = days.assign(day=days.date, date=days.date.to_numpy()[::-1])
    expected = fit(days, days.deaths)
    for model in (
        fit(X, X.deaths, date="day"),
        fit(X, X.deaths, Adjustment(TERM.replace(")", ", date=day)"))),
    ):
        np.testing.assert_allclose(model.predict(X), expected.predict(days))
        assert model.score(X, X.deaths) == pytest.approx(expected.score(days, days.deaths))


def test_matched_cases_bring_their_own_lags(cities):
    """Two cities share each date, so nothing could be looked up."""
    dated = cities.dropna(subset="date")
    people = Lags("temperature", lags=[0, 1, 2, 3], by="city").fit_transform(dated)
    people = people.dropna(subset=BY_HAND)[:800].drop(columns=["date", "temperature"])
    people = people.assign(pair=np.arange(800) // 2, case=np.arange(800) % 2)
    found, expected = (
        AdjustedLogisticRegressor("no2", adjust=Adjustment(a.formula, strata="pair"))
        .fit(people, people.case)
        .summary()
        for a in (LAGGED, PLAIN)
    )
    assert_alike(found, expected)


def test_a_warm_season_reaches_back_into_april(days):
    found, expected = (
        fit(days, days.deaths, Adjustment.warm_season(extra=a.formula)) for a in (LAGGED, PLAIN)
    )
    assert_alike(found.summary(), expected.summary())
    assert np.isfinite(found.predict(days)[days.date.dt.strftime("%m-%d") == "05-01"]).any()


def test_sparse_days_are_called_sparse(days):
    day = days.date.dt.day_of_year
    with pytest.raises(SkepiError, match=r"'temperature' is too sparse for a lag of 3 days"):
        fit(days[day % 3 == 0], days.deaths[day % 3 == 0])
    with pytest.warns(DataWarning, match=r"too sparse.*Keep every day in X"):
        fit(days[day % 7 > 0], days.deaths[day % 7 > 0])
    with pytest.raises(SkepiError, match="X has no dates"):
        fit(days.drop(columns="date"), days.deaths)


def counts(days):
    return days.deaths


def above(days):
    return (days.no2 * days.deaths.fillna(100)).rank().mod(3).gt(1).astype(int)


DRAWS = {"n_chains": 2, "n_warmup": 10, "n_draws": 10, "random_state": 0}
MODELS = [
    (AdjustedPoissonRegressor("no2", date="date"), counts),
    (AdjustedLinearRegressor("no2", date="date"), counts),
    (AdjustedLogisticRegressor("no2", date="date"), above),
    (DayTypeTree(["no2", "o3"], date="date"), counts),
    (MultiCityDayTypeTree(DayTypeTree(["no2", "o3"], date="date"), by="city"), counts),
    (LogicRegressor(["smog", "haze"], n_leaves=2, date="date", random_state=0), counts),
    (
        LogicHeatRegressor(
            "hot", max_lag=1, temperature=None, date="date", n_leaves=1, random_state=0
        ),
        counts,
    ),
    (ProfileRegressionDP(["no2", "o3"], date="date", **DRAWS, initial_clusters=3), counts),
    (StickBreakingMultinomial(["smog"], **DRAWS), above),
    (OrderedStereotype(["no2"]), above),
]


@pytest.mark.filterwarnings("ignore::skepi.exceptions.ConvergenceWarning")  # the chains are short
@pytest.mark.parametrize(("model", "outcome"), MODELS, ids=[type(m).__name__ for m, _ in MODELS])
def test_every_model_adjusts_for_it_in_both_spellings(days, cities, model, outcome):
    stacked = isinstance(model, MultiCityDayTypeTree)
    X = cities if stacked else days
    y, lagged = outcome(X), Adjustment(TERM.replace(")", ", by=city)"))
    if isinstance(model, LogicHeatRegressor):
        X = X.assign(**{f"hot_lag{k}": X[name] for k, name in enumerate(["no2", "o3"])})
    key = "estimator__adjust" if stacked else "adjust"
    found, expected = (clone(model).set_params(**{key: a}).fit(X, y) for a in (LAGGED, PLAIN))
    params = lagged.fit(X).matrices(X)
    np.testing.assert_allclose(params["confounders"], X[BY_HAND].mask(X[BY_HAND].isna().T.any()))
    spelled = clone(model).fit(X, y, **params)
    loaded = pickle.loads(pickle.dumps(found))
    method = "predict_proba" if outcome is above else "predict"
    for one, given in [(loaded, {}), (spelled, params)]:
        assert_alike(one.summary(), expected.summary())
        np.testing.assert_allclose(getattr(one, method)(X, **given), getattr(expected, method)(X))
        assert one.score(X, y, **given) == pytest.approx(expected.score(X, y))
    if hasattr(found, "confounder_curves"):
        assert set(found.confounder_curves().variable) == {"temperature"}


def test_clusters_are_adjusted_for_it(days):
    found, expected = (
        DoubleKMeans(2, 2, columns=["no2", "o3", "pm10"], adjust=a, random_state=0).fit(days)
        for a in (LAGGED, PLAIN)
    )
    np.testing.assert_array_equal(found.predict(days), expected.predict(days))


def test_confirm_looks_up_its_own_days(days):
    early, late = looped(days[days.date < "2002"]), looped(days[days.date >= "2002"])
    found, expected = (
        DayTypeTree(["no2", "o3"], adjust=a, date="date").fit(early, early.deaths)
        for a in (LAGGED, PLAIN)
    )
    assert_alike(found.confirm(late, late.deaths), expected.confirm(late, late.deaths))


@pytest.mark.parametrize("role", ["confounder", "exposure"])
def test_a_fold_borrows_nothing_across_the_year_cut_out(days, role):
    days = days.dropna(subset="date")
    model, plain = (AdjustedPoissonRegressor("no2", adjust=a) for a in (LAGGED, PLAIN))
    if role == "exposure":
        model, plain = AdjustedPoissonRegressor(TERM), AdjustedPoissonRegressor(BY_HAND)
    pipeline, years = make_pipeline(Lags("o3", lags=[1]), model), days.date.dt.year
    search = GridSearchCV(pipeline, {"lags__lags": [[1]]}, cv=LeaveOneGroupOut())
    search.fit(days, days.deaths, groups=years)
    train, test = looped(days[years != 2001]), looped(days[years == 2001])
    by_hand = plain.fit(train, train.deaths).score(test, test.deaths)
    assert search.cv_results_["split1_test_score"][0] == pytest.approx(by_hand, rel=1e-8)


def test_its_curve_is_the_sum_over_lags(days):
    curve = fit(days, days.deaths).confounder_curves()
    slopes = AdjustedPoissonRegressor([*BY_HAND, "no2"], date="date").fit(days, days.deaths).coef_
    rises = np.diff(np.log(curve.rate_ratio)) / np.diff(curve.value.astype(float))
    np.testing.assert_allclose(rises, slopes[:4].sum(), rtol=1e-5)


@pytest.mark.parametrize("shape", ["shuffled", "another name", "index"])
def test_adjustments_are_compared_on_the_days_with_all_lags(days, shape):
    X, crude = SHAPES[shape](days), Adjustment()
    found = compare_adjustments([LAGGED, crude], X, X.deaths, exposures="no2")
    expected = compare_adjustments([PLAIN, crude], days, days.deaths, exposures="no2", date="date")
    assert_alike(found, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "a number of days"),
        (", 0", "lag of distributed_lag"),
        (", 2.5", "lag of distributed_lag"),
        (", 7, shape='hinge'", "shape must"),
        (", 7, shape='above'", "one threshold"),
        (", 7, shape='line', knots=20", "no knots"),
        (", 7, knots=[500]", "knots"),
        (", 7, quantiles=[10, 90]", "between 0 and 1"),
        (", 7, boundary_knots=5", "boundary_knots"),
        (", 7, lag_knots=[9]", "between 0 and the lag"),
        (", 3, lag_knots=[8, 9]", "between 0 and the lag"),
        (", 7, df=4", "df"),
        (", 7, by=town", "town"),
    ],
)
def test_bad_options_are_named(days, options, message):
    with pytest.raises(SkepiError, match=message):
        Adjustment(f"distributed_lag(temperature{options})").fit(days)
