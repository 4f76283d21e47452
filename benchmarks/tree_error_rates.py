"""False findings and coverage of DayTypeTree, and of a single exposure."""

import argparse

import numpy as np
from joblib import parallel_config

from benchmarks.cities import seoul
from benchmarks.measure import excludes, repeat, show
from skepi import Adjustment, DayTypeTree
from skepi.datasets import fetch_chicago, fetch_london
from skepi.glm import AdjustedPoissonRegressor
from skepi.simulate import make_day_types
from skepi.simulate.series import autoregressive

ADJUST = Adjustment.case_crossover(temperature="temperature")
PLACEBOS = ["a", "b", "c"]


def findings(tree):
    summary = tree.summary()
    return {
        "search p < 0.05": tree.search_p_value() < 0.05,
        "any leaf excludes 1": excludes(summary).any(),
        "naive: any leaf": excludes(summary, prefix="naive_").any(),
    }


def no_effect(rng, **settings):
    city = make_day_types(effects=[], random_state=rng, **settings)
    return findings(DayTypeTree(city.exposures, adjust=ADJUST).fit(city.frame, city.frame.deaths))


def placebo(rng, days, persistence):
    """Three correlated series that have nothing to do with the real deaths."""
    shared, *own = autoregressive(rng, persistence, 4, len(days))
    days = days.assign(**dict(zip(PLACEBOS, np.add(own, 0.7 * shared), strict=True)))
    single = AdjustedPoissonRegressor("a", adjust=ADJUST).fit(days, days.deaths).summary()
    return findings(DayTypeTree(PLACEBOS, adjust=ADJUST).fit(days, days.deaths)) | {
        "single exposure": excludes(single).any(),
        "naive: single": excludes(single, prefix="naive_").any(),
    }


def planted(rng, **settings):
    """A leaf's true ratio is what the same leaves give on the expected counts."""
    city = make_day_types(random_state=rng, **settings)
    tree = DayTypeTree(city.exposures, adjust=ADJUST).fit(city.frame, city.frame.deaths)
    summary, truth = tree.summary(), tree.confirm(city.frame, city.expected).rate_ratio
    return {
        "leaves covered": 1 - excludes(summary, truth).mean(),
        "all leaves at once": not excludes(summary, truth).any(),
        "naive: all at once": not excludes(summary, truth, "naive_").any(),
        "search p < 0.05": tree.search_p_value() < 0.05,
    }


def tracker(rng, adjust):
    """One of three idle pollutants follows the temperature, which does affect deaths."""
    days = make_day_types(effects=[], random_state=rng).frame
    series = dict(zip(PLACEBOS, autoregressive(rng, 0.7, 3, len(days)), strict=True))
    series["a"] = 0.1 * series["a"] + days.temperature / days.temperature.std()
    tree = DayTypeTree(PLACEBOS, adjust=adjust, alpha=1, max_depth=1)
    tree.fit(days.assign(**series), days.deaths)
    return {
        "first split on it (chance: 33.3%)": tree.splits_.exposure[1] == "a",
        "search p < 0.05": tree.search_p_value() < 0.05,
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


def main(n):
    noises = {
        "dispersion 1.5": {"dispersion": 1.5},
        "dispersion 2, serially correlated": {"dispersion": 2, "serial_correlation": 0.7},
        "3 a day": {"mean_count": 3},
    }
    rows = {name: repeat(no_effect, n, **noise) for name, noise in noises.items()}
    show("No effect", rows, percent=True)
    rows = {
        f"{name}, lag-1 correlation {rho}": repeat(placebo, n, days=days, persistence=rho)
        for name, days in real_deaths().items()
        for rho in (0.7, 0.9)
    }
    show("Placebo exposures against real deaths", rows, percent=True)
    rows = {name: repeat(planted, n, **noise) for name, noise in noises.items()}
    show("A planted tree", rows, percent=True)
    adjustments = {"adjusted": ADJUST, "not adjusted": Adjustment(strata="year(date)")}
    rows = {name: repeat(tracker, n, adjust=adjust) for name, adjust in adjustments.items()}
    show("A pollutant that tracks temperature", rows, percent=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=1000)
    with parallel_config("loky", inner_max_num_threads=1):
        main(parser.parse_args().fits)
