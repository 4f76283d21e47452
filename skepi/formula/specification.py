"""Which columns a model reads, and the one step from them to a Study."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skepi._arrays import Dates, Floats
from skepi._parameters import check_choice, check_names
from skepi.data.fit_params import FitParams, match_fit_params
from skepi.data.frame import ModelFrame
from skepi.data.inputs import ADJUSTMENT_PARAMS, Tables, one_column
from skepi.data.lagged import has_lag_columns
from skepi.data.seasons import Months, check_months
from skepi.data.series import find_series_dates
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.data.variables import OUTCOME, Variable
from skepi.exceptions import SkepiError, listed
from skepi.formula.adjustment import Adjustment
from skepi.formula.design import Design
from skepi.formula.exposures import ExposureTerms

_WEIGHT = Variable("sample_weight", "number", "sample_weight")
_FOUND_DATE = Variable("date", "date", "found")


@dataclass(frozen=True)
class Specification:
    """The role of each column. ``design`` makes the confounders, strata and offset.

    ``by`` is the column that tells cities apart. With ``months``, only rows in them are read.
    """

    exposures: list[str]
    date: str | None
    design: Design | FitParams
    by: str | None = None
    months: Months | None = None
    outcome: Variable = OUTCOME
    takes_gaps: bool = False  # whether a row with a missing exposure is still used
    finds_dates: bool = False  # whether to look for the days of a series, if no date is read
    serial: bool = True  # whether rows are days, which their neighbours resemble
    cluster: str | None = None
    terms: ExposureTerms | None = None  # if some exposures are terms rather than columns
    lag_date: str | None = None  # by which earlier days are looked up

    @classmethod
    def of(
        cls,
        tables: Tables,
        exposures: Any,
        adjust: Adjustment | None,
        date: str | int | None = None,
        by: str | int | None = None,
        months: Iterable[int] | None = None,
        cluster: str | int | None = None,
        takes_terms: bool = False,
    ) -> Self:
        """Settle the columns from an estimator's parameters and its training data."""
        table, design = tables["X"], _design_of(adjust, tables)
        if adjust is not None and exposures is None:
            raise SkepiError(
                "With adjust=, name the exposures, since X holds other columns too: "
                f"for example exposures={table.names[-1:]}."
            )
        date = design.date if date is None else one_column(table, date, "date")
        if design.date and design.date != date and not table.has(design.date):
            raise SkepiError(
                f"The adjustment reads its dates from {design.date!r}, which X lacks. Give it the "
                f"same column, as in Adjustment.case_crossover({date!r})."
            )
        by = None if by is None else one_column(table, by, "by")
        cluster = None if cluster is None else one_column(table, cluster, "cluster")
        terms = ExposureTerms.of(table, exposures, allowed=takes_terms)
        if terms is not None:
            names, date = terms.texts, date or terms.design.date
        elif exposures is None:
            names = [name for name in table.names if name not in (date, by, cluster)]
        else:
            names = table.select(exposures)
        if not names:
            raise SkepiError("No exposure was selected. Name at least one column in exposures=.")
        months = _months_modelled(months, date, design)
        return cls(names, date, design, by, months, cluster=cluster, terms=terms, lag_date=date)

    def with_dependence(self, tables: Tables, dependence: str, *, of_counts: bool) -> Self:
        """Settle how rows depend on each other. By default, dated rows and counts are a series."""
        check_choice("dependence", dependence, ("auto", "serial", "independent"))
        if self.cluster is not None and dependence == "serial":
            raise SkepiError(
                "cluster= takes the clusters as independent, so it cannot go with "
                "dependence='serial'. Give one of them."
            )
        arguments = (v for v in self.design.variables if v.role == "argument" and not v.history)
        series = dependence == "serial" or (dependence == "auto" and self.cluster is None)
        serial = series and (
            dependence == "serial"
            or of_counts
            or self.date is not None
            or any(_looked_up(v, tables["X"]) for v in self.variables(tables))
            or any(other.row_dates is not None for other in tables.values())
            or any(v.read(tables["X"]).dtype.kind == "M" for v in arguments)
        )
        finds_dates = serial or (of_counts and dependence == "auto")
        return replace(self, serial=serial, finds_dates=finds_dates)

    def read(self, tables: Tables, others: Iterable[Variable] = ()) -> ModelFrame:
        """The columns that are needed, and any others, with their incomplete rows in place."""
        match_fit_params(self.design.variables, tables)
        frame = ModelFrame.read([*self.variables(tables), *others], tables, self.lag_date, self.by)
        if self.finds_dates and self.dates_of(frame) is None:
            found = find_series_dates(tables)
            frame.readings.update({} if found is None else {_FOUND_DATE: found})
        return frame

    def fit(self, frame: ModelFrame) -> tuple[Self, Study]:
        """The study of the usable rows, and this specification with their knots and levels."""
        # A model keeps its study, so the arrays must not be views of data that the user may edit.
        frame = _with_weight(frame.usable()).copy()
        _refuse_outcome_as_predictor(frame, self.outcome)
        fitted = self if self.terms is None else replace(self, terms=self.terms.fit(frame))
        design, study = self.design.fit(fitted._unadjusted(frame))
        return replace(fitted, design=design), study

    def study(self, frame: ModelFrame) -> Study:
        """The study of the usable rows, with the adjustment learned afresh on them."""
        return self.fit(frame)[1]

    def apply(self, frame: ModelFrame) -> Study:
        """The study of complete rows, with the knots and levels that were learned in ``fit``."""
        return self.design.apply(self._unadjusted(frame))

    @property
    def exposure_variables(self) -> list[Variable]:
        if self.terms is not None:
            return self.terms.design.variables
        return [Variable(name, "number", optional=self.takes_gaps) for name in self.exposures]

    def variables(self, tables: Tables) -> list[Variable]:
        """All that a fit needs: the outcome too, if it is among the tables."""
        variables = [] if self.by is None else [Variable(self.by, "label")]
        variables += [self.outcome] if "y" in tables else []
        variables += self.exposure_variables + self.design.variables
        variables += [] if self.cluster is None else [Variable(self.cluster, "label")]
        variables += [_WEIGHT] if "sample_weight" in tables else []
        if self.date is not None:
            variables.append(Variable(self.date, "date"))
            variables += [Variable(self.date, "date", months=self.months)] if self.months else []
        return variables

    def exposures_of(self, frame: ModelFrame) -> Floats:
        if self.terms is not None:
            return self.terms.columns(frame)
        none = np.empty((len(frame.rows), 0))
        return np.column_stack([none, *(frame.readings[v] for v in self.exposure_variables)])

    def dates_of(self, frame: ModelFrame) -> Dates | None:
        """The named dates, or else those of a term such as ``ns(date, 8)``, or those found."""
        readings = frame.readings
        dates = [v for k, v in readings.items() if k.name == self.date and k.role == "date"]
        dates += [v for k, v in readings.items() if k.role == "argument" and v.dtype.kind == "M"]
        return dates[0] if dates else readings.get(_FOUND_DATE)

    def of_series(self) -> Self:
        return replace(self, finds_dates=True)

    def for_prediction(self) -> Self:
        """Without the columns that only the intervals need. Picking months still needs dates."""
        return replace(
            self, date=self.date if self.months else None, finds_dates=False, cluster=None
        )

    def refuse_strata_and_offset(self, model: str) -> None:
        if self.design.strata or self.design.offset:
            raise SkepiError(f"{model} has no strata or offset. Put those factors in the formula.")

    def check_exposures(self, names: Iterable[Any], parameter: str) -> None:
        """Refuse a parameter that names something other than exposures."""
        check_names(parameter, names, self.exposures, "exposures")

    def _unadjusted(self, frame: ModelFrame) -> Study:
        return replace(
            Study.of_rows(frame),
            y=frame.readings.get(self.outcome, np.empty(0)),
            exposures=self.exposures_of(frame),
            exposure_names=self.exposures if self.terms is None else self.terms.names,
            curves=[] if self.terms is None else self.terms.curves,
            weights=frame.readings.get(_WEIGHT),
            dates=self.dates_of(frame),
            clusters=frame.readings[Variable(self.cluster, "label")] if self.cluster else None,
            serial=self.serial,
        )


