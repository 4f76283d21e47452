"""Multivariate random-effects meta-regression of places' estimates, by REML.

Place i gives ``coef_i ~ N(U_i b, S_i + Psi)`` (Gasparrini, Armstrong and Kenward 2012). The pooled
estimates and the conventional errors are those of that model. The default errors also allow for
serial correlation, for noise that places share, and for how little a few places say about Psi.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc, fdtrc

from skepi._arrays import TINY, Floats, Ints
from skepi.inference.effects import Effects


@dataclass(frozen=True)
class PlaceEstimates:
    """One place's coefficients, with their conventional and their default covariance.

    ``errors`` has a row for each of the ``periods``: that month's part in the coefficients' error.
    """

    measure: str
    coef: Floats
    naive: Floats
    default: Floats
    periods: Ints
    errors: Floats
    df: float = np.inf

    def of_contrasts(self, contrasts: Floats) -> Self:
        used = contrasts.any(axis=0)  # the others may be NaN
        own, square = contrasts[:, used], np.ix_(used, used)
        return replace(
            self,
            coef=own @ self.coef[used],
            naive=own @ self.naive[square] @ own.T,
            default=own @ self.default[square] @ own.T,
            errors=self.errors[:, used] @ own.T,
        )

    def effects(self, contrasts: Floats) -> Effects:
        own = self.of_contrasts(contrasts)
        naive, se = (np.sqrt(np.abs(np.diagonal(matrix))) for matrix in (own.naive, own.default))
        return Effects(self.measure, own.coef, naive, se, df=self.df)

    def covariance(self, contrasts: Floats) -> Floats:
        return self.of_contrasts(contrasts).default


@dataclass(frozen=True)
class MetaAnalysis:
    """``design`` has a row for each place: a 1, and then its moderators, which are centred."""

    places: Sequence[PlaceEstimates]
    design: Floats

    @cached_property
    def coefs(self) -> Floats:
        return np.array([place.coef for place in self.places])

    @cached_property
    def within(self) -> Floats:
        return np.array([place.naive for place in self.places])

    @cached_property
    def noise(self) -> Floats:
        return np.array([place.default for place in self.places])

    @property
    def df(self) -> int:
        return len(self.design) - self.design.shape[1]

    @property
    def is_unstructured(self) -> bool:
        """With fewer places, Psi is taken to be a multiple of the mean of the S_i."""
        return self.df > self.coefs.shape[1] or self.coefs.shape[1] == 1

    @cached_property
    def between(self) -> Floats:
        """Psi. It is found as ``L L'``, on a scale where the mean of the S_i is the identity."""
        root = np.linalg.cholesky(self.within.mean(axis=0))
        whiten, n = np.linalg.inv(root), len(root)
        coefs, within = self.coefs @ whiten.T, whiten @ self.within @ whiten.T
        if self.is_unstructured:
            shapes = np.eye(n * n).reshape(-1, n, n)[np.tri(n, dtype=bool).ravel()]
        else:
            shapes = np.eye(n)[None]

        def loss(entries: Floats) -> tuple[float, Floats]:
            factor = np.tensordot(entries, shapes, axes=1)
            fit = _Weighted(coefs, within + factor @ factor.T, self.design)
            return fit.restricted_deviance(), np.tensordot(shapes, 2 * fit.slope() @ factor)

        left = _Weighted(coefs, within, self.design).residuals
        spread = np.linalg.cholesky(left.T @ left / self.df + 0.1 * np.eye(n))
        start = np.tensordot(shapes, spread) / (shapes**2).sum(axis=(1, 2))
        found = minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-7})
        factor = root @ np.tensordot(found.x, shapes, axes=1)
        return factor @ factor.T

    @cached_property
    def cautious_between(self) -> Floats:
        """Psi, a standard error higher. What is said of single places is only as right as Psi, and
        an estimate that is too low, often zero, would make them all seem alike."""
        return self.between + (self.between + self.within.mean(axis=0)) * np.sqrt(2 / self.df)

    @cached_property
    def fit(self) -> "_Weighted":
        return _Weighted(self.coefs, self.within + self.between, self.design)

    def pooled(self, term: int = 0) -> "Combination":
        """The mean over places, or else the change for a unit of one column of the moderators."""
        own = np.kron(np.eye(self.design.shape[1])[[term]], np.eye(self.coefs.shape[1]))
        return Combination(self, own @ self.fit.weights, own @ self.fit.covariance @ own.T)

    def shrunken(self, place: int) -> "Combination":
        """One place's best linear unbiased prediction (BLUP).

        Its conventional covariance adds the whole of the mean's, as though none of the place's
        own estimate were kept. That errs a little on the safe side here, but far in a sum.
        """
        fit, between = self.fit, self.between
        targets = np.zeros_like(self.within)
        targets[place] = np.eye(len(between))
        mean = fit.designs[place] @ fit.covariance @ fit.designs[place].T
        naive = mean + between - between @ fit.precisions[place] @ between
        return replace(self.of_shrunken(targets), naive=naive)

    def of_shrunken(self, targets: Floats) -> "Combination":
        """The sum over places of ``targets[i]`` times the BLUP of place i."""
        fit, kept = self.fit, targets @ self.between @ self.fit.precisions
        weights = kept + ((targets - kept) @ fit.designs).sum(axis=0) @ fit.weights
        naive = _summed(weights, self.within) + _summed(weights - targets, self.between)
        return Combination(self, weights, naive, targets)

    def heterogeneity(self) -> dict[str, float]:
        """Cochran's Q. The default one is on the scale of the noise that places do not share, and
        never exceeds the conventional one."""
        df, noisy = self.df * self.coefs.shape[1], _Weighted(self.coefs, self.noise, self.design)
        naive = _Weighted(self.coefs, self.within, self.design).squares
        own = min(noisy.squares / noisy.unshared(self.errors_by_period), naive)
        figures: dict[str, float] = {"df": df}
        for prefix, q in ("", own), ("naive_", naive):
            figures |= {f"{prefix}statistic": q, f"{prefix}p_value": chdtrc(df, q)}
            figures[f"{prefix}i_squared"] = max(1 - df / (q + TINY), 0)
        return figures

    def moderator_test(self, terms: Sequence[int]) -> dict[str, float]:
        """Wald's test. The default one takes Knapp and Hartung's scale and F."""
        own = np.kron(np.eye(self.design.shape[1])[[*terms]], np.eye(self.coefs.shape[1]))
        own = np.linalg.solve(np.linalg.cholesky(own @ self.fit.covariance @ own.T), own)
        effects = Combination(self, own @ self.fit.weights, np.eye(len(own))).effects(
            np.eye(len(own))
        )
        naive, df_left = effects.estimate @ effects.estimate, self.df * self.coefs.shape[1]
        statistic = naive / max((effects.se**2).mean(), self.fit.squares / df_left, 1)
        return {
            "df": len(own),
            "statistic": statistic,
            "p_value": fdtrc(len(own), self.df, statistic / len(own)),
            "naive_statistic": naive,
            "naive_p_value": chdtrc(len(own), naive),
        }

    @cached_property
    def errors_by_period(self) -> Floats:
        """Shaped (places, periods, coefficients), with zeros where a place has no days."""
        periods = np.unique(np.concatenate([place.periods for place in self.places]))
        errors = np.zeros((len(self.places), len(periods), self.coefs.shape[1]))
        for own, place in zip(errors, self.places, strict=True):
            own[np.searchsorted(periods, place.periods)] = place.errors
        return errors


