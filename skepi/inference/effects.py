"""Estimates with their intervals and p-values."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skepi._arrays import TINY, Floats
from skepi._parameters import error_rate
from skepi.inference.intervals import interval_table
from skepi.inference.selection import SearchCorrection, critical_value, log_p_value
from skepi.inference.tails import Tail, normal_to_student, student_to_normal, widened


@dataclass(frozen=True)
class Effects:
    """Estimates on the scale of the linear predictor. One that is not finite has no error.

    ``df`` are the degrees of freedom of ``se``. ``tails`` gives, for the effect at a position, what
    a search must allow for besides. ``other`` is a second standard error with its degrees of
    freedom, which is used wherever it gives the wider interval.
    """

    measure: str
    estimate: Floats
    naive_se: Floats
    se: Floats
    naive_df: float = np.inf
    df: Floats | float = np.inf
    tails: Callable[[int], list[Tail]] | None = None
    other: tuple[Floats, Floats] | None = None

    def widened(self, factors: Floats) -> "Effects":
        other = self.other and (self.other[0] * factors, self.other[1])
        return replace(self, se=self.se * factors, other=other)

    def table(
        self, confidence_level: float, search: SearchCorrection | None = None
    ) -> pd.DataFrame:
        """The figures to report, and then the conventional ones as ``naive_`` columns."""
        naive = replace(self, se=self.naive_se, df=self.naive_df, other=None)
        columns: dict[str, Floats] = {}
        for prefix, effects, correction in ("", self, search), ("naive_", naive, None):
            limits = effects.limits(confidence_level, correction)
            p_values = effects.p_values(correction)
            columns |= interval_table(self.measure, self.estimate, limits, p_values, prefix)
        return pd.DataFrame(columns)

    def limits(self, confidence_level: float, search: SearchCorrection | None = None) -> Floats:
        """The lower and the upper limits, shaped (2, effects)."""
        alpha, ones = error_rate(confidence_level), np.ones(len(self.se))
        z = ones * (search.critical_values(alpha) if search else critical_value(np.log(alpha)))
        deviations = np.outer([1, -1], normal_to_student(z, ones * self.df) * self._errors(search))
        if self.other is not None:
            reach = normal_to_student(z, self.other[1]) * self.other[0]
            deviations = np.outer([1, -1], np.maximum(deviations[0], reach))
        for j, tail in self._tails(search):
            deviations[:, j] = [widened(side, z[j], tail) for side in deviations[:, j]]
        return self.estimate - deviations

    def p_values(self, search: SearchCorrection | None = None) -> Floats:
        se = self._errors(search)
        t = np.divide(self.estimate, se, out=np.zeros(len(se)), where=se != 0)
        z = student_to_normal(t, np.ones(len(t)) * self.df)
        if self.other is not None:
            z = np.minimum(
                z, student_to_normal(self.estimate / (self.other[0] + TINY), self.other[1])
            )
        for j, tail in self._tails(search):
            z[j] = min(z[j], tail(self.estimate[j]))
        return search.p_values(z) if search else np.exp(log_p_value(z))

    def _errors(self, search: SearchCorrection | None) -> Floats:
        """A search would find the groups whose sandwich happens to be small."""
        return np.maximum(self.se, self.naive_se) if search and self.tails else self.se

    def _tails(self, search: SearchCorrection | None) -> list[tuple[int, Tail]]:
        if search is None or self.tails is None:
            return []
        return [(j, tail) for j in np.flatnonzero(self.se > 0).tolist() for tail in self.tails(j)]
