"""Curved and lagged exposures, against dlnm's figures and against columns built by hand."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, ndtri

from skepi import Adjustment, DayTypeTree, SkepiError
from skepi.glm import AdjustedLinearRegressor, AdjustedLogisticRegressor, AdjustedPoissonRegressor

CURVES = [
    "ns(temp, 4)",
    "poly(temp, 3)",
    "poly(temp, 1)",
    "distributed_lag(temp, 5)",
    "distributed_lag(temp, 5, shape='above', quantiles=0.6)",
    "distributed_lag(temp, 5, shape='below', quantiles=0.4)",
]


def logs(table):
    """Log ratios and their conventional errors."""
    return np.log([table.rate_ratio, table.naive_upper / table.rate_ratio]) / [[1], [ndtri(0.975)]]


@pytest.fixture(scope="module")
def r_lags(shared):
    return json.loads((shared / "reference" / "r_lags_and_pooling.json").read_text())


@pytest.fixture(scope="module")
def series():
    """Risk is least at 17 degrees, and acts on that day and the next."""
    rng = np.random.default_rng(0)
    days = pd.DataFrame({"date": pd.date_range("2001", periods=900), "no2": rng.gamma(5, 4, 900)})
    days["temp"] = rng.normal(15, 6, 900)
    harm = ((days.temp - 17) / 25) ** 2
    risk = harm + harm.shift(fill_value=0) / 2 + days.no2 / 300
    return days.assign(
        deaths=rng.poisson(80 * np.exp(risk)),
        ill=rng.binomial(1, expit(5 * risk - 1)),
        pulse=rng.normal(60 + 20 * risk),
    )


def poisson(exposures, days, **params):
    return AdjustedPoissonRegressor(exposures, **params).fit(days, days.deaths)


def test_london_matches_dlnm(real_data, r_lags):
    days = real_data("england_wales").query("region == 'London' and '1993' < date < '2007'")
    adjust, r = Adjustment("weekday(date) + ns(date, 112)"), r_lags["london_cross_basis"]
    model = AdjustedPoissonRegressor("distributed_lag(temp, 21)", adjust=adjust)
    model.fit(days, days.death)
    assert model.summary().days.iloc[0] == r["rows"]
    assert [model.deviance_, model.dispersion_] == pytest.approx(
        [r["deviance"], r["dispersion"]], rel=1e-5
    )
    summed, by_lag = model.exposure_response(r["at"], 18), model.lag_response(25, 18)
    np.testing.assert_allclose(logs(summed), [r["log_ratio"], r["se"]], rtol=1e-5)
    np.testing.assert_allclose(logs(by_lag), [r["by_lag"], r["by_lag_se"]], rtol=1e-5)


def test_an_extra_slope_in_the_old_matches_gnm(real_data, r_lags):
    days, r = real_data("baltimore_by_age"), r_lags["baltimore_modification"]
    low, *knots, high = days.temp.quantile([0, 0.25, 0.5, 0.75, 1])  # of all rows, as in R
    curves = f"age:ns(temp, knots={knots}, boundary_knots={[low, high]})"
    adjust = Adjustment(curves, strata="age:year(date):month(date):weekday(date)")
    model = AdjustedPoissonRegressor(["pm10", "I(pm10 * (age != 'under65'))"], adjust=adjust)
    with pytest.warns(UserWarning, match="missing pm10"):
        table = model.fit(days, days.death).summary()
    assert table.days.iloc[0] == r["rows"]
    np.testing.assert_allclose(logs(table), [r["coef"], r["se"]], rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "family", "y", "measure"),
    [
        (AdjustedPoissonRegressor, sm.families.Poisson(), "deaths", "rate_ratio"),
        (AdjustedLogisticRegressor, sm.families.Binomial(), "ill", "odds_ratio"),
        (AdjustedLinearRegressor, sm.families.Gaussian(), "pulse", "difference"),
    ],
)
@pytest.mark.parametrize(
    ("term", "basis", "n_lags"),
    [
        ("poly(temp, 2)", lambda x: np.c_[x, x**2], 1),
        ("ns(temp, knots=[15], boundary_knots=[5, 25])", lambda x: natural(x), 1),
        ("distributed_lag(temp, 2, knots=15, boundary_knots=[5, 25])", lambda x: natural(x), 3),
        ("distributed_lag(temp, 2, shape='line')", lambda x: np.c_[x], 3),
        ("distributed_lag(temp, 2, shape='above', knots=18)", lambda x: np.c_[x - 18].clip(0), 3),
        ("distributed_lag(temp, 2, shape='below', knots=12)", lambda x: np.c_[12 - x].clip(0), 3),
    ],
)
def test_responses_equal_statsmodels(series, kind, family, y, measure, term, basis, n_lags):
    lags = [basis(series.temp.shift(k).to_numpy()) for k in range(n_lags)]
    oracle = sm.GLM(series[y].values, np.c_[*lags, series.no2, [1] * 900], family, missing="drop")
    oracle = oracle.fit(scale=None if y == "ill" else "X2", tol=1e-12, use_t=y == "pulse")
    step = basis(np.array([27.0])) - basis(np.array([6.0]))
    model = kind([term, "no2"]).fit(series, series[y])

    def check(table, over_lags):
        test = oracle.t_test(np.pad(np.kron(over_lags, step), [(0, 0), (0, 2)]))
        expected = np.c_[np.ravel(test.effect), test.conf_int()]
        found = table[[measure, "naive_lower", "naive_upper"]]
        np.testing.assert_allclose(found if y == "pulse" else np.log(found), expected, 1e-5, 1e-8)

    check(model.exposure_response(27, 6), np.ones((1, n_lags)))
    check(model.contrast({"temp": 27}, {"temp": 6}), np.ones((1, n_lags)))
    if n_lags > 1:
        check(model.lag_response(27, 6), np.eye(n_lags))
    slope = model.summary(per={"no2": 10}).loc["no2", measure]
    assert (slope if y == "pulse" else np.log(slope)) == pytest.approx(10 * oracle.params[-2])


def natural(x):
    """The truncated powers of a natural spline with knots at 5, 15 and 25."""
    cubes = (x[:, None] - [5, 15, 25]).clip(0) ** 3
    return np.c_[x, cubes @ [1, -2, 1] / 1000]


@pytest.mark.parametrize("term", CURVES)
def test_units_and_row_order_change_nothing(series, term):
    other = series.assign(temp=series.temp * 1.8 + 32).sample(frac=1, random_state=0)
    celsius, fahrenheit = poisson(term, series), poisson(term, other)
    for method in ("summary", "exposure_response", "attributable"):
        per = {"per": "iqr"} if method == "summary" else {}
        a, b = (getattr(m, method)(**per).select_dtypes("number") for m in (celsius, fahrenheit))
        b = b.assign(per=b.per / 1.8) if "per" in b else b
        b = b.assign(**{k: (b[k] - 32) / 1.8 for k in ("value", "reference") if k in b})
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-7, err_msg=method)
    np.testing.assert_allclose(
        celsius.predict_rate_ratio(series), fahrenheit.predict_rate_ratio(other.sort_index())
    )


@pytest.mark.parametrize("term", [term for term in CURVES if "shape" not in term])
def test_a_curve_is_relative_to_its_lowest_point_and_says_so(series, term):
    model = poisson(term, series)
    least, at = model.minimum_risk().iloc[0], np.percentile(series.temp, range(1, 100))
    assert least.value == pytest.approx(np.percentile(series.temp, least.percentile))
    curve, fixed = model.exposure_response(at), model.exposure_response(at, least.value)
    assert curve.rate_ratio.min() == pytest.approx(1)
    assert (curve.upper >= fixed.upper).all()
    assert curve[["lower", "upper"]].notna().all(axis=None)
    for table in (curve, model.summary(), model.attributable()):
        assert set(table.relative_to) == {f"temp = {least.value:.4g}"}


@pytest.mark.parametrize("term", ["poly(temp, 2)", "ns(temp, 4)"])
def test_the_true_minimum_is_found(series, term):
    least = poisson(term, series).minimum_risk().loc["temp"]
    assert 14 < least.lower <= 17 <= least.upper < 20
    assert least.lower < least.upper


def test_a_basis_that_holds_a_constant_still_gives_its_curve(series):
    with pytest.warns(UserWarning, match="cannot be estimated"):  # its coefficients cannot
        whole = poisson("cr(temp, df=5)", series).minimum_risk().iloc[0]
    assert 14 < whole.lower < 17 < whole.upper < 20


def test_cold_and_heat_look_forward(series):
    model = poisson(["distributed_lag(temp, 5)", "no2"], series)
    table = model.attributable(baseline={"temp": 17, "no2": 10})
    ahead = series.deaths.rolling(6).mean().shift(-5)
    shares = 1 - 1 / model.exposure_response(series.temp, 17).rate_ratio.to_numpy()
    due = (shares * ahead / ahead.sum()).groupby(series.temp > 17).sum().tolist()
    np.testing.assert_allclose(table.fraction["temp"], [*due, sum(due)])
    np.testing.assert_allclose(table["count"]["temp"], table.fraction["temp"] * series.deaths.sum())
    by_line = series.deaths * (1 - np.exp(-model.coef_[-1] * (series.no2 - 10)))
    assert table["count"]["no2", "total"] == pytest.approx(by_line[5:].sum())
    assert (table.count_lower < table["count"]).all()
    assert (table.count_upper > table["count"]).all()


@pytest.mark.parametrize(("term", "n_lags"), [("ns(temp, 3)", 1), ("distributed_lag(temp, 2)", 3)])
def test_attributable_events_are_weighted(series, term, n_lags):
    weights = np.where(series.temp > 15, 5, 1)
    model = AdjustedPoissonRegressor(term).fit(series, series.deaths, sample_weight=weights)
    ahead = (series.deaths * weights).rolling(n_lags).mean().shift(1 - n_lags)
    shares = 1 - 1 / model.exposure_response(series.temp, 17).rate_ratio.to_numpy()
    found = model.attributable(baseline=17).fraction["temp", "total"]
    assert found == pytest.approx((shares * ahead).sum() / ahead.sum())


def test_a_season_shorter_than_the_lag_has_no_days_to_look_forward_to(series):
    adjust = Adjustment("weekday(date)", strata="season_year(date, (7,))")
    model = poisson("distributed_lag(temp, 35, shape='line', lag_knots=0)", series, adjust=adjust)
    with pytest.raises(SkepiError, match="35 days"):
        model.attributable()


def test_a_line_has_no_point_of_least_risk(series):
    with pytest.raises(SkepiError, match=r"is a line.*ns\(no2"):
        poisson("no2", series).minimum_risk()


def test_names(series):
    model = poisson(["ns(temp, 3)", "no2"], series)
    assert model.exposures_ == ["ns(temp, 3)", "no2"]
    assert list(model.feature_names_in_) == list(series)
    assert model.coef_.shape == (4,)
    assert list(model.summary().index) == ["temp, 1st percentile", "temp, 99th percentile", "no2"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: poisson("ns(temp, 3)", d).lag_response(), "has no lags"),
        (lambda d: poisson("ns(temp, 3)", d).exposure_response([]), "one or more"),
        (lambda d: poisson("ns(temp, 3)", d).exposure_response(np.nan), "at"),
        (lambda d: poisson("ns(temp, 3)", d).exposure_response(1, "mean"), "reference"),
        (lambda d: poisson("ns(temp, 3)", d).minimum_risk(exposure="no2"), "no2"),
        (lambda d: poisson(["ns(temp, 3)", "ns(no2, 3)"], d).minimum_risk(), "exposure="),
        (lambda d: poisson(["ns(temp, 3)", "temp"], d), "twice"),
        (lambda d: poisson("ns(temp * no2, 3)", d), "one number"),
        (lambda d: poisson("ns(tmp, 3)", d), "tmp"),
        (lambda d: poisson("ns(temp, 3) + ns(no2, 3)", d), "list"),
        (lambda d: poisson("distributed_lag(deaths, 3)", d), "equal to y"),
        (lambda d: DayTypeTree("ns(temp, 3)").fit(d, d.deaths), "Only the regressions"),
    ],
)
def test_slips_are_explained(series, call, message):
    with pytest.raises(SkepiError, match=message):
        call(series)


def test_a_curve_that_the_adjustment_absorbs_has_no_lowest_point(series):
    with pytest.warns(UserWarning, match="temp"):
        model = poisson("ns(temp, 3)", series, adjust=Adjustment("ns(temp, 3)"))
    assert model.summary().rate_ratio.isna().all()
    with pytest.raises(SkepiError, match="cannot be estimated"):
        model.minimum_risk()


@pytest.mark.parametrize(("side", "sign"), [("above", 1), ("below", -1)])
def test_a_threshold_is_summarised_by_its_slope_however_far_out_it_lies(side, sign):
    rng = np.random.default_rng(0)
    days = pd.DataFrame({"date": pd.date_range("2000", periods=4000), "x": rng.normal(size=4000)})
    beyond = (sign * days.x - 2.5).clip(0)
    y = rng.poisson(100 * np.exp(0.3 * beyond))
    term = f"distributed_lag(x, 1, shape='{side}', knots={2.5 * sign})"
    model = AdjustedPoissonRegressor(term).fit(days, y)
    row = model.summary().loc["x"]
    by_hand = AdjustedPoissonRegressor().fit(np.column_stack([beyond, beyond.shift()]), y)
    assert row.rate_ratio == pytest.approx(np.exp(by_hand.coef_.sum()))
    assert row.relative_to == f"1 unit {'less' if sign > 0 else 'more'}, {side} {2.5 * sign}"
    assert set(model.exposure_response().reference) == {2.5 * sign}
