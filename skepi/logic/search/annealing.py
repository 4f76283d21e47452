"""Simulated annealing for the best logic tree of each size, on any number of indicators."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skepi._arrays import Bools, Floats, Ints, summing_matrix
from skepi.families import Binomial
from skepi.families.strata import Strata
from skepi.logic.expression import Expression, Leaf, join
from skepi.logic.search.deviance import least_deviance
from skepi.logic.search.walk import AND, N_SLOTS, TIE, BestTrees, Cells, Shortlist, walk
from skepi.solver.newton import Solution

N_ROUNDS = 24
N_QUICK_ROUNDS = 4  # for folds and resamples, which are many and only summed over
_SPARE_LEAVES = 2  # some rules are reached only by pruning larger ones
_STEPS = 125  # in a walk, times the square of its size
_TRIES = 3  # but at least this many for each literal at each leaf
_HOT, _WARM, _COLD, _TOLL = 0.04, 0.03, 0.004, 8e-5  # as shares of the best statistic so far
_SHORTLIST = 32  # rules of each size, where the walk only approximates the deviance
_WORK = 2e9  # the most sums in one compiled call, which Ctrl-C cannot interrupt
_ABSENT = 1e-10  # of a column's information on all rows, below which these rows do not have it


def anneal(
    base: Solution,
    indicators: Bools,
    rows: Bools,
    max_leaves: int,
    min_days: int,
    seed: int,
    n_rounds: int = N_ROUNDS,
    harmful: bool = False,
) -> list[Expression | None]:
    """For each size from 1, the best expression found with at most that many leaves.

    It is judged by the score statistic for adding it to ``base``, on ``rows``. For a yes/no outcome
    it is judged by the drop in deviance, which is approximate if ``rows`` leaves some out. It must
    hold on ``min_days`` of them and fail on as many; where none does, it is None. Ties go to fewer
    leaves. The time is proportional to ``n_rounds``. If ``harmful``, the outcome must be higher on
    the side without the first pattern, which is that of no indicator if any row has it.
    """
    if rows.sum() < 2 * min_days or not base.weights[rows].any():
        return [None] * max_leaves
    largest = max_leaves + _SPARE_LEAVES
    cells = _cells(base, indicators, rows, min_days)._replace(harmful=harmful)
    refit = bool(cells.case_share and not len(cells.planes) and rows.all())
    shape = max_leaves * refit, _SHORTLIST
    search = _Search(
        cells,
        BestTrees(
            np.zeros((largest, 2 * largest - 1), np.int64), np.full(largest, -1.0), np.ones(1)
        ),
        Shortlist(
            np.zeros((*shape, 2 * max_leaves - 1), np.int64),
            np.full(shape, -1.0),
            np.zeros(shape, np.int64),
        ),
        float(np.mean(base.residuals[rows] ** 2)),
        np.random.default_rng(seed),
    )
    search.score_each_leaf()
    if max_leaves > 1:
        fatigue = np.zeros((largest, N_SLOTS))
        for round_ in range(n_rounds):
            for size in range(2, largest + 1):
                search.cool(size, fatigue[size - 1], afresh=round_ % 2 == 1)
        for size in range(max_leaves, 1, -1):
            search.polish(size)
    if refit:
        return _refitted(base, indicators, search.shortlist)
    trees, leaders = search.best_trees.trees.tolist(), _leaders(search.best_trees)[:max_leaves]
    return [None if k is None else _expression(iter(trees[k])) for k in leaders]


@dataclass(frozen=True)
class _Search:
    cells: Cells
    best_trees: BestTrees
    shortlist: Shortlist
    variance: float  # of the residuals: the statistic of a rule that is picked blindly
    rng: np.random.Generator

    def score_each_leaf(self) -> None:
        no_steps = np.zeros(1), np.zeros((1, 4)), np.zeros(N_SLOTS), 0.0
        for literal in range(0, len(self.cells.literals), 2):
            leaf = np.array([literal], np.int64)
            walk(self.cells, self.best_trees, self.shortlist, leaf, *no_steps)

    def cool(self, size: int, fatigue: Floats, *, afresh: bool) -> None:
        """From a random leaf at a high temperature, or from the best tree at a lower one."""
        tree = self._random_leaf(size) if afresh else self._best_tree(size)
        self._walk(tree, _HOT if afresh else _WARM, _COLD, fatigue, _TOLL)

    def polish(self, size: int) -> None:
        """Climb from the best tree, and shed any leaf that does nothing."""
        self._walk(self._best_tree(size), 1e-6, 1e-6, np.zeros(N_SLOTS), 0.0)

    def _random_leaf(self, size: int) -> Ints:
        return np.full(2 * size - 1, self.rng.integers(len(self.cells.literals)), np.int64)

    def _best_tree(self, size: int) -> Ints:
        k = _leaders(self.best_trees)[size - 1]
        return (
            self._random_leaf(size)
            if k is None
            else self.best_trees.trees[k, : 2 * size - 1].copy()
        )

    def _walk(self, tree: Ints, first: float, last: float, fatigue: Floats, toll: float) -> None:
        size, cells = len(tree) // 2 + 1, self.cells
        scale = max(self.best_trees.statistics[:size].max(), self.variance)
        n_steps = size * max(_STEPS * size, _TRIES * len(cells.literals))
        temperatures = scale * first * np.exp(np.log(last / first) / n_steps * np.arange(n_steps))
        slacks = temperatures * self.rng.standard_exponential(n_steps)
        chunk = max(int(_WORK / (cells.loadings.size + cells.sums.size + len(cells.strata))), 2)
        for start in range(0, n_steps, chunk):
            part = slacks[start : start + chunk]
            draws = self.rng.random((len(part), 4))
            walk(cells, self.best_trees, self.shortlist, tree, part, draws, fatigue, toll * scale)


def _refitted(base: Solution, indicators: Bools, shortlist: Shortlist) -> list[Expression | None]:
    """For each size, the rule of least deviance among those listed that are no larger."""
    filled = shortlist.statistics >= 0
    rules = [_expression(iter(tree)) for tree in shortlist.trees[filled].tolist()]

    def candidate(k: int) -> tuple[Floats, Floats]:
        column = rules[k].evaluate(indicators).astype(float)
        return column, base.efficient_scores(column[:, None])[:, 0]

    by_size = np.split(np.arange(len(rules)), filled.sum(axis=1).cumsum()[:-1])
    leaders = least_deviance(base, candidate, by_size, np.full(len(rules), np.inf))
    return [None if k is None else rules[k] for k in leaders]


def _leaders(best_trees: BestTrees) -> list[int | None]:
    """For each size, the record that is best among those no larger."""
    leaders: list[int | None] = []
    leader, best = None, -0.5
    for k, statistic in enumerate(best_trees.statistics.tolist()):
        if statistic > best * (1 + TIE):
            leader, best = k, statistic
        leaders.append(leader)
    return leaders


def _expression(tokens: Iterator[int]) -> Expression:
    token = next(tokens)
    if token >= 0:
        return Leaf(token // 2, bool(token % 2))
    return join(token == AND, _expression(tokens), _expression(tokens))


def _cells(base: Solution, indicators: Bools, rows: Bools, min_days: int) -> Cells:
    """Fit the base model's strata and columns to these rows, and sum them by pattern."""
    weights = base.weights[rows]
    strata = Strata.of(np.unique(base.family.strata.codes[rows], return_inverse=True)[1])
    root = np.sqrt(weights)
    columns = base.information.predictor(np.eye(base.rank))
    columns = strata.centre(columns[rows], weights) * root[:, None]
    values, vectors = np.linalg.eigh(columns.T @ columns)
    whitening = vectors[:, values > _ABSENT] / np.sqrt(values[values > _ABSENT])

    patterns, cell = _distinct(indicators[rows])
    family, y = base.family, base.family.y[rows]
    share, counts = 0.0, np.zeros((2, len(patterns)), np.int64)
    if isinstance(family, Binomial) and np.ptp(y):
        share = float(y.mean())
        if type(family) is Binomial and not base.rank and not np.ptp(family.offset):
            counts = np.array([np.bincount(cell), np.bincount(cell, y)], np.int64)
            order = np.lexsort(-counts[::-1])  # so that most planes end early
            patterns, counts, cell = patterns[order], counts[:, order], np.argsort(order)[cell]
    by_cell = summing_matrix(cell, len(patterns), root)
    loadings = by_cell @ columns @ whitening
    shares = root * np.sqrt(strata.inverse_totals(weights)[strata.codes])
    by_stratum = summing_matrix(strata.codes, strata.count, shares)
    on_strata = sparse.csr_array(by_cell @ by_stratum.T)
    residuals = base.residuals[rows]
    totals = by_cell @ residuals - loadings @ (residuals @ columns @ whitening)
    totals -= on_strata @ (by_stratum @ residuals)
    cell_weights = np.bincount(cell, weights)
    joining = np.column_stack([totals, cell_weights, np.bincount(cell), cell_weights])
    return Cells(
        _packed(np.stack([patterns.T, ~patterns.T], axis=1).reshape(-1, len(patterns))),
        np.stack([joining, joining * [-1, -1, -1, 1]], axis=1),
        np.ascontiguousarray(loadings),
        on_strata.indptr.astype(np.int64),
        on_strata.indices.astype(np.int64),
        on_strata.data,
        strata.count,
        len(y) * share * (1 - share) if counts.any() else float(weights.sum()),
        float(len(weights)),
        float(max(min_days, 1)),
        share,
        *_bit_planes(counts),
    )


def _bit_planes(counts: Ints) -> tuple[Ints, Ints]:
    """The ``planes`` and ``digits`` of ``Cells``, from each cell's numbers of rows and of cases."""
    worth = np.kron(np.eye(2, dtype=np.int64), 1 << np.arange(int(counts.max()).bit_length())).T
    sets = (worth[:, :, None] & counts).sum(axis=1) > 0
    ends = (sets * (np.arange(sets.shape[1]) // 64 + 1)).max(axis=1)
    return _packed(sets), np.ascontiguousarray(np.column_stack([ends, worth]), np.int64)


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
