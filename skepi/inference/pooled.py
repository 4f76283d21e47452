"""The noise of several cities: each one's own, and what they share on the same and nearby dates.

Neighbouring cities have the same epidemics and the same smog, so their errors do not average out
as those of independent cities would.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skepi._arrays import Floats, Ints, summing_matrix
from skepi.inference.noise import Noise
from skepi.inference.serial import (
    PERSISTENCE,
    Autoregression,
    Calendar,
    SerialNoise,
    nonnegative_mix,
    probes_of,
    sandwich,
)
from skepi.solver.newton import Solution


@dataclass(frozen=True)
class PooledNoise(Noise):
    """Each column of influence holds the cities' rows in turn.

    ``dispersion`` is the conventional one, for all cities alike. ``inflation`` makes up for the
    common coefficients, which no city's degrees of freedom count.
    """

    inflation: float
    cities: list[SerialNoise]
    by_time: list[sparse.csc_array]
    shared: list[tuple[float, Autoregression]]
    ends: Ints

    @classmethod
    def of(
        cls,
        pooled: Solution,
        fits: Sequence[Solution],
        calendar: Calendar,
        dispersion: float | None,
    ) -> "PooledNoise":
        """``fits`` are the cities' own parts of the ``pooled`` fit, with the same means."""
        ends = np.cumsum([len(fit.weights) for fit in fits[:-1]], dtype=int)
        times, slots = np.unique(calendar.times, return_inverse=True)
        loadings = np.sqrt(pooled.weights / pooled.weights.mean())
        cities, by_time = [], []
        for fit, rows in zip(fits, np.split(np.arange(len(slots)), ends), strict=True):
            own = Calendar(calendar.times[rows], calendar.blocks[rows])
            cities.append(SerialNoise.of(fit, own, dispersion))
            by_time.append(summing_matrix(slots[rows], len(times), loadings[rows]))

        processes = [Autoregression.of(np.diff(times), rho) for rho in (0.0, *PERSISTENCE)]
        shares = _match_across(fits, cities, by_time, processes)
        shared = [pair for pair in zip(shares, processes, strict=True) if pair[0] > 0]
        if dispersion is not None:
            return cls(dispersion, 1.0, cities, by_time, shared, ends)
        inflation = sum(fit.df_residual for fit in fits) / pooled.df_residual
        return cls(pooled.dispersion, inflation, cities, by_time, shared, ends)

    def covariance(self, influence: Floats) -> Floats:
        """The model's covariance of ``influence.T @ residuals``."""
        total, all_sums = np.zeros((influence.shape[1],) * 2), 0.0
        parts = np.split(influence, self.ends)
        for city, by_time, part in zip(self.cities, self.by_time, parts, strict=True):
            sums = by_time @ part
            total += city.covariance(part) - self._shared(sums)  # a city's own noise includes it
            all_sums = all_sums + sums
        return self.inflation * (total + self._shared(all_sums))

    def variances(self, influence: Floats) -> Floats:
        """The variance to report for each column of ``influence``."""
        parts = zip(self.cities, np.split(influence, self.ends), strict=True)
        floor = sum(city.least * (part**2).sum(axis=0) for city, part in parts)
        residuals = np.concatenate([city.residuals for city in self.cities])
        blocks = np.concatenate([city.blocks for city in self.cities])
        by_month = np.maximum(floor, sandwich(influence, residuals, blocks))
        modelled = np.diagonal(self.covariance(influence))
        return np.max(
            [self.naive_variances(influence), self.inflation * by_month, modelled], axis=0
        )

    def _shared(self, sums: Any) -> Any:
        return sum(share * sums.T @ process.times(sums) for share, process in self.shared)


def _match_across(
    fits: Sequence[Solution],
    cities: list[SerialNoise],
    by_time: list[sparse.csc_array],
    processes: list[Autoregression],
) -> Floats:
    """Match moments as for one city, but on the products of residuals from different cities."""
    if len(fits) == 1:
        return np.zeros(len(processes))
    sums = []
    for seed, (fit, city, summing) in enumerate(zip(fits, cities, by_time, strict=True)):
        probes = probes_of(fit, summing.indices, seed)
        sums.append(summing @ np.column_stack([city.residuals, probes]))
    total = sum(sums)
    traces, seen = np.zeros((len(processes),) * 2), np.zeros(len(processes))
    for fit, summing, own in zip(fits, by_time, sums, strict=True):
        others = [process.times(total - own) for process in processes]
        seen += [own[:, 0] @ smooth[:, 0] for smooth in others]
        images = np.array([fit.residualise(summing.T @ s[:, 1:]).ravel() for s in others])
        traces += images @ images.T / (own.shape[1] - 1)
    return nonnegative_mix(traces, seen)
