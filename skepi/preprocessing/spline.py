"""Natural cubic splines with the knots and the basis of R's ``splines::ns``."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.interpolate import BSpline
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi._estimator import Estimator, stops_searches
from skepi.data.table import Table, input_names, remember_columns, table_as_fitted
from skepi.exceptions import ExtrapolationWarning, SkepiError, TooFewDaysError, check_memory, warn

_FEWER = "Use a smaller df or fewer knots."


@dataclass(frozen=True, eq=False)
class Knots:
    """The knots of one natural cubic spline, which fix its basis.

    Attributes
    ----------
    inner : ndarray of shape (df - 1,)
        The inner knots, sorted.
    boundary : (float, float)
        The knots beyond which the spline is a straight line.

    Examples
    --------
    >>> knots = Knots.place(np.arange(10.0), df=3)
    >>> knots.inner, knots.boundary
    (array([3., 6.]), (0.0, 9.0))
    >>> knots.basis(np.array([4.0, np.nan])).round(3)
    array([[ 0.197,  0.519, -0.34 ],
           [   nan,    nan,    nan]])
    """

    inner: Floats
    boundary: tuple[float, float]

    @classmethod
    def place(
        cls,
        x: Floats,
        df: int | None = None,
        knots: Any = None,
        boundary_knots: Any = None,
        name: str = "x",
    ) -> "Knots":
        """Place knots as R does: inner ones at quantiles, boundary ones at the extremes.

        Parameters
        ----------
        x : ndarray of shape (n_rows,)
            The values. NaN is ignored.
        df : int, optional
            The number of basis columns. With neither ``df`` nor ``knots`` it is 1, a line.
        knots : array-like, optional
            Inner knots. If ``df`` is given too, it must be their number plus one.
        boundary_knots : (float, float), optional
            By default the range of ``x``. Values outside them do not count towards quantiles.
        name : str
            What to call ``x`` in messages.
        """
        x = np.asarray(x, dtype=np.float64)
        x = x[~np.isnan(x)]
        low, high = _boundary(x, boundary_knots, name)
        n_columns = 1 if df is None else _checked_df(df, name)
        if knots is None:
            _check_size(len(x), n_columns, name)
            return cls(_quantile_knots(x, n_columns, low, high, name), (low, high))
        inner = _given_knots(knots, low, high, name)
        if df is not None and n_columns != len(inner) + 1:
            raise SkepiError(
                f"The spline of {name!r} has {len(inner)} knot(s), which make df={len(inner) + 1}, "
                f"not {df}. Give either df or knots."
            )
        return cls(inner, (low, high))

    @property
    def df(self) -> int:
        """The number of basis columns."""
        return len(self.inner) + 1

    def basis(self, x: Floats) -> Floats:
        """The basis at ``x``, shaped (rows, df). A missing value gives a row of NaN."""
        x = np.asarray(x, dtype=np.float64)
        _check_size(len(x), self.df, "x")
        spline = self._spline()
        inside = np.clip(x, *self.boundary)
        basis = spline(inside)
        beyond = np.abs(x - inside) > 0
        if beyond.any():
            basis[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
        return basis

    def warn_if_far(self, x: Floats, name: str) -> None:
        """Warn if any value lies beyond the boundary by more than half its width."""
        x = np.asarray(x, dtype=np.float64)
        low, high = self.boundary
        distance = np.maximum(low - x, x - high)
        far = distance > (high - low) / 2
        if far.any():
            warn(
                f"{name!r} reaches {x[np.nanargmax(distance)]:g}, far outside the range of its "
                f"spline ({low:g} to {high:g}), on {far.sum()} row(s). The spline goes on as a "
                "straight line there. Check the units, or fit on data that cover these values.",
                ExtrapolationWarning,
            )

    def _spline(self) -> BSpline:
        """The cubic B-splines but the first, rotated to have no curvature at the boundary."""
        low, high = self.boundary
        sequence = np.concatenate([[low] * 4, self.inner, [high] * 4])
        all_but_first = np.eye(self.df + 3)[:, 1:]
        curvature = BSpline.construct_fast(sequence, all_but_first.copy(), 3)([low, high], nu=2)
        rotation = np.linalg.qr(curvature.T, mode="complete").Q
        return BSpline.construct_fast(sequence, all_but_first @ rotation[:, 2:], 3)


class NaturalSpline(TransformerMixin, Estimator):
    """The natural cubic spline basis of each chosen column, equal to R's ``splines::ns``.

    The output holds the basis alone, named ``<column>_ns1``, ``<column>_ns2``..., with no
    intercept. Beyond the boundary knots it is linear. A missing value gives NaN in its columns.

    Parameters
    ----------
    columns : str, int, list or column selector, optional
        The columns to expand. By default, all.
    df : int, optional
        Basis columns for each input column, with ``df - 1`` inner knots at its quantiles.
        3 unless ``knots`` is given.
    knots : array-like, optional
        Inner knots, in the columns' own units.
    boundary_knots : (float, float), optional
        By default, each column's range in the training data.

    Attributes
    ----------
    knots_ : dict of str to Knots
        The knots of each column.

    Examples
    --------
    >>> import pandas as pd
    >>> days = pd.DataFrame({"tmax": [18.0, 21.0, 24.0, 27.0, 33.0]})
    >>> spline = NaturalSpline("tmax", df=2).set_output(transform="pandas").fit(days)
    >>> spline.knots_["tmax"].inner
    array([24.])
    >>> list(spline.transform(days))
    ['tmax_ns1', 'tmax_ns2']
    """

    def __init__(
        self,
        columns: Any = None,
        *,
        df: int | None = None,
        knots: Any = None,
        boundary_knots: Any = None,
    ) -> None:
        self.columns = columns
        self.df = df
        self.knots = knots
        self.boundary_knots = boundary_knots

    def fit(self, X: Any, y: Any = None) -> Self:
        """Place the knots. ``y`` is ignored."""
        table = Table(X)
        names = table.names if self.columns is None else table.select(self.columns)
        if not names:
            raise SkepiError("NaturalSpline was given no columns. Name at least one.")
        df = 3 if self.df is None and self.knots is None else self.df
        self.knots_ = {
            name: Knots.place(table.numbers(name), df, self.knots, self.boundary_knots, name)
            for name in names
        }
        remember_columns(self, table)
        return self

    @stops_searches
    def transform(self, X: Any) -> Floats:
        """The basis on the training knots, shaped (rows, columns x df)."""
        check_is_fitted(self)
        table = table_as_fitted(self, X)
        width = sum(knots.df for knots in self.knots_.values())
        check_memory(table.n_rows, width, "The spline basis", _FEWER)
        blocks = []
        for name, knots in self.knots_.items():
            x = table.numbers(name)
            knots.warn_if_far(x, name)
            blocks.append(knots.basis(x))
        return np.hstack(blocks)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the basis columns."""
        called = input_names(self, input_features)
        names = [
            f"{called[name]}_ns{j + 1}"
            for name, knots in self.knots_.items()
            for j in range(knots.df)
        ]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _check_size(n_rows: int, df: int, name: str) -> None:
    check_memory(max(n_rows, df), df, f"A spline of {name!r} with df={df:,}", _FEWER)


