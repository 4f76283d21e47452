import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skepi.data.frame import ModelFrame
from skepi.data.table import Table
from skepi.data.variables import Variable
from skepi.exceptions import DataWarning, SkepiError
from skepi.formula import Adjustment

FULL = Adjustment(
    "ns(x, 4) + poly(z, 2):city + C(code) + ns(date, 5) + holiday(date, 'KR')",
    strata="year(date):month(date):weekday(date)",
    offset="log(population)",
)


def matrices(adjust, frame):
    return clone(adjust).fit(frame).matrices(frame)


def assert_same(actual, expected, rows=slice(None)):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        if name == "strata":
            assert_array_equal(actual[name], values[rows])
        else:
            assert_allclose(actual[name], values[rows], atol=1e-10)


@pytest.fixture
def gappy(days):
    days.loc[[3, 50], "x"] = np.nan
    days.loc[7, "city"] = None
    days["code"] = days.code.where(days.index != 9)
    days.loc[11, "date"] = None
    return days


def test_incomplete_rows_keep_their_place_and_do_not_move_the_knots(gappy):
    built = matrices(FULL, gappy)
    lost = gappy.isna().any(axis=1).to_numpy()
    assert np.isnan(built["confounders"][lost]).all()
    assert np.isnan(built["offset"][lost]).all()
    assert built["strata"][lost].tolist() == [None] * 5
    assert_same(matrices(FULL, gappy.dropna()), built, ~lost)
    assert_allclose(built["offset"][~lost], np.log(gappy.population[~lost]))
    assert_same(clone(FULL).fit(gappy).matrices(gappy[lost]), built, lost)


@pytest.mark.parametrize(
    "respell",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.astype(object),
        lambda d: d.astype({"city": "category", "code": "category"}),
        lambda d: d.set_axis([0] * len(d)),
        lambda d: d[d.columns[::-1]],
        lambda d: d.assign(date=d.date.dt.strftime("%Y-%m-%d")),
        lambda d: d.assign(date=d.date.dt.strftime("%d/%m/%Y")),
        lambda d: d.assign(date=d.date.dt.strftime("%Y%m%d")),
        lambda d: d.assign(date=d.date.dt.date),
        lambda d: d.assign(date=d.date.dt.tz_localize("Asia/Seoul")),
        lambda d: pl.DataFrame(d.astype(object).where(d.notna(), None).to_dict("list")),
    ],
)
def test_the_spelling_of_the_data_does_not_matter(gappy, respell):
    expected = matrices(FULL, gappy)
    assert_same(matrices(FULL, respell(gappy)), expected)
    assert_same(clone(FULL).fit(gappy).matrices(respell(gappy)), expected)


def test_arrays_go_by_position(gappy):
    named = Adjustment("ns(x, 3) + city + ns(date, 4)", strata="month(date)")
    placed = Adjustment("ns(x1, 3) + x4 + ns(x0, 4)", strata="month(x0)")
    assert_same(matrices(placed, gappy.to_numpy()), matrices(named, gappy))
    assert_same(named.fit(gappy).matrices(gappy.to_numpy()), matrices(named, gappy))


def test_row_order_does_not_matter(gappy):
    order = np.random.default_rng(1).permutation(len(gappy))
    assert_same(matrices(FULL, gappy.iloc[order]), matrices(FULL, gappy), order)


def test_a_column_keeps_the_kind_it_had_in_fit(days):
    coded = days.astype({"code": "category"})
    for train, new, width in [(coded, days, 2), (days, coded, 1)]:
        adjust = Adjustment("code").fit(train)
        assert adjust.matrices(new)["confounders"].shape[1] == width
        assert_same(adjust.matrices(new), adjust.matrices(train))


def test_pickle_and_clone(days):
    fitted = clone(FULL).fit(days)
    assert_same(pickle.loads(pickle.dumps(fitted)).matrices(days[:9]), fitted.matrices(days[:9]))
    assert len(fitted.get_feature_names_out()) == 4 + 6 + 2 + 5 + 1
    with pytest.raises(NotFittedError):
        clone(fitted).matrices(days)
    assert_same(fitted.fit(days[:400]).matrices(days[:400]), matrices(FULL, days[:400]))


