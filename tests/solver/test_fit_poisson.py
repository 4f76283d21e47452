import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from skepi import SkepiError
from skepi.families import Poisson
from skepi.inference.score import held_out_score
from skepi.solver.fit import fit_glm


def problem(seed=0, n=120, width=3, n_strata=12, mean=20.0):
    rng = np.random.default_rng(seed)
    design, strata = rng.normal(size=(n, width)), rng.permutation(n) % n_strata
    offset = rng.normal(0, 0.3, n)
    eta = offset + design @ rng.normal(0, 0.2, width) + rng.normal(0, 0.3, n_strata)[strata]
    return rng.poisson(mean * np.exp(eta)).astype(float), design, strata, offset


def dummies(strata):
    return (strata[:, None] == np.unique(strata)).astype(float)


def glm(y, design, strata, offset):
    rows = np.bincount(strata, y)[strata] > 0
    full = np.column_stack([design[rows], dummies(strata[rows])])
    model = sm.GLM(y[rows], full, sm.families.Poisson(), offset=offset[rows])
    return model.fit(tol=1e-11, tol_criterion="params")


def errors(fit):
    directions = fit.directions(np.eye(len(fit.coef)))
    return np.sqrt((directions * fit.information.solve(directions)).sum(axis=0))


def assert_agrees(fit, reference, columns):
    first = slice(len(columns))
    assert fit.converged
    assert fit.df_residual == reference.df_resid
    assert_allclose(fit.coef[columns], reference.params[first], rtol=1e-6, atol=1e-8)
    assert_allclose(errors(fit)[columns], reference.bse[first], rtol=1e-6)
    assert_allclose(fit.dispersion, reference.pearson_chi2 / reference.df_resid, rtol=1e-5)
    unvanished = 1e-10 * fit.family.y.sum()  # what separated zeros may keep of their means
    assert_allclose(fit.deviance, reference.deviance, rtol=1e-7, atol=unvanished)


@pytest.mark.parametrize("width", [0, 1, 4])
@pytest.mark.parametrize("mean", [0.2, 20, 1e6])
@pytest.mark.parametrize("n_strata", [1, 30])
def test_equals_a_glm_with_stratum_dummies(width, mean, n_strata):
    y, design, strata, offset = problem(0, 120 if mean < 1 else 600, width, n_strata, mean)
    fit = fit_glm(Poisson.of(y, strata if n_strata > 1 else None, offset), design)
    assert_agrees(fit, glm(y, design, strata, offset), range(width))
    assert fit.bounded(np.eye(width)).all()


def test_equals_gnm_on_london(real_data, r_results):
    days, r = real_data("london_2002_2006"), r_results["london_conditional_poisson"]
    strata = pd.factorize(pd.to_datetime(days.date).dt.strftime("%Y %m %w"))[0]
    design = np.column_stack([days.ozone / 10, days.temperature])
    fit = fit_glm(Poisson.of(days.numdeaths.to_numpy(), strata), design)
    assert fit.df_residual == r["df_residual"]
    assert_allclose(fit.coef, r["coef"], rtol=1e-6)
    assert_allclose(errors(fit) * np.sqrt(fit.dispersion), r["se"], rtol=1e-5)
    assert_allclose([fit.dispersion, fit.deviance], [r["dispersion"], r["deviance"]], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 0.37, 1e9])
def test_the_unit_of_y_only_scales_the_dispersion(unit):
    y, design, strata, offset = problem()
    plain, scaled = (fit_glm(Poisson.of(y * k, strata, offset), design) for k in (1, unit))
    assert_allclose(scaled.coef, plain.coef)
    assert_allclose(scaled.dispersion, unit * plain.dispersion)


def test_row_order_stratum_codes_and_the_level_of_the_offset_do_not_matter():
    y, design, strata, offset = problem()
    order = np.random.default_rng(0).permutation(len(y))
    counts = Poisson.of(y, 100 - 7 * strata, offset + 1000.0 * (strata - 5)).take(order)
    assert_agrees(fit_glm(counts, design[order]), glm(y, design, strata, offset), range(3))


