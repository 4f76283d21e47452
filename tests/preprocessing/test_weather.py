import numpy as np
import pandas as pd
import polars as pl
import pytest

from skepi import SkepiError
from skepi.exceptions import DataWarning
from skepi.preprocessing import apparent_temperature, daily_metrics

METRICS = ["tmin", "tmean", "tmax", "atmin", "atmean", "atmax", "dew_point"]
SATURATION = {0: 0.6113, 10: 1.2282, 20: 2.3393, 30: 4.2470}  # kPa, as in steam tables


def fahrenheit(celsius):
    return celsius * 9 / 5 + 32


@pytest.mark.parametrize(("dew", "pressure"), SATURATION.items())
def test_matches_tabulated_vapour_pressures(dew, pressure):
    by_dew = apparent_temperature(32, dew_point=dew, unit="C")
    by_humidity = apparent_temperature(dew, humidity=50, unit="C")
    assert by_dew == pytest.approx(-1.3 + 0.92 * 32 + 2.2 * pressure, abs=0.01)
    assert by_humidity == pytest.approx(-1.3 + 0.92 * dew + 1.1 * pressure, abs=0.01)


def test_keeps_the_index_the_unit_and_missing_values():
    air = pd.Series([30, None, 25], index=[7, 7, 2], dtype="Float64")
    dew = np.array([20, 10, np.nan])
    celsius = apparent_temperature(air, dew_point=dew, unit="C")
    assert celsius.index.equals(air.index)
    assert celsius.isna().tolist() == [False, True, True]
    other = apparent_temperature(fahrenheit(air), dew_point=dew, unit="F", dew_point_unit="C")
    pd.testing.assert_series_equal(other, fahrenheit(celsius))


