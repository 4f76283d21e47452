import json
import pickle
import runpy
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from joblib import parallel_config
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import SGDRegressor
from sklearn.model_selection import GridSearchCV, KFold

from skepi import Adjustment, DayTypeTree, LogicHeatRegressor, SkepiError
from skepi.exceptions import DataWarning
from skepi.logic import Rule
from skepi.simulate import make_day_types, run_study, summarize_study
from skepi.simulate.digest import digest


def sample(mean=0.0, *, random_state):
    return mean, random_state.normal(mean, 1, 25)


def evaluate(model, data):
    truth, y = data
    estimate = model.fit(y[:, None], y).predict([[0]])[0]
    limits = {"lower": estimate - 0.392, "upper": estimate + 0.392}
    return {
        "estimate": estimate,
        "truth": truth,
        "p_value": 2 * stats.norm.sf(5 * abs(estimate)),
    } | limits


SCENARIOS = {"null": sample, "shifted": partial(sample, 0.4)}
MEAN = {"mean": DummyRegressor()}


def test_the_measures_of_a_sample_mean_are_its_known_ones():
    table = summarize_study(run_study(SCENARIOS, MEAN, evaluate, 300)).loc["shifted", "mean"]
    known = pd.Series({"bias": 0, "rmse": 0.2, "coverage": 0.95, "power": stats.norm.sf(-0.04)})
    assert (abs(table.value[known.index] - known) < 3 * table.standard_error[known.index]).all()
    errors = [0.2 / 300**0.5, 0.2 / 600**0.5, (0.25 / 300) ** 0.5]
    np.testing.assert_allclose(table.standard_error[["bias", "rmse", "power"]], errors, rtol=0.2)
    assert table.value["width"] == pytest.approx(0.784)


def test_estimands_of_one_repetition_are_not_taken_as_independent():
    def twice(model, data):
        return pd.DataFrame(
            [evaluate(model, data) | {"sensitivity": data[1][0] > 0}] * 2, ["a", "b"]
        )

    results = run_study(SCENARIOS, MEAN, twice, 20)
    pooled, apart = summarize_study(results), summarize_study(results, by=["estimand"])
    pd.testing.assert_frame_equal(pooled, apart.xs("a", level="estimand"))
    assert 0 < pooled.value["null", "mean", "sensitivity"] < 1


def test_naive_figures_and_flags_have_their_measures():
    rows = pd.DataFrame(
        {
            "repetition": [0, 0, 0, 1, 1, 1],
            "found": [True, True, False, False, False, False],
            "present": [True, False, False] * 2,
            "rate_ratio": 1.0,
            "naive_lower": [0.5, 1.5, np.nan, 0.5, 0.5, 0.5],
            "naive_p_value": [0.01, 0.2, 0.2, 0.2, 0.2, 0.2],
        }
    ).assign(scenario="a", estimator="b", naive_upper=2, truth=1)
    table = summarize_study(rows, estimate="rate_ratio").loc["a", "b"]
    known = {"sensitivity": 0.5, "specificity": 0.75, "naive_coverage": 0.75, "naive_power": 1 / 6}
    assert table.value[list(known)].to_dict() == pytest.approx(known)
    assert table.loc["rmse"].tolist() == [0, 0, 2]


def test_a_column_named_like_a_measure_is_not_mistaken_for_it():
    rows = pd.DataFrame({"scenario": "a", "estimator": "b", "repetition": [0, 1], "rmse": 4})
    assert summarize_study(rows).value["a", "b", "rmse"] == 4
    with pytest.raises(SkepiError, match="their own 'rmse'"):
        summarize_study(rows.assign(estimate=1, truth=0))
    with pytest.raises(SkepiError, match="'truth' must hold numbers"):
        summarize_study(rows.assign(truth="high"))


