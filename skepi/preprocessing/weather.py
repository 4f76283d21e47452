"""Apparent temperature, and daily heat metrics from hourly readings."""

from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi._parameters import check_choice, check_count
from skepi.data.dates import is_utc
from skepi.data.table import Table
from skepi.exceptions import SkepiError, TooFewDaysError, warn

_SCALES = {"C": (0.0, 1.0), "F": (32.0, 1.8)}  # the reading at freezing, and degrees per kelvin
_COLDEST = -100.0
_HIGHEST = {"temperature": 60.0, "dew_point": 40.0}  # Celsius, a little past the world records
_FORTNIGHT = 14  # days of a month that stand for it; fewer could be a cold spell
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)$"


def apparent_temperature(
    temperature: Any,
    *,
    dew_point: Any = None,
    humidity: Any = None,
    unit: str,
    dew_point_unit: str | None = None,
) -> Any:
    """Apparent temperature, in the unit of ``temperature``.

    It is ``-1.3 + 0.92 T + 2.2 e``, for T in Celsius and the vapour pressure e in kPa. Values
    that are impossible in the units stated are refused. Fahrenheit values that could all be
    Celsius give a ``DataWarning``.

    Parameters
    ----------
    temperature : number or array-like of shape (n_readings,)
    dew_point, humidity : number or array-like of shape (n_readings,)
        Give one of them. Relative humidity is in percent.
    unit : {"C", "F"}
        Of ``temperature`` and of the result.
    dew_point_unit : {"C", "F"}, optional
        By default ``unit``.

    Returns
    -------
    float, ndarray or Series
        NaN where an input is missing. A pandas Series keeps its index.

    Examples
    --------
    >>> round(apparent_temperature(30, dew_point=68, unit="C", dew_point_unit="F"), 1)
    31.4
    """
    name, moisture = _one_moisture(dew_point, humidity)
    indexes = [given.index for given in (temperature, moisture) if isinstance(given, pd.Series)]
    if indexes and not indexes[0].equals(indexes[-1]):
        raise SkepiError(
            f"The indexes of temperature and {name} disagree. Align them with .loc, or pass "
            "arrays to match by position."
        )
    air, water = _numbers(temperature, "temperature"), _numbers(moisture, name)
    if len(air) != len(water) and np.ndim(temperature) and np.ndim(moisture):
        raise SkepiError(f"temperature has {len(air)} values but {name} has {len(water)}.")
    apparent = _apparent(air, water, name, unit, dew_point_unit)[0]
    if indexes:
        return pd.Series(apparent, indexes[0], name="apparent_temperature")
    return apparent if np.ndim(temperature) or np.ndim(moisture) else float(apparent[0])


def daily_metrics(
    hourly: Any,
    *,
    time: str = "time",
    temperature: str = "temperature",
    dew_point: str | None = None,
    humidity: str | None = None,
    unit: str,
    dew_point_unit: str | None = None,
    by: Any = None,
    min_hours: int = 20,
) -> pd.DataFrame:
    """The daily minimum, mean and maximum of temperature and of apparent temperature.

    Parameters
    ----------
    hourly : DataFrame
        Readings in any order. Rows that repeat a reading count once, and each clock hour has
        the same weight in a mean, however many readings it holds.
    time : str
        A column of datetimes or ISO text. Days run from midnight on the clock it is written in.
    temperature, dew_point, humidity : str
        Columns. Give one of the last two.
    unit, dew_point_unit : {"C", "F"}
        As for ``apparent_temperature``. Fahrenheit values that could all be Celsius are refused
        if they cover both January and July.
    by : str or list of str, optional
        The columns that tell stations apart.
    min_hours : int, default=20
        A metric is NaN on days with its readings in fewer clock hours than this.

    Returns
    -------
    pandas.DataFrame
        A row for each day from a station's first to its last: the ``by`` columns, ``date``,
        ``tmin``, ``tmean``, ``tmax``, ``atmin``, ``atmean``, ``atmax`` and ``dew_point``, the
        day's maximum. All are in ``unit``.

    Examples
    --------
    >>> time = pd.date_range("2024-07-01", periods=30, freq="h")
    >>> hourly = pd.DataFrame({"time": time, "temperature": 20 + time.hour / 2, "rh": 60})
    >>> daily_metrics(hourly, humidity="rh", unit="C")[["date", "tmin", "tmax"]]
            date  tmin  tmax
    0 2024-07-01  20.0  31.5
    1 2024-07-02   NaN   NaN
    """
    check_count("min_hours", min_hours, 1, 24)
    table, (name, column) = Table(hourly, "hourly"), _one_moisture(dew_point, humidity)
    air, moisture = table.numbers(temperature), table.numbers(column)
    clock = _local_clock(table.column(time), time)
    if unit == "F":
        _refuse_celsius_summer(air, clock, temperature, _HIGHEST["temperature"], "unit")
    if name == "dew_point" and (dew_point_unit or unit) == "F":
        _refuse_celsius_summer(moisture, clock, column, _HIGHEST[name], "dew_point_unit")
    apparent, dew = _apparent(air, moisture, name, unit, dew_point_unit)
    keys = pd.DataFrame({k: table.column(k) for k in ([] if by is None else table.select(by))})
    placed = clock.notna() if keys.empty else clock.notna() & keys.notna().all(axis=1)
    if not placed.all():
        warn(f"{(~placed).sum()} reading(s) lack a time or a station, and are left out.")
    readings = pd.DataFrame({"time": clock, "t": air, "at": apparent, "dew": dew})[placed]
    if keys.empty:
        return _station_days(readings, min_hours).pipe(_refuse_no_days, min_hours)
    stations = readings.groupby([keys[k][placed] for k in keys], observed=True)
    days = stations.apply(_station_days, min_hours).reset_index(list(keys))
    return _refuse_no_days(days.reset_index(drop=True), min_hours)


