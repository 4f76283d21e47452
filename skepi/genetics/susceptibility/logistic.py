"""Logistic and conditional logistic fits, by maximum likelihood or with Firth's penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.genetics.susceptibility.firth import Profile, firth_estimate
from skepi.genetics.susceptibility.likelihood import (
    Derivatives,
    Likelihood,
    inverse,
    matched,
    unmatched,
)


@dataclass(frozen=True)
class LogisticFit:
    """Coefficients on an orthonormal basis of what the data can tell apart.

    ``coef @ basis.T`` is on the design's own scale. ``likelihood_of`` gives the likelihood of some
    of the rows.
    """

    basis: Floats
    aliased: Floats
    likelihood: Likelihood
    likelihood_of: Callable[[Bools], Likelihood]
    coef: Floats
    at: Derivatives

    @property
    def log_likelihood(self) -> float:
        return self.at.value

    def penalised(self) -> Self:
        """Firth's estimate, which is always finite and lacks the first-order small-sample bias."""
        coef = firth_estimate(self.likelihood, self.coef)
        return replace(self, coef=coef, at=self.likelihood(coef, None))

    def profile(self, contrast: Floats) -> Profile:
        """For a fit that is ``penalised``."""
        return Profile(self.likelihood, self.coef, contrast @ self.basis)

    def estimable(self, contrasts: Floats) -> Bools:
        size = np.abs(contrasts) @ np.linalg.norm(np.hstack([self.basis, self.aliased]), axis=1)
        return np.asarray(np.linalg.norm(contrasts @ self.aliased, axis=1) <= 1e-8 * size)

    def estimates(self, contrasts: Floats) -> Floats:
        return contrasts @ self.basis @ self.coef

    def covariance_of(self, contrasts: Floats, clusters: Ints | None = None) -> Floats:
        """From the information, or else the jackknife over two or more clusters of rows.

        Each cluster is left out by one Newton step. The plain sandwich is too small unless the
        clusters are many, since a fit follows the noise of each.
        """
        directions, information = contrasts @ self.basis, self.at.information
        if clusters is None:
            return directions @ inverse(information) @ directions.T
        shifts, centre = [], self.at.scores.mean(axis=0)  # a penalty moves the scores off zero
        for label in np.unique(clusters):
            own = self.likelihood_of(clusters == label)(self.coef, None)
            rest = np.linalg.pinv(information - own.information, 1e-9, hermitian=True)
            shifts.append(directions @ rest @ (own.scores - centre).sum(axis=0))
        return np.transpose(shifts) @ shifts * (1 - 1 / len(shifts))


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
        columns = np.column_stack([columns, np.ones(n_rows)])
        basis = np.column_stack([basis, np.zeros(width)])

    def likelihood_of(rows: Bools) -> Likelihood:
        if sets is None:
            return unmatched(columns[rows], case[rows])
        return matched(columns[rows], case[rows], codes[rows])

    likelihood = likelihood_of(np.ones(n_rows, dtype=bool))
    coef, at = _maximise(likelihood, basis.shape[1])
    return LogisticFit(basis, vectors[:, rank:], likelihood, likelihood_of, coef, at)


def label_variances(design: Floats, case: Bools) -> Floats:
    """p(1 - p) by an unmatched model: largest where cases and controls are hard to tell apart."""
    # The last score is the intercept's, which is the residual.
    misfit = np.abs(fit_logistic(design, case).at.scores[:, -1])
    return np.asarray(np.maximum(misfit * (1 - misfit), 1e-12))


def _maximise(likelihood: Likelihood, width: int) -> tuple[Floats, Derivatives]:
    """Newton's method with step halving, which converges because the likelihood is concave."""
    coef = np.zeros(width)
    at = likelihood(coef, None)
    for _ in range(200):
        gradient = at.scores.sum(axis=0)
        step = inverse(at.information) @ gradient
        if gradient @ step < 1e-11:
            break
        while not (trial := likelihood(coef + step, None)).value >= at.value - 1e-10:
            step /= 2
        coef, at = coef + step, trial
    return coef, at
