"""Simulated annealing for the best logic tree of each size, on any number of indicators."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from skepi._arrays import Bools, Ints
from skepi.logic.expression import Expression, Leaf, join
from skepi.logic.target import Target
from skepi.logic.walk import AND, TIE, Cells, Records, walk
from skepi.poisson import Counts
from skepi.poisson.counts import summing_matrix

N_ROUNDS = 12
_STEPS = 500  # in a walk, for each leaf
_HOT, _WARM, _COLD = 0.15, 0.05, 0.01  # temperatures, as shares of the best statistic so far
_ABSENT = 1e-10  # of a column's information on all rows, below which these rows do not have it


def anneal(
    target: Target,
    indicators: Bools,
    rows: Bools,
    max_leaves: int,
    min_days: int,
    seed: int,
    n_rounds: int = N_ROUNDS,
) -> list[Expression | None]:
    """For each size from 1, the best expression found with at most that many leaves.

    It is judged by the target's statistic on ``rows``, and must hold on ``min_days`` of them and
    fail on as many; where none does, it is None. Ties go to fewer leaves. The time is proportional
    to ``n_rounds``.
    """
    if rows.sum() < 2 * min_days or not target.base.means[rows].any():
        return [None] * max_leaves
    cells = _cells(target, indicators, rows, min_days)
    trees = np.zeros((max_leaves, 2 * max_leaves - 1), np.int64)
    records = Records(trees, np.full(max_leaves, -1.0), np.ones(1))
    for literal in range(0, len(cells.literals), 2):
        walk(cells, records, np.array([literal]), 1, np.zeros(1), np.zeros((1, 4)))
    rng = np.random.default_rng(seed)
    for round_ in range(n_rounds):
        for size in range(2, max_leaves + 1):
            _cool(cells, records, size, rng, afresh=round_ % 3 < 2)
    return [None if k is None else _expression(iter(trees[k].tolist())) for k in _leaders(records)]


def _cool(
    cells: Cells, records: Records, size: int, rng: np.random.Generator, *, afresh: bool
) -> None:
    """One walk: from a random leaf at a high temperature, or from the best tree at a lower one."""
    leader = _leaders(records)[size - 1]
    start = np.array([rng.integers(len(cells.literals))])
    if not afresh and leader is not None:
        start = records.trees[leader]
    scale = max(records.statistics[:size].max(), 0)
    n_steps = _STEPS * size
    temperatures = scale * np.exp(
        np.linspace(np.log(_HOT if afresh else _WARM), np.log(_COLD), n_steps)
    )
    slacks = temperatures * rng.standard_exponential(n_steps)
    walk(cells, records, start, size, slacks, rng.random((n_steps, 4)))


def _leaders(records: Records) -> list[int | None]:
    """For each size, the record that is best among those no larger."""
    leaders: list[int | None] = []
    leader, best = None, -0.5
    for k, statistic in enumerate(records.statistics.tolist()):
        if statistic > best * (1 + TIE):
            leader, best = k, statistic
        leaders.append(leader)
    return leaders


def _expression(tokens: Iterator[int]) -> Expression:
    token = next(tokens)
    if token >= 0:
        return Leaf(token // 2, bool(token % 2))
    return join(token == AND, _expression(tokens), _expression(tokens))


def _cells(target: Target, indicators: Bools, rows: Bools, min_days: int) -> Cells:
    """Fit the base model's strata and columns to these rows, and sum them by pattern."""
    weights = target.base.means[rows]
    strata = np.unique(target.base.counts.strata[rows], return_inverse=True)[1]
    counts, root = Counts.of(weights, strata), np.sqrt(weights)
    columns = counts.centre(target.base.information.columns[rows], weights) * root[:, None]
    values, vectors = np.linalg.eigh(columns.T @ columns)
    whitening = vectors[:, values > _ABSENT] / np.sqrt(values[values > _ABSENT])

    patterns, cell = _distinct(indicators[rows])
    by_cell = summing_matrix(cell, len(patterns), root)
    loadings = by_cell @ columns @ whitening
    shares = root * np.sqrt(counts.inverse_totals[strata])
    by_stratum = summing_matrix(strata, len(counts.totals), shares)
    on_strata = sparse.csr_array(by_cell @ by_stratum.T)
    residuals = target.residuals[rows]
    totals = by_cell @ residuals - loadings @ (residuals @ columns @ whitening)
    totals -= on_strata @ (by_stratum @ residuals)
    return Cells(
        _packed(np.stack([patterns.T, ~patterns.T], axis=1).reshape(-1, len(patterns))),
        np.column_stack([totals, np.bincount(cell, weights), np.bincount(cell)]),
        np.ascontiguousarray(loadings),
        on_strata.indptr.astype(np.int64),
        on_strata.indices.astype(np.int64),
        on_strata.data,
        len(counts.totals),
        float(weights.sum()),
        float(len(weights)),
        float(max(min_days, 1)),
    )


def _distinct(indicators: Bools) -> tuple[Bools, Ints]:
    """The patterns, in an order that is not that of the rows, and each row's pattern."""
    packed = np.ascontiguousarray(np.packbits(indicators, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, firsts, cell = np.unique(keys, return_index=True, return_inverse=True)
    return indicators[firsts], cell


def _packed(sets: Bools) -> Ints:
    """Each row as 64-bit words, lowest bit first."""
    padded = np.pad(sets, [(0, 0), (0, -sets.shape[1] % 64)])
    packed = np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little"))
    return packed.view("<i8").astype(np.int64)
