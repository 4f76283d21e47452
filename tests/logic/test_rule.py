import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest

from skepi import SkepiError
from skepi.logic import Rule

ROWS = pd.DataFrame(product([0, 1], repeat=4), columns=list("abcd"))
a, b, c, d = (ROWS[name].to_numpy(bool) for name in ROWS)


def rule_of(table, rows):
    """From a truth table, as the OR of its rows."""
    clauses = [
        " and ".join(name if value else f"not {name}" for name, value in row.items())
        for row in rows[table].to_dict("records")
    ]
    return Rule(" or ".join(clauses) or "False")


@pytest.mark.parametrize(
    ("text", "truth", "printed", "n_leaves"),
    [
        ("b and a or c", a & b | c, "(a and b) or c", 3),
        ("NOT (a OR b) AND d", ~a & ~b & d, "not a and not b and d", 3),
        ("a and (b or c)", a & (b | c), "(a and b) or (a and c)", 3),
        ("a or a and b", a, "a", 1),
        ("not a <= 0.5 and b > -1e-3", a, "a > 0.5 and b > -0.001", 2),
        ("a or not a", a | ~a, "True", 0),
        ("a and not a", a & ~a, "False", 0),
    ],
)
def test_text_is_read_and_printed(text, truth, printed, n_leaves):
    rule = Rule(text)
    assert (str(rule), rule.n_leaves) == (printed, n_leaves)
    np.testing.assert_array_equal(rule.evaluate(ROWS), truth)
    assert Rule(printed) == rule == pickle.loads(pickle.dumps(rule))


def test_equality_is_by_truth_table():
    assert len({Rule("not (a and b)"), Rule("not b or not a or (c and not c)")}) == 1
    assert len({Rule("a"), Rule("b"), Rule("not a"), Rule("a > 1"), Rule("a > 2")}) == 5
    assert Rule("a") != "a"


def test_repr_keeps_every_digit():
    rule = Rule(f"t > {0.1 + 0.2} and `it's` <= {1 / 3}")
    assert eval(repr(rule)) == rule != Rule(str(rule))


@pytest.mark.parametrize("threshold", [(83.5 - 32) / 1.8, -1 / 3, 30.1, 0.0])
def test_a_day_at_the_threshold_is_not_hot_in_the_printed_rule_either(threshold):
    days, rule = pd.DataFrame({"t": [threshold, threshold + 1e-3, None]}), Rule(f"t > {threshold}")
    np.testing.assert_array_equal(rule.evaluate(days), [0, 1, np.nan])
    np.testing.assert_array_equal(Rule(str(rule)).evaluate(days), [0, 1, np.nan])


@pytest.mark.parametrize(("names", "step"), [("abc", 1), ("abcd", 997)])
def test_the_or_of_ands_is_minimal(names, step):
    rows = ROWS[list(names)].drop_duplicates()
    bits = 1 << np.arange(len(rows))
    clauses = {
        int(bits @ (rows.to_numpy() != barred).all(axis=1)): len(names) - barred.count(2)
        for barred in product([0, 1, 2], repeat=len(names))
    }
    for code in range(1, 2 ** len(rows), step):
        inside = {clause: size for clause, size in clauses.items() if clause | code == code}
        reached, n_clauses = {0: 0}, 0  # by union of that many clauses, its fewest leaves
        while code not in reached:
            unions = [(u | v, m + n) for u, m in reached.items() for v, n in inside.items()]
            reached, n_clauses = dict(sorted(unions, reverse=True)), n_clauses + 1
        rule = rule_of(bits & code > 0, rows)
        assert (len(rule.clauses), sum(map(len, rule.clauses))) == (n_clauses, reached[code])
        assert bits @ Rule(str(rule)).evaluate(rows) == code


def test_operators():
    first, second = Rule("a or not c"), Rule("c and b or d")
    np.testing.assert_array_equal((first & second).evaluate(ROWS), (a | ~c) & (c & b | d))
    np.testing.assert_array_equal((~first | second).evaluate(ROWS), ~(a | ~c) | (c & b | d))
    assert first & Rule("True") == first == first | Rule("False")
    assert first | ~first == Rule("True")


def test_a_wide_rule_keeps_its_small_tree():
    rule = Rule("(a or b) and (c or d) and (e or f)")
    assert (rule.n_leaves, len(rule.clauses)) == (6, 8)
    with pytest.raises(SkepiError, match="at most 16 conditions, not 17"):
        Rule(" or ".join(f"x{k}" for k in range(17)))


def test_table_is_in_the_order_of_the_lags():
    table = Rule("t_lag10 > 30 or t_lag9 > 30 and t_lag2 <= 30").table()
    assert table.columns.tolist() == ["t_lag2 > 30", "t_lag9 > 30", "t_lag10 > 30"]
    assert table.to_numpy().tolist() == [["N", "Y", ""], ["", "", "Y"]]


@pytest.mark.parametrize(
    "name", ["max temp (°C)", "OR", "A AND B", "class", "True", "2m", "a'b\"\\", "print('ran')"]
)
def test_odd_names_are_only_names(name, capsys):
    rule = Rule(f"`{name}` > 1")
    assert Rule(str(rule)).columns == [name]
    assert rule.evaluate(pd.DataFrame({name: [1, 2]})).tolist() == [0, 1]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "text",
    ["", "a &", "a & b", "t >= 3", "t > u", "t > nan", "1 < t", "print('ran')", "t > print(1)", 3],
)
def test_other_text_is_refused_unrun(text, capsys):
    with pytest.raises(SkepiError, match="Cannot read the rule"):
        Rule(text)
    assert capsys.readouterr().out == ""
