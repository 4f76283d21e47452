"""Two-stage analyses: a model in each place or subgroup, pooled with random effects."""

from skepi.pooling.estimator import TwoStage

__all__ = ["TwoStage"]
