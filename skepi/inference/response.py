"""The tables of an exposure-response curve, for one model or for a pool of places."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skepi._arrays import TINY, Floats, Ints
from skepi._parameters import check_number, error_rate
from skepi.exceptions import SkepiError
from skepi.formula.curve import Curve
from skepi.inference.diagnostics import counts_and_fractions
from skepi.inference.effects import Effects
from skepi.inference.selection import critical_value

PARTS = ("cold", "heat", "total")
_N_DRAWS = 2000


class Estimates(Protocol):
    """Coefficients, and the errors of contrasts on them."""

    @property
    def coef(self) -> Floats: ...
    def effects(self, contrasts: Floats) -> Effects: ...
    def covariance(self, contrasts: Floats) -> Floats: ...


@dataclass(frozen=True)
class Response:
    """A curve with its estimates. A ``reference`` of None is the point of least risk, or a slope's
    threshold, or 0 for a line. A curve that is not ``estimable`` takes the median."""

    curve: Curve
    estimates: Estimates
    estimable: bool = True

    def reference(self, given: float | None) -> float:
        if given is not None:
            return check_number("reference", given)
        if threshold := self.curve.threshold:
            return threshold[1]
        return 0.0 if self.curve.is_line else float(self.curve.percentiles[self.least])

    @cached_property
    def least(self) -> int:
        """The whole percentile, from the 1st to the 99th, at which the curve is lowest."""
        return 1 + int(np.argmin(self._searched @ self._summed_coef)) if self.estimable else 50

    def steps(self, at: Floats, reference: float) -> Floats:
        basis = self.curve.basis(np.append(at, reference))
        return basis[:-1] - basis[-1]

    def exposure_response(
        self, at: ArrayLike | None, reference: float | None, confidence_level: float
    ) -> pd.DataFrame:
        curve = self.curve
        lowest, highest = curve.percentiles[[0, -1]]
        values = np.linspace(lowest, highest, 101) if at is None else _values(at)
        effects = self.estimates.effects(
            curve.contrasts(self.steps(values, self.reference(reference)))
        )
        if reference is None and not curve.is_slope:
            effects = effects.widened(self._cost_of_choice(values, confidence_level))
        table = effects.table(confidence_level)
        shares = np.linspace(0, 100, len(curve.values))
        table.insert(0, "percentile", np.interp(values, np.sort(curve.values), shares))
        return self.stated(table, reference).set_axis(pd.Index(values, name=curve.name))

    def lag_response(
        self, at: ArrayLike | None, reference: float | None, confidence_level: float
    ) -> pd.DataFrame:
        curve, values = self.curve, self.lagged_values(at)
        contrasts = curve.contrasts(self.steps(values, self.reference(reference)), curve.lags)
        index = pd.MultiIndex.from_product(
            [values, range(len(curve.lags))], names=[curve.name, "lag"]
        )
        table = self.estimates.effects(contrasts).table(confidence_level)
        return self.stated(table, reference).set_axis(index)

    def lagged_values(self, at: ArrayLike | None) -> Floats:
        if len(self.curve.lags) == 1:
            name = self.curve.name
            raise SkepiError(f"{name!r} has no lags. Give it as 'distributed_lag({name}, 21)'.")
        return self.curve.percentiles[[1, 99]] if at is None else _values(at)

    def minimum_risk(self, confidence_level: float) -> dict[str, float]:
        if self.curve.is_line:
            raise SkepiError(
                f"The effect of {self.curve.name!r} is a line, which has no point of least risk. "
                f"Give it a curve, such as 'ns({self.curve.name}, 4)'."
            )
        self._check_estimable()
        alpha, percentiles = error_rate(confidence_level), self.curve.percentiles
        drawn = percentiles[1 + self._drawn_least]
        lower, upper = np.quantile(drawn, [alpha / 2, 1 - alpha / 2], method="nearest")
        value = percentiles[self.least]
        limits = {"lower": min(lower, value), "upper": max(upper, value)}
        return {"value": value, **limits, "percentile": self.least}

    def burden(self, reference: float) -> tuple[Floats, Floats, float]:
        """For the days below the reference, those above it and all: the events that they account
        for, and the derivative of that by the summed coefficients. Then all events.

        A day's share, ``1 - 1 / ratio``, is of the mean events of the lags that follow it
        (Gasparrini and Leone 2014, looking forward).
        """
        curve = self.curve
        self._check_estimable()
        if not (known := ~np.isnan(curve.events_ahead)).any():
            raise SkepiError(
                f"No day is followed by {len(curve.lags) - 1} days that are modelled, so events "
                f"due to {curve.name!r} cannot be counted. Use a shorter lag or a longer season."
            )
        values, ahead = curve.values[known], curve.events_ahead[known]
        total = float(np.nansum(curve.events))
        steps = self.steps(values, reference)
        spared = np.exp(-steps @ self._summed_coef)
        sides = np.array([values < reference, values > reference, np.ones(len(values), bool)])
        events = sides * ahead * total / ahead.sum()
        return events @ (1 - spared), (events * spared) @ steps, total

    def attributable(self, reference: float | None, confidence_level: float) -> pd.DataFrame:
        counts, slopes, total = self.burden(self.reference(reference))
        effects = self.estimates.effects(self.curve.contrasts(slopes))
        cost = self.cost_to_burden(reference, confidence_level)
        return self.stated(burden_table(counts, total, effects, confidence_level, cost), reference)

    def cost_to_burden(self, reference: float | None, confidence_level: float) -> Floats:
        """How much further each part's lower limit must reach. A reference that was chosen for
        being lowest overstates the burden, so the choice is made again on draws of the curve."""
        if reference is not None or self.curve.is_line:
            return np.ones(len(PARTS))
        points = self._searched @ self._root
        below = np.tri(len(points), k=-1)  # the percentiles stand for the days
        sides = np.array([below, below.T, below + below.T])
        parts = sides @ points - sides.sum(axis=2, keepdims=True) * points
        parts /= np.linalg.norm(parts, axis=2, keepdims=True) + TINY
        return _excess((parts[:, self._drawn_least] * self._draws).sum(axis=2).T, confidence_level)

    def stated(self, table: pd.DataFrame, reference: float | None) -> pd.DataFrame:
        value = self.reference(reference)
        return table.assign(reference=value, relative_to=f"{self.curve.name} = {value:.4g}")

    def _check_estimable(self) -> None:
        if not self.estimable:
            raise SkepiError(
                f"The curve of {self.curve.name!r} cannot be estimated. Take it out of the "
                "adjustment if it is there, or use fewer knots."
            )

    @cached_property
    def _summed_coef(self) -> Floats:
        return self._summing @ self.estimates.coef

    @cached_property
    def _summing(self) -> Floats:
        """Of a basis that holds a constant, as ``cr`` does, only differences can be estimated."""
        curve, steps = self.curve, np.eye(self.curve.n_basis)
        if curve.n_basis > 1 and np.allclose(self._searched.sum(axis=1), 1):
            steps -= 1 / curve.n_basis
        return curve.contrasts(steps)

    @cached_property
    def _searched(self) -> Floats:
        return self.curve.basis(self.curve.percentiles[1:-1])

    @cached_property
    def _root(self) -> Floats:
        """A square root of the summed coefficients' covariance."""
        values, vectors = np.linalg.eigh(np.nan_to_num(self.estimates.covariance(self._summing)))
        return vectors * np.sqrt(values.clip(0)) @ vectors.T

    @cached_property
    def _draws(self) -> Floats:
        return np.random.default_rng(0).standard_normal((_N_DRAWS, self.curve.n_basis))

    @cached_property
    def _drawn_least(self) -> Ints:
        return np.argmin((self._summed_coef + self._draws @ self._root) @ self._searched.T, axis=1)

    def _cost_of_choice(self, at: Floats, confidence_level: float) -> Floats:
        """How much wider an interval must be because its reference was chosen for being lowest.

        The choice is made again on draws of the curve. It costs nothing where the minimum is clear.
        """
        points = self.curve.basis(at) @ self._root
        lowest, draws = (self._searched @ self._root)[self._drawn_least], self._draws
        errors = draws @ points.T - (draws * lowest).sum(axis=1)[:, None]
        variances = (
            (points**2).sum(axis=1) - 2 * lowest @ points.T + (lowest**2).sum(axis=1)[:, None]
        )
        z = errors / np.sqrt(np.maximum(variances, 1e-12 * variances.max() + TINY))
        return _excess(z, confidence_level)


def _excess(z: Floats, confidence_level: float) -> Floats:
    """Each column's upper critical value, as a multiple of the normal one, and at least 1."""
    alpha = error_rate(confidence_level)
    return np.maximum(np.quantile(z, 1 - alpha / 2, axis=0) / critical_value(np.log(alpha)), 1)


def burden_table(
    counts: Floats, total: float, effects: Effects, confidence_level: float, cost: Floats
) -> pd.DataFrame:
    """By the delta method on the log of the events that would be left. ``cost`` multiplies the
    lower margins."""
    left, margins = total - counts, effects.limits(confidence_level) - effects.estimate
    margins[0] *= cost
    lower, upper = total - left * np.exp(-margins / left)
    table = counts_and_fractions([counts, lower, upper], total)
    return table.set_axis(pd.Index(PARTS, name="part"))


def _values(at: ArrayLike) -> Floats:
    """In the order given."""
    given = np.atleast_1d(np.asarray(at, dtype=object))
    if given.ndim > 1 or not given.size:
        raise SkepiError("at must be one or more values of the exposure.")
    return np.array([check_number("Each of at", value) for value in given])
