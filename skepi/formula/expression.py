"""One factor of a formula: the columns it reads, and how to evaluate it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from skepi.data.variables import Role, Variable
from skepi.exceptions import SkepiError
from skepi.formula.functions import SCOPE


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
    def column(cls, name: str, role: Role) -> "Expression":
        return cls(name, (Variable(name, role),))

    def evaluate(self, readings: Mapping[Variable, Any], state: dict[str, Any]) -> Any:
        """``state`` holds what stateful functions learn, such as knots; an empty one is filled."""
        if self.code is None:
            return readings[self.variables[0]]
        aliases = {f"_{i}": readings[v] for i, v in enumerate(self.variables)}
        scope = SCOPE | aliases
        scope |= {"_name": self.text, "_state": lambda key: state.setdefault(key, {})}
        try:
            with np.errstate(all="ignore"):  # the caller names any term that is not finite
                return eval(_compiled(self.code), scope)
        except SkepiError:
            raise
        except Exception as error:
            raise SkepiError(f"Cannot evaluate {self.text!r}: {error}") from error


@lru_cache(maxsize=256)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")
