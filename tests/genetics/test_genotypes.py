import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skepi import SkepiError
from skepi.exceptions import DataWarning
from skepi.genetics import GenotypeCoder

SPELLINGS = {
    "pairs": ["AA", "AG", "GG", None],
    "reversed": ["AA", "GA", "GG", "NN"],
    "slashes": ["A/A", "G/A", "G/G", "./."],
    "spaces": ["a a", " a g", "g  g", "0 0"],
    "half calls": ["AA", "AG", "GG", "A0"],
    "indels": ["AT/AT", "A/AT", "A/A", "--"],
    "vcf": ["0/0", "1|0", "1/1", "./1"],
    "counts": [0, 1, 2, np.nan],
    "counts of the major allele": [2, 1, 0, np.nan],
    "counts as text": ["0", "1.0", "2", ""],
}


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_planted_counts(spelling):
    planted = np.random.default_rng(0).choice(4, (200, 6), p=[0.6, 0.28, 0.08, 0.04])
    calls = pd.DataFrame([[spelling[k] for k in row] for row in planted]).add_prefix("rs")
    expected = np.where(planted == 3, np.nan, planted)
    forms = [calls, calls.to_numpy(), calls.astype("category"), calls.convert_dtypes()]
    forms.append(
        pl.DataFrame(
            {k: [spelling[c] for c in v] for k, v in zip(calls, planted.T, strict=True)},
            strict=False,
        )
    )
    for form in forms:
        coder = GenotypeCoder()
        assert_array_equal(coder.fit_transform(form), expected)
        assert_allclose(coder.snps_.frequency, np.nanmean(expected, axis=0) / 2)
        assert_allclose(coder.snps_.call_rate, (planted < 3).mean(axis=0))


def test_real_letters_against_counting_by_hand(real_data):
    people = real_data("asthma_snps")
    names = list(people.columns[6:])
    coder = GenotypeCoder(names).set_output(transform="pandas")
    counts = coder.fit_transform(people)
    assert list(counts) == [name for name in names if people[name].notna().mean() >= 0.9] != names
    for name in counts:
        letters = "".join(people[name].dropna())
        minor = min(set(letters), key=letters.count)
        assert_array_equal(counts[name], people[name].str.count(minor).astype(float))


def test_each_fault_gets_a_marked_row_and_the_floors_are_inclusive():
    calls = pd.DataFrame(
        {
            "at_floors": ["AG"] * 2 + ["AA"] * 8 + [None] * 10,
            "three": ["AG", "AT"] + ["AA"] * 18,
            "empty": [None] * 20,
            "fixed": ["CC"] * 20,
            "sparse": ["AG"] * 9 + [None] * 11,
            "rare": ["AG"] * 3 + ["AA"] * 17,
            "even": ["TC"] * 20,
        }
    )
    coder = GenotypeCoder(min_allele_frequency=0.1, min_call_rate=0.5).fit(calls)
    faults = ["more than two alleles", "no calls", "one allele", "low call rate"]
    assert coder.snps_.reason.tolist() == ["", *faults, "rare minor allele", ""]
    assert coder.get_feature_names_out().tolist() == ["at_floors", "even"]
    assert (coder.snps_.alleles["three"], coder.snps_.minor["even"]) == ("A/T/G", "C")
    assert coder.transform(calls[["even", "at_floors"]])[0].tolist() == [1, 1]


def test_new_rows_keep_the_training_alleles():
    coder = GenotypeCoder().fit(pd.DataFrame({"rs1": ["AA", "AG"]}))
    assert coder.transform(pd.DataFrame({"rs1": ["GG", "g/g", "AG"]})).ravel().tolist() == [2, 2, 1]
    with pytest.raises(SkepiError, match="'rs1' has the allele 'T', but had only 'A' and 'G'"):
        coder.transform(pd.DataFrame({"rs1": ["AT"]}))
    assert not hasattr(clone(coder), "snps_")


@pytest.mark.parametrize(
    ("cells", "params", "message"),
    [
        (["AG", "UK"], {}, "'UK' at row 1"),
        (["AG", "AGT"], {}, "'AGT' at row 1"),
        ([0, -9], {}, "-9 at row 1"),
        ([0.7, 1], {}, "0.7 at row 0"),
        (["AG", 1], {}, "mixes letters with numbers"),
        ([["A", "G"]], {}, "one call in each cell"),
        ([], {}, "0 sample"),
        (["AG"], {"min_call_rate": 95}, "min_call_rate must be from 0 to 1"),
        (["AG"], {"min_allele_frequency": 0.6}, "from 0 to 0.5"),
    ],
)
def test_bad_input_is_named(cells, params, message):
    with pytest.raises(SkepiError, match=message):
        GenotypeCoder(**params).fit(pd.DataFrame({"rs1": cells}))


def test_with_no_snp_kept_the_table_is_still_there():
    with pytest.warns(DataWarning, match="one allele: 1"):
        coder = GenotypeCoder().fit([["AA"], ["AA"]])
    assert coder.snps_.frequency.tolist() == [0]
    with pytest.raises(SkepiError, match="No SNP is kept"):
        coder.transform([["AA"]])
