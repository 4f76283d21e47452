"""Read one column as calendar days, however it is spelled. Nothing is guessed."""

import re
from datetime import datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from skepi._arrays import Dates, Ints
from skepi.exceptions import SkepiError

_DAY = np.dtype("datetime64[D]")
_MISSING = ("", "nan", "nat")  # blank, or what astype(str) makes of a missing value

_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?"
_OFFSET = r"[+-]\d\d(?::?\d\d)?"
_ISO_LINES = re.compile(rf"(?:[12]\d\d\d-\d\d-\d\d(?:[T ]{_CLOCK}(?:Z|{_OFFSET})?)?\n)*+", re.ASCII)
_TIME = re.compile(rf"(?:t|:|,? ){_CLOCK}(?: ?[ap]m)?(?: ?z| [a-z]{{3,4}})?(?: ?{_OFFSET})?$")
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b(?: of\b)?")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:\.0*)?")
_WORD = re.compile(r"\d+|[^\d\s,./-]+")
_YEAR = re.compile(r"[12]\d{3}")
_CERTAIN = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d")
_ROUND_TIME = re.compile(r"[ t]?(\d\d?):(\d\d)(?::00(?:\.0+)?)? ?(z|utc|gmt|\+00(?::?00)?)?", re.I)
_SINCE_1970 = re.compile(r"1970-01-01[T ][\d:]+\.0*[1-9]")

_DAY_SECONDS = 86_400
_FEW_TIMES = 6  # of day, as stamped on a few cities' days; the times of cases are more varied


