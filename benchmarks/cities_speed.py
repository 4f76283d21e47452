"""The pooled model beside gnm's, and the growth of MultiCityDayTypeTree with the cities."""

import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.cities import KOREAN_ADJUSTMENT, POLLUTANTS, korea
from benchmarks.measure import run_r, seconds, show
from benchmarks.tree_error_rates import ADJUST
from skepi import DayTypeTree
from skepi.exceptions import DataWarning
from skepi.inference.pooled_model import PooledFit
from skepi.simulate import make_cities
from skepi.tree import MultiCityDayTypeTree


def beside_gnm():
    days = korea()
    model = MultiCityDayTypeTree(DayTypeTree(POLLUTANTS, adjust=KOREAN_ADJUSTMENT), by="ccode")
    pooled = model.fit(days, days.nonacc)._model
    tables = [
        pd.DataFrame(study.dense_confounders)
        .add_prefix("z")
        .assign(y=study.y, city=city, stratum=study.strata.codes + 10_000 * np.int64(city))
        for city, study in pooled.studies.items()
    ]
    table = pd.concat(tables, ignore_index=True).join(pd.DataFrame(pooled.columns).add_prefix("m"))
    peer = run_r("cities_speed.R", ["gnm"], pooled=table) or {"seconds": np.nan}
    if "coef" in peer:
        print(f"Largest relative difference: {np.abs(model.coef_ / peer['coef'] - 1).max():.1e}")
    calls = {
        "the pooled model": lambda: PooledFit.of(pooled.studies, pooled.columns, None),
        "all of fit(), from formulas": lambda: model.fit(days, days.nonacc),
    }
    rows = {
        name: {"skepi": seconds(call), "gnm's pooled model": peer["seconds"]}
        for name, call in calls.items()
    }
    for row in rows.values():
        row["ratio"] = peer["seconds"] / row["skepi"]
    show("Six Korean cities, seconds", rows)


def cost(n_cities, agreement):
    """In a process of its own, so that the peak memory is that of the whole program."""
    warnings.simplefilter("ignore", DataWarning)
    threadpool_limits(1)
    cities = make_cities(n_cities, 5114, random_state=0)
    tree = DayTypeTree(cities.exposures, adjust=ADJUST)

    def fit():
        model = MultiCityDayTypeTree(tree, by="city", agreement=agreement)
        return model.fit(cities.frame, cities.frame.deaths)

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts KiB

    figures = {"fit, s": seconds(fit, 3), "fit, GB": peak(), "mixtures": len(fit().mixtures_)}
    total = seconds(lambda: fit().summary(), 1)
    return figures | {"with summary, s": total, "with summary, GB": peak()}


def growth():
    rows = {}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for agreement in (1.0, 0.5):
            few, many = (pool.submit(cost, n, agreement).result() for n in (10, 100))
            rows |= {
                f"10 cities, agreement {agreement}": few,
                f"100 cities, agreement {agreement}": many,
            }
    show("14 years in each city", rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        beside_gnm()
    growth()
