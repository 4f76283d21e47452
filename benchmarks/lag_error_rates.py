"""False findings when deaths follow real, lagged temperature and no pollutant has an effect."""

from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from benchmarks.studies import Studies, cells, report
from skepi import Adjustment, DayTypeTree
from skepi.datasets import fetch_chicago, fetch_korea
from skepi.glm import AdjustedPoissonRegressor
from skepi.preprocessing import MovingAverage
from skepi.simulate.series import counts

LAGS = np.arange(29)
# Weights over lags, for cold and for heat. None is a spline, and two outlast the model's 21 days.
SHAPES = {
    "decaying": (np.exp(-LAGS / 6), np.exp(-LAGS / 1.5)),
    "delayed, with displacement": (
        LAGS**2 * np.exp(-LAGS / 2.5),
        np.exp(-LAGS / 1.5) - 0.08 * ((LAGS > 3) & (LAGS < 12)),
    ),
    "windows": (1.0 * ((LAGS > 0) & (LAGS < 15)), 1.0 * (LAGS < 3)),
}
RATIOS = 1.3, 1.15  # at the 1st and the 99th percentile, against the 80th


def cities():
    """Daily mean temperature, and 3-day means of ozone and of the traffic pollutants."""
    seoul = fetch_korea().frame.query("ccode == 11 and yy < 2008")
    names = {"meantemp": "temp", "nonacc": "death", "maxo3": "o3", "meanno2": "no2"}
    series = {
        "Seoul": (seoul.rename(columns=names | {"meanpm10": "pm10"}), ["o3", "no2", "pm10"]),
        "Chicago": (fetch_chicago().frame, ["o3", "pm10"]),
    }
    return {
        city: (
            MovingAverage(own, date="date").fit_transform(days[["date", "death", "temp", *own]]),
            [f"{name}_ma3" for name in own],
        )
        for city, (days, own) in series.items()
    }


def deaths(days, pollutants, shape, random_state):
    temperature = days.temp.interpolate().to_numpy()
    cold, least, hot = np.quantile(temperature, [0.01, 0.8, 0.99])
    log_rate = 0
    for end, weights, ratio in zip((cold, hot), SHAPES[shape], RATIOS, strict=True):
        excess = np.maximum((temperature - least) / (end - least), 0) ** 1.5
        log_rate += np.log(ratio) * np.convolve(excess, weights / weights.sum())[: len(days)]
    means = days.death.mean() * np.exp(log_rate) / np.exp(log_rate).mean()
    return Bunch(frame=days, y=counts(random_state, means, 1.2, 0), pollutants=pollutants)


def findings(tree, city):
    found = clone(tree).set_params(exposures=city.pollutants).fit(city.frame, city.y)
    figures = {"tree": found.search_p_value() < 0.05}
    for name in city.pollutants[:2]:
        slope = AdjustedPoissonRegressor(name, adjust=tree.adjust).fit(city.frame, city.y)
        figures[name.removesuffix("_ma3")] = slope.summary().p_value.item() < 0.05
    return figures


if __name__ == "__main__":
    studies = Studies.from_command_line(__doc__, 500)
    scenarios = {
        f"{city}, {shape}": partial(deaths, days, pollutants, shape)
        for city, (days, pollutants) in cities().items()
        for shape in SHAPES
    }
    for lag, share in (21, 1), (0, 0.2):
        adjust = Adjustment.case_crossover(temperature="temp", temperature_lag=lag)
        tree = {f"temperature_lag={lag}": DayTypeTree(adjust=adjust)}
        table = cells(studies.run(scenarios, tree, findings, share))
        report(f"False findings with temperature_lag={lag}, %", table)
