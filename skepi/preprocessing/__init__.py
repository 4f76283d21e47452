"""Lags, moving averages and splines for daily series."""

from skepi.preprocessing.lags import Lags, MovingAverage
from skepi.preprocessing.spline import NaturalSpline

__all__ = ["Lags", "MovingAverage", "NaturalSpline"]
