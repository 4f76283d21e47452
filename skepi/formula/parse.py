"""Read the text of a formula into expressions.

Column names never reach the evaluated code. Each is replaced by an alias, so a column called
``year`` does not hide ``year()``, and a name that looks like code stays a name.
"""

import ast
import re
from functools import lru_cache
from itertools import pairwise
from typing import Any, NoReturn

import formulaic
from formulaic.parser import DefaultFormulaParser

from skepi._parameters import check_count
from skepi.data.codes import is_code
from skepi.data.lagged import History
from skepi.data.seasons import check_season
from skepi.data.variables import DATE_TEXT, Role, Variable
from skepi.exceptions import SkepiError
from skepi.formula import functions
from skepi.formula.expression import Expression

_QUOTED = r"""("[^"]*"|'[^']*'|`[^`]*`)"""
_DOTTED = r"(?<![\w.])[A-Za-z_]\w*\.\d[\w.]*"  # such as PM2.5, which is never valid Python
_ACCESSORS = {"dt", "str", "cat", "values"}  # not the end of a dotted column name
_ADVICE = {
    "factor": "For a category, write C(x).",
    "as.factor": "For a category, write C(x).",
    "offset": "Give it to Adjustment as offset=.",
    "strata": "Give them to Adjustment as strata=.",
    "s": "For a smooth term, write a natural spline such as ns(x, 4).",
    "pd.qcut": "Add the column to X first, or use pd.cut with fixed edges.",
    "crossbasis": "Write distributed_lag(x, 21).",
}
_R_OPERATORS = {
    "%in%": "For x nested in g, write x:g. For membership, write I(x.isin([6, 7, 8])).",
    "%/%": "For whole division, write I(x // 7).",
    "%%": "For a remainder, write I(x % 7).",
    "%*%": "For a product, write I(x * z).",
}


@lru_cache(maxsize=256)
def parse_terms(text: str, bare: Role) -> tuple[tuple[Expression, ...], ...]:
    """The terms of a formula, without the intercept. ``bare`` is the role of a lone column."""
    _refuse_known_slips(re.sub(_QUOTED, "_", text))
    # formulaic trips on a quoted keyword, and respells names such as `µg`, so it sees stand-ins.
    parts = re.split(_QUOTED, _quote_dotted(text))
    hidden = "".join(f"_name{parts.index(p)}_" if re.fullmatch("`.+`", p) else p for p in parts)
    try:
        formula = formulaic.Formula(hidden)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise _syntax_error(text, error) from None
    if not isinstance(formula, formulaic.SimpleFormula):
        raise SkepiError(
            f"{text!r} must hold confounder terms only, without '~' or '|'. The outcome is "
            "passed as y, and strata as strata=."
        )

    def shown(code: object) -> str:
        return re.sub(r"\b_name(\d+)_\b", lambda m: parts[int(m[1])], str(code))

    for left, right in pairwise(map(shown, DefaultFormulaParser().get_tokens(hidden))):
        if right in ("**", "^") and left != ")":
            raise SkepiError(
                f"In a formula {right!r} crosses terms, so it would leave {left} as it is. For a "
                f"power, write I({left}**2) or poly({left}, 2)."
            )
    terms = (
        tuple(
            Expression.column(shown(factor.expr).strip("`"), bare)
            if factor.eval_method.value == "lookup"
            else parse_expression(shown(factor.expr), bare)
            for factor in term.factors
            if factor.eval_method.value != "literal"
        )
        for term in formula
    )
    return tuple(term for term in terms if term)


def _refuse_known_slips(code: str) -> None:
    if found := re.search(rf"(?<![\w.])({'|'.join(map(re.escape, _ADVICE))})\(", code):
        raise SkepiError(f"A formula has no {found[1]}(). {_ADVICE[found[1]]}")
    for operator, advice in _R_OPERATORS.items():
        if operator in code:  # formulaic would take some of these, with another meaning
            raise SkepiError(f"A formula has no {operator}. {advice}")


@lru_cache(maxsize=256)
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
    while isinstance(tree, ast.Call) and _called(tree) == "I" and len(tree.args) == 1:
        tree = tree.args[0]
    aliaser = _Aliaser(tree)
    code = _as_term(aliaser.visit(tree))
    if not aliaser.variables:
        raise SkepiError(f"{text!r} uses no column of X.")
    return Expression(text, tuple(aliaser.variables), code, tuple(dict.fromkeys(aliaser.axes)))


def _quote_dotted(text: str) -> str:
    return re.sub(f"{_QUOTED}|{_DOTTED}", lambda m: m[1] or f"`{m[0]}`", text)


def _syntax_error(text: str, error: Exception) -> SkepiError:
    reason = str(error).splitlines()[0]
    return SkepiError(
        f"Cannot read {text!r}: {reason} (Put unusual column names in `backticks`, and Python "
        "code such as a chain of methods in I().)"
    )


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


