"""Checks on the simulators' arguments."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from skepi._arrays import Dates
from skepi.exceptions import SkepiError
from skepi.preprocessing.dates import as_dates


def check_count(value: Any, name: str, least: int = 1, most: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise SkepiError(f"{name} must be a whole number {span}, not {value!r}.")


def check_number(value: Any, name: str, low: float, high: float, *, closed: bool = False) -> None:
    """Require ``low < value < high``; if ``closed``, ``low`` itself is allowed."""
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and (low < value < high or (closed and value == low))):
        floor = f"of at least {low:g}" if closed else f"above {low:g}"
        raise SkepiError(f"{name} must be a number {floor} and below {high:g}, not {value!r}.")


def generator(random_state: Any) -> np.random.Generator:
    seed = random_state
    if isinstance(seed, np.random.RandomState):  # default_rng takes these only from NumPy 2.2
        seed = seed.randint(2**32, size=4, dtype=np.uint32)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise SkepiError(
            "random_state must be None, a non-negative int, a RandomState or a Generator, "
            f"not {random_state!r}."
        ) from None


def consecutive_days(start: Any, n_days: int) -> Dates:
    check_count(n_days, "n_days")
    first = as_dates(np.array([str(start)], dtype=object), "start")[0]
    if np.isnat(first):
        raise SkepiError(f"start must be a date such as '2000-01-01', not {start!r}.")
    return first + np.arange(n_days)
