import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn import clone, config_context
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skepi import SkepiError
from skepi.exceptions import DataWarning
from skepi.preprocessing import Lags, MovingAverage
from skepi.preprocessing.lags import Timeline

nan = np.nan


@pytest.fixture
def days():
    dates = pd.date_range("2001-07-01", periods=4)
    return pd.DataFrame({"date": dates, "o3": [1.0, 2.0, 4.0, 8.0], "deaths": [5, 6, 7, 8]})


def ragged(seed):
    """Shuffled series of unlike spans, with gaps, missing values and a repeating index."""
    rng = np.random.default_rng(seed)
    rows = [
        (city, age, dt.date(1969, 12, 20) + dt.timedelta(int(day)))
        for city in ("Seoul", "Busan", "Daegu")
        for age in (0, 65)
        for day in rng.choice(25, rng.integers(1, 25), replace=False)
    ]
    frame = pd.DataFrame(rows, columns=["city", "age", "date"], index=rng.integers(0, 9, len(rows)))
    for name in ("o3", "no2"):
        frame[name] = np.where(rng.random(len(rows)) < 0.15, nan, rng.normal(size=len(rows)))
    return frame.sample(frac=1, random_state=seed)


def looked_up(frame, column, lag):
    keys = list(zip(frame.city, frame.age, frame.date, strict=True))
    value = dict(zip(keys, frame[column], strict=True))
    return [value.get((city, age, day - dt.timedelta(lag)), nan) for city, age, day in keys]


@pytest.mark.parametrize("seed", range(8))
def test_lags_equal_a_dict_lookup(seed):
    frame, lags = ragged(seed), [0, 3, 1, -2, 24, -24, 25, 49]
    out = Lags(["o3", "no2"], lags=lags, by=["city", "age"]).fit_transform(frame)
    assert_frame_equal(frame, ragged(seed))
    assert_frame_equal(out[frame.columns], frame)
    for column in ("o3", "no2"):
        for lag in lags:
            assert_array_equal(out[f"{column}_lag{lag}"], looked_up(frame, column, lag))


