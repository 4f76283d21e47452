"""The matrix that is clustered: the data less its confounders, scaled, with zero where missing.

It is never built whole unless it is small. Its rows and columns are made from the data as they are
needed, so that genotypes can stay as int8, and on disk.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skepi._arrays import Bools, Floats, Ints
from skepi.exceptions import SkepiError

_BLOCK = 2**18  # cells at a time
_MOST_DOUBLE = 2**16  # cells, above which single precision serves the search
_MOST_KEPT = 2**24


@dataclass(frozen=True)
class Cells:
    """Some ``rows`` of the data. A cell is missing if it is NaN or equals ``missing``."""

    data: Any
    rows: Ints
    missing: float | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.data.shape[1]

    def batches(self, axis: int) -> Iterator[slice]:
        """Of the rows (axis 0) or the columns."""
        yield from gen_batches(self.shape[axis], max(_BLOCK // self.shape[1 - axis], 1))

    def read(self, axis: int, batch: slice) -> tuple[Floats, Bools | None]:
        """Some rows or columns, laid out as in the data, and which cells are missing if any are."""
        rows, columns = (slice(None), batch) if axis else (batch, slice(None))
        whole = len(self.rows) == len(self.data)
        raw = self.data[rows if whole else self.rows[rows], columns]
        values = np.array(raw, dtype=float, order="C")
        gaps = np.isnan(values) if raw.dtype.kind == "f" else np.False_
        gaps = gaps if self.missing is None else gaps | (raw == self.missing)
        if not gaps.any():
            return values, None
        values[gaps] = 0
        return values, np.asarray(gaps)

    def by_row(self) -> Ints:
        """How many cells each row has."""
        counts = np.full(len(self.rows), self.shape[1])
        if self.missing is not None or self.data.dtype.kind == "f":
            for rows in self.batches(0):
                if (gaps := self.read(0, rows)[1]) is not None:
                    counts[rows] -= gaps.sum(axis=1)
        return counts


@dataclass(frozen=True)
class Scaling:
    """A cell becomes ``(x - design @ coef) / scales``. The design's first column is constant.

    The cells then have a mean of 0. Unstandardised, they have lost their grand mean, ``level``,
    which would otherwise swamp the sums of squares in rounding.
    """

    coef: Floats
    scales: Floats
    counts: Ints
    level: float
    squares: float

    @classmethod
    def of(cls, cells: Cells, design: Floats, standardize: bool, names: list[str]) -> "Scaling":
        """Each column is regressed on the design, over the rows that have it."""
        width = cells.shape[1]
        coef, counts = np.empty((design.shape[1], width)), np.full(width, len(design))
        sizes, left = np.empty(width), np.empty(width)
        for batch in cells.batches(1):
            values, gaps = cells.read(1, batch)
            sizes[batch] = np.einsum("ij,ij->j", values, values)
            refuse_infinite(sizes[batch], names[batch])
            coef[:, batch] = _regress(values, gaps, design)
            values -= _fitted(design, coef[:, batch])
            if gaps is not None:
                values[gaps] = 0
                counts[batch] -= gaps.sum(axis=0)
            left[batch] = np.einsum("ij,ij->j", values, values)
        if standardize:  # a column that is constant, or all explained, stays at zero
            varies = left > 1e-20 * sizes
            scales = np.where(varies, np.sqrt(left / counts.clip(1)), np.inf)
            return cls(coef, scales, counts, 0.0, float(counts[varies].sum()))
        level = float(np.average(coef[0], weights=counts))
        squares = left.sum() + counts @ (coef[0] - level) ** 2
        coef[0] = level
        return cls(coef, np.ones(width), counts, level, float(squares))


def refuse_infinite(sums: Floats, names: list[str]) -> None:
    if not np.isfinite(sums).all():
        raise SkepiError(
            f"{names[int(np.isfinite(sums).argmin())]!r} has infinite values. Correct them, or set "
            "them to NaN to leave those cells out."
        )


def _fitted(design: Floats, coef: Floats) -> Floats:
    return coef if len(coef) == 1 else design @ coef


def _regress(values: Floats, gaps: Bools | None, design: Floats) -> Floats:
    """A slope that a column's own rows cannot show is 0, and so takes none of its mean."""
    if gaps is None:
        return np.linalg.solve(design.T @ design, design.T @ values)
    width, sums = design.shape[1], values.T @ design
    products = (~gaps).T @ (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    products = products.reshape(-1, width, width)
    counts = products[:, 0, :1].clip(1)
    centres, means = products[:, 0, 1:] / counts, sums[:, :1] / counts
    spreads, axes = np.linalg.eigh(products[:, 1:, 1:] - products[:, 1:, :1] * centres[:, None])
    spreads[spreads < 1e-10 * len(design)] = np.inf  # the design has a variance of 1
    along = np.einsum("jrs,jr->js", axes, sums[:, 1:] - sums[:, :1] * centres) / spreads
    slopes = np.einsum("jrs,js->jr", axes, along)
    return np.column_stack([means[:, 0] - (centres * slopes).sum(axis=1), slopes]).T


@dataclass(frozen=True)
class Matrix:
    """Its lines are its rows (axis 0) or its columns (axis 1).

    If it is ``gappy``, each line is followed by a 1 for each of its cells that is there.
    """

    cells: Cells
    design: Floats
    scaling: Scaling
    gappy: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    @cached_property
    def dtype(self) -> Any:
        return np.float64 if np.prod(self.shape) <= _MOST_DOUBLE else np.float32

    def row_sums(self, members: Any, names: list[str]) -> tuple[Floats, Floats]:
        """Each row's sum and count of cells in sets of columns, dense or sparse: (sets, rows)."""
        weights = members.astype(float)
        sums = np.empty((members.shape[0], self.shape[0]))
        counts = np.repeat(weights.sum(axis=1)[:, None], self.shape[0], axis=1)
        for rows in self.cells.batches(0):
            with np.errstate(invalid="ignore"):
                values, gaps = self._rows(rows)
                sums[:, rows] = weights @ values.T
            if not np.isfinite(sums[:, rows]).all():
                refuse_infinite(np.abs(values).sum(axis=0), names)
            if gaps is not None:
                counts[:, rows] -= weights @ gaps.T
        return sums, counts

    def combine(self, axis: int, weights: Any) -> Floats:
        """``weights @ lines``, where the weights are dense or CSC."""
        if self._kept is not None:
            return np.asarray(weights.astype(self.dtype, copy=False) @ self._kept[axis])
        from skepi.bicluster.stream import add_lines

        (n_rows, n_columns), data, code = self.shape, self.cells.data, self.cells.missing
        weights = sparse.csc_array(weights, dtype=float)
        sides = [
            (self.cells.rows, self.design.T.copy(), np.ones(n_rows)),
            (np.arange(n_columns), self.scaling.coef, 1 / self.scaling.scales),
        ]
        total = np.zeros((weights.shape[0], 1 + self.gappy, self.shape[1 - axis]))
        add_lines(
            data.T if axis else data,
            np.nan if code is None else float(np.result_type(data, 0.0).type(code)),
            sides[axis],
            sides[1 - axis],
            (weights.indptr.astype(np.intp), weights.indices.astype(np.intp), weights.data),
            total,
        )
        return total.reshape(len(total), -1)

    def _rows(self, rows: slice) -> tuple[Floats, Bools | None]:
        values, gaps = self.cells.read(0, rows)
        values -= _fitted(self.design[rows], self.scaling.coef)
        values *= 1 / self.scaling.scales
        if gaps is not None:
            values[gaps] = 0
        return values, gaps

    @cached_property
    def _kept(self) -> list[Floats] | None:
        n_rows, n_columns = self.shape
        if n_rows * n_columns * (1 + self.gappy) > _MOST_KEPT:
            return None
        by_row = np.empty((n_rows, 1 + self.gappy, n_columns), self.dtype)
        by_column = np.empty(by_row.shape[::-1], self.dtype)
        for rows in self.cells.batches(0):
            by_row[rows, 0], gaps = self._rows(rows)
            by_row[rows, 1:] = 1 if gaps is None else ~gaps[:, None]
            by_column[:, :, rows] = by_row[rows].T
        return [by_row.reshape(n_rows, -1), by_column.reshape(n_columns, -1)]
