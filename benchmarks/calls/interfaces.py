"""Turn an estimator and its data into jobs, through each way of calling it."""

import inspect
import pickle
from functools import partial

import pandas as pd
import polars as pl
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

from benchmarks.calls.timing import Job

INTERFACES = ("pandas", "arrays", "polars", "Pipeline", "GridSearchCV")
PIPED = ("fit", "predict", "transform", "score")
_OF_CURVES = ("exposure_response", "lag_response", "lag_contour", "minimum_risk")
_OF_GROUPS = ("group_ratios", "heterogeneity", "plot_groups")
_TABLES = {"X", "frame", "baseline", "scenario", "data"}  # the names of parameters that take X


def public_methods(model):
    """``fit`` first, and none of scikit-learn's own settings."""
    kind = type(model)
    names = (name for name in dir(kind) if not name.startswith(("_", "set_")))
    own = [
        n for n in names if not hasattr(BaseEstimator, n) and inspect.isroutine(getattr(kind, n))
    ]
    return sorted((name for name in own if hasattr(model, name)), key=lambda name: name != "fit")


def jobs(estimator, data, interface):
    """The fit, and once that has been run, the calls on its result.

    Methods that take no data are the same through every interface, so go with pandas alone.
    """
    model, given = _spelled(estimator, data, interface)
    if interface == "GridSearchCV":
        if estimator.grid:
            search = GridSearchCV(model, estimator.grid, cv=_folds(data), error_score="raise")
            yield Job("fit", _method("fit", given), partial(clone, search), estimator.kind)
        return
    names, wrapped = public_methods(estimator.make(data.columns, data.adjust)), None
    if interface == "Pipeline":
        model, wrapped = make_pipeline(model), estimator.kind
        names = [name for name in PIPED if name in names]
    elif interface != "pandas":
        names = [name for name in names if _takes_data(getattr(model, name))]

    def fit(unfitted):
        fitted[:] = [_method("fit", given)(unfitted)]

    fitted = []
    yield Job("fit", fit, partial(clone, model), wrapped)
    saved = pickle.dumps(fitted.pop())
    fresh = partial(pickle.loads, saved)  # a copy that has remembered nothing since the fit
    curved = fresh
    if estimator.curved and interface == "pandas":
        other = _method("fit", given)(clone(model).set_params(**estimator.curved))
        curved = partial(pickle.loads, pickle.dumps(other))
    for name in names[1:]:
        # The counts that chose a finding cannot confirm it.
        own = given | {"y": given["y"] + 1} if name == "confirm" else given
        prepare = curved if name.endswith(_OF_CURVES + _OF_GROUPS) else fresh
        yield Job(name, _method(name, own), prepare, wrapped)
    if interface == "pandas":
        yield Job("pickle.dumps", pickle.dumps, fresh)
        yield Job("pickle.loads", pickle.loads, lambda: saved)


def _spelled(estimator, data, interface):
    """The model, and every argument that one of its methods may ask for."""
    X, y, params = data.frame, data.y, {}
    model = estimator.make(data.columns, data.adjust)
    if interface == "arrays":
        if any(name.endswith("adjust") for name in model.get_params()):
            params, X = clone(data.adjust).fit(X).matrices(X), X[data.columns]
        X = X if estimator.by_name else X[data.columns].to_numpy()
        model, y = estimator.make(None, None), y if y is None else y.to_numpy()
    elif interface == "polars":
        X, y = pl.DataFrame([_polars(X[name]) for name in X]), y if y is None else _polars(y)
    return model, {**dict.fromkeys(_TABLES, X), "y": y, **params, **estimator.arguments}


def _polars(column):
    if column.dtype.kind == "M":
        return pl.Series(column.name, column.to_numpy().astype("datetime64[D]"))
    if column.dtype.kind == "O":
        return pl.Series(column.name, column.to_numpy(dtype=object, na_value=None).tolist())
    return pl.Series(column.name, column.to_numpy())


def _folds(data):
    """Two halves: of time if there are dates, and otherwise of each kind of row."""
    if "date" in data.frame:
        order = data.frame.date.argsort(kind="stable").to_numpy()
        return [(order[train], order[test]) for train, test in KFold(2).split(order)]
    if data.y is None or data.y.nunique() > 40:
        return KFold(2, shuffle=True, random_state=0)
    return [*StratifiedKFold(2).split(data.frame, pd.factorize(data.y)[0])]


def _takes_data(method):
    return not _TABLES.isdisjoint(_asked(method))


def _asked(method):
    """Its parameters. One with a default is never X, though it may be called ``baseline``.

    An optional ``group`` is left out too, so that the pooled curves are timed.
    """
    parameters = inspect.signature(method).parameters.values()
    return [p.name for p in parameters if p.default is p.empty or p.name not in {*_TABLES, "group"}]


def _method(name, given):
    def run(model):
        method = getattr(model, name)
        return method(**{key: given[key] for key in _asked(method) if key in given})

    return run