def test_strata_are_labels_that_hold_on_other_rows(days):
    adjust = Adjustment(strata="city:year(date):month(date)").fit(days[:30])
    expected = [f"{c}:{d.year}:{d.month}" for c, d in zip(days.city, days.date, strict=True)]
    assert_same(adjust.matrices(days), {"strata": np.array(expected, dtype=object)})


def test_labels_with_colons_stay_apart():
    frame = pd.DataFrame({"a": ["p:q", "p"], "b": ["r", "q:r"]})
    assert len(set(matrices(Adjustment(strata="a:b"), frame)["strata"])) == 2


@pytest.mark.parametrize(
    "name", ["year", "month", "season", "C", "ns", "np", "pd", "_0", "PM2.5", "temp.max", "기온"]
)
def test_columns_named_like_functions(days, name):
    formula = "{0} + ns({0}, 2):year(date) + C(code) + season(date) + np.abs({0} - z):month(date)"
    renamed = matrices(Adjustment(formula.format(name)), days.rename(columns={"x": name}))
    assert_same(renamed, matrices(Adjustment(formula.format("x")), days))


@pytest.mark.parametrize(
    "name", ["o3_lag-1", "max temp (C)", "1/0", "class", "a + b", "a:b ~ c", "2", "\xb5g", "a#{"]
)
def test_columns_with_odd_names(days, name):
    renamed = days.rename(columns={"x": name})
    odd = Adjustment.case_crossover(temperature=name, extra=f"`{name}`", offset=f"`{name}` / 9")
    usual = Adjustment.case_crossover(temperature="x", extra="x", offset="x / 9")
    assert_same(matrices(odd, renamed), matrices(usual, days))


def test_odd_names_that_look_alike_stay_apart():
    frame = pd.DataFrame({"a b": [1.0, 2], "a-b": [10.0, 20], "a_b": [100.0, 200]})
    built = matrices(Adjustment("I(`a b` + `a-b` + a_b)"), frame)
    assert_array_equal(built["confounders"][:, 0], [111, 222])


def test_text_from_the_data_is_never_evaluated(days, capsys):
    days["print(1)"] = days.x
    days["city"] = days.city.replace({"Seoul": "print(2)", "Daegu": "{print(3)}"})
    adjust = Adjustment("ns(`print(1)`, 2) + `print(1)` + C(city, contr.sum)", strata="city:code")
    assert matrices(adjust, days)["confounders"].shape[1] == 5
    assert capsys.readouterr().out == ""


def test_the_data_and_the_global_random_state_are_untouched(gappy):
    def states():
        return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002

    before, copy = states(), gappy.copy()
    matrices(FULL, gappy)
    assert states() == before
    pd.testing.assert_frame_equal(gappy, copy)


@pytest.mark.parametrize("formula", ["x", "ns(x, 3)", "poly(x, 2)", "log(x + 99)", "I(x > 3)"])
@pytest.mark.parametrize(
    ("value", "message"),
    [("n/a", "'x'.*'n/a' at row 5.*NaN"), (np.inf, "'x' is infinite.*row 5.*NaN")],
)
def test_a_bad_cell_is_named(days, formula, value, message):
    days["x"] = [value if row == 5 else x for row, x in enumerate(days.x)]
    with pytest.raises(SkepiError, match=message):
        Adjustment(formula).fit(days)


