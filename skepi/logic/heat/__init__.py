"""Rules for heat days: metrics, thresholds, base models and their checks."""
