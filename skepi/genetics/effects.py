"""An exposure's odds ratios, overall and by polygenic score, from arrays."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from skepi._arrays import Bools, Floats, Ints
from skepi.genetics.logistic import fit_logistic, informative

EFFECTS = ("overall", "low score", "high score", "high / low", "per SD of score")
FEWEST = 5
"""The fewest cases, and the fewest controls, behind any odds ratio."""

_WIDEST = np.log(100) / 1.96  # the largest standard error, per SD of exposure, that is shown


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
    """A log odds ratio, or NaN with a note that says why."""

    n_cases: int
    n_controls: int
    log_ratio: float = np.nan
    se: float = np.nan
    df: float = np.inf
    note: str = ""

    def row(self, alpha: float) -> dict[str, Any]:
        margin = stdtrit(self.df, 1 - alpha / 2) * self.se
        return {
            "odds_ratio": np.exp(self.log_ratio),
            "lower": np.exp(self.log_ratio - margin),
            "upper": np.exp(self.log_ratio + margin),
            "p_value": 2 * stdtr(self.df, -abs(self.log_ratio / self.se)),
            "n_cases": self.n_cases,
            "n_controls": self.n_controls,
            "note": self.note,
        }


def overall_effect(sample: Sample, crossed: bool = False) -> Effect:
    """With ``crossed``, the model has confounder x exposure terms, and this is at their means."""
    everyone = np.ones((1, len(sample.case)), dtype=bool)
    return _effects(sample, None, np.array([[1.0, 0.0]]), everyone, crossed, 1)[0]


def score_effects(
    sample: Sample, scores: Scores, crossed: bool = False, inflation: float = 1
) -> list[Effect]:
    """The last four of ``EFFECTS``. ``inflation`` multiplies the interactions' variances."""
    scored = ~np.isnan(scores.values)
    sample, scores = sample.take(scored), scores.take(scored)
    high, everyone = scores.high, np.ones(len(scores.high), dtype=bool)
    contrasts, members = np.array([[1.0, 0], [1, 1], [0, 1]]), np.array([~high, high, everyone])
    bands = _effects(sample, high.astype(float), contrasts, members, crossed, inflation)
    if (note := bands[0].note or bands[1].note) and not bands[2].note:
        bands[2] = Effect(bands[2].n_cases, bands[2].n_controls, note=note)
    bands[2] = replace(bands[2], df=min(band.df for band in bands))
    return bands + _effects(sample, scores.values, contrasts[2:], members[2:], crossed, inflation)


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
    modifier: Floats | None,
    contrasts: Floats,
    members: Bools,
    crossed: bool,
    inflation: float,
) -> list[Effect]:
    """Contrasts of the exposure's slope and its product with ``modifier``, from one model."""
    used = informative(sample.case, sample.sets)
    sample, members = sample.take(used), members[:, used]
    counts = [(int((m & sample.case).sum()), int((m & ~sample.case).sum())) for m in members]
    few, lone = f"fewer than {FEWEST} cases or controls", "only one cluster"
    if max(map(min, counts)) < FEWEST:
        return [Effect(*n, note=few) for n in counts]
    dfs = np.array([_n_clusters(sample, rows) - 1 for rows in members])
    if dfs.max() < 1:
        return [Effect(*n, note=lone) for n in counts]

    design = _design(sample, np.zeros(used.sum()) if modifier is None else modifier[used], crossed)
    fit = fit_logistic(design, sample.case, sample.sets)
    slopes = np.eye(2, design.shape[1])
    padded = contrasts @ slopes
    plain = np.diag(fit.covariance_of(padded)) * sample.exposure.var()
    # The extra noise is in the interaction; the slopes by band share it as they covary with it.
    covariance = fit.covariance_of(np.vstack([padded, slopes[1]]), sample.clusters)
    shared = covariance[-1, :-1] ** 2 / covariance[-1, -1] if covariance[-1, -1] > 0 else 0
    variances = np.diag(covariance)[:-1] + (inflation - 1) * shared
    estimates = fit.estimates(padded)
    notes = np.select(
        [np.min(counts, axis=1) < FEWEST, dfs < 1, ~fit.estimable(padded), plain > _WIDEST**2],
        [few, lone, "the exposure or score does not vary, given the adjustment", "separation"],
        "",
    )
    return [
        Effect(*n, note=str(note)) if note else Effect(*n, b, np.sqrt(v), df)
        for n, b, v, df, note in zip(counts, estimates, variances, dfs, notes, strict=True)
    ]


def _n_clusters(sample: Sample, rows: Bools) -> float:
    """The clusters that hold these rows' cases, or their controls if those are in fewer.

    Scores sum to zero, so the sandwich cannot see the noise of rows that all lie in one cluster.
    """
    if sample.clusters is None:
        return np.inf
    return min(len(np.unique(sample.clusters[rows & k])) for k in (sample.case, ~sample.case))


def _design(sample: Sample, modifier: Floats, crossed: bool) -> Floats:
    x, z = _centred(sample.exposure[:, None]), _centred(sample.confounders)
    return np.column_stack([x, x[:, 0] * modifier, modifier, z, *([x * z] if crossed else [])])


def _centred(columns: Floats) -> Floats:
    """Exactly 0 where constant, so that rounding is not taken for variation."""
    return np.asarray((columns - columns.mean(axis=0)) * (np.ptp(columns, axis=0) > 0))
