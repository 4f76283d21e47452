"""What a model keeps, and what it leaves alone."""

import pickle
import random
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import skepi
from skepi import Adjustment, SkepiError
from skepi.exceptions import SkepiWarning
from skepi.simulate import make_day_types
from tests.contract.count_models import ADJUST, EXPOSURES, answers, assert_same, fit_params


def test_a_pickle_gives_the_same_answers(estimator, days, expected):
    estimator.fit(days, days.deaths)
    assert_same(answers(pickle.loads(pickle.dumps(estimator)), days, days.deaths), expected)
    estimator.summary()  # fills the caches
    assert_same(answers(pickle.loads(pickle.dumps(estimator)), days, days.deaths), expected)


def test_a_pickle_grows_linearly(model):
    sizes = []
    for n_days in (1000, 8000):
        days = make_day_types(n_days, random_state=0).frame
        fitted = model.kind(EXPOSURES, adjust=Adjustment.case_crossover(temperature="temperature"))
        fitted.fit(days, days.deaths).summary()
        sizes.append(len(pickle.dumps(fitted)))
    assert sizes[1] < 10 * sizes[0]
    assert sizes[1] < 8000 * 2000  # a rows x rows matrix would take 64,000 bytes a row


def test_a_pickle_holds_no_values_of_unused_columns(estimator, days):
    days["note"] = "confidential"
    saved = pickle.dumps(estimator.fit(days, days.deaths))
    assert days.no2.iloc[10].tobytes() in saved
    assert days.pm10.to_numpy()[10:14].tobytes() not in saved
    assert b"confidential" not in saved


def test_no_global_random_state_is_touched(estimator, days):
    def states():
        return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002

    before = states()
    answers(estimator.fit(days, days.deaths), days, days.deaths)
    assert states() == before


def test_summary_is_the_same_every_time(estimator, days, expected):
    estimator.fit(days, days.deaths).summary(0.5)
    spoilt = estimator.summary()
    spoilt["rate_ratio"] = 0.0
    pd.testing.assert_frame_equal(estimator.summary(), expected["summary"], check_exact=True)


def test_fit_changes_neither_the_data_nor_the_adjustment(estimator, days, city):
    answers(estimator.fit(days, days.deaths), days, days.deaths)
    pd.testing.assert_frame_equal(days, city)
    with pytest.raises(NotFittedError):
        estimator.adjust.matrices(days)
    offset = estimator.adjust_.matrices(days[:3])["offset"]
    np.testing.assert_allclose(offset, np.log(days.population[:3]))


def test_editing_the_data_after_fit_changes_nothing(model, days):
    days = days.dropna()  # dropping rows would make copies
    X, y = days[EXPOSURES].to_numpy(copy=True), days.deaths.to_numpy(float, copy=True)
    heat, offset = days.temperature.to_numpy(copy=True), np.log(days.population.to_numpy())
    params = {"confounders": heat, "offset": offset, "strata": fit_params(days)["strata"].array}
    originals = {"X": X.copy(), "y": y.copy(), **{k: v.copy() for k, v in params.items()}}
    untouched, fitted = model.kind().fit(**originals), model.kind().fit(X, y, **params)
    for values in (X, y, heat, offset):
        values[:] = values[::-1] * 2
    assert_same(answers(fitted, **originals), answers(untouched, **originals))
    pd.testing.assert_frame_equal(fitted.confounder_curves(), untouched.confounder_curves())


def test_a_refit_that_fails_leaves_the_last_fit_whole(estimator, days, expected):
    estimator.fit(days, days.deaths)
    few = days[10:20].assign(temperature=lambda rest: rest.temperature + 5)
    estimator.set_params(exposures=["pm10", "no2"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkepiWarning)
        with pytest.raises(SkepiError, match="degrees of freedom"):
            estimator.fit(few, few.deaths)
    assert_same(answers(estimator, days, days.deaths), expected)


@pytest.mark.parametrize("fitted_before", [False, True])
def test_an_interrupted_fit_changes_nothing(model, days, expected, monkeypatch, fitted_before):
    def interrupt(*args):
        raise KeyboardInterrupt

    estimator = model.kind(EXPOSURES, adjust=ADJUST)
    if fitted_before:
        estimator.fit(days, days.deaths)
    with monkeypatch.context() as patch:
        patch.setattr("skepi.base.remember_columns", interrupt)  # near the end of a fit
        with pytest.raises(KeyboardInterrupt):
            estimator.fit(days, days.deaths[::-1].to_numpy())
    if fitted_before:
        assert_same(answers(estimator, days, days.deaths), expected)
    else:
        with pytest.raises(NotFittedError):
            estimator.summary()


def test_import_loads_no_heavy_package():
    # A finder sees the attempt, so this holds too where a package is not installed.
    code = """
import sys
class Watch:
    def find_spec(self, name, *rest):
        if name in ("numba", "arviz_stats", "matplotlib", "statsmodels", "sklearn"):
            print(name)
sys.meta_path.insert(0, Watch())
import skepi, skepi.glm
"""
    root = Path(skepi.__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=root)
    assert (run.returncode, run.stdout.split()) == (0, ["sklearn"]), run.stderr
