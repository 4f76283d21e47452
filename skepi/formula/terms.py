"""The functions that skepi adds to formulas, and those of formulaic's that it mends.

One that learns from the training rows is passed ``_name``, its term's text, and ``_state``, a dict
to fill. Only ``_state["carried"]`` outlives a refit on other rows.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import FactorValues
from numpy.typing import ArrayLike

from skepi._arrays import Dates, Floats
from skepi.data.columns import as_labels, as_numbers
from skepi.data.dates import as_dates
from skepi.data.labels import WITHOUT_ADJUSTMENT
from skepi.data.matrix import check_width
from skepi.data.seasons import check_season, periods, season_days, season_years
from skepi.exceptions import ExtrapolationWarning, SkepiError, TooFewDaysError, listed, warn
from skepi.preprocessing.spline import Knots

State = dict[str, Any]

_LONG_GAP = 90  # days without data that count as a break in a series, such as between summers
# How far from the nearest fitted day a seasonal curve still holds.
_REACH = np.timedelta64(15, "D")
_SEASONS = pd.CategoricalDtype(["DJF", "MAM", "JJA", "SON"])


class Factor(NamedTuple):
    """What ``C()`` gives: values to be taken as categories, and how to code them."""

    values: np.ndarray | pd.Categorical
    contrasts: object = None
    levels: Sequence[object] | None = None


def plain(values: Any) -> Any:
    """A NumPy or pandas array, whatever a formula's code gave."""
    if isinstance(values, Factor):
        return values.values
    if isinstance(values, pd.Series):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    return values if hasattr(values, "dtype") else np.asarray(values)


def finite(values: Any, name: str) -> Floats:
    """One finite number for each row."""
    values = plain(values)
    if values.ndim != 1:
        raise SkepiError(f"{name!r} needs one number for each row, not the shape {values.shape}.")
    # Missing and infinite values are reported here: their positions are not the user's rows.
    numbers = values if values.dtype == np.float64 else as_numbers(values, name)
    if not np.isfinite(numbers).all():
        raise SkepiError(
            f"{name!r} is infinite or undefined on {(~np.isfinite(numbers)).sum()} row(s), as with "
            "the log of zero. Change the term, or set those values to NaN to leave the rows out."
        )
    return numbers


def _dates(values: Any) -> Dates:
    days = as_dates(np.atleast_1d(values) if np.ndim(values) == 0 else plain(values), "date")
    if np.isnat(days).any():
        raise ValueError("it is given a missing date")
    return days


def _days(dates: ArrayLike) -> Floats:
    return _dates(dates).astype(np.int64).astype(float)


def year(date: ArrayLike) -> pd.Series:
    """The calendar year."""
    return pd.Series(periods(_dates(date), "Y")[0] + 1970, copy=False)


def month(date: ArrayLike) -> pd.Series:
    """The month, 1 to 12."""
    return pd.Series(periods(_dates(date), "M")[0] % 12 + 1, copy=False)


def weekday(date: ArrayLike) -> pd.Series:
    """The day of the week, from Monday = 0."""
    return pd.Series((_dates(date).astype(np.int64) + 3) % 7, copy=False)


def day_of_year(date: ArrayLike) -> pd.Series:
    """The day of the year, 1 to 366."""
    return pd.Series(periods(_dates(date), "Y")[1] + 1, copy=False)


def season(date: ArrayLike) -> pd.Series:
    """The meteorological season, named by its months so that it holds in both hemispheres."""
    codes = (periods(_dates(date), "M")[0] + 1) % 12 // 3
    return pd.Series(pd.Categorical.from_codes(codes, dtype=_SEASONS))


def season_year(date: ArrayLike, months: Sequence[int]) -> pd.Series:
    """The year in which the season of these months began."""
    return pd.Series(season_years(_dates(date), check_season(months)), copy=False)


def day_of_season(
    date: ArrayLike, months: Sequence[int], *, _state: State | None = None, _name: str = ""
) -> pd.Series:
    """Days since the season of these months began, from 0."""
    days = _dates(date)
    if _state is not None:
        seen = _state.setdefault("seen", np.unique(days))
        far = np.searchsorted(seen, days - _REACH) == np.searchsorted(seen, days + _REACH, "right")
        if far.any():
            raise SkepiError(
                f"{days[far][0]} is over {_REACH} from any date that was fitted, and a "
                f"season's curve cannot be extrapolated. {WITHOUT_ADJUSTMENT}"
            )
    return pd.Series(season_days(days, check_season(months)), copy=False)


