from functools import partial

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import SGDRegressor

from skepi import SkepiError
from skepi.exceptions import DataWarning
from skepi.simulate import run_study, summarize_study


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
    assert (abs(table.value - known) < 3 * table.standard_error)[known.index].all()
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


def test_results_depend_on_neither_the_workers_nor_the_other_scenarios():
    def make(random_state):
        return random_state.normal(size=25)

    def slope(model, y):
        return {"slope": model.fit(y[:, None], y).coef_[0]}

    random = {"sgd": SGDRegressor(max_iter=2, tol=None)}
    alone = run_study({"b": make}, random, slope, 4)
    with parallel_config("loky"):
        among = run_study({"a": make, "b": make}, random, slope, 6, n_jobs=2)
    assert among.slope.is_unique
    pd.testing.assert_frame_equal(alone, among.query("scenario == 'b'")[:4].reset_index(drop=True))


def test_a_failure_is_recorded_and_the_rest_are_kept():
    def fragile(model, data):
        return evaluate(model, data) if data[1][0] > 0 else 1 / 0

    with pytest.warns(DataWarning, match=r"fit\(s\) failed.*ZeroDivisionError"):
        results = run_study({"null": sample}, MEAN, fragile, 12)
    failed, table = results.error != "", summarize_study(results).loc["null", "mean"]
    assert failed.equals(results.estimate.isna())
    assert 0 < table.value["failed"] == failed.mean() < 1
    assert table.repetitions["coverage"] == (~failed).sum()


def test_a_study_goes_on_after_being_killed_in_mid_line(tmp_path):
    file, calls = tmp_path / "study.jsonl", []

    def counted(model, data):
        calls.append(1)
        return evaluate(model, data)

    whole = run_study(SCENARIOS, MEAN, evaluate, 4, checkpoint=file)
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:5])[:-20])
    pd.testing.assert_frame_equal(run_study(SCENARIOS, MEAN, counted, 4, checkpoint=file), whole)
    pd.testing.assert_frame_equal(run_study(SCENARIOS, MEAN, counted, 4, checkpoint=file), whole)
    assert len(calls) == 5


@pytest.mark.parametrize(
    "change",
    [
        {"scenarios": {"shifted": partial(sample, 0.5)}},
        {"estimators": {"mean": DummyRegressor(strategy="median")}},
        {"random_state": 1},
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


def test_data_in_place_of_a_scenario_is_refused():
    with pytest.raises(SkepiError, match=r"functools\.partial"):
        run_study({"null": [1, 2]}, MEAN, evaluate)
