"""Lags and moving averages, looked up by date within city."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Dates, Floats, Ints
from skepi._estimator import Estimator, stops_searches
from skepi.data.table import Table, input_names, remember_columns, table_as_fitted
from skepi.exceptions import SkepiError, check_memory, listed, warn


@dataclass(frozen=True, eq=False)
class Timeline:
    """Rows in order of city and date, numbered so that yesterday's key is today's less one."""

    rows: Ints
    keys: Ints
    span: int

    @classmethod
    def of(cls, dates: Dates, cities: dict[str, pd.Categorical], name: str) -> "Timeline":
        """Order the rows that have a date and a city. ``name`` is the date column's."""
        known, city = ~np.isnat(dates), np.zeros(len(dates), dtype=np.int64)
        for labels in cities.values():
            known &= labels.codes >= 0
            city = pd.factorize(city * len(labels.categories) + labels.codes)[0]
        rows = np.flatnonzero(known)
        days = dates[rows].astype(np.int64)
        span = int(np.ptp(days)) if len(days) else 0
        # Cities lie over a span apart, so no lag within the span reaches into the next one.
        keys = city[rows] * (2 * span + 1) + days
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
        _refuse_repeats(rows[1:][np.diff(keys) == 0], dates, cities, name)
        if not known.all():
            warn(
                f"{(~known).sum()} row(s) have a missing value in {listed([name, *cities])}, first "
                f"at row {np.argmin(known)}, so their lags and averages are NaN. Fill or drop them."
            )
        return cls(rows, keys, span)

    def before(self, values: Floats, lag: int) -> Floats:
        """The values ``lag`` days earlier, or NaN. Both are in the order of ``rows``."""
        if abs(lag) > self.span:
            return np.full_like(values, np.nan)
        wanted = self.keys - lag
        found = np.searchsorted(self.keys, wanted).clip(max=len(wanted) - 1)
        return np.where((self.keys[found] == wanted)[:, None], values[found], np.nan)

    def mean(self, values: Floats, lags: range, min_periods: int) -> Floats:
        """The mean over ``lags`` where at least ``min_periods`` of them have a value."""
        total, count = np.zeros_like(values), np.zeros_like(values)
        low, high = np.full_like(values, np.nan), np.full_like(values, np.nan)
        # Not a running sum, whose rounding would break ties between equal windows.
        for lag in range(max(lags.start, -self.span), min(lags.stop, self.span + 1)):
            earlier = self.before(values, lag)
            present = ~np.isnan(earlier)
            np.add(total, earlier, out=total, where=present)
            count += present
            np.fmin(low, earlier, out=low)
            np.fmax(high, earlier, out=high)
        mean = total / np.where(count >= min_periods, count, np.nan)
        return mean.clip(low, high)  # three days at a threshold must average to exactly that


def _refuse_repeats(rows: Ints, dates: Dates, cities: dict[str, pd.Categorical], name: str) -> None:
    if not len(rows):
        return
    city = " and ".join(f"{by} {str(labels[rows[0]])!r}" for by, labels in cities.items())
    where = f" for {city}" if cities else ""
    remedy = "add it to by=" if cities else "name it with by="
    raise SkepiError(
        f"{name!r} holds {dates[rows[0]]} more than once{where} ({len(rows)} repeated row(s) in "
        f"all). If a column tells the series apart, such as city or age group, {remedy}. "
        "Otherwise reduce the data to one row a day."
    )


