"""The variance of weighted sums of residuals, when nearby days are correlated.

Every estimate is, to first order, ``a @ residuals`` for some weights ``a``. Its variance is taken
as the largest of three: the conventional one; that under a fitted model of the noise, which is
steady even for rare days; and a sandwich by calendar month, which assumes no model.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_banded
from scipy.optimize import nnls

from skepi._arrays import Dates, Floats, Ints
from skepi.poisson.counts import TINY, summing_matrix
from skepi.poisson.fit import Solution

_PERSISTENCE = (0.5, 0.8, 0.95)  # day-to-day correlations: mixed, they span days to a month
_N_PROBES = 16
_BLOCK = 30  # steps in a block, where the rows are not days


@dataclass(frozen=True)
class Calendar:
    """Each row's time, in steps, and the block of time that holds it."""

    times: Floats
    blocks: Ints

    @classmethod
    def of(cls, dates: Dates | None, positions: Ints) -> "Calendar":
        """Without dates, a row's position is its time."""
        if dates is None:
            return cls(positions.astype(float), positions // _BLOCK)
        days = (dates - dates.min()).astype(np.int64)
        gaps = np.diff(np.unique(days))
        step = float(np.median(gaps)) if len(gaps) else 1.0
        months = dates.astype("datetime64[M]").astype(np.int64)
        blocks = months - months.min() if step == 1 else (days / step // _BLOCK).astype(np.int64)
        return cls(days / step, blocks)


@dataclass(frozen=True)
class _Process:
    """AR(1) noise in the log rate, shared by the rows of one time."""

    persistence: float
    by_time: sparse.csc_array
    precision: Floats  # tridiagonal, in LAPACK's banded form

    @classmethod
    def of(cls, by_time: sparse.csc_array, gaps: Floats, persistence: float) -> "_Process":
        links = persistence**gaps
        precision = np.zeros((3, len(gaps) + 1))
        precision[0, 1:] = precision[2, :-1] = -links / (1 - links**2)
        precision[1] = 1
        precision[1, 1:] += links**2 / (1 - links**2)
        precision[1, :-1] += links**2 / (1 - links**2)
        return cls(persistence, by_time, precision)

    def smooth(self, sums: Floats) -> Floats:
        return solve_banded((1, 1), self.precision, sums, check_finite=False)

    def times(self, columns: Floats) -> Floats:
        """The covariance of the rows, times ``columns``."""
        return self.by_time.T @ self.smooth(self.by_time @ columns)

    def covariance(self, weights: Floats) -> Floats:
        sums = self.by_time @ weights
        return sums.T @ self.smooth(sums)


@dataclass(frozen=True)
class Noise:
    """The Pearson residuals of a fit, as white noise plus AR(1) processes."""

    dispersion: float
    least: float  # the dispersion below which no variance is reported
    white: float
    processes: list[tuple[float, _Process]]
    residuals: Floats
    blocks: Ints

    @classmethod
    def of(cls, fit: Solution[Any], calendar: Calendar, dispersion: float | None = None) -> "Noise":
        """A given ``dispersion`` sets the size of the noise; the residuals give its shape."""
        processes = _processes(calendar.times, fit.means)
        scale = 1.0 if dispersion is None else dispersion / (fit.dispersion + TINY)
        order = np.lexsort((fit.means, fit.counts.y, calendar.times))
        white, *shares = scale * _match_moments(fit, processes, order)
        return cls(
            fit.dispersion if dispersion is None else dispersion,
            fit.dispersion / _pearson_bias(fit) if dispersion is None else dispersion,
            white,
            [(share, one) for share, one in zip(shares, processes, strict=True) if share > 0],
            fit.residuals * np.sqrt(scale),
            calendar.blocks,
        )

    def covariance(self, weights: Floats) -> Floats:
        """The model's covariance of ``weights.T @ residuals``."""
        serial = sum(share * process.covariance(weights) for share, process in self.processes)
        return self.white * weights.T @ weights + serial

    def naive_variances(self, weights: Floats) -> Floats:
        return self.dispersion * (weights**2).sum(axis=0)

    def variances(self, weights: Floats) -> Floats:
        """The variance to report for each column of ``weights``."""
        modelled = self.white * (weights**2).sum(axis=0)
        for share, process in self.processes:
            modelled += share * (weights * process.times(weights)).sum(axis=0)
        floor = self.least * (weights**2).sum(axis=0)
        return np.max([floor, modelled, self._sandwich(weights)], axis=0)

    def _sandwich(self, weights: Floats) -> Floats:
        """Each block is scaled up for its leverage, as the fit has absorbed that share of it."""
        by_block = summing_matrix(self.blocks, int(self.blocks.max()) + 1)
        squares = by_block @ weights**2
        leverage = np.minimum(squares / (squares.sum(axis=0) + TINY), 0.9)
        return ((by_block @ (weights * self.residuals[:, None])) ** 2 / (1 - leverage)).sum(axis=0)


def _pearson_bias(fit: Solution[Any]) -> float:
    """Pearson's dispersion over the one that a score has, which weighs strata by their events.

    With small overdispersed counts, the strata with the most events are also the noisiest.
    """
    counts = fit.counts
    squares = np.bincount(counts.strata, fit.residuals**2)
    weighted = counts.totals @ squares / (counts.totals @ (np.bincount(counts.strata) - 1))
    return min(squares.sum() / counts.df / weighted, 1.0)


def _processes(times: Floats, means: Floats) -> list[_Process]:
    distinct, slots = np.unique(times, return_inverse=True)
    by_time = summing_matrix(slots, len(distinct), np.sqrt(means / means.mean()))
    same_day = (0.0,) if len(distinct) < len(times) else ()
    return [_Process.of(by_time, np.diff(distinct), rho) for rho in same_day + _PERSISTENCE]


def _match_moments(fit: Solution[Any], processes: list[_Process], order: Ints) -> Floats:
    """The non-negative mix of covariances K whose residuals are most like those seen.

    With M the fit's residual maker, ``E[r' K_i r] = sum_j share_j tr(M K_i M K_j)``. The traces
    matter, since strata and time splines take up much of the slow noise. Fixed random probes,
    laid out in time order, estimate them without any rows x rows matrix.
    """
    signs = np.empty((len(order), _N_PROBES))
    signs[order] = np.random.default_rng(0).choice([-1.0, 1.0], signs.shape)
    probes = fit.residualise(signs)
    images = [probes, *(fit.residualise(process.times(probes)) for process in processes)]
    traces = np.array([[np.vdot(a, b) for b in images] for a in images])
    traces *= fit.df_residual / traces[0, 0]
    r = fit.residuals
    seen = np.array([r @ r, *(r @ process.times(r) for process in processes)])

    values, vectors = np.linalg.eigh(traces)
    kept = values > 1e-10 * values[-1]
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    return nnls(roots[:, None] * vectors.T, vectors.T @ seen / roots)[0]
