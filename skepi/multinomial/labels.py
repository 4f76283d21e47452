"""Outcomes that are only partly known, written as classes joined by ``|``."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Bools, Ints
from skepi.data.columns import distinct_rows
from skepi.data.table import Table
from skepi.exceptions import SkepiError, listed, warn

_YES, _NO = ("yes", "y", "true", "1"), ("no", "n", "false", "0")
_ANSWERS = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0) | {"unknown": np.nan}


@dataclass(frozen=True)
class Classes:
    """The classes in order of severity, if that is ``known``."""

    order: list[Any]
    known: bool

    @classmethod
    def of(cls, classes: Any, y: Any, labels: pd.Categorical) -> "Classes":
        """``y`` is the column as it was given, and ``labels`` as it was read."""
        if classes is not None:
            return cls(check_classes(classes), True)
        seen, ordered = labels.categories, getattr(y, "ordered", False)
        if joined := [label for label in seen if "|" in str(label)]:
            raise SkepiError(
                f"y has joined labels, such as {joined[0]!r}, so list every class in classes=, "
                "from the least to the most severe."
            )
        if seen.dtype.kind == "f":
            raise SkepiError("Unknown label type: y is continuous, but must hold classes.")
        known = ordered or seen.dtype.kind in "iub"
        return cls(check_classes(y.categories if ordered else seen), known)

    def check_known(self, what: str) -> None:
        if not self.known:
            raise SkepiError(
                f"{what} needs the order of severity. List the classes in classes=, from the "
                "least severe."
            )

    def warn_of_doubts(self, allowed: Bools) -> None:
        if not (seen := allowed[:, ~allowed.all(axis=0)].any(axis=1)).all():
            warn(
                f"No label allows the class {listed(np.array(self.order)[~seen])}, so its odds "
                "come from the prior. Check its spelling, or leave it out of classes=."
            )

    def positions(self, names: Any, what: str) -> list[int]:
        known = [*map(_text, self.order)]
        for name in map(_text, names):
            if name not in known:
                nearest = difflib.get_close_matches(name.lower(), known, n=1)
                hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
                raise SkepiError(
                    f"{what} {name!r} is not among the classes ({listed(known, 12)}).{hint}"
                )
        return [known.index(_text(name)) for name in names]

    def allowed(self, labels: pd.Categorical) -> Bools:
        """Which classes each row could be, shaped (classes, rows). A missing label allows all."""
        table = np.zeros((len(self.order), len(labels.categories) + 1), dtype=bool)
        table[:, -1] = True
        for code, label in enumerate(labels.categories):
            names = [name for name in _text(label).split("|") if name.strip()]
            if not names:
                raise SkepiError(
                    f"The label {label!r} in y allows no class. Use NaN if it is unknown."
                )
            table[self.positions(names, "The label"), code] = True
        return table[:, labels.codes]

    def sticks(self, stick_order: Any, allowed: Bools) -> Ints:
        """The classes' positions, in the order in which their sticks are broken."""
        if stick_order is None:
            if not self.known and len(self.order) > 2:
                raise SkepiError(
                    f"The classes of y ({listed(self.order, 12)}) have no order, and the results "
                    "depend on it. List them in classes=, from the least severe."
                )
            return np.arange(len(self.order))
        if isinstance(stick_order, str) and stick_order == "largest":
            return np.argsort(-allowed[:, allowed.sum(axis=0) == 1].sum(axis=1), kind="stable")
        given = self.positions(stick_order, "In stick_order,") if np.ndim(stick_order) == 1 else []
        if sorted(given) != [*range(len(self.order))]:
            raise SkepiError(
                f"stick_order must be 'largest', or list each class once: {listed(self.order, 12)}."
            )
        return np.array(given)


def check_classes(classes: Any) -> list[Any]:
    order = pd.Series(classes).tolist() if np.ndim(classes) == 1 else [classes]
    names = [*map(_text, order)]
    if len(order) < 2:
        raise SkepiError(
            f"There must be at least two classes, but there is {len(order)} class: {order}."
        )
    if len({*names}) < len(names) or any("|" in name or not name for name in names):
        raise SkepiError(
            f"The classes must be distinct, not blank and without '|', unlike {order}."
        )
    return order


