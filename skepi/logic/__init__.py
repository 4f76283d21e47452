"""Logic regression: Boolean rules that explain an outcome, such as a harmful heat day."""

from skepi.logic.heat.estimator import LogicHeatRegressor
from skepi.logic.plot import (
    HeatCalendarDisplay,
    LagTableDisplay,
    LogicTreeDisplay,
    ScoreBySizeDisplay,
)
from skepi.logic.regressor import LogicRegressor
from skepi.logic.rule import Rule

__all__ = [
    "HeatCalendarDisplay",
    "LagTableDisplay",
    "LogicHeatRegressor",
    "LogicRegressor",
    "LogicTreeDisplay",
    "Rule",
    "ScoreBySizeDisplay",
]
