"""A search never names a winner for a bad reason."""

import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline

from skepi import Adjustment, DayTypeTree, LogicHeatRegressor
from skepi.logic import LogicRegressor
from skepi.tree import MultiCityDayTypeTree
from tests.contract.count_models import ADJUST, EXPOSURES
from tests.contract.readers import two_cities

FORMULAS = ["temperature", "ns(temperature, 4)"]


@pytest.fixture(autouse=True)
def _as_users_have_warnings():
    """Else pytest's own filter would stop every search."""
    warnings.simplefilter("ignore")


@pytest.mark.parametrize(
    ("estimator", "prefix"),
    [
        (DayTypeTree("no2", adjust=Adjustment()), ""),
        (Pipeline([("tree", DayTypeTree("no2", adjust=Adjustment()))]), "tree__"),
        (LogicHeatRegressor("no2", adjust=Adjustment(), thresholds=40), ""),
        (LogicRegressor(["dirty"], adjust=Adjustment(), family="normal", n_leaves=1), ""),
        (MultiCityDayTypeTree(DayTypeTree("no2", adjust=Adjustment()), by="city"), "estimator__"),
    ],
    ids=["tree", "pipeline", "heat", "logic", "cities"],
)
@pytest.mark.parametrize("whole", [False, True])
def test_a_search_over_adjustments_stops(estimator, prefix, whole):
    days = two_cities()
    grid = {"adjust": [*map(Adjustment, FORMULAS)]} if whole else {"adjust__formula": FORMULAS}
    search = GridSearchCV(estimator, {prefix + k: v for k, v in grid.items()}, cv=3)
    with pytest.raises(UserWarning, match=r"cannot choose among adjustments.*compare_adjustments"):
        search.fit(days, days.deaths)


def test_an_adjustment_set_by_hand_is_scored(estimator, days):
    expected = clone(estimator).set_params(adjust=Adjustment("temperature"))
    expected = expected.fit(days, days.deaths).score(days, days.deaths)
    best = GridSearchCV(estimator, {"dispersion": [1, 2]}, cv=3).fit(days, days.deaths)
    best = best.best_estimator_.set_params(dispersion="pearson")
    for model in clone(estimator), clone(best), best:
        model.set_params(adjust__formula="temperature", adjust__strata=None, adjust__offset=None)
        assert model.fit(days, days.deaths).score(days, days.deaths) == pytest.approx(expected)
        assert np.isfinite(cross_val_score(model, days, days.deaths, cv=3)).all()


@pytest.mark.parametrize("scoring", ["r2", ["r2", "neg_mean_poisson_deviance"]], ids=str)
def test_a_stock_scorer_that_meets_a_missing_exposure_stops_the_search(model, days, scoring):
    days = days.fillna({"temperature": 10})
    estimator = model.kind(EXPOSURES, adjust=Adjustment("temperature"))
    search = GridSearchCV(estimator, {"exposures": ["no2", "o3"]}, scoring=scoring, refit=False)
    with pytest.raises(UserWarning, match="contains NaN"):
        search.fit(days, days.deaths)


def test_a_search_whose_scores_are_all_nan_stops(model, days):
    scorer = make_scorer(lambda y, predicted: np.mean(y.to_numpy() - predicted))
    estimator = model.kind(EXPOSURES, adjust=Adjustment("temperature"))
    with pytest.raises(UserWarning, match="non-finite"):
        GridSearchCV(estimator, model.grid, scoring=scorer).fit(days, days.deaths)


def test_halving_is_named_as_the_cause_of_too_few_rows(model, days):
    search = HalvingGridSearchCV(
        model.kind(EXPOSURES, adjust=ADJUST),
        {"dispersion": [1, 2, 3, 4]},
        cv=KFold(3),
        min_resources=30,
        random_state=0,
    )
    with pytest.raises((ValueError, UserWarning), match=r"HalvingGridSearchCV.*subsample the rows"):
        search.fit(days, days.deaths)
