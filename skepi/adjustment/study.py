"""The one step from ``X, y, fit params`` to clean arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from skepi._arrays import Dates, Floats
from skepi._parameters import check_names
from skepi.adjustment.adjustment import Adjustment
from skepi.adjustment.design import Confounding, Design
from skepi.adjustment.expression import Expression, Role, Variable
from skepi.adjustment.records import Records
from skepi.adjustment.seasons import Months, check_months
from skepi.exceptions import SkepiError, listed, warn
from skepi.preprocessing.series import DatedArray, find_series_dates
from skepi.preprocessing.table import Table

OUTCOME = Variable("y", "number", "y")
FOUND_DATE = Variable("date", "date", "found")
_ROLES: dict[str, Role] = {"confounders": "covariate", "strata": "label", "offset": "number"}


@dataclass(frozen=True)
class Study:
    """The complete rows, as arrays, and the design that was fitted on them."""

    records: Records
    exposures: Floats
    dates: Dates | None
    design: Design
    confounding: Confounding

    @property
    def y(self) -> Any:
        return self.records.readings[OUTCOME]


@dataclass(frozen=True)
class Protocol:
    """Which columns a model reads, and in what role.

    ``params`` names the columns of each fit param that ``fit`` was given, and ``by`` the column
    that tells cities apart. With ``months``, only rows in those months are read.
    """

    exposures: list[str]
    date: str | None
    design: Design
    params: dict[str, list[str]]
    by: str | None = None
    months: Months | None = None
    outcome: Variable = OUTCOME
    takes_gaps: bool = False  # whether a row with a missing exposure is still used
    finds_dates: bool = False  # whether to look for the days of a series, if no date is read

    @classmethod
    def of(
        cls,
        tables: Mapping[str, Table],
        exposures: Any,
        adjust: Any,
        date: Any = None,
        by: Any = None,
        months: Any = None,
    ) -> "Protocol":
        """Settle the columns from an estimator's parameters and its training data."""
        table = tables["X"]
        params = {name: tables[name].names for name in _ROLES if name in tables}
        if adjust is None:
            design = _design_of_params(params)
        elif not isinstance(adjust, Adjustment):
            raise SkepiError(f"adjust must be an Adjustment. {_as_adjustment(adjust)}")
        elif params:
            raise SkepiError(
                f"Both adjust= and the fit param {listed(params)} were given. Use one spelling."
            )
        elif exposures is None:
            raise SkepiError(
                "With adjust=, name the exposures, since X holds other columns too: "
                f"for example exposures={table.names[-1:]}."
            )
        else:
            design = adjust._parse()
        date = design.date if date is None else one_column(table, date, "date")
        if design.date not in (None, date) and not table.has(design.date):
            raise SkepiError(
                f"The adjustment reads its dates from {design.date!r}, which X lacks. Give it the "
                f"same column, as in Adjustment.case_crossover({date!r})."
            )
        by = None if by is None else one_column(table, by, "by")
        if exposures is None:
            names = [name for name in table.names if name not in (date, by)]
        else:
            names = table.select(exposures)
        if not names:
            raise SkepiError("No exposure was selected. Name at least one column in exposures=.")
        return cls(names, date, design, params, by, _months_modelled(months, date, design))

    @property
    def exposure_variables(self) -> list[Variable]:
        return [Variable(name, "number", optional=self.takes_gaps) for name in self.exposures]

    def variables(self, tables: Mapping[str, Table]) -> list[Variable]:
        """All that a fit needs: the outcome too, if it is among the tables."""
        variables = [self.outcome] if "y" in tables else []
        variables += self.exposure_variables
        variables += self.design.variables
        variables[:0] = [] if self.by is None else [Variable(self.by, "label")]
        if self.date is not None:
            variables.append(Variable(self.date, "date"))
            variables += [Variable(self.date, "date", months=self.months)] if self.months else []
        return variables

    def read(self, tables: Mapping[str, Table]) -> Records:
        self._match_params(tables)
        records = Records.read(self.variables(tables), tables)
        dated = any(values.dtype.kind == "M" for values in records.readings.values())
        if self.finds_dates and not dated and (dates := find_series_dates(tables)) is not None:
            records.readings[FOUND_DATE] = dates
        return records

    def of_series(self) -> "Protocol":
        return replace(self, finds_dates=True)

    def refuse_strata_and_offset(self, model: str) -> None:
        if self.design.strata or self.design.offset:
            raise SkepiError(f"{model} has no strata or offset. Put those factors in the formula.")

    def check_exposures(self, names: Iterable[Any], parameter: str) -> None:
        """Refuse a parameter that names something other than exposures."""
        check_names(parameter, names, self.exposures, "exposures")

    def study(self, records: Records, *, fit: bool = True) -> Study:
        """Build the adjustment on complete records: afresh, or else with the knots it has."""
        readings, n_rows = records.readings, len(records.rows)
        if fit:
            _refuse_outcome_as_predictor(records, self.outcome)
            design, confounding = self.design.fit(readings, n_rows)
        else:
            design, confounding = self.design, self.design.build(readings, n_rows)
        exposures = self.exposures_of(records)
        return Study(records, exposures, self.dates_of(records), design, confounding)

    def dates_of(self, records: Records) -> Dates | None:
        """The named dates, or else those of a term such as ``ns(date, 8)``, or those found."""
        readings = records.readings
        dates = [v for k, v in readings.items() if k.name == self.date and k.role == "date"]
        dates += [v for k, v in readings.items() if k.role == "argument" and v.dtype.kind == "M"]
        return dates[0] if dates else readings.get(FOUND_DATE)

    def exposures_of(self, records: Records) -> Floats:
        none = np.empty((len(records.rows), 0))
        return np.column_stack([none, *(records.readings[v] for v in self.exposure_variables)])

    def undated(self) -> "Protocol":
        """For calls that do not care about the order of days. Picking months still needs dates."""
        return self if self.months else replace(self, date=None, finds_dates=False)

    def _match_params(self, tables: Mapping[str, Table]) -> None:
        given = [name for name in _ROLES if name in tables]
        if lacking := [name for name in self.params if name not in given]:
            raise SkepiError(
                f"fit was given {listed(lacking)}, so this call needs the same for its rows. In a "
                "search or a pipeline, either call sklearn.set_config(enable_metadata_routing="
                "True), or keep the confounders in X and pass adjust=Adjustment(...)."
            )
        if unexpected := [name for name in given if name not in self.params]:
            raise SkepiError(f"fit was not given {listed(unexpected)}, so it cannot be used now.")
        for name, columns in self.params.items():
            table = tables[name]
            by_name = (
                table.named and table.names != [name] and columns not in ([name], _xs(columns))
            )
            if not by_name and len(table.names) != len(columns):
                raise SkepiError(
                    f"{name} has {len(table.names)} columns, but had {len(columns)} in fit. "
                    "Build both with the same fitted Adjustment."
                )
            if not by_name:
                table.names = columns


