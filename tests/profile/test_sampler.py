from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln, gammaln
from sklearn.metrics import adjusted_rand_score

from skepi.profile.components.component import Component
from skepi.profile.components.exposures import Exposures, NormalExposures
from skepi.profile.components.outcome import PoissonOutcome
from skepi.profile.sampler.sweep import Sampler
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
    sampler = Sampler.init([exposures], 2, 1.0, 0, np.random.default_rng(0))
    sampler.umbrella.heights[:] = 12
    sampler.partition.favour(sampler.umbrella.bonus)
    kept = [sampler.step().kept for _ in range(2000)]
    assert not any(kept[:400])
    assert np.mean(kept[-400:]) > 0.25
    np.testing.assert_array_equal(sampler.partition.bonus, sampler.umbrella.bonus)


def test_a_step_reports_the_moves_that_changed_the_state():
    counts = experiments.COUNTS
    outcome = PoissonOutcome(
        counts["y"], counts["expected"], counts["design"], None, counts["outcome_prior"]
    )
    components = [NormalExposures(experiments.ROWS, experiments.PRIOR), outcome]
    sampler, seen = Sampler.init(components, 2, 1.0, 50, np.random.default_rng(0)), {}
    for sweep in range(600):
        coef, sigma, n_clusters = outcome.coef[0], outcome.sigma, len(sampler.partition.sizes)
        kept, accepted = sampler.step()
        assert ("coef" in accepted) == (kept or sweep < 50)
        assert bool(accepted.get("coef")) == (outcome.coef[0] != coef)
        assert bool(accepted.get("sigma")) == (outcome.sigma != sigma)
        if not accepted.get("birth") and not accepted.get("death"):
            change = accepted.get("split", 0) - accepted.get("merge", 0)
            assert len(sampler.partition.sizes) == n_clusters + change
        for move, share in accepted.items():
            seen.setdefault(move, []).append(share)
    assert set(seen) == {"birth", "death", "split", "merge", "effects", "errors", "coef", "sigma"}
    assert all(0 < np.mean(shares) < 1 for shares in seen.values())


class YesOrNo(Component):
    """One answer a day, with a uniform prior on each cluster's probability of yes."""

    def __init__(self, answers):
        self.answers = answers

    def log_likelihoods(self, parameters):
        return np.log(np.where(self.answers, parameters[0][:, None], 1 - parameters[0][:, None]))

    def singleton_weights(self):
        return np.full(len(self.answers), -0.5)  # the truth is log(1 / 2)

    def weigh(self, days, labels, parameters, rng):
        yes, no = (1 + np.bincount(labels, self.answers[days] == answer) for answer in (1, 0))
        return parameters or (rng.beta(yes, no),), betaln(yes, no)

    def update(self, labels, rng):
        self.parameters = self.weigh(np.arange(len(labels)), labels, None, rng)[0]
        return {}

    def record(self, detailed):
        return {}

    def coordinates(self):
        return [self.answers]

    def split_proposals(self):
        return [self.toss]

    def toss(self, days, sides, uniforms, least):
        if len(uniforms):
            sides[2:] = uniforms[2:] < 0.5
        return (len(days) - 2) * np.log(0.5)


def test_components_of_another_kind_get_their_enumerated_posterior():
    answers = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 1, 1]])
    exact = {}
    for labels in product(range(4), repeat=4):
        sizes = np.bincount(own := np.unique(labels, return_inverse=True)[1])
        yes = np.array([np.bincount(own, row) for row in answers])
        log_weight = gammaln(sizes).sum() + betaln(1 + yes, 1 + sizes - yes).sum()
        exact[(own[:, None] == own).tobytes()] = np.exp(log_weight)

    sampler = Sampler.init([*map(YesOrNo, answers)], 2, 1.0, 0, np.random.default_rng(0))
    hits = []
    for _ in range(4000):
        assert sampler.step().kept
        labels = sampler.partition.labels
        hits.append([(labels[:, None] == labels).tobytes() == key for key in exact])
    shares = np.reshape(hits, (20, -1, len(exact))).mean(axis=1)
    truth = np.array([*exact.values()]) / sum(exact.values())
    assert_within_monte_carlo_error(experiments.compare(shares - truth), 0.006)
