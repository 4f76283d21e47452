"""Dates, ids and containers that could be misread are read rightly, or refused by their cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skepi import Adjustment, SkepiError
from skepi.exceptions import DataWarning
from skepi.glm import AdjustedPoissonRegressor
from skepi.preprocessing import Lags, MovingAverage, daily_metrics
from tests.contract.readers import QUICK, READERS, two_cities

WEEKLY = Adjustment("temperature + weekday(date)")
DATES = pd.Series(pd.date_range("2009-01-01", periods=730))
HOLDERS = {
    "pandas": lambda utc: pd.DataFrame({"date": utc}),
    "Etc/UTC": lambda utc: pd.DataFrame({"date": utc.dt.tz_convert("Etc/UTC")}),
    "objects": lambda utc: pd.DataFrame({"date": utc.astype(object)}),
    "categories": lambda utc: pd.DataFrame({"date": utc.astype("category")}),
    "text": lambda utc: pd.DataFrame({"date": utc.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z")}),
    "polars": lambda utc: pl.DataFrame({"date": list(utc.dt.to_pydatetime())}),
    "index": lambda utc: pd.DataFrame({"x": 0}, pd.DatetimeIndex(utc)),
}


@pytest.fixture(scope="module")
def frame():
    return two_cities()


def in_utc(zone, hour=0, dates=DATES):
    local = (dates + pd.Timedelta(hours=hour)).dt.tz_localize(
        zone, nonexistent="shift_forward", ambiguous=np.ones(len(dates), dtype=bool)
    )
    return local.dt.tz_convert("UTC")


def days_read(X):
    adjust = Adjustment("day_of_year(date)")
    return adjust.fit(X).matrices(X)["confounders"][:, 0]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "zone",
    ["Europe/Berlin", "Europe/London", "Asia/Seoul", "Asia/Kolkata", "Asia/Beirut", "NZ"],
)
def test_eastern_midnights_in_utc_are_refused(zone, holder):
    with pytest.raises(SkepiError, match="'date' seems to hold local midnights stored as UTC"):
        days_read(HOLDERS[holder](in_utc(zone)))


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    ("zone", "hour"),
    [
        *[(zone, 0) for zone in ("UTC", "America/Chicago", "America/Sao_Paulo", "US/Hawaii")],
        *[(zone, 12) for zone in ("UTC", "Europe/London", "America/Chicago", "Asia/Seoul")],
    ],
)
def test_times_that_keep_their_day_are_read(zone, hour, holder):
    assert_array_equal(days_read(HOLDERS[holder](in_utc(zone, hour))), DATES.dt.day_of_year)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("step", ["s", "h"])
def test_the_times_of_cases_are_read(holder, step):
    utc = in_utc("UTC") + pd.to_timedelta(
        np.random.default_rng(0).uniform(0, 24, len(DATES)), "h"
    ).floor(step)
    assert_array_equal(days_read(HOLDERS[holder](utc)), DATES.dt.day_of_year)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "Australia/Sydney"])
def test_midnights_in_utc_show_without_their_zone_and_the_remedy_works(zone):
    bare = in_utc(zone).dt.tz_localize(None).mask(DATES.index == 9)
    for dates in (bare, bare.dt.strftime("%Y-%m-%d %H:%M")):
        with pytest.raises(SkepiError, match=r"tz_localize\('UTC'\)"):
            days_read(pd.DataFrame({"date": dates}))
    mended = pd.DataFrame({"date": bare.dt.tz_localize("UTC").dt.tz_convert(zone)})
    assert_array_equal(days_read(mended), DATES.dt.day_of_year.mask(bare.isna()))
    polars = HOLDERS["polars"](in_utc(zone)).select(pl.col("date").dt.convert_time_zone(zone))
    assert_array_equal(days_read(polars), DATES.dt.day_of_year)


def test_midnights_of_several_zones_are_refused():
    utc = pd.concat(map(in_utc, ["Europe/Lisbon", "Europe/Rome", "Europe/Athens"]))
    with pytest.raises(SkepiError, match="stored as UTC"):
        days_read(pd.DataFrame({"date": utc}))


def test_utc_hours_in_polars_get_the_warning():
    hours = pd.date_range("2024-07-01", periods=48, freq="h", tz="UTC").to_pydatetime().tolist()
    hourly = pl.DataFrame({"time": hours, "temperature": np.arange(48.0), "dew": -5.0})
    with pytest.warns(DataWarning, match="UTC"):
        daily_metrics(hourly, dew_point="dew", unit="C")
    local = hourly.with_columns(pl.col("time").dt.convert_time_zone("Europe/Berlin"))
    assert daily_metrics(local, dew_point="dew", unit="C").tmax[0] == 21


def compact(days):
    return days.date.dt.strftime("%Y%m%d").astype(int)


def as_polars(days):
    return pl.DataFrame(days.to_dict("list"))


FAULTS = {
    "stored as UTC": lambda d: d.assign(date=in_utc("Europe/Berlin", dates=d.date)),
    "1970-01-01.*yyyymmdd": lambda d: d.assign(date=pd.to_datetime(compact(d))),
    "is 1970-01-01": lambda d: d.assign(date=pd.to_datetime(compact(d)).astype(str)),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("reader", READERS)
def test_every_estimator_refuses_misread_dates(frame, reader, fault):
    with pytest.raises(SkepiError, match=fault):
        READERS[reader](WEEKLY, FAULTS[fault](frame))


@pytest.mark.parametrize("fault", FAULTS)
def test_lags_and_splines_refuse_misread_dates(frame, fault):
    for step in (Lags("o3"), MovingAverage("o3")):
        with pytest.raises(SkepiError, match=fault):
            step.fit_transform(FAULTS[fault](frame))
    with pytest.raises(SkepiError, match=fault):
        Adjustment("ns(date, 4)").fit(FAULTS[fault](frame))


def test_the_first_day_of_1970_is_a_day():
    hours = pd.date_range("1970-01-01", periods=24, freq="h")
    assert_array_equal(days_read(pd.DataFrame({"date": hours})), 1)


INDEXED = {
    "named": lambda days: days.set_index("date"),
    "unnamed": lambda days: days.set_index("date").rename_axis(None),
    "periods": lambda days: days.set_index("date").rename_axis(None).to_period("D"),
    "levels": lambda days: days.set_index(["city", "date"]),
}


@pytest.mark.filterwarnings("ignore::skepi.exceptions.SkepiWarning")
@pytest.mark.parametrize("reader", QUICK)
def test_every_estimator_reads_the_index(frame, reader):
    expected = READERS[reader](WEEKLY, frame)
    for indexed in (INDEXED["unnamed"], INDEXED["levels"]):
        assert_allclose(READERS[reader](WEEKLY, indexed(frame)), expected)


@pytest.mark.parametrize("index", INDEXED)
def test_lags_read_the_index_and_keep_it(frame, index):
    order = np.random.default_rng(0).permutation(len(frame))
    X, by_city = INDEXED[index](frame).iloc[order], frame.groupby("city").o3
    lagged = Lags("o3", lags=1, by="city").fit_transform(X)
    assert_array_equal(lagged.o3_lag1, by_city.shift().iloc[order])
    assert lagged.index.equals(X.index)
    assert list(lagged) == [*X, "o3_lag1"]
    mean = MovingAverage("o3", by="city").fit_transform(X).o3_ma3
    assert_allclose(mean, by_city.rolling(3).mean().iloc[order])


def test_the_index_is_no_exposure_and_yields_to_a_column(frame):
    X = frame.set_index("date")[["o3", "no2"]]
    model = AdjustedPoissonRegressor(date="date").fit(X, frame.deaths.to_numpy())
    assert model.exposures_ == ["o3", "no2"]
    both = frame.set_index(frame.date + pd.Timedelta(days=3))
    assert_array_equal(days_read(both), frame.date.dt.day_of_year)


IDS = [None, *(10**17 + np.arange(1, 730) // 10).tolist()]


@pytest.mark.parametrize(
    "ids", [pl.Series(IDS), pl.Series(IDS, dtype=pl.UInt64), pd.array(IDS, dtype="Int64"), IDS]
)
def test_long_ids_keep_their_digits(frame, ids):
    in_polars = isinstance(ids, pl.Series)
    X = as_polars(frame).with_columns(id=ids) if in_polars else frame.assign(id=pd.array(ids))
    y, short = frame.deaths.to_numpy(), [None, *np.arange(1, 730) // 10]
    expected = AdjustedPoissonRegressor("no2").fit(X, y, strata=short).coef_
    assert_allclose(AdjustedPoissonRegressor("no2").fit(X, y, strata=ids).coef_, expected)
    for adjust in (Adjustment(strata="id"), Adjustment("C(id)")):
        assert_allclose(AdjustedPoissonRegressor("no2", adjust=adjust).fit(X, y).coef_, expected)


@pytest.mark.parametrize("reader", READERS)
def test_every_estimator_refuses_rounded_ids(frame, reader):
    rounded = pd.Series(IDS, dtype=float)
    for ids in (rounded, rounded.astype("category"), (rounded % 100 + 2**25).astype("float32")):
        with pytest.raises(SkepiError, match="'id' holds labels too long for float"):
            READERS[reader](Adjustment("C(id)"), frame.assign(id=ids))


def test_frames_that_cannot_be_read_by_name_are_named(frame):
    lazy, y = as_polars(frame).lazy(), frame.deaths.to_numpy()
    nested = frame.set_axis(pd.MultiIndex.from_product([frame.columns, ["mean"]]), axis=1)
    for step in (AdjustedPoissonRegressor("no2"), Lags("no2"), Adjustment("no2")):
        with pytest.raises(SkepiError, match=r"X is a lazy frame.*collect\(\)"):
            step.fit(lazy, y)
        with pytest.raises(SkepiError, match="columns are a MultiIndex"):
            step.fit(nested, y)
    with pytest.raises(SkepiError, match="confounders is a lazy frame"):
        AdjustedPoissonRegressor("no2").fit(frame, y, confounders=lazy.select("o3"))
