"""The benchmark of every call misses none, and sees the gaps that it should."""

import importlib
import inspect
import pkgutil

import numba
import numpy as np
import pandas as pd
import pytest

import skepi
from benchmarks.calls import report
from benchmarks.calls.__main__ import jobs_of, main
from benchmarks.calls.estimators import ESTIMATORS
from benchmarks.calls.functions import FUNCTIONS, NOT_TIMED
from benchmarks.calls.interfaces import INTERFACES
from benchmarks.calls.timing import Job, measure

pytestmark = pytest.mark.filterwarnings("ignore")  # of short chains and small samples


def public_objects():
    packages = [found.name for found in pkgutil.iter_modules(skepi.__path__) if found.ispkg]
    modules = [skepi, *(importlib.import_module(f"skepi.{name}") for name in packages)]
    return {
        name: getattr(module, name) for module in modules for name in getattr(module, "__all__", ())
    }


def own_methods(kind):
    """Those that skepi defines, as opposed to scikit-learn."""
    methods = [pair for pair in inspect.getmembers(kind, callable) if pair[0][0] != "_"]
    methods = [pair for pair in methods if pair[0] not in ("set_params", "set_output")]
    return {name for name, method in methods if method.__module__.startswith("skepi")}


def test_every_public_name_is_timed_or_excused():
    called = {job.name for group in FUNCTIONS for _, job in jobs_of(group, "small", ["pandas"])}
    timed = {name.split(".")[0] for name in called} | {each.name for each in ESTIMATORS}
    excused = {name for names in NOT_TIMED for name in names.split()}
    assert public_objects().keys() - timed == excused
    assert {f"Rule.{name}" for name in own_methods(skepi.logic.Rule)} <= called


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: estimator.name)
def test_every_public_method_runs(estimator):
    ran = set()
    for _, job in jobs_of(estimator, "small", ["pandas"]):
        job.run(job.prepare())
        ran.add(job.name)
    data = estimator.source("small")
    model = estimator.make(data.columns, data.adjust)
    methods = {name for name in own_methods(estimator.kind) if hasattr(model, name)}
    assert methods | {"pickle.dumps", "pickle.loads"} <= ran


def test_the_command_rewrites_only_the_end_of_a_page(tmp_path):
    page, table = tmp_path / "page.md", tmp_path / "figures.csv"
    page.write_text(f"# Timings\n\n{report.MARK}\n\nold figures\n")
    chosen = ["--only", "AdjustedPoissonRegressor", "--sizes", "paper"]
    main([*chosen, "--page", str(page), "--csv", str(table)])
    assert page.read_text().startswith(f"# Timings\n\n{report.MARK}\n\n## Gaps")
    assert "old figures" not in page.read_text()
    fits = pd.read_csv(table).query("call == 'fit'").set_index("interface")
    assert tuple(fits.index) == INTERFACES
    assert 0 < fits.inside["GridSearchCV"] < fits.seconds["GridSearchCV"]


@pytest.mark.parametrize("compiled", [lambda function: function, numba.njit])
def test_peak_memory_sees_numpy_and_numba(compiled):
    allocate = compiled(lambda n: np.ones(n))
    allocate(1)
    assert measure(Job("ones", allocate, lambda: 2**20))["megabytes"] == pytest.approx(8, abs=0.1)


def test_steep_growth_and_costly_wrappers_are_flagged():
    rows = [
        ("fit", "arrays", "paper", 1, np.nan, 10),
        ("fit", "arrays", "10x", 11, np.nan, 1000),
        ("fit", "pandas", "paper", 1.5, np.nan, 10),
        ("fit", "pandas", "10x", 150, np.nan, 100),
        ("fit", "polars", "paper", 3, np.nan, 10),
        ("fit", "Pipeline", "paper", 1.1, 1, 10),
        ("fit", "GridSearchCV", "paper", 10, 4, 10),
    ]
    columns = ["call", "interface", "size", "seconds", "inside", "megabytes"]
    assert report.gaps(pd.DataFrame(rows, columns=columns).assign(subject="Model")) == [
        "`fit` of Model through pandas: 100 times the time",
        "`fit` of Model through arrays: 100 times the memory",
        "polars adds 200% to the fit of Model",
        "GridSearchCV adds 150% to the fit of Model",
    ]
