"""The loops for normal exposures. All their random numbers are passed in.

Exposures are laid out (exposures, days), so that loops over days vectorise. A cluster's precision
is held as its root: the upper triangular F for which it is ``F' F``.
"""

from math import exp, lgamma, log, log1p, pi, sqrt

import numpy as np

from skepi._arrays import Floats, Ints
from skepi._compiled import compiled

_BLOCK = 256


@compiled
def _factor(matrix: Floats, n: int) -> float:
    """Overwrite the leading n x n lower triangle with Cholesky's. Returns its log determinant."""
    log_det = 0.0
    for j in range(n):
        for i in range(j, n):
            value = matrix[i, j]
            for k in range(j):
                value -= matrix[i, k] * matrix[j, k]
            # Beside an extreme outlier, rounding can leave a pivot at or below zero.
            matrix[i, j] = value / matrix[j, j] if i > j else sqrt(max(value, 1e-14 * matrix[j, j]))
        log_det += log(matrix[j, j])
    return log_det


@compiled
def _forward(lower: Floats, vector: Floats, n: int) -> float:
    """Solve ``lower @ x = vector`` in place. Returns ``x @ x``."""
    squares = 0.0
    for i in range(n):
        value = vector[i]
        for k in range(i):
            value -= lower[i, k] * vector[k]
        vector[i] = value / lower[i, i]
        squares += vector[i] ** 2
    return squares


@compiled
def _backward(lower: Floats, vector: Floats, n: int) -> None:
    """Solve ``lower.T @ x = vector`` in place."""
    for i in range(n - 1, -1, -1):
        value = vector[i]
        for k in range(i + 1, n):
            value -= lower[k, i] * vector[k]
        vector[i] = value / lower[i, i]