def test_a_summary_keeps_the_order_of_the_study():
    results = run_study({"z": sample, "a": sample}, {"y": MEAN["mean"]} | MEAN, evaluate, 2)
    table = summarize_study(results)
    assert table.loc["z", "mean"].index[0] == "bias"  # without a warning that it is unsorted
    pairs = table.index.droplevel("measure").unique()
    assert list(pairs) == [("z", "y"), ("z", "mean"), ("a", "y"), ("a", "mean")]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_results_depend_on_neither_the_workers_nor_the_rest_of_the_study(backend):
    def make(random_state):
        return random_state.normal(size=25)

    def slope(model, y):
        y += 1
        warnings.warn(f"The first is {y[0]}", stacklevel=1)
        time.sleep(0.01)
        routing = sklearn.get_config()["enable_metadata_routing"]
        return {"slope": model.fit(y[:, None], y).coef_[0], "routing": routing}

    sgd = SGDRegressor(max_iter=2, tol=None)
    with sklearn.config_context(enable_metadata_routing=True):
        alone = run_study({"b": make}, {"b": sgd}, slope, 4)
        with parallel_config(backend):
            among = run_study({"a": make, "b": make}, {"a": sgd, "b": sgd}, slope, 6, n_jobs=2)
    assert among.slope.is_unique
    assert among.routing.all()
    assert (among.groupby("warnings").estimator.agg(set) == {"a", "b"}).all()
    pd.testing.assert_frame_equal(
        alone, among.query("scenario == estimator == 'b'")[:4].reset_index(drop=True)
    )


def test_what_evaluate_returns_comes_back_whole_from_a_checkpoint(tmp_path):
    def table(model, data):
        index = pd.MultiIndex.from_product([["icu"], ["o3", "no2"]])
        return pd.DataFrame({"n": pd.array([1, None]), "x": [np.inf, 0.1], "s": "é\n"}, index)

    fresh, read = (run_study(SCENARIOS, MEAN, table, 1, checkpoint=tmp_path / "s") for _ in "ab")
    pd.testing.assert_frame_equal(fresh, read, check_exact=True)
    assert fresh.estimand[:2].tolist() == ["icu, o3", "icu, no2"]
    np.testing.assert_array_equal(fresh.n[:2], [1, np.nan])


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ({"coef": np.arange(2000)}, "ndarray as 'coef'"),
        ({"error": 0.1}, "'error', a name that is already in use"),
        (0.5, "a dict or a DataFrame"),
    ],
)
def test_what_a_table_cannot_hold_is_named(found, message):
    with pytest.raises(SkepiError, match=message):
        run_study(SCENARIOS, MEAN, lambda *_: found, errors="raise")


def test_a_failure_is_recorded_and_the_rest_are_kept():
    def fragile(model, data):
        return evaluate(model, data) if data[1][0] > 0 else 1 / 0

    with pytest.warns(DataWarning, match=r"of 12 fits failed.*ZeroDivisionError"):
        results = run_study({"null": sample}, MEAN, fragile, 12)
    failed, table = results.error != "", summarize_study(results).loc["null", "mean"]
    assert failed.equals(results.estimate.isna())
    assert 0 < table.value["failed"] == failed.mean() < 1
    assert table.repetitions["coverage"] == (~failed).sum()
    with pytest.raises(ZeroDivisionError):
        run_study({"null": sample}, MEAN, fragile, 12, errors="raise")


CALLS = []


def counted(model, data):
    CALLS.append(1)
    return evaluate(model, data)


def test_a_study_makes_only_the_fits_that_its_checkpoint_lacks(tmp_path):
    file, calls = tmp_path / "study.jsonl", CALLS
    study = partial(run_study, SCENARIOS, evaluate=counted, n_repetitions=4, checkpoint=file)
    whole = study(MEAN)
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:5])[:-20])
    pd.testing.assert_frame_equal(study(MEAN), whole)
    pd.testing.assert_frame_equal(study(MEAN), whole)
    assert len(calls) == 8 + 5
    study(MEAN | {"median": DummyRegressor(strategy="median")})
    assert len(calls) == 8 + 5 + 8


SCRIPT = """
import sys, time
from functools import partial
from sklearn.dummy import DummyRegressor
from skepi.simulate import run_study

def draw(shape, random_state):
    return shape(random_state.normal())

def evaluate(model, x):
    print("fit", flush=True)
    time.sleep(float(sys.argv[1]))
    return {"x": x}

scenarios = {"a": partial(draw, lambda x: 2 * x)}
run_study(scenarios, {"b": DummyRegressor()}, evaluate, 50, checkpoint="study").to_csv("found")
"""


