"""The columns of a design, of which those for one level of a factor skip the other rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skepi._arrays import MANY_COLUMNS, Floats, Ints, Matrix
from skepi.exceptions import check_memory

_FILLED = 0.25  # the share of a matrix's cells in use, above which it is stored whole


@dataclass(frozen=True)
class Column:
    """The values on some ``rows``, and zero on the rest; without them, on every row."""

    values: Floats
    rows: Ints | None = None

    @classmethod
    def of_level(cls, codes: Ints, level: int) -> "Column":
        rows = np.flatnonzero(codes == level)
        return cls(np.ones(len(rows)), rows)

    def nonzero(self) -> tuple[Floats, Ints]:
        """The values that are not zero, and their rows."""
        kept = np.flatnonzero(self.values != 0)
        return self.values[kept], kept if self.rows is None else self.rows[kept]

    def __mul__(self, other: "Column") -> "Column":
        if other.rows is None:
            values = other.values if self.rows is None else other.values[self.rows]
            return Column(self.values * values, self.rows)
        if self.rows is None:
            return other * self
        rows, i, j = np.intersect1d(self.rows, other.rows, assume_unique=True, return_indices=True)
        return Column(self.values[i] * other.values[j], rows)


def check_width(n_rows: int, width: int) -> None:
    """Refuse confounders that no fit would have room for, before their columns are built."""
    remedy = (
        "Move a factor with many levels, such as the city, from the formula to strata=, where it "
        "needs no columns: strata='city:year(date):month(date):weekday(date)' also takes the "
        "place of a spline of time for each city. Or use fewer terms, or fit each city apart."
    )
    check_memory(max(n_rows, width), width, "The confounders", remedy, copies=4)


def as_matrix(columns: Sequence[Column], n_rows: int) -> Matrix:
    """Sparse if it is wide and mostly zero, as with a spline for each year."""
    shape = n_rows, len(columns)
    if len(columns) >= MANY_COLUMNS:
        used = [column.nonzero() for column in columns]
        ends = np.cumsum([0, *(len(rows) for _, rows in used)])
        if ends[-1] < _FILLED * n_rows * len(columns):
            return sparse.csc_array((*map(np.concatenate, zip(*used, strict=True)), ends), shape)
    matrix = np.zeros(shape)
    for j, column in enumerate(columns):
        matrix[slice(None) if column.rows is None else column.rows, j] = column.values
    return matrix