def as_dates(values: Any, name: str) -> Dates:
    """Calendar days, with NaT for missing or blank. A time of day and its zone are dropped.

    Local midnights that were converted to UTC are refused if that moved them to the day before.

    Parameters
    ----------
    values : numpy.ndarray, pandas array or pandas.Series
        Datetimes, daily periods, ``datetime.date`` objects, yyyymmdd numbers, or text with a
        four-digit year. Text such as 05/03/2001 is read only if other values in the column prove
        whether the day or the month comes first.
    name : str
        The column's name, for messages.

    Returns
    -------
    ndarray of datetime64[D], shape (n_rows,)

    Examples
    --------
    >>> import numpy as np
    >>> as_dates(np.array(["05.03.2001", "25.03.2001", "5 Apr 2001", ""]), "date").tolist()
    [datetime.date(2001, 3, 5), datetime.date(2001, 3, 25), datetime.date(2001, 4, 5), None]
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, levels = pd.factorize(pd.Categorical(values))
        days = as_dates(np.asarray(levels, dtype=object), name)
        return np.append(days, np.array(["NaT"], dtype=_DAY))[codes]
    if values.dtype.kind == "M":
        return _read_datetimes(values, name)
    if values.dtype.kind == "f" and values.dtype.itemsize < 8:
        raise SkepiError(
            f"{name!r} is {values.dtype}, which is too coarse to hold yyyymmdd dates exactly. "
            "Read the column from its source as integers, text or dates."
        )
    cells = np.asarray(values.astype(str) if values.dtype.kind == "S" else values, dtype=object)
    present = ~pd.isna(cells)
    days = np.full(len(cells), "NaT", dtype=_DAY)
    texts = list(map(str, cells[present]))
    days[present] = _read_text(texts, name)
    if ":" in "".join(texts):
        _check_written_times(texts, days[present], name)
    return days


def is_utc(zone: tzinfo | None) -> bool:
    """Under any of its names. A zone with summer time has no offset without a date."""
    return zone is not None and zone.utcoffset(None) == timedelta(0)


def _read_datetimes(values: Any, name: str) -> Dates:
    zone = None
    if not isinstance(values.dtype, np.dtype):
        index = pd.DatetimeIndex(values)
        zone, values = index.tz, index.tz_localize(None)
    stamps = np.asarray(values)
    days = stamps.astype(_DAY)
    if (stamps > days).any():
        stamps = stamps[~np.isnat(stamps)]
        seconds = stamps.astype("datetime64[s]")
        if (stamps == seconds).all():
            if zone is None or is_utc(zone):
                _refuse_moved_midnights(seconds.astype(np.int64), zone is not None, name)
        elif (stamps.astype(_DAY) == np.datetime64("1970-01-01")).all():
            raise _read_as_1970(name)
    return days


def _check_written_times(texts: list[str], days: Dates, name: str) -> None:
    if _SINCE_1970.match(max(texts)) and not days[~np.isnat(days)].astype(np.int64).any():
        raise _read_as_1970(name)
    tails = [text[text.find(":") - 2 :] if ":" in text else "00:00" for text in texts]
    codes, clocks = pd.factorize(np.array(tails, dtype=object))
    found = [match for clock in clocks if (match := _ROUND_TIME.fullmatch(clock.strip()))]
    if len(found) == len(clocks):
        times = np.array([3600 * int(match[1]) + 60 * int(match[2]) for match in found])
        known = ~np.isnat(days)
        seconds = days[known].astype(np.int64) * _DAY_SECONDS + times[codes[known]]
        _refuse_moved_midnights(seconds, any(match[3] for match in found), name)


def _read_as_1970(name: str) -> SkepiError:
    return SkepiError(
        f"Every date in {name!r} is 1970-01-01, as when numbers such as 20010325 are taken for "
        "fractions of a second. Pass yyyymmdd numbers as they are, or convert them with "
        "pandas.to_datetime(..., format='%Y%m%d')."
    )


def _refuse_moved_midnights(seconds: Ints, in_utc: bool, name: str) -> None:
    if _are_moved_midnights(seconds, in_utc):
        example = np.datetime64(int(seconds[np.argmax(seconds % _DAY_SECONDS)]), "s")
        steps = "" if in_utc else ".dt.tz_localize('UTC')"
        raise SkepiError(
            f"{name!r} seems to hold local midnights stored as UTC, such as {example}, so days "
            "would be read as the day before. Convert the datetimes to the place's time zone, as "
            f"with {steps}.dt.tz_convert('Europe/Berlin'), or in polars .dt.convert_time_zone(). "
            "If the days are right as written, drop the times with .dt.date."
        )


def _are_moved_midnights(seconds: Ints, in_utc: bool) -> bool:
    """Whether these are the starts of days east of Greenwich. To the west, the day is kept."""
    times = pd.unique(seconds % _DAY_SECONDS)
    if not times.any() or len(times) > _FEW_TIMES or (times % 900).any():
        return False
    seconds = np.unique(seconds)
    if len(seconds) < 3 * len(times):  # too few to show a pattern
        return False
    several_zones = len(seconds) > 1.5 * len(np.unique(seconds // _DAY_SECONDS))
    if len(times) == 1 or several_zones:
        return in_utc and bool(((times == 0) | (times > _DAY_SECONDS / 2)).all())
    # The days on which the time shifts tell midnight in Auckland from noon in London.
    instants = seconds.tolist()
    return any(all(_starts_eastern_day(t, zone) for t in instants) for zone in _zones())


def _starts_eastern_day(second: int, zone: ZoneInfo) -> bool:
    local = datetime.fromtimestamp(second, zone)
    if (local.utcoffset() or timedelta(0)) < timedelta(0):
        return False
    # Where clocks go forward at midnight, that day starts at one.
    return local.time() == time(0) or datetime.fromtimestamp(second - 1, zone).day != local.day


@cache
def _zones() -> list[ZoneInfo]:
    return [*map(ZoneInfo, available_timezones())]


def _read_text(texts: list[str], name: str) -> Dates:
    lines = "\n".join(texts) + "\n"  # one match for the column is far quicker than one per cell
    if _ISO_LINES.fullmatch(lines) and lines.count("\n") == len(texts):
        try:
            return np.array([text[:10] for text in texts], dtype=_DAY)
        except ValueError:
            pass  # an impossible date, which the general reader names
    codes, spellings = pd.factorize(np.array(texts, dtype=object))
    return _read_spellings(spellings, name)[codes]


def _read_spellings(spellings: Any, name: str) -> Dates:
    bare = [_without_time(spelling) for spelling in spellings]
    words = np.array([_three_words(text) for text in bare], dtype=object)
    days = np.full(len(words), "NaT", dtype=_DAY)
    for layout in _CERTAIN:
        todo = np.isnat(days)
        days[todo] = _parse(words[todo], layout)
    todo = np.isnat(days) & np.array([text not in _MISSING for text in bare], dtype=bool)
    # 3/25/2001 proves nothing about 05.03.2001, which someone else may have typed.
    separators = np.array([re.sub(r"[\d ]", "", text) for text in bare], dtype=object)
    for separator in pd.unique(separators[todo]):
        alike = todo & (separators == separator)
        days[alike] = _settle_order(words[alike], spellings[alike], name)
    return days


def _without_time(spelling: str) -> str:
    return _TIME.sub("", " ".join(spelling.lower().split()))


def _three_words(text: str) -> str:
    """Year, month and day in the order written, or nothing if the text has no such parts."""
    compact = _COMPACT.fullmatch(text)
    words = compact.groups() if compact else _WORD.findall(_FILLER.sub(" ", text))
    if len(words) != 3 or not any(map(_YEAR.fullmatch, words)):
        return ""
    return " ".join("sep" if word == "sept" else word for word in words)


def _parse(words: Any, layout: str) -> Dates:
    return pd.to_datetime(words, format=layout, errors="coerce").to_numpy().astype(_DAY)


def _settle_order(words: Any, spellings: Any, name: str) -> Dates:
    """Read dates such as 05/03/2001 in the one order that suits them all."""
    day_first, month_first = _parse(words, "%d %m %Y"), _parse(words, "%m %d %Y")
    not_day_first, not_month_first = np.isnat(day_first), np.isnat(month_first)
    if (unread := not_day_first & not_month_first).any():
        raise _unreadable(spellings[unread][0], name)
    if not_day_first.any() and not_month_first.any():
        raise SkepiError(
            f"{name!r} mixes day-first dates ({spellings[not_month_first][0]!r}) with month-first "
            f"dates ({spellings[not_day_first][0]!r}). Write them all as 2001-03-25."
        )
    if not_day_first.any():
        return month_first
    if not_month_first.any() or (day_first == month_first).all():
        return day_first
    row = np.argmax(day_first != month_first)
    raise SkepiError(
        f"{name!r} holds the ambiguous date {spellings[row]!r}: it is {day_first[row]} if the day "
        f"comes first and {month_first[row]} if the month does, and no date spelled like it "
        "settles which. Convert the column with pandas.to_datetime(..., dayfirst=True or False)."
    )


def _unreadable(spelling: str, name: str) -> SkepiError:
    text = _without_time(spelling)
    if _three_words(text):
        cause = "is not a day in the calendar. Correct it, or leave it blank if it is unknown"
    elif re.fullmatch(r"[-+]?\d+\.?\d*", text):
        cause = (
            "is a number but not a yyyymmdd date. If the column counts days, convert it with "
            "pandas.to_datetime(..., unit='D', origin=...); Excel's origin is '1899-12-30'"
        )
    elif re.fullmatch(r"\d\d?[ ,./-]+\d\d?[ ,./-]+\d\d|\d\d?\W*[a-z]{3,}\W*\d\d", text):
        cause = (
            "is ambiguous without a four-digit year. Convert the column with "
            "pandas.to_datetime(..., format=...), such as format='%d/%m/%y'"
        )
    else:
        cause = (
            "does not spell a year, a month and a day. Write it as 2001-03-25, leave it blank if "
            "it is unknown, or convert the column with pandas.to_datetime(..., format=...)"
        )
    return SkepiError(f"{name!r} must hold dates, but {spelling!r} {cause}.")
