"""The stick-breaking likelihood of outcomes that may be only partly known.

Arrays are laid out (sticks or classes, rows), with the classes in stick order.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logsumexp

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
    return _from_odds(np.exp(np.minimum(predictors, _SAFE_EXPONENT)))


def _from_odds(odds: Floats) -> tuple[Floats, Floats]:
    """As ``break_sticks``. The shares overwrite the odds."""
    probabilities = np.empty((len(odds) + 1, *odds.shape[1:]))
    probabilities[0] = 1
    rests = np.add(odds, 1, out=probabilities[1:])
    np.divide(1, rests, out=rests)
    odds *= rests
    for k in range(1, len(odds)):
        rests[k] *= rests[k - 1]
    probabilities[:-1] *= odds
    return probabilities, odds


def resolve(predictors: Floats, allowed: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's log-likelihood, its classes' probabilities given those allowed, and the shares."""
    largest = max(predictors.max(initial=0), -predictors.min(initial=0))
    if largest * len(predictors) < _SAFE_EXPONENT:
        given, shares = _from_odds(np.exp(predictors))
        given *= allowed
        totals = given.sum(axis=0)
        given *= 1 / totals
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
        for start in range(0, len(self.design), _BLOCK):
            rows = slice(start, start + _BLOCK)
            design = self.design[rows]
            yield design, *resolve(coef @ design.T, self.allowed[:, rows])

    def with_gradient(self, coef: Floats) -> tuple[float, Floats]:
        gradient = -self.precisions * coef
        value = np.vdot(gradient, coef) / 2
        for design, logs, given, shares in self.blocks(coef):
            value += logs.sum()
            gradient += _scores(given, shares) @ design
        return float(value), gradient

    def information(self, coef: Floats) -> Floats:
        """Minus the Hessian. With g the scores and s the shares, a row adds ``g_k (g_j + s_j)`` for
        sticks j < k, and ``g_k (g_k + 2 s_k - 1)`` for stick k itself.
        """
        n_sticks, width = self.shape
        matrix = np.zeros((n_sticks, width, n_sticks, width))
        for design, _, given, shares in self.blocks(coef):
            scores = _scores(given, shares)
            for k in range(n_sticks):
                weights = scores[k] * (scores[: k + 1] + shares[: k + 1])
                weights[k] = scores[k] * (scores[k] + 2 * shares[k] - 1)
                for j in range(k + 1):
                    matrix[k, :, j] += design.T @ (design * weights[j, :, None])
        lower = np.tril(matrix.reshape(n_sticks * width, -1))
        return lower + np.tril(lower, -1).T + np.diag(np.tile(self.precisions, n_sticks))


def _scores(given: Floats, shares: Floats) -> Floats:
    """The chance that a row stops at each stick, less the share of its chance of getting there."""
    reached, later = np.empty_like(shares), given[-1]
    for k in reversed(range(len(shares))):
        later = np.add(given[k], later, out=reached[k])
    reached *= shares
    return np.subtract(given[:-1], reached, out=reached)
