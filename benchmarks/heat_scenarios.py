"""The heat paper's simulation (its Table 2), at a rate ratio of 1.05."""

import argparse

import numpy as np
from joblib import parallel_config

from benchmarks.measure import repeat, show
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


def trial(rng, mean_count, scenario):
    city = make_heat_days(
        mean_count=mean_count,
        scenario=scenario,
        rate_ratio=RATE_RATIO,
        dispersion=DISPERSIONS[mean_count],
        random_state=rng,
    )
    days = Lags("atmin").fit_transform(city.frame)
    model = LogicHeatRegressor("atmin", adjust=Adjustment.warm_season(), quantiles=[0.98])
    summer = days.date.dt.month.between(5, 9).to_numpy()
    found, true = model.fit(days, days.visits).is_heat_day(days)[summer], city.heat_day[summer]
    error = np.exp(model.coef_[0]) / RATE_RATIO - 1
    known = model.set_params(rule=RULES[scenario]).fit(days, days.visits)
    figures = {
        "sensitivity": found[true].mean(),
        "specificity": 1 - found[~true].mean(),
        "error": error,
        "known": np.exp(known.coef_[0]) / RATE_RATIO - 1,
    }
    return figures | {f"{name} squared": value**2 for name, value in figures.items()}


def main(n):
    rows = {}
    for (mean_count, scenario), paper in PAPER.items():
        means = repeat(trial, n, mean_count=mean_count, scenario=scenario)
        row = {}
        for name, published in zip(("sensitivity", "specificity"), paper, strict=False):
            spread = np.sqrt(max(means[f"{name} squared"] - means[name] ** 2, 0))
            row |= {name: means[name], f"{name[:4]}. paper": published / 100}
            row[f"{name[:4]}. its s.e."] = spread / np.sqrt(100)  # the paper has 100 runs
        rows[f"{mean_count} a day, {scenario}"] = row | {
            "bias": means["error"],
            "RMSE": np.sqrt(means["error squared"]),
            "paper": paper[2] / 100,
            "known": np.sqrt(means["known squared"]),
            "known, paper": paper[3] / 100,
        }
    show("Percentages", {k: {c: 100 * x for c, x in row.items()} for k, row in rows.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    with parallel_config("loky", inner_max_num_threads=1):
        main(parser.parse_args().runs)
