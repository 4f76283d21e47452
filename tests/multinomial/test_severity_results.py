"""Every table, against a direct computation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp

from skepi import Adjustment, SkepiError
from skepi.exceptions import DataWarning
from tests.multinomial.cases import (
    CLASSES,
    EXPOSURES,
    STICKS,
    adjusted,
    make_cases,
    quick,
    shares_to_probabilities,
)

RATIO = ["odds_ratio", "lower", "upper"]
LEVELS = [0.5, 0.025, 0.975]
CASES = make_cases()
FLAT = {"prior_scale": np.inf, "intercept_scale": np.inf}


@pytest.fixture(scope="module")
def model():
    return adjusted(interactions=True, stick_order=STICKS).fit(CASES, CASES.label)


def design(rows):
    product = (rows.pm - CASES.pm.mean()) * (rows.o3 - CASES.o3.mean())
    return np.column_stack([rows.pm * 0 + 1, rows.pm, rows.o3, product, rows.age, rows.sex == "m"])


def allowed(labels, classes):
    return np.array([[name in label.split("|") for name in classes] for label in labels])


def by_severity(model, rows):
    return model.predict_proba_draws(rows)[..., np.searchsorted(model.classes_, CLASSES)]


def iqr(values):
    return values.quantile(0.75) - values.quantile(0.25)


def test_probabilities_follow_from_the_coefficients_in_the_users_units(model):
    assert (model.class_order_, model.stick_order_) == (CLASSES, STICKS)
    assert model.classes_.tolist() == sorted(CLASSES)
    coef = np.concatenate(model.posterior_["coef"])
    direct = shares_to_probabilities(design(CASES) @ coef.swapaxes(1, 2))[..., np.argsort(STICKS)]
    assert_allclose(model.predict_proba_draws(CASES), direct, rtol=1e-9)
    assert_allclose(model.predict_proba(CASES), direct.mean(axis=0), rtol=1e-9)
    assert_array_equal(model.predict(CASES), np.sort(CLASSES)[direct.mean(axis=0).argmax(axis=1)])


@pytest.mark.parametrize("paper", [False, True])
def test_the_mode_is_that_of_the_stated_prior_and_weighted_likelihood(paper):
    prior = {"scale_confounders": False, "intercept_scale": 1} if paper else {"prior_scale": 0.3}
    rows = CASES.assign(age=CASES.age / 30)
    model = adjusted(interactions=True, stick_order=STICKS, unresolved_weights={"icu": 3}, **prior)
    model.fit(rows, rows.label)
    a, b = ((rows[name] - rows[name].mean()) / iqr(rows[name]) for name in EXPOSURES)
    age, male = rows.age, 1.0 * (rows.sex == "m")
    if not paper:
        age, male = (age - age.mean()) / age.std(ddof=0), male - male.mean()
    scaled = np.column_stack([np.ones(len(a)), a, b, a * b, age, male])
    scales = np.ones(6) if paper else np.array([5] + [0.3] * 5)
    weights = allowed(rows.label, STICKS) * np.array([1, 1, 1, 3])

    def loss(flat):
        coef = flat.reshape(3, 6)
        likelihood = (shares_to_probabilities(scaled @ coef.T) * weights).sum(axis=1)
        return ((coef / scales) ** 2).sum() / 2 - np.log(likelihood).sum()

    best = minimize(loss, np.zeros(18), method="BFGS", tol=1e-4).x.reshape(3, 6)
    assert_allclose(design(rows) @ model.mode_.T, scaled @ best.T, atol=1e-4)


def test_the_summary_states_its_steps(model):
    table = model.summary(0.8, per={"pm": 5}).loc["death"]
    draws = np.concatenate(model.posterior_["coef"])[:, 1] * [1, 5, 1, 5, 1, 1]
    assert_allclose(table[["coef", "lower", "upper"]].T, np.quantile(draws, [0.5, 0.1, 0.9], 0))
    assert set(table.relative_to) == {"mild or icu"}
    steps = model.summary(per="iqr").loc["ward"].per
    assert_allclose(steps["pm:o3"], iqr(CASES.pm) * iqr(CASES.o3))


@pytest.mark.parametrize("against", ["mild", "icu", None])
def test_curves_equal_a_direct_computation_and_are_one_at_the_baseline(model, against):
    table = model.odds_ratios(
        "pm", others=[0.25, 0.75], reference=against, incremental=not against, profile={"age": 70}
    )
    assert table.index.unique("class").tolist() == [c for c in CLASSES if c != (against or "mild")]
    for (quantile, name), curve in table.groupby(["others", "class"]):
        held = {"o3": CASES.o3.quantile(quantile), "age": 70, "sex": "m"}
        p = by_severity(model, pd.DataFrame({"pm": [*curve.value, CASES.pm.mean()], **held}))
        k = CLASSES.index(name)
        odds = p[..., k] / (p[..., CLASSES.index(against)] if against else p[..., :k].sum(axis=2))
        direct = np.exp(np.quantile(np.log(odds[:, :-1] / odds[:, -1:]), LEVELS, axis=0))
        assert_allclose(curve[RATIO].T, direct, rtol=1e-10)
        assert curve[curve.value == curve.baseline][RATIO].to_numpy().tolist() == [[1, 1, 1]]
    ends = CASES.pm.mean() + 2 * iqr(CASES.pm) * np.array([-1, 1])
    assert_allclose(table.value.agg(["min", "max"]), ends.clip(CASES.pm.min(), CASES.pm.max()))


def test_a_step_is_a_point_of_the_curve(model):
    middle = CASES.quantile([0.25, 0.75], numeric_only=True).mean()
    starts, rises = {"pm": 10, "age": middle.age - 0.5}, {"pm": 5, "age": 1}
    steps = model.odds_ratios(["pm", "age"], per={"pm": 5}, baseline={"pm": 10})
    ends = {name: [start + rises[name]] for name, start in starts.items()}
    pd.testing.assert_frame_equal(
        steps, model.odds_ratios(["pm", "age"], values=ends, baseline=starts), check_dtype=False
    )
    tabled = model.odds_ratios(["pm", "age"], values=pd.DataFrame(ends), baseline=pd.Series(starts))
    assert_allclose(tabled[RATIO], steps[RATIO])
    with pytest.raises(SkepiError, match="step for 'pm' is zero"):
        model.odds_ratios(per=0)
    with pytest.raises(SkepiError, match="values names 'PM'"):
        model.odds_ratios(values={"PM": [1]})
    with pytest.raises(SkepiError, match="per= is for amounts"):
        model.odds_ratios("sex", per=1)


def test_an_exposure_that_is_mostly_zero_has_one_step():
    fit = adjusted().fit(CASES.assign(pm=CASES.pm.where(CASES.index % 5 == 0, 0)), CASES.label)
    row, step = fit.odds_ratios("pm", per="iqr").iloc[0], fit.summary(per="iqr").per.iloc[1]
    assert (row.baseline, row.value) == (0, step)


def test_a_doubtful_list_of_classes_is_refused_or_warned_of():
    with pytest.raises(SkepiError, match=r"have no order.*classes="):
        adjusted(classes=None).fit(CASES, CASES.truth)
    with pytest.warns(DataWarning, match="No label allows the class 'dead'"):
        adjusted(classes=[*CLASSES, "dead"]).fit(CASES, CASES.label)


def test_curves_do_not_depend_on_units():
    converted = CASES.assign(pm=1e3 * CASES.pm + 32, o3=CASES.o3 / 1e3, age=12 * CASES.age)
    model = adjusted(interactions=True)
    a, b = (model.fit(rows, rows.label).odds_ratios(others=0.25) for rows in (CASES, converted))
    assert_allclose(a[RATIO], b[RATIO], rtol=1e-6)
    assert_array_equal(a.supported, b.supported)
    assert_allclose(1e3 * a.loc["pm"].value + 32, b.loc["pm"].value)
    # Rounding can send a chain another way, so these agree within four Monte Carlo errors.
    model.set_params(sampler="hmc", n_warmup=100, n_draws=400)
    a, b = (np.log(model.fit(rows, rows.label).odds_ratios()[RATIO]) for rows in (CASES, converted))
    error = 1.253 * (a.upper - a.lower) / 3.92 * np.sqrt(2 / model.diagnostics().ess_bulk.min())
    assert ((a.odds_ratio - b.odds_ratio).abs() <= 4 * error).all()


def test_covariate_curves_and_the_papers_profile(model):
    held = {"pm": CASES.pm.median(), "o3": CASES.o3.median(), "age": CASES.age.median(), "sex": "m"}
    assert model.held_at() == pytest.approx(held)
    assert model.held_at(0.25)["o3"] == CASES.o3.quantile(0.25)
    assert model.held_at(0.25)["age"] == pytest.approx(held["age"])
    for name, pair, profile, at in [
        ("age", [80, 30], None, {}),
        ("sex", ["m", "f"], None, {}),
        ("pm", [12, 9], "zeros", {"age": 0, "sex": "f"}),
    ]:
        table = model.odds_ratios(name, values=pair[:1], baseline=pair[1], profile=profile)
        logs = np.log(by_severity(model, pd.DataFrame(held | at | {name: pair})))
        change = logs[:, 0] - logs[:, 1]
        assert_allclose(np.log(table.odds_ratio), np.median(change[:, 1:] - change[:, :1], axis=0))


def test_a_date_has_a_curve():
    rows = CASES.assign(date=pd.date_range("2020-03-01", periods=len(CASES)))
    model = quick(adjust=Adjustment("ns(date, 2)")).fit(rows, rows.label)
    curve = model.odds_ratios("date").xs("icu", level="class")
    dates = [*curve.value, curve.baseline.iloc[0]]
    logs = np.log(by_severity(model, pd.DataFrame(model.held_at() | {"date": dates})))
    odds = logs[..., 2] - logs[..., 0]
    assert_allclose(curve.odds_ratio, np.exp(np.median(odds[:, :-1] - odds[:, -1:], axis=0)))


def test_support_is_joint(model):
    """Both values of pm are common, but pm and o3 are strongly correlated."""
    table = model.odds_ratios("pm", values=[7, 13], others=[0.05, 0.95]).xs("icu", level="class")
    assert table.supported.tolist() == [True, False, False, True]
    assert model.odds_ratios("age", values=[50, 150]).supported.tolist() == [True, False] * 3


@pytest.mark.parametrize("formula", ["age + sex", "age + pm:age"])
def test_probability_changes_are_those_of_raised_rows(formula):
    model = quick(adjust=Adjustment(formula), interactions=True, stick_order=STICKS)
    table = model.fit(CASES, CASES.label).probability_changes().loc["pm"]
    before = by_severity(model, CASES).mean(axis=1)
    after = by_severity(model, CASES.assign(pm=CASES.pm + iqr(CASES.pm))).mean(axis=1)
    assert table.index.tolist() == CLASSES
    assert_allclose(table.probability, before.mean(axis=0))
    assert_allclose(table[["change", "lower", "upper"]].T, np.quantile(after - before, LEVELS, 0))


def test_a_lagged_term_is_raised_with_its_exposure():
    cases = CASES.assign(pm_lag1=np.roll(CASES.pm, 1))
    adjust = Adjustment("age:distributed_lag(pm, 1, shape='line')")
    model = quick(adjust=adjust, stick_order=STICKS).fit(cases, cases.label)
    raised = cases.assign(**(cases[["pm", "pm_lag1"]] + iqr(cases.pm)))
    changes = by_severity(model, raised).mean(axis=1) - by_severity(model, cases).mean(axis=1)
    assert_allclose(model.probability_changes().loc["pm"].change, np.median(changes, axis=0))
    assert np.isfinite(model.odds_ratios().odds_ratio).all()


@pytest.mark.parametrize("weight", [1, 4])
def test_imputation(weight):
    model = adjusted(stick_order=STICKS, unresolved_weights={"icu": weight}).fit(CASES, CASES.label)
    rows, possible = CASES[:60], allowed(CASES.label[:60], model.classes_)
    given = (
        model.predict_proba_draws(rows) * possible * np.where(model.classes_ == "icu", weight, 1)
    )
    direct = (given / given.sum(axis=2, keepdims=True)).mean(axis=0)
    assert_allclose(model.impute(rows, rows.label), direct)
    shares = (model.impute(rows, rows.label, n_draws=1000)[..., None] == model.classes_).mean(0)
    assert (np.abs(shares - direct) <= 4 * np.sqrt(direct * (1 - direct) / 1000)).all()


def test_the_score_is_the_log_probability_of_the_allowed_set(model):
    logs = np.log((model.predict_proba(CASES) * allowed(CASES.label, model.classes_)).sum(axis=1))
    assert_allclose(model.score(CASES, CASES.label), logs.mean())
    assert_allclose(model.score(CASES, CASES.label, CASES.pm), np.average(logs, weights=CASES.pm))
    with pytest.raises(SkepiError, match="sample_weight has 1201"):
        model.score(CASES, CASES.label, np.ones(1201))


def test_huge_linear_predictors_give_right_answers(model):
    rows = CASES[:4].assign(age=[-3e4, 3e4, -1e5, 1e5])
    eta = design(rows) @ np.concatenate(model.posterior_["coef"]).swapaxes(1, 2)
    assert np.abs(eta).max(axis=2).mean(axis=0).min() > 300
    passed, taken = np.moveaxis(log_expit(-eta), 2, 0), [*np.moveaxis(log_expit(eta), 2, 0), 0]
    logs = np.stack([passed[:k].sum(axis=0) + taken[k] for k in np.argsort(STICKS)], axis=-1)
    direct = logsumexp(logs, axis=0) - np.log(len(logs))
    assert direct.min() < -745  # where a probability underflows
    assert_allclose(model.predict_log_proba(rows), direct, atol=1e-9)
    assert_allclose(model.score(rows, ["icu"] * 4), direct[:, 1].mean())
    given = expit(logs[..., 0] - logs[..., 1]).mean(axis=0)
    assert_allclose(model.impute(rows, ["icu|death"] * 4)[:, 0], given, atol=1e-12)


def test_missingness(model):
    table = model.missingness()
    assert table.n.to_dict() == CASES.label.value_counts().to_dict()
    assert table.index[:4].tolist() == CLASSES
    assert table.n_classes.tolist() == [1, 1, 1, 1, 2, 2, 4]


def test_the_predictive_check_catches_a_planted_misfit():
    right = adjusted().fit(CASES, CASES.label).predictive_check()
    assert right.p_value.between(0.01, 0.99).all()
    bent = CASES.label.mask((CASES.pm - 10).abs() > 2.5, "death")
    wrong = adjusted().fit(CASES, bent).predictive_check().p_value.xs("death", level="class")["pm"]
    assert wrong[[1, 4]].max() < 0.01
    assert wrong[[2, 3]].min() > 0.99
    counts = adjusted(stick_order=STICKS).fit(CASES, CASES.truth).predictive_check().observed
    top = CASES.truth[CASES.o3 > CASES.o3.quantile(0.75)]
    assert counts.xs("o3").xs(4).to_dict() == top.value_counts().to_dict()


def test_refits_equal_fits_to_the_altered_outcomes():
    model = adjusted(stick_order=STICKS, **FLAT).fit(CASES, CASES.label)
    before, known = model.summary(), CASES[CASES.label == CASES.truth]
    direct = adjusted(stick_order=STICKS, **FLAT).fit(known, known.label)
    assert_allclose(model.complete_cases().mode_, direct.mode_, atol=1e-6)
    halves = {"mild|ward": None, "mild": "mild", "|".join(CLASSES): None}
    y = [halves.get(label, "severe") for label in CASES.label]
    direct = adjusted(classes=["mild", "severe"], stick_order=["severe", "mild"], **FLAT)
    two = model.collapsed("ward")
    assert_allclose(two.coef_, direct.fit(CASES, y).coef_)
    assert_allclose(two.score(CASES, y), direct.score(CASES, y))
    assert (two.classes, two.stick_order) == (direct.classes, direct.stick_order)
    pd.testing.assert_frame_equal(model.summary(), before)


def test_sensitivity(model):
    reverse = adjusted(interactions=True, stick_order=STICKS[::-1]).fit(CASES, CASES.label)
    fits = [model, model.complete_cases(), reverse, model.collapsed("icu")]
    table = model.sensitivity().xs("o3", level="variable")
    names = ["main", "complete cases", "sticks reversed", "two classes, severe from icu"]
    for name, fit in zip(names, fits, strict=True):
        direct = fit.odds_ratios(
            "o3", values=CASES.o3.quantile(0.75), baseline=CASES.o3.quantile(0.25)
        )
        assert_allclose(table.loc[[name], RATIO], direct[RATIO])
    weighted = adjusted(unresolved_weights={"icu": 2}).fit(CASES, CASES.label)
    assert weighted.sensitivity().index.unique("analysis").tolist() == names[:3]


def test_the_right_weights_undo_informative_missingness():
    rows = make_cases(3000)
    hidden = np.random.default_rng(1).random(3000) < np.where(rows.truth == "death", 0.8, 0.2)
    y, truth = rows.truth.mask(hidden), (rows.truth == "death").mean()
    ignored, weighted = (
        adjusted(unresolved_weights=weights).fit(rows, y).predict_proba(rows)[:, 0].mean()
        for weights in (None, {"death": 4})
    )
    assert ignored < truth - 0.1
    assert weighted == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.odds_ratios("pm10"), "'pm10' is not among the model's variables"),
        (lambda m: m.odds_ratios(reference="ICU"), "Did you mean 'icu'"),
        (lambda m: m.odds_ratios(reference="icu", incremental=True), "take no reference"),
        (lambda m: m.odds_ratios(others=25), "others must be"),
        (lambda m: m.held_at(25), "others must be"),
        (lambda m: m.odds_ratios(profile={"o3": 40}), "'o3' is an exposure"),
        (lambda m: m.odds_ratios(profile={"sex": "x"}), "'x'"),
        (lambda m: m.odds_ratios("age", profile="zeros"), "can have no curve"),
        (lambda m: m.odds_ratios("pm", values=[np.nan]), "cannot be missing"),
        (lambda m: m.summary(per={"age": 10}), "not among the exposures"),
        (lambda m: m.collapsed("mild"), "no class would be mild"),
    ],
)
def test_bad_requests_are_refused(model, call, message):
    with pytest.raises(SkepiError, match=message):
        call(model)
