"""Markov moves on a partition of the days, under a Dirichlet process.

The stick-breaking weights are integrated out and only occupied clusters are held, so nothing is
truncated. A cluster is opened or closed by Metropolis-Hastings, with its parameters drawn from near
their posterior, since draws from the prior would almost never fit any day.
"""

from math import lgamma, log

import numpy as np

from skepi._arrays import Floats, Ints
from skepi.profile.components import kernels
from skepi.profile.components.clusters import Likelihood, Parameters
from skepi.profile.components.exposures import GUIDES, NormalExposures

_ALONE = np.zeros(1, dtype=np.int64)
_GIVEN = np.empty(0)
_LARGEST_EXPONENT = 600.0


class Partition:
    """Labels from 0, and the likelihoods that hold the clusters' parameters in the same order."""

    def __init__(
        self,
        labels: Ints,
        exposures: NormalExposures,
        outcome: Likelihood | None,
        rng: np.random.Generator,
    ) -> None:
        self.labels, self.exposures, self.rng = labels, exposures, rng
        self.parts = [exposures] if outcome is None else [exposures, outcome]
        self.sizes = np.bincount(labels)
        self.favour(np.zeros(len(labels) + 1))
        for part, parameters in zip(
            self.parts, self._weigh(np.arange(len(labels)), labels)[0], strict=True
        ):
            part.parameters = parameters

    def favour(self, bonus: Floats) -> None:
        """Add ``bonus[n]`` to the log prior for each cluster of n days."""
        self.bonus = bonus
        self._pulls = np.arange(len(bonus), dtype=float) * np.exp(np.diff(bonus, append=0))

    def reassign(self, concentration: float) -> None:
        """Give every day in turn the chance to change cluster, or to open one."""
        rng, labels = self.rng, self.labels
        logs = self._log_likelihoods([part.parameters for part in self.parts])
        typical = np.sum([part.typical_weights() for part in self.parts], axis=0)
        highest = np.maximum(logs.max(axis=0), typical)
        logs -= highest
        likelihoods = np.exp(logs.clip(-_LARGEST_EXPONENT, None, out=logs), out=logs)
        openings = np.where(
            typical > -np.inf, concentration * np.exp(typical - highest + self.bonus[1]), -1.0
        )

        uniforms, day = rng.random(len(labels)), -1
        while True:
            day, new = kernels.reassign(
                likelihoods, openings, labels, self.sizes, self._pulls, uniforms, day + 1
            )
            if day == len(labels):
                break
            parameters, weight = self._weigh(
                np.array([day]), _ALONE, None if new < 0 else [labels[day]]
            )
            excess = weight - typical[day]
            if not rng.exponential() > (-excess if new < 0 else excess):
                continue
            if new < 0:
                logs = (self._log_likelihoods(parameters) - highest).clip(
                    -_LARGEST_EXPONENT, _LARGEST_EXPONENT
                )
                likelihoods, new = (
                    np.vstack([likelihoods, np.exp(logs)]),
                    self._add(parameters, [0]),
                )
            self.sizes[labels[day]] -= 1
            self.sizes[new] += 1
            labels[day] = new
        self._close_empty()
        self.exposures.fill_gaps(self.labels, rng)

    def split_or_merge(self, concentration: float) -> None:
        """Clusters are picked alike whatever their size, since the small ones come and go most."""
        n_clusters = len(self.sizes)
        first, second = (self.rng.random(2) * [n_clusters, n_clusters - 1]).astype(int).tolist()
        guide = int(self.rng.integers(len(GUIDES)))
        if self.rng.random() < 0.5:
            self._split(first, concentration, guide)
        elif n_clusters > 1:
            self._merge(first, second + (second >= first), concentration, guide)

    def _split(self, cluster: int, concentration: float, guide: int) -> None:
        rng, days = self.rng, self.rng.permutation(np.flatnonzero(self.labels == cluster))
        if len(days) < 2:
            return
        whole = self._weigh(days, np.zeros_like(days), [cluster])[1]
        sides = np.zeros_like(days)
        sides[1] = 1
        dealt = self.exposures.deal(days, sides, rng.random(len(days)), -np.inf, guide)
        parameters, apart = self._weigh(days, sides)
        sizes = np.bincount(sides).tolist()
        odds = (
            self._log_odds_of_split(sizes[0], sizes[1], len(self.sizes), concentration)
            + apart
            - whole
        )
        if rng.exponential() > dealt - odds:
            self._replace([cluster], days, sides, parameters, sizes)

    def _merge(self, first: int, second: int, concentration: float, guide: int) -> None:
        rng, labels = self.rng, self.labels
        days = rng.permutation(np.flatnonzero((labels == first) | (labels == second)))
        # Each cluster's first day leads. The rest are shuffled again, to forget which those were.
        leaders = [np.argmax(labels[days] == cluster) for cluster in (first, second)]
        days = np.concatenate([days[leaders], rng.permutation(np.delete(days, leaders))])
        sides, together = (labels[days] == second).astype(days.dtype), np.zeros_like(days)
        apart = self._weigh(days, sides, [first, second])[1]
        parameters, whole = self._weigh(days, together)
        sizes = self.sizes[first], self.sizes[second]
        odds = self._log_odds_of_split(*sizes, len(self.sizes) - 1, concentration) + apart - whole
        least = odds - rng.exponential()
        if least < 0 and self.exposures.deal(days, sides, _GIVEN, least, guide) > least:
            self._replace([first, second], days, together, parameters, [len(days)])

    def _weigh(
        self, days: Ints, labels: Ints, clusters: list[int] | None = None
    ) -> tuple[list[Parameters], float]:
        """With the parameters of these ``clusters``, or else with new ones."""
        parameters, total = [], 0.0
        for part in self.parts:
            own, weights = part.weigh(
                days, labels, (clusters and part.of_clusters(clusters)) or None, self.rng
            )
            parameters.append(own)
            total += weights.sum()
        return parameters, total

    def _log_likelihoods(self, parameters: list[Parameters]) -> Floats:
        first, *others = (
            p.log_likelihoods(own) for p, own in zip(self.parts, parameters, strict=True)
        )
        for other in others:
            first += other
        return first

    def _add(self, parameters: list[Parameters], sizes: list[int]) -> int:
        """Returns the first new label."""
        for part, own in zip(self.parts, parameters, strict=True):
            part.add(own)
        self.sizes = np.append(self.sizes, sizes)
        return len(self.sizes) - len(sizes)

    def _replace(
        self,
        old: list[int],
        days: Ints,
        sides: Ints,
        parameters: list[Parameters],
        sizes: list[int],
    ) -> None:
        self.labels[days] = self._add(parameters, sizes) + sides
        self.sizes[old] = 0
        self._close_empty()

    def _close_empty(self) -> None:
        if not (occupied := self.sizes > 0).all():
            self.labels, self.sizes = (occupied.cumsum() - 1)[self.labels], self.sizes[occupied]
            for part in self.parts:
                part.parameters = part.of_clusters(occupied)

    def _log_odds_of_split(
        self, first: int, second: int, n_before: int, concentration: float
    ) -> float:
        """The prior odds of two clusters against one, times those of picking a merge or a split."""
        n_days, bonus = first + second, self.bonus
        prior = log(concentration) + lgamma(first) + lgamma(second) - lgamma(n_days)
        prior += bonus[first] + bonus[second] - bonus[n_days]
        return prior + log(n_days * (n_days - 1) / ((n_before + 1) * first * second))
