import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skepi import SkepiError
from skepi.inference import describe_groups
from skepi.simulate import make_day_types


@pytest.fixture
def days():
    frame = make_day_types(500, start="1969-06-01", random_state=0).frame[["date", "deaths", "o3"]]
    frame["wind"] = np.random.default_rng(0).choice(["calm", "missing", "west"], len(frame))
    frame["rain"] = frame.deaths % 3 == 0
    frame.loc[::7, ["date", "o3", "wind"]] = None
    return frame


@pytest.fixture
def leaves():
    return np.random.default_rng(1).choice([-1, 0, 2, 10], 500)


def test_equals_pandas_groupby(days, leaves):
    table, grouped = describe_groups(days, leaves), days.groupby(leaves)
    assert table.columns.tolist() == [-1, 0, 2, 10]
    assert table.index.unique("variable").tolist() == ["days", *days]
    assert_allclose(table.loc["days"], [grouped.size(), grouped.size() / 500])
    assert_allclose(table.loc["o3"][:-1], grouped.o3.describe().T[1:])
    assert_allclose(table.loc["rain", "mean"], grouped.rain.mean())
    assert_allclose(table.loc["wind"][:-1], pd.crosstab(days.wind, leaves, normalize="columns"))
    assert_allclose(table.loc["date"][:-1], pd.crosstab(days.date.dt.month, leaves))
    assert_allclose(table.xs("missing", level="statistic"), days.isna().groupby(leaves).sum().T)


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: days.convert_dtypes(),
        lambda days: days.set_axis([0] * len(days)),
        lambda days: days.astype({"wind": "category", "date": object}),
        lambda days: days.assign(date=days.date.dt.date),
        lambda days: days.assign(date=days.date.dt.strftime("%Y-%m-%d")),
        lambda days: days.assign(date=days.date.dt.strftime("%d %b %Y")),
        lambda days: days.assign(date=days.date.dt.tz_localize("Asia/Seoul")),
        lambda days: days.assign(date=days.date.dt.to_period("D")),
        lambda days: pl.read_csv(days.to_csv(index=False).encode()),
        lambda days: pl.read_csv(days.to_csv(index=False).encode(), try_parse_dates=True),
    ],
)
def test_any_frame_gives_the_same_table(days, leaves, convert):
    assert_frame_equal(describe_groups(convert(days), leaves), describe_groups(days, leaves))


def test_an_array_gives_the_same_figures(days, leaves):
    table = describe_groups(days.to_numpy(), leaves)
    assert table.index.unique("variable").tolist() == ["days", "x0", "x1", "x2", "x3", "x4"]
    assert_allclose(table, describe_groups(days, leaves))


@pytest.mark.parametrize("convert", [list, pd.Series, pd.DataFrame, pd.Categorical, pl.Series])
def test_groups_may_come_in_any_container(days, leaves, convert):
    assert_frame_equal(describe_groups(days, convert(leaves)), describe_groups(days, leaves))


def test_groups_may_name_a_column_and_keep_their_order(days):
    days["wind"] = pd.Categorical(days.wind, ["west", "calm", "missing"])
    table = describe_groups(days, "wind")
    assert table.columns.tolist() == ["west", "calm", "missing", "no group"]
    assert_frame_equal(table, describe_groups(days.drop(columns="wind"), days.wind))


def test_rows_without_a_group_or_a_value_are_counted():
    frame = pd.DataFrame({"o3": [1, None, 3, 5], "wind": ["a", None, "a", "b"], "so2": None})
    table = describe_groups(frame, ["a", "no group", None, ""])
    assert table.loc["days", "count"].to_dict() == {"a": 1, "no group": 1, "(no group)": 2}
    assert_allclose(table.loc["o3", "mean"], [1, np.nan, 4])
    assert_allclose(table.loc["o3", "sd"], [np.nan, np.nan, np.sqrt(2)])
    assert_allclose(table.loc["wind", "share b"], [0, np.nan, 0.5])
    assert_allclose(table.loc["so2", "missing"], [1, 1, 2])


def test_columns_and_date_choose_what_is_described(days, leaves):
    compact = days.assign(date=pd.to_numeric(days.date.dt.strftime("%Y%m%d")))
    table = describe_groups(compact, leaves, columns="o3", date="date")
    assert_frame_equal(table, describe_groups(days[["o3", "date"]], leaves))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda days: describe_groups(days, [1, 2]), "500 rows but groups has 2"),
        (lambda days: describe_groups(days, days.rain[::-1]), "indexes"),
        (lambda days: describe_groups(days, days[["rain", "wind"]]), "one column"),
        (lambda days: describe_groups(days, None), "a label per row"),
        (lambda days: describe_groups(days, "rian"), "Did you mean 'rain'"),
        (lambda days: describe_groups(days, "rain", columns=["no2"]), "no column 'no2'"),
        (lambda days: describe_groups(days[:0], []), "no rows"),
        (lambda days: describe_groups(days.assign(date="05/03/2001"), "rain"), "ambiguous"),
        (lambda days: describe_groups(days.assign(date="2001-02-30"), "rain"), "calendar"),
        (lambda days: describe_groups(days[["o3", "o3"]], days.rain), "2 columns called 'o3'"),
    ],
)
def test_bad_input_is_refused(days, call, message):
    with pytest.raises(SkepiError, match=message):
        call(days)
