"""What the sampler asks of each part of the likelihood."""

from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np

from skepi._arrays import Bools, Floats, Ints

Parameters: TypeAlias = tuple[Floats, ...]
"""Arrays that each have a row for every cluster."""


class Likelihood(ABC):
    """The exposures or the outcome, with each cluster's parameters for them."""

    parameters: Parameters

    @abstractmethod
    def log_likelihoods(self, parameters: Parameters) -> Floats:
        """Shaped (clusters, days). A term that depends on the day alone may be left out."""

    @abstractmethod
    def typical_weights(self) -> Floats:
        """Roughly each day's log weight in a cluster of its own; -inf if it may not open one."""

    @abstractmethod
    def weigh(
        self, days: Ints, labels: Ints, parameters: Parameters | None, rng: np.random.Generator
    ) -> tuple[Parameters, Floats]:
        """For each cluster of some days, its parameters and their log weight.

        Without ``parameters`` they are drawn from a proposal. The weight is prior x likelihood /
        proposal, so it estimates the cluster's marginal likelihood.
        """

    @abstractmethod
    def update(self, labels: Ints, rng: np.random.Generator) -> None:
        """Move the parameters, leaving their distribution given the labels unchanged."""

    def of_clusters(self, clusters: Ints | Bools | list[int]) -> Parameters:
        return tuple(values[clusters] for values in self.parameters)

    def add(self, parameters: Parameters) -> None:
        self.parameters = tuple(map(np.concatenate, zip(self.parameters, parameters, strict=True)))
