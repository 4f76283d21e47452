"""A plain stick-breaking likelihood, and experiments that set the samplers against known answers.

Each experiment gives a table of figures: each one's ``z``, and the ``limit`` that a correct sampler
passes in all of them 999 times in 1,000.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, softmax

from skepi.multinomial.likelihood import Posterior
from skepi.multinomial.mode import Mode

BATCHES = 25
HEALTH = ["Good", "Vgood", "Fair", "Excellent", "Poor"]


def log_posterior(posterior, coef):
    """Class by class, on the log scale. ``coef`` may have leading axes."""
    total, reached = -np.inf, 0.0
    for k, weights in enumerate(posterior.allowed):
        last = k == len(posterior.allowed) - 1
        predictor = np.inf if last else coef[..., k, :] @ posterior.design.T
        own = reached - np.logaddexp(0, -predictor)
        with np.errstate(divide="ignore"):
            total = np.logaddexp(total, own + np.log(weights))
        reached = reached - np.logaddexp(0, predictor)
    return total.sum(axis=-1) - (posterior.precisions * coef**2).sum(axis=(-2, -1)) / 2


def derivative(function, coef, step=1e-5):
    moves = step * np.eye(coef.size).reshape(-1, *coef.shape)
    return np.array([np.ravel(function(coef + d) - function(coef - d)) for d in moves]) / 2 / step


def draw_outcomes(design, coef, rng):
    passed = rng.random((len(coef), len(design))) >= expit(coef @ design.T)
    return passed.cumprod(axis=0).sum(axis=0)


def hidden(classes, n_classes, share, rng):
    """In that share of rows, each other class is allowed too with a chance of a half."""
    others = (rng.random((n_classes, len(classes))) < 0.5) & (rng.random(len(classes)) < share)
    return 1.0 * (others | (np.arange(n_classes)[:, None] == classes))


def with_intercept(columns):
    return np.column_stack([np.ones(len(columns)), columns])


def default_posterior(columns, allowed):
    design = with_intercept(columns)
    return Posterior.of(design, allowed, np.array([5.0**-2] + [1.0] * (design.shape[1] - 1)))


def nhanes(people, rng):
    people = people.dropna(subset=["HealthGen", "Age", "Poverty", "BMI"])
    columns = stats.zscore(people[["Age", "Poverty", "BMI"]].to_numpy())
    classes = people.HealthGen.map(HEALTH.index).to_numpy()
    return default_posterior(columns, hidden(classes, len(HEALTH), 0.6, rng))


def class_of_five(rng):
    classes = np.repeat([0, 1, 2], [100, 5, 45])
    allowed = hidden(classes, 3, 0.4, rng)
    allowed[1] = classes == 1
    return default_posterior(rng.standard_normal((150, 2)) + classes[:, None] / 2, allowed)


def separation(rng):
    x = 2 * rng.standard_normal(80)
    return default_posterior(x, hidden(np.digitize(x, [-0.5, 1]), 3, 0.3, rng))


def thirty_rows(rng):
    columns = rng.standard_normal((30, 3))
    classes = draw_outcomes(with_intercept(columns), rng.normal(-0.3, 0.5, (3, 4)), rng)
    return default_posterior(columns, hidden(classes, 4, 0.5, rng))


HARD = {"a class of 5": class_of_five, "separation": separation, "30 rows": thirty_rows}


def sample(sampler, posterior, n_draws, rng, n_warmup=200):
    chain = sampler(posterior, Mode.of(posterior), n_warmup, rng)
    draws = [chain.step() for _ in range(n_warmup + n_draws)][n_warmup:]
    return np.reshape(draws, (n_draws, -1))


def _batches(draws, centre):
    """Each batch's means and mean absolute deviations."""
    figures = np.hstack([draws, np.abs(draws - centre)])
    return figures.reshape(BATCHES, -1, figures.shape[1]).mean(axis=1)


def _table(test):
    limit = stats.t.isf(0.0005 / len(test.statistic), test.df)
    return pd.DataFrame({"z": test.statistic, "limit": limit})


def agreement(first, second):
    """Two samplers' draws, in their means and spreads."""
    centre = (first.mean(axis=0) + second.mean(axis=0)) / 2
    batches = (_batches(draws, centre) for draws in (first, second))
    return _table(stats.ttest_ind(*batches, equal_var=False))


def quadrature(sampler, n_draws, rng):
    """A skewed posterior of two coefficients, with weighted classes, against its sum on a grid."""
    allowed = np.array([[0, 0, 0, 1, 1, 0.3], [1, 1, 0, 0.5, 0, 1], [0, 0, 1, 0, 2, 0]])
    design = np.array([[1.0], [2], [-1], [1.5], [0.5], [-0.4]])
    posterior = Posterior.of(design, allowed, np.array([0.25]))
    grid = np.stack(np.meshgrid(*[np.linspace(-14, 14, 281)] * 2), axis=-1).reshape(-1, 2)
    weights = softmax(log_posterior(posterior, grid[:, :, None]))
    mean = weights @ grid
    batches = _batches(sample(sampler, posterior, n_draws, rng), mean)
    return _table(stats.ttest_1samp(batches, np.append(mean, weights @ np.abs(grid - mean))))


def calibration(sampler, n_trials, rng, *, thin, n_draws=9, n_rows=20, shape=(2, 2)):
    """Simulation-based calibration: a truth from the prior has a uniform rank among the draws.

    The figures are the mean and spread of the ranks of each coefficient and of the log posterior.
    """
    ranks, spreads = [], np.array([1.5] + [1.0] * (shape[1] - 1))
    for _ in range(n_trials):
        design = with_intercept(rng.standard_normal((n_rows, shape[1] - 1)))
        truth = spreads * rng.standard_normal(shape)
        allowed = hidden(draw_outcomes(design, truth, rng), shape[0] + 1, 0.5, rng)
        posterior = Posterior.of(design, allowed, spreads**-2)
        draws = sample(sampler, posterior, n_draws * thin, rng, 30)[thin - 1 :: thin]
        coef = np.vstack([truth.ravel(), draws])
        figures = np.column_stack([coef, log_posterior(posterior, coef.reshape(-1, *shape))])
        ranks.append((figures[1:] < figures[0]).sum(axis=0))
    found, uniform = np.array(ranks) - n_draws / 2, np.arange(n_draws + 1) - n_draws / 2
    z = np.concatenate(
        [
            ((found**power).mean(axis=0) - (uniform**power).mean()) / (uniform**power).std()
            for power in (1, 2)
        ]
    )
    return pd.DataFrame({"z": z * np.sqrt(n_trials), "limit": stats.norm.isf(0.0005 / len(z))})


def passes(table):
    return bool((table.z.abs() < table.limit).all())
