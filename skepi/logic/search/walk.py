"""The annealer's compiled random walk over logic trees.

A tree is an array of tokens in prefix order: ``AND`` or ``OR`` before its two branches, ``2 * j``
for indicator j and ``2 * j + 1`` for its negation. A tree of k leaves has ``2 * k - 1`` tokens.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from skepi._arrays import Floats, Ints
from skepi._compiled import compiled

AND, OR = -1, -2
TIE = 1e-9
N_SLOTS = 2**16
_SCRAMBLE = 0x2545F4914F6CDD1D  # a large odd number, to mix bits
_EXPLAINED = 1e-9  # a rule with less than this share of its information left is redundant
_ROUNDING = 1e-12  # of the total weight
_MARGIN = 0.98  # on the least share of information that the base model has been seen to leave


class Cells(NamedTuple):
    """The rows, summed by their pattern of indicators. A set of cells has a bit for each.

    A rule's information is its weight less the squares of its summed loadings: dense ones on the
    base model's orthonormal columns, and sparse ones, in CSR form, on its strata.
    """

    literals: Ints  # (tokens, words): the cells where each leaf holds
    sums: Floats  # (cells, 2, 4): what joining and leaving a rule add to each sum of _changes
    loadings: Floats
    starts: Ints
    strata: Ints
    stratum_loadings: Floats
    n_strata: int
    weight: float
    days: float
    min_days: float
    case_share: float  # of a yes/no outcome, whose rules are judged by deviance; otherwise 0
    # If that outcome has no adjustment, a rule needs only its numbers of rows and of cases.
    planes: Ints  # (planes, words): the cells that have some binary digit in one of those numbers
    digits: Ints  # (planes, 3): the words in use, and the rows and cases that each cell is worth
    harmful: bool = False  # whether the side without the first cell must have the higher outcome


class BestTrees(NamedTuple):
    """The best tree seen with each number of leaves; its statistic is negative if there is none."""

    trees: Ints
    statistics: Floats
    least_share: Floats  # one number: the least share of its information that a rule has kept


class Shortlist(NamedTuple):
    """For the first few sizes, the best distinct rules seen, best first, with their hashes."""

    trees: Ints
    statistics: Floats
    slots: Ints


def _instruction(emit: Callable[[Any, Any], Any]) -> Any:
    """One machine instruction on a word, which numba has no function for."""

    def typed(_: Any, word: Any) -> Any:
        return word(word), lambda context, builder, signature, words: emit(builder, words[0])

    return intrinsic(typed)


_count_bits = _instruction(lambda builder, word: builder.ctpop(word))
_lowest_bit = _instruction(lambda builder, word: builder.cttz(word, cgutils.false_bit))


@compiled
def _copy(source: Any, target: Any, length: int) -> None:
    for i in range(length):
        target[i] = source[i]


@compiled
def _branch_end(tree: Ints, node: int) -> int:
    open_branches = 1
    while open_branches:
        open_branches += 1 if tree[node] < 0 else -1
        node += 1
    return node


@compiled
def _leaf_from(tree: Ints, node: int) -> int:
    while tree[node] < 0:
        node += 1
    return node


@compiled
def _prune(tree: Ints, length: int, leaf: int) -> int:
    """Remove a leaf and the gate above it."""
    parent, branches = leaf - 1, 0
    while tree[parent] >= 0 or branches > 1:
        branches += 1 if tree[parent] >= 0 else -1
        parent -= 1
    for i in range(parent, length - 2):
        tree[i] = tree[i + 1 if i + 1 < leaf else i + 2]
    return length - 2


@compiled
def _graft(tree: Ints, length: int, node: int, gate: int, literal: int) -> int:
    """Join a new leaf to the branch at ``node``."""
    for i in range(length - 1, node - 1, -1):
        tree[i + 2] = tree[i]
    tree[node], tree[node + 1] = gate, literal
    return length + 2


@compiled
def _other_gate(gate: int) -> int:
    return AND + OR - gate


@compiled
def _move(tree: Ints, length: int, longest: int, n_literals: int, draws: Floats) -> int:
    """Change a tree at random, and return its new length."""
    kind, node = draws[0], int(draws[1] * length)
    literal, place = int(draws[2] * n_literals), int(draws[3] * 2**20)
    gate, leaf = AND if place & 1 else OR, _leaf_from(tree, node)
    if kind < 0.3:
        tree[leaf] = literal
    elif kind < 0.35 and length > 1:
        length = _prune(tree, length, leaf)
    elif kind < 0.4:
        tree[node] = _other_gate(tree[node]) if tree[node] < 0 else tree[node] ^ 1
    elif kind < 0.45 and node > 0:
        for i in range(node, _branch_end(tree, node)):
            tree[i] = _other_gate(tree[i]) if tree[i] < 0 else tree[i] ^ 1
    else:
        if kind < 0.6 and length > 1:  # the same indicator, elsewhere
            literal = tree[leaf] ^ (literal & 1)
            length = _prune(tree, length, leaf)
        elif length == longest:
            length = _prune(tree, length, leaf)
        length = _graft(tree, length, (place >> 1) * length >> 19, gate, literal)
    return length


@compiled
def _evaluate(tree: Ints, length: int, literals: Ints, stack: Ints) -> None:
    """Leave the cells where the tree holds in ``stack[0]``."""
    top, n_words = -1, literals.shape[1]
    for i in range(length - 1, -1, -1):
        token = tree[i]
        # A gate whose first branch is a leaf reads it in place. OR is AND with every bit turned.
        turn = -np.int64(token == OR)
        if token >= 0:
            if i == 0 or tree[i - 1] >= 0:
                top += 1
                for w in range(n_words):
                    stack[top, w] = literals[token, w]
        elif tree[i + 1] >= 0:
            leaf = tree[i + 1]
            for w in range(n_words):
                stack[top, w] = (stack[top, w] ^ turn) & (literals[leaf, w] ^ turn) ^ turn
        else:
            top -= 1
            for w in range(n_words):
                stack[top, w] = (stack[top, w] ^ turn) & (stack[top + 1, w] ^ turn) ^ turn


@compiled
def _differences(stack: Ints, held: Ints, literals: Ints, n_cells: int, flips: Ints) -> None:
    """The cells that change. A rule scores as its complement does, so take the nearer."""
    count = 0
    for w in range(len(held)):
        flips[w] = stack[0, w] ^ held[w]
        count += _count_bits(flips[w])
    if 2 * count > n_cells:
        for w in range(len(held)):
            flips[w] ^= literals[0, w] | literals[1, w]


@compiled
def _slot(stack: Ints, literals: Ints) -> int:
    """A hash of the rule in ``stack[0]``, which its complement shares."""
    code, turn = 0, -(stack[0, 0] & 1)
    for w in range(stack.shape[1]):
        word = stack[0, w] ^ (turn & (literals[0, w] | literals[1, w]))
        code = ((code ^ (code >> 32)) + word) * _SCRAMBLE
    return ((code ^ (code >> 32)) * _SCRAMBLE >> 40) & (N_SLOTS - 1)


@compiled
def _changes(flips: Ints, held: Ints, sums: Floats) -> tuple[float, float, float, float]:
    """The changes in the residual, the weight and the days, and the weight that changes sides."""
    total = weight = days = moved = 0.0
    for w in range(len(held)):
        bits = flips[w]
        while bits:
            bit = _lowest_bit(bits)
            cell, leaving = np.uint64(64 * w + bit), np.uint64(held[w] >> bit & 1)
            total += sums[cell, leaving, 0]
            weight += sums[cell, leaving, 1]
            days += sums[cell, leaving, 2]
            moved += sums[cell, leaving, 3]
            bits &= bits - 1
    return total, weight, days, moved


@compiled
def _tally(stack: Ints, planes: Ints, digits: Ints) -> tuple[int, int]:
    """The rows and the cases where the rule in ``stack[0]`` holds, by counting bits."""
    rows = cases = 0
    for k in range(len(planes)):
        count = 0
        for w in range(digits[k, 0]):
            count += _count_bits(stack[0, w] & planes[k, w])
        rows += count * digits[k, 1]
        cases += count * digits[k, 2]
    return rows, cases


@compiled
def _g_statistic(total: float, information: float, held: float, cases: float) -> float:
    """The likelihood ratio statistic of a 2 x 2 table with this score and this information.

    ``held`` and ``cases`` are the shares in its margins. Without adjustment it is exactly the drop
    in deviance. A score too large for any such table is extrapolated as a square.
    """
    n = information / (held * (1 - held) * cases * (1 - cases))
    a, b = n * held * cases, n * held * (1 - cases)
    c, d = n * cases - a, n * (1 - cases) - b
    excess = min(max(total, -min(a, d)), b, c)
    half = _x_log_ratio(a + excess, a) + _x_log_ratio(b - excess, b)
    half += _x_log_ratio(c - excess, c) + _x_log_ratio(d + excess, d)
    return max(2 * half, 0.0) * (total / excess) ** 2 if excess else 0.0


@compiled
def _x_log_ratio(observed: float, expected: float) -> float:
    return observed * np.log(observed / expected) if observed > 0 else 0.0


@compiled
def _enlist(shortlist: Shortlist, tree: Ints, length: int, statistic: float, slot: int) -> None:
    """Insert a rule that beats the last of its size, unless it is there already."""
    size = length // 2
    trees, statistics, slots = shortlist
    place = slots.shape[1] - 1
    for k in range(place + 1):
        if slots[size, k] == slot and abs(statistics[size, k] - statistic) < 1e-6 * (1 + statistic):
            return
    while place and statistic > statistics[size, place - 1] * (1 + TIE):
        _copy(trees[size, place - 1], trees[size, place], length)
        statistics[size, place] = statistics[size, place - 1]
        slots[size, place] = slots[size, place - 1]
        place -= 1
    _copy(tree, trees[size, place], length)
    statistics[size, place], slots[size, place] = statistic, slot


@compiled
def _explained(cells: Cells, flips: Ints, held: Ints, before: Floats, after: Floats) -> float:
    """Update the summed loadings, and return the weight that the base model explains."""
    rank = cells.loadings.shape[1]
    _copy(before, after, len(before))
    for w in range(len(held)):
        bits = flips[w]
        while bits:
            bit = _lowest_bit(bits)
            cell, sign = 64 * w + bit, 1.0 - 2.0 * (held[w] >> bit & 1)
            for k in range(rank):
                after[k] += sign * cells.loadings[cell, k]
            for k in range(cells.starts[cell], cells.starts[cell + 1]):
                after[rank + cells.strata[k]] += sign * cells.stratum_loadings[k]
            bits &= bits - 1
    squares = 0.0
    for k in range(len(after)):
        squares += after[k] ** 2
    return squares


@compiled
def walk(
    cells: Cells,
    best_trees: BestTrees,
    shortlist: Shortlist,
    tree: Ints,
    slacks: Floats,
    draws: Floats,
    fatigue: Floats,
    toll: float,
) -> None:
    """Score ``tree``, then move it by a Metropolis step for each further row of uniform ``draws``.

    The length of the array limits its size. A step is accepted if it loses no more than its slack,
    which is the temperature times an exponential draw. Each step spent at a rule adds ``toll`` to
    its ``fatigue``, which counts as a loss: otherwise the walk would keep to simple rules, since so
    many trees spell each of them. Every tree that is scored may set a record.
    """
    longest, n_words = len(tree), cells.literals.shape[1]
    trial = np.empty(longest, np.int64)
    stack = np.empty((longest, n_words), np.int64)
    held, flips = np.zeros(n_words, np.int64), np.zeros(n_words, np.int64)
    width = cells.loadings.shape[1] + cells.n_strata
    loadings, trial_loadings = np.zeros(width), np.zeros(width)
    total = weight = days = information = 0.0
    length, score, slot = _branch_end(tree, 0), -np.inf, 0
    share, unadjusted = cells.case_share, len(cells.planes) > 0

    for step in range(len(slacks)):
        fatigue[slot] += toll
        _copy(tree, trial, length)
        new_length = length
        if step:
            new_length = _move(trial, length, longest, len(cells.literals), draws[step])
        _evaluate(trial, new_length, cells.literals, stack)
        if unadjusted:
            rows, cases = _tally(stack, cells.planes, cells.digits)
            d_total, d_days, moved = cases - share * rows - total, rows - days, 0.0
            d_weight = rows * share * (1 - share) - weight
        else:
            _differences(stack, held, cells.literals, len(cells.sums), flips)
            d_total, d_weight, d_days, moved = _changes(flips, held, cells.sums)
        if cells.harmful and (total + d_total > 0) == bool((held[0] ^ flips[0]) & 1):
            continue
        size, square = new_length // 2, (total + d_total) ** 2
        spread = (weight + d_weight) * (1 - (weight + d_weight) / cells.weight)
        # A rule on too few days may be passed through, at a discount.
        support = min(days + d_days, cells.days - days - d_days, cells.min_days) / cells.min_days

        # Most steps fail even with the least information that they could have. That is known from
        # the triangle inequality, and guessed from the rules scored so far.
        least = max(np.sqrt(information) - np.sqrt(moved), 0.0) ** 2
        least = spread if unadjusted else max(least, _MARGIN * best_trees.least_share[0] * spread)
        listed = size < len(shortlist.slots)
        record = shortlist.statistics[size, -1] if listed else best_trees.statistics[size]
        needed = score - slacks[step] - fatigue[slot]
        # A G statistic exceeds the score statistic only as far as its table is emptied.
        most = 1 + min(abs(total + d_total) / (least + _ROUNDING), 1.0) if share else 1.0
        if most * square * support < least * min(needed, record):
            continue
        held_share, hoped = (weight + d_weight) / cells.weight, square
        if share and min(least, spread) > _ROUNDING * cells.weight:
            hoped = least * _g_statistic(total + d_total, least, held_share, share)
            if hoped * support < least * min(needed, record):
                continue
        new_slot = _slot(stack, cells.literals)
        needed += fatigue[new_slot]  # which is slow to look up, so most steps end without it
        if hoped * support < least * min(needed, record):
            continue

        left = spread if unadjusted else information
        if moved:
            left = weight + d_weight - _explained(cells, flips, held, loadings, trial_loadings)
        statistic = 0.0
        if left > _EXPLAINED * spread + _ROUNDING * cells.weight:
            statistic = square * support / left
            if unadjusted:
                statistic = support * hoped / least
            elif share:
                statistic = support * _g_statistic(total + d_total, left, held_share, share)
            if listed and support == 1 and statistic > record * (1 + TIE):
                _enlist(shortlist, trial, new_length, statistic, new_slot)
            best_trees.least_share[0] = min(best_trees.least_share[0], left / spread)
            if support == 1 and statistic > best_trees.statistics[size] * (1 + TIE):
                best_trees.statistics[size] = statistic
                _copy(trial, best_trees.trees[size], new_length)
        if statistic >= needed:
            length, score, slot, information = new_length, statistic, new_slot, max(left, 0.0)
            total, weight, days = total + d_total, weight + d_weight, days + d_days
            _copy(trial, tree, length)
            if moved:
                _copy(trial_loadings, loadings, width)
            for w in range(n_words):
                held[w] ^= flips[w]
