"""Find which of many 0/1 columns has the largest Wald statistic when added to a fit.

Every candidate gets a score test from the fit's own information. That bounds its Wald statistic
from above, so only the few that could still win are refitted, and the winner is that of refitting
them all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skepi._arrays import TINY, Floats, Ints
from skepi.families.strata import Strata
from skepi.solver.fit import extend_fit
from skepi.solver.information import DenseInformation
from skepi.solver.newton import Solution, maximise

_EXPLAINED = 1e-9  # a candidate with less than this share of its information left is redundant
_TIE = 1e-7


@dataclass(frozen=True)
class Extension:
    """A fit with one candidate added."""

    candidate: int
    coef: float
    z: float
    solution: Solution


@dataclass(frozen=True)
class _ScoreTests:
    """The candidates' scores, and what each would add to the information matrix.

    ``cross`` is the new column of that matrix and ``own`` its diagonal entry. ``slopes`` regress
    each candidate on the fit's columns, and ``efficient`` is the information that is then left.
    ``usable`` are the positions of the candidates that have some left.
    """

    cross: Floats
    own: Floats
    stratum_sums: Floats
    slopes: Floats
    efficient: Floats
    scores: Floats
    usable: Ints


_Screen = tuple[Ints, Floats, Callable[[int], Extension]]
"""The usable candidates, bounds on their Wald statistics, and a function that refits one."""


def best_candidate(
    base: Solution,
    rows: Ints,
    candidates: Floats,
    *,
    least_z: float = 0.0,
    dispersion: float | None = None,
) -> Extension | None:
    """The candidate with the largest ``|z|``, if that is over ``least_z``; the first, of ties.

    ``candidates`` holds the columns' values on ``rows``; they are zero elsewhere.
    """
    if dispersion is None and base.df_residual < 2:
        return None
    screen = _screen_dense if isinstance(base.information, DenseInformation) else _screen
    usable, bounds, refit = screen(base, rows, candidates, dispersion)
    found: list[Extension] = []
    for k in np.argsort(-bounds, kind="stable"):
        if bounds[k] <= least_z:
            break
        extension = refit(int(usable[k]))
        if abs(extension.z) > least_z:
            least_z = max(least_z, abs(extension.z) * (1 - _TIE))
            found = [other for other in found if abs(other.z) > least_z] + [extension]
    return min(found, key=lambda extension: extension.candidate, default=None)


def _screen(base: Solution, rows: Ints, candidates: Floats, dispersion: float | None) -> _Screen:
    """For any layout of the information, such as a block for each place."""
    root = np.sqrt(base.weights)

    def column(j: int) -> Floats:
        values = np.zeros((len(root), 1))
        values[rows, 0] = candidates[:, j]
        return values

    def refit(j: int) -> Extension:
        fit = extend_fit(base, column(j))
        direction = fit.directions(np.eye(1))[:, 0]
        variance = direction @ fit.solve(direction)
        variance *= fit.dispersion if dispersion is None else dispersion
        return Extension(j, fit.coef[0], fit.coef[0] / np.sqrt(abs(variance) + TINY), fit)

    scores, efficient, spans = np.empty((3, candidates.shape[1]))
    for j in range(len(scores)):
        left = base.efficient_scores(column(j))[:, 0]
        scores[j], efficient[j] = left @ base.residuals, left @ left
        spans[j] = np.ptp(left / (root + TINY))
    usable = np.flatnonzero(efficient > _EXPLAINED * (base.weights[rows] @ candidates))
    bounds = _wald_upper_bounds(base, scores[usable], efficient[usable], spans[usable], dispersion)
    return usable, bounds, refit


def _screen_dense(
    base: Solution, rows: Ints, candidates: Floats, dispersion: float | None
) -> _Screen:
    """Quicker, as it works on the node's rows and borders the information matrix."""
    tests = _score_tests(base, rows, candidates)
    usable = tests.usable
    spans = 1 + np.ptp(tests.slopes[:, usable].T @ _dense(base).columns.T, axis=1)
    bounds = _wald_upper_bounds(
        base, tests.scores[usable], tests.efficient[usable], spans, dispersion
    )
    return usable, bounds, lambda j: _refit(base, tests, j, rows, candidates[:, j], dispersion)


def _dense(base: Solution) -> DenseInformation:
    assert isinstance(base.information, DenseInformation)
    return base.information


def _score_tests(base: Solution, rows: Ints, candidates: Floats) -> _ScoreTests:
    family, information, weights = base.family, _dense(base), base.weights[rows]
    sums = Strata(family.strata.codes[rows], family.strata.count).sums(candidates, weights)
    shares = sums * family.strata.inverse_totals(base.weights)[:, None]
    cross = information.columns.take(rows, axis=0).T @ (candidates * weights[:, None])
    cross -= information.stratum_sums.T @ shares
    expected = weights @ candidates
    own = expected - np.einsum("sk,sk->k", sums, shares)
    slopes = information.solve(cross)
    efficient = own - (cross * slopes).sum(axis=0)
    usable = np.flatnonzero(efficient > _EXPLAINED * expected)
    scores = base.fitted.scores[rows] @ candidates
    return _ScoreTests(cross, own, sums, slopes, efficient, scores, usable)


def _wald_upper_bounds(
    base: Solution, scores: Floats, efficient: Floats, spans: Floats, dispersion: float | None
) -> Floats:
    """``spans`` bound the range of what the fit's columns leave of each candidate.

    If a refit moves no log weight by more than d, no weight changes by more than exp(d), and so
    neither does the ratio of the Wald statistic to the score statistic. While the first Newton
    step is short, twice its reach serves as d. A candidate with a longer step gets no bound.
    """
    scores = np.abs(scores)
    if base.family.log_weight_slope == np.inf:
        return np.full(len(scores), np.inf)
    reach = 2 * base.family.log_weight_slope * scores / efficient * spans
    short = reach < 0.5
    growth = np.exp(np.minimum(reach, 0.5))
    z = scores / np.sqrt(efficient)
    if dispersion is None:
        left = np.sqrt(np.maximum(base.residuals @ base.residuals - z**2, 0))
        spread = (left - reach * growth**2 * z) / np.sqrt(growth * (base.df_residual - 1))
    else:
        spread = np.full(len(z), np.sqrt(dispersion))
    return np.divide(z * growth, spread, out=np.full(len(z), np.inf), where=short & (spread > 0))


def _refit(
    base: Solution,
    tests: _ScoreTests,
    j: int,
    rows: Ints,
    values: Floats,
    dispersion: float | None,
) -> Extension:
    family, information, rank = base.family, _dense(base), base.rank
    scale = 1 / np.sqrt(tests.own[j])
    columns = np.zeros((len(family.y), rank + 1))
    columns[:, :rank] = information.columns
    columns[rows, rank] = values * scale
    matrix = np.eye(rank + 1)
    matrix[:rank, :rank] = information.matrix
    matrix[rank, :rank] = matrix[:rank, rank] = tests.cross[:, j] * scale
    sums = np.column_stack([information.stratum_sums, tests.stratum_sums[:, j] * scale])
    start = DenseInformation(family.strata, columns, matrix, sums)
    solution = maximise(family, start, np.append(base.basis_coef, 0.0))

    variance = solution.solve(np.eye(rank + 1)[rank])[rank]
    variance *= solution.dispersion if dispersion is None else dispersion
    coef = solution.basis_coef[rank]
    return Extension(j, coef * scale, coef / np.sqrt(abs(variance) + TINY), solution)
