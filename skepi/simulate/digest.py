"""A fingerprint of what a simulation study's results depend on."""

import inspect
from collections.abc import Mapping, Set
from functools import partial
from hashlib import sha256
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

_NO_EFFECT = {"n_jobs", "verbose"}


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
