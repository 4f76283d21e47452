"""The priors of profile regression."""

from dataclasses import dataclass
from math import lgamma, log, pi
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skepi._arrays import Floats
from skepi._parameters import check_number
from skepi.exceptions import SkepiError
from skepi.profile.scale import ExposureScale

_WITHIN = 0.25  # of the covariance of all days
_FAR = 15.0  # median absolute deviations, or about ten standard deviations


class StudentT(NamedTuple):
    """A Student t distribution about zero."""

    df: float
    scale: float

    def log_density(self, x: Floats) -> Floats:
        spread = self.df * self.scale**2
        constant = lgamma((self.df + 1) / 2) - lgamma(self.df / 2) - log(pi * spread) / 2
        return constant - (self.df + 1) / 2 * np.log1p(x * x / spread)

    def slope(self, x: Floats) -> Floats:
        return -(self.df + 1) * x / (self.df * self.scale**2 + x * x)

    @property
    def curvature(self) -> float:
        """Its mean over the distribution."""
        return (self.df + 1) / (self.df + 3) / self.scale**2

    def draw(self, rng: np.random.Generator, n: int) -> Floats:
        return self.scale * rng.standard_t(self.df, n)


@dataclass(frozen=True)
class ExposurePrior:
    """Means are N(mean, mean_sd**2), and precisions Wishart(inverse(scatter), df)."""

    mean: Floats
    mean_sd: Floats
    scatter: Floats
    df: float
    floor: Floats


@dataclass(frozen=True)
class OutcomePrior:
    effect: StudentT
    coef: StudentT
    sigma_scale: float
    precision: tuple[float, float] | None

    def log_sigma(self, sigma: float) -> float:
        """Up to a constant."""
        if self.precision is None:
            return -0.5 * (sigma / self.sigma_scale) ** 2
        shape, rate = self.precision
        return -(2 * shape + 1) * log(sigma) - rate / sigma**2


@dataclass(frozen=True, eq=False, kw_only=True)
class Priors:
    """The priors of ``ProfileRegressionDP``. All but two are the paper's by default.

    Those of the exposures are in the exposures' own units, after any log. Each is one number, or
    one for each exposure.

    Parameters
    ----------
    concentration : (float, float) or float
        The shape and rate of its gamma prior, or a value to hold it at.
    mean, mean_sd : optional
        Of the normal prior on a cluster's mean. By default the exposures' means and ranges.
    covariance : array of shape (n_exposures, n_exposures), optional
        The inverse of a cluster's prior mean precision. By default a quarter of the exposures'
        covariance, with values over 15 median absolute deviations from the median drawn in to
        there. The paper takes all of it, which blurs small clusters and merges neighbours.
    df : float, optional
        Of the Wishart prior on a cluster's precision. By default the number of exposures.
    variance_floor : optional
        The least variance within a cluster, which keeps rounded values from forming clusters of
        their own. By default that of the rounding, in an exposure with ties.
    effect, coef : (float, float)
        The degrees of freedom and scale of the Student t priors on a cluster's log rate, and on a
        confounder's coefficient per standard deviation.
    sigma_scale : float
        Of the half-normal prior on sigma, which lets it reach zero.
    precision : (float, float), optional
        Instead, the shape and rate of a gamma prior on ``1 / sigma**2``.

    References
    ----------
    Pirani et al. (2015). Analysing the health effects of simultaneous exposure to physical and
    chemical properties of airborne particles.
    """

    concentration: tuple[float, float] | float = (2.0, 1.0)
    mean: ArrayLike | None = None
    mean_sd: ArrayLike | None = None
    covariance: ArrayLike | None = None
    df: float | None = None
    variance_floor: ArrayLike | None = None
    effect: tuple[float, float] = (7.0, 2.5)
    coef: tuple[float, float] = (7.0, 2.5)
    sigma_scale: float = 0.5
    precision: tuple[float, float] | None = None

    def _of_concentration(self) -> tuple[float, float] | float:
        if np.ndim(self.concentration):
            return _pair("concentration", self.concentration)
        return check_number("concentration", self.concentration, 0)

    def _of_outcome(self) -> OutcomePrior:
        return OutcomePrior(
            StudentT(*_pair("effect", self.effect)),
            StudentT(*_pair("coef", self.coef)),
            check_number("sigma_scale", self.sigma_scale, 0),
            None if self.precision is None else _pair("precision", self.precision),
        )

    def _of_exposures(self, scores: Floats, scale: ExposureScale) -> ExposurePrior:
        """On the scale of the ``scores``, for the exposures that are not redundant."""
        width, spread = scores.shape[1], scale.spread

        def each(name: str, default: Floats, centre: Floats | float = 0, power: int = 1) -> Floats:
            given = getattr(self, name)
            if given is None:
                return default
            values = _numbers(name, given, [(), (len(scale.names),)]) * np.ones(len(scale.names))
            return (values[scale.kept] - centre) / spread**power

        mean_sd = each("mean_sd", np.nanmax(scores, axis=0) - np.nanmin(scores, axis=0))
        floor = each("variance_floor", np.array([*map(_rounding_variance, scores.T)]), power=2)
        if mean_sd.min() <= 0 or floor.min() < 0:
            raise SkepiError(
                "The prior's mean_sd must be above 0, and its variance_floor not below."
            )
        df = float(width) if self.df is None else check_number("df", self.df, width - 1)
        covariance = _WITHIN * _robust_covariance(scores)
        if self.covariance is not None:
            given = _numbers("covariance", self.covariance, [(len(scale.names),) * 2])
            covariance = given[np.ix_(scale.kept, scale.kept)] / np.outer(spread, spread)
            if not np.allclose(covariance, covariance.T) or np.linalg.eigvalsh(covariance)[0] <= 0:
                raise SkepiError("The prior's covariance must be symmetric and positive definite.")
        mean = each("mean", np.nanmean(scores, axis=0), scale.centre)
        return ExposurePrior(mean, mean_sd, np.ascontiguousarray(df * covariance), df, floor)


def _pair(name: str, values: ArrayLike) -> tuple[float, float]:
    first, second = _numbers(name, values, [(2,)]).tolist()
    return check_number(name, first, 0), check_number(name, second, 0)


def _numbers(name: str, values: ArrayLike, shapes: list[tuple[int, ...]]) -> Floats:
    numbers = np.asarray(values)
    if (
        numbers.dtype.kind not in "fiu"
        or numbers.shape not in shapes
        or not np.isfinite(numbers).all()
    ):
        raise SkepiError(
            f"The prior's {name} must be finite numbers of shape {shapes[-1]}, not {values!r:.60}."
        )
    return numbers.astype(float)


def _rounding_variance(values: Floats) -> float:
    """A cluster on one rounded value is then no denser than a smooth distribution is there."""
    values = values[~np.isnan(values)]
    steps = np.diff(np.unique(values))
    return float(np.median(steps) ** 2 / 12) if len(steps) + 1 < len(values) else 0.0


def _robust_covariance(scores: Floats) -> Floats:
    """From the days that have both of each pair, and mended if that leaves it indefinite."""
    frame = pd.DataFrame(scores.clip(-_FAR, _FAR))
    spreads, correlations = frame.std().to_numpy(), frame.corr().fillna(0).to_numpy()
    values, vectors = np.linalg.eigh(correlations)
    return vectors * values.clip(max(-values[0], 1e-9)) @ vectors.T * np.outer(spreads, spreads)
