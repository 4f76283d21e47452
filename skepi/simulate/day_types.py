"""Cities whose deaths depend on a known tree of pollutant levels."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skepi._arrays import Bools, Floats, Ints
from skepi._parameters import check_count, check_number, draw_seed, generator
from skepi.exceptions import SkepiError, check_memory, listed
from skepi.simulate import series

Effects: TypeAlias = Sequence[tuple[Mapping[str, int | Collection[int]], float]]

_QUANTILES = (0.4, 0.6, 0.8)
_TREE: Effects = (({"o3": 4}, 1.10), ({"o3": (1, 2, 3), "no2": 4}, 1.05))


def make_day_types(
    n_days: int = 2922,
    *,
    n_pollutants: int = 3,
    mean_count: float = 100,
    effects: Effects = _TREE,
    dispersion: float = 1.2,
    serial_correlation: float = 0.0,
    start: Any = "2000-01-01",
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
) -> Bunch:
    """Simulate daily deaths that rise on known types of polluted day.

    Each pollutant is cut into levels 1 to 4 at its 0.4, 0.6 and 0.8 quantiles; a value equal to a
    cut is in the lower level. Days with every pollutant at level 1 are the referent.

    Temperature confounds: the pollutants follow it, and log deaths are quadratic in the same day's
    temperature. Deaths also vary with the season and the weekday, and fall slowly over the years.

    Parameters
    ----------
    n_days : int, default=2922
        The number of consecutive days; eight years by default.
    n_pollutants : int, default=3
        They are ``o3``, ``no2`` (ppb), ``pm10`` (ug/m3), ``so2`` (ppb), ``co`` (ppm), then
        ``pollutant6`` and so on.
    mean_count : float, default=100
        The mean of the daily deaths before ``effects`` are applied.
    effects : sequence of (dict, float)
        Pairs of a leaf and its rate ratio. A leaf gives the level, or lists the levels, that each
        of its pollutants must be at. Ratios multiply where leaves overlap, and never apply to
        referent days. ``[]`` means no effect. The default is
        ``[({"o3": 4}, 1.10), ({"o3": [1, 2, 3], "no2": 4}, 1.05)]``.
    dispersion : float, default=1.2
        The variance of a day's deaths over their mean. At least 1, which is Poisson.
    serial_correlation : float, default=0.0
        The lag-1 correlation of the AR(1) noise behind the overdispersion. That of the residuals
        is about ``serial_correlation * (1 - 1 / dispersion)``.
    start : str or date, default="2000-01-01"
        The first day.
    random_state : int, RandomState or Generator, optional
        For a given seed, the weather and the pollutants do not depend on the model for deaths.

    Returns
    -------
    sklearn.utils.Bunch
        frame : DataFrame
            ``date``, ``deaths``, ``temperature`` and ``dew_point`` (Celsius), and the pollutants.
        exposures : list of str
            The pollutants' names.
        cuts : dict of lists
            Each pollutant's three cuts, in its own units. They are quantiles of all the days, so
            a tree that leaves out some, as for lags, places its own a little apart.
        rate_ratio : ndarray of shape (n_days,)
            Each day's true rate ratio against referent days.
        expected : ndarray of shape (n_days,)
            Each day's true expected deaths.

    Examples
    --------
    >>> from skepi.simulate import make_day_types
    >>> city = make_day_types(effects=[({"o3": [3, 4], "pm10": 4}, 1.08)], random_state=0)
    >>> list(city.frame)
    ['date', 'deaths', 'temperature', 'dew_point', 'o3', 'no2', 'pm10']
    >>> sorted(set(city.rate_ratio.tolist()))
    [1.0, 1.08]
    """
    rng, dates = generator(random_state), series.consecutive_days(start, n_days)
    temperature, dew_point = series.weather(rng, dates)
    pollutants = series.pollution(rng, temperature, n_pollutants)
    cuts = _cuts(pollutants)
    rate_ratio = _rate_ratios(effects, pollutants, cuts)
    expected = series.baseline(dates, temperature, mean_count) * rate_ratio
    deaths = series.counts(rng, expected, dispersion, serial_correlation)
    columns = {"date": dates, "deaths": deaths, "temperature": temperature, "dew_point": dew_point}
    frame = pd.DataFrame(columns | pollutants)
    return Bunch(
        frame=frame, exposures=list(pollutants), cuts=cuts, rate_ratio=rate_ratio, expected=expected
    )


def make_cities(
    n_cities: int = 3,
    n_days: int = 2922,
    *,
    n_pollutants: int = 3,
    mean_count: float | Sequence[float] = 100,
    effects: Effects = _TREE,
    dispersion: float | Sequence[float] = 1.2,
    serial_correlation: float = 0.0,
    closeness: float = 0.0,
    start: Any = "2000-01-01",
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
) -> Bunch:
    """Simulate several cities in which the same types of day are harmful.

    The cuts are quantiles of all cities' days together. All else is as in ``make_day_types``.

    Parameters
    ----------
    n_cities : int, default=3
    mean_count, dispersion : float, or one for each city
    closeness : float, default=0.0
        The correlation between cities, from 0 to below 1, of the day-to-day changes in weather,
        in pollution and in the noise behind the overdispersion.
    n_days, n_pollutants, effects, serial_correlation, start, random_state
        As in ``make_day_types``.

    Returns
    -------
    sklearn.utils.Bunch
        As from ``make_day_types``, with a row for each city and day, and ``city`` from 1.

    Examples
    --------
    >>> make_cities(2, 365, mean_count=[300, 20], random_state=0).frame.shape
    (730, 8)
    """
    rng, dates = generator(random_state), series.consecutive_days(start, n_days)
    n_rows = check_count("n_cities", n_cities) * (len(dates) + 50)
    width = 3 * check_count("n_pollutants", n_pollutants) + 20
    check_memory(n_rows, width, "The series", "Lower n_cities, n_days or n_pollutants.")
    sizes = _each_city("mean_count", mean_count, n_cities)
    dispersions = _each_city("dispersion", dispersion, n_cities)
    closeness, seed = check_number("closeness", closeness, 0, 1, closed="left"), draw_seed(rng)
    cities, frames = [series.Neighbour(rng, seed, closeness) for _ in sizes], []
    for number, city in enumerate(cities, start=1):
        temperature, dew_point = series.weather(city, dates)
        pollutants = series.pollution(city, temperature, n_pollutants)
        columns = {
            "city": number,
            "date": dates,
            "temperature": temperature,
            "dew_point": dew_point,
        }
        frames.append(pd.DataFrame(columns | pollutants))
    frame = pd.concat(frames, ignore_index=True)
    pollutants = {name: frame[name].to_numpy() for name in pollutants}
    cuts = _cuts(pollutants)
    rate_ratio = _rate_ratios(effects, pollutants, cuts)
    baselines = zip(frames, sizes, strict=True)
    expected = rate_ratio * np.concatenate(
        [series.baseline(dates, days.temperature.to_numpy(), size) for days, size in baselines]
    )
    parts = zip(cities, np.split(expected, n_cities), dispersions, strict=True)
    frame.insert(
        2, "deaths", np.concatenate([series.counts(*p, serial_correlation) for p in parts])
    )
    return Bunch(
        frame=frame, exposures=list(pollutants), cuts=cuts, rate_ratio=rate_ratio, expected=expected
    )


def _each_city(name: str, value: Any, n_cities: int) -> list[Any]:
    values = list(value) if np.ndim(value) == 1 else [value] * n_cities
    if len(values) != n_cities:
        raise SkepiError(f"{name} has {len(values)} values, but there are {n_cities} cities.")
    return values


def _cuts(pollutants: Mapping[str, Floats]) -> dict[str, list[float]]:
    return {name: np.quantile(values, _QUANTILES).tolist() for name, values in pollutants.items()}


def _rate_ratios(
    effects: Effects, pollutants: Mapping[str, Floats], cuts: Mapping[str, list[float]]
) -> Floats:
    if not isinstance(effects, list | tuple) or not all(map(_is_effect, effects)):
        raise SkepiError(
            "effects must be a list of (leaf, rate ratio) pairs, such as "
            f"[({{'o3': 4, 'no2': [3, 4]}}, 1.05)], or [] for no effect, not {effects!r}."
        )
    levels = {name: 1 + np.searchsorted(cuts[name], pollutants[name]) for name in pollutants}
    exposed = np.max(list(levels.values()), axis=0) > 1
    ratios = np.ones(len(exposed))
    for leaf, ratio in effects:
        check_number("A rate ratio in effects", ratio, 0, 1e3)
        days = exposed.copy()
        for name, wanted in leaf.items():
            days &= _at_levels(levels, name, wanted)
        ratios[days] *= ratio
    return ratios


def _is_effect(effect: Any) -> bool:
    return isinstance(effect, list | tuple) and len(effect) == 2 and isinstance(effect[0], Mapping)


def _at_levels(levels: Mapping[str, Ints], name: str, wanted: Any) -> Bools:
    if name not in levels:
        raise SkepiError(
            f"effects uses {name!r}, but the pollutants are {listed(levels, 12)}. "
            "Raise n_pollutants, or pass effects that use only these."
        )
    wanted = list(wanted) if np.iterable(wanted) and not isinstance(wanted, str) else [wanted]
    for level in wanted or [wanted]:
        check_count(f"A level of {name!r} in effects", level, most=len(_QUANTILES) + 1)
    return np.isin(levels[name], wanted)
