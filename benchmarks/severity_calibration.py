"""Whether the two exact samplers of stick-breaking regression draw from the right posterior.

Run ``python -m benchmarks.severity_calibration`` from the repository's root. Each row gives the
largest z among an experiment's figures, and the limit that a correct sampler passes 999 times in
1,000. The exit status is 1 if any is over its limit.
"""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import show
from skepi.multinomial.samplers import Gibbs, Hamiltonian
from tests.multinomial import oracle

DRAWS = 25_000
TRIALS = 800


def outline(table):
    worst = table.loc[(table.z.abs() / table.limit).idxmax()]
    return {"figures": len(table), "largest z": abs(worst.z), "limit": worst.limit}


def main():
    rng, tables = np.random.default_rng(1), {}
    for sampler, thin in (Hamiltonian, 5), (Gibbs, 20):
        tables[f"{sampler.__name__}: quadrature"] = oracle.quadrature(sampler, 2 * DRAWS, rng)
        tables[f"{sampler.__name__}: ranks of the truth"] = oracle.calibration(
            sampler, TRIALS, rng, thin=thin, n_rows=30, shape=(3, 3)
        )
    for name, make in oracle.HARD.items():
        posterior = make(rng)
        draws = (oracle.sample(sampler, posterior, DRAWS, rng) for sampler in (Hamiltonian, Gibbs))
        tables[f"one against the other: {name}"] = oracle.agreement(*draws)
    show("The samplers against known answers", {k: outline(v) for k, v in tables.items()})
    return all(map(oracle.passes, tables.values()))


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(not main())
