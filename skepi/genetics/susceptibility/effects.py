"""An exposure's odds ratios, overall and by polygenic score, from arrays."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from skepi._arrays import Bools, Floats, Ints
from skepi.genetics.susceptibility.firth import Profile
from skepi.genetics.susceptibility.logistic import LogisticFit, fit_logistic, informative
from skepi.genetics.susceptibility.terms import interaction_terms, overall_terms
from skepi.inference.intervals import interval_table

EFFECTS = ("overall", "low score", "high score", "high / low", "per SD of score")
FEWEST = 5
"""The fewest cases, and the fewest controls, behind any odds ratio."""

_LONE = "only one cluster"
_WIDEST = np.log(100) / 1.96  # the largest standard error, per SD of exposure, that is shown
_TOLERATED_BIAS = 0.1  # as a share of the log odds ratio, or of its standard error if that is more


@dataclass(frozen=True)
class Sample:
    """Cases and controls. ``exposure`` is on the scale that odds ratios are per unit of."""

    case: Bools
    exposure: Floats
    confounders: Floats
    sets: Ints | None = None
    clusters: Ints | None = None

    def take(self, rows: Bools) -> Self:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})


@dataclass(frozen=True)
class Scores:
    """Each row's standardised score, NaN if it has none, and whether the score is high."""

    values: Floats
    high: Bools

    def take(self, rows: Bools) -> Self:
        return replace(self, values=self.values[rows], high=self.high[rows])


@dataclass(frozen=True)
class Effect:
    """A log odds ratio, or NaN with a note that says why.

    Firth's estimate has a ``profile`` for its limits and p-value. ``stretch`` is how many times
    larger ``se`` is than the likelihood alone makes it.
    """

    n_cases: int
    n_controls: int
    log_ratio: float = np.nan
    se: float = np.nan
    df: float = np.inf
    profile: Profile | None = None
    stretch: float = 1
    note: str = ""

    def row(self, alpha: float, per: float = 1) -> dict[str, float | str]:
        reach = np.array([-1, 1]) * stdtrit(self.df, 1 - alpha / 2)
        if self.profile is None:
            limits, z = self.log_ratio + reach * self.se, abs(self.log_ratio / self.se)
        else:
            limits = np.array([self.profile.limit(side * self.stretch) for side in reach])
            z = self.profile.distance_to_zero() / self.stretch
        method = "maximum likelihood" if self.profile is None else "Firth"
        estimate, p_value = np.array([per * self.log_ratio]), 2 * stdtr(self.df, [-z])
        ratio = interval_table("odds_ratio", estimate, np.sort(per * limits)[:, None], p_value)
        return {
            "n_cases": self.n_cases,
            "n_controls": self.n_controls,
            **{name: column[0] for name, column in ratio.items()},
            "method": "" if self.note else method,
            "note": self.note,
        }


def overall_effect(sample: Sample, crossed: bool = False, correct: bool = True) -> Effect:
    """With ``crossed``, the model has confounder x exposure terms, and this is at their means.

    It is the maximum likelihood estimate, or with ``correct``, Firth's if that one is biased.
    """
    sample = sample.take(informative(sample.case, sample.sets))
    everyone = np.ones((1, len(sample.case)), dtype=bool)
    terms = partial(overall_terms, sample.exposure, sample.confounders, crossed)
    tolerance = _TOLERATED_BIAS if correct else None
    return _effects(sample, terms, np.array([[1.0, 0.0]]), everyone, tolerance)[0]


def score_effects(
    sample: Sample, scores: Scores, crossed: bool = False, inflation: float = 1
) -> list[Effect]:
    """The last four of ``EFFECTS``. ``inflation`` multiplies the interactions' variances.

    These models have many terms for their size, so they always take Firth's penalty.
    """
    used = ~np.isnan(scores.values)
    used[used] = informative(sample.case[used], sample.take(used).sets)
    sample, scores = sample.take(used), scores.take(used)
    terms = partial(
        interaction_terms, sample.case, sample.exposure, sample.confounders, crossed, scores.values
    )
    by_band, by_score = partial(terms, scores.high.astype(float)), partial(terms, scores.values)
    high, everyone = scores.high, np.ones(len(scores.high), dtype=bool)
    contrasts, members = np.array([[1.0, 0], [1, 1], [0, 1]]), np.array([~high, high, everyone])
    bands = _effects(sample, by_band, contrasts, members, 0, inflation)
    if (note := bands[0].note or bands[1].note) and not bands[2].note:
        bands[2] = Effect(bands[2].n_cases, bands[2].n_controls, note=note)
    bands[2] = replace(bands[2], df=min(band.df for band in bands))
    n_clusters = _n_clusters(sample, _off_mode(scores.values, sample.clusters))
    (slope,) = _effects(sample, by_score, contrasts[2:], members[2:], 0, inflation)
    if n_clusters < 2 and not slope.note:
        slope = Effect(slope.n_cases, slope.n_controls, note=_LONE)
    return [*bands, replace(slope, df=n_clusters - 1)]


