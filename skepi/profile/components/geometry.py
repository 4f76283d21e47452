"""A Laplace approximation to the counts' likelihood, which shapes the outcome's proposals.

It affects only the speed of mixing, so long as it stays fixed after warm-up.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from skepi._arrays import TINY, Floats, Ints, summing_matrix


@dataclass(frozen=True)
class Geometry:
    """The parabolas ``slope * x - curvature * x**2 / 2`` in each day's log rate x.

    ``weights`` are the curvatures once the errors are integrated out. ``whitened`` is the design,
    centred within strata, times ``transform``; with the prior, its information is the identity.
    """

    slope: Floats
    curvature: Floats
    weights: Floats
    strata: Ints | None
    stratum_weights: Floats
    transform: Floats
    whitened: Floats

    @classmethod
    def of(
        cls,
        slope: Floats,
        curvature: Floats,
        sigma: float,
        design: Floats,
        strata: Ints | None,
        prior_curvature: float,
    ) -> "Geometry":
        weights, by_stratum = curvature / (1 + curvature * sigma**2), np.ones(1)
        if strata is not None:
            by_stratum = np.bincount(strata, weights) + TINY
            shares = summing_matrix(strata, len(by_stratum), weights / by_stratum[strata])
            design = design - (shares @ design)[strata]
        information = design.T * weights @ design + prior_curvature * np.eye(design.shape[1])
        transform = np.linalg.inv(np.linalg.cholesky(information)).T
        return cls(slope, curvature, weights, strata, by_stratum, transform, design @ transform)

    def errors_given(self, linear: Floats, sigma: float) -> tuple[Floats, Floats]:
        """The errors' approximate mean and variance, given the rest of each day's log rate."""
        variances = 1 / (sigma**-2 + self.curvature)
        return variances * (self.slope - self.curvature * linear), variances

    def root_information(self, labels: Ints, n_clusters: int, prior_curvature: float) -> Floats:
        """The Cholesky factor for the effects and then the whitened coefficients."""
        members = np.zeros((n_clusters, len(labels)))
        members[labels, np.arange(len(labels))] = self.weights
        own = np.diag(members.sum(axis=1) + prior_curvature)
        if self.strata is not None:
            cells, n_cells = (
                self.strata * n_clusters + labels,
                len(self.stratum_weights) * n_clusters,
            )
            sums = np.bincount(cells, self.weights, n_cells).reshape(-1, n_clusters)
            own -= sums.T / self.stratum_weights @ sums
        information = np.eye(n_clusters + len(self.transform))
        information[:n_clusters, :n_clusters] = own
        information[n_clusters:, :n_clusters] = (members @ self.whitened).T
        return lapack.dpotrf(information, lower=True)[0]

    def stratum_means(self, strata: Ints, weighted: Floats) -> Floats:
        """For each day, from values that are already multiplied by ``weights``."""
        return (np.bincount(strata, weighted) / self.stratum_weights)[strata]
