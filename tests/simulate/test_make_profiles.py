import numpy as np
import pandas as pd
import pytest

from skepi import SkepiError
from skepi.simulate import make_profiles


def test_the_days_follow_the_truth_that_comes_with_them():
    city = make_profiles(
        20000, n_exposures=3, separation=2, mean_count=100, sigma=0.1, random_state=0
    )
    days, members = city.frame, np.eye(3)[city.labels]
    np.testing.assert_allclose(members.mean(axis=0), np.array([4, 2, 1]) / 7, atol=0.01)
    by_cluster = days[city.exposures].groupby(city.labels).mean()
    np.testing.assert_allclose(by_cluster, city.means, rtol=0.005)
    ratios = city.cluster_rate_ratios
    np.testing.assert_allclose(ratios / ratios[1], [0.95, 1, 1.15])
    assert np.log(city.rate_ratio).mean() == pytest.approx(0, abs=1e-12)

    relative = days.deaths / city.expected
    np.testing.assert_allclose(relative.groupby(city.labels).mean(), 1, atol=0.008)
    assert relative.var() - np.mean(1 / city.expected) == pytest.approx(0.01, rel=0.06)

    probabilities = city.probabilities(days[city.exposures])
    for chosen in (probabilities[:, 1] < 0.3, probabilities[:, 1] > 0.6):
        assert members[chosen, 1].mean() == pytest.approx(probabilities[chosen, 1].mean(), abs=0.02)


def test_gaps_fall_only_in_the_exposures_and_a_seed_repeats():
    city, again = (make_profiles(n_exposures=24, missing=0.3, random_state=1) for _ in range(2))
    pd.testing.assert_frame_equal(city.frame, again.frame)
    assert len(set(city.exposures)) == 24
    assert city.frame[city.exposures].isna().mean(axis=None) == pytest.approx(0.3, abs=0.01)
    assert city.frame.drop(columns=city.exposures).notna().all(axis=None)


def test_shares_must_match_the_ratios():
    with pytest.raises(SkepiError, match="shares as many"):
        make_profiles(shares=[1, 1])
