"""One Markov chain for profile regression."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skepi._arrays import Floats, Ints
from skepi.profile.components.exposures import NormalExposures
from skepi.profile.components.outcome import PoissonOutcome
from skepi.profile.sampler.partition_moves import Partition
from skepi.profile.sampler.umbrella import Umbrella

_WINDOW = 25  # sweeps of warm-up between adjustments


class Draw(NamedTuple):
    """``effects`` are the clusters' log rates. What describes the outcome is NaN without one."""

    labels: Ints
    concentration: float
    effects: Floats
    coef: Floats
    sigma: float
    detail: "Detail | None"


class Detail(NamedTuple):
    """What prediction needs, and only some draws keep. ``levels`` are the strata's log rates."""

    means: Floats
    roots: Floats
    levels: Floats


@dataclass
class ProfileChain:
    """A sweep moves the labels, then the clusters' parameters, then the concentration.

    ``concentration_prior`` is a gamma's shape and rate, or a number at which to hold it.
    """

    partition: Partition
    outcome: PoissonOutcome | None
    umbrella: Umbrella
    concentration_prior: tuple[float, float] | float
    n_warmup: int
    detail_every: int = 1
    concentration: float = 1.0
    n_sweeps: int = 0
    n_draws: int = 0
    log_rates: Floats | float = 0.0

    @classmethod
    def start(
        cls,
        exposures: NormalExposures,
        outcome: PoissonOutcome | None,
        n_clusters: int,
        rng: np.random.Generator,
        *settings: Any,
    ) -> "ProfileChain":
        """Each day joins the nearest of some days picked at random."""
        days = exposures.data.values.T.clip(-20, 20)
        centres = days[rng.choice(len(days), min(n_clusters, len(days)), replace=False)]
        nearest = ((centres**2).sum(axis=1) - 2 * days @ centres.T).argmin(axis=1)
        if outcome is not None:
            outcome.start(rng)
        labels = np.unique(nearest, return_inverse=True)[1]
        return cls(
            Partition(labels, exposures, outcome, rng), outcome, Umbrella(len(days)), *settings
        )

    def step(self) -> Draw | None:
        """One sweep. The confounders and errors, which are costly, move only if it is kept."""
        partition, umbrella = self.partition, self.umbrella
        self._move_concentration()
        partition.reassign(self.concentration)
        partition.split_or_merge(self.concentration)
        for part in partition.parts:
            part.update(partition.labels, partition.rng)
        self.n_sweeps += 1
        if self.n_sweeps <= self.n_warmup:
            self._warm_up()
        elif umbrella.keeps(partition.sizes, partition.rng):
            if self.outcome is not None:
                self.outcome.update_shared(partition.labels, partition.rng)
            self.n_draws += 1
            return self._draw((self.n_draws - 1) % self.detail_every == 0)
        elif umbrella.relent(partition.sizes):
            partition.favour(umbrella.bonus)
        return None

    def _warm_up(self) -> None:
        partition, outcome = self.partition, self.outcome
        self.umbrella.learn(partition.sizes)
        if self.n_sweeps == self.n_warmup:
            self.umbrella.settle()
        partition.favour(self.umbrella.bonus)
        if outcome is not None:
            outcome.update_shared(partition.labels, partition.rng)
            self.log_rates = self.log_rates + outcome.log_rates(partition.labels)
            if self.n_sweeps % _WINDOW == 0:
                outcome.tune()
                outcome.approximate(np.divide(self.log_rates, _WINDOW))
                self.log_rates = 0.0

    def _move_concentration(self) -> None:
        """Gibbs, through a beta variable that stands for the ratio of gamma functions."""
        if not isinstance(self.concentration_prior, tuple):
            self.concentration = self.concentration_prior
            return
        (shape, rate), rng = self.concentration_prior, self.partition.rng
        n_days, shape = len(self.partition.labels), shape + len(self.partition.sizes) - 1
        rate -= np.log(rng.beta(self.concentration + 1, n_days))
        shape += rng.random() * (shape + n_days * rate) < shape
        self.concentration = max(rng.gamma(shape, 1 / rate), 1e-300)

    def _draw(self, detailed: bool) -> Draw:
        partition, outcome = self.partition, self.outcome
        n_clusters, (means, roots) = len(partition.sizes), partition.exposures.parameters
        labels = partition.labels.astype(np.min_scalar_type(n_clusters))
        levels = outcome.levels() if outcome and detailed else np.empty(0)
        detail = Detail(means, roots.astype(np.float32), levels) if detailed else None
        if outcome is None:
            nothing = np.full(n_clusters, np.nan), np.empty(0), np.nan
            return Draw(labels, self.concentration, *nothing, detail)
        return Draw(
            labels, self.concentration, outcome.parameters[0], outcome.coef, outcome.sigma, detail
        )
