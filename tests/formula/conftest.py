import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def days():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "date": pd.date_range("2003-01-01", periods=731),
            "x": rng.normal(15, 8, 731),
            "z": rng.gamma(4, 2, 731),
            "code": rng.integers(1, 4, 731),
            "city": rng.choice(["Busan", "Daegu", "Seoul"], 731),
            "population": rng.integers(1000, 2000, 731),
        }
    )