@pytest.mark.parametrize(
    ("origin", "unit", "dtype"),
    [(32, 1.8, float), (273.15, 1, float), (0, 1e-12, float), (0, 1e12, float), (2000, 10, int)],
)
def test_a_raw_cubic_fits_alike_in_any_unit(origin, unit, dtype):
    y, design, strata, offset = problem()
    celsius = np.round(15 + 8 * design[:, :1])
    raw = np.column_stack([(origin + unit * celsius) ** [1, 2, 3], np.round(design[:, 1])])
    tidy = np.column_stack([raw[:, 3], (celsius / 10) ** [1, 2, 3]])
    fit = fit_glm(Poisson.of(y, strata, offset), raw.astype(dtype))
    assert_agrees(fit, glm(y, tidy, strata, offset), [3])


def test_strata_without_events_leave_the_fit_whatever_their_columns_hold():
    y, design, strata, offset = problem()
    y[strata < 3], design[strata < 3] = 0, 1e9
    fit = fit_glm(Poisson.of(y, strata, offset), design)
    assert_agrees(fit, glm(y, design, strata, offset), range(3))
    assert not fit.means[strata < 3].any()


@pytest.mark.parametrize("n", [120, 1025])
def test_redundant_columns_get_zero_and_are_not_estimable(n):
    y, design, strata, offset = problem(n=n)
    a, b, c = design.T
    wide = np.column_stack([np.full(len(y), 0.1), a, 0 * a, b, strata / 3, 1e6 * (a - b) + 5, c])
    fit = fit_glm(Poisson.of(y, strata, offset), wide)
    assert_agrees(fit, glm(y, design, strata, offset), [1, 3, 6])
    assert not fit.coef[[0, 2, 4, 5]].any()
    assert fit.basis.estimable(np.eye(7)).tolist() == [False] * 6 + [True]
    assert fit.basis.estimable(wide[strata == 0][:1] - wide[strata == 0][1:9]).all()


def test_more_columns_than_rows_fit_exactly():
    y, design, strata, offset = problem(n=8, width=20, n_strata=2)
    fit = fit_glm(Poisson.of(y, strata, offset), design)
    assert_allclose(fit.means, y)
    assert fit.df_residual == 0
    assert np.isnan(fit.dispersion)
    assert not fit.basis.estimable(np.eye(20)).any()


@pytest.mark.parametrize(
    ("y", "strata"), [([], []), ([3], [0]), ([0, 0, 0], [0, 0, 1]), ([1, 2, 3], [0, 1, 2])]
)
def test_data_without_information_estimate_nothing(y, strata):
    design = np.random.default_rng(0).normal(size=(len(y), 2))
    fit = fit_glm(Poisson.of(np.array(y), np.array(strata, dtype=int)), design)
    assert fit.converged
    assert fit.df_residual == 0
    assert not fit.basis.estimable(np.eye(2)).any()


@pytest.mark.parametrize("mean", [1, 1e6])
@pytest.mark.parametrize("n_zeros", [1, 10, 90])
@pytest.mark.parametrize("graded", [False, True])
def test_separation_leaves_the_fit_of_the_other_rows(mean, n_zeros, graded):
    y, design, strata, offset = problem(mean=mean, n_strata=5)
    column = np.zeros(len(y))
    y[:n_zeros], column[:n_zeros] = 0, np.geomspace(1, 300, n_zeros) if graded else 1
    fit = fit_glm(Poisson.of(y, strata, offset), np.column_stack([design, column]))
    assert fit.bounded(np.eye(4)).tolist() == [True, True, True, False]
    assert_agrees(fit, glm(*(a[n_zeros:] for a in (y, design, strata, offset))), range(3))


