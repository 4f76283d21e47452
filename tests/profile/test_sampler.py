import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from skepi.profile.components.exposures import Exposures, NormalExposures
from skepi.profile.sampler.chain import ProfileChain
from tests.profile import experiments


def assert_within_monte_carlo_error(table, largest_error):
    """A chain that mixes badly has wide errors, and must not pass by them."""
    assert (table.z.abs() < table.limit).all(), table.to_string()
    assert table.error.median() < largest_error, table.to_string()


@pytest.mark.parametrize(
    ("name", "n_draws"),
    [
        ("exposures alone", 3000),
        ("counts, gaps, floor", 3500),
        ("strata", 3000),
        ("umbrella", 2000),
        ("reassignment alone", 5000),
        ("split-merge alone", 5000),
        ("guided split-merge", 2000),
        ("strongly guided split-merge", 4000),
    ],
)
def test_draws_match_the_enumerated_posterior(name, n_draws):
    table = experiments.enumeration(name, n_draws, 12, np.random.default_rng(0))
    assert_within_monte_carlo_error(table, 0.025)


def test_sweeps_between_new_data_keep_the_prior():
    assert_within_monte_carlo_error(experiments.geweke(120, 25, np.random.default_rng(0)), 0.01)


def test_chains_begun_with_1_and_with_30_clusters_agree():
    """If R-hat finds a chain that is stuck apart, its warning fails the test."""
    table, model, city = experiments.starts(400, 4, 4, 200, 300, seed=0)
    assert_within_monte_carlo_error(table, 0.002)
    assert adjusted_rand_score(city.labels, model.labels_) > 0.9


def test_densities_are_those_of_the_observed_values():
    """There are more days than fit in one block of the kernel."""
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((300, 4)) < 0.3, np.nan, rng.standard_normal((300, 4)))
    rows[7] = np.nan
    means, roots = rng.standard_normal((2, 4)), np.triu(rng.uniform(0.5, 2, (2, 4, 4)))
    expected = np.zeros((2, 300))
    for k, covariance in enumerate(np.linalg.inv(roots.mT @ roots)):
        for day, seen in enumerate(~np.isnan(rows)):
            if seen.any():
                settings = means[k, seen], covariance[np.ix_(seen, seen)]
                expected[k, day] = stats.multivariate_normal.logpdf(rows[day, seen], *settings)
    found = Exposures.of(rows).log_densities(means, roots, np.zeros(4))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_bonus_that_holds_the_chain_is_lowered_until_draws_come():
    exposures = NormalExposures(experiments.ROWS, experiments.PRIOR)
    chain = ProfileChain.start(exposures, None, 2, np.random.default_rng(0), 1.0, 0)
    chain.umbrella.heights[:] = 12
    chain.partition.favour(chain.umbrella.bonus)
    kept = [chain.step() is not None for _ in range(2000)]
    assert not any(kept[:400])
    assert np.mean(kept[-400:]) > 0.25
    np.testing.assert_array_equal(chain.partition.bonus, chain.umbrella.bonus)
