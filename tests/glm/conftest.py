"""One small study, fitted by skepi and by statsmodels with a dummy for each stratum."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from skepi import Adjustment
from skepi.glm import AdjustedPoissonRegressor
from skepi.simulate import make_day_types


@pytest.fixture(scope="package")
def days():
    days = make_day_types(731, dispersion=1.6, serial_correlation=0.7, random_state=1).frame
    rng = np.random.default_rng(0)
    return days.assign(
        month=days.date.dt.strftime("%Y-%m"),
        wind=rng.choice(["east", "north", "west"], len(days)),
        population=rng.uniform(0.97e6, 1.03e6, len(days)),
    )


@pytest.fixture(scope="package")
def adjust():
    formula = "temperature + I(temperature**2) + wind"
    return Adjustment(formula, strata="year(date):month(date)", offset="log(population)")


@pytest.fixture(scope="package")
def fitted(days, adjust):
    return AdjustedPoissonRegressor(["o3", "no2"], adjust=adjust).fit(days, days.deaths)


@pytest.fixture(scope="package")
def glm():
    """Quasi-Poisson on some columns, with a dummy for each month."""

    def fit(days, columns, offset=0.0):
        winds = pd.get_dummies(days.wind)
        terms = days.assign(square=days.temperature**2, north=winds.north, west=winds.west)
        design = terms[columns].join(pd.get_dummies(days.month)).astype(float)
        offset = np.log(days.population) + offset
        model = sm.GLM(days.deaths, design, sm.families.Poisson(), offset=offset)
        return model.fit(scale="X2", tol=1e-10)

    return fit


@pytest.fixture(scope="package")
def oracle(days, glm):
    return glm(days, ["o3", "no2", "temperature", "square", "north", "west"])
