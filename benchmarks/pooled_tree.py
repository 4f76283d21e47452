"""Power, false findings, time and memory of one tree for several places."""

import resource
from functools import partial
from timeit import repeat

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from benchmarks.cities import KOREAN_ADJUSTMENT, POLLUTANTS, korea
from benchmarks.studies import Studies, cells, excludes, report
from skepi import Adjustment, DayTypeTree
from skepi.glm import AdjustedPoissonRegressor
from skepi.simulate import make_cities

SEOUL = 11


def baseline():
    """The six cities, with the deaths that each one's adjustment expects, and the mixture."""
    days = korea()[["ccode", "date", "nonacc", "maxtemp_ma3", "meanhumi_ma3", *POLLUTANTS]].copy()
    for _, city in days.groupby("ccode"):
        # The regression needs an exposure, so one of the confounders stands as that.
        adjust = clone(KOREAN_ADJUSTMENT).fit(city).matrices(city)
        first, others = np.hsplit(np.asarray(adjust.pop("confounders")), [1])
        model = AdjustedPoissonRegressor().fit(first, city.nonacc, confounders=others, **adjust)
        days.loc[city.index, "expected"] = model.predict(first, confounders=others, **adjust)
        days.loc[city.index, "dispersion"] = max(model.dispersion_, 1.001)
        pair = city[POLLUTANTS[:2]]
        days.loc[city.index, "mixture"] = 1.0 * (pair > pair.quantile(0.6)).all(axis=1)
    return days


def planted(days, rate_ratio, random_state):
    """Negative binomial deaths, with each city's own dispersion."""
    means, spread = days.expected * rate_ratio**days.mixture, days.dispersion
    deaths = np.random.default_rng(random_state).negative_binomial(means / (spread - 1), 1 / spread)
    return Bunch(frame=days.assign(deaths=deaths))


def findings(tree, cities):
    days = cities.frame if tree.by else cities.frame[cities.frame.ccode == SEOUL]
    referent = tree.fit(days, days.deaths).summary()
    others = tree.summary(reference="other days")
    return {
        "harmful leaf, referent": (referent.lower > 1).any(),
        "harmful leaf, other days": (others.lower[others.is_leaf] > 1).any(),
        "harmful row, other days": (others.lower > 1).any(),
        "any row, referent": excludes(referent).any(),
        "any row, other days": excludes(others).any(),
    }


def seconds(n_cities, repeats):
    days = make_cities(n_cities, random_state=0).frame
    adjust = Adjustment.case_crossover(temperature="temperature")
    tree = DayTypeTree(["o3", "no2", "pm10"], adjust=adjust, by="city" if n_cities > 1 else None)
    return min(repeat(lambda: tree.fit(days, days.deaths).summary(), number=1, repeat=repeats))


def costs():
    one, ten, hundred = seconds(1, 5), seconds(10, 3), seconds(100, 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kilobytes, on Linux
    print(f"\nOne place {one:.2f} s; ten {ten:.2f} s, or {ten / one:.1f} times as long.")
    print(f"100 places {hundred:.1f} s, and the process peaked at {peak:.2f} GB.")


def error_rates(studies):
    days, tree = baseline(), DayTypeTree(POLLUTANTS, adjust=KOREAN_ADJUSTMENT)
    scenarios = {f"ratio {ratio}": partial(planted, days, ratio) for ratio in (1.03, 1)}
    trees = {"six cities": clone(tree).set_params(by="ccode"), "Seoul": tree}
    report("High ozone and NO2", cells(studies.run(scenarios, trees, findings)))


if __name__ == "__main__":
    error_rates(Studies.from_command_line(__doc__, repetitions=200))
    costs()
