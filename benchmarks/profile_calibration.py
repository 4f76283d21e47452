"""Whether the sampler of profile regression draws from the right posterior.

Run ``python -m benchmarks.profile_calibration`` from the repository's root. Each row gives the
largest z among an experiment's figures, and the limit that a correct sampler passes 999 times in
1,000. The exit status is 1 if any is over its limit.
"""

import sys

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.measure import show
from tests.profile import experiments

DRAWS = 20_000


def outline(table):
    worst = table.loc[(table.z.abs() / table.limit).idxmax()]
    return {
        "figures": len(table),
        "median error": table.error.median(),
        "largest z": abs(worst.z),
        "limit": worst.limit,
    }


def main():
    rng = np.random.default_rng(2015)
    rows = {
        f"enumeration: {name}": outline(experiments.enumeration(name, DRAWS, 15, rng))
        for name in experiments.ENUMERATED
    }
    rows["Geweke's joint test"] = outline(experiments.geweke(500, 50, rng))
    table, model, city = experiments.starts(1461, 12, 6, 1000, 1000, seed=2015)
    rows["begun with 1 against 30 clusters"] = outline(table)
    show("The sampler against known answers", rows)

    n_clusters = model.posterior_["n_clusters"]
    agreement = {
        "clusters from 1": n_clusters[::2].mean(),
        "clusters from 30": n_clusters[1::2].mean(),
        "largest R-hat": model.diagnostics().r_hat.max(),
        "adjusted Rand index": adjusted_rand_score(city.labels, model.labels_),
    }
    show("Six chains from each start", {"1,461 days, 12 exposures": agreement})
    return all(row["largest z"] < row["limit"] for row in rows.values())


if __name__ == "__main__":
    sys.exit(not main())
