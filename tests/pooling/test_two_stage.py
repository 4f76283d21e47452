"""Two-stage analyses, against mixmeta's figures and against the groups' own models."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, ndtri
from sklearn.base import clone
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline

from skepi import Adjustment, DayTypeTree, LogicHeatRegressor, SkepiError
from skepi.exceptions import DataWarning
from skepi.glm import AdjustedLinearRegressor, AdjustedLogisticRegressor, AdjustedPoissonRegressor
from skepi.pooling import TwoStage
from skepi.preprocessing import Lags

Z = ndtri(0.975)
SLOPE = AdjustedPoissonRegressor("no2", adjust=Adjustment("distributed_lag(temp, 2)"))


def logs(table):
    """Log ratios and their conventional errors."""
    return np.log([table.rate_ratio, table.naive_upper / table.rate_ratio]) / [[1], [Z]]


def pooled(estimator, days, y="deaths", **params):
    return TwoStage(estimator, "city", **params).fit(days, days[y])


@pytest.fixture(scope="module")
def r_lags(shared):
    return json.loads((shared / "reference" / "r_lags_and_pooling.json").read_text())


@pytest.fixture(scope="module")
def days():
    """Four cities on the same dates. In each, risk is least 2 degrees above its mean."""
    rng, dates = np.random.default_rng(0), pd.date_range("2001", "2003-12-31")
    days = pd.MultiIndex.from_product([[*"abcd"], dates], names=["city", "date"]).to_frame(False)
    anomaly, days["no2"] = rng.normal(0, 6, len(days)), rng.gamma(5, 4, len(days))
    risk = ((anomaly - 2) / 25) ** 2 + days.no2 / 300
    return days.assign(
        temp=anomaly + days.city.map({"a": 10, "b": 13, "c": 17, "d": 20}),
        deaths=rng.poisson(2000 * np.exp(risk)),
        ill=rng.binomial(1, expit(5 * risk - 1)),
        pulse=rng.normal(60 + 20 * risk),
    )


@pytest.fixture(scope="module")
def fitted(days):
    return pooled(SLOPE, days)


def test_korea_matches_gnm_and_mixmeta(real_data, r_lags):
    days, r = real_data("korea_cities").query("ccode != 26"), r_lags["korea_no2_two_stage"]
    strata = "year(date):month(date):weekday(date)"
    adjust = Adjustment("distributed_lag(meantemp, 21)", strata=strata)
    model = TwoStage(AdjustedPoissonRegressor("meanno2", adjust=adjust), "ccode")
    own = model.fit(days, days.nonacc).group_ratios(per=10)
    assert (model.groups_, own.days.tolist()) == (r["ccode"], r["rows"])
    np.testing.assert_allclose(logs(own), [r["coef"], r["se"]], rtol=1e-5)
    np.testing.assert_allclose(logs(model.summary(per=10)), [[r["pooled"]], [r["pooled_se"]]], 1e-5)


def test_ten_regions_match_dlnm_and_mixmeta(real_data, r_lags):
    days = real_data("england_wales").query("'1993' < date < '2007'")
    adjust, r = Adjustment("weekday(date) + ns(date, 112)"), r_lags["england_wales_two_stage"]
    first = AdjustedPoissonRegressor("distributed_lag(temp, 21)", adjust=adjust)
    model, regions = TwoStage(first, "region").fit(days, days.death), pd.DataFrame(r["regions"])
    assert model.minimum_risk().percentile[:-1].tolist() == regions.minimum_percentile.tolist()
    ratios, fractions = model.group_ratios().shrunken, model.attributable().fraction
    for found, expected in [
        (model.coef_["temp"], r["coef"]),
        (np.sqrt(np.diag(model.naive_covariance_["temp"])), r["se"]),
        (model.heterogeneity().naive_statistic, r["Q"]),
        (ratios["temp, 1st percentile"], regions.ratio_at_p1),
        (ratios["temp, 99th percentile"], regions.ratio_at_p99),
        (fractions[:, "cold"][:-1], regions.cold_fraction),
        (fractions[:, "heat"][:-1], regions.heat_fraction),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-3)


@pytest.fixture(scope="module")
def towns():
    """Nine regressions with given slopes, whose variances are ``0.15**2 / (n - 1)``."""
    slopes = [0.31, 0.12, 0.55, 0.48, 0.05, 0.71, 0.36, 0.22, 0.64]
    sizes, latitudes = [4, 6, 5, 8, 4, 7, 9, 5, 6], [35, 41, 33, 38, 45, 30, 36, 47, 39]
    x, noise = np.tile([1, 1, -1, -1], 5), np.tile([1, -1, 1, -1], 5) * np.sqrt(18)
    return pd.concat(
        pd.DataFrame({"x": x, "y": b * x + noise * 0.15 / np.sqrt(n - 1)}).assign(
            city=k, latitude=latitude, coast=coast
        )
        for k, (b, n, latitude, coast) in enumerate(
            zip(slopes, sizes, latitudes, "abcabcbaa", strict=True)
        )
    )


@pytest.mark.parametrize(
    ("moderator", "effects", "errors", "between", "q", "first_blup"),
    [
        ("latitude", [-0.03116534], [0.01060522], 0.02178866, 39.372284, 0.35495466),
        ("coast", [-0.2330149, 0.2149026], [0.1290087, 0.1459448], 0.0235873, 35.98571, 0.3359953),
    ],
)
def test_moderators_match_mixmeta(towns, moderator, effects, errors, between, q, first_blup):
    model = pooled(AdjustedLinearRegressor("x"), towns, "y", moderators=moderator)
    table = model.moderator_effects()
    np.testing.assert_allclose(table.difference, effects, rtol=1e-5)
    np.testing.assert_allclose((table.naive_upper - table.difference) / Z, errors, rtol=1e-5)
    assert model.between_covariance_["x"].item() == pytest.approx(between, rel=1e-5)
    assert model.heterogeneity().statistic.iloc[0] == pytest.approx(q)
    assert model.group_ratios().shrunken.iloc[0] == pytest.approx(first_blup, rel=1e-5)


@pytest.mark.parametrize(
    ("estimator", "y", "measure"),
    [
        (SLOPE, "deaths", "rate_ratio"),
        (AdjustedLogisticRegressor("no2"), "ill", "odds_ratio"),
        (AdjustedLinearRegressor("no2"), "pulse", "difference"),
        (
            make_pipeline(Lags("no2"), AdjustedPoissonRegressor("no2_lag1")),
            "deaths",
            "rate_ratio",
        ),
    ],
)
def test_each_group_has_its_own_model(days, estimator, y, measure):
    model = pooled(estimator, days, y)
    own = [clone(estimator).fit(rows, rows[y]) for _, rows in days.groupby("city")]
    expected = pd.concat([(m[-1] if hasattr(m, "steps") else m).summary() for m in own])
    columns = [measure, "lower", "upper"]
    np.testing.assert_allclose(model.group_ratios()[columns], expected[columns], rtol=1e-6)
    assert expected[measure].min() < model.summary()[measure].item() < expected[measure].max()
    np.testing.assert_allclose(model.predict(days)[:1095], own[0].predict(days[:1095]))


def test_a_fixed_heat_rule_is_pooled(days):
    rule = LogicHeatRegressor("temp", rule="lag0", temperature=None, quantiles=[0.9], date="date")
    rule = make_pipeline(Lags("temp"), rule)
    model, first = pooled(rule, days), days[days.city == "a"]
    alone = clone(rule).fit(first, first.deaths)[-1].summary()
    assert model.group_ratios().rate_ratio.iloc[0] == pytest.approx(alone.rate_ratio.iloc[-1])
    assert model.summary().lower.item() > 1
    assert model.summary().relative_to.item() == "the other days modelled"
    with pytest.raises(SkepiError, match="no per="):
        model.summary(per=10)
    assert model.attributable().fraction["all"].item() > 0


@pytest.mark.parametrize("term", ["ns(temp, 4)", "poly(temp, 2)", "distributed_lag(temp, 2)"])
def test_a_pooled_curve_is_the_true_one_however_long_each_series(days, term):
    days = days[(days.city < "c") | (days.date < "2002")]
    model, at = pooled(AdjustedPoissonRegressor([term, "no2"]), days), np.array([5, 10, 25])
    found = np.log(model.exposure_response(at, 17).rate_ratio)
    np.testing.assert_allclose(found, ((at - 17) / 25) ** 2, atol=0.02)
    own = np.log(model.exposure_response(at - 5, 12, group="a").rate_ratio)
    np.testing.assert_allclose(own, ((at - 17) / 25) ** 2, atol=0.02)
    np.testing.assert_allclose(model.minimum_risk().value, [12, 15, 19, 22, 17], atol=1)
    counts = model.attributable()["count"]
    np.testing.assert_allclose(counts["all"], counts.drop("all").unstack().sum())


@pytest.mark.parametrize("options", ["", ", shape='above', knots=18", ", shape='line'"])
def test_pooled_lags_add_up_to_about_the_pooled_curve(days, options):
    rng, hot = np.random.default_rng(1), (days.temp - 18).clip(0)
    days = days.assign(deaths=rng.poisson(500 * np.exp(hot / 50 + hot.shift(fill_value=0) / 100)))
    model = pooled(AdjustedPoissonRegressor(f"distributed_lag(temp, 2{options})"), days)
    for group in (None, "c"):
        by_lag, summed = (
            np.log(method(24, 12, group=group).rate_ratio).sum()
            for method in (model.lag_response, model.exposure_response)
        )
        assert by_lag == pytest.approx(summed, rel=0.03)


def test_moderated_curves_have_every_table(days):
    first = AdjustedPoissonRegressor(["distributed_lag(temp, 2)", "no2"])
    model, plain = pooled(first, days, moderators="temp"), pooled(first, days)
    assert model.moderators_.temp.tolist() == pytest.approx(days.groupby("city").temp.mean())
    assert model.heterogeneity().df.tolist() == [8, 4, 2, 1]
    assert len(model.moderator_effects()) == len(model.summary()) == 3
    np.testing.assert_allclose(model.summary().rate_ratio, plain.summary().rate_ratio, rtol=0.01)


def test_order_container_workers_and_pickling_change_nothing(days, fitted):
    polars = pl.DataFrame({name: days[name].tolist() for name in days})
    for model in (
        pooled(SLOPE, days.sample(frac=1, random_state=0)),
        pooled(SLOPE, days.set_index("date")),
        pooled(SLOPE, polars),
        pooled(SLOPE, days, n_jobs=2),
        pickle.loads(pickle.dumps(fitted)),
    ):
        pd.testing.assert_frame_equal(model.summary(), fitted.summary(), rtol=1e-9)


def test_fit_params_are_split_by_group(days):
    adjust = Adjustment("temp", strata="year(date):month(date)", offset="log(pulse)")
    params = adjust.fit(days).matrices(days)
    expected = pooled(AdjustedPoissonRegressor("no2", adjust=adjust), days)
    found = TwoStage(AdjustedPoissonRegressor("no2"), "city").fit(days, days.deaths, **params)
    pd.testing.assert_frame_equal(found.summary(), expected.summary())
    np.testing.assert_allclose(found.predict(days, **params), expected.predict(days))


def test_two_subgroups_that_share_their_noise_are_not_twice_the_evidence(days):
    young = days[days.city == "a"]
    old = young.assign(city="b", deaths=young.deaths + young.index % 2)
    model = pooled(SLOPE, pd.concat([young, old]))
    both, alone = model.summary().iloc[0], model.group_ratios().iloc[0]
    assert both.rate_ratio == pytest.approx(alone.rate_ratio, abs=1e-4)
    assert both.upper - both.lower > 0.99 * (alone.upper - alone.lower)
    assert both.naive_upper < alone.naive_upper
    assert np.isnan(both.prediction_lower)


def test_a_group_that_cannot_be_fitted_is_named_and_costs_nothing(days, fitted):
    more = pd.concat([days, days[:400].assign(city="e", no2=np.nan)], ignore_index=True)
    with pytest.warns(DataWarning, match=r"Group 'e' is left out, with its 400 rows.*no2"):
        model = pooled(SLOPE, more)
    assert (model.groups_, [*model.dropped_groups_]) == ([*"abcd"], ["e"])
    assert model.dropped_rows_["in a group left out"] == 400
    pd.testing.assert_frame_equal(model.summary(), fitted.summary())
    np.testing.assert_allclose(model.predict(more), [*fitted.predict(days), *[np.nan] * 400])


def test_a_group_with_nothing_to_score_is_passed_over(days, fitted):
    gappy, rest = days.assign(no2=days.no2.mask(days.city == "a")), days[days.city != "a"]
    with pytest.warns(DataWarning, match="Group 'a' is left out"):
        assert fitted.score(gappy, gappy.deaths) == pytest.approx(fitted.score(rest, rest.deaths))


def test_new_parameters_wait_for_the_next_fit(days):
    model = pooled(clone(SLOPE), days)
    before = model.predict(days)
    model.set_params(estimator__exposures="pulse")
    np.testing.assert_array_equal(model.predict(days), before)


def test_a_search_by_year_scores_each_group_on_the_year_cut_out(days):
    grid, years = {"estimator__exposures": ["no2", "ns(no2, 3)"]}, days.date.dt.year
    search = GridSearchCV(TwoStage(SLOPE, "city"), grid, cv=LeaveOneGroupOut())
    search.fit(days, days.deaths, groups=years)
    by_hand = [
        clone(SLOPE).fit(train, train.deaths).score(test, test.deaths)
        for city in "abcd"
        for train in [days[(days.city == city) & (years != 2002)]]
        for test in [days[(days.city == city) & (years == 2002)]]
    ]
    assert search.cv_results_["split1_test_score"][0] == pytest.approx(np.mean(by_hand))


def test_a_search_cannot_choose_the_adjustment(days):
    grid = {"estimator__adjust": [Adjustment("temp"), Adjustment("pulse")]}
    with pytest.raises(UserWarning, match="cannot choose among adjustments"):
        GridSearchCV(TwoStage(SLOPE, "city"), grid, cv=[(np.arange(4380),) * 2]).fit(
            days, days.deaths
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d, m: pooled(PoissonRegressor(), d), "pools a regression"),
        (lambda d, m: pooled(DayTypeTree("no2"), d), "A search would find"),
        (lambda d, m: TwoStage(SLOPE, "town").fit(d, d.deaths), "town"),
        (lambda d, m: TwoStage(SLOPE, "city").fit(d, d.deaths[1:]), "rows"),
        (lambda d, m: pooled(SLOPE, d[d.city == "a"]), r"1 group\(s\)"),
        (lambda d, m: pooled(SLOPE, d.assign(city=np.nan)), "city"),
        (lambda d, m: pooled(SLOPE, d[:0]), "rows|empty"),
        (lambda d, m: pooled(SLOPE, d.drop(columns="no2")), r"No group.*no2"),
        (lambda d, m: pooled(SLOPE, d, moderators="height"), "height"),
        (lambda d, m: pooled(SLOPE, d, moderators="city"), "fewer moderators"),
        (lambda d, m: pooled(SLOPE, d.assign(k=0.1), moderators="k"), "must vary"),
        (lambda d, m: pooled(SLOPE, d.assign(k=np.nan), moderators="k"), "missing throughout"),
        (lambda d, m: pooled(SLOPE, d.assign(k=d.date.dt.day_name()), moderators="k"), "several"),
        (lambda d, m: pooled(AdjustedLinearRegressor("no2"), d).attributable(), "counts"),
        (lambda d, m: m.moderator_effects(), "no moderators"),
        (lambda d, m: m.exposure_response(group="z"), "'z'"),
        (lambda d, m: m.predict(d.assign(city="z")), "'z' was not fitted"),
        (lambda d, m: m.score(d.assign(city=np.nan), d.deaths), "city"),
        (lambda d, m: m.lag_response(), "has no lags"),
    ],
)
def test_slips_are_explained(days, fitted, call, message):
    with pytest.raises(SkepiError, match=message):
        call(days, fitted)