def holiday(date: ArrayLike, country: str | Sequence[str], subdiv: str | None = None) -> pd.Series:
    """1 on the public holidays of a country (an ISO code), or on a list of dates."""
    days = _dates(date)
    if isinstance(country, str):
        years = tuple(np.unique(year(days).to_numpy()).tolist())
        return pd.Series(np.isin(days, _holidays(country.upper(), subdiv, years)), dtype=float)
    return pd.Series(np.isin(days, _dates(country)), dtype=float)


@lru_cache(maxsize=64)
def _holidays(country: str, subdiv: str | None, years: tuple[int, ...]) -> Dates:
    from holidays import country_holidays

    if subdiv:
        whole = country_holidays(country)
        known = {
            code.casefold(): code for code in (*whole.subdivisions_aliases, *whole.subdivisions)
        }
        subdiv = known.get(str(subdiv).casefold(), subdiv)
    remedy = "Give the holidays as a list of dates, as in holiday(date, ['2001-01-01', ...])."
    try:
        # India's calendar only warns of years whose movable feasts it lacks.
        with warnings.catch_warnings(action="error", category=UserWarning):
            calendar = country_holidays(country, subdiv, years)
    except UserWarning as warning:
        raise SkepiError(f"The calendar of {country} is incomplete. {warning} {remedy}") from None
    if lacking := [y for y in years if not calendar.start_year <= y <= calendar.end_year]:
        raise SkepiError(
            f"The calendar of {country} covers {calendar.start_year} to {calendar.end_year}, so "
            f"the holidays of {listed(lacking, 3)} would pass for working days. {remedy}"
        )
    return np.array(list(calendar), dtype="datetime64[D]")


def category(values: ArrayLike) -> pd.Series:
    """Categories in which "missing" is a level of its own, so that no row is lost."""
    labels = as_labels(plain(values), "category()")
    if not labels.isna().any():
        return pd.Series(labels)
    if "missing" not in labels.categories:
        labels = labels.add_categories("missing")
    return pd.Series(labels.fillna("missing"))


def factor(
    values: ArrayLike, contrasts: object = None, *, levels: Sequence[object] | None = None
) -> Factor:
    """``C()``. formulaic's would code a value outside ``levels`` as the reference."""
    if levels is not None and (others := set(plain(values).tolist()) - set(levels)):
        raise ValueError(f"its levels lack {listed(sorted(others, key=str))}")
    return Factor(plain(values), contrasts, levels)


def cut(x: pd.Series, bins: ArrayLike, *args: object, **options: object) -> pd.Series:
    """``pd.cut``, whose edges would move with the rows if it were given only their number."""
    if np.ndim(bins) == 0:
        raise ValueError("pd.cut needs fixed edges, as in pd.cut(x, [-50, 10, 50])")
    return pd.cut(x, bins, *args, **options)


def ns(
    x: Any,
    df: int | None = None,
    *,
    knots: Any = None,
    boundary_knots: Any = None,
    per_year: float | None = None,
    _state: State,
    _name: str,
) -> Floats:
    """R's natural cubic spline. A spline of dates may give its degrees of freedom per year."""
    x = plain(x)
    dated = x.dtype.kind == "M"
    values = _days(x) if dated else finite(x, _name)
    if dated != _state.get("carried", {}).get("dated", dated):
        raise SkepiError(f"{_name} needs dates in both fit and later calls, or numbers in both.")
    if "knots" in _state:
        if dated:
            _refuse_unseen_dates(values, _state["seen"], _name)
        else:
            _state["knots"].warn_if_far(values, _name)
        return _state["knots"].basis(values)

    if per_year is not None and not (dated and df is None and knots is None and per_year > 0):
        raise SkepiError(f"In {_name}, per_year needs dates, a positive value, and no df or knots.")
    inner, ends = (k if k is None or not dated else _days(k) for k in (knots, boundary_knots))
    years = 0.0
    if dated:
        _state["seen"] = np.unique(values)
        gaps = np.diff(_state["seen"])
        years = (gaps[gaps <= _LONG_GAP].sum() + 1) / 365.25
    if "carried" in _state:
        placed = _place_again(values, df, inner, ends, years, _state["carried"], _name)
    else:
        _refuse_compact_dates(values, _name)
        df = max(1, round(per_year * years)) if per_year else df
        placed = Knots.place(values, df, inner, ends, _name)
        per_year = per_year or (placed.df / years if dated else None)
        _state["carried"] = {"dated": dated, "per_year": per_year, "boundary": placed.boundary}
    check_width(len(values), placed.df)
    _state["knots"] = placed
    return placed.basis(values)


