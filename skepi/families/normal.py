"""Measurements, by least squares."""

from functools import cached_property

import numpy as np

from skepi._arrays import Floats, Ints
from skepi.data.study import Study
from skepi.families.family import Family, FittedValues


class Normal(Family):
    """The deviance is the residual sum of squares, and the dispersion is the residual variance."""

    measure, log_weight_slope = "difference", 0.0

    def at(self, predictor: Floats | float) -> FittedValues:
        residuals = self._centred(self._within - predictor)
        scores = self.sample_weight * residuals
        log_likelihood = -float(scores @ residuals) / 2
        return FittedValues(self.y - residuals, scores, self.sample_weight, log_likelihood)

    def deviance(self, fitted: FittedValues) -> float:
        return -2 * fitted.log_likelihood

    def predict(self, trained: Floats, predictor: Floats, strata: Ints) -> Floats:
        sums = self.strata.totals(self.sample_weight * (self.y - trained))
        return predictor + (sums * self.strata.inverse_totals(self.sample_weight))[strata]

    def check(self, study: Study) -> None:
        """Any number is a measurement."""

    @cached_property
    def predictor_scale(self) -> float:
        return float(np.abs(self._within).max(initial=0))

    @cached_property
    def _within(self) -> Floats:
        """Taking the means out first keeps the digits of an outcome that lies far from zero."""
        return self._centred(self.y - self.offset)

    def _centred(self, values: Floats) -> Floats:
        return self.strata.centre(values[:, None], self.sample_weight)[:, 0]
