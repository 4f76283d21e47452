"""The stick-breaking likelihood of outcomes that may be only partly known.

Arrays are laid out (sticks or classes, rows), with the classes in stick order.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logsumexp
from sklearn.utils import gen_batches

from skepi._arrays import Floats

_BLOCK = 2048  # rows, whose work stays in the cache
_SAFE_EXPONENT = 600.0


def log_probabilities(predictors: Floats) -> Floats:
    """Each class's, for linear predictors of any size."""
    none = np.zeros((1, *predictors.shape[1:]))
    reached = np.concatenate([none, log_expit(-predictors).cumsum(axis=0)])
    return reached + np.concatenate([log_expit(predictors), none])


def break_sticks(predictors: Floats) -> tuple[Floats, Floats]:
    """Each class's probability, and each stick's share of what reaches it. Tiny ones underflow."""
    shares = np.exp(np.minimum(predictors, _SAFE_EXPONENT))
    rests = np.reciprocal(shares + 1)
    shares *= rests
    probabilities = np.empty((len(predictors) + 1, *predictors.shape[1:]))
    probabilities[0] = 1
    for k in range(len(predictors)):
        np.multiply(probabilities[k], rests[k], out=probabilities[k + 1])
        probabilities[k] *= shares[k]
    return probabilities, shares


def resolve(predictors: Floats, allowed: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's log-likelihood, its classes' probabilities given those allowed, and the shares."""
    if np.abs(predictors).max(initial=0) * len(predictors) < _SAFE_EXPONENT:
        given, shares = break_sticks(predictors)
        given *= allowed
        totals = given.sum(axis=0)
        given /= totals
        return np.log(totals), given, shares
    with np.errstate(divide="ignore"):
        logs = log_probabilities(predictors) + np.log(allowed)
    totals = logsumexp(logs, axis=0)
    return totals, np.exp(logs - totals), expit(predictors)


@dataclass(frozen=True)
class Posterior:
    """The log posterior of coefficients shaped (sticks, terms), under independent normal priors.

    ``allowed`` weighs each class in each row's sum: 0 for one that the row cannot be.
    """

    design: Floats
    allowed: Floats
    precisions: Floats

    @classmethod
    def of(cls, design: Floats, allowed: Floats, precisions: Floats) -> "Posterior":
        """A row that allows every class alike says nothing, and is passed over."""
        tells = np.ptp(allowed, axis=0) > 0
        design = design if tells.all() else design[tells]
        return cls(design, np.ascontiguousarray(allowed[:, tells]), precisions)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.allowed) - 1, self.design.shape[1]

    def blocks(self, coef: Floats) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
        """For each block of rows, its design and what ``resolve`` gives."""
        for rows in gen_batches(len(self.design), _BLOCK):
            design = self.design[rows]
            yield design, *resolve(coef @ design.T, self.allowed[:, rows])

    def with_gradient(self, coef: Floats) -> tuple[float, Floats]:
        gradient = -self.precisions * coef
        value = np.vdot(gradient, coef) / 2
        for design, logs, given, shares in self.blocks(coef):
            value += logs.sum()
            gradient += (given[:-1] - shares * _reached(given)) @ design
        return float(value), gradient

    def information(self, coef: Floats) -> Floats:
        """Minus the Hessian. With g the scores and s the shares, a row adds ``g_k (g_j + s_j)`` for
        sticks j < k, and ``g_k (g_k + 2 s_k - 1)`` for stick k itself.
        """
        n_sticks, width = self.shape
        matrix = np.zeros((n_sticks, width, n_sticks, width))
        for design, _, given, shares in self.blocks(coef):
            scores = given[:-1] - shares * _reached(given)
            for k in range(n_sticks):
                weights = scores[k] * (scores[: k + 1] + shares[: k + 1])
                weights[k] = scores[k] * (scores[k] + 2 * shares[k] - 1)
                for j in range(k + 1):
                    matrix[k, :, j] += design.T @ (design * weights[j, :, None])
        lower = np.tril(matrix.reshape(n_sticks * width, -1))
        return lower + np.tril(lower, -1).T + np.diag(np.tile(self.precisions, n_sticks))


def _reached(given: Floats) -> Floats:
    """The probability that each row's class is that of each stick, or a later one."""
    reached = given[:-1].copy()
    reached[-1] += given[-1]
    for k in range(len(reached) - 2, -1, -1):
        reached[k] += reached[k + 1]
    return reached
