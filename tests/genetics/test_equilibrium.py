from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skepi import SkepiError
from skepi.genetics import hardy_weinberg
from skepi.genetics.snps import equilibrium


@pytest.mark.parametrize("n", range(1, 8))
def test_exact_test_against_every_placement_of_the_alleles(n):
    columns, expected = [], []
    for copies in range(2 * n + 1):
        placements = combinations(range(2 * n), copies)
        ways = Counter(tuple(sorted(Counter(k // 2 for k in p).values())) for p in placements)
        for carriers, count in ways.items():
            columns.append([*carriers] + [0] * (n - len(carriers)))
            expected.append(sum(w for w in ways.values() if w <= count) / ways.total())
    assert_allclose(hardy_weinberg(np.transpose(columns)).exact_p_value, expected, rtol=1e-12)


def test_chi_square_in_controls_with_missing_calls(monkeypatch):
    monkeypatch.setattr(equilibrium, "_CELLS", 2000)  # several blocks of SNPs
    rng = np.random.default_rng(0)
    counts = rng.binomial(2, rng.uniform(0.1, 0.9, 12), (400, 12)).astype(float)
    counts[rng.random(counts.shape) < 0.1] = np.nan
    controls = rng.random(400) < 0.6
    counts[~controls] = 1
    table = hardy_weinberg(counts, controls)
    for column, row in zip(counts[controls].T, table.itertuples(), strict=True):
        seen = np.bincount(column[~np.isnan(column)].astype(int), minlength=3)
        expected = seen.sum() * stats.binom.pmf(range(3), 2, np.nanmean(column) / 2)
        test = stats.chisquare(seen, expected, ddof=1)
        assert_allclose([row.n_0, row.n_1, row.n_2, row.expected_n_1], [*seen, expected[1]])
        assert_allclose([row.chi_square, row.chi_square_p_value], test)
    assert hardy_weinberg(counts).exact_p_value.max() < 1e-3 < table.exact_p_value.min()


def test_the_two_tests_meet_in_a_large_sample():
    row = hardy_weinberg(np.repeat(np.int8([0, 1, 2]), [245_300, 209_400, 45_300])).iloc[0]
    assert row.exact_p_value == pytest.approx(row.chi_square_p_value, rel=0.02)


def test_one_allele_and_no_calls_are_marked():
    table = hardy_weinberg(pd.DataFrame({"fixed": [2, 2], "empty": [np.nan] * 2}))
    assert table.chi_square_p_value.isna().all()
    assert_allclose(table.exact_p_value, [1, np.nan])


@pytest.mark.parametrize(
    ("counts", "controls", "message"),
    [
        (pd.DataFrame({"rs1": [0, 1], "age": [1, 40]}), None, "'age' holds 40"),
        (["AG", "AA"], None, "GenotypeCoder"),
        ([0, 1], [0, 1], "True or False"),
        ([0, 1], [True, None], "True or False"),
        ([0, 1], [False, False], "nobody"),
        ([0, 1], [True], "lengths must match"),
        (pd.Series([0, 1]), pd.Series([True, False], index=[1, 0]), "indexes"),
    ],
)
def test_bad_input_is_named(counts, controls, message):
    with pytest.raises(SkepiError, match=message):
        hardy_weinberg(counts, controls)
