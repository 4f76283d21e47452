import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from skepi import Adjustment, SkepiError
from skepi.exceptions import ConvergenceWarning, DataWarning
from skepi.genetics import OrderedStereotype
from skepi.genetics.stereotype.fit import chance_likelihood_ratios

HEALTH = ["Excellent", "Vgood", "Good", "Fair", "Poor"]
PAIN = ["worse", "same", *(f"{how}.improvement" for how in ("slight", "moderate", "marked"))]
PAIN += ["complete.relief"]


def simulate(n, scores, slopes, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(slopes)))
    return X, (np.outer(X @ slopes, scores) + rng.gumbel(size=(n, len(scores)))).argmax(axis=1)


def log_likelihood(X, y, intercepts, scores, slopes):
    odds = np.exp(intercepts + np.outer(X @ slopes, scores))
    return np.log(odds[np.arange(len(y)), y] / odds.sum(axis=1)).sum()


@pytest.fixture(scope="module")
def backpain(real_data):
    patients = real_data("backpain")
    return patients[["x1", "x2", "x3"]], patients.pain


def assert_matches(model, reference):
    assert model.log_likelihood_ == pytest.approx(reference["loglik"], abs=1e-8)
    assert_allclose(model.scores_, reference["scores"], rtol=1e-5)
    assert_allclose(model.coef_, reference["coef"], rtol=1e-5)


def test_nhanes_matches_vgam(real_data, r_results):
    people, reference = real_data("nhanes_health"), r_results["nhanes_stereotype"]
    model = OrderedStereotype(["Age", "Poverty", "BMI"], classes=HEALTH)
    assert_matches(model.fit(people, people.HealthGen), reference)
    assert model.levels().n.sum() == len(people) - sum(model.dropped_rows_.values()) == 11271
    assert (model.proposed_merge_, model.identified_) == ([], True)


def test_backpain_matches_vgam_without_the_order(backpain, r_results):
    model = OrderedStereotype(classes=PAIN, ordered=False).fit(*backpain)
    assert_matches(model, r_results["backpain_stereotype_unordered"])


def test_backpain_ties_the_levels_that_were_out_of_order(backpain):
    X, y = backpain
    model = OrderedStereotype(classes=PAIN).fit(X, y)
    levels, merged = model.levels(), model.merged()
    assert model.proposed_merge_ == [PAIN[1:4]]
    assert levels.index[levels.tied].tolist() == PAIN[1:4]
    assert levels.standard_error.notna().tolist() == [False] * 4 + [True, False]
    assert levels.merge_into.unique().tolist() == merged.class_order_
    # Tied levels split their total in fixed shares, so merging them loses nothing.
    assert_allclose(merged.scores_, model.scores_[[0, 1, 4, 5]])
    assert_allclose(merged.summary().iloc[:, :6], model.summary().iloc[:, :6], rtol=1e-6)
    assert merged.score(X, y) == pytest.approx(model.log_likelihood_ / len(y))
    assert_allclose(merged.level_scores([*PAIN, None]), [*(1 + 3 * model.scores_), np.nan])
    assert_allclose(clone(merged).fit(X, y).predict_proba(X), merged.predict_proba(X))
    assert (model.merge, len(model.classes_)) == (None, 6)


@pytest.mark.filterwarnings("ignore:The slopes are too weak")
@pytest.mark.parametrize("seed", range(6))
def test_no_general_optimiser_climbs_higher(seed):
    rng = np.random.default_rng(seed)
    X, y = simulate(120, rng.random(4), rng.normal(size=2), seed)
    model = OrderedStereotype().fit(X, y)
    assert (np.diff(model.scores_) >= 0).all()
    found = log_likelihood(X, y, model.intercepts_, model.scores_, model.coef_)
    assert model.log_likelihood_ == pytest.approx(found)

    def loss(v):
        return -log_likelihood(X, y, [0, *v[:3]], [0, v[3] * v[4], v[4], 1], v[5:])

    bounds = [(-9, 9)] * 3 + [(0, 1)] * 2 + [(-9, 9)] * 2
    starts = [[0, 0, 0, 0.5, 0.5, a, b] for a in (-1, 1) for b in (-1, 1)]
    best = -min(optimize.minimize(loss, start, bounds=bounds).fun for start in starts)
    assert best - 1e-8 <= found < best + 1e-3