def apparent_celsius(temperature: Floats, dew_point: Floats) -> Floats:
    """The formula alone, all in Celsius."""
    return -1.3 + 0.92 * temperature + 2.2 * _vapour_pressure(dew_point)


def _vapour_pressure(dew_point: Floats) -> Floats:
    """In kPa, by the Magnus formula with Bolton's constants."""
    return 0.6112 * np.exp(17.67 * dew_point / (dew_point + 243.5))


def _one_moisture(dew_point: Any, humidity: Any) -> tuple[str, Any]:
    if (dew_point is None) == (humidity is None):
        raise SkepiError("Apparent temperature needs exactly one of dew_point= and humidity=.")
    return ("dew_point", dew_point) if humidity is None else ("humidity", humidity)


def _numbers(values: Any, name: str) -> Floats:
    if np.ndim(values) > 1:
        raise SkepiError(f"{name} must be one column, not of shape {np.shape(values)}.")
    return Table.of_columns(values if np.ndim(values) else [values], name).numbers(name)


def _apparent(
    temperature: Floats, moisture: Floats, name: str, unit: str, dew_point_unit: str | None
) -> tuple[Floats, Floats]:
    """Apparent temperature and dew point in ``unit``, from readings that suit their units."""
    air = _celsius(temperature, "temperature", unit, "unit")
    if name == "humidity":
        dew = _dew_point_of(air, moisture)
    else:
        dew_point_unit = unit if dew_point_unit is None else dew_point_unit
        dew = _celsius(moisture, name, dew_point_unit, "dew_point_unit")
        excess = (dew - air)[~np.isnan(dew - air)]
        # Some slack, since a day's mean dew point often passes its minimum temperature.
        if (excess > 5).sum() > len(excess) / 10:
            raise SkepiError(
                f"The dew point is over 5 C above the temperature in {(excess > 5).mean():.0%} of "
                f"readings, which air cannot be. Check unit={unit!r} and "
                f"dew_point_unit={dew_point_unit!r}: the two may differ."
            )
        _warn_if_like_celsius(moisture, name, dew_point_unit, "dew_point_unit")
    _warn_if_like_celsius(temperature, "temperature", unit, "unit")
    zero, scale = _SCALES[unit]
    return zero + scale * apparent_celsius(air, dew), zero + scale * dew


def _celsius(values: Floats, name: str, unit: str, parameter: str) -> Floats:
    zero, scale = _SCALES[check_choice(parameter, unit, _SCALES)]
    celsius = (values - zero) / scale
    if (impossible := (celsius < _COLDEST) | (celsius > _HIGHEST[name])).any():
        raise SkepiError(
            f"A {name} of {values[impossible][0]:g} {unit} is beyond any on record. Check "
            f"{parameter}={unit!r}, and set any codes for missing values to NaN."
        )
    return celsius


def _warn_if_like_celsius(values: Floats, name: str, unit: str, parameter: str) -> None:
    """Any Celsius reading is also possible in Fahrenheit, so values alone cannot settle it."""
    known = values[~np.isnan(values)]
    if unit == "F" and len(known) and known.max() <= _HIGHEST[name]:
        warn(
            f"{name} never passes {known.max():g} F, so it may be in Celsius. If it is, pass "
            f"{parameter}='C'."
        )


