"""How effects, cuts and labels are written, in figures and in text."""

import re
from decimal import ROUND_CEILING, Context
from math import floor, isfinite, log10
from textwrap import fill

import numpy as np

from skepi._parameters import check_choice

NO_EFFECT = {"odds_ratio": 1, "rate_ratio": 1, "difference": 0}
"""Each measure of effect, by the name of its column, and its value where nothing differs."""


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def wrap(text: str, width: int) -> str:
    """Break lines, but never beside a comparison, nor before the unit of what is compared."""
    bound = re.sub(r" (<=?|>=?|≤) ", "\xa0\\1\xa0", text).replace("\xa0<=\xa0", "\xa0≤\xa0")
    bound = re.sub(r" (\(\S+\)\xa0)", "\xa0\\1", bound)
    bound = re.sub(r"(?<=\d) (°|K\b|days ago)", "\xa0\\1", bound)
    return fill(bound, width, break_on_hyphens=False, break_long_words=False).replace("\xa0", " ")


def spell_cut(cut: float) -> str:
    """Six digits, rounded up so that days which equal the cut do not seem to be above it."""
    return f"{float(Context(prec=6, rounding=ROUND_CEILING).create_decimal(str(cut))):g}"


def spell_effect(measure: str, estimate: float, lower: float, upper: float) -> str:
    """A ``"rate_ratio"``, ``"odds_ratio"`` or ``"difference"`` with its interval.

    A difference has the outcome's units, so the width of its interval sets its last digit.

    >>> spell_effect("rate_ratio", 1.0461, 1.0123, 1.0809)
    '1.046 (1.012 to 1.081)'
    >>> spell_effect("difference", -152.34, -171.06, -133.62)
    '-152.3 (-171.1 to -133.6)'
    """
    check_choice("measure", measure, NO_EFFECT)
    if np.isnan(estimate):
        return "not estimable"
    values = [float(estimate), float(lower), float(upper)]
    if measure == "difference":
        decimals = _decimals(*values)
        middle, low, high = (spell_difference(value, decimals) for value in values)
    else:
        middle, low, high = map(spell_ratio, values)
    return f"{middle} ({'no interval' if np.isnan(values).any() else f'{low} to {high}'})"


def spell_ratio(ratio: float) -> str:
    if np.isinf(ratio):
        return "infinity"
    return f"{ratio:.3f}" if 0.01 <= ratio < 100 else f"{ratio:.3g}"


def spell_difference(value: float, decimals: int) -> str:
    """Rounded, but never to zero: a limit's side of zero is what the reader looks for."""
    if not isfinite(value):
        return str(value).replace("inf", "infinity")
    if value == 0:
        return "0"
    digits = floor(log10(abs(value))) + 1 + decimals
    if decimals > 6 or abs(value) >= 1e9:
        return f"{value:.{min(max(digits, 1), 9)}g}"
    if digits < 1:
        return f"{float(f'{value:.1g}'):,.9g}"
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def _decimals(estimate: float, lower: float, upper: float) -> int:
    """Enough for three digits of the interval's width, judged by its nearer limit."""
    size = abs(estimate) if isfinite(estimate) else 0
    widths = [2 * abs(limit - estimate) for limit in (lower, upper)]
    width = min((w for w in widths if isfinite(w) and w > 1e-9 * size), default=size)
    return 2 - floor(log10(width or 1))
