"""Experiments that set the sampler against a known answer, at any length.

Each gives a table of figures: the ``difference`` from that answer, its standard ``error``, and the
``limit`` on their ratio, which a correct sampler passes in all figures 999 times in 1,000.
"""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

from skepi.profile import ProfileRegressionDP
from skepi.profile.components.exposures import NormalExposures
from skepi.profile.components.outcome import PoissonOutcome
from skepi.profile.priors import ExposurePrior, OutcomePrior, StudentT
from skepi.profile.sampler.chain import ProfileChain
from skepi.profile.sampler.partition_moves import Partition
from skepi.profile.sampler.sweep import Sampler
from skepi.profile.sampler.umbrella import Umbrella
from skepi.simulate import make_profiles
from tests.profile import oracle

BATCHES = 50
REPEATS = 8  # of the oracle, whose own error is measured and allowed for

ROWS = np.array([[-1.0, -0.6], [-0.7, -0.9], [0.1, 0.5], [0.4, -0.3], [1.2, 0.9], [0.8, 1.4]])
GAPS = np.where([[0, 0], [0, 1], [0, 0], [1, 1], [0, 0], [1, 0]], np.nan, ROWS)
PRIOR = ExposurePrior(
    mean=np.array([0.4, -0.2]),
    mean_sd=np.array([0.9, 1.3]),
    scatter=np.array([[1.2, 0.5], [0.5, 0.9]]),
    df=3.0,
    floor=np.zeros(2),
)
FLOORED = replace(PRIOR, floor=np.array([0.3, 0.1]))
OUTCOME_PRIOR = OutcomePrior(StudentT(7, 0.6), StudentT(5, 0.4), 0.4, None)
COUNTS = {
    "y": np.array([5.0, 3, 0, 4, 1, 0]),
    "expected": np.array([2.0, 1.5, 2.5, 2, 3, 1]),
    "design": np.array([[0.5], [-1.0], [-0.5], [1.5], [0.2], [-0.7]]),
    "outcome_prior": OUTCOME_PRIOR,
}
GAMMA_PRECISION = COUNTS | {"outcome_prior": replace(OUTCOME_PRIOR, precision=(3.0, 0.5))}
EFFECTS_ALONE = COUNTS | {
    "design": np.zeros((6, 1)),
    "outcome_prior": replace(OUTCOME_PRIOR, sigma_scale=1e-9),
}
STRATA = np.array([0, 1, 0, 1, 0, 2])  # the last has no events
BONUS = np.array([0, 0.8, -0.4, 0.5, 0, 0.6, -0.3, 0.2])
ONE_EXPOSURE = np.array([[-1.3], [-1.0], [-0.6], [0.1], [0.7], [1.0], [1.6]])
ONE_PRIOR = ExposurePrior(
    np.array([0.3]), np.array([1.2]), np.array([[0.6]]), 2.0, np.array([0.05])
)


def compare(draws, truths=None):
    """``draws`` and ``truths`` have a row for each independent estimate of the figures."""
    sides = [pd.DataFrame(side) for side in (draws, truths) if side is not None]
    variances = [side.var() / len(side) for side in sides]
    df = sum(variances) ** 2 / sum(
        variance**2 / (len(side) - 1) for variance, side in zip(variances, sides, strict=True)
    )
    difference = sides[0].mean() - (0 if truths is None else sides[1].mean())
    table = pd.DataFrame({"difference": difference, "error": np.sqrt(sum(variances)), "df": df})
    table["z"] = table.difference / table.error
    return table.assign(limit=stats.t.isf(0.0005 / len(table), table.df))


def _start(problem, rng, n_warmup=0):
    """A sampler, and its outcome if it has one."""
    outcome, components = None, [NormalExposures(problem.rows, problem.exposure_prior)]
    if problem.y is not None:
        arrays = problem.y, problem.expected, problem.design, problem.strata
        components.append(outcome := PoissonOutcome(*arrays, problem.outcome_prior))
    return Sampler.init(components, 2, problem.concentration, n_warmup, rng), outcome


def _next_draw(chain):
    while (draw := chain.step()) is None:
        pass
    return draw


def whole_chain(problem, n_draws, rng, heights=(0.0, 0.0, 0.0)):
    sampler, outcome = _start(problem, rng, n_warmup=200)
    chain = ProfileChain(sampler)
    _next_draw(chain)
    sampler.umbrella = Umbrella(64)  # enough days for a bonus at the sizes 1, 2 and 4
    sampler.umbrella.heights = np.array(heights)
    sampler.partition.favour(sampler.umbrella.bonus)
    draws, states = [], []
    for _ in range(n_draws):
        draws.append(draw := _next_draw(chain))
        if problem.strata is not None:
            states.append((outcome.log_rates(draw.labels), outcome.errors / outcome.sigma))
    assert tuple(sampler.umbrella.heights) == heights

    figures = oracle.describe_partitions(np.array([draw.labels for draw in draws]))
    if isinstance(problem.concentration, tuple):
        figures["concentration"] = [draw.concentration for draw in draws]
    if problem.y is not None:
        rows = [
            (draw.values["effects"][draw.labels], draw.values["coef"][0], draw.values["sigma"])
            for draw in draws
        ]
        figures |= oracle.describe_outcome(*map(np.array, zip(*rows, strict=True)))
    if states:
        log_rates, errors = np.array(states).transpose(1, 0, 2)[:, :, problem.strata == 0]
        totals = np.exp(log_rates) @ problem.expected[problem.strata == 0]
        figures |= {"stratum's total": totals, "its square": totals**2}
        figures["stratum's mean error"] = errors.sum(axis=1) ** 2 / errors.shape[1]
    return figures


