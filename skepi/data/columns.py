"""Read one column as numbers or as labels, whatever its dtype."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Floats, Ints
from skepi.data.codes import refuse_missing_code
from skepi.exceptions import SkepiError

_WITH_COMMA = re.compile(r"\s*[-+]?(\d[\d.,' ]*)?,[\d.]+([eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")


def as_numbers(values: Any, name: str, *, check_codes: bool = True) -> Floats:
    """Floats, with NaN for missing. Text that spells a number is read.

    Other text is refused, and so are infinities and codes for missing values, such as -999.
    """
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
    numbers = np.ascontiguousarray(numbers)  # whose extremes are found far sooner
    low, high = np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)
    if low == -np.inf or high == np.inf:
        rows = np.flatnonzero(np.isinf(numbers))
        raise SkepiError(
            f"{name!r} is infinite on {len(rows)} row(s), first at row {rows[0]}. "
            "Correct those values, or set them to NaN to leave the rows out."
        )
    if check_codes:
        refuse_missing_code(numbers, low, name)
        refuse_missing_code(numbers, high, name)
    return numbers


def _read_numbers(values: Any, name: str) -> Floats:
    cells = np.array(values, dtype=object)
    cells[pd.isna(cells)] = np.nan
    numbers = np.empty(len(cells))
    for row, cell in enumerate(_with_decimal_points(cells, name)):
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


def _with_decimal_points(cells: Any, name: str) -> Any:
    """Read 12,5 as 12.5, if the column shows that its commas cannot separate thousands."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    typed = [text for text in texts if "," in text and _WITH_COMMA.fullmatch(text)]
    if not typed:
        return cells
    if all(map(_THOUSANDS.fullmatch, typed)) or any("." in t or t.count(",") > 1 for t in texts):
        raise SkepiError(
            f"{name!r} holds numbers as text with a comma, such as {typed[0]!r}, and it is not "
            "plain whether commas mark decimals or thousands. Read the file with "
            "pandas.read_csv(..., decimal=',') or (..., thousands=',')."
        )
    return [cell.replace(",", ".") if isinstance(cell, str) else cell for cell in cells]


def as_labels(values: Any, name: str) -> pd.Categorical:
    """Sorted labels. Blank text is missing, and 11.0 is the label 11.

    Labels that differ only in case or in surrounding space are refused, unless the column is
    already categorical: they are far more often one label typed twice than two labels.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        _refuse_rounded_ids(np.asarray(values.dtype.categories), name)
        return _used(values if isinstance(values, pd.Categorical) else pd.Categorical(values))
    codes, levels = pd.factorize(values)
    levels = np.asarray(levels)
    if levels.dtype.kind in "OUS" and pd.api.types.infer_dtype(levels) != "string":
        levels = pd.Series(levels, dtype=object).infer_objects().to_numpy()
        if levels.dtype.kind == "O":  # 1 and "1" become one label
            merged, levels = pd.factorize(np.array(list(map(str, levels)), dtype=object))
            codes = np.append(merged, -1)[codes]
    if levels.dtype.kind in "OU":
        texts = levels.tolist()
        _refuse_near_twins(texts, name)
        order = np.array(sorted(range(len(texts)), key=texts.__getitem__), dtype=np.intp)
        levels = levels.astype(object, copy=False)
    else:
        _refuse_rounded_ids(levels, name)
        order = np.argsort(levels)
        if levels.dtype.kind in "if" and len(levels) and levels[order[0]] <= -99:
            # Only a negative code is sure: 99 or 999 may well be the name of an area.
            refuse_missing_code(np.append(levels, np.nan)[codes], levels[order[0]], name)
    rank = np.full(len(levels) + 1, -1)
    rank[order] = np.arange(len(levels))
    return _tidy(rank[codes], levels[order])


def distinct_rows(matrix: Any) -> tuple[Any, Ints]:
    """As ``np.unique(matrix, axis=0, return_inverse=True)``, which is many times slower."""
    order = np.lexsort(matrix.T[::-1])
    ordered, first = matrix[order], np.ones(len(matrix), dtype=bool)
    first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    positions = np.empty(len(matrix), dtype=np.intp)
    positions[order] = first.cumsum() - 1
    return ordered[first], positions


def all_used(labels: pd.Categorical) -> bool:
    """Whether every category occurs, and no label is missing."""
    counts = np.bincount(labels.codes.astype(np.intp) + 1, minlength=len(labels.categories) + 1)
    return bool(counts[0] == 0 and counts[1:].all())


def _used(labels: pd.Categorical) -> pd.Categorical:
    """Only the categories that occur, in their own order."""
    used = np.bincount(labels.codes.astype(np.intp) + 1, minlength=len(labels.categories) + 1)
    kept = used[1:] > 0
    rank = np.append(np.cumsum(kept) - 1, -1)
    return _tidy(rank[labels.codes], np.asarray(labels.categories)[kept])


def _tidy(codes: Any, levels: Any) -> pd.Categorical:
    if levels.dtype.kind == "f" and (np.abs(levels) < 2**53).all() and not (levels % 1).any():
        levels = levels.astype(np.int64)
    labels = pd.Categorical.from_codes(codes, pd.Index(levels, dtype=levels.dtype), validate=False)
    if levels.dtype.kind != "O" or all(map(str.strip, map(str, levels.tolist()))):
        return labels
    return labels.set_categories(labels.categories[[bool(str(v).strip()) for v in levels]])


def _refuse_rounded_ids(levels: Any, name: str) -> None:
    if levels.dtype.kind == "f" and (np.spacing(np.abs(levels[np.isfinite(levels)])) > 1).any():
        raise SkepiError(
            f"{name!r} holds labels too long for {levels.dtype}, so different ones may have been "
            "rounded into one. Read the column from its source as text, or with dtype='Int64'."
        )


def _refuse_near_twins(levels: list[str], name: str) -> None:
    keys = list(map(str.casefold, map(str.strip, levels)))
    if len(set(keys)) == len(keys):
        return
    seen: dict[str, str] = {}
    for key, level in zip(keys, levels, strict=True):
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
    codes, distinct = pd.factorize(np.asarray(values, dtype=object))
    levels = pd.Series(distinct, dtype=object)
    filled = (levels.astype(str).str.strip() != "").to_numpy()
    levels, counts = levels[filled], np.bincount(codes[codes >= 0], minlength=len(levels))[filled]
    numbers = pd.to_numeric(levels, errors="coerce")
    spelled = (numbers.notna() | levels.astype(str).str.fullmatch(_WITH_COMMA.pattern)).to_numpy()
    if spelled.sum() < len(levels) / 2 and counts[spelled].sum() < counts.sum() / 2:
        return as_labels(values, name)
    is_text = pd.api.types.infer_dtype(levels) == "string"
    if is_text and numbers.notna().all() and not (numbers % 1).any():
        raise SkepiError(
            f"{name!r} holds whole numbers as text, which could be amounts or category codes. "
            "Convert it with pandas.to_numeric, or with .astype('category')."
        )
    return as_numbers(values, name)
