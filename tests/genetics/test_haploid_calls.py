import pandas as pd
import polars as pl
import pytest

from skepi import SkepiError
from skepi.genetics import GenotypeCoder, SusceptibilityAnalysis, hardy_weinberg
from skepi.simulate import make_susceptibility

PAIRS = ["0/0", "0/1", "1/1", "0/0"]
MIXED = [
    ["0/0", "0/1", "0", "1"],
    ["0|0", "1|0", "1|1", "0"],
    ["0/0", "0/1", 0, 1.0],
    [b"0/0", b"0/1", b"0", b"1"],
    ["0/0", "0/1", "1", "2"],
    ["AA", "AG", "A", "G"],
    ["a/a", "a/g", "g/g", " g"],
    ["AT/AT", "A/AT", "A/A", "ATT"],
    ["AT/AT", "A/AT", "A/A", "AT"],
]


@pytest.mark.parametrize("calls", MIXED, ids=str)
def test_they_are_refused_in_every_spelling(calls):
    with pytest.raises(SkepiError, match=r"'x' .*haploid"):
        GenotypeCoder().fit(pd.DataFrame({"x": calls}))
    with pytest.raises(SkepiError, match="GenotypeCoder"):
        hardy_weinberg(pd.DataFrame({"x": calls}))
    data = make_susceptibility(n_snps=4, random_state=0)
    frame = data.frame.assign(x=calls * 96)
    with pytest.raises(SkepiError, match=r"'x' .*haploid"):
        SusceptibilityAnalysis("bap", snps=[*data.snps, "x"]).fit(frame, frame.severity)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_haploid_column_or_haploid_new_rows_are_refused(frame):
    with pytest.raises(SkepiError, match=r"'y' .*haploid"):
        GenotypeCoder().fit(frame({"x": PAIRS, "y": [0, 1, 1, 0]}))
    with pytest.raises(SkepiError, match=r"'x' .*haploid"):
        GenotypeCoder().fit(frame({"x": PAIRS})).transform(frame({"x": ["0", "1"]}))


def test_counts_beside_pairs_and_a_lone_dot_are_still_read():
    calls = pd.DataFrame({"x": [*PAIRS, "."], "y": [0, 1, 2, 0, 0], "z": [0, 1, 0, 0, 0]})
    coder = GenotypeCoder(min_call_rate=0.5).fit(calls)
    assert coder.snps_.frequency.tolist() == [3 / 8, 0.3, 0.1]
    assert coder.transform(calls.assign(x=calls.y))[:, 0].tolist() == calls.y.tolist()
