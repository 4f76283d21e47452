"""A column of the user's data, and the role that decides how it is read."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from skepi.data.codes import refuse_date_code
from skepi.data.columns import as_covariate, as_labels, as_numbers
from skepi.data.dates import as_dates
from skepi.data.lagged import History
from skepi.data.seasons import Months
from skepi.data.table import Table
from skepi.exceptions import SkepiError

Role = Literal["number", "label", "date", "covariate", "argument", "coded"]

DATE_TEXT = re.compile(r"\d+[-/.]\d+[-/.]\d+.*")


class Variable(NamedTuple):
    """A column, and how a model uses it. A date with ``months`` admits only rows in them,
    and a number with a ``history`` comes with its earlier days."""

    name: str
    role: Role
    source: str = "X"
    optional: bool = False
    months: Months | None = None
    history: History | None = None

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


OUTCOME = Variable("y", "number", "y")
