"""Simulated data of each kind, at a small size, the paper's, and ten times that."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skepi import Adjustment, simulate
from skepi.genetics import GenotypeCoder
from skepi.preprocessing import Lags

SIZES = ("small", "paper", "10x")
METRICS = ["tmin", "tmean", "tmax", "atmin", "atmean", "atmax"]
POLLUTANTS = ["o3", "no2", "pm10"]
CLASSES = simulate.make_denver_cases(100, random_state=0).classes
CASE_CROSSOVER = Adjustment.case_crossover(temperature="temperature", dew_point="dew_point")


@dataclass(frozen=True)
class Data:
    """``columns`` are those that X must hold when the confounders are fit params."""

    frame: pd.DataFrame
    y: pd.Series | None
    columns: list[str]
    adjust: Adjustment | None = None


@dataclass(frozen=True)
class Source:
    make: Callable[[int], Data]
    small: int
    paper: int
    unit: str

    def count(self, size):
        return dict(zip(SIZES, (self.small, self.paper, 10 * self.paper), strict=True))[size]

    def __call__(self, size):
        return self.make(self.count(size))

    def __str__(self):
        return "{:,}, {:,} and {:,} {}".format(*map(self.count, SIZES), self.unit)


def source(*description):
    return lambda make: Source(make, *description)


@source(1096, 4748, "days")
def city(n):
    days = simulate.make_day_types(n, random_state=0).frame
    days = days.assign(period=1 + (days.date.dt.year > days.date.dt.year.mean()))
    return Data(days, days.deaths, POLLUTANTS, CASE_CROSSOVER)


@source(1096, 4748, "days")
def bad_days(n):
    days = city.make(n).frame
    adjust = Adjustment("ns(temperature, 4) + ns(date, per_year=4)")
    return Data(days, 1 * (days.deaths > days.deaths.quantile(0.8)), POLLUTANTS, adjust)


@source(1096, 4748, "days")
def pollutants(n):
    return Data(city.make(n).frame[POLLUTANTS], None, POLLUTANTS)


@source(2, 3, "cities of 3,652 days")
def cities(n):
    days = simulate.make_cities(n, 3652, random_state=0).frame
    return Data(days, days.deaths, [*POLLUTANTS, "city", "date"], CASE_CROSSOVER)


@source(4, 10, "places of 1,826 days")
def regions(n):
    days = simulate.make_cities(n, 1826, random_state=0).frame
    return Data(days, days.deaths, [*POLLUTANTS, "city", "date"], CASE_CROSSOVER)


@source(5, 20, "years of six metrics")
def summers(n):
    days = simulate.make_heat_days(n, rate_ratio=1.1, random_state=0).frame
    days = Lags(METRICS).fit_transform(days)
    lags = [name for name in days if "_lag" in name]
    days = days.assign(period=1 + (days.date.dt.year > days.date.dt.year.mean()))
    return Data(days, days.visits, [*lags, "date"], Adjustment.warm_season())


@source(500, 3060, "rows of 12 flags")
def flags(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((n, 12)) < 0.3).add_prefix("x")
    age = rng.normal(size=n)
    y = rng.poisson(np.exp(3 + 0.1 * age + 0.2 * (X.x0 & ~X.x1)))
    return Data(X.assign(age=age), pd.Series(y), [*X], Adjustment("ns(age, 3)"))


@source(365, 1461, "days of 12 exposures")
def particles(n):
    made = simulate.make_profiles(n, random_state=0)
    adjust = Adjustment("ns(date, 32) + ns(temperature, 3)")
    return Data(made.frame, made.frame.deaths, made.exposures, adjust)


@source(1000, 5000, "cases")
def cases(n):
    """About the size of the paper's simulations. Ten times that is near its study of Denver."""
    made = simulate.make_denver_cases(n, random_state=0)
    adjust = Adjustment(" + ".join(made.confounders))
    return Data(made.frame, made.frame.outcome, made.exposures, adjust)


@source(192, 384, "children with 619 SNPs")
def children(n):
    n_cases = n * 205 // 384
    made = simulate.make_susceptibility(n_cases, n - n_cases, interaction=4, random_state=0)
    adjust = Adjustment("smokers + age + bmi", strata="matched_set")
    return Data(made.frame, made.frame.severity, ["bap", *made.snps], adjust)


@source(192, 384, "children with 619 SNPs")
def genotypes(n):
    people = children.make(n)
    coder = GenotypeCoder(people.columns[1:]).set_output(transform="pandas")
    counts = coder.fit_transform(people.frame)
    frame = pd.concat([counts, people.frame.drop(columns=people.columns[1:])], axis=1)
    return Data(frame, None, [*counts], Adjustment("site + age"))


@source(192, 384, "children")
def severities(n):
    frame = children.make(n).frame[["severity", "bap", "age", "bmi"]]
    return Data(frame, frame.severity, ["bap"], Adjustment("age + bmi"))
