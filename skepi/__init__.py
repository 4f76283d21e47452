"""scikit-learn estimators for environmental epidemiology."""

from skepi._version import __version__
from skepi.bicluster import DoubleKMeans
from skepi.exceptions import SkepiError
from skepi.formula import Adjustment
from skepi.logic import LogicHeatRegressor
from skepi.multinomial import StickBreakingMultinomial
from skepi.profile import ProfileRegressionDP
from skepi.tree import DayTypeTree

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