def test_separation_is_seen_in_a_small_stratum_beside_huge_ones():
    y, design, strata, offset = problem()
    y[strata != strata[0]] *= 1e6
    y[0], column = 0, np.arange(len(y)) == 0
    fit = fit_glm(Poisson.of(y, strata, offset), np.column_stack([design, column]))
    assert fit.bounded(np.eye(4)).tolist() == [True, True, True, False]
    assert fit.df_residual == 119 - 12 - 3


def test_a_contrast_between_two_infinite_estimates_can_be_finite():
    group = np.arange(30) % 3
    y = np.array([0.0, 4.0, 12.0])[group]
    fit = fit_glm(Poisson.of(y), dummies(group)[:, 1:])
    assert fit.bounded(np.array([[1, 0], [0, 1], [-1, 1]])).tolist() == [False, False, True]
    assert_allclose(fit.coef[1] - fit.coef[0], np.log(3))


@pytest.mark.parametrize("ratio", [1e-5, 1e3, 1e6])
def test_a_huge_finite_effect_is_bounded(ratio):
    y, design, strata, offset = problem()
    design[:, 0] = np.arange(len(y)) < 4
    y[:4] *= ratio
    fit = fit_glm(Poisson.of(y, strata, offset), design)
    assert_agrees(fit, glm(y, design, strata, offset), range(3))
    assert fit.bounded(np.eye(3)).all()


def test_a_zero_at_an_outlier_is_not_separation():
    y, design, strata, offset = problem()
    y[0], design[0, 0] = 0, -1000 * np.sign(glm(y, design, strata, offset).params[0])
    fit = fit_glm(Poisson.of(y, strata, offset), design)
    assert fit.means[0] < 1e-9
    assert_agrees(fit, glm(y, design, strata, offset), range(3))


def test_projections_equal_dense_ones():
    y, design, strata, offset = problem()
    y[strata == 2] = 0
    fit = fit_glm(Poisson.of(y, strata, offset), design)
    root, noise = np.sqrt(fit.means)[:, None], np.random.default_rng(1).normal(size=(len(y), 5))

    def left(columns, values):
        return values - root * columns @ np.linalg.lstsq(root * columns, values)[0]

    full = np.column_stack([design, dummies(strata)])
    assert_allclose(fit.residualise(noise), left(full, noise) * (root > 0), atol=1e-10)
    assert_allclose(fit.efficient_scores(noise), left(full, root * noise), atol=1e-10)
    assert_allclose(fit.efficient_scores(noise).T @ fit.residuals, (y - fit.means) @ noise, 1e-6)
    change = left(dummies(strata), root * design @ fit.basis.transform @ noise[:3])
    assert_allclose(fit.change_in_fit(noise[:3]), change, atol=1e-10)


@pytest.mark.parametrize("width", [0, 3])
@pytest.mark.parametrize("effect", [0.0, 0.2, -25.0])
def test_the_held_out_score_compares_two_glms(width, effect):
    y, design, strata, offset = problem()
    log_ratio = effect * (design[:, 0] > 1.5)
    design = design[:, :width]
    alone, both = (glm(y, design, strata, offset + k * log_ratio).mu for k in (0, 1))
    deviance = sm.families.Poisson().deviance
    expected = 1 - (y @ np.log(y / both)) / (deviance(y, alone) / 2)
    score = held_out_score([(Poisson.of(y, strata, offset), design, log_ratio)])
    assert score == pytest.approx(expected, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize(
    ("y", "strata", "cause"),
    [([1, 2, 3], [0, 1, 2], "degrees of freedom"), ([5, 5, 5], [0, 0, 0], "exactly")],
)
def test_rows_that_cannot_be_scored_are_refused(y, strata, cause):
    with pytest.raises(SkepiError, match=cause):
        held_out_score(
            [(Poisson.of(np.array(y), np.array(strata)), np.empty((3, 0)), np.arange(3.0))]
        )
