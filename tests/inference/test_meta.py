from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats

from skepi.glm import AdjustedPoissonRegressor
from skepi.inference.meta import MetaAnalysis, PlaceEstimates
from skepi.pooling import TwoStage

N_MONTHS = 48


def make_places(rng, n_places, width=1, *, spread=0.0, shared=0.0, equal=False):
    """Each place's error is the sum of its months', part of which all places share."""
    common, places = rng.standard_normal((N_MONTHS, width)), []
    for _ in range(n_places):
        root = np.eye(width)
        if not equal:
            root = rng.uniform(0.5, 2) * (root + 0.2 * rng.standard_normal((width, width)))
        own = rng.standard_normal((N_MONTHS, width))
        errors = (np.sqrt(shared) * common + np.sqrt(1 - shared) * own) @ root.T / N_MONTHS**0.5
        coef, within = spread * rng.standard_normal(width) + errors.sum(axis=0), root @ root.T
        months, seen = np.arange(N_MONTHS), errors - errors.mean(axis=0)
        places.append(PlaceEstimates("difference", coef, within, within, months, seen))
    return places


def pool(places, *moderators):
    centred = [column - np.mean(column) for column in moderators]
    return MetaAnalysis(places, np.column_stack([np.ones(len(places)), *centred]))


def stacked(meta, between):
    """All places as one regression: its y, its design and its covariance."""
    y = np.concatenate([place.coef for place in meta.places])
    covariance = linalg.block_diag(*(place.naive + between for place in meta.places))
    return y, np.kron(meta.design, np.eye(len(between))), covariance


def restricted_likelihood(meta, between):
    """The density of the contrasts that are free of the mean."""
    y, design, covariance = stacked(meta, between)
    free = linalg.null_space(design.T)
    return stats.multivariate_normal.logpdf(y @ free, cov=free.T @ covariance @ free)


def half_width(effects):
    return effects.limits(0.95)[1] - effects.estimate


@pytest.mark.parametrize("spread", [0, 2])
def test_between_covariance_maximises_the_restricted_likelihood(spread):
    rng = np.random.default_rng(0)
    meta = pool(make_places(rng, 9, 2, spread=spread), rng.standard_normal(9))

    def between(entries):
        factor = np.array([[entries[0], 0], entries[1:]])
        return factor @ factor.T

    best = optimize.minimize(lambda x: -restricted_likelihood(meta, between(x)), [1, 0, 1])
    assert_allclose(meta.between, between(best.x), atol=2e-3)


def test_with_few_places_between_covariance_is_a_multiple_of_the_mean_within():
    meta = pool(make_places(np.random.default_rng(1), 3, 4, spread=3))
    shape = np.mean([place.naive for place in meta.places], axis=0)
    best = optimize.minimize_scalar(
        lambda x: -restricted_likelihood(meta, x * shape), bounds=(0, 100)
    )
    assert_allclose(meta.between, best.x * shape, rtol=1e-4)


def test_pooled_and_shrunken_estimates_are_those_of_one_mixed_model():
    rng = np.random.default_rng(2)
    meta = pool(make_places(rng, 8, 2, spread=2), rng.standard_normal(8))
    y, design, covariance = stacked(meta, meta.between)
    errors = np.linalg.inv(design.T @ np.linalg.solve(covariance, design))
    coef = errors @ design.T @ np.linalg.solve(covariance, y)
    own = np.kron(np.eye(8), meta.between) @ np.linalg.solve(covariance, y - design @ coef)

    assert_allclose([*meta.pooled().coef, *meta.pooled(1).coef], coef)
    assert_allclose(meta.pooled(1).naive, errors[2:, 2:])
    assert_allclose(np.ravel([meta.shrunken(i).coef for i in range(8)]), design @ coef + own)
    wald = coef[2:] @ np.linalg.solve(errors[2:, 2:], coef[2:])
    assert_allclose(meta.moderator_test([1])["naive_p_value"], stats.chi2.sf(wald, 2))


def test_places_of_one_size_that_differ_widely_get_students_interval():
    places = make_places(np.random.default_rng(3), 5, spread=10, equal=True)
    places = [replace(own, periods=own.periods[:0], errors=own.errors[:0]) for own in places]
    student = stats.ttest_1samp([own.coef.item() for own in places], 0)
    effects = pool(places).pooled().effects(np.eye(1))
    assert_allclose(effects.limits(0.95).ravel(), student.confidence_interval(), rtol=1e-5)
    assert_allclose(effects.p_values(), student.pvalue, rtol=1e-5)


def test_cochrans_q_of_two_groups_is_the_square_of_their_z():
    a, b = make_places(np.random.default_rng(4), 2, spread=2)
    z = ((a.coef - b.coef) / np.sqrt(a.naive + b.naive)).item()
    assert_allclose(pool([a, b]).heterogeneity()["naive_p_value"], 2 * stats.norm.sf(abs(z)))