def _in_module(node: ast.Attribute) -> bool:
    return isinstance(node.value, ast.Name) and node.value.id in ("np", "pd")


def _called(node: ast.AST) -> str:
    """What a call calls, as in ``ns``, ``np.log`` or ``.isin``. Empty for any other code."""
    match node:
        case ast.Call(func=ast.Attribute() as method) if not _in_module(method):
            return f".{method.attr}"
        case ast.Call(func=function):
            return ast.unparse(function)
    return ""


def _as_term(node: ast.AST) -> str:
    """``month(date)`` is a category as a term of its own, yet a number in ``month(date) > 6``."""
    code = ast.unparse(node)
    return f"C({code})" if _called(node) in functions.DATE_CATEGORIES else code


def _refuse(code: str) -> NoReturn:
    raise SkepiError(
        f"A formula cannot use {code}. Add the column to X first. For values from other days, use "
        "skepi.preprocessing.Lags or MovingAverage."
    )


class _Aliaser(ast.NodeTransformer):
    """Replaces columns with aliases, noting the role that the enclosing call gives each."""

    def __init__(self, root: ast.expr) -> None:
        self.root = root
        self.variables: list[Variable] = []
        self.axes: list[Expression] = []
        self.optional = False
        self.n_states = 0

    def visit(self, node: ast.AST, role: Role = "argument", series: bool = True) -> Any:
        if (name := _column_name(node)) is not None:
            alias = self._alias(Variable(name, role, optional=self.optional and role != "date"))
            return _code(f"pd.Series({alias})" if series else alias)
        match node:
            case ast.Call():
                return self._call(node)
            case ast.Compare():
                return self._compare(node)
            case ast.Attribute() if ast.unparse(node) in functions.CONSTANTS:
                return node
            case ast.BinOp(op=ast.BitXor()):
                raise SkepiError(f"For a power, write ** in place of ^ in {ast.unparse(node)!r}.")
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                node.left = _counted(node.left)
            case ast.BinOp(op=ast.MatMult()):
                _refuse(ast.unparse(node))
            case (
                ast.BinOp() | ast.UnaryOp() | ast.Constant() | ast.List() | ast.Tuple() | ast.Set()
            ):
                pass
            case ast.expr():
                _refuse(ast.unparse(node))
        return self.generic_visit(node)

    def _alias(self, variable: Variable) -> str:
        if variable not in self.variables:
            self.variables.append(variable)
        self.axes.append(Expression(variable.name, (variable,)))
        return f"_{self.variables.index(variable)}"

    def _compare(self, node: ast.Compare) -> ast.Compare:
        outer, self.optional = self.optional, False  # else a missing value would pass as False
        sides = [node.left, *node.comparators]
        if any(map(_joins_bare_value, sides)):
            raise SkepiError(
                f"In {ast.unparse(node)!r}, & and | come before the comparison, unlike in R. Put "
                "each comparison in brackets, as in I((tmax > 30) & (tmin > 20))."
            )
        role = _role_beside(sides) if isinstance(node.ops[0], ast.Eq | ast.NotEq) else "argument"
        node.left, *node.comparators = (self.visit(side, role) for side in sides)
        self.optional = outer
        return node

    def _call(self, node: ast.Call) -> ast.Call:
        function, text, n_axes = _called(node), ast.unparse(node), len(self.axes)
        _check_call(node)
        if function == "C" and node is not self.root:
            raise SkepiError(f"{text} cannot stand inside other code. To cross it, write {text}:x.")
        outer, self.optional = self.optional, self.optional or function in functions.TAKE_MISSING
        if isinstance(node.func, ast.Attribute) and function.startswith("."):
            role = _role_beside(node.args) if function == ".isin" else "argument"
            node.func.value = self.visit(node.func.value, role)
        if function != ".astype":  # whose argument is a type
            self._arguments(node, function)
        if function == ".isin" and role == "date":  # isin does not read text as dates
            node.args = [ast.Call(_code("pd.to_datetime"), node.args, [])]
        self.optional = outer
        if function in functions.DATE_TERMS:
            self.axes[n_axes:] = [Expression(text, tuple(self.variables), _as_term(node))]
        if remember := function in functions.SUMMARIES and bool(self.variables):
            summary = _code(f"lambda: {ast.unparse(node)}")
            node = ast.Call(ast.Name("remembered"), [summary, _code("len(_0)")], [])
        if remember or function in functions.STATEFUL:
            # A state for each call, even for two that are spelled alike.
            self.n_states += 1
            node.keywords += [
                ast.keyword("_state", _code(f"_state('{self.n_states}')")),
                ast.keyword("_name", _code("_name")),
            ]
        return node

    def _arguments(self, node: ast.Call, function: str) -> None:
        if function == "distributed_lag":
            if node is not self.root:
                raise SkepiError(f"{ast.unparse(node)} cannot stand inside other code.")
            node.args = [_code(self._alias(_with_history(node)))]
            node.keywords = [w for w in node.keywords if w.arg not in ("lag", "date", "by")]
            node.keywords = [self.visit(word) for word in node.keywords]
            if len(self.variables) > 1:
                raise SkepiError("The options of distributed_lag() must be written out as values.")
            return
        if function in functions.SEASON_TERMS:
            node.args[0] = _code(self._alias(_date_in_season(node)))
            return
        role: Role = "label" if function in ("C", "category") else "argument"
        if function in functions.DATE_TERMS or any(w.arg == "per_year" for w in node.keywords):
            role = "date"
        series = function not in functions.TAKE_ARRAYS
        node.args[:1] = [self.visit(first, role, series) for first in node.args[:1]]
        if function != "C":  # the rest of C() names a contrast
            node.args[1:] = map(self.visit, node.args[1:])
            node.keywords = [self.visit(word) for word in node.keywords]


