"""Weather in other units and a cold "warm season" are refused. Other climates are not."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from skepi import Adjustment, LogicHeatRegressor, SkepiError
from skepi.logic import Rule
from skepi.preprocessing import Lags

UNITS = {
    "Celsius": lambda t: t,
    "Fahrenheit": lambda t: 1.8 * t + 32,
    "kelvin": lambda t: t + 273.15,
    "tenths": lambda t: (10 * t).round(),
}
SOUTH = (11, 12, 1, 2, 3)


def lagged(days, unit="Celsius"):
    return Lags("t", lags=[1], date="date").fit_transform(days.assign(t=UNITS[unit](days.t)))


def heat(days, months=(5, 6, 7, 8, 9), **params):
    params = {"quantiles": [0.9], "max_lag": 1, "rule": "lag0"} | params
    adjust = Adjustment.warm_season(months=months)
    return LogicHeatRegressor("t", adjust=adjust, **params).fit(days, days.death)


def southern(days):
    return days.assign(date=days.date + pd.Timedelta(days=182))


@pytest.fixture(scope="module")
def places(real_data):
    korea = real_data("korea_cities").rename(columns={"nonacc": "death"})
    tables = {
        "London": (real_data("london_1993_2006"), ["tmax", "tmean", "tmin"]),
        "later": (real_data("london_2002_2006").eval("death = numdeaths"), ["temperature"]),
        "Chicago": (real_data("chicago_nmmaps"), ["temp"]),
        "Baltimore": (real_data("baltimore_by_age").query("age == 'under65'"), ["temp"]),
        **{k: (v, ["maxtemp", "meantemp", "mintemp"]) for k, v in korea.groupby("cname")},
        **{f"region {k}": (v, ["temp"]) for k, v in real_data("england_wales").groupby("region")},
    }
    return {
        f"{name} {t}": pd.DataFrame({"date": pd.to_datetime(d.date), "death": d.death, "t": d[t]})
        for name, (d, columns) in tables.items()
        for t in columns
    }


@pytest.fixture(scope="module")
def london(places):
    return places["London tmax"]


@pytest.mark.parametrize(("learned", "given"), list(permutations(UNITS, 2)))
def test_every_call_refuses_other_units(london, learned, given):
    model, other = heat(lagged(london, learned)), lagged(london, given)
    calls = [
        model.is_heat_day,
        model.apply,
        model.predict,
        model.predict_rate_ratio,
        model.rule_.evaluate,
        (~model.rule_ | Rule("t_lag1 > 0")).evaluate,
        lambda X: model.is_heat_day(X.drop(columns="date")),
        lambda X: model.score(X, X.death),
        lambda X: model.confirm(X, X.death[::-1].to_numpy()),
        lambda X: heat(X, rule=model.rule_),
    ]
    for call in calls:
        with pytest.raises(SkepiError, match=f"'t' seems to be in {given}.*in {learned}"):
            call(other)


@pytest.mark.parametrize(("learned", "given"), list(permutations(["Celsius", "Fahrenheit"])))
def test_every_place_refuses_a_year_or_a_summer_week_in_other_units(places, learned, given):
    for days in places.values():
        model, other = heat(lagged(days, learned)), lagged(days, given)
        for rows in (other.iloc[:365], other[other.date.dt.month == 7].head(7)):
            with pytest.raises(SkepiError, match="units"):
                model.is_heat_day(rows)


@pytest.mark.parametrize("unit", UNITS)
def test_other_climates_and_parts_of_a_year_are_accepted(places, london, unit):
    models = [heat(lagged(places[k], unit)) for k in ("London tmax", "London tmin", "Chicago temp")]
    shifted = [london.assign(t=london.t + 8), london.assign(t=london.t - 8), southern(london)]
    for days in [*places.values(), *shifted]:
        days = lagged(days, unit).dropna()
        winter = days[days.date.dt.month.isin([12, 1, 2])]
        for rows in (days, winter, days.nlargest(7, "t"), days.nsmallest(1, "t")):
            for model in models:
                assert (model.is_heat_day(rows) == (rows.t > model.threshold_)).all()


def test_one_day_in_fahrenheit_is_refused_by_a_celsius_rule(london):
    with pytest.raises(SkepiError, match="Fahrenheit"):
        heat(lagged(london)).is_heat_day(pd.DataFrame({"t": [75.0]}))


def test_a_rule_written_as_text_may_be_of_anything():
    assert Rule("pm10 > 30").evaluate(pd.DataFrame({"pm10": [85, 20]})).tolist() == [1, 0]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("quantile_of", ["year", "season"])
def test_a_cold_season_is_refused_and_the_remedy_works(london, unit, quantile_of):
    south = lagged(southern(london), unit)
    with pytest.raises(SkepiError, match=r"cold season.*'t'.*months=\(11, 12, 1, 2, 3\)"):
        heat(south, quantile_of=quantile_of)
    assert heat(south, SOUTH, quantile_of=quantile_of).coef_ > 0


@pytest.mark.parametrize("date", [None, "date"])
@pytest.mark.filterwarnings("ignore:.*rows are left out")
def test_a_cold_season_in_fit_params_is_refused(london, date):
    south = lagged(southern(london))
    params = Adjustment.warm_season().fit(south).matrices(south)
    X = south[["t", "t_lag1", *([date] if date else [])]]
    with pytest.raises(SkepiError, match="cold season"):
        LogicHeatRegressor(max_lag=1, date=date).fit(X, south.death, **params)


def test_a_file_of_one_season_shows_which_it_is(places):
    for days in places.values():
        days = lagged(days)
        summer, winter = (
            days[days.date.dt.month.between(5, 9)],
            days[days.date.dt.month.isin(SOUTH)],
        )
        assert heat(summer, quantile_of="season").n_leaves_ == 1
        with pytest.raises(SkepiError, match="colder in the middle"):
            heat(winter, SOUTH, quantile_of="season")


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    "normals",
    [
        [31, 32, 32, 32, 31, 30, 30, 30, 30, 31, 31, 31],
        [29, 31, 33, 35, 36, 33, 31, 31, 35, 34, 31, 29],
    ],
    ids=["no seasons", "monsoon"],
)
def test_the_tropics_fit(unit, normals):
    rng, dates = np.random.default_rng(0), pd.date_range("2000", "2007-12-31")
    t = np.take(normals, dates.month - 1) + rng.normal(size=len(dates))
    days = lagged(pd.DataFrame({"date": dates, "t": t, "death": rng.poisson(50, len(t))}), unit)
    for rows in (days, days[days.date.dt.month.between(5, 9)]):
        model = heat(rows, quantile_of="season")
        assert (model.is_heat_day(days) == (days.t > model.threshold_)).all()
