"""A pickle loads under the version that saved it, and under no other."""

import pickle
import pkgutil
from importlib import import_module

import pytest
from sklearn.base import BaseEstimator

import skepi
from skepi import Adjustment, SkepiError
from skepi.glm import AdjustedLinearRegressor, AdjustedLogisticRegressor
from skepi.simulate import make_day_types

PACKAGES = [
    import_module(f"skepi.{m.name}") for m in pkgutil.iter_modules(skepi.__path__) if m.ispkg
]
PUBLIC = {name: getattr(p, name) for p in PACKAGES for name in getattr(p, "__all__", [])}
ESTIMATORS = [k for k in PUBLIC.values() if isinstance(k, type) and issubclass(k, BaseEstimator)]


def saved_by_another_version(model):
    version = skepi.__version__.encode()
    return pickle.dumps(model).replace(version, b"9" * len(version))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_only_this_versions_pickles_load(kind):
    model = kind.__new__(kind)  # some have parameters without defaults
    model.fitted_ = [1, 2]
    assert vars(pickle.loads(pickle.dumps(model))) == {"fitted_": [1, 2]}
    with pytest.raises(SkepiError, match=f"{kind.__name__} was pickled by skepi 9+.*Fit it again"):
        pickle.loads(saved_by_another_version(model))
    with pytest.raises(SkepiError, match=r"pickled by skepi 0\.1\.0"):  # which wrote no version
        model.__setstate__({"fitted_": [1, 2]})


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (AdjustedLinearRegressor, {}),
        (AdjustedLogisticRegressor, {}),
        (skepi.DayTypeTree, {"family": "normal"}),
        (skepi.DayTypeTree, {"family": "binomial"}),
    ],
)
def test_a_fitted_model_comes_back_whole(kind, params):
    days = make_day_types(random_state=0).frame[:730]
    adjust = Adjustment("ns(temperature, 3)", strata="year(date):month(date):weekday(date)")
    model = kind(["o3", "no2"], adjust=adjust, **params)
    table = model.fit(days, days.deaths > days.deaths.median()).summary()
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.summary().equals(table)
    assert (loaded.predict(days) == model.predict(days)).all()
    with pytest.raises(SkepiError, match="Fit it again"):
        pickle.loads(saved_by_another_version(model))
