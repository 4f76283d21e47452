"""X, y and the fit params, as tables that describe the same rows."""

from typing import Any, TypeAlias

import numpy as np
from sklearn.exceptions import DataConversionWarning

from skepi.data.frame import NO_ROWS
from skepi.data.series import DatedArray
from skepi.data.table import Table
from skepi.exceptions import SkepiError, TooFewDaysError, warn

Tables: TypeAlias = dict[str, Table]

ADJUSTMENT_PARAMS = ("confounders", "strata", "offset")


def training_tables(X: Any, **given: Any) -> Tables:
    tables = tables_of(Table(X), **given)
    if not tables["X"].n_rows:
        raise TooFewDaysError(NO_ROWS)
    return tables


def required(y: Any) -> Any:
    if y is None:
        raise SkepiError("This model requires y to be passed, but the target y is None.")
    return y


def tables_of(table: Table, **given: Any) -> Tables:
    """X with whichever of y and the fit params are given, checked to describe the same rows."""
    tables = {"X": table}
    for name, data in given.items():
        if name in ADJUSTMENT_PARAMS and _names_columns(data, table):
            raise SkepiError(
                f"{name} takes values, a row for each row of X. To name columns of X, use "
                "adjust=Adjustment(...)."
            )
        if isinstance(data, DatedArray):
            tables[name] = Table.of_columns(np.asarray(data), name)
            tables[name].row_dates = data.dates
        elif data is not None:
            tables[name] = Table.of_columns(data, name)
    indexed = next((other for other in tables.values() if other.index is not None), table)
    for name, other in tables.items():
        if other.n_rows != table.n_rows:
            raise SkepiError(
                f"X has {table.n_rows} rows but {name} has {other.n_rows}. Their lengths must "
                "match: drop or select rows in all of them together."
            )
        if other.index is not None and not other.index.equals(indexed.index):
            raise SkepiError(
                f"The indexes of {indexed.role} and {name} disagree, so their rows may not line "
                f"up. Align them with .loc, or pass {name}.to_numpy() to match by position."
            )
    for name in ("y", "offset", "sample_weight"):
        if name in tables and len(tables[name].names) != 1:
            raise SkepiError(f"{name} must be one column, but it has {len(tables[name].names)}.")
    if "sample_weight" in tables:
        tables["sample_weight"].names = ["sample_weight"]
    if "y" in tables and tables["y"].names != ["y"]:
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
        tables["y"].names = ["y"]
    return tables


def _names_columns(data: Any, table: Table) -> bool:
    names = [data] if isinstance(data, str) else data
    short = isinstance(names, list | tuple) and 0 < len(names) != table.n_rows
    return short and all(isinstance(name, str) for name in names[: len(table.names)])


def one_column(table: Table, selection: Any, parameter: str) -> str:
    if len(names := table.select(selection)) != 1:
        raise SkepiError(f"{parameter} must be the name or the position of one column of X.")
    return names[0]
