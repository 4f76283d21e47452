"""Coverage of TwoStage's pooled slopes, curves and attributable fractions, and its tests' size.

Places take the weather and NO2 of five Korean cities in turn, over the same three years, so that
noise which they share does not average out. Their deaths are simulated.
"""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from benchmarks.studies import Studies, cells, excludes, report
from skepi import Adjustment
from skepi.datasets import fetch_korea
from skepi.glm import AdjustedPoissonRegressor
from skepi.pooling import TwoStage
from skepi.preprocessing.spline import Knots
from skepi.simulate.series import autoregressive

MODEL = AdjustedPoissonRegressor(
    ["meanno2", "distributed_lag(meantemp, 3, lag_knots=0)"],
    adjust=Adjustment(strata="year(date):month(date)"),
)
LAGS = [0.4, 0.3, 0.2, 0.1]
DAILY_DEATHS = [100, 20, 50, 10, 30, 150, 15]
SLOPE, SLOPE_SD = 0.001, 0.0007
# The log ratio at the spline's knots, and its standard deviation between places.
KNOTS = [0, 0.1, 0.75, 0.9, 1]
CURVE, CURVE_SD = np.array([0.3, 0.17, 0, 0.02, 0.2]), np.array([0.08, 0.04, 0, 0.02, 0.06])
NOISE_SD, PERSISTENCE, SHARED = 0.06, 0.7, 0.6  # of the log rate
BASELINE = 21.0  # degrees


def cities():
    days = fetch_korea().frame.query("ccode in (11, 21, 23, 24, 25) and date >= '2005'")
    return [own[["date", "meanno2", "meantemp"]] for _, own in days.groupby("ccode")]


def basis(temperatures, at):
    knots = Knots.place(temperatures, None, np.quantile(temperatures, KNOTS[1:-1]))
    return knots.basis(np.asarray(at, dtype=float))


def average(temperatures):
    """The place whose every quantile is the mean of these places'."""
    return np.mean([np.quantile(own, np.linspace(0, 1, 1001)) for own in temperatures], axis=0)


def knots_to_coef():
    temperatures = average([city.meantemp for city in cities()])
    at_knots = basis(temperatures, np.quantile(temperatures, KNOTS))
    return np.linalg.inv(np.column_stack([np.ones(len(KNOTS)), at_knots]))[1:]


CITIES, KNOTS_TO_COEF = cities(), knots_to_coef()


def make_places(n_places, *, differ, shared, random_state, n_cities=5):
    """The noise is either white and each place's own, or serial and mostly shared."""
    rng, places, n_days = random_state, [], len(CITIES[0])
    noise = rng.standard_normal((n_places, n_days))
    if shared:
        series = autoregressive(rng, PERSISTENCE, n_places + 1, n_days)
        noise = np.sqrt(SHARED) * series[0] + np.sqrt(1 - SHARED) * series[1:]
    for i in range(n_places):
        days, size = CITIES[i % n_cities], DAILY_DEATHS[i % len(DAILY_DEATHS)]
        temperatures = days.meantemp.to_numpy()
        coef = KNOTS_TO_COEF @ rng.normal(CURVE, differ * CURVE_SD)
        log_rate = np.convolve(basis(temperatures, temperatures) @ coef, LAGS)[:n_days]
        log_rate += rng.normal(SLOPE, differ * SLOPE_SD) * days.meanno2.to_numpy()
        expected = size * np.exp(log_rate - log_rate.mean())
        deaths = rng.poisson(expected * np.exp(NOISE_SD * noise[i]))
        frame = days.assign(place=i, deaths=deaths, latitude=i % n_cities)
        places.append(Bunch(frame=frame, temperatures=temperatures, coef=coef, expected=expected))
    return Bunch(frame=pd.concat([own.frame for own in places], ignore_index=True), places=places)


