"""Simulation studies: every estimator on every scenario, many times over."""

import warnings
from collections.abc import Callable, Mapping
from hashlib import sha256
from os import PathLike
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from skepi._parameters import check_count, draw_seed
from skepi._progress import progress_bar
from skepi.exceptions import SkepiError, listed, warn
from skepi.simulate.checkpoint import Checkpoint, Rows

KEYS = ["scenario", "estimator", "repetition"]
_NOTES = ["error", "warnings"]


def run_study(
    scenarios: Mapping[str, Callable[..., Any]],
    estimators: Mapping[str, Any],
    evaluate: Callable[[Any, Any], Any],
    n_repetitions: int = 100,
    *,
    checkpoint: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Fit each estimator to repeated simulations of each scenario.

    A repetition's random numbers depend only on ``random_state``, the scenario's name and its own
    number. So results are the same for any ``n_jobs`` or joblib backend, all estimators see the
    same data, and adding scenarios or repetitions changes none that were there.

    Parameters
    ----------
    scenarios : dict of str to callable
        Each makes one data set when called with ``random_state=``, as ``make_day_types`` does.
    estimators : dict of str to estimator
        Each is cloned for each fit. A ``random_state`` that is None gets a seed.
    evaluate : callable
        ``evaluate(estimator, data)`` fits the estimator, and returns a dict of numbers or a
        DataFrame with a row for each estimand. It must not change the data. ``summarize_study``
        knows the names ``estimate``, ``truth``, ``lower``, ``upper`` and ``p_value``.
    n_repetitions : int
    checkpoint : path, optional
        A file to which each repetition is added as it ends. The same call goes on from there, and
        tries the failed ones again.
    n_jobs : int, optional
    random_state : int

    Returns
    -------
    DataFrame
        By ``scenario``, ``estimator`` and ``repetition``: what ``evaluate`` gave, with a
        DataFrame's index as ``estimand``; the ``error`` if it failed; and any ``warnings``.

    Examples
    --------
    >>> from skepi.glm import AdjustedPoissonRegressor
    >>> from skepi.simulate import make_day_types
    >>> def evaluate(model, city):
    ...     return {"estimate": model.fit(city.frame, city.frame.deaths).coef_[0]}
    >>> models = {"crude": AdjustedPoissonRegressor("o3")}
    >>> run_study({"default": make_day_types}, models, evaluate, 3).shape
    (3, 6)
    """
    _check_named("scenarios", scenarios)
    _check_named("estimators", estimators)
    if not all(map(callable, [*scenarios.values(), evaluate])):
        raise SkepiError(
            "Each scenario, and evaluate, must be a function, not its result. For a scenario with "
            "settings use functools.partial, as in partial(make_day_types, mean_count=5)."
        )
    seed, n_repetitions = draw_seed(random_state), check_count("n_repetitions", n_repetitions)
    wanted = [(name, k) for name in scenarios for k in range(n_repetitions)]
    settings = {
        name: joblib.hash([seed, _settings(make), {k: clone(e) for k, e in estimators.items()}])
        for name, make in scenarios.items()
    }
    with Checkpoint(checkpoint, settings) as saved:
        done = {
            key: rows for key, rows in saved.read().items() if not any(r["error"] for r in rows)
        }
        left = [key for key in wanted if key not in done]
        jobs = (
            delayed(_repeat)(*key, scenarios[key[0]], estimators, evaluate, seed) for key in left
        )
        with progress_bar("Simulating", len(wanted), len(wanted) - len(left)) as progress:
            for key, rows in Parallel(n_jobs, return_as="generator_unordered")(jobs):
                done[key] = rows
                saved.add(key, rows)
                progress.update()
    return _table([row for key in wanted for row in done[key]])


def _check_named(what: str, given: Any) -> None:
    if not isinstance(given, Mapping) or not given or not all(isinstance(k, str) for k in given):
        raise SkepiError(f"{what} must be a dict with one or more entries, each named by text.")


def _settings(make: Any) -> Any:
    """A scenario's name and arguments. Its code cannot be compared from one run to the next."""
    name = getattr(getattr(make, "func", make), "__name__", "")
    return (
        name,
        repr(getattr(make, "args", ())),
        repr(sorted(getattr(make, "keywords", {}).items())),
    )


def _stream(seed: int, repetition: int, *names: str) -> np.random.Generator:
    words = [int.from_bytes(sha256(name.encode()).digest()[:8]) for name in names]
    return np.random.default_rng([seed, repetition, *words])


def _repeat(
    scenario: str,
    repetition: int,
    make: Any,
    estimators: Mapping[str, Any],
    evaluate: Any,
    seed: int,
) -> tuple[tuple[str, int], Rows]:
    rows = []
    with threadpool_limits(1):  # the number of threads changes the rounding
        data, notes = _attempt(lambda: make(random_state=_stream(seed, repetition, scenario)))
        for name, estimator in estimators.items():
            found, own = None, notes
            if not notes["error"]:
                model = _seeded(estimator, _stream(seed, repetition, scenario, name))
                found, own = _attempt(lambda model=model: _rows(evaluate(model, data)))
                own["warnings"] = "\n".join(filter(None, [notes["warnings"], own["warnings"]]))
            keys = dict(zip(KEYS, (scenario, name, repetition), strict=True))
            rows += [keys | row | own for row in found or [{}]]
    return (scenario, repetition), rows


def _seeded(estimator: Any, rng: np.random.Generator) -> Any:
    params = clone(estimator).get_params()
    unset = [k for k, v in params.items() if k.split("__")[-1] == "random_state" and v is None]
    return clone(estimator).set_params(**{name: draw_seed(rng) for name in unset})


def _attempt(work: Callable[..., Any]) -> tuple[Any, dict[str, str]]:
    result, error = None, ""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = work()
        except Exception as failure:
            error = f"{type(failure).__name__}: {failure}"
    raised = dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught)
    return result, {"error": error, "warnings": "\n".join(raised)}


def _rows(found: Any) -> Rows:
    """As plain numbers and text, so that a checkpoint gives them back unchanged."""
    if isinstance(found, pd.DataFrame):
        rows = [
            {"estimand": key} | row
            for key, row in zip(found.index, found.to_dict("records"), strict=True)
        ]
    elif isinstance(found, Mapping | pd.Series):
        rows = [dict(found)]
    else:
        raise SkepiError(f"evaluate must return a dict or a DataFrame, not {found!r:.60}.")
    if taken := [name for name in KEYS + _NOTES if rows and name in rows[0]]:
        raise SkepiError(f"evaluate returns {listed(taken)}, which the study uses. Rename it.")
    return [{str(name): _plain(value) for name, value in row.items()} for row in rows]


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | str | None) else str(value)


def _table(rows: Rows) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    if len(failed := table[table["error"] != ""]):
        first = failed.iloc[0]
        warn(
            f"{len(failed)} fit(s) failed, and have their cause in 'error'. The first is "
            f"{first.estimator!r} on {first.scenario!r}, repetition {first.repetition}: "
            f"{first.error}"
        )
    return table[[*table.columns.drop(_NOTES), *_NOTES]]
