"""Boolean expressions on numbered indicators, their truth tables and their simplest OR of ANDs."""

from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np

from skepi._arrays import Bools

MOST_LEAVES = 16
_MOST_COVERS = 20  # spare prime implicants, above which the cover is chosen greedily

Clause: TypeAlias = tuple["Leaf", ...]


@dataclass(frozen=True, order=True)
class Leaf:
    index: int
    negated: bool = False

    @property
    def leaves(self) -> list["Leaf"]:
        return [self]

    def evaluate(self, indicators: Bools) -> Bools:
        return indicators[:, self.index] ^ self.negated

    def renumbered(self, numbers: dict[int, int] | list[int]) -> "Leaf":
        return Leaf(numbers[self.index], self.negated)

    def __invert__(self) -> "Leaf":
        return Leaf(self.index, not self.negated)


@dataclass(frozen=True)
class Gate:
    """All of its branches if ``every``, or else any of them. Without branches it is a constant."""

    every: bool
    branches: tuple["Expression", ...]

    @property
    def leaves(self) -> list[Leaf]:
        return [leaf for branch in self.branches for leaf in branch.leaves]

    def evaluate(self, indicators: Bools) -> Bools:
        result = np.full(len(indicators), self.every)
        for branch in self.branches:
            values = branch.evaluate(indicators)
            result = result & values if self.every else result | values
        return result

    def renumbered(self, numbers: dict[int, int] | list[int]) -> "Gate":
        return Gate(self.every, tuple(branch.renumbered(numbers) for branch in self.branches))

    def __invert__(self) -> "Gate":
        return Gate(not self.every, tuple(~branch for branch in self.branches))


Expression: TypeAlias = Leaf | Gate


def join(every: bool, *branches: Expression) -> Expression:
    """A gate that takes in the branches of like gates below it, in the order of their leaves."""
    flat = [
        inner
        for branch in branches
        for inner in (
            branch.branches if isinstance(branch, Gate) and branch.every == every else [branch]
        )
    ]
    flat.sort(key=lambda branch: branch.leaves)
    return flat[0] if len(flat) == 1 else Gate(every, tuple(flat))


def patterns(n_indicators: int) -> Bools:
    """Every combination of values. In pattern k, indicator j is bit j of k."""
    return (np.arange(2**n_indicators)[:, None] >> np.arange(n_indicators) & 1).astype(bool)


def essential(table: Bools) -> list[int]:
    """The indicators on which a truth table depends."""
    rows = np.arange(len(table))
    return [j for j in range(len(table).bit_length() - 1) if (table != table[rows ^ 1 << j]).any()]


def or_of_ands(table: Bools) -> list[Clause]:
    """The fewest clauses, and then the fewest leaves, that give a truth table."""
    primes = _prime_implicants(table)
    if not primes:
        return []
    true = patterns(len(table).bit_length() - 1)[table]
    covers = np.array([Gate(True, prime).evaluate(true) for prime in primes])
    chosen = np.flatnonzero(covers[:, covers.sum(axis=0) == 1].any(axis=1)).tolist()
    while (left := ~covers[chosen].any(axis=0)).any():
        spare = np.flatnonzero(covers[:, left].any(axis=1)).tolist()
        if len(spare) > _MOST_COVERS:
            chosen.append(int(covers[:, left].sum(axis=1).argmax()))
        else:
            chosen += _least_cover(np.unique(covers[:, left], axis=1), spare, primes)
    return sorted(primes[k] for k in chosen)


def _least_cover(covers: Bools, spare: list[int], primes: list[Clause]) -> list[int]:
    for size in range(1, len(spare)):
        whole = [[*s] for s in combinations(spare, size) if covers[[*s]].any(axis=0).all()]
        if whole:
            return min(whole, key=lambda subset: sum(len(primes[k]) for k in subset))
    return spare


def _prime_implicants(table: Bools) -> list[Clause]:
    """The clauses that imply the table and cannot lose a leaf, shortest first.

    Each axis gains a third entry, for the clauses that leave that indicator out.
    """
    n = len(table).bit_length() - 1
    implies = table.reshape((2,) * n, order="F")
    for j in range(n):
        implies = np.concatenate([implies, implies.all(axis=j, keepdims=True)], axis=j)
    prime = implies.copy()
    for j in range(n):
        prime[(slice(None),) * j + (slice(2),)] &= ~implies.take([2], axis=j)
    found = [
        tuple(Leaf(j, value == 0) for j, value in enumerate(cell) if value < 2)
        for cell in np.argwhere(prime).tolist()
    ]
    return sorted(found, key=lambda clause: (len(clause), clause))
