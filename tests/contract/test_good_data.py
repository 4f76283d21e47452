"""No check refuses or warns about data that is as it should be. A warning fails a test."""

import numpy as np
import pandas as pd
import pytest

from skepi import Adjustment
from skepi.glm import AdjustedPoissonRegressor
from skepi.preprocessing import ModifiedZScore

MATCHED = "year(date):month(date):weekday(date)"
SERIES = {
    "korea_cities": ("meanno2", "meantemp", ["nonacc", "cardio", "respir"], "ccode:"),
    "chicago_nmmaps": ("pm10", "temp", ["death", "cvd", "resp"], ""),
    "london_1993_2006": ("tmax", "tmin", ["death"], ""),
    "london_2002_2006": ("ozone", "temperature", ["numdeaths"], ""),
    "england_wales": ("temp", None, ["death"], "region:"),
    "baltimore_by_age": ("pm10", "temp", ["death"], "age:"),
}
OTHERS = ["queens_components", "asthma_snps", "nhanes_health", "backpain", "infert"]


@pytest.mark.parametrize("name", [*SERIES, *OTHERS, "logreg_testdat"])
def test_no_real_number_is_taken_for_a_code(real_data, name):
    numbers = real_data(name).select_dtypes("number")
    assert ModifiedZScore().fit_transform(numbers).shape == numbers.shape


@pytest.mark.parametrize("name", SERIES)
def test_every_real_series_fits_under_both_spellings(real_data, name):
    exposure, weather, outcomes, place = SERIES[name]
    days = real_data(name).dropna(subset=exposure)
    adjust = Adjustment(weather and f"ns({weather}, 4)", strata=place + MATCHED)
    params = adjust.fit(days).matrices(days)
    for outcome in outcomes:
        named = AdjustedPoissonRegressor(exposure, adjust=adjust).fit(days, days[outcome])
        given = AdjustedPoissonRegressor().fit(days[[exposure]], days[outcome], **params)
        np.testing.assert_allclose(given.coef_, named.coef_, rtol=1e-3)


def test_a_thousand_simulated_series_fit():
    rng, dates = np.random.default_rng(0), pd.date_range("2001-01-01", periods=1461)
    season, fitted = np.cos(np.arange(1461) / 58.13), 0
    samplings = [dates.year > 0, np.arange(1461) % 3 == 0, dates.month.isin(range(5, 10))]
    for k, mean in enumerate(np.geomspace(0.2, 600, 1000)):
        x, population = rng.normal(size=1461) + season, np.linspace(1, rng.uniform(0.8, 1.3), 1461)
        rates = mean * population * np.exp(0.2 * season + 0.02 * x) * rng.gamma(50, 1 / 50, 1461)
        if k % 5 == 0:  # an epidemic
            rates *= 1 + 6 * np.exp(-(((np.arange(1461) - rng.integers(1461)) / 4) ** 2))
        kept = samplings[k % 3] & (rng.random(1461) > rng.choice([0, 0.05, 0.3]))
        days = pd.DataFrame({"when": dates, "x": x, "season": season})[kept]
        model = AdjustedPoissonRegressor(["x", "season"], date="when" if k % 2 else None)
        model.fit(days, rng.poisson(rates)[kept], offset=np.log(1e6 * population[kept]))
        fitted += np.isfinite(model.coef_).all()
    assert fitted == 1000
