"""Tests of several effects at once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from skepi._arrays import Floats
from skepi.inference.effects import Effects
from skepi.inference.noise import Noise
from skepi.solver.fit import GLMFit


@dataclass(frozen=True)
class WaldTest:
    """Whether some contrasts are all zero, as far as the data give them finite estimates."""

    df: int
    statistic: float
    naive_statistic: float

    @classmethod
    def of(cls, fit: GLMFit, noise: Noise, contrasts: Floats) -> "WaldTest":
        contrasts = fit.basis.estimable_span(contrasts[~np.isinf(fit.estimates(contrasts))])
        if not len(contrasts):
            return cls(0, np.nan, np.nan)
        weights, triangle = np.linalg.qr(fit.influence(contrasts))
        estimates = np.linalg.solve(triangle.T, contrasts @ fit.coef)
        naive = estimates @ estimates / noise.dispersion

        # The model of the noise gives the covariance's shape, and the reported variances its size.
        values, vectors = np.linalg.eigh(noise.covariance(weights))
        whitening = vectors / np.sqrt(np.maximum(values, noise.dispersion))
        size = max(noise.variances(weights @ whitening).mean(), 1)
        return cls(len(estimates), np.sum((estimates @ whitening) ** 2) / size, naive)

    def row(self) -> pd.Series:
        figures = {
            "df": self.df,
            "statistic": self.statistic,
            "p_value": chdtrc(self.df, self.statistic),
            "naive_statistic": self.naive_statistic,
            "naive_p_value": chdtrc(self.df, self.naive_statistic),
        }
        return pd.Series(figures, dtype=object)


def heterogeneity(cities: list[Effects]) -> pd.DataFrame:
    """Cochran's Q and I-squared for each effect, over the cities where its estimate is finite."""
    estimates = np.array([city.estimate for city in cities])
    finite = np.isfinite(estimates)
    estimates, n_cities = np.where(finite, estimates, 0), finite.sum(axis=0)
    df = np.where(n_cities > 1, n_cities - 1, np.nan)
    table = {"cities": n_cities}
    for prefix in ("", "naive_"):
        errors = np.array([getattr(city, f"{prefix}se") for city in cities])
        weights = np.where(finite, errors**-2.0, 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = (weights * estimates).sum(axis=0) / weights.sum(axis=0)
            q = np.where(n_cities > 1, (weights * (estimates - mean) ** 2).sum(axis=0), np.nan)
            table |= {f"{prefix}q": q, f"{prefix}i_squared": np.maximum(1 - df / q, 0)}
        table[f"{prefix}p_value"] = chdtrc(df, q)
    return pd.DataFrame(table)
