"""The contract, for a model whose exposures are lags. Ozone stands in for a heat metric."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skepi import LogicHeatRegressor, SkepiError
from skepi.preprocessing import Lags
from tests.contract import test_errors, test_inputs, test_scikit_learn, test_state
from tests.contract.count_models import ADJUST, EXPOSURES, Model, answers, assert_same, fit_params

LAGS = Lags(EXPOSURES, lags=[1], date="date")


def heat(metrics=None, **params):
    return LogicHeatRegressor(metrics, **{"quantiles": (0.6,), "max_lag": 1} | params)


@pytest.fixture(scope="module")
def model():
    return Model(heat, {"n_leaves": [1, 2], "quantiles": [(0.3,), (0.6,)]})


@pytest.fixture(scope="module")
def city(city):
    return clone(LAGS).fit_transform(city)


@pytest.fixture(scope="module")
def expected(city):
    return answers(heat(EXPOSURES, adjust=ADJUST).fit(city, city.deaths), city, city.deaths)


# These hold just as they are written for the other count models.
test_spellings_of_a_frame = test_inputs.test_spellings_of_a_frame
test_shuffled_rows = test_inputs.test_shuffled_rows
test_a_column_selector = test_inputs.test_a_column_selector
test_rows_that_do_not_line_up = test_errors.test_rows_that_do_not_line_up
test_later_calls = test_errors.test_later_calls_take_what_fit_was_given
test_unseen_days = test_errors.test_predict_on_unseen_days_points_to_calls_that_work
test_too_few_rows = test_errors.test_scoring_too_few_rows_suggests_folds_by_year
test_tables_need_a_fit = test_errors.test_tables_need_a_fit
test_pickle = test_state.test_a_pickle_gives_the_same_answers
test_pickle_holds_no_more = test_state.test_a_pickle_holds_no_values_of_unused_columns
test_global_random_state = test_state.test_no_global_random_state_is_touched
test_summary_is_the_same = test_state.test_summary_is_the_same_every_time
test_fit_changes_no_input = test_state.test_fit_changes_neither_the_data_nor_the_adjustment
test_an_interrupted_fit = test_state.test_an_interrupted_fit_changes_nothing
test_no_routing = test_scikit_learn.test_a_search_without_routing_stops_with_both_remedies
test_a_stock_scorer = test_scikit_learn.test_a_stock_scorer_on_unseen_strata_stops_the_search


@pytest.mark.filterwarnings("ignore::skepi.exceptions.DataWarning")  # the checks' data are tiny
@parametrize_with_checks(
    [LogicHeatRegressor(quantiles=(0.5,), n_leaves=1, min_days=1, temperature=None)]
)
def test_estimator_checks(estimator, check):
    if check.func.__name__ == "check_regressors_no_decision_function":
        # Its y is the first column of its X, so only a model of the other columns may be fitted.
        with pytest.raises(SkepiError, match="'x0' is equal to y"):
            check(estimator)
        estimator = clone(estimator).set_params(metrics=[1, 2, 3])
    check(estimator)


@pytest.mark.parametrize(("spoil", "cause"), test_errors.FAULTS.values(), ids=test_errors.FAULTS)
def test_fit_and_score_name_the_cause(days, spoil, cause):
    test_errors.test_fit_and_score_name_the_cause(heat("no2", adjust=ADJUST), days, spoil, cause)


def test_fit_params(days, expected):
    X, params = days.filter(regex="^(?:date|o3|no2)"), fit_params(days)
    fitted = heat(date="date").fit(X, days.deaths, **params)
    assert_same(answers(fitted, X, days.deaths, **params), expected)


def test_an_array_holds_the_lags_of_one_metric(days):
    X, params = days[["o3", "o3_lag1"]].to_numpy(), fit_params(days)
    found = answers(heat().fit(X, days.deaths, **params), X, days.deaths, **params)
    named = answers(heat("o3", adjust=ADJUST).fit(days, days.deaths), days, days.deaths)
    assert_same(found, {name: named[name] for name in ["predict", "predict_rate_ratio", "score"]})


def test_incomplete_rows_are_counted_and_keep_their_place(days):
    fitted = heat("o3", adjust=ADJUST).fit(days, days.deaths)
    assert fitted.dropped_rows_ == {"missing o3": 3, "missing o3_lag1": 3, "missing temperature": 2}
    incomplete = days[["o3", "o3_lag1", "temperature"]].isna().any(axis=1)
    np.testing.assert_array_equal(np.isnan(fitted.predict(days)), incomplete)


def test_a_refit_that_fails_leaves_the_last_fit_whole(estimator, days, expected):
    estimator.fit(days, days.deaths).set_params(metrics="no2", thresholds=1000)
    with pytest.raises(SkepiError, match="No rule can be fitted"):
        estimator.fit(days, days.deaths)
    assert_same(answers(estimator, days, days.deaths), expected)


def test_a_search_scores_alike_under_both_spellings(days):
    def search(X, params, **more):
        pipeline = make_pipeline(LAGS, heat("no2", thresholds=days.no2.median(), **more))
        grid = GridSearchCV(pipeline, {"logicheatregressor__n_leaves": [1, 2]}, cv=KFold(3))
        return pd.DataFrame(grid.fit(X, days.deaths, **params).cv_results_).filter(like="score")

    X = days.drop(columns=["o3_lag1", "no2_lag1"])
    with config_context(enable_metadata_routing=True):
        routed = search(X, fit_params(days))
    by_formula = search(X, {}, adjust=ADJUST)
    assert_same({"scores": routed.filter(like="test")}, {"scores": by_formula.filter(like="test")})
