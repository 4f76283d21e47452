"""Inputs, state, and life inside scikit-learn."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import mannwhitneyu
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from skepi import Adjustment, SkepiError
from skepi.exceptions import DataWarning
from skepi.multinomial import cross_val_proba
from tests.multinomial.cases import CLASSES, EXPOSURES, STICKS, adjusted, make_cases, quick

CASES = make_cases(600)
X, Y, Z = CASES[EXPOSURES], CASES.label, CASES[["age", "sex"]]
FOLDS = [*StratifiedKFold(2).split(X, Y)]


@pytest.fixture(scope="module")
def model():
    return adjusted().fit(CASES, Y)


@pytest.fixture(scope="module")
def by_hand():
    """Each fold's score, and each row's held-out probabilities."""
    scores, probabilities = [], np.empty((len(Y), 4))
    for train, test in FOLDS:
        fit = adjusted().fit(CASES.iloc[train], Y[train])
        scores.append(fit.score(CASES.iloc[test], Y[test]))
        probabilities[test] = fit.predict_proba(CASES.iloc[test])
    return scores, probabilities


def pipeline():
    return Pipeline([("scale", StandardScaler()), ("model", quick(None))])


# The checks fit on their own, to tiny data, and have no place for an expected warning.
@pytest.mark.filterwarnings("ignore::skepi.exceptions.DataWarning")
@pytest.mark.filterwarnings("ignore:The chains have not converged")
@parametrize_with_checks([quick(None, classes=None, sampler="hmc", n_warmup=2, n_draws=3)])
def test_estimator_checks(estimator, check, monkeypatch):
    if check.func.__name__ == "check_estimators_pickle":
        # It asks for the class of rows with NaN, if fit takes them. So run it again on whole rows.
        with pytest.raises(SkepiError, match="so they have no class"):
            check(estimator)
        tags = get_tags(estimator)
        tags.input_tags.allow_nan = False
        monkeypatch.setattr(type(estimator), "__sklearn_tags__", lambda _: tags)
    if check.func.__name__ == "check_classifiers_classes":
        # Its three text labels have no order. So run it again with one chosen for the sticks.
        with pytest.raises(SkepiError, match="have no order"):
            check(estimator)
        estimator = clone(estimator).set_params(stick_order="largest")
    check(estimator)


def test_both_spellings_and_all_containers_agree(model):
    expected, numbers = model.predict_proba(CASES), np.column_stack([Z.age, Z.sex == "m"])
    polars = pl.DataFrame(CASES.to_dict("list"))
    matrices = Adjustment("age + sex").fit(CASES).matrices(CASES)
    for estimator, data, y, params in [
        (adjusted(), polars, polars["label"], {}),
        (adjusted(), CASES.convert_dtypes().set_axis([0] * len(Y)), Y.tolist(), {}),
        (adjusted(), CASES, Y.mask("|".join(CLASSES) == Y).astype("category"), {}),
        (quick(), X, Y, {"confounders": Z}),
        (quick(), X, Y, matrices),
        (quick(None), X.to_numpy(), Y.to_numpy(), {"confounders": numbers}),
        (quick(None), X.to_numpy(), Y, {"confounders": np.c_[np.ones(len(Y)), numbers]}),
    ]:
        estimator.fit(data, y, **params)
        assert_allclose(estimator.predict_proba(data, **params), expected, rtol=1e-7)
        assert_allclose(estimator.odds_ratios().upper, model.odds_ratios().upper, rtol=1e-7)
        assert_allclose(estimator.probability_changes().upper, model.probability_changes().upper)
        assert estimator.summary().index.is_unique


def test_shuffled_rows(model):
    rows = CASES.sample(frac=1, random_state=0)
    assert_allclose(adjusted().fit(rows, rows.label).coef_, model.coef_, rtol=1e-6)


def test_classes_as_integers_or_ordered_categories(model):
    codes = dict(zip(CLASSES, [1, 2, 10, 20], strict=True))
    joined = ["|".join(str(codes[name]) for name in label.split("|")) for label in Y]
    numbered = adjusted(classes=[*codes.values()]).fit(CASES, joined)
    assert numbered.classes_.tolist() == [1, 2, 10, 20]
    assert_allclose(numbered.predict_proba(CASES), model.predict_proba(CASES)[:, [2, 3, 1, 0]])
    known = CASES.truth.where(CASES.truth == Y)
    expected = model.complete_cases().odds_ratios(incremental=True).odds_ratio
    for y in known.map(codes), known.astype(pd.CategoricalDtype(CLASSES, ordered=True)):
        fit = adjusted(classes=None).fit(CASES, y)
        assert_allclose(fit.odds_ratios(incremental=True).odds_ratio, expected)
    with pytest.raises(SkepiError, match="needs the order of severity"):
        adjusted(classes=None, stick_order="largest").fit(CASES, known).odds_ratios(
            incremental=True
        )


def test_the_largest_class_goes_first_and_refits_keep_the_order():
    y = ["icu"] * 250 + ["mild"] * 150 + ["death"] * 80 + ["ward"] * 50 + ["ward|icu"] * 70
    fit = quick(stick_order="largest").fit(X, y)
    assert fit.stick_order_ == fit.complete_cases().stick_order_ == ["icu", "mild", "death", "ward"]


@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_workers_and_pickles_change_nothing():
    with parallel_config("threading"):  # processes take seconds to start
        one, two = (adjusted(sampler="hmc", n_warmup=150, n_jobs=n).fit(CASES, Y) for n in (1, 2))
    two = pickle.loads(pickle.dumps(two))
    assert_array_equal(one.posterior_["coef"], two.posterior_["coef"])
    assert_array_equal(one.impute(CASES, Y, n_draws=3), two.impute(CASES, Y, n_draws=3))
    pd.testing.assert_frame_equal(one.odds_ratios(), two.odds_ratios())


def test_incomplete_rows_stay_in_place():
    rows = CASES.assign(age=CASES.age.mask(CASES.index == 1))
    fit = adjusted().fit(rows, Y)
    assert fit.dropped_rows_ == {"missing age": 1}
    for result in fit.predict_proba(rows), fit.impute(rows, Y), fit.impute(rows, Y, n_draws=2).T:
        assert np.flatnonzero(pd.isna(result).any(axis=1)).tolist() == [1]
    assert np.isnan(fit.predict_proba(rows[1:2])).all()
    assert fit.score(rows, Y) == fit.score(rows.drop(1), Y.drop(1))
    with pytest.raises(SkepiError, match="first row 1, so they have no class"):
        fit.predict(rows)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, Y.replace("icu|death", "icu|dead"), "'dead' is not among the classes.*mean 'death'"),
        ({}, Y.replace("icu", "|"), r"'\|' in y allows no class"),
        ({}, Y.mask(Y != ""), "wholly unknown"),
        ({"classes": None}, Y, "list every class in classes="),
        ({"classes": None}, ["icu"] * len(Y), "at least two classes.*'icu'"),
        ({"classes": ["icu"]}, Y, "at least two classes"),
        ({"classes": ["icu", "icu"]}, Y, "must be distinct"),
        ({"stick_order": CLASSES[1:]}, Y, "list each class once"),
        ({"unresolved_weights": {"icu": 0}}, Y, "weight of 'icu' must be above 0"),
        ({"unresolved_weights": [1, 1, 2, 1]}, Y, "must be a dict"),
        ({"prior_scale": 0}, Y, "prior_scale must be above 0"),
        ({"sampler": "nuts"}, Y, "sampler must be one of"),
        ({"adjust": Adjustment("age", strata="sex")}, Y, "no strata or offset"),
        ({"adjust": Adjustment("sex", offset="age")}, Y, "no strata or offset"),
    ],
)
def test_bad_input_is_refused_and_the_last_fit_is_kept(model, params, y, message):
    fit = pickle.loads(pickle.dumps(model)).set_params(**params)
    with pytest.raises(SkepiError, match=message):
        fit.fit(CASES, y)
    assert fit.score(CASES, Y) == model.score(CASES, Y)


def test_fit_params_that_do_not_belong():
    with pytest.raises(SkepiError, match="Use one spelling"):
        adjusted().fit(CASES, Y, confounders=Z)
    for name in "strata", "offset":
        with pytest.raises(TypeError, match=name):
            quick().fit(X, Y, **{name: Z.age})


def test_searches_with_confounders_in_x(by_hand):
    assert_allclose(cross_val_score(adjusted(), CASES, Y, cv=2), by_hand[0])
    search = GridSearchCV(adjusted(), {"prior_scale": [0.001, 1]}, cv=2).fit(CASES, Y)
    assert search.best_params_ == {"prior_scale": 1}


def test_a_pipeline_routes_confounders(model, by_hand):
    with config_context(enable_metadata_routing=True):
        fit = pipeline().fit(X, Y, confounders=Z)
        assert_allclose(fit.predict_proba(X, confounders=Z), model.predict_proba(CASES))
        assert_allclose(fit.predict_log_proba(X, confounders=Z), model.predict_log_proba(CASES))
        assert_array_equal(fit.predict(X, confounders=Z), model.predict(CASES))
        assert_allclose(fit.score(X, Y, confounders=Z), model.score(CASES, Y))
        scores = cross_val_score(pipeline(), X, Y, cv=2, params={"confounders": Z})
        assert_allclose(scores, by_hand[0])
        search = GridSearchCV(pipeline(), {"model__prior_scale": [0.001, 1]}, cv=2)
        assert_allclose(search.fit(X, Y, confounders=Z).best_score_, np.mean(by_hand[0]))


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_without_routing_a_search_stops_with_the_remedy(scoring):
    search = GridSearchCV(quick(), {"prior_scale": [1]}, cv=2, scoring=scoring)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with pytest.raises(UserWarning, match=r"enable_metadata_routing.*adjust=Adjustment"):
            search.fit(X, CASES.truth, confounders=Z)


def test_stock_log_loss_and_auc_equal_a_direct_computation():
    fit, truth = adjusted(stick_order=STICKS).fit(CASES, CASES.truth), CASES.truth.to_numpy()
    p = dict(zip(fit.classes_, fit.predict_proba(CASES).T, strict=True))
    direct = np.mean([np.log(p[name][row]) for row, name in enumerate(truth)])
    assert direct > np.log(1 / 4)
    assert_allclose(
        [get_scorer("neg_log_loss")(fit, CASES, truth), fit.score(CASES, truth)], direct
    )
    sides = [(p[name][truth == name], p[name][truth != name]) for name in CLASSES]
    areas = [mannwhitneyu(a, b).statistic / len(a) / len(b) for a, b in sides]
    assert_allclose(get_scorer("roc_auc_ovr")(fit, CASES, truth), np.mean(areas))


def test_out_of_fold_probabilities(by_hand):
    assert_allclose(cross_val_proba(adjusted(), CASES, Y, cv=2), by_hand[1])
    assert_allclose(cross_val_proba(pipeline(), X, Y, confounders=Z, cv=2), by_hand[1])
    with pytest.raises(SkepiError, match="each row exactly once"):
        cross_val_proba(adjusted(), CASES, Y, cv=FOLDS[:1])


@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_a_class_never_seen_alone_or_absent_from_a_fold_keeps_its_column():
    model = quick(sampler="hmc", n_warmup=30, n_draws=20)
    fit = clone(model).fit(X, Y.replace("death", "icu|death"))
    assert fit.classes_.tolist() == sorted(CLASSES)
    assert_allclose(fit.predict_proba(X).sum(axis=1), 1)
    y = CASES.truth.mask((CASES.truth == "death") & (CASES.index >= 300), "icu")
    with pytest.warns(DataWarning, match="No label allows the class 'death'"):
        death = cross_val_proba(model, X, y, cv=KFold(2))[:, 0]
    assert 0 < death[:300].mean() < 0.02 < 0.15 < death[300:].mean()
    with pytest.raises(SkepiError, match="Some fold lacks a class"):
        cross_val_proba(model.set_params(classes=None, stick_order="largest"), X, y, cv=KFold(2))
