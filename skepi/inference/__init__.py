"""Intervals and tests that allow for serial correlation and for a search."""

from skepi.inference.describe import describe_groups
from skepi.inference.plot import ForestDisplay

__all__ = ["ForestDisplay", "describe_groups"]