@pytest.mark.parametrize(("n_places", "width"), [(2, 1), (3, 3), (10, 1), (10, 3)])
def test_intervals_are_never_narrower_than_fixed_effect_ones(n_places, width):
    rng = np.random.default_rng(5)
    for shrink in 0, 0.1, 1, 3:  # places that agree too well would fool Hartung and Knapp alone
        places = make_places(rng, n_places, width)
        meta = pool([replace(own, coef=shrink * own.coef) for own in places])
        fixed = np.linalg.inv(sum(np.linalg.inv(own.naive) for own in places))
        contrasts = rng.standard_normal((6, width))
        least = stats.norm.isf(0.025) * np.sqrt(np.diag(contrasts @ fixed @ contrasts.T))
        for estimates in meta.pooled(), meta.shrunken(0):
            assert (half_width(estimates.effects(contrasts)) >= least * (1 - 1e-9)).all()


def test_copies_of_one_place_say_no_more_than_it_does():
    (place,) = make_places(np.random.default_rng(6), 1)
    alone = half_width(place.effects(np.eye(1)))
    assert alone <= half_width(pool([place] * 20).pooled().effects(np.eye(1))) <= 1.15 * alone


def test_intervals_cover_when_places_share_their_noise():
    rng, n = np.random.default_rng(7), 200
    pooled = [pool(make_places(rng, 20, shared=0.5)).pooled().effects(np.eye(1)) for _ in range(n)]
    default = sum(abs(own.estimate.item()) < half_width(own).item() for own in pooled)
    naive = sum(abs(own.estimate.item()) < 1.96 * own.naive_se.item() for own in pooled)
    assert naive < stats.binom.ppf(0.001, n, 0.95) <= default


def test_the_sum_of_shrunken_places_of_one_size_has_the_error_of_their_own_sum():
    """Shrinking leaves that sum as it was, so differences between places add nothing to it."""
    places = make_places(np.random.default_rng(8), 25, spread=5, equal=True)
    places = [replace(own, periods=own.periods[:0], errors=own.errors[:0]) for own in places]
    effects = pool(places).of_shrunken(np.ones((25, 1, 1))).effects(np.eye(1))
    assert_allclose(effects.estimate, sum(own.coef for own in places))
    assert_allclose(effects.se, 5)


def test_prediction_covers_a_new_place_when_shared_noise_hides_the_differences():
    rng, n, spread = np.random.default_rng(9), 200, 0.6
    covered = 0
    for _ in range(n):
        pooled = pool(make_places(rng, 30, spread=spread, shared=0.3)).pooled()
        reach = stats.t.isf(0.025, 28) * np.sqrt(pooled.prediction_variances(np.eye(1)))
        covered += (abs(pooled.coef - spread * rng.standard_normal()) < reach).item()
    assert covered >= stats.binom.ppf(0.001, n, 0.95)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_chosen_reference_lowers_only_the_lower_limit_of_a_burden(pooled):
    rng = np.random.default_rng(10)
    days = pd.DataFrame({"place": np.repeat([0, 1, 2], 400), "x": np.tile(rng.normal(size=400), 3)})
    model = AdjustedPoissonRegressor("ns(x, 4)", dependence="independent")
    model = TwoStage(model, by="place") if pooled else model
    model.fit(days, np.tile(rng.poisson(50 * np.exp(0.005 * days.x[:400] ** 2)), 3))
    chosen = model.attributable()
    given = model.attributable(baseline=chosen.reference.iloc[0])
    assert chosen.reference.nunique() == 1
    assert_allclose(chosen[["fraction", "fraction_upper"]], given[["fraction", "fraction_upper"]])
    assert chosen.fraction_lower.iloc[-1] < given.fraction_lower.iloc[-1] - 1e-4


@pytest.mark.parametrize(
    "shape", ["shape='above', knots=22", "knots=[10, 20], boundary_knots=[0, 30]", "quantiles=0.5"]
)
def test_pooled_lags_add_up_to_the_pooled_curve_in_places_of_different_climates(shape):
    rng, dates = np.random.default_rng(11), pd.date_range("2000", periods=500)
    days = pd.concat(
        pd.DataFrame({"place": mean, "date": dates, "t": rng.normal(mean, 5, len(dates))})
        for mean in (14, 18, 22, 26)
    )
    deaths = rng.poisson(1e5 * np.exp(0.02 * np.maximum(days.t - 22, 0)))
    term = f"distributed_lag(t, 1, date='date', {shape})"
    model = TwoStage(AdjustedPoissonRegressor(term), by="place").fit(days, deaths)
    total = model.exposure_response(25, 15).rate_ratio.item()
    assert_allclose(model.lag_response(25, 15).rate_ratio.prod(), total, rtol=0.005)
