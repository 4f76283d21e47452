"""Checkpoints of skepi 0.1.0 still resume, for every public estimator and generator.

That release wrote ``settings_v1.jsonl``: the defaults of each, and its digests with those defaults
and with every parameter set. Never write it again, since users hold checkpoints with those digests.
"""

import json
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import pytest
from sklearn.dummy import DummyRegressor

from skepi import SkepiError
from skepi.glm import AdjustedPoissonRegressor
from skepi.simulate import run_study

LINES = Path(__file__).with_name("settings_v1.jsonl").read_text().splitlines()
RELEASED = {entry["name"]: entry for entry in map(json.loads, LINES)}


def scenario(random_state):
    return 0


def evaluate(model, data):
    return {"saved": False}


def study(maker, params, checkpoint):
    if maker.__name__.startswith("make_"):
        make, model = partial(maker, **params), DummyRegressor()
    elif hasattr(maker, "get_params"):
        make, model = scenario, maker(**params)
    else:
        make, model = scenario, DummyRegressor(constant=maker(**params))
    return run_study({"a": make}, {"b": model}, evaluate, 1, checkpoint=checkpoint)


def all_set(entry):
    return {name: f"{name} > 1.5" for name in entry["defaults"]}


def saved(folder, settings):
    fit = {"scenario": "a", "estimator": "b", "repetition": 0, "settings": settings}
    fit["rows"] = [{"saved": True, "error": "", "warnings": ""}]
    (file := folder / "study").write_text(f'{{"skepi study": 1}}\n{json.dumps(fit)}\n')
    return file


@pytest.mark.parametrize("name", RELEASED)
def test_it_resumes_and_a_change_to_any_parameter_is_noticed(name, tmp_path):
    entry, maker = RELEASED[name], resolve_name(name)
    assert study(maker, entry["defaults"], saved(tmp_path, entry["by default"])).saved.item()
    params, file = all_set(entry), saved(tmp_path, entry["all set"])
    assert study(maker, params, file).saved.item()
    for changed in params.keys() - {"n_jobs"}:
        with pytest.raises(SkepiError, match="other settings"):
            study(maker, params | {changed: f"{changed} > 2.5"}, file)


def test_a_class_may_move_and_gain_parameters(tmp_path):
    def __init__(
        self, exposures=None, *, cluster=None, adjust=None, dependence="auto", date=None,
        dispersion="pearson",
    ):  # fmt: skip
        AdjustedPoissonRegressor.__init__(
            self, exposures, adjust=adjust, date=date, dispersion=dispersion
        )
        self.cluster, self.dependence = cluster, dependence

    members = {"__init__": __init__, "__module__": "skepi.elsewhere"}
    later = type("AdjustedPoissonRegressor", (AdjustedPoissonRegressor,), members)
    entry = RELEASED["skepi.glm.AdjustedPoissonRegressor"]
    params, file = all_set(entry), saved(tmp_path, entry["all set"])
    assert study(later, params, file).saved.item()
    assert study(later, params | {"dependence": "auto"}, file).saved.item()
    with pytest.raises(SkepiError, match="other settings"):
        study(later, params | {"dependence": "serial"}, file)
