"""Markov moves on a partition of the days, under a Dirichlet process.

The stick-breaking weights are integrated out (the Chinese restaurant process), so nothing is
truncated. A cluster is opened or closed by Metropolis-Hastings, with its parameters drawn from near
their posterior, since draws from the prior would almost never fit any day.
"""

from functools import reduce
from math import lgamma, log

import numpy as np

from skepi._arrays import Floats, Ints
from skepi._compiled import compiled
from skepi.profile.components.component import Accepted, Component, Parameters, SplitProposal

_ALONE = np.zeros(1, dtype=np.int64)
_GIVEN = np.empty(0)
_LARGEST_EXPONENT = 600.0


class Partition:
    """Labels from 0, and the components that hold the clusters' parameters in the same order."""

    def __init__(self, labels: Ints, components: list[Component], rng: np.random.Generator) -> None:
        self.labels, self.components, self.rng = labels, components, rng
        self._proposals = [proposal for each in components for proposal in each.split_proposals()]
        self.sizes = np.bincount(labels)
        self.favour(np.zeros(len(labels) + 1))
        first = self._weigh(np.arange(len(labels)), labels)[0]
        for component, parameters in zip(components, first, strict=True):
            component.parameters = parameters

    def favour(self, bonus: Floats) -> None:
        """Add ``bonus[n]`` to the log prior for each cluster of n days."""
        self.bonus = bonus
        self._size_weights = np.arange(len(bonus), dtype=float) * np.exp(np.diff(bonus, append=0))

    def reassign(self, concentration: float) -> Accepted:
        """A Gibbs scan of the labels, with births and deaths of one-day clusters."""
        rng, labels = self.rng, self.labels
        logs = self._log_likelihoods([component.parameters for component in self.components])
        singleton = reduce(np.add, [component.singleton_weights() for component in self.components])
        highest = np.maximum(logs.max(axis=0), singleton)
        logs -= highest
        likelihoods = np.exp(logs.clip(-_LARGEST_EXPONENT, None, out=logs), out=logs)
        openings = np.where(
            singleton > -np.inf, concentration * np.exp(singleton - highest + self.bonus[1]), -1.0
        )

        uniforms, day = rng.random(len(labels)), -1
        tried: dict[str, list[bool]] = {}
        while True:
            day, new = _gibbs_scan(
                likelihoods, openings, labels, self.sizes, self._size_weights, uniforms, day + 1
            )
            if day == len(labels):
                break
            parameters, weight = self._weigh(
                np.array([day]), _ALONE, None if new < 0 else [labels[day]]
            )
            excess = weight - singleton[day]
            accepted = bool(rng.exponential() > (-excess if new < 0 else excess))
            tried.setdefault("birth" if new < 0 else "death", []).append(accepted)
            if not accepted:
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
        for component in self.components:
            component.impute(self.labels, rng)
        return {move: sum(results) / len(results) for move, results in tried.items()}

    def split_or_merge(self, concentration: float) -> Accepted:
        """One split-merge move (Jain and Neal 2004), by any one of the components' proposals.

        Clusters are picked alike whatever their size, since the small ones come and go most.
        """
        n_clusters = len(self.sizes)
        first, second = (self.rng.random(2) * [n_clusters, n_clusters - 1]).astype(int).tolist()
        proposal = self._proposals[self.rng.integers(len(self._proposals))]
        if self.rng.random() < 0.5:
            if self.sizes[first] > 1:
                return {"split": self._split(first, concentration, proposal)}
        elif n_clusters > 1:
            second += second >= first
            return {"merge": self._merge(first, second, concentration, proposal)}
        return {}

    def _split(self, cluster: int, concentration: float, proposal: SplitProposal) -> bool:
        rng, days = self.rng, self.rng.permutation(np.flatnonzero(self.labels == cluster))
        whole = self._weigh(days, np.zeros_like(days), [cluster])[1]
        sides = np.zeros_like(days)
        sides[1] = 1
        log_proposal = proposal(days, sides, rng.random(len(days)), -np.inf)
        parameters, apart = self._weigh(days, sides)
        sizes = np.bincount(sides).tolist()
        odds = (
            self._log_odds_of_split(sizes[0], sizes[1], len(self.sizes), concentration)
            + apart
            - whole
        )
        if accepted := bool(rng.exponential() > log_proposal - odds):
            self._replace([cluster], days, sides, parameters, sizes)
        return accepted

    def _merge(
        self, first: int, second: int, concentration: float, proposal: SplitProposal
    ) -> bool:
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
        if accepted := bool(least < 0 and proposal(days, sides, _GIVEN, least) > least):
            self._replace([first, second], days, together, parameters, [len(days)])
        return accepted

    def _weigh(
        self, days: Ints, labels: Ints, clusters: list[int] | None = None
    ) -> tuple[list[Parameters], float]:
        """With the parameters of these ``clusters``, or else with new ones."""
        parameters, total = [], 0.0
        for component in self.components:
            current = component.of_clusters(clusters) if clusters else None
            own, weights = component.weigh(days, labels, current, self.rng)
            parameters.append(own)
            total += weights.sum()
        return parameters, total

    def _log_likelihoods(self, parameters: list[Parameters]) -> Floats:
        first, *others = (
            p.log_likelihoods(own) for p, own in zip(self.components, parameters, strict=True)
        )
        for other in others:
            first += other
        return first

    def _add(self, parameters: list[Parameters], sizes: list[int]) -> int:
        """Returns the first new label."""
        for component, own in zip(self.components, parameters, strict=True):
            component.add(own)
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
            for component in self.components:
                component.parameters = component.of_clusters(occupied)

    def _log_odds_of_split(
        self, first: int, second: int, n_before: int, concentration: float
    ) -> float:
        """The prior odds of two clusters against one, times those of picking a merge or a split."""
        n_days, bonus = first + second, self.bonus
        prior = log(concentration) + lgamma(first) + lgamma(second) - lgamma(n_days)
        prior += bonus[first] + bonus[second] - bonus[n_days]
        return prior + log(n_days * (n_days - 1) / ((n_before + 1) * first * second))


@compiled
def _gibbs_scan(
    likelihoods: Floats,
    openings: Floats,
    labels: Ints,
    sizes: Ints,
    size_weights: Floats,
    uniforms: Floats,
    first: int,
) -> tuple[int, int]:
    """Gibbs-sample the labels in turn from day ``first``, with the weights integrated out.

    The prior weight of joining a cluster of n days is ``size_weights[n]``.

    It stops at a day that would open a cluster or close its own, and returns that day and where it
    would go: -1 for a new cluster. A day with no ``openings`` does neither.
    """
    n_clusters, cumulative = len(sizes), np.empty(len(sizes))
    for day in range(first, len(labels)):
        old = labels[day]
        alone = sizes[old] == 1
        if alone and openings[day] < 0:
            continue
        sizes[old] -= 1
        total = 0.0
        for k in range(n_clusters):
            total += size_weights[sizes[k]] * likelihoods[k, day]
            cumulative[k] = total
        threshold, new = uniforms[day] * (total + max(openings[day], 0.0)), 0
        for k in range(n_clusters):
            new += cumulative[k] <= threshold
        if new < n_clusters and not alone:
            labels[day] = new
            sizes[new] += 1
            continue
        sizes[old] += 1
        if new < n_clusters:
            return day, new
        if not alone and openings[day] > 0:
            return day, -1
    return len(labels), 0
