"""Lags, moving averages, splines and heat metrics for daily series."""

from skepi.preprocessing.counts import daily_counts
from skepi.preprocessing.lags import Lags, MovingAverage
from skepi.preprocessing.scores import ModifiedZScore
from skepi.preprocessing.spline import NaturalSpline
from skepi.preprocessing.weather import apparent_temperature, daily_metrics

__all__ = [
    "Lags",
    "ModifiedZScore",
    "MovingAverage",
    "NaturalSpline",
    "apparent_temperature",
    "daily_counts",
    "daily_metrics",
]
