import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import chi2, chi2_contingency

from skepi.exceptions import SkepiError
from skepi.multinomial import StickBreakingMultinomial
from skepi.simulate import make_denver_cases, make_severity

CORRELATIONS = [-0.13, 0.02, -0.86]
PAIRS = np.triu_indices(3, 1)


@pytest.fixture(scope="module")
def denver():
    return make_denver_cases(random_state=0)


def design_of(cases, products=False):
    exposures = cases.frame[cases.exposures].to_numpy()
    centred = exposures - exposures.mean(axis=0)
    pairs = [centred[:, a] * centred[:, b] for a, b in zip(*PAIRS, strict=True)] * products
    confounders = cases.frame[cases.confounders]
    return np.column_stack([np.ones(len(exposures)), exposures, *pairs, confounders])


def score_test(cases, design):
    """The p-value of the true coefficients, in each stick's logistic regression."""
    position = pd.Index(cases.stick_order).get_indexer(cases.labels)
    statistic = 0
    for k, coef in enumerate(cases.coef):
        rows = design[position >= k]
        shares = expit(rows @ coef)
        score = rows.T @ ((position[position >= k] == k) - shares)
        statistic += score @ np.linalg.solve(rows.T * shares * (1 - shares) @ rows, score)
    return chi2.sf(statistic, cases.coef.size)


def assert_reported_alike(cases):
    """Each joined label holds the true class, and is as likely for every class in it."""
    counts = pd.crosstab(cases.frame.outcome, cases.labels)
    totals, statistic, freedom = counts.sum(), 0, 0
    for label, row in counts.iterrows():
        names = label.split("|")
        assert row[names].sum() == row.sum()
        if len(names) > 1:
            test = chi2_contingency([row[names], totals[names] - row[names]], correction=False)
            statistic, freedom = statistic + test.statistic, freedom + test.dof
    assert chi2.sf(statistic, freedom) > 0.001


@pytest.mark.parametrize("probabilities", ["data", "equal"])
@pytest.mark.parametrize("signal", [True, False])
def test_classes_follow_the_true_coefficients(probabilities, signal):
    cases = make_severity(probabilities=probabilities, signal=signal, random_state=0)
    assert score_test(cases, design_of(cases)) > 0.001
    assert cases.coef[:, 1:].std() == pytest.approx(float(signal), abs=0.35 * signal)


@pytest.mark.parametrize(
    ("probabilities", "published"),
    [
        ("data", [0.77, 0.16, 0.05, 0.01, 0.01, 0.01]),
        ("equal", [0.14, 0.16, 0.19, 0.19, 0.14, 0.18]),
    ],
)
def test_null_shares_are_the_papers(probabilities, published):
    cases = make_severity(40000, probabilities=probabilities, signal=False, random_state=0)
    shares = [np.mean(cases.labels == name) for name in cases.stick_order]
    assert_allclose(shares, published, atol=0.01)


def test_only_the_exposures_are_correlated():
    cases = make_severity(20000, random_state=0)
    expected = np.eye(8)
    expected[PAIRS] = expected[PAIRS[::-1]] = CORRELATIONS
    assert_allclose(np.cov(design_of(cases)[:, 1:].T), expected, atol=0.035)


def test_a_partly_known_row_allows_one_to_four_other_classes():
    cases = make_severity(10000, probabilities="equal", missing=0.8, random_state=0)
    sizes = np.bincount(cases.frame.outcome.str.count(r"\|"))
    assert sizes[0] == 2000
    assert_allclose(sizes[1:], [2000] * 4, atol=4 * np.sqrt(8000 * 0.25 * 0.75))
    assert_reported_alike(cases)


def test_missingness_changes_only_the_outcome():
    known, partly, fully, none = (
        make_severity(200, missing=missing, partly=partly, random_state=0)
        for missing, partly in [(0, True), (0.3, True), (0.3, False), (1, False)]
    )
    for cases in (partly, fully, none):
        assert_array_equal(design_of(cases), design_of(known))
        assert_array_equal(cases.labels, known.frame.outcome)
    unknown = "|".join(known.classes)
    assert_array_equal(fully.frame.outcome == unknown, partly.frame.outcome != partly.labels)
    assert (none.frame.outcome == unknown).all()


def test_denver_classes_follow_the_true_coefficients(denver):
    assert score_test(denver, design_of(denver, products=True)) > 0.001


def test_denver_has_the_studys_patterns_and_shares(denver):
    shares = [0.15, 0.76, 0.06, 0.01, 0.01, 0.01]
    published = dict(zip(denver.classes, 20872 * np.array(shares), strict=True)) | {
        "asymptomatic|symptomatic": 2916,
        "symptomatic|hospitalized|icu": 59,
        "symptomatic|hospitalized|icu|ventilator": 8725,
        "asymptomatic|symptomatic|hospitalized|icu|ventilator": 22701,
    }
    counts, expected = denver.frame.outcome.value_counts(), pd.Series(published)
    assert set(counts.index) == set(published)
    assert chi2.sf(((counts - expected) ** 2 / expected).sum(), len(expected) - 1) > 0.001
    assert_allclose(
        denver.frame[denver.exposures].corr().to_numpy()[PAIRS], CORRELATIONS, atol=0.015
    )


def test_being_unresolved_in_denver_says_nothing_more_of_the_class(denver):
    assert_reported_alike(denver)


def test_the_truth_is_laid_out_as_the_estimators_coefficients():
    cases = make_denver_cases(8000, random_state=0)
    model = StickBreakingMultinomial(
        classes=cases.classes,
        stick_order=cases.stick_order,
        interactions=True,
        sampler="laplace",
        n_draws=25,
        random_state=0,
    ).fit(cases.frame[cases.exposures], cases.labels, cases.frame[cases.confounders])
    errors = (model.coef_ - cases.coef) / model.posterior_["coef"].std(axis=(0, 1))
    assert np.abs(errors).max() < 4


@pytest.mark.parametrize("simulate", [make_severity, make_denver_cases])
@pytest.mark.parametrize("n_rows", [1, 50])
def test_the_seed_decides_the_data(simulate, n_rows):
    first, again, other = (simulate(n_rows, random_state=seed).frame for seed in (0, 0, 1))
    assert len(first.dropna()) == n_rows
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("simulate", "name", "value"),
    [
        (make_severity, "n_rows", 0),
        (make_severity, "probabilities", "unequal"),
        (make_severity, "missing", 50),
        (make_severity, "missing", -0.1),
        (make_denver_cases, "n_rows", 2.5),
    ],
)
def test_a_bad_setting_is_named(simulate, name, value):
    with pytest.raises(SkepiError, match=f"{name} must"):
        simulate(**{name: value})