def test_errors_match_a_numerical_hessian():
    X, y = simulate(600, [0, 0.3, 0.7, 1], [2, -1])
    X = X * [1, 3] + [2, -5]
    model = OrderedStereotype().fit(X, y)
    at, steps = np.r_[model.intercepts_[1:], model.scores_[1:3], model.coef_], 1e-4 * np.eye(7)

    def f(v):
        return log_likelihood(X, y, [0, *v[:3]], [0, *v[3:5], 1], v[5:])

    hessian = [
        [f(at + a + b) - f(at + a - b) - f(at - a + b) + f(at - a - b) for a in steps]
        for b in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.divide(hessian, -4e-8))))
    levels, slopes = model.levels(0.9), model.summary(0.9)
    found = np.r_[levels.intercept_standard_error, levels.standard_error, slopes.standard_error]
    assert_allclose(found[~np.isnan(found)], errors, rtol=1e-3)
    lower, upper = stats.norm.interval(0.9, at, errors)
    assert_allclose(np.r_[levels.lower[1:3], np.log(slopes.lower)], lower[3:], rtol=1e-3)
    assert_allclose(np.r_[levels.upper[1:3], np.log(slopes.upper)], upper[3:], rtol=1e-3)


def test_two_levels_give_the_odds_ratio_of_a_two_by_two_table():
    cells = np.array([30, 10, 15, 25])
    X, y = np.repeat([0, 1, 0, 1], cells)[:, None], np.repeat(["no", "yes"], 40)
    row, error = OrderedStereotype().fit(X, y).summary().iloc[0], np.sqrt((1 / cells).sum())
    assert (row.odds_ratio, row.standard_error) == pytest.approx((5, error))
    assert row.p_value == pytest.approx(2 * stats.norm.sf(np.log(5) / error))
    assert (row.level, row.relative_to) == ("yes", "no")


def test_the_papers_seven_levels_become_four():
    published = np.array([1, 4.954, 6.784, 6.988, 6.994, 6.994, 7])
    exposed = np.round(400 * np.exp((published - 1) / 6 * 2)).astype(int)
    X = np.repeat([0, 1], [7 * 400, exposed.sum()])[:, None]
    y = np.repeat(np.tile(np.arange(1, 8), 2), [*[400] * 7, *exposed])
    model = OrderedStereotype().fit(X, y)
    assert_allclose(model.rescaled_scores_, published, atol=2e-3)
    assert model.merged().class_order_ == ["1", "2", "3", "4+5+6+7"]
    assert model.merged([[1, 2]]).merged().merge == [[1, 2], [4, 5, 6, 7]]
    assert model.set_params(merge_tolerance=0.3).fit(X, y).proposed_merge_ == [[3, 4, 5, 6, 7]]


def test_slopes_within_the_reach_of_chance_warn():
    one, six = (np.quantile(chance_likelihood_ratios(*shape), 0.95) for shape in [(4, 1), (5, 6)])
    assert one == pytest.approx(stats.chi2.ppf(0.95, 3), rel=0.04)
    roots = np.linalg.norm(np.random.default_rng(1).normal(size=(4000, 4, 6)), 2, axis=(1, 2)) ** 2
    assert six == pytest.approx(np.quantile(roots, 0.95), rel=0.04)
    for X, y in (simulate(300, [0, 0.5, 1], [0, 0]), ([[0], [1]] * 3, [0, 0, 1, 1, 2, 2])):
        with pytest.warns(DataWarning, match="too weak to identify the scores"):
            assert not OrderedStereotype().fit(X, y).identified_


@pytest.mark.filterwarnings("ignore:The slopes are too weak")
def test_a_null_slope_is_rejected_no_more_than_it_should_be():
    fits = [OrderedStereotype().fit(*simulate(400, np.zeros(5), [0], seed)) for seed in range(100)]
    for level in (0.95, 0.8):
        rows = pd.concat([fit.summary(level) for fit in fits])
        rejected = rows.p_value <= 1 - level
        assert 0 < rejected.sum() <= stats.binom.ppf(0.95, len(fits), 1 - level)
        assert_array_equal(rejected, (rows.lower > 1) | (rows.upper < 1))


def test_free_scores_warn_when_the_ends_are_alike():
    X, y = simulate(3000, [0, 1, 0], [3])
    with pytest.warns(DataWarning, match="first level from the last"):
        OrderedStereotype(ordered=False).fit(X, y)


@pytest.mark.parametrize("y", [[0] * 10 + [1] * 10 + [2] * 10, [0] * 10 + [1, 2] * 10])
def test_separation_reports_no_runaway_number(y):
    with pytest.warns(ConvergenceWarning, match="separate"):
        model = OrderedStereotype().fit(np.arange(30)[:, None], y)
    assert model.summary().iloc[:, 1:7].isna().all(axis=None)
    assert model.predict([[0]]).tolist() == [0]


def test_a_ratio_per_step_is_that_of_a_rescaled_exposure():
    X, y = simulate(400, [0, 0.4, 1], [1.5, 1])
    stepped = OrderedStereotype().fit(X, y).summary(per={"x0": -3}).iloc[:, 1:7]
    assert_allclose(stepped, OrderedStereotype().fit(X / [-3, 1], y).summary().iloc[:, 1:7], 1e-5)


