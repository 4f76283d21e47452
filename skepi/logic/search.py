"""Find the best rule of each size, and choose the size by cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.logic import exact
from skepi.logic.expression import Expression
from skepi.logic.target import Target
from skepi.poisson.counts import TINY

N_FOLDS = 10
_EXPLAINED = 1e-9  # a rule with less than this share of its information left is redundant
_TIE = 1e-9


@dataclass(frozen=True)
class Path:
    """For each size from 1, the best rule with at most that many leaves; None if there is none.

    ``statistics`` are their drops in the sum of squares. ``held_out`` has, for each fold, the drops
    on its rows of the rules found and fitted without it.
    """

    expressions: list[Expression | None]
    statistics: Floats
    held_out: Floats

    @property
    def size(self) -> int:
        """The size that cross-validation chooses or, without folds, the largest."""
        if not len(self.held_out):
            return len(self.expressions)
        found = np.array([expression is not None for expression in self.expressions])
        return 1 + int(_first_best(np.where(found, self.held_out.sum(axis=0), -np.inf)))

    @property
    def chosen(self) -> Expression | None:
        return self.expressions[self.size - 1]


def blocks_of_time(times: Floats, n_folds: int = N_FOLDS) -> Ints:
    """Each row's fold. Neighbouring days share their weather, so folds are runs of time."""
    distinct, slots = np.unique(times, return_inverse=True)
    return slots * min(n_folds, len(distinct)) // len(distinct)


def find_path(
    target: Target, indicators: Bools, max_leaves: int, min_days: int, folds: Ints | None, seed: int
) -> Path:
    """Exactly for up to four indicators, and by annealing for more.

    A rule must hold on ``min_days`` rows and fail on as many. Each is turned to hold on the fewer.
    """
    if indicators.shape[1] <= exact.MOST_INDICATORS:
        path = _exact_path(target, indicators, max_leaves, min_days, folds)
    else:
        path = _annealed_path(target, indicators, max_leaves, min_days, folds, seed)
    rarer = [e and (~e if e.evaluate(indicators).mean() > 0.5 else e) for e in path.expressions]
    return Path(rarer, path.statistics, path.held_out)


def cells_of(indicators: Bools) -> Floats:
    """A 0/1 column for each pattern of a few indicators."""
    n_indicators = indicators.shape[1]
    return np.eye(2**n_indicators)[indicators @ (1 << np.arange(n_indicators))]


def _exact_path(
    target: Target, indicators: Bools, max_leaves: int, min_days: int, folds: Ints | None
) -> Path:
    """Every function's statistic comes from sums by pattern, on all rows and without each fold."""
    functions, cells = exact.functions(indicators.shape[1], max_leaves), cells_of(indicators)
    scores = target.scores(cells)
    parts = [slice(None), *([] if folds is None else _fold_rows(folds))]
    sums = _less_each_fold([target.residuals[rows] @ scores[rows] for rows in parts])
    matrices = _less_each_fold([scores[rows].T @ scores[rows] for rows in parts])
    days = _less_each_fold([cells[rows].sum(axis=0) for rows in parts])

    totals, information = sums @ functions.tables.T, functions.quadratic(matrices)
    held, n_days = days @ functions.tables.T, days.sum(axis=1, keepdims=True)
    allowed = np.minimum(held, n_days - held) >= np.floor(min_days * n_days / n_days[0]).clip(1)
    allowed &= information > _EXPLAINED * (functions.tables @ (target.base.means @ cells))
    statistics = np.where(allowed, totals**2 / (np.abs(information) + TINY), -np.inf)
    ends = functions.starts.take(np.arange(1, max_leaves + 1), mode="clip")
    best = np.transpose([_first_best(statistics[:, :end]) for end in ends])

    found = np.take_along_axis(allowed, best, axis=1)
    trained = [np.take_along_axis(a[1:], best[1:], axis=1) for a in (totals, information)]
    held_out = found[1:] * _held_out(totals[0, best[1:]], information[0, best[1:]], *trained)
    expressions = [
        functions.expression(functions.tables[k] > 0) if allowed[0, k] else None for k in best[0]
    ]
    return Path(expressions, statistics[0, best[0]].clip(0), held_out)


def _annealed_path(
    target: Target, indicators: Bools, max_leaves: int, min_days: int, folds: Ints | None, seed: int
) -> Path:
    from skepi.logic.annealing import anneal

    def search(rows: Bools) -> tuple[list[Expression | None], Floats]:
        least = max(int(min_days * rows.mean()), 1)
        found = anneal(target, indicators, rows, max_leaves, least, seed)
        columns = [e.evaluate(indicators) if e else np.zeros(len(rows)) for e in found]
        return found, target.scores(np.transpose(columns).astype(float))

    def sums(scores: Floats, rows: Bools) -> tuple[Floats, Floats]:
        return target.residuals[rows] @ scores[rows], (scores[rows] ** 2).sum(axis=0)

    everywhere, held_out = np.ones(len(indicators), dtype=bool), []
    for rows in [] if folds is None else _fold_rows(folds):
        scores = search(~rows)[1]
        held_out.append(_held_out(*sums(scores, everywhere), *sums(scores, ~rows)))
    expressions, scores = search(everywhere)
    totals, information = sums(scores, everywhere)
    return Path(
        expressions, totals**2 / (information + TINY), np.reshape(held_out, (-1, max_leaves))
    )


def _held_out(total: Floats, information: Floats, trained: Floats, learned: Floats) -> Floats:
    """The drop in a fold's sum of squares, from a rule's sums on all rows and without it."""
    slope = np.divide(trained, learned, out=np.zeros_like(trained), where=learned > 0)
    return 2 * slope * (total - trained) - slope**2 * (information - learned)


def _fold_rows(folds: Ints) -> list[Any]:
    return [folds == fold for fold in np.unique(folds)]


def _less_each_fold(sums: list[Floats]) -> Floats:
    return np.array([sums[0], *(sums[0] - fold for fold in sums[1:])])


def _first_best(values: Floats) -> Ints:
    """Rounding must not break a tie in favour of the more complex rule."""
    best = values.max(axis=-1, keepdims=True)
    return np.asarray((values >= best * (1 - _TIE * np.sign(best))).argmax(axis=-1))
