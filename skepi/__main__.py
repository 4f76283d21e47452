"""A short tour of skepi on simulated data. It prints tables and saves figures."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from skepi import (
    Adjustment,
    DayTypeTree,
    DoubleKMeans,
    LogicHeatRegressor,
    ProfileRegressionDP,
    StickBreakingMultinomial,
)
from skepi.glm import AdjustedPoissonRegressor
from skepi.plotting.display import pyplot
from skepi.preprocessing import Lags
from skepi.simulate import make_cities, make_day_types, make_heat_days, make_profiles, make_severity
from skepi.tree import MultiCityDayTypeTree

Figures: TypeAlias = dict[str, Callable[[], Any]]
"""By file name, the calls that draw a stop's Displays."""

_RATIO = ["rate_ratio", "lower", "upper"]


def poisson_regression() -> Figures:
    """Poisson regression: a slope for each pollutant"""
    city = make_day_types(random_state=0)
    days, adjust = city.frame, Adjustment.case_crossover(temperature="temperature")
    model = AdjustedPoissonRegressor(city.exposures, adjust=adjust).fit(days, days.deaths)
    show(
        "Eight years of daily deaths in a simulated city, adjusted for temperature and season.\n"
        "Rate ratios for 10 units more of each pollutant, with 95% intervals:",
        model.summary(per=10)[_RATIO],
    )
    return {"poisson_forest": lambda: model.plot_forest(per=10)}


def day_type_tree() -> Figures:
    """Day-type tree: the mixtures that go with more deaths"""
    city = make_day_types(random_state=0)
    days, adjust = city.frame, Adjustment.case_crossover(temperature="temperature")
    tree = DayTypeTree(city.exposures, adjust=adjust, alpha=0.01).fit(days, days.deaths)
    print(tree.export_text(), end="\n\n")
    truth = pd.Series(city.rate_ratio).groupby(tree.apply(days)).mean()
    show(
        "The leaves, beside the ratios that the simulation planted:",
        tree.summary().assign(planted=truth)[["planted", *_RATIO, "conditions"]],
    )
    print(f"The p-value for the whole search is {tree.search_p_value():.2g}.\n")
    return {"day_type_tree": tree.plot, "day_type_forest": lambda: tree.plot_forest(naive=True)}


def several_cities() -> Figures:
    """Several cities: the mixtures that their trees agree on"""
    cities = make_cities(mean_count=[300, 200, 150], random_state=0)
    days, adjust = cities.frame, Adjustment.case_crossover(temperature="temperature")
    tree = DayTypeTree(cities.exposures, adjust=adjust, alpha=0.001)
    model = MultiCityDayTypeTree(tree, by="city").fit(days, days.deaths)
    truth = pd.Series(cities.rate_ratio).groupby(model.apply(days)).mean()
    table = model.summary().assign(planted=truth.to_numpy()[1:])
    show(
        "A tree in each of three cities, then one pooled model of the days they keep together:",
        table[["planted", *_RATIO, "conditions"]],
    )
    worst = table.rate_ratio.idxmax()
    return {"mixtures_forest": model.plot_forest, "cities_forest": lambda: model.plot_cities(worst)}


def heat_days() -> Figures:
    """Heat days: the pattern of hot days that goes with more emergency visits"""
    city, metrics = make_heat_days(12, rate_ratio=1.15, random_state=0), ["tmax", "atmin"]
    days = Lags(metrics, date="date").fit_transform(city.frame)
    model = LogicHeatRegressor(metrics, adjust=Adjustment.warm_season()).fit(days, days.visits)
    show(
        f"Planted: 1.15 when atmin is above {city.threshold:.1f} C today and yesterday.\n"
        "Found, among two metrics, three thresholds and all rules on lags 0 to 3:",
        model.summary()[["days", *_RATIO]],
    )
    return {"heat_rule": model.plot, "heat_calendar": model.plot_calendar}


