"""scikit-learn's own checks, and its searches under both spellings of the confounders."""

import warnings

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from skepi import SkepiError
from skepi.glm import AdjustedPoissonRegressor
from skepi.pooling import TwoStage
from skepi.preprocessing import Lags
from tests.contract.count_models import ADJUST, COUNT_MODELS, EXPOSURES, fit_params

in_a_pipeline = pytest.mark.parametrize("piped", [False, True], ids=["alone", "pipeline"])


@pytest.mark.filterwarnings("ignore::skepi.exceptions.DataWarning")  # the checks' data are tiny
@parametrize_with_checks([model.kind(**model.small) for model in COUNT_MODELS])
def test_estimator_checks(estimator, check):
    if check.func.__name__ == "check_regressors_no_decision_function":
        # Its y is the first column of its X, so only a model of the other columns may be fitted.
        with pytest.raises(SkepiError, match="'x0' is equal to y"):
            check(estimator)
        estimator = clone(estimator).set_params(exposures=[1, 2, 3])
    if check.func.__name__ == "check_sample_weight_equivalence_on_dense_data":
        with pytest.raises(SkepiError, match="no degrees of freedom"):  # 30 columns on 9 rows
            check(estimator)
        estimator = clone(estimator).set_params(exposures=[0, 1])
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimators_unfitted",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_two_stage_passes_the_checks_that_need_no_column_of_groups(check):
    getattr(estimator_checks, check)("TwoStage", TwoStage(AdjustedPoissonRegressor([1]), by=0))


def test_two_stage_is_searched_alike_under_both_spellings(days):
    days["half"] = days.date.dt.month % 2
    grid = {"estimator__exposures": [["no2"], EXPOSURES]}
    by_formula, routed = (
        GridSearchCV(TwoStage(AdjustedPoissonRegressor(adjust=adjust), "half"), grid, cv=KFold(3))
        for adjust in (ADJUST, None)
    )
    by_formula.fit(days, days.deaths)
    with config_context(enable_metadata_routing=True):
        routed.fit(days, days.deaths, **fit_params(days))
    np.testing.assert_allclose(fold_scores(routed), fold_scores(by_formula), atol=1e-10)
    assert np.ptp(fold_scores(routed)) > 0.01


def search(model, piped, n_jobs=2, **params):
    estimator, grid = model.kind(EXPOSURES, **params), model.grid
    if piped:
        estimator = Pipeline([("lags", Lags("pm10", lags=[1], date="date")), ("model", estimator)])
        grid = {f"model__{name}": values for name, values in grid.items()}
    return GridSearchCV(estimator, grid, cv=KFold(3), n_jobs=n_jobs)


def fold_scores(search):
    return np.array([search.cv_results_[f"split{k}_test_score"] for k in range(3)])


@in_a_pipeline
def test_a_search_scores_alike_under_both_spellings(model, days, piped):
    by_formula = search(model, piped, adjust=ADJUST).fit(days, days.deaths)
    with config_context(enable_metadata_routing=True):
        routed = search(model, piped).fit(days, days.deaths, **fit_params(days))
    np.testing.assert_allclose(fold_scores(routed), fold_scores(by_formula), atol=1e-10)
    assert routed.best_params_ == by_formula.best_params_
    assert np.ptp(routed.cv_results_["mean_test_score"]) > 0.01

    best = {name.removeprefix("model__"): value for name, value in routed.best_params_.items()}
    train, test = days[366:], days[:366]
    by_hand = model.kind(EXPOSURES, adjust=ADJUST).set_params(**best).fit(train, train.deaths)
    first_fold = fold_scores(routed)[0, routed.best_index_]
    assert first_fold == pytest.approx(by_hand.score(test, test.deaths))


@in_a_pipeline
def test_a_search_without_routing_stops_with_both_remedies(model, days, piped):
    assert_stops_without_routing(model, days, piped, n_jobs=None)


def assert_stops_without_routing(model, days, piped, n_jobs):
    params = {"model__" * piped + name: value for name, value in fit_params(days).items()}
    unrouted = search(model, piped, n_jobs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # else pytest's own filter would stop the search
        with pytest.raises(UserWarning, match=r"enable_metadata_routing=True.*adjust=Adjustment"):
            unrouted.fit(days, days.deaths, **params)
    assert not hasattr(unrouted, "best_params_")


def test_a_stock_scorer_on_unseen_strata_stops_the_search(model, days):
    stock = search(model, False, None, adjust=ADJUST).set_params(scoring="r2")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with pytest.raises(UserWarning, match=r"Unseen stratum.*predict_rate_ratio"):
            stock.fit(days, days.deaths)


def test_a_pipeline_routes_to_predict(model, days, expected):
    pipeline, params = search(model, True).estimator, fit_params(days)
    with config_context(enable_metadata_routing=True):
        predicted = pipeline.fit(days, days.deaths, **params).predict(days, **params)
    np.testing.assert_allclose(predicted, expected["predict"])


def test_a_search_without_routing_stops_in_worker_processes(days):
    """Last, and for one model, because the error ends the workers and they are slow to start."""
    assert_stops_without_routing(COUNT_MODELS[1], days, piped=True, n_jobs=2)
