"""Find each heat metric's lag columns, and its thresholds."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from skepi._arrays import Bools, Dates, Floats, Ints
from skepi._parameters import check_choice, check_names, check_numbers
from skepi.data.dates import as_dates
from skepi.data.table import Table
from skepi.exceptions import SkepiError, listed, warn
from skepi.logic.climate import months_of

Metrics: TypeAlias = dict[str, list[str]]
"""Each metric's columns, from lag 0."""

Thresholds: TypeAlias = dict[str, dict[float, float]]
"""Each metric's thresholds, and the quantile that each stands for; NaN if it was given."""

LAG = re.compile(r"(.+)_lag(\d+)")
_FULL_MONTH = 0.45  # of the days in the best-covered month


def find_metrics(table: Table, metrics: Any, max_lag: int, date: str | None) -> Metrics:
    """Names stand for ``<name>_lag<k>``. Other columns are the lags of one metric, in order."""
    if metrics is None:
        named = dict.fromkeys(found[1] for name in table.names if (found := LAG.fullmatch(name)))
        metrics = [*named] or [j for j, name in enumerate(table.names) if name != date]
    elif callable(metrics):
        metrics = [found[1] if (found := LAG.fullmatch(n)) else n for n in table.select(metrics)]
    given = list(dict.fromkeys(metrics if np.ndim(metrics) == 1 else [metrics]))
    if not given:
        raise SkepiError("No metric was selected. Name at least one in metrics=.")
    if all(isinstance(key, Integral) for key in given):
        columns = table.select(given)
        _check_lags(table, columns, date)
        return {columns[0]: columns}

    columns_of = {name: [f"{name}_lag{k}" for k in range(max_lag + 1)] for name in map(str, given)}
    for name, columns in columns_of.items():
        if columns[0] not in table.names:
            columns[0] = table.select(name)[0]
    if lacking := [m for m, columns in columns_of.items() if not {*columns} <= {*table.names}]:
        if lagged := LAG.fullmatch(lacking[0]):
            raise SkepiError(
                f"{lacking[0]!r} is one lag of a metric. Name the metric, {lagged[1]!r}, and "
                "choose its lags with max_lag."
            )
        absent = [column for column in columns_of[lacking[0]] if column not in table.names]
        raise SkepiError(f"X lacks {listed(absent)}. {_add_lags(lacking, max_lag, date)}")
    return columns_of


def _add_lags(metrics: list[str], max_lag: int, date: str | None) -> str:
    return (
        f"Add the lags first, on all days of the year: X = skepi.preprocessing.Lags({metrics}, "
        f"lags={tuple(range(max_lag + 1))}, date={date or 'date'!r}).fit_transform(X)"
    )


def _check_lags(table: Table, columns: list[str], date: str | None) -> None:
    """Several metrics without their lags must not pass for the lags of one."""
    values = table.matrix(columns)
    if date is not None:
        values = values[np.argsort(table.dates(date), kind="stable")]
    later, earlier = values[1:, 1:], values[:-1, :-1]
    known = ~np.isnan(later + earlier)
    if 2 * np.count_nonzero(np.isclose(later, earlier)) < known.sum():
        message = (
            f"The columns {listed(columns)} are taken as the lags of one metric, in order, but "
            f"they do not follow each other from day to day. {_add_lags(columns, 3, date)}"
        )
        if date is not None:
            raise SkepiError(message)
        warn(message)


def given_thresholds(metrics: Metrics, thresholds: Any) -> Thresholds:
    """Of the metrics that have some."""
    given = thresholds if isinstance(thresholds, Mapping) else dict.fromkeys(metrics, thresholds)
    check_names("thresholds", given, metrics, "metrics")
    return {
        name: dict.fromkeys(check_numbers(f"The thresholds of {name!r}", values).tolist(), np.nan)
        for name, values in given.items()
        if values is not None
    }


class ReferenceDays:
    """The days over which quantiles are taken."""

    def __init__(
        self, dates: Dates | None, months: Any, quantile_of: Any, reference_period: Any
    ) -> None:
        self.whole_year = check_choice("quantile_of", quantile_of, ("year", "season")) == "year"
        self.where = "" if reference_period is None else " in the reference period"
        self.months = None
        self.kept: Bools | None = None
        if dates is None:
            if reference_period is not None:
                raise SkepiError("reference_period needs dates. Name their column with date=.")
            return
        self.kept, self.months = ~np.isnat(dates), months_of(dates)
        if reference_period is not None:
            first, last = _period(reference_period)
            self.kept &= (dates >= first) & (dates <= last)
        if months is not None and not self.whole_year:
            self.kept &= np.isin(self.months, months)

    def of(self, values: Floats, name: str, rows: Ints) -> Floats:
        """The values on those days, among these rows."""
        values = values[rows]
        kept = ~np.isnan(values) & (True if self.kept is None else self.kept[rows])
        if not kept.any():
            raise SkepiError(
                f"There are no usable rows to take quantiles of: {name!r} has no values"
                f"{self.where}. Check the column, or give thresholds=."
            )
        if self.whole_year and self.months is not None:
            days = np.bincount(self.months[rows][kept], minlength=13)[1:]
            if len(thin := 1 + np.flatnonzero(days < _FULL_MONTH * days.max())):
                raise SkepiError(
                    f"The thresholds are quantiles of the whole year, but {name!r} has few or no "
                    f"days in the months {thin.tolist()}. Pass all days of the year, or set "
                    "quantile_of='season' (which gives higher thresholds), or give thresholds=."
                )
        return values[kept]


def _period(period: Any) -> Dates:
    if np.shape(period) == (2,):
        if all(isinstance(end, Integral) and 1000 <= int(end) <= 9999 for end in period):
            period = f"{period[0]}-01-01", f"{period[1]}-12-31"
        ends = as_dates(np.array(period, dtype=object), "reference_period")
        if ends[0] <= ends[1]:
            return ends
    raise SkepiError(
        "reference_period must be a first and a last year or date, such as (1991, 2020) or "
        f"('1991-01-01', '2020-12-31'), not {period!r:.60}."
    )
