from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skepi.exceptions import DataWarning, SkepiError
from skepi.preprocessing import daily_counts


@pytest.fixture
def cases():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(400 * 1440, size=500), "min")
    return pd.DataFrame(
        {"date": times, "city": rng.choice(["a", "b"], 500), "old": rng.random(500) < 0.5}
    )


def test_every_series_has_every_day_and_every_case(cases):
    table = daily_counts(cases, by=["city", "old"])
    tally = Counter(zip(cases.city, cases.old, cases.date.dt.floor("D"), strict=True))
    days = pd.date_range(cases.date.min().floor("D"), cases.date.max().floor("D"))
    expected = [
        (city, old, day, tally[city, old, day])
        for city in "ab"
        for old in (False, True)
        for day in days
    ]
    assert [*table.itertuples(index=False, name=None)] == expected
    assert (table["count"] == 0).mean() > 0.5


def test_row_order_and_spelling_do_not_matter(cases):
    typed = {"date": cases.date.dt.strftime("%d %b %Y").tolist(), "city": cases.city.tolist()}
    pd.testing.assert_frame_equal(
        daily_counts(pl.DataFrame(typed).reverse(), by="city"), daily_counts(cases, by="city")
    )


@pytest.mark.parametrize("column", ["date", "city"])
def test_a_case_that_belongs_to_no_count_is_refused(cases, column):
    cases.loc[7, column] = None
    with pytest.raises(SkepiError, match=f"{column}' is missing for 1 case.*row 7"):
        daily_counts(cases, by="city")


def test_the_winters_of_a_summer_file_are_not_zeros():
    days = pd.date_range("2001-05-01", "2003-09-30")
    summer = days.month.isin(range(5, 10))
    counts = np.random.default_rng(0).poisson(8, len(days)) * summer
    with pytest.warns(DataWarning, match=r"stop abruptly.*2001-10-01"):
        table = daily_counts(pd.DataFrame({"date": days.repeat(counts)}))
    np.testing.assert_array_equal(table["count"], np.where(summer, counts, np.nan))


def test_the_long_lulls_of_a_rare_outcome_are_zeros():
    days = pd.date_range("2001-01-01", periods=4000)
    counts = np.random.default_rng(0).poisson(0.03, len(days))
    table = daily_counts(pd.DataFrame({"date": days.repeat(counts)}))
    np.testing.assert_array_equal(table["count"], np.trim_zeros(counts))
