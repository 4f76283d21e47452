from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import softmax

from skepi.genetics import odds_ratios


def pairs(only_case, only_control, alike):
    """Matched pairs, by who in each is exposed."""
    x = np.repeat([[1, 0], [0, 1], [0, 0]], [only_case, only_control, alike], axis=0).ravel()
    rows = np.arange(len(x))
    return pd.DataFrame({"x": x, "case": rows % 2 == 0, "pair": rows // 2})


def test_few_discordant_pairs_each_gain_a_half():
    d = pairs(9, 1, 50)
    row = odds_ratios(d, d.case, "x", strata=d.pair, log=False).iloc[0]
    assert row.odds_ratio == pytest.approx(9.5 / 1.5, rel=1e-5)
    assert row.method == "Firth"


def test_a_sparse_band_is_corrected_and_a_separated_one_is_marked():
    def table(high):
        d = pd.concat([pairs(40, 30, 0).assign(s=0), high.assign(s=1, pair=high.pair + 70)])
        d = d.reset_index(drop=True)
        return odds_ratios(d, d.case, "x", score="s", strata=d.pair, log=False)

    expected = [40.5 / 30.5, 11.5 / 1.5]
    assert table(pairs(11, 1, 0)).odds_ratio.iloc[1:3].tolist() == pytest.approx(expected, rel=1e-5)
    assert table(pairs(12, 0, 0)).note["cases", "high score"] == "separation"


def test_a_sparse_unmatched_table_gains_a_half_in_each_cell():
    x, case = (np.repeat(column, [8, 1, 40, 60]) for column in ([1, 1, 0, 0], [1, 0, 1, 0]))
    table = odds_ratios(x[:, None], case, 0, log=False)
    assert table.odds_ratio.item() == pytest.approx(8.5 * 60.5 / (1.5 * 40.5), rel=1e-5)


def test_firths_estimate_limits_and_p_value_match_an_enumeration():
    rng = np.random.default_rng(3)
    sets = np.repeat(np.arange(7), [2, 2, 3, 3, 4, 4, 5])
    case = np.concatenate([np.arange(n) < n // 2 for n in np.bincount(sets)])
    design = rng.normal(size=(len(sets), 2)) + np.outer(case, [1.5, 0])

    def penalised(*coef):
        value, information = 0, 0
        for k in range(7):
            picks = np.array(list(combinations(design[sets == k], case[sets == k].sum()))).sum(1)
            chances = softmax(picks @ coef)
            value += np.log(chances[0])
            information += np.cov(picks.T, aweights=chances, ddof=0)
        return value + np.linalg.slogdet(information)[1] / 2

    def profile(slope):
        return -optimize.minimize_scalar(lambda other: -penalised(slope, other)).fun

    best = optimize.minimize_scalar(lambda slope: -profile(slope))
    options = {"confounders": design[:, 1], "strata": sets, "log": False}
    row = odds_ratios(design[:, :1], case, 0, **options).iloc[0]
    assert np.log(row.odds_ratio) == pytest.approx(best.x, rel=1e-5)
    tests = [
        stats.chi2.sf(2 * (-best.fun - profile(np.log(ratio))), 1)
        for ratio in (row.lower, row.upper, 1)
    ]
    assert tests == pytest.approx([0.05, 0.05, row.p_value], rel=1e-4)
    assert row.lower < row.odds_ratio < row.upper


@pytest.mark.parametrize("size", [None, 3, 6])
def test_a_confounder_that_marks_some_cases_acts_as_if_they_were_left_out(size):
    rng, rows = np.random.default_rng(1), np.arange(600)
    case = rows % 3 == 0
    d = pd.DataFrame({"x": rng.normal(size=600) + 0.7 * case, "set": rows // (size or 600)})
    marked = case & (rng.random(600) < 0.3)
    rest = ~marked if size is None else ~marked & d.set.isin(d.set[case & ~marked])
    strata = (None, None) if size is None else (d.set, d.set[rest])
    whole = odds_ratios(d, case, "x", confounders=1.0 * marked, strata=strata[0], log=False)
    part = odds_ratios(d[rest], case[rest], "x", strata=strata[1], log=False)
    figures = ["odds_ratio", "lower", "upper"]
    np.testing.assert_allclose(whole[figures], part[figures], rtol=1e-8)
