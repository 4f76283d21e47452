"""The logistic and conditional logistic likelihoods, with three derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from skepi._arrays import Bools, Floats, Ints


class Derivatives(NamedTuple):
    """The log likelihood, each independent unit's score, and the information.

    ``tilt`` is the gradient of ``trace(metric @ information)``, or 0 with no metric.
    """

    value: float
    scores: Floats
    information: Floats
    tilt: Floats


Likelihood = Callable[[Floats, Floats | None], Derivatives]
"""A function of the coefficients and a symmetric metric."""


def unmatched(design: Floats, case: Bools) -> Likelihood:
    def likelihood(coef: Floats, metric: Floats | None) -> Derivatives:
        eta, tilt = design @ coef, np.zeros(len(coef))
        chance = expit(eta)
        weighted = design.T * chance * expit(-eta)
        if metric is not None:
            tilt = weighted @ ((1 - 2 * chance) * (design @ metric * design).sum(axis=1))
        value = log_expit(np.where(case, eta, -eta)).sum()
        return Derivatives(value, design * (case - chance)[:, None], weighted @ design, tilt)

    return likelihood


def matched(design: Floats, case: Bools, sets: Ints) -> Likelihood:
    """Like sets are worked on together; statsmodels' ConditionalLogit takes each in turn."""
    sizes, n_cases = np.bincount(sets)[sets], np.bincount(sets, case)[sets]
    # To pick the controls, with the signs reversed, is the same as to pick the cases.
    flipped = 2 * n_cases > sizes
    design, picked = np.where(flipped[:, None], -design, design), case != flipped
    lone, order = np.minimum(n_cases, sizes - n_cases) == 1, np.argsort(sets, kind="stable")
    pieces = []
    for size, one in np.unique([sizes, lone], axis=1).T:
        rows = order[((sizes == size) & (lone == one))[order]].reshape(-1, size)
        pieces.append((_one_case if one else _conditional, design[rows], picked[rows]))

    def likelihood(coef: Floats, metric: Floats | None) -> Derivatives:
        parts = [method(own, cases, coef, metric) for method, own, cases in pieces]
        values, scores, informations, tilts = zip(*parts, strict=True)
        return Derivatives(
            sum(values), np.concatenate(scores), np.sum(informations, axis=0), np.sum(tilts, axis=0)
        )

    return likelihood


def spectrum(information: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(information)
    return np.maximum(values, 1e-12), vectors


def inverse(information: Floats) -> Floats:
    values, vectors = spectrum(information)
    return np.asarray(vectors / values @ vectors.T)


def _one_case(design: Floats, case: Bools, coef: Floats, metric: Floats | None) -> Derivatives:
    """``_conditional`` in closed form, for the usual sets. It needs no matrix for each set."""
    eta = design @ coef
    logs = eta - np.logaddexp.reduce(eta, axis=1, keepdims=True)
    chance, tilt = np.exp(logs), np.zeros(len(coef))
    gaps = (design - chance[:, None] @ design).reshape(case.size, -1)
    weighted = gaps.T * chance.ravel()
    if metric is not None:
        tilt = weighted @ (gaps @ metric * gaps).sum(axis=1)
    return Derivatives(logs[case].sum(), gaps[case.ravel()], weighted @ gaps, tilt)


def _conditional(design: Floats, case: Bools, coef: Floats, metric: Floats | None) -> Derivatives:
    """The exact likelihood of sets shaped (sets, members, columns), with any numbers of cases.

    Over all ways to pick j cases from the members so far, this keeps the log of the total weight,
    and the mean, the covariance and the third central moment (summed against the metric) of the
    picked rows' sum. Each new member is picked or not, so the new moments are those of a mixture
    of two.
    """
    (n_sets, size, width), n_cases = design.shape, case.sum(axis=1)
    most, eta = int(n_cases.max()), design @ coef
    log_total = np.full((n_sets, most + 1), -np.inf)
    log_total[:, 0] = 0
    mean, skew = np.zeros((2, n_sets, most + 1, width))
    spread = np.zeros((n_sets, most + 1, width, width))
    for i in range(size):
        top = min(i + 1, most)
        same, fewer = np.s_[:, 1 : top + 1], np.s_[:, :top]
        picked = log_total[fewer] + eta[:, i, None]
        log_total[same] = np.logaddexp(log_total[same], picked)
        share = np.exp(picked - log_total[same])[..., None]
        gap, wider = mean[fewer] + design[:, i, None] - mean[same], spread[fewer] - spread[same]
        if metric is not None:
            turned = gap @ metric
            along = np.einsum("sjab,ab->sj", wider, metric)[..., None]
            along += (1 - 2 * share) * (turned * gap).sum(axis=-1, keepdims=True)
            mixed = along * gap + 2 * np.einsum("sjab,sjb->sja", wider, turned)
            skew[same] += share * (skew[fewer] - skew[same] + (1 - share) * mixed)
        between = ((1 - share) * gap)[..., None] * gap[..., None, :]
        spread[same] += share[..., None] * (wider + between)
        mean[same] += share * gap
    own, observed = (np.arange(n_sets), n_cases), (design * case[..., None]).sum(axis=1)
    value = float((observed @ coef - log_total[own]).sum())
    return Derivatives(value, observed - mean[own], spread[own].sum(axis=0), skew[own].sum(axis=0))
