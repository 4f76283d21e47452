"""The exact conditional likelihood of matched sets with several cases and several controls.

Its denominator sums over every way to pick the cases. The recursion of Gail, Lubin and Rubinstein
(1981) takes one member at a time, and keeps the total for each number of cases picked so far.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skepi._arrays import TINY, Floats, Ints
from skepi.exceptions import SkepiError
from skepi.families.strata import Strata

_MOST_WORK = 2 * 10**6  # members times cases in one set, which the time and the memory follow


@dataclass(frozen=True)
class SeveralCases:
    """Sets of one size, which are worked on together. Both arrays are shaped (sets, members)."""

    rows: Ints
    cases: Floats

    @classmethod
    def by_size(cls, strata: Strata, cases: Floats) -> list["SeveralCases"]:
        n_cases, sizes = strata.totals(cases), strata.sizes
        if (work := n_cases * sizes).max(initial=0) > _MOST_WORK:
            raise SkepiError(
                f"A stratum has {sizes[work.argmax()]:,} people, too many for the conditional "
                f"logit, whose limit is {_MOST_WORK:,} for people times cases. Strata so large "
                "need no conditioning: put them in the formula, as in C(site)."
            )
        order = np.argsort(strata.codes, kind="stable")
        size = np.where(n_cases > 1, sizes, 0)[strata.codes[order]]
        groups = (order[size == m].reshape(-1, m) for m in np.unique(size[size > 0]))
        return [cls(rows, cases[rows]) for rows in groups]

    def at(self, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        """Each member's chance of being a case, weight, and part of the log-likelihood.

        The weights are those of a one-case set with the same variances, which is close enough to
        steer Newton's method and a search. ``information`` is exact.
        """
        eta, after = self._tables(predictor)
        chances = np.empty(eta.shape)
        for i, (before, _) in enumerate(_forward(eta, after.shape[2] - 1)):
            case = np.exp(before[:, :-1] + eta[:, i, None] + after[i + 1, :, 1:] - after[0, :, :1])
            control = np.exp(before + after[i + 1] - after[0, :, :1])
            # The two add up to 1 but for rounding, which would swamp a chance that is close to 1.
            chances[:, i] = case.sum(axis=1) / (case.sum(axis=1) + control.sum(axis=1))
        weights = variances = chances * (1 - chances)
        for _ in range(30):
            weights = variances + weights**2 / (weights.sum(axis=1, keepdims=True) + TINY)
        return chances, weights, self.cases * eta - after[0, :, :1] / eta.shape[1]

    def information(self, predictor: Floats, columns: Floats, sample_weight: Floats) -> Floats:
        """The covariance of the sum of the cases' ``columns``, added over the sets."""
        eta, after = self._tables(predictor)
        values = columns[self.rows] * np.sqrt(sample_weight[self.rows])[..., None]
        so_far = np.zeros((*after.shape[1:], columns.shape[1]))  # its mean, given j cases so far
        squares = np.zeros((columns.shape[1],) * 2)
        for own, (joint, shares) in zip(values.swapaxes(0, 1), _members(eta, after), strict=True):
            picked = so_far[:, :-1] + own[:, None]
            squares += own.T @ np.einsum("sj,sjp->sp", joint, picked + so_far[:, :-1])
            so_far[:, 1:] += shares[..., None] * (picked - so_far[:, 1:])
        means = so_far[np.arange(len(eta)), self.cases.sum(axis=1).astype(int)]
        return (squares + squares.T) / 2 - means.T @ means

    def information_gradient(
        self, predictor: Floats, columns: Floats, sample_weight: Floats, metric: Floats
    ) -> Floats:
        """The third central moments of the cases' sum of ``columns``, summed against ``metric``.

        Each new member is picked or not, so the new moments are those of a mixture of two.
        """
        eta, n_cases = predictor[self.rows], self.cases.sum(axis=1).astype(int)
        mean, third = np.zeros((2, len(eta), n_cases.max() + 1, len(metric)))
        second = np.zeros((*mean.shape, len(metric)))
        for i, (_, shares) in enumerate(_forward(eta, n_cases.max())):
            same, fewer = np.s_[:, 1 : i + 2], np.s_[:, : min(i + 1, n_cases.max())]
            share = shares[fewer][..., None]
            gap = mean[fewer] + columns[self.rows[:, i], None] - mean[same]
            turned, wider = gap @ metric, second[fewer] - second[same]
            along = np.einsum("sjab,ab->sj", wider, metric)[..., None]
            along += (1 - 2 * share) * (turned * gap).sum(axis=-1, keepdims=True)
            mixed = along * gap + 2 * np.einsum("sjab,sjb->sja", wider, turned)
            third[same] += share * (third[fewer] - third[same] + (1 - share) * mixed)
            wider += ((1 - share) * gap)[..., None] * gap[..., None, :]
            second[same] += share[..., None] * wider
            mean[same] += share * gap
        return np.asarray(sample_weight[self.rows[:, 0]] @ third[np.arange(len(eta)), n_cases])

    def _tables(self, predictor: Floats) -> tuple[Floats, Floats]:
        """``after[i, set, j]`` is the log total of ways to finish from member i with j cases."""
        eta, n_cases = predictor[self.rows], self.cases.sum(axis=1).astype(int)
        eta = eta - eta.mean(axis=1, keepdims=True)
        after = np.full((eta.shape[1] + 1, len(eta), n_cases.max() + 1), -np.inf)
        after[-1, np.arange(len(eta)), n_cases] = 0
        for i in reversed(range(eta.shape[1])):
            after[i, :, -1] = after[i + 1, :, -1]
            after[i, :, :-1] = np.logaddexp(
                after[i + 1, :, :-1], after[i + 1, :, 1:] + eta[:, i, None]
            )
        return eta, after


def _members(eta: Floats, after: Floats) -> Iterator[tuple[Floats, Floats]]:
    """For each member and each j: the chance that it is case j + 1 of its set, and its share of
    the ways to have j + 1 cases so far."""
    for i, (before, shares) in enumerate(_forward(eta, after.shape[2] - 1)):
        picked = before[:, :-1] + eta[:, i, None]
        yield np.exp(picked + after[i + 1, :, 1:] - after[0, :, :1]), shares


def _forward(eta: Floats, most_cases: int) -> Iterator[tuple[Floats, Floats]]:
    """For each member: the log total of ways to have j cases before it, and its share of the ways
    to have j + 1 with it."""
    before = np.full((len(eta), most_cases + 1), -np.inf)
    before[:, 0] = 0
    for i in range(eta.shape[1]):
        picked = before[:, :-1] + eta[:, i, None]
        with_it = np.column_stack([before[:, 0], np.logaddexp(before[:, 1:], picked)])
        yield before, np.exp(picked - np.maximum(with_it[:, 1:], -1e300))
        before = with_it
