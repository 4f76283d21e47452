"""The stereotype fit beside VGAM's, on a CSV file of the R package NHANES's ``NHANESraw``.

Usage: python -m benchmarks.stereotype_speed nhanes.csv
"""

import sys

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measure import run_r, seconds, show
from skepi.genetics import GenotypeCoder, OrderedStereotype, hardy_weinberg

HEALTH = ["Excellent", "Vgood", "Good", "Fair", "Poor"]
TERMS = ["Age", "Poverty", "BMI"]


def beside_vgam(path):
    people = pd.read_csv(path)[[*TERMS, "HealthGen"]].dropna()
    model = OrderedStereotype(TERMS, classes=HEALTH)
    ours = seconds(lambda: model.fit(people, people.HealthGen))
    coded = people[TERMS].assign(level=people.HealthGen.map(HEALTH.index))
    rows = {"skepi": {"seconds": ours}}
    for tolerance, peer in (run_r("stereotype_speed.R", ["VGAM"], people=coded) or {}).items():
        gap = np.abs(np.r_[model.scores_ - peer["scores"], model.coef_ / peer["coef"] - 1]).max()
        gain = model.log_likelihood_ - peer["loglik"]
        assert gap < 1e-3
        assert gain > -1e-8
        rows[f"VGAM at {tolerance}"] = {
            "seconds": peer["seconds"],
            "ratio": peer["seconds"] / ours,
            "largest gap": gap,
            "skepi's gain in log likelihood": gain,
        }
    show(f"The stereotype model, {len(people):,} rows", rows)


def genotypes(n_rows=1000, n_snps=5000):
    rng = np.random.default_rng(0)
    counts = rng.binomial(2, rng.uniform(0.05, 0.5, n_snps), (n_rows, n_snps))
    letters = pd.DataFrame(np.array(["AA", "AG", "GG"], dtype=object)[counts]).add_prefix("rs")
    calls = {
        "GenotypeCoder": lambda: GenotypeCoder().fit_transform(letters),
        "hardy_weinberg": lambda: hardy_weinberg(counts),
    }
    rows = {name: {"s": seconds(call, 1)} for name, call in calls.items()}
    show(f"{n_rows:,} rows, {n_snps:,} SNPs", rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with threadpool_limits(1):
        beside_vgam(sys.argv[1])
        genotypes()
