"""A column together with its earlier days, which are looked up before any row is dropped."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from skepi._arrays import Bools, Dates, Floats, Ints
from skepi.data.series import find_series_dates
from skepi.data.table import Table
from skepi.exceptions import SkepiError, check_memory, listed


class History(NamedTuple):
    """How many earlier days a term reads, and the columns that say which those are."""

    lag: int
    date: str | None = None
    by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Lagged:
    """Each row's value and the ``lag`` before it. Rows are selected from it as from an array.

    Attributes
    ----------
    calendar : ndarray
        Every series in turn, a day to a slot, with NaN for absent days and between series.
    slots : ndarray
        Each row's slot, so that its value ``k`` days earlier is ``calendar[slot - k]``.
    series : ndarray
        For each slot, a code for its series; -1 for a day that is not modelled.
    events : ndarray
        For each slot, the outcome of that day; NaN if it is unknown.
    """

    calendar: Floats
    slots: Ints
    lag: int
    series: Ints
    events: Floats
    linked: bool = True  # whether a row's next slots are the days after it

    dtype = np.dtype(object)

    @classmethod
    def read(cls, table: Table, name: str, history: History) -> Self:
        """From the columns that ``Lags`` adds if X has them all, and otherwise by date."""
        lag = history.lag
        check_memory(table.n_rows, 8 * (lag + 1), f"The lags of {name!r}", "Use a shorter lag.")
        series = _series_codes(table, history.by)
        if has_lag_columns(table, name, lag):
            first = name if table.has(name) else f"{name}_lag0"
            windows = table.matrix([first, *(f"{name}_lag{k}" for k in range(1, lag + 1))])
            own = cls.of_windows(windows)
            return replace(own, series=np.repeat(series.clip(0), lag + 1))
        values, dates = table.numbers(name), _dates(table, name, history.date)
        rows = np.flatnonzero(~np.isnat(dates) & (series >= 0))
        rows = rows[np.lexsort((dates[rows].view(np.int64), series[rows]))]
        # A longer gap, like the step to another series, needs only enough slots to part its sides.
        steps = np.minimum(np.diff(dates[rows].view(np.int64)), lag + 1)
        steps[np.diff(series[rows]) > 0] = lag + 1
        slots = np.full(len(values), lag)  # an empty one, for rows with no date or series
        slots[rows] = 2 * lag + 1 + np.cumsum(np.append(0, steps))[: len(rows)]
        calendar = np.full(slots.max(initial=lag) + lag + 1, np.nan)
        codes = np.full(len(calendar), -1)
        codes[slots[rows]], known = series[rows], rows[~np.isnan(values[rows])]
        calendar[slots[known]] = values[known]
        if len(rivals := known[calendar[slots[known]] != values[known]]):
            raise _rival_values(name, dates[rivals[0]], history.by)
        return cls(calendar, slots, lag, codes, calendar * np.nan)

    @classmethod
    def of_windows(cls, windows: Floats) -> Self:
        """From a row of values for each row, lag 0 first."""
        calendar, width = windows[:, ::-1].ravel(), windows.shape[1]
        slots, series = np.arange(width - 1, len(calendar), width), np.zeros(len(calendar), np.intp)
        return cls(calendar, slots, width - 1, series, calendar * np.nan, linked=False)

    def modelled(self, y: Floats | None) -> Self:
        """Note that these rows are the days modelled, with this outcome, complete or not."""
        series, events = np.full_like(self.series, -1), self.events
        series[self.slots] = self.series[self.slots]
        if y is not None:
            slots, known = self.slots, ~np.isnan(y)
            sums = np.bincount(slots[known], y[known], len(series))
            events = np.where(np.bincount(slots[known], minlength=len(series)), sums, np.nan)
        return replace(self, series=series, events=events)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return replace(self, slots=self.slots[rows])

    def __len__(self) -> int:
        return len(self.slots)

    def copy(self) -> Self:
        """Its arrays are its own already."""
        return self

    @property
    def current(self) -> Floats:
        return self.calendar[self.slots]

    @property
    def incomplete(self) -> Bools:
        gaps = np.append(0, np.cumsum(np.isnan(self.calendar)))
        return gaps[self.slots + 1] > gaps[self.slots - self.lag]

    def windows(self, by_slot: Floats) -> Floats:
        """From a row for each slot, each row's values at lags from 0, along a last axis."""
        return sliding_window_view(by_slot, self.lag + 1, axis=0)[self.slots - self.lag][..., ::-1]

    def steady(self) -> Self:
        """As if each row's value had held on all its earlier days."""
        return self.of_windows(np.repeat(self.current[:, None], self.lag + 1, axis=1))

    def days(self) -> tuple[Floats, Floats, Floats]:
        """For all modelled days of these rows' series: the value, the events, and the mean events
        of that day and the ``lag`` after it, which is NaN if the series ends sooner."""
        present = np.flatnonzero(np.bincount(self.series[self.slots] + 1)[1:])
        days = np.flatnonzero(np.isin(self.series, present) & ~np.isnan(self.calendar))
        ahead = events = self.events[days]
        if self.linked:
            known = ~np.isnan(self.events)
            running = np.cumsum([self.series >= 0, known, np.where(known, self.events, 0)], axis=1)
            n_days, n_known, sums = running[:, days + self.lag] - running[:, days - 1]
            ahead = sums / np.where((n_days > self.lag) & (n_known > 0), n_known, np.nan)
        return self.calendar[days], events, ahead


def has_lag_columns(table: Table, name: str, lag: int) -> bool:
    return all(table.has(f"{name}_lag{k}") for k in range(1, lag + 1))


def _series_codes(table: Table, by: tuple[str, ...]) -> Ints:
    """-1 where a label is missing."""
    codes, known = np.zeros(table.n_rows, dtype=np.intp), np.ones(table.n_rows, dtype=bool)
    for labels in map(table.labels, by):
        codes = pd.factorize(codes * (len(labels.categories) + 1) + labels.codes + 1)[0]
        known &= labels.codes >= 0
    return np.where(known, codes, -1)


def _dates(table: Table, name: str, date: str | None) -> Dates:
    if date is not None or table.has("date"):
        return table.dates(date or "date")
    if (found := find_series_dates({"X": table})) is None:
        raise SkepiError(
            f"The earlier days of {name!r} are looked up by date, and X has no dates. Name them, "
            f"as in distributed_lag({name}, 21, date=day), or add the columns of Lags to X."
        )
    return found


def _rival_values(name: str, date: np.datetime64, by: tuple[str, ...]) -> SkepiError:
    within = f" for one {listed(by)}" if by else ""
    return SkepiError(
        f"{name!r} has several values on {date}{within}, as if cities were stacked, so its earlier "
        "days cannot be looked up. Name the column that tells places apart with by=, as in "
        f"Adjustment.case_crossover(by='city') or distributed_lag({name}, 21, by=city). Or fit "
        "each place apart with skepi.pooling.TwoStage."
    )
