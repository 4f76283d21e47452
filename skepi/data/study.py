"""The complete rows as plain arrays: all that a model is fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skepi._arrays import Dates, Floats, Matrix, dense
from skepi.data.frame import ModelFrame


class Term(NamedTuple):
    """One term of the adjustment, such as ``ns(temperature, 4)``, and its confounder columns.

    ``axes`` give, by name, the values of the variables along which its curve is drawn.
    """

    name: str
    columns: slice
    is_factor: bool
    axes: dict[str, Callable[[], np.ndarray | pd.Categorical]]


@dataclass(frozen=True)
class Study:
    """A formula makes one, and so do arrays of confounders. What is not in use is None.

    Attributes
    ----------
    frame : ModelFrame
        The columns as they were read, where these rows lie in X, and how many were dropped.
    y : ndarray
        Empty if there is no outcome.
    confounders : ndarray or sparse array of shape (n_rows, n_confounders)
    weights : ndarray
        Sampling weights.
    clusters : Categorical
        The groups of rows that are independent of each other.
    serial : bool
        Whether nearby days are correlated. Without ``dates``, the rows are in time order.
    steady_confounders : callable
        If confounders have lags: the same, had each day's values held on its earlier days.
    curves : list of Curve
        If some exposure is a term, such as a spline: how each makes its columns of ``exposures``.
    """

    frame: ModelFrame
    y: Floats
    exposures: Floats
    exposure_names: list[str]
    confounders: Matrix
    confounder_names: list[str] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    strata: pd.Categorical | None = None
    offset: Floats | None = None
    weights: Floats | None = None
    dates: Dates | None = None
    clusters: pd.Categorical | None = None
    serial: bool = True
    steady_confounders: Callable[[], Matrix] | None = None
    curves: list[Any] = field(default_factory=list)

    @classmethod
    def of_rows(cls, frame: ModelFrame) -> "Study":
        """With no outcome, exposures or adjustment yet."""
        no_columns = np.empty((len(frame.rows), 0))
        return cls(frame, np.empty(0), no_columns, [], no_columns)

    @property
    def dense_confounders(self) -> Floats:
        return dense(self.confounders)

    def design_with(self, columns: Floats) -> Matrix:
        """The confounders, and then these columns."""
        if isinstance(self.confounders, np.ndarray):
            return np.hstack([self.confounders, columns]) if self.confounder_names else columns
        return sparse.hstack([self.confounders, sparse.csc_array(columns)], format="csc")


def split_by_study(studies: dict[Any, Study], values: Floats) -> dict[Any, Floats]:
    """``values`` hold the rows of the studies in turn."""
    ends = np.cumsum([len(study.y) for study in studies.values()])
    return dict(zip(studies, np.split(values, ends[:-1]), strict=True))
