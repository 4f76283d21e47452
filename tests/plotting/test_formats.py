"""Effects as they are written."""

import re

import numpy as np
import pytest

from skepi import SkepiError
from skepi.plotting.formats import spell_effect


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((2.3456, 1.2, 3.4912), "2.35 (1.20 to 3.49)"),
        ((2.3456e-6, 1.2e-6, 3.4912e-6), "2.35e-06 (1.2e-06 to 3.49e-06)"),
        ((2345678, 1200000, 3491356), "2,350,000 (1,200,000 to 3,490,000)"),
        ((1000.1234, 1000.1, 1000.1468), "1,000.1234 (1,000.1000 to 1,000.1468)"),
        ((1, -0.0004, 2.0004), "1.00 (-0.0004 to 2.00)"),
        ((-1.2345, -np.inf, -0.5), "-1.23 (-infinity to -0.50)"),
        ((12.345, np.nan, np.nan), "12.3 (no interval)"),
        ((0, 0, 0), "0 (0 to 0)"),
        ((np.nan, 0, 1), "not estimable"),
    ],
)
def test_differences(numbers, text):
    assert spell_effect("difference", *numbers) == text


def test_a_difference_of_any_size_reads_back_with_its_sign():
    rng = np.random.default_rng(0)
    for scale in 10 ** rng.uniform(-9, 12, 500):
        numbers = scale * (rng.normal(0, 3) + np.array([0, -1, 1]))
        text = spell_effect("difference", *numbers).replace(",", "")
        read = np.array(re.fullmatch(r"(\S+) \((\S+) to (\S+)\)", text).groups(), dtype=float)
        assert np.abs(read - numbers).max() <= 0.01 * scale
        assert list(np.sign(read)) == list(np.sign(numbers))


@pytest.mark.parametrize("measure", ["rate_ratio", "odds_ratio"])
def test_ratios(measure):
    assert spell_effect(measure, 1.5, 0.00123, 1829.3) == "1.500 (0.00123 to 1.83e+03)"


def test_an_unknown_measure_is_refused():
    with pytest.raises(SkepiError, match="measure must be one of"):
        spell_effect("coef", 1, 0, 2)
