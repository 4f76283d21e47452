"""What a fitted model reports, against its own draws and against the truth."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from joblib import parallel_config
from scipy import stats
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_info

from skepi import Adjustment, ProfileRegressionDP, SkepiError
from skepi.exceptions import ConvergenceWarning, ExtrapolationWarning
from skepi.inference.chains import run_chains
from skepi.profile import Priors
from skepi.profile.posterior import _arrays
from skepi.profile.prediction import NewDays
from skepi.simulate import make_profiles

ADJUST = Adjustment("temperature + I(temperature**2)", offset="log(population)")
SHORT = {"n_chains": 2, "n_warmup": 100, "n_draws": 400, "random_state": 0}


@pytest.fixture(scope="module")
def city():
    """The first 500 days train. On every other day, twice the people have twice the deaths."""
    city = make_profiles(
        1200, n_exposures=3, rate_ratios=(0.9, 1, 1.3), separation=7, sigma=0.1, random_state=0
    )
    rng, days = np.random.default_rng(0), city.frame
    days["population"] = 1e6 * (1 + days.index % 2)
    city.expected = 5e-5 * days.population * city.rate_ratio * np.exp(0.01 * days.temperature)
    days["deaths"] = rng.poisson(city.expected * np.exp(rng.normal(-0.005, 0.1, 1200)))
    return city


@pytest.fixture(scope="module")
def train(city):
    return city.frame[:500]


@pytest.fixture(scope="module")
def model(city, train):
    return ProfileRegressionDP(city.exposures, adjust=ADJUST, **SHORT).fit(train, train.deaths)


def test_the_planted_clusters_and_parameters_are_found(model, city):
    assert adjusted_rand_score(model.labels_, city.labels[:500]) > 0.97
    assert (model.membership_.argmax(axis=1) == model.labels_).mean() > 0.99
    assert (model.apply(city.frame[500:]) == city.labels[500:]).mean() > 0.98
    truth = city.cluster_rate_ratios / np.exp(np.log(city.rate_ratio[:500]).mean())
    table = model.diagnostics()
    for name, value in {"cluster_rate_ratio": truth, "confounder_coef": [0.01, 0]}.items():
        assert (abs(table.loc[name, "mean"] - value) < 3 * table.loc[name, "sd"]).all()
    assert model.posterior_["sigma"].mean() == pytest.approx(0.1, abs=0.02)
    limits = model.profiles(0.999)
    assert pd.Series(city.means.ravel(), limits.index).between(limits.lower, limits.upper).all()


def test_summary_and_profiles_average_each_clusters_days(model):
    posterior, labels = model._run.posterior, model.labels_
    assert len(posterior.detailed) == 800
    rates = pd.DataFrame(np.transpose([d.values["effects"][d.labels] for d in posterior.detailed]))
    logs = rates.groupby(labels).mean()
    for reference, against in [(None, rates.mean()), (1, logs.loc[1])]:
        ratios, table = np.exp(logs - against), model.summary(0.8, reference=reference)
        limits = ratios.quantile([0.5, 0.1, 0.9], axis=1).T
        np.testing.assert_allclose(table[["rate_ratio", "lower", "upper"]], limits)
        above = (ratios > 1).mean(axis=1).where(ratios.index != reference)
        np.testing.assert_allclose(table.probability_above_1, above)
        np.testing.assert_array_equal(table.days, np.bincount(labels))

    scale = posterior.model.scale
    own = [d.values["means"][d.labels[labels == 2]].mean(axis=0) for d in posterior.detailed]
    limits = np.quantile(own, [0.5, 0.1, 0.9], axis=0) * scale.spread + scale.centre
    np.testing.assert_allclose(model.profiles(0.8).loc[2, ["mean", "lower", "upper"]], limits.T)


def test_clusters_that_a_draw_merges_tie_exactly(model):
    posterior = model._run.posterior
    one = np.zeros(500, dtype=int)
    merged = [
        d._replace(labels=one, values=d.values | {"effects": d.values["effects"][:1]})
        for d in posterior.detailed
    ]
    assert (_arrays(posterior.model, [merged], model.labels_)["cluster_rate_ratio"] == 1).all()


def test_confounder_curves_follow_the_coefficients(model):
    curve, coef = model.confounder_curves(0.8), np.concatenate(model.posterior_["confounder_coef"])
    steps = [curve.value**power - curve.relative_to**power for power in (1, 2)]
    limits = np.quantile(np.exp(coef @ steps), [0.5, 0.1, 0.9], axis=0)
    np.testing.assert_allclose(curve[["rate_ratio", "lower", "upper"]], limits.T)


@pytest.fixture(scope="module")
def thinned(model):
    """With 20 draws to predict from, so that SciPy can follow."""
    model, posterior = deepcopy(model), model._run.posterior
    model._run = replace(
        model._run, posterior=replace(posterior, detailed=posterior.detailed[::40])
    )
    return model


def by_hand(model, train, days):
    """For each draw: the days' expected counts, and their rate ratios."""
    X = train[model.exposures_]
    scores = ((days[model.exposures_] - X.median()) / stats.median_abs_deviation(X)).to_numpy()
    heat, seen = (frame.temperature.to_numpy()[:, None] ** [1, 2] for frame in (days, train))
    design = (heat - seen.mean(axis=0)) / seen.std(axis=0)
    at_risk = days.population.to_numpy() * train.deaths.sum() / train.population.sum()
    for draw in model._run.posterior.detailed:
        weights = np.tile(np.bincount(draw.labels).astype(float), (len(days), 1))
        for k, root in enumerate(draw.values["roots"].astype(float)):
            for t, (row, has) in enumerate(zip(scores, ~np.isnan(scores), strict=True)):
                if has.any():
                    covariance = np.linalg.inv(root.T @ root)[has][:, has]
                    mean = draw.values["means"][k, has]
                    weights[t, k] *= stats.multivariate_normal.pdf(row[has], mean, covariance)
        rates = weights @ np.exp(draw.values["effects"]) / weights.sum(axis=1)
        expected = (
            at_risk * rates * np.exp(design @ draw.values["coef"] + draw.values["sigma"] ** 2 / 2)
        )
        yield expected, rates / np.exp(draw.values["effects"][draw.labels].mean())


