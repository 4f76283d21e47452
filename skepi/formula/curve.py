"""An exposure's place in a regression: its basis, its lags, and the days it was seen on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skepi._arrays import Floats
from skepi.data.lagged import Lagged
from skepi.formula.expression import Expression


@dataclass(frozen=True)
class Curve:
    """A line, a spline or a cross-basis of one exposure, whose columns start at ``first``.

    Attributes
    ----------
    expression, state
        The term and what it learned, such as knots. Without an expression the basis is a line.
    lags : ndarray of shape (lags from 0, lag columns)
        The basis over lags. It is ``[[1 / scale]]`` for an exposure that has none.
    values, events, events_ahead : ndarray
        For each day: the exposure, the outcome, and its mean over the lags that follow.
    width : int
        The number of columns of all the model's exposures.
    scale : float
        What the term's columns are multiplied by to give the basis.
    """

    name: str
    expression: Expression | None
    state: dict[str, Any]
    lags: Floats
    values: Floats
    events: Floats
    events_ahead: Floats
    first: int
    width: int
    scale: float = 1.0

    @classmethod
    def line(cls, name: str, values: Floats, y: Floats, position: int, width: int) -> Self:
        return cls(name, None, {}, np.ones((1, 1)), values, y, y, position, width)

    @classmethod
    def of(
        cls,
        expression: Expression,
        state: dict[str, Any],
        x: Any,
        y: Floats,
        first: int,
        width: int,
    ) -> Self:
        name = expression.variables[0].name
        if isinstance(x, Lagged):
            return cls(name, expression, state, _cross_basis(state).lags, *x.days(), first, width)
        return cls(name, expression, state, np.ones((1, 1)), x, y, y, first, width)._standardised()

    def basis(self, x: Floats) -> Floats:
        """A row for each value of the exposure."""
        if self.expression is None:
            return x[:, None]
        (variable,) = self.expression.variables
        if variable.history:
            return _cross_basis(self.state).exposure(x)
        values = self.expression.evaluate({variable: x}, self.state)
        columns = np.transpose([*values.values()]) if isinstance(values, dict) else values
        return self.scale * np.asarray(columns, dtype=float).reshape(len(x), -1)

    def contrasts(self, steps: Floats, lags: Floats | None = None) -> Floats:
        """On all the model's columns, for each row of ``steps`` in the basis and each row of
        ``lags`` in turn. By default the lags are summed."""
        own = np.kron(steps, self.lags.sum(axis=0, keepdims=True) if lags is None else lags)
        return np.pad(own, [(0, 0), (self.first, self.width - self.first - own.shape[1])])

    @cached_property
    def n_basis(self) -> int:
        return self.basis(self.percentiles).shape[1]

    @property
    def threshold(self) -> tuple[str, float] | None:
        """For a slope "above" or "below" a threshold: that word, and the threshold."""
        if self.expression is None or not self.expression.variables[0].history:
            return None
        basis = _cross_basis(self.state)
        return (basis.shape, basis.knots) if basis.shape in ("above", "below") else None

    @property
    def is_slope(self) -> bool:
        return self.threshold is not None or self.is_line

    @cached_property
    def is_line(self) -> bool:
        return self.n_basis == 1 and np.allclose(self.basis(self.percentiles).T, self.percentiles)

    @cached_property
    def percentiles(self) -> Floats:
        """From the 0th to the 100th."""
        return np.quantile(self.values, np.linspace(0, 1, 101))

    def summed(self) -> Self:
        """As a model of its own, with a coefficient for each column of the basis."""
        return replace(self, lags=np.ones((1, 1)), first=0, width=self.n_basis)

    def placed_on(self, values: Floats) -> Self:
        """The same term, with its knots placed on other values."""
        state: dict[str, Any] = {}
        if self.expression is not None:
            (variable,) = self.expression.variables
            x: Any = values
            if variable.history:
                x = Lagged.of_windows(np.repeat(values[:, None], variable.history.lag + 1, axis=1))
                x = x.modelled(None)
            self.expression.evaluate({variable: x}, state)
        none = np.zeros(len(values))
        placed = replace(self, state=state, values=values, events=none, events_ahead=none)
        return placed if len(self.lags) > 1 else placed._standardised()

    def _standardised(self) -> Self:
        """Orthonormal columns, as of ``poly``, shrink as rows are added. With a variance of 1
        instead, their coefficients mean the same in series of any length, and can be pooled."""
        columns = self.basis(self.values) / self.scale
        orthonormal = np.allclose(columns.T @ columns, np.eye(columns.shape[1]), atol=1e-6)
        scale = np.sqrt(len(columns)) if orthonormal and self.expression else 1.0
        return replace(self, scale=scale, lags=np.full((1, 1), 1 / scale))


def _cross_basis(state: dict[str, Any]) -> Any:
    return next(own["basis"] for own in state.values() if "basis" in own)
