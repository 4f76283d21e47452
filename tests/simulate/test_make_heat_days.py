import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from skepi import Adjustment, SkepiError
from skepi.glm import AdjustedPoissonRegressor
from skepi.simulate import make_heat_days


def summer(city):
    return city.frame.date.dt.month.between(5, 9).to_numpy()


@pytest.mark.parametrize(("scenario", "n_days"), [("E1", 146), ("E2", 73), ("E3", 29)])
def test_heat_days_are_as_common_as_in_atlanta(scenario, n_days):
    cities = [make_heat_days(scenario=scenario, random_state=seed) for seed in range(30)]
    assert summer(cities[0]).sum() == 3060
    assert np.mean([c.heat_day[summer(c)].sum() for c in cities]) == pytest.approx(n_days, abs=3)


@pytest.mark.parametrize("seed", range(3))
def test_the_truth_follows_from_the_frame(seed):
    for scenario in ("E1", "E2", "E3"):
        city = make_heat_days(4, scenario=scenario, metric="tmax", quantile=0.9, random_state=seed)
        assert city.threshold == pytest.approx(city.frame.tmax.quantile(0.9))
        a, b, c = (city.frame.tmax.shift(lag) > city.threshold for lag in range(3))
        truth = {"E1": a, "E2": a & b, "E3": ~a & b & c}[scenario]
        np.testing.assert_array_equal(city.heat_day, truth)
        np.testing.assert_array_equal(city.rate_ratio, np.where(truth, 1.05, 1))
        assert (city.expected / city.rate_ratio)[summer(city)].mean() == pytest.approx(139)


def test_the_metrics_are_ordered_and_alike_but_distinct():
    city = make_heat_days(random_state=0)
    for three in (city.metrics[:3], city.metrics[3:]):
        assert (np.diff(city.frame[three]) >= 0).all()
    pairs = city.frame.loc[summer(city), city.metrics].corr().to_numpy()[np.triu_indices(6, 1)]
    assert 0.7 < pairs.min() < pairs.max() < 0.995
    other = make_heat_days(mean_count=4, serial_correlation=0.5, random_state=0)
    pd.testing.assert_frame_equal(other.frame[city.metrics], city.frame[city.metrics])


@pytest.mark.parametrize(("mean", "dispersion", "serial"), [(4, 1, 0), (4, 2, 0), (623, 3, 0.6)])
def test_the_noise_is_as_asked(mean, dispersion, serial):
    options = {"mean_count": mean, "dispersion": dispersion, "serial_correlation": serial}
    city = make_heat_days(60, random_state=1, **options)
    residuals = (city.frame.visits - city.expected) / np.sqrt(city.expected)
    assert residuals.mean() == pytest.approx(0, abs=0.06)
    assert residuals.var() == pytest.approx(dispersion, rel=0.04)
    assert residuals.autocorr() == pytest.approx(serial * (1 - 1 / dispersion), abs=0.025)


def test_the_temperature_curve_rises_then_is_flat():
    city, plain = (make_heat_days(temperature_effect=e, random_state=2) for e in (0.2, 0))
    curve = pd.Series(np.log(city.expected / plain.expected), city.frame.atmin)
    flat = curve[curve.index > city.frame.atmin.quantile(0.95)]
    assert np.ptp(flat) < 1e-12
    assert np.ptp(curve[summer(city)]) == pytest.approx(0.2)
    assert np.diff(curve.sort_index()).min() > -1e-12


def test_the_ratio_is_recovered():
    city = make_heat_days(mean_count=1e5, rate_ratio=1.2, random_state=3)
    days = city.frame.assign(heat=city.heat_day)
    model = AdjustedPoissonRegressor("heat", adjust=Adjustment.warm_season())
    assert np.exp(model.fit(days, days.visits).coef_[0]) == pytest.approx(1.2, abs=0.002)
    offset = np.log(city.expected / city.rate_ratio)
    oracle = sm.GLM(days.visits, days.heat * 1.0, sm.families.Poisson(), offset=offset).fit()
    assert np.exp(oracle.params.iloc[0]) == pytest.approx(1.2, abs=0.002)


@pytest.mark.parametrize(
    "bad",
    [{"scenario": "E4"}, {"metric": "hot"}, {"quantile": 98}, {"dispersion": 0.5}, {"n_years": 0}],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(SkepiError, match=next(iter(bad))):
        make_heat_days(**bad)
