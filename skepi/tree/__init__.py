"""Trees of day-types: which mixtures of exposures go with more events."""

from skepi.tree.estimator import DayTypeTree

__all__ = ["DayTypeTree"]
