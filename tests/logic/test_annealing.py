"""The annealer against the exact search and against brute force."""

import subprocess
import sys
from itertools import combinations

import numba
import numpy as np
import pytest

from skepi._compiled import compiled
from skepi.families import Poisson
from skepi.logic.expression import Leaf, join
from skepi.logic.search import annealing
from skepi.logic.search.annealing import anneal
from skepi.logic.search.path import find_path
from skepi.solver.fit import fit_glm
from tests.logic.bases import linear


def problem(seed, n_indicators, effect=0.0, n_days=600, share=0.3):
    """Counts, with confounders and strata that explain much of the correlated indicators."""
    rng = np.random.default_rng(seed)
    heat, strata = rng.normal(size=n_days), np.arange(n_days) // 50
    metrics = heat[:, None] + rng.normal(size=(n_days, n_indicators))
    indicators = metrics > np.quantile(metrics, 1 - share)
    design = np.column_stack([heat, heat**2, (strata == 0) * rng.normal(size=n_days)])
    rate = 0.3 * heat + 0.1 * strata + effect * (indicators[:, 0] & ~indicators[:, 1])
    return rng.poisson(20 * np.exp(rate)).astype(float), design, strata, indicators


def poisson(y, design, strata):
    return fit_glm(Poisson.of(y, strata), design)


def statistics(target, indicators, expressions):
    scores = target.efficient_scores(
        np.transpose([e.evaluate(indicators) for e in expressions]) * 1.0
    )
    return (target.residuals @ scores) ** 2 / (scores**2).sum(axis=0)


def everywhere(indicators):
    return np.ones(len(indicators), dtype=bool)


@pytest.mark.parametrize("effect", [0, 0.2])
@pytest.mark.parametrize("kind", [poisson, linear])
@pytest.mark.parametrize("seed", range(2))
def test_it_equals_the_exact_search_at_every_size(seed, kind, effect):
    *data, indicators = problem(seed, 4, effect)
    target = kind(*data)
    found = anneal(target, indicators, everywhere(indicators), 8, 15, seed)
    exact = find_path(target, indicators, 8, 15, None, 0)
    np.testing.assert_allclose(statistics(target, indicators, found), exact.statistics, rtol=1e-8)
    assert [len(e.leaves) for e in found] == [len(e.leaves) for e in exact.expressions]


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_brute_force_on_many_indicators(seed):
    *data, indicators = problem(seed, 10)
    target, leaves = poisson(*data), [Leaf(j, no) for j in range(10) for no in (False, True)]
    pairs = [join(every, *two) for two in combinations(leaves, 2) for every in (False, True)]
    best, expected = 0, []
    for trees in (leaves, pairs, [join(True, leaf, pair) for leaf in leaves for pair in pairs]):
        allowed = [tree for tree in trees if 40 <= tree.evaluate(indicators).sum() <= 560]
        expected.append(best := max(best, statistics(target, indicators, allowed).max()))
    found = anneal(target, indicators, everywhere(indicators), 3, 40, seed)
    np.testing.assert_allclose(statistics(target, indicators, found), expected, rtol=1e-8)


def test_a_subset_is_searched_as_if_it_were_all_the_rows():
    y, design, strata, indicators = problem(0, 4)
    rows = (strata > 0) & (np.arange(600) % 3 > 0)  # loses a stratum and a column
    found = anneal(linear(y, design, strata), indicators, rows, 5, 15, 0)
    target = linear(y[rows], design[rows], strata[rows])
    exact = find_path(target, indicators[rows], 5, 15, None, 0).statistics
    np.testing.assert_allclose(statistics(target, indicators[rows], found), exact, rtol=1e-8)


def test_the_seed_matters_but_not_the_order_of_rows():
    data = problem(1, 30)

    def search(order, seed):
        y, design, strata, indicators = (values[order] for values in data)
        return anneal(poisson(y, design, strata), indicators, order >= 50, 7, 15, seed, 1)

    found = search(np.arange(600), 0)
    assert search(np.random.default_rng(0).permutation(600), 0) == found
    assert search(np.arange(600), 1) != found


def test_rare_indicators_are_joined_to_reach_the_floor():
    indicators = np.arange(100)[:, None] // 6 == np.arange(5)
    target = linear(np.where(indicators[:, 1:4].any(axis=1), 1.0, 0))
    found = anneal(target, indicators, everywhere(indicators), 4, 15, 0)
    assert found[:2] == [None, None]
    assert found[2] == found[3]
    assert sorted(leaf.index for leaf in found[3].leaves) == [1, 2, 3]


def test_a_rule_that_the_base_model_holds_is_never_chosen():
    y, _, strata, indicators = problem(0, 2)
    indicators = np.repeat(indicators[:, :1], 5, axis=1)
    target = poisson(y, indicators[:, :1] * 1.0, strata)
    assert anneal(target, indicators, everywhere(indicators), 2, 1, 0) == [None, None]


def test_a_walk_in_many_short_calls_still_finds_the_rule(monkeypatch):
    *data, indicators = problem(0, 8, effect=0.5)
    lengths, walk = [], annealing.walk
    monkeypatch.setattr(annealing, "_WORK", 1e5)
    monkeypatch.setattr(annealing, "walk", lambda *a: (lengths.append(len(a[3])), walk(*a)))
    found = anneal(poisson(*data), indicators, everywhere(indicators), 2, 15, 0, 2)[1]
    assert join(True, Leaf(0), Leaf(1, True)) in (found, ~found)
    assert max(lengths) < 200


def test_importing_the_package_does_not_load_numba():
    code = "import sys, skepi, skepi.logic; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_kernel_runs_where_it_cannot_be_cached():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # without a file it has no cache folder
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(namespace["double"])
    assert compiled(namespace["double"])(21) == 42
