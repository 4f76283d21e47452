"""Every Boolean function of up to four indicators, by the fewest leaves that reach it."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.logic.expression import Expression, Leaf, join, patterns

MOST_INDICATORS = 4
_CHUNK = 256


@dataclass(frozen=True)
class Functions:
    """One of each function and its complement: that which is false when every indicator is.

    They are in order of size, then of needing a NOT, then of how many patterns they hold, so the
    first of equals is the simplest. ``tables`` has a column for each pattern.
    """

    tables: Floats
    sizes: Ints
    parts: Ints  # by truth table: the two whose AND it is; minus those, whose OR; or (leaf, 0)
    built: dict[int, Expression] = field(default_factory=dict)

    @cached_property
    def starts(self) -> Ints:
        """Where each size begins, and where the last one ends."""
        return np.searchsorted(self.sizes, np.arange(1, self.sizes[-1] + 2))

    def quadratic(self, matrices: Floats) -> Floats:
        """``table @ matrix @ table``, shaped (matrices, functions).

        A table is two halves, and there are so few of each that all pairs of them are cheap.
        """
        first, second, pairs = self._halves
        forms = np.empty((len(matrices), len(pairs)))
        for matrix, form in zip(matrices, forms, strict=True):
            left, right = first @ matrix, second @ matrix
            grid = 2 * left @ second.T
            grid += np.vecdot(left, first)[:, None]
            grid += np.vecdot(right, second)
            grid.take(pairs, out=form, mode="clip")
        return forms

    def expression(self, table: Bools) -> Expression:
        """A smallest expression for one of the functions, or for its complement."""
        return self._expression(int(table @ (1 << np.arange(len(table)))))

    def _expression(self, code: int) -> Expression:
        if code not in self.built:
            first, second = self.parts[code].tolist()
            self.built[code] = (
                join(first > 0, self._expression(abs(first)), self._expression(abs(second)))
                if second
                else Leaf(first // 2, bool(first % 2))
            )
        return self.built[code]

    @cached_property
    def _halves(self) -> tuple[Floats, Floats, Ints]:
        """The distinct first and second halves, padded with zeros, and each table's pair."""
        n_patterns = self.tables.shape[1]
        early, bits = np.arange(n_patterns) < n_patterns // 2, 1 << np.arange(n_patterns)
        (first, i), (second, j) = (
            np.unique((self.tables @ (bits * half)).astype(int), return_inverse=True)
            for half in (early, ~early)
        )
        first, second = (np.sign(codes[:, None] & bits).astype(float) for codes in (first, second))
        return first, second, i * len(second) + j


@lru_cache(maxsize=8)
def functions(n_indicators: int, max_leaves: int) -> Functions:
    """Build each size from the ANDs of two smaller ones, and from their complements."""
    n_patterns = 2**n_indicators
    always, bits = 2**n_patterns - 1, 1 << np.arange(n_patterns)
    sizes, parts = np.zeros(always + 1, np.intp), np.zeros((always + 1, 2), np.int32)
    sizes[[0, always]] = -1
    for k, code in enumerate((bits @ patterns(n_indicators)).tolist()):
        sizes[[code, always ^ code]] = 1
        parts[[code, always ^ code], 0] = 2 * k, 2 * k + 1
    for size in range(2, max_leaves + 1):
        for smaller in range(1, size // 2 + 1):
            left, right = np.flatnonzero(sizes == smaller), np.flatnonzero(sizes == size - smaller)
            for chunk in np.split(left, range(_CHUNK, len(left), _CHUNK)):
                i, j = np.nonzero((sizes == 0)[chunk[:, None] & right])
                pairs = np.column_stack([chunk[i], right[j]])
                codes, firsts = np.unique(pairs[:, 0] & pairs[:, 1], return_index=True)
                sizes[codes] = sizes[always ^ codes] = size
                parts[always ^ codes] = -(always ^ pairs[firsts])
                parts[codes] = pairs[firsts]

    codes = 2 * np.flatnonzero(sizes[::2] > 0)
    tables, rows = (codes[:, None] & bits) > 0, np.arange(n_patterns)
    needs_not = np.any(
        [tables > tables[:, rows | 1 << k] for k in range(n_indicators)], axis=(0, 2)
    )
    order = np.lexsort((tables.sum(axis=1), needs_not, sizes[codes]))
    return Functions(tables[order].astype(float), sizes[codes[order]], parts)
