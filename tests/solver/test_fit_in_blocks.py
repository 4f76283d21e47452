from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skepi.families import Poisson
from skepi.preprocessing.spline import Knots
from skepi.solver.banded import Band
from skepi.solver.blocks import Stack
from skepi.solver.fit import extend_fit, fit_glm
from skepi.solver.layout import fit_design

rng = np.random.default_rng(0)
STRATA, OFFSET = rng.integers(0, 16, 900), rng.normal(0, 0.3, 900)
IN = np.eye(16)[STRATA]
OWN = np.hstack([IN * rng.normal(5, 1, (900, 1)) * unit for unit in (1, 1e4, 1e-3)])
COMMON = rng.normal(size=(900, 3))
Y = rng.poisson(np.exp(2 + OFFSET + COMMON @ [0.2, -0.1, 0.4] + OWN[:, :16].sum(axis=1) / 5))
RARE = (STRATA == 2) & (np.arange(900) < 100)

CASES = {
    "plain": (Y, [OWN, COMMON]),
    "common first": (Y, [COMMON, OWN]),
    "no common columns": (Y, [OWN]),
    "unequal blocks": (Y, [OWN[:, np.arange(48) % 16 != 3], OWN[:, 5] ** 2, COMMON]),
    "repeated own columns": (Y, [OWN, OWN[:, 0] + OWN[:, 16], IN[:, 4], 0 * Y, COMMON]),
    "a common column that the blocks explain": (Y, [OWN, COMMON, OWN[:, :16].sum(axis=1)]),
    "repeated common columns": (Y, [OWN, COMMON, COMMON[:, 0] + OWN[:, 1], IN[:, :2].sum(axis=1)]),
    "a stratum without events": (Y * (STRATA != 7), [OWN, COMMON]),
    "a runaway own column": (Y * ~RARE, [OWN, RARE, COMMON]),
    "a runaway common column": (Y * (COMMON[:, 0] < 2), [OWN, COMMON[:, 0] >= 2, COMMON]),
}


def assert_same(fit, plain):
    each = np.eye(len(plain.coef))
    estimates = plain.estimates(each)
    finite = each[np.isfinite(estimates)]
    assert fit.converged
    assert_allclose(fit.estimates(each), estimates, rtol=1e-6)
    assert_array_equal(fit.coef == 0, plain.coef == 0)
    assert_allclose(fit.means, plain.means, rtol=1e-8, atol=1e-7)
    assert fit.df_residual == plain.df_residual
    weights = plain.influence(finite)
    sizes = np.linalg.norm(weights, axis=0)
    assert_allclose(fit.influence(finite) / sizes, weights / sizes, atol=1e-5)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("case", CASES)
def test_blocks_give_the_dense_fit(case, stored):
    y, columns = CASES[case]
    counts, design = Poisson.of(y, STRATA, OFFSET), np.column_stack(columns)
    fit, plain = fit_design(counts, stored(design)), fit_glm(counts, design)
    assert isinstance(fit.information.own[0], Stack)
    assert_same(fit, plain)
    assert fit.basis.estimable(design[1:40] - design[:39]).tolist() == (
        plain.basis.estimable(design[1:40] - design[:39]).tolist()
    )
    added = np.column_stack([COMMON**2, OWN[:, 0]])
    assert_same(extend_fit(fit, added), extend_fit(plain, added))


DAYS = np.arange(900.0)
SPLINE = Knots.place(DAYS, 80).basis(DAYS)


@pytest.mark.parametrize("strata", [None, np.arange(900) // 30])
def test_a_long_spline_gives_the_dense_fit(strata):
    counts, design = Poisson.of(Y, strata, OFFSET), np.column_stack([SPLINE, 50 + COMMON])
    fit, plain = fit_design(counts, sparse.csc_array(design)), fit_glm(counts, design)
    assert isinstance(fit.information.own[0], Band)
    assert_same(fit, plain)
    added = np.column_stack([COMMON**2, DAYS])
    assert_same(extend_fit(fit, added), extend_fit(plain, added))
    gaps = Poisson.of(Y * ~RARE, strata)
    fit, plain = fit_design(gaps, sparse.csc_array(design)), fit_glm(gaps, design)
    assert_same(extend_fit(fit, RARE[:, None] * 1.0), extend_fit(plain, RARE[:, None] * 1.0))


@pytest.mark.parametrize(
    ("y", "column"), [(Y, DAYS), (Y, 0 * DAYS), (Y, 1e9 + COMMON[:, 0]), (Y * ~RARE, RARE)]
)
def test_a_long_spline_beside_a_redundant_distant_or_runaway_column(y, column):
    counts, design = Poisson.of(y), np.column_stack([SPLINE, column])
    assert_same(fit_design(counts, sparse.csc_array(design)), fit_glm(counts, design))


def test_the_first_of_repeated_columns_is_kept_even_if_it_is_common():
    counts, design = Poisson.of(Y, STRATA), np.column_stack([OWN[:, :16].sum(axis=1), OWN, COMMON])
    assert_allclose(fit_design(counts, design).coef, fit_glm(counts, design).coef)


def test_columns_that_are_all_zero_fit_nothing():
    counts = Poisson.of(Y, STRATA)
    assert_allclose(fit_design(counts, sparse.csc_array((900, 50))).means, counts.null.means)


@pytest.mark.parametrize("case", ["repeated common columns", "a runaway common column"])
def test_many_contrasts_of_the_last_columns_equal_each_in_full(case):
    y, columns = CASES[case]
    fit = fit_glm(Poisson.of(y, STRATA), np.column_stack(columns))
    contrasts = np.random.default_rng(1).integers(0, 2, (30, 5)).astype(float)
    each = [fit.estimates(np.pad(row, (len(fit.coef) - 5, 0))[None])[0] for row in contrasts]
    assert 0 < np.isfinite(each).sum() < len(each)
    assert_allclose(replace(fit, basis=fit.basis.of_last(5)).estimates(contrasts), each)
