"""Profile regression: clusters of days with like exposures, and each cluster's risk."""

from skepi.profile.estimator import ProfileRegressionDP
from skepi.profile.priors import Priors

__all__ = ["Priors", "ProfileRegressionDP"]
