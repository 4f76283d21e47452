"""How often the gene-by-exposure interaction test rejects, cross-fitted and in-sample.

Each study has 205 cases and 179 controls in matched sets, and an exposure effect. Tests are
two-sided at 5%. A rate is over the tests that could be made, which needs SNPs to be selected.
"""

from functools import partial

import pandas as pd

from benchmarks.studies import Studies, cells, report
from skepi import Adjustment
from skepi.genetics import SusceptibilityAnalysis
from skepi.simulate import make_susceptibility

GIVEN = {"groups": {2: "mild"} | dict.fromkeys(range(3, 8), "severe"), "stereotype": False}
SIX = {"n_leaves": 6}
# With few candidates the folds choose the same SNPs, so they depend on each other the most.
FEW = {"n_snps": 4}
NO_INTERACTION = {
    "619 SNPs, 6 leaves": ({}, SIX),
    "4 SNPs, 6 leaves": (FEW, GIVEN | SIX),
    "4 SNPs, pruned": (FEW, GIVEN),
    "720 unmatched controls": (
        FEW | {"n_controls": 720},
        GIVEN | SIX | {"adjust": Adjustment("smokers + site")},
    ),
    "a curved response, and SNPs that track exposure": (
        FEW | {"response": "quadratic", "exposure_shift": 0.4},
        GIVEN | SIX,
    ),
}
INTERACTION = {
    "x5, 2 of 619 SNPs, 6 leaves": ({"interaction": 5}, SIX),
    "x5, 2 of 619 SNPs, pruned": ({"interaction": 5}, {}),
    "x5, 2 of 50 SNPs, 6 leaves": ({"interaction": 5, "n_snps": 50}, SIX),
    "x10, 1 of 619 SNPs, pruned": ({"interaction": 10, "n_causal": 1}, {}),
}


def evaluate(model, study):
    model.set_params(snps=study.snps).fit(study.frame, study.frame.severity)
    p_values = model.interaction_test()[["p_value", "naive_p_value"]]
    return p_values.assign(tested=p_values.p_value.notna())


def among_tested(model, study):
    """A group that is not tested cannot reject, so counting it would flatter the error rate."""
    table = evaluate(model, study)
    p_values = table.drop(columns="tested").set_axis(["power", "naive_power"], axis=1)
    return (p_values < 0.05).astype(float).where(p_values.notna()).assign(tested=table.tested)


def rates(studies, settings, evaluate, share):
    tables = []
    for name, (data, params) in settings.items():
        model = SusceptibilityAnalysis(
            "bap", adjust=Adjustment("smokers + age + bmi", strata="matched_set")
        )
        scenario = {name: partial(make_susceptibility, letters=False, **data)}
        summary = studies.run(scenario, {"analysis": model.set_params(**params)}, evaluate, share)
        tables.append(cells(summary))
    return pd.concat(tables).rename(columns={"power": "cross-fitted", "naive_power": "in-sample"})


def main(studies):
    report("No interaction", rates(studies, NO_INTERACTION, among_tested, 1))
    power = rates(studies, INTERACTION, evaluate, 0.2)
    report("Each SD of the true score multiplies the odds ratio", power)


if __name__ == "__main__":
    main(Studies.from_command_line(__doc__, repetitions=500))
