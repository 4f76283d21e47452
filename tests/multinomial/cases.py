"""Small data with a known truth, and a plain second statement of the model."""

import numpy as np
import pandas as pd
from scipy.special import expit

from skepi import Adjustment, StickBreakingMultinomial

CLASSES = ["mild", "ward", "icu", "death"]  # neither sorted nor sorted backwards
STICKS = ["ward", "death", "mild", "icu"]  # a shuffle of both that is not its own inverse
EXPOSURES = ["pm", "o3"]


def shares_to_probabilities(predictors):
    """The sticks are on the last axis."""
    left, columns = 1, []
    for k in range(predictors.shape[-1]):
        columns.append(left * expit(predictors[..., k]))
        left = left * expit(-predictors[..., k])
    return np.stack([*columns, left], axis=-1)


def make_cases(n=1200, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.standard_normal((3, n))
    frame = pd.DataFrame({"pm": 10 + 2 * a, "o3": 40 + 8 * (0.8 * a + 0.6 * b), "age": 50 + 15 * c})
    frame["sex"] = rng.choice(["f", "m"], n, p=[0.4, 0.6])
    predictors = [-0.8 - 0.7 * a - 0.5 * c, -0.5 + 0.4 * b, 0.3 * c - 0.5 * (frame.sex == "m")]
    cumulative = shares_to_probabilities(np.transpose(predictors)).cumsum(axis=1)
    truth = np.array(CLASSES, dtype=object)[(rng.random((n, 1)) > cumulative).sum(axis=1)]
    pair = np.where(np.isin(truth, CLASSES[:2]), "mild|ward", "icu|death")
    chance = rng.random(n)
    label = np.where(chance < 0.3, pair, np.where(chance < 0.4, "|".join(CLASSES), truth))
    return frame.assign(truth=truth, label=label)


def quick(exposures=EXPOSURES, **params):
    defaults = {"classes": CLASSES, "sampler": "laplace", "n_chains": 2, "n_draws": 50}
    return StickBreakingMultinomial(exposures, **defaults | {"random_state": 0} | params)


def adjusted(**params):
    return quick(**{"adjust": Adjustment("age + sex")} | params)