def test_predictions_follow_from_the_draws(thinned, city, train):
    days = city.frame[500:508].copy()
    days.loc[500, city.exposures] = city.means[1:].mean(axis=0)  # between two clusters
    days.loc[501, "pm10"] = days.loc[502, ["number", "pm25"]] = np.nan
    days.loc[503, city.exposures] = np.nan
    expected, ratios = np.mean([*by_hand(thinned, train, days)], axis=0)
    np.testing.assert_allclose(thinned.predict(days), expected, rtol=1e-6)
    np.testing.assert_allclose(thinned.predict_interval(days).expected, expected, rtol=1e-6)
    np.testing.assert_allclose(thinned.predict_rate_ratio(days), ratios, rtol=1e-6)
    shares = np.bincount(thinned.labels_) / 500
    np.testing.assert_allclose(thinned.predict_membership(days)[3], shares)


def test_scenarios_follow_from_the_draws(thinned, city, train):
    baseline = train[city.labels[:500] == 2][:6].copy()
    scenario = train[city.labels[:500] == 0][:6][city.exposures]
    baseline.iloc[1, baseline.columns.get_loc("temperature")] = np.nan
    changed = baseline.assign(**scenario.set_axis(baseline.index))
    before, after = (
        np.array([expected.sum() for expected, _ in by_hand(thinned, train, arm.dropna())])
        for arm in (baseline, changed)
    )
    table = thinned.compare_scenarios(baseline, scenario, confidence_level=0.8)
    limits = np.quantile([100 * (after / before - 1), before - after], [0.5, 0.1, 0.9], axis=1)
    np.testing.assert_allclose(table[["estimate", "lower", "upper"]], limits.T, rtol=1e-6)
    assert table.estimate["percent change"] == pytest.approx(100 * (0.9 / 1.3 - 1), abs=3)
    assert table.iloc[0][["probability_of_a_fall", "days", "days_outside"]].tolist() == [1, 5, 0]


