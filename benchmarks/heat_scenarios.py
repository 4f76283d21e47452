"""The heat paper's simulation (its Table 2), at a rate ratio of 1.05."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.studies import Studies, cells, report
from skepi import Adjustment, LogicHeatRegressor
from skepi.preprocessing import Lags
from skepi.simulate import make_heat_days

RATE_RATIO = 1.05
RULES = {"E1": "lag0", "E2": "lag0 and lag1", "E3": "not lag0 and lag1 and lag2"}
# By daily mean: the dispersion that best matches the paper's error with the rule known.
DISPERSIONS = {623: 1.63, 139: 1.14, 4: 1.0}
# The paper's sensitivity, specificity, relative RMSE, and relative RMSE with the rule known, in %.
PAPER = {
    (623, "E1"): (100, 100, 0.69, 0.69),
    (623, "E2"): (99, 100, 0.99, 0.71),
    (623, "E3"): (98, 100, 1.23, 1.00),
    (139, "E1"): (93, 100, 1.75, 1.21),
    (139, "E2"): (82, 100, 3.29, 1.16),
    (139, "E3"): (73, 99, 3.31, 1.57),
    (4, "E1"): (33, 98, 8.43, 6.44),
    (4, "E2"): (30, 98, 11.66, 6.40),
    (4, "E3"): (23, 98, 16.42, 9.10),
}


def evaluate(model, city):
    """Ratios are over the true one, which makes the errors relative."""
    days = Lags("atmin").fit_transform(city.frame)
    summer = days.date.dt.month.between(5, 9).to_numpy()
    found, true = model.fit(days, days.visits).is_heat_day(days)[summer], city.heat_day[summer]
    return {
        "sensitivity": found[true].mean(),
        "specificity": 1 - found[~true].mean(),
        "estimate": np.exp(model.coef_[0]) / RATE_RATIO,
        "truth": 1,
    }


def main(studies):
    model = partial(LogicHeatRegressor, "atmin", adjust=Adjustment.warm_season(), quantiles=[0.98])
    rows, scenarios = {}, {}
    for (mean_count, rule), paper in PAPER.items():
        name = f"{mean_count} a day, {rule}"
        scenarios[name] = make = partial(
            make_heat_days,
            mean_count=mean_count,
            scenario=rule,
            rate_ratio=RATE_RATIO,
            dispersion=DISPERSIONS[mean_count],
        )
        estimators = {
            "searched": model(procedure="paper", direction="either"),
            "known": model(rule=RULES[rule]),
        }
        summary = studies.run({name: make}, estimators, evaluate)
        coarse, fine = cells(summary).loc[name], cells(summary, digits=2).loc[name]
        own = {
            "sensitivity": coarse.sensitivity.searched,
            "specificity": fine.specificity.searched,
            "relative RMSE": fine.rmse.searched,
            "the same, rule known": fine.rmse.known,
        }
        rows[name] = {k: f"{own[k]} ({theirs})" for k, theirs in zip(own, paper, strict=True)}
    report("Percentages, with the paper's", pd.DataFrame(rows).T.rename_axis("scenario"))
    table = cells(studies.run(scenarios, {"defaults": model()}, evaluate, share=0.5), digits=2)
    report("With the defaults", table[["sensitivity", "specificity", "rmse"]])


if __name__ == "__main__":
    main(Studies.from_command_line(__doc__, repetitions=400))