@compiled
def moments(
    values: Floats, days: Ints, labels: Ints, prior: Floats, floor: Floats, n_clusters: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each cluster's size, mean, scatter with the prior's, and that scatter's log determinant."""
    width = len(values)
    sizes, means = np.zeros(n_clusters), np.zeros((n_clusters, width))
    scatters, log_dets = np.zeros((n_clusters, width, width)), np.zeros(n_clusters)
    ends = np.zeros(n_clusters + 1, np.int64)
    for label in labels:
        sizes[label] += 1
    for k in range(1, n_clusters):
        ends[k + 1] = ends[k] + int(sizes[k - 1])
    sorted_values = np.empty((width, len(days)))
    for i in range(len(days)):
        for j in range(width):
            sorted_values[j, ends[labels[i] + 1]] = values[j, days[i]]
        ends[labels[i] + 1] += 1

    work = np.zeros((width, width))
    for k in range(n_clusters):
        for i in range(width):
            own, total = sorted_values[i, ends[k] : ends[k + 1]], 0.0
            for t in range(len(own)):
                total += own[t]
            means[k, i] = total / sizes[k]
            for t in range(len(own)):
                own[t] -= means[k, i]
            for j in range(i + 1):
                other, total = sorted_values[j, ends[k] : ends[k + 1]], 0.0
                for t in range(len(own)):
                    total += own[t] * other[t]
                total += prior[i, j] + (sizes[k] * floor[i] if i == j else 0.0)
                scatters[k, i, j] = scatters[k, j, i] = work[i, j] = total
        log_dets[k] = 2 * _factor(work, width)
    return sizes, means, scatters, log_dets


@compiled
def draw_normal_wishart(
    sizes: Floats,
    means: Floats,
    scatters: Floats,
    prior_mean: Floats,
    prior_precision: Floats,
    chi_squares: Floats,
    normals: Floats,
) -> tuple[Floats, Floats]:
    """Draw each precision by Bartlett's method, and then each mean given it."""
    n_clusters, width = means.shape
    drawn, roots = np.zeros((n_clusters, width)), np.zeros((n_clusters, width, width))
    lower, precision = np.zeros((width, width)), np.zeros((width, width))
    column = np.zeros(width)
    for k in range(n_clusters):
        for i in range(width):
            for j in range(width):
                lower[i, j], precision[i, j] = scatters[k, i, j], 0.0
        _factor(lower, width)
        for c in range(width):
            for i in range(width):
                column[i] = normals[k, i, c] if i > c else 0.0
            column[c] = sqrt(chi_squares[k, c])
            _backward(lower, column, width)
            for i in range(width):
                for j in range(width):
                    precision[i, j] += column[i] * column[j]

        for i in range(width):
            column[i] = prior_precision[i] * (prior_mean[i] - means[k, i])
            for j in range(width):
                lower[i, j] = sizes[k] * precision[i, j] + (prior_precision[i] if i == j else 0.0)
        _factor(lower, width)
        _forward(lower, column, width)
        for i in range(width):
            column[i] += normals[k, i, i]
        _backward(lower, column, width)
        _factor(precision, width)
        for i in range(width):
            drawn[k, i] = means[k, i] + column[i]
            for j in range(i + 1):
                roots[k, j, i] = precision[i, j]
    return drawn, roots


@compiled
def log_densities(values: Floats, means: Floats, roots: Floats, floor: Floats) -> Floats:
    """Each cluster's log density on each day, less what noise of variance ``floor`` would cost."""
    (width, n_days), row = values.shape, np.empty(_BLOCK)
    result = np.empty((len(means), n_days))
    for k in range(len(means)):
        constant = -0.5 * width * log(2 * pi)
        for i in range(width):
            constant += log(roots[k, i, i])
            for j in range(i, width):
                constant -= 0.5 * floor[j] * roots[k, i, j] ** 2
        for start in range(0, n_days, _BLOCK):
            block = result[k, start : start + _BLOCK]
            for t in range(len(block)):
                block[t] = constant
            for i in range(width):
                for t in range(len(block)):
                    row[t] = 0.0
                for j in range(i, width):
                    weight, mean, own = roots[k, i, j], means[k, j], values[j, start:]
                    for t in range(len(block)):
                        row[t] += weight * (own[t] - mean)
                for t in range(len(block)):
                    block[t] -= 0.5 * row[t] ** 2
    return result


@compiled
def _condition(
    values: Floats,
    day: int,
    gaps: Ints,
    mean: Floats,
    precision: Floats,
    lower: Floats,
    score: Floats,
) -> float:
    """The log of the integral over a day's ``gaps``, relative to the density at their values.

    It leaves their precision's factor in ``lower``, and their whitened gradient in ``score``.
    """
    for a in range(len(gaps)):
        total = 0.0
        for j in range(len(mean)):
            total += precision[gaps[a], j] * (mean[j] - values[j, day])
        score[a] = total
        for b in range(a + 1):
            lower[a, b] = precision[gaps[a], gaps[b]]
    log_det = _factor(lower, len(gaps))
    return 0.5 * (len(gaps) * log(2 * pi) + _forward(lower, score, len(gaps))) - log_det


@compiled
def integrate_gaps(
    result: Floats,
    values: Floats,
    days: Ints,
    starts: Ints,
    gaps: Ints,
    means: Floats,
    precisions: Floats,
) -> None:
    """Make log densities those of what was observed. ``starts`` say whose the ``gaps`` are."""
    lower, score = np.zeros((len(values), len(values))), np.zeros(len(values))
    for k in range(len(means)):
        mean, precision = means[k], precisions[k]
        for i in range(len(days)):
            own = gaps[starts[i] : starts[i + 1]]
            result[k, days[i]] += _condition(values, days[i], own, mean, precision, lower, score)


@compiled
def fill_gaps(
    labels: Ints,
    values: Floats,
    days: Ints,
    starts: Ints,
    gaps: Ints,
    means: Floats,
    precisions: Floats,
    normals: Floats,
) -> None:
    """Draw each missing value given its day's cluster and its day's other exposures."""
    lower, score = np.zeros((len(values), len(values))), np.zeros(len(values))
    for i in range(len(days)):
        own, k = gaps[starts[i] : starts[i + 1]], labels[days[i]]
        _condition(values, days[i], own, means[k], precisions[k], lower, score)
        for a in range(len(own)):
            score[a] += normals[starts[i] + a]
        _backward(lower, score, len(own))
        for a in range(len(own)):
            values[own[a], days[i]] += score[a]


@compiled
def allocate(
    values: Floats,
    days: Ints,
    sides: Ints,
    uniforms: Floats,
    sizes: Floats,
    means: Floats,
    scatters: Floats,
    df: float,
    floor: Floats,
    least: float,
) -> float:
    """Sequential allocation to two clusters that the first two days begin; its log probability.

    Each goes by its Student-t predictive density, given the moments so far, which are updated in
    place. With no ``uniforms`` the ``sides`` are given. It gives up on falling below ``least``.
    """
    width = len(values)
    step, lowers = np.zeros(width), np.zeros((2, width, width))
    factored, constants, fits = np.zeros(2), np.zeros(2), np.zeros(2)
    log_probability = 0.0
    for i in range(len(days)):
        if i >= 2:
            for s in range(2):
                for j in range(width):
                    step[j] = values[j, days[i]] - means[s, j]
                distance = _forward(lowers[s], step, width) * factored[s] / (factored[s] + 1)
                fits[s] = constants[s] - 0.5 * (df + factored[s]) * log1p(distance)
            lead = fits[1] - fits[0]
            odds = exp(lead) * sizes[1] / sizes[0]
            if len(uniforms):
                sides[i] = uniforms[i] * (1 + odds) > 1
            log_probability -= log1p(1 / odds if sides[i] else odds)
            if log_probability < least:
                return -np.inf

        s = sides[i]
        sizes[s] += 1
        for j in range(width):
            step[j] = values[j, days[i]] - means[s, j]
            means[s, j] += step[j] / sizes[s]
            weighted = step[j] * (sizes[s] - 1) / sizes[s]
            for k in range(j + 1):
                scatters[s, j, k] += weighted * step[k]
            scatters[s, j, j] += floor[j]
        if sizes[s] > 1.1 * factored[s]:  # a factor that is a little stale serves as well
            n = factored[s] = sizes[s]
            for j in range(width):
                for k in range(j + 1):
                    lowers[s, j, k] = scatters[s, j, k]
            constants[s] = lgamma((df + n) / 2) - lgamma((df + n - width) / 2)
            constants[s] += 0.5 * width * log(n / (n + 1)) - _factor(lowers[s], width)
    return log_probability
