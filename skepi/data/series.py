"""Find the dates of a daily series in data whose date column has not been named."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd

from skepi._arrays import Dates, Ints
from skepi.data.dates import as_dates
from skepi.data.table import Table
from skepi.exceptions import SkepiError

_FEWEST_DAYS = 30
_LIKE_A_DATE = re.compile(r"(19|20)\d{6}(\.0)?$|(?=.*\d{4})\w+[-/., ]+\w+[-/., ]+\w+")


class DatedArray(np.ndarray):
    """An array whose rows keep their dates when they are selected, as a search's folds are.

    ``Adjustment.matrices`` gives these, so that a model fitted on them knows the days of a series.
    """

    dates: Dates | None = None

    @classmethod
    def of(cls, values: np.ndarray, dates: Dates | None) -> Self:
        array = values.view(cls)
        array.dates = dates
        return array

    def __getitem__(self, key: Any) -> Any:
        chosen, rows = super().__getitem__(key), key[0] if isinstance(key, tuple) and key else key
        if isinstance(chosen, DatedArray) and self.dates is not None and np.ndim(rows) < 2:
            dates = self.dates[rows]
            chosen.dates = dates if dates.shape == chosen.shape[:1] != () else None
        return chosen

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (np.asarray(self), self.dates)


def find_series_dates(tables: Mapping[str, Table], column: str | None = None) -> Dates | None:
    """The days of a series, if there are any: in ``column``, or else wherever they are."""
    for table in tables.values():
        if table.row_dates is not None:
            return table.row_dates
    for values in _candidates(tables) if column is None else [tables["X"].column(column)]:
        with suppress(SkepiError):
            dates = as_dates(values, "date")
            in_order = (dates[1:] > dates[:-1]).all()
            hourly = not in_order and len(pd.unique(values)) > 2 * len(pd.unique(dates))
            if not hourly and is_series(dates, tables["X"]):
                return dates
    return None


def is_series(dates: Dates, table: Table) -> bool:
    """Whether rows are days, of one place or several, rather than people who have dates.

    People share dates by chance, so their number varies from date to date as a Poisson count does.
    A series has one row a date for each place.
    """
    known = ~np.isnat(dates)
    days, slots, n_rows = np.unique(
        dates[known].view(np.int64), return_inverse=True, return_counts=True
    )
    if len(days) < _FEWEST_DAYS or known.mean() < 0.9:
        return False
    gaps = np.diff(days)
    repeats = len(slots) - len(days)
    # Ties that chance would give. A series may have a few too, from rows entered twice.
    by_chance = len(days) / np.median(gaps) / 3
    if repeats <= by_chance / 5:
        return bool(by_chance >= 3 or np.ptp(gaps) <= 3)
    columns = [table.column(name)[known] for name in table.names if table.names.count(name) == 1]
    if any(_tells_places_apart(values, slots, repeats) for values in columns):
        return True
    return is_steady(n_rows) and any(_persists(values, slots) for values in columns)


def is_steady(n_rows: Ints) -> bool:
    """Whether the rows of successive dates vary in number by under half of what chance gives."""
    return len(n_rows) >= _FEWEST_DAYS and bool(np.mean(np.diff(n_rows) ** 2) < n_rows.mean() - 1)


def _candidates(tables: Mapping[str, Table]) -> Iterator[Any]:
    table = tables["X"]
    for name in table.names if table.named else ():
        if table.names.count(name) == 1 and _may_be_dates(values := table.column(name)):
            yield values
    index = next((other.index for other in tables.values() if other.index is not None), None)
    if index is not None and not isinstance(index, pd.RangeIndex):
        for level in range(index.nlevels):
            if _may_be_dates(values := index.get_level_values(level).array):
                yield values


def _may_be_dates(values: Any) -> bool:
    """A glance at three rows, since reading a column as dates is slow."""
    if values.dtype.kind in "Mb" or not len(values):
        return bool(values.dtype.kind == "M")
    if isinstance(values[0], np.number) and values[0] < 1e7:
        return False
    return any(_LIKE_A_DATE.match(str(values[row])) for row in (0, len(values) // 2, -1))


def _tells_places_apart(values: Any, slots: Ints, repeats: int) -> bool:
    """Whether each of a column's labels has a long run of dates, with none twice."""
    codes, labels = pd.factorize(values, use_na_sentinel=False)
    if len(labels) * _FEWEST_DAYS > len(values) or repeats < 10 * len(labels):
        return False
    twice = len(slots) - len(pd.unique(slots * len(labels) + codes))
    return twice <= repeats / len(labels) / 20


def _persists(values: Any, slots: Ints) -> bool:
    """Whether a column's daily mean is like the day before's, as weather is.

    A correlation of almost 1 is that of a counter.
    """
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiu":
        return False
    means = pd.Series(values, dtype=float).groupby(slots).mean().dropna()
    if len(means) < _FEWEST_DAYS or means[1:].std() * means[:-1].std() == 0:
        return False
    return bool(4 / np.sqrt(len(means)) < means.autocorr() < 0.999)