def under_umbrella(problem, n_draws, rng):
    return whole_chain(problem, n_draws, rng, heights=(0.5, 0.05, 0.3))


def _one_move(move, problem, n_draws, rng):
    """The coefficients and errors stay at zero, so their priors must be made to match."""
    sampler, outcome = _start(problem, rng)
    partition, labels, effects = sampler.partition, [], []
    partition.favour(problem.bonus)
    if outcome is not None:
        outcome.rest[:] = 0
        outcome._refresh()
    for _ in range(200 + n_draws):
        move(partition, problem.concentration)
        for component in partition.components:
            component.update(partition.labels, rng)
        labels.append(partition.labels.copy())
        if outcome is not None:
            effects.append(outcome.parameters[0][partition.labels])
    figures = oracle.describe_partitions(np.array(labels[200:]))
    return figures | (oracle.describe_effects(np.array(effects[200:])) if effects else {})


def reassignment(problem, n_draws, rng):
    return _one_move(Partition.reassign, problem, n_draws, rng)


def split_merge(problem, n_draws, rng):
    return _one_move(Partition.split_or_merge, problem, 3 * n_draws, rng)


def strongly_guided(problem, n_draws, rng):
    """Any head start is valid. On so few days, only a large one lets a fault in the guides show."""
    with mock.patch("skepi.profile.components.exposures._HEAD_START", 3.0):
        return split_merge(problem, n_draws, rng)


GUIDED = oracle.Problem(ONE_EXPOSURE, ONE_PRIOR, 0.3, bonus=BONUS)
ENUMERATED = {
    "exposures alone": (whole_chain, oracle.Problem(ROWS, PRIOR, (2.0, 1.5))),
    "counts, gaps, floor": (whole_chain, oracle.Problem(GAPS, FLOORED, (2.0, 1.5), **COUNTS)),
    "strata": (whole_chain, oracle.Problem(ROWS, PRIOR, 1.0, strata=STRATA, **COUNTS)),
    "umbrella": (under_umbrella, oracle.Problem(ROWS, PRIOR, 0.5, **GAMMA_PRECISION)),
    "reassignment alone": (
        reassignment,
        oracle.Problem(GAPS, FLOORED, 1.3, bonus=BONUS, **EFFECTS_ALONE),
    ),
    "split-merge alone": (split_merge, oracle.Problem(ROWS, FLOORED, 1.3, bonus=BONUS)),
    "guided split-merge": (split_merge, GUIDED),
    "strongly guided split-merge": (strongly_guided, GUIDED),
}


