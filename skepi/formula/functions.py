"""Everything that a formula may call, as it is spelled there. ``.name`` is a method.

Each works on one row at a time, or remembers what it learned from the training rows. Nothing else
may be called, since a value that depends on other rows changes with the city, fold and row order.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from skepi.formula import terms
from skepi.formula.cross_basis import distributed_lag

SEASON_TERMS = {"season_year", "day_of_season"}
DATE_CATEGORIES = {"year", "month", "weekday", "season_year"}  # numbers inside other code
DATE_TERMS = {*SEASON_TERMS, *DATE_CATEGORIES, "day_of_year", "season", "holiday"}
_BASES = {"poly", "bs", "cr", "cc", "scale", "center"}
STATEFUL = {*_BASES, "ns", "day_of_season", "distributed_lag"}
TAKE_ARRAYS = {*DATE_TERMS, *STATEFUL, "C", "category"}  # the rest are given a pandas Series
TAKE_MISSING = {"category", ".fillna", ".isna", ".notna", "np.isnan", "np.nan_to_num"}
CONDITIONS = {".isin", ".between", ".isna", ".notna", "np.isin", "np.isnan", "np.isfinite"}
CONSTANTS = {"np.pi", "np.e", "np.inf", "np.nan"}

_STATISTICS = ("mean", "median", "std", "var", "min", "max", "sum", "quantile")
SUMMARIES = {
    *(prefix + name for prefix in (".", "np.", "np.nan") for name in _STATISTICS),
    *("np.percentile", "np.nanpercentile", "np.average", "min", "max", "sum"),
}

_LOGS = ("log", "log2", "log10", "exp", "exp2", "sqrt")
UFUNCS = {
    **{f"np.{k}": f for k, f in vars(np).items() if isinstance(f, np.ufunc) and not f.signature},
    **{name: getattr(np, name) for name in _LOGS},
}

ALLOWED = {
    *(*TAKE_ARRAYS, *TAKE_MISSING, *CONDITIONS, *SUMMARIES, *UFUNCS),
    *("I", "abs", "round", ".abs", ".round", ".clip", ".where", ".astype"),
    *("np.where", "np.select", "np.clip", "np.round", "np.digitize", "pd.cut"),
    *("range", "np.arange", "np.linspace", "np.array", "pd.Timestamp"),  # for knots and edges
}

# The names that evaluated code sees.
SCOPE: dict[str, object] = {
    **{name: UFUNCS[name] for name in _LOGS},
    **{name: TRANSFORMS[name] for name in ("I", "contr", "Treatment")},
    **{name: getattr(terms, name) for name in (*DATE_TERMS, "ns", "category", "remembered")},
    **{name: partial(terms.mended, TRANSFORMS[name]) for name in _BASES},
    "bs": partial(terms.mended, TRANSFORMS["bs"], extrapolation="extend"),
    "distributed_lag": distributed_lag,
    "C": terms.factor,
    "np": np,
    "pd": SimpleNamespace(
        cut=terms.cut, Series=pd.Series, Timestamp=pd.Timestamp, to_datetime=pd.to_datetime
    ),
}
