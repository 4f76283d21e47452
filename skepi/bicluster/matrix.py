"""The matrix that is clustered: the data less its confounders, scaled, with zero where missing.

It is never built whole unless it is small. Its rows and columns are made from the data as they are
needed, so that genotypes can stay as int8, and on disk.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from skepi._arrays import Bools, Floats, Ints
from skepi.exceptions import SkepiError

_BLOCK = 2**20  # cells at a time
_MOST_DOUBLE = 2**21  # cells, above which single precision serves the search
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

    def batches(self, axis: int, lines: Ints | None = None) -> Iterator[Any]:
        """Of all the rows (axis 0) or columns, as slices; or else of these."""
        size = max(_BLOCK // self.shape[1 - axis], 1)
        for batch in gen_batches(self.shape[axis] if lines is None else len(lines), size):
            yield batch if lines is None else lines[batch]

    def read(self, axis: int, lines: Any, dtype: Any = np.float64) -> tuple[Floats, Bools | None]:
        """Some rows or columns, laid out as in the data, and which cells are missing if any are."""
        if axis == 0:
            raw = self.data[self.rows[lines]]
        else:
            raw = self.data[:, lines] if isinstance(lines, slice) else self.data.take(lines, axis=1)
            raw = raw if len(self.rows) == len(raw) else raw[self.rows]
        values = np.array(raw, dtype=dtype, order="C")
        gaps = np.isnan(values) if raw.dtype.kind == "f" else np.False_
        gaps = gaps if self.missing is None else gaps | (raw == self.missing)
        if not gaps.any():
            return values, None
        values[gaps] = 0
        return values, np.asarray(gaps)


@dataclass(frozen=True)
class Scaling:
    """A cell becomes ``(x - design @ coef) / scales``. The design's first column is constant."""

    coef: Floats
    scales: Floats
    counts: Ints
    total: float
    squares: float

    @classmethod
    def of(cls, cells: Cells, design: Floats, standardize: bool, names: list[str]) -> "Scaling":
        """Each column is regressed on the design, over the rows that have it."""
        width = cells.shape[1]
        coef, scales = np.empty((design.shape[1], width)), np.ones(width)
        counts, total, squares = np.full(width, len(design)), 0.0, 0.0
        for batch in cells.batches(1):
            values, gaps = cells.read(1, batch)
            sizes = np.einsum("ij,ij->j", values, values)
            refuse_infinite(sizes, names[batch])
            coef[:, batch] = _regress(values, gaps, design)
            if not standardize:
                coef[0, batch] = 0
            values -= design @ coef[:, batch]
            if gaps is not None:
                values[gaps] = 0
                counts[batch] -= gaps.sum(axis=0)
            left = np.einsum("ij,ij->j", values, values)
            if standardize:  # a column that is constant, or all explained, stays at zero
                scales[batch] = np.where(
                    left > 1e-20 * sizes, np.sqrt(left / counts[batch].clip(1)), np.inf
                )
            total += (values.sum(axis=0) / scales[batch]).sum()
            squares += (left / scales[batch] ** 2).sum()
        return cls(coef, scales, counts, total, squares)


def refuse_infinite(sums: Floats, names: list[str]) -> None:
    if not np.isfinite(sums).all():
        raise SkepiError(
            f"{names[int(np.isfinite(sums).argmin())]!r} has infinite values. Correct them, or set "
            "them to NaN to leave those cells out."
        )


def _regress(values: Floats, gaps: Bools | None, design: Floats) -> Floats:
    if gaps is None:
        return np.linalg.solve(design.T @ design, design.T @ values)
    width = design.shape[1]
    products = (~gaps).T @ (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    inverses = np.linalg.pinv(products.reshape(-1, width, width), 1e-10, hermitian=True)
    return np.einsum("jrs,sj->rj", inverses, design.T @ values)


@dataclass(frozen=True)
class Matrix:
    """Its lines are its rows (axis 0) or its columns (axis 1). Either kind comes as rows."""

    cells: Cells
    design: Floats
    scaling: Scaling
    gappy: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def lines(self, axis: int, lines: Any, dtype: Any = np.float64) -> Floats:
        """If there are gaps, each line is followed by a 1 for each of its cells that is there."""
        rows, columns = (lines, slice(None)) if axis == 0 else (slice(None), lines)
        # Integers are exact in single precision. A float far from zero must be centred first.
        values, gaps = self.cells.read(
            axis, lines, dtype if self.cells.data.itemsize <= 2 else np.float64
        )
        coef, scales = self.scaling.coef[:, columns], self.scaling.scales[columns]
        values -= (
            coef
            if len(coef) == 1
            else self.design[rows].astype(values.dtype) @ coef.astype(values.dtype)
        )
        values /= scales.astype(values.dtype)
        present = np.ones(values.shape, bool) if gaps is None else ~gaps
        if gaps is not None:
            values *= present
        parts = [values, present][: 1 + self.gappy]
        return np.ascontiguousarray(
            np.concatenate([p.T if axis else p for p in parts], axis=1, dtype=dtype)
        )

    def combine(self, axis: int, weights: Any, exact: bool = False) -> Floats:
        """``weights @ lines``. Of sparse weights, only the lines that have any are made."""
        dtype = np.float64 if exact else self._dtype
        weights, used = weights.astype(dtype), None
        if self._kept is not None and dtype == self._dtype:
            return np.asarray(weights @ self._kept[axis])
        if not isinstance(weights, np.ndarray):
            weights = weights.tocsc()
            used = np.flatnonzero(np.diff(weights.indptr))
        total = np.zeros((weights.shape[0], self.shape[1 - axis] * (1 + self.gappy)))
        for lines in self.cells.batches(axis, used):
            total += weights[:, lines] @ self.lines(axis, lines, dtype)
        return total

    @property
    def _dtype(self) -> Any:
        return np.float64 if np.prod(self.shape) <= _MOST_DOUBLE else np.float32

    @cached_property
    def _kept(self) -> list[Floats] | None:
        if np.prod(self.shape) * (1 + self.gappy) > _MOST_KEPT:
            return None
        return [
            np.concatenate(
                [self.lines(axis, batch, self._dtype) for batch in self.cells.batches(axis)]
            )
            for axis in (0, 1)
        ]
