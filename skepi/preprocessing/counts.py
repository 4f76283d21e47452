"""From a row for each case to a complete daily series."""

from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Bools, Ints
from skepi.data.table import Table
from skepi.exceptions import SkepiError, check_memory, listed, warn

_SHORTEST_BREAK = 28  # days
_NEAREST = 10  # cases on each side of a break, which show the rate there


def daily_counts(cases: Any, *, date: str = "date", by: Any = None) -> pd.DataFrame:
    """Count the cases on every day from the first to the last, days without any included.

    ``groupby(date).size()`` leaves those days out, which pulls every rate ratio towards 1.

    Parameters
    ----------
    cases : DataFrame
        A row for each case, in any order.
    date : str
        The column of dates or times.
    by : str or list of str, optional
        The columns that tell series apart, such as city and age group.

    Returns
    -------
    pandas.DataFrame
        The ``by`` columns, the date and ``count``. Every series covers the same days. Where cases
        stop abruptly for four weeks or more, as between the summers of a summer file, they were
        probably not recorded: the count there is NaN, with a warning.

    Examples
    --------
    >>> cases = pd.DataFrame({"date": ["2024-07-03", "2024-07-01", "2024-07-03"]})
    >>> daily_counts(cases)
            date  count
    0 2024-07-01      1
    1 2024-07-02      0
    2 2024-07-03      2
    """
    table = Table(cases, "cases")
    names = [] if by is None else table.select(by)
    if clash := {date, "count"}.intersection(names):
        raise SkepiError(f"by cannot hold {listed(clash)}, a column of the result. Rename it.")
    if not table.n_rows:
        raise SkepiError("cases has no rows. Check the filter that selected them.")
    dates, keys = table.dates(date), pd.DataFrame({name: table.labels(name) for name in names})
    for name, missing in {date: np.isnat(dates), **dict(keys.isna())}.items():
        if missing.any():
            raise SkepiError(
                f"{name!r} is missing for {missing.sum()} case(s), first at row "
                f"{np.argmax(missing)}, so they belong to no day's count. Fill it, or drop them."
            )

    series = np.zeros(len(dates), dtype=np.intp)
    if names:
        series = keys.groupby(names, observed=True).ngroup().to_numpy()
    examples = np.unique(series, return_index=True)[1]
    days = np.arange(dates.min(), dates.max() + 1)
    what = f"The days from {days[0]} to {days[-1]}"
    check_memory(len(days) * len(examples), 4 + len(names), what, "Check the dates, and by=.")
    cells = series * len(days) + (dates - days[0]).astype(np.int64)
    counts = np.bincount(cells, minlength=len(examples) * len(days))

    rows = examples.repeat(len(days))
    result = pd.DataFrame({name: np.asarray(keys[name])[rows] for name in names})
    result[date], result["count"] = np.tile(days, len(examples)), counts
    unrecorded = np.concatenate([*map(_breaks, counts.reshape(len(examples), -1))])
    if unrecorded.any():
        first = result[unrecorded].iloc[0]
        where = "".join(f" for {name} {str(first[name])!r}" for name in names)
        warn(
            f"The cases stop abruptly for weeks on end, first from {first[date]:%Y-%m-%d}{where}. "
            f"They were probably not recorded, so {unrecorded.sum()} counts are NaN. If there "
            "truly were none, use fillna(0)."
        )
        result["count"] = result["count"].mask(unrecorded)
    return result


def _breaks(counts: Ints) -> Bools:
    """The runs of empty days that are far too long for the rate of cases on both sides."""
    days, unrecorded = np.repeat(np.arange(len(counts)), counts), np.zeros(len(counts), dtype=bool)
    edges = np.concatenate([[-1], days, [len(counts)]])
    for k in np.flatnonzero(np.diff(edges) > _SHORTEST_BREAK):
        sides = [side for side in (days[:k][-_NEAREST:], days[k:][:_NEAREST]) if len(side)]
        run = slice(edges[k] + 1, edges[k + 1])
        unrecorded[run] = all(
            len(side) == _NEAREST and run.stop - run.start > 5 * (np.ptp(side) + 1)
            for side in sides
        )
    return unrecorded