def _refuse_celsius_summer(
    values: Floats, clock: pd.Series, column: str, ceiling: float, parameter: str
) -> None:
    """January or July is summer, which passes the Celsius ceiling if it is in Fahrenheit."""
    if (values > ceiling).any():
        return
    months = clock[~np.isnan(values)].dt.floor("D").drop_duplicates().dt.month
    if min((months == 1).sum(), (months == 7).sum()) >= _FORTNIGHT:
        raise SkepiError(
            f"{column!r} never passes {np.nanmax(values):g} F in January or July, so it looks like "
            f"Celsius. Pass {parameter}='C'. If the summers are truly that cold or dry, convert "
            "the column to Celsius first."
        )


def _dew_point_of(air: Floats, humidity: Floats) -> Floats:
    known = humidity[~np.isnan(humidity)]
    if len(known) and 0 < known.max() <= 1.05:
        raise SkepiError("humidity looks like a fraction. Multiply it by 100 to give percent.")
    if (impossible := (known <= 0) | (known > 105)).any():  # sensors overshoot a little in fog
        raise SkepiError(
            f"humidity must be a percentage above 0, not {known[impossible][0]:g}. Set any codes "
            "for missing values to NaN."
        )
    log_ratio = np.log(humidity / 100 * _vapour_pressure(air) / 0.6112)
    dew = 243.5 * log_ratio / (17.67 - log_ratio)
    if (dew > _HIGHEST["dew_point"]).any():
        raise SkepiError(
            f"The temperature and humidity imply a dew point of {np.nanmax(dew):.0f} C, beyond "
            "any on record. If the temperature is in Fahrenheit, pass unit='F'."
        )
    return dew


def _local_clock(values: Any, name: str) -> pd.Series:
    """Times as their own clock shows them, without the zone."""
    times = pd.Series(values)
    if times.dtype.kind == "M":
        in_utc, clock = is_utc(times.dt.tz), times.dt.tz_localize(None)
    else:
        text = times.astype("string").str.strip().fillna("")
        in_utc = bool(text[text != ""].str.endswith(("Z", "+00:00")).all())
        bare = text.str.replace(_ZONE, r"\1", regex=True)
        clock = pd.to_datetime(bare, format="ISO8601", errors="coerce")
        if (unread := clock.isna() & (text != "")).any():
            raise SkepiError(
                f"{name!r} must hold times such as 2001-07-25 14:00, not {text[unread].iloc[0]!r}. "
                "Convert the column with pandas.to_datetime(..., format=...)."
            )
    if in_utc and clock.notna().any():
        warn(
            f"{name!r} is in UTC, so days will run from midnight UTC. For local days, convert it "
            "to the station's zone first, as with .dt.tz_convert('America/New_York')."
        )
    return clock


def _station_days(readings: pd.DataFrame, min_hours: int) -> pd.DataFrame:
    readings = readings.drop_duplicates()
    _refuse_rival_readings(readings["time"])
    values, time = readings.drop(columns="time"), readings["time"].dt
    hours = values.groupby([time.floor("D").rename("date"), time.hour]).mean().groupby("date")
    days, enough = values.groupby(time.floor("D").rename("date")), hours.count() >= min_hours
    summaries = {"min": days.min(), "mean": hours.mean(), "max": days.max()}
    metrics = {
        kind + name: summary[kind].where(enough[kind])
        for kind in ("t", "at")
        for name, summary in summaries.items()
    }
    metrics["dew_point"] = summaries["max"]["dew"].where(enough["dew"])
    return pd.DataFrame(metrics).asfreq("D").reset_index()


def _refuse_rival_readings(times: pd.Series) -> None:
    """Clocks that go back repeat one hour, once in a year. More than that is another station."""
    hours = times[times.duplicated()].dt.floor("h").drop_duplicates().sort_values()
    if (close := hours.diff() < pd.Timedelta(days=90)).any():
        raise SkepiError(
            f"There are different readings for the same time, as at {hours[close].iloc[0]}. Name "
            "the column that tells stations apart with by=, or keep one reading for each time."
        )


def _refuse_no_days(days: pd.DataFrame, min_hours: int) -> pd.DataFrame:
    if days["tmean"].isna().all():
        raise TooFewDaysError(
            f"No day has temperatures in {min_hours} different hours. For readings every three "
            "hours, pass min_hours=8. For daily data, use apparent_temperature."
        )
    return days
