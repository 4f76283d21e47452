"""The two-stage analysis of temperature in England and Wales, beside dlnm and dlnmpy."""

import resource
import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.measure import run_r, seconds, show
from skepi import Adjustment
from skepi.datasets import fetch_england_wales
from skepi.glm import AdjustedPoissonRegressor
from skepi.pooling import TwoStage

REGRESSION = AdjustedPoissonRegressor(
    "distributed_lag(temp, 21)", adjust=Adjustment("weekday(date) + ns(date, 112)")
)
DEFAULT = TwoStage(REGRESSION, by="region")
CONVENTIONAL = clone(DEFAULT).set_params(estimator__dependence="independent")


def analyse(model, days):
    """The pooled curve, and each region's shrunken one."""
    model = clone(model).fit(days, days.death)
    model.summary(), model.minimum_risk()
    return model.coef_["temp"]


def with_dlnmpy(days):
    import dlnmpy
    from mixmetapy import mixmeta

    curves = []
    for _, region in days.groupby("region", observed=True):
        knots = {"knots": region.temp.quantile([0.1, 0.75, 0.9]).to_numpy()}
        basis = dlnmpy.crossbasis(region.temp, 21, knots, {"knots": dlnmpy.logknots(21, 3)})
        trend = dlnmpy.onebasis(np.arange(len(region)), "ns", df=112)
        region = region.reset_index().assign(day=lambda own: own.date.dt.day_of_week)
        terms = dlnmpy.design_matrix(region, ("cb", basis), ("trend", trend), intercept=False)
        fit = dlnmpy.fit_glm(f"death ~ {' + '.join(terms)} + C(day)", region.join(terms))
        curves.append(dlnmpy.crossreduce(basis, fit, cen=region.temp.median()))
    pooled = mixmeta(np.array([c.coef for c in curves]), np.array([c.vcov for c in curves]))
    pooled.blup()
    return np.ravel(pooled.coef)


def copies(days, n_places):
    """The ten regions again and again, with fresh noise in their deaths."""
    many = pd.concat([days] * (n_places // 10), ignore_index=True)
    deaths = np.random.default_rng(0).poisson(many.death)
    return many.assign(region=np.arange(len(many)) // (len(days) // 10), death=deaths)


if __name__ == "__main__":
    days = fetch_england_wales().frame
    days = days[days.date.dt.year.between(1993, 2006)].sort_values(["region", "date"])
    coef = analyse(CONVENTIONAL, days)
    times = {"skepi, conventional": seconds(lambda: analyse(CONVENTIONAL, days), 7)}
    times["skepi, default"] = seconds(lambda: analyse(DEFAULT, days), 7)
    if r := run_r("pooling_speed.R", ["splines", "dlnm", "mixmeta"], days=days):
        np.testing.assert_allclose(r["coef"], coef, rtol=1e-3)
        times["dlnm and mixmeta"] = r["seconds"]
    if find_spec("dlnmpy") and find_spec("mixmetapy"):
        np.testing.assert_allclose(with_dlnmpy(days), coef, rtol=1e-3)
        times["dlnmpy"] = seconds(lambda: with_dlnmpy(days), 3)
    else:
        print("Not compared: dlnmpy[twostage] is not installed.")
    least = times["skepi, conventional"]
    show("Seconds", {name: {"time": t, "ratio": t / least} for name, t in times.items()})

    sizes = {}
    for n_places in 50, 500:
        many, start = copies(days, n_places), time.process_time()
        analyse(DEFAULT, many)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        sizes[n_places] = {"seconds": time.process_time() - start, "peak GB": peak}
    show("Places of 14 years, with the default figures", sizes)
