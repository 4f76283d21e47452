"""The Jonckheere-Terpstra test of a trend over ordered groups."""

from collections.abc import Iterator, Sequence
from math import comb, prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from skepi._arrays import Floats, Ints
from skepi._parameters import check_choice
from skepi.data.inputs import tables_of
from skepi.data.table import Table
from skepi.exceptions import SkepiError, listed
from skepi.genetics.levels import Levels, has_order, in_order

# The most rows, and the most states (the product of the groups' sizes, each plus one).
_EXACT_LIMITS = {"auto": (30, 2_000), "exact": (100, 20_000), "normal": (0, 0)}


def jonckheere_terpstra(
    values: Any,
    groups: Any,
    *,
    order: Sequence[Any] | None = None,
    alternative: str = "two-sided",
    method: str = "auto",
) -> pd.Series:
    """Test whether values rise or fall over ordered groups, assuming no distribution.

    Parameters
    ----------
    values : numbers of shape (n_rows,)
    groups : labels of shape (n_rows,)
        Numbers or an ordered categorical, or any labels with ``order``. Rows that lack a value or
        a group are left out.
    order : list, optional
        The groups, from the lowest.
    alternative : {"two-sided", "increasing", "decreasing"}
        Two-sided counts statistics at least as far from their mean, on either side.
    method : {"auto", "exact", "normal"}
        Both allow for ties. "auto" is exact for up to 30 rows in a few groups.

    Returns
    -------
    Series
        ``statistic``, the pairs of rows in which the higher group has the higher value, a tie
        counting half; its ``expected`` value with no trend; ``z``; ``p_value``; the ``method``
        used; and the rows used, ``n``.

    Examples
    --------
    >>> test = jonckheere_terpstra([1, 2, 3, 4, 5, 6], [0, 0, 1, 1, 2, 2], alternative="increasing")
    >>> test.statistic, round(1 / test.p_value), test.method
    (12.0, 90, 'exact')
    """
    check_choice("alternative", alternative, ("two-sided", "increasing", "decreasing"))
    most_rows, most_states = _EXACT_LIMITS[check_choice("method", method, _EXACT_LIMITS)]
    numbers, ranks = _read(values, groups, order)
    _, numbers, ties = np.unique(numbers, return_inverse=True, return_counts=True)
    _, ranks, sizes = np.unique(ranks, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise SkepiError(f"A trend needs two groups with values, but there are {len(sizes)}.")
    exact = len(ranks) <= most_rows and prod((sizes + 1).tolist()) <= most_states
    if method == "exact" and not exact:
        raise SkepiError(
            f"{len(ranks)} rows in {len(sizes)} groups are too many for the exact test. "
            "Use method='normal'."
        )
    statistic = concordant_pairs(numbers, ranks)
    expected, variance = null_moments(sizes, ties)
    z = (statistic - expected) / np.sqrt(variance) if len(ties) > 1 else np.nan
    turn: Any = {"two-sided": np.abs, "increasing": np.positive, "decreasing": np.negative}[
        alternative
    ]
    if exact:
        chances = null_distribution(sizes, ties)
        excess = np.arange(len(chances)) / 2 - expected
        p_value = min(chances[turn(excess) >= turn(statistic - expected)].sum(), 1)
    else:
        p_value = ndtr(-turn(z)) * (1 + (alternative == "two-sided")) if len(ties) > 1 else 1
    figures = {"statistic": statistic, "expected": expected, "z": z, "p_value": p_value}
    used = {"method": "exact" if exact else "normal", "n": len(ranks)}
    return pd.Series({name: float(x) for name, x in figures.items()} | used, dtype=object)


def concordant_pairs(values: Ints, groups: Ints) -> float:
    """Both are ranks from 0. Groups are joined in pairs, so many of them cost little more."""
    total, span = 0, int(values.max()) + 1
    while groups.any():
        keys, upper = groups // 2 * span + values, groups % 2 == 1
        lower, probes = np.sort(keys[~upper]), keys[upper]
        total += int(lower.searchsorted(probes).sum() + lower.searchsorted(probes, "right").sum())
        total -= 2 * int(lower.searchsorted(probes - values[upper]).sum())
        groups = groups // 2
    return total / 2


def null_moments(sizes: Ints, ties: Ints) -> tuple[float, float]:
    """The mean and variance over all permutations, given the sizes of the groups and the ties."""
    n, n_pairs, n_triples = int(sizes.sum()), *(_falling(sizes.sum(), k) for k in (2, 3))
    apart = [n_pairs - _falling(counts, 2) for counts in (sizes, ties)]
    mixed = [n_triples - _falling(counts, 3) for counts in (sizes, ties)]
    variance = apart[0] * apart[1] / (8 * n_pairs)
    return apart[0] / 4, variance + (mixed[0] * mixed[1] / (36 * n_triples) if n > 2 else 0)


def null_distribution(sizes: Ints, ties: Ints) -> Floats:
    """The probabilities of a statistic of 0, 1/2, 1... over all permutations.

    Each set of tied values, from the lowest, is allocated to the groups. What that adds to the
    statistic depends only on how many rows each group already holds.
    """
    limits = tuple(sizes.tolist())
    length = sum(limits) ** 2 - sum(size**2 for size in limits) + 1
    states = {(0,) * len(limits): np.eye(1, length)[0]}
    for n_tied in ties.tolist():
        reached: dict[tuple[int, ...], Any] = {}
        for held, ways in states.items():
            for after, gain, n_ways in _allocations(n_tied, held, limits, 0):
                if after not in reached:
                    reached[after] = np.zeros(length)
                reached[after][gain:] += float(n_ways) * ways[: length - gain]
        states = reached
    return np.asarray(states[limits] / states[limits].sum())


def _allocations(
    n_tied: int, held: tuple[int, ...], limits: tuple[int, ...], below: int
) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """The new holdings, the half pairs gained, and the number of ways.

    ``below`` is the half pairs that one row makes with the groups before this one.
    """
    if not held:
        yield (), 0, 1
        return
    room_above = sum(limits[1:]) - sum(held[1:])
    for n in range(max(n_tied - room_above, 0), min(n_tied, limits[0] - held[0]) + 1):
        for after, gain, ways in _allocations(
            n_tied - n, held[1:], limits[1:], below + 2 * held[0] + n
        ):
            yield (held[0] + n, *after), gain + n * below, ways * comb(n_tied, n)


def _falling(counts: Any, length: int) -> float:
    """The number of ordered choices of ``length`` rows that share a set."""
    return float(np.prod([counts - float(k) for k in range(length)], axis=0).sum())


def _read(values: Any, groups: Any, order: Any) -> tuple[Any, Ints]:
    first, second = Table.of_columns(values, "values"), Table.of_columns(groups, "groups")
    if len(first.names) != 1 or len(second.names) != 1 or first.n_rows != second.n_rows:
        raise SkepiError(
            "values and groups must be one column each, of the same length, but are shaped "
            f"{first.data.shape} and {second.data.shape}."
        )
    tables_of(first, groups=groups)  # refuses indexes that disagree
    column, labels = second.column(second.names[0]), second.labels(second.names[0])
    if order is None and not has_order(column, labels):
        raise SkepiError(
            f"The groups {listed(labels.categories)} have no order. List them from the lowest in "
            "order=, or pass an ordered categorical."
        )
    levels = Levels.of(in_order(column, labels) if order is None else order, "order")
    numbers, ranks = first.numbers(first.names[0]), levels.positions(labels, "groups")
    complete = ~np.isnan(numbers) & (ranks >= 0)
    return numbers[complete], ranks[complete]
