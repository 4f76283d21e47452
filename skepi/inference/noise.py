"""How the rows' residuals vary together, which decides the variance of every estimate.

To first order an estimate's error is ``a @ residuals``, for a vector ``a`` of the rows' influence
on it. Each model of the noise turns a matrix of such columns into their variances.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skepi._arrays import TINY, Floats, Ints, summing_matrix
from skepi.exceptions import TooFewDaysError
from skepi.solver.newton import Solution


@dataclass(frozen=True)
class Noise(ABC):
    """``dispersion`` is the conventional one."""

    dispersion: float

    @abstractmethod
    def covariance(self, influence: Floats) -> Floats:
        """The covariance of ``influence.T @ residuals``."""

    @abstractmethod
    def variances(self, influence: Floats) -> Floats:
        """The variance to report for each column."""

    def naive_variances(self, influence: Floats) -> Floats:
        return self.dispersion * (influence**2).sum(axis=0)

    def degrees_of_freedom(self, influence: Floats) -> Floats:
        """Of each variance, if it rests on few units."""
        return np.full(influence.shape[1], np.inf)


@dataclass(frozen=True)
class IndependentNoise(Noise):
    """Rows are independent, with the variance that their family gives them."""

    def covariance(self, influence: Floats) -> Floats:
        return self.dispersion * influence.T @ influence

    def variances(self, influence: Floats) -> Floats:
        return self.naive_variances(influence)


@dataclass(frozen=True)
class ClusteredNoise(Noise):
    """The sandwich estimate of Liang and Zeger, with the small-sample factor known as CR1.

    With a cluster for each row, as for sampling weights, it is HC1.
    """

    by_cluster: sparse.csc_array
    residuals: Floats

    @classmethod
    def of(cls, fit: Solution, clusters: Ints, dispersion: float) -> Self:
        labels, codes = np.unique(clusters, return_inverse=True)
        n_clusters, n_rows, strata = len(labels), len(codes), fit.family.strata
        if n_clusters < 2:
            raise TooFewDaysError(
                "All rows are in one cluster, so their noise cannot be estimated. Name a column "
                "with many, or leave cluster= out."
            )
        # Strata that lie within clusters take nothing from the sums by cluster.
        nested = not strata.below_highest(1.0 * codes).any()
        n_fitted = fit.rank + (1 if nested else np.count_nonzero(strata.sizes))
        factor = n_clusters / (n_clusters - 1) * (n_rows - 1) / max(n_rows - n_fitted, 1)
        return cls(dispersion, summing_matrix(codes, n_clusters), np.sqrt(factor) * fit.residuals)

    def covariance(self, influence: Floats) -> Floats:
        sums = self._sums(influence)
        return sums.T @ sums

    def variances(self, influence: Floats) -> Floats:
        return (self._sums(influence) ** 2).sum(axis=0)

    def degrees_of_freedom(self, influence: Floats) -> Floats:
        """The effective number of clusters, less one. It is small if a few carry the estimate."""
        shares = self.by_cluster @ influence**2
        shares /= shares.sum(axis=0) + TINY
        return np.maximum(1 / np.maximum((shares**2).sum(axis=0), TINY) - 1, 0.1)

    def _sums(self, influence: Floats) -> Floats:
        return self.by_cluster @ (influence * self.residuals[:, None])
