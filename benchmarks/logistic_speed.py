"""A logistic regression of 100,000 rows and 30 columns, with its standard errors."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

from benchmarks.measure import run_r, seconds, show
from skepi.glm import AdjustedLogisticRegressor

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100_000, 30)) + 0.5 * rng.normal(size=(100_000, 1)))
    X, slopes = X.add_prefix("x"), rng.normal(0, 0.15, 30)
    y = 1 * (rng.random(len(X)) < expit(X.to_numpy() @ slopes - 1.5))
    coef = AdjustedLogisticRegressor().fit(X, y).coef_
    peers = {
        "statsmodels GLM": lambda: sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(),
        "statsmodels Logit": lambda: sm.Logit(y, sm.add_constant(X)).fit(disp=False),
    }
    times = {"skepi": seconds(lambda: AdjustedLogisticRegressor().fit(X, y).covariance_, 7)}
    for name, fit in peers.items():
        np.testing.assert_allclose(fit().params[1:], coef, atol=1e-7)
        times[name] = seconds(lambda fit=fit: fit().bse, 7)
    if glm := run_r("logistic_speed.R", [], people=X.assign(y=y)):
        np.testing.assert_allclose(glm["coef"], coef, atol=1e-7)
        times["R glm"] = glm["seconds"]
    show("Seconds", {name: {"time": t, "ratio": t / times["skepi"]} for name, t in times.items()})
