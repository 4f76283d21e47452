"""Read one column as numbers or as labels, whatever its dtype."""

from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi.exceptions import SkepiError


def as_numbers(values: Any, name: str) -> Floats:
    """Floats, with NaN for missing. Text that spells a number is read; other text is refused."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = np.asarray(values, dtype=object)
    kind = values.dtype.kind
    if kind in "mMc":
        held = "Complex data not supported" if kind == "c" else "It holds dates or durations"
        raise SkepiError(f"{name!r} must hold real numbers. {held}.")
    if kind not in "fiub":
        numbers = _read_numbers(values, name)
    elif isinstance(values, np.ndarray):
        numbers = values.astype(np.float64, copy=False)
    else:
        numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
    if np.isinf(numbers).any():
        rows = np.flatnonzero(np.isinf(numbers))
        raise SkepiError(
            f"{name!r} is infinite on {len(rows)} row(s), first at row {rows[0]}. "
            "Correct those values, or set them to NaN to leave the rows out."
        )
    return numbers


def _read_numbers(values: Any, name: str) -> Floats:
    cells = np.array(values, dtype=object)
    cells[pd.isna(cells)] = np.nan
    numbers = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            numbers[row] = np.nan if isinstance(cell, str) and not cell.strip() else float(cell)
        except (ValueError, TypeError):
            if isinstance(cell, dict | list):
                raise  # scikit-learn's checks fix this as a TypeError
            raise SkepiError(
                f"{name!r} must be numeric, but holds the text {str(cell)!r} at row {row}. "
                "Replace such entries with numbers, or with NaN if they mean missing."
            ) from None
    return numbers


def as_labels(values: Any, name: str) -> pd.Categorical:
    """Sorted labels. Blank text is missing, and 11.0 is the label 11.

    Labels that differ only in case or in surrounding space are refused, unless the column is
    already categorical: they are far more often one label typed twice than two labels.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, levels = pd.factorize(pd.Categorical(values), sort=True)
        return _tidy(codes, np.asarray(levels))
    codes, levels = pd.factorize(values)
    levels = np.asarray(levels)
    if levels.dtype.kind in "OUS":
        levels = pd.Series(levels, dtype=object).infer_objects().to_numpy()
    if levels.dtype.kind == "O":
        levels = np.array([str(level) for level in levels], dtype=object)
        _refuse_near_twins(levels, name)
    levels, rank = np.unique(levels, return_inverse=True)
    return _tidy(np.append(rank, -1)[codes], levels)


def _tidy(codes: Any, levels: Any) -> pd.Categorical:
    if levels.dtype.kind == "f" and (np.abs(levels) < 2**53).all() and not (levels % 1).any():
        levels = levels.astype(np.int64)
    labels = pd.Categorical.from_codes(codes, pd.Index(levels, dtype=levels.dtype), validate=False)
    if levels.dtype.kind != "O":
        return labels
    written = np.array([bool(str(level).strip()) for level in levels], dtype=bool)
    return labels if written.all() else labels.set_categories(labels.categories[written])


def _refuse_near_twins(levels: Any, name: str) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        key = level.strip().casefold()
        if key and seen.setdefault(key, level) != level:
            raise SkepiError(
                f"{name!r} holds both {seen[key]!r} and {level!r}, which differ only in case or "
                "spacing. Spell them alike, or make the column categorical if they do differ."
            )


def as_covariate(values: Any, name: str) -> Floats | pd.Categorical:
    """Numbers or labels, for a column that could be either. Doubtful columns are refused."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return as_labels(values, name)
    if values.dtype.kind not in "OUST":
        return as_numbers(values, name)
    levels = pd.Series(pd.unique(np.asarray(values, dtype=object)), dtype=object).dropna()
    levels = levels[levels.astype(str).str.strip() != ""]
    numbers = pd.to_numeric(levels, errors="coerce")
    if numbers.notna().sum() < len(levels) / 2:
        return as_labels(values, name)
    is_text = pd.api.types.infer_dtype(levels) == "string"
    if is_text and numbers.notna().all() and not (numbers % 1).any():
        raise SkepiError(
            f"{name!r} holds whole numbers as text, which could be amounts or category codes. "
            "Convert it with pandas.to_numeric, or with .astype('category')."
        )
    return as_numbers(values, name)
