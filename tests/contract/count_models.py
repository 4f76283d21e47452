"""The count models under contract. A new one joins by adding a line to ``COUNT_MODELS``."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from skepi import Adjustment, DayTypeTree
from skepi.glm import AdjustedPoissonRegressor


@dataclass(frozen=True)
class Model:
    """A class, the values to tune it over, and the parameters that suit a few dozen rows."""

    kind: type
    grid: dict
    small: dict = field(default_factory=dict)


COUNT_MODELS = [
    Model(AdjustedPoissonRegressor, {"exposures": [["no2"], ["o3", "no2"]]}),
    Model(DayTypeTree, {"alpha": [1e-4, 0.3], "max_leaves": [1, 2, 4]}, {"quantiles": (0.8,)}),
]

EXPOSURES = ["o3", "no2"]
# It has no fitted knots, so that both spellings give each fold the same columns.
ADJUST = Adjustment(
    "temperature + I(temperature**2) + wind",
    strata="year(date):month(date):weekday(date)",
    offset="log(population)",
)


def fit_params(days):
    """What ``ADJUST`` means, built without it."""
    return {
        "confounders": days[["temperature", "wind"]].assign(square=days.temperature**2),
        "strata": days.date.dt.strftime("%Y-%m-%a"),
        "offset": np.log(days.population),
    }


def answers(model, X, y, **params):
    """All that a fitted model says, in a form that ``assert_same`` compares."""
    return {
        "predict": model.predict(X, **params),
        "predict_rate_ratio": model.predict_rate_ratio(X),
        "score": model.score(X, y, **params),
        "summary": model.summary(),
        "attributable": model.attributable(),
        "residual_autocorrelation": model.residual_autocorrelation(),
    }


def assert_same(found, expected):
    for name, value in expected.items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(found[name], value, rtol=1e-7, atol=1e-12, obj=name)
        else:
            np.testing.assert_allclose(found[name], value, rtol=1e-7, err_msg=name)
