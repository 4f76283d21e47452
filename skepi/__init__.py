"""scikit-learn estimators for environmental epidemiology."""

from skepi.adjustment import Adjustment
from skepi.bicluster import DoubleKMeans
from skepi.exceptions import SkepiError
from skepi.logic import LogicHeatRegressor
from skepi.multinomial import StickBreakingMultinomial
from skepi.profile import ProfileRegressionDP
from skepi.tree import DayTypeTree

__version__ = "0.1.0"
__all__ = [
    "Adjustment",
    "DayTypeTree",
    "DoubleKMeans",
    "LogicHeatRegressor",
    "ProfileRegressionDP",
    "SkepiError",
    "StickBreakingMultinomial",
    "__version__",
]
