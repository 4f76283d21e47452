"""How often the gene-by-exposure interaction test rejects, cross-fitted and in-sample.

Run ``python -m benchmarks.susceptibility_error_rates [null runs]``. Each study has 205 cases and
179 controls in matched sets, and an exposure effect. Tests are two-sided at 5%. A rate is over the
tests that could be made, which needs SNPs to be selected; the last columns say how many those are.
"""

import sys
import warnings

import numpy as np
from scipy.stats import norm

from benchmarks.measure import repeat, show
from skepi import Adjustment
from skepi.exceptions import SkepiWarning
from skepi.genetics import SusceptibilityAnalysis
from skepi.simulate import make_susceptibility

ADJUST = Adjustment("smokers + age + bmi", strata="matched_set")
GIVEN = {"groups": {2: "mild"} | dict.fromkeys(range(3, 8), "severe"), "stereotype": False}
LEVEL = 0.05


def trial(rng, data, model):
    study = make_susceptibility(letters=False, random_state=rng, **data)
    analysis = SusceptibilityAnalysis("bap", snps=study.snps, random_state=rng)
    with warnings.catch_warnings(action="ignore", category=SkepiWarning):
        analysis.set_params(**{"adjust": ADJUST} | model).fit(study.frame, study.frame.severity)
    test, bands = analysis.interaction_test(), analysis.summary().xs("high / low", level="effect")
    uncorrected = 2 * norm.sf(norm.isf(test.p_value / 2) * np.sqrt(test.inflation))
    p_values = {
        "default": test.p_value,
        "either group": [test.holm_p_value.min()],
        "high / low": bands.p_value,
        "folds as independent": uncorrected,
        "in-sample": test.naive_p_value,
        "in-sample high / low": bands.naive_p_value,
    }
    counts = {"groups": len(test)}
    for name, values in p_values.items():
        counts[name] = np.less(values, LEVEL).sum()
        counts[f"{name} made"] = np.isfinite(values).sum()
    return counts


def rates(n_runs, data, model):
    means = repeat(trial, n_runs, data=data, model=model)
    names = [name for name in means.index if f"{name} made" in means]
    return {name: means[name] / means[f"{name} made"] for name in names} | {
        "runs tested": means["either group made"],
        "groups tested": means["default made"] / means["groups"],
    }


def main(n_runs=500):
    # With few candidates the folds choose the same SNPs, so they depend on each other the most.
    few = {"n_snps": 4}
    null = {
        "619 SNPs, 6 leaves": ({}, {"n_leaves": 6}),
        "4 SNPs, 6 leaves": (few, GIVEN | {"n_leaves": 6}),
        "4 SNPs, 6 leaves, 720 unmatched controls": (
            few | {"n_controls": 720},
            GIVEN | {"n_leaves": 6, "adjust": Adjustment("smokers + site")},
        ),
        "4 SNPs, pruned": (few, GIVEN),
    }
    rows = {name: rates(n_runs, *settings) for name, settings in null.items()}
    show(f"No interaction, {n_runs} runs", rows, percent=True)
    strong = {
        "2 of 619 SNPs, x5, 6 leaves": ({"interaction": 5}, {"n_leaves": 6}),
        "2 of 619 SNPs, x5, pruned": ({"interaction": 5}, {}),
        "2 of 50 SNPs, x5, 6 leaves": ({"interaction": 5, "n_snps": 50}, {"n_leaves": 6}),
        "1 of 619 SNPs, x10, pruned": ({"interaction": 10, "n_causal": 1}, {}),
    }
    rows = {name: rates(n_runs // 5, *settings) for name, settings in strong.items()}
    title = f"Each SD of the true score multiplies the odds ratio, {n_runs // 5} runs"
    show(title, rows, percent=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
