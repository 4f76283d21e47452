"""The stick-breaking likelihood, its mode, and the three ways of drawing from the posterior."""

from dataclasses import replace

import numpy as np
import pytest
from polyagamma import random_polyagamma
from scipy.special import expit

from skepi.exceptions import ConvergenceWarning, SkepiError
from skepi.inference.chains import diagnose
from skepi.multinomial import StickBreakingMultinomial
from skepi.multinomial.likelihood import Posterior, break_sticks, log_probabilities
from skepi.multinomial.mode import Mode
from skepi.multinomial.samplers import Gibbs, Hamiltonian, draw_classes
from tests.multinomial import oracle

EITHER = pytest.mark.parametrize("sampler", [Hamiltonian, Gibbs])


@pytest.fixture
def rng():
    return np.random.default_rng(2015)


def random_posterior(n_rows, n_classes, rng):
    design = oracle.with_intercept(rng.standard_normal((n_rows, 2)))
    allowed = oracle.hidden(rng.integers(n_classes, size=n_rows), n_classes, 0.6, rng)
    return Posterior(design, allowed * rng.uniform(0.5, 2, (n_classes, 1)), np.array([0, 0.5, 2]))


@pytest.mark.parametrize("size", [1, 30, 300])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(1, 3), (40, 2), (2100, 5)])
def test_the_value_gradient_and_information_are_the_plain_ones(n_rows, n_classes, size, rng):
    posterior = random_posterior(n_rows, n_classes, rng)
    coef = size * rng.standard_normal(posterior.shape)
    value, gradient = posterior.with_gradient(coef)
    assert value == pytest.approx(oracle.log_posterior(posterior, coef), rel=1e-12)

    # A central difference loses the rounding of its two values, over its step.
    slopes = oracle.derivative(lambda at: oracle.log_posterior(posterior, at), coef)
    np.testing.assert_allclose(gradient.ravel(), slopes.ravel(), 1e-7, 1e-10 * abs(value))
    curvature = oracle.derivative(lambda at: posterior.with_gradient(at)[1], coef)
    np.testing.assert_allclose(posterior.information(coef), -curvature, 1e-6, 1e-6)


def test_probabilities_are_right_for_predictors_of_several_hundred():
    predictors = np.array([[800.0, -800, 0], [-300, 400, 750]])
    logs = np.array([[0, -800, -np.log(2)], [-1100, 0, -np.log(2)], [-800, -400, -750 - np.log(2)]])
    np.testing.assert_allclose(log_probabilities(predictors), logs, atol=1e-12)
    probabilities, shares = break_sticks(predictors)
    np.testing.assert_allclose(probabilities, np.exp(logs), atol=1e-250)
    np.testing.assert_allclose(shares, expit(predictors), atol=1e-250)


def test_only_rows_that_allow_every_class_alike_are_passed_over():
    allowed = np.array([[1, 1, 1.0], [1, 2, 0]])
    posterior = Posterior.of(np.array([[1.0], [2], [3]]), allowed, np.ones(1))
    assert posterior.design.ravel().tolist() == [2, 3]


def test_the_mode_under_a_flat_prior_is_vgams(real_data, r_results):
    expected = r_results["nhanes_stick_breaking_mle"]
    people = real_data("nhanes_health")[["Age", "Poverty", "BMI", "HealthGen"]].dropna()
    X, y = people.iloc[:, :3], people.HealthGen
    flat = {"prior_scale": np.inf, "intercept_scale": np.inf}
    model = StickBreakingMultinomial(classes=oracle.HEALTH, sampler="laplace", **flat)
    model.set_params(random_state=0).fit(X, y)
    np.testing.assert_allclose(model.mode_.T, expected["coef"], rtol=0, atol=1e-4)

    allowed = 1.0 * (np.array(oracle.HEALTH)[:, None] == y.to_numpy())
    posterior = Posterior.of(oracle.with_intercept(X), allowed, np.zeros(4))
    mode = Mode.of(posterior)
    assert posterior.with_gradient(mode.coef)[0] == pytest.approx(expected["loglik"], abs=1e-4)
    # VGAM's errors are from the expected information, which counts rows that might reach a stick.
    errors = np.linalg.norm(mode.root, axis=1).reshape(4, 4)
    np.testing.assert_allclose(errors[0], np.transpose(expected["se"])[0], rtol=1e-4)


def test_the_mode_is_found_from_where_the_curvature_is_negative():
    allowed = np.repeat([[1.0, 0, 1], [1, 1, 0]], [42, 3], axis=0).T
    posterior = Posterior.of(np.ones((45, 1)), allowed, np.array([0.04]))
    assert np.linalg.eigvalsh(posterior.information(np.zeros((2, 1)))).min() < 0
    mode = Mode.of(posterior)
    np.testing.assert_allclose(posterior.with_gradient(mode.coef)[1], 0, atol=1e-5)
    whitened = mode.root.T @ posterior.information(mode.coef) @ mode.root
    np.testing.assert_allclose(whitened, np.eye(2), atol=1e-9)


def test_a_saddle_between_mirrored_modes_is_left_with_a_warning():
    """Either of the first two classes could take the low values, and the other the high."""
    x = np.linspace(-2, 2, 100)
    allowed = 1.0 * np.array([abs(x) > 1, abs(x) > 1, abs(x) <= 1])
    posterior = Posterior.of(oracle.with_intercept(x + 0.1), allowed, np.ones(2))
    with pytest.warns(ConvergenceWarning, match="more than one mode"):
        mode = Mode.of(posterior)
    assert np.linalg.eigvalsh(posterior.information(mode.coef)).min() > 0
    assert mode.coef[:, 1].prod() < -1


