"""Days of particle pollution that fall into known clusters."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.utils import Bunch

from skepi._arrays import Floats
from skepi._parameters import check_count, check_number, generator
from skepi.exceptions import SkepiError, check_memory
from skepi.simulate import series

# Typical levels in a city like London: a count of particles per cubic centimetre, then ug/m3.
_METRICS = {
    "number": 21000, "pm10": 26, "pm25": 16, "nitrate": 3.5, "sulphate": 2.8, "chloride": 1.1,
    "black_smoke": 6.5, "primary_pm10": 4, "primary_pm25": 2.6, "secondary_pm10": 11,
    "secondary_pm25": 8, "carbon": 2.2,
}  # fmt: skip
_VARIATION = 0.08  # within a cluster, as a share of the typical level


def make_profiles(
    n_days: int = 1461,
    *,
    n_exposures: int = 12,
    rate_ratios: Sequence[float] = (0.95, 1.0, 1.15),
    shares: Sequence[float] | None = None,
    separation: float = 6.0,
    mean_count: float = 22,
    sigma: float = 0.05,
    missing: float = 0.0,
    start: Any = "2002-01-01",
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
) -> Bunch:
    """Simulate daily deaths whose rate depends on a cluster of multivariate normal exposures.

    The defaults have the size of the London study of Pirani et al. (2015). Deaths also follow the
    season and a quadratic in temperature.

    Parameters
    ----------
    n_days, n_exposures : int
    rate_ratios : sequence of float
        One for each cluster. Only their ratios to each other matter.
    shares : sequence of float, optional
        Each cluster's relative size. By default each is half the one before.
    separation : float
        The distance from each cluster's centre to the next, in standard deviations within one.
    mean_count : float
    sigma : float
        The standard deviation of each day's error in the log rate.
    missing : float
        The share of exposure values that are missing, at random.
    start, random_state
        As in ``make_day_types``.

    Returns
    -------
    sklearn.utils.Bunch
        frame : DataFrame
            ``date``, ``deaths``, ``temperature`` and the exposures.
        exposures : list of str
            Their names.
        labels, rate_ratio, expected : ndarray of shape (n_days,)
            Each day's cluster, its ratio to the geometric mean over all days, and expected deaths.
        cluster_rate_ratios : ndarray of shape (n_clusters,)
            Each cluster's true ratio.
        means : ndarray of shape (n_clusters, n_exposures)
            Each cluster's true means.
        probabilities : callable
            From complete rows of exposures to each cluster's true probability.

    Examples
    --------
    >>> make_profiles(random_state=0).frame.shape
    (1461, 15)
    """
    rng, dates = generator(random_state), series.consecutive_days(start, n_days)
    ratios = np.array([check_number("A rate ratio", ratio, 0) for ratio in rate_ratios])
    sizes = (
        0.5 ** np.arange(len(ratios))
        if shares is None
        else np.array([check_number("A share", s, 0) for s in shares])
    )
    if not 0 < len(sizes) == len(ratios):
        raise SkepiError("rate_ratios needs one or more values, and shares as many.")
    width = check_count("n_exposures", n_exposures)
    n_matrices = len(dates) + 4 * len(ratios)
    check_memory(n_matrices, width**2, "The days' covariances", "Lower n_days or n_exposures.")
    metrics = _METRICS | {f"metric{j + 1}": 5 for j in range(len(_METRICS), width)}
    names, typical = [*metrics][:width], np.array([*metrics.values()][:width], dtype=float)
    means, covariances = _clusters(
        rng, len(ratios), typical, check_number("separation", separation, 0, closed="left")
    )

    labels = rng.choice(len(ratios), n_days, p=sizes / sizes.sum())
    noise = np.einsum(
        "tij,tj->ti", np.linalg.cholesky(covariances)[labels], rng.standard_normal((n_days, width))
    )
    values = means[labels] + noise
    values[rng.random(values.shape) < check_number("missing", missing, 0, 1, closed="left")] = (
        np.nan
    )
    ratios /= np.exp(np.log(ratios[labels]).mean())
    temperature = series.weather(rng, dates)[0]
    expected = series.baseline(dates, temperature, mean_count) * ratios[labels]
    errors = check_number("sigma", sigma, 0, 3, closed="left") * rng.standard_normal(n_days)
    columns = {"date": dates, "deaths": rng.poisson(expected * np.exp(errors - sigma**2 / 2))}
    frame = pd.DataFrame(
        columns | {"temperature": temperature} | dict(zip(names, values.T, strict=True))
    )
    return Bunch(
        frame=frame,
        exposures=names,
        labels=labels,
        rate_ratio=ratios[labels],
        expected=expected,
        cluster_rate_ratios=ratios,
        means=means,
        probabilities=partial(
            _probabilities,
            sizes,
            means / typical,
            covariances / np.outer(typical, typical),
            typical,
        ),
    )


def _clusters(
    rng: np.random.Generator, n_clusters: int, typical: Floats, separation: float
) -> tuple[Floats, Floats]:
    """Exposures share one factor within a cluster, and rise from each cluster to the next."""
    width = len(typical)
    correlation = 0.5 * np.eye(width) + 0.5
    steps = np.abs(rng.standard_normal((n_clusters, width))) ** 2
    steps *= separation / np.sqrt((steps @ np.linalg.inv(correlation) * steps).sum(axis=1))[:, None]
    centres, spread = steps.cumsum(axis=0) - steps[0], _VARIATION * typical
    spreads = spread * rng.uniform(0.8, 1.25, (n_clusters, width))
    return typical + centres * spread, correlation * spreads[:, None] * spreads[:, :, None]


def _probabilities(
    sizes: Floats, means: Floats, covariances: Floats, typical: Floats, rows: Any
) -> Floats:
    values = np.asarray(rows, dtype=float) / typical
    logs = [
        multivariate_normal(m, c).logpdf(values) for m, c in zip(means, covariances, strict=True)
    ]
    return np.asarray(softmax(np.column_stack(logs) + np.log(sizes), axis=1))
