"""One factor of a formula: the columns it reads, and how to evaluate it.

Column names never reach the evaluated code. Each is replaced by an alias, so a column called
``year`` does not hide ``year()``, and a name that looks like code stays a name.
"""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import formulaic
import numpy as np
import pandas as pd
from formulaic.utils.stateful_transforms import stateful_eval

from skepi.adjustment.terms import DATE_TERMS, FUNCTIONS
from skepi.exceptions import SkepiError
from skepi.preprocessing.columns import as_covariate, as_labels, as_numbers
from skepi.preprocessing.dates import as_dates
from skepi.preprocessing.table import Table

Role = Literal["number", "label", "date", "covariate", "argument"]

_QUOTED = r"""("[^"]*"|'[^']*'|`[^`]*`)"""
_DOTTED = r"(?<![\w.])[A-Za-z_]\w*\.\d[\w.]*"  # such as PM2.5, which is never valid Python
_TAKES_MISSING = {"category", "fillna", "isna", "notna", "isnan", "nan_to_num"}
_ACCESSORS = {"dt", "str", "cat", "values"}


class Variable(NamedTuple):
    """A column, and how a formula uses it."""

    name: str
    role: Role
    source: str = "X"
    optional: bool = False

    def read(self, table: Table) -> Any:
        values = table.column(self.name)
        return _READERS[self.role](values, self.name)


def _as_argument(values: Any, name: str) -> Any:
    """Numbers if they can be; else dates; else labels, as in ``city == "Seoul"``."""
    for read in (as_numbers, as_dates):
        try:
            return read(values, name)
        except SkepiError:
            continue
    if values.dtype.kind != "f" and re.fullmatch(r"\d+[-/.]\d+[-/.]\d+.*", str(values[0])):
        return as_dates(values, name)  # raises, saying what is wrong with these dates
    return as_covariate(values, name)


_READERS = {
    "number": as_numbers,
    "label": as_labels,
    "date": as_dates,
    "covariate": as_covariate,
    "argument": _as_argument,
}


@dataclass(frozen=True)
class Expression:
    """A column, or Python code on the aliases ``_0``, ``_1``... of its variables.

    ``axes`` are what a plot of its effect varies: its columns, or the date terms on them.
    """

    text: str
    variables: tuple[Variable, ...]
    code: str | None = None
    axes: tuple["Expression", ...] = ()

    @classmethod
    def column(cls, name: str, role: Role, source: str = "X") -> "Expression":
        return cls(name, (Variable(name, role, source),))

    def evaluate(self, readings: Mapping[Variable, Any], state: dict[str, Any]) -> Any:
        """``state`` holds what stateful functions learn, such as knots; an empty one is filled."""
        if self.code is None:
            return readings[self.variables[0]]
        aliases = {f"_{i}": pd.Series(readings[v]) for i, v in enumerate(self.variables)}
        scope = FUNCTIONS | aliases | {"_term": self.text}
        try:
            with np.errstate(all="ignore"):  # the caller names any term that is not finite
                return stateful_eval(self.code, scope, None, state, None)
        except SkepiError:
            raise
        except Exception as error:
            raise SkepiError(f"Cannot evaluate {self.text!r}: {error}") from error


@lru_cache(maxsize=256)
def parse_terms(text: str, bare: Role) -> tuple[tuple[Expression, ...], ...]:
    """The terms of a formula, without the intercept. ``bare`` is the role of a lone column."""
    try:
        formula = formulaic.Formula(_quote_dotted(text))
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise _syntax_error(text, error) from None
    if not isinstance(formula, formulaic.SimpleFormula):
        raise SkepiError(
            f"{text!r} must hold confounder terms only, without '~' or '|'. The outcome is "
            "passed as y, and strata as strata=."
        )
    terms = (
        tuple(
            Expression.column(factor.expr, bare)
            if factor.eval_method.value == "lookup"
            else parse_expression(factor.expr, bare)
            for factor in term.factors
            if factor.eval_method.value != "literal"
        )
        for term in formula
    )
    return tuple(term for term in terms if term)


def parse_expression(text: str, bare: Role) -> Expression:
    """Python code in which every name that is not called is a column."""
    code = re.sub(
        _QUOTED, lambda m: f"Q({m[0][1:-1]!r})" if m[0][0] == "`" else m[0], _quote_dotted(text)
    )
    try:
        tree = ast.parse(code.strip(), mode="eval").body
    except SyntaxError as error:
        raise _syntax_error(text, error) from None
    if (name := _column_name(tree)) is not None:
        return Expression.column(name, bare)
    aliaser = _Aliaser()
    code = ast.unparse(aliaser.visit(tree))
    if not aliaser.variables:
        raise SkepiError(f"{text!r} uses no column of X.")
    return Expression(text, tuple(aliaser.variables), code, tuple(dict.fromkeys(aliaser.axes)))


def _quote_dotted(text: str) -> str:
    return re.sub(f"{_QUOTED}|{_DOTTED}", lambda m: m[1] or f"`{m[0]}`", text)


def _syntax_error(text: str, error: Exception) -> SkepiError:
    reason = str(error).splitlines()[0]
    return SkepiError(f"Cannot read {text!r}: {reason} (Put unusual column names in `backticks`.)")


def _column_name(node: ast.AST) -> str | None:
    """The column that ``x``, ``temp.max`` or ``Q("odd name")`` stands for."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
        case ast.Attribute(value=owner, attr=attr) if attr not in _ACCESSORS:
            start = _column_name(owner)
            return None if start is None or _in_module(node) else f"{start}.{attr}"
    return None


def _in_module(node: ast.AST) -> bool:
    return re.fullmatch(r"(np|pd|contr)(\.\w+)+", ast.unparse(node)) is not None


class _Aliaser(ast.NodeTransformer):
    """Replaces columns with aliases, noting the role that the enclosing call gives each."""

    def __init__(self) -> None:
        self.variables: list[Variable] = []
        self.axes: list[Expression] = []
        self.optional = False

    def visit(self, node: ast.AST, role: Role = "argument") -> Any:
        if isinstance(node, ast.Attribute) and _in_module(node):
            return node
        if (name := _column_name(node)) is not None:
            variable = Variable(name, role, optional=self.optional)
            if variable not in self.variables:
                self.variables.append(variable)
            self.axes.append(Expression(name, (variable,)))
            return ast.Name(f"_{self.variables.index(variable)}")
        return self._call(node) if isinstance(node, ast.Call) else self.generic_visit(node)

    def _call(self, node: ast.Call) -> ast.Call:
        function = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        outer, self.optional = self.optional, self.optional or function in _TAKES_MISSING
        if isinstance(node.func, ast.Attribute) and not _in_module(node.func):
            node.func.value = self.visit(node.func.value)
        role: Role = "label" if function in ("C", "category") else "argument"
        if function in DATE_TERMS or any(word.arg == "per_year" for word in node.keywords):
            role = "date"
        text, n_axes = ast.unparse(node), len(self.axes)
        n_data = 1 if function == "C" else len(node.args)  # the rest of C() names a contrast
        node.args[:n_data] = [
            self.visit(arg, role if i == 0 else "argument")
            for i, arg in enumerate(node.args[:n_data])
        ]
        if function != "C":
            node.keywords = [self.visit(word) for word in node.keywords]
        if function in DATE_TERMS:
            self.axes[n_axes:] = [Expression(text, tuple(self.variables), ast.unparse(node))]
        self.optional = outer
        return node
