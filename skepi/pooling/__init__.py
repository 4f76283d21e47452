"""Two-stage analyses: a model in each place or subgroup, pooled with random effects."""

from skepi.pooling.estimator import TwoStage
from skepi.pooling.plot import PooledForestDisplay

__all__ = ["PooledForestDisplay", "TwoStage"]
