"""Logistic and conditional logistic fits that tell when an estimate has run away."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from skepi._arrays import Bools, Floats, Ints

Likelihood = Callable[[Floats], tuple[float, Floats, Floats]]
"""From coefficients to the log likelihood, each independent unit's score, and the information."""


@dataclass(frozen=True)
class LogisticFit:
    """Coefficients on an orthonormal basis of what the data can tell apart.

    ``coef @ basis.T`` is on the design's own scale. ``units`` has a row of the data for each row of
    ``scores``: a person, or one member of a matched set.
    """

    basis: Floats
    aliased: Floats
    coef: Floats
    covariance: Floats
    scores: Floats
    units: Ints
    log_likelihood: float

    def estimable(self, contrasts: Floats) -> Bools:
        size = np.abs(contrasts) @ np.linalg.norm(np.hstack([self.basis, self.aliased]), axis=1)
        return np.asarray(np.linalg.norm(contrasts @ self.aliased, axis=1) <= 1e-8 * size)

    def estimates(self, contrasts: Floats) -> Floats:
        return contrasts @ self.basis @ self.coef

    def covariance_of(self, contrasts: Floats, clusters: Ints | None = None) -> Floats:
        """From the information, or else the sandwich over two or more clusters of rows."""
        directions = contrasts @ self.basis
        if clusters is None:
            return directions @ self.covariance @ directions.T
        labels, codes = np.unique(clusters[self.units], return_inverse=True)
        sums = np.zeros((len(labels), len(contrasts)))
        np.add.at(sums, codes, self.scores @ self.covariance @ directions.T)
        return sums.T @ sums * len(labels) / (len(labels) - 1)


def informative(case: Bools, sets: Ints | None) -> Bools:
    """The rows whose matched set holds both a case and a control."""
    if sets is None:
        return np.ones(len(case), dtype=bool)
    cases, sizes = np.bincount(sets, case), np.bincount(sets)
    return np.asarray(((cases > 0) & (cases < sizes))[sets])


def fit_logistic(design: Floats, case: Bools, sets: Ints | None = None) -> LogisticFit:
    """Maximise the likelihood, with an intercept, or conditional on each set's number of cases.

    Under separation the likelihood still converges, and the variance of whatever runs away is huge.
    """
    n_rows, width = design.shape
    codes = np.zeros(n_rows, int) if sets is None else np.unique(sets, return_inverse=True)[1]
    sums = np.zeros((codes.max() + 1, width))
    np.add.at(sums, codes, design)
    centred = design - (sums / np.bincount(codes)[:, None])[codes]
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1
    _, values, vectors = np.linalg.svd(centred / norms, full_matrices=n_rows < width)
    rank, vectors = int((values > 1e-9).sum()), vectors.T / norms[:, None]
    basis = vectors[:, :rank] / values[:rank] * np.sqrt(n_rows)
    columns = centred @ basis
    if sets is None:
        likelihood, units = _unmatched(np.column_stack([columns, np.ones(n_rows)]), case)
        basis = np.column_stack([basis, np.zeros(width)])
    else:
        likelihood, units = _matched(columns, case, codes)
    coef, value, scores, information = _maximise(likelihood, basis.shape[1])
    return LogisticFit(basis, vectors[:, rank:], coef, _inverse(information), scores, units, value)


def _maximise(likelihood: Likelihood, width: int) -> tuple[Floats, float, Floats, Floats]:
    """Newton's method with step halving, which converges because the likelihood is concave."""
    coef = np.zeros(width)
    value, scores, information = likelihood(coef)
    for _ in range(200):
        gradient = scores.sum(axis=0)
        step = _inverse(information) @ gradient
        if gradient @ step < 1e-11:
            break
        while not (trial := likelihood(coef + step))[0] >= value - 1e-10:
            step /= 2
        coef, (value, scores, information) = coef + step, trial
    return coef, value, scores, information


def _inverse(information: Floats) -> Floats:
    values, vectors = np.linalg.eigh(information)
    return np.asarray(vectors / np.maximum(values, 1e-12) @ vectors.T)


def _unmatched(design: Floats, case: Bools) -> tuple[Likelihood, Ints]:
    from statsmodels.discrete.discrete_model import Logit

    model = Logit(case.astype(float), design, check_rank=False, hasconst=True)

    def likelihood(coef: Floats) -> tuple[float, Floats, Floats]:
        with np.errstate(over="ignore", divide="ignore"):
            return model.loglike(coef), model.score_obs(coef), -model.hessian(coef)

    return likelihood, np.arange(len(case))


def _matched(design: Floats, case: Bools, sets: Ints) -> tuple[Likelihood, Ints]:
    """Sets of one size are worked on together; statsmodels' ConditionalLogit takes each in turn."""
    sizes, order = np.bincount(sets)[sets], np.argsort(sets, kind="stable")
    batches = [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]
    parts = [partial(_conditional, design[rows], case[rows]) for rows in batches]

    def likelihood(coef: Floats) -> tuple[float, Floats, Floats]:
        values, scores, informations = zip(*(part(coef) for part in parts), strict=True)
        return sum(values), np.concatenate(scores), np.sum(informations, axis=0)

    return likelihood, np.concatenate([rows[:, 0] for rows in batches])


def _conditional(design: Floats, case: Bools, coef: Floats) -> tuple[float, Floats, Floats]:
    """The exact likelihood of sets shaped (sets, members, columns), with any numbers of cases.

    Over all ways to pick j cases from the members so far, this keeps the log of the total weight,
    and the mean and covariance of the picked rows' sum. Each new member is picked or not, so the
    new moments are those of a mixture of two.
    """
    (n_sets, size, width), n_cases = design.shape, case.sum(axis=1)
    most, eta = int(n_cases.max()), design @ coef
    log_total = np.full((n_sets, most + 1), -np.inf)
    log_total[:, 0] = 0
    mean = np.zeros((n_sets, most + 1, width))
    spread = np.zeros((n_sets, most + 1, width, width))
    for i in range(size):
        top = min(i + 1, most)
        same, fewer = np.s_[:, 1 : top + 1], np.s_[:, :top]
        picked = log_total[fewer] + eta[:, i, None]
        log_total[same] = np.logaddexp(log_total[same], picked)
        share = np.exp(picked - log_total[same])[..., None]
        gap = mean[fewer] + design[:, i, None] - mean[same]
        between = ((1 - share) * gap)[..., None] * gap[..., None, :]
        spread[same] += share[..., None] * (spread[fewer] - spread[same] + between)
        mean[same] += share * gap
    own, observed = (np.arange(n_sets), n_cases), (design * case[..., None]).sum(axis=1)
    value = float((observed @ coef - log_total[own]).sum())
    return value, observed - mean[own], spread[own].sum(axis=0)
