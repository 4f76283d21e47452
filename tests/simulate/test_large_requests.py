"""Counts that would exhaust memory are refused before any work, or cost nothing."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

from skepi import DoubleKMeans, ProfileRegressionDP, SkepiError, StickBreakingMultinomial, simulate
from skepi.genetics import score_bands, select_snps

X = np.random.default_rng(0).normal(size=(200, 2))
Y = np.random.default_rng(1).integers(3, size=200)
LIMIT = "over the limit of 4 GiB"


@pytest.mark.parametrize("sampler", [ProfileRegressionDP, StickBreakingMultinomial])
@pytest.mark.parametrize(
    "params",
    [
        {"n_chains": 10**6},
        {"n_chains": 10**6, "n_draws": 1, "n_warmup": 0},
        {"n_chains": 10**12},
        {"n_draws": 10**7},
        {"n_warmup": 10**9},
    ],
    ids=str,
)
def test_chains(sampler, params):
    with pytest.raises(SkepiError, match=LIMIT):
        sampler(**params).fit(X, Y)


def test_clusters():
    many = np.random.default_rng(0).normal(size=(30_000, 3))
    for model in ProfileRegressionDP(initial_clusters=30_000), DoubleKMeans(30_000):
        with pytest.raises(SkepiError, match=f"{LIMIT}.*clusters"):
            model.fit(many)


def test_repetitions():
    with pytest.raises(SkepiError, match=f"{LIMIT}.*n_repetitions"):
        simulate.run_study({"a": dict}, {"b": DummyRegressor()}, print, 10**9)


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (simulate.make_day_types, ["n_days", "n_pollutants"]),
        (simulate.make_cities, ["n_cities", "n_days", "n_pollutants"]),
        (simulate.make_heat_days, ["n_years"]),
        (simulate.make_profiles, ["n_days", "n_exposures"]),
        (simulate.make_severity, ["n_rows"]),
        (simulate.make_denver_cases, ["n_rows"]),
        (simulate.make_susceptibility, ["n_cases", "n_controls", "n_snps"]),
    ],
)
def test_generators(make, names):
    for name in names:
        with pytest.raises(SkepiError, match=f"{LIMIT}|{name} must be"):
            make(**{name: 10**11})


def test_more_bands_or_leaves_than_people_change_nothing():
    assert score_bands([1, 2, 2, 5], 10**12).tolist() == ["1", "2", "2", "5"]
    counts = np.random.default_rng(0).integers(3, size=(200, 4))
    exposure = np.exp(counts[:, 2] + X[:, 0] / 10)
    for name in "n_leaves", "max_leaves":
        chosen = [select_snps(counts, exposure, **{name: n}) for n in (100, 10**12)]
        assert chosen[0] == chosen[1] != []
