import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

from skepi import Adjustment
from skepi.glm import AdjustedPoissonRegressor

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["x", "u", "v"]).assign(
    site=rng.choice([f"s{k:02}" for k in range(30)], 2000),
    shift=rng.choice(["a", "b"], 2000),
    y=rng.poisson(20, 2000),
)


@pytest.mark.parametrize("formula", ["site:u + site:v + x", "site * shift", "u:shift:site"])
def test_wide_and_mostly_empty_designs_match_formulaic(formula):
    expected = model_matrix(formula, FRAME).to_numpy()[:, 1:]
    built = Adjustment(formula).fit(FRAME).matrices(FRAME)["confounders"]
    assert sorted(map(tuple, built.T)) == sorted(map(tuple, expected.T))


def test_a_slope_for_each_stratum_fits_as_its_dummies_do():
    in_blocks, plain = (
        AdjustedPoissonRegressor(["x"], adjust=adjust).fit(FRAME, FRAME.y)
        for adjust in (
            Adjustment("site:u + site:v + shift", strata="site"),
            Adjustment("site + site:u + site:v + shift"),
        )
    )
    columns = ["rate_ratio", "naive_lower", "naive_upper"]
    assert_allclose(in_blocks.summary()[columns], plain.summary()[columns])
    assert_allclose(in_blocks.predict(FRAME), plain.predict(FRAME))
    assert_allclose(in_blocks.score(FRAME, FRAME.y), plain.score(FRAME, FRAME.y), rtol=1e-6)
