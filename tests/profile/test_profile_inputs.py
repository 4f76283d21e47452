"""Priors, awkward exposures, and Ctrl-C."""

import signal
import subprocess
import sys
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import skepi
from skepi import ProfileRegressionDP, SkepiError
from skepi.exceptions import ConvergenceWarning, DataWarning
from skepi.profile import Priors
from skepi.simulate import make_profiles

CITY = make_profiles(300, n_exposures=4, separation=8, mean_count=100, random_state=0)
X, Y = CITY.frame[CITY.exposures], CITY.frame.deaths


def briefly(X, y=Y, **params):
    """Too few draws to converge, as the model must say."""
    short = {"n_chains": 1, "n_warmup": 60, "n_draws": 30, "initial_clusters": 10}
    with pytest.warns(ConvergenceWarning, match="not converged"):
        return ProfileRegressionDP(**short | params, random_state=0).fit(X, y)


def assert_whole(model, X):
    assert model.dropped_rows_ == {}
    tables = model.summary().drop(columns="relative_to"), model.profiles(), model.membership_
    for table in (*tables, model.predict_interval(X)):
        assert np.isfinite(np.asarray(table)).all()


def test_a_redundant_exposure_is_named_changes_nothing_and_gets_a_profile():
    gappy = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    with pytest.warns(DataWarning, match="'coarse' follows from 'pm10', 'pm25'"):
        model = briefly(gappy.assign(coarse=gappy.pm10 - gappy.pm25))
    without = briefly(gappy)
    np.testing.assert_array_equal(model.labels_, without.labels_)
    pd.testing.assert_frame_equal(model.summary(), without.summary())
    draws = model._run.posterior.profile_draws()
    np.testing.assert_allclose(draws[..., 4], draws[..., 1] - draws[..., 2], atol=1e-9)
    assert model.profiles()["mean"][0, "coarse"] == pytest.approx(26 - 16, abs=0.5)


@pytest.mark.parametrize("log", [False, ["salt"]])
def test_an_exposure_that_is_mostly_zeros(log):
    rng = np.random.default_rng(0)
    salted = X.assign(salt=np.where(rng.random(300) < 0.9, 0, rng.gamma(2, 1, 300)))
    model = briefly(salted, log=log)
    assert_whole(model, salted)
    assert abs(model.profiles()["mean"][0, "salt"]) < 0.05


def test_missing_cells_and_a_blank_day_lose_no_row():
    gappy = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
    gappy.loc[7] = np.nan
    model = briefly(gappy)
    assert_whole(model, gappy)
    assert adjusted_rand_score(model.labels_, CITY.labels) > 0.7


def test_extreme_outliers_leave_the_other_days_clusters():
    wild = X.copy()
    wild.loc[0, "pm10"], wild.loc[1, "pm25"], wild.loc[2] = 1e9, -1e6, 1e4 * X.loc[2]
    model = briefly(wild)
    assert_whole(model, wild)
    assert adjusted_rand_score(model.labels_[3:], CITY.labels[3:]) > 0.95


def test_many_exposures_are_told_apart():
    city = make_profiles(600, n_exposures=24, separation=12, random_state=0)
    wide, y = city.frame[city.exposures], city.frame.deaths
    model = briefly(wide, y)
    assert_whole(model, wide)
    assert adjusted_rand_score(model.labels_, city.labels) > 0.95


def test_logged_exposures_give_geometric_means():
    logged, plain = briefly(X, log=["pm10"]), briefly(X.assign(pm10=np.log(X.pm10)))
    pd.testing.assert_frame_equal(logged.summary(), plain.summary())
    found, logs = (model.profiles().xs("pm10", level=1).lower for model in (logged, plain))
    np.testing.assert_allclose(found, np.exp(logs), rtol=1e-4)
    with pytest.raises(SkepiError, match="'pm10' has values with no log"):
        logged.predict(X.assign(pm10=0))


def test_without_counts_it_clusters_the_exposures_alone():
    model = briefly(X, None)
    assert adjusted_rand_score(model.labels_, CITY.labels) > 0.95
    assert (model.apply(X) == model.labels_).mean() > 0.98
    assert set(model.posterior_) == {"concentration", "n_clusters"}
    for call in (model.summary, lambda: model.predict(X), lambda: model.score(X, Y)):
        with pytest.raises(SkepiError, match="fitted without y"):
            call()
    with pytest.raises(SkepiError, match="nothing to adjust"):
        model.fit(X, confounders=Y)


def covariances(model):
    """Of each draw's largest cluster, in the exposures' units."""
    posterior = model._run.posterior
    roots = np.array(
        [d.values["roots"][np.bincount(d.labels).argmax()] for d in posterior.detailed]
    )
    spread = posterior.model.scale.spread
    return np.linalg.inv(roots.mT @ roots) * np.outer(spread, spread)


