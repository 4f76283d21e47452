import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skepi.data.frame import ModelFrame
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.exceptions import ExtrapolationWarning, SkepiError
from skepi.formula import Adjustment


def columns(formula, frame, new=None):
    return Adjustment(formula).fit(frame).matrices(frame if new is None else new)["confounders"]


def refit(formula, train, test):
    design = Adjustment(formula).fit(train).design_
    frame = ModelFrame.read(design.variables, {"X": Table(test)}).complete()
    return design.fit(Study.of_rows(frame))[1].dense_confounders


def rank(*blocks):
    matrix = np.column_stack([np.ones(len(blocks[0])), *blocks]).astype(float)
    norms = np.linalg.norm(matrix, axis=0)
    return np.linalg.matrix_rank(matrix[:, norms > 0] / norms[norms > 0], tol=1e-9)


def same_span(a, b):
    return rank(a) == rank(b) == rank(a, b)


def test_ns_equals_r(r_results):
    r = r_results["natural_spline"]
    train, new = pd.DataFrame({"x": r["x"]}), pd.DataFrame({"x": r["new_x"]})
    assert_allclose(columns("ns(x, 3)", train), r["basis"], atol=1e-10)
    assert_allclose(columns("ns(x, df=3)", train, new), r["new_basis"], atol=1e-10)


def test_case_crossover_strata_give_the_conditional_poisson_fit_of_r(real_data, r_results):
    london, r = real_data("london_2002_2006"), r_results["london_conditional_poisson"]
    adjust = Adjustment("I(ozone / 10) + temperature", strata=Adjustment.case_crossover().strata)
    params = adjust.fit(london).matrices(london)
    y, risk = london.numdeaths, pd.Series(np.exp(params["confounders"] @ r["coef"]))
    totals = pd.DataFrame({"y": y, "risk": risk}).groupby(params["strata"]).transform("sum")
    deviance = 2 * (y * np.log(y * totals.risk / (risk * totals.y))).sum()
    assert deviance == pytest.approx(r["deviance"], rel=1e-8)
    assert len(london) - len(set(params["strata"])) - 2 == r["df_residual"]


def test_date_terms_equal_those_of_pandas():
    date = pd.Series(pd.date_range("1899-12-01", "2001-03-01", freq="5D")).sample(
        frac=1, random_state=0
    )
    frame = pd.DataFrame({"date": date})
    numbers = "I(year(date) + 0) + I(month(date) + 0) + I(weekday(date) + 0) + day_of_year(date)"
    expected = [date.dt.year, date.dt.month, date.dt.day_of_week, date.dt.day_of_year]
    assert_array_equal(columns(numbers, frame), np.column_stack(expected))
    seasons = Adjustment(strata="season(date)").fit(frame).matrices(frame)["strata"]
    months = date.dt.month.groupby(seasons).agg(set).to_dict()
    assert months == {"DJF": {12, 1, 2}, "MAM": {3, 4, 5}, "JJA": {6, 7, 8}, "SON": {9, 10, 11}}


def test_holidays(days):
    def marked(formula):
        return set(days.date[columns(formula, days)[:, 0] == 1].dt.strftime("%Y-%m-%d"))

    england = marked("holiday(date, 'gb', subdiv='ENG')")
    assert {"2003-04-21", "2003-12-25", "2004-08-30"} <= england
    assert len(england) < 20
    assert marked("holiday(date, ['2003-05-05', '1990-01-01'])") == {"2003-05-05"}


