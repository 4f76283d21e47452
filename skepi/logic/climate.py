"""Refuse weather in other units than a rule was learned in, and a warm season that is cold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skepi._arrays import Bools, Dates, Floats, Ints
from skepi.data.seasons import Months, in_months, periods
from skepi.data.table import Table
from skepi.exceptions import SkepiError, listed

# Temperatures and their differences are in Celsius throughout.
_COLDEST = -70.0
_LEAST_SPREAD = 1.7  # between the 5th and 95th percentiles of a summer, even in the tropics
_COLDER_SEASON = 3.0  # a smaller gap from the other months is a place without seasons
_TROPICAL = 24.0  # a season so warm may dip in the middle, with the rains


class Unit(NamedTuple):
    name: str
    zero: float
    degree: float

    def celsius(self, values: Floats) -> Floats:
        return (values - self.zero) / self.degree


_UNITS = (
    Unit("Celsius", 0, 1),
    Unit("Fahrenheit", 32, 1.8),
    Unit("kelvin", 273.15, 1),
    Unit("tenths of a degree Celsius", 0, 10),
    Unit("tenths of a degree Fahrenheit", 320, 18),
)


@dataclass(frozen=True)
class Climate:
    """A metric's unit, its three warmest months, and its 95th percentile in them."""

    unit: Unit
    summer: Months
    hot: float
    date: str | None

    @classmethod
    def of(cls, values: Floats, months: Ints, date: str | None) -> "Climate | None":
        """None if the values are like no summer's temperatures, in any unit."""
        values, months = values[known := ~np.isnan(values)], months[known]
        if not len(values):
            return None
        summer = _warmest(values, months, 3)
        warm = np.isin(months, summer) if summer else values >= np.median(values)
        ends = _ends(values[warm])
        for unit in _UNITS:
            low, hot = unit.celsius(ends)
            if low > 0 and 8 < hot < 52 and hot - low < 25:
                return cls(unit, summer, hot, date)
        return None

    def check(self, table: Table, column: str) -> None:
        """Refuse values that are no weather in this unit, and are weather in another."""
        values = table.numbers(column)
        if not (known := ~np.isnan(values)).any():
            return
        ends = _ends(values[known])
        if self._possible(self.unit, ends):
            others = self._likelier_units(table, values, ends)
        else:
            others = [unit for unit in _UNITS if self._possible(unit, ends)]
        if others:
            other = min(others, key=lambda unit: abs(unit.celsius(ends)[1] - self.hot) > 15)
            raise SkepiError(
                f"{column!r} seems to be in {other.name}, but the rule was learned in "
                f"{self.unit.name}: its warm days are near {ends[1]:.4g}, where summer's were near "
                f"{self.unit.zero + self.unit.degree * self.hot:.4g}. Convert the metric and its "
                "lags to the units that the rule was learned in."
            )

    def _possible(self, unit: Unit, ends: Floats) -> bool:
        low, high = unit.celsius(ends)
        return bool(low > _COLDEST and high < max(self.hot + 25, 45))

    def _likelier_units(self, table: Table, values: Floats, ends: Floats) -> list[Unit]:
        """Those that make a summer of days that, as they stand, are too cold or steady for one."""
        known = ~np.isnan(values)
        if self.date in table.names:
            summer = values[known & in_months(table.dates(self.date), self.summer)]
        else:  # fewer days could all be of winter
            summer = values[values >= np.nanmedian(values)] if known.sum() >= 365 else values[:0]
        if len(summer) < 7:  # one July day at 29 may be a southern frost
            return []
        own = _ends(summer)
        low, hot = self.unit.celsius(own)
        cold = max(hot, self.unit.celsius(ends)[1]) < min(10, self.hot - 10)
        steady = len(summer) >= 60 and 0 < hot - low < _LEAST_SPREAD
        return [
            unit
            for unit in _UNITS
            if (cold or (steady and self.unit.degree >= 5 * unit.degree))
            and abs(unit.celsius(own)[1] - self.hot) < (15 if self.date in table.names else 10)
            and unit != self.unit
        ]


