"""The annealer beside LogicReg, and how often it reaches the exact optimum."""

import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measure import run_r, seconds, show
from skepi import Adjustment
from skepi.families import Poisson
from skepi.logic.search.annealing import anneal
from skepi.logic.search.path import find_path
from skepi.simulate import make_heat_days
from skepi.solver.fit import fit_glm
from tests.logic.bases import linear

MAX_LEAVES, MIN_DAYS = 8, 15
ROUNDS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 48, 96)


def heat(rng, effect):
    """A base model of 20 summers, and 3 thresholds x 6 metrics x 4 lags, the true metric first."""
    city = make_heat_days(rate_ratio=1.05 if effect else 1, random_state=rng)
    days = city.frame
    hot = [
        (days[metric] > days[metric].quantile(quantile)).shift(lag, fill_value=False)
        for quantile in (0.98, 0.95, 0.99)
        for metric in sorted(city.metrics, key=lambda name: name != "atmin")
        for lag in range(4)
    ]
    summer = days.date.dt.month.between(5, 9).to_numpy()
    days, adjust = days[summer], Adjustment.warm_season(extra="ns(atmin, 3)")
    params = adjust.fit(days).matrices(days)
    counts = Poisson.of(days.visits.to_numpy(), pd.factorize(params["strata"])[0])
    base = fit_glm(counts, np.asarray(params["confounders"], dtype=float))
    return base, np.transpose(hot)[summer]


def dense(rng, effect):
    """1,000 rows of 50 fair coins."""
    x = rng.random((1000, 50)) < 0.5
    rule = (x[:, 0] & ~x[:, 1]) | (x[:, 2] & x[:, 3])
    return linear(rng.normal(0.5 * effect * rule)), x


def search(target, indicators, seed, **effort):
    """The statistic of the best rule of each size."""
    rows = np.ones(len(indicators), dtype=bool)
    found = anneal(target, indicators, rows, MAX_LEAVES, MIN_DAYS, seed, **effort)
    scores = target.efficient_scores(
        np.transpose([tree.evaluate(indicators) for tree in found]) * 1.0
    )
    return (target.residuals @ scores) ** 2 / (scores**2).sum(axis=0)


def seconds_to_reach(score, target, indicators, seed):
    """The time of the shortest search that does. A longer one repeats its rounds and goes on."""
    for n_rounds in ROUNDS:
        start = time.process_time()
        if search(target, indicators, seed, n_rounds=n_rounds)[-1] >= score * (1 - 1e-6):
            return time.process_time() - start
    return np.inf


def compare(target, indicators, runs):
    """LogicReg's best score is that of five runs, but it is charged the time of one."""
    best, theirs = max(run["score"] for run in runs), np.median([run["seconds"] for run in runs])
    ours = np.median([seconds_to_reach(best, target, indicators, seed) for seed in range(25)])
    return {
        "LogicReg's best": best,
        "its seconds a run": theirs,
        "seconds to reach it": ours,
        "times sooner": theirs / ours,
        "default search's score": search(target, indicators, 0)[-1],
        "its seconds": seconds(lambda: search(target, indicators, 0), 1),
    }


def beside_logicreg():
    """Both minimise the sum of squares of the same residuals."""
    cases, tables = {}, {}
    for make in (heat, dense):
        for effect in (True, False):
            target, indicators = make(np.random.default_rng(2017), effect)
            name = f"{make.__name__}_{'effect' if effect else 'noise'}"
            cases[name] = linear(target.residuals), indicators
            tables[name] = pd.DataFrame(indicators * 1).add_prefix("x").assign(y=target.residuals)
    start = time.process_time()
    search(*cases["heat_effect"], 0, n_rounds=1)
    print(f"First call, which compiles or loads the cache: {time.process_time() - start:.1f} s")
    if peer := run_r("annealing_speed.R", ["LogicReg"], **tables):
        rows = {name: compare(*case, peer[name]) for name, case in cases.items()}
        show("One rule of up to 8 leaves", rows)


def reaches_optimum(rng, make, effect):
    target, indicators = make(rng, effect)
    exact = find_path(target, indicators[:, :4], MAX_LEAVES, MIN_DAYS, None, 0).statistics
    reached = search(target, indicators[:, :4], int(rng.integers(2**31))) >= exact * (1 - 1e-8)
    return dict(enumerate(reached, 1)) | {"all": reached.all()}


def exact_optimum(n_trials=200):
    rows = {
        f"{make.__name__}, {'effect' if effect else 'noise'}": pd.DataFrame(
            reaches_optimum(rng, make, effect)
            for rng in np.random.default_rng(2015).spawn(n_trials)
        ).mean()
        for make in (heat, dense)
        for effect in (True, False)
    }
    show(f"Runs that reach the exact optimum on four indicators, by size ({n_trials})", rows, True)


if __name__ == "__main__":
    with threadpool_limits(1):
        beside_logicreg()
        exact_optimum()
