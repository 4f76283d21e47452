from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skepi import SkepiError
from skepi.data.columns import as_covariate, as_labels, as_numbers, distinct_rows


def cells(*values):
    return np.array(values, dtype=object)


def test_numbers_in_any_spelling():
    values = cells(" 1.5", Decimal("2.5"), True, "", None, pd.NA)
    assert_array_equal(as_numbers(values, "x"), [1.5, 2.5, 1, np.nan, np.nan, np.nan])
    assert values[3] == ""


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (cells(1, "<LOD"), "'<LOD' at row 1"),
        (np.array([1, -np.inf, np.inf]), r"infinite on 2 row\(s\), first at row 1"),
        (np.array(["2001"], dtype="datetime64[D]"), "dates"),
        (np.array([1j]), "Complex"),
    ],
)
def test_what_is_not_a_number(values, message):
    with pytest.raises(SkepiError, match=f"'pm10'.*{message}"):
        as_numbers(values, "pm10")


@pytest.mark.parametrize(
    "values",
    [
        np.array([11.0, np.nan, 2.0]),
        cells(11, None, 2.0),
        pd.array([11, None, 2], dtype="Int64"),
        pd.Categorical([11.0, None, 2.0], categories=[2.0, 5.0, 11.0]),
    ],
)
def test_codes_are_the_same_labels_in_any_dtype(values):
    labels = as_labels(values, "city")
    assert list(map(str, labels.categories)) == ["2", "11"]
    assert labels.codes.tolist() == [1, -1, 0]


@pytest.mark.parametrize("kind", [np.array, pd.array, pd.Categorical])
def test_blank_labels_are_missing(kind):
    assert as_labels(kind(["b", "", "a", "  "]), "city").codes.tolist() == [1, -1, 0, -1]


def test_a_categorical_keeps_its_own_order():
    values = pd.Categorical(["high", "", "low"], categories=["low", "", "high"])
    assert as_labels(values, "level").categories.tolist() == ["low", "high"]


def test_near_twins_are_refused_unless_categorical():
    with pytest.raises(SkepiError, match="'city' holds both 'Seoul' and 'seoul '"):
        as_labels(cells("Seoul", "seoul "), "city")
    assert as_labels(pd.Categorical(["Aa", "AA"]), "snp").codes.tolist() == [1, 0]


def test_a_covariate_is_numbers_or_labels():
    assert_array_equal(as_covariate(cells("1.5", "", "2"), "z"), [1.5, np.nan, 2])
    assert_array_equal(as_covariate(cells(1, 2), "z"), [1.0, 2.0], strict=True)
    assert as_covariate(cells("Mon", "Tue"), "z").categories.tolist() == ["Mon", "Tue"]
    assert as_covariate(pd.Categorical([1, 2]), "z").categories.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (cells("1", "2"), "amounts or category codes"),
        (cells("1.5", "2.5", "n/a"), "'n/a' at row 2"),
    ],
)
def test_a_doubtful_covariate_is_refused(values, message):
    with pytest.raises(SkepiError, match=message):
        as_covariate(values, "z")


@pytest.mark.parametrize("dtype", [bool, float])
@pytest.mark.parametrize("n_rows", [0, 1, 200])
def test_distinct_rows_are_numpys(dtype, n_rows):
    matrix = np.random.default_rng(0).integers(-1, 2, (n_rows, 4)).astype(dtype)
    expected = np.unique(matrix, axis=0, return_inverse=True)
    for found, plain in zip(distinct_rows(matrix), expected, strict=True):
        assert_array_equal(found.ravel(), plain.ravel())
