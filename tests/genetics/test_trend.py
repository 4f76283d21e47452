from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skepi import SkepiError
from skepi.genetics import jonckheere_terpstra


@pytest.mark.parametrize("seed", range(12))
def test_against_every_permutation(seed):
    rng = np.random.default_rng(seed)
    n = 2 + seed % 6
    groups = np.append([0, 1], rng.integers(0, 5, n - 2))
    values = rng.permutation(np.append([0, 1], rng.integers(0, 3 if seed < 6 else 9, n - 2)))
    shuffled = np.array(list(permutations(values)))
    wins = (np.sign(shuffled[:, None, :] - shuffled[:, :, None]) + 1) / 2
    null = (wins * (groups[:, None] < groups)).sum(axis=(1, 2))
    excess = null - null.mean()
    tails = {"increasing": excess, "decreasing": -excess, "two-sided": np.abs(excess)}
    for alternative, tail in tails.items():
        test = jonckheere_terpstra(values, groups, alternative=alternative)
        assert (test.statistic, test.expected, test.method) == (null[0], null.mean(), "exact")
        assert test.p_value == pytest.approx((tail >= tail[0]).mean(), rel=1e-12)
        assert test.z == pytest.approx(excess[0] / null.std(), abs=1e-12)


@pytest.mark.parametrize("n_groups", [2, 5, 37])
def test_large_samples_match_kendalls_test(n_groups):
    rng = np.random.default_rng(n_groups)
    groups = rng.integers(0, n_groups, 500)
    values = np.round(rng.normal(0.3 * groups / n_groups))
    sides = {"two-sided": "two-sided", "increasing": "greater", "decreasing": "less"}
    for ours, theirs in sides.items():
        test = jonckheere_terpstra(values, groups, alternative=ours)
        assert test.method == "normal"
        assert test.p_value == pytest.approx(
            stats.kendalltau(values, groups, alternative=theirs)[1]
        )


def test_two_groups_match_the_exact_mann_whitney_test():
    values = np.random.default_rng(0).normal(size=60)
    test = jonckheere_terpstra(values, np.arange(60) >= 25, method="exact")
    expected = stats.mannwhitneyu(values[25:], values[:25], method="exact")
    assert (test.statistic, test.p_value) == pytest.approx(tuple(expected))


def test_orders_and_missing_values():
    values, order = [1, 2, 3, 4, np.nan, 0], ["low", "mid", "unused", "high"]
    groups = ["low", "mid", "mid", "high", "low", None]
    expected = jonckheere_terpstra([1, 2, 3, 4], pd.Categorical([0, 1, 1, 2], [2, 0, 1]))
    assert (expected.statistic, expected.n) == (5, 4)
    assert jonckheere_terpstra(values, groups, order=order).equals(expected)
    assert jonckheere_terpstra(values, pd.Categorical(groups, order, ordered=True)).equals(expected)


@pytest.mark.parametrize("method", ["exact", "normal"])
def test_constant_values_show_no_trend(method):
    assert jonckheere_terpstra([3] * 4, [0, 0, 1, 2], method=method).p_value == 1


@pytest.mark.parametrize(
    ("values", "groups", "params", "message"),
    [
        ([1, 2], ["low", "high"], {}, "have no order"),
        ([1, 2], ["low", "hi"], {"order": ["low", "high"]}, "'hi', which is not among"),
        ([1, np.nan], [0, 1], {}, "two groups"),
        ([1, 2], [0, 1, 2], {}, "same length"),
        (pd.Series([1, 2]), pd.Series([0, 1], index=[1, 0]), {}, "indexes"),
        ([1, 2], [0, 1], {"alternative": "up"}, "alternative must be"),
        (np.arange(200), np.arange(200) % 4, {"method": "exact"}, "too many"),
    ],
)
def test_bad_input_is_named(values, groups, params, message):
    with pytest.raises(SkepiError, match=message):
        jonckheere_terpstra(values, groups, **params)
