"""Descriptive tables for groups of days."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Dates, Floats, Ints
from skepi.data.columns import as_covariate
from skepi.data.inputs import one_column, tables_of
from skepi.data.table import Table
from skepi.exceptions import SkepiError

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_QUANTILES = {"min": 0.0, "25%": 0.25, "median": 0.5, "75%": 0.75, "max": 1.0}
_LIKE_A_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{2,4}\b")


def describe_groups(
    frame: Any, groups: Any, *, columns: Any = None, date: str | int | None = None
) -> pd.DataFrame:
    """Describe each group of days: its size, its conditions and the months it falls in.

    Parameters
    ----------
    frame : DataFrame or array of shape (n_rows, n_columns)
        The days, in pandas, polars or NumPy.
    groups : array-like of shape (n_rows,), or str
        A label for each row, such as a tree's leaves, heat days or clusters; or the name of the
        column that holds them. Rows whose label is missing form a last group, ``"no group"``.
    columns : list of str or int, or callable, optional
        The columns to describe. By default all, except one that ``groups`` names.
    date : str or int, optional
        A column to describe as dates. Dates and text that spells them are recognised without it;
        yyyymmdd numbers and categoricals are not.

    Returns
    -------
    DataFrame
        A column per group, and rows indexed by ``variable`` and ``statistic``:

        - ``"days"`` has ``count`` and ``share``, the group's part of all rows.
        - A numeric column has ``mean``, ``sd``, ``min``, ``25%``, ``median``, ``75%`` and
          ``max``. True counts as 1, so the mean of a flag is its share.
        - A categorical or text column has ``share <label>``, among the rows that have a label.
        - A date column has the number of days in each month, ``Jan`` to ``Dec``.

        Every column also has ``missing``, the number of the group's rows without a value.

    Examples
    --------
    >>> from skepi.simulate import make_day_types
    >>> days = make_day_types(random_state=0).frame
    >>> table = describe_groups(days, days.temperature > 28, columns=["date", "o3"])
    >>> table.loc[[("days", "count"), ("date", "Jul"), ("o3", "median")]].round()
    ... # doctest: +NORMALIZE_WHITESPACE
    group                False  True
    variable statistic
    days     count      2803.0  119.0
    date     Jul         187.0   61.0
    o3       median       27.0   44.0
    """
    table = Table(frame, "frame")
    grouped_by = groups if isinstance(groups, str) else None
    labels, members = _members(_labels(table, groups))
    if columns is None:
        names = [name for name in table.names if name != grouped_by]
    else:
        names = table.select(columns)
    if date is not None:
        date = one_column(table, date, "date")
        names = names if date in names else [*names, date]

    sizes = np.array([len(rows) for rows in members])
    lines = {("days", "count"): list(sizes), ("days", "share"): list(sizes / table.n_rows)}
    for name in names:
        values = table.dates(name) if name == date else _read(table, name)
        for rows in members:
            for statistic, value in _statistics(values[rows]).items():
                lines.setdefault((name, statistic), []).append(value)
    index = pd.MultiIndex.from_tuples(lines, names=["variable", "statistic"])
    return pd.DataFrame(list(lines.values()), index, pd.Index(labels, name="group"), dtype=float)


def _labels(table: Table, groups: Any) -> pd.Categorical:
    if table.n_rows == 0:
        raise SkepiError("frame has no rows, so there is nothing to describe.")
    if isinstance(groups, str):
        return table.labels(groups)
    if not np.iterable(groups):
        raise SkepiError(f"groups must hold a label per row or name a column, not {groups!r}.")
    given = tables_of(table, groups=groups)["groups"]
    if len(given.names) != 1:
        raise SkepiError(
            f"groups must be one column of labels, but it has {len(given.names)}. "
            "Join them into one label per row."
        )
    return given.labels(given.names[0])


def _members(groups: pd.Categorical) -> tuple[list[Any], list[Ints]]:
    """Each group's label and rows."""
    labels = groups.categories.tolist()
    members: list[Ints] = [np.flatnonzero(groups.codes == code) for code in range(len(labels))]
    if groups.isna().any():
        spare = "no group"
        while spare in labels:
            spare = f"({spare})"
        return [*labels, spare], [*members, np.flatnonzero(groups.isna())]
    return labels, members


def _read(table: Table, name: str) -> Floats | Dates | pd.Categorical:
    column = table.column(name)
    if column.dtype.kind == "M":
        return table.dates(name)
    values = as_covariate(column, name)
    if not isinstance(values, pd.Categorical) or isinstance(column, pd.Categorical):
        return values
    try:
        return table.dates(name)
    except SkepiError:
        if np.mean([bool(_LIKE_A_DATE.match(str(text))) for text in values.categories]) > 0.5:
            raise  # ambiguous or mistyped dates, which would otherwise get a row each
        return values


def _statistics(values: Floats | Dates | pd.Categorical) -> dict[str, float]:
    present = values[~pd.isna(values)]
    if isinstance(present, pd.Categorical):
        counts = np.bincount(present.codes, minlength=len(present.categories))
        shares = counts / (len(present) or np.nan)
        found = {f"share {label}": s for label, s in zip(present.categories, shares, strict=True)}
    elif present.dtype.kind == "M":
        months = present.astype("datetime64[M]").astype(np.int64) % 12
        found = dict(zip(_MONTHS, np.bincount(months, minlength=12), strict=True))
    else:
        found = _summary(present if len(present) else np.array([np.nan]))
    return found | {"missing": len(values) - len(present)}


def _summary(numbers: Any) -> dict[str, float]:
    quantiles = np.quantile(numbers, list(_QUANTILES.values()))
    sd = numbers.std(ddof=1) if len(numbers) > 1 else np.nan
    return {"mean": numbers.mean(), "sd": sd, **dict(zip(_QUANTILES, quantiles, strict=True))}
