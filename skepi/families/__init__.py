"""The distributions of the outcome."""