def test_firm_priors_on_the_exposures_hold_in_their_own_units():
    mean, covariance = 1.02 * X.mean(), 2 * X.cov()
    priors = Priors(mean=mean, mean_sd=1e-5 * mean, covariance=covariance, df=1e6)
    model = briefly(X, priors=priors)
    np.testing.assert_allclose(model.profiles()["mean"][0], mean, rtol=1e-4)
    np.testing.assert_allclose(covariances(model).mean(axis=0), covariance, rtol=0.01)


def test_a_variance_floor_is_in_the_exposures_units():
    model = briefly(X, priors=Priors(variance_floor=[0, 900, 0, 0]))
    assert covariances(model)[:, 1, 1].mean() == pytest.approx(900, rel=0.1)


def test_firm_priors_on_the_counts_hold():
    draws = briefly(X, priors=Priors(concentration=0.7, effect=(1e3, 1e-4), sigma_scale=1e-4))
    assert (draws.posterior_["concentration"] == 0.7).all()
    assert draws.posterior_["sigma"].max() < 0.002
    np.testing.assert_allclose(draws.posterior_["cluster_rate_ratio"], 1, atol=0.002)

    priors = Priors(concentration=(3e4, 1e4), coef=(1e3, 0.002), precision=(1e4, 400))
    model = ProfileRegressionDP(priors=priors, n_chains=1, n_warmup=200, n_draws=30, random_state=0)
    with pytest.warns(ConvergenceWarning):
        draws = model.fit(X, Y, confounders=np.log(Y) / np.log(Y).std()).posterior_
    assert draws["concentration"].mean() == pytest.approx(3, rel=0.02)
    assert draws["sigma"].mean() == pytest.approx(0.2, rel=0.03)
    assert abs(draws["confounder_coef"]).max() < 0.015  # the data alone say 0.16


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"priors": {"df": 5}}, "must be a skepi.profile.Priors"),
        ({"priors": Priors(df=3)}, "df"),
        ({"priors": Priors(mean=[1, 2])}, r"mean must be finite numbers of shape \(4,\)"),
        ({"priors": Priors(mean_sd=0)}, "mean_sd must be above 0"),
        ({"priors": Priors(covariance=-np.eye(4))}, "positive definite"),
        ({"priors": Priors(concentration=(2, 0))}, "concentration"),
        ({"log": ["pm_10"]}, "Did you mean 'pm10'"),
        ({"initial_clusters": []}, "initial_clusters"),
        ({"n_chains": 0}, "n_chains"),
    ],
)
def test_parameters_that_cannot_work(params, cause):
    with pytest.raises(SkepiError, match=cause):
        ProfileRegressionDP(**params).fit(X, Y)


def test_a_constant_exposure_is_named():
    with pytest.raises(SkepiError, match=r"^'pm25' is constant"):
        ProfileRegressionDP().fit(X.assign(pm25=3), Y)


@pytest.mark.parametrize("call", [lambda m: m.fit(X[:200], Y[:200]), lambda m: m.resume(2)])
def test_a_convergence_warning_that_is_an_error_leaves_the_model_as_it_was(call):
    model = ProfileRegressionDP(n_chains=1, n_warmup=5, n_draws=5, random_state=0)
    with pytest.warns(ConvergenceWarning):
        before = dict(vars(model.fit(X, Y)))
    with warnings.catch_warnings(action="error"), pytest.raises(ConvergenceWarning):
        call(model)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_sample_weights_are_refused_by_name():
    with pytest.raises(SkepiError, match="ProfileRegressionDP takes no sample_weight"):
        ProfileRegressionDP().fit(X, Y, sample_weight=np.ones(len(Y)))


ENDLESS_FITS = """
import signal
from skepi import ProfileRegressionDP
from skepi._progress import tqdm
from skepi.simulate import make_profiles

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
tqdm.update = lambda *_: print("sampling", flush=True)
city = make_profiles(random_state=0)
for n_jobs in (None, 2):
    model = ProfileRegressionDP(city.exposures, n_chains=2, n_warmup=10**5, n_jobs=n_jobs)
    try:
        model.fit(city.frame, city.frame.deaths)
    except KeyboardInterrupt:
        print("stopped", n_jobs, hasattr(model, "exposures_"), flush=True)
"""


def test_ctrl_c_ends_a_fit_and_leaves_the_model_unfitted():
    command, root = [sys.executable, "-c", ENDLESS_FITS], Path(skepi.__file__).parents[1]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=root) as process:
        try:
            for n_jobs in (None, 2):
                assert process.stdout.readline() == "sampling\n"
                process.send_signal(signal.SIGINT)
                # A round or two may end before the signal lands; a fit that ran on has hundreds.
                assert f"stopped {n_jobs} False\n" in islice(process.stdout, 10)
            assert process.wait(60) == 0
        finally:
            process.kill()
