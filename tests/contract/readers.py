"""Every public call that takes an ``Adjustment``, reduced to numbers that depend on it."""

import numpy as np

from skepi import DayTypeTree, LogicHeatRegressor, ProfileRegressionDP, StickBreakingMultinomial
from skepi.bicluster import DoubleKMeans
from skepi.genetics import OrderedStereotype
from skepi.glm import AdjustedPoissonRegressor, compare_adjustments
from skepi.logic import LogicRegressor
from skepi.preprocessing import Lags
from skepi.simulate import make_day_types
from skepi.tree import MultiCityDayTypeTree


def _counts(model, X):
    return model.fit(X, np.asarray(X["deaths"])).predict(X)


def _classes(model, X):
    return model.fit(X, np.asarray(X["deaths"]) % 3).predict_proba(X)


def _matrices(adjust, X):
    return adjust.fit(X).matrices(X)["confounders"]


def _cities(adjust, X):
    model = MultiCityDayTypeTree(DayTypeTree("no2", adjust=adjust), by="city")
    return _counts(model, X)


def _compared(adjust, X):
    return compare_adjustments({"a": adjust}, X, np.asarray(X["deaths"]), exposures="no2").qaic


def _clusters(adjust, X):
    model = DoubleKMeans(2, 2, columns=["no2", "o3", "deaths"], adjust=adjust, random_state=0)
    return model.fit(X).predict(X)


def _profiles(adjust, X):
    model = ProfileRegressionDP("no2", adjust=adjust, random_state=0)
    return _counts(model, X)


READERS = {
    "matrices": _matrices,
    "Poisson": lambda adjust, X: _counts(AdjustedPoissonRegressor("no2", adjust=adjust), X),
    "compare": _compared,
    "tree": lambda adjust, X: _counts(DayTypeTree("no2", adjust=adjust), X),
    "cities": _cities,
    "heat": lambda adjust, X: _counts(LogicHeatRegressor("no2", adjust=adjust, quantiles=[0.9]), X),
    "logic": lambda adjust, X: _counts(LogicRegressor(["dirty"], adjust=adjust, n_leaves=1), X),
    "stick": lambda adjust, X: _classes(
        StickBreakingMultinomial(
            ["no2"], adjust=adjust, classes=[0, 1, 2], sampler="laplace", random_state=0
        ),
        X,
    ),
    "stereotype": lambda adjust, X: _classes(OrderedStereotype(["no2"], adjust=adjust), X),
    "clusters": _clusters,
    "profile": _profiles,
}
QUICK = [name for name in READERS if name != "profile"]  # which is too slow to fit many times


def two_cities():
    """Their days do not overlap, so that they can also be fitted as one series."""
    days = make_day_types(730, random_state=0).frame
    days = days.assign(city=np.repeat(["a", "b"], 365), dirty=days.no2 > days.no2.median())
    return Lags("no2").fit_transform(days)
