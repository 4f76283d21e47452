"""False findings and coverage of MultiCityDayTypeTree, in studies of three cities."""

from functools import partial

import numpy as np
from sklearn.utils import Bunch

from benchmarks.cities import korea
from benchmarks.studies import Studies, cells, excludes, report
from benchmarks.tree_error_rates import ADJUST, POLLUTANTS
from skepi import DayTypeTree
from skepi.simulate import make_cities
from skepi.simulate.series import autoregressive
from skepi.tree import MultiCityDayTypeTree

UNEQUAL = partial(
    make_cities,
    mean_count=[300, 60, 10],
    dispersion=[2.5, 1.3, 1.1],
    serial_correlation=0.6,
    closeness=0.6,
)


def placebos(days, random_state):
    """Series that have nothing to do with the deaths, and that the cities largely share."""
    day = (days.date - days.date.min()).dt.days
    regional = autoregressive(random_state, 0.8, 4, day.max() + 1)[:, day]
    shared, *own = regional + 0.5 * autoregressive(random_state, 0.8, 4, len(days))
    return Bunch(frame=days.assign(**dict(zip(POLLUTANTS, np.add(own, 0.7 * shared), strict=True))))


def findings(model, cities):
    summary, joint = model.fit(cities.frame, cities.frame.deaths).summary(), model.joint_test()
    return {
        "any mixture": excludes(summary).any(),
        "joint test": joint.p_value < 0.05,
        "search": model.search_p_value() < 0.05,
        "linear model": model.continuous_tests(models="linear").p_value.item() < 0.05,
        "any mixture, naive": excludes(summary, prefix="naive_").any(),
        "joint test, naive": joint.naive_p_value < 0.05,
    }


def coverage(model, cities):
    summary, spread = model.fit(cities.frame, cities.frame.deaths).summary(), model.heterogeneity()
    truth = model.confirm(cities.frame, cities.expected).rate_ratio
    return {
        "all covered": not excludes(summary, truth).any(),
        "joint test": model.joint_test().p_value < 0.05,
        "any Q": (spread.p_value < 0.05).any(),
        "all covered, naive": not excludes(summary, truth, "naive_").any(),
        "any Q, naive": (spread.naive_p_value < 0.05).any(),
    }


def main(studies):
    real = korea().query("ccode in (11, 21, 23)")
    real = real[["date"]].assign(city=real.ccode, deaths=real.nonacc, temperature=real.maxtemp_ma3)
    model = partial(MultiCityDayTypeTree, DayTypeTree(POLLUTANTS, adjust=ADJUST), by="city")
    unequal = {"unequal and close": partial(UNEQUAL, effects=[])}
    null = {
        "alike and independent": partial(make_cities, effects=[], dispersion=1.5),
        **unequal,
        "placebos in Seoul, Busan and Incheon": partial(placebos, real),
    }
    default, looser = {"default": model()}, {"agreement 0.6": model(agreement=0.6)}
    report("No effect", cells(studies.run(null, default, findings)))
    report("No effect, with agreement=0.6", cells(studies.run(unequal, looser, findings)))
    report("A common planted tree", cells(studies.run({"planted": UNEQUAL}, default, coverage)))


if __name__ == "__main__":
    main(Studies.from_command_line(__doc__, repetitions=1000))
