"""One factor of a formula: the columns it reads, and how to evaluate it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType
from typing import Any, Literal, NamedTuple

import numpy as np

from skepi.adjustment.seasons import Months
from skepi.adjustment.terms import FUNCTIONS
from skepi.exceptions import SkepiError
from skepi.preprocessing.codes import refuse_date_code
from skepi.preprocessing.columns import as_covariate, as_labels, as_numbers
from skepi.preprocessing.dates import as_dates
from skepi.preprocessing.table import Table

Role = Literal["number", "label", "date", "covariate", "argument", "coded"]

DATE_TEXT = re.compile(r"\d+[-/.]\d+[-/.]\d+.*")


class Variable(NamedTuple):
    """A column, and how a formula uses it. A date with ``months`` admits only rows in them."""

    name: str
    role: Role
    source: str = "X"
    optional: bool = False
    months: Months | None = None

    @property
    def label(self) -> str:
        """What messages call it. X and a fit param may both have an ``x0``."""
        unnamed = self.source != "X" and re.fullmatch(r"x\d+", self.name)
        return f"{self.source} {self.name}" if unnamed else self.name

    def read(self, table: Table) -> Any:
        values = _READERS[self.role](table.column(self.name), self.label)
        if values.dtype.kind == "M":
            refuse_date_code(values, self.label)
        return values


def _as_argument(values: Any, name: str) -> Any:
    """Numbers if they can be; else dates; else labels, as in ``ns(x, 3)`` or ``city.isin(...)``."""
    if values.dtype.kind in "fiub":
        return as_numbers(values, name)
    for read in (as_numbers, as_dates):
        try:
            return read(values, name)
        except SkepiError:
            continue
    if any(DATE_TEXT.fullmatch(str(value)) for value in values[:20]):
        return as_dates(values, name)  # raises, saying what is wrong with these dates
    return as_covariate(values, name)


_READERS: dict[Role, Callable[[Any, str], Any]] = {
    "number": as_numbers,
    "label": as_labels,
    "date": as_dates,
    "covariate": as_covariate,
    "argument": _as_argument,
    "coded": partial(as_numbers, check_codes=False),  # the formula itself names the code
}


@dataclass(frozen=True)
class Expression:
    """A column, or Python code on the aliases ``_0``, ``_1``... of its variables.

    ``axes`` are what a plot of its effect varies: its columns, or the date terms on them.
    """

    text: str
    variables: tuple[Variable, ...]
    code: str | None = None
    axes: tuple["Expression", ...] = ()

    @classmethod
    def column(cls, name: str, role: Role, source: str = "X") -> "Expression":
        return cls(name, (Variable(name, role, source),))

    def evaluate(self, readings: Mapping[Variable, Any], state: dict[str, Any]) -> Any:
        """``state`` holds what stateful functions learn, such as knots; an empty one is filled."""
        if self.code is None:
            return readings[self.variables[0]]
        aliases = {f"_{i}": readings[v] for i, v in enumerate(self.variables)}
        scope = FUNCTIONS | aliases
        scope |= {"_name": self.text, "_state": lambda key: state.setdefault(key, {})}
        try:
            with np.errstate(all="ignore"):  # the caller names any term that is not finite
                return eval(_compiled(self.code), scope)
        except SkepiError:
            raise
        except Exception as error:
            raise SkepiError(f"Cannot evaluate {self.text!r}: {error}") from error


@lru_cache(maxsize=256)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")
