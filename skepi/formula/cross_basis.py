"""The cross-basis of a distributed lag non-linear model (Gasparrini, Armstrong and Kenward 2010).

With a basis B of the exposure and a basis C over the lags, column (j, k) on day t is the sum over
lags l of ``B_j(x[t - l]) * C_k(l)``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from skepi._arrays import Floats
from skepi._parameters import check_choice, check_count, check_numbers, check_quantiles
from skepi.data.lagged import Lagged
from skepi.exceptions import SkepiError
from skepi.preprocessing.spline import Knots

_SHAPES = ("spline", "line", "above", "below")


@dataclass(frozen=True)
class CrossBasis:
    """``knots`` are a spline's, or a threshold. ``lags`` is C, with a row for each lag."""

    shape: str
    knots: Knots | float
    lags: Floats

    def exposure(self, x: Floats) -> Floats:
        """B, with a row for each value."""
        if isinstance(self.knots, Knots):
            return self.knots.basis(x)
        if self.shape == "line":
            return x[:, None]
        return np.maximum((x - self.knots) * (1 if self.shape == "above" else -1), 0)[:, None]

    def columns(self, x: Lagged) -> Floats:
        windows = x.windows(self.exposure(x.calendar))
        products = windows.reshape(-1, len(self.lags)) @ self.lags
        return products.reshape(len(windows), windows.shape[1] * self.lags.shape[1])


def distributed_lag(
    x: Lagged,
    *,
    shape: str = "spline",
    knots: Sequence[float] | float | None = None,
    quantiles: Sequence[float] | float = (0.1, 0.75, 0.9),
    boundary_knots: Sequence[float] | None = None,
    lag_knots: int | Sequence[float] | str = 3,
    _state: dict[str, Any],
    _name: str,
) -> Floats:
    """The formula term. Its ``lag``, ``date`` and ``by`` were used when ``x`` was read.

    ``knots`` are in the exposure's units. Without them, they are at the ``quantiles`` of all days.
    """
    if "basis" not in _state:
        days = x.days()[0]
        given = knots is not None
        places = (
            check_numbers("knots", knots)
            if given
            else np.quantile(days, check_quantiles(quantiles))
        )
        placed: Knots | float = 0.0
        if check_choice("shape", shape, _SHAPES) == "spline":
            if "carried" in _state or not given:  # tied or held-out values may not reach a knot
                low, high = Knots.place(days, None, None, boundary_knots, _name).boundary
                places = np.unique(places[(places > low) & (places < high)])
            placed = Knots.place(days, None, places, boundary_knots, _name)
        elif shape != "line":
            if len(places) != 1:
                raise SkepiError(f"{_name} needs one threshold, as knots=25 or quantiles=0.9.")
            placed = float(places[0])
        elif given:
            raise SkepiError(f"A line has no knots. For a threshold in {_name}, use shape='above'.")
        _state.update(basis=CrossBasis(shape, placed, lag_basis(x.lag, lag_knots)), carried={})
    elif isinstance(spline := _state["basis"].knots, Knots):
        spline.warn_if_far(x.current, _name)
    return _state["basis"].columns(x)


def lag_basis(lag: int, knots: int | Sequence[float] | str) -> Floats:
    """A natural spline with an intercept, or a column for each lag if there are as few.

    A number of knots are equally spaced on the log scale, as by dlnm's ``logknots``.
    """
    if isinstance(knots, str):
        check_choice("lag_knots, if it is text,", knots, ["each"])
        return np.eye(lag + 1)
    if isinstance(knots, Integral):
        n_knots = check_count("lag_knots", knots, least=0)
        inner = np.exp((1 + np.log(max(lag, 1))) * np.arange(1, n_knots + 1) / (n_knots + 1) - 1)
    else:
        inner = check_numbers("lag_knots", knots)
        if inner[0] <= 0 or inner[-1] >= lag:
            raise SkepiError(f"lag_knots must lie between 0 and the lag, {lag}, not at {knots}.")
    if len(inner) + 2 > lag:
        return np.eye(lag + 1)
    lags = np.arange(lag + 1.0)
    spline = Knots.place(lags, None, inner, name="the lags").basis(lags)
    return np.column_stack([np.ones(lag + 1), spline])
