"""Confounders, strata and offsets, and the step that turns any input into clean arrays."""

from skepi.formula.adjustment import Adjustment

__all__ = ["Adjustment"]
