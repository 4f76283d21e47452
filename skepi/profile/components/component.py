"""All that the sampler knows of the exposures and the outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias, TypedDict

import numpy as np

from skepi._arrays import Bools, Floats, Ints

Parameters: TypeAlias = tuple[Floats, ...]
"""Arrays that each have a row for every cluster."""

Accepted: TypeAlias = dict[str, float]
"""For each Metropolis-Hastings move that was tried, the share of its proposals accepted."""

SplitProposal: TypeAlias = Callable[[Ints, Ints, Floats, float], float]
"""``(days, sides, uniforms, least)`` to the log probability of proposing those 0/1 ``sides``.

The first two days begin the two sides. It draws the others' in place, unless ``uniforms`` is empty.
It may give up, with -inf, on falling below ``least``. It must not depend on clusters' parameters.
"""


class Values(TypedDict, total=False):
    """What components keep of a draw. Only detailed draws have the last three."""

    effects: Floats  # the clusters' log rates
    coef: Floats
    sigma: float
    levels: Floats  # the strata's log rates
    means: Floats
    roots: Floats


class Component(ABC):
    """One factor of the likelihood. Given a day's cluster, it is independent of the others.

    The methods that are not abstract do nothing by default. At least one of a model's components
    must offer a split proposal.
    """

    parameters: Parameters

    @abstractmethod
    def log_likelihoods(self, parameters: Parameters) -> Floats:
        """A new array shaped (clusters, days). A term of the day alone may be left out."""

    @abstractmethod
    def singleton_weights(self) -> Floats:
        """Roughly each day's log weight in a cluster of its own; -inf if it may not open one."""

    @abstractmethod
    def weigh(
        self, days: Ints, labels: Ints, parameters: Parameters | None, rng: np.random.Generator
    ) -> tuple[Parameters, Floats]:
        """For each cluster of some days, its parameters and their log importance weight.

        Without ``parameters`` they are drawn from a proposal. The weight is prior x likelihood /
        proposal, so it estimates the cluster's marginal likelihood.
        """

    @abstractmethod
    def update(self, labels: Ints, rng: np.random.Generator) -> Accepted:
        """Move the clusters' parameters, leaving their distribution given the labels unchanged."""

    @abstractmethod
    def record(self, detailed: bool) -> Values:
        """What a draw keeps, in arrays that later moves will not overwrite."""

    def start(self, rng: np.random.Generator) -> None:
        """Choose first values for what the clusters share."""
        return

    def coordinates(self) -> list[Floats]:
        """Values for each day, on a unit scale, whose distances give the first clusters."""
        return []

    def split_proposals(self) -> list[SplitProposal]:
        return []

    def impute(self, labels: Ints, rng: np.random.Generator) -> None:
        """Draw what ``log_likelihoods`` integrates out. It follows each move that used them."""
        return

    def update_shared(self, labels: Ints, rng: np.random.Generator) -> Accepted:
        """Move what the clusters share. Sweeps that the umbrella rejects skip this."""
        return {}

    def adapt(self, labels: Ints, accepted: Accepted) -> None:
        """Tune the proposals after a sweep of warm-up, given what it accepted."""
        return

    def of_clusters(self, clusters: Ints | Bools | list[int]) -> Parameters:
        return tuple(values[clusters] for values in self.parameters)

    def add(self, parameters: Parameters) -> None:
        self.parameters = tuple(map(np.concatenate, zip(self.parameters, parameters, strict=True)))
