from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from skepi import Adjustment, DayTypeTree
from skepi.simulate import make_day_types
from skepi.tree.levels import Box
from skepi.tree.search import count_boxes, list_boxes


@pytest.mark.parametrize("n_levels", [(4,), (2, 3), (4, 1, 3)])
def test_boxes_equal_a_plain_listing(n_levels):
    day_types = np.array(list(product(*(range(1, top + 1) for top in n_levels))))
    expected = set()
    for spans in product(*(combinations_with_replacement(range(1, n + 1), 2) for n in n_levels)):
        size = sum((low > 1) + (high < n) for (low, high), n in zip(spans, n_levels, strict=True))
        expected.add((tuple(Box(*zip(*spans, strict=True)).holds(day_types)), size))
    members, sizes = list_boxes(n_levels, day_types, largest=10)
    assert set(zip(map(tuple, members), sizes, strict=True)) == expected
    assert count_boxes(n_levels).tolist() == np.bincount([size for _, size in expected]).tolist()


def test_without_an_effect_few_trees_show_one():
    """A quick form of benchmarks/tree_error_rates.py: 12 of 100 is 3 standard errors over 5%."""
    adjust, found = Adjustment.case_crossover(temperature="temperature"), np.zeros(3)
    for seed in range(100):
        city = make_day_types(
            1096,
            n_pollutants=2,
            effects=[],
            dispersion=2,
            serial_correlation=0.7,
            random_state=seed,
        )
        tree = DayTypeTree(city.exposures, adjust=adjust, quantiles=(0.5, 0.8), alpha=0.5)
        summary = tree.fit(city.frame, city.frame.deaths).summary()
        smallest = [tree.search_p_value(), summary.p_value.min(), summary.naive_p_value.min()]
        found += np.less(smallest, 0.05)
    assert found[0] < 12
    assert found[1] < 12 < found[2]
