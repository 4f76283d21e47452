"""False findings of the tree and of logic regression among people, when nothing has an effect."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.utils import Bunch

from benchmarks.studies import Studies, cells, excludes, report
from skepi import Adjustment, DayTypeTree
from skepi.logic import LogicRegressor

AMOUNTS, FLAGS = ["x0", "x1", "x2"], ["a", "b", "c", "d"]
N_PEOPLE, N_AREAS = 2000, 40


def people(outcome, random_state, controls=None, clustered=False):
    """Age raises both the exposures and the outcome. Areas share exposures, and differ in risk."""
    rng, area = random_state, np.arange(N_PEOPLE) % N_AREAS
    age, shared = rng.normal(size=(2, N_PEOPLE, 1))
    x = rng.normal(size=(N_PEOPLE, 4)) + 0.7 * shared + 0.4 * age
    risk = 0.5 * age[:, 0]
    if clustered:
        x += 1.5 * rng.normal(size=(N_AREAS, 4))[area]
        risk += 0.5 * rng.normal(size=N_AREAS)[area]
    frame = pd.DataFrame(x[:, :3], columns=AMOUNTS).assign(age=age[:, 0], area=area)
    frame[FLAGS] = x > np.quantile(x, [0.5, 0.7, 0.8, 0.9], axis=0).diagonal()
    family, strata = "normal" if callable(outcome) else "binomial", None
    if controls:
        draws = (risk + rng.gumbel(size=N_PEOPLE)).reshape(-1, controls + 1)
        y = (draws == draws.max(axis=1, keepdims=True)).ravel()
        frame["set"], strata = np.arange(N_PEOPLE) // (controls + 1), "set"
    elif family == "normal":
        y = risk + outcome(rng)
    else:
        y = rng.random(N_PEOPLE) < expit(risk + logit(outcome))
    adjust, cluster = Adjustment("age", strata=strata), "area" if clustered else None
    return Bunch(frame=frame, y=y, params={"family": family, "adjust": adjust, "cluster": cluster})


def normal(rng):
    return rng.normal(size=N_PEOPLE)


def lognormal(rng):
    return rng.lognormal(size=N_PEOPLE)


def findings(estimator, sample):
    model = clone(estimator).set_params(**sample.params).fit(sample.frame, sample.y)
    summary, none = model.summary(), int(model.family == "binomial")
    return {
        "search": model.search_p_value() < 0.05,
        "any interval": excludes(summary, none).any(),
        "any naive interval": excludes(summary, none, "naive_").any(),
    }


SCENARIOS = {
    "5% cases": partial(people, 0.05),
    "50% cases": partial(people, 0.5),
    "matched 1:1": partial(people, None, controls=1),
    "matched 1:4": partial(people, None, controls=4),
    "5% cases in 40 areas": partial(people, 0.05, clustered=True),
    "50% cases in 40 areas": partial(people, 0.5, clustered=True),
    "normal": partial(people, normal),
    "lognormal": partial(people, lognormal),
    "lognormal in 40 areas": partial(people, lognormal, clustered=True),
}

if __name__ == "__main__":
    studies = Studies.from_command_line(__doc__, 1000)
    searches = {"tree": DayTypeTree(AMOUNTS), "rule": LogicRegressor(FLAGS)}
    report("False findings, %", cells(studies.run(SCENARIOS, searches, findings)))
