"""One view of the user's data, whether it came as pandas, polars or NumPy."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cache
from numbers import Integral
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.stable.v2.typing import IntoDataFrame
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import check_array

from skepi._arrays import Dates, Floats
from skepi.data.codes import refuse_date_code
from skepi.data.columns import as_labels, as_numbers
from skepi.data.dates import as_dates
from skepi.exceptions import SkepiError, listed

TableLike: TypeAlias = IntoDataFrame | ArrayLike
"""A pandas, polars or Arrow frame, or a two-dimensional array."""


class Table:
    """Columns by name. Only the columns that are asked for are read.

    A level of a pandas index is read like a column if no column has its name, and an unnamed index
    of dates answers to ``date``. Neither is among ``names``.

    Attributes
    ----------
    names : list of str
        The column names; ``x0``, ``x1``... where the data has none.
    named : bool
        Whether the data brought its own names.
    index : pandas.Index or None
        The row index of pandas data.
    row_dates : ndarray or None
        The dates that came with an array from ``Adjustment.matrices``.
    """

    row_dates: Dates | None = None
    _added: Mapping[str, Callable[[], Floats]] = {}

    def __init__(self, data: Any, role: str = "X") -> None:
        self.role = role
        self.index = None
        self._indexed: list[str] | None = None
        if isinstance(data, pd.DataFrame):
            self.data, self.index = data, data.index
        elif type(data) is np.ndarray and data.ndim == 2 and data.size and data.dtype.kind in "fiu":
            self.data = data
        elif nw.dependencies.is_into_dataframe(data):
            self.data = nw.from_native(data, eager_only=True)
        else:
            _refuse_lazy(data, role)
            self.data = _as_matrix(data, role)
        self.n_rows, width = self.data.shape
        self._labels = columns = list(getattr(self.data, "columns", ()))
        self.named = any(isinstance(column, str) for column in columns)
        self.names = [str(c) for c in columns] if self.named else [f"x{j}" for j in range(width)]

    @classmethod
    def of_columns(cls, data: Any, role: str) -> "Table":
        """Read data that may be a single column, which is then named after its role."""
        index = data.index if isinstance(data, pd.Series) else None
        if isinstance(data, pd.Series) and isinstance(data.dtype, np.dtype):
            data = data.to_numpy()
        if type(data) is np.ndarray and data.ndim == 1 and data.size and data.dtype.kind in "fiu":
            table = cls(data[:, None], role)  # far quicker than making a frame
            table.names, table.named, table.index = [role], True, index
            return table
        _refuse_lazy(data, role)
        if nw.dependencies.is_into_dataframe(data) or sparse.issparse(data):
            return cls(data, role)
        if nw.dependencies.is_into_series(data) and not isinstance(data, pd.Series):
            data = _plain(nw.from_native(data, series_only=True))
        if not isinstance(data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
            data = data if isinstance(data, np.ndarray) else np.asarray(data, dtype=object)
            if data.ndim == 0:
                raise SkepiError(
                    f"{role} must hold one value per row, not {data.item()!r}. Pass the "
                    "column itself, as in X['name']."
                )
            if data.ndim > 1:
                return cls(data, role)
        as_given = object if isinstance(data, np.ndarray) and data.dtype.kind == "O" else None
        table = cls(pd.DataFrame({role: data}, dtype=as_given, copy=False), role)
        table.index = index
        return table

    def header(self) -> "Table":
        """The names without the data, to send to another process."""
        header = copy(self)
        header.data = header.index = None
        return header

    def with_columns(self, added: Mapping[str, Callable[[], Floats]]) -> "Table":
        """These are worked out when first read, and are not among ``names``."""
        table = copy(self)
        table._added = {name: cache(make) for name, make in added.items()}
        return table

    def has(self, name: str) -> bool:
        return name in self.names or name in self._added or self._level(name) is not None

    def column(self, name: str) -> Any:
        """The column's values, as a NumPy or pandas array."""
        if name in self._added:
            return self._added[name]()
        if (level := self._level(name)) is not None:
            return level.to_numpy() if isinstance(level.dtype, np.dtype) else level.array
        position = self._position(name)
        if isinstance(self.data, np.ndarray):
            return self.data[:, position]
        if isinstance(self.data, pd.DataFrame):
            label = self.data.columns[position]
            series = (
                self.data[label] if self.data.columns.is_unique else self.data.iloc[:, position]
            )
            return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
        return _plain(self.data.get_column(self._labels[position]))

    def numbers(self, name: str) -> Floats:
        if name in self._added:
            return self._added[name]()
        return as_numbers(self.column(name), name)

    def labels(self, name: str) -> pd.Categorical:
        return as_labels(self.column(name), name)

    def dates(self, name: str) -> Dates:
        refuse_date_code(days := as_dates(self.column(name), name), name)
        return days

    def matrix(self, names: list[str]) -> Floats:
        """The named columns as floats, shaped (rows, names)."""
        matrix = np.empty((self.n_rows, len(names)))
        for j, name in enumerate(names):
            matrix[:, j] = self.numbers(name)
        return matrix

    def block(self, names: list[str]) -> Any:
        """Like ``matrix``, but quick for many columns: numbers keep their dtype, unchecked."""
        whole = names == self.names
        if not whole and any(self._level(name) is not None for name in names):
            return self._unchecked(names)
        if isinstance(self.data, np.ndarray) and self.data.dtype.kind in "fiub":
            return self.data if whole else self.data[:, [*map(self._position, names)]]
        if isinstance(self.data, pd.DataFrame):
            frame = self.data if whole else self.data.iloc[:, [*map(self._position, names)]]
            if all(isinstance(d, np.dtype) and d.kind in "fiu" for d in set(frame.dtypes)):
                return frame.to_numpy()
        if isinstance(self.data, nw.DataFrame) and self.data.implementation.is_polars() and names:
            other = self.data.to_native()
            other = other if whole else other[[self._labels[self._position(n)] for n in names]]
            if all(d.is_integer() or d.is_float() for d in set(other.dtypes)):
                return other.to_numpy()
        return self._unchecked(names)

    def _unchecked(self, names: list[str]) -> Floats:
        columns = [as_numbers(self.column(name), name, check_codes=False) for name in names]
        return np.column_stack([np.empty((self.n_rows, 0)), *columns])

    def select(self, selection: Any) -> list[str]:
        """Names for a name, a position, a list of either, or a ``make_column_selector``."""
        if callable(selection):
            empty = {name: self.column(name)[:0] for name in self.names}
            selection = selection(pd.DataFrame(empty))
        single = isinstance(selection, str) or not isinstance(selection, Iterable)
        names = [self._name(key) for key in ([selection] if single else selection)]
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise SkepiError(f"The column {listed(repeated)} is selected twice. List it once.")
        return names

    def _name(self, key: Any) -> str:
        if isinstance(key, str):
            return self.names[self._position(key)] if self._level(key) is None else key
        if isinstance(key, Integral) and not isinstance(key, bool):
            if -len(self.names) <= int(key) < len(self.names):
                return self.names[int(key)]
            raise SkepiError(f"{self.role} has {len(self.names)} columns, so no position {key}.")
        raise SkepiError(f"Columns are chosen by name or by position, not by {key!r}.")

    def _level(self, name: str) -> pd.Index | None:
        """The level of the index that stands in for a column."""
        index = self.index
        if index is None:
            return None
        if index.names.count(name) == 1:
            return None if name in self.names else index.get_level_values(name)
        dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and index.name is None
        return index if dated and name == "date" and name not in self.names else None

    def _position(self, name: str) -> int:
        if self._indexed is not self.names:  # the names may be replaced, but never edited
            self._indexed, self._counts = self.names, Counter(self.names)
            self._positions = {name: j for j, name in enumerate(self.names)}
        if (count := self._counts[name]) == 1:
            return self._positions[name]
        if count > 1:
            raise SkepiError(f"{self.role} has {count} columns called {name!r}. Rename them.")
        raise SkepiError(f"{self.role} has no column {name!r}. {self._hint(name)}")

    def _hint(self, name: str) -> str:
        if any(isinstance(label, tuple) for label in self._labels):
            return (
                "Its columns are a MultiIndex. Give each a single name, as with "
                f"{self.role}.columns = ['_'.join(filter(None, c)) for c in {self.role}.columns]."
            )
        if not self.named:
            return f"It has no column names, so its columns are called {listed(self.names)}."
        levels = [] if self.index is None else [n for n in self.index.names if isinstance(n, str)]
        folded = {known.casefold(): known for known in [*levels, *self.names]}
        nearest = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
        if nearest:
            return f"Did you mean {folded[nearest[0]]!r}?"
        return f"Its columns are {listed(self.names, 12)}."