@dataclass(frozen=True)
class Combination:
    """The sum over places of ``weights[i] @ coef_i``, with its conventional covariance.

    With ``targets`` it estimates the same sum of these places' own true coefficients, and
    otherwise a mean over all places like them.
    """

    meta: MetaAnalysis
    weights: Floats
    naive: Floats
    targets: Floats | None = None

    @cached_property
    def coef(self) -> Floats:
        return np.einsum("irc,ic->r", self.weights, self.meta.coefs)

    def effects(self, contrasts: Floats) -> Effects:
        """The wider of two intervals: that of the model, and that of the places' own scatter."""
        meta, naive = self.meta, _diagonal(contrasts, self.naive)
        noise, between = (_diagonal(contrasts, part) for part in self._parts)
        ratio, shared_df = self._sharing(contrasts)
        shared, other = (ratio - 1) * noise, None
        se, df = _satterthwaite((np.maximum(noise + between, naive), np.inf), (shared, shared_df))
        if self.targets is None:
            # Shared noise scatters no place, so each one's own share of it is missed as well.
            unseen = shared * (1 + 1 / meta.df)
            other = _satterthwaite((self._scatter(contrasts), meta.df), (unseen, shared_df))
        measure, estimate = meta.places[0].measure, contrasts @ self.coef
        return Effects(measure, estimate, np.sqrt(naive), se, df=df, other=other)

    def covariance(self, contrasts: Floats) -> Floats:
        shape, se = contrasts @ sum(self._parts) @ contrasts.T, self.effects(contrasts).se
        scale = se / np.sqrt(np.diagonal(shape) + TINY)
        return scale[:, None] * shape * scale

    def prediction_variances(self, contrasts: Floats) -> Floats:
        """Of the true effect in a new place."""
        return self.effects(contrasts).se ** 2 + _diagonal(contrasts, self.meta.cautious_between)

    @cached_property
    def _parts(self) -> tuple[Floats, Floats]:
        """The covariance from each place's own noise, and from the differences between places."""
        meta, noise = self.meta, _summed(self.weights, self.meta.noise)
        if self.targets is None:
            return noise, _summed(self.weights, meta.between)
        return noise, _summed(self.weights - self.targets, meta.cautious_between)

    def _scatter(self, contrasts: Floats) -> Floats:
        """The larger of Hartung and Knapp's variance and the sandwich over places (CR2), which
        holds when the weights are wrong. Each residual is short by its leverage."""
        fit, weights = self.meta.fit, contrasts @ self.weights
        parts = np.einsum("irc,ic->ir", weights, fit.residuals)
        expected = ((weights @ fit.covariances) * weights).sum(axis=2)
        left = ((weights @ fit.residual_covariances) * weights).sum(axis=2)
        ratios = parts**2 / (np.abs(left) + TINY)
        sandwich = (expected * ratios).sum(axis=0)
        return np.maximum(expected.sum(axis=0) * ratios.mean(axis=0), sandwich)

    def _sharing(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """How many times the noise's variance is that of independent places, with the degrees of
        freedom of that. It is the sandwich of Driscoll and Kraay, over that of each alone."""
        sums, squares = self._by_period
        by_period = _diagonal(contrasts, squares)
        together, alone = ((sums @ contrasts.T) ** 2).sum(axis=0), by_period.sum(axis=0) + TINY
        n_periods = 1 / (((by_period / alone) ** 2).sum(axis=0) + 1e-9)
        # Heat rests on few months, which may hide what the other estimates show to be shared.
        unit = np.linalg.pinv(squares.sum(axis=0), 1e-10, hermitian=True)
        overall = np.vdot(unit, sums.T @ sums) / max(np.vdot(unit, squares.sum(axis=0)), 1)
        return np.maximum(together / alone, max(overall, 1)), np.maximum(n_periods - 1, 1)

    @cached_property
    def _by_period(self) -> tuple[Floats, Floats]:
        """For each period, the sum over places of their parts in the error, and of the squares."""
        parts = (self.meta.errors_by_period @ self.weights.swapaxes(1, 2)).swapaxes(0, 1)
        return parts.sum(axis=1), parts.swapaxes(1, 2) @ parts


@dataclass(frozen=True)
class _Weighted:
    """Generalised least squares of the places' coefficients, with known covariances."""

    coefs: Floats
    covariances: Floats
    design: Floats

    @cached_property
    def designs(self) -> Floats:
        return np.kron(self.design[:, None], np.eye(self.coefs.shape[1]))

    @cached_property
    def precisions(self) -> Floats:
        return np.linalg.inv(self.covariances)

    @cached_property
    def covariance(self) -> Floats:
        return np.linalg.inv(
            (self.designs.swapaxes(1, 2) @ self.precisions @ self.designs).sum(axis=0)
        )

    @cached_property
    def weights(self) -> Floats:
        return self.covariance @ self.designs.swapaxes(1, 2) @ self.precisions

    @cached_property
    def residuals(self) -> Floats:
        return self.coefs - self.designs @ np.einsum("irc,ic->r", self.weights, self.coefs)

    @cached_property
    def residual_covariances(self) -> Floats:
        return self.covariances - self.designs @ self.covariance @ self.designs.swapaxes(1, 2)

    @property
    def squares(self) -> float:
        return float(np.einsum("ia,iab,ib", self.residuals, self.precisions, self.residuals))

    def unshared(self, errors: Floats) -> float:
        """The ``squares`` of each period's errors, over what they would be if places' errors were
        independent. Shared noise moves places together, and so makes this small."""
        scaled = errors @ self.precisions
        parts = scaled @ self.designs @ np.linalg.cholesky(self.covariance)
        total = np.vdot(errors, scaled)
        together, apart = total - (parts.sum(axis=0) ** 2).sum(), total - (parts**2).sum()
        return float(max(together / apart, 1e-6)) if apart > 0 else 1.0

    def restricted_deviance(self) -> float:
        logs = np.linalg.slogdet(self.covariances)[1].sum() - np.linalg.slogdet(self.covariance)[1]
        return float(logs + self.squares)

    def slope(self) -> Floats:
        """The restricted deviance's derivative by a matrix that is added to every covariance."""
        scaled = np.einsum("iab,ib->ia", self.precisions, self.residuals)
        expected = self.precisions @ self.residual_covariances @ self.precisions
        return expected.sum(axis=0) - scaled.T @ scaled


def _satterthwaite(*parts: tuple[Floats, Floats | float]) -> tuple[Floats, Floats]:
    """The standard error and degrees of freedom of a sum of variances, each with its own."""
    total = np.sum([variance for variance, _ in parts], axis=0)
    inverse = sum((variance / (total + TINY)) ** 2 / df for variance, df in parts)
    return np.sqrt(total), 1 / np.maximum(inverse, 1e-12)


def _summed(weights: Floats, covariances: Floats) -> Floats:
    """The covariance of a sum over independent places, each times its ``weights``."""
    return (weights @ covariances @ weights.swapaxes(1, 2)).sum(axis=0)


def _diagonal(contrasts: Floats, matrix: Floats) -> Floats:
    return np.abs(((contrasts @ matrix) * contrasts).sum(axis=-1))