@pytest.mark.parametrize(
    "formula",
    [
        "x + city",
        "x * city",
        "x:city",
        "city:C(code)",
        "city + city:C(code) + x:C(code)",
        "(x + z + city)**2 - x:z",
        "city / x",
        "0 + city",
        "poly(x, 3) * city",
        "C(city, contr.sum) + C(code, contr.poly)",
        "C(city, Treatment('Seoul')):x + x",
        "C(code, levels=[3, 1, 2])",
        "bs(x, df=5) + cr(z, df=4)",
        "cc(x, df=4) + scale(z):center(x)",
        "log(z) + I(x**2) + {x * z} + np.maximum(x, 20)",
    ],
)
def test_columns_span_those_of_formulaic(days, formula):
    assert same_span(columns(formula, days), formulaic.model_matrix(formula, days))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("month(date)", lambda d: pd.get_dummies(d.date.dt.month)),
        ("I(month(date) > 6)", lambda d: d.date.dt.month > 6),
        ("I(month(date).isin([6, 7]))", lambda d: d.date.dt.month.isin([6, 7])),
        ("poly(month(date), 2)", lambda d: np.vander(d.date.dt.month, 3)),
        ("log(month(date))", lambda d: np.log(d.date.dt.month)),
        ("C(month(date) // 4)", lambda d: pd.get_dummies(d.date.dt.month // 4)),
        ("I(date >= '2004-02-01')", lambda d: d.date >= "2004-02-01"),
        ("I(date == '2004-02-01')", lambda d: d.date == "2004-02-01"),
        ("date.isin(['2004-02-01'])", lambda d: d.date == "2004-02-01"),
        ("I(city == 'Seoul')", lambda d: d.city == "Seoul"),
        ("I(text == '2')", lambda d: d.code == 2),
        ("text.isin(['2', '3'])", lambda d: d.code > 1),
        ("I((x > 9).astype(int))", lambda d: d.x > 9),
        ("pd.cut(x, [-99, 5, 20, 99])", lambda d: np.column_stack([d.x > 5, d.x > 20])),
        ("I(month(date))", lambda d: pd.get_dummies(d.date.dt.month)),
        ("np.cos(np.pi * month(date) / 6)", lambda d: np.cos(np.pi * d.date.dt.month / 6)),
        ("np.where(x.between(5, 20), z, 0)", lambda d: d.z * ((d.x >= 5) & (d.x <= 20))),
        ("I(month(date).isin(range(6, 9)))", lambda d: d.date.dt.month.isin([6, 7, 8])),
        ("I(np.isin(code, [1, 2]) + np.isin(code, [2]))", lambda d: d.code % 3),
    ],
)
def test_columns_span_those_built_by_hand(days, formula, expected):
    days["text"] = days.code.astype(str)
    assert same_span(columns(formula, days), expected(days))


