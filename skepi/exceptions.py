"""The error and the warnings that skepi raises."""

import functools
import sys
import warnings
from collections.abc import Callable, Iterable
from itertools import islice
from typing import ParamSpec, TypeVar

import sklearn.exceptions

_P = ParamSpec("_P")
_R = TypeVar("_R")

_FAILED_SCORE = r"(?s)Scoring failed.*skepi\.exceptions\.\w+Error"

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


def stops_searches(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make a ``SkepiError`` from a prediction or scoring method end a model search.

    scikit-learn turns a failing scorer into a warning and a NaN, then names the first candidate as
    best. Its warning quotes the traceback, so a filter can single out ours and raise it.
    """

    @functools.wraps(method)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return method(*args, **kwargs)
        except SkepiError:
            warnings.filterwarnings("error", _FAILED_SCORE, UserWarning)
            raise

    return wrapper
