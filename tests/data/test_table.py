import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector

from skepi import SkepiError
from skepi.data.table import Table, remember_columns, table_as_fitted

COLUMNS = {
    "date": [dt.date(2001, 7, 2), None, dt.date(2001, 7, 1)],
    "city": ["b", None, "a"],
    "o3": [3, None, 1],
    "holiday": [True, None, False],
}
ROWS = list(zip(*COLUMNS.values(), strict=True))


def fitted_on(data):
    estimator = BaseEstimator()
    remember_columns(estimator, Table(data))
    return estimator


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(COLUMNS, index=[0, 0, 1]),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype("category"),
        pd.DataFrame(ROWS, columns=[0, 0, 1, 1]),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"city": pl.Categorical}),
        np.array(ROWS),
        ROWS,
    ],
)
def test_every_container_reads_alike(data):
    table = Table(data)
    date, city, o3, holiday = table.names
    assert table.dates(date).astype(str).tolist() == ["2001-07-02", "NaT", "2001-07-01"]
    assert table.labels(city).categories.tolist() == ["a", "b"]
    assert table.labels(city).codes.tolist() == [1, -1, 0]
    assert_array_equal(table.matrix([o3, holiday]), [[3, 1], [np.nan, np.nan], [1, 0]])


def test_polars_keeps_the_local_day_and_the_order_of_an_enum():
    when = pl.Series([dt.datetime(2001, 7, 2, 1)] * 2).dt.replace_time_zone("Asia/Seoul")
    level = pl.Series(["high", "low"], dtype=pl.Enum(["low", "high"]))
    table = Table(pl.DataFrame({"date": when, "level": level}))
    assert str(table.dates("date")[0]) == "2001-07-02"
    assert table.labels("level").categories.tolist() == ["low", "high"]


def test_masked_values_are_missing():
    data = np.ma.masked_equal([[1], [-999]], -999)
    assert_array_equal(Table(data).numbers("x0"), [1, np.nan])
    assert_array_equal(Table.of_columns(data[:, 0], "y").numbers("y"), [1, np.nan])


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        ("o3", ["o3"]),
        (-1, ["holiday"]),
        (["o3", np.int64(0)], ["o3", "date"]),
        (make_column_selector(dtype_include="number"), ["o3"]),
    ],
)
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_selection(kind, selection, names):
    assert Table(kind(COLUMNS)).select(selection) == names


@pytest.mark.parametrize(
    ("data", "selection", "message"),
    [
        (pd.DataFrame(COLUMNS), "O3", "Did you mean 'o3'"),
        (pd.DataFrame(COLUMNS), "zzz", "Its columns are 'date', 'city'"),
        (pd.DataFrame(COLUMNS), ["o3", 2], "selected twice"),
        (pd.DataFrame(COLUMNS), 4, "no position 4"),
        (pd.DataFrame(COLUMNS), [True], "by name or by position"),
        (pd.DataFrame({"date": [1], "death": [1]}).set_index("date"), "Date", "mean .date."),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a", "2 columns called 'a'"),
        (np.ones((2, 2)), "o3", "called 'x0', 'x1'"),
        (np.ones(3), 0, "dense 2D array"),
        (sparse.eye_array(2), 0, "dense 2D array"),
    ],
)
def test_bad_selection(data, selection, message):
    with pytest.raises(SkepiError, match=message):
        Table(data).select(selection)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Index, pd.array, pl.Series])
def test_a_single_column_is_named_after_its_role(kind):
    table = Table.of_columns(kind([4, 5]), "offset")
    assert_array_equal(table.numbers("offset"), [4, 5])
    assert (table.index is not None) == (kind is pd.Series)


def test_a_name_in_place_of_values_points_to_the_column():
    with pytest.raises(SkepiError, match=r"y must hold one value per row.*X\['name'\]"):
        Table.of_columns("deaths", "y")


def test_new_frames_go_by_name_and_arrays_by_position():
    estimator = fitted_on(pd.DataFrame({"a": [0], "b": [0]}))
    assert table_as_fitted(estimator, pl.DataFrame({"b": [7]})).numbers("b") == [7]
    assert table_as_fitted(estimator, [[6, 7]]).numbers("b") == [7]
    with pytest.raises(SkepiError, match="expecting 2 features"):
        table_as_fitted(estimator, [[7]])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_after_fitting_on_an_array_keeps_its_dtypes(kind):
    frame = kind({"date": [dt.date(2001, 7, 2)], "o3": [1.5]})
    assert str(table_as_fitted(fitted_on([[0, 0]]), frame).dates("x0")[0]) == "2001-07-02"


def test_refitting_on_an_array_forgets_the_names():
    estimator = fitted_on(pd.DataFrame(COLUMNS))
    remember_columns(estimator, Table([[1]]))
    assert vars(estimator) == {"n_features_in_": 1}


def test_a_block_of_polars_columns_is_their_matrix():
    table = Table(pl.DataFrame({"a": [1, None], "b": [0.5, 2.0], "c": [3, 4], "d": ["5", "6"]}))
    for names in (["c", "a"], ["a", "b", "c"], ["c"], table.names):
        np.testing.assert_array_equal(table.block(names), table.matrix(names))
