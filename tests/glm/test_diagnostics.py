"""The counts of days, the residuals' autocorrelation and the confounders' curves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from statsmodels.tsa.stattools import acf, pacf

from skepi import Adjustment, SkepiError
from skepi.exceptions import DataWarning
from skepi.glm import AdjustedPoissonRegressor

TERMS = ["o3", "no2", "temperature", "square", "north", "west"]


def curves_of(days, formula, strata="month"):
    model = AdjustedPoissonRegressor("o3", adjust=Adjustment(formula, strata=strata))
    return model, model.fit(days, days.deaths).confounder_curves()


def test_diagnostics(fitted, glm, days):
    gappy = days.assign(no2=days.no2.mask(days.index % 100 == 5))
    facts = clone(fitted).fit(gappy, gappy.deaths).diagnostics()
    oracle = glm(gappy.dropna(), TERMS)
    expected = {
        "days given": 731,
        "days dropped, missing no2": 8,
        "days used": 723,
        "events": gappy.dropna().deaths.sum(),
        "strata": 24,
        "coefficients": 6,
        "residual degrees of freedom": oracle.df_resid,
        "deviance": oracle.deviance,
        "dispersion": oracle.scale,
    }
    assert facts[list(expected)].to_dict() == pytest.approx(expected)
    assert facts["converged"] is True


def test_autocorrelation_matches_statsmodels(fitted, oracle):
    table, residuals = fitted.residual_autocorrelation(10), oracle.resid_pearson
    assert table.index.tolist() == list(range(1, 11))
    assert_allclose(table.autocorrelation, acf(residuals, adjusted=True, nlags=10)[1:], atol=1e-7)
    assert_allclose(table.partial, pacf(residuals, 10, method="ywadjusted")[1:], atol=1e-7)
    assert_allclose(table.bound, 1.96 / np.sqrt(731 - table.index))
    assert fitted.diagnostics()["lag-1 residual autocorrelation"] == pytest.approx(
        table.autocorrelation[1]
    )


def test_autocorrelation_pairs_days_by_date(fitted, glm, days):
    some = days.sample(frac=0.6, random_state=0)
    residuals = glm(some, TERMS).resid_pearson
    residuals = (residuals - residuals.mean()).reindex(days.index)
    expected = [(residuals * residuals.shift(k)).mean() / (residuals**2).mean() for k in (1, 2, 3)]
    table = clone(fitted).fit(some, some.deaths).residual_autocorrelation(3)
    assert_allclose(table.autocorrelation, expected, atol=1e-7)


def test_a_lag_without_pairs_is_nan(fitted, days):
    weekends = days[days.date.dt.day_of_week >= 5]
    table = clone(fitted).fit(weekends, weekends.deaths).residual_autocorrelation(7)
    assert table.autocorrelation.dropna().index.tolist() == [1, 6, 7]
    assert table.partial.dropna().index.tolist() == [1]


@pytest.mark.parametrize("max_lag", [0, 2.5, 366])
def test_a_bad_max_lag(fitted, max_lag):
    with pytest.raises(SkepiError, match="max_lag"):
        fitted.residual_autocorrelation(max_lag)


def test_curves_match_statsmodels(fitted, oracle, days):
    curves = dict(list(fitted.confounder_curves().groupby("variable")))
    assert sorted(curves) == ["temperature", "wind"]
    heat, wind, median = curves["temperature"], curves["wind"], days.temperature.median()
    x = heat.value.to_numpy(float)
    assert 40 <= len(x) <= 50
    assert (x[0], x[-1]) == (days.temperature.min(), days.temperature.max())
    assert set(heat.relative_to) == {median}
    assert wind.value.tolist() == ["east", "north", "west"]
    assert set(wind.relative_to) == {"east"}

    steps = {
        "temperature": pd.DataFrame({"temperature": x - median, "square": x**2 - median**2}),
        "wind": pd.DataFrame({"north": [0, 1, 0], "west": [0, 0, 1]}),
    }
    for name, step in steps.items():
        curve, covariance = curves[name], oracle.cov_params().loc[step.columns, step.columns]
        assert_allclose(curve.rate_ratio, np.exp(step @ oracle.params[step.columns]))
        naive = 1.96 * np.sqrt((step @ covariance * step).sum(axis=1)).to_numpy()
        half_width = np.log(curve.upper / curve.lower).to_numpy() / 2
        assert (half_width >= 0.9999 * naive).all()
        assert (half_width <= 2 * naive).all()


def test_an_interaction_gets_a_curve_for_each_level(days):
    model, curves = curves_of(days, "ns(temperature, 3) * wind")
    assert curves.by.unique().tolist() == ["wind = east", "wind = north", "wind = west"]
    for by, curve in curves.groupby("by"):
        day = days.iloc[[0] * len(curve)].assign(wind=by.removeprefix("wind = "))
        at_value = model.predict(day.assign(temperature=curve.value.to_numpy(float)))
        at_reference = model.predict(day.assign(temperature=curve.relative_to.to_numpy(float)))
        assert_allclose(curve.rate_ratio, at_value / at_reference)


def test_a_time_spline_gets_a_curve_by_date(days):
    model, curve = curves_of(days, "ns(date, 8)", strata=None)
    day = days.iloc[[0] * len(curve)]
    at_value = model.predict(day.assign(date=curve.value.to_numpy()))
    at_reference = model.predict(day.assign(date=curve.relative_to.to_numpy()))
    assert_allclose(curve.rate_ratio, at_value / at_reference)
    assert set(curve.relative_to) == {pd.Timestamp("2000-12-31")}


def test_a_confounder_that_the_strata_absorb_is_nan(days):
    _, curve = curves_of(days, "wind", strata="wind")
    assert curve.rate_ratio.isna().tolist() == [False, True, True]


def test_amounts_that_interact_have_no_curve(days):
    with pytest.warns(DataWarning, match="temperature and dew_point interact"):
        _, curves = curves_of(days, "temperature * dew_point + wind")
    assert set(curves.variable) == {"wind"}
    with pytest.raises(SkepiError, match="no confounder terms"):
        curves_of(days, None)
