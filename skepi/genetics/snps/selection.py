"""Choose SNPs by a regression tree of the exposure, and add up their risk alleles."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Bools, Floats, Ints
from skepi._estimator import Estimator, stops_searches
from skepi._parameters import check_choice, check_count, check_number, draw_seed
from skepi.data.inputs import tables_of
from skepi.data.table import Table, input_names, remember_columns, table_as_fitted
from skepi.exceptions import SkepiError, listed, warn
from skepi.genetics.susceptibility.odds import modelled

_PRUNING_FOLDS = 5


@dataclass(frozen=True)
class Growth:
    """How large a tree may be, and whether cross-validation then prunes it."""

    leaves: int
    prune: bool
    min_leaf: int
    seed: int

    @classmethod
    def of(cls, n_leaves: Any, max_leaves: Any, min_leaf: Any, seed: int) -> Self:
        if prune := isinstance(n_leaves, str):
            check_choice("n_leaves", n_leaves, ["cv"])
        name, leaves = ("max_leaves", max_leaves) if prune else ("n_leaves", n_leaves)
        return cls(check_count(name, leaves, 2), prune, check_count("min_leaf", min_leaf), seed)

    @property
    def fewest_rows(self) -> int:
        return max(2 * self.min_leaf, _PRUNING_FOLDS)

    def select(self, counts: Floats, exposure: Floats) -> Ints:
        """The columns that the tree splits on, from its first split to its last."""
        # Filled, so that the tree cannot split on whether a call is missing.
        counts = np.where(np.isnan(counts), mean_counts(counts), counts).astype(np.float32)
        n_splits = self._best_size(counts, exposure) if self.prune else self.leaves - 1
        if not n_splits:
            return np.empty(0, dtype=np.intp)
        tree = self._grow(counts, exposure).tree_
        splits = np.flatnonzero(tree.children_left > 0)
        splits = splits[tree.children_left[splits].argsort()][:n_splits]
        return np.asarray(pd.unique(tree.feature[splits]))

    def _grow(self, counts: Floats, exposure: Floats) -> DecisionTreeRegressor:
        tree = DecisionTreeRegressor(
            max_leaf_nodes=min(self.leaves, len(counts) + 1),
            min_samples_leaf=self.min_leaf,
            random_state=self.seed % 2**32,
        )
        return tree.fit(counts, exposure, check_input=False)

    def _best_size(self, counts: Floats, exposure: Floats) -> int:
        """The best split is made first, so the first k splits are the nodes up to 2k."""
        folds = np.random.default_rng(self.seed).permutation(len(counts)) % _PRUNING_FOLDS
        errors = np.zeros(min(self.leaves, len(counts)))
        for fold in range(_PRUNING_FOLDS):
            held = folds == fold
            model = self._grow(counts[~held], exposure[~held])
            paths = model.decision_path(counts[held], check_input=False).toarray()
            deepest = np.maximum.accumulate(paths * np.arange(paths.shape[1]), axis=1)
            nodes = deepest[:, np.minimum(2 * np.arange(len(errors)), paths.shape[1] - 1)]
            errors += ((model.tree_.value[nodes, 0, 0] - exposure[held, None]) ** 2).sum(axis=0)
        return int(errors.argmin())


def select_snps(
    genotypes: Any,
    exposure: Any,
    *,
    n_leaves: int | str = "cv",
    max_leaves: int = 8,
    min_leaf: int = 5,
    log: bool = True,
    random_state: Any = None,
) -> list[str]:
    """The SNPs on which a regression tree of log exposure splits, in one group of cases.

    Parameters
    ----------
    genotypes : DataFrame or array of shape (n_cases, n_snps)
        Allele counts, as from ``GenotypeCoder``. A missing call counts as the SNP's mean.
    exposure : array-like of shape (n_cases,)
        Cases without one are left out, with a warning.
    n_leaves : int or "cv"
        The tree's size, or "cv" to choose it, up to ``max_leaves``, by five-fold cross-validation.
    max_leaves, min_leaf : int
        ``min_leaf`` is the fewest cases in a leaf.
    log : bool
    random_state : int, RandomState or Generator, optional

    Returns
    -------
    list of str
        In the order of the splits. It is empty if no split predicts better than none.
    """
    growth = Growth.of(n_leaves, max_leaves, min_leaf, draw_seed(random_state))
    table = Table(genotypes, "genotypes")
    values, known = _known(table, exposure, "exposure")
    if known.sum() < growth.fewest_rows:
        raise SkepiError(
            f"A tree with min_leaf={min_leaf} needs {growth.fewest_rows} cases, but there are "
            f"{known.sum()}. Merge this group with another, or lower min_leaf."
        )
    chosen = growth.select(_counts(table, table.names)[known], modelled(values, log))
    return [table.names[j] for j in chosen]


class PolygenicScore(TransformerMixin, Estimator):
    """The weighted count of risk alleles. A missing call counts as the SNP's mean in ``fit``.

    Parameters
    ----------
    snps : list or column selector, optional
        Columns of allele counts, as from ``GenotypeCoder``. By default all.
    risk_allele : {"counted", "association"}
        The allele that each column counts, or whichever goes with a higher ``y`` in ``fit``: being
        a case, or the exposure among cases.
    weights : dict or sequence, optional
        For each SNP, by name or in order, such as published log odds ratios. By default 1.

    Attributes
    ----------
    snps_ : list of str
    flipped_ : ndarray of bool
        Where the risk allele is not the one that the column counts.
    weights_, means_ : ndarray

    Examples
    --------
    >>> score = PolygenicScore(risk_allele="association")
    >>> score.fit_transform([[0, 2], [1, 2], [2, 0]], [0, 0, 1]).ravel()
    array([0., 1., 4.])
    """

    def __init__(
        self, snps: Any = None, *, risk_allele: str = "counted", weights: Any = None
    ) -> None:
        self.snps = snps
        self.risk_allele = risk_allele
        self.weights = weights

    def fit(self, X: Any, y: Any = None) -> Self:
        table = Table(X)
        names = table.names if self.snps is None else table.select(self.snps)
        counts, weights = _counts(table, names), self._weights(names)
        if (empty := np.isnan(counts).all(axis=0)).any():
            raise SkepiError(f"{listed(np.array(names)[empty])} has no calls. Leave it out.")
        flipped = np.zeros(len(names), dtype=bool)
        if check_choice("risk_allele", self.risk_allele, ["counted", "association"]) != "counted":
            values, known = _known(table, y, "y")
            if len(np.unique(values)) < 2:
                raise SkepiError(
                    f"y does not vary over its {len(values)} sample(s), so it cannot tell which "
                    "allele is the risk."
                )
            flipped = falls_with(counts[known], values)
        remember_columns(self, table)
        self.snps_, self.flipped_ = list(names), flipped
        self.weights_, self.means_ = weights, mean_counts(counts)
        return self

    @stops_searches
    def transform(self, X: Any) -> Floats:
        """The scores, as one column. A row with no call at any of the SNPs gets NaN."""
        check_is_fitted(self)
        counts = _counts(table_as_fitted(self, X), self.snps_)
        scores = risk_alleles(counts, self.means_, self.flipped_) @ self.weights_
        return np.where(np.isnan(counts).all(axis=1), np.nan, scores)[:, None]

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        input_names(self, input_features)
        return np.array(["polygenic_score"], dtype=object)

    def _weights(self, names: list[str]) -> Floats:
        if not names:
            raise SkepiError("There are no SNPs, so there is no score.")
        weights = [1] * len(names) if self.weights is None else self.weights
        if isinstance(weights, Mapping | pd.Series):
            if lacking := [name for name in names if name not in weights]:
                raise SkepiError(f"weights lacks {listed(lacking)}.")
            weights = [weights[name] for name in names]
        if np.shape(weights) != (len(names),):
            raise SkepiError(f"weights needs one number for each of the {len(names)} SNPs.")
        return np.array([check_number("A weight", weight) for weight in weights])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def mean_counts(counts: Floats) -> Floats:
    """0 for a SNP with no calls."""
    return np.asarray(np.nansum(counts, axis=0) / np.maximum((~np.isnan(counts)).sum(axis=0), 1))


def falls_with(counts: Floats, values: Floats) -> Bools:
    """The SNPs whose count has a negative covariance with the values."""
    return np.asarray((values - values.mean()) @ np.nan_to_num(counts - mean_counts(counts)) < 0)


def risk_alleles(counts: Floats, means: Floats, flipped: Bools) -> Floats:
    filled = np.where(np.isnan(counts), means, counts)
    return np.where(flipped, 2 - filled, filled)


def _counts(table: Table, names: list[str]) -> Floats:
    remedy = "Code the genotypes with GenotypeCoder first."
    try:
        counts = np.asarray(table.block(names), dtype=float)
    except SkepiError as error:
        table.select(names)  # an absent column is a different mistake
        raise SkepiError(f"{error} {remedy}") from None
    if (outside := ((counts < 0) | (counts > 2)).any(axis=0)).any():
        raise SkepiError(f"{listed(np.array(names)[outside])} is not a count of 0 to 2. {remedy}")
    return counts


def _known(table: Table, given: Any, name: str) -> tuple[Floats, Bools]:
    """The values that are present, and their rows."""
    column = tables_of(table, **{name: given}).get(name)
    if column is None or len(column.names) != 1:
        raise SkepiError(f"{name} is needed, as one number for each row.")
    values = column.numbers(column.names[0])
    if (missing := np.isnan(values)).any():
        warn(f"{missing.sum()} row(s) are left out, since {name} is missing.")
    return values[~missing], ~missing
