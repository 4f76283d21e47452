"""The table from which the numbers of clusters are chosen."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from skepi._parameters import check_count, draw_seed
from skepi.exceptions import SkepiError


def sums_of_squares(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    confounders: Any = None,
    n_row_clusters: int | Iterable[int] = range(2, 11),
    n_column_clusters: int | Iterable[int] = range(2, 11),
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit a clone of a ``DoubleKMeans`` with each pair of numbers of clusters.

    Parameters
    ----------
    estimator : DoubleKMeans
        Gives every other setting. All the fits share one seed, taken from its ``random_state``.
    X, y, confounders
        As for ``fit``.
    n_row_clusters, n_column_clusters : int or list of int
    n_jobs : int, optional

    Returns
    -------
    DataFrame
        Indexed by the two numbers, with the sums of squares ``between`` and ``within`` the blocks,
        and ``pseudo_f``.

    Examples
    --------
    >>> from skepi import DoubleKMeans
    >>> X = [[0, 0, 5, 5], [0, 1, 5, 4], [1, 0, 4, 5], [5, 5, 0, 0], [5, 4, 0, 1]]
    >>> table = sums_of_squares(DoubleKMeans(), X, n_row_clusters=[2, 3], n_column_clusters=2)
    >>> print(*table.pseudo_f.idxmax())
    2 2
    """
    sizes = {"n_row_clusters": n_row_clusters, "n_column_clusters": n_column_clusters}
    pairs = list(product(*(_counts(name, given) for name, given in sizes.items())))
    seeded = clone(estimator).set_params(random_state=draw_seed(estimator.random_state))
    # The largest goes first, so that too many clusters are refused at once.
    models = (clone(seeded).set_params(**dict(zip(sizes, p, strict=True))) for p in pairs[::-1])
    rows = Parallel(n_jobs)(delayed(_fit)(model, X, y, confounders) for model in models)
    index = pd.MultiIndex.from_tuples(pairs, names=list(sizes))
    return pd.DataFrame(rows[::-1], index, ["between", "within", "pseudo_f"])


def _counts(name: str, given: Any) -> list[int]:
    counts = {check_count(name, n) for n in (given if isinstance(given, Iterable) else [given])}
    if not counts:
        raise SkepiError(f"{name} is empty. Give at least one number of clusters.")
    return sorted(counts)


def _fit(model: Any, X: Any, y: Any, confounders: Any) -> tuple[float, float, float]:
    model.fit(X, y, confounders)
    return model.between_, model.inertia_, model.pseudo_f_
