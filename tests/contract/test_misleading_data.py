"""Data that could be fitted, but whose answer would mislead, is refused or warned of."""

import numpy as np
import pandas as pd
import pytest

from skepi import Adjustment, DayTypeTree, LogicHeatRegressor, ProfileRegressionDP, SkepiError
from skepi.glm import AdjustedPoissonRegressor, compare_outcomes
from skepi.logic import LogicRegressor
from skepi.preprocessing import Lags
from skepi.simulate import make_cities
from skepi.tree import MultiCityDayTypeTree

MATCHED = "year(date):month(date):weekday(date)"
MODELS = {
    "Poisson": lambda adjust: AdjustedPoissonRegressor("no2", adjust=adjust),
    "tree": lambda adjust: DayTypeTree("no2", adjust=adjust),
    "heat": lambda adjust: LogicHeatRegressor("no2", adjust=adjust, quantiles=[0.9]),
    "logic": lambda adjust: LogicRegressor(["dirty"], adjust=adjust, n_leaves=1),
    "profile": lambda adjust: ProfileRegressionDP("no2", adjust=adjust),
}
SEARCHES = ["tree", "heat", "logic"]


@pytest.fixture(scope="module")
def stacked():
    """The larger city is the more polluted, and pollution does nothing."""
    days = make_cities(2, 1096, mean_count=[200, 50], effects=[], random_state=0).frame
    days["no2"] += 15 * (days.city == days.city[0])
    days["dirty"] = days.no2 > days.no2.median()
    return Lags("no2", by="city").fit_transform(days.assign(population=3e6))


@pytest.fixture(scope="module")
def one(stacked):
    return stacked[stacked.city == stacked.city[0]]


@pytest.mark.parametrize("kind", MODELS)
def test_stacked_cities_are_refused(stacked, kind):
    with pytest.raises(SkepiError, match="as if cities were stacked"):
        MODELS[kind](Adjustment.case_crossover(temperature="temperature")).fit(
            stacked, stacked.deaths
        )


@pytest.mark.parametrize(
    "adjust",
    [
        Adjustment(strata=f"city:{MATCHED}"),
        Adjustment("city + ns(date, 20)"),
        Adjustment("C(city, contr.sum) + ns(date, 20)"),
    ],
    ids=str,
)
def test_cities_that_are_told_apart_show_no_false_effect(stacked, adjust):
    model = MODELS["Poisson"](adjust).fit(stacked, stacked.deaths)
    assert abs(model.summary(per=15).rate_ratio.item() - 1) < 0.05


@pytest.mark.parametrize(
    "adjust",
    [
        Adjustment(strata=MATCHED, offset="log(population * (1 + city))"),
        Adjustment("C(city):temperature", strata=MATCHED),
        Adjustment("I(city + month(date))", strata=MATCHED),
    ],
    ids=["an offset", "a slope each", "a number"],
)
def test_only_a_level_of_their_own_tells_cities_apart(stacked, adjust):
    days = stacked.assign(city=pd.factorize(stacked.city)[0])
    with pytest.raises(SkepiError, match="as if cities were stacked"):
        MODELS["Poisson"](adjust).fit(days, days.deaths)


def test_groups_that_share_their_exposures_are_not_cities(one):
    twice, model = pd.concat([one, one]), MODELS["Poisson"](Adjustment(strata=MATCHED))
    coef = model.fit(one, one.deaths).coef_
    np.testing.assert_allclose(model.fit(twice, twice.deaths).coef_, coef)


@pytest.mark.parametrize("kind", MODELS)
def test_an_offset_that_was_not_logged_is_refused(one, kind):
    with pytest.raises(SkepiError, match=r"reaches 3e\+06.*log scale"):
        MODELS[kind](Adjustment(strata=MATCHED, offset="population")).fit(one, one.deaths)


@pytest.mark.parametrize("kind", SEARCHES)
def test_the_training_counts_cannot_confirm_a_finding(stacked, one, kind):
    early, late, other = one[:800], one[800:], stacked.drop(one.index)
    model = MODELS[kind](Adjustment(strata=MATCHED)).fit(early, early.deaths)
    corrected = early.assign(deaths=early.deaths + (early.index == 17))
    for again in early, one, one[700:][::-1], corrected:
        with pytest.raises(SkepiError, match="outcomes that the model was fitted on"):
            model.confirm(again, again.deaths)
    for days, counts in (late, late.deaths), (one, other.deaths.to_numpy()):
        assert len(model.confirm(days, counts)) == len(model.summary())


def test_without_dates_the_days_are_known_by_their_exposures(one):
    X, y = one[["o3", "no2"]].to_numpy(), one.deaths.to_numpy()
    tree = DayTypeTree().fit(X[:800], y[:800])
    with pytest.raises(SkepiError, match="outcomes that the model was fitted on"):
        tree.confirm(X, y)
    assert len(tree.confirm(X[800:], y[800:])) == len(tree.summary())


def test_nor_can_those_of_any_one_city(stacked, one):
    tree = DayTypeTree("o3", adjust=Adjustment(strata=MATCHED), max_leaves=1)
    model = MultiCityDayTypeTree(tree, by="city").fit(stacked, stacked.deaths)
    with pytest.raises(SkepiError, match="outcomes that the model was fitted on"):
        model.confirm(one, one.deaths)


def test_outcomes_are_not_compared_without_p_values(one):
    with pytest.raises(SkepiError, match="ProfileRegressionDP is not"):
        compare_outcomes(MODELS["profile"](None), one, ["deaths"])
