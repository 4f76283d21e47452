"""Trees of day-types: which mixtures of exposures go with more events."""

from skepi.tree.cities.estimator import MultiCityDayTypeTree
from skepi.tree.estimator import DayTypeTree
from skepi.tree.plot import DayTypeTreeDisplay

__all__ = ["DayTypeTree", "DayTypeTreeDisplay", "MultiCityDayTypeTree"]
