"""Intervals and tests that allow for serial correlation and for a search."""

from skepi.inference.describe import describe_groups

__all__ = ["describe_groups"]
