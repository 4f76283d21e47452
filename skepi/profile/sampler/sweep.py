"""The sampler of a Dirichlet-process mixture of any components: its state, init and step."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skepi.profile.components.component import Accepted, Component
from skepi.profile.sampler.partition_moves import Partition
from skepi.profile.sampler.umbrella import Umbrella


class SweepInfo(NamedTuple):
    """``kept`` says whether the state is now a draw from the posterior."""

    kept: bool
    accepted: Accepted


@dataclass
class Sampler:
    """``concentration_prior`` is a gamma's shape and rate, or a number at which to hold it."""

    partition: Partition
    umbrella: Umbrella
    concentration_prior: tuple[float, float] | float
    n_warmup: int
    concentration: float = 1.0
    n_sweeps: int = 0

    @classmethod
    def init(
        cls,
        components: list[Component],
        n_clusters: int,
        concentration_prior: tuple[float, float] | float,
        n_warmup: int,
        rng: np.random.Generator,
    ) -> Self:
        """Each day joins the nearest of some days picked at random (Forgy's start for k-means)."""
        days = np.array([values for each in components for values in each.coordinates()]).T
        centres = days[rng.choice(len(days), min(n_clusters, len(days)), replace=False)]
        nearest = ((centres**2).sum(axis=1) - 2 * days @ centres.T).argmin(axis=1)
        for component in components:
            component.start(rng)
        partition = Partition(np.unique(nearest, return_inverse=True)[1], components, rng)
        return cls(partition, Umbrella(len(days)), concentration_prior, n_warmup)

    def step(self) -> SweepInfo:
        """One sweep, in place: the concentration, the labels, and then the parameters."""
        partition, umbrella, rng = self.partition, self.umbrella, self.partition.rng
        self._move_concentration()
        accepted = partition.reassign(self.concentration)
        accepted |= partition.split_or_merge(self.concentration)
        for component in partition.components:
            accepted |= component.update(partition.labels, rng)

        self.n_sweeps += 1
        warming_up = self.n_sweeps <= self.n_warmup
        kept = not warming_up and umbrella.keeps(partition.sizes, rng)
        if warming_up or kept:
            for component in partition.components:
                accepted |= component.update_shared(partition.labels, rng)
        elif umbrella.lower_if_stuck(partition.sizes):
            partition.favour(umbrella.bonus)
        if warming_up:
            self._adapt(accepted)
        return SweepInfo(kept, accepted)

    def _adapt(self, accepted: Accepted) -> None:
        self.umbrella.learn(self.partition.sizes)
        if self.n_sweeps == self.n_warmup:
            self.umbrella.settle()
        self.partition.favour(self.umbrella.bonus)
        for component in self.partition.components:
            component.adapt(self.partition.labels, accepted)

    def _move_concentration(self) -> None:
        """The Gibbs step of Escobar and West (1995), through an auxiliary beta variable."""
        if not isinstance(self.concentration_prior, tuple):
            self.concentration = self.concentration_prior
            return
        (shape, rate), rng = self.concentration_prior, self.partition.rng
        n_days, shape = len(self.partition.labels), shape + len(self.partition.sizes) - 1
        rate -= np.log(rng.beta(self.concentration + 1, n_days))
        shape += rng.random() * (shape + n_days * rate) < shape
        self.concentration = max(rng.gamma(shape, 1 / rate), 1e-300)
