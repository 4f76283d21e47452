from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag

from skepi.families import Binomial, Normal, Poisson
from skepi.preprocessing.spline import Knots
from skepi.solver.banded import Band
from skepi.solver.blocks import Stack
from skepi.solver.fit import extend_fit, fit_glm
from skepi.solver.layout import fit_design, fit_pooled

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


WEIGHTS = rng.uniform(0.5, 2, 16)[STRATA]
FAMILIES = {
    "counts": Poisson.of(Y, STRATA, OFFSET, WEIGHTS * rng.uniform(0.5, 2, 900)),
    "measurements": Normal.of(np.log1p(Y), STRATA, OFFSET, rng.uniform(0.5, 2, 900)),
    "matched sets": Binomial.of(rng.random(900) < 0.4, STRATA, OFFSET, WEIGHTS),
}


@pytest.mark.parametrize("own", [OWN, SPLINE], ids=["blocks", "band"])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_with_sample_weights(name, own):
    family, design = FAMILIES[name], np.column_stack([own, COMMON])
    fit = fit_design(family, design)
    assert fit.information.own
    assert_same(fit, fit_glm(family, design))


def test_yes_or_no_with_a_long_spline():
    family = Binomial.of(np.random.default_rng(1).random(900) < 0.5, None, OFFSET, WEIGHTS)
    design = np.column_stack([SPLINE, COMMON])
    assert_same(fit_design(family, design), fit_glm(family, design))


@pytest.mark.parametrize("kind", [Poisson, Normal, Binomial])
def test_very_unequal_cities_give_the_dense_fit(kind):
    rng = np.random.default_rng(2)
    shapes = [(600, 25), (40, 2), (56, 2), (32, 0), (200, 1), (48, 2)]
    own = [rng.normal(size=shape) for shape in shapes]
    ends = np.cumsum([rows for rows, _ in shapes])
    strata, common = np.arange(ends[-1]) // 8, rng.normal(size=(ends[-1], 3))
    y, weights = rng.random(ends[-1]) < 0.4, np.where(strata % 2, 0.5, 1.5)
    parts = np.split(np.arange(ends[-1]), ends[:-1])
    cities = [kind.of(y[r], strata[r] - strata[r[0]], None, weights[r]) for r in parts]
    whole = kind.of(y, strata, None, np.concatenate([city.sample_weight for city in cities]))
    fit = fit_pooled(cities, own, common)
    plain = fit_glm(whole, np.hstack([block_diag(*own), common]))
    assert_allclose(fit.coef, plain.coef[-3:], rtol=1e-6)
    assert_allclose(fit.influence(np.eye(3)), plain.influence(np.eye(35)[-3:]), atol=1e-8)
    assert fit.df_residual == plain.df_residual


@pytest.mark.parametrize("layout", ["blocks", "band"])
@pytest.mark.parametrize("seed", range(4))
def test_separation_is_seen_with_very_few_events(seed, layout):
    rng, days = np.random.default_rng(seed), np.arange(1836.0)
    if layout == "blocks":
        own, strata = block_diag(*[Knots.place(days[:153], 5).basis(days[:153])] * 12), days // 153
    else:
        own, strata = Knots.place(days, 60).basis(days), None
    alert = rng.random(len(days)) < 0.02
    design = np.column_stack([own, rng.normal(size=len(days)), alert])
    counts, last = Poisson.of(rng.poisson(0.03, len(days)) * ~alert, strata), np.eye(62)[-2:]
    fit = fit_design(counts, design)
    assert fit.information.own
    expected = fit_glm(counts, design).coef[-2], -np.inf
    assert_allclose(fit.estimates(last), expected, atol=1e-3)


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
