"""Regression of classes of severity, when outcomes may be only partly known."""

from skepi.multinomial.estimator import StickBreakingMultinomial
from skepi.multinomial.labels import labels_from_flags, labels_from_matrix
from skepi.multinomial.plot import CoefficientDisplay, OddsRatioDisplay
from skepi.multinomial.refits import cross_val_proba

__all__ = [
    "CoefficientDisplay",
    "OddsRatioDisplay",
    "StickBreakingMultinomial",
    "cross_val_proba",
    "labels_from_flags",
    "labels_from_matrix",
]
