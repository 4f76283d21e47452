"""A fingerprint of what a simulation study's results depend on."""

import ast
import dis
import inspect
import linecache
import sysconfig
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

_NO_EFFECT = {"n_jobs", "verbose"}
_NOT_OWN = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]


def digest(*settings: Any) -> str:
    """Stays the same in another process, and under later versions of skepi and its libraries.

    So it cannot rest on a pickle, on code, or on parameters that were left at their defaults.
    Moving a class, or giving it a new parameter with a default, leaves it as it was. Renaming a
    class or a parameter, or changing a default, does not.
    """
    return sha256(repr(_described(settings, ())).encode()).hexdigest()[:16]


def _described(value: Any, within: tuple[Any, ...]) -> Any:
    """As lists of plain numbers and text. ``within`` holds the objects that it is a part of."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float | str | None):
        return value
    if any(value is outer for outer in within):
        return "itself"
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufM":
        # The unit of dates that pandas chooses depends on its version.
        array = value.astype("datetime64[us]").view("int64") if value.dtype.kind == "M" else value
        return [list(array.shape), sha256(np.ascontiguousarray(array).data).hexdigest()]
    parts = [_described(part, (*within, value)) for part in _parts(value)]
    return sorted(parts, key=repr) if isinstance(value, Mapping | Set) else parts


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple | range | Set):
        return value
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, pd.Series):
        levels = value.cat.categories if value.dtype == "category" else None
        return value.to_numpy(), value.index.to_numpy(), levels
    if nw.dependencies.is_into_dataframe(value):
        return [(name, value[name]) for name in value.columns]
    if nw.dependencies.is_into_series(value):
        return [value.to_numpy()]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if inspect.ismethod(value):
        return value.__name__, value.__self__
    if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
        return value.__name__, *_held(value)
    return type(value).__name__, _arguments(value)


def _held(function: Any) -> list[Any]:
    """The values that a user's own function holds. A library's defaults change with its version."""
    if not inspect.isfunction(function) or not (
        "<" in function.__qualname__ or function.__module__ == "__main__"
    ):
        return []
    cells = inspect.getclosurevars(function).nonlocals
    return [function.__defaults__, function.__kwdefaults__, cells]


def _arguments(value: Any) -> Any:
    """Its constructor's arguments, if it keeps them as estimators and dataclasses do."""
    if inspect.isfunction(type(value).__init__):
        parameters = inspect.signature(type(value)).parameters
        if all(hasattr(value, name) for name in parameters):
            return {
                name: getattr(value, name)
                for name in parameters.keys() - _NO_EFFECT
                if digest(getattr(value, name)) != digest(parameters[name].default)
            }
    return getattr(value, "__dict__", {}) if " at 0x" in repr(value).lower() else repr(value)


def code_digest(*values: object) -> str | None:
    """Of the user's own functions that these are, hold or call. None if none has a source.

    It rests on syntax trees, since bytecode changes with the version of Python.
    """
    trees, seen, left = [], {}, list(values)
    while left:
        value = left.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value  # kept, so that its id is not used again
        parts = _wrapped(value)
        if inspect.isfunction(value) and _is_own(value):
            parts += _used(value)
            if tree := _definition(value):
                trees.append(_syntax(tree))
        left += filter(callable, parts)
    return digest(trees) if trees else None


def _is_own(function: FunctionType) -> bool:
    file = Path(function.__code__.co_filename)
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    return not (installed or any(map(file.is_relative_to, _NOT_OWN)))


def _wrapped(value: object) -> list[object]:
    """What a partial, a method, a class or another object runs when it is used."""
    if isinstance(value, partial):
        return [value.func, *value.args, *_by_name(value.keywords)]
    if inspect.ismethod(value):
        return [value.__func__, type(value.__self__), value.__self__]
    if inspect.isclass(value):
        members = _by_name(vars(value))
        members = [m.fget if isinstance(m, property) else m for m in members]
        return [*value.__bases__, *(getattr(m, "__func__", m) for m in members)]
    return [type(value), *_by_name(getattr(value, "__dict__", {}))]


def _by_name(values: Mapping[str, object]) -> list[object]:
    return [values[name] for name in sorted(values)]


def _used(function: FunctionType) -> list[object]:
    """Its defaults and the outer variables that it reads, with what it takes from modules."""
    steps = list(_instructions(function.__code__))
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    found = [function.__globals__.get(name) for name in sorted(names)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            found.append(cell.cell_contents)
    for module in list(filter(inspect.ismodule, found)):
        found += [vars(module).get(name) for name in sorted(attributes)]
    return [*found, *(function.__defaults__ or ()), *_by_name(function.__kwdefaults__ or {})]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)


def _definition(function: FunctionType) -> ast.AST | None:
    """``inspect.getsource`` gives whole lines, which for a lambda hold other code too."""
    code, found = function.__code__, None
    linecache.checkcache(code.co_filename)
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
    except SyntaxError:
        return None
    starts = [(line, column) for line, _, column, end in code.co_positions() if end]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min([node.lineno, *(d.lineno for d in node.decorator_list)]) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            body = node.body
            first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
            if node.lineno == code.co_firstlineno and any(first <= at < last for at in starts):
                found = node  # the innermost comes last
    return found


def _syntax(node: object) -> object:
    """Without docstrings, or the empty fields and bits of f-strings that vary with Python."""
    match node:
        case ast.Constant():
            return ascii(node.value)
        case ast.JoinedStr():
            return ["JoinedStr", [p for p in map(_syntax, node.values) if p != "''"]]
        case ast.AST():
            fields = {name: _syntax(value) for name, value in ast.iter_fields(node)}
            return [type(node).__name__, {k: v for k, v in fields.items() if v not in (None, [])}]
        case list():
            return [_syntax(part) for part in node if not _is_docstring(part)]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
