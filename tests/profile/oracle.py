"""The posterior of profile regression on a few days, by listing every partition.

Marginal likelihoods are averages over quasi-random draws from the prior. Nothing here uses
conjugacy or any of the sampler's code.
"""

from dataclasses import dataclass
from math import lgamma

import numpy as np
from scipy import stats
from scipy.special import gammaln, ndtri

from skepi.profile.priors import ExposurePrior, OutcomePrior


@dataclass(frozen=True)
class Problem:
    """``bonus[n]`` is added to the log prior for each cluster of n days."""

    rows: np.ndarray
    exposure_prior: ExposurePrior
    concentration: tuple[float, float] | float
    y: np.ndarray | None = None
    expected: np.ndarray | None = None
    design: np.ndarray | None = None
    strata: np.ndarray | None = None
    outcome_prior: OutcomePrior | None = None
    bonus: np.ndarray | None = None


def partitions(n_days):
    found = [[0]]
    for _ in range(n_days - 1):
        found = [[*labels, new] for labels in found for new in range(max(labels) + 2)]
    return np.array(found)


def describe_partitions(labels):
    """For each row of labels, which pairs of days are together, and how many clusters there are."""
    n_days, n_clusters = labels.shape[1], labels.max(axis=1) + 1
    pairs = zip(*np.triu_indices(n_days, 1), strict=True)
    figures = {f"days {a} and {b} together": labels[:, a] == labels[:, b] for a, b in pairs}
    figures |= {f"{k} clusters": n_clusters == k for k in (2, 3)}
    return figures | {"clusters": n_clusters}


def describe_effects(effects):
    """``effects`` has a column for each day."""
    contrast = effects[:, 0] - effects[:, 4]
    return {"effect": effects[:, 0], "contrast": contrast, "size of contrast": np.abs(contrast)}


def describe_outcome(effects, coef, sigma):
    return describe_effects(effects) | {"coef": coef, "size of coef": np.abs(coef), "sigma": sigma}


def posterior_means(problem, log2_draws, rng):
    labels = partitions(len(problem.rows))
    weights, concentrations = _partition_prior(problem, labels)
    weights *= _exposure_evidence(problem, labels, log2_draws + 2, rng)
    figures = describe_partitions(labels)
    if isinstance(problem.concentration, tuple):
        figures["concentration"] = concentrations
    if problem.y is not None:
        evidence, means = _outcome_evidence(problem, labels, log2_draws, rng)
        weights, figures = weights * evidence, figures | means
    means = {name: weights @ values / weights.sum() for name, values in figures.items()}
    return means if problem.strata is None else means | _first_stratum(problem)


def _first_stratum(problem):
    """Under a flat prior its expected total is gamma, and its mean error keeps the prior."""
    total = problem.y[problem.strata == 0].sum()
    return {"stratum's total": total, "its square": total * (total + 1), "stratum's mean error": 1}


def _uniforms(width, log2_draws, rng):
    points = stats.qmc.Sobol(width, seed=int(rng.integers(2**31))).random_base2(log2_draws)
    return points.clip(1e-12, None)


def _partition_prior(problem, labels):
    """Each partition's prior weight, and the mean of the concentration given it."""
    grid, density = np.array([problem.concentration]), 1.0
    if isinstance(problem.concentration, tuple):
        (shape, rate), grid = problem.concentration, np.arange(0.005, 40, 0.01)
        density = stats.gamma.pdf(grid, shape, scale=1 / rate)
    n_days, n_clusters = labels.shape[1], labels.max(axis=1) + 1
    joint = density * grid ** n_clusters[:, None] * np.exp(gammaln(grid) - gammaln(grid + n_days))
    bonus = np.zeros(n_days + 1) if problem.bonus is None else problem.bonus
    by_sizes = [sum(lgamma(n) + bonus[n] for n in np.bincount(row)) for row in labels]
    return joint.sum(axis=1) * np.exp(by_sizes), joint @ grid / joint.sum(axis=1)


def _exposure_evidence(problem, labels, log2_draws, rng):
    """A Wishart matrix of whole degrees of freedom is a sum of that many normal outer products."""
    prior, width = problem.exposure_prior, problem.rows.shape[1]
    normals = ndtri(_uniforms((int(prior.df) + 1) * width, log2_draws, rng))
    means = prior.mean + prior.mean_sd * normals[:, :width]
    vectors = normals[:, width:].reshape(len(normals), -1, width)
    vectors = vectors @ np.linalg.cholesky(np.linalg.inv(prior.scatter)).T
    precisions = np.einsum("nki,nkj->nij", vectors, vectors)
    covariances = np.linalg.inv(precisions)
    floor_cost = np.einsum("nii,i->n", precisions, prior.floor)

    patterns, densities = {}, []
    for row in problem.rows:
        seen = tuple(np.flatnonzero(~np.isnan(row)).tolist())
        if seen not in patterns:
            block = covariances[:, seen][:, :, seen]
            patterns[seen] = np.linalg.inv(block), np.linalg.slogdet(2 * np.pi * block)[1]
        (inverse, log_det), away = patterns[seen], (row - means)[:, seen]
        distances = np.einsum("ni,nij,nj->n", away, inverse, away)
        densities.append(np.exp(-(distances + log_det + floor_cost) / 2))
    densities = np.array(densities)

    clusters = [[tuple(row == k) for k in range(row.max() + 1)] for row in labels]
    subsets = {days for own in clusters for days in own}
    evidence = {days: densities[list(days)].prod(axis=0).mean() for days in subsets}
    return np.array([np.prod([evidence[days] for days in own]) for own in clusters])


def _outcome_evidence(problem, labels, log2_draws, rng):
    """With strata, the likelihood is that of the counts given each stratum's total."""
    prior, y, n_days = problem.outcome_prior, problem.y, len(problem.y)
    uniforms = _uniforms(2 * n_days + 2, log2_draws, rng).T
    coef = stats.t.ppf(uniforms[0], prior.coef.df, scale=prior.coef.scale)
    if prior.precision is None:
        sigma = stats.halfnorm.ppf(uniforms[1], scale=prior.sigma_scale)
    else:
        shape, rate = prior.precision
        sigma = stats.gamma.ppf(uniforms[1], shape, scale=1 / rate) ** -0.5
    effects = stats.t.ppf(uniforms[2 : n_days + 2], prior.effect.df, scale=prior.effect.scale)
    errors = sigma * ndtri(uniforms[n_days + 2 :])
    rest = np.log(problem.expected)[:, None] + problem.design * coef + errors

    evidence, means = [], []
    for row in labels:
        logs = effects[row] + rest
        if problem.strata is None:
            likelihoods = np.exp(y @ logs - np.exp(logs).sum(axis=0))
        else:
            members = 1.0 * (problem.strata == np.unique(problem.strata)[:, None])
            likelihoods = np.exp(y @ logs - members @ y @ np.log(members @ np.exp(logs)))
        evidence.append(likelihoods.sum())
        figures = describe_outcome(effects[row].T, coef, sigma)
        means.append([likelihoods @ values / evidence[-1] for values in figures.values()])
    return np.array(evidence), dict(zip(figures, np.transpose(means), strict=True))
