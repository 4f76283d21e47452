"""What the heat search finds: harm, the right threshold, no lone spike, and one rule for groups."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold

from skepi import Adjustment, LogicHeatRegressor, SkepiError
from skepi.glm import AdjustedPoissonRegressor
from skepi.logic import Rule
from skepi.pooling import TwoStage
from skepi.preprocessing import Lags
from skepi.simulate import make_heat_days

SUMMERS = Adjustment.warm_season()
YEARS = Adjustment(strata="year(date)")


def heat(**params):
    return LogicHeatRegressor("tmax", **{"adjust": SUMMERS} | params)


def weather(seed, n_years=10, warmer=0):
    days = make_heat_days(n_years, random_state=seed).frame[["date", "tmax"]]
    return Lags("tmax", lags=range(6)).fit_transform(days.assign(tmax=days.tmax + warmer))


def above(days, quantile, lag=0):
    return (days[f"tmax_lag{lag}"] > days.tmax.quantile(quantile)).to_numpy()


def counts(ratios, seed=0, mean=300):
    return np.random.default_rng(seed).poisson(mean * ratios)


@pytest.fixture(scope="module")
def days():
    return weather(0)


@pytest.mark.parametrize("max_lag", [3, 5])
def test_the_search_is_for_harm_unless_told(days, max_lag):
    y = counts(0.8 ** above(days, 0.95, 2) * 1.1 ** above(days, 0.95))
    model = heat(quantiles=[0.95], n_leaves=1, max_lag=max_lag, temperature=None)
    assert model.fit(days, y).rule_.columns == ["tmax_lag0"]
    assert model.set_params(direction="either").fit(days, y).rule_.columns == ["tmax_lag2"]


@pytest.mark.parametrize("max_lag", [3, 5])
def test_a_harmful_rule_may_hold_on_most_days(days, max_lag):
    y = counts(1.1 ** above(days, 0.6))
    model = heat(quantiles=[0.6], n_leaves=1, max_lag=max_lag, temperature=None).fit(days, y)
    assert model.summary().days.item() > model.summary().referent_days.item()
    assert np.exp(model.coef_[0]) == pytest.approx(1.1, abs=0.02)


def test_a_low_step_on_a_slope_is_found_where_the_paper_takes_a_higher_one(days):
    slope = np.exp(0.015 * (days.tmax - days.tmax.quantile(0.8)).clip(0))
    found = {"one base": 0, "paper": 0}
    for seed in range(6):
        y = counts(slope * 1.04 ** above(days, 0.95), seed)
        for procedure in found:
            best = heat(procedure=procedure).fit(days, y).candidates_.iloc[0]
            found[procedure] += best["quantile"] == 0.95
    assert found["one base"] == 6 > found["paper"]


def test_thresholds_that_fit_alike_are_named(days):
    y, cut = counts(1.1 ** above(days, 0.95)), days.tmax.quantile(0.95)
    assert "cannot tell" in heat(thresholds=[cut, cut + 0.004]).fit(days, y).summary().note.item()
    assert "cannot tell" not in heat(thresholds=[cut, cut + 2]).fit(days, y).summary().note.item()


def test_one_spike_is_no_finding_but_many_smaller_waves_are(days):
    first = np.flatnonzero(above(days, 0.99))[10]
    spike = np.where(np.abs(days.index - first) < 2, 2.5, 1)
    lone = heat().fit(days, counts(spike)).summary().iloc[0]
    assert lone.naive_p_value < 1e-6
    assert lone.p_value > 0.05
    assert lone.lower < 1
    many = heat().fit(days, counts(spike * 1.15 ** above(days, 0.98))).summary().iloc[0]
    assert many.p_value < 0.01
    assert many.lower > 1


def test_noise_seldom_earns_a_second_condition(days):
    samples = [counts(1.08 ** above(days, 0.98), seed) for seed in range(10)]
    sizes = {
        procedure: [heat(procedure=procedure).fit(days, y).n_leaves_ for y in samples]
        for procedure in ("one base", "paper")
    }
    assert sum(size > 1 for size in sizes["one base"]) <= 2
    assert sum(sizes["one base"]) < sum(sizes["paper"])


def test_a_pooled_rule_is_against_the_other_days_as_it_says(places):
    rule = heat(rule="lag0", quantiles=[0.98])
    pooled, first = TwoStage(rule, by="place").fit(places, places.y), places[places.place == "a"]
    alone = rule.fit(first, first.y).summary().season_ratio.item()
    assert pooled.group_ratios().rate_ratio.iloc[0] == pytest.approx(alone)


def place(name, seed, warmer):
    own = weather(seed, 6, warmer)
    return own.assign(
        place=name, truth=above(own, 0.98, 1), y=counts(1.1 ** above(own, 0.98, 1), seed)
    )


@pytest.fixture(scope="module")
def places():
    return pd.concat([place("a", 1, 0), place("b", 2, -6), place("c", 3, 3)], ignore_index=True)


@pytest.fixture(scope="module")
def pooled(places):
    return heat(by="place").fit(places, places.y)


def test_one_rule_is_found_in_each_place_s_own_percentiles(places, pooled):
    assert pooled.rule_ == Rule("tmax_percentile_lag1 > 98")
    flags = pooled.is_heat_day(places)
    assert_array_equal(flags[~np.isnan(flags)], places.truth[~np.isnan(flags)])
    own = places.groupby("place").tmax.quantile(0.98)
    assert_allclose(pooled.percentiles_["tmax_lag0", 98], own)
    assert pooled.summary().lower.item() < 1.1 < pooled.summary().upper.item()
    assert pooled.is_heat_day(places[places.truth][:1]) == [1]


def test_the_pooled_fit_is_a_glm_with_each_place_s_own_terms(places):
    summer = places[places.date.dt.month.between(5, 9)]
    model = heat(by="place", adjust=YEARS, months=range(5, 10), temperature=None)
    model.fit(places, places.y)
    strata = pd.get_dummies(summer.place + summer.date.dt.year.astype(str), dtype=float)
    glm = sm.GLM(summer.y, strata.assign(rule=1.0 * summer.truth), sm.families.Poisson()).fit()
    assert model.coef_[0] == pytest.approx(glm.params["rule"])
    assert_allclose(model.predict(places)[summer.index], glm.mu, rtol=1e-6)
    for (_, name), ratio in model.group_ratios().rate_ratio.items():
        own = summer[summer.place == name]
        alone = AdjustedPoissonRegressor("truth", adjust=YEARS).fit(own, own.y)
        assert ratio == pytest.approx(np.exp(alone.coef_[0]))


def test_each_place_s_curves_are_in_its_predictions(places, pooled):
    used = places.assign(mean=pooled.predict(places)).dropna(subset="mean")
    for _, own in used.groupby("place"):
        assert own["mean"].sum() == pytest.approx(own.y.sum())
    deviance = sm.families.Poisson().deviance(used.y, used["mean"])
    assert deviance == pytest.approx(pooled.deviance_)


def test_row_order_and_one_place_s_offset_in_degrees_change_nothing(places, pooled):
    other = places.sample(frac=1, random_state=0)
    other.loc[other.place == "b", other.columns.str.startswith("tmax")] += 2.5
    again = heat(by="place").fit(other, other.y).summary().select_dtypes("number")
    assert_allclose(again, pooled.summary().select_dtypes("number"), rtol=1e-4)


def test_a_new_place_is_confirmed_in_its_own_percentiles(places, pooled):
    new = place("d", 4, -9)
    table = pooled.confirm(new, new.y)
    assert table.days.item() == new.truth[new.date.dt.month.between(5, 9)].sum()
    assert table.lower.item() > 1
    with pytest.raises(SkepiError, match="cannot confirm"):
        pooled.confirm(places, places.y)
    with pytest.raises(SkepiError, match=r"In group 'd'.*whole year"):
        pooled.is_heat_day(new[new.date.dt.month == 7])


def test_places_that_differ_are_seen_to(places, pooled):
    assert pooled.heterogeneity().p_value.item() > 0.01
    y = counts(np.where(places.place == "a", 1.3, 1.02) ** places.truth)
    assert heat(by="place").fit(places, y).heterogeneity().p_value.item() < 1e-4


@pytest.mark.parametrize("folds", ["year", "place"])
def test_grid_search(places, folds):
    groups = places.date.dt.year if folds == "year" else places.place
    search = GridSearchCV(heat(by="place"), {"quantiles": [[0.9], [0.98]]}, cv=GroupKFold(3))
    assert search.fit(places, places.y, groups=groups).best_params_ == {"quantiles": [0.98]}


def test_what_groups_cannot_do_is_named(places, pooled, days):
    for call in pooled.stability, pooled.plot_calendar:
        with pytest.raises(SkepiError, match="one place"):
            call()
    with pytest.raises(SkepiError, match="max_lag"):
        heat(by="place", max_lag=5).fit(places, places.y)
    with pytest.raises(SkepiError, match="no groups"):
        heat().fit(days, counts(np.ones(len(days)))).group_ratios()
    south = places.assign(date=places.date + pd.to_timedelta(182 * (places.place == "c"), "D"))
    with pytest.raises(SkepiError, match=r"In group 'c'.*cold season"):
        heat(by="place").fit(south, south.y)


def test_a_pattern_s_stability_is_that_of_a_search_for_harm(days):
    y = counts(0.8 ** (above(days, 0.6) & ~above(days, 0.99)) * 1.1 ** above(days, 0.99))
    model = heat(rule="lag0", quantiles=[0.6, 0.99], temperature=None).fit(days, y)
    assert model.candidates_["quantile"].tolist() == [0.99, 0.6]
    assert model.stability(20).rules.rule.tolist() == [model.rule_]


@pytest.mark.parametrize("metrics", [None, "tmax"])
def test_a_rule_in_percentiles_is_told_how_to_be_given(places, pooled, metrics):
    model = LogicHeatRegressor(metrics, adjust=SUMMERS, by="place", rule=pooled.rule_)
    with pytest.raises(SkepiError, match="rule='lag0 and lag1' with quantiles="):
        model.fit(places, places.y)
    model.set_params(metrics="tmax", rule="lag1", quantiles=[0.98])
    assert model.fit(places, places.y).rule_ == pooled.rule_


@pytest.mark.parametrize("quantile", [0.95, 0.98, 0.99])
def test_groups_curves_are_in_degrees_whatever_the_threshold(days, quantile):
    slope = np.exp(0.02 * (days.tmax.clip(upper=days.tmax.quantile(quantile)) - 25))
    expected = 300 * slope * 1.05 ** above(days, quantile)
    both = pd.concat([days.assign(place=name, y=expected) for name in "ab"], ignore_index=True)
    model = heat(by="place", rule="lag0").fit(both, both.y)
    assert model.threshold_ == 100 * quantile
    assert np.exp(model.coef_[0]) == pytest.approx(1.05)


def test_a_search_for_harm_says_when_there_is_none(days):
    y = counts(0.8 ** above(days, 0.95))
    model = heat(quantiles=[0.95], max_lag=0, temperature=None).fit(days, y)
    assert model.summary().note.item().startswith("No rule shows harm")