def _checked_df(df: Any, name: str) -> int:
    if isinstance(df, bool) or not isinstance(df, Real) or df < 1 or df % 1 != 0:
        raise SkepiError(
            f"The spline of {name!r} needs a whole number of at least 1 for df, not {df!r}."
        )
    return int(float(df))


def _sorted_numbers(values: Any, what: str) -> Floats:
    error = SkepiError(f"{what} must be finite numbers, not {values!r}.")
    try:
        numbers = np.atleast_1d(np.asarray(values, dtype=np.float64))
    except (TypeError, ValueError):
        raise error from None
    if numbers.ndim != 1 or not np.isfinite(numbers).all():
        raise error
    return np.sort(numbers)


def _boundary(x: Floats, boundary_knots: Any, name: str) -> tuple[float, float]:
    if not len(x) or np.isinf(x).any():
        cause = "has infinite values. Set them to NaN" if len(x) else "has no values. Leave it out"
        raise SkepiError(f"A spline cannot be placed on {name!r}, which {cause}.")
    if boundary_knots is None:
        if x.min() == x.max():
            raise TooFewDaysError(
                f"{name!r} is constant ({x[0]:g} in {len(x)} sample(s)), so a spline of it has "
                "nothing to follow. Leave it out."
            )
        return float(x.min()), float(x.max())
    ends = _sorted_numbers(boundary_knots, f"The boundary_knots of {name!r}")
    if len(ends) != 2 or ends[0] == ends[1]:
        raise SkepiError(
            f"The boundary_knots of {name!r} must be two different numbers, not {boundary_knots!r}."
        )
    return float(ends[0]), float(ends[1])


def _given_knots(knots: Any, low: float, high: float, name: str) -> Floats:
    inner = _sorted_numbers(knots, f"The knots of {name!r}")
    outside = inner[(inner <= low) | (inner >= high)]
    if len(outside):
        raise SkepiError(
            f"The knot {outside[0]:g} of {name!r} is not strictly inside the boundary, {low:g} to "
            f"{high:g}. Knots are in the column's own units: move it, or widen boundary_knots."
        )
    return inner


def _quantile_knots(x: Floats, df: int, low: float, high: float, name: str) -> Floats:
    if df == 1:
        return np.empty(0)
    x = x[(low <= x) & (x <= high)]
    if not len(x) or x.min() == x.max():
        raise SkepiError(
            f"{name!r} does not vary between its boundary knots, {low:g} and {high:g}, so inner "
            "knots cannot be placed. Widen boundary_knots, or give knots."
        )
    levels = np.arange(1, df) / df
    inner = np.quantile(x, levels)
    if (inner == low).all() or (inner == high).all():
        return np.quantile(np.unique(x), levels)
    # As in R, knots on a boundary move an eighth of the way to the next knot, the low end first.
    inner[inner == low] += (inner[inner > low].min() - low) / 8
    inner[inner == high] -= (high - inner[inner < high].max()) / 8
    return inner
