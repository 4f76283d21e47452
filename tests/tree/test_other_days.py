"""Nodes against all the days outside them."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from skepi import Adjustment, DayTypeTree
from skepi.exceptions import SkepiError
from skepi.simulate import make_day_types

ADJUST = Adjustment("temperature")
FAMILIES = {
    "poisson": sm.families.Poisson,
    "binomial": sm.families.Binomial,
    "normal": sm.families.Gaussian,
}


@pytest.fixture(scope="module")
def days():
    return make_day_types(1096, random_state=0).frame


@pytest.mark.parametrize("family", FAMILIES)
def test_each_row_is_a_regression_on_its_node(days, family):
    y = 1 * (days.deaths > days.deaths.median()) if family == "binomial" else days.deaths
    tree = DayTypeTree(["o3", "no2"], adjust=ADJUST, family=family, alpha=0.5).fit(days, y)
    table, leaves = tree.summary(reference="other days"), tree.apply(days)
    assert table.index[table.is_leaf].tolist() == [*tree.leaves_]
    assert table.p_value.min() == tree.search_p_value()
    for node, (size, effect) in table.iloc[:, :2].iterrows():
        inside = [bin(leaf).startswith(bin(node)) for leaf in leaves]
        design = np.column_stack([inside, days.temperature, np.ones(len(days))])
        coef = sm.GLM(y.to_numpy(), design, FAMILIES[family]()).fit().params[0]
        assert size == sum(inside)
        assert_allclose(effect, coef if family == "normal" else np.exp(coef), rtol=1e-6)


@pytest.mark.parametrize("ratio", [1.04, 0.96])
def test_a_row_shows_the_search_at_just_the_levels_where_it_is_significant(days, ratio):
    means = 100 * ratio ** (days.o3 > days.o3.quantile(0.6))
    y = np.random.default_rng(1).poisson(means)
    tree = DayTypeTree(["o3", "no2"], adjust=ADJUST, alpha=1).fit(days, y)
    for factor in (0.99, 1.01):
        table = tree.summary(1 - factor * tree.search_p_value(), reference="other days")
        shown = table[(table.lower > 1) | (table.upper < 1)]
        assert shown.is_leaf.tolist() == [False] * (factor > 1)


def test_a_leaf_without_events_keeps_its_test(days):
    y = days.deaths.where(days.o3 <= days.o3.quantile(0.8), 0)
    tree = DayTypeTree("o3", adjust=ADJUST, alpha=1)
    with pytest.warns(UserWarning, match="infinity"):
        tree.fit(days, y)
    assert tree.summary(reference="other days").p_value.min() == tree.search_p_value() < 0.05


def test_an_unknown_reference_is_refused(days):
    tree = DayTypeTree("o3", adjust=ADJUST).fit(days, days.deaths)
    with pytest.raises(SkepiError, match="other days"):
        tree.summary(reference="others")