def profile_regression() -> Figures:
    """Profile regression: clusters of days with like particles, and each cluster's risk"""
    city = make_profiles(730, n_exposures=5, mean_count=60, random_state=1)
    days, adjust = city.frame, Adjustment("ns(date, 8) + ns(temperature, 3)")
    model = ProfileRegressionDP(
        city.exposures, adjust=adjust, n_warmup=200, n_draws=400, random_state=0
    )
    print("The first run ever compiles the sampler, which takes a little while.\n", flush=True)
    truth = pd.Series(city.rate_ratio).groupby(model.fit(days, days.deaths).labels_).mean()
    show(
        "The clusters found, with their rate ratios to the average day:",
        model.summary().assign(planted=truth)[["days", "planted", *_RATIO]],
    )
    units = dict.fromkeys(city.exposures, "µg/m³") | {"number": "per cm³"}
    return {"profiles": lambda: model.plot(units=units), "membership": model.plot_membership}


def severity() -> Figures:
    """Severity: classes of illness, when half of the outcomes are only partly known"""
    study = make_severity(2000, probabilities="equal", random_state=0)
    cases, adjust = study.frame, Adjustment(" + ".join(study.confounders))
    model = StickBreakingMultinomial(
        study.exposures,
        adjust=adjust,
        classes=study.classes,
        stick_order=study.stick_order,
        n_chains=2,
        random_state=0,
    ).fit(cases, cases.outcome)
    table = model.summary().xs("x1", level="term").assign(planted=study.coef[:, 1])
    show(
        "2,000 cases, with outcomes such as 'icu|death'. For a unit more of the exposure x1,\n"
        "the change in each class's log odds against the classes after it:",
        table[["planted", "coef", "lower", "upper"]],
    )
    return {"severity_odds_ratios": lambda: model.plot("x1")}


def double_k_means() -> Figures:
    """Double k-means: clusters of children and of their SNPs, found together"""
    frequencies = np.array([[0.2, 0.4, 0.3], [0.4, 0.2, 0.3], [0.3, 0.3, 0.5]])
    children, snps = [170, 130, 84], [280, 200, 139]
    rng = np.random.default_rng(0)
    X = rng.binomial(2, frequencies.repeat(children, axis=0).repeat(snps, axis=1))
    model = DoubleKMeans(3, 3, random_state=0).fit(X)
    table = pd.DataFrame(
        model.centers_,
        [f"{n} children" for n in np.bincount(model.row_labels_)],
        [f"{n} SNPs" for n in np.bincount(model.column_labels_)],
    )
    show(
        f"Planted: clusters of {children} children and {snps} SNPs.\n"
        "Found, with each block's mean standardised allele count:",
        table,
    )
    return {"genotype_blocks": lambda: model.plot(X)}


STOPS = (
    poisson_regression,
    day_type_tree,
    several_cities,
    heat_days,
    profile_regression,
    severity,
    double_k_means,
)


def show(caption: str, table: pd.DataFrame) -> None:
    print(caption, table.to_string(float_format="{:.3f}".format), sep="\n", end="\n\n")


def save(figures: Figures, folder: Path) -> None:
    try:
        plt = pyplot()
    except ImportError as error:
        print(error)
        return
    plt.switch_backend("agg")
    folder.mkdir(parents=True, exist_ok=True)
    for name, draw in figures.items():
        figure, file = draw().figure_, folder / f"{name}.png"
        figure.savefig(file, dpi=150)
        plt.close(figure)
        print(f"Saved {file}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m skepi", description=__doc__)
    parser.add_argument(
        "folder", nargs="?", default="skepi-tour", help="for the figures (default: %(default)s)"
    )
    folder = Path(parser.parse_args(arguments).folder)
    figures: Figures = {}
    for stop in STOPS:
        print(f"== {stop.__doc__} ==\n")
        figures |= stop()
    try:
        save(figures, folder)
    except OSError as error:
        parser.error(f"cannot save the figures in {folder}: {error}. Name another folder.")


if __name__ == "__main__":
    main()
