"""Lags, moving averages and splines for daily series."""
