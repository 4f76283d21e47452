"""Simulation studies: every estimator on every scenario, many times over."""

from collections.abc import Callable, Mapping
from itertools import product
from os import PathLike
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from sklearn import get_config
from sklearn.base import clone

from skepi._parameters import check_choice, check_count, draw_seed
from skepi._progress import progress_bar
from skepi.exceptions import SkepiError, check_memory, warn
from skepi.simulate.checkpoint import Checkpoint
from skepi.simulate.digest import code_digest, digest
from skepi.simulate.repetition import Key, Repetition, Rows, table_of

_FIT_SIZE = 200  # about what a fit's job, key and rows take, in floats


def run_study(
    scenarios: Mapping[str, Callable[..., Any]],
    estimators: Mapping[str, Any],
    evaluate: Callable[[Any, Any], Any],
    n_repetitions: int = 100,
    *,
    checkpoint: str | PathLike[str] | None = None,
    errors: str = "record",
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Fit each estimator to repeated simulations of each scenario.

    A repetition's random numbers depend only on ``random_state``, the scenario's name and its own
    number. So results are the same for any ``n_jobs`` or joblib backend, all estimators see the
    same data, and adding scenarios, estimators or repetitions changes none that were there.

    Parameters
    ----------
    scenarios : dict of str to callable
        Each makes one data set when called with a NumPy ``Generator`` as ``random_state=``, as
        ``make_day_types`` does.
    estimators : dict of str to estimator
        Each is cloned for each fit. A ``random_state`` that is None gets a seed.
    evaluate : callable
        ``evaluate(estimator, data)`` fits the estimator, and returns a dict of numbers or a
        DataFrame with a row for each estimand. ``summarize_study`` lists the names that it knows.
    n_repetitions : int
    checkpoint : path, optional
        A file to which each repetition is added as it ends. The same call goes on from there, and
        tries the failed fits again. It is refused after a change to the settings, or to the code
        of your own functions. One study at a time may write to it.
    errors : {"record", "raise"}
        ``"raise"`` stops at the first failure, with its traceback.
    n_jobs : int, optional
        The number of repetitions that run at once, each on one core.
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
    _check_study(scenarios, estimators, evaluate)
    raises = check_choice("errors", errors, ("record", "raise")) == "raise"
    seed, numbers = draw_seed(random_state), range(check_count("n_repetitions", n_repetitions))
    n_fits = len(scenarios) * len(estimators) * numbers.stop
    check_memory(n_fits, _FIT_SIZE, "The results", "Lower n_repetitions, or split the study.")
    estimators, config = {name: clone(model) for name, model in estimators.items()}, get_config()
    settings = {
        (scenario, name): digest(seed, make, model, evaluate) if checkpoint else ""
        for (scenario, make), (name, model) in product(scenarios.items(), estimators.items())
    }
    code = _code(scenarios, estimators, evaluate) if checkpoint else {}
    with Checkpoint(checkpoint, settings, code) as saved:
        done = {key: rows for key, rows in saved.read().items() if not rows[0]["error"]}
        left = [
            Repetition(scenario, k, scenarios[scenario], missing, evaluate, seed, config, raises)
            for scenario, k in product(scenarios, numbers)
            if (missing := {n: m for n, m in estimators.items() if (scenario, n, k) not in done})
        ]
        total, jobs = len(scenarios) * len(numbers), (delayed(_run)(each) for each in left)
        with progress_bar("Simulating", total, total - len(left)) as progress:
            for fits in Parallel(n_jobs, return_as="generator_unordered")(jobs):
                done |= fits
                saved.add(fits)
                progress.update()
    return _table({key: done[key] for key in product(scenarios, estimators, numbers)})


def _check_study(scenarios: Any, estimators: Any, evaluate: Any) -> None:
    for what, given in ("scenarios", scenarios), ("estimators", estimators):
        if not (isinstance(given, Mapping) and given and all(isinstance(k, str) for k in given)):
            raise SkepiError(f"{what} must be a dict with one or more entries, each named by text.")
    if not all(map(callable, [*scenarios.values(), evaluate])):
        raise SkepiError(
            "Each scenario, and evaluate, must be a function, not its result. For a scenario with "
            "settings use functools.partial, as in partial(make_day_types, mean_count=5)."
        )


def _code(
    scenarios: Mapping[str, object], estimators: Mapping[str, Any], evaluate: object
) -> dict[tuple[str, str], dict[str, str]]:
    makers = {name: code_digest(make) for name, make in scenarios.items()}
    models = {}
    for name, model in estimators.items():
        # A pipeline's steps, and the functions that they are given, are among the parameters.
        parts = [part for _, part in sorted(model.get_params().items())]
        models[name] = code_digest(model, *parts)
    evaluation, code = code_digest(evaluate), {}
    for scenario, name in product(scenarios, estimators):
        roles = {"scenario": makers[scenario], "estimator": models[name], "evaluate": evaluation}
        code[scenario, name] = {role: found for role, found in roles.items() if found}
    return code


def _run(repetition: Repetition) -> dict[Key, Rows]:
    return repetition.run()


def _table(fits: dict[Key, Rows]) -> pd.DataFrame:
    table = table_of(fits)
    if len(failed := table[table["error"] != ""]):
        first = failed.iloc[0]
        warn(
            f"{len(failed)} of {len(fits)} fits failed, and have their cause in 'error'. Pass "
            f"errors='raise' for a traceback. The first is {first.estimator!r} on "
            f"{first.scenario!r}, repetition {first.repetition}: {first.error}"
        )
    return table
