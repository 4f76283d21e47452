"""Confounder-adjusted Poisson regression, and what all the count models share."""

from skepi.glm.compare import compare_adjustments, compare_outcomes
from skepi.glm.regressor import AdjustedPoissonRegressor

__all__ = ["AdjustedPoissonRegressor", "compare_adjustments", "compare_outcomes"]
