from itertools import pairwise, product

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skepi import SkepiError
from skepi.multinomial import labels_from_flags, labels_from_matrix

CLASSES = ["none", "a", "b", "c", "d"]


def completions(row):
    return product(*[(0, 1) if np.isnan(cell) else (cell,) for cell in row])


def joined(positions):
    return "|".join(CLASSES[k] for k in sorted({*positions}))


def test_a_matrix_row_allows_the_classes_of_its_completions():
    for row in product([0, 1, np.nan], repeat=4):
        possible = [filled.index(1) for filled in completions(row) if sum(filled) == 1]
        if possible:
            assert labels_from_matrix([row], CLASSES[:4]).tolist() == [joined(possible)]
        else:
            with pytest.raises(SkepiError, match=r"Row 1 .* (allows no class|has more than one 1)"):
                labels_from_matrix([[1, 0, 0, 0], row], CLASSES[:4])


@pytest.mark.parametrize("apart", ["", "d", "b", "a", "bd", "abcd"])
@pytest.mark.parametrize("recorded", ["", "c"])
def test_flags_allow_the_classes_of_their_consistent_completions(apart, recorded):
    flags = pd.DataFrame(product([0, 1, np.nan], repeat=4), columns=CLASSES[1:])
    labels = labels_from_flags(flags, CLASSES, not_nested=[*apart], unknown_means_no=[*recorded])
    chain = [k for k, name in enumerate(flags) if name not in apart]
    rows = flags.fillna(dict.fromkeys(recorded, 0)).to_numpy()
    for row, label in zip(rows.copy(), labels, strict=True):
        for milder, worse in [*pairwise(chain)][::-1]:  # a yes overrules a milder no
            row[milder] = 1 if row[worse] == 1 else row[milder]
        possible = [
            max(k for k, yes in enumerate([1, *filled]) if yes)
            for filled in completions(row)
            if all(filled[milder] >= filled[worse] for milder, worse in pairwise(chain))
        ]
        assert label == joined(possible), row


@pytest.mark.parametrize(
    "flags",
    [
        pd.DataFrame({"a": ["Yes", " no", "Unknown", None]}),
        pd.DataFrame({"a": pd.array([True, False, None, None], "boolean")}),
        pl.DataFrame({"a": [True, False, None, None]}),
        np.array([[1], [0], [np.nan], [np.nan]]),
    ],
)
def test_spellings_of_an_answer(flags):
    assert labels_from_flags(flags, [0, 1]).tolist() == ["1", "0", "0|1", "0|1"]


def test_a_frame_names_its_own_classes():
    assert labels_from_matrix(pd.DataFrame({"b": [np.nan], "a": [np.nan]})).tolist() == ["b|a"]


def test_bad_flags_are_refused():
    with pytest.raises(SkepiError, match=r"'a' must hold yes, no or unknown .* not '9'"):
        labels_from_flags(pd.DataFrame({"a": [1, 9]}), [0, 1])
    with pytest.raises(SkepiError, match="1 flags need 2 classes"):
        labels_from_flags([[1]], CLASSES)
    with pytest.raises(SkepiError, match="5 classes but 2 columns"):
        labels_from_matrix([[1, 0]], CLASSES)
