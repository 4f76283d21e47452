"""Tables across adjustments and across outcomes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from statsmodels.tsa.stattools import acf

from skepi import Adjustment, DayTypeTree, SkepiError
from skepi.glm import AdjustedPoissonRegressor, compare_adjustments, compare_outcomes

NAIVE = ["rate_ratio", "naive_lower", "naive_upper", "naive_p_value"]


@pytest.fixture(scope="module")
def causes(days):
    cardio = np.random.default_rng(0).binomial(days.deaths, 0.3)
    return days.assign(cardio=cardio, other=days.deaths - cardio)


def test_adjustments_are_compared_on_common_days_with_one_dispersion(days, adjust, glm):
    days = days.assign(temperature=days.temperature.mask(days.index >= 700))
    adjustments = {"time": clone(adjust).set_params(formula=None), "weather": adjust}
    table = compare_adjustments(
        adjustments, days, days.deaths, exposures="o3", per=10, confidence_level=0.9
    )
    oracles = {
        "time": glm(days[:700], ["o3"]),
        "weather": glm(days[:700], ["o3", "temperature", "square", "north", "west"]),
    }
    for name, oracle in oracles.items():
        size, misfit = len(oracle.params), oracle.deviance / oracles["weather"].scale
        expected = {
            "days": 700,
            "parameters": size,
            "qaic": misfit + 2 * size,
            "qbic": misfit + np.log(700) * size,
            "dispersion": oracle.scale,
            "autocorrelation": acf(oracle.resid_pearson, adjusted=True, nlags=1)[1],
            "rate_ratio": np.exp(10 * oracle.params.o3),
            "naive_upper": np.exp(10 * oracle.conf_int(0.1).loc["o3", 1]),
        }
        assert table.loc[(name, "o3")][list(expected)].to_dict() == pytest.approx(expected)
    assert table.qaic.idxmin() == ("weather", "o3")


def test_an_adjustment_without_a_date_borrows_that_of_another(days, adjust):
    shuffled = days.sample(frac=1, random_state=0)
    table = compare_adjustments([Adjustment(), adjust], shuffled, shuffled.deaths, exposures="o3")
    crude = AdjustedPoissonRegressor("o3", date="date").fit(days, days.deaths).summary()
    pd.testing.assert_frame_equal(table.loc[0][crude.columns], crude)


@pytest.mark.parametrize("adjustments", [[], ["temperature"], Adjustment("temperature"), None])
def test_bad_adjustments(days, adjustments):
    with pytest.raises(SkepiError, match="one or more Adjustment"):
        compare_adjustments(adjustments, days, days.deaths, exposures="o3")


def test_adjustments_need_counts(days, adjust):
    with pytest.raises(SkepiError, match="y is None"):
        compare_adjustments([adjust], days, None, exposures="o3")


def test_outcomes_get_bonferronis_correction(fitted, causes):
    names = ["deaths", "cardio", "other"]
    table = compare_outcomes(fitted, causes, names, confidence_level=0.94, per=10)
    assert table.index.names == ["outcome", "exposure"]
    for name in names:
        model, rows = clone(fitted).fit(causes, causes[name]), table.loc[name]
        alone, wider = model.summary(0.94, per=10), model.summary(0.98, per=10)
        assert_allclose(rows[NAIVE], alone[NAIVE])
        assert_allclose(rows[["lower", "upper"]], wider[["lower", "upper"]])
        assert_allclose(rows.p_value, np.minimum(3 * alone.p_value, 1))


def test_outcomes_as_a_table_with_fit_params(causes, glm):
    table = compare_outcomes(
        AdjustedPoissonRegressor(),
        causes[["o3"]],
        causes[["cardio", "other"]],
        strata=causes.month,
        offset=np.log(causes.population),
    )
    expected = [glm(causes.assign(deaths=causes[n]), ["o3"]).params.o3 for n in ("cardio", "other")]
    assert_allclose(np.log(table.rate_ratio), expected, rtol=1e-6)


def test_a_tree_is_grown_anew_for_each_outcome(causes, adjust):
    tree = DayTypeTree(["o3", "no2"], adjust=adjust)
    table = compare_outcomes(tree, causes, ["deaths", "cardio"])
    for name in ("deaths", "cardio"):
        alone = clone(tree).fit(causes, causes[name]).summary()
        pd.testing.assert_frame_equal(table.loc[name][NAIVE], alone[NAIVE])
    with pytest.raises(SkepiError, match="DayTypeTree has no per="):
        compare_outcomes(tree, causes, ["deaths"], per=10)


def test_bad_outcomes_are_named(fitted, causes):
    with pytest.raises(SkepiError, match=r"'cardio'.*all zero"):
        compare_outcomes(fitted, causes.assign(cardio=0), ["deaths", "cardio"])
    with pytest.raises(SkepiError, match="Did you mean 'cardio'"):
        compare_outcomes(fitted, causes, ["deaths", "cardoi"])
    with pytest.raises(SkepiError, match="at least one"):
        compare_outcomes(fitted, causes, [])
    with pytest.raises(SkepiError, match="indexes of X and outcomes disagree"):
        compare_outcomes(fitted, causes, causes[["cardio"]][::-1])


def test_an_outcome_among_the_default_exposures_is_refused(causes):
    with pytest.raises(SkepiError, match="name the exposures"):
        compare_outcomes(AdjustedPoissonRegressor(), causes[["o3", "cardio"]], ["cardio"])