def months_of(dates: Dates) -> Ints:
    """Each row's month, or 0 if it has no date."""
    months, known = np.zeros(len(dates), dtype=np.intp), ~np.isnat(dates)
    months[known] = periods(dates[known], "M")[0] % 12 + 1
    return months


def checked_climates(
    table: Table,
    lags: dict[str, list[str]],
    date: str | None,
    dates: Dates | None,
    rows: Ints,
    season: Months | None,
) -> dict[str, Climate]:
    """The climate of each column of lags, once the season of the ``rows`` modelled is known
    not to be cold."""
    months = np.zeros(table.n_rows, dtype=np.intp) if dates is None else months_of(dates)
    metrics = {name: table.numbers(columns[0]) for name, columns in lags.items()}
    found = {name: Climate.of(values, months, date) for name, values in metrics.items()}
    climates = {name: climate for name, climate in found.items() if climate}
    _refuse_cold_season(metrics, climates, months, rows, season)
    return {column: climates[name] for name in climates for column in lags[name]}


def _refuse_cold_season(
    metrics: dict[str, Floats],
    climates: dict[str, Climate],
    months: Ints,
    rows: Ints,
    season: Months | None,
) -> None:
    """The ``rows`` modelled must not be of months much colder than the others.

    Without other months, a ``season`` that is colder in the middle than at both ends is a winter.
    """
    celsius = [climate.unit.celsius(metrics[name]) for name, climate in climates.items()]
    values = np.mean(celsius or [*metrics.values()], axis=0)
    known = ~np.isnan(values)
    modelled = (
        np.isin(months, months[rows]) if months.any() else np.bincount(rows, None, len(months)) > 0
    )
    inside, outside = known & modelled, known & ~modelled & ((months > 0) == months.any())
    if not inside.any():
        return
    if outside.sum() >= inside.sum() / 2:
        gap = values[outside].mean() - values[inside].mean()
        if not climates or gap < _COLDER_SEASON:
            return
        cause = f"average {gap:.1f} C below the other days"
        warm = _warmest(values[known], months[known], 5)
    elif (
        season
        and _dips(values, months, inside, season)
        and not (climates and values[inside].mean() > _TROPICAL)
    ):
        cause = "are colder in the middle of the season than at both ends"
        warm = tuple((month + 5) % 12 + 1 for month in season)
    else:
        return
    example = f", as in Adjustment.warm_season(months={warm})" if warm else ""
    raise SkepiError(
        f"The months modelled are the cold season: by {listed(metrics)}, their days {cause}. "
        f"Give the warm months and their days{example}. To study the cold months on purpose, pass "
        "only their rows, and name no months or season."
    )


def _dips(values: Floats, months: Ints, inside: Bools, season: Months) -> bool:
    """By over three standard errors, where weather takes about six days to be forgotten."""
    parts = [values[inside & np.isin(months, m)] for m in (season[:1], season[1:-1], season[-1:])]
    if min(map(len, parts)) < 20:
        return False
    first, middle, last = (part.mean() for part in parts)
    error = np.sqrt(6 * np.dot([0.25, 1, 0.25], [part.var() / len(part) for part in parts]))
    return bool(min(first, last) - middle > 0.5 and (first + last) / 2 - middle > 3 * error)


def _warmest(values: Floats, months: Ints, length: int) -> Months:
    """The run of months with the highest mean, among those with the most months of data."""
    days = np.bincount(months, minlength=13)
    if not days[1:].any():
        return ()
    runs = (np.arange(12)[:, None] + np.arange(length)) % 12 + 1
    means = np.bincount(months, values, 13)[runs].sum(axis=1) / days[runs].sum(axis=1).clip(1)
    return tuple(runs[np.lexsort((means, (days[runs] > 0).sum(axis=1)))[-1]].tolist())


def _ends(values: Floats) -> Floats:
    return np.asarray(np.quantile(values, [0.05, 0.95]))