def tables_of(table: Table, **given: Any) -> dict[str, Table]:
    """X with whichever of y and the fit params are given, checked to describe the same rows."""
    tables = {"X": table}
    for name, data in given.items():
        if name in _ROLES and _names_columns(data, table):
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
    for name in ("y", "offset"):
        if name in tables and len(tables[name].names) != 1:
            raise SkepiError(f"{name} must be one column, but it has {len(tables[name].names)}.")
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


def _as_adjustment(given: Any) -> str:
    if callable(given):
        return f"Call it, as in {getattr(given, '__qualname__', 'Adjustment')}(...)."
    names = [given] if isinstance(given, str) else given
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return f"Write Adjustment({' + '.join(names)!r})."
    return "Pass values to fit instead, as confounders=."


def _months_modelled(months: Any, date: str | None, design: Design) -> Months | None:
    if months is None:
        return design.months
    chosen = check_months(months)
    if date is None:
        raise SkepiError(
            f"months={chosen} needs dates to pick the rows by. Name the date column with date=."
        )
    if design.months and (outside := [month for month in chosen if month not in design.months]):
        raise SkepiError(
            f"months includes {outside}, outside the adjustment's season, {design.months}. Give "
            "the adjustment the same months, as in Adjustment.warm_season(months=...)."
        )
    return chosen


def _refuse_outcome_as_predictor(records: Records, outcome: Variable) -> None:
    y = np.asarray(records.readings.get(outcome))
    if y.dtype.kind not in "fiub" or (y == y[0]).all():
        return
    for variable, values in records.readings.items():
        if variable != outcome and values.dtype.kind == "f" and np.array_equal(values, y):
            raise SkepiError(
                f"The column {variable.name!r} is equal to y, so it cannot be an exposure or "
                "a confounder. Leave it out, or name the exposures with exposures=."
            )


def _xs(columns: list[str]) -> list[str]:
    return [f"x{j}" for j in range(len(columns))]


def _design_of_params(params: dict[str, list[str]]) -> Design:
    columns = {
        source: tuple(Expression.column(name, role, source) for name in params.get(source, ()))
        for source, role in _ROLES.items()
    }
    terms = tuple((column,) for column in columns["confounders"])
    return Design(terms, columns["strata"], next(iter(columns["offset"]), None))
