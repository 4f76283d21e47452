"""LogicRegressor against known rules, statsmodels and scikit-learn's checks."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import norm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from skepi import Adjustment, SkepiError
from skepi.exceptions import DataWarning
from skepi.logic import LogicRegressor, Rule
from skepi.logic.search.additive import bonferroni

NAMES = list("abcdef")
ADJUST = Adjustment("z", strata="block", offset="shift")
FAMILIES = {"poisson": sm.families.Poisson(), "normal": sm.families.Gaussian()}
either_family = pytest.mark.parametrize("family", FAMILIES)


def make(family, seed=0, effects=(0.4, 0.0), n=600):
    """The rule is "a and not b", and z is a confounder that "c" stands in for."""
    rng = np.random.default_rng(seed)
    days = pd.DataFrame(rng.random((n, 6)) < 0.4, columns=NAMES)
    days["date"] = pd.date_range("2000-01-01", periods=n)
    days["z"], days["shift"] = days.c + 0.3 * rng.normal(size=n), 0.2 * rng.normal(size=n)
    days["block"] = np.arange(n) // 100
    eta = days.z + days["shift"] + 0.1 * days.block
    eta += effects[0] * (days.a & ~days.b) + effects[1] * (days.d & days.e & days.f)
    y = rng.poisson(20 * np.exp(eta)) if family == "poisson" else rng.normal(eta - 2, 0.2)
    return days, y


def model_of(family, **params):
    return LogicRegressor(NAMES, adjust=ADJUST, family=family, **params)


def glm(family, days, y, columns, effect=0):
    design = np.column_stack([*columns, days.z, pd.get_dummies(days.block)]).astype(float)
    offset = days["shift"].to_numpy() + effect
    return sm.GLM(y, design, FAMILIES[family], offset=offset).fit(
        scale="X2", tol=1e-12, use_t=family == "normal"
    )


@pytest.mark.filterwarnings("ignore::skepi.exceptions.DataWarning")  # tiny, and not binary
@parametrize_with_checks(
    [
        LogicRegressor(n_leaves=1, min_days=2),
        LogicRegressor(family="normal", n_trees=2, n_leaves=2, min_days=2),
    ]
)
def test_estimator_checks(estimator, check):
    if check.func.__name__ == "check_regressors_no_decision_function":
        # Its y is the first column of its X, so only a model of the other columns may be fitted.
        estimator = clone(estimator).set_params(exposures=[1, 2, 3])
    check(estimator)


@either_family
def test_the_rule_is_found_and_fitted_as_a_glm_would(family):
    days, y = make(family)
    model = model_of(family, max_leaves=4).fit(days, y)
    assert model.rules_ == [Rule("a and not b")]
    assert model.path_.held_out_score.idxmax() == model.n_leaves_ == 2

    oracle, table = glm(family, days, y, [days.a & ~days.b]), model.summary()
    np.testing.assert_allclose(model.predict(days), oracle.fittedvalues, rtol=1e-7)
    assert model.dispersion_ == pytest.approx(oracle.scale)
    figures = table.iloc[0][[table.columns[1], "naive_lower", "naive_upper"]].astype(float)
    figures = np.log(figures) if family == "poisson" else figures
    np.testing.assert_allclose(figures, [oracle.params[0], *oracle.conf_int()[0]], rtol=1e-6)
    assert hasattr(model, "predict_rate_ratio") == (family == "poisson")

    new, new_y = make(family, seed=1)
    rule = (new.a & ~new.b).to_numpy()
    with_rule = glm(family, new, new_y, [], model.coef_[0] * rule)
    expected = 1 - with_rule.deviance / glm(family, new, new_y, []).deviance
    assert model.score(new, new_y) == pytest.approx(expected)
    again = model.confirm(new, new_y).iloc[0, 1]
    again = np.log(again) if family == "poisson" else again
    assert again == pytest.approx(glm(family, new, new_y, [rule]).params[0])


def test_the_summary_is_wider_than_a_fixed_rule_by_bonferroni():
    days, y = make("poisson")
    model = model_of("poisson", n_leaves=2).fit(days, y)
    later = days.assign(date=days.date + pd.DateOffset(years=4))
    searched, fixed = model.summary().iloc[0], model.confirm(later, 2 * y).iloc[0]
    ratio = np.log(searched.upper / searched.lower) / np.log(fixed.upper / fixed.lower)
    # 12 * 12 / 2 trees of two leaves, which get a sixth of the error rate
    assert ratio == pytest.approx(norm.isf(0.025 / 72 / 6) / norm.isf(0.025))


def test_it_reports_as_the_other_searches_do():
    days, y = make("poisson")
    model = model_of("poisson", max_leaves=4).fit(days, y)
    row, burden = model.summary().iloc[0], model.attributable()
    assert model.search_p_value() == row.p_value
    events = y[days.a & ~days.b].sum()
    expected = events * (1 - 1 / row[["rate_ratio", "lower"]].astype(float))
    np.testing.assert_allclose(burden[["count", "count_lower"]], [expected] * 2)
    assert model.plot_path().chosen == 2
    assert model.plot_forest().points_[""].get_xdata() == pytest.approx([row.rate_ratio])
    assert not hasattr(model_of("normal"), "attributable")


def test_the_allowance_counts_every_coefficient_of_every_split_of_the_leaves():
    # With two leaves: 72 models of one tree, and 6 * 6 / 2 of two trees with two coefficients each
    critical = bonferroni(6, 2, 2).critical_values(0.05)
    assert critical == pytest.approx(norm.isf(0.025 / (72 + 36) / 6))


def test_noise_is_seldom_significant_once_the_search_is_allowed_for():
    model = LogicRegressor(NAMES[:4], adjust=ADJUST, n_leaves=4)
    tables = pd.concat([model.fit(*make("poisson", s, (0, 0), 300)).summary() for s in range(30)])
    assert (tables.p_value < 0.05).mean() <= 0.05
    assert (tables.naive_p_value < 0.05).mean() > 0.5


@pytest.mark.parametrize(("n_leaves", "seed"), [("cv", 0), *((4, seed) for seed in range(5))])
def test_the_two_trees_of_logicreg_test_data(real_data, n_leaves, seed):
    data = real_data("logreg_testdat")
    model = LogicRegressor(
        family="normal", n_trees=2, n_leaves=n_leaves, max_leaves=5, random_state=seed
    ).fit(data.drop(columns="V1"), data.V1)
    found = dict(zip(model.rules_, model.coef_, strict=True))
    expected = {~Rule("V2 or V3"): -1, ~Rule("V4 or V5"): 2}
    assert found == pytest.approx(expected, abs=0.3)


def test_trees_of_unequal_size_multiply_for_counts():
    days, y = make("poisson", effects=(1.0, 1.5))
    model = model_of("poisson", n_trees=2, n_leaves=5).fit(days, y)
    found = dict(zip(model.rules_, model.coef_, strict=True))
    assert found == pytest.approx({Rule("a and not b"): 1, Rule("d and e and f"): 1.5}, abs=0.05)
    assert model.path_.score.is_monotonic_increasing


def test_fit_params_and_shuffled_rows_give_the_same_model():
    days, y = make("normal", effects=(0.03, 0))
    first = model_of("normal", max_leaves=3, date="date").fit(days, y)
    days = days.sample(frac=1, random_state=0)
    second = LogicRegressor(NAMES, family="normal", max_leaves=3, date="date")
    second.fit(days, y[days.index], days[["z"]], days.block, days["shift"])
    pd.testing.assert_frame_equal(first.summary(), second.summary())
    pd.testing.assert_frame_equal(first.path_, second.path_)


def test_a_grid_search_prefers_the_true_size():
    search = GridSearchCV(model_of("normal"), {"n_leaves": [1, 2]}, cv=3).fit(*make("normal"))
    assert search.best_params_ == {"n_leaves": 2}


def test_other_values_are_read_as_above_zero():
    days, y = make("poisson")
    with pytest.warns(DataWarning, match="'a' are not all 0 or 1"):
        model = model_of("poisson", n_leaves=2).fit(days.assign(a=3 * days.a - 1), y)
    assert model.summary().days.tolist() == [(days.a & ~days.b).sum()]


@either_family
@pytest.mark.parametrize("n_trees", [1, 2])
def test_without_a_possible_rule_it_is_the_adjustment_alone(family, n_trees):
    days, y = make(family)
    with pytest.warns(DataWarning, match="No rule holds on 400 rows"):
        model = model_of(family, n_trees=n_trees, min_days=400).fit(days, y)
    assert model.summary().empty
    np.testing.assert_allclose(model.predict(days), glm(family, days, y, []).fittedvalues)


@pytest.mark.parametrize(
    "bad", [{"family": "binomial"}, {"n_trees": 0}, {"n_leaves": "auto"}, {"max_leaves": 17}]
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(SkepiError, match=next(iter(bad))):
        LogicRegressor(NAMES, **bad).fit(*make("poisson"))


def test_yes_and_no_coded_as_1_and_2_are_refused():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(300, 2)), columns=["a", "b"])
    y, recoded = rng.poisson(10 + 10 * X.a), X.assign(a=2 - X.a)
    with pytest.raises(SkepiError, match="'a' is coded 1 and 2"):
        LogicRegressor(n_leaves=1).fit(recoded, y)
    model = LogicRegressor(n_leaves=1).fit(X, y)
    for call in (model.predict, model.predict_rate_ratio, lambda X: model.score(X, y)):
        with pytest.raises(SkepiError, match="'a' held only 0 and 1"):
            call(recoded)