def test_a_study_goes_on_after_its_process_is_killed(tmp_path):
    start = partial(subprocess.Popen, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    with start([sys.executable, "-c", SCRIPT, "0.2"]) as first:
        assert [first.stdout.readline() for _ in range(4)] == ["fit\n"] * 4
        first.kill()
    with start([sys.executable, "-c", SCRIPT, "0"]) as second:
        assert 0 < second.stdout.read().count("fit") <= 47
    scenarios = {"a": lambda random_state: 2 * random_state.normal()}
    whole = run_study(scenarios, {"b": DummyRegressor()}, lambda _, x: {"x": x}, 50)
    assert (tmp_path / "found").read_text() == whole.to_csv(lineterminator="\n")


def test_a_failed_fit_is_tried_again_with_mended_settings(tmp_path):
    study = partial(run_study, SCENARIOS, evaluate=evaluate, n_repetitions=1)
    with pytest.warns(DataWarning, match="2 of 2 fits failed"):
        study({"mean": DummyRegressor(strategy="men")}, checkpoint=tmp_path / "study")
    pd.testing.assert_frame_equal(study(MEAN, checkpoint=tmp_path / "study"), study(MEAN))


def test_a_checkpoint_of_version_1_is_read(tmp_path):
    """Its digest must never change, or stored studies would be refused."""
    (file := tmp_path / "study").write_text(
        '{"skepi study": 1}\n'
        '{"scenario": "a", "estimator": "tree", "repetition": 0, "settings": "b1cb402b81c8c091", '
        '"rows": [{"estimate": 1.25, "lower": NaN, "error": "", "warnings": ""}]}\n'
    )
    days = pd.DataFrame({"date": pd.date_range("2020", periods=2), "city": "Seoul", "o3": 1.5})
    tree = DayTypeTree(["o3"], adjust=Adjustment("ns(t, 3)"), alpha=0.05)
    search = GridSearchCV(tree, {"max_leaves": range(2, 4)}, cv=KFold(3))
    results = run_study(
        {"a": partial(sample, days)}, {"tree": search}, evaluate, 1, checkpoint=file
    )
    assert results.estimate.item() == 1.25


def test_a_digest_sees_changes_that_a_repr_would_hide():
    column = np.zeros(5000)
    changed = np.where(np.arange(5000) == 2500, 1.0, column)
    kinds = (
        np.asarray,
        pd.Series,
        lambda x: pd.DataFrame({"x": x}),
        lambda x: pl.DataFrame({"y": x}),
    )
    for kind in (*kinds, list, lambda x: LogicHeatRegressor(rule=Rule(f"t > {x.max()}"))):
        assert digest(kind(column)) == digest(kind(column.copy())) != digest(kind(changed))


class Shifted:
    def __init__(self, mean):
        self.shift, self.itself = mean, self

    def __call__(self, random_state):
        return sample(self.shift, random_state=random_state)


@pytest.mark.parametrize(
    "holding",
    [
        lambda k: lambda random_state: sample(k, random_state=random_state),
        lambda k: lambda random_state, mean=k: sample(mean, random_state=random_state),
        lambda k: Shifted(k),
        lambda k: Shifted(k).__call__,
        lambda k: pd.Series([0.1, 0], np.roll(["o3", "no2"], k)),
        lambda k: pd.DataFrame(0, [0], np.roll(["o3", "no2"], k)),
        lambda k: pd.Series(pd.Categorical(["a"], np.roll(["a", "b"], k))),
        lambda k: KFold(shuffle=True, random_state=np.random.RandomState(k)),
        np.random.default_rng,
    ],
)
def test_a_digest_sees_a_value_wherever_it_is_held(holding):
    assert digest(holding(0)) == digest(holding(0)) != digest(holding(1))


def test_a_digest_ignores_the_number_of_jobs():
    assert digest(GridSearchCV(DayTypeTree(), {}, n_jobs=4)) == digest(
        GridSearchCV(DayTypeTree(), {})
    )


def test_what_draws_from_the_global_stream_is_seeded_and_leaves_it_as_it_was():
    def first_fold(search, data):
        return {"row": next(search.cv.split(data[1]))[1][:3] @ [1, 25, 625]}

    search = {"shuffled": GridSearchCV(DummyRegressor(), {}, cv=KFold(shuffle=True))}
    before = pickle.dumps(np.random.mtrand._rand)
    first, second = (run_study(SCENARIOS, search, first_fold, 3).row for _ in range(2))
    assert first.equals(second)
    assert first.nunique() > 3
    assert pickle.dumps(np.random.mtrand._rand) == before


@pytest.mark.parametrize(
    "change",
    [
        {"scenarios": {"shifted": partial(sample, 0.5)}},
        {"estimators": {"mean": DummyRegressor(strategy="median")}},
        {"random_state": 1},
        {"evaluate": lambda *_: {}},
    ],
)
def test_a_checkpoint_of_another_study_is_refused(tmp_path, change):
    study = {"scenarios": SCENARIOS, "estimators": MEAN, "evaluate": evaluate, "n_repetitions": 1}
    run_study(**study, checkpoint=tmp_path / "study")
    with pytest.raises(SkepiError, match="other settings"):
        run_study(**study | change, checkpoint=tmp_path / "study")


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    (file := tmp_path / "deaths.csv").write_text("date,deaths")
    with pytest.raises(SkepiError, match="not a checkpoint"):
        run_study(SCENARIOS, MEAN, evaluate, 1, checkpoint=file)
    assert file.read_text() == "date,deaths"


def test_a_damaged_line_is_named(tmp_path):
    (file := tmp_path / "study").write_text('{"skepi study": 1}\n{"scen\n')
    with pytest.raises(SkepiError, match="Line 2 of"):
        run_study(SCENARIOS, MEAN, evaluate, 1, checkpoint=file)


def test_data_in_place_of_a_scenario_is_refused():
    with pytest.raises(SkepiError, match=r"functools\.partial"):
        run_study({"null": [1, 2]}, MEAN, evaluate)


OWN = """
from functools import cache, partial
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline

@cache
def scale():
    return 2

def draw(shape, random_state):
    return [shape(random_state.normal()) * scale() for _ in "a"][0]

class Model(DummyRegressor):
    def shift(self):
        return 10

def evaluate(model, x):
    return {"x": x + model[0].shift(), "text": f"{x:.{3}f}"}

unused, scenarios = lambda x: 7, {"a": partial(draw, lambda x: x + 1)}
study = scenarios, {"b": make_pipeline(Model())}, evaluate
"""


def own_study(folder, source, n_repetitions):
    (script := folder / "own.py").write_text(source)
    study = runpy.run_path(str(script))["study"]
    return run_study(*study, n_repetitions, checkpoint=folder / "study", errors="raise")


@pytest.mark.parametrize(
    ("old", "new", "role"),
    [
        ("normal()", "uniform()", "the scenario"),
        ("return 2", "return 2.5", "the scenario"),
        ("x + 1", "x - 100", "the scenario"),
        ("return 10", "return 0", "the estimator"),
        ("x + model", "-x - model", "evaluate"),
    ],
)
def test_edited_code_is_refused_until_its_digest_is_replaced(tmp_path, old, new, role):
    first, file = own_study(tmp_path, OWN, 2), tmp_path / "study"
    saved = file.read_text()
    with pytest.raises(SkepiError, match=f"code of {role},") as refusal:
        own_study(tmp_path, OWN.replace(old, new), 3)
    assert file.read_text() == saved
    *_, before, _, _, _, _, after, _, _, _ = str(refusal.value).split()
    file.write_text(saved.replace(before, after))
    pd.testing.assert_frame_equal(own_study(tmp_path, OWN.replace(old, new), 3)[:2], first)


def test_comments_docstrings_layout_and_unused_code_are_no_edit(tmp_path):
    first = own_study(tmp_path, OWN, 2)
    edited = OWN.replace("(model, x):", '(\n  model, x,\n):\n    "Words."\n    # more\n')
    edited = edited.replace('"', "'").replace("x: 7", "x: 8").replace("x + 1", "(\nx+1)")
    pd.testing.assert_frame_equal(own_study(tmp_path, "\n\n" + edited, 3)[:2], first)


def test_the_digests_of_code_are_fixed(tmp_path):
    """They must be the same under every Python, or stored studies would be refused."""
    own_study(tmp_path, OWN, 1)
    code = json.loads((tmp_path / "study").read_text().splitlines()[1])["code"]
    assert code == {
        "scenario": "a0cc0f80c9557a25",
        "estimator": "07ef4e78f7f7ce90",
        "evaluate": "a419c15a8aa2b73c",
    }


def test_code_of_libraries_or_without_source_has_no_digest(tmp_path):
    scenarios, file = {"a": make_day_types}, tmp_path / "study"
    run_study(scenarios, MEAN, eval("lambda model, city: {'x': 1}"), 1, checkpoint=file)
    assert "code" not in json.loads(file.read_text().splitlines()[1])