@pytest.mark.parametrize(
    ("window", "lag", "fewest", "name"),
    [
        (3, 0, None, "ma3"),
        (4, 2, 2, "ma4_lag2"),
        (3, -1, 1, "ma3_lag-1"),
        (60, -30, 5, "ma60_lag-30"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_averages_equal_a_dict_lookup(seed, window, lag, fewest, name):
    frame = ragged(seed)
    step = MovingAverage(
        ["no2", "o3"], window=window, lag=lag, min_periods=fewest, by=["city", "age"]
    )
    lagged = pd.DataFrame([looked_up(frame, "o3", lag + k) for k in range(window)])
    expected = lagged.mean().where(lagged.count() >= (fewest or window))
    assert_allclose(step.fit_transform(frame)[f"o3_{name}"], expected, atol=1e-14)


def test_korea_equals_pandas_rolling_in_any_row_order(real_data):
    korea = real_data("korea_cities")
    step = MovingAverage("maxo3", by="ccode")
    out = step.fit_transform(korea)
    assert_allclose(out.maxo3_ma3, korea.groupby("ccode").maxo3.rolling(3).mean().droplevel(0))
    shuffled = step.transform(korea.sample(frac=1, random_state=0))
    assert_array_equal(shuffled.sort_index().maxo3_ma3, out.maxo3_ma3)


def test_equal_days_average_to_exactly_their_value_whatever_came_before():
    frame = pd.DataFrame({"date": pd.date_range("2001", periods=5), "x": [1e9, 0.1, 0.1, 0.1, 0.1]})
    assert MovingAverage("x").fit_transform(frame).x_ma3[3:].tolist() == [0.1, 0.1]


def test_polars_in_gives_polars_out():
    dates = [dt.date(2001, 7, day) for day in (2, 1, 3, 2)]
    frame = pl.DataFrame({"date": dates, "city": ["a", "a", "a", "b"], "o3": [None, 1, 3, 4]})
    out = Lags("o3", lags=1, by="city").fit_transform(frame)
    assert out.drop("o3_lag1").equals(frame)
    assert_array_equal(out["o3_lag1"].to_numpy(), [1, nan, nan, nan])


@pytest.mark.parametrize(
    "X",
    [
        np.array([[20010702, 5], [20010701, 3]]),
        np.array([["2001-07-02", "5"], ["2001-07-01", "3"]]),
        [[dt.date(2001, 7, 2), 5], [dt.date(2001, 7, 1), 3]],
    ],
)
def test_arrays_give_arrays(X):
    step = Lags(1, lags=1, date=0)
    out = step.fit_transform(X)
    assert_array_equal(out[:, :2], X)
    assert out[0, 2] == 3
    assert np.isnan(out[1, 2])
    assert step.get_feature_names_out(["day", "o3"]).tolist() == ["day", "o3", "o3_lag1"]


def test_nullable_dtypes_are_read_and_kept(days):
    days["o3"] = pd.array([1, None, 4, 8], dtype="Int64")
    out = Lags(make_column_selector("o3"), lags=1).fit_transform(days)
    assert out.o3.dtype == "Int64"
    assert_array_equal(out.o3_lag1, [nan, 1, nan, 4])


def test_rows_without_a_date_or_city_are_counted():
    dates = ["2001-07-01", None, "2001-07-02", "2001-07-01", "2001-07-02", ""]
    frame = pd.DataFrame({"date": dates, "city": ["a", "a", "a", None, None, "a"], "o3": range(6)})
    with pytest.warns(DataWarning, match=r"4 row\(s\).*'date', 'city'"):
        out = Lags("o3", lags=[0, 1], by="city").fit_transform(frame)
    assert_array_equal(out.o3_lag0, [0, nan, 2, nan, nan, nan])
    assert_array_equal(out.o3_lag1, [nan, nan, 0, nan, nan, nan])


def test_no_rows_and_lags_beyond_the_data(days):
    assert MovingAverage("o3").fit(days).transform(days[:0]).shape == (0, 4)
    assert Lags("o3", lags=10**20).fit_transform(days).iloc[:, -1].isna().all()
    out = MovingAverage("o3", window=10**12, min_periods=1).fit_transform(days)
    assert_allclose(out.iloc[:, -1], days.o3.expanding().mean())


def test_repeated_dates_name_the_date_and_the_city(days):
    frame = pd.concat([days.assign(city="Seoul"), days.assign(city="Busan").iloc[[1, 2, 2]]])
    with pytest.raises(SkepiError, match=r"2001-07-02 more than once.*by="):
        Lags("o3").fit_transform(frame)
    with pytest.raises(SkepiError, match="2001-07-03 more than once for city 'Busan'"):
        MovingAverage("o3", by="city").fit_transform(frame)


def test_an_existing_column_is_kept_only_if_it_agrees(days):
    step = Lags("o3", lags=[1, 2])
    once = Lags("o3", lags=1).fit_transform(days)
    assert_frame_equal(step.fit_transform(once), clone(step).fit_transform(days))
    assert step.get_feature_names_out().tolist() == [*once, "o3_lag2"]
    with pytest.raises(SkepiError, match="already has a column 'o3_lag1', with other values on 1"):
        step.transform(once[1:])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Lags("o3", lags=[1, 1]), "each once"),
        (Lags("o3", lags=[]), "one or more"),
        (Lags("o3", lags=[0.5]), "whole number"),
        (Lags("o3", lags=None), "whole number"),
        (Lags([]), "no columns"),
        (Lags("O3"), "Did you mean 'o3'"),
        (Lags("o3", date=["date", "o3"]), "one column"),
        (Lags("o3", by="city"), "no column 'city'"),
        (MovingAverage("o3", window=0), "at least 1"),
        (MovingAverage("o3", window="3D"), "whole number"),
        (MovingAverage("o3", lag=True), "whole number"),
        (MovingAverage("o3", min_periods=4), "from 1 to window=3"),
        (MovingAverage("o3", min_periods=0), "from 1 to window=3"),
    ],
)
def test_bad_parameters_fail_in_fit(days, step, message):
    with pytest.raises(SkepiError, match=message):
        step.fit(days)


