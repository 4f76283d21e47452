"""The heat search on real temperatures: placebos against real deaths, and planted steps."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Bunch

from benchmarks.studies import Studies, cells, report
from skepi import Adjustment, LogicHeatRegressor
from skepi.datasets import fetch_chicago, fetch_england_wales, fetch_london
from skepi.glm import AdjustedPoissonRegressor
from skepi.preprocessing import Lags

MODEL = LogicHeatRegressor("temp", adjust=Adjustment.warm_season())
STEPS = {0.95: 1.05, 0.98: 1.07, 0.99: 1.10}
METRICS = ["tmin", "tmean", "tmax"]


def whole_years(days, first, last):
    """Of 365 days each, so that a year's temperatures can move to another."""
    kept = days.date.dt.year.between(first, last) & (days.date.dt.strftime("%m%d") != "0229")
    return days[kept].sort_values(["region", "date"])[["region", "date", "death", "temp"]]


def placebo(days, random_state):
    """Every year's temperatures move to another year, alike in all regions."""
    by_year = days.temp.to_numpy().reshape(days.region.nunique(), -1, 365)
    years = order = np.arange(by_year.shape[1])
    while (order == years).any():
        order = random_state.permutation(years)
    moved = days.assign(temp=by_year[:, order].ravel())
    return Bunch(frame=Lags("temp", by="region").fit_transform(moved))


def levels(model, sample):
    p = clone(model).fit(sample.frame, sample.frame.death).search_p_value()
    return {"p under 0.05": p < 0.05, "p under 0.001": p < 0.001}


def planted(days, metric, quantile, random_state):
    """A step on the same day, on top of 1.5% a degree above the 80th percentile.

    The season's ratio is among days at the same time of the same summer. The crude one is not.
    """
    values, summer = days[metric].to_numpy(), days.date.dt.month.between(5, 9).to_numpy()
    start, threshold = np.quantile(values, [0.8, quantile])
    slope, hot = 0.015 * np.maximum(values - start, 0), values > threshold
    expected = 150 * np.exp(slope) * STEPS[quantile] ** hot
    rule_days, other_days = hot & summer, ~hot & summer
    calendar = AdjustedPoissonRegressor("hot", adjust=MODEL.adjust)
    season = np.exp(calendar.fit(days.assign(hot=1.0 * hot), expected).coef_[0])
    return Bunch(
        frame=days.assign(death=random_state.poisson(expected)),
        metric=metric,
        threshold=threshold,
        rate_ratio=expected[rule_days].mean() / (150 * np.exp(0.015 * (threshold - start))),
        season_ratio=season,
        crude=expected[rule_days].mean() / expected[other_days].mean(),
        count=expected[rule_days].sum() * (1 - 1 / season),
    )


def recovery(model, sample):
    model = clone(model).fit(sample.frame, sample.frame.death)
    right = model.metric_ == sample.metric
    return {
        "metric": right,
        "threshold": right and np.isclose(model.threshold_, sample.threshold),
        "one condition": model.n_leaves_ == 1,
    }


def errors(model, sample):
    """Of the true rule, as a share of the true figure."""
    rule = f"{sample.metric}_lag0 > {sample.threshold}"
    model = clone(model).set_params(rule=rule).fit(sample.frame, sample.frame.death)
    found = pd.concat([model.summary().iloc[0], model.attributable().iloc[0]])
    found["crude"] = found.season_ratio
    return {k: found[k] / sample[k] - 1 for k in ("rate_ratio", "season_ratio", "count", "crude")}


def main(studies):
    regions, london = fetch_england_wales().frame, fetch_london().frame
    own = Lags("temp").fit_transform(regions[regions.region == "London"])
    steps = {f"{step} at {q}": partial(planted, own, "temp", q) for q, step in STEPS.items()}
    report("Found, %", cells(studies.run(steps, {"search": MODEL}, recovery, share=0.4)))
    report("Bias, %", cells(studies.run(steps, {"true rule": MODEL}, errors, share=0.4), digits=2))
    three = Lags(METRICS).fit_transform(london)
    metrics = {f"1.07 on {name}": partial(planted, three, name, 0.98) for name in METRICS}
    among = {"three metrics": clone(MODEL).set_params(metrics=METRICS)}
    report("Found among three metrics, %", cells(studies.run(metrics, among, recovery, share=0.2)))

    cities = {
        "London": whole_years(london.assign(temp=london.tmax, region=""), 1993, 2006),
        "Chicago": whole_years(fetch_chicago().frame.assign(region=""), 1987, 2000),
    }
    placebos = {name: partial(placebo, days.assign(region=name)) for name, days in cities.items()}
    report("Placebos, %", cells(studies.run(placebos, {"one place": MODEL}, levels)))
    ten = {"ten regions": partial(placebo, whole_years(regions, 1993, 2006))}
    pooled = {"pooled": clone(MODEL).set_params(by="region")}
    report("A placebo that the regions share, %", cells(studies.run(ten, pooled, levels)))


if __name__ == "__main__":
    main(Studies.from_command_line(__doc__, repetitions=500))