def test_a_scenario_may_fix_some_exposures(thinned, city, train):
    days = train[city.labels[:500] == 1]
    fixed = {"pm10": days.pm10.median()}
    pd.testing.assert_frame_equal(
        thinned.compare_scenarios(days, fixed),
        thinned.compare_scenarios(days, days.assign(**fixed)),
    )


def test_the_residuals_are_what_the_clusters_and_the_adjustment_leave(model, train):
    design = np.column_stack([np.eye(3)[model.labels_], train.temperature, train.temperature**2])
    glm = sm.GLM(train.deaths, design, sm.families.Poisson(), exposure=train.population).fit()
    expected = sm.tsa.acf(glm.resid_pearson, adjusted=True, nlags=5)[1:]
    np.testing.assert_allclose(model.residual_autocorrelation(5).autocorrelation, expected, 1e-5)


def test_the_forest_draws_the_summary(model):
    drawn = model.plot_forest(reference=1).points_[""].get_xdata()
    np.testing.assert_allclose(drawn, model.summary(reference=1).rate_ratio)


def test_a_scenario_that_cannot_be_judged(thinned, train):
    with pytest.warns(ExtrapolationWarning, match=r"500 of the scenario's 500 .*\(in 'pm10'\)"):
        thinned.compare_scenarios(train, train.assign(pm10=train.pm10 / 10))
    with pytest.raises(SkepiError, match="500 rows but the scenario has 499"):
        thinned.compare_scenarios(train, train[1:])


def test_a_new_cluster_is_likely_only_far_from_those_seen(model, city):
    days = city.frame[500:503].copy()
    days.loc[501, city.exposures] = np.nan
    days.loc[502, "pm10"] *= 2.5
    usual, blank, far = model.predict_interval(days).new_cluster
    concentration = model.posterior_["concentration"]
    assert blank == pytest.approx(np.mean(concentration / (concentration + 500)))
    assert usual < 0.001
    assert far > 0.9


@pytest.mark.parametrize("df", [2.1, 6])
def test_the_density_of_a_new_cluster_is_that_of_the_prior(model, df):
    posterior = model._run.posterior
    prior = replace(posterior.model.exposure_prior, df=df, mean_sd=np.full(3, 2.0))
    posterior = replace(posterior, model=replace(posterior.model, exposure_prior=prior))
    row = np.array([[np.nan, posterior.model.scale.centre[1], np.nan]])
    # One variance of an inverse Wishart is an inverse gamma.
    variance = stats.invgamma((df - 2) / 2, scale=prior.scatter[1, 1] / 2)
    variances = variance.ppf(np.linspace(0, 1, 2002)[1:-1])
    known = stats.norm.pdf(0, prior.mean[1], np.sqrt(variances + 4)).mean()
    found = np.exp(NewDays(posterior, row)._prior_log_density().item())
    assert found == pytest.approx(known, abs=0.005)


def test_intervals_cover_new_counts(model, city):
    days = city.frame[500:]
    table = model.predict_interval(days, confidence_level=0.8)
    assert (table.expected / city.expected[500:]).mean() == pytest.approx(1, abs=0.015)
    assert 0.77 < days.deaths.between(table.lower, table.upper).mean() < 0.86
    pd.testing.assert_frame_equal(table, model.predict_interval(days, confidence_level=0.8))


def glm(days, ratios):
    design = days.temperature.to_numpy()[:, None] ** [0, 1, 2]
    offset = np.log(days.population * ratios)
    return sm.GLM(days.deaths, design, sm.families.Poisson(), offset=offset).fit()


def test_held_out_days_are_covered_though_their_level_has_changed(model, city):
    days = city.frame[500:].assign(population=lambda days: 3 * days.population)
    table = model.check_held_out(days, days.deaths, confidence_level=0.8)
    assert 0.77 < table.inside.mean() < 0.86
    np.testing.assert_array_equal(table.observed, days.deaths)