@pytest.mark.parametrize("held", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("stated", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("months", [range(1, 13), range(5, 10)])
def test_only_the_true_units_pass_in_silence(real_data, held, stated, months):
    chicago, london = real_data("chicago_nmmaps"), real_data("london_1993_2006")
    chicago = chicago.assign(tmean=chicago.temp, dewp=(chicago.dptp - 32) / 1.8)
    for city in (chicago, london):
        days = city[city.month.isin(months)]
        air, dew = (
            fahrenheit(days[name]) if unit == "F" else days[name]
            for name, unit in zip(["tmean", "dewp"], held, strict=True)
        )
        options = {"dew_point": dew, "unit": stated[0], "dew_point_unit": stated[1]}
        if held == stated:
            assert apparent_temperature(air, **options).corr(air) > 0.98
        else:
            with pytest.raises((SkepiError, DataWarning), match="unit="):
                apparent_temperature(air, **options)


def test_real_humidity_and_daily_extremes_pass(real_data):
    london, korea = real_data("london_1993_2006"), real_data("korea_cities")
    by_dew = apparent_temperature(london.tmean, dew_point=london.dewp, unit="C")
    # The file's rh is not the one its means imply, so Buck's equation gives the one to compare.
    wet, dry = (
        np.exp((18.678 - t / 234.5) * t / (257.14 + t)) for t in (london.dewp, london.tmean)
    )
    humidity = (100 * wet / dry).where(wet <= dry)  # a few days' means imply over 100%
    by_humidity = apparent_temperature(london.tmean, humidity=humidity, unit="C")
    np.testing.assert_allclose(by_humidity, by_dew.where(wet <= dry), atol=0.01)
    assert apparent_temperature(london.tmean, humidity=london.rh, unit="C").notna().all()
    assert (apparent_temperature(london.tmin, dew_point=london.dewp, unit="C") < by_dew).all()
    for name in ("mintemp", "meantemp", "maxtemp"):
        apparent = apparent_temperature(korea[name], humidity=korea.meanhumi, unit="C")
        assert apparent.isna().equals(korea[name].isna() | korea.meanhumi.isna())


@pytest.mark.parametrize(
    ("air", "options", "message"),
    [
        ([30, 20], {"humidity": [0.4, 1.0]}, "fraction"),
        ([30, 20], {"humidity": [40, -99]}, "percentage"),
        ([86, 68], {"humidity": [40, 60]}, "unit='C'"),
        ([55, 40], {"humidity": [80, 60]}, "unit='F'"),
        ([30, 20], {"humidity": [40, 50, 60]}, "2 values"),
        ([30, 20], {}, "exactly one"),
        (30, {"dew_point": 20, "dew_point_unit": "K"}, "dew_point_unit must be"),
        (pd.Series([30]), {"dew_point": pd.Series([20], [1])}, "indexes"),
    ],
)
def test_bad_readings_are_named(air, options, message):
    with pytest.raises(SkepiError, match=message):
        apparent_temperature(air, unit="C", **options)


def readings(seed=0, start="2021-11-03"):
    """Ten days in Atlanta; by default the clocks go back on the fifth."""
    rng = np.random.default_rng(seed)
    time = pd.date_range(start, periods=240, freq="h", tz="America/New_York")
    air = rng.uniform(15, 35, 240)
    return pd.DataFrame({"time": time, "temperature": air, "dew": air - rng.uniform(1, 15, 240)})


def daily(hourly, **options):
    return daily_metrics(hourly, dew_point="dew", unit="C", **options)


@pytest.mark.parametrize("seed", range(5))
def test_daily_metrics_match_a_loop_over_days(seed):
    hourly = readings(seed, "2021-07-01")
    hourly = hourly[hourly.time.dt.day != 4].sample(frac=0.9, random_state=seed)
    hourly.loc[hourly.index[:8], "dew"] = np.nan
    days = daily(pd.concat([hourly, hourly[:50]]), min_hours=21)
    assert days.date.tolist() == list(pd.date_range("2021-07-01", periods=10))
    for day, row in enumerate(days[METRICS].to_numpy(), 1):
        own = hourly[hourly.time.dt.day == day]
        whole = own.dropna()
        apparent = apparent_temperature(whole.temperature, dew_point=whole.dew, unit="C")
        expected = [
            summary(values) if len(values) >= 21 else np.nan
            for values in (own.temperature, apparent)
            for summary in (np.min, np.mean, np.max)
        ]
        expected.append(whole.dew.max() if len(whole) >= 21 else np.nan)
        np.testing.assert_allclose(row, expected)


def test_every_spelling_of_the_local_clock_agrees():
    hourly = readings()
    expected = daily(hourly)
    assert expected.tmax[4] == hourly.temperature[96:121].max()
    for time in (hourly.time.dt.tz_localize(None), hourly.time.astype(str)):
        pd.testing.assert_frame_equal(daily(hourly.assign(time=time)), expected, check_dtype=False)
    polars = pl.DataFrame(hourly.to_dict("list"))
    pd.testing.assert_frame_equal(daily(polars), expected, check_dtype=False)
    utc = hourly.time.dt.tz_convert("UTC")
    for time in (utc, utc.astype(str)):
        with pytest.warns(DataWarning, match="UTC"):
            daily(hourly.assign(time=time))


def test_a_busy_hour_has_the_weight_of_one():
    hourly = readings()[:24].assign(temperature=[44.0] + [20.0] * 23, dew=10.0)
    extra = hourly.loc[[0] * 30]
    extra = extra.assign(time=extra.time + pd.to_timedelta(np.arange(1, 31), "min"))
    assert daily(pd.concat([hourly, extra])).tmean[0] == pytest.approx(21)


def test_stations_are_kept_apart():
    both = pd.concat([readings(0).assign(site="a"), readings(1).assign(site="b")])
    days = daily(both, by="site")
    second = days[days.site == "b"].drop(columns="site").reset_index(drop=True)
    pd.testing.assert_frame_equal(second, daily(readings(1)))
    with pytest.raises(SkepiError, match="by="):
        daily(both)


def test_unusable_times_are_named():
    hourly = readings()
    with pytest.raises(SkepiError, match="min_hours=8"):
        daily(hourly[::3])
    with pytest.raises(SkepiError, match="03/11/2021"):
        daily(hourly.assign(time=hourly.time.dt.strftime("%d/%m/%Y %H:%M")))
    with pytest.warns(DataWarning, match="1 reading"):
        daily(hourly.assign(time=hourly.time.mask(hourly.index == 3)))


@pytest.mark.parametrize("summer", ["2021-01-15", "2021-07-15"])
def test_a_year_of_celsius_is_refused_as_fahrenheit(summer):
    time = pd.date_range("2021-01-01", "2021-12-31", freq="h")
    air = 12 + 15 * np.cos(2 * np.pi * (time - pd.Timestamp(summer)).days / 365)
    hourly = pd.DataFrame({"time": time, "temperature": air, "dew": air - 5, "rh": 60})
    with pytest.raises(SkepiError, match=r"'temperature' never passes 27 F.* unit='C'"):
        daily_metrics(hourly, humidity="rh", unit="F")
    mixed = hourly.assign(temperature=fahrenheit(air))
    with pytest.raises(SkepiError, match=r"'dew' never passes 22 F.* dew_point_unit='C'"):
        daily_metrics(mixed, dew_point="dew", unit="F")
    days = daily_metrics(mixed, dew_point="dew", unit="F", dew_point_unit="C")
    assert days.tmax.max() == pytest.approx(fahrenheit(27))
    winter = mixed.assign(temperature=mixed.temperature.where(mixed.temperature < 45))
    with pytest.warns(DataWarning, match="may be in Celsius"):
        daily_metrics(winter, humidity="rh", unit="F")
