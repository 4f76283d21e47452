"""The functions that skepi adds to formulas."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms import TRANSFORMS, stateful_transform

from skepi._arrays import Dates, Floats, Ints
from skepi.exceptions import SkepiError
from skepi.preprocessing.columns import as_labels, as_numbers
from skepi.preprocessing.dates import as_dates
from skepi.preprocessing.spline import Knots

WITHOUT_ADJUSTMENT = "predict_rate_ratio and score do not need it."
_LONG_GAP = 90  # days without data that count as a break in a series, such as between summers
_SEASONS = ["DJF", "MAM", "JJA", "SON"]


def _dates(values: Any) -> Dates:
    return as_dates(pd.Series(values), "The date")


def _months(values: Any) -> Ints:
    """Months since January 1970."""
    return _dates(values).astype("datetime64[M]").astype(np.int64)


def _category(numbers: Ints) -> Any:
    """Categories when used as a term, yet numbers in ``month(date) > 6``."""
    return FactorValues(pd.Series(numbers), kind="categorical")


def year(date: Any) -> Any:
    """The calendar year, as a category."""
    return _category(_months(date) // 12 + 1970)


def month(date: Any) -> Any:
    """The month, 1 to 12, as a category."""
    return _category(_months(date) % 12 + 1)


def weekday(date: Any) -> Any:
    """The day of the week, from Monday = 0, as a category."""
    return _category((_dates(date).astype(np.int64) + 3) % 7)


def day_of_year(date: Any) -> pd.Series:
    """The day of the year, 1 to 366."""
    days = _dates(date)
    return pd.Series((days - days.astype("datetime64[Y]")).astype(np.int64) + 1)


def season(date: Any) -> pd.Series:
    """The meteorological season, named by its months so that it holds in both hemispheres."""
    return pd.Series(pd.Categorical.from_codes((_months(date) + 1) % 12 // 3, _SEASONS))


def holiday(date: Any, country: str | Sequence[Any], subdiv: str | None = None) -> pd.Series:
    """1 on the public holidays of a country (an ISO code), or on a list of dates."""
    import holidays

    days = _dates(date)
    if isinstance(country, str):
        years = np.unique(_months(days) // 12 + 1970).tolist()
        country = list(holidays.country_holidays(country.upper(), subdiv=subdiv, years=years))
    return pd.Series(np.isin(days, _dates(list(country))), dtype=float)


def category(values: Any) -> pd.Series:
    """Categories in which "missing" is a level of its own, so that no row is lost."""
    labels = as_labels(pd.Series(values), "category()")
    if not labels.isna().any():
        return pd.Series(labels)
    if "missing" not in labels.categories:
        labels = labels.add_categories("missing")
    return pd.Series(labels.fillna("missing"))


@stateful_transform
def ns(
    x: Any,
    df: int | None = None,
    *,
    knots: Sequence[Any] | None = None,
    boundary_knots: Sequence[Any] | None = None,
    per_year: float | None = None,
    _state: dict[str, Any],
    _context: Mapping[str, Any],
) -> Floats:
    """R's natural cubic spline. A spline of dates may give its degrees of freedom per year.

    ``_state["carried"]`` is what outlives a refit on other rows: a date spline's flexibility.
    """
    name = _context["_term"]
    x = pd.Series(x)
    dated = x.dtype.kind == "M"
    values = _days(x) if dated else as_numbers(x, name)
    if "knots" in _state:
        if dated:
            _refuse_unseen_dates(values, _state["seen"], name)
        else:
            _state["knots"].warn_if_far(values, name)
        return _state["knots"].basis(values)

    if per_year is not None and not (dated and df is None and knots is None and per_year > 0):
        raise SkepiError(f"In {name}, per_year needs dates, a positive value, and no df or knots.")
    inner, ends = (k if k is None or not dated else _days(k) for k in (knots, boundary_knots))
    refit = "carried" in _state
    carried = _state.setdefault("carried", {})
    if dated:
        _state["seen"] = seen = np.unique(values)
        gaps = np.diff(seen)
        years = (gaps[gaps <= _LONG_GAP].sum() + 1) / 365.25
        if per_year or df:
            per_year = carried.setdefault("per_year", per_year or (df or 0) / years)
            df = df if df and not refit else max(1, round(per_year * years))
    if refit and ends is None and np.ptp(values) == 0:
        return np.zeros((len(values), 1))
    if refit and ends is None and inner is not None:
        inner = [knot for knot in np.ravel(inner) if values.min() < knot < values.max()]
    _state["knots"] = Knots.place(values, df, inner, ends, name)
    return _state["knots"].basis(values)


def _days(dates: Any) -> Floats:
    return _dates(dates).astype(np.int64).astype(float)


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


def _lag(*args: Any, **kwargs: Any) -> None:
    raise SkepiError(
        "lag() shifts by row, which is wrong across gaps, cities and folds. Add lagged columns "
        "first, with skepi.preprocessing.Lags."
    )


DATE_TERMS = {f.__name__: f for f in (year, month, weekday, day_of_year, season, holiday)}
FUNCTIONS = {
    **TRANSFORMS,
    **DATE_TERMS,
    "ns": ns,
    "category": category,
    "lag": _lag,
    "exp10": lambda x: np.power(10.0, x),  # formulaic's raises x to the tenth power
    "sqrt": np.sqrt,
    "pd": pd,
}