def even_cut(scores: Floats) -> float:
    """The value that splits scores most evenly into those below it and the rest."""
    values, counts = np.unique(scores, return_counts=True)
    return float(values[np.abs(counts.cumsum() - counts - len(scores) / 2).argmin()])


def standardised(scores: Floats) -> Floats:
    """NaN throughout if the scores do not vary."""
    if len(scores) < 2 or np.ptp(scores) < 1e-12 * np.abs(scores).max() or not scores.any():
        return np.full(len(scores), np.nan)
    return np.asarray((scores - scores.mean()) / scores.std())


def _effects(
    sample: Sample,
    terms: Callable[[], Floats],
    contrasts: Floats,
    members: Bools,
    tolerance: float | None,
    inflation: float = 1,
) -> list[Effect]:
    """Contrasts of the exposure's slope and its interaction, from one model of informative rows."""
    counts = [(int((m & sample.case).sum()), int((m & ~sample.case).sum())) for m in members]
    few = f"fewer than {FEWEST} cases or controls"
    if max(map(min, counts)) < FEWEST:
        return [Effect(*n, note=few) for n in counts]
    dfs = np.array([_n_clusters(sample, rows) - 1 for rows in members])
    if dfs.max() < 1:
        return [Effect(*n, note=_LONE) for n in counts]

    design = terms()
    fit = fit_logistic(design, sample.case, sample.sets)
    slopes = np.eye(2, design.shape[1])
    padded = contrasts @ slopes
    plain = np.diag(fit.covariance_of(padded)) * sample.exposure.var()
    estimable = fit.basis.estimable(padded)
    notes = np.select(
        [np.min(counts, axis=1) < FEWEST, dfs < 1, ~estimable, plain > _WIDEST**2],
        [few, _LONE, "the exposure or score does not vary, given the adjustment", "separation"],
        "",
    )
    firth = _corrected(fit, padded[notes == ""], tolerance)
    fit = firth or fit
    # The extra noise is in the interaction; the slopes by band share it as they covary with it.
    covariance = fit.covariance_of(np.vstack([padded, slopes[1]]), sample.clusters)
    has_interaction = fit.basis.estimable(slopes)[1] and covariance[-1, -1] > 0
    shared = covariance[-1, :-1] ** 2 / covariance[-1, -1] if has_interaction else 0
    variances = np.diag(covariance)[:-1] + (inflation - 1) * shared
    estimates, own = fit.estimates(padded), np.diag(fit.covariance_of(padded))

    def effect(j: int) -> Effect:
        profile = firth.profile(padded[j]) if firth else None
        se, stretch = np.sqrt([variances[j], variances[j] / own[j]])
        return Effect(*counts[j], estimates[j], se, dfs[j], profile, stretch)

    return [Effect(*counts[j], note=str(n)) if n else effect(j) for j, n in enumerate(notes)]


def _corrected(fit: LogisticFit, contrasts: Floats, tolerance: float | None) -> LogisticFit | None:
    """Firth's fit if it moves any contrast by ``tolerance`` or more."""
    if tolerance is not None and len(contrasts):
        firth = fit.penalised()
        estimates, errors = fit.estimates(contrasts), np.diag(fit.covariance_of(contrasts)) ** 0.5
        bias = np.abs(estimates - firth.estimates(contrasts))
        if (bias >= tolerance * np.maximum(np.abs(estimates), errors)).any():
            return firth
    return None


def _off_mode(scores: Floats, clusters: Ints | None) -> Bools:
    """The rows that inform a slope in the score: all but those at the value most clusters share."""
    if clusters is not None and len(scores):
        values, counts = np.unique(np.unique([scores, clusters], axis=1)[0], return_counts=True)
        if counts.max() > 1:
            return np.asarray(scores != values[counts.argmax()])
    return np.ones(len(scores), dtype=bool)


def _n_clusters(sample: Sample, rows: Bools) -> float:
    """The clusters that hold these rows' cases, or their controls if those are in fewer.

    Scores sum to zero, so the jackknife cannot see the noise of rows that all lie in one cluster.
    """
    if sample.clusters is None:
        return np.inf
    return min(len(np.unique(sample.clusters[rows & k])) for k in (sample.case, ~sample.case))
