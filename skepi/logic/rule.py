"""A Boolean rule on named columns."""

import ast
import keyword
import re
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skepi._arrays import Bools, Floats
from skepi._estimator import VersionedPickle
from skepi.data.table import Table
from skepi.exceptions import SkepiError
from skepi.logic.climate import Climate
from skepi.logic.expression import (
    MOST_LEAVES,
    Clause,
    Expression,
    Leaf,
    essential,
    join,
    or_of_ands,
    patterns,
)
from skepi.logic.search import exact
from skepi.plotting.formats import spell_cut

_LOOKED_UP = 8  # leaves, up to which the smallest tree of four indicators is known


class Indicator(NamedTuple):
    """A column strictly above a threshold; without one, a 0/1 column that is above 0."""

    column: str
    threshold: float | None = None

    def holds(self, values: Floats) -> Bools:
        return values > (self.threshold or 0.0)

    def spell(self, negated: bool = False, in_full: bool = False) -> str:
        name = self.column if _is_plain(self.column) else f"`{self.column}`"
        if self.threshold is None:
            return f"not {name}" if negated else name
        number = str(self.threshold) if in_full else spell_cut(self.threshold)
        return f"{name} {'<=' if negated else '>'} {number}"


class Rule(VersionedPickle):
    """A Boolean function of columns, which prints as its simplest OR of ANDs.

    Two rules are equal if they have the same truth table. Combine them with ``&``, ``|`` and ``~``.

    Parameters
    ----------
    text : str
        Conditions joined by ``and``, ``or``, ``not`` and brackets. A condition is ``column > x``,
        ``column <= x``, or the name of a 0/1 column. Put unusual names in backticks. The text is
        read, never run.

    Attributes
    ----------
    indicators : tuple of (column, threshold)
        Those that the rule depends on.
    n_leaves : int
        The leaves in its smallest known tree.

    Examples
    --------
    >>> rule = Rule("t_lag1 > 30 and (t_lag0 > 30 or not t_lag2 > 30)")
    >>> print(rule)
    (t_lag0 > 30 and t_lag1 > 30) or (t_lag1 > 30 and t_lag2 <= 30)
    >>> rule.evaluate(pd.DataFrame({"t_lag0": [31, 25], "t_lag1": [32, 30], "t_lag2": [33, 20]}))
    array([1., 0.])
    """

    _climates: Mapping[str, Climate] = {}  # by column, if it was learned from weather

    def __init__(self, text: str) -> None:
        self._settle(*_parse(text))

    @classmethod
    def of(cls, expression: Expression, indicators: Sequence[Indicator]) -> "Rule":
        """From an expression whose leaves are positions in ``indicators``."""
        rule = cls.__new__(cls)
        rule._settle(expression, indicators)
        return rule

    def _settle(self, expression: Expression, indicators: Sequence[Indicator]) -> None:
        used = sorted({indicators[leaf.index] for leaf in expression.leaves}, key=_natural)
        if len(used) > MOST_LEAVES:
            raise SkepiError(f"A rule can have at most {MOST_LEAVES} conditions, not {len(used)}.")
        numbers = {leaf.index: used.index(indicators[leaf.index]) for leaf in expression.leaves}
        expression = expression.renumbered(numbers)
        table = expression.evaluate(patterns(len(used)))
        kept = essential(table)
        self.indicators = tuple(used[j] for j in kept)
        self._table = table[patterns(len(kept)) @ (1 << np.array(kept, dtype=np.intp))]
        self._given = expression if len(kept) == len(used) else None

    @cached_property
    def clauses(self) -> list[Clause]:
        """The ANDs whose OR it is. A leaf's ``index`` is a position in ``indicators``."""
        return or_of_ands(self._table)

    @cached_property
    def tree(self) -> Expression:
        """Its smallest known tree."""
        if 0 < len(self.indicators) <= exact.MOST_INDICATORS:
            known = exact.functions(len(self.indicators), _LOOKED_UP)
            if (known.tables == self._table ^ self._table[0]).all(axis=1).any():
                return known.expression(self._table)
        flat = join(False, *(join(True, *clause) for clause in self.clauses))
        return min(self._given or flat, flat, key=lambda tree: len(tree.leaves))

    @property
    def n_leaves(self) -> int:
        return len(self.tree.leaves)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(indicator.column for indicator in self.indicators))

    def evaluate(self, X: Any) -> Floats:
        """1 on the rows where the rule holds, 0 where not, and NaN where a column is missing.

        A rule that a heat model learned refuses weather in other units.
        """
        table = Table(X)
        self._check_units(table)
        values = table.matrix(self.columns)
        return np.where(np.isnan(values).any(axis=1), np.nan, self.holds(values, self.columns))

    def _learned_in(self, climates: Mapping[str, Climate]) -> "Rule":
        rule = copy(self)
        rule._climates = climates
        return rule

    def _check_units(self, table: Table, columns: Sequence[str] = ()) -> None:
        for column in columns or self.columns:
            if column in self._climates and column in table.names:
                self._climates[column].check(table, column)

    def holds(self, values: Floats, columns: list[str]) -> Bools:
        """On complete rows of these columns."""
        codes = np.zeros(len(values), dtype=np.intp)
        for j, indicator in enumerate(self.indicators):
            codes += indicator.holds(values[:, columns.index(indicator.column)]) * 2**j
        return self._table[codes]

    def table(self) -> pd.DataFrame:
        """A row for each clause: "Y" where a condition must hold, and "N" where it must not."""
        cells = np.full((len(self.clauses), len(self.indicators)), "", dtype=object)
        for row, clause in enumerate(self.clauses):
            for leaf in clause:
                cells[row, leaf.index] = "N" if leaf.negated else "Y"
        index = pd.RangeIndex(1, len(cells) + 1, name="clause")
        return pd.DataFrame(cells, index, [indicator.spell() for indicator in self.indicators])

    def __str__(self) -> str:
        return self._text(in_full=False)

    def _text(self, in_full: bool) -> str:
        if not self.indicators:
            return str(bool(self._table[0]))
        texts = [
            " and ".join(
                self.indicators[leaf.index].spell(leaf.negated, in_full) for leaf in clause
            )
            for clause in self.clauses
        ]
        bracket = [len(texts) > 1 and len(clause) > 1 for clause in self.clauses]
        return " or ".join(f"({t})" if b else t for t, b in zip(texts, bracket, strict=True))

    def __repr__(self) -> str:
        """With every digit of the thresholds, so that it gives the same rule again."""
        return f"Rule({self._text(in_full=True)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __invert__(self) -> "Rule":
        return Rule.of(~self.tree, self.indicators)._learned_in(self._climates)

    def __and__(self, other: "Rule") -> "Rule":
        shifted = other.tree.renumbered([len(self.indicators) + j for j in range(MOST_LEAVES)])
        both = Rule.of(join(True, self.tree, shifted), self.indicators + other.indicators)
        return both._learned_in({**self._climates, **other._climates})

    def __or__(self, other: "Rule") -> "Rule":
        return ~(~self & ~other)

    def _key(self) -> tuple[Any, ...]:
        return self.indicators, self._table.tobytes()


