"""P-values and critical values that hold at once for every group of days a search could find.

Groups are classed by size, such as the number of conditions that define them. Each size has a
cost, about its number of independent groups, and the search is judged by its smallest
``cost * p``. So simple groups keep their power, however many complex ones there are. This
is Westfall and Young's single-step method, with weights.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri, log_ndtr, ndtri_exp

from skepi._arrays import Floats, Ints

ANY = -1
N_DRAWS = 10_000
_BATCH = 500
_TRUSTED = 25  # draws in the tail, below which the simulation gives way to Bonferroni's bound
_UNLISTED_SHARE = 2  # all the sizes too numerous to simulate weigh as much as two that are not


def log_p_value(z: Floats) -> Floats:
    """Two-sided, from the normal distribution."""
    return np.log(2) + log_ndtr(-np.abs(z))


def critical_value(log_p: Floats | float) -> Floats:
    return -ndtri_exp(log_p - np.log(2))


@dataclass(frozen=True)
class SearchNull:
    """The distribution of a search's smallest ``cost * p`` when nothing has an effect.

    All is on the log scale: ``chances`` are those of a result at or below ``results``.
    """

    costs: Floats
    results: Floats
    chances: Floats

    @classmethod
    def of(cls, maxima: Floats, counts: Floats) -> "SearchNull":
        """Calibrate on null draws.

        Parameters
        ----------
        maxima : ndarray of shape (draws, simulated sizes)
            The largest ``|z|`` among the groups of each of the smallest sizes.
        counts : ndarray of shape (sizes,)
            The number of groups of every size. Those not simulated get Bonferroni's bound.
        """
        n_draws, n_simulated = maxima.shape
        log_p = log_p_value(maxima)
        sizes = np.arange(n_simulated, len(counts))
        shares = _UNLISTED_SHARE * n_simulated / (sizes * (sizes + 1))
        simulated = np.log(0.025) - np.quantile(log_p, 0.025, axis=0)
        costs = np.append(np.maximum(simulated, 0), np.log(counts[n_simulated:] / shares))

        ranks = np.unique(np.geomspace(_TRUSTED, n_draws, 200).round().astype(int))
        results = np.sort((log_p + costs[:n_simulated]).min(axis=1))[ranks - 1]
        chances = np.log(ranks / n_draws + shares.sum() * np.exp(results))
        bonferroni = np.log(max(counts @ np.exp(-costs), 1))
        far = min(results[0], chances[0] - bonferroni) - np.array([1e6, np.log(1000)])
        return cls(costs, np.append(far, results), np.append(far + bonferroni, chances))

    def p_values(self, z: Floats, sizes: Ints) -> Floats:
        log_p = log_p_value(z)
        chances = np.interp(log_p + self.costs[sizes], self.results, self.chances, right=0)
        return np.exp(np.clip(chances, log_p, 0))

    def critical_values(self, alpha: float, sizes: Ints) -> Floats:
        result = np.interp(np.log(alpha), self.chances, self.results)
        return critical_value(np.minimum(result - self.costs[sizes], np.log(alpha)))


@dataclass(frozen=True)
class SearchCorrection:
    """What to allow for the search that found some effects, each of a given size.

    An effect of size ``ANY`` could have been any contrast of ``df`` coefficients, and gets
    Scheffe's bound. The figures hold at once over ``n_searches`` such searches.
    """

    null: SearchNull | None
    sizes: Ints
    df: int = 1
    n_searches: int = 1

    def critical_values(self, alpha: float) -> Floats:
        alpha /= self.n_searches
        listed = self.null.critical_values(alpha, self.sizes) if self.null else np.nan
        return np.where(self.sizes == ANY, np.sqrt(chdtri(self.df, alpha)), listed)

    def p_values(self, z: Floats) -> Floats:
        listed = self.null.p_values(z, self.sizes) if self.null else np.nan
        p_values = np.where(self.sizes == ANY, chdtrc(self.df, z**2), listed)
        return np.minimum(self.n_searches * p_values, 1)


def null_maxima(covariance: Floats, families: list[tuple[Floats, Ints]], seed: int) -> Floats:
    """Draw scores with this covariance, and keep the largest ``|z|`` of each size.

    Each family has some contrasts and their sizes, which run from 0 up. A row of its contrasts
    turns its own run of the scores into one group's.
    """
    values, vectors = np.linalg.eigh(covariance)
    values[values < 1e-12 * abs(values[-1])] = 0  # rounding error, which a root would magnify
    root = vectors * np.sqrt(values) @ vectors.T  # symmetric, so free of signs
    parts, first = [], 0
    for contrasts, sizes in families:
        own = slice(first, first := first + contrasts.shape[1])
        spreads = np.linalg.norm(contrasts @ root[own], axis=1)
        varies = spreads > 1e-4 * spreads.max(initial=0)
        unit = (contrasts[varies] / spreads[varies, None]).astype(np.float32)
        parts += [(own, size, unit[sizes[varies] == size]) for size in np.unique(sizes)]

    rng, root = np.random.default_rng(seed), root.astype(np.float32)
    maxima = np.zeros((N_DRAWS, max(size for _, size, _ in parts) + 1))
    # One buffer for all: fresh pages cost as much as the products, where freed ones are given back.
    room = np.empty((max(len(groups) for *_, groups in parts), _BATCH), dtype=np.float32)
    for batch in np.split(maxima, N_DRAWS // _BATCH):
        scores = root @ rng.standard_normal((len(root), _BATCH), dtype=np.float32)
        for own, size, groups in parts:
            z = np.matmul(groups, scores[own], out=room[: len(groups)])
            np.maximum(batch[:, size], np.abs(z, out=z).max(axis=0, initial=0), out=batch[:, size])
    return maxima
