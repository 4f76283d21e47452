"""How well the chains of ProfileRegressionDP mix on real data, with its default settings."""

import time
import warnings

from threadpoolctl import threadpool_limits

from benchmarks.measure import show
from skepi import Adjustment, ProfileRegressionDP
from skepi.datasets import fetch_chicago, fetch_korea


def mixing(name, days, exposures, outcome, adjust):
    model = ProfileRegressionDP(exposures, adjust=adjust, random_state=0)
    start = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(days, days[outcome])
    elapsed, table = time.process_time() - start, model.diagnostics()
    worst = table.groupby("quantity").agg({"r_hat": "max", "ess_bulk": "min", "ess_tail": "min"})
    show(f"{name}: {(model.labels_ >= 0).sum():,} days in {elapsed:.0f} s", worst.T)
    print("Each chain's mean number of clusters:", model.posterior_["n_clusters"].mean(axis=1))
    print(model.summary().drop(columns="relative_to").round(3).to_string())
    for warning in caught:
        print(f"{warning.category.__name__}: {warning.message}")


def main():
    mixing(
        "Seoul",
        fetch_korea().frame.query("ccode == 11"),
        ["meanpm10", "meanso2", "meanno2", "meanco", "maxo3"],
        "nonacc",
        Adjustment("ns(date, per_year=8) + ns(meantemp, 3)"),
    )
    adjust = Adjustment.case_crossover(temperature="temp", temperature_lag=0)
    mixing("Chicago", fetch_chicago().frame, ["pm10", "o3"], "death", adjust)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
