"""False findings and coverage of DayTypeTree, and of a single exposure."""

from functools import partial

import numpy as np
from sklearn.utils import Bunch

from benchmarks.cities import seoul
from benchmarks.studies import Studies, cells, excludes, report
from skepi import Adjustment, DayTypeTree
from skepi.datasets import fetch_chicago, fetch_london
from skepi.glm import AdjustedPoissonRegressor
from skepi.simulate import make_day_types
from skepi.simulate.series import autoregressive

ADJUST = Adjustment.case_crossover(temperature="temperature", temperature_lag=0)
POLLUTANTS = ["o3", "no2", "pm10"]
NOISES = {
    "dispersion 1.5": {"dispersion": 1.5},
    "dispersion 2, serially correlated": {"dispersion": 2, "serial_correlation": 0.7},
    "3 events a day": {"mean_count": 3},
}


def placebos(days, persistence, random_state):
    """Three correlated series that have nothing to do with the real deaths."""
    shared, *own = autoregressive(random_state, persistence, 4, len(days))
    return Bunch(frame=days.assign(**dict(zip(POLLUTANTS, np.add(own, 0.7 * shared), strict=True))))


def tracker(random_state):
    """The first of three idle pollutants follows the temperature, which does affect deaths."""
    days = make_day_types(effects=[], random_state=random_state).frame
    series = autoregressive(random_state, 0.7, 3, len(days))
    series[0] = 0.1 * series[0] + days.temperature / days.temperature.std()
    return Bunch(frame=days.assign(**dict(zip(POLLUTANTS, series, strict=True))))


def findings(model, city):
    summary = model.fit(city.frame, city.frame.deaths).summary()
    search = {"search": model.search_p_value() < 0.05} if isinstance(model, DayTypeTree) else {}
    return search | {
        "any interval": excludes(summary).any(),
        "any naive interval": excludes(summary, prefix="naive_").any(),
    }


def coverage(tree, city):
    """A leaf's true ratio is what the same leaves give on the expected counts."""
    summary = tree.fit(city.frame, city.frame.deaths).summary()
    truth = tree.confirm(city.frame, city.expected).rate_ratio
    return {
        "leaves covered": 1 - excludes(summary, truth).mean(),
        "all at once": not excludes(summary, truth).any(),
        "all at once, naive": not excludes(summary, truth, "naive_").any(),
        "search": tree.search_p_value() < 0.05,
    }


def first_split(tree, city):
    tree.fit(city.frame, city.frame.deaths)
    return {
        "splits on it first": tree.splits_.exposure[1] == POLLUTANTS[0],
        "search": tree.search_p_value() < 0.05,
    }


def real_deaths():
    series = {
        "London": (fetch_london().frame, "death", "tmean"),
        "Chicago": (fetch_chicago().frame, "death", "temp"),
        "Seoul": (seoul(), "nonacc", "maxtemp_ma3"),
    }
    return {
        name: days[["date"]].assign(deaths=days[deaths], temperature=days[temperature])
        for name, (days, deaths, temperature) in series.items()
    }


def main(studies):
    tree = {"tree": DayTypeTree(POLLUTANTS, adjust=ADJUST)}
    null = {name: partial(make_day_types, effects=[], **noise) for name, noise in NOISES.items()}
    report("No effect", cells(studies.run(null, tree, findings)))

    real = {
        f"{name}, {persistence}": partial(placebos, days, persistence)
        for name, days in real_deaths().items()
        for persistence in (0.7, 0.9)
    }
    single = {"one exposure": AdjustedPoissonRegressor(POLLUTANTS[0], adjust=ADJUST)}
    report("Placebos against real deaths", cells(studies.run(real, tree | single, findings)))

    planted = {f"planted, {k}": partial(make_day_types, **noise) for k, noise in NOISES.items()}
    report("A planted tree", cells(studies.run(planted, tree, coverage)))

    adjustments = {"adjusted": ADJUST, "not adjusted": Adjustment(strata="year(date)")}
    stumps = {
        name: DayTypeTree(POLLUTANTS, adjust=adjust, alpha=1, max_depth=1)
        for name, adjust in adjustments.items()
    }
    table = cells(studies.run({"tracker": tracker}, stumps, first_split))
    report("A pollutant that tracks temperature", table)


if __name__ == "__main__":
    main(Studies.from_command_line(__doc__, repetitions=1000))
