"""Counts, with a log link."""

from functools import cached_property

import numpy as np
from scipy.special import xlogy

from skepi._arrays import TINY, Bools, Floats, Ints
from skepi.data.frame import ModelFrame
from skepi.data.study import Study
from skepi.data.variables import OUTCOME
from skepi.exceptions import SkepiError, TooFewDaysError
from skepi.families.family import Family, FittedValues


class Poisson(Family):
    """Each stratum's total is shared among its rows: the conditional Poisson likelihood.

    A stratum without events gets means of zero, so its rows weigh nothing in any sum.
    """

    measure, rows, size, events = "rate_ratio", "days", "days", "events"

    def at(self, predictor: Floats | float) -> FittedValues:
        shares, log_shares = self.strata.shares(predictor + self._log_time_at_risk)
        weights = shares * self._row_totals
        log_likelihood = float(self._weighted_y @ log_shares)
        return FittedValues(
            weights / self.sample_weight, self._weighted_y - weights, weights, log_likelihood
        )

    def deviances(self, fitted: FittedValues) -> Floats:
        """Each row's part of the deviance."""
        return 2 * (xlogy(self._weighted_y, self.y / (fitted.means + TINY)) - fitted.scores)

    def deviance(self, fitted: FittedValues) -> float:
        return max(float(self.deviances(fitted).sum()), 0.0)

    def predict(self, trained: Floats, predictor: Floats, strata: Ints) -> Floats:
        log_sums = np.full(self.strata.count, -np.inf)
        np.logaddexp.at(log_sums, self.strata.codes, trained + np.log(self.sample_weight))
        with np.errstate(divide="ignore"):  # a stratum without events expects none
            return np.exp(predictor + (np.log(self.totals) - log_sums)[strata])

    def check(self, study: Study) -> None:
        refuse_negative_counts(study.frame)
        if not self.y.any():
            raise TooFewDaysError(
                f"The counts in y are all zero on the {len(self.y)} usable row(s)."
            )

    @cached_property
    def totals(self) -> Floats:
        return self.strata.totals(self._weighted_y)

    @property
    def informative(self) -> Bools:
        return self.totals > 0

    @property
    def on_boundary(self) -> Bools:
        return self.y == 0

    @cached_property
    def _weighted_y(self) -> Floats:
        return self.sample_weight * self.y

    @cached_property
    def _row_totals(self) -> Floats:
        return self.totals[self.strata.codes]

    @cached_property
    def _log_time_at_risk(self) -> Floats:
        """A row of twice the weight counts as twice the time at risk."""
        return self.offset + np.log(self.sample_weight)


def refuse_negative_counts(frame: ModelFrame) -> None:
    if (negative := frame.readings[OUTCOME] < 0).any():
        raise SkepiError(
            f"y has {negative.sum()} negative count(s), first at row {frame.rows[negative][0]}. "
            "If they mean missing, set them to NaN. If y is a measurement, use family='normal' "
            "or AdjustedLinearRegressor."
        )


def refuse_yes_or_no(study: Study) -> None:
    """Only 0 and 1 are counts if they are of days, of time at risk, or one to a stratum."""
    y = study.y
    if study.dates is not None or study.offset is not None or not np.isin(y, (0, 1)).all():
        return
    one_each = study.strata is not None and np.bincount(study.strata.codes, y).max() <= 1
    if np.ptp(y) and not one_each:
        raise SkepiError(
            "y holds only 0 and 1, so it looks like yes or no rather than a count. Use "
            "family='binomial' or AdjustedLogisticRegressor. If it is a series of rare events, "
            "name its dates with date=."
        )
