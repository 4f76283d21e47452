"""Mixtures, against the paper's and against a listing of every day-type."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from skepi.tree.cities.mixtures import Mixtures
from skepi.tree.levels import Box, spell

# The day-types of Table 4 in Gass et al. (2015), in its order.
PUBLISHED = [
    "1/1/2 1/1/3 2/1/2 2/1/3",
    "1/1/4 2/1/4",
    "1/2/2 1/2/3",
    "1/3/1 1/3/2 1/3/3 1/3/4",
    "1/4/1 1/4/2 1/4/3 1/4/4 2/4/1 2/4/2 2/4/3 2/4/4",
    "2/2/2 2/2/3",
    "2/3/1 2/3/2 2/3/3 2/3/4",
    "3/1/1 3/2/1",
    "3/1/2 3/1/3",
    "3/1/4 3/2/4",
    "3/2/2 3/2/3",
    "3/3/1 3/4/1",
    "3/3/2 3/3/3 3/3/4 3/4/2 3/4/3 3/4/4",
    "4/1/2 4/1/3",
    "4/2/2 4/2/3",
    "4/3/1 4/3/2 4/3/3 4/3/4",
    "4/4/1 4/4/2 4/4/3 4/4/4",
]


def hull(levels):
    return Box(tuple(levels.min(axis=0).tolist()), tuple(levels.max(axis=0).tolist()))


def test_the_papers_leaves_give_its_mixtures(shared):
    table = pd.read_csv(shared / "reference" / "gass2015_table2.csv")[1:]  # less the referent
    levels = table.day_type.str.split("/", expand=True).astype(int)
    trees = [
        [hull(leaf.to_numpy()) for _, leaf in levels.groupby(table[city])]
        for city in table.filter(like="_leaf")
    ]
    assert [len(tree) for tree in trees] == [7, 6, 7]
    mixtures = Mixtures.of(trees, levels.to_numpy(), 1.0)
    labels = mixtures.apply(levels.to_numpy())
    assert mixtures.other == 18
    assert [" ".join(table.day_type[labels == k]) for k in range(1, 18)] == PUBLISHED
    assert table.filter(like="_days")[labels < 18].to_numpy().sum() == 5441
    assert (labels == 18).sum() == 9


def random_tree(rng, whole):
    leaves = [whole]
    for _ in range(rng.integers(8)):
        box, j = leaves[rng.integers(len(leaves))], rng.integers(len(whole.low))
        if box.low[j] < box.high[j]:
            halves = box.halves(j, int(rng.integers(box.low[j], box.high[j])))
            if all(half.n_day_types for half in halves):  # no leaf is the referent alone
                leaves.remove(box)
                leaves += halves
    return leaves


def random_studies(most_cities):
    """Trees, all non-referent day-types in order, their leaves by city, and which ones occur."""
    rng = np.random.default_rng(0)
    for _ in range(150):
        tops = rng.integers(2, 5, rng.integers(1, 5)).tolist()
        every = np.array([*product(*(range(1, top + 1) for top in tops))])
        trees = [random_tree(rng, hull(every)) for _ in range(rng.integers(1, most_cities + 1))]
        leaves = np.transpose([np.argmax([b.holds(every) for b in t], axis=0) for t in trees])
        seen = rng.random(len(every)) < rng.choice([0.3, 1])
        seen[[0, -1]] = True
        yield trees, every, leaves, seen


def test_full_agreement_matches_a_listing_of_every_day_type():
    n_unseen = 0
    for trees, every, leaves, seen in random_studies(4):
        groups = {}
        for row in range(1, len(every)):
            groups.setdefault(tuple(leaves[row]), []).append(row)
        together = [rows for rows in groups.values() if len(rows) > 1]
        kept = [rows for rows in together if seen[rows].any()]
        n_unseen += len(together) - len(kept)
        expected = np.full(len(every), len(kept) + 1)
        for number, rows in enumerate([[0], *kept]):
            expected[rows] = number
        mixtures = Mixtures.of(trees, every[seen], 1.0)
        assert mixtures.apply(every).tolist() == expected.tolist()
        assert [box.n_day_types for box in mixtures.agreements] == [*map(len, kept)]
    assert n_unseen > 20


@pytest.mark.parametrize("agreement", [0.3, 0.6, 0.8])
def test_every_pair_in_a_mixture_meets_the_agreement(agreement):
    n_relaxed = 0
    for trees, every, leaves, seen in random_studies(10):
        mixtures = Mixtures.of(trees, every[seen], agreement)
        labels, firsts = mixtures.apply(every), []
        for number, (box, stated) in enumerate(mixtures.agreements.items(), start=1):
            rows = np.flatnonzero(labels == number)
            assert len(rows) == box.n_day_types > 1  # so no two overlap
            assert seen[rows].any()
            least = (leaves[rows, None] == leaves[rows]).mean(axis=2).min()
            assert least >= stated >= agreement
            assert least == stated or max(box.low) == 1  # the referent's corner counts as well
            n_relaxed += least < 1
            firsts.append(rows[0])
        assert firsts == sorted(firsts)
        for a, b in combinations(mixtures.agreements, 2):  # no two could have been joined
            inside = hull(np.array([a.low, a.high, b.low, b.high])).holds(every)
            if (inside == a.holds(every) | b.holds(every)).all():
                assert (np.ptp(leaves[inside], axis=0) == 0).mean() < agreement
    assert n_relaxed > 100


def test_one_dissenting_city_is_overruled_at_its_share_exactly():
    whole = Box((1, 1), (2, 4))
    trees = [whole.halves(0, 1)] * 9 + [whole.halves(1, 2)]
    every = np.array([*product([1, 2], [1, 2, 3, 4])])

    def spelt(agreement):
        return {b.spell(): a for b, a in Mixtures.of(trees, every, agreement).agreements.items()}

    assert spelt(0.9) == {"1/1-4": 0.9, "2/1-4": 0.9}
    assert spelt(0.91) == {"1/3-4": 1, "2/1-2": 1, "2/3-4": 1}
    assert spell(every[Mixtures.of(trees, every, 0.91).apply(every) == 4]) == ["1/2"]
