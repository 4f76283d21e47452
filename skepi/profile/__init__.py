"""Profile regression: clusters of days with like exposures, and each cluster's risk."""

from skepi.profile.estimator import ProfileRegressionDP
from skepi.profile.plot import ConfounderDisplay, MembershipDisplay, ProfileDisplay, TraceDisplay
from skepi.profile.priors import Priors

__all__ = [
    "ConfounderDisplay",
    "MembershipDisplay",
    "Priors",
    "ProfileDisplay",
    "ProfileRegressionDP",
    "TraceDisplay",
]
