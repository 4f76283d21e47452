"""The calendar of a season: a run of months, which may span the new year."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from skepi._arrays import Bools, Dates, Floats, Ints
from skepi._parameters import check_count
from skepi.exceptions import SkepiError

Months: TypeAlias = tuple[int, ...]

_LENGTHS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def check_months(months: Any) -> Months:
    """Distinct months, in the order given."""
    given = list(months) if isinstance(months, Iterable) and not isinstance(months, str) else []
    checked = tuple(check_count("Each of months", month, 1, 12) for month in given)
    if not checked or len(set(checked)) < len(checked):
        raise SkepiError(
            f"months must list each month once, such as (5, 6, 7, 8, 9), not {months!r:.60}."
        )
    return checked


def check_season(months: Any) -> Months:
    """Consecutive months, from the season's first to its last."""
    months = check_months(months)
    firsts = [month for month in months if (month - 2) % 12 + 1 not in months] or [months[0]]
    if len(firsts) > 1:
        raise SkepiError(
            f"A season's months must be consecutive, unlike {months}. List them all, as in "
            "(5, 6, 7, 8, 9) or (11, 12, 1, 2, 3)."
        )
    return tuple((firsts[0] + k - 1) % 12 + 1 for k in range(len(months)))


def in_months(days: Dates, months: Months) -> Bools:
    """Whether each day is in one of the months. A missing day is in none."""
    known = ~np.isnat(days)
    inside = np.zeros(len(days), dtype=bool)
    inside[known] = np.isin(periods(days[known], "M")[0] % 12 + 1, months)
    return inside


def month_starts(season: Months) -> Ints:
    """The day of the season on which each month starts, then the season's length."""
    return np.append(0, np.cumsum(_LENGTHS[np.array(season) - 1]))


def season_years(days: Dates, season: Months) -> Ints:
    """The year in which each day's season began."""
    return (periods(days, "M")[0] - season[0] + 1) // 12 + 1970


def season_days(days: Dates, season: Months) -> Floats:
    """Days since the season began. A leap February is squeezed into 28, so knots do not move."""
    months, elapsed = periods(days, "M")
    ends = (months + 1).astype("datetime64[M]").astype(days.dtype)
    lengths = (ends - days).astype(np.int64) + elapsed
    starts = month_starts(season)[(months - season[0] + 1) % 12]
    return starts + elapsed * _LENGTHS[months % 12] / lengths


def periods(days: Dates, unit: str) -> tuple[Ints, Ints]:
    """Months or years since 1970, and the days since each began. Casting each day is slower."""
    if not len(days):
        return days.astype(np.int64), days.astype(np.int64)
    numbers = days.view(np.int64)
    first, last = days[[numbers.argmin(), numbers.argmax()]].astype(f"datetime64[{unit}]")
    starts = np.append(np.arange(first, last), last).astype(days.dtype).view(np.int64)
    position = np.searchsorted(starts, numbers, side="right") - 1
    return position + first.astype(np.int64), numbers - starts[position]
