"""Whether the events given to confirm a finding are apart from those that chose it."""

import numpy as np
import pandas as pd

from skepi._arrays import Floats, Ints
from skepi.data.study import Study, split_by_study
from skepi.exceptions import SkepiError
from skepi.inference.model import ColumnsFit

OVERLAP_NOTE = (
    "These rows were searched, so this outcome may share its noise with the one that chose the "
    "finding. The figures keep the allowance for the search."
)
_TELLING_DAYS = 30  # that agree, which chance would not give
_SHARED_EVENTS = 0.4  # a correlation of residuals above that of neighbouring places


def overlaps(searched: ColumnsFit, given: ColumnsFit) -> bool:
    """Whether some place has the same days in both. The very same outcomes are refused."""
    old, new = searched.by_series(), given.by_series()
    old_residuals, new_residuals = _residuals(searched), _residuals(given)
    found = [
        _same_place(old[name], new[name], old_residuals[name], new_residuals[name])
        for name in old.keys() & new.keys()
    ]
    return any(found)


def _residuals(model: ColumnsFit) -> dict[str, Floats]:
    return split_by_study(model.by_series(), model.fit.residuals)


def _same_place(old: Study, new: Study, old_residuals: Floats, new_residuals: Floats) -> bool:
    """A place is known by its exposures, or else by residuals that move together."""
    numbers = (v for v in new.frame.readings if v.role == "number" and v.source == "X")
    names = [v for v in numbers if not v.history]  # lagged ones belong to the adjustment
    old_x, new_x = (np.column_stack([s.frame.readings[v] for v in names]) for s in (old, new))
    dated = old.serial and old.dates is not None and new.dates is not None
    i, j = _shared_rows(*((old.dates, new.dates) if dated else (old_x, new_x)))
    if not dated and np.array_equal(old_x, new_x):
        i = j = np.arange(len(old_x))
    same_rows = _same_in_any_order(np.c_[old_x, old.y], np.c_[new_x, new.y])
    if same_rows or _same_outcomes(old, new, i, j):
        raise SkepiError(
            "These rows hold the outcomes that the model was fitted on, which cannot confirm what "
            "they chose. Leave those rows out, or use summary(), which allows for the search."
        )
    if not dated and _same_in_any_order(old_x, new_x):
        return True
    if len(i) < min(_TELLING_DAYS, len(new_x)):
        return False
    # Neighbours share their seasons and epidemics, but little of the change from day to day.
    order = np.argsort(old.dates[i] if old.dates is not None else i)
    changes = np.diff([old_residuals[i[order]], new_residuals[j[order]]])
    with np.errstate(all="ignore"):
        correlation = np.corrcoef(changes)[0, 1]
    if not dated:  # a few rows of other years have the same exposures by chance
        return bool(len(i) > min(len(old_x), len(new_x)) / 2 or correlation * len(i) ** 0.5 > 5)
    usual = np.median(old_x, axis=0)  # days without heat are alike in every place
    telling = ((old_x[i] != usual) | (new_x[j] != usual)).any(axis=1)
    agree = np.isclose(old_x[i], new_x[j], rtol=1e-4).all(axis=1)
    return bool(agree[telling].sum() > 0.9 * telling.sum() or correlation > _SHARED_EVENTS)


def _shared_rows(old: Floats, new: Floats) -> tuple[Ints, Ints]:
    """The positions of rows with the same keys. Of rows with one date, the first stands for all."""
    keys = (pd.util.hash_pandas_object(pd.DataFrame(k), index=False) for k in (old, new))
    repeats = "first" if old.dtype.kind == "M" else False
    first, second = (key.drop_duplicates(keep=repeats) for key in keys)
    _, i, j = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    return first.index.to_numpy()[i], second.index.to_numpy()[j]


def _same_in_any_order(old: Floats, new: Floats) -> bool:
    """Rows of a few distinct values, such as genotypes, cannot be paired one by one."""
    return np.array_equal(old[np.lexsort(old.T)], new[np.lexsort(new.T)], equal_nan=True)


def _same_outcomes(old: Study, new: Study, i: Ints, j: Ints) -> bool:
    """A few may have been corrected since."""
    before, after = _totals(old)[i], _totals(new)[j]
    same = (before == after)[(before != 0) | (after != 0)]
    # Two case-control studies of one size often list their cases and controls in the same order.
    identical = np.array_equal(old.y, new.y) and not np.isin(old.y, (0, 1)).all()
    return bool(identical or (len(same) >= _TELLING_DAYS and same.mean() > 0.9))


def _totals(study: Study) -> Floats:
    """For each row, the outcome summed over its date."""
    if study.dates is None or not study.serial:
        return study.y
    slots = np.unique(study.dates, return_inverse=True)[1]
    return np.bincount(slots, study.y).astype(float)[slots]
