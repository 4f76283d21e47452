"""The three regressions on people, against R, statsmodels and plain computations."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.discrete.conditional_models import ConditionalLogit

from skepi import Adjustment, DayTypeTree, SkepiError
from skepi.exceptions import ConvergenceWarning
from skepi.glm import AdjustedLinearRegressor as Linear
from skepi.glm import AdjustedLogisticRegressor as Logistic
from skepi.glm import AdjustedPoissonRegressor as Counts
from skepi.glm import compare_outcomes
from skepi.logic import LogicRegressor

EXPOSURES = ["no2", "smoker"]
AGE = Adjustment("age")
FAMILIES = {
    "visits": (Counts, sm.families.Poisson(), "rate_ratio"),
    "pressure": (Linear, sm.families.Gaussian(), "difference"),
    "case": (Logistic, sm.families.Binomial(), "odds_ratio"),
}
each_outcome = pytest.mark.parametrize("outcome", FAMILIES)


def close(actual, expected, rtol=1e-6):
    np.testing.assert_allclose(actual, expected, rtol=rtol)


def make_people(seed, n=600):
    rng = np.random.default_rng(seed)
    area = rng.integers(30, size=n)
    people = pd.DataFrame(
        {"area": area, "site": rng.integers(4, size=n), "age": rng.normal(size=n)}
    )
    people["no2"] = rng.normal(size=n) + people.age / 2 + rng.normal(size=30)[area]
    people["smoker"] = rng.integers(2, size=n)
    people["known"], people["weight"] = rng.normal(0, 0.3, n), rng.uniform(0.2, 5, n)
    eta = 0.4 * people.no2 + 0.5 * people.smoker + 0.3 * people.age + rng.normal(0, 0.3, 30)[area]
    people["visits"], people["case"] = rng.poisson(np.exp(eta)), rng.binomial(1, expit(eta - 1))
    return people.assign(pressure=eta + rng.normal(size=n), matched=np.arange(n) // 6)


@pytest.fixture
def people():
    return make_people(0)


def regression(outcome, **params):
    defaults = {"exposures": EXPOSURES, "adjust": AGE, "dependence": "independent"}
    return FAMILIES[outcome][0](**defaults | params)


def design(people, columns=(*EXPOSURES, "age")):
    return people[[*columns]].assign(const=1.0)


def plain_fit(people, outcome, columns=(*EXPOSURES, "age"), **params):
    model = sm.GLM(people[outcome], design(people, columns), FAMILIES[outcome][1], **params)
    return model.fit(tol=1e-13)


def conditional_fit(people, columns=(*EXPOSURES, "age"), **params):
    people = people[people.groupby("matched").case.transform("nunique") == 2]
    params = {name: people[column].to_numpy() for name, column in params.items()}
    model = ConditionalLogit(people.case, people[[*columns]], groups=people.matched, **params)
    return model.fit(method="newton", disp=False)


def test_nhanes_matches_r(real_data, shared):
    reference = json.loads((shared / "reference" / "r_lags_and_pooling.json").read_text())
    r, survey = reference["nhanes_logistic"], real_data("nhanes_health")
    poor = survey.HealthGen.isin(["Fair", "Poor"]).where(survey.HealthGen.notna()).astype(float)
    model = Logistic(["BMI", "Poverty"], adjust=Adjustment("ns(Age, 3) + Gender")).fit(survey, poor)
    assert model.diagnostics()["rows used"] == r["rows"]
    close(model.coef_, r["coef"])
    close(model.deviance_, r["deviance"])
    np.testing.assert_allclose(np.sqrt(np.diag(model.covariance_)), r["se"], rtol=0, atol=1e-6)


def test_infert_matches_clogit(real_data, r_results):
    r, women = r_results["infert_conditional_logit"], real_data("infert")
    model = Logistic(["spontaneous", "induced"]).fit(women, women.case, strata=women.stratum)
    close(model.coef_, r["coef"])
    close(np.sqrt(np.diag(model.covariance_)), r["se"])
    close(model.deviance_, -2 * r["loglik"])


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("clustered", [False, True], ids=["rows", "clusters"])
@pytest.mark.parametrize("weighted", [False, True], ids=["equal", "weighted"])
@pytest.mark.parametrize("sites", [False, True], ids=["crude", "sites and offset"])
@each_outcome
def test_estimates_and_errors_match_statsmodels(people, outcome, sites, weighted, clustered):
    adjust, X = AGE, design(people)
    if sites:
        X = X.join(pd.get_dummies(people.site, drop_first=True, dtype=float))
        adjust = Adjustment("age", strata="site", offset="known")
    if sites and outcome == "case":  # whose strata would be conditioned on
        adjust = Adjustment("age + C(site)", offset="known")
    weights, offset = people.weight if weighted else None, people.known if sites else None
    model = regression(outcome, adjust=adjust, cluster="area" if clustered else None)
    model.fit(people, people[outcome], sample_weight=weights)

    glm = sm.GLM(people[outcome], X, FAMILIES[outcome][1], offset=offset, var_weights=weights)
    errors = {"scale": "X2"} if outcome == "visits" else {}
    if weighted or clustered:  # HC1 is CR1 with a cluster for each row
        groups = people.area if clustered else np.arange(len(people))
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    expected = glm.fit(tol=1e-13, **errors)
    close(model.coef_, expected.params.iloc[:2])
    close(model.covariance_, expected.cov_params().iloc[:2, :2])
    close(model.predict(people), expected.fittedvalues)


def test_least_squares_takes_students_t(people):
    model, X = Linear(EXPOSURES, adjust=AGE).fit(people, people.pressure), design(people)
    table, ols = model.summary(), sm.OLS(people.pressure, X).fit()
    for prefix in "", "naive_":
        close(table[[f"{prefix}lower", f"{prefix}upper"]], ols.conf_int()[:2])
        close(table[f"{prefix}p_value"], ols.pvalues[:2])
    close([model.dispersion_, model.deviance_], [ols.scale, ols.ssr])
    model.fit(people, people.pressure, sample_weight=people.weight)
    wls = sm.WLS(people.pressure, X, people.weight).fit(cov_type="HC1")
    close(model.covariance_, wls.cov_params().iloc[:2, :2])


def test_matched_sets_match_statsmodels(people):
    adjust = Adjustment("age", strata="matched", offset="known")
    model = Logistic(EXPOSURES, adjust=adjust).fit(people, people.case)
    expected = conditional_fit(people, offset="known")
    close(model.coef_, expected.params[:2])
    close(model.covariance_, expected.cov_params().iloc[:2, :2], 1e-5)
    close(model.deviance_, -2 * expected.llf)
    chances = people.assign(chance=model.predict(people)).groupby("matched")[["chance", "case"]]
    close(*chances.sum().T.to_numpy())


def test_clusters_of_matched_sets_get_the_sandwich(people):
    people = people[people.groupby("matched").case.transform("nunique") == 2]
    people = people.assign(area=people.matched // 4)
    model = Logistic(EXPOSURES, adjust=Adjustment("age", strata="matched"), cluster="area")
    fit, n = conditional_fit(people), len(people)
    scores = [
        fit.model.score_grp(k, fit.params.to_numpy()) for k in range(people.matched.nunique())
    ]
    sums = pd.DataFrame(scores).groupby(people.matched.unique() // 4).sum().to_numpy()
    errors = sums @ fit.cov_params().to_numpy()[:, :2]
    factor = len(sums) / (len(sums) - 1) * (n - 1) / (n - 4)
    close(model.fit(people, people.case).covariance_, factor * errors.T @ errors, 1e-5)


def test_a_matched_set_of_weight_two_counts_twice(people):
    model, twice = Logistic(EXPOSURES, adjust=Adjustment(strata="matched")), people.matched < 40
    doubled = pd.concat([people, people[twice].assign(matched=lambda d: d.matched + 1000)])
    expected = clone(model).fit(doubled, doubled.case).coef_
    close(model.fit(people, people.case, sample_weight=1 + twice).coef_, expected)
    with pytest.raises(SkepiError, match="sample_weight varies within a matched set"):
        model.fit(people, people.case, sample_weight=people.weight)


@pytest.mark.parametrize("dependence", ["independent", "serial"])
@each_outcome
def test_the_scale_of_the_weights_changes_nothing(people, outcome, dependence):
    model, y = regression(outcome, dependence=dependence), people[outcome]
    expected = model.fit(people, y, sample_weight=people.weight).summary()
    for scale in 1e-9, 1e9:
        model.fit(people, y, sample_weight=scale * people.weight)
        pd.testing.assert_frame_equal(model.summary(), expected)


@each_outcome
def test_rows_of_zero_weight_are_dropped_and_counted(people, outcome):
    weights, rest = people.weight * (people.index >= 50), people[50:]
    model = regression(outcome).fit(people, people[outcome], sample_weight=weights)
    expected = regression(outcome).fit(rest, rest[outcome], sample_weight=rest.weight)
    pd.testing.assert_frame_equal(model.summary(), expected.summary())
    assert model.dropped_rows_ == {"zero weight": 50}
    with pytest.raises(SkepiError, match="negative"):
        model.fit(people, people[outcome], sample_weight=weights - 1)


@pytest.mark.parametrize(
    "params",
    [{}, {"cluster": "area"}, {"adjust": Adjustment("age", strata="matched")}],
    ids=["people", "clusters", "matched"],
)
@pytest.mark.parametrize("kind", ["complete", "quasi", "one person", "protective"])
def test_separation_is_named_and_gets_no_interval(people, kind, params):
    case, mixed = people.case, people.groupby("matched").case.transform("nunique") == 2
    people["marker"] = {
        "complete": 2 * case + np.tanh(people.known),
        "quasi": case * (people.index % 5 == 0),
        "one person": people.index == (case * mixed).idxmax(),
        "protective": (1 - case) * (people.index % 5 == 0),
    }[kind]
    with pytest.warns(ConvergenceWarning, match="separation") as caught:
        model = regression("case", exposures=["marker", "no2"], **params).fit(people, case)
    assert "'marker' runs to infinity" in str(caught[-1].message)
    table = model.summary()
    assert model.coef_[0] == (-np.inf if kind == "protective" else np.inf)
    assert table.filter(regex="lower|upper|p_value").loc["marker"].isna().all()
    assert np.isnan(model.covariance_[0]).all()
    assert np.isfinite(model.predict(people)).all()
    if kind == "complete":  # which leaves nothing to say about the other exposure
        assert np.isnan(model.coef_[1])
        assert table.filter(regex="lower|upper|p_value").loc["no2"].isna().all()
    else:
        fit = conditional_fit if "adjust" in params else lambda d, **k: plain_fit(d, "case", **k)
        close(model.coef_[1], fit(people[people.marker == 0], columns=["no2", "age"]).params["no2"])


def test_separation_in_a_confounder_leaves_the_exposures_estimates(people):
    people["rare"] = people.case * (people.index % 9 == 0)
    model = Logistic(EXPOSURES, adjust=Adjustment("age + rare")).fit(people, people.case)
    expected = plain_fit(people[people.rare == 0], "case")
    close(model.coef_, expected.params[:2])
    close(model.covariance_, expected.cov_params().iloc[:2, :2])
    curve = model.confounder_curves().query("variable == 'rare' and value == 1")
    assert np.isinf(curve.odds_ratio.item())
    assert curve[["lower", "upper"]].isna().all(axis=None)


def test_a_confounder_that_separates_everyone_leaves_no_estimate(people):
    people["age"] = 2 * people.case + np.tanh(people.known)
    with pytest.warns(UserWarning, match="separat"):
        model = regression("case").fit(people, people.case)
    assert np.isnan(model.coef_).all()
    assert model.summary().filter(regex="lower|upper|p_value").isna().all(axis=None)


@pytest.mark.parametrize("params", [{}, {"cluster": "area"}, {"dependence": "serial"}], ids=str)
@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1), (0, 1e-15), (0, 1e15), (-1, 1e-8)])
def test_the_origin_and_unit_of_a_measurement_do_not_matter(people, origin, unit, params):
    model, y = regression("pressure", **params), origin + unit * people.pressure
    expected, score = (
        model.fit(people, people.pressure).summary(),
        model.score(people, people.pressure),
    )
    table, figures = model.fit(people, y).summary(), ["difference", "lower", "upper"]
    close(table[figures] / unit, expected[figures], 1e-5)
    close(table.p_value, expected.p_value, 1e-4)
    close(model.score(people, y), score, 1e-5)


@each_outcome
def test_predictions_and_score_on_other_people(people, outcome):
    model, fit = regression(outcome).fit(people, people[outcome]), plain_fit(people, outcome)
    others = make_people(1)
    close(model.predict(others), fit.predict(design(others)))
    assert hasattr(model, "predict_proba") == hasattr(model, "classes_") == (outcome == "case")
    effect = others[EXPOSURES] @ fit.params[:2]
    for weights in None, others.weight:
        alone, fixed = (
            plain_fit(others, outcome, ["age"], offset=offset, var_weights=weights).deviance
            for offset in (None, effect)
        )
        close(model.score(others, others[outcome], weights), 1 - fixed / alone)


def test_probabilities_keep_incomplete_rows_in_place(people):
    model = regression("case").fit(people, people.case == 1)
    chances = plain_fit(people, "case").fittedvalues.where(people.index != 3)
    people.loc[3, "no2"] = np.nan
    close(model.predict_proba(people), np.column_stack([1 - chances, chances]))


def test_new_matched_sets_share_one_case(people):
    model = Logistic(EXPOSURES, adjust=Adjustment(strata="matched")).fit(people, people.case)
    others = make_people(1).assign(matched=lambda d: d.matched + 1000)
    odds = np.exp(others[EXPOSURES] @ model.coef_)
    close(model.predict(others), odds / odds.groupby(others.matched).transform("sum"))


@pytest.mark.parametrize("outcome", ["pressure", "case"])
def test_tables_and_plot(people, outcome):
    model, fit = regression(outcome).fit(people, people[outcome]), plain_fit(people, outcome)
    measure, shown = FAMILIES[outcome][2], np.exp if outcome == "case" else np.asarray
    test = fit.t_test([2, 1, 0, 0], use_t=outcome == "pressure")
    table = model.contrast({"no2": 3, "smoker": 1}, {"no2": 1, "smoker": 0})
    close(
        table[[measure, "lower", "upper"]].iloc[0], shown(np.append(test.effect, test.conf_int()))
    )
    curve = model.confounder_curves()
    close(curve[measure], shown(fit.params.age * (curve.value - curve.relative_to)))
    facts = model.diagnostics()
    assert facts["rows used"] == model.summary().n.iloc[0] == 600
    assert facts["residual degrees of freedom"] == fit.df_resid
    assert not facts.index.str.contains("day|event|autocorrelation").any()
    display = model.plot_forest()
    close(display.points_[""].get_xdata(), shown(fit.params[:2]))
    assert display.ax_.get_xscale() == ("log" if outcome == "case" else "linear")
    with pytest.raises(SkepiError, match="not taken as a series"):
        model.residual_autocorrelation()


@pytest.mark.parametrize("outcome", ["pressure", "case"])
def test_several_outcomes_get_bonferronis_correction(people, outcome):
    people["other"], model = people.known > 0, regression(outcome)
    table = compare_outcomes(model, people, [outcome, "other"], sample_weight=people.weight)
    alone = model.fit(people, people[outcome], sample_weight=people.weight).summary(0.975)
    close(table.loc[outcome, ["lower", "upper"]], alone[["lower", "upper"]])
    close(table.loc[outcome, "p_value"], 2 * alone.p_value)


@pytest.mark.parametrize("cluster", [None, "block"])
@each_outcome
def test_neither_the_order_of_people_nor_the_spelling_matters(people, outcome, cluster):
    people["block"] = people.matched // 3
    adjust = Adjustment("age", strata="matched", offset="known")
    model = regression(outcome, adjust=adjust, cluster=cluster)
    expected, means = model.fit(people, people[outcome]).summary(), model.predict(people)
    for rows in people.sample(frac=1, random_state=0), people.sort_values(outcome):
        pd.testing.assert_frame_equal(model.fit(rows, rows[outcome]).summary(), expected)
        params = {"confounders": rows[["age"]], "strata": rows.matched, "offset": rows.known}
        by_params = regression(outcome, adjust=None, cluster=cluster)
        by_params.fit(rows, rows[outcome], **params)
        pd.testing.assert_frame_equal(by_params.summary(), expected)
        close(by_params.predict(rows, **params), means[rows.index])


@pytest.mark.parametrize("date", [None, "date"])
@each_outcome
def test_auto_is_serial_for_counts_and_for_named_dates(people, outcome, date):
    people["date"] = pd.date_range("2000", periods=len(people))
    auto, serial, independent = (
        regression(outcome, date=date, dependence=dependence).fit(people, people[outcome])
        for dependence in ("auto", "serial", "independent")
    )
    assert not np.array_equal(serial.covariance_, independent.covariance_)
    close(auto.covariance_, (serial if date or outcome == "visits" else independent).covariance_)


def test_clusters_are_no_exposure_and_no_series(people):
    X = people[[*EXPOSURES, "area"]]
    assert Linear(cluster="area").fit(X, people.pressure).exposures_ == EXPOSURES
    with pytest.raises(SkepiError, match="Give one of them"):
        Linear(cluster="area", dependence="serial").fit(X, people.pressure)
    with pytest.raises(SkepiError, match="one cluster"):
        Linear(cluster="area").fit(X.assign(area=1), people.pressure).summary()
    with pytest.raises(SkepiError, match="No exposure"):
        Linear(cluster="area").fit(X[["area"]], people.pressure)


@pytest.mark.parametrize("remedy", [{"cluster": "city"}, {"dependence": "independent"}], ids=str)
@each_outcome
def test_the_remedies_for_stacked_cities_work(people, outcome, remedy):
    dates = np.tile(pd.date_range("2000", periods=60), 10)
    cities = people.assign(city=people.index // 60, date=dates)
    model = regression(outcome, date="date", dependence="auto")
    with pytest.raises(SkepiError, match=r"stacked.*cluster='city', or dependence='independent'"):
        model.fit(cities, cities[outcome])
    model.set_params(**remedy).fit(cities, cities[outcome])
    undated = regression(outcome, **remedy).fit(people.assign(city=cities.city), people[outcome])
    pd.testing.assert_frame_equal(model.summary(), undated.summary())
    close(model.score(cities, cities[outcome]), undated.score(cities, cities[outcome]))


@pytest.mark.parametrize("kind", [Counts, DayTypeTree, LogicRegressor])
def test_an_outcome_that_is_no_count_names_its_family(people, kind):
    with pytest.raises(SkepiError, match="family='binomial' or AdjustedLogisticRegressor"):
        kind("smoker").fit(people, people.case)
    with pytest.raises(SkepiError, match="family='normal' or AdjustedLinearRegressor"):
        kind("smoker").fit(people, people.pressure)


def test_counts_of_zero_and_one_still_fit(people):
    for params, offset in ({"date": "date"}, None), ({}, people.known):
        dated = people.assign(date=pd.date_range("2000", periods=600)) if params else people
        model = Counts(EXPOSURES, **params).fit(dated, people.case, offset=offset)
        expected = plain_fit(people.assign(visits=people.case), "visits", EXPOSURES, offset=offset)
        close(model.coef_, expected.params[:2])
    people["case"] = 1 * (people.groupby("matched").pressure.rank() == 6)
    model = Counts(EXPOSURES).fit(people, people.case, strata=people.matched)
    close(model.coef_, conditional_fit(people, EXPOSURES).params)


def test_a_logistic_model_needs_zeros_and_ones(people):
    with pytest.raises(SkepiError, match="1 for yes and 0 for no"):
        regression("case").fit(people, people.case + 1)
    with pytest.raises(SkepiError, match="both cases and controls"):
        regression("case").fit(people, 0 * people.case)


@pytest.mark.parametrize(
    ("outcome", "scoring", "metric"),
    [
        ("case", "roc_auc", metrics.roc_auc_score),
        ("case", "neg_log_loss", lambda y, p: -metrics.log_loss(y, p)),
        ("case", "neg_brier_score", lambda y, p: -metrics.brier_score_loss(y, p)),
        ("pressure", "r2", metrics.r2_score),
    ],
)
def test_stock_scorers(people, outcome, scoring, metric):
    test, fit = people[:300], plain_fit(people[300:], outcome)
    expected = metric(test[outcome], fit.predict(design(test)))
    for y in [people[outcome]] + [people.case == 1] * (outcome == "case"):
        scores = cross_val_score(regression(outcome), people, y, scoring=scoring, cv=KFold(2))
        close(scores[0], expected)


@each_outcome
def test_a_search_routes_confounders_and_weights_through_a_pipeline(people, outcome):
    X, y = people[[*EXPOSURES, "known"]], people[outcome]
    with config_context(enable_metadata_routing=True):
        model = regression(outcome, adjust=None).set_fit_request(sample_weight=True)
        scale = StandardScaler().set_fit_request(sample_weight=False).set_output(transform="pandas")
        pipeline = Pipeline(
            [("scale", scale), ("model", model.set_score_request(sample_weight=True))]
        )
        search = GridSearchCV(pipeline, {"model__exposures": [["known"], EXPOSURES]}, cv=KFold(2))
        search.fit(X, y, confounders=people[["age"]], sample_weight=people.weight)
        assert hasattr(search, "predict_proba") == (outcome == "case")
        if outcome == "case":
            expected = plain_fit(people, outcome, var_weights=people.weight).fittedvalues
            close(
                search.best_estimator_.predict_proba(X, confounders=people[["age"]])[:, 1], expected
            )
    train, test = people[300:], people[:300]
    by_hand = regression(outcome).fit(train, train[outcome], sample_weight=train.weight)
    assert search.best_index_ == 1
    close(
        search.cv_results_["split0_test_score"][1], by_hand.score(test, test[outcome], test.weight)
    )


def test_a_search_over_matched_sets(people):
    model = Logistic(adjust=Adjustment("age", strata="matched"))
    search = GridSearchCV(model, {"exposures": [["known"], EXPOSURES]}, cv=GroupKFold(3))
    assert search.fit(people, people.case, groups=people.matched).best_index_ == 1


# These checks code the classes as 1 and 2 or as words, or take predict's probabilities for labels.
NOT_FOR_YES_OR_NO = {
    "check_classifiers_classes": "must be numeric",
    "check_classifiers_train": "binary and continuous targets|Arrays are not equal",
    "check_classifier_data_not_an_array": "1 for yes and 0 for no",
    "check_estimators_dtypes": "1 for yes and 0 for no",
    "check_fit2d_1feature": "1 for yes and 0 for no",
    "check_sample_weights_not_an_array": "1 for yes and 0 for no",
    "check_sample_weights_not_overwritten": "1 for yes and 0 for no",
    "check_sample_weights_pandas_series": "1 for yes and 0 for no",
    "check_sample_weights_shape": "1 for yes and 0 for no",
}


@pytest.mark.filterwarnings("ignore::skepi.exceptions.DataWarning")  # the checks' data are tiny
@pytest.mark.filterwarnings("ignore::skepi.exceptions.ConvergenceWarning")  # and separated
@parametrize_with_checks(
    [
        Linear(),
        Logistic(),
        *(DayTypeTree(family=f, quantiles=(0.8,)) for f in ("normal", "binomial")),
    ]
)
def test_estimator_checks(estimator, check):
    name = check.func.__name__
    if estimator.family == "binomial" and name in NOT_FOR_YES_OR_NO:
        with pytest.raises((ValueError, AssertionError)) as caught:
            check(estimator)
        assert re.search(NOT_FOR_YES_OR_NO[name], f"{caught.value} {caught.value.__context__}")
        return
    if name == "check_regressors_no_decision_function":
        with pytest.raises(SkepiError, match="'x0' is equal to y"):
            check(estimator)
        estimator = clone(estimator).set_params(exposures=[1, 2, 3])
    if name == "check_sample_weight_equivalence_on_dense_data":
        with pytest.raises(SkepiError, match="no degrees of freedom"):  # 30 columns on 9 rows
            check(estimator)
        estimator = clone(estimator).set_params(exposures=[0])
    check(estimator)