def _is_plain(name: str) -> bool:
    reserved = keyword.iskeyword(name) or name in ("AND", "OR", "NOT")
    return name.isascii() and name.isidentifier() and not reserved


def _natural(indicator: Indicator) -> tuple[Any, ...]:
    """So that lag10 comes after lag9."""
    padded = re.sub(r"\d+", lambda digits: digits[0].zfill(12), indicator.column)
    return padded, indicator.column, -np.inf if indicator.threshold is None else indicator.threshold


def _parse(text: str) -> tuple[Expression, list[Indicator]]:
    error = SkepiError(
        f"Cannot read the rule {text!r:.80}. Join conditions such as 'tmax_lag0 > 30' or "
        "'tmax_lag1 <= 30' with and, or, not and brackets."
    )
    indicators: list[Indicator] = []

    def leaf(name: ast.expr, threshold: float | None = None) -> Leaf:
        match name:
            case ast.Name(id=column) | ast.Constant(value=str(column)):
                indicators.append(Indicator(column, threshold))
                return Leaf(len(indicators) - 1)
        raise error

    def read(node: ast.expr) -> Expression:
        match node:
            case ast.BoolOp(op=op, values=values):
                return join(isinstance(op, ast.And), *map(read, values))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~read(operand)
            case ast.Compare(left=name, ops=[ast.Gt() | ast.LtE() as op], comparators=[number]):
                if not np.isfinite(threshold := float(ast.unparse(number))):
                    raise error
                above = leaf(name, threshold)
                return above if isinstance(op, ast.Gt) else ~above
            case ast.Constant(value=bool(value)):
                return join(value)
        return leaf(node)

    def respell(match: re.Match[str]) -> str:
        return match[0].lower() if match[1] is None else repr(match[1])

    try:
        code = re.sub(r"`([^`]*)`|\b(?:AND|OR|NOT)\b", respell, text)
        return read(ast.parse(code.strip(), mode="eval").body), indicators
    except (SyntaxError, TypeError, ValueError):
        raise error from None
