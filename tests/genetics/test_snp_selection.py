import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from skepi import SkepiError
from skepi.exceptions import DataWarning
from skepi.genetics import PolygenicScore, select_snps
from skepi.genetics.snps.selection import Growth
from skepi.genetics.susceptibility.crossfit import ScoreRule, fold_inflation
from skepi.genetics.susceptibility.effects import Sample


@pytest.fixture
def cases():
    rng = np.random.default_rng(0)
    return rng.binomial(2, 0.3, (200, 12)).astype(float), rng.normal(size=200)


def test_planted_snps_come_in_order_of_strength_and_noise_gives_none(cases):
    counts, noise = cases
    exposure = np.exp(4 * (counts[:, 7] > 0) - 2 * (counts[:, 2] > 0) + noise)
    assert select_snps(counts, exposure, n_leaves=3) == ["x7", "x2"]
    assert select_snps(counts, exposure)[:2] == ["x7", "x2"]
    assert select_snps(counts, np.exp(noise)) == []


@pytest.mark.parametrize("strength", [0.3, 0.6, 1])
def test_pruning_equals_growing_a_tree_of_each_size(cases, strength):
    counts, x = cases[0].astype(np.float32), cases[1] + strength * cases[0][:, :3].sum(axis=1)
    folds, errors = np.random.default_rng(0).permutation(200) % 5, np.zeros(8)
    for held in folds == np.arange(5)[:, None]:
        errors[0] += ((x[held] - x[~held].mean()) ** 2).sum()
        for size in range(2, 9):
            tree = DecisionTreeRegressor(max_leaf_nodes=size, min_samples_leaf=5, random_state=0)
            predicted = tree.fit(counts[~held], x[~held]).predict(counts[held])
            errors[size - 1] += ((x[held] - predicted) ** 2).sum()
    assert Growth(8, True, 5, 0)._best_size(counts, x) == errors.argmin()


def test_bad_input_to_the_tree_is_named(cases):
    counts, exposure = cases[0], np.exp(cases[1])
    with pytest.raises(SkepiError, match="needs 10 cases, but there are 7"):
        select_snps(counts[:7], exposure[:7])
    for wrong in (np.full((200, 2), "AG"), counts - 1):
        with pytest.raises(SkepiError, match="GenotypeCoder"):
            select_snps(wrong, exposure)
    with pytest.warns(DataWarning, match="1 row"):
        select_snps(counts, np.r_[np.nan, exposure[1:]], n_leaves=2)


def test_the_score_flips_weights_and_fills_as_by_hand():
    counts = pd.DataFrame({"a": [0, 1, 2, np.nan], "b": [2, 2, 0, 0]})
    score = PolygenicScore(risk_allele="association", weights={"b": 10, "a": 1})
    assert score.fit_transform(counts, [0, 0, 1, 1]).ravel().tolist() == [0, 1, 22, 21]
    new = pd.DataFrame({"b": [np.nan, np.nan], "a": [0, np.nan]})
    np.testing.assert_array_equal(score.transform(new).ravel(), [10, np.nan])
    assert PolygenicScore().fit_transform(counts).ravel().tolist() == [2, 3, 2, 1]
    with pytest.raises(SkepiError, match="weights lacks 'b'"):
        PolygenicScore(weights={"a": 1}).fit(counts)
    with pytest.raises(SkepiError, match="y is needed"):
        score.fit(counts)


def test_the_inflation_is_the_variance_of_a_simulated_cross_fitted_statistic():
    rng = np.random.default_rng(0)
    of_cases, of_controls = rng.normal(size=(2, 5, 100_000))
    signs = np.sign(of_cases.sum(axis=0) - of_cases)
    pooled = (signs * (0.75**0.5 * of_cases + 0.25**0.5 * of_controls)).sum(axis=0) / 5**0.5
    counts = rng.binomial(2, 0.3, (2000, 5)).astype(float)
    sample = Sample(np.arange(2000) < 500, np.zeros(2000), np.empty((2000, 0)))
    rules = [ScoreRule(np.array([j]), np.ones(1), np.zeros(1, bool), 1) for j in range(5)]
    assert fold_inflation(rules[:1] * 5, counts, sample) == pytest.approx(pooled.var(), rel=0.02)
    assert fold_inflation(rules, counts, sample) == pytest.approx(1, abs=0.01)
    linked = counts[:, [0] * 5]
    assert fold_inflation(rules, linked, sample) == pytest.approx(pooled.var(), rel=0.02)
