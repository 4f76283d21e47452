"""LogicHeatRegressor on real cities, and against a GLM whose columns are built here."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline
from sklearn.model_selection import GridSearchCV, GroupKFold

import skepi
from skepi import Adjustment, LogicHeatRegressor, SkepiError
from skepi.exceptions import DataWarning
from skepi.logic import Rule
from skepi.logic.heat.sensitivity import filled
from skepi.preprocessing import Lags, apparent_temperature
from skepi.simulate import make_heat_days

LONDON = ["tmin", "tmean", "tmax"]
PAPER = {"procedure": "paper", "direction": "either"}
RULE = "tmax_lag0 > 33 and tmax_lag1 > 33"


def heat(metrics="tmax", **params):
    return LogicHeatRegressor(metrics, **{"adjust": Adjustment.warm_season()} | params)


def fit(days, metrics="tmax", **params):
    return heat(metrics, **params).fit(days, days.deaths)


def simulate(n_years=6, **params):
    known = {"metric": "tmax", "quantile": 0.95, "rate_ratio": 1.25, "random_state": 0}
    city = make_heat_days(n_years, **known | params)
    days = Lags(["tmax", "tmin"], lags=range(8), date="date").fit_transform(city.frame)
    return days.rename(columns={"visits": "deaths"}).assign(truth=city.heat_day)


@pytest.fixture(scope="module")
def days():
    return simulate()


@pytest.fixture(scope="module")
def fitted(days):
    return fit(days, ["tmin", "tmax"])


@pytest.fixture(scope="module")
def cities(real_data):
    def read(name, metrics):
        frame = real_data(name).rename(columns={"death": "deaths"}).astype({"date": "M8[s]"})
        return Lags(metrics, date="date").fit_transform(frame)

    return {"London": read("london_1993_2006", LONDON), "Chicago": read("chicago_nmmaps", "temp")}


def summer(days):
    return days[days.date.dt.month.between(5, 9)]


def spline(values, knots=None):
    knots = np.linspace(values.min(), values.max(), 4) if knots is None else knots
    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(values)[:, 1:]


def calendar_columns(days):
    elapsed = (days.date - pd.to_datetime(days.date.dt.strftime("%Y-05-01"))).dt.days
    season = sm.add_constant(spline(elapsed, [0, 31, 61, 92, 123, 152]))
    years = [season * (days.date.dt.year == y).to_numpy()[:, None] for y in {*days.date.dt.year}]
    return np.hstack([*years, np.eye(7)[days.date.dt.day_of_week, 1:]])


def own_columns(days, flags, metric="tmax", cap=33, covariate=None):
    earlier = sum(days[f"{metric}_lag{k}"] for k in (1, 2, 3)) / 3
    curves = [] if cap is None else [days[metric].clip(upper=cap), earlier.clip(upper=cap)]
    curves += [days[covariate]] if covariate else []
    return np.column_stack([flags, *map(spline, curves)]).astype(float)


def glm(days, *columns, offset=None):
    design = np.hstack([*columns, calendar_columns(days)])
    model = sm.GLM(days.deaths.to_numpy(), design, sm.families.Poisson(), offset=offset)
    return model.fit(tol=1e-11)


def stage_three(days, *args, **params):
    days = summer(days)
    return glm(days, own_columns(days, days.eval(RULE), *args, **params))


def assert_matches(table, reference):
    error = reference.bse[0] * np.sqrt(reference.pearson_chi2 / reference.df_resid)
    assert_allclose(np.log(table.rate_ratio), reference.params[0], rtol=1e-6)
    assert_allclose(np.log(table.naive_upper / table.naive_lower), 2 * 1.959964 * error, rtol=1e-5)


@pytest.mark.parametrize(
    ("city", "metrics", "peak", "ratio"),
    [("London", LONDON, "2003-08-10", 1.11), ("Chicago", "temp", "1995-07-15", 1.37)],
)
def test_real_heat_waves_are_found(cities, city, metrics, peak, ratio):
    days = cities[city]
    model = fit(days, metrics, **PAPER)
    found, worst = model.summary().iloc[0], summer(days).deaths.idxmax()
    assert found.rate_ratio == pytest.approx(ratio, abs=0.01)
    assert found.lower < found.naive_lower
    assert found.naive_p_value < found.p_value == model.search_p_value()
    assert city == "Chicago" or found.p_value < 1e-3
    assert days.date[worst] == pd.Timestamp(peak)
    assert model.is_heat_day(days)[worst] == 1
    assert_array_equal(Rule(found.name).evaluate(days), model.is_heat_day(days))
    found = fit(days, metrics).summary().iloc[0]
    assert 1 < found.lower < found.naive_lower
    assert found.p_value < (0.05 if city == "Chicago" else 1e-3)
    assert found.note.startswith("One episode, 1995-07-14" if city == "Chicago" else "Heat days")


@pytest.mark.parametrize(("city", "metric"), [("London", "tmax"), ("Chicago", "temp")])
def test_stage_three_on_real_data_matches_statsmodels(cities, city, metric):
    rule = f"{metric}_lag1 > 27 and ({metric}_lag0 > 27 or {metric}_lag2 > 27)"
    model, days = fit(cities[city], None, rule=rule), summer(cities[city])
    reference = glm(days, own_columns(days, days.eval(rule), metric, 27))
    assert_matches(model.summary(), reference)
    assert_allclose(model.predict(days), reference.mu, rtol=1e-6)
    assert model.path_ is None


def test_chicago_s_mixed_units_are_caught(cities):
    with pytest.raises(SkepiError, match="dew_point_unit"):
        apparent_temperature(cities["Chicago"].temp, dew_point=cities["Chicago"].dptp, unit="C")


def test_the_planted_rule_wins(days, fitted):
    assert_array_equal(fitted.is_heat_day(days)[1:], days.truth[1:])
    assert_array_equal(fitted.apply(days), [-1, *days.truth[1:]])
    assert fitted.n_leaves_ == 2
    assert (fitted.metric_, fitted.threshold_) == ("tmax", days.tmax.quantile(0.95))
    assert fitted.summary().days.item() == summer(days).truth.sum()
    ratios = fitted.predict_rate_ratio(days[["tmax_lag1", "tmax_lag0"]])
    assert np.isnan(ratios[0])
    assert_allclose(ratios[1:], np.where(days.truth, fitted.summary().rate_ratio.item(), 1)[1:])


def test_candidates_compare_on_one_base_capped_at_the_lowest_threshold(days):
    rows, table = summer(days), fit(days).candidates_
    cap = table.threshold.min()
    fits = [glm(rows, own_columns(rows, rule.evaluate(rows), "tmax", cap)) for rule in table.rule]
    dispersion = min(f.pearson_chi2 / f.df_resid for f in fits)
    with_one_leaf = [f.deviance / dispersion + 2 * len(f.params) for f in fits]
    assert_allclose(table.qaic, with_one_leaf + 2 * (table.n_leaves - 1))


def test_the_paper_s_candidates_compare_on_one_dispersion(days):
    rows, table = summer(days), fit(days, ["tmin", "tmax"], **PAPER).candidates_.iloc[[0, -1]]
    fits = [
        glm(rows, own_columns(rows, c.rule.evaluate(rows), c.metric, c.threshold))
        for c in table.itertuples()
    ]
    dispersion = fits[0].pearson_chi2 / fits[0].df_resid
    with_one_leaf = [f.deviance / dispersion + 2 * len(f.params) for f in fits]
    assert_allclose(table.qaic, with_one_leaf + 2 * (table.n_leaves - 1))


def test_no_effect_is_said_plainly():
    found = fit(simulate(rate_ratio=1)).summary().iloc[0]
    assert found.lower < 1 < found.upper
    assert found.note.startswith("No rule beats chance")


@pytest.mark.parametrize(
    ("temperature", "cap", "estimand"),
    [("capped", 33, "excess above"), ("uncapped", np.inf, "added"), (None, None, "no temperature")],
)
def test_temperature_options_and_covariates(days, temperature, cap, estimand):
    model = fit(days, rule=RULE, temperature=temperature, covariates={"tmax": "dew_point"})
    assert_matches(model.summary(), stage_three(days, cap=cap, covariate="dew_point"))
    assert estimand in model.summary().estimand.item()


def test_in_the_paper_a_covariate_enters_only_its_own_metric_s_models(days):
    fitted = fit(days, ["tmin", "tmax"], **PAPER)
    adjusted = fit(days, ["tmin", "tmax"], covariates={"tmin": "dew_point"}, **PAPER)
    both = adjusted.candidates_.merge(fitted.candidates_, on=["metric", "quantile"])
    assert_array_equal(both.rate_ratio_x == both.rate_ratio_y, both.metric == "tmax")


def test_curves_include_the_model_s_own(days):
    curves = fit(days, rule=RULE, covariates={"tmax": "dew_point"}).confounder_curves()
    coef = stage_three(days, covariate="dew_point").params[1:10].reshape(3, 3)
    names = ["tmax_lag0", "mean of tmax_lag1 to tmax_lag3", "dew_point"]
    assert "weekday(date)" in {*curves.variable}
    for name, weights in zip(names, coef, strict=True):
        curve = curves[curves.variable == name]
        logs = spline(np.append(curve.value, curve.relative_to.iloc[0]).astype(float)) @ weights
        assert_allclose(np.log(curve.rate_ratio), logs[:-1] - logs[-1], atol=1e-7)
    alone = fit(summer(days), rule=RULE, adjust=None).confounder_curves()
    assert alone.groupby("variable").value.max().to_dict() == dict.fromkeys(names[:2], 33)


def test_thresholds(days):
    def threshold(**params):
        return fit(days, quantiles=[0.9], n_leaves=1, **params).threshold_

    early, period = days[days.date < "1996"], ("1993-01-01", "1995-12-31")
    assert threshold() == days.tmax.quantile(0.9)
    assert threshold(quantile_of="season") == summer(days).tmax.quantile(0.9)
    assert threshold(reference_period=period) == early.tmax.quantile(0.9)
    mixed = fit(days, ["tmin", "tmax"], quantiles=[0.9], thresholds={"tmax": [32, 33]})
    assert sorted(mixed.candidates_.threshold) == [days.tmin.quantile(0.9), 32, 33]


def test_a_summer_file_cannot_give_quantiles_of_the_year(days, fitted):
    with pytest.raises(SkepiError, match=r"months \[1, 2, 3, 4, 10, 11, 12\].*'season'"):
        fit(summer(days))
    assert fit(summer(days), thresholds=fitted.threshold_).rule_ == fitted.rule_


def test_a_pattern_leaves_metric_and_threshold_to_choose(days, fitted):
    model = fit(days, ["tmin", "tmax"], rule="lag0 and lag1")
    assert model.rule_ == fitted.rule_
    for metric, rule in zip(model.candidates_.metric, model.candidates_.rule, strict=True):
        assert rule.table().loc[1].tolist() == ["Y", "Y"]
        assert rule.columns == [f"{metric}_lag0", f"{metric}_lag1"]
    lowers = [m.summary().lower.item() for m in (fitted, model, fit(days, rule=model.rule_))]
    assert lowers[0] < lowers[1] < lowers[2]  # the less is searched, the less it costs


@pytest.mark.parametrize(
    ("params", "columns"),
    [
        ({"metrics": "tmax", "max_lag": 7}, ["tmax_lag0", "tmax_lag6"]),
        ({"metrics": ["tmax", "tmin"], "combine": True}, ["tmax_lag0", "tmin_lag2"]),
    ],
)
def test_many_indicators(days, params, columns):
    truth = (days[columns] > days[[name[:4] for name in columns]].quantile(0.9).tolist()).all(
        axis=1
    )
    days = days.assign(deaths=np.random.default_rng(0).poisson(200 * 1.3**truth))
    model = fit(days, quantiles=[0.9], max_leaves=3, **params)
    assert model.rule_.columns == columns
    assert_array_equal(model.is_heat_day(days)[7:], truth[7:])
    assert 1 < model.summary().lower.item() < 1.3 < model.summary().upper.item()
    assert model.sensitivity().rule["main"] == model.stability(4).rules.rule[0] == model.rule_


def test_score_carries_over_the_rule_and_the_curves(days):
    train, test = days[days.date < "1997"], summer(days[days.date >= "1997"])
    test = test[test.filter(regex="tmax_lag[0-3]").min(axis=1) > 24]  # within the knots
    rows = pd.concat([summer(train), test])
    effect = own_columns(rows, rows.eval(RULE))[-len(test) :] @ stage_three(train).params[:7]
    share = 1 - glm(test, offset=effect).deviance / glm(test).deviance
    assert fit(train, rule=RULE).score(test, test.deaths) == pytest.approx(share, rel=1e-6)


def test_confirm_keeps_the_rule_and_makes_no_allowance(days):
    train, test = days[days.date < "1996"], days[days.date >= "1996"]
    model = fit(train, thresholds=33, n_leaves=2, temperature=None)
    assert model.rule_ == Rule(RULE)
    confirmed = model.confirm(test, test.deaths)
    assert_matches(confirmed, stage_three(test, cap=None))
    pd.testing.assert_frame_equal(confirmed, fit(test, rule=RULE, temperature=None).summary())


def test_attributable(days, fitted):
    rows, ratio = summer(days), np.exp(stage_three(days, cap=None).params[0])
    assert fitted.summary().season_ratio.item() == pytest.approx(ratio)
    count, found = rows.deaths[rows.truth].sum() * (1 - 1 / ratio), fitted.attributable().iloc[0]
    assert_allclose([found["count"], found.fraction], [count, count / rows.deaths.sum()])
    assert 0 < found.count_lower < count < found.count_upper


def test_sensitivity(days):
    planted = "tmax_lag0 <= 33 and tmax_lag1 > 33 and tmax_lag2 > 33"
    days = days.assign(deaths=np.random.default_rng(0).poisson(200 * 1.4 ** days.eval(planted)))
    table = fit(days, thresholds=33).sensitivity()
    assert table.rule["main"] == Rule(planted)
    assert table.rule["gaps filled, no NOTs"] == Rule("tmax_lag1 > 33 and tmax_lag2 > 33")
    assert_matches(table.loc["two consecutive days"], stage_three(days))
    again = fit(days, thresholds=33, temperature="uncapped").summary().iloc[0]
    again = again.drop(["note", "season_ratio", "season_lower", "season_upper", "referent_days"])
    assert table.loc["uncapped temperature", again.index].tolist() == again.tolist()


def test_gaps_are_filled_within_each_clause():
    lags = {column: [*"abcd"] for column in "abcd"}
    assert filled(Rule("a and not b and c or d and not a"), lags) == Rule("a and b and c or d")


def test_stability(days):
    found = fit(days, thresholds=33, temperature=None).stability(20)
    assert found.rules.rule[0] == Rule(RULE)
    assert found.rules.share.sum() == pytest.approx(1)
    assert found.lags.share.round().tolist() == [1, 1, 0, 0]
    without = stage_three(days[days.date.dt.year != 1995], cap=None)
    assert found.years.rate_ratio[1995] == pytest.approx(np.exp(without.params[0]))
    assert found.years.days.sum() == summer(days).eval(RULE).sum()
    assert found.note == ""
    with pytest.raises(SkepiError, match="at least four"):
        fit(days[days.date < "1996"], rule=RULE).stability()


def test_chicago_s_rule_is_unstable(cities):
    found = fit(cities["Chicago"], "temp", **PAPER).stability(40)
    assert found.years.rate_ratio.idxmin() == 1995
    assert found.rules.share.max() < 0.5
    assert found.dispersion["rule days"] > 10 * found.dispersion["other days"]


def test_a_grid_search_finds_the_size(days):
    search = GridSearchCV(heat(quantiles=[0.95]), {"n_leaves": [1, 2]}, cv=GroupKFold(3))
    search.fit(days, days.deaths, groups=days.date.dt.year)
    assert search.best_estimator_.rule_.columns == ["tmax_lag0", "tmax_lag1"]


def test_fahrenheit_gives_the_same_days(days, fitted):
    converted = days.assign(**32 + 1.8 * days.filter(regex="^tm"))
    model = fit(converted, ["tmin", "tmax"])
    assert_array_equal(model.is_heat_day(converted), fitted.is_heat_day(days))
    assert_allclose(model.candidates_.qaic, fitted.candidates_.qaic)
    assert_allclose(model.summary().lower, fitted.summary().lower)


def test_the_message_for_missing_lags_holds_a_call_that_works(days, fitted):
    scope = {"X": days[["date", "deaths", "tmin", "tmax"]], "skepi": skepi}
    with pytest.raises(SkepiError, match="X lacks 'tmin_lag1'") as error:
        fit(scope["X"], ["tmin", "tmax"])
    exec(re.search("X = .*", str(error.value))[0], scope)
    assert fit(scope["X"], ["tmin", "tmax"]).rule_ == fitted.rule_


def test_a_threshold_that_no_day_passes_is_named(days):
    with pytest.raises(SkepiError, match=r"tmax > 95 \(0 days\).*Check the units"):
        fit(days, thresholds=95)
    with pytest.warns(DataWarning, match=r"tmax > 95 \(0 days\)"):
        model = fit(days, thresholds=[33, 95])
    assert model.candidates_.days.tolist() == [model.summary().days.item(), 0]


def test_a_southern_summer_is_one_season(days, fitted):
    south = days.assign(date=days.date + pd.Timedelta(days=184))
    model = fit(south, adjust=Adjustment.warm_season(months=(11, 12, 1, 2, 3)))
    assert model.rule_ == fitted.rule_
    by_year = summer(days).truth.groupby(days.date.dt.year).sum()
    assert model.stability(2).years.days.to_dict() == by_year.to_dict()


def test_lags_do_not_reach_across_missing_days_or_seasons(days, fitted):
    kept = summer(days)[["date", "deaths", "tmax"]].drop([200, 570, 571])
    lagged = Lags("tmax", date="date").fit_transform(kept)
    model = fit(lagged, thresholds=fitted.threshold_)
    assert sum(model.dropped_rows_.values()) == 3 * (6 + 2)  # after each winter and each gap
    assert model.rule_ == fitted.rule_
    same_rows = fit(days.loc[lagged.dropna().index], thresholds=fitted.threshold_)
    pd.testing.assert_frame_equal(model.summary(), same_rows.summary())


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"metrics": None}, "name the metrics"),
        ({"metrics": "tmaxx"}, "Did you mean 'tmax'"),
        ({"metrics": ["tmax_lag0", "tmax_lag1"]}, "Name the metric, 'tmax'"),
        ({"metrics": [2, 3, 4]}, "do not follow each other.*Lags"),
        ({"thresholds": {"tmin": 20}}, "thresholds names 'tmin'"),
        ({"covariates": "dew_point"}, "dict of columns by metric"),
        ({"covariates": {"tmin": "dew_point"}}, "covariates names 'tmin'"),
        ({"rule": "lag5"}, "Raise max_lag"),
        ({"rule": "tmax_lag0"}, "a threshold"),
        ({"rule": "tmin_lag0 > 20"}, "not among the metrics' lags"),
        ({"rule": "lag0 or not lag0"}, "always True"),
        ({"reference_period": "1995"}, "a first and a last year or date"),
        ({"reference_period": ("1961-01-01", "1990-12-31")}, "no values in the reference period"),
        ({"n_leaves": 0}, "n_leaves"),
        ({"temperature": "linear"}, "temperature"),
        ({"criterion": "aic"}, "criterion"),
    ],
)
def test_parameters_that_cannot_work(days, params, cause):
    with pytest.raises(SkepiError, match=cause):
        fit(days, **params)


def test_the_score_gives_covariates_no_credit(days):
    wind = np.random.default_rng(0).normal(size=len(days))
    windy = days.assign(wind=wind, deaths=np.round(days.deaths * np.exp(0.2 * wind)))
    model = fit(windy, rule=RULE, covariates={"tmax": "wind"})
    assert model.score(windy, windy.deaths) < 0.1  # the wind alone explains over 80%
