"""Firth's penalised likelihood: its maximum, and its profile along one contrast."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from skepi._arrays import Floats
from skepi.families.binomial import Binomial, MatchedSets
from skepi.families.family import FittedValues


@dataclass(frozen=True)
class Likelihood:
    """A family as a function of the coefficients of ``columns``.

    Without matched sets the columns include the intercept. It cannot be profiled out, since the
    penalty counts its information and moves its estimate.
    """

    family: Binomial
    columns: Floats

    def at(self, coef: Floats) -> tuple[FittedValues, Floats]:
        """The fitted values and the exact information."""
        family, columns, predictor = self.family, self.columns, self.columns @ coef
        if isinstance(family, MatchedSets):
            fitted = family.at(predictor)
            if (exact := family.exact_information(columns, predictor)) is not None:
                return fitted, exact
            columns = family.strata.centre(columns, fitted.weights)
        else:
            fitted = family.at_log_odds(predictor)
        return fitted, columns.T * fitted.weights @ columns

    def loss(self, coef: Floats) -> tuple[float, Floats]:
        """Minus the penalised log likelihood, and its gradient."""
        columns, (fitted, information) = self.columns, self.at(coef)
        values, vectors = spectrum(information)
        covariance = vectors / values @ vectors.T
        if isinstance(self.family, MatchedSets):
            gradient = self.family.information_gradient(columns, columns @ coef, covariance)
        else:
            leverages = fitted.weights * np.einsum("ij,ij->i", columns @ covariance, columns)
            gradient = (leverages * (1 - 2 * fitted.means)) @ columns
        value = fitted.log_likelihood + np.log(values).sum() / 2
        return -value, -fitted.scores @ columns - gradient / 2


def firth_estimate(likelihood: Likelihood, plain: Floats) -> Floats:
    """Maximise the log likelihood plus half the log determinant of the information."""
    # It need not be concave, as when a few rows have much leverage, so either start can be stuck.
    ends = [_descend(likelihood, s, _whitening(likelihood, s)) for s in (plain, 0 * plain)]
    return min(ends, key=lambda end: end[1])[0]


@dataclass(frozen=True)
class Profile:
    """The penalised likelihood of ``direction @ coef``, with all else at its best.

    Distances from Firth's estimate, ``coef``, are roots of twice the drop in that likelihood, and
    are read as z statistics. Wald's would make the limits of a large odds ratio too low.
    """

    likelihood: Likelihood
    coef: Floats
    direction: Floats

    def distance_to_zero(self) -> float:
        along, across = self._axes()
        start = self.coef - along * (self.direction @ self.coef) / (self.direction @ along)
        least = _descend(self.likelihood, start, across)[1]
        return float(np.sqrt(2 * max(least - self.likelihood.loss(self.coef)[0], 0)))

    def limit(self, distance: float) -> float:
        """The value that far above the estimate, or below it if ``distance`` is negative."""
        axes = np.column_stack(self._axes()) * distance
        least, first = self.likelihood.loss(self.coef)[0], np.eye(len(self.coef))[0]

        @lru_cache(maxsize=1)
        def room(*step: float) -> tuple[float, Floats]:
            value, gradient = self.likelihood.loss(self.coef + axes @ step)
            return 0.5 - (value - least) / distance**2, -gradient @ axes / distance**2

        within = {"type": "ineq", "fun": lambda u: room(*u)[0], "jac": lambda u: room(*u)[1]}
        found = minimize(
            lambda u: (-u[0], -first), first, jac=True, method="SLSQP", constraints=within, tol=1e-7
        )
        if abs(room(*found.x)[0]) > 1e-3:
            return float(np.copysign(np.inf, distance))
        return float(self.direction @ (self.coef + axes @ found.x))

    def _axes(self) -> tuple[Floats, Floats]:
        """Steps of one standard error: that which raises the contrast, and those that keep it."""
        scale = _whitening(self.likelihood, self.coef)
        rise = self.direction @ scale
        return scale @ rise / np.linalg.norm(rise), scale @ null_space(rise[None])


def spectrum(information: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues and vectors, with a floor that keeps the variance of a runaway finite."""
    values, vectors = np.linalg.eigh(information)
    return np.maximum(values, 1e-12), vectors


def _whitening(likelihood: Likelihood, coef: Floats) -> Floats:
    values, vectors = spectrum(likelihood.at(coef)[1])
    return np.asarray(vectors / np.sqrt(np.maximum(values, 1e-2)))


def _descend(likelihood: Likelihood, start: Floats, axes: Floats) -> tuple[Floats, float]:
    """Where the loss is least, of the points that ``axes`` reach from ``start``, and its value."""
    if not axes.size:
        return start, likelihood.loss(start)[0]

    def loss(step: Floats) -> tuple[float, Floats]:
        value, gradient = likelihood.loss(start + axes @ step)
        return value, gradient @ axes

    found = minimize(loss, np.zeros(axes.shape[1]), jac=True, method="BFGS", tol=1e-6)
    return start + axes @ found.x, float(found.fun)