def test_the_forest_draws_the_summary():
    model = OrderedStereotype().fit(*simulate(400, [0, 0.4, 1], [1.5, 1]))
    display = model.plot_forest(per=2)
    assert_allclose(display.points_[""].get_xdata(), model.summary(per=2).odds_ratio)
    assert display.ax_.get_yticklabels()[0].get_text() == "2, per 2 of x0"


def test_every_spelling_of_the_input_gives_one_answer():
    X, y = simulate(400, [0, 0.4, 1], [1.5, 1, -1])
    X[:, 2], X[0, 0], order = X[:, 2] > 0, np.nan, ["mild", "bad", "dire"]
    frame = pd.DataFrame({"bap": X[:, 0], "age": X[:, 1], "site": np.where(X[:, 2], "b", "a")})
    names, plain = np.array(order)[y], OrderedStereotype().fit(X, y)
    expected = special.softmax(plain.intercepts_ + np.outer(X @ plain.coef_, plain.scores_), axis=1)
    adjusted = OrderedStereotype("bap", adjust=Adjustment("age + site"), classes=order)
    polars = pl.DataFrame(frame.to_dict("list"))
    for model, data, labels, params in (
        (adjusted, frame, names, {}),
        (adjusted, polars, pl.Series(names), {}),
        (OrderedStereotype(), X * [1e6, 1e-6, 1], pd.Categorical(names, order, ordered=True), {}),
        (OrderedStereotype(classes=order), X[:, :1], names, {"confounders": frame.iloc[:, 1:]}),
        (
            OrderedStereotype(classes=order),
            X[:, :1],
            names,
            {"confounders": np.c_[X[:, 1:], y * 0]},
        ),
    ):
        model = pickle.loads(pickle.dumps(model.fit(data, labels, **params)))
        assert_array_equal(model.classes_, sorted(order))
        assert_allclose(model.predict_proba(data, **params), expected[:, [1, 2, 0]])
    with pytest.raises(SkepiError, match="first row 0"):
        plain.predict(X)
    with pytest.raises(SkepiError, match=r"'bad', 'dire', 'mild'\) have no order.*classes="):
        OrderedStereotype().fit(X, names)


def test_a_repeated_exposure_has_no_slope():
    X, y = simulate(200, [0, 0.5, 1], [2, 1])
    with pytest.warns(DataWarning, match="'x1' is constant, or fully explained"):
        model = OrderedStereotype().fit(X, y, confounders=2 * X[:, 1])
    expected = OrderedStereotype().fit(X, y).coef_[0]
    assert_allclose(model.summary().coef, [expected, np.nan, np.nan])


def test_a_search_needs_routing_and_then_finds_the_planted_merge():
    X, y = simulate(600, [0, 1, 1], [1.5, 1])
    search = GridSearchCV(OrderedStereotype(), {"merge": [[[0, 1]], [[1, 2]]]}, cv=2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with pytest.raises(UserWarning, match="enable_metadata_routing"):
            search.fit(X[:, :1], y, confounders=X[:, 1])
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(X[:, :1], y, confounders=X[:, 1]).best_params_ == {"merge": [[1, 2]]}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"classes": [0, 1]}, "y holds '2', which is not among"),
        ({"classes": [0, 1, 2, 3]}, "No complete row has the level '3'"),
        ({"classes": [0, 1, 1, 2]}, "each level once"),
        ({"merge": [[0, 2]]}, "Only neighbours"),
        ({"merge": [1, 2]}, "lists of levels"),
        ({"merge": [[0, 1, 2]]}, "two levels or more"),
        ({"merge_tolerance": 1}, "merge_tolerance must be"),
        ({"ordered": "no"}, "True or False"),
        ({"exposures": "x0", "adjust": Adjustment(strata="x1")}, "no strata"),
    ],
)
def test_bad_input_is_named(params, message):
    with pytest.raises(SkepiError, match=message):
        OrderedStereotype(**params).fit(*simulate(60, [0, 0.5, 1], [2, 1]))


@pytest.mark.filterwarnings("ignore::skepi.exceptions.SkepiWarning")  # noise, or separated blobs
@parametrize_with_checks([OrderedStereotype()])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    if check.func.__name__ == "check_estimators_pickle":
        # It asks for the class of rows with NaN, which is an error. So run it again on whole rows.
        with pytest.raises(SkepiError, match="so they have no class"):
            check(estimator)
        tags = get_tags(estimator)
        tags.input_tags.allow_nan = False
        monkeypatch.setattr(OrderedStereotype, "__sklearn_tags__", lambda _: tags)
    if check.func.__name__ == "check_classifiers_classes":
        # Its three text labels have no order. So run it again with each y's levels listed.
        with pytest.raises(SkepiError, match="have no order"):
            check(estimator)
        fit = OrderedStereotype.fit
        monkeypatch.setattr(
            OrderedStereotype,
            "fit",
            lambda self, X, y: fit(self.set_params(classes=np.unique(y)), X, y),
        )
    check(estimator)
