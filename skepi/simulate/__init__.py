"""Simulated data whose truth is known."""

from skepi.simulate.day_types import make_cities, make_day_types
from skepi.simulate.heat import make_heat_days
from skepi.simulate.profiles import make_profiles
from skepi.simulate.severity import make_denver_cases, make_severity
from skepi.simulate.susceptibility import make_susceptibility

__all__ = [
    "make_cities",
    "make_day_types",
    "make_denver_cases",
    "make_heat_days",
    "make_profiles",
    "make_severity",
    "make_susceptibility",
]
