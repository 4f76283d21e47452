"""Fit a generalised linear model to a design, or add columns to one that is fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skepi._arrays import TINY, Bools, Floats
from skepi.families import Family
from skepi.solver.basis import Basis, orthonormal_basis
from skepi.solver.information import VANISHED, DenseInformation
from skepi.solver.newton import Solution, maximise


@dataclass(frozen=True)
class GLMFit(Solution):
    """A solution that knows the columns it came from: all, those added, or the common ones."""

    basis: Basis

    @classmethod
    def of(cls, found: Solution, basis: Basis) -> Self:
        parts = found.family, found.basis_coef, found.fitted, found.information, found.converged
        return cls(*parts, basis)

    @property
    def coef(self) -> Floats:
        """One coefficient per column; zero for a redundant one."""
        return self.basis.transform @ self.basis_coef[self._n_earlier :]

    def estimates(self, contrasts: Floats) -> Floats:
        """Each contrast's estimate: NaN if the data cannot tell, infinite if it runs away."""
        estimates = contrasts @ self.coef
        estimates = np.where(self.bounded(contrasts), estimates, np.copysign(np.inf, estimates))
        return np.where(self.basis.estimable(contrasts), estimates, np.nan)

    def influence(self, contrasts: Floats) -> Floats:
        """Vectors ``a``, a column for each contrast, such that its error is ``a @ residuals``."""
        return self.change_in_fit(self.solve(self.directions(contrasts)))

    def directions(self, contrasts: Floats) -> Floats:
        """Rows of contrasts on the coefficients, as columns of contrasts on ``basis_coef``."""
        return np.pad((contrasts @ self.basis.transform).T, [(self._n_earlier, 0), (0, 0)])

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
    def _n_earlier(self) -> int:
        return self.rank - self.basis.transform.shape[1]


def whiten(family: Family, design: Floats) -> tuple[Basis, Floats]:
    """The basis of a design, and its columns, whose information at the null fit is the identity."""
    weights = family.null.weights
    centred = family.strata.centre(design, weights)
    sizes = np.sqrt(np.einsum("t,tj,tj->j", weights, design, design))
    basis = orthonormal_basis(centred, sizes, weights=weights)
    centred[weights == 0] = 0
    return basis, centred @ basis.transform


def fit_glm(family: Family, design: Floats) -> GLMFit:
    """Fit ``link(E y) = offset + stratum + design @ coef``.

    Of columns that repeat each other the first is kept, so confounders go before exposures.
    """
    basis, columns = whiten(family, design)
    start = DenseInformation.empty(family.strata).extended(columns)
    return GLMFit.of(maximise(family, start, np.zeros(columns.shape[1])), basis)


def extend_fit(base: Solution, design: Floats) -> GLMFit:
    """Add columns to a fit, starting from where it ended. ``coef`` are those of the new columns."""
    family, root = base.family, np.sqrt(base.weights)[:, None]
    scores, centred = base.efficient_scores(design), family.strata.centre(design, base.weights)
    basis = orthonormal_basis(
        scores, *(np.linalg.norm(root * c, axis=0) for c in (design, centred))
    )
    added = scores @ basis.transform / (root + TINY)
    start, coef = base.information.extended(added), np.pad(base.basis_coef, (0, added.shape[1]))
    return GLMFit.of(maximise(family, start, coef), basis)
