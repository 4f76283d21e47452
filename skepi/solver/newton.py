"""Newton's method, for any family and any layout of the information."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skepi._arrays import TINY, Floats
from skepi.families import Family
from skepi.families.family import FittedValues
from skepi.solver.information import RIDGE, VANISHED, Information

MAX_STEPS = 100
_TOLERANCE = 1e-10  # on the change in any row's predictor
_NEGLIGIBLE = 1e-11  # of its first weight, for the change in a row that is heading for a boundary
_STILL_FAST = 1e-3  # while each step gains this much less than the last, the information is kept


@dataclass(frozen=True)
class Solution:
    """The maximum of the likelihood.

    ``basis_coef`` are the coefficients of the information's own columns, which were orthonormal at
    the start.
    """

    family: Family
    basis_coef: Floats
    fitted: FittedValues
    information: Information
    converged: bool

    @property
    def means(self) -> Floats:
        return self.fitted.means

    @property
    def weights(self) -> Floats:
        return self.fitted.weights

    @property
    def rank(self) -> int:
        return len(self.basis_coef)

    @cached_property
    def residuals(self) -> Floats:
        """Pearson residuals."""
        return self.fitted.scores / np.sqrt(self.weights + TINY)

    @cached_property
    def df_residual(self) -> int:
        """Rows less strata less rank.

        Rows that an infinite estimate fits exactly say nothing about the dispersion, just like
        those of a stratum without events, and they leave the count with that estimate.
        """
        family, df = self.family, self.family.df - self.rank
        vanished = family.on_boundary & (self.weights < VANISHED * family.null.weights)
        unbounded = self.information.n_unbounded() if vanished.any() else 0
        return df - max(int(vanished.sum()) - unbounded, 0) if unbounded else df

    @property
    def dispersion(self) -> float:
        """Pearson's estimate; NaN without residual degrees of freedom."""
        df = self.df_residual
        return float(self.residuals @ self.residuals) / df if df > 0 else np.nan

    @property
    def deviance(self) -> float:
        return self.family.deviance(self.fitted)

    def solve(self, directions: Floats) -> Floats:
        """The inverse of the information, times ``directions``."""
        if self._exact_information is None:
            return self.information.solve(directions)
        return np.linalg.solve(self._exact_information + RIDGE * np.eye(self.rank), directions)

    def change_in_fit(self, steps: Floats) -> Floats:
        """The change in the means, on the Pearson scale, for each column of ``steps``."""
        change = self.family.strata.centre(self.information.predictor(steps), self.weights)
        return np.sqrt(self.weights)[:, None] * change

    def residualise(self, noise: Floats) -> Floats:
        """What the fit leaves of each column of Pearson-scale ``noise``."""
        root, information = np.sqrt(self.weights)[:, None], self.information
        unweighted = np.divide(noise, root, out=np.zeros(noise.shape), where=root > 0)
        within = root * self.family.strata.centre(unweighted, self.weights)
        return within - self.change_in_fit(information.solve(information.score(root * within)))

    def efficient_scores(self, columns: Floats) -> Floats:
        """Vectors ``a`` such that ``a @ residuals`` is the score for adding each column."""
        return self.residualise(np.sqrt(self.weights)[:, None] * columns)

    @cached_property
    def _exact_information(self) -> Floats | None:
        if self.family.log_weight_slope < np.inf:
            return None
        columns = self.information.predictor(np.eye(self.rank))
        return self.family.exact_information(columns, columns @ self.basis_coef)


def maximise(family: Family, information: Information, coef: Floats) -> Solution:
    """Newton-Raphson with step halving, from ``coef``, where the information is already known.

    The information is recomputed only when convergence slows, and for the solution.
    """
    rounding = 1e-12 * family.predictor_scale**2 * family.null.weights.sum()
    negligible = _NEGLIGIBLE * family.null.weights * family.on_boundary
    up_to_date, last_gain = True, np.inf
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        fitted = family.at(information.predictor(coef)) if coef.any() else family.null
        for _ in range(MAX_STEPS):
            score = information.score(fitted.scores)
            step = information.solve(score)
            if not up_to_date and score @ step > _STILL_FAST * last_gain:
                information, up_to_date = information.at(fitted.weights), True
                step = information.solve(score)
            trial = family.at(information.predictor(coef + step))
            # Stopping short of this step keeps the information exact for the fit returned.
            small = _TOLERANCE * family.predictor_scale * fitted.weights + 1e-15 * np.abs(
                fitted.scores
            )
            if (np.abs(trial.scores - fitted.scores) <= small + negligible).all():
                information = information if up_to_date else information.at(fitted.weights)
                return Solution(family, coef, fitted, information, converged=True)
            least = fitted.log_likelihood - rounding - 1e-12 * abs(fitted.log_likelihood)
            for _ in range(MAX_STEPS):
                if trial.log_likelihood >= least:
                    break
                step /= 2
                trial = family.at(information.predictor(coef + step))
            else:
                break
            coef, fitted = coef + step, trial
            up_to_date, last_gain = False, float(score @ step)
    return Solution(family, coef, fitted, information.at(fitted.weights), converged=False)
