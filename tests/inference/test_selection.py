import numpy as np
import pytest
from scipy.stats import norm

from skepi.inference.selection import SearchNull, null_maxima


def null_of(contrasts, sizes, counts=None):
    maxima = null_maxima(np.eye(contrasts.shape[1]), [(contrasts, sizes)], seed=0)
    return SearchNull.of(maxima, np.bincount(sizes).astype(float) if counts is None else counts)


@pytest.mark.parametrize("n_groups", [1, 5, 40])
def test_independent_groups_give_sidak(n_groups):
    null = null_of(np.eye(n_groups), np.zeros(n_groups, dtype=int))
    sidak = norm.isf((1 - 0.95 ** (1 / n_groups)) / 2)
    assert null.critical_values(0.05, np.array([0]))[0] == pytest.approx(sidak, abs=0.05)


def test_repeats_of_one_group_cost_nothing():
    null = null_of(np.ones((30, 2)), np.zeros(30, dtype=int))
    assert null.critical_values(0.05, np.array([0]))[0] == pytest.approx(1.96, abs=0.05)


@pytest.fixture(scope="module")
def search():
    rng = np.random.default_rng(0)
    contrasts, sizes = rng.normal(size=(421, 12)), np.repeat([0, 1, 2], [1, 20, 400])
    return contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True), sizes


@pytest.mark.parametrize("n_listed", [421, 21])
def test_the_level_holds_on_fresh_draws(search, n_listed):
    contrasts, sizes = search
    null = null_of(contrasts[:n_listed], sizes[:n_listed], np.bincount(sizes).astype(float))
    z = np.random.default_rng(1).normal(size=(20_000, 12)) @ contrasts.T
    critical = null.critical_values(0.05, sizes)
    rate = (np.abs(z) > critical).any(axis=1).mean()
    assert (0.042 if n_listed == 421 else 0.03) < rate < 0.058
    assert critical[0] < critical[1] < critical[-1]


@pytest.mark.parametrize("alpha", [0.2, 0.05, 1e-3, 1e-8])
def test_p_values_and_critical_values_agree(search, alpha):
    null, sizes = null_of(*search), np.arange(3)
    np.testing.assert_allclose(null.p_values(null.critical_values(alpha, sizes), sizes), alpha)


def test_p_values_fall_with_z_and_never_beat_the_conventional_one(search):
    z = np.linspace(0, 12, 200)
    p_values = null_of(*search).p_values(z, np.ones(200, dtype=int))
    assert (np.diff(p_values) <= 0).all()
    assert (p_values >= 2 * norm.sf(z) * (1 - 1e-12)).all()
    assert p_values[-1] < 1e-25
