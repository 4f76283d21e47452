"""The public description of what to adjust for."""

import keyword
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skepi._estimator import Estimator
from skepi._parameters import check_count
from skepi.data.frame import ModelFrame
from skepi.data.seasons import check_season, month_starts
from skepi.data.series import DatedArray, find_series_dates
from skepi.data.study import Study
from skepi.data.table import Table, remember_columns, table_as_fitted
from skepi.exceptions import SkepiError
from skepi.formula.design import Design
from skepi.formula.parse import parse_expression, parse_terms

_EXAMPLES = {"formula": "rain + ns(tmax, 3)", "strata": "year:month", "offset": "log(population)"}


class Adjustment(Estimator):
    """Confounders, strata and an offset, written in terms of the columns of X.

    A formula is Python code, so take it only from people you trust. Column names and labels are
    never evaluated.

    Parameters
    ----------
    formula : str, optional
        Confounder terms, such as ``"ns(temperature, 4) + holiday(date, 'GB')"``. The manual's
        page on confounders lists the functions.
    strata : str, optional
        Factors joined by ``:``. Days are compared only within their combinations.
    offset : str, optional
        An expression on the log scale, such as ``"log(population)"``.

    Examples
    --------
    >>> import pandas as pd
    >>> days = pd.DataFrame({"date": ["2024-01-01", "2024-01-02"], "rain": [0.0, 3.5]})
    >>> adjust = Adjustment("rain", strata="year(date):month(date):weekday(date)")
    >>> adjust.fit(days).matrices(days)["strata"].tolist()
    ['2024:1:0', '2024:1:1']
    """

    def __init__(
        self, formula: str | None = None, *, strata: str | None = None, offset: str | None = None
    ) -> None:
        self.formula = formula
        self.strata = strata
        self.offset = offset

    @classmethod
    def case_crossover(
        cls,
        date: str = "date",
        *,
        temperature: str | None = None,
        temperature_lag: int = 21,
        by: str | None = None,
        dew_point: str | None = None,
        extra: str | Sequence[str] = (),
        offset: str | None = None,
    ) -> Self:
        """The time-stratified case-crossover model, with three weeks of temperature.

        Days are matched on year, month and weekday, and a day-of-year spline with two inner knots
        takes up the season within a month.

        Parameters
        ----------
        date : str
            The date column.
        temperature : str, optional
            A daily temperature, best the mean. It gets a ``distributed_lag``, so the first 21 days
            of each series are lost.
        temperature_lag : int
            The days that its effect lasts. 0 gives the terms of Gass et al. (2015), a cubic in
            each season, for a temperature that is already averaged or is not known daily.
        by : str, optional
            The column that tells stacked places or subgroups apart. Each gets its own strata and
            its own curves.
        dew_point : str, optional
            A column that gets a cubic. Gass et al. have the 3-day mean of the dew point.
        extra : str or list of str, optional
            More formula terms.
        offset : str, optional

        Examples
        --------
        >>> Adjustment.case_crossover(temperature="tmean").formula
        'distributed_lag(tmean, 21) + ns(day_of_year(date), 3)'
        """
        date, lag = quoted(date), check_count("temperature_lag", temperature_lag, least=0)
        each, within = (f"C({quoted(by)}):", f", by={quoted(by)}") if by else ("", "")
        weather = temperature and f"distributed_lag({quoted(temperature)}, {lag}{within})"
        if temperature and not lag:
            weather = f"poly({quoted(temperature)}, 3) * season({date})"
            weather = f"({weather})" if by else weather
        terms = [
            weather,
            dew_point and f"poly({quoted(dew_point)}, 3)",
            f"ns(day_of_year({date}), 3)",
        ]
        terms = [term and each + term for term in terms]
        strata = f"{quoted(by) + ':' if by else ''}year({date}):month({date}):weekday({date})"
        return cls(_formula(terms, extra), strata=strata, offset=offset)

    @classmethod
    def warm_season(
        cls,
        date: str = "date",
        *,
        months: Iterable[int] = (5, 6, 7, 8, 9),
        country: str | None = None,
        subdiv: str | None = None,
        dew_point: str | None = None,
        extra: str | Sequence[str] = (),
        offset: str | None = None,
    ) -> Self:
        """A time-series model of the warm months alone. Rows in other months are left out.

        Each year's season is a stratum and has its own natural spline, with a knot at the start
        of each month. Weekdays are adjusted for.

        Parameters
        ----------
        date : str
            The date column.
        months : sequence of int
            Consecutive months. ``(11, 12, 1, 2, 3)`` is one season, named by its first year.
        country, subdiv : str, optional
            ISO codes, such as ``"US"`` and ``"GA"``, for an indicator of public holidays.
        dew_point : str, optional
            A column that gets a natural spline with two inner knots, at its tertiles.
        extra : str or list of str, optional
            More formula terms.
        offset : str, optional

        Examples
        --------
        >>> Adjustment.warm_season(months=(12, 1, 2)).strata
        'season_year(date, (12, 1, 2))'
        """
        if subdiv and not country:
            raise SkepiError(f"subdiv={subdiv!r} needs its country, such as country='US'.")
        date, season = quoted(date), check_season(months)
        _, *inner, length = month_starts(season).tolist()
        year = f"season_year({date}, {season})"
        knots = f"knots={inner}, boundary_knots=[0, {length - 1}]"
        region = f", subdiv={subdiv!r}" if subdiv else ""
        terms = [
            f"{year}:ns(day_of_season({date}, {season}), {knots})",
            f"weekday({date})",
            country and f"holiday({date}, {country!r}{region})",
            dew_point and f"ns({quoted(dew_point)}, 3)",
        ]
        return cls(_formula(terms, extra), strata=year, offset=offset)

    def fit(self, frame: Any, y: Any = None) -> Self:
        """Learn knots and levels from the rows that have every column needed."""
        table, design = Table(frame), self._parse()
        usable = ModelFrame.read(design.variables, {"X": table}).usable()
        return self._adopt(table, *design.fit(Study.of_rows(usable)))

    def matrices(self, frame: Any) -> dict[str, Any]:
        """The fit params for these rows: those of ``confounders``, ``strata``, ``offset`` in use.

        Every row keeps its place. One that is incomplete or out of season holds NaN, and None as
        its stratum. The arrays of a daily series carry its dates to the model that is given them.
        """
        check_is_fitted(self)
        tables = {"X": table_as_fitted(self, frame)}
        complete = ModelFrame.read(self.design_.variables, tables).complete()
        built = self.design_.apply(Study.of_rows(complete))
        params = {}
        if self.design_.terms:
            params["confounders"] = complete.in_place(built.dense_confounders)
        if built.strata is not None:
            params["strata"] = complete.in_place(np.asarray(built.strata, dtype=object), None)
        if built.offset is not None:
            params["offset"] = complete.in_place(built.offset)
        dates = find_series_dates(tables, self.design_.date)
        if dates is None:
            return params
        return {name: DatedArray.of(values, dates) for name, values in params.items()}

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns of ``matrices(frame)["confounders"]``."""
        check_is_fitted(self)
        return np.array(self._names, dtype=object)

    def _parse(self) -> Design:
        for name, text in self.get_params().items():
            if not isinstance(text, str | None):
                raise SkepiError(
                    f"An Adjustment's {name} is text that names columns of X, such as "
                    f"{_EXAMPLES[name]!r}, not a {type(text).__name__}. Values go to fit instead, "
                    "as fit params."
                )
        strata = parse_terms(self.strata, "label") if self.strata else ()
        if len(strata) > 1:
            raise SkepiError(
                f"The strata {self.strata!r} must be one term. Join factors with ':' to match on "
                "all of them, or move additive factors to the formula."
            )
        return Design(
            parse_terms(self.formula, "covariate") if self.formula else (),
            strata[0] if strata else (),
            parse_expression(self.offset, "number") if self.offset else None,
        )

    def _adopt(self, table: Table, design: Design, built: Study) -> Self:
        remember_columns(self, table)
        self.design_, self._names = design, built.confounder_names
        return self


def _formula(terms: list[str | None], extra: str | Sequence[str]) -> str:
    """A preset's terms that are in use, and then the user's."""
    return " + ".join(filter(None, [*terms, *([extra] if isinstance(extra, str) else extra or ())]))


def quoted(column: str) -> str:
    """A column name as it must be written in a formula."""
    if not isinstance(column, str):
        raise SkepiError(f"Expected a column name, not a {type(column).__name__}.")
    if column.isascii() and column.isidentifier() and not keyword.iskeyword(column):
        return column
    if set(column) & set("`\\\n"):
        raise SkepiError(f"The column name {column!r} cannot stand in a formula. Rename it.")
    return f"`{column}`"
