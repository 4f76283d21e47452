"""Multivariate normal exposures within each cluster, with missing values."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import gammaln

from skepi._arrays import Floats, Ints
from skepi.profile.components import kernels
from skepi.profile.components.component import (
    Accepted,
    Component,
    Parameters,
    SplitProposal,
    Values,
)
from skepi.profile.priors import ExposurePrior

GUIDES = NONE, SKEWED, FLAT = range(3)
_ROUNDS = 8
_MOST_GUIDING = 1000
_HEAD_START = 0.15  # the weight of a rough split's days, beside those that are allocated


@dataclass(frozen=True)
class Exposures:
    """Values shaped (exposures, days), with a stand-in at each gap, and where the gaps are."""

    values: Floats
    days: Ints
    starts: Ints
    gaps: Ints

    @classmethod
    def of(cls, rows: Floats) -> "Exposures":
        days, gaps = np.nonzero(np.isnan(rows))
        days, starts = np.unique(days, return_index=True)
        values = np.array(np.nan_to_num(rows).T, order="C")
        return cls(values, days, np.append(starts, len(gaps)), gaps.copy())

    def log_densities(self, means: Floats, roots: Floats, floor: Floats) -> Floats:
        """Of the values observed, shaped (clusters, days)."""
        result = kernels.log_densities(self.values, means, roots, floor)
        if len(self.days):
            kernels.integrate_gaps(result, *self._arrays, means, roots.mT @ roots)
        return result

    def fill(self, labels: Ints, means: Floats, roots: Floats, rng: np.random.Generator) -> None:
        if len(self.days):
            normals = rng.standard_normal(len(self.gaps))
            kernels.fill_gaps(labels, *self._arrays, means, roots.mT @ roots, normals)

    @property
    def _arrays(self) -> tuple[Floats, Ints, Ints, Ints]:
        return self.values, self.days, self.starts, self.gaps


class NormalExposures(Component):
    """The parameters are each cluster's mean and the root of its precision.

    They are proposed from their posterior under a flat prior on the mean, which is conjugate.
    """

    def __init__(self, rows: Floats, prior: ExposurePrior) -> None:
        self.data, self.prior = Exposures.of(rows), prior
        self.width = rows.shape[1]
        self._every_day, self._precision = np.arange(len(rows)), prior.mean_sd**-2
        self._log_constant = np.log(self._precision / (2 * np.pi)).sum()
        self._log_scale = np.linalg.slogdet(prior.scatter)[1]

        # The log of Gamma_P((df + n - 1) / 2) / Gamma_P(df / 2), less the powers of pi and of n.
        sizes = np.arange(1, len(rows) + 1)
        steps = gammaln((prior.df + sizes) / 2) - gammaln((prior.df + sizes - self.width) / 2)
        powers = self.width / 2 * ((sizes - 1) * np.log(np.pi) + np.log(sizes))
        self._by_size = steps.cumsum() - steps - powers

        floored = np.linalg.slogdet(prior.scatter + np.diag(prior.floor))[1]
        self._singleton = self._log_prior(rows) + prior.df / 2 * (self._log_scale - floored)
        self._singleton[np.isnan(self._singleton)] = -np.inf

    def log_likelihoods(self, parameters: Parameters) -> Floats:
        return self.data.log_densities(parameters[0], parameters[1], self.prior.floor)

    def singleton_weights(self) -> Floats:
        return self._singleton

    def weigh(
        self, days: Ints, labels: Ints, parameters: Parameters | None, rng: np.random.Generator
    ) -> tuple[Parameters, Floats]:
        sizes, means, scatters, log_dets = self._moments(days, labels)
        df = self.prior.df + sizes - 1
        parameters = parameters or self._draw(sizes, means, scatters, df, 0 * self._precision, rng)
        flat = (self.prior.df * self._log_scale - df * log_dets) / 2
        return parameters, flat + self._by_size[sizes.astype(int) - 1] + self._log_prior(
            parameters[0]
        )

    def update(self, labels: Ints, rng: np.random.Generator) -> Accepted:
        """Gibbs: each precision given its mean, and then the mean given the precision."""
        sizes, means, scatters, _ = self._moments(self._every_day, labels)
        away = means - self.parameters[0]
        scatters += sizes[:, None, None] * away[:, None] * away[:, :, None]
        df = self.prior.df + sizes
        self.parameters = self._draw(sizes, means, scatters, df, self._precision, rng)
        return {}

    def record(self, detailed: bool) -> Values:
        means, roots = self.parameters
        return {"means": means, "roots": roots.astype(np.float32)} if detailed else {}

    def coordinates(self) -> list[Floats]:
        return list(self.data.values.clip(-20, 20))

    def split_proposals(self) -> list[SplitProposal]:
        return [partial(self._allocate, guide) for guide in GUIDES]

    def impute(self, labels: Ints, rng: np.random.Generator) -> None:
        self.data.fill(labels, self.parameters[0], self.parameters[1], rng)

    def _allocate(
        self, guide: int, days: Ints, sides: Ints, uniforms: Floats, least: float
    ) -> float:
        """Sequential allocation (Dahl 2005).

        With a ``guide``, the two clusters get a head start from a rough split of the same days.
        That finds large clusters in many dimensions, where the first few days say too little.
        """
        prior, values, some = self.prior, self.data.values, days[:_MOST_GUIDING]
        sizes: Floats = np.zeros(2)
        means: Floats = np.zeros((2, self.width))
        scatters: Floats = np.array([prior.scatter] * 2)
        if guide and len(days) > 4 * self.width:
            _, (mean,), (scatter,), _ = self._moments(some, np.zeros_like(some))
            rough = _rough_split(
                values[:, some].T - mean, scatter - (1 - 1e-6) * prior.scatter, guide
            )
            sizes, means, scatters, _ = self._moments(some, rough)
            sizes = _HEAD_START * sizes
            scatters = prior.scatter + _HEAD_START * (scatters - prior.scatter)
        return kernels.allocate(
            values, days, sides, uniforms, sizes, means, scatters, prior.df, prior.floor, least
        )

    def _moments(self, days: Ints, labels: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        prior, n_clusters = self.prior, int(labels.max()) + 1
        return kernels.moments(
            self.data.values, days, labels, prior.scatter, prior.floor, n_clusters
        )

    def _draw(
        self,
        sizes: Floats,
        means: Floats,
        scatters: Floats,
        df: Floats,
        precision: Floats,
        rng: np.random.Generator,
    ) -> Parameters:
        chi_squares = 2 * rng.standard_gamma((df[:, None] - np.arange(self.width)) / 2)
        normals = rng.standard_normal(scatters.shape)
        return kernels.draw_normal_wishart(
            sizes, means, scatters, self.prior.mean, precision, chi_squares, normals
        )

    def _log_prior(self, means: Floats) -> Floats:
        distances = (means - self.prior.mean) ** 2 @ self._precision
        return np.asarray(self._log_constant - distances) / 2


def _rough_split(centred: Floats, scatter: Floats, guide: int) -> Ints:
    """Cut across the direction in which the days are least normal. The first two keep their sides.

    This is projection pursuit, by a few FastICA steps on the skewness or the log cosh contrast.
    """
    spreads = np.sqrt(np.diagonal(scatter))
    values, vectors = np.linalg.eigh(scatter / spreads / spreads[:, None])
    white = centred @ (vectors / spreads[:, None] * np.sqrt(len(centred) / values.clip(1e-12)))
    direction = white[1] - white[0]
    for _ in range(_ROUNDS):
        direction /= np.sqrt(direction @ direction) + 1e-300
        along = white @ direction
        if guide == SKEWED:
            direction = along**2 @ white
        else:
            bent = np.tanh(along)
            direction = bent @ white - (len(bent) - bent @ bent) * direction
    cut = (along.max() + along.min()) / 4
    for _ in range(2):
        above = along > cut
        n_above, total = int(above.sum()), along @ above
        cut = total * (1 / max(n_above, 1) - 1 / max(len(along) - n_above, 1)) / 2
    sides = ((along > cut) ^ (along[0] > cut)).astype(np.int64)
    sides[1] = 1
    return sides
