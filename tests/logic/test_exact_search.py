"""The exact search against plain enumeration, with a dense regression for each rule."""

from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from skepi.families import Poisson
from skepi.logic.expression import patterns
from skepi.logic.heat.candidates import Settings
from skepi.logic.search import exact
from skepi.logic.search.path import Path, blocks_of_time, find_path
from skepi.solver.fit import fit_glm

ALWAYS = 2**16 - 1


@cache
def trees(size):
    """The truth table, as an integer, of every tree with exactly this many leaves."""
    if size == 1:
        leaves = [sum(1 << k for k in range(16) if k >> j & 1) for j in range(4)]
        return np.array(leaves + [ALWAYS - leaf for leaf in leaves])
    seen = np.zeros(ALWAYS + 1, dtype=bool)
    for left in range(1, size // 2 + 1):
        for code in trees(left):
            seen[code & trees(size - left)] = seen[code | trees(size - left)] = True
    return np.flatnonzero(seen)


def test_functions_by_size():
    functions = exact.functions(4, 8)
    counts = 2 * np.bincount(functions.sizes)[1:]  # each stands for its complement too
    assert counts.tolist() == [8, 48, 256, 940, 2048, 5248, 8672, 11768]
    codes, earlier = (functions.tables @ 2 ** np.arange(16)).astype(int), {0, ALWAYS}
    for size in range(1, 9):
        own = codes[functions.sizes == size]
        assert {*own, *(ALWAYS - own)} == {*trees(size)} - earlier
        earlier |= {*trees(size)}


def test_expressions_have_their_table_and_size():
    functions = exact.functions(4, 8)
    for table, size in zip(functions.tables[::7] > 0, functions.sizes[::7], strict=True):
        for wanted in (table, ~table):
            expression = functions.expression(wanted)
            assert_array_equal(expression.evaluate(patterns(4)), wanted)
            assert len(expression.leaves) == size


@pytest.mark.parametrize("criterion", ["score", "pearson"])
@pytest.mark.parametrize("seed", [0, 1])
def test_path_and_cross_validation_equal_brute_force(criterion, seed):
    rng, n, min_days = np.random.default_rng(seed), 200, 25
    above, strata = rng.random((n, 4)) < [0.3, 0.4, 0.4, 0.6], np.arange(n) // 50
    design = rng.normal(size=(n, 2)) + above[:, :2]
    effect = above[:, 0] & ~above[:, 1] | above[:, 2] & above[:, 3]
    y = rng.poisson(np.exp(3 + 0.3 * design[:, 0] + 0.2 * strata + 0.1 * effect)).astype(float)
    folds = blocks_of_time(np.arange(n))
    base = fit_glm(Poisson.of(y, strata), design)
    target = Settings(criterion, 8, min_days, folds, 0, harmful=False, sparing=False).to_explain(
        base
    )
    path = find_path(target, above, 8, min_days, folds, 0)

    full = np.column_stack([design, np.eye(4)[strata]])
    means = sm.GLM(y, full, sm.families.Poisson()).fit(tol=1e-12).mu
    root, residuals = np.sqrt(means)[:, None], (y - means) / np.sqrt(means)
    if criterion == "pearson":
        root, full, residuals = 1.0, np.ones((n, 1)), residuals - residuals.mean()
    codes = np.concatenate([trees(size) for size in range(1, 9)])
    sizes = np.concatenate([np.full(len(trees(size)), size) for size in range(1, 9)])
    codes, firsts = np.unique(codes, return_index=True)
    sizes, flags = sizes[firsts], codes >> (above @ [1, 2, 4, 8])[:, None] & 1
    columns = root * flags
    columns -= root * full @ (np.linalg.pinv(root * full) @ columns)

    def search(rows):
        """For each size, the best rule on these rows, and its coefficient."""
        days, least = rows @ flags, int(min_days * rows.mean())
        allowed = (days >= least) & (rows.sum() - days >= least)
        totals, squares = rows * residuals @ columns, rows @ columns**2 + ~allowed
        drops = allowed * totals**2 / squares
        best = [(drops * (sizes <= size)).argmax() for size in range(1, 9)]
        return best, columns[:, best] * (totals / squares)[best]

    def drop(rows, fitted):
        return rows @ (residuals[:, None] ** 2 - (residuals[:, None] - fitted) ** 2)

    best, fitted = search(folds >= 0)
    assert_allclose(path.statistics, drop(folds >= 0, fitted), rtol=1e-6)
    for expression, wanted in zip(path.expressions, flags[:, best].T, strict=True):
        found = expression.evaluate(above)
        assert found.mean() <= 0.5
        assert np.ptp(found ^ wanted) == 0  # the same days, or just the others
    held_out = np.array([drop(folds == k, search(folds != k)[1]) for k in range(10)])
    assert_allclose(path.held_out, held_out, atol=1e-6)
    assert held_out.sum(axis=0).max() > 0
    assert path.size == 1 + held_out.sum(axis=0).round(6).argmax()


def test_if_cross_validation_prefers_no_rule_the_narrowest_is_taken():
    days, gains = np.array([60, 20, 35]), np.array([[-1.0, -3.0, -2.0]])
    assert Path([*"abc"], days, np.ones(3), gains).chosen == "b"
    assert Path([*"abc"], days, np.ones(3), gains + 1.5).chosen == "a"


def test_folds_are_runs_of_time():
    assert blocks_of_time(np.array([900, 1, 400, 2, 401, 901]), 3).tolist() == [2, 0, 1, 0, 1, 2]


@pytest.mark.parametrize("n_indicators", [1, 2, 4])
def test_quadratic_forms_by_halves_are_the_plain_ones(n_indicators):
    functions = exact.functions(n_indicators, 8)
    roots = np.random.default_rng(0).normal(size=(3, 2**n_indicators, 20))
    plain = ((functions.tables @ roots) ** 2).sum(axis=2)
    assert_allclose(functions.quadratic(roots @ roots.swapaxes(1, 2)), plain)
