"""Every way to hand over the same days gives the same answers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_selector

from skepi import Adjustment
from skepi.exceptions import DataWarning
from tests.contract.count_models import ADJUST, EXPOSURES, answers, assert_same, fit_params


def in_polars(days):
    frame = pl.DataFrame({name: days[name].tolist() for name in days if name != "date"})
    return frame.fill_nan(None).with_columns(date=pl.Series(days.date.dt.date.tolist()))


SPELLINGS = {
    "polars": in_polars,
    "nullable dtypes": lambda days: days.convert_dtypes(),
    "object dtypes": lambda days: days.astype(object),
    "categorical": lambda days: days.astype({"wind": "category"}),
    "duplicated index": lambda days: days.set_axis(days.index % 7),
    "reversed columns": lambda days: days[days.columns[::-1]],
    "ISO dates": lambda days: days.assign(date=days.date.dt.strftime("%Y-%m-%d")),
    "datetime.date": lambda days: days.assign(date=days.date.dt.date),
    "nanoseconds": lambda days: days.astype({"date": "datetime64[ns]"}),
    "time zone": lambda days: days.assign(date=days.date.dt.tz_localize("Asia/Seoul")),
    "evenings": lambda days: days.assign(date=days.date + pd.Timedelta(hours=22)),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_a_frame(estimator, days, expected, spell):
    X = spell(days)
    estimator.fit(X, X["deaths"])
    assert_same(answers(estimator, X, X["deaths"]), expected)
    np.testing.assert_allclose(estimator.predict(days), expected["predict"])


def test_fit_params_as_pandas(model, days, expected):
    X, params = days[EXPOSURES], fit_params(days)
    fitted = model.kind().fit(X, days.deaths, **params)
    found = answers(fitted, X, days.deaths, **params)
    by_row_order = ["predict", "predict_rate_ratio", "score", "residual_autocorrelation"]
    assert_same(found, {name: expected[name] for name in by_row_order})

    dated = model.kind(date="date").fit(X.assign(date=days.date), days.deaths, **params)
    assert_same(answers(dated, X, days.deaths, **params), expected)


@pytest.mark.parametrize("spelling", ["adjust", "fit params"])
def test_numpy(model, days, expected, spelling):
    X = days[[*EXPOSURES, "date", "temperature", "wind", "population"]].to_numpy()
    y, params = days.deaths.to_numpy(), {}
    if spelling == "adjust":
        strata = "year(x2):month(x2):weekday(x2)"
        adjust = Adjustment("x3 + I(x3**2) + x4", strata=strata, offset="log(x5)")
        estimator = model.kind([0, 1], adjust=adjust)
    else:
        estimator = model.kind([0, 1], date=2)
        params = {name: value.to_numpy() for name, value in fit_params(days).items()}
        dummies = days.wind.to_numpy()[:, None] == ["east", "north", "west"]
        heat = days.temperature.to_numpy()[:, None] ** [0, 1, 2]  # with a constant
        params["confounders"] = np.hstack([heat, dummies])
    found = answers(estimator.fit(X, y, **params), X, y, **params)
    for name, value in expected.items():
        if isinstance(value, pd.DataFrame):  # its labels say x0 for o3
            found[name], value = found[name].select_dtypes("number"), value.select_dtypes("number")
        np.testing.assert_allclose(found[name], value, rtol=1e-7, err_msg=name)


def test_shuffled_rows(estimator, days, expected):
    shuffled = days.sample(frac=1, random_state=0)
    assert_same(answers(estimator.fit(shuffled, shuffled.deaths), days, days.deaths), expected)


def test_a_column_selector(model, days, expected):
    fitted = model.kind(make_column_selector("^(?:o3|no2)$"), adjust=ADJUST).fit(days, days.deaths)
    assert_same(answers(fitted, days, days.deaths), expected)


def test_each_call_needs_only_its_own_columns(estimator, days, expected):
    estimator.fit(days, days.deaths)
    ratios = estimator.predict_rate_ratio(days[["no2", "o3"]])
    np.testing.assert_allclose(ratios, expected["predict_rate_ratio"])
    predicted = estimator.predict(days.drop(columns=["deaths", "pm10"]))
    np.testing.assert_allclose(predicted, expected["predict"])
    np.testing.assert_allclose(estimator.predict(days[10:11]), expected["predict"][10:11])


def test_incomplete_rows_are_counted_and_keep_their_place(estimator, days, expected):
    estimator.fit(days, days.deaths)
    assert estimator.dropped_rows_ == {"missing o3": 3, "missing temperature": 2}
    assert np.flatnonzero(np.isnan(expected["predict"])).tolist() == [3, 400, 401, 700, 900]
    assert np.flatnonzero(np.isnan(expected["predict_rate_ratio"])).tolist() == [3, 400, 401]
    assert np.isnan(estimator.predict(days[400:402])).tolist() == [True, True]

    complete = days.dropna()
    assert_same(answers(estimator.fit(complete, complete.deaths), days, days.deaths), expected)
    assert estimator.dropped_rows_ == {}


def test_losing_over_a_fifth_of_the_rows_warns(estimator, days):
    days = days.dropna()[:1000].reset_index(drop=True)
    days.loc[:199, "no2"] = np.nan
    estimator.fit(days, days.deaths)
    days.loc[200, "no2"] = np.nan
    with pytest.warns(DataWarning, match=r"201 of 1000 rows.*no2"):
        estimator.fit(days, days.deaths)
