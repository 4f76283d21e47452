"""One quasi-Poisson fit, and the linear algebra that inference needs from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from skepi._arrays import TINY, Bools, Floats
from skepi.families.poisson import Counts
from skepi.solver.basis import Basis, orthonormal_basis
from skepi.solver.newton import VANISHED, Curvature, Information, maximise

_Curvature = TypeVar("_Curvature", bound=Curvature)


@dataclass(frozen=True)
class Solution(Generic[_Curvature]):
    """The maximum of the likelihood, for columns that were orthonormal at the start."""

    counts: Counts
    weights: Floats
    means: Floats
    information: _Curvature
    converged: bool

    @cached_property
    def residuals(self) -> Floats:
        """Pearson residuals."""
        return self.counts.residuals(self.means)

    @cached_property
    def df_residual(self) -> int:
        """Rows less strata less rank.

        Zeros that an infinite estimate fits exactly say nothing about the dispersion, just like
        those of a stratum without events, and they leave the count with that estimate.
        """
        df = self.counts.df - len(self.weights)
        vanished = (self.counts.y == 0) & (self.means < VANISHED * self.counts.null_means)
        unbounded = self.information.n_unbounded() if vanished.any() else 0
        return df - max(int(vanished.sum()) - unbounded, 0) if unbounded else df

    @property
    def dispersion(self) -> float:
        """Pearson's estimate; NaN without residual degrees of freedom."""
        df = self.df_residual
        return float(self.residuals @ self.residuals) / df if df > 0 else np.nan

    @property
    def deviance(self) -> float:
        return self.counts.deviance(self.means)

    def lift(self, weights: Floats) -> Floats:
        """The change in the means, on the Pearson scale, for each column of ``weights``."""
        change = self.counts.centre(self.information.predictor(weights), self.means)
        return np.sqrt(self.means)[:, None] * change

    def residualise(self, noise: Floats) -> Floats:
        """What the fit leaves of each column of Pearson-scale ``noise``."""
        root = np.sqrt(self.means)[:, None]
        rates = np.divide(noise, root, out=np.zeros(noise.shape), where=root > 0)
        within = root * self.counts.centre(rates, self.means)
        return within - self.lift(self.information.solve(self.information.score(root * within)))

    def efficient_scores(self, columns: Floats) -> Floats:
        """Weights ``a`` such that ``a @ residuals`` is the score for adding each column."""
        return self.residualise(np.sqrt(self.means)[:, None] * columns)


@dataclass(frozen=True)
class PoissonFit(Solution[_Curvature]):
    """A solution that knows the columns it came from: all, those added, or the common ones."""

    basis: Basis

    @property
    def coef(self) -> Floats:
        """One coefficient per column; zero for a redundant one."""
        return self.basis.transform @ self.weights[self._n_own :]

    def estimable(self, contrasts: Floats) -> Bools:
        return self.basis.estimable(contrasts)

    def directions(self, contrasts: Floats) -> Floats:
        """Rows of contrasts on the coefficients, as columns of contrasts on ``weights``."""
        return np.pad((contrasts @ self.basis.transform).T, [(self._n_own, 0), (0, 0)])

    def bounded(self, contrasts: Floats) -> Bools:
        """Whether each contrast has a finite estimate."""
        if len(contrasts) > contrasts.shape[1]:  # solve once for each column, not for each row
            axes, triangle = np.linalg.qr(self.directions(np.eye(contrasts.shape[1])))
            directions = triangle @ contrasts.T
            solved = axes.T @ self.information.solve(axes) @ directions
        else:
            directions = self.directions(contrasts)
            solved = self.information.solve(directions)
        return VANISHED * np.abs((directions * solved).sum(axis=0)) <= (directions**2).sum(axis=0)

    @property
    def _n_own(self) -> int:
        return len(self.weights) - self.basis.transform.shape[1]


def whiten(counts: Counts, design: Floats, means: Floats) -> tuple[Basis, Floats]:
    """The basis of a design, and its columns, whose information at ``means`` is the identity."""
    root = np.sqrt(means)[:, None]
    centred = counts.centre(design, means)
    centred *= root
    sizes = np.sqrt(np.einsum("t,tj,tj->j", means, design, design))
    basis = orthonormal_basis(centred, sizes)
    columns = centred @ basis.transform
    columns /= root + TINY
    return basis, columns


def fit_poisson(counts: Counts, design: Floats) -> PoissonFit[Information]:
    """Fit ``log E y = offset + stratum + design @ coef``.

    Of columns that repeat each other the first is kept, so confounders go before exposures.
    """
    basis, columns = whiten(counts, design, counts.null_means)
    start = Information.empty(counts).extended(columns)
    return PoissonFit(counts, *maximise(counts, start, np.zeros(columns.shape[1])), basis)


def extend_fit(base: Solution[Any], design: Floats) -> PoissonFit[Any]:
    """Add columns to a fit, starting from where it ended. ``coef`` are those of the new columns."""
    counts, root = base.counts, np.sqrt(base.means)[:, None]
    scores = base.efficient_scores(design)
    norms = (np.linalg.norm(root * c, axis=0) for c in (design, counts.centre(design, base.means)))
    basis = orthonormal_basis(scores, *norms)
    added = scores @ basis.transform / (root + TINY)
    start, weights = base.information.extended(added), np.pad(base.weights, (0, added.shape[1]))
    return PoissonFit(counts, *maximise(counts, start, weights), basis)
