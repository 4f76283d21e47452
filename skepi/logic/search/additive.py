"""Models of several logic trees, whose effects add, and the allowance for finding them."""

from dataclasses import dataclass
from math import factorial
from typing import TypeAlias

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.families import Family
from skepi.inference.selection import SearchCorrection, SearchNull
from skepi.logic.expression import Expression
from skepi.logic.search.counting import count_trees
from skepi.logic.search.path import Path
from skepi.solver.fit import GLMFit, fit_glm
from skepi.solver.newton import Solution

Trees: TypeAlias = tuple[Expression, ...]

_ROUNDS, _FOLD_ROUNDS = 8, 2  # a tree is searched for many times, so each search can be short
_TIE = 1e-9  # of the deviance without any tree


@dataclass(frozen=True)
class AdditiveSearch:
    """Each tree is searched for with the others in the model."""

    family: Family
    confounders: Floats
    indicators: Bools
    n_trees: int
    max_leaves: int
    min_days: int
    seed: int

    def path(self, base: Solution, folds: Ints | None) -> tuple[list[Trees], Path]:
        """The best model with at most 1, 2... leaves in all.

        The path names each model's first tree, and counts the days on which any of them holds.
        """
        models, drops = self._best_models(np.arange(len(self.indicators)), _ROUNDS)
        held_out = [
            [
                _held_out(base, self._columns(trees), folds == fold)
                for trees in self._best_models(np.flatnonzero(folds != fold), _FOLD_ROUNDS)[0]
            ]
            for fold in ([] if folds is None else np.unique(folds))
        ]
        firsts = [trees[0] if trees else None for trees in models]
        days = np.array([self._columns(trees).any(axis=1).sum() for trees in models])
        return models, Path(firsts, days, drops, np.reshape(held_out, (-1, self.max_leaves)))

    def _best_models(self, rows: Ints, n_rounds: int) -> tuple[list[Trees], Floats]:
        """Replace or add one tree at a time, until that improves no size's best model."""
        models: list[Trees] = [()] * self.max_leaves
        drops, searched = np.zeros(self.max_leaves), set[frozenset[Expression]]()
        if len(rows) < 2 or not (alone := self._fit(rows, ())).weights.any():
            return models, drops
        while waiting := [
            kept for kept in self._openings(models) if frozenset(kept) not in searched
        ]:
            searched.add(frozenset(waiting[0]))
            for trees in self._completions(rows, waiting[0], n_rounds):
                drop = alone.deviance - self._fit(rows, trees).deviance
                for k in range(_n_leaves(trees) - 1, self.max_leaves):
                    simpler = _n_leaves(trees) < _n_leaves(models[k])
                    if drop - drops[k] > _TIE * alone.deviance * (-1 if simpler else 1):
                        models[k], drops[k] = trees, drop
        return models, drops

    def _openings(self, models: list[Trees]) -> list[Trees]:
        """The sets of trees to which one more could be added, from the smallest model up."""
        return [
            kept
            for trees in models
            for kept in (*(trees[:j] + trees[j + 1 :] for j in range(len(trees))), trees)
            if len(kept) < self.n_trees and _n_leaves(kept) < self.max_leaves
        ]

    def _completions(self, rows: Ints, kept: Trees, n_rounds: int) -> list[Trees]:
        """These trees with the best further one of each size, turned to hold on the fewer rows."""
        from skepi.logic.search.annealing import anneal

        fit, indicators = self._fit(rows, kept), self.indicators[rows]
        least = max(self.min_days * len(rows) // len(self.indicators), 1)
        limits = self.max_leaves - _n_leaves(kept), least, self.seed, n_rounds
        found = anneal(fit, indicators, np.ones(len(rows), bool), *limits)
        return [
            (*kept, ~tree if tree.evaluate(indicators).mean() > 0.5 else tree)
            for tree in dict.fromkeys(found)
            if tree is not None
        ]

    def _fit(self, rows: Ints, trees: Trees) -> GLMFit:
        design = np.hstack([self.confounders[rows], self._columns(trees)[rows]])
        return fit_glm(self.family.take(rows), design)

    def _columns(self, trees: Trees) -> Floats:
        columns = np.array([tree.evaluate(self.indicators) for tree in trees], dtype=float)
        return columns.reshape(len(trees), len(self.indicators)).T


def _n_leaves(trees: Trees) -> int:
    return sum(len(tree.leaves) for tree in trees)


def _held_out(base: Solution, columns: Floats, fold: Bools) -> float:
    """The drop in a fold's sum of squares from slopes fitted without it."""
    scores, residuals = base.efficient_scores(columns), base.residuals
    fitted = scores[fold] @ np.linalg.lstsq(scores[~fold], residuals[~fold])[0]
    return float(fitted @ (2 * residuals[fold] - fitted))


def bonferroni(n_indicators: int, n_trees: int, n_leaves: int) -> SearchCorrection:
    """For the coefficients of a model with ``n_leaves`` in all.

    Models of k leaves get the share ``1 / (k * (k + 1))`` of the error rate, which sums to 1 over
    all sizes, and it is split evenly among all their coefficients.
    """
    by_size = np.append(0, count_trees(n_indicators, n_leaves))
    ordered, coefficients = by_size, 0.0
    for k in range(min(n_trees, n_leaves)):  # k + 1 coefficients, in (k + 1)! orders
        coefficients += ordered[n_leaves] / factorial(k)
        ordered = np.convolve(ordered, by_size)[: n_leaves + 1]
    cost, span = np.log([coefficients * n_leaves * (n_leaves + 1)]), np.array([-1e6, 0])
    return SearchCorrection(SearchNull(cost, span, span), np.zeros(1, dtype=np.intp))
