"""A logistic rule of four leaves on the asthma SNPs, beside LogicReg."""

import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measure import run_r, seconds, show
from skepi.datasets import fetch_asthma
from skepi.logic import LogicRegressor

N_LEAVES, MIN_DAYS = 4, 15  # as nleaves and minmass in the R script
N_SEEDS = 25


def indicators(genotypes):
    """At least one copy of each SNP's minor allele, and two. A missing genotype has neither."""
    columns = {}
    for name, pairs in genotypes.items():
        copies = pairs.str.count(pd.Series([*pairs.str.cat()]).value_counts().idxmin())
        columns |= {f"{name}_dominant": copies >= 1, f"{name}_recessive": copies == 2}
    return pd.DataFrame(columns).astype(int)


def outcomes(people, X):
    rng = np.random.default_rng(2003)
    a, b, c, d = X.filter(like="dominant").sample(4, axis=1, random_state=rng).to_numpy(bool).T
    return {
        "asthma": people.casecontrol.to_numpy(),
        "sex": people.gender.eq("Males").to_numpy(int),
        "rare_planted": rng.binomial(1, np.where(a & ~b | c & d, 0.09, 0.03)),
    }


def fit(X, y, seed):
    model = LogicRegressor(
        family="binomial", n_leaves=N_LEAVES, min_days=MIN_DAYS, random_state=seed
    )
    return model.fit(X, y)


def compare(X, y, runs):
    """Both searches are random, so times are compared only if our median deviance is no worse."""
    theirs = [run["deviance"] for run in runs]
    ours = np.array([fit(X, y, seed).deviance_ for seed in range(N_SEEDS)])
    row = {
        "LogicReg's median deviance": np.median(theirs),
        "its least": min(theirs),
        "our median": np.median(ours),
        "our least": ours.min(),
        "share that reach its median": np.mean(ours <= np.median(theirs) + 1e-6),
    }
    if np.median(ours) > np.median(theirs) + 1e-6:
        raise SystemExit(f"LogicReg's deviance is not reached: {row}")
    peer, own = np.median([run["seconds"] for run in runs]), seconds(lambda: fit(X, y, None))
    return row | {"its seconds": peer, "our seconds": own, "times sooner": peer / own}


def beside_logicreg(people):
    X = indicators(people.filter(regex="^(rs|hopo)"))
    ys = outcomes(people, X)
    start = time.process_time()
    fit(X, ys["asthma"], 0)
    print(f"First call, which compiles or loads the cache: {time.process_time() - start:.1f} s")
    tables = {name: X.assign(y=y) for name, y in ys.items()}
    if peer := run_r("logistic_rule_speed.R", ["LogicReg"], **tables):
        rows = pd.DataFrame({name: compare(X, y, peer[name]) for name, y in ys.items()})
        title = f"One rule of up to {N_LEAVES} leaves: {len(X)} people, {X.shape[1]} indicators"
        show(title, rows.T.map("{:.3f}".format))


if __name__ == "__main__":
    with threadpool_limits(1):
        beside_logicreg(fetch_asthma().frame)
