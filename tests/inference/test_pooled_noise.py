"""The noise that cities share, against a dense matrix and against repeated studies."""

from dataclasses import replace

import numpy as np
import pytest

from skepi import Adjustment, DayTypeTree
from skepi.data.variables import OUTCOME
from skepi.inference.pooled_model import PooledFit
from skepi.simulate import make_cities, series
from skepi.tree import MultiCityDayTypeTree

ADJUST = Adjustment("poly(temperature, 2)", strata="year(date):month(date):weekday(date)")
NOISE = {"dispersion": 4, "serial_correlation": 0.7}


def pooled(days):
    """One effect: any day that is not the referent's."""
    tree = DayTypeTree(["no2"], adjust=ADJUST, quantiles=(0.5, 0.8), max_depth=0)
    return MultiCityDayTypeTree(tree, by="city").fit(days, days.deaths)._model


def test_the_covariance_is_that_of_a_dense_matrix():
    rng = np.random.default_rng(0)
    days = make_cities(3, 500, mean_count=[50, 100, 400], closeness=0.7, **NOISE, random_state=0)
    days = days.frame.query("city != 2 or date > '2000-03-10'")
    days = days[rng.random(len(days)) < 0.9]
    model = pooled(days)
    noise, means = model.noise, model.fit.means
    times = (days.date - days.date.min()).dt.days.to_numpy()
    lags, cities = abs(times[:, None] - times), days.city.to_numpy()
    sizes = np.sqrt(np.outer(means, means))
    assert sum(share for share, _ in noise.shared) > 0.5

    dense = sum(share * one.persistence**lags for share, one in noise.shared) * sizes / means.mean()
    for city, own in enumerate(noise.cities, start=1):
        block = np.ix_(cities == city, cities == city)
        serial = sum(share * one.series.persistence ** lags[block] for share, one in own.processes)
        scale = sizes[block] / means[cities == city].mean()
        dense[block] = own.white * (lags[block] == 0) + serial * scale
    weights = rng.normal(size=(len(days), 4))
    expected = noise.inflation * weights.T @ dense @ weights
    np.testing.assert_allclose(noise.covariance(weights), expected, rtol=1e-9)


@pytest.mark.parametrize("closeness", [0, 0.8])
def test_the_variance_is_that_of_repeated_studies(closeness):
    """The days stay fixed, and only the deaths are drawn again."""
    n_studies, rng = 300, np.random.default_rng(0)
    truth = make_cities(4, 731, effects=[], closeness=closeness, random_state=0)
    first, estimates, modelled, naive = pooled(truth.frame), [], [], []
    for seed in range(n_studies):
        studies = {}
        for city, means in first.by_city(truth.expected).items():
            deaths = series.counts(series.Neighbour(rng, seed, closeness), means, **NOISE)
            studies[city] = with_deaths(first.studies[city], deaths)
        model = PooledFit.of(studies, first.columns, None)
        estimates.append(model.coef[0])
        if seed < 30:
            weights = model.of_columns.influence(np.eye(1, 2))
            modelled.append(model.noise.covariance(weights).item())
            naive.append(model.noise.naive_variances(weights).item())
    variance = np.var(estimates, ddof=1)
    assert np.mean(modelled) == pytest.approx(variance, rel=3 * np.sqrt(2 / n_studies))
    assert np.mean(naive) < variance / (2 if closeness else 1)


def with_deaths(study, deaths):
    readings = study.frame.readings | {OUTCOME: deaths.astype(float)}
    return replace(study, y=deaths.astype(float), frame=replace(study.frame, readings=readings))
