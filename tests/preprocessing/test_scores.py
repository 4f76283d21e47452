import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import median_abs_deviation
from sklearn.utils.estimator_checks import parametrize_with_checks

from skepi import SkepiError
from skepi.preprocessing import ModifiedZScore


@pytest.fixture
def days():
    days = pd.DataFrame(np.random.default_rng(0).gamma(2, 5, (50, 2)), columns=["o3", "no2"])
    days.loc[3, "o3"] = np.nan
    return days


@parametrize_with_checks([ModifiedZScore()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("spell", [pd.DataFrame, np.asarray, lambda d: pl.DataFrame(dict(d))])
def test_scores_are_scipys_and_can_be_undone(days, spell):
    scaler = ModifiedZScore().fit(spell(days))
    scores = scaler.transform(spell(days))
    spread = median_abs_deviation(days, nan_policy="omit")
    np.testing.assert_allclose(scores, (days - days.median()) / spread)
    np.testing.assert_allclose(scaler.inverse_transform(scores), days)


def test_chosen_columns_keep_their_names_and_training_scale(days):
    scaler = ModifiedZScore("no2").set_output(transform="pandas")
    scores = scaler.fit_transform(days.assign(city="Seoul"))
    assert list(scores) == ["no2"]
    pd.testing.assert_frame_equal(scaler.transform(days[10:12]), scores[10:12])


def test_mostly_zeros_are_scaled_by_the_mean_deviation():
    scaler = ModifiedZScore().fit([[0]] * 8 + [[4], [16]])
    assert scaler.scale_ == pytest.approx([0.8453 * 2])


@pytest.mark.parametrize("value", [7.0, np.nan])
def test_a_column_with_no_scale_is_named(days, value):
    with pytest.raises(SkepiError, match=r"^'no2' is constant or missing"):
        ModifiedZScore().fit(days.assign(no2=value))