@pytest.mark.parametrize(("output", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
@pytest.mark.parametrize("given", [pd.DataFrame, pl.DataFrame])
def test_set_output_keeps_names_on_their_own_values(given, output, kind):
    columns = {"date": [20010701, 20010702], "o3": [1.0, 2.0], "deaths": [5, 6]}
    step = clone(Lags("o3", lags=1).set_output(transform=output))
    assert isinstance(step.fit_transform(given(columns)), kind)
    for names in (["deaths", "o3", "date"], ["o3", "date"]):
        out = step.transform(given(columns)[names])
        assert isinstance(out, kind)
        assert list(out.columns) == [*names, "o3_lag1"]
        assert list(out["date"]) == columns["date"]


def test_set_output_outranks_the_global_setting_and_none_keeps_it():
    X = np.array([[20010701, 5], [20010702, 3]])
    step = Lags(1, lags=1, date=0).set_output(transform="default").set_output(transform=None)
    with config_context(transform_output="pandas"):
        assert isinstance(clone(clone(step)).fit_transform(X), np.ndarray)
    with pytest.raises(SkepiError, match="not 'panda'"):
        step.set_output(transform="panda")


def test_global_output_setting_names_an_array():
    X = np.array([[20010701, 5], [20010702, 3]])
    step = Lags(1, lags=1, date=0).fit(X)
    with config_context(transform_output="pandas"):
        assert_array_equal(step.transform(X)["x1_lag1"], [nan, 5])


def test_pipeline(days):
    steps = make_pipeline(MovingAverage("o3", window=2), Lags("o3_ma2", lags=1))
    out = steps.set_output(transform="pandas").fit_transform(days)
    assert steps.get_feature_names_out().tolist() == list(out)
    assert_array_equal(out.o3_ma2_lag1, [nan, nan, 1.5, 3])
    picked = make_column_transformer((Lags("o3", lags=1), ["date", "o3"]))
    assert_array_equal(
        picked.set_output(transform="pandas").fit_transform(days)["lags__o3_lag1"], [nan, 1, 2, 4]
    )


@pytest.mark.filterwarnings("ignore")
def test_an_error_on_held_out_rows_stops_a_search(days):
    frame = days.iloc[[0, 1, 2, 2]]
    steps = make_pipeline(Lags("o3"), DummyRegressor())
    search = GridSearchCV(steps, {"lags__lags": [1, 2]}, cv=[([0, 1], [2, 3])], refit=False)
    with pytest.raises(UserWarning, match="more than once"):
        search.fit(frame, frame.deaths)


def test_memory_does_not_grow_with_cities_times_span():
    start = np.datetime64("1900-01-01") + 400 * np.arange(100)
    dates = (start[:, None] + np.arange(1000)).ravel()
    frame = pd.DataFrame({"date": dates, "city": np.repeat(np.arange(100), 1000), "x": 1.0})
    tracemalloc.start()
    out = MovingAverage("x", window=14, by="city").fit_transform(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out.x_ma14.isna().sum() == 100 * 13
    assert peak < 200 * len(frame)


class OneDayPerRow:
    """scikit-learn's check data has no dates, so row order stands in for them."""

    def _timeline(self, table):
        return Timeline.of(np.arange(table.n_rows).astype("datetime64[D]"), {}, "date")


class RowLags(OneDayPerRow, Lags):
    pass


class RowAverage(OneDayPerRow, MovingAverage):
    pass


# With row order for dates, only lag 0 can pass the checks that shuffle and subset rows.
@parametrize_with_checks([RowLags(0, lags=0, date=0), RowAverage(0, window=1, date=0)])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)