# scikit-learn's wrapper for set_output would put the training names on the output by position,
# which mislabels a frame whose columns come in another order. `_joined` does that work instead.
class _ByDate(TransformerMixin, Estimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Add columns that are worked out from other days of the same city."""

    columns: Any
    date: str | int
    by: Any
    _output: str | None = None

    @abstractmethod
    def _suffixes(self) -> list[str]:
        """Check the parameters, and give the endings of the new columns' names."""

    @abstractmethod
    def _compute(self, timeline: Timeline, values: Floats) -> Iterable[Floats]:
        """One matrix like ``values`` for each suffix."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and find the columns. No values are kept, and ``y`` is ignored."""
        table = Table(X)
        self._suffixes()
        if not table.n_rows:
            raise SkepiError("X has no rows. Check the filter that selected them.")
        columns, dates = table.select(self.columns), table.select(self.date)
        if not columns:
            raise SkepiError(f"{type(self).__name__} was given no columns. Name at least one.")
        if len(dates) != 1:
            raise SkepiError(f"date must name one column, not {self.date!r}.")
        self.by_ = [] if self.by is None else table.select(self.by)
        self.columns_, self.date_ = columns, dates[0]
        remember_columns(self, table)
        return self

    @stops_searches
    def transform(self, X: Any) -> Any:
        """X, of the same type and with its rows in place, and the new columns after its own."""
        check_is_fitted(self)
        table = table_as_fitted(self, X)
        names = self._new_names(self.columns_)
        check_memory(table.n_rows, len(names), "The new columns", "Use fewer lags or columns.")
        timeline = self._timeline(table)
        values = table.matrix(self.columns_)[timeline.rows]
        new = np.full((table.n_rows, len(self.columns_), len(self._suffixes())), np.nan)
        for k, block in enumerate(self._compute(timeline, values)):
            new[timeline.rows, :, k] = block
        added = dict(zip(names, new.reshape(table.n_rows, len(names)).T, strict=True))
        for name in [name for name in names if name in table.names]:
            _refuse_overwrite(table, name, added.pop(name))
        return _joined(table, added, self._output or get_config()["transform_output"])

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit to X, then transform it."""
        return self.fit(X, y).transform(X)  # the inherited one is wrapped

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose "pandas", "polars" or "default" (the type of X). None keeps the last choice."""
        if transform not in (None, "default", "pandas", "polars"):
            raise SkepiError(f"transform is 'default', 'pandas' or 'polars', not {transform!r}.")
        self._output = transform or self._output
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The training columns' names, then the new ones."""
        called = input_names(self, input_features)
        own = self._new_names(self.columns_)
        new = self._new_names([called.get(column, column) for column in self.columns_])
        added = [name for name, as_fitted in zip(new, own, strict=True) if as_fitted not in called]
        return np.array([*called.values(), *added], dtype=object)

    def _new_names(self, columns: list[str]) -> list[str]:
        return [column + suffix for column in columns for suffix in self._suffixes()]

    def _timeline(self, table: Table) -> Timeline:
        cities = {name: table.labels(name) for name in self.by_}
        return Timeline.of(table.dates(self.date_), cities, self.date_)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._output)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _refuse_overwrite(table: Table, name: str, values: Floats) -> None:
    same = np.isclose(table.numbers(name), values, rtol=1e-12, atol=0, equal_nan=True)
    if not same.all():
        raise SkepiError(
            f"X already has a column {name!r}, with other values on {(~same).sum()} row(s). "
            "Drop or rename it, or leave this step out if it was added before the data were split."
        )


def _joined(table: Table, added: dict[str, Floats], output: str) -> Any:
    """The table and the added columns, in the container that ``set_output`` names."""
    data, names = table.data, [*table.names, *added]
    if isinstance(data, np.ndarray):
        matrix = np.column_stack(
            [data if data.dtype.kind in "fiub" else data.astype(object), *added.values()]
        )
        if output == "default":
            return matrix
        data = pd.DataFrame(matrix, columns=names).infer_objects()
    elif isinstance(data, pd.DataFrame):
        new = pd.DataFrame(added, index=data.index)
        data = pd.concat([data, new], axis=1).set_axis(names, axis=1)
    else:
        data = data.rename(dict(zip(data.columns, table.names, strict=True)))
        data = data.with_columns(
            nw.new_series(name, values, backend=data.implementation)
            for name, values in added.items()
        )
        if output == "pandas":  # by column, since polars' own to_pandas needs pyarrow
            return pd.DataFrame({name: table.column(name) for name in table.names} | added)
        return data.to_polars() if output == "polars" else data.to_native()
    return nw.from_native(data).to_polars() if output == "polars" else data