def test_the_preset_without_lags_is_the_model_built_by_hand(days):
    adjust = Adjustment.case_crossover(
        temperature="x", temperature_lag=0, dew_point="z", extra="city"
    )
    built = adjust.fit(days).matrices(days)["confounders"]
    days = days.assign(s=days.date.dt.month % 12 // 3, day=days.date.dt.day_of_year)
    knots = np.quantile(days.day, [0, 1 / 3, 2 / 3, 1]).tolist()
    by_hand = f"poly(x, 3) * C(s) + poly(z, 3) + city + cr(day, knots={knots[1:3]})"
    assert same_span(built, formulaic.model_matrix(by_hand, days))


@pytest.mark.parametrize(
    "formula",
    [
        "ns(x, 4) * city + ns(date, per_year=4)",
        "poly(x, 3) + bs(z, df=4) + cr(x, df=3) + scale(z)",
        "C(code, contr.sum) + month(date) + season(date) + category(city)",
        "I(center(x) * center(x))",
        "I(x - x.mean()) + I(z > np.quantile(z, 0.9)) + ns(x, knots=x.quantile([0.1, 0.9]))",
        "np.mean([x, z], axis=0) + I(x / max(z))",
    ],
)
@pytest.mark.parametrize("rows", [slice(0, 0), slice(5, 6), slice(400, 420)])
def test_new_rows_reuse_what_was_learned(days, formula, rows):
    assert_allclose(columns(formula, days, days[rows]), columns(formula, days)[rows], atol=1e-12)


def test_date_splines_are_splines_of_the_day_number(days):
    days["t"] = np.arange(len(days))
    assert_allclose(columns("ns(date, per_year=8)", days), columns("ns(t, 16)", days), atol=1e-9)
    assert_allclose(columns("ns(date, 16)", days), columns("ns(t, 16)", days), atol=1e-9)
    dated = columns("ns(date, knots=['2003-02-01'])", days)
    assert_allclose(dated, columns("ns(t, knots=[31])", days), atol=1e-9)


def test_a_date_spline_skips_the_breaks_between_summers(days):
    summers = days[days.date.dt.month.between(5, 10)]
    assert columns("ns(date, per_year=8)", summers).shape[1] == 8
    with pytest.raises(SkepiError, match=r"2004-01-01 is outside.*predict_rate_ratio"):
        columns("ns(date, 4)", summers, days[365:366])
    with pytest.raises(SkepiError, match="2004-01-01 is outside"):
        columns("ns(date, 4)", days[:365], days)


@pytest.mark.parametrize(
    "formula",
    [
        "ns(date, per_year=4)",
        "ns(date, 4)",
        "ns(date, knots=['2003-04-01', '2003-07-01', '2003-10-01'])",
        "ns(date, 4, boundary_knots=['2003-01-01', '2003-12-31'])",
    ],
)
def test_a_refit_keeps_the_knots_per_year(days, formula):
    later = pd.DataFrame({"date": pd.date_range("2010-01-01", "2012-12-31")})
    assert_allclose(refit(formula, days[:365], later), columns("ns(date, 12)", later))
    assert_allclose(refit(formula, days[:365], days[:365]), columns(formula, days[:365]))


def test_a_refit_learns_knots_and_levels_afresh(days):
    formula = "ns(x, 4) + poly(z, 2) + year(date) + month(date) + I(x - x.mean())"
    assert_allclose(refit(formula, days[:200], days[300:]), columns(formula, days[300:]))


@pytest.mark.parametrize("values", [[40.0], [7.0, 9.0], [0.1, 0.7, 50.3]])
@pytest.mark.parametrize(
    "term",
    ["ns(x, 4)", "poly(x, 3)", "bs(x, df=5)", "cr(x, df=4)", "cc(x, df=4)", "bs(x, knots=[9, 20])"],
)
def test_a_refit_on_few_values_spans_just_those_values(days, term, values):
    fold = days[:30].assign(x=np.resize(values, 30))
    assert same_span(refit(term, days, fold), pd.get_dummies(fold.x))


@pytest.mark.parametrize("n_rows", [1, 2, 12])
@pytest.mark.parametrize(
    "formula",
    [
        "scale(x) + poly(x, 3) * season(date) + ns(date, 8) + ns(day_of_year(date), 3)",
        "ns(x, knots=[5, 20]) + ns(x, 2, knots=[5]) + ns(x, 3, boundary_knots=[0, 25])",
        "bs(x, knots=[5, 20]) + cr(x, knots=[5, 20])",
        "C(city, Treatment('Seoul')) + C(code, contr.sum) + C(year(date), contr.poly)",
    ],
)
def test_a_refit_on_a_sliver_of_the_data_is_finite(days, formula, n_rows):
    fold = days[-n_rows:].assign(x=30.0 + np.arange(n_rows), city="Busan", code=9)
    built = refit(formula, days, fold)
    assert len(built) == n_rows
    assert np.isfinite(built).all()


@pytest.mark.parametrize("term", ["ns(x, 3)", "poly(x, 3)", "bs(x, df=4)"])
def test_a_basis_warns_only_far_outside_its_range(days, term):
    assert np.isfinite(columns(term, days, pd.DataFrame({"x": [days.x.max() + 1]}))).all()
    with pytest.warns(ExtrapolationWarning, match="300"):
        columns(term, days, pd.DataFrame({"x": [300.0]}))


def test_terms_that_take_missing_values_keep_their_rows(days):
    days["code"] = days.code.where(days.index >= 10)
    adjust = Adjustment("category(code) + code.fillna(0)").fit(days)
    built = adjust.matrices(days)["confounders"]
    assert adjust.get_feature_names_out()[2] == "category(code)[missing]"
    assert_array_equal(built[:, 2:], np.column_stack([days.code.isna(), days.code.fillna(0)]))


@pytest.mark.parametrize("formula", ["category(month(date))", "category(x > 9)", "scale(x)"])
def test_a_missing_value_never_passes_as_another(days, formula):
    days.loc[3, ["date", "x"]] = None
    assert np.flatnonzero(np.isnan(columns(formula, days)).any(axis=1)).tolist() == [3]


def test_the_faults_of_formulaic_that_are_worked_around():
    frame = pd.DataFrame({"x": [2.0, 3.0, 7.0]})
    assert list(formulaic.model_matrix("0 + x**2", frame)) == ["x"]
    squared = formulaic.model_matrix("0 + I(center(x) * center(x))", frame)
    assert squared.model_spec.get_model_matrix(frame[:1]).iloc[0, 0] != squared.iloc[0, 0]
    spline = formulaic.model_matrix("bs(x, df=3)", frame).model_spec
    with pytest.raises(formulaic.errors.FactorEvaluationError, match="bounds"):
        spline.get_model_matrix(frame + 1)