@pytest.mark.parametrize("formula", ["flu", "ns(flu, 2)", "I(flu > 0)"])
def test_stray_text_in_a_column_of_few_numbers_is_named(days, formula):
    days["flu"] = ["n/a", "?", "-"] + ["0", "1"] * 364
    with pytest.raises(SkepiError, match=r"'flu'.*'n/a'"):
        Adjustment(formula).fit(days)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"formula": "ns(Populaton, 3)"}, "no column 'Populaton'. Did you mean 'population'"),
        ({"formula": "ns(x, 3"}, "Cannot read"),
        ({"formula": "x +* z"}, "Cannot read"),
        ({"formula": "y ~ x"}, "without '~'"),
        ({"formula": "spline(x)"}, r"cannot use spline\(\). Add the column to X first"),
        ({"formula": "np.gradient(x)"}, "Add the column to X first"),
        ({"formula": "np.maximum.accumulate(x)"}, "Add the column to X first"),
        ({"formula": "I(x.sort_values())"}, "Add the column to X first"),
        ({"formula": "I(x.values[::-1])"}, "Add the column to X first"),
        ({"formula": "I(x * (x @ z))"}, "Add the column to X first"),
        ({"formula": "I(date.dt.year)"}, "Add the column to X first"),
        ({"formula": "x.fillna(0, limit=1)"}, "Add the column to X first"),
        ({"formula": "code.isin(population)"}, "Add the column to X first"),
        ({"offset": "np.sort(z)"}, "Add the column to X first"),
        ({"formula": "np.maximum(x, z, code)"}, "takes 2 argument"),
        ({"formula": "I(C(code) * x)"}, r"write C\(code\):x"),
        ({"formula": "pd.cut(x, 4, labels=False)"}, "fixed edges"),
        ({"formula": "x + x**2"}, r"I\(x\*\*2\)"),
        ({"formula": "log(z)^2"}, r"I\(log\(z\)\*\*2\)"),
        ({"formula": "lag(x)"}, "Lags"),
        ({"formula": "x.abs().round()"}, r"chain of methods in I\(\)"),
        ({"formula": "I(x.rolling(3).mean())"}, "MovingAverage"),
        ({"formula": "pd.qcut(x, 4, labels=False)"}, "fixed edges"),
        ({"formula": "pd.cut(x, [0, 10, 20])"}, r"undefined on \d+ row.*category"),
        ({"formula": "log(x)"}, r"'log\(x\)' is infinite or undefined"),
        ({"formula": "ns(log(code - 1), 2)"}, "infinite or undefined"),
        ({"formula": "I(x.mean())"}, "one value for each row"),
        ({"formula": "ns(city, 2)"}, r"city.*must be numeric"),
        ({"formula": "poly(code, 3)"}, "3 distinct value.*needs 4"),
        ({"formula": "ns(x, per_year=4)"}, "'x' must hold dates"),
        ({"formula": "ns(date, 4, per_year=4)"}, "no df"),
        ({"formula": "ns(compact, 4)"}, "yyyymmdd"),
        ({"formula": "ns(x, 0)"}, "at least 1"),
        ({"formula": "date"}, "'date'.*dates"),
        ({"formula": "C(x)"}, "731 levels"),
        ({"formula": "C(code, levels=[1, 2])"}, "lack '3'"),
        ({"formula": "C(city, Treatment('Ulsan'))"}, "Ulsan"),
        ({"formula": "holiday(date, 'Narnia')"}, "NARNIA"),
        ({"formula": ["x"]}, "not a list"),
        ({"strata": "city + code"}, "one term"),
        ({"strata": "ns(x, 2)"}, "one label"),
        ({"offset": "log(code - 1)"}, "log of zero"),
        ({"offset": "city"}, "'city' must be numeric"),
        ({"offset": "ns(x, 2)"}, "one number"),
        ({"offset": "bs(x, df=4)"}, "one number"),
        ({"offset": "log(5)"}, "uses no column"),
    ],
)
def test_a_bad_adjustment_is_explained(days, params, message):
    days["compact"] = days.date.dt.strftime("%Y%m%d")
    with pytest.raises(SkepiError, match=message):
        Adjustment(**params).fit(days)


@pytest.mark.parametrize("formula", ["city", "C(city, contr.sum)", "x:category(city)"])
def test_an_unseen_level_is_refused(days, formula):
    adjust = Adjustment(formula).fit(days)
    with pytest.raises(SkepiError, match=r"Unseen level.*'Ulsan'.*predict_rate_ratio"):
        adjust.matrices(days.assign(city="Ulsan"))


def test_lost_rows_are_reported(days):
    with pytest.raises(SkepiError, match=r"no usable rows \(missing x: 731\)"):
        Adjustment("z + ns(x, 3)").fit(days.assign(x=np.nan))
    with pytest.raises(SkepiError, match="X is empty"):
        Adjustment("x").fit(days[:0])
    with pytest.warns(DataWarning, match=r"200 of 731 rows.*missing x: 200"):
        Adjustment("x").fit(days.assign(x=days.x[200:]))


def test_unnamed_columns_of_x_and_of_a_fit_param_are_counted_apart():
    tables = {"X": Table([[np.nan], [1], [2]]), "confounders": Table([[0], [np.nan], [2]])}
    variables = [Variable("x0", "number", source) for source in tables]
    complete = ModelFrame.read(variables, tables).complete()
    assert complete.dropped == {"missing x0": 1, "missing confounders x0": 1}
    assert complete.rows.tolist() == [2]