def join_labels(allowed: Bools, classes: Sequence[Any]) -> Any:
    """From an array shaped (rows, classes)."""
    patterns, rows = distinct_rows(allowed)
    names = np.array([*map(_text, classes)], dtype=object)
    return np.array(["|".join(names[pattern]) for pattern in patterns], dtype=object)[rows.ravel()]


def labels_from_matrix(matrix: Any, classes: Sequence[Any] | None = None) -> Any:
    """Joined labels from a column for each class: 1 if it is that class, 0 if not, NaN if unknown.

    Parameters
    ----------
    matrix : DataFrame or array of shape (n_rows, n_classes)
    classes : list, optional
        The class of each column. By default the columns' names.

    Examples
    --------
    >>> labels_from_matrix([[0, 1, 0], [0, np.nan, np.nan]], ["mild", "icu", "death"])
    array(['icu', 'icu|death'], dtype=object)
    """
    table = Table(matrix, "matrix")
    names = check_classes(table.names if classes is None else classes)
    if len(names) != len(table.names):
        raise SkepiError(f"There are {len(names)} classes but {len(table.names)} columns.")
    answers = np.column_stack([_answers(table, name) for name in table.names])
    n_yes = (answers == 1).sum(axis=1, keepdims=True)
    allowed = np.where(n_yes, answers == 1, np.isnan(answers))
    for bad, fault in (
        (n_yes[:, 0] > 1, "has more than one 1"),
        (~allowed.any(axis=1), "allows no class"),
    ):
        if bad.any():
            raise SkepiError(
                f"Row {bad.argmax()} of the matrix {fault} ({bad.sum()} row(s) in all)."
            )
    return join_labels(allowed, names)


def labels_from_flags(
    flags: Any,
    classes: Sequence[Any],
    *,
    not_nested: Collection[str] = (),
    unknown_means_no: Collection[str] = (),
) -> Any:
    """Joined labels from yes/no/unknown flags, such as symptomatic, admitted, ICU and died.

    The most severe yes wins. Above it, a class is possible unless its flag is no.

    Parameters
    ----------
    flags : DataFrame or array of shape (n_rows, n_classes - 1)
        From the least to the most severe, as yes/no, 1/0 or booleans, with "unknown" or NaN.
    classes : list
        That of a row with no flag, and then that of each flag.
    not_nested : list of str
        The flags that can be yes when a milder one is no, such as death. The rest form a chain, in
        which a no rules out all that follow, unless one of those is yes.
    unknown_means_no : list of str
        The flags that would have been recorded, had they been yes.

    Examples
    --------
    >>> flags = pd.DataFrame({"admitted": ["no", "yes", None], "died": [None, "no", "no"]})
    >>> labels_from_flags(flags, ["home", "hospital", "death"], not_nested=["died"])
    array(['home|death', 'hospital', 'home|hospital'], dtype=object)
    """
    table, names = Table(flags, "flags"), check_classes(classes)
    if len(names) != len(table.names) + 1:
        raise SkepiError(
            f"{len(table.names)} flags need {len(table.names) + 1} classes, the first for no flag."
        )
    apart, recorded = table.select(not_nested), table.select(unknown_means_no)
    answers = np.column_stack([np.ones(table.n_rows), *(_answers(table, n) for n in table.names)])
    reached = (answers == 1) * np.arange(len(names))
    nested = [True, *(name not in apart for name in table.names)]
    worst, worst_nested = reached.max(axis=1), reached[:, nested].max(axis=1)
    allowed, stopped = worst[:, None] == np.arange(len(names)), np.zeros(table.n_rows, dtype=bool)
    for k, name in enumerate(table.names, start=1):
        no = (answers[:, k] == 0) | (np.isnan(answers[:, k]) & (name in recorded))
        if nested[k]:
            no = stopped = stopped | (no & (k > worst_nested))
        allowed[:, k] |= (k > worst) & ~no
    return join_labels(allowed, names)


def _answers(table: Table, name: str) -> Any:
    """1, 0 or NaN."""
    codes, values = pd.factorize(table.column(name))
    texts = [_text(value).lower() or "unknown" for value in values]
    if others := [text for text in texts if text not in _ANSWERS]:
        raise SkepiError(
            f"{name!r} must hold yes, no or unknown (1, 0 or NaN), not {listed(others)}."
        )
    return np.array([*map(_ANSWERS.get, texts), np.nan], dtype=float)[codes]


def _text(label: Any) -> str:
    """2.0 and "2" are one label."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label).strip()
