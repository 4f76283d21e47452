import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from skepi import SkepiError
from skepi.exceptions import ExtrapolationWarning
from skepi.preprocessing import NaturalSpline
from skepi.preprocessing.spline import Knots

X = np.arange(11.0)


def test_basis_equals_r(r_results):
    r = r_results["natural_spline"]
    knots = Knots.place(np.array([*r["x"], np.nan]), df=3)
    assert_allclose(knots.basis(r["x"]), r["basis"], atol=1e-10)
    assert_allclose(knots.basis(r["new_x"]), r["new_basis"], atol=1e-10)


# The figures in the next three tests were printed by splines::ns in R 4.5.
@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.r_[[0] * 40, 8:68], [2.1875, 17.5, 42.25]),
        (np.r_[[0] * 60, 8, 16, 20:58], [0.4, 0.4, 3.2, 37.2]),
        (np.r_[1:41, [100] * 60], [25.75, 90.71875, 90.71875]),
        (np.r_[[0] * 30, 11:51, [100] * 30], [3.8125, 30.5, 91.3125]),
        (np.r_[[0] * 50, 10, 20, [100] * 48], [12.5, 89.0625]),
        (np.r_[1:11, [20] * 80, 31:41], [20, 20, 20]),
    ],
)
def test_tied_knots_are_placed_as_in_r(x, expected):
    assert_allclose(Knots.place(x, df=len(expected) + 1).inner, expected)


def test_basis_on_repeated_knots_equals_r():
    expected = [
        [0, 0.6975108901, -1.9436951194, 1.2461842292],
        [0.005810184561, -0.1319878580, 0.3677994981, -0.2358116402],
        [0.101521643031, 0.4762914173, 0.2690826400, 0.1531042996],
        [0, -0.7520909058, 0.5200310973, 1.2320598085],
    ]
    assert_allclose(
        Knots.place(np.r_[[0] * 60, 8:48], 4).basis([-5, 1, 30, 60]), expected, atol=1e-9
    )


def test_given_knots_and_a_single_column_equal_r():
    expected = [
        [0.4312416814, -1.1499778170, 0.7187361356],
        [0.2219246505, 0.5272485510, -0.3170303444],
        [-1.7448979592, 0.6530612245, 2.0918367347],
    ]
    assert_allclose(
        Knots.place(X, knots=[5, 3], boundary_knots=(1, 8)).basis([-2, 4, 12]), expected
    )
    assert_allclose(Knots.place(np.arange(1, 101), 4, boundary_knots=(20, 60)).inner, [30, 40, 50])
    assert_allclose(Knots.place(np.arange(1, 6)).basis([2, 5]), [[0.2004459], [0.8017837]], 1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_mostly_zero_values_take_knots_from_the_distinct_ones(sign):
    knots = Knots.place(sign * np.r_[[0] * 90, 1:11], df=4)
    assert_allclose(np.sort(sign * knots.inner), [2.5, 5, 7.5])


@pytest.mark.parametrize("seed", range(8))
def test_basis_spans_the_truncated_power_natural_splines(seed):
    rng = np.random.default_rng(seed)
    knots, x = Knots.place(rng.normal(size=80), df=seed + 1), rng.uniform(-4, 4, 400)
    *others, last = knots.boundary[0], *knots.inner, knots.boundary[1]
    cubics = [((x - k).clip(0) ** 3 - (x - last).clip(0) ** 3) / (last - k) for k in others]
    oracle = np.column_stack([x, *(cubic - cubics[-1] for cubic in cubics[:-1])])
    design = np.column_stack([np.ones_like(x), knots.basis(x)])
    assert design.shape[1] == seed + 2
    assert_allclose(design @ np.linalg.lstsq(design, oracle)[0], oracle, atol=1e-8)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([2, 2, np.nan], {"df": 2}, "constant"),
        ([np.nan], {"df": 2}, "no values"),
        ([0, np.inf], {"df": 2}, "infinite"),
        *[(X, {"df": df}, "whole number") for df in (0, 2.5, "3", True, np.nan, np.inf)],
        (X, {"df": 10**9}, "GiB"),
        (X, {"knots": [0, 5]}, "strictly inside"),
        (X, {"knots": [11]}, "strictly inside"),
        (X, {"knots": [np.nan]}, "finite numbers"),
        (X, {"knots": "auto"}, "finite numbers"),
        (X, {"knots": [5], "df": 4}, "either df or knots"),
        (X, {"boundary_knots": [3, 3]}, "two different"),
        (X, {"boundary_knots": [20, 30], "df": 2}, "does not vary"),
    ],
)
def test_bad_splines_are_refused_by_name(x, options, message):
    with pytest.raises(SkepiError, match=message) as error:
        Knots.place(x, name="tmax", **options)
    assert "'tmax'" in str(error.value)


def test_only_values_over_half_a_width_away_warn():
    spline = NaturalSpline().fit(pd.DataFrame({"tmax": X}))
    spline.transform([[-5], [15], [np.nan]])
    with pytest.warns(ExtrapolationWarning, match=r"'tmax' reaches -9.*0 to 10.*2 row"):
        spline.transform([[np.nan], [15.1], [-9]])


def test_transformer_matches_columns_by_name_and_keeps_rows(r_results):
    r = r_results["natural_spline"]
    spline = NaturalSpline(["a", "b"]).fit(pl.DataFrame({"note": "text", "a": X, "b": r["x"]}))
    new = pd.DataFrame({"b": r["new_x"], "a": [1, None, 2]}, index=[7, 7, 3])
    out = spline.set_output(transform="pandas").transform(new)
    assert list(out) == ["a_ns1", "a_ns2", "a_ns3", "b_ns1", "b_ns2", "b_ns3"]
    assert out.index.tolist() == [7, 7, 3]
    assert_allclose(out.filter(like="b_"), r["new_basis"], atol=1e-10)
    assert_array_equal(out.isna().sum(axis=1), [0, 3, 0])


@parametrize_with_checks([NaturalSpline()])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)
