"""``make_cities`` against the truth that it states."""

import numpy as np
import pandas as pd
import pytest

from skepi import SkepiError
from skepi.simulate import make_cities


def test_ratios_follow_the_pooled_cuts():
    truth = make_cities(4, 1000, random_state=0)
    days = truth.frame
    assert truth.cuts == {x: days[x].quantile([0.4, 0.6, 0.8]).tolist() for x in truth.exposures}
    high = [days[name] > truth.cuts[name][2] for name in ("o3", "no2")]
    assert truth.rate_ratio.tolist() == np.select(high, [1.1, 1.05], 1).tolist()
    assert days.groupby("city").date.nunique().to_dict() == dict.fromkeys([1, 2, 3, 4], 1000)


@pytest.mark.parametrize("closeness", [0, 0.6])
def test_the_counts_have_the_stated_moments(closeness):
    sizes, dispersions = [400, 50], np.array([5, 2])
    truth = make_cities(
        2,
        40_000,
        mean_count=sizes,
        dispersion=dispersions,
        serial_correlation=0.5,
        closeness=closeness,
        random_state=0,
    )
    deaths, means = truth.frame.deaths.to_numpy().reshape(2, -1), truth.expected.reshape(2, -1)
    np.testing.assert_allclose((means / truth.rate_ratio.reshape(2, -1)).mean(axis=1), sizes)
    residuals, extra = (deaths - means) / np.sqrt(means), 1 - 1 / dispersions
    np.testing.assert_allclose(residuals.mean(axis=1), 0, atol=0.06)
    np.testing.assert_allclose(residuals.var(axis=1), dispersions, rtol=0.03)
    serial = [np.corrcoef(city[1:], city[:-1])[0, 1] for city in residuals]
    np.testing.assert_allclose(serial, 0.5 * extra, atol=0.02)
    across = closeness * np.sqrt(extra.prod())
    assert np.corrcoef(residuals)[0, 1] == pytest.approx(across, abs=0.02)
    for series in (truth.frame.temperature, np.log(truth.frame.no2)):
        changes = np.diff(series.to_numpy().reshape(2, -1))
        assert np.corrcoef(changes)[0, 1] == pytest.approx(closeness, abs=0.025)


def test_a_seed_fixes_the_weather_whatever_the_deaths():
    first = make_cities(2, 100, random_state=0).frame
    pd.testing.assert_frame_equal(make_cities(2, 100, random_state=0).frame, first)
    other = make_cities(2, 100, mean_count=5, effects=[], random_state=0).frame
    pd.testing.assert_frame_equal(other.drop(columns="deaths"), first.drop(columns="deaths"))
    assert not make_cities(2, 100, random_state=1).frame.o3.equals(first.o3)


@pytest.mark.parametrize(
    "params", [{"n_cities": 0}, {"mean_count": [1, 2]}, {"dispersion": 0.5}, {"closeness": 1}]
)
def test_parameters_that_cannot_work(params):
    with pytest.raises(SkepiError, match=next(iter(params))):
        make_cities(**params)