def _whole_days(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise SkepiError(f"{name} must be a whole number of days, not {value!r}.")
    return int(value)


class Lags(_ByDate):
    """Add each column's values from earlier days, as ``<column>_lag<k>``.

    Days are found by date, so rows may come in any order, and a day that is not in X gives NaN.
    Nothing is carried from ``fit`` to ``transform``: add lags before splitting or subsetting.

    Parameters
    ----------
    columns : str, int, list or column selector
        The columns to lag.
    lags : int or sequence of int, default=(0, 1, 2, 3)
        Days back. A negative lag is a later day, as used for negative controls.
    date : str or int, default="date"
        The date column.
    by : str, int or list, optional
        The column or columns that tell cities, or any other series, apart.

    Examples
    --------
    >>> days = pd.DataFrame(
    ...     {"date": ["2001-07-01", "2001-07-02", "2001-07-04"], "o3": [30.0, 42.0, 55.0]}
    ... )
    >>> Lags("o3", lags=[1, 2]).fit_transform(days)
             date    o3  o3_lag1  o3_lag2
    0  2001-07-01  30.0      NaN      NaN
    1  2001-07-02  42.0     30.0      NaN
    2  2001-07-04  55.0      NaN     42.0
    """

    def __init__(
        self, columns: Any, *, lags: Any = (0, 1, 2, 3), date: str | int = "date", by: Any = None
    ) -> None:
        self.columns = columns
        self.lags = lags
        self.date = date
        self.by = by

    def _lags(self) -> list[int]:
        given = self.lags if np.iterable(self.lags) else [self.lags]
        lags = [_whole_days(lag, "Each of lags") for lag in given]
        if not lags or len(set(lags)) < len(lags):
            raise SkepiError(f"lags must list one or more lags, each once, not {self.lags!r}.")
        return lags

    def _suffixes(self) -> list[str]:
        return [f"_lag{lag}" for lag in self._lags()]

    def _compute(self, timeline: Timeline, values: Floats) -> Iterable[Floats]:
        return (timeline.before(values, lag) for lag in self._lags())


class MovingAverage(_ByDate):
    """Add each column's trailing mean, as ``<column>_ma<window>``, with ``_lag<k>`` if lagged.

    Days are found by date, so rows may come in any order, and a day that is not in X counts as
    missing. Nothing is carried from ``fit`` to ``transform``: add averages before splitting.

    Parameters
    ----------
    columns : str, int, list or column selector
        The columns to average.
    window : int, default=3
        The number of days: the mean is over lags ``lag`` to ``lag + window - 1``.
    lag : int, default=0
        Days back to the latest day of the window. It may be negative.
    min_periods : int, optional
        The fewest days with a value that make a mean. By default, the whole window.
    date : str or int, default="date"
        The date column.
    by : str, int or list, optional
        The column or columns that tell cities, or any other series, apart.

    Examples
    --------
    >>> days = pd.DataFrame({"date": pd.date_range("2001-07-01", periods=3), "o3": [30, 42, 54]})
    >>> MovingAverage("o3", window=2).fit_transform(days)
            date  o3  o3_ma2
    0 2001-07-01  30     NaN
    1 2001-07-02  42    36.0
    2 2001-07-03  54    48.0
    """

    def __init__(
        self,
        columns: Any,
        *,
        window: int = 3,
        lag: int = 0,
        min_periods: int | None = None,
        date: str | int = "date",
        by: Any = None,
    ) -> None:
        self.columns = columns
        self.window = window
        self.lag = lag
        self.min_periods = min_periods
        self.date = date
        self.by = by

    def _suffixes(self) -> list[str]:
        window, lag = _whole_days(self.window, "window"), _whole_days(self.lag, "lag")
        if window < 1:
            raise SkepiError(f"window must be at least 1 day, not {window}.")
        fewest = window if self.min_periods is None else self.min_periods
        if not 1 <= _whole_days(fewest, "min_periods") <= window:
            raise SkepiError(f"min_periods must be from 1 to window={window}, not {fewest}.")
        return [f"_ma{window}_lag{lag}" if lag else f"_ma{window}"]

    def _compute(self, timeline: Timeline, values: Floats) -> Iterable[Floats]:
        lags = range(int(self.lag), int(self.lag) + int(self.window))
        return [timeline.mean(values, lags, self.min_periods or self.window)]
