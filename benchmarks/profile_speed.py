"""ProfileRegressionDP beside PReMiuM, its time to compile, and its growth with the data."""

import argparse
import json
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from benchmarks.measure import run_r, seconds, show
from skepi import Adjustment, ProfileRegressionDP
from skepi.exceptions import ConvergenceWarning
from skepi.inference.chains import diagnose
from skepi.profile import Priors
from skepi.simulate import make_profiles

ADJUST = Adjustment("ns(date, 32) + ns(temperature, 3)")
N_DAYS, INITIAL_CLUSTERS = 1461, 20
MOST_ERRORS = 4  # Monte Carlo standard errors between the two means of any quantity


def timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def in_new_process(function, *args, **environment):
    """What a function of this module returns there."""
    code = (
        f"import json; from benchmarks.profile_speed import {function.__name__} as function; "
        f"print(json.dumps(function(*{args!r})))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[1], env=os.environ | environment
    )
    return json.loads(output.splitlines()[-1])


def first_fit():
    """A short fit with missing exposures, twice. The difference includes the lazy imports."""
    city = make_profiles(200, missing=0.05, random_state=1)
    model = ProfileRegressionDP(city.exposures, n_warmup=20, n_draws=20, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        first, second = (timed(lambda: model.fit(city.frame, city.frame.deaths))[1] for _ in "12")
    return {"first fit": first, "second fit": second, "difference": first - second}


def compiling():
    with tempfile.TemporaryDirectory() as folder:
        rows = {
            name: in_new_process(first_fit, NUMBA_CACHE_DIR=folder)
            for name in ("first process ever", "a later process")
        }
    show("Seconds to compile and to load", rows)


def cost(n_days):
    city = make_profiles(n_days, random_state=1)
    model = ProfileRegressionDP(city.exposures, adjust=ADJUST, random_state=0)
    with threadpool_limits(1):
        fit = timed(lambda: model.fit(city.frame, city.frame.deaths))[1]
        clusters, _, pickled = len(model.summary()), model.profiles(), len(pickle.dumps(model))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        samplers = [chain.sampler for chain in model._run.chains]
        sweeps = seconds(lambda: [sampler.step() for sampler in samplers for _ in range(25)], 5)
    return {
        "clusters": clusters,
        "fit, s": fit,
        "sweep, ms": 1000 * sweeps / (25 * len(samplers)),
        "process, MB": peak / 2 ** (20 if sys.platform == "darwin" else 10),
        "pickle, MB": pickled / 2**20,
    }


def growth():
    small, large = (pd.Series(in_new_process(cost, n)) for n in (N_DAYS, 10 * N_DAYS))
    rows = {f"{N_DAYS:,} days": small, f"{10 * N_DAYS:,} days": large, "ratio": large / small}
    show("Growth, with default settings", rows)


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def priors_of(logged):
    """PReMiuM's hyperparameters, in skepi's terms."""
    covariance = np.linalg.inv(logged["R0"]) / logged["kappa0"]
    return Priors(
        concentration=(logged["shapeAlpha"], logged["rateAlpha"]),
        mean=logged["mu0"],
        mean_sd=np.diag(logged["Tau0"]) ** -0.5,
        covariance=(covariance + covariance.T) / 2,
        df=logged["kappa0"],
        variance_floor=0,
        effect=(logged["dofTheta"], logged["sigmaTheta"]),
        coef=(logged["dofBeta"], logged["sigmaBeta"]),
        precision=(logged["shapetauEpsilon"], logged["ratetauEpsilon"]),
    )


def peer_draws(peer, labels):
    """Ratios are against the average day, and clusters in the order of those of ``labels``."""
    log_risks, own = np.log(peer["risk"]), np.array(peer["labels"])
    ratios = np.exp(log_risks - log_risks[:, own].mean(axis=1, keepdims=True))
    order = pd.crosstab(labels, own).idxmax(axis=1).to_numpy()
    return {
        "coefficients": np.array(peer["coef"]),
        "sigma": np.array(peer["sigma"]),
        "cluster ratios": ratios[:, order],
        "profiles": np.array(peer["profile"])[:, order],
    }


def own_draws(model):
    return {
        "coefficients": model.posterior_["confounder_coef"][0],
        "sigma": model.posterior_["sigma"][0],
        "cluster ratios": model.posterior_["cluster_rate_ratio"][0],
        "profiles": model._run.posterior.profile_draws(),
    }


def described(draws):
    """The mean, spread and bulk effective size of each element, from one chain."""
    table = diagnose({"": (draws[None], range(draws[0].size))})
    return table.assign(error=table.sd / np.sqrt(table.ess_bulk))


def agreement(own, peer):
    gaps = (own["mean"] - peer["mean"]).abs()
    errors = gaps / np.hypot(own.error, peer.error)
    return {
        "quantities": len(gaps),
        "largest gap": gaps.max(),
        "in posterior sds": (gaps / own.sd).max(),
        "in Monte Carlo errors": errors.max(),
        "their root mean square": np.sqrt((errors**2).mean()),
        "median ratio of sds": (own.sd / peer.sd).median(),
    }


def beside_premium(n_warmup, n_draws):
    """Both get the same standardised columns, so that the priors mean the same."""
    city = make_profiles(N_DAYS, random_state=1)
    X, y = standardised(city.frame[city.exposures].to_numpy()), city.frame.deaths.to_numpy()
    confounders = standardised(
        np.asarray(ADJUST.fit(city.frame).matrices(city.frame)["confounders"])
    )
    days = pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(confounders).add_prefix("z"))
    sweeps = pd.DataFrame([{"warmup": n_warmup, "draws": n_draws, "clusters": INITIAL_CLUSTERS}])
    peer = run_r(
        "profile_speed.R", ["PReMiuM"], days=days.assign(y=y, expected=y.mean()), sweeps=sweeps
    )
    if peer is None:
        return
    model = ProfileRegressionDP(
        priors=priors_of(peer["priors"]),
        n_chains=1,
        n_warmup=n_warmup,
        n_draws=n_draws,
        initial_clusters=INITIAL_CLUSTERS,
        random_state=0,
    )
    first_fit()
    fit = timed(lambda: model.fit(X, y, confounders))[1]
    tables = timed(lambda: (model.summary(), model.profiles(), model.diagnostics()))[1]

    ours, theirs = (
        {name: described(values) for name, values in draws.items()}
        for draws in (own_draws(model), peer_draws(peer, model.labels_))
    )
    rows = {name: agreement(ours[name], theirs[name]) for name in ours}
    show("Agreement of the posterior means", rows)
    means = {
        name: dict(enumerate(side["cluster ratios"]["mean"]))
        | {"sigma": side["sigma"]["mean"].item()}
        for name, side in {"skepi": ours, "PReMiuM": theirs}.items()
    }
    show("Each cluster's ratio, and sigma", means)
    rand = adjusted_rand_score(model.labels_, peer["labels"])
    print(f"Adjusted Rand index between the two partitions: {rand:.4f}")
    if rand < 0.95 or not all(row["in Monte Carlo errors"] < MOST_ERRORS for row in rows.values()):
        print("The two DO NOT AGREE within Monte Carlo error. Read the times with that in mind.")

    rows = {}
    for name in ("coefficients", "sigma", "cluster ratios"):
        own, other = ours[name].ess_bulk.min(), theirs[name].ess_bulk.min()
        rows[name] = {
            "skepi's ESS": own,
            "PReMiuM's ESS": other,
            "skepi": own / fit,
            "PReMiuM": other / peer["sampling"],
            "ratio": own / fit / (other / peer["sampling"]),
        }
    show("Effective draws a second of the slowest: skepi's whole fit, PReMiuM's sampling", rows)
    times = {
        "fit": (fit, peer["sampling"]),
        "with all post-processing": (fit + tables, peer["sampling"] + peer["afterwards"]),
    }
    rows = {name: {"skepi": a, "PReMiuM": b, "ratio": b / a} for name, (a, b) in times.items()}
    show(f"Seconds for {n_warmup:,} + {n_draws:,} sweeps", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warmup", type=int, default=2000)
    parser.add_argument("--draws", type=int, default=10000)
    options = parser.parse_args()
    compiling()
    growth()  # while this process is small, since a child's peak memory starts from its parent's
    with threadpool_limits(1):
        beside_premium(options.warmup, options.draws)
