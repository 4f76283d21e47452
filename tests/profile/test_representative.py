from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, silhouette_score

from skepi.profile.representative import (
    membership,
    representative_partition,
    silhouette,
    swap_medoids,
)


def total(distances, medoids):
    return distances[list(medoids)].min(axis=0).sum()


def noisy_draws(truth, n_draws, rng):
    """A tenth of the days stray in each draw, and the labels switch."""
    strays = rng.random((n_draws, len(truth))) < 0.1
    draws = np.where(strays, rng.integers(truth.max() + 1, size=strays.shape), truth)
    return np.array([rng.permutation(truth.max() + 1)[draw] for draw in draws], dtype=np.uint8)


@pytest.mark.parametrize("seed", range(5))
def test_no_swap_improves_the_medoids(seed):
    points = np.random.default_rng(seed).normal(size=(25, 2))
    distances = cdist(points, points)
    found = swap_medoids(distances, [0, 1, 2, 3])
    swaps = [[*rest, day] for rest in combinations(found, 3) for day in range(25)]
    assert total(distances, found) == pytest.approx(min(total(distances, s) for s in swaps))


def test_medoids_of_distinct_groups_are_the_best_of_all():
    points = np.random.default_rng(0).normal(size=(18, 2)) + 6 * np.repeat([0, 1, 2], 6)[:, None]
    distances = cdist(points, points)
    best = min(combinations(range(18), 3), key=lambda medoids: total(distances, medoids))
    assert sorted(swap_medoids(distances, [0, 1, 2])) == list(best)


def test_silhouette_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    labels = np.append(rng.choice([0, 1, 3], 39), 4)  # one label unused, and one day alone
    points = rng.normal(size=(40, 2)) + labels[:, None]
    assert silhouette(cdist(points, points), labels) == pytest.approx(
        silhouette_score(points, labels)
    )


@pytest.mark.parametrize("n_days", [200, 2000], ids=["whole", "subsampled"])
def test_the_partition_behind_noisy_draws_is_found(n_days):
    rng = np.random.default_rng(0)
    truth = rng.choice(4, n_days, p=[0.5, 0.3, 0.15, 0.05])
    found = representative_partition(noisy_draws(truth, 40, rng), rng)
    assert adjusted_rand_score(truth, found) == 1


@pytest.mark.parametrize(("n_split", "n_clusters"), [(0, 1), (45, 1), (55, 2)])
def test_days_are_split_only_if_most_draws_split_them(n_split, n_clusters):
    draws = np.zeros((100, 30), dtype=np.uint8)
    draws[:n_split, 20:] = 1
    assert representative_partition(draws, np.random.default_rng(0)).max() + 1 == n_clusters


def test_membership_is_the_share_of_a_days_cluster_mates():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=60)
    draws = noisy_draws(truth, 10, rng)
    shares = [[np.eye(3)[truth[draw == own]].mean(axis=0) for own in draw] for draw in draws]
    np.testing.assert_allclose(membership(draws, truth), np.mean(shares, axis=0))
