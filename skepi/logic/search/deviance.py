"""The rule of least deviance for a yes/no outcome, without refitting every candidate.

By convex duality, any chances that meet a model's score equations bound its drop in deviance by
twice their Kullback-Leibler divergence from the base fit. One linear step gives such chances. A
rule is refitted unless that bound shows that it cannot win.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import kl_div

from skepi._arrays import TINY, Bools, Floats, Ints
from skepi.families.binomial import MatchedSets
from skepi.solver.fit import extend_fit
from skepi.solver.information import VANISHED
from skepi.solver.newton import Solution

_TIE = 1e-7
_MARGIN = 1.5  # for sets with several cases and several controls, whose bound is approximate


def deviance_drop(base: Solution, column: Floats) -> float:
    return max(base.deviance - extend_fit(base, column[:, None]).deviance, 0.0)


def least_deviance(
    base: Solution,
    candidate: Callable[[int], tuple[Floats, Floats]],
    by_size: Iterable[Ints],
    bounds: Floats,
) -> list[int | None]:
    """For each size, the best candidate that is no larger. Ties go to the lowest number.

    ``candidate`` gives one's column and efficient scores. ``by_size`` has their numbers, the most
    promising first. ``bounds`` are any limits on their drops that are already known.
    """
    drops: dict[int, float] = {}
    leaders, bar, bound = [], -np.inf, _dual_bound(base)
    for numbers in by_size:
        for k in numbers.tolist():
            if bounds[k] >= bar:
                column, scores = candidate(k)
                if bound(scores) >= bar:
                    drops[k] = deviance_drop(base, column)
                    bar = max(bar, drops[k] - _TIE * (1 + drops[k]))
        leaders.append(min((k for k, drop in drops.items() if drop >= bar), default=None))
    return leaders


def score_bounds(
    base: Solution, cells: Bools, scores: Floats, tables: Floats, totals: Floats, slopes: Floats
) -> Floats:
    """Limits on the drops of functions of a few patterns, with no pass over rows for each.

    The divergence is at most the score statistic, if the step leaves every chance within 0 and 1.
    It does if it moves no row's predictor by more than 1.
    """
    live = _live(base)
    steps = scores[live] / np.sqrt(base.weights[live])[:, None]
    groups = [steps[rows] for rows in cells[live].T if rows.any()]
    extremes = np.array([extreme(g, axis=0) for g in groups for extreme in (np.min, np.max)])
    reach = np.abs(tables @ extremes.reshape(-1, cells.shape[1]).T).max(axis=1, initial=0)
    return np.where(np.abs(slopes) * reach <= 1, 2 * _margin(base) * totals * slopes, np.inf)


def _dual_bound(base: Solution) -> Callable[[Floats], float]:
    """From a rule's efficient scores; infinite if the step takes a chance past 0 or 1."""
    family, live, margin = base.family, _live(base), _margin(base)
    means, weights = base.means[live], base.weights[live]
    root, turns = np.sqrt(weights), None
    if isinstance(family, MatchedSets) and margin == 1:
        # Each set picks its one case, or its one control, and the weights are the chances of that.
        turns = np.where(2 * family.cases > family.strata.sizes, -1, 1)[family.strata.codes[live]]

    def bound(scores: Floats) -> float:
        change = root * scores[live] * (scores @ base.residuals / (scores @ scores + TINY))
        if turns is not None:
            return 2 * float(kl_div(weights + turns * change, weights).sum())
        divergences = kl_div(means + change, means) + kl_div(1 - means - change, 1 - means)
        return 2 * margin * float(divergences @ (means * (1 - means) / weights))

    return bound


def _live(base: Solution) -> Bools:
    """The rows that the base model does not already fit exactly."""
    return base.weights > VANISHED * base.family.null.weights


def _margin(base: Solution) -> float:
    return 1.0 if base.family.log_weight_slope < np.inf else _MARGIN
