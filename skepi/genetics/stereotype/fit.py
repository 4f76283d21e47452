"""Maximum likelihood for the stereotype model, on arrays.

The search uses ``log P(k) / P(0) = mu_k + s_k x'b`` with whitened x and with ``s`` the running sum
of increments, so that order is a bound at zero. The largest slope is held still, to fix the scale
that ``s`` and ``b`` share. Fixing the last score at 1 instead would bend the path to the optimum,
and fail where that score passes through zero.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import isotonic_regression

from skepi._arrays import Bools, Floats, Ints

MAX_STEPS = 100
_TOLERANCE = 1e-14  # on the gain in log likelihood that a step promises, per row
_RUNNING = 1e-2  # a step this long that gains nothing is on its way to infinity
_FLAT = 1e-13  # of the largest curvature
_FEW_ROWS = 1000


@dataclass(frozen=True)
class StereotypeFit:
    """The estimates, with scores from 0 to 1.

    ``covariance`` is of the intercepts, scores and slopes in turn, given that ``tied`` neighbours
    are tied. It is NaN if the fit has not ``converged`` to a finite optimum.
    """

    intercepts: Floats
    scores: Floats
    slopes: Floats
    covariance: Floats
    tied: Bools
    log_likelihood: float
    likelihood_ratio: float
    converged: bool


@dataclass(frozen=True)
class _Likelihood:
    """A function of ``theta``: the K - 1 intercepts, the K - 1 increments, and the slopes."""

    x: Floats  # (columns, rows)
    counts: Floats
    sums: Floats  # of x in each level, shaped (levels, columns)
    expansion: Floats  # from theta to K intercepts, K scores and the slopes

    @classmethod
    def of(cls, x: Floats, y: Ints) -> "_Likelihood":
        counts = np.bincount(y).astype(float)
        k = len(counts)
        expansion = np.eye(2 * k + len(x))
        expansion[k : 2 * k, k : 2 * k] = np.tri(k)
        sums = np.column_stack([np.bincount(y, column) for column in x]).astype(float)
        return cls(x, counts, sums, np.delete(expansion, [0, k], axis=1))

    @property
    def increments(self) -> slice:
        return slice(len(self.counts) - 1, 2 * len(self.counts) - 2)

    @property
    def null(self) -> float:
        return float(self.counts @ np.log(self.counts / self.counts.sum()))

    def parts(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        k, full = len(self.counts), self.expansion @ theta
        return full[:k], full[k : 2 * k], full[2 * k :]

    def at(self, theta: Floats) -> tuple[float, Floats]:
        """The log likelihood, and the probabilities shaped (levels, rows)."""
        mu, s, b = self.parts(theta)
        odds = np.outer(s, b @ self.x)
        odds += mu[:, None]
        odds -= (top := odds.max(axis=0))
        odds /= (total := np.exp(odds, out=odds).sum(axis=0))
        return float(self.counts @ mu + s @ self.sums @ b - (top + np.log(total)).sum()), odds

    def derivatives(self, theta: Floats, p: Floats) -> tuple[Floats, Floats]:
        """The gradient and the observed information."""
        (_, s, b), x = self.parts(theta), self.x
        index = b @ x
        weighted, spread = p * index, p * (s[:, None] - s @ p)
        residual_sums = self.sums - p @ x.T
        gradient = np.concatenate([self.counts - p.sum(1), residual_sums @ b, s @ residual_sums])
        mu_mu, mu_s, s_s = (
            np.diag(products.sum(axis=1)) - products
            for products in (p @ p.T, weighted @ p.T, weighted @ weighted.T)
        )
        mu_b, s_b = spread @ x.T, (spread * index) @ x.T - residual_sums
        b_b = (x * (s @ spread)) @ x.T
        information = np.block([[mu_mu, mu_s, mu_b], [mu_s, s_s, s_b], [mu_b.T, s_b.T, b_b]])
        return gradient @ self.expansion, self.expansion.T @ information @ self.expansion

    def movable(self, theta: Floats) -> Bools:
        """All but the largest slope."""
        first = self.increments.stop
        return np.asarray(np.arange(len(theta)) != first + np.abs(theta[first:]).argmax())


def fit_stereotype(x: Floats, y: Ints, ordered: bool) -> StereotypeFit:
    """``x`` is (rows, columns), with mean 0 and covariance I. ``y`` holds each of 0..K - 1."""
    likelihood = _Likelihood.of(np.ascontiguousarray(x.T), y)
    climbs = [_climb(likelihood, start, ordered) for start in _starts(likelihood, ordered)]
    if climbs:
        theta, _, converged = max(climbs, key=lambda climb: climb[1])
        if likelihood.parts(theta)[1][-1] != 0:
            return _normalised(likelihood, theta, ordered, converged)
    k, width = likelihood.sums.shape  # the levels' means coincide, so any scores will do
    return StereotypeFit(
        np.log(likelihood.counts / likelihood.counts[0]),
        np.linspace(0, 1, k),
        np.zeros(width),
        np.full((2 * k + width,) * 2, np.nan),
        np.zeros(k - 1, dtype=bool),
        likelihood.null,
        0.0,
        True,
    )


def _starts(likelihood: _Likelihood, ordered: bool) -> list[Floats]:
    """The likelihood can have several peaks. With weak slopes they lie where the scores correlate
    best with some ``x'b``, which the levels' means settle at no cost in rows.
    """
    counts, sums = likelihood.counts, likelihood.sums
    means = sums / counts[:, None]
    if ordered:  # from each split into lower and higher levels
        directions = [*np.cumsum(sums[::-1], axis=0)[:-1]]
    else:
        directions = [*np.linalg.svd(sums / np.sqrt(counts)[:, None], full_matrices=False)[2][:2]]

    def scores(b: Floats) -> Floats:
        return np.asarray(
            isotonic_regression(means @ b, weights=counts).x if ordered else means @ b
        )

    def unit(b: Floats) -> Floats:
        return np.asarray(b / max(float(np.linalg.norm(b)), 1e-300))

    peaks = []
    for b in directions:
        for _ in range(MAX_STEPS):
            b, last = unit(scores(b) @ sums), b
            if np.abs(b - last).max() < 1e-4:
                break
        peaks.append(b)
    if counts.sum() <= _FEW_ROWS:  # where the means are a poor guide, and climbs are cheap
        peaks += map(unit, directions)
    starts, taken = [], np.empty((0, sums.shape[1]))
    for b in peaks:
        s = scores(b)
        if np.ptp(s) > 1e-10 and (taken @ b < 0.999).all():
            taken = np.vstack([taken, b])
            # Above the null likelihood, no climb can end with all the scores equal.
            for shrunk in np.outer(0.5 ** np.arange(20), s):
                theta = np.concatenate([np.log(counts[1:] / counts[0]), np.diff(shrunk), b])
                if likelihood.at(theta)[0] > likelihood.null:
                    break
            starts.append(theta)
    return starts


def _climb(likelihood: _Likelihood, theta: Floats, ordered: bool) -> tuple[Floats, float, bool]:
    """Newton's method, with the increments that press on their bound held there."""
    bounded = np.zeros(len(theta), dtype=bool)
    bounded[likelihood.increments] = ordered
    value, p = likelihood.at(theta)
    small = _TOLERANCE * likelihood.counts.sum()
    for _ in range(MAX_STEPS):
        gradient, information = likelihood.derivatives(theta, p)
        on_bound = bounded & (theta == 0)
        free = likelihood.movable(theta) & ~(on_bound & (gradient <= 0))
        while True:
            step, flat = _newton_step(gradient, information, free)
            if not (outward := on_bound & (step < 0)).any():
                break
            free &= ~outward
        done = gradient @ step < small
        room = np.divide(theta, -step, out=np.full(len(step), np.inf), where=bounded & (step < 0))
        for length in min(room.min(), 1) * 0.5 ** np.arange(60):
            trial = np.where(room <= length * (1 + 1e-9), 0, theta + length * step)
            trial_value, trial_p = likelihood.at(trial)
            if trial_value >= value - small * (1 + np.abs(theta).max()):
                theta, value, p = trial, trial_value, trial_p
                break
        else:
            break
        if done:
            return theta, value, bool(np.abs(step).max() < _RUNNING and not flat)
    return theta, value, False


