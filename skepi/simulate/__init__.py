"""Simulated data whose truth is known, and studies of how estimators do on it."""

from skepi.simulate.checkpoint import read_study
from skepi.simulate.day_types import make_cities, make_day_types
from skepi.simulate.heat import make_heat_days
from skepi.simulate.performance import summarize_study
from skepi.simulate.profiles import make_profiles
from skepi.simulate.severity import make_denver_cases, make_severity
from skepi.simulate.study import run_study
from skepi.simulate.susceptibility import make_susceptibility

__all__ = [
    "make_cities",
    "make_day_types",
    "make_denver_cases",
    "make_heat_days",
    "make_profiles",
    "make_severity",
    "make_susceptibility",
    "read_study",
    "run_study",
    "summarize_study",
]
