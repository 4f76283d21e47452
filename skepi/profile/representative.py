"""One partition that stands for the posterior's many."""

import numpy as np

from skepi._arrays import Floats, Ints

_MOST_DAYS = 1500  # in the similarity matrix
_MOST_DRAWS = 400
_MOST_CLUSTERS = 30


def representative_partition(draws: Ints, rng: np.random.Generator) -> Ints:
    """Labels from 0, given draws of labels shaped (draws, days).

    Partitioning around medoids (PAM; Kaufman and Rousseeuw 2005) is run on one less the posterior
    similarity, for the number of clusters with the best silhouette. One cluster is chosen instead
    if its expected Binder loss is lower.
    """
    draws = draws[np.linspace(0, len(draws) - 1, min(len(draws), _MOST_DRAWS)).astype(int)]
    n_days = draws.shape[1]
    days = np.sort(rng.choice(n_days, min(n_days, _MOST_DAYS), replace=False))
    members = _members(draws[:, days])
    distances = 1 - (members @ members.T) / np.float32(len(draws))

    best, medoids, chosen = -np.inf, [int(distances.sum(axis=0).argmin())], None
    for _ in range(min(int(draws.max()), _MOST_CLUSTERS - 1)):
        nearest = distances[medoids].min(axis=0)
        if not nearest.any():
            break
        medoids = swap_medoids(
            distances, [*medoids, int(np.minimum(distances, nearest).sum(axis=1).argmin())]
        )
        width = silhouette(distances, distances[medoids].argmin(axis=0))
        if width > best:
            best, chosen = width, medoids
    if chosen is None:
        return np.zeros(n_days, dtype=np.intp)
    labels = distances[chosen].argmin(axis=0)
    if (2 * distances - 1)[labels[:, None] != labels].sum(dtype=float) <= 0:
        return np.zeros(n_days, dtype=np.intp)
    shared = [(draws == draws[:, [medoid]]).sum(axis=0) for medoid in days[chosen]]
    return np.unique(np.argmax(shared, axis=0), return_inverse=True)[1]


def swap_medoids(distances: Floats, medoids: list[int]) -> list[int]:
    """PAM's swap phase: make the best swap of a medoid, until none lowers the total distance."""
    medoids, columns = list(medoids), np.arange(len(distances))
    while True:
        own = distances[medoids].argmin(axis=0)
        nearest, second = np.partition(distances[medoids], 1, axis=0)[:2]
        # With a new medoid, a day keeps its own unless that is the one to leave.
        kept = np.minimum(distances, nearest)
        orphaned = np.minimum(distances, second)
        orphaned -= kept
        members = np.zeros((len(distances), len(medoids)), dtype=distances.dtype)
        members[columns, own] = 1
        totals = orphaned @ members + (kept @ np.ones_like(nearest))[:, None]
        day, leaving = np.unravel_index(totals.argmin(), totals.shape)
        if totals[day, leaving] >= nearest.sum() * (1 - 1e-5) - 1e-6:
            return medoids
        medoids[leaving] = int(day)


def silhouette(distances: Floats, labels: Ints) -> float:
    """The mean width; that of a day alone in its cluster is zero."""
    members, days = np.eye(labels.max() + 1, dtype=distances.dtype)[labels], np.arange(len(labels))
    sums, sizes = distances @ members, members.sum(axis=0)
    within = sums[days, labels] / np.maximum(sizes[labels] - 1, 1)
    sums[days, labels] = np.inf
    between = np.where(sizes > 0, sums / np.maximum(sizes, 1), np.inf).min(axis=1)
    widths = (between - within) / np.maximum(np.maximum(between, within), 1e-12)
    return float(widths @ (sizes[labels] > 1)) / len(labels)


def membership(draws: Ints, labels: Ints) -> Floats:
    """For each day, the mean share of its cluster-mates that each representative cluster has."""
    n_groups, total = int(labels.max()) + 1, 0.0
    for draw in draws:
        table = overlap(draw, labels, n_groups)
        total = total + (table / table.sum(axis=1, keepdims=True))[draw]
    return np.divide(total, len(draws))


def overlap(draw: Ints, labels: Ints, n_groups: int) -> Ints:
    """The days in each of a draw's clusters and each representative one."""
    cells = draw.astype(np.intp) * n_groups + labels
    return np.bincount(cells, minlength=(int(draw.max()) + 1) * n_groups).reshape(-1, n_groups)


def _members(draws: Ints) -> Floats:
    """A row for each day, and a 0/1 column for each cluster of each draw."""
    widths = draws.max(axis=1).astype(np.intp) + 1
    members = np.zeros((draws.shape[1], widths.sum()), dtype=np.float32)
    members[np.arange(draws.shape[1]), draws + (widths.cumsum() - widths)[:, None]] = 1
    return members
