"""The error and the warnings that skepi raises."""

import sys
import warnings
from collections.abc import Iterable
from itertools import islice

import sklearn.exceptions

MEMORY_LIMIT = 4 * 2**30
"""The largest working matrix, in bytes, that skepi will build."""


class SkepiError(ValueError):
    """Input that skepi cannot use. The message names the cause and the remedy."""


class TooFewDaysError(SkepiError):
    """The rows are too few, or too much alike, for the model."""


class SkepiWarning(UserWarning):
    """Base class of skepi's warnings."""


class DataWarning(SkepiWarning):
    """The data support less than was asked of them, such as when many rows are lost."""


class ExtrapolationWarning(SkepiWarning):
    """A prediction lies far outside the range that the model was fitted on."""


class ConvergenceWarning(SkepiWarning, sklearn.exceptions.ConvergenceWarning):
    """A fit did not converge, or one of its estimates runs to infinity."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the caller's own line, however deep inside skepi the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "skepi":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items for a message."""
    items = list(items)
    text = ", ".join(repr(str(item)) for item in islice(items, most))
    return text if len(items) <= most else f"{text} and {len(items) - most} more"


def check_memory(n_rows: int, n_columns: int, what: str, remedy: str, copies: int = 1) -> None:
    """Refuse ``copies`` of a float matrix over ``MEMORY_LIMIT`` before they are built."""
    size = 8 * n_rows * n_columns * copies
    if size > MEMORY_LIMIT:
        each = "a" if copies == 1 else f"{copies} working copies of a"
        raise SkepiError(
            f"{what} would need {each} {n_rows:,} x {n_columns:,} matrix ({size / 2**30:.1f} GiB), "
            f"over the limit of {MEMORY_LIMIT / 2**30:.3g} GiB. {remedy}"
        )
