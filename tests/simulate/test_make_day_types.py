import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from skepi import SkepiError
from skepi.simulate import make_day_types


def levels_of(city):
    return pd.DataFrame(
        {name: 1 + sum(city.frame[name] > cut for cut in cuts) for name, cuts in city.cuts.items()}
    )


def regress(city, *columns):
    design = np.column_stack([np.ones(len(city.frame)), *columns]).astype(float)
    return sm.GLM(city.frame.deaths.to_numpy(), design, sm.families.Poisson()).fit(scale="X2")


def confounders(frame):
    days = np.arange(len(frame))
    angle = 2 * np.pi * days / 365.25
    weekdays = pd.get_dummies(frame.date.dt.day_of_week, drop_first=True)
    return frame.temperature, frame.temperature**2, np.sin(angle), np.cos(angle), days, weekdays


def test_layout():
    city = make_day_types(40, n_pollutants=7, start="1999-12-31", random_state=0)
    assert city.exposures == ["o3", "no2", "pm10", "so2", "co", "pollutant6", "pollutant7"]
    assert list(city.frame) == ["date", "deaths", "temperature", "dew_point", *city.exposures]
    assert city.frame.date.tolist() == pd.date_range("1999-12-31", periods=40).tolist()
    assert city.cuts["co"] == pytest.approx(city.frame.co.quantile([0.4, 0.6, 0.8]).tolist())
    assert (city.frame.dew_point < city.frame.temperature).all()


def test_ratios_multiply_spare_the_referent_and_put_a_cut_in_the_lower_level():
    effects = [({"o3": 1}, 2.0), ({"no2": range(3, 5), "pm10": [1, 4]}, 3.0)]
    city = make_day_types(501, effects=effects, random_state=0)
    level = levels_of(city)
    assert city.cuts["o3"][0] in city.frame.o3.tolist()
    truth = 2.0 ** (level.o3 == 1) * 3.0 ** ((level.no2 > 2) & level.pm10.isin([1, 4]))
    assert city.rate_ratio.tolist() == truth.where(level.max(axis=1) > 1, 1.0).tolist()


def test_an_adjusted_model_recovers_the_default_tree():
    city = make_day_types(random_state=0)
    level = levels_of(city)
    fit = regress(city, level.o3 == 4, (level.o3 < 4) & (level.no2 == 4), *confounders(city.frame))
    assert (np.abs(fit.params[1:3] - np.log([1.10, 1.05])) < 3 * fit.bse[1:3]).all()
    assert (fit.tvalues[1:3] > 6).all()


def test_without_effects_only_confounding_links_pollution_to_deaths():
    city = make_day_types(effects=[], random_state=0)
    assert (city.rate_ratio == 1).all()
    assert abs(regress(city, city.frame.o3).tvalues[1]) > 5
    assert abs(regress(city, city.frame.o3, *confounders(city.frame)).tvalues[1]) < 3


@pytest.mark.parametrize(("dispersion", "correlation"), [(1, 0), (1.2, 0), (3, 0.6)])
def test_noise_has_the_stated_moments(dispersion, correlation):
    city = make_day_types(
        20_000, effects=[], mean_count=30, dispersion=dispersion, serial_correlation=correlation,
        random_state=0,
    )  # fmt: skip
    residuals = (city.frame.deaths - city.expected) / np.sqrt(city.expected)
    assert city.frame.deaths.mean() == pytest.approx(30, rel=0.01)
    assert residuals.var() == pytest.approx(dispersion, rel=0.04)
    assert residuals.autocorr() == pytest.approx(correlation * (1 - 1 / dispersion), abs=0.03)


def test_twelve_pollutants_leave_enough_referent_days():
    cities = [make_day_types(n_pollutants=12, random_state=seed) for seed in range(5)]
    assert min((levels_of(city).max(axis=1) == 1).sum() for city in cities) >= 150


def test_series_resemble_seoul(real_data):
    names = {"meantemp": "temperature", "maxo3": "o3", "meanno2": "no2", "meanpm10": "pm10"}
    real = real_data("korea_cities").query("ccode == 11")[list(names)].rename(columns=names)
    made = make_day_types(random_state=0).frame[list(real)]
    np.testing.assert_allclose(made.agg(["mean", "std"]), real.agg(["mean", "std"]), rtol=0.1)
    np.testing.assert_allclose(made.corr(), real.corr(), atol=0.2)
    np.testing.assert_allclose(made.corrwith(made.shift()), real.corrwith(real.shift()), atol=0.1)


@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
def test_a_seed_fixes_the_data(seed):
    first, again, other = (make_day_types(50, random_state=seed(k)).frame for k in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_global_random_state_is_left_alone():
    before = repr(np.random.get_state())  # noqa: NPY002
    make_day_types(50)
    assert repr(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_days", value) for value in (0, 2.5, True)],
        *[("n_pollutants", value) for value in (0, 1, "3")],
        *[("mean_count", value) for value in (0, np.nan, np.inf, None)],
        ("dispersion", 0.9),
        ("serial_correlation", 1),
        *[("start", value) for value in ("05/03/2001", "", None, 3)],
        *[("random_state", value) for value in (-1, "seed", 0.5)],
        *[("effects", value) for value in (None, {"o3": 4}, ({"o3": 4}, 1.1), [({"o3": 4}, 0)])],
        *[("effects", [({"o3": level}, 1.1)]) for level in (0, 5, "4", [], [3, 4.5])],
        ("effects", [({"ozone": 4}, 1.1)]),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(SkepiError, match=name):
        make_day_types(**{name: value})
