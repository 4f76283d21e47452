"""ProfileRegressionDP's recovery of planted clusters, its coverage, and its mixing on real data."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from benchmarks.measure import excludes, repeat, show
from skepi import Adjustment, ProfileRegressionDP
from skepi.datasets import fetch_chicago, fetch_korea
from skepi.exceptions import ConvergenceWarning, ExtrapolationWarning
from skepi.profile import Priors
from skepi.simulate import make_profiles

ADJUST = Adjustment("ns(date, per_year=8) + ns(temperature, 3)")
N_DAYS, YEAR = 1461, 365
SHORT = {"n_chains": 1, "n_warmup": 300, "n_draws": 400, "initial_clusters": 10}
FIVE = {"rate_ratios": (0.9, 0.95, 1, 1.05, 1.1), "shares": (1,) * 5}


def fitted(city, rng, priors=None):
    """On the first four years, with a chain so short that it may warn."""
    days = city.frame[:N_DAYS]
    model = ProfileRegressionDP(
        city.exposures, adjust=ADJUST, priors=priors, random_state=rng, **SHORT
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(days, days.deaths)


def recovery(city, model):
    truth = city.labels[:N_DAYS]
    best = city.probabilities(city.frame[city.exposures][:N_DAYS]).argmax(axis=1)
    rand = adjusted_rand_score(truth, model.labels_)
    return {
        "adjusted Rand index": rand,
        "that of the true parameters": adjusted_rand_score(truth, best),
        "index at least 0.9": rand >= 0.9,
        "clusters": model.labels_.max() + 1,
        "the right number": model.labels_.max() == truth.max(),
    }


def ratio_coverage(city, model):
    """Of the mean true log ratio of a cluster's days, and of the planted cluster it mostly is."""
    logs = pd.Series(np.log(city.rate_ratio[:N_DAYS]))
    by_cluster, summary = (logs - logs.mean()).groupby(model.labels_), model.summary()
    truths = {"its days'": by_cluster.mean(), "planted": by_cluster.agg(lambda own: own.mode()[0])}
    return {
        f"ratio covered: {name}": 1 - excludes(summary, np.exp(truth)).mean()
        for name, truth in truths.items()
    }


def scenario_coverage(city, model):
    """Of the percent change in the last training year."""
    year = slice(N_DAYS - YEAR, N_DAYS)
    days, without = city.frame[year], (city.expected / city.rate_ratio)[year]
    before = days[city.exposures]
    scenarios = {
        "halfway to the cleanest centre": (before + city.means[0]) / 2,
        "all 10% lower": 0.9 * before,
    }

    def deaths(exposures):
        return without @ city.probabilities(exposures) @ city.cluster_rate_ratios

    figures = {}
    for name, after in scenarios.items():
        truth = 100 * (deaths(after) / deaths(before) - 1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExtrapolationWarning)
            change = model.compare_scenarios(days, days.assign(**after)).loc["percent change"]
        figures |= {
            f"{name}: true change, %": truth,
            f"{name}: estimate, %": change.estimate,
            f"{name}: covered": not excludes(change, truth),
            f"{name}: days outside": change.days_outside,
        }
    return figures


def planted(rng, **settings):
    city = make_profiles(N_DAYS + YEAR, random_state=rng, **settings)
    model, later = fitted(city, rng), city.frame[N_DAYS:]
    return {
        **recovery(city, model),
        **ratio_coverage(city, model),
        **scenario_coverage(city, model),
        "held-out counts covered": model.check_held_out(later, later.deaths).inside.mean(),
    }


def clusters(rng, published=False, **settings):
    """The ``published`` prior has the covariance of all the days."""
    city = make_profiles(N_DAYS, random_state=rng, **settings)
    covariance = city.frame[city.exposures].cov().to_numpy()
    return recovery(city, fitted(city, rng, Priors(covariance=covariance) if published else None))


def three_clusters(n):
    for separation in (4.5, 6):
        figures = repeat(planted, n, separation=separation)
        show(
            f"Three clusters, {n} data sets",
            {k: {f"separation {separation}": v} for k, v in figures.items()},
        )


def other_numbers(n):
    few = max(n // 10, 1)
    rows = {
        f"one, {4 * few} data sets": repeat(clusters, 4 * few, rate_ratios=[1]),
        f"five, {few} data sets": repeat(clusters, few, **FIVE),
        "five, the paper's prior": repeat(clusters, few, published=True, **FIVE),
    }
    show("One cluster, and five of equal size", rows)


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


def real_data():
    mixing(
        "Seoul",
        fetch_korea().frame.query("ccode == 11"),
        ["meanpm10", "meanso2", "meanno2", "meanco", "maxo3"],
        "nonacc",
        Adjustment("ns(date, per_year=8) + ns(meantemp, 3)"),
    )
    adjust = Adjustment.case_crossover(temperature="temp")
    mixing("Chicago", fetch_chicago().frame, ["pm10", "o3"], "death", adjust)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=100)
    n_fits = parser.parse_args().fits
    with parallel_config("loky", inner_max_num_threads=1):
        three_clusters(n_fits)
        other_numbers(n_fits)
    with threadpool_limits(1):
        real_data()