def _place_again(
    x: Floats, df: int | None, inner: Any, ends: Any, years: float, carried: State, name: str
) -> Knots:
    """Knots for held-out rows, which may cover other years or a sliver of the training range."""
    low, high = float(x.min()), float(x.max())
    if low == high:
        return Knots(np.empty(0), (low, low + max(1.0, abs(low))))
    first, last = carried["boundary"]
    if carried["dated"] and (inner is None or low < first or high > last):
        return Knots.place(x, max(1, round(carried["per_year"] * years)), name=name)
    if inner is not None:
        if ends is None:
            inner = [knot for knot in np.ravel(inner) if low < knot < high]
        return Knots.place(x, None, inner, ends, name)
    if ends is not None and len(np.unique(x[(first <= x) & (x <= last)])) < 2:
        df = 1
    return Knots.place(x, df, None, ends, name)


def _refuse_compact_dates(x: Floats, name: str) -> None:
    """As numbers, 20011231 and 20020101 are 8,870 days apart."""
    if 19000101 <= x.min() < x.max() <= 21001231:
        months, days = x // 100 % 100, x % 100
        if (np.isin(months, range(1, 13)) & np.isin(days, range(1, 32))).all():
            raise SkepiError(
                f"{name} is given yyyymmdd dates as numbers. Use per_year=, or convert the column "
                "with pandas.to_datetime(..., format='%Y%m%d')."
            )


def _refuse_unseen_dates(days: Floats, seen: Floats, name: str) -> None:
    padded = np.concatenate([[-np.inf], seen, [np.inf]])
    after = np.searchsorted(padded, days)
    outside = (padded[after] != days) & (padded[after] - padded[after - 1] > _LONG_GAP)
    if outside.any():
        first = np.datetime64(int(days[outside][0]), "D")
        raise SkepiError(
            f"{first} is outside the dates that {name} was fitted on, and a time trend cannot be "
            f"extrapolated. {WITHOUT_ADJUSTMENT}"
        )


def mended(
    transform: Callable[..., Any], x: Any, *args: Any, _state: State, _name: str, **options: Any
) -> Any:
    """One of formulaic's scalings or bases, which give NaN or noise on too few distinct values."""
    x = finite(x, _name)
    if "distinct" in _state:
        _warn_if_far(x, _state, _name)
    else:
        _state["distinct"] = np.unique(x)
    distinct, width = _state["distinct"], _state.get("carried", {}).get("width")
    if width is not None and len(distinct) <= width:  # a refit: these span every function of x
        return (x[:, None] == distinct[1:]).astype(float) if width > 1 else np.zeros(len(x))
    if width is not None and "knots" in options and not {"lower_bound", "upper_bound"} & {*options}:
        inside = [k for k in options["knots"] if distinct[0] < k < distinct[-1]]
        options["knots"] = inside or [np.median(distinct)]  # cr() cannot do without one
    result = transform(x, *args, _state=_state.setdefault("own", {}), **options)
    if isinstance(result, FactorValues):  # a basis, whose columns formulaic numbers from 1
        numbered = result.items() if isinstance(result, dict) else enumerate(result.T, 1)
        result = dict(numbered)
    if width is None:
        width = len(result) if isinstance(result, dict) else np.size(result) // len(x)
        if len(distinct) <= width:
            raise TooFewDaysError(
                f"{_name} has {len(distinct)} distinct value(s) to work on, and needs "
                f"{width + 1}. Use a simpler term, or leave it out."
            )
        _state["carried"] = {"width": width}
    return result


def _warn_if_far(x: Floats, state: State, name: str) -> None:
    low, high = state["distinct"][[0, -1]]
    far = np.maximum(low - x, x - high) > (high - low) / 2
    if state["carried"]["width"] > 1 and far.any():
        warn(
            f"{name} is given {x[far][0]:g}, far outside the range it was fitted on ({low:g} to "
            f"{high:g}). Check the units, or fit on data that cover these values.",
            ExtrapolationWarning,
        )


def remembered(summary: Callable[[], Any], n_rows: int, *, _state: State, _name: str) -> Any:
    """The training rows' value of a summary such as ``x.mean()``, unless it is one per row."""
    if "value" in _state:
        return _state["value"]
    value = summary()
    if np.shape(value)[:1] != (n_rows,):
        _state["value"] = value
    return value
