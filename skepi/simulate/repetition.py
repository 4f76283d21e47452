"""One repetition of a simulation study, which gives the same rows wherever it runs."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from skepi._parameters import draw_seed
from skepi.exceptions import SkepiError, listed

Key: TypeAlias = tuple[str, str, int]
Rows: TypeAlias = list[dict[str, Any]]

KEYS = ["scenario", "estimator", "repetition"]
NOTES = ["error", "warnings"]

# Warnings, thread limits and the global stream belong to the process, so its threads take turns.
_TURN = threading.RLock()


@dataclass(frozen=True)
class Repetition:
    """One data set, and the estimators to fit to it. ``config`` is scikit-learn's."""

    scenario: str
    number: int
    make: Callable[..., Any]
    estimators: Mapping[str, Any]
    evaluate: Callable[[Any, Any], Any]
    seed: int
    config: dict[str, Any]
    raises: bool

    def run(self) -> dict[Key, Rows]:
        with (
            _TURN,
            _thread_pools(len(sys.modules)).limit(limits=1),  # threads change the rounding
            parallel_config("sequential"),
            config_context(**self.config),
            _global_state_kept(),
        ):
            data, error, raised = self._attempt(lambda: self.make(random_state=self._stream()))
            fits = {}
            for name in self.estimators:
                rows, failure, own = (
                    (None, error, []) if error else self._attempt(self._fit, name, data)
                )
                notes = {"error": failure, "warnings": "\n".join(dict.fromkeys(raised + own))}
                fits[self.scenario, name, self.number] = [row | notes for row in rows or [{}]]
            return fits

    def _fit(self, name: str, data: Any) -> Rows:
        model, rng = clone(self.estimators[name]), self._stream(name)
        seeds = {
            parameter: draw_seed(rng)
            for parameter, value in model.get_params().items()
            if parameter.split("__")[-1] == "random_state" and value is None
        }
        return _rows(self.evaluate(model.set_params(**seeds), deepcopy(data)))

    def _stream(self, *estimator: str) -> np.random.Generator:
        """It seeds NumPy's global stream too, for a shuffling splitter or a model in a grid."""
        names = (self.scenario, *estimator)
        words = [int.from_bytes(sha256(name.encode()).digest()[:8]) for name in names]
        sequence = np.random.SeedSequence([self.seed, self.number, *words])
        np.random.seed(sequence.spawn(1)[0].generate_state(4))  # noqa: NPY002
        return np.random.default_rng(sequence)

    def _attempt(self, work: Callable[..., Any], *arguments: Any) -> tuple[Any, str, list[str]]:
        """The result, the error and the warnings."""
        result, error = None, ""
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                result = work(*arguments)
            except Exception as failure:
                if self.raises:
                    raise
                error = f"{type(failure).__name__}: {failure}"
        return result, error, [f"{each.category.__name__}: {each.message}" for each in caught]


def table_of(fits: Mapping[Key, Rows]) -> pd.DataFrame:
    """The keys come first, and the notes last."""
    rows = [dict(zip(KEYS, key, strict=True)) | row for key, own in fits.items() for row in own]
    table = pd.DataFrame(rows, columns=None if rows else KEYS + NOTES)
    return table[[*table.columns.drop(NOTES), *NOTES]]


@contextmanager
def _global_state_kept() -> Iterator[None]:
    state = np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """The search for them can outlast a fit, and finds nothing new until more is imported."""
    return ThreadpoolController()


def _rows(found: Any) -> Rows:
    """As plain numbers and text, so that a checkpoint gives them back unchanged."""
    if isinstance(found, pd.DataFrame):
        names, rows = list(found.columns), found.to_dict("records")
        labels = [", ".join(map(str, k)) if isinstance(k, tuple) else k for k in found.index]
        rows = [{"estimand": label} | row for label, row in zip(labels, rows, strict=True)]
    elif isinstance(found, Mapping | pd.Series):
        names, rows = list(found.keys()), [dict(found)]
    else:
        raise SkepiError(f"evaluate must return a dict or a DataFrame, not {found!r:.60}.")
    if taken := [name for name in names if name in KEYS + NOTES or names.count(name) > 1]:
        raise SkepiError(
            f"evaluate returns {listed(dict.fromkeys(taken))}, a name that is already in use. "
            "Rename it."
        )
    return [{str(name): _plain(name, value) for name, value in row.items()} for row in rows]


def _plain(name: Any, value: Any) -> Any:
    if pd.api.types.is_list_like(value):
        raise SkepiError(
            f"evaluate returns a {type(value).__name__} as {name!r}, where one value belongs. "
            "Take the one with .item(), or return a DataFrame with a row for each."
        )
    value = value.item() if isinstance(value, np.number | np.bool_ | np.ndarray) else value
    if isinstance(value, int | float):
        return value
    return np.nan if pd.isna(value) else str(value)
