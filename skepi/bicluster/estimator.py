"""Double k-means: cluster the rows and the columns of a matrix together."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BiclusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats, Ints
from skepi._estimator import checked_fit, stops_searches
from skepi._parameters import check_count, check_number, generator
from skepi.base import AdjustedEstimator
from skepi.bicluster.alternate import Guide, costs_of, search
from skepi.bicluster.blocks import Blocks, Whitening, members_of
from skepi.bicluster.matrix import Cells, Matrix, Scaling
from skepi.bicluster.plot import BlockDisplay
from skepi.data.codes import refuse_missing_codes
from skepi.data.frame import ModelFrame
from skepi.data.inputs import Tables, training_tables
from skepi.data.study import Study
from skepi.data.table import Table, input_names, table_as_fitted
from skepi.data.variables import OUTCOME
from skepi.exceptions import ConvergenceWarning, SkepiError, check_memory, listed, warn
from skepi.formula import Adjustment
from skepi.formula.specification import Specification

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GUIDE = OUTCOME._replace(optional=True)
_REQUESTED = {"confounders": True}


class DoubleKMeans(BiclusterMixin, TransformerMixin, AdjustedEstimator):
    """Split rows and columns into clusters, so that each block is as near as can be to its mean.

    Missing cells are left out of the sums. Integer arrays, memory-mapped ones too, are not copied.

    Parameters
    ----------
    n_row_clusters, n_column_clusters : int
    columns : list or column selector, optional
        The columns to cluster. By default all that ``adjust`` does not use.
    adjust : Adjustment, optional
        Confounders to regress out of each column first. Or pass them to ``fit``.
    standardize : bool
        Give each column a mean of 0 and a population variance of 1, after any confounders.
    outcome_weight : float
        Above 0, a standardised ``y`` guides the row clusters, and counts as that many columns.
    missing_value : number, optional
        A code for missing, such as -1 in integer genotypes. NaN always is.
    n_init, max_iter : int
        The best of ``n_init`` starts is kept, and improved by shaking half as many copies of it.
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray
        Numbered from the largest cluster. A row with no cells, or without a confounder, has -1.
    rows_, columns_ : ndarray of shape (n_row_clusters * n_column_clusters, ...)
        Each block's members, as in scikit-learn's biclusterers.
    centers_ : ndarray of shape (n_row_clusters, n_column_clusters)
        The block means, on the scale that was clustered; NaN for a block with no cells.
    inertia_, between_ : float
        The sums of squares within and between the blocks, on that scale and without ``y``.
    pseudo_f_ : float
        Their ratio, each over its degrees of freedom.
    clustered_columns_ : list of str
        The names that go with ``column_labels_``.
    n_iter_, dropped_rows_, adjust_

    References
    ----------
    The method is Vichi's, as used in
    *Modeling Unobserved Heterogeneity in Susceptibility to Ambient Benzo[a]pyrene Concentration
    among Children with Allergic Asthma Using an Unsupervised Learning Algorithm*.

    Examples
    --------
    >>> X = [[0, 0, 5, 5], [0, 1, 5, 4], [1, 0, 4, 5], [5, 5, 0, 0], [5, 4, 0, 1]]
    >>> DoubleKMeans(2, n_column_clusters=2, random_state=0).fit(X).row_labels_
    array([0, 0, 0, 1, 1])
    """

    __metadata_request__fit: ClassVar = _REQUESTED
    __metadata_request__transform: ClassVar = _REQUESTED
    __metadata_request__predict: ClassVar = _REQUESTED
    __metadata_request__score: ClassVar = _REQUESTED

    clustered_columns_: list[str]
    row_labels_: Ints
    _blocks: Blocks

    def __init__(
        self,
        n_row_clusters: int = 3,
        n_column_clusters: int = 3,
        *,
        columns: Any = None,
        adjust: Adjustment | None = None,
        standardize: bool = True,
        outcome_weight: float = 0.0,
        missing_value: float | None = None,
        n_init: int = 20,
        max_iter: int = 300,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.columns = columns
        self.adjust = adjust
        self.standardize = standardize
        self.outcome_weight = outcome_weight
        self.missing_value = missing_value
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    @checked_fit
    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, confounders: ArrayLike | None = None
    ) -> Self:
        """Find the clusters. ``y`` is ignored unless ``outcome_weight`` is above 0."""
        guided = check_number("outcome_weight", self.outcome_weight, 0, closed="left") > 0
        if guided and y is None:
            raise SkepiError("With outcome_weight above 0, fit needs y, such as a severity score.")
        given = training_tables(X, y=y if guided else None, confounders=confounders)
        specification = self._specify(given)
        names = self._names(given["X"], specification)
        frame, cells = self._cells(given["X"], names, specification.read(given))
        shape = self._shape(*cells.shape)
        specification, study = specification.fit(frame)

        blocks = self._find_blocks(study, cells, names, shape)
        return self._store(given["X"], specification, study, **_attributes(blocks, names, frame))

    @checked_fit
    def fit_predict(
        self, X: ArrayLike, y: ArrayLike | None = None, confounders: ArrayLike | None = None
    ) -> Ints:
        """Fit, and give ``row_labels_``."""
        return self.fit(X, y, confounders).row_labels_

    @checked_fit
    def fit_transform(
        self, X: ArrayLike, y: ArrayLike | None = None, confounders: ArrayLike | None = None
    ) -> Floats:
        return self.fit(X, y, confounders).transform(X, confounders)

    @stops_searches
    def transform(self, X: ArrayLike, confounders: ArrayLike | None = None) -> Floats:
        """Each row's mean in each column cluster, on the clustered scale; NaN without cells."""
        frame, sums, counts = self._sums(X, confounders, halved=False)
        means = np.divide(sums, counts, np.full(sums.shape, np.nan), where=counts > 0)
        return frame.in_place(means[0].T + self._scaling.level)

    @stops_searches
    def predict(self, X: ArrayLike, confounders: ArrayLike | None = None) -> Ints:
        """Each row's nearest cluster, from X alone; -1 if it has no cells or lacks a confounder."""
        frame, sums, counts = self._sums(X, confounders, halved=False)
        labels = costs_of(self._centres, sums, counts)[0].argmin(axis=0)
        return frame.in_place(np.where(counts[0].any(axis=0), labels, -1), -1)

    @stops_searches
    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: None = None,
        confounders: ArrayLike | None = None,
    ) -> float:
        """How much the blocks lower the mean squared error of cells that did not help to pick them.

        Each row is assigned from half of its columns and judged on the other half, both ways, so
        more clusters need not score better. ``sample_weight`` is there only for routing.
        """
        if sample_weight is not None:
            raise SkepiError("DoubleKMeans takes no sample_weight.")
        _, sums, counts = self._sums(X, confounders, halved=True)
        if not counts.any():
            raise SkepiError("There are no usable cells to score.")
        costs = costs_of(self._centres, sums, counts)
        on_other_half = np.take_along_axis(costs[::-1], costs.argmin(axis=1)[:, None], 1)
        return float(-on_other_half.sum() / counts.sum())

    def summary(self) -> pd.DataFrame:
        """Each block's ``n_rows``, ``n_columns`` and ``mean``, on the scale that was clustered."""
        check_is_fitted(self)
        index = pd.MultiIndex.from_product(
            map(range, self.centers_.shape), names=["row_cluster", "column_cluster"]
        )
        sizes = {"n_rows": self.rows_.sum(axis=1), "n_columns": self.columns_.sum(axis=1)}
        return pd.DataFrame(sizes | {"mean": self.centers_.ravel()}, index)

    def column_clusters(self) -> pd.Series:
        """``column_labels_``, by the name of each clustered column."""
        check_is_fitted(self)
        names = pd.Index(self.clustered_columns_, name="column")
        return pd.Series(self.column_labels_, names, name="column_cluster", copy=True)

    def get_submatrix(self, i: int, data: Any) -> Floats:
        """The cells of the training ``data`` in block i, in their own units and with any NaN."""
        rows, columns = self.get_indices(i)
        return table_as_fitted(self, data).block(self.clustered_columns_)[np.ix_(rows, columns)]

    def plot(
        self, X: ArrayLike, confounders: ArrayLike | None = None, *, ax: "Axes | None" = None
    ) -> BlockDisplay:
        """Draw the training data, reordered into its blocks. Plots need the ``plot`` extra."""
        return BlockDisplay.from_estimator(self, X, confounders, ax=ax)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        input_names(self, input_features)
        return np.array([f"column_cluster{q}" for q in range(self.centers_.shape[1])], dtype=object)

    def _specify(self, given: Tables) -> Specification:
        specification = Specification.of(given, [0], self.adjust)
        specification.refuse_strata_and_offset("DoubleKMeans")
        return replace(specification, exposures=[], date=None, outcome=_GUIDE)

    def _names(self, table: Table, specification: Specification) -> list[str]:
        if self.columns is None:
            used = {v.name for v in specification.design.variables if v.source == "X"}
            names = [name for name in table.names if name not in used]
        else:
            names = table.select(self.columns)
        if not names:
            raise SkepiError("There is no column to cluster. Name some in columns=.")
        return names

    def _cells(self, table: Table, names: list[str], frame: ModelFrame) -> tuple[ModelFrame, Cells]:
        """The usable rows that have any cells."""
        data = table.block(names)
        if self.missing_value is not None:
            check_number("missing_value", self.missing_value)
        refuse_missing_codes(data, names, self.missing_value)
        frame = frame.usable()
        data = data.astype(np.float32) if data.dtype == np.float16 else data  # numba has no halves
        n_cells = Cells(data, frame.rows, self.missing_value).by_row()
        n_empty = int((n_cells == 0).sum())
        frame = frame.take(n_cells > 0, {"no cells": n_empty} if n_empty else {})
        return frame, Cells(data, frame.rows, self.missing_value)

    def _find_blocks(
        self, study: Study, cells: Cells, names: list[str], shape: tuple[int, int]
    ) -> Blocks:
        limits = check_count("n_init", self.n_init), check_count("max_iter", self.max_iter)
        confounders = study.dense_confounders
        whitening = Whitening.of(confounders)
        design = whitening.design(confounders)
        scaling = Scaling.of(cells, design, self.standardize, names)
        if not scaling.counts.all():
            warn(
                f"{listed(np.array(names)[scaling.counts == 0])} has no values, so its cluster "
                "means nothing."
            )
        matrix = Matrix(cells, design, scaling, bool(scaling.counts.min() < len(design)))
        guide = self._guide(study, cells, names)
        best = search(matrix, shape, guide, *limits, generator(self.random_state))
        if not best.converged:
            warn(
                f"The best start was still moving after max_iter={self.max_iter}.",
                ConvergenceWarning,
            )
        return Blocks.of(matrix, whitening, best, names)

    def _shape(self, n_rows: int, n_columns: int) -> tuple[int, int]:
        shape = (
            check_count("n_row_clusters", self.n_row_clusters),
            check_count("n_column_clusters", self.n_column_clusters),
        )
        if shape[0] > n_rows:
            raise SkepiError(
                f"n_row_clusters={shape[0]} is more than the {n_rows} sample(s) that can be used."
            )
        if shape[1] > n_columns:
            raise SkepiError(
                f"n_column_clusters={shape[1]} is more than the {n_columns} feature(s) to cluster."
            )
        # Each line has a sum and a cost for each cluster, and a flag in rows_ or columns_ by block.
        width = max(3 * max(shape), shape[0] * shape[1] // 8)
        remedy = "Lower n_row_clusters or n_column_clusters."
        check_memory(n_rows + n_columns, width, "The clusters", remedy)
        return shape

    def _guide(self, study: Study, cells: Cells, names: list[str]) -> Guide | None:
        y, data = study.frame.readings.get(_GUIDE), cells.data
        if y is None:
            return None
        known = ~np.isnan(y)
        if not known.any() or np.ptp(y[known]) == 0:
            raise SkepiError(
                "y does not vary, so it cannot guide the clusters. Set outcome_weight=0."
            )
        rows, values = study.frame.rows[known], y[known]
        for j in np.flatnonzero((data[rows[:20]] == values[:20, None]).all(axis=0)):
            if np.array_equal(data[rows, j], values):
                raise SkepiError(
                    f"The column {names[j]!r} is equal to y, so it would count "
                    "twice. Leave it out, or name the others with columns=."
                )
        return Guide(
            np.nan_to_num((y - y[known].mean()) / y[known].std()),
            known * float(self.outcome_weight),
        )

    @property
    def _scaling(self) -> Scaling:
        return self._blocks.scaling

    @property
    def _centres(self) -> Floats:
        return self._blocks.centres

    def _matrix(self, X: ArrayLike, confounders: ArrayLike | None) -> tuple[ModelFrame, Matrix]:
        """The usable rows of X, on the scale that was clustered."""
        tables = self._tables(X, confounders=confounders)
        frame = self._specification.read(tables).usable()
        data = tables["X"].block(self.clustered_columns_)
        refuse_missing_codes(data, self.clustered_columns_, self.missing_value)
        cells = Cells(data, frame.rows, self.missing_value)
        design = self._blocks.whitening.design(self._specification.apply(frame).dense_confounders)
        return frame, Matrix(cells, design, self._scaling, True)

    def _sums(
        self, X: ArrayLike, confounders: ArrayLike | None, halved: bool
    ) -> tuple[ModelFrame, Floats, Floats]:
        """Each row's sums and counts by column cluster, shaped (1 or 2 halves, clusters, rows)."""
        (frame, matrix), names = self._matrix(X, confounders), self.clustered_columns_
        n_clusters, n_parts = self.centers_.shape[1], 1 + halved
        parts = np.random.default_rng(0).permutation(len(names)) % n_parts
        members = self.column_labels_ + n_clusters * parts == np.c_[: n_parts * n_clusters]
        members &= self._scaling.counts > 0  # nothing was learned of the rest
        sums, counts = matrix.row_sums(members, names)
        shape = n_parts, n_clusters, -1
        return frame, sums.reshape(shape), counts.reshape(shape)


def _attributes(blocks: Blocks, names: list[str], frame: ModelFrame) -> dict[str, object]:
    rows, (n_row_clusters, n_column_clusters) = frame.in_place(blocks.rows, -1), blocks.counts.shape
    return {
        "_blocks": blocks,
        "clustered_columns_": names,
        "row_labels_": rows,
        "column_labels_": blocks.columns,
        "rows_": np.repeat(members_of(rows), n_column_clusters, axis=0),
        "columns_": np.tile(members_of(blocks.columns), (n_row_clusters, 1)),
        "centers_": blocks.means,
        "between_": blocks.between,
        "inertia_": blocks.within,
        "pseudo_f_": blocks.pseudo_f,
        "n_iter_": blocks.n_iter,
    }
