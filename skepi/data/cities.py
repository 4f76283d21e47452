"""Split rows by city, and do the same work on each."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from skepi._arrays import Ints
from skepi.data.frame import ModelFrame
from skepi.data.labels import rows_by_label
from skepi.data.variables import Variable
from skepi.exceptions import SkepiError, TooFewDaysError, listed, warn

_Result = TypeVar("_Result")

ONLY_CITY = "all"


def city_positions(frame: ModelFrame, by: str | None) -> dict[Any, Ints]:
    """Where each city's rows lie in the frame. Rows without a city are in none."""
    if by is None:
        return {ONLY_CITY: np.arange(len(frame.rows))}
    return rows_by_label(frame.readings[Variable(by, "label")])


def split_cities(frame: ModelFrame, by: str | None) -> dict[Any, ModelFrame]:
    """Each city's frame, as if it had been given alone."""
    return {
        city: replace(frame.take(rows), rows=np.arange(len(rows)), n_given=len(rows), dropped={})
        for city, rows in city_positions(frame, by).items()
    }


@dataclass(frozen=True)
class CityResults(Generic[_Result]):
    """What the work gave in each city, and why it could not be done in the others."""

    results: dict[Any, _Result]
    left_out: dict[Any, str]

    @classmethod
    def of(
        cls,
        work: Callable[[Any, Any], _Result],
        cities: Mapping[Any, Any],
        n_jobs: int | None = None,
        *,
        called: str = "city",
        forgives: type[SkepiError] = TooFewDaysError,
    ) -> "CityResults[_Result]":
        """Errors and warnings name their city. One with an error that is forgiven is left out."""
        jobs = (
            delayed(_attempt)(work, city, own, forgives, called) for city, own in cities.items()
        )
        outcomes = dict(zip(cities, Parallel(n_jobs)(jobs), strict=True))
        left_out = {c: str(o) for c, (o, _) in outcomes.items() if isinstance(o, SkepiError)}
        if len(left_out) == len(cities):
            city, reason = next(iter(left_out.items()))
            raise forgives(f"No {called} can be analysed. In {called} {city!r}: {reason}")
        for city, reason in left_out.items():
            warn(
                f"{called.capitalize()} {city!r} is left out, with its {cities[city].n_given} "
                f"rows. {reason}"
            )
        kept = {city: outcome for city, outcome in outcomes.items() if city not in left_out}
        _warn_once_a_kind({city: caught for city, (_, caught) in kept.items()}, called)
        return cls({city: result for city, (result, _) in kept.items()}, left_out)


def _attempt(
    work: Callable[[Any, Any], Any], city: Any, rows: Any, forgives: type[SkepiError], called: str
) -> tuple[Any, list[Any]]:
    """Warnings are handed back, since those of another process would be lost."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcome = work(city, rows)
        except forgives as error:
            outcome = error
        except SkepiError as error:
            raise SkepiError(f"In {called} {city!r}: {error}") from error
    return outcome, [(str(warning.message), warning.category) for warning in caught]


def _warn_once_a_kind(caught: Mapping[Any, list[Any]], called: str) -> None:
    kinds: dict[tuple[str, Any], dict[Any, str]] = {}
    for city, raised in caught.items():
        for message, category in raised:
            kinds.setdefault((re.sub(r"\d+", "", message), category), {})[city] = message
    for (_, category), messages in kinds.items():
        first, *others = messages
        likewise = f" Likewise in {listed(others)}." if others else ""
        warn(f"In {called} {first!r}: {messages[first]}{likewise}", category)