def enumeration(name, n_draws, log2_draws, rng):
    sample, problem = ENUMERATED[name]
    draws = pd.DataFrame(sample(problem, n_draws, rng)).astype(float)
    batches = draws.groupby(np.arange(len(draws)) * BATCHES // len(draws)).mean()
    truths = [oracle.posterior_means(problem, log2_draws, rng) for _ in range(REPEATS)]
    return compare(batches, pd.DataFrame(truths)[batches.columns])


JOINT_DAYS = 20
JOINT_CONCENTRATION = 2.0, 2.0
JOINT_PRIOR = ExposurePrior(
    mean=np.array([0.5, -0.5, 0.0]),
    mean_sd=np.array([0.7, 1.0, 1.4]),
    scatter=np.array([[4.0, 2.0, -1.0], [2.0, 5.0, 1.0], [-1.0, 1.0, 3.0]]),
    df=5.5,
    floor=np.zeros(3),
)


def geweke(n_chains, n_sweeps, rng):
    """Sweeps alternate with new data, which leaves the parameters with their prior.

    Each chain begins at a draw from that prior, so their averages are independent and unbiased.
    """
    return compare([_joint_chain(n_sweeps, rng) for _ in range(n_chains)])


def _joint_chain(n_sweeps, rng):
    n, prior, (shape, rate) = JOINT_DAYS, JOINT_PRIOR, JOINT_CONCENTRATION
    design, expected = 0.5 * rng.standard_normal((n, 2)), rng.uniform(1, 3, n)
    missing = rng.random((n, 3)) < 0.2
    missing[0] = True, False, True

    concentration, labels = rng.gamma(shape, 1 / rate), np.zeros(n, dtype=np.int64)
    for day in range(1, n):
        weights = np.append(np.bincount(labels[:day]), concentration)
        labels[day] = rng.choice(len(weights), p=weights / weights.sum())
    k = labels.max() + 1
    means = rng.normal(prior.mean, prior.mean_sd, (k, 3))
    precisions = stats.wishart.rvs(prior.df, np.linalg.inv(prior.scatter), k, rng).reshape(k, 3, 3)
    roots = np.ascontiguousarray(np.linalg.cholesky(precisions).mT)
    effects, coef = OUTCOME_PRIOR.effect.draw(rng, k), OUTCOME_PRIOR.coef.draw(rng, 2)
    sigma = abs(rng.normal(0, OUTCOME_PRIOR.sigma_scale))
    errors = rng.normal(0, sigma, n)

    frame = []
    for _ in range(n_sweeps):
        noise = np.linalg.solve(roots[labels], rng.standard_normal((n, 3, 1)))[..., 0]
        exposures = NormalExposures(np.where(missing, np.nan, means[labels] + noise), prior)
        y = 1.0 * rng.poisson(expected * np.exp(effects[labels] + design @ coef + errors))
        outcome = PoissonOutcome(y, expected, design, None, OUTCOME_PRIOR)
        outcome.sigma, outcome.step, outcome.sigma_step = 0.3, 0.6, 0.25
        outcome.approximate(np.log((y + 1) / expected))  # from the data, never from the state
        partition = Partition(labels, [exposures, outcome], rng)
        exposures.parameters, outcome.parameters = (means, roots), (effects,)
        outcome.coef, outcome.rest = coef, design @ coef
        outcome.sigma, outcome.errors = sigma, errors
        outcome._refresh()
        sampler = Sampler(partition, Umbrella(n), JOINT_CONCENTRATION, 0, concentration)

        assert sampler.step().kept
        concentration, (effects,) = sampler.concentration, outcome.parameters
        coef, sigma = outcome.coef, outcome.sigma
        labels, errors, (means, roots) = partition.labels, outcome.errors, exposures.parameters
        own, rates = labels[0], expected * np.exp(outcome.log_rates(labels))
        white = np.einsum("tij,tj->ti", roots[labels], exposures.data.values.T - means[labels])
        together = partition.sizes @ (partition.sizes - 1) / (n * (n - 1))
        frame.append(
            {
                "concentration": concentration,
                "sigma": sigma,
                "coef": coef[0],
                "effect": effects[own],
                "mean": means[own, 2],
                "precision": (roots[own].sum(axis=1) ** 2).sum(),
                "clusters": len(means) - (concentration / (concentration + np.arange(n))).sum(),
                "pairs together": together - 1 / (1 + concentration),
                "errors": np.mean((errors / sigma) ** 2) - 1,
                "errors by counts": np.mean(errors / sigma * (y - rates) / np.sqrt(rates)),
                "counts": np.mean((y - rates) ** 2 / rates) - 1,
                "exposures": np.mean(white**2) - 1,
                "days with gaps": np.mean(white[missing.any(axis=1)] ** 2) - 1,
            }
        )
    return _less_expectations({name: np.array([r[name] for r in frame]) for name in frame[0]})


def _less_expectations(series):
    """A parameter's prior quantile is uniform. The other figures are centred already."""
    prior, (shape, rate) = JOINT_PRIOR, JOINT_CONCENTRATION
    effect, coef = OUTCOME_PRIOR.effect, OUTCOME_PRIOR.coef
    marginals = {
        "concentration": (stats.gamma, shape, 0, 1 / rate),
        "sigma": (stats.halfnorm, 0, OUTCOME_PRIOR.sigma_scale),
        "coef": (stats.t, coef.df, 0, coef.scale),
        "effect": (stats.t, effect.df, 0, effect.scale),
        "mean": (stats.norm, prior.mean[2], prior.mean_sd[2]),
        "precision": (stats.chi2, prior.df, 0, np.linalg.inv(prior.scatter).sum()),
    }
    for name, (family, *settings) in marginals.items():
        series[name] = family.cdf(series[name], *settings) - 1 / 2
        series[f"spread of {name}"] = series[name] ** 2 - 1 / 12
    return {name: values.mean() for name, values in series.items()}


def starts(n_days, n_exposures, n_each, n_warmup, n_draws, seed):
    """Chains begun with 1 cluster against those begun with 30; and the fit, and its data."""
    city = make_profiles(n_days, n_exposures=n_exposures, missing=0.02, random_state=seed)
    model = ProfileRegressionDP(
        city.exposures,
        n_chains=2 * n_each,
        n_warmup=n_warmup,
        n_draws=n_draws,
        initial_clusters=(1, 30),
        random_state=seed,
    )
    season = 2 * np.pi * city.frame.date.dt.day_of_year / 365.25
    warmth = city.frame.temperature
    confounders = np.column_stack([np.sin(season), np.cos(season), warmth, warmth**2])
    posterior = model.fit(city.frame, city.frame.deaths, confounders=confounders).posterior_
    means = {
        name: posterior[name].mean(axis=1) for name in ("n_clusters", "concentration", "sigma")
    }
    for name in ("cluster_rate_ratio", "confounder_coef"):
        means |= {f"{name} {k}": own for k, own in enumerate(posterior[name].mean(axis=1).T)}
    chains = pd.DataFrame(means)
    return compare(chains[::2], chains[1::2]), model, city
