"""Sums of the lines of a large matrix, straight from its data. Importing this loads numba."""

from typing import Any

import numpy as np

from skepi._arrays import Floats, Ints
from skepi._compiled import compiled


@compiled
def add_lines(
    data: Any,
    missing: float,
    lines: tuple[Ints, Floats, Floats],
    cells: tuple[Ints, Floats, Floats],
    weights: tuple[Ints, Ints, Floats],
    total: Floats,
) -> None:
    """Add ``weights @ lines``, with the weights in CSC form, to ``total[:, 0]``.

    Lines and cells each bring their places in the data, their factors of the fitted values and
    their multipliers. ``total[:, 1]``, if it is there, gains the same sums of the cells present.
    """
    line_places, line_factors, line_multipliers = lines
    cell_places, cell_factors, cell_multipliers = cells
    firsts, targets, amounts = weights
    # Across the grain of the data, a strip must be narrow enough to stay in the cache.
    width = 512 if data.strides[1] < data.strides[0] else 64
    for first in range(0, len(cell_places), width):
        strip = slice(first, first + width)
        places, multipliers = cell_places[strip], cell_multipliers[strip]
        factors, size = cell_factors[:, strip].copy(), len(places)
        line, sums = np.empty((2, size)), np.zeros((len(total), total.shape[1], size))
        for j in range(len(line_places)):
            if firsts[j] == firsts[j + 1]:
                continue
            source, multiplier = data[line_places[j]], line_multipliers[j]
            for i in range(size):
                line[0, i] = source[np.uintp(places[i])]
            for i in range(size):
                line[1, i] = (line[0, i] == line[0, i]) & (line[0, i] != missing)
            for r in range(len(factors)):
                factor = line_factors[r, j]
                for i in range(size):
                    line[0, i] -= factor * factors[r, i]
            for i in range(size):
                value = line[0, i] * multiplier * multipliers[i]
                line[0, i] = value if line[1, i] else 0.0
            for entry in range(firsts[j], firsts[j + 1]):
                target, amount = targets[entry], amounts[entry]
                for part in range(total.shape[1]):
                    for i in range(size):
                        sums[target, part, i] += amount * line[part, i]
        for target in range(len(total)):
            for part in range(total.shape[1]):
                for i in range(size):
                    total[target, part, first + i] += sums[target, part, i]