def _looked_up(variable: Variable, table: Table) -> bool:
    history = variable.history
    return history is not None and not has_lag_columns(table, variable.name, history.lag)


def _with_weight(frame: ModelFrame) -> ModelFrame:
    """Without the rows whose sampling weight is zero."""
    weights = frame.readings.get(_WEIGHT)
    if weights is None or (weights > 0).all():
        return frame
    if (weights < 0).any() or not weights.any():
        raise SkepiError("sample_weight must not be negative, nor zero on every usable row.")
    kept = frame.take(weights > 0, {"zero weight": int((weights == 0).sum())})
    return replace(kept, before_lags=frame.before_lags)


def _design_of(adjust: Adjustment | None, tables: Tables) -> Design | FitParams:
    if adjust is None:
        return FitParams.of(tables)
    if not isinstance(adjust, Adjustment):
        raise SkepiError(f"adjust must be an Adjustment. {_as_adjustment(adjust)}")
    if params := [name for name in ADJUSTMENT_PARAMS if name in tables]:
        raise SkepiError(
            f"Both adjust= and the fit param {listed(params)} were given. Use one spelling."
        )
    return adjust._parse()


def _as_adjustment(given: Any) -> str:
    if callable(given):
        return f"Call it, as in {getattr(given, '__qualname__', 'Adjustment')}(...)."
    names = [given] if isinstance(given, str) else given
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return f"Write Adjustment({' + '.join(names)!r})."
    return "Pass values to fit instead, as confounders=."


def _months_modelled(months: Any, date: str | None, design: Design | FitParams) -> Months | None:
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


def _refuse_outcome_as_predictor(frame: ModelFrame, outcome: Variable) -> None:
    y = np.asarray(frame.readings.get(outcome))
    if y.dtype.kind not in "fiub" or (y == y[0]).all():
        return
    for variable, reading in frame.readings.items():
        values = reading.current if variable.history else reading
        if (
            variable not in (outcome, _WEIGHT)
            and values.dtype.kind == "f"
            and np.array_equal(values, y)
        ):
            raise SkepiError(
                f"The column {variable.name!r} is equal to y, so it cannot be an exposure or "
                "a confounder. Leave it out, or name the exposures with exposures=."
            )
