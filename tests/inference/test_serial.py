import numpy as np
import pytest

from skepi.families import Poisson
from skepi.inference.serial import Calendar, SerialNoise
from skepi.simulate.series import autoregressive, counts
from skepi.solver.fit import fit_glm

DATES = np.datetime64("2001-01-01") + np.arange(1500)


def fitted(rng, exposure, serial_correlation, dates=DATES):
    y = counts(rng, np.full(len(dates), 100.0), 3, serial_correlation)
    months = dates.astype("datetime64[M]").astype(int)
    fit = fit_glm(Poisson.of(y, months - months.min()), exposure[:, None])
    return fit, SerialNoise.of(fit, Calendar.of(dates, np.arange(len(dates))))


def weights_of(fit):
    return fit.change_in_fit(fit.information.solve(fit.directions(np.eye(1))))


@pytest.mark.parametrize("serial_correlation", [0, 0.8])
def test_the_variance_is_that_of_repeated_estimates(serial_correlation):
    rng = np.random.default_rng(0)
    exposure = autoregressive(rng, 0.8, len(DATES))
    estimates, modelled, naive = [], [], []
    for _ in range(300):
        fit, noise = fitted(rng, exposure, serial_correlation)
        estimates.append(fit.coef[0])
        modelled.append(noise.covariance(weights_of(fit))[0, 0])
        naive.append(noise.naive_variances(weights_of(fit))[0])
    assert np.mean(modelled) == pytest.approx(np.var(estimates), rel=0.25)  # 3 standard errors
    assert (np.mean(naive) < 0.6 * np.var(estimates)) == (serial_correlation > 0)


def test_the_covariance_equals_a_dense_one_across_gaps():
    rng = np.random.default_rng(1)
    dates = DATES[rng.random(len(DATES)) < 0.8][:400]
    fit, noise = fitted(rng, rng.normal(size=400), 0.8, dates)
    weights = rng.normal(size=(400, 3))
    apart = np.abs(dates[:, None] - dates).astype(float)
    loadings = np.sqrt(fit.means / fit.means.mean())
    dense = noise.white * np.eye(400)
    assert noise.processes
    for share, process in noise.processes:
        dense += share * np.outer(loadings, loadings) * process.series.persistence**apart
    np.testing.assert_allclose(noise.covariance(weights), weights.T @ dense @ weights)


def test_the_reported_variance_is_never_below_the_conventional_one():
    rng = np.random.default_rng(2)
    _, noise = fitted(rng, rng.normal(size=len(DATES)), -0.6)
    weights = autoregressive(rng, 0.9, 20, len(DATES)).T
    assert (noise.variances(weights) >= noise.naive_variances(weights)).all()


def test_row_order_does_not_matter():
    rng = np.random.default_rng(3)
    exposure = autoregressive(rng, 0.8, len(DATES))
    fit, noise = fitted(rng, exposure, 0.8)
    order = rng.permutation(len(DATES))
    shuffled = fit_glm(fit.family.take(order), exposure[order, None])
    again = SerialNoise.of(shuffled, Calendar.of(DATES[order], np.arange(len(DATES))))
    assert again.variances(weights_of(shuffled)) == pytest.approx(noise.variances(weights_of(fit)))


def test_weekly_rows_are_one_step_apart():
    calendar = Calendar.of(DATES[::7], np.arange(len(DATES[::7])))
    assert (np.diff(calendar.times) == 1).all()


def test_small_overdispersed_counts_in_small_strata_keep_their_variance():
    rng = np.random.default_rng(4)
    rows = np.arange(40_000)
    y = rng.negative_binomial(0.5, 1 / 3, len(rows))  # a mean of 1 and a variance of 3
    fit = fit_glm(Poisson.of(y, rows // 4), rng.normal(size=(len(rows), 1)))
    noise, weights = SerialNoise.of(fit, Calendar.of(None, rows)), weights_of(fit)
    assert fit.dispersion < 2.4
    assert noise.least == pytest.approx(3, rel=0.07)
    assert noise.variances(weights)[0] >= noise.least * (weights**2).sum()
