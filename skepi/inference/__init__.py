"""Intervals and tests that allow for serial correlation and for a search."""

from skepi.inference.describe import describe_groups
from skepi.inference.plot import ForestDisplay
from skepi.inference.response_plot import (
    ExposureResponseDisplay,
    LagContourDisplay,
    LagResponseDisplay,
)

__all__ = [
    "ExposureResponseDisplay",
    "ForestDisplay",
    "LagContourDisplay",
    "LagResponseDisplay",
    "describe_groups",
]
