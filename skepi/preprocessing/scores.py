"""Modified z-scores, which outliers do not move."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi._estimator import Estimator, stops_searches
from skepi.data.table import Table, input_names, remember_columns, table_as_fitted
from skepi.exceptions import SkepiError, TooFewDaysError, listed

_MEDIAN_OVER_MEAN = 0.8453  # of the absolute deviations of a normal distribution


def centre_and_spread(values: Floats, names: list[str]) -> tuple[Floats, Floats]:
    """Each column's median and median absolute deviation, or what stands in for one of zero."""
    varies = np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)
    if not varies.all():
        raise TooFewDaysError(
            f"{listed(np.array(names)[~varies])} is constant or missing in the {len(values)} "
            "sample(s), so it has no scale. Leave it out."
        )
    centre = np.nanmedian(values, axis=0)
    deviations = np.abs(values - centre)
    spread = np.nanmedian(deviations, axis=0)
    return centre, np.where(spread > 0, spread, _MEDIAN_OVER_MEAN * np.nanmean(deviations, axis=0))


class ModifiedZScore(TransformerMixin, Estimator):
    """Scale columns as ``(x - median) / MAD``, where MAD is the median absolute deviation.

    Missing values stay missing. If over half a column is one value, such as zero, its MAD is zero.
    Then 0.8453 times the mean absolute deviation stands in, which is the MAD for normal data.

    Parameters
    ----------
    columns : str, int, list or column selector, optional
        By default all. The others are not passed on.

    Attributes
    ----------
    columns_ : list of str
    center_, scale_ : ndarray of shape (n_columns,)

    Examples
    --------
    >>> ModifiedZScore().fit_transform([[1], [2], [4], [100], [3]]).ravel()
    array([-2., -1.,  1., 97.,  0.])
    """

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each column's median and MAD. ``y`` is ignored."""
        table = Table(X)
        names = table.names if self.columns is None else table.select(self.columns)
        if not names:
            raise SkepiError("ModifiedZScore was given no columns. Name at least one.")
        self.center_, self.scale_ = centre_and_spread(table.matrix(names), names)
        self.columns_ = names
        remember_columns(self, table)
        return self

    @stops_searches
    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return (table_as_fitted(self, X).matrix(self.columns_) - self.center_) / self.scale_

    def inverse_transform(self, X: Any) -> Floats:
        """From scores back to the columns' own units."""
        check_is_fitted(self)
        table = Table(X)
        if len(table.names) != len(self.columns_):
            raise SkepiError(f"X has {len(table.names)} columns, not {len(self.columns_)}.")
        return table.matrix(table.names) * self.scale_ + self.center_

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        names = input_names(self, input_features)
        return np.array([names[column] for column in self.columns_], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
