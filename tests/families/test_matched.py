from itertools import combinations

import numpy as np
import pytest
from scipy.special import log_softmax

from skepi import SkepiError
from skepi.families.binomial import Binomial
from skepi.solver.fit import fit_glm


def sets_of(shapes):
    """Sets of (cases, controls) with interleaved rows. No random numbers, so R had the same."""
    sets = np.repeat(np.arange(len(shapes)), [sum(shape) for shape in shapes])
    y = np.concatenate([np.repeat([1.0, 0.0], shape) for shape in shapes])
    i = np.arange(len(y))
    X = np.column_stack([np.sin(i**2) + 0.4 * y, 1.0 * (i % 3 == 0), 50 + 10 * np.cos(1.7 * i)])
    order = np.argsort(i % 7, kind="stable")
    return X[order], y[order], sets[order]


SHAPES = {
    "mixed": [(1, 1), (1, 4), (4, 1), (2, 2), (2, 5), (3, 4), (5, 2), (3, 0), (0, 2), (1, 0)] * 3,
    "more cases": [(5, 2), (6, 3), (3, 1), (4, 3)] * 5,
    "one large": [(150, 250)],
    "large and small": [(220, 90), (1, 2), (2, 3)],
}
# survival::clogit(method = "exact"): coefficients, errors, and null and fitted log likelihoods.
CLOGIT = {
    "mixed": (
        [0.4221521853, 0.05730690446, -0.009022491256],
        [0.3009410037, 0.4086613202, 0.02741716658],
        [-46.04452623, -44.99616887],
    ),
    "more cases": (
        [0.6915042943, 0.04777710881, -0.000791905161],
        [0.2596373313, 0.3788967737, 0.02481991614],
        [-62.0849083, -58.27132634],
    ),
    "one large": (
        [0.8055642399, 0.06684851622, 0.002753693134],
        [0.151813018, 0.228174152, 0.01510507794],
        [-261.4353603, -246.2435989],
    ),
    "large and small": (
        [0.8050205756, 0.08974905457, 0.004773863183],
        [0.1858578366, 0.270674751, 0.01790243384],
        [-187.1592722, -176.9038311],
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_fit_matches_clogit(name):
    (X, y, sets), (coef, errors, logs) = sets_of(SHAPES[name]), CLOGIT[name]
    fit = fit_glm(Binomial.of(y, sets), X)
    directions = fit.directions(np.eye(3))
    assert fit.converged
    assert fit.coef == pytest.approx(coef, rel=1e-7)
    assert np.diag(directions.T @ fit.solve(directions)) ** 0.5 == pytest.approx(errors, rel=1e-7)
    assert [fit.family.null.log_likelihood, fit.fitted.log_likelihood] == pytest.approx(logs)


@pytest.mark.parametrize("scale", [0, 1, 10, 100])
def test_three_derivatives_match_an_enumeration(scale):
    rng, (X, y, sets) = np.random.default_rng(0), sets_of(SHAPES["mixed"])
    predictor, offset = scale * X @ [1, -0.5, 0.1], rng.normal(size=len(y))
    weights, metric = rng.uniform(0.5, 2, sets.max() + 1)[sets], np.cov(rng.normal(size=(3, 9)))
    weights /= weights.mean()
    means, value, information, gradient = np.zeros(len(y)), 0, 0, 0
    for rows in (np.flatnonzero(sets == k) for k in np.unique(sets)):
        picks = np.array([np.isin(rows, c) for c in combinations(rows, int(y[rows].sum()))])
        logs, weight = log_softmax(picks @ (predictor + offset)[rows]), weights[rows[0]]
        means[rows] = np.exp(logs) @ picks
        gaps, chances = (picks - means[rows]) @ X[rows], weight * np.exp(logs)
        value += weight * logs[(picks == y[rows]).all(axis=1)].item()
        information += gaps.T * chances @ gaps
        gradient += chances * (gaps @ metric * gaps).sum(axis=1) @ gaps

    family = Binomial.of(y, sets, offset, weights)
    fitted = family.at(predictor)
    assert fitted.log_likelihood == pytest.approx(value, rel=1e-12)
    assert fitted.means == pytest.approx(means, abs=1e-11)
    assert fitted.scores == pytest.approx(weights * (y - means), abs=1e-11)
    assert family.predict(predictor, predictor + offset, sets) == pytest.approx(means, abs=1e-11)
    assert family.exact_information(X, predictor) == pytest.approx(information, rel=1e-8)
    error = family.information_gradient(X, predictor, metric) - gradient
    assert np.linalg.norm(error) < 1e-8 * np.linalg.norm(gradient)


@pytest.mark.parametrize("name", SHAPES)
def test_a_column_that_marks_some_cases_runs_away_alone(name):
    X, y, sets = sets_of(SHAPES[name])
    marked = (y == 1) & (np.arange(len(y)) % 4 == 0)
    fit = fit_glm(Binomial.of(y, sets), np.column_stack([X, marked]))
    rest = fit_glm(Binomial.of(y[~marked], sets[~marked]), X[~marked])
    assert fit.converged
    assert fit.estimates(np.eye(4)) == pytest.approx([*rest.coef, np.inf], rel=1e-6)
    variances = [(d := f.directions(np.eye(3, len(f.coef)))).T @ f.solve(d) for f in (fit, rest)]
    assert variances[0] == pytest.approx(variances[1], rel=1e-5)


@pytest.mark.parametrize("name", SHAPES)
def test_complete_separation_gives_an_infinite_estimate(name):
    X, y, sets = sets_of(SHAPES[name])
    fit = fit_glm(Binomial.of(y, sets), X[:, :1] + 1.7 * y[:, None])
    assert fit.converged
    assert fit.estimates(np.eye(1)).item() == np.inf


def test_a_stratum_too_large_is_refused():
    y = np.arange(3000) % 2
    with pytest.raises(SkepiError, match="3,000 people"):
        Binomial.of(y, 0 * y).at(0.0)
