"""Simulated data whose truth is known."""

from skepi.simulate.day_types import make_cities, make_day_types

__all__ = ["make_cities", "make_day_types"]
