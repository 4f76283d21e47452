"""Intervals and tests that allow for serial correlation and for a search."""
