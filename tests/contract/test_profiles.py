"""The contract, for a sampler. Its chains are far too short here, and every fit must say so."""

import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from skepi import ProfileRegressionDP, SkepiError
from skepi.exceptions import ConvergenceWarning
from skepi.simulate import make_profiles
from tests.contract import test_errors, test_inputs, test_scikit_learn
from tests.contract.count_models import ADJUST, EXPOSURES, Model, assert_same, fit_params

SHORT = {"n_chains": 1, "n_warmup": 10, "n_draws": 5, "initial_clusters": 3, "random_state": 0}


def profiles(exposures=None, **params):
    return ProfileRegressionDP(exposures, **SHORT | params)


def fit(estimator, X, y, **params):
    with pytest.warns(ConvergenceWarning, match="not converged"):
        return estimator.fit(X, y, **params)


def answers(model, X, y, **params):
    return {
        "predict": model.predict(X, **params),
        "predict_rate_ratio": model.predict_rate_ratio(X),
        "predict_interval": model.predict_interval(X, **params).to_numpy(),
        "check_held_out": model.check_held_out(X, y, **params).to_numpy(),
        "score": model.score(X, y, **params),
        "summary": model.summary(),
        "labels": model.labels_,
    }


@pytest.fixture(scope="module")
def model():
    return Model(profiles, {"log": [False, True]})


@pytest.fixture(scope="module")
def city(city):
    planted = make_profiles(1096, n_exposures=2, rate_ratios=(1, 1.3), random_state=0).frame
    return city.assign(
        o3=planted.number.where(city.o3.notna()), no2=planted.pm10, deaths=planted.deaths
    )


@pytest.fixture(scope="module")
def fitted(city):
    return fit(profiles(EXPOSURES, adjust=ADJUST), city, city.deaths)


@pytest.fixture(scope="module")
def expected(fitted, city):
    assert np.ptp(fitted.predict_rate_ratio(city)) > 0.1
    return answers(fitted, city, city.deaths)


test_rows_that_do_not_line_up = test_errors.test_rows_that_do_not_line_up
test_parameters_that_cannot_work = test_errors.test_parameters_that_cannot_work


# The checks fit on their own, to tiny data, and have no place for an expected warning.
@pytest.mark.filterwarnings("ignore::skepi.exceptions.DataWarning")
@pytest.mark.filterwarnings("ignore:The chains have not converged")
@parametrize_with_checks([profiles(n_warmup=2, n_draws=3)])
def test_estimator_checks(estimator, check):
    if check.func.__name__ == "check_regressors_no_decision_function":
        # Its y is the first column of its X, so only a model of the other columns may be fitted.
        with pytest.raises(SkepiError, match="'x0' is equal to y"):
            check(estimator)
        estimator = clone(estimator).set_params(exposures=[1, 2, 3])
    check(estimator)


@pytest.mark.parametrize("spell", test_inputs.SPELLINGS.values(), ids=test_inputs.SPELLINGS)
def test_spellings_of_a_frame(estimator, days, expected, spell):
    X = spell(days)
    assert_same(answers(fit(estimator, X, X["deaths"]), X, X["deaths"]), expected)


@pytest.mark.parametrize("spell", [lambda X: X, np.asarray], ids=["pandas", "numpy"])
def test_fit_params(days, expected, spell):
    X, params = spell(days[EXPOSURES]), ordered_params(days)
    found = answers(fit(profiles(), X, days.deaths, **params), X, days.deaths, **params)
    assert_same(found, expected)


def ordered_params(days):
    """Draws depend on the order of the columns and of the strata, so it is that of ``ADJUST``."""
    params, dates = fit_params(days), days.date.dt
    return params | {
        "confounders": params["confounders"][["temperature", "square", "wind"]],
        "strata": 1000 * dates.year + 10 * dates.month + dates.day_of_week,
    }


FAULTS = {name: fault for name, fault in test_errors.FAULTS.items() if name != "no usable rows"}


@pytest.mark.parametrize(("spoil", "cause"), FAULTS.values(), ids=FAULTS)
def test_fit_and_score_name_the_cause(fitted, days, spoil, cause):
    bad = spoil(days)
    with pytest.raises(SkepiError, match=cause):
        clone(fitted).fit(bad, bad.deaths)
    with pytest.raises(SkepiError, match=cause):
        fitted.score(bad, bad.deaths)


def test_only_rows_without_a_confounder_are_lost_and_they_keep_their_place(fitted, expected):
    assert fitted.dropped_rows_ == {"missing temperature": 3}
    for values in (expected["predict"], expected["predict_interval"][:, 0], fitted.membership_):
        assert np.unique(np.nonzero(np.isnan(values))[0]).tolist() == [401, 700, 900]
    assert np.flatnonzero(fitted.labels_ == -1).tolist() == [401, 700, 900]
    assert np.isfinite(expected["predict_rate_ratio"]).all()


def test_unseen_strata_point_to_calls_that_work(estimator, days):
    train, test = days[:731], days[731:]
    with pytest.raises(SkepiError, match=r"Unseen stratum.*predict_rate_ratio"):
        fit(estimator, train, train.deaths).predict(test)
    assert estimator.score(test, test.deaths) > 0.05


def test_a_pickle_gives_the_same_answers_and_holds_no_unused_column(estimator, days, expected):
    saved = pickle.dumps(fit(estimator, days.assign(note="confidential"), days.deaths))
    assert_same(answers(pickle.loads(saved), days, days.deaths), expected)
    assert b"confidential" not in saved
    assert len(saved) < 2000 * len(days)


def test_no_global_random_state_is_touched(estimator, days):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    answers(fit(estimator.set_params(random_state=None), days, days.deaths), days, days.deaths)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_a_refit_that_fails_leaves_the_last_fit_whole(estimator, days, expected):
    fit(estimator, days, days.deaths)
    with pytest.raises(SkepiError, match="'no2' is constant"):
        estimator.fit(days[:500].assign(no2=1), days.deaths[:500])
    assert_same(answers(estimator, days, days.deaths), expected)


@pytest.mark.parametrize("method", ["summary", "profiles", "diagnostics", "resume", "sensitivity"])
def test_tables_need_a_fit(estimator, method):
    with pytest.raises(NotFittedError):
        getattr(estimator, method)()


def test_a_search_scores_alike_under_both_spellings(model, days):
    def search(**params):
        return GridSearchCV(profiles(EXPOSURES, **params), model.grid, cv=KFold(3), refit=False)

    by_formula = fit(search(adjust=ADJUST), days, days.deaths)
    with config_context(enable_metadata_routing=True):
        routed = fit(search(), days, days.deaths, **ordered_params(days))
    scores = test_scikit_learn.fold_scores(routed)
    np.testing.assert_allclose(scores, test_scikit_learn.fold_scores(by_formula), atol=1e-8)
    assert scores.min() > 0.05
    with pytest.raises(UserWarning, match=r"enable_metadata_routing=True.*adjust=Adjustment"):
        fit(search(), days, days.deaths, **ordered_params(days))