def _newton_step(gradient: Floats, information: Floats, free: Bools) -> tuple[Floats, bool]:
    """Taking each curvature's size makes the step go uphill near a saddle too."""
    values, vectors = np.linalg.eigh(information[np.ix_(free, free)])
    floor = _FLAT * max(values[-1], 1)
    step = np.zeros(len(gradient))
    step[free] = vectors @ (gradient[free] @ vectors / np.maximum(np.abs(values), floor))
    return step, bool(values[0] < floor)


def _normalised(
    likelihood: _Likelihood, theta: Floats, ordered: bool, converged: bool
) -> StereotypeFit:
    """Divide the scores by the last, and carry the covariance over by the delta method."""
    (mu, s, b), (value, p) = likelihood.parts(theta), likelihood.at(theta)
    k, last, free = len(mu), s[-1], likelihood.movable(theta)
    tied = (theta[likelihood.increments] == 0) & ordered
    free[likelihood.increments] = ~tied
    jacobian = np.diag(np.repeat([1, 1 / last, last], [k, k, len(b)]))
    jacobian[k:, 2 * k - 1] += np.append(-s / last**2, b)
    jacobian = jacobian @ likelihood.expansion[:, free]
    covariance = np.full((len(jacobian),) * 2, np.nan)
    if converged:
        information = likelihood.derivatives(theta, p)[1][np.ix_(free, free)]
        covariance = jacobian @ np.linalg.solve(information, jacobian.T)
    ratio = 2 * (value - likelihood.null)
    return StereotypeFit(mu, s / last + 0.0, b * last, covariance, tied, value, ratio, converged)


@lru_cache
def chance_likelihood_ratios(n_levels: int, n_columns: int) -> Floats:
    """Draws of the likelihood ratio when every slope is zero.

    The scores then mean nothing, so it is not chi-square. With free scores it is the largest root
    of a Wishart matrix, drawn here by Bartlett's decomposition. Order can only make it smaller.
    """
    size, df = sorted((n_levels - 1, n_columns))
    rng, n_draws = np.random.default_rng(0), max(4000 // size, 200)
    factors = np.tril(rng.normal(size=(n_draws, size, size)), -1)
    factors[:, range(size), range(size)] = (
        rng.chisquare(df - np.arange(size), (n_draws, size)) ** 0.5
    )
    return np.linalg.eigvalsh(factors @ factors.mT)[:, -1]