def _check_call(node: ast.Call) -> None:
    """Refuse what is not listed, and the arguments that make a listed call read other rows."""
    function, given = _called(node), [*node.args, *(word.value for word in node.keywords)]
    if function not in functions.ALLOWED:
        _refuse(f"{function}()")
    if (function == ".fillna" and len(given) > 1) or (
        function in (".isin", "np.isin") and any(map(_column_name, given[function == "np.isin" :]))
    ):
        _refuse(ast.unparse(node))
    if (ufunc := functions.UFUNCS.get(function)) and len(node.args) > ufunc.nin:
        # NumPy would take the next one as the place for its result.
        raise SkepiError(f"{function}() takes {ufunc.nin} argument(s), unlike {ast.unparse(node)}.")


def _is_condition(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return _is_condition(operand)
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr() | ast.Mult(), left=left, right=right):
            return _is_condition(left) and _is_condition(right)
    return isinstance(node, ast.Compare) or _called(node) in functions.CONDITIONS


def _counted(node: ast.expr) -> ast.expr:
    """A condition as 0 or 1, since the sum of two is a count in R but their union in pandas."""
    return ast.BinOp(ast.Constant(1), ast.Mult(), node) if _is_condition(node) else node


def _joins_bare_value(node: ast.expr) -> bool:
    """As in ``x > 30 & (z > 20)``, which Python reads as ``x > (30 & (z > 20))``."""
    joins = isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)
    return joins and not _is_condition(node)


def _date_in_season(node: ast.Call) -> Variable:
    """The months are read here, since rows outside them must leave before anything is fitted."""
    given = [*node.args, *(word.value for word in node.keywords)]
    if node.args and len(given) == 2 and (name := _column_name(given[0])) is not None:
        try:
            months = ast.literal_eval(given[1])
        except ValueError:
            pass
        else:
            return Variable(name, "date", months=check_season(months))
    raise SkepiError(
        f"{ast.unparse(node)} needs a date column and its months written out, as in "
        f"{ast.unparse(node.func)}(date, (5, 6, 7, 8, 9))."
    )


def _with_history(node: ast.Call) -> Variable:
    """The lag and the columns are read here, since days are looked up before any row is dropped."""
    given = dict(zip(("x", "lag", "more"), node.args, strict=False))
    given |= {str(word.arg): word.value for word in node.keywords}

    def columns(argument: str) -> list[Any]:
        nodes = getattr(given[argument], "elts", [given[argument]]) if argument in given else []
        return [n.value if isinstance(n, ast.Constant) else _column_name(n) for n in nodes]

    x, date, by = columns("x"), columns("date"), columns("by")
    named = len(x) == 1 and len(date) < 2 and all(isinstance(name, str) for name in x + date + by)
    if not named or "more" in given or not isinstance(lag := given.get("lag"), ast.Constant):
        raise SkepiError(
            f"{ast.unparse(node)} needs a column and a number of days, with any options by name, "
            "as in distributed_lag(temperature, 21, by=city)."
        )
    n_days = check_count("The lag of distributed_lag()", lag.value, 1, 366)
    history = History(n_days, next(iter(date), None), tuple(map(str, by)))
    return Variable(str(x[0]), "argument", history=history)


def _code(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _role_beside(nodes: list[ast.expr]) -> Role:
    """A column that is matched with text holds labels, even if they spell numbers."""
    literals = [n for node in nodes for n in getattr(node, "elts", [node])]
    spelled = [ast.unparse(n) for n in literals]
    if any(re.fullmatch(r"-?\d+(\.\d+)?", text) and is_code(float(text)) for text in spelled):
        return "coded"
    texts = [n.value for n in literals if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    if not texts:
        return "argument"
    return "date" if all(map(DATE_TEXT.fullmatch, texts)) else "label"
