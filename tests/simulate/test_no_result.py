import numpy as np
import pandas as pd
import pytest

from skepi.simulate import summarize_study

FAILED = {"error": "ValueError"}


def results(*fits, scenario="a", estimator="b"):
    rows = [{"repetition": k, "error": ""} | row for k, fit in enumerate(fits) for row in fit]
    return pd.DataFrame(rows).assign(scenario=scenario, estimator=estimator)


def values(rows, **options):
    return summarize_study(rows, **options).value["a", "b"]


def test_it_does_not_reject_and_has_no_interval():
    found = {"p_value": 0.01, "naive_p_value": 0.01, "lower": 0, "upper": 2, "truth": 1}
    rows = results([found], [found], *[[{"truth": 1}]] * 5, *[[FAILED]] * 3)
    table = summarize_study(rows).loc["a", "b"]
    known = {"power": 0.2, "naive_power": 0.2, "coverage": 1, "no_result": 0.8, "failed": 0.3}
    assert table.value[list(known)].to_dict() == pytest.approx(known)
    assert table.repetitions[["power", "coverage"]].tolist() == [10, 2]
    assert table.standard_error["power"] == pytest.approx(np.sqrt(0.2 * 0.8 / 9))


@pytest.mark.parametrize("label", ["estimand", "pollutant"])
def test_a_missing_row_and_a_failure_count_against_each_estimand(label):
    o3, no2 = ({label: name, "p_value": 0.01} for name in ("o3", "no2"))
    table = values(results([FAILED], [o3, no2], [o3], [o3, {label: "no2"}]), by=label).unstack()
    assert table[["power", "no_result", "failed"]].T.to_dict("list") == {
        "o3": [0.75, 0.25, 0.25],
        "no2": [0.25, 0.75, 0.25],
    }


def test_a_referent_is_no_test_but_a_fit_with_nothing_else_has_no_result():
    referent = {"estimand": "referent", "estimate": 1}
    leaves = [{"estimand": f"o3 > {k}", "estimate": 2, "p_value": 0.01} for k in range(3)]
    rows = results(*([referent, leaf] for leaf in leaves), [referent])
    assert values(rows)[["power", "no_result"]].tolist() == [0.75, 0.25]


def test_a_column_that_describes_whole_fits_divides_them():
    rows = results(*([{"size": size, "p_value": 0.01}] for size in (2, 2, 3)))
    assert values(rows, by="size").unstack().power.tolist() == [1, 1]


def test_it_finds_nothing():
    both = [{"found": True, "present": True}, {"found": True, "present": False}]
    rows = results(both, [{"present": True}, {"present": False}], [FAILED], [FAILED])
    assert values(rows)[["sensitivity", "specificity", "no_result"]].tolist() == [0.25, 0.75, 0.75]


def test_power_is_zero_where_every_fit_fails_and_absent_where_nothing_is_tested():
    rows = [
        results([{"p_value": 0.01}]),
        results([{"p_value": np.nan}], scenario="hard"),
        results([FAILED], estimator="broken"),
        results([{"estimate": 1}], estimator="no test"),
    ]
    table = summarize_study(pd.concat(rows)).value.unstack()
    assert table.power.dropna().to_dict() == {("a", "b"): 1, ("hard", "b"): 0, ("a", "broken"): 0}
    assert table.no_result["a"].to_dict() == {"b": 0, "broken": 1, "no test": 0}
