"""DayTypeTree and one Poisson fit beside their peers, and their growth with the data."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.cities import KOREAN_ADJUSTMENT, POLLUTANTS, seoul
from benchmarks.measure import peak_megabytes, run_r, seconds, show
from skepi import Adjustment, DayTypeTree
from skepi.datasets import fetch_chicago
from skepi.glm import AdjustedPoissonRegressor
from skepi.simulate import make_day_types

SEOUL_CUTS = [[25.805, 34.705, 45.605], [33.005, 38.205, 44.805], [53.405, 66.205, 84.105]]


def matrices(days, exposures, outcome, adjust):
    """The arguments of ``fit``, as plain arrays."""
    params = adjust.fit(days).matrices(days)
    params["strata"] = pd.factorize(params["strata"])[0]
    return {"X": days[exposures].to_numpy(), "y": days[outcome].to_numpy(), **params}


def for_peers(y, strata, columns):
    return pd.DataFrame(columns).add_prefix("z").assign(y=y, stratum=strata)


def one_fit():
    """Chicago's complete days, with 19 columns."""
    days = fetch_chicago().frame.dropna(subset=["pm10", "o3", "temp", "dptp"])
    adjust = Adjustment(
        "ns(temp, 8) + ns(dptp, 6) + ns(day_of_year(date), 3)",
        strata="year(date):month(date):weekday(date)",
    )
    data = matrices(days, ["pm10", "o3"], "death", adjust)
    table = for_peers(data["y"], data["strata"], np.hstack([data["confounders"], data["X"]]))
    print(f"One fit: {len(days)} days, {table.stratum.nunique()} strata, 19 columns")
    return lambda: AdjustedPoissonRegressor().fit(**data), table


def with_pyfixest(table):
    if not find_spec("pyfixest"):
        print("Not compared: pyfixest is not installed.")
        return {}
    from pyfixest import fepois

    formula = f"y ~ {' + '.join(table.filter(regex='^z'))} | stratum"

    def fit():
        return fepois(formula, table, vcov="iid", fixef_rm="none").coef()

    return {"pyfixest": {"seconds": seconds(fit), "coef": fit().to_numpy()}}


def beside_peers():
    fit, single = one_fit()
    days = seoul()
    data = matrices(days, POLLUTANTS, "nonacc", KOREAN_ADJUSTMENT)
    tree = DayTypeTree(cuts={f"x{j}": cuts for j, cuts in enumerate(SEOUL_CUTS)})
    by_formula = DayTypeTree(
        POLLUTANTS, adjust=KOREAN_ADJUSTMENT, cuts=dict(zip(POLLUTANTS, SEOUL_CUTS, strict=True))
    )
    table = for_peers(data["y"], data["strata"], data["confounders"])
    for j, cuts in enumerate(SEOUL_CUTS):
        table[f"level{j}"] = np.searchsorted(cuts, data["X"][:, j]) + 1

    peers = run_r("tree_speed.R", ["gnm", "fixest"], single=single, seoul=table) or {}
    peers |= with_pyfixest(single)
    in_r, rows = peers.pop("tree", {}), {}
    for name, peer in peers.items():
        np.testing.assert_allclose(fit().coef_, peer["coef"][-2:], rtol=1e-5)
        rows[f"one fit, {name}"] = {"skepi": seconds(fit, 50), "peer": peer["seconds"]}
    if in_r:
        p_values = pd.Series(in_r["p_values"]).rename(int).sort_index()
        np.testing.assert_allclose(tree.fit(**data).splits_.p_value, p_values, rtol=1e-4)
    calls = {
        "Seoul tree from matrices, gnm": lambda: tree.fit(**data),
        "Seoul tree from formulas, gnm": lambda: by_formula.fit(days, days.nonacc),
        "Seoul tree and summary(), gnm's tree": lambda: tree.fit(**data).summary(),
    }
    for name, call in calls.items():
        rows[name] = {"skepi": seconds(call, 50), "peer": in_r.get("seconds", np.nan)}
    for row in rows.values():
        row["ratio"] = row["peer"] / row["skepi"]
    show("Seconds", rows)


def cost(n_days, n_pollutants=3, quantiles=(0.4, 0.6, 0.8), **limits):
    city = make_day_types(n_days, n_pollutants=n_pollutants, random_state=1)
    adjust = Adjustment.case_crossover(temperature="temperature", temperature_lag=0)
    tree = DayTypeTree(city.exposures, adjust=adjust, quantiles=quantiles, **limits)

    def fit():
        return tree.fit(city.frame, city.frame.deaths)

    return {
        "leaves": len(fit().leaves_),
        "fit, s": seconds(fit),
        "fit, MB": peak_megabytes(fit),
        "with summary, s": seconds(lambda: fit().summary(), 5),
        "with summary, MB": peak_megabytes(lambda: fit().summary()),
    }


def growth():
    rows = {f"{n:,} days": cost(n) for n in (2922, 29220)}
    rows["ratio"] = pd.Series(rows["29,220 days"]) / pd.Series(rows["2,922 days"])
    rows["12 exposures"] = cost(2922, 12, (0.6, 0.75, 0.9))
    show("Growth, from formulas", {name: dict(row) for name, row in rows.items()})


if __name__ == "__main__":
    with threadpool_limits(1):
        beside_peers()
        growth()
