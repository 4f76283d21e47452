"""False findings and coverage of MultiCityDayTypeTree, in studies of three cities."""

import argparse
import warnings

import numpy as np
from joblib import parallel_config

from benchmarks.cities import korea
from benchmarks.measure import excludes, repeat, show
from benchmarks.tree_error_rates import ADJUST, PLACEBOS
from skepi import DayTypeTree
from skepi.exceptions import DataWarning
from skepi.simulate import make_cities
from skepi.simulate.series import autoregressive
from skepi.tree import MultiCityDayTypeTree

UNEQUAL = {"mean_count": [300, 60, 10], "dispersion": [2.5, 1.3, 1.1], "serial_correlation": 0.6}


def fitted(days, exposures, agreement=1.0):
    model = MultiCityDayTypeTree(
        DayTypeTree(exposures, adjust=ADJUST), by="city", agreement=agreement
    )
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return model.fit(days, days.deaths)


def findings(model):
    summary, joint = model.summary(), model.joint_test()
    return {
        "any mixture": excludes(summary).any(),
        "joint test": joint.p_value < 0.05,
        "search p": model.search_p_value() < 0.05,
        "linear model": model.continuous_tests(models="linear").p_value.item() < 0.05,
        "naive: any mixture": excludes(summary, prefix="naive_").any(),
        "naive: joint test": joint.naive_p_value < 0.05,
    }


def no_effect(rng, agreement=1.0, **settings):
    cities = make_cities(effects=[], random_state=rng, **settings)
    return findings(fitted(cities.frame, cities.exposures, agreement))


def placebo(rng, days):
    """Series that have nothing to do with the deaths, and that the cities largely share."""
    day = (days.date - days.date.min()).dt.days
    regional = autoregressive(rng, 0.8, 4, day.max() + 1)[:, day]
    shared, *own = regional + 0.5 * autoregressive(rng, 0.8, 4, len(days))
    series = dict(zip(PLACEBOS, np.add(own, 0.7 * shared), strict=True))
    return findings(fitted(days.assign(**series), PLACEBOS))


def planted(rng):
    cities = make_cities(closeness=0.6, random_state=rng, **UNEQUAL)
    model = fitted(cities.frame, cities.exposures)
    truth = model.confirm(cities.frame, cities.expected).rate_ratio
    spread = model.heterogeneity()
    return {
        "all mixtures covered": not excludes(model.summary(), truth).any(),
        "joint test rejects": model.joint_test().p_value < 0.05,
        "any Q rejects": (spread.p_value < 0.05).any(),
        "naive: all covered": not excludes(model.summary(), truth, "naive_").any(),
        "naive: any Q": (spread.naive_p_value < 0.05).any(),
    }


def main(n):
    real = korea().query("ccode in (11, 21, 23)")
    real = real[["date"]].assign(city=real.ccode, deaths=real.nonacc, temperature=real.maxtemp_ma3)
    rows = {
        "alike and independent": repeat(no_effect, n, dispersion=1.5),
        "unequal and close": repeat(no_effect, n, closeness=0.6, **UNEQUAL),
        "the same, agreement 0.6": repeat(no_effect, n, agreement=0.6, closeness=0.6, **UNEQUAL),
        "placebos in Seoul, Busan, Incheon": repeat(placebo, n, days=real),
    }
    show("No effect", rows, percent=True)
    show("A common planted tree", {"unequal and close": repeat(planted, n)}, percent=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500)
    with parallel_config("loky", inner_max_num_threads=1):
        main(parser.parse_args().studies)
