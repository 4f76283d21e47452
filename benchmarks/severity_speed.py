"""StickBreakingMultinomial beside pgmultinomr, and its growth with the data.

skepi is charged for its whole fit, with the mode, warm-up and diagnostics. The peer's runs are
short, so it is charged only for the iterations that are kept.
"""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from multiprocessing import get_context

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measure import run_r, show
from skepi.exceptions import ConvergenceWarning
from skepi.inference.chains import diagnose
from skepi.multinomial import StickBreakingMultinomial
from skepi.simulate import make_denver_cases

DENVER = 55273
ITERATIONS = {5000: 1500, DENVER: 400}  # of either Gibbs sampler
DISCARDED = 100
MOST_ERRORS = 4.5  # Monte Carlo standard errors between the two means of any coefficient


def model_of(cases, **settings):
    return StickBreakingMultinomial(
        classes=cases.classes,
        stick_order=cases.stick_order,
        interactions=True,
        random_state=0,
        **settings,
    )


def timed_fit(model, *data):
    start = time.process_time()
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the effective sizes are shown
        model.fit(*data)
    return time.process_time() - start


def load_modules():
    cases = make_denver_cases(1000, random_state=0)
    model = model_of(cases, sampler="gibbs", n_warmup=0, n_draws=10)
    timed_fit(model, cases.frame[cases.exposures], cases.frame.outcome)


def cost(n_rows, n_chains):
    load_modules()
    cases = make_denver_cases(n_rows, random_state=1)
    frame, model = cases.frame, model_of(cases, n_chains=n_chains)
    fit = timed_fit(model, frame[cases.exposures], frame.outcome, frame[cases.confounders])
    peak, table = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, model.diagnostics()
    return {
        "fit, s": fit,
        "process, MB": peak / 2 ** (20 if sys.platform == "darwin" else 10),
        "least bulk ESS": table.ess_bulk.min(),
        "least tail ESS": table.ess_tail.min(),
        "largest R-hat": table.r_hat.max(),
    }


def in_new_process(n_rows, n_chains):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pd.Series(pool.submit(cost, n_rows, n_chains).result())


def growth():
    show("Default settings", {f"{DENVER:,} rows": in_new_process(DENVER, 4)})
    small, large = (in_new_process(n, 1) for n in (DENVER, 10 * DENVER))
    rows = {f"{DENVER:,} rows": small, f"{10 * DENVER:,} rows": large, "ratio": large / small}
    show("Growth, with one chain", rows)


def same_data(cases):
    """Scaled as skepi would scale them, so that a standard normal prior means the same to both."""
    X, confounders = cases.frame[cases.exposures], cases.frame[cases.confounders]
    X = (X - X.mean()) / (X.quantile(0.75) - X.quantile(0.25))
    spreads = confounders.std().where(confounders.nunique() > 2, 1)
    return X, cases.frame.outcome, (confounders - confounders.mean()) / spreads


def run_peer(cases, n_iterations):
    X, y, confounders = same_data(cases)
    products = {f"{a}:{b}": X[a] * X[b] for a, b in combinations(X, 2)}
    allowed = y.str.get_dummies("|")[cases.stick_order]
    return run_r(
        "severity_speed.R",
        ["pgmultinomr"],
        outcomes=allowed.mask(allowed.mul(allowed.sum(axis=1), axis=0) > 1),
        exposures=X.assign(**products),
        confounders=confounders,
        settings=pd.DataFrame({"iterations": [n_iterations]}),
    )


def described(draws):
    table = diagnose({"": (draws, range(draws[0, 0].size))})
    return table.assign(error=table.sd / np.sqrt(table.ess_bulk))


def agreement(own, other):
    gaps, ratios = (own["mean"] - other["mean"]).abs(), other.sd / own.sd
    errors = gaps / np.hypot(own.error, other.error)
    return {
        "largest gap, sds": (gaps / own.sd).max(),
        "in Monte Carlo errors": errors.max(),
        "their root mean square": np.sqrt((errors**2).mean()),
        "least ratio of sds": ratios.min(),
        "median": ratios.median(),
        "largest": ratios.max(),
    }


def beside_peer(n_rows, n_iterations):
    cases, kept = make_denver_cases(n_rows, random_state=2), n_iterations - DISCARDED
    gibbs = {"sampler": "gibbs", "n_chains": 1, "n_warmup": DISCARDED, "n_draws": kept}
    tables, times = {}, {}
    for name, settings in {"skepi, HMC": {}, "skepi, Gibbs": gibbs}.items():
        model = model_of(cases, intercept_scale=1, scale_confounders=False, **settings)
        fit = timed_fit(model, *same_data(cases))
        tables[name] = described(model.posterior_["coef"])
        times[name] = fit, fit / (model.n_chains * (model.n_warmup + model.n_draws))
    if peer := run_peer(cases, n_iterations):
        tables["pgmultinomr"] = described(np.array([peer["coef"][DISCARDED:]]))
        times["pgmultinomr"] = peer["seconds"] * np.array([kept, 1]) / n_iterations

    rows = {name: agreement(tables["skepi, HMC"], tables[name]) for name in [*tables][1:]}
    show(f"{n_rows:,} rows: agreement with HMC", rows)
    for name, row in rows.items():
        if not row["in Monte Carlo errors"] < MOST_ERRORS:
            print(f"{name} DOES NOT AGREE within Monte Carlo error. Read the times accordingly.")
    speeds = pd.DataFrame(times, ["seconds", "an iteration"]).T
    speeds["least ESS"] = [table.ess_bulk.min() for table in tables.values()]
    speeds["a second"] = speeds["least ESS"] / speeds.seconds
    if peer:
        theirs = speeds.loc["pgmultinomr"]
        speeds["ratio, ESS"] = speeds["a second"] / theirs["a second"]
        speeds["ratio, iteration"] = theirs["an iteration"] / speeds["an iteration"]
    show(f"{n_rows:,} rows: speed, with {n_iterations:,} Gibbs iterations", speeds.T)


if __name__ == "__main__":
    growth()  # while this process is small, since a child's peak memory starts from its parent's
    load_modules()
    for size in ITERATIONS.items():
        beside_peer(*size)
