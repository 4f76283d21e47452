"""Notice numbers that stand for a missing value, such as -999."""

import re

import numpy as np

from skepi._arrays import Dates, Floats
from skepi.exceptions import SkepiError

# Runs of nines; surveys' "refused" and "not known"; and the fill values of 16-bit and netCDF files.
_CODE = re.compile(
    r"-9|-?(9{2,}(\.9+)?|9\.9{2,}|9{2,}[678]|7{3,}|8{3,}|3276[678]|65535|9\.96921e\+36|1e\+[23]\d)"
    r"|-(77|88|9[678])"
)
_EARLY = ["0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01"]
_LATE = ["2099-12-31", "2999-12-31", "9999-01-01", "9999-09-09", "9999-12-31"]
_DATE_CODES = frozenset(np.array(_EARLY + _LATE, dtype="datetime64[D]").tolist())
_TAIL = 10  # distinct values, whose spacing shows how far a true extreme could lie
_ENOUGH = 20  # other values, for a column's range to be known


def is_code(value: float) -> bool:
    """Seven digits are compared, which survive storage as a 32-bit float."""
    return abs(value) >= 9 and _CODE.fullmatch(_spell(value)) is not None


def refuse_missing_code(values: Floats, extreme: float, name: str) -> None:
    """Refuse a column's least or greatest value, if it is a code that lies far from the rest.

    A true 99 or 999 among values that come near it is let through.
    """
    if not is_code(extreme):
        return
    side = 1 if extreme > 0 else -1
    distinct, counts = np.unique(side * values[~np.isnan(values)], return_counts=True)
    if distinct[-1] != side * extreme:
        return
    n_others = len(distinct)
    while n_others and is_code(side * distinct[n_others - 1]):  # as with 997, 998 and 999
        n_others -= 1
    rest = distinct[:n_others]
    if n_others and _stands_apart(abs(extreme), counts[-1], rest, counts[:n_others].sum(), side):
        low, high = np.sort(side * rest[[0, -1]])
        rows = np.flatnonzero(values == extreme)
        raise SkepiError(
            f"{name!r} is {_spell(extreme)} on {len(rows)} row(s), first at row {rows[0]}, far "
            f"outside its other values ({low:g} to {high:g}). That looks like a code for a missing "
            "value: set it to NaN, as pandas.read_csv(na_values=...) does. If it is a true value, "
            "change it by a trifle, such as 0.01%."
        )


def refuse_missing_codes(matrix: np.ndarray, names: list[str], declared: float | None) -> None:
    """For many columns at once, of any numeric dtype. A ``declared`` code is let through."""
    for extreme in (np.fmin, np.fmax):
        ends = extreme.reduce(matrix, axis=0, initial=0).astype(float)
        for j in np.flatnonzero(np.abs(ends) >= 9):
            if is_code(ends[j]) and matrix[:, j].dtype.type(ends[j]) != declared:
                refuse_missing_code(matrix[:, j].astype(float), ends[j], names[j])


def refuse_date_code(days: Dates, name: str) -> None:
    """Refuse the stand-ins of databases and spreadsheets, if they lie years from all other days."""
    known = days[~np.isnat(days)]
    numbers = known.view(np.int64)  # whose extremes are found far sooner
    for end in known[[numbers.argmin(), numbers.argmax()]] if len(known) else ():
        rest = known[known != end] if end.item() in _DATE_CODES else ()
        if len(rest) and np.abs(rest - end).min() > np.timedelta64(5 * 365, "D"):
            raise SkepiError(
                f"{name!r} is {end} on {len(known) - len(rest)} row(s), years from its other "
                "dates. That looks like a code for a missing date: leave it blank."
            )


def _stands_apart(code: float, n_coded: int, rest: Floats, n_rest: int, side: int) -> bool:
    """``rest`` are the distinct other values in order, with their signs turned so that the code
    lies above them."""
    gap, tail = code - rest[-1], rest[-_TAIL:]
    if n_rest < _ENOUGH:
        return bool(code >= 999 and gap > 10 * np.abs(rest).max())
    beyond_tail = gap * min(n_coded, 3) > 10 * (tail - tail[0]).mean()
    only_negative = side < 0 and rest[-1] <= 0 and (n_coded > 1 or code > 10)
    return bool(beyond_tail and (only_negative or gap > (rest[-1] - rest[0]) / 2))


def _spell(value: float) -> str:
    return f"{value:.0f}" if 1e7 <= abs(value) < 1e15 else f"{value:.7g}"
