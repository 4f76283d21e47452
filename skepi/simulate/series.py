"""Daily weather, pollution and deaths, with about the moments of Seoul in 2000-07."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.signal import lfilter

from skepi._arrays import Dates, Floats, Ints
from skepi._parameters import check_count, check_number
from skepi.data.dates import as_dates
from skepi.exceptions import SkepiError, check_memory

_YEAR = 365.25
_MEAN_TEMPERATURE, _SD_TEMPERATURE = 13.0, 10.0
_WEEKDAY = np.array([0.015, 0.005, 0.0, 0.0, 0.0, -0.005, -0.015])  # log rates, from Monday


class _Pollutant(NamedTuple):
    """A log-normal series, and its loadings on what all pollutants share."""

    median: float
    log_sd: float
    temperature: float
    stagnation: float


_NAMED = {
    "o3": _Pollutant(28.0, 0.52, 0.55, 0.25),  # ppb
    "no2": _Pollutant(34.5, 0.34, -0.20, 0.82),  # ppb
    "pm10": _Pollutant(56.0, 0.49, -0.10, 0.78),  # ug/m3
    "so2": _Pollutant(4.9, 0.42, -0.33, 0.82),  # ppb
    "co": _Pollutant(0.6, 0.44, -0.35, 0.82),  # ppm
}
_UNNAMED = _Pollutant(20.0, 0.45, 0.05, 0.90)


class Neighbour:
    """A city's random numbers. Its normal draws correlate with those of others on the same seed."""

    def __init__(self, own: np.random.Generator, seed: int, closeness: float) -> None:
        self.own, self.regional, self.closeness = own, np.random.default_rng(seed), closeness

    def standard_normal(self, shape: tuple[int, ...]) -> Floats:
        regional, own = self.regional.standard_normal(shape), self.own.standard_normal(shape)
        return np.sqrt(self.closeness) * regional + np.sqrt(1 - self.closeness) * own

    def poisson(self, means: Floats) -> Ints:
        return self.own.poisson(means)


Chance: TypeAlias = np.random.Generator | Neighbour


def consecutive_days(start: Any, n_days: int) -> Dates:
    first = as_dates(np.array([str(start)], dtype=object), "start")[0]
    if np.isnat(first):
        raise SkepiError(f"start must be a date such as '2000-01-01', not {start!r}.")
    check_memory(check_count("n_days", n_days), 20, "The series", "Simulate fewer days.")
    return first + np.arange(n_days)


def autoregressive(rng: Chance, correlation: float, *shape: int) -> Floats:
    """Stationary AR(1) series of unit variance, along the last axis."""
    shocks = rng.standard_normal(shape)
    shocks[..., 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1.0], [1.0, -correlation], shocks)


def weather(rng: Chance, dates: Dates) -> tuple[Floats, Floats]:
    """Temperature and dew point, in Celsius."""
    anomaly, dryness = autoregressive(rng, 0.7, 2, len(dates))
    winter = _winter(dates)
    temperature = _MEAN_TEMPERATURE - 13.4 * winter + 3.2 * anomaly
    return temperature, temperature - 7.0 * np.exp(0.2 * winter + 0.38 * dryness)


def pollution(rng: Chance, temperature: Floats, n: int) -> dict[str, Floats]:
    """Concentrations that follow the temperature and build up together in still air."""
    width = 3 * check_count("n_pollutants", n)
    check_memory(len(temperature) + 50, width, "The series", "Lower n_days or n_pollutants.")
    names = [*_NAMED, *(f"pollutant{k + 1}" for k in range(len(_NAMED), n))][:n]
    warmth = (temperature - _MEAN_TEMPERATURE) / _SD_TEMPERATURE
    stagnation = autoregressive(rng, 0.7, len(temperature))
    series: dict[str, Floats] = {}
    for name, own in zip(names, autoregressive(rng, 0.55, n, len(temperature)), strict=True):
        kind = _NAMED.get(name, _UNNAMED)
        z = kind.temperature * warmth + kind.stagnation * stagnation
        z += np.sqrt(1 - kind.temperature**2 - kind.stagnation**2) * own
        series[name] = kind.median * np.exp(kind.log_sd * z)
    return series


def baseline(dates: Dates, temperature: Floats, mean_count: float) -> Floats:
    """Expected deaths without any exposure effect, averaging ``mean_count``."""
    check_number("mean_count", mean_count, 0, 1e12)
    weekday = (dates.astype(np.int64) + 3) % 7  # 1970-01-01 was a Thursday
    log_rate = 0.025 * ((temperature - 16) / _SD_TEMPERATURE) ** 2 + 0.03 * _winter(dates)
    log_rate += _WEEKDAY[weekday] - 0.004 * np.arange(len(dates)) / _YEAR
    rate = np.exp(log_rate)
    return mean_count * rate / rate.mean()


def counts(rng: Chance, means: Floats, dispersion: float, serial_correlation: float) -> Ints:
    """Poisson-lognormal counts with these means, and variances of ``dispersion * means``."""
    check_number("dispersion", dispersion, 1, 1e6, closed="left")
    check_number("serial_correlation", serial_correlation, -1, 1, closed="neither")
    variance = np.log1p((dispersion - 1) / means)
    noise = np.sqrt(variance) * autoregressive(rng, serial_correlation, len(means))
    return rng.poisson(means * np.exp(noise - variance / 2))


def _winter(dates: Dates) -> Floats:
    """1 on about 20 January and -1 half a year later."""
    return np.cos(2 * np.pi * (dates.astype(np.int64) - 19) / _YEAR)
