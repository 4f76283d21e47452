"""Confounder-adjusted regressions of counts, yes/no outcomes and measurements."""

from skepi.glm.compare import compare_adjustments, compare_outcomes
from skepi.glm.regressor import (
    AdjustedLinearRegressor,
    AdjustedLogisticRegressor,
    AdjustedPoissonRegressor,
)

__all__ = [
    "AdjustedLinearRegressor",
    "AdjustedLogisticRegressor",
    "AdjustedPoissonRegressor",
    "compare_adjustments",
    "compare_outcomes",
]
