"""The draws that are kept of one sampler's sweeps."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skepi._arrays import Ints
from skepi.profile.components.component import Values

if TYPE_CHECKING:  # it loads numba
    from skepi.profile.sampler.sweep import Sampler


class Draw(NamedTuple):
    """A ``detailed`` draw also has the values that only profiles and predictions need."""

    labels: Ints
    n_clusters: int
    concentration: float
    values: Values
    detailed: bool


@dataclass
class ProfileChain:
    """A sampler in the form that ``run_chains`` takes."""

    sampler: "Sampler"
    detail_every: int = 1
    n_draws: int = 0

    def step(self) -> Draw | None:
        if not self.sampler.step().kept:
            return None
        partition, detailed = self.sampler.partition, self.n_draws % self.detail_every == 0
        self.n_draws += 1
        values, n_clusters = Values(), len(partition.sizes)
        for component in partition.components:
            values |= component.record(detailed)
        labels = partition.labels.astype(np.min_scalar_type(n_clusters))
        return Draw(labels, n_clusters, self.sampler.concentration, values, detailed)