def remember_columns(estimator: Any, table: Table) -> None:
    """Set ``n_features_in_`` and ``feature_names_in_`` as scikit-learn does."""
    estimator.n_features_in_ = len(table.names)
    vars(estimator).pop("feature_names_in_", None)
    if table.named:
        estimator.feature_names_in_ = np.array(table.names, dtype=object)


def table_as_fitted(estimator: Any, data: Any) -> Table:
    """Read new data for a fitted estimator: frames go by name, and anything else by position."""
    table = Table(data)
    known = getattr(estimator, "feature_names_in_", None)
    if table.named and known is not None:
        return table
    width = estimator.n_features_in_
    if len(table.names) != width:
        raise SkepiError(
            f"X has {len(table.names)} features, but {type(estimator).__name__} is expecting "
            f"{width} features as input. Without column names, X must keep its training layout."
        )
    table.names = [f"x{j}" for j in range(width)] if known is None else list(known)
    return table


def input_names(estimator: Any, input_features: Any) -> dict[str, str]:
    """What ``get_feature_names_out`` should call each training column."""
    names = OneToOneFeatureMixin.get_feature_names_out
    return dict(zip(names(estimator), names(estimator, input_features), strict=True))


def _refuse_lazy(data: Any, role: str) -> None:
    wrapped = data if isinstance(data, np.ndarray) else nw.from_native(data, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise SkepiError(
            f"{role} is a lazy frame, whose rows are not in memory. Call .collect() on a polars "
            "frame first, or .compute() on a Dask one."
        )


def _as_matrix(data: Any, role: str) -> Any:
    if isinstance(data, np.ma.MaskedArray):  # as netCDF gives; check_array would drop the mask
        data = np.ma.filled(data.astype(float if data.dtype.kind in "fiub" else object), np.nan)
    if isinstance(data, list | tuple):
        cells = np.array(data, dtype=object)  # else one text cell would turn all cells into text
        held = pd.api.types.infer_dtype(cells.ravel())
        data = np.array(data) if held in ("floating", "integer", "mixed-integer-float") else cells
    try:
        return check_array(
            data,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=0,
            ensure_min_features=int(role == "X"),
            input_name=role,
        )
    except (ValueError, TypeError) as error:
        raise SkepiError(f"{role} must be a data frame or a dense 2D array. {error}") from None


def _plain(series: Any) -> Any:
    """The values of a polars or Arrow column, with their time zone and all their digits."""
    if (dtype := series.dtype) == nw.Datetime and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(utc, tz="UTC").tz_convert(dtype.time_zone).array
    values = series.to_numpy()
    if dtype.is_integer() and values.dtype.kind == "f" and (np.abs(values) >= 2**53).any():
        return np.array(series.to_list(), dtype=object)  # a null made floats of them
    if dtype == nw.Enum:
        return pd.Categorical(values, categories=dtype.categories)
    return pd.Categorical(values) if dtype == nw.Categorical else values
