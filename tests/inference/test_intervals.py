import numpy as np

from skepi.inference.intervals import interval_table


def test_a_ratio_is_exponentiated_and_may_overflow():
    limits = np.array([[0, -1e4], [np.log(4), 1e4]])
    table = interval_table("odds_ratio", np.log([2, 1]), limits, np.array([0.05, 1]), "naive_")
    assert list(table) == ["odds_ratio", "naive_lower", "naive_upper", "naive_p_value"]
    np.testing.assert_allclose(list(table.values()), [[2, 1], [1, 0], [4, np.inf], [0.05, 1]])


def test_a_difference_keeps_its_scale():
    table = interval_table("difference", np.array([2.0]), np.array([[-1.0], [5.0]]))
    np.testing.assert_equal(table, {"difference": [2], "lower": [-1], "upper": [5]})
