"""The whole 20-year heat analysis beside LogicReg's 18 searches, and its growth with the years."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measure import peak_megabytes, run_r, seconds, show
from skepi import Adjustment, LogicHeatRegressor
from skepi.logic.heat.search import fit_base
from skepi.logic.search.path import find_path
from skepi.preprocessing import Lags
from skepi.simulate import make_heat_days
from tests.logic.bases import linear


def analysis(n_years, **params):
    city = make_heat_days(n_years, random_state=7)
    days = Lags(city.metrics).fit_transform(city.frame)
    model = LogicHeatRegressor(city.metrics, adjust=Adjustment.warm_season(), **params)
    return lambda: model.fit(days, days.visits)


def beside_logicreg():
    """LogicReg is handed the residuals, so its time leaves out the 36 Poisson fits in skepi's."""
    fit = analysis(20, procedure="paper", direction="either")
    report, tables = fit()._finding.search, {}
    for k, finding in enumerate(report.fits):
        base = fit_base(report.days, report.weather, finding.candidate.base_curves)
        above = report.weather.above(finding.candidate.indicators)
        tables[f"search{k:02}"] = pd.DataFrame(above.astype(int)).assign(y=base.residuals)
    peer = run_r("heat_speed.R", ["LogicReg"], **tables) or {"searches": []}
    ties = 0
    for table, found in zip(tables.values(), peer["searches"], strict=False):
        target, above = linear(table.y.to_numpy()), table.drop(columns="y").to_numpy() > 0
        best = find_path(target, above, found["size"], 15, None, 0).statistics[-1]
        assert best >= found["score"] * (1 - 1e-3)
        ties += best <= found["score"] * (1 + 1e-3)
    print(f"LogicReg reached the exact optimum for its size in {ties} of {len(peer['searches'])}.")
    total = sum(found["seconds"] for found in peer["searches"]) or np.nan
    times = {"fit": seconds(fit, 5), "fit and summary()": seconds(lambda: fit().summary(), 5)}
    rows = {name: {"skepi": t, "LogicReg": total, "ratio": total / t} for name, t in times.items()}
    show("20 years, 18 searches, seconds", rows)


def growth():
    calls = {f"{n} years": analysis(n) for n in (10, 20, 60)}
    calls["20 years, all metrics at once"] = analysis(20, combine=True)
    show("Growth", {k: {"s": seconds(c, 1), "MB": peak_megabytes(c)} for k, c in calls.items()})


if __name__ == "__main__":
    with threadpool_limits(1):
        beside_logicreg()
        growth()
