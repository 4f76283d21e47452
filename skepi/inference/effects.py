"""Rate ratios with their intervals, as a table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi._parameters import error_rate
from skepi.inference.selection import SearchCorrection, critical_value, log_p_value
from skepi.inference.serial import NoiseModel
from skepi.solver.fit import PoissonFit


def log_ratios(fit: PoissonFit, contrasts: Floats) -> Floats:
    """Each contrast's estimate: NaN if the data cannot tell, infinite if it runs away."""
    estimates = contrasts @ fit.coef
    estimates = np.where(fit.bounded(contrasts), estimates, np.copysign(np.inf, estimates))
    return np.where(fit.estimable(contrasts), estimates, np.nan)


def influence(fit: PoissonFit, contrasts: Floats) -> Floats:
    """Weights ``a``, a column for each contrast, such that its error is ``a @ residuals``."""
    return fit.lift(fit.information.solve(fit.directions(contrasts)))


@dataclass(frozen=True)
class Effects:
    """Log rate ratios and their standard errors, which are NaN unless the ratio is finite."""

    log_ratio: Floats
    naive_se: Floats
    se: Floats

    @classmethod
    def of(cls, fit: PoissonFit, noise: NoiseModel, contrasts: Floats) -> "Effects":
        estimates = log_ratios(fit, contrasts)
        weights = influence(fit, contrasts)
        known = np.where(np.isfinite(estimates), 1, np.nan)
        variances = noise.naive_variances(weights), noise.variances(weights)
        return cls(estimates, *(known * np.sqrt(variance) for variance in variances))

    def limits(self, confidence_level: float, search: SearchCorrection | None = None) -> Floats:
        """The lower and the upper limits of the log ratios, shaped (2, effects)."""
        alpha = error_rate(confidence_level)
        z = search.critical_values(alpha) if search else _quantile(alpha)
        return self.log_ratio + np.outer([-1, 1], z * self.se)

    def table(
        self, confidence_level: float, search: SearchCorrection | None = None
    ) -> pd.DataFrame:
        naive = Effects(self.log_ratio, self.naive_se, self.naive_se)
        with np.errstate(over="ignore"):
            columns = {"rate_ratio": np.exp(self.log_ratio)}
            for prefix, effects, allowance in (("", self, search), ("naive_", naive, None)):
                lower, upper = np.exp(effects.limits(confidence_level, allowance))
                columns |= {f"{prefix}lower": lower, f"{prefix}upper": upper}
                columns[f"{prefix}p_value"] = effects._p_values(allowance)
        return pd.DataFrame(columns)

    def _p_values(self, search: SearchCorrection | None) -> Floats:
        z = np.divide(self.log_ratio, self.se, out=np.zeros(len(self.se)), where=self.se != 0)
        return search.p_values(z) if search else np.exp(log_p_value(z))


def _quantile(alpha: float) -> Floats:
    return critical_value(np.log(alpha))