def test_a_held_out_day_does_not_help_to_predict_itself(model, city):
    days = city.frame[500:520].copy()
    days.loc[500, "deaths"] += 40
    ratios = model.predict_rate_ratio(days)
    rate = np.exp(glm(days[1:], ratios[1:]).params @ days.temperature[500] ** np.arange(3))
    without = rate * days.population[500] * ratios[0]
    assert glm(days, ratios).fittedvalues[500] > 1.04 * without
    assert model.check_held_out(days, days.deaths).expected[500] == pytest.approx(without, rel=0.01)


def test_score_is_the_share_of_deviance_removed(model, city):
    days = city.frame[500:]
    share = 1 - glm(days, model.predict_rate_ratio(days)).deviance / glm(days, 1).deviance
    assert model.score(days, days.deaths) == pytest.approx(share)
    assert share > 0.3


def test_one_cluster_gives_one_and_its_ratio_is_not_judged():
    city = make_profiles(300, n_exposures=3, rate_ratios=[1], random_state=0)
    model = ProfileRegressionDP(city.exposures, **SHORT).fit(city.frame, city.frame.deaths)
    row = model.summary().squeeze()
    assert row[["days", "lower", "upper", "probability_above_1"]].tolist() == [300, 1, 1, 0]
    assert np.isnan(model.diagnostics().r_hat["cluster_rate_ratio", 0])


def test_case_crossover_strata_absorb_their_own_levels(city, train):
    adjust = Adjustment(
        "temperature", strata="year(date):month(date):weekday(date)", offset="log(population)"
    )
    shift = np.where(train.date.dt.month % 2, 3, 1)
    expected = city.expected[:500] * shift
    rng = np.random.default_rng(0)
    deaths = rng.poisson(expected * np.exp(rng.normal(-0.005, 0.1, 500)))
    model = ProfileRegressionDP(city.exposures, adjust=adjust, **SHORT | {"n_draws": 1000})
    model.fit(train, deaths)
    ratios = model.summary(reference=1).rate_ratio
    np.testing.assert_allclose(ratios, [0.9, 1, 1.3], rtol=0.04)
    relative = (model.predict(train) / expected).groupby([shift, train.population]).mean()
    np.testing.assert_allclose(relative, 1, atol=0.03)


@pytest.fixture
def workers():
    """Allowed two threads each, as on a large machine. The tests share them."""
    with parallel_config("loky", inner_max_num_threads=2):
        yield


def test_workers_keep_to_one_thread_so_that_they_round_alike(workers):
    class Threads:
        def step(self):
            return max(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")

    assert run_chains([Threads(), Threads()], 100, n_jobs=2)[1] == [[1] * 100] * 2


def test_resuming_in_workers_equals_one_longer_run_without(model, city, train, workers):
    resumed = ProfileRegressionDP(city.exposures, adjust=ADJUST, **SHORT | {"n_draws": 20})
    with pytest.warns(ConvergenceWarning, match=r"not converged.*resume\(\)"):
        resumed.fit(train, train.deaths)
    labels, afresh = resumed.labels_, deepcopy(resumed)
    resumed.set_params(n_jobs=2).resume(380)
    np.testing.assert_array_equal(resumed.labels_, labels)
    for name in ["confounder_coef", "sigma", "concentration", "n_clusters"]:
        np.testing.assert_array_equal(resumed.posterior_[name], model.posterior_[name])
    np.testing.assert_allclose(resumed.predict(train), model.predict(train))
    np.testing.assert_allclose(resumed.summary().lower, model.summary().lower, rtol=0.005)

    afresh.resume(380, discard=True)
    np.testing.assert_array_equal(afresh.posterior_["sigma"], model.posterior_["sigma"][:, 20:])


def test_sensitivity_refits_under_each_prior_and_start(city, train):
    priors = Priors(concentration=1.0)
    model = ProfileRegressionDP(city.exposures, priors=priors, **SHORT | {"n_draws": 10})
    with pytest.warns(ConvergenceWarning):
        model.fit(train[:150])
    table = model.sensitivity(concentrations=[500.0])
    assert list(table.index) == ["main", "concentration 500.0", "start with 1", "start with 30"]
    assert table.mean_n_clusters.iloc[1] > 2 * table.mean_n_clusters.iloc[[0, 2, 3]].max()
    assert (table.agreement.iloc[[0, 2, 3]] > 0.9).all()
