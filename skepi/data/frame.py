"""Columns that have been read, before and after the incomplete rows leave."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Bools, Floats, Ints
from skepi.data.lagged import History, Lagged
from skepi.data.seasons import in_months
from skepi.data.table import Table
from skepi.data.variables import OUTCOME, Variable
from skepi.exceptions import TooFewDaysError, warn

OUT_OF_SEASON = "outside the months modelled"
NO_ROWS = "There are no usable rows: X is empty."


@dataclass(frozen=True)
class ModelFrame:
    """The values of some variables on some rows, like R's model frame.

    Attributes
    ----------
    rows : ndarray
        The rows' positions in the user's data, which has ``n_given`` of them.
    dropped : dict
        Rows left out, by cause. Each is counted once, under its first cause.
    before_lags : ModelFrame or None
        Of ``usable`` rows: these and the rows that lack only an earlier day.
    """

    readings: dict[Variable, Any]
    rows: Ints
    n_given: int
    dropped: dict[str, int] = field(default_factory=dict)
    before_lags: "ModelFrame | None" = None

    @classmethod
    def read(
        cls,
        variables: Iterable[Variable],
        tables: Mapping[str, Table],
        date: str | None = None,
        by: str | None = None,
    ) -> "ModelFrame":
        """Read every row, but for those outside the months that a date is limited to.

        Earlier days are looked up by ``date`` and within ``by``, unless their term says otherwise.
        """
        variables, n_rows = list(dict.fromkeys(variables)), tables["X"].n_rows
        dates = {v.name: v.read(tables[v.source]) for v in variables if v.role == "date"}
        readings: dict[Variable, Any] = {}
        for v in variables:
            if own := v.history:
                series = tuple(dict.fromkeys([*own.by, *filter(None, [by])]))
                history = History(own.lag, own.date or date or next(iter(dates), None), series)
                readings[v] = Lagged.read(tables["X"], v.name, history)
            elif v.role in ("date", "argument") and v.name in dates:
                readings[v] = dates[v.name]
            else:
                readings[v] = v.read(tables[v.source])
        frame, outside = cls(readings, np.arange(n_rows), n_rows), np.zeros(n_rows, dtype=bool)
        for variable, values in readings.items():
            if variable.months:  # a missing date is a cause of its own
                outside |= ~in_months(values, variable.months) & ~np.isnat(values)
        if outside.any():
            frame = frame.take(~outside, {OUT_OF_SEASON: int(outside.sum())})
        y = frame.events
        frame.readings.update({v: x.modelled(y) for v, x in frame.readings.items() if v.history})
        return frame

    @property
    def events(self) -> Floats | None:
        """The outcome, if it was read, times any sampling weights, scaled to a mean of 1."""
        y = self.readings.get(OUTCOME)
        weights = next((w for v, w in self.readings.items() if v.source == "sample_weight"), None)
        if y is None or weights is None or not (weights > 0).any():
            return y
        return y * weights / weights[weights > 0].mean()

    def take(self, keep: Bools | Ints, dropped: Mapping[str, int] | None = None) -> "ModelFrame":
        readings = {variable: values[keep] for variable, values in self.readings.items()}
        causes = Counter(self.dropped)
        causes.update(dropped or {})
        return ModelFrame(readings, self.rows[keep], self.n_given, dict(causes))

    def copy(self) -> "ModelFrame":
        return replace(self, readings={v: values.copy() for v, values in self.readings.items()})

    def complete(self, *, lags: bool = True) -> "ModelFrame":
        """The rows on which every needed value is present; with ``lags``, on earlier days too."""
        keep = np.ones(len(self.rows), dtype=bool)
        dropped: Counter[str] = Counter()
        needed = {v: values for v, values in self.readings.items() if not v.optional}
        causes = [(f"missing {v.label}", _missing(values)) for v, values in needed.items()]
        causes += [(_earlier(v), x.incomplete) for v, x in needed.items() if lags and v.history]
        for cause, missing in causes:
            if n_lost := int(np.count_nonzero(keep & missing)):
                dropped[cause] += n_lost
                keep &= ~missing
        return self.take(keep, dropped) if dropped else self

    def usable(self) -> "ModelFrame":
        """The complete rows, with an error if there are none and a warning if many are lost."""
        complete = self.complete()
        n_rows, n_lost = len(self.rows), len(self.rows) - len(complete.rows)
        causes = ", ".join(f"{k}: {n}" for k, n in complete.dropped.items() if k != OUT_OF_SEASON)
        if not n_rows and OUT_OF_SEASON in self.dropped:
            months = [v.months for v in self.readings if v.months][-1]
            raise TooFewDaysError(
                f"There are no usable rows: all are {OUT_OF_SEASON}, {months}. Give days in those "
                "months, or change months=."
            )
        advice = self._advice_on_lags(complete)
        if n_lost == n_rows:
            raise TooFewDaysError(
                f"There are no usable rows ({causes}). Fill those columns or leave them out."
                if n_rows
                else NO_ROWS
            )
        if n_lost > n_rows / 5:
            warn(
                f"{n_lost} of {n_rows} rows are left out ({causes}). The rest may not be typical: "
                "consider filling those columns or doing without them." + advice
            )
        if any(variable.history for variable in self.readings):
            return replace(complete, before_lags=self.complete(lags=False))
        return complete

    def _advice_on_lags(self, complete: "ModelFrame") -> str:
        """Nothing, if the lags cost few rows. Data that they leave almost none of is refused."""
        for variable in self.readings:
            n_lost = complete.dropped.get(_earlier(variable), 0)
            if variable.history and n_lost > len(complete.rows) / 4:
                name, lag = variable.name, variable.history.lag
                advice = (
                    f" {name!r} is too sparse for a lag of {lag} days: {n_lost} of "
                    f"{n_lost + len(complete.rows)} rows lack one of their earlier days. Keep "
                    "every day in X, with NaN for y where it is not to be modelled, or add the "
                    "columns of Lags first. Or use a shorter lag, as with "
                    "case_crossover(temperature_lag=0)."
                )
                if n_lost > 4 * len(complete.rows):
                    raise TooFewDaysError(advice.strip())
                return advice
        return ""

    def in_place(self, values: Any, fill: Any = np.nan) -> Any:
        """Spread values over all the given rows, with ``fill`` on those left out."""
        spread = np.full((self.n_given, *values.shape[1:]), fill, dtype=values.dtype)
        spread[self.rows] = values
        return spread


def _earlier(variable: Variable) -> str:
    return f"missing an earlier day's {variable.label}"


def _missing(values: Any) -> Bools:
    values = values.current if isinstance(values, Lagged) else values
    return np.isnan(values) if values.dtype.kind == "f" else pd.isna(values)
