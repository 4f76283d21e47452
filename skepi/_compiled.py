"""The decorator of every numba kernel. Import it only from modules that are themselves loaded late.

Kernels that call each other belong in one file: the cache does not notice a change in another.
"""

from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning, and a division
# by zero gives them, as in NumPy.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "forceinline": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}


def compiled(function: _Function) -> _Function:
    """Compile on the first call, and keep the result on disk if any cache folder is writable."""
    try:
        kernel: Any = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return cast(_Function, numba.njit(**_OPTIONS)(function))

    def compile_despite_damage(signature: Any) -> Any:
        """A crash or a full disk can leave a cache file empty or cut short."""
        try:
            return type(kernel).compile(kernel, signature)
        except (EOFError, UnpicklingError):
            kernel.recompile()  # which clears this kernel's cache
            return type(kernel).compile(kernel, signature)

    kernel.compile = compile_despite_damage
    return cast(_Function, kernel)
