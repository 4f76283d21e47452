import numpy as np
import pytest

from skepi.simulate import make_day_types
from tests.contract.count_models import ADJUST, COUNT_MODELS, EXPOSURES, answers


@pytest.fixture(scope="package", params=COUNT_MODELS, ids=lambda model: model.kind.__name__)
def model(request):
    return request.param


@pytest.fixture
def estimator(model):
    return model.kind(EXPOSURES, adjust=ADJUST)


@pytest.fixture(scope="package")
def city():
    """Three years with serial correlation, so that the order of days matters, and five gaps."""
    days = make_day_types(1096, dispersion=1.6, serial_correlation=0.7, random_state=0).frame
    rng = np.random.default_rng(0)
    days["wind"] = rng.choice(["east", "north", "west"], len(days))
    days["population"] = rng.integers(990_000, 1_010_000, len(days))
    days.loc[[3, 400, 401], "o3"] = np.nan
    days.loc[[401, 700, 900], "temperature"] = np.nan
    return days


@pytest.fixture
def days(city):
    return city.copy()


@pytest.fixture(scope="package")
def expected(model, city):
    fitted = model.kind(EXPOSURES, adjust=ADJUST).fit(city, city.deaths)
    found = answers(fitted, city, city.deaths)
    assert np.ptp(found["predict_rate_ratio"][500:]) > 0.05  # there is an effect to disagree on
    return found
