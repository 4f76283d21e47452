"""Categories and strata: crossing them, and matching them with those seen in training."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Ints
from skepi.exceptions import SkepiError, listed

WITHOUT_ADJUSTMENT = "predict_rate_ratio and score do not need it."


def match_labels(labels: pd.Categorical, known: pd.Index, what: str) -> Ints:
    """Each label's position among those seen in training, compared as text."""
    if known is labels.categories:
        return labels.codes.astype(np.intp)
    positions = known.astype(str).get_indexer(labels.categories.astype(str))
    if (positions < 0).any():
        raise SkepiError(
            f"Unseen {what}: {listed(labels.categories[positions < 0], 3)}. Its effect was not "
            f"fitted, so give only those seen in training. {WITHOUT_ADJUSTMENT}"
        )
    return positions[labels.codes]


def rows_by_label(labels: pd.Categorical) -> dict[Any, Ints]:
    """The positions of each label that occurs, in the order of the categories."""
    positions = pd.Series(labels.codes).groupby(labels.codes).indices
    return {
        label: positions[k] for k, label in enumerate(labels.categories.tolist()) if k in positions
    }


def refuse_identifiers(text: str, labels: pd.Categorical) -> None:
    n_levels = len(labels.categories)
    if n_levels > max(100, len(labels) / 2):
        raise SkepiError(
            f"{text!r} would be a category with {n_levels} levels on {len(labels)} rows. "
            "Use a spline for a date or an amount, and strata= for matched sets."
        )


def crossed(factors: list[pd.Categorical]) -> pd.Categorical | None:
    """One label for each combination of levels that occurs."""
    if len(factors) < 2:
        return factors[0] if factors else None
    codes = np.zeros(len(factors[0]), dtype=np.int64)
    for factor in factors:
        codes = pd.factorize(codes * len(factor.categories) + factor.codes, sort=True)[0]
    example = np.empty(codes.max(initial=-1) + 1, dtype=np.intp)
    example[codes] = np.arange(len(codes))
    parts = [_escaped(factor.categories)[factor.codes[example]] for factor in factors]
    names = pd.Index(reduce(lambda a, b: a + ":" + b, parts), dtype=object)
    return pd.Categorical.from_codes(codes, names, validate=False)


def _escaped(levels: pd.Index) -> Any:
    texts = levels.astype(str).tolist() if levels.dtype.kind == "M" else map(str, levels.tolist())
    return np.array([t.replace("\\", "\\\\").replace(":", "\\:") for t in texts], dtype=object)