def true_fractions(places, references):
    """Of cold, heat and both in all places together, looking forward from each day."""
    counts = np.zeros(2)
    for own, reference in zip(places, references, strict=True):
        ahead = np.convolve(own.expected, np.ones(len(LAGS)), "valid")
        values = own.temperatures[: len(ahead)]
        curve = basis(own.temperatures, [*values, reference]) @ own.coef
        due = (1 - np.exp(curve[-1] - curve[:-1])) * ahead * own.expected.sum() / ahead.sum()
        counts += due[values < reference].sum(), due[values > reference].sum()
    return np.append(counts, counts.sum()) / sum(own.expected.sum() for own in places)


def fixed_effect_width(model):
    """Of the slope's conventional interval on the log scale, if places did not differ."""
    own = model.group_ratios().loc["meanno2"]
    return (np.log(own.naive_upper / own.naive_lower) ** -2).sum() ** -0.5


def covered(model, study):
    """A ratio or a fraction is judged against the reference that its table states."""
    temperatures = average([own.temperatures for own in study.places])
    at, coef = np.quantile(temperatures, [0.01, 0.99]), KNOTS_TO_COEF @ CURVE
    tables = [model.summary().loc[["meanno2"]].assign(truth=np.exp(SLOPE)).set_axis(["slope"])]
    fractions = []
    for reference, given in (None, ""), (BASELINE, ", given reference"):
        curve = model.exposure_response(at, reference)
        truth = (basis(temperatures, at) - basis(temperatures, curve.reference)) @ coef
        tables += [curve.assign(truth=np.exp(truth)).set_axis([f"cold{given}", f"heat{given}"])]
        due = model.attributable(baseline=reference)
        references = due.reference.xs("total", level="part").drop("all")
        due = due.loc["all"].assign(truth=true_fractions(study.places, references))
        due = due.rename(columns={"fraction_lower": "lower", "fraction_upper": "upper"})
        fractions += [due.set_axis([f"{part} fraction{given}" for part in due.index])]
    ratios = pd.concat(tables)
    both = pd.concat([ratios, *fractions])
    # The conventional random-effects interval holds the width of the fixed-effect one.
    widths, naive = ratios.upper / ratios.lower, ratios.naive_upper / ratios.naive_lower
    narrower = (widths < naive * (1 - 1e-9)).any()
    return {
        **~excludes(both, both.truth),
        **(~excludes(ratios, ratios.truth, "naive_"))[:3].add_suffix(", naive"),
        "narrower": narrower or np.log(widths["slope"]) < fixed_effect_width(model) * (1 - 1e-9),
    }


def coverage(model, study):
    return covered(model.fit(study.frame, study.frame.deaths), study)


def rejections(test, model, study):
    tests = model.fit(study.frame, study.frame.deaths).heterogeneity().xs(test, level="test")
    tests = tests.set_axis(["slope", "curve"])
    return {**tests.p_value.lt(0.05), **tests.naive_p_value.lt(0.05).add_suffix(", naive")}


def scenarios(sizes, differences=(False, True), **settings):
    return {
        f"{n} {'unlike' if differ else 'alike'}, {'shared' if shared else 'own'} noise": partial(
            make_places, n, differ=differ, shared=shared, **settings
        )
        for n, differ, shared in product(sizes, differences, (False, True))
    }


def main(studies):
    pooled = {"default": TwoStage(MODEL, by="place")}
    few = studies.run(scenarios([3, 10]), pooled, coverage)
    table = cells(pd.concat([few, studies.run(scenarios([50]), pooled, coverage, share=0.5)]))
    report("Pooled ratios", table.loc[:, ~table.columns.str.contains("fraction")])
    report("Attributable fractions in all places", table.filter(like="fraction"))
    ages, differ = scenarios([2], [False], n_cities=1), partial(rejections, "between groups")
    report("Two age groups with one effect", cells(studies.run(ages, pooled, differ, share=2.5)))
    moderated = {"moderated": TwoStage(MODEL, by="place", moderators="latitude")}
    idle = studies.run(scenarios([10]), moderated, partial(rejections, "latitude"), share=0.5)
    report("A moderator with no effect", cells(idle))


if __name__ == "__main__":
    main(Studies.from_command_line(__doc__, repetitions=300))
