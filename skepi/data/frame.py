"""Columns that have been read, before and after the incomplete rows leave."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Bools, Ints
from skepi.data.seasons import in_months
from skepi.data.table import Table
from skepi.data.variables import Variable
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
    """

    readings: dict[Variable, Any]
    rows: Ints
    n_given: int
    dropped: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, variables: Iterable[Variable], tables: Mapping[str, Table]) -> "ModelFrame":
        """Read every row, but for those outside the months that a date is limited to."""
        variables, n_rows = list(dict.fromkeys(variables)), tables["X"].n_rows
        dates = {v.name: v.read(tables[v.source]) for v in variables if v.role == "date"}
        readings = {
            v: dates[v.name]
            if v.role in ("date", "argument") and v.name in dates
            else v.read(tables[v.source])
            for v in variables
        }
        frame, outside = cls(readings, np.arange(n_rows), n_rows), np.zeros(n_rows, dtype=bool)
        for variable, values in readings.items():
            if variable.months:  # a missing date is a cause of its own
                outside |= ~in_months(values, variable.months) & ~np.isnat(values)
        if not outside.any():
            return frame
        return frame.take(~outside, {OUT_OF_SEASON: int(outside.sum())})

    def take(self, keep: Bools | Ints, dropped: Mapping[str, int] | None = None) -> "ModelFrame":
        readings = {variable: values[keep] for variable, values in self.readings.items()}
        causes = Counter(self.dropped)
        causes.update(dropped or {})
        return ModelFrame(readings, self.rows[keep], self.n_given, dict(causes))

    def copy(self) -> "ModelFrame":
        return replace(self, readings={v: values.copy() for v, values in self.readings.items()})

    def complete(self) -> "ModelFrame":
        """The rows on which every needed value is present."""
        keep = np.ones(len(self.rows), dtype=bool)
        dropped: Counter[str] = Counter()
        for variable, values in self.readings.items():
            if not variable.optional and (missing := _missing(values)).any():
                if n_lost := int((keep & missing).sum()):
                    dropped[f"missing {variable.label}"] += n_lost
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
        if n_lost == n_rows:
            raise TooFewDaysError(
                f"There are no usable rows ({causes}). Fill those columns or leave them out."
                if n_rows
                else NO_ROWS
            )
        if n_lost > n_rows / 5:
            warn(
                f"{n_lost} of {n_rows} rows are left out ({causes}). The rest may not be typical: "
                "consider filling those columns or doing without them."
            )
        return complete

    def in_place(self, values: Any, fill: Any = np.nan) -> Any:
        """Spread values over all the given rows, with ``fill`` on those left out."""
        spread = np.full((self.n_given, *values.shape[1:]), fill, dtype=values.dtype)
        spread[self.rows] = values
        return spread


def _missing(values: Any) -> Bools:
    return np.isnan(values) if values.dtype.kind == "f" else pd.isna(values)
