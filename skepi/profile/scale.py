"""From exposures in their own units to the scores that are clustered, and back."""

from dataclasses import dataclass

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.exceptions import SkepiError, listed, warn
from skepi.preprocessing.scores import centre_and_spread

_REDUNDANT = 1e-5  # of an exposure's spread, left once the others have explained it
_SPARE_ROWS = 3


@dataclass(frozen=True)
class ExposureScale:
    """Only the ``kept`` exposures are clustered.

    Every exposure is ``intercepts + kept exposures @ loadings``. Those that are ``logged`` become
    ``log(x + shift)``, before ``centre`` and ``spread`` apply.
    """

    names: list[str]
    kept: Ints
    intercepts: Floats
    loadings: Floats
    logged: Bools
    shifts: Floats
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, values: Floats, names: list[str], logged: list[str]) -> "ExposureScale":
        centre, spread = centre_and_spread(values, names)
        kept, intercepts, loadings = _independent(values, centre, spread)
        for j in np.setdiff1d(np.arange(len(names)), kept):
            sources = np.array(names)[
                kept[np.abs(loadings[:, j] * spread[kept] / spread[j]) > 1e-4]
            ]
            warn(
                f"{names[j]!r} follows from {listed(sources)}, so it plays no part in the "
                "clustering. It still gets a profile."
            )
        own, is_logged = values[:, kept], np.isin(names, logged)[kept]
        least = np.where(own > 0, own, np.inf).min(axis=0)
        shifts = np.where(is_logged & (own == 0).any(axis=0), least / 2, 0)
        unit = np.zeros(len(kept)), np.ones(len(kept))
        unscaled = cls(names, kept, intercepts, loadings, is_logged, shifts, *unit)
        scales = centre_and_spread(unscaled.scores(values), [names[j] for j in kept])
        return cls(names, kept, intercepts, loadings, is_logged, shifts, *scales)

    def scores(self, values: Floats) -> Floats:
        own = values[:, self.kept] + self.shifts
        if (undefined := self.logged & (own <= 0).any(axis=0)).any():
            raise SkepiError(
                f"{listed(np.array(self.names)[self.kept[undefined]])} has values with no log: "
                "below zero, or zero where training had none. Mend them, or leave it out of log=."
            )
        own[:, self.logged] = np.log(own[:, self.logged])
        return (own - self.centre) / self.spread

    def in_units(self, scores: Floats) -> Floats:
        """All the exposures, along the last axis."""
        own = scores * self.spread + self.centre
        own[..., self.logged] = np.exp(own[..., self.logged])
        return self.intercepts + (own - self.shifts) @ self.loadings


def _independent(values: Floats, centre: Floats, spread: Floats) -> tuple[Ints, Floats, Floats]:
    """Keep, in order, each exposure that those before it do not fix on the days that have them."""
    scores, width = (values - centre) / spread, len(centre)
    kept: list[int] = []
    intercepts, loadings = np.zeros(width), np.zeros((width, width))
    for j in range(width):
        sources = _sources(scores, kept, j)
        if sources is None:
            kept.append(j)
            loadings[j, j] = 1
        else:
            loadings[kept, j] = sources[1:] * spread[j] / spread[kept]
            intercepts[j] = centre[j] + sources[0] * spread[j] - centre @ loadings[:, j]
    return np.array(kept), intercepts, loadings[kept]


def _sources(scores: Floats, kept: list[int], j: int) -> Floats | None:
    """The intercept and slopes that give column j exactly, if any do.

    Few days may have every exposure, so the likeliest sources are tried first, one more at a time.
    """
    chosen: list[int] = []
    for _ in kept:
        fits = {k: _regress(scores, [*chosen, k], j) for k in kept if k not in chosen}
        chosen.append(min(fits, key=lambda k: fits[k][1]))
        slopes, left = fits[chosen[-1]]
        if left < _REDUNDANT:
            sources = np.zeros(1 + len(kept))
            sources[[0, *(1 + kept.index(k) for k in chosen)]] = slopes
            return sources
        if np.isinf(left) or (
            len(chosen) == 1 and _REDUNDANT < _regress(scores, kept, j)[1] < np.inf
        ):
            break
    return None


def _regress(scores: Floats, columns: list[int], j: int) -> tuple[Floats, float]:
    """The coefficients, and the typical residual; infinite if too few days have all the columns."""
    rows = scores[:, [*columns, j]]
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(np.unique(rows[:, -1])) < 2 or len(rows) <= len(columns) + _SPARE_ROWS:
        return np.empty(0), np.inf
    design = np.column_stack([np.ones(len(rows)), rows[:, :-1]])
    slopes = np.linalg.lstsq(design, rows[:, -1])[0]
    return slopes, float(np.abs(rows[:, -1] - design @ slopes).mean())
