import pytest

from skepi.plotting.words import Wording, short_cuts


@pytest.mark.parametrize(
    ("cuts", "texts"),
    [
        ([33.0014, 33.04], ["33.00", "33.04"]),
        ([-0.012345, 0, 9.9996, 1234.56], ["-0.0123", "0", "10.0", "1235"]),
        ([1.23456e-7, 100, 2.5e12], ["1.23e-07", "100", "2.5e+12"]),
    ],
)
def test_cuts_are_short_and_apart(cuts, texts):
    assert [*short_cuts(cuts).values()] == texts


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("t_lag0 > 30 or t_lag1 > 30 or t_lag3 > 30", "t above 30 today, yesterday or 3 days ago"),
        (
            "t_lag0 > 30.01 and t_lag1 <= 30.04",
            "t above 30.01 today and t at or below 30.04 yesterday",
        ),
        ("(`a or b` > 1.2345 and not c) or d", "d or (a or b above 1.23 and not c)"),
        ("t_percentile_lag0 > 92", "t above its 92nd percentile today"),
        ("t_percentile > 99.99", "t above its 99.99th percentile"),
        ("my own rule (t > 30.1234)", "my own rule (t > 30.1234)"),
    ],
)
def test_rules_in_words(rule, words):
    assert Wording().knowing(rules=[rule]).rule(rule) == words


def test_conditions_in_words():
    text = "11 < o3_percentile <= 61 and 33.0014 < NO2 (ppb) <= 44.8547 and not referent"
    assert Wording().knowing([text]).conditions(text) == (
        "o3 between its 11th and 61st percentiles and 33.0 < NO2 (ppb) ≤ 44.9 and not referent"
    )