@pytest.mark.parametrize(
    "y",
    [
        ["a"] * 10 + ["b", "c"] * 10,
        ["a", "b"] * 15,
        ["a", "b|c"] * 15,
        ["a|b", "c"] * 15,
        ["a|c", "b"] * 15,
        ["a"] * 30,
    ],
    ids=["separated", "absent", "last joined", "first joined", "ends joined", "one class"],
)
def test_a_flat_prior_is_refused_where_the_data_do_not_fix_the_mode(y):
    model = StickBreakingMultinomial(
        classes=[*"abc"], prior_scale=np.inf, intercept_scale=np.inf, sampler="laplace"
    )
    with pytest.raises(SkepiError, match="With a flat prior"):
        model.fit(np.arange(30.0)[:, None], y)


def test_classes_are_drawn_in_proportion_and_never_without_probability(rng):
    chances, n = np.array([0, 0.2, 0, 0.5, 0.3, 0]), 20_000
    counts = np.bincount(draw_classes(np.tile(chances[:, None], n), rng), minlength=6)
    assert (np.abs(counts - n * chances) <= 3.6 * np.sqrt(n * chances * (1 - chances))).all()


@pytest.mark.parametrize("z", [0.01, 2, -180, 600, 10_000])
def test_polyagammas_alternate_method_is_right_at_any_size(z, rng):
    draws = random_polyagamma(1, np.full(50_000, float(z)), method="alternate", random_state=rng)
    tanh = np.tanh(z / 2)
    mean, variance = tanh / 2 / z, (2 * tanh - z * (1 - tanh**2)) / 4 / z**3
    for values, expected in (draws, mean), ((draws - mean) ** 2, variance):
        assert abs(values.mean() - expected) < 3.9 * values.std() / np.sqrt(len(values))


def test_gibbs_is_right_with_predictors_of_several_hundred(rng):
    """Given the rows' weights, of about 1 / (2 z), the next draw is normal about the last."""
    posterior = Posterior.of(np.full((50, 1), 100.0), np.tile([[1.0], [0]], 50), np.zeros(1))
    chain = Gibbs(posterior, Mode(np.array([[4.0]]), np.zeros((1, 1))), 0, rng)
    # The step's variance is 2 z / (n x^2) from the normal, and as much again from the weights.
    assert abs(chain.step().item() - 4) < 3.3 * np.sqrt(2 * 800 / 50 / 100**2)


@EITHER
def test_means_and_spreads_are_those_of_quadrature(sampler, rng):
    assert oracle.passes(oracle.quadrature(sampler, 4000, rng))


@pytest.mark.parametrize("name", oracle.HARD)
def test_the_samplers_agree_far_from_normality(name, rng):
    posterior = oracle.HARD[name](rng)
    draws = oracle.sample(Hamiltonian, posterior, 2000, rng)
    assert oracle.passes(oracle.agreement(draws, oracle.sample(Gibbs, posterior, 4000, rng)))


def test_the_samplers_agree_on_nhanes_partly_hidden(real_data, rng):
    posterior = oracle.nhanes(real_data("nhanes_health")[::5], rng)
    draws = oracle.sample(Hamiltonian, posterior, 1500, rng)
    assert oracle.passes(oracle.agreement(draws, oracle.sample(Gibbs, posterior, 1500, rng)))
    assert diagnose({"": (draws[None], range(16))}).ess_bulk.min() > len(draws) / 3


@pytest.mark.parametrize(("sampler", "thin"), [(Hamiltonian, 4), (Gibbs, 8)])
def test_the_truth_has_a_uniform_rank(sampler, thin, rng):
    assert oracle.passes(oracle.calibration(sampler, 100, rng, thin=thin))


def overconfident(posterior, mode, n_warmup, rng):
    """A planted bug: every row counts twice."""
    twice = replace(
        posterior, design=np.tile(posterior.design, (2, 1)), allowed=np.tile(posterior.allowed, 2)
    )
    return Hamiltonian(twice, mode, n_warmup, rng)


def test_each_experiment_catches_a_planted_bug(rng):
    assert not oracle.passes(oracle.quadrature(overconfident, 1000, rng))
    assert not oracle.passes(oracle.calibration(overconfident, 100, rng, thin=2))
    posterior = oracle.class_of_five(rng)
    draws = (oracle.sample(kind, posterior, 1000, rng) for kind in (overconfident, Gibbs))
    assert not oracle.passes(oracle.agreement(*draws))


def test_paths_that_blow_up_are_counted_and_refused(rng):
    posterior = oracle.thirty_rows(rng)
    mode = Mode.of(posterior)
    chain = Hamiltonian(posterior, replace(mode, root=1e40 * mode.root), 0, rng)
    chain.position *= 1e-40
    chain.value, chain.force = chain._evaluate(chain.position)
    assert np.ptp([chain.step() for _ in range(20)], axis=0).max() == 0
    assert chain.n_divergent == 20


def test_the_normal_approximation_has_the_curvature_of_the_mode(rng):
    posterior = random_posterior(3000, 3, rng)
    mode = Mode.of(posterior)
    draws = mode.approximate(posterior, (2, 2000), rng).reshape(4000, -1) - mode.coef.ravel()
    whitened = draws @ np.linalg.cholesky(posterior.information(mode.coef))
    errors = np.sqrt((1 + np.eye(6)) / 4000)
    assert (np.abs(whitened.T @ whitened / 4000 - np.eye(6)) < 4.1 * errors).all()


def test_a_poor_normal_approximation_warns(rng):
    X = rng.standard_normal((40, 6))
    model = StickBreakingMultinomial(sampler="laplace", prior_scale=10, random_state=0)
    with pytest.warns(ConvergenceWarning, match="normal approximation is poor"):
        model.fit(X, np.digitize(X[:, 0], [-0.5, 0.5]))
