"""The variance of weighted sums of residuals, when nearby days are correlated.

Every estimate is, to first order, ``a @ residuals`` for some influence ``a``. Its variance is taken
as the largest of three: the conventional one; that under a fitted model of the noise, which is
steady even for rare days; and a sandwich by calendar month, which assumes no model.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.optimize import nnls

from skepi._arrays import TINY, Dates, Floats, Ints, summing_matrix
from skepi.data.study import Study
from skepi.inference.noise import Noise
from skepi.solver.newton import Solution

PERSISTENCE = (0.5, 0.8, 0.95)  # day-to-day correlations: mixed, they span days to a month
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

    @classmethod
    def of_studies(cls, studies: list[Study]) -> "Calendar":
        """For their rows in turn."""
        dates = [study.dates for study in studies if study.dates is not None]
        positions = np.concatenate([study.frame.rows for study in studies])
        return cls.of(np.concatenate(dates) if dates else None, positions)


@dataclass(frozen=True)
class Autoregression:
    """An AR(1) series of unit variance, at times that may have gaps.

    Its precision is ``L diag(pivots) L'``, where L has ones on its diagonal and ``-links`` below.
    """

    persistence: float
    pivots: Floats
    links: Floats

    @classmethod
    def of(cls, gaps: Floats, persistence: float) -> "Autoregression":
        links = persistence**gaps
        return cls(persistence, np.append(1 / (1 - links**2), 1), links)

    def times(self, columns: Floats) -> Floats:
        """Its covariance, times ``columns``."""
        if not (self.links.any() and columns.size):
            return columns
        return np.asarray(lapack.dpttrs(self.pivots, -self.links, columns)[0])


@dataclass(frozen=True)
class _Process:
    """AR(1) noise in the log rate, shared by the rows of one time."""

    by_time: sparse.csc_array
    series: Autoregression

    def times(self, columns: Floats) -> Floats:
        """The covariance of the rows, times ``columns``."""
        return self.by_time.T @ self.series.times(self.by_time @ columns)

    def covariance(self, influence: Floats) -> Floats:
        sums = self.by_time @ influence
        return sums.T @ self.series.times(sums)


@dataclass(frozen=True)
class SerialNoise(Noise):
    """The Pearson residuals of a fit, as white noise plus AR(1) processes."""

    least: float  # the dispersion below which no variance is reported
    white: float
    processes: list[tuple[float, _Process]]
    residuals: Floats
    blocks: Ints
    by_month: bool

    @classmethod
    def of(
        cls,
        fit: Solution,
        calendar: Calendar,
        dispersion: float | None = None,
        *,
        by_month: bool = True,
    ) -> "SerialNoise":
        """A given ``dispersion`` sets the size of the noise; the residuals give its shape."""
        processes = _processes(calendar.times, fit.weights)
        scale = 1.0 if dispersion is None else dispersion / (fit.dispersion + TINY)
        white, *shares = scale * _match_moments(fit, processes, calendar.times)
        return cls(
            fit.dispersion if dispersion is None else dispersion,
            fit.dispersion / _pearson_bias(fit) if dispersion is None else dispersion,
            white,
            [(share, one) for share, one in zip(shares, processes, strict=True) if share > 0],
            fit.residuals * np.sqrt(scale),
            calendar.blocks,
            by_month,
        )

    def covariance(self, influence: Floats) -> Floats:
        """The model's covariance of ``influence.T @ residuals``."""
        serial = sum(share * process.covariance(influence) for share, process in self.processes)
        return self.white * (influence.T @ influence) + serial

    def variances(self, influence: Floats) -> Floats:
        """The variance to report for each column of ``influence``."""
        modelled = self.white * (influence**2).sum(axis=0)
        for share, process in self.processes:
            modelled += share * (influence * process.times(influence)).sum(axis=0)
        floor = self.least * (influence**2).sum(axis=0)
        return np.max(
            [floor, modelled, self.by_month * sandwich(influence, self.residuals, self.blocks)],
            axis=0,
        )


def sandwich(influence: Floats, residuals: Floats, blocks: Ints) -> Floats:
    """Each block is scaled up for its leverage, as the fit has absorbed that share of it."""
    by_block = summing_matrix(blocks, int(blocks.max()) + 1)
    squares = by_block @ influence**2
    leverage = np.minimum(squares / (squares.sum(axis=0) + TINY), 0.9)
    return ((by_block @ (influence * residuals[:, None])) ** 2 / (1 - leverage)).sum(axis=0)


def _pearson_bias(fit: Solution) -> float:
    """Pearson's dispersion over the one that a score has, which weighs strata by their events.

    With small overdispersed counts, the strata with the most events are also the noisiest.
    """
    strata = fit.family.strata
    squares, totals = strata.totals(fit.residuals**2), strata.totals(fit.weights)
    weighted = totals @ squares / (totals @ (strata.sizes - 1))
    return min(squares.sum() / fit.family.df / weighted, 1.0)


def _processes(times: Floats, weights: Floats) -> list[_Process]:
    distinct, slots = np.unique(times, return_inverse=True)
    by_time = summing_matrix(slots, len(distinct), np.sqrt(weights / weights.mean()))
    same_day = (0.0,) if len(distinct) < len(times) else ()
    gaps = np.diff(distinct)
    return [_Process(by_time, Autoregression.of(gaps, rho)) for rho in same_day + PERSISTENCE]


def _match_moments(fit: Solution, processes: list[_Process], times: Floats) -> Floats:
    """The non-negative mix of covariances K whose residuals are most like those seen.

    With M the fit's residual maker, ``E[r' K_i r] = sum_j share_j tr(M K_i M K_j)``. The traces
    matter, since strata and time splines take up much of the slow noise. Hutchinson's estimator,
    with fixed probes laid out in time order, gives them without any rows x rows matrix.
    """
    probes = probes_of(fit, times)
    images = [probes, *(fit.residualise(process.times(probes)) for process in processes)]
    traces = np.array([[np.vdot(a, b) for b in images] for a in images])
    traces *= fit.df_residual / traces[0, 0]
    r = fit.residuals
    seen = np.array([r @ r, *(r @ process.times(r) for process in processes)])
    return nonnegative_mix(traces, seen)


def probes_of(fit: Solution, times: Floats, seed: int = 0) -> Floats:
    """What the fit leaves of some fixed white noise, which does not depend on the row order."""
    signs = np.empty((len(times), _N_PROBES))
    order = np.lexsort((fit.weights, fit.family.y, times))
    signs[order] = np.random.default_rng(seed).choice([-1.0, 1.0], signs.shape)
    return fit.residualise(signs)


def nonnegative_mix(traces: Floats, seen: Floats) -> Floats:
    """The shares, none negative, that bring ``traces @ shares`` nearest to ``seen``."""
    values, vectors = np.linalg.eigh(traces)
    kept = values > 1e-10 * max(values[-1], 1)
    if not kept.any():
        return np.zeros(len(seen))
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    return nnls(roots[:, None] * vectors.T, vectors.T @ seen / roots)[0]
