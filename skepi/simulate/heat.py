"""A city with weather like Atlanta's, whose emergency visits rise on known heat days."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skepi._arrays import Bools, Dates, Floats, Ints
from skepi._parameters import check_choice, check_count, check_number, generator
from skepi.data.seasons import in_months
from skepi.preprocessing.weather import apparent_celsius
from skepi.simulate import series

_METRICS = ("tmin", "tmean", "tmax", "atmin", "atmean", "atmax")
_SUMMER = (5, 6, 7, 8, 9)
_SCENARIOS = {"E1": {0: True}, "E2": {0: True, 1: True}, "E3": {0: False, 1: True, 2: True}}
_WEEKDAY = np.array([0.06, 0.02, 0.0, -0.01, -0.01, -0.04, -0.02])  # log rates, from Monday
_YEAR = 365.25
_PERSISTENCE = 0.895  # sets how many hot days come in runs


def make_heat_days(
    n_years: int = 20,
    *,
    mean_count: float = 139,
    scenario: str = "E2",
    rate_ratio: float = 1.05,
    metric: str = "atmin",
    quantile: float = 0.98,
    dispersion: float = 1.2,
    serial_correlation: float = 0.0,
    temperature_effect: float = 0.0,
    start: Any = "1993-01-01",
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
) -> Bunch:
    """Simulate daily emergency visits that rise on a known pattern of hot days.

    A day is hot if ``metric`` is strictly above its ``quantile`` over all days of the year.
    Visits also vary with the season and the weekday, and grow by 2% a year.

    Parameters
    ----------
    n_years : int, default=20
    mean_count : float, default=139
        The mean of the daily visits in May to September, before ``rate_ratio`` is applied.
    scenario : {"E1", "E2", "E3"}, default="E2"
        Heat days are hot today (E1); hot today and yesterday (E2); or not hot, after two hot
        days (E3). By default they number about 146, 73 and 29.
    rate_ratio : float, default=1.05
        Of heat days against other days.
    metric : {"tmin", "tmean", "tmax", "atmin", "atmean", "atmax"}, default="atmin"
    quantile : float, default=0.98
    dispersion : float, default=1.2
        The variance of a day's visits over their mean. At least 1, which is Poisson.
    serial_correlation : float, default=0.0
        At 0 the counts are negative-binomial. Otherwise they are Poisson-lognormal, and this is
        the lag-1 correlation of the noise behind the overdispersion.
    temperature_effect : float, default=0.0
        The log rate ratio across a smooth curve in the same day's ``metric``, which rises from
        the lowest value of May to September and is flat above the 95th percentile.
    start : str or date, default="1993-01-01"
        The first day.
    random_state : int, RandomState or Generator, optional
        For a given seed, the weather does not depend on the model for visits.

    Returns
    -------
    sklearn.utils.Bunch
        frame : DataFrame
            Every day's ``date``, ``visits``, six metrics and maximum ``dew_point``, in Celsius.
        metrics : list of str
            The metrics' names.
        threshold : float
            The true rule's, in Celsius.
        heat_day : ndarray of bool, shape (n_days,)
            The truth, in any month. Days before ``start`` count as not hot.
        rate_ratio, expected : ndarray of shape (n_days,)
            Each day's true rate ratio for being a heat day, and its true expected visits.

    Examples
    --------
    >>> city = make_heat_days(scenario="E1", random_state=0)
    >>> len(city.frame), int(city.heat_day.sum())
    (7305, 147)
    """
    pattern = _SCENARIOS[check_choice("scenario", scenario, _SCENARIOS)]
    check_choice("metric", metric, _METRICS)
    check_number("quantile", quantile, 0, 1, closed="neither")
    check_number("mean_count", mean_count, 0, 1e12)
    check_number("rate_ratio", rate_ratio, 0)
    check_number("temperature_effect", temperature_effect)
    rng, dates = generator(random_state), _years_from(start, n_years)
    summer, weather = in_months(dates, _SUMMER), _weather(rng, dates)
    threshold = float(np.quantile(weather[metric], quantile))
    heat_day = _matches(weather[metric] > threshold, pattern)
    ratios = np.where(heat_day, float(rate_ratio), 1.0)
    rate = np.exp(_calendar(dates) + temperature_effect * _rise(weather[metric], summer))
    expected = mean_count * rate / rate[summer].mean() * ratios
    visits = _visits(rng, expected, dispersion, serial_correlation)
    return Bunch(
        frame=pd.DataFrame({"date": dates, "visits": visits} | weather),
        metrics=list(_METRICS),
        threshold=threshold,
        heat_day=heat_day,
        rate_ratio=ratios,
        expected=expected,
    )


def _years_from(start: Any, n_years: int) -> Dates:
    first = pd.Timestamp(series.consecutive_days(start, 1)[0])
    n_years = check_count("n_years", n_years, most=9999 - first.year)
    return series.consecutive_days(start, (first + pd.DateOffset(years=n_years) - first).days)


def _summer(dates: Dates) -> Floats:
    """1 on about 20 July and -1 half a year later."""
    return np.cos(2 * np.pi * (dates.astype(np.int64) - 200) / _YEAR)


def _weather(rng: np.random.Generator, dates: Dates) -> dict[str, Floats]:
    """Dry air widens the day's range, so that the hottest nights and afternoons differ."""
    summer = _summer(dates)
    anomaly = series.autoregressive(rng, _PERSISTENCE, len(dates))
    dryness = series.autoregressive(rng, 0.7, len(dates))
    cloud, shape, night, noon = rng.standard_normal((4, len(dates)))
    middle = 17.2 + 10.2 * summer + (3.2 - 1.4 * summer) * anomaly
    half_range = 5.0 * np.exp(0.08 * dryness - 0.14 * cloud)
    tmin, tmax = middle - half_range, middle + half_range
    tmean = middle + 0.15 * half_range * np.tanh(shape - 0.5)
    dew = tmin - (3.0 - 0.6 * summer) * np.exp(0.7 * np.tanh(dryness))
    at_night = np.minimum(dew + 1.8 * night, tmin)
    at_noon = dew - 0.5 + 1.5 * noon
    atmin, atmean = apparent_celsius(tmin, at_night), apparent_celsius(tmean, dew)
    atmax = apparent_celsius(tmax, at_noon)
    values = (tmin, tmean, tmax, atmin, np.clip(atmean, atmin, atmax), atmax)
    highest_dew = np.maximum.reduce([dew + 1, at_night, at_noon])
    return dict(zip(_METRICS, values, strict=True)) | {"dew_point": highest_dew}


def _matches(hot: Bools, pattern: dict[int, bool]) -> Bools:
    lagged = [np.pad(hot, (lag, 0))[: len(hot)] == wanted for lag, wanted in pattern.items()]
    return np.logical_and.reduce(lagged)


def _calendar(dates: Dates) -> Floats:
    weekday = (dates.astype(np.int64) + 3) % 7  # 1970-01-01 was a Thursday
    return 0.05 * _summer(dates) + _WEEKDAY[weekday] + 0.02 * np.arange(len(dates)) / _YEAR


def _rise(values: Floats, summer: Bools) -> Floats:
    """From 0 on the coolest summer day to 1 at the 95th percentile, level at both ends."""
    share = np.interp(values, [values[summer].min(), np.quantile(values, 0.95)], [0, 1])
    return share**2 * (3 - 2 * share)


def _visits(
    rng: np.random.Generator, means: Floats, dispersion: float, serial_correlation: float
) -> Ints:
    check_number("dispersion", dispersion, 1, 1e6, closed="left")
    if serial_correlation != 0 or dispersion == 1:
        return series.counts(rng, means, dispersion, serial_correlation)
    return rng.negative_binomial(means / (dispersion - 1), 1 / dispersion)
