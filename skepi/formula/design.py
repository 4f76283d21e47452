"""Turn parsed terms and their columns into a confounder matrix, strata and an offset."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import encode_contrasts

from skepi._arrays import Floats, Matrix
from skepi.data.columns import all_used, as_labels, as_numbers
from skepi.data.labels import crossed, match_labels, refuse_identifiers
from skepi.data.lagged import Lagged
from skepi.data.matrix import Column, as_matrix, check_width
from skepi.data.seasons import Months
from skepi.data.study import Study, Term
from skepi.data.variables import Variable
from skepi.exceptions import SkepiError
from skepi.formula.expression import Expression
from skepi.formula.terms import Factor, finite, plain

Readings = Mapping[Variable, Any]
Factors = tuple[Expression, ...]


@dataclass
class _Memory:
    """What one factor learned: its functions' state and, for categories, its levels.

    ``trained_levels`` are those of the first fit, if this is a refit on other rows.
    """

    state: dict[str, Any] = field(default_factory=dict)
    categorical: bool | None = None
    levels: pd.Index | None = None
    trained_levels: pd.Index | None = None

    def carried(self) -> "_Memory":
        state = {k: {"carried": s["carried"]} for k, s in self.state.items() if "carried" in s}
        trained = self.levels if self.trained_levels is None else self.trained_levels
        return _Memory(state, self.categorical, None, trained)


@dataclass(frozen=True)
class Design:
    """Confounder terms, the factors whose combinations are strata, and an offset."""

    terms: tuple[Factors, ...] = ()
    strata: Factors = ()
    offset: Expression | None = None
    memory: dict[Expression, _Memory] = field(default_factory=dict)

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(v for e in self._expressions() for v in e.variables))

    @property
    def confounder_variables(self) -> list[Variable]:
        return list(dict.fromkeys(v for term in self.terms for e in term for v in e.variables))

    @property
    def date(self) -> str | None:
        """The first column that is used as a date."""
        named = (
            v.name if v.role == "date" else v.history and v.history.date for v in self.variables
        )
        return next(filter(None, named), None)

    @property
    def months(self) -> Months | None:
        """The months of its within-season terms, if it has any."""
        return next((v.months for v in self.variables if v.months), None)

    def _expressions(self) -> Iterator[Expression]:
        for term in (self.strata, *self.terms):
            yield from term
        if self.offset:
            yield self.offset

    def fit(self, study: Study) -> tuple["Design", Study]:
        """Learn knots and levels from complete rows. Date splines keep their knots per year.

        As in R, rows that lack only an earlier day still count towards a spline's knots.
        """
        memory = {e: self.memory.get(e, _Memory()).carried() for e in self._expressions()}
        if (wider := study.frame.before_lags) is not None:
            for expression in [e for e in memory if (e.code or "").startswith("ns(")]:
                expression.evaluate(wider.readings, memory[expression].state)
        fitted = replace(self, memory=memory)
        return fitted, fitted.apply(study)

    def apply(self, study: Study) -> Study:
        """The study with its adjustment, from the knots and levels already learned."""
        readings, n_rows = study.frame.readings, len(study.exposures)
        in_terms = dict.fromkeys(e for term in self.terms for e in term)
        values = {e: self._evaluate(e, readings, n_rows) for e in in_terms}
        present = {frozenset(term) for term in ((), *self.terms)}
        # As in R, a factor loses its first level if the term without it is in the model.
        factors = [
            [self._encode(e, values[e], frozenset(term) - {e} in present) for e in term]
            for term in self.terms
        ]
        check_width(n_rows, sum(prod(map(len, blocks)) for blocks in factors))
        names: list[str] = []
        columns: list[Column] = []
        terms = []
        for term, blocks in zip(self.terms, factors, strict=True):
            own = reduce(_interact, blocks)
            terms.append(self._described(term, slice(len(names), len(names) + len(own)), readings))
            names += own
            columns += own.values()
        offset, lagged = self.offset, any(v.history for v in self.confounder_variables)
        return replace(
            study,
            confounders=as_matrix(columns, n_rows),
            confounder_names=names,
            terms=terms,
            steady_confounders=partial(self._steady, study) if lagged else None,
            strata=crossed([_labels(e, self._evaluate(e, readings, n_rows)) for e in self.strata]),
            offset=_numbers(offset, self._evaluate(offset, readings, n_rows)) if offset else None,
        )

    def _steady(self, study: Study) -> Matrix:
        readings = {v: x.steady() if v.history else x for v, x in study.frame.readings.items()}
        return self.apply(replace(study, frame=replace(study.frame, readings=readings))).confounders

    def _described(self, term: Factors, columns: slice, readings: Readings) -> Term:
        axes = (axis for factor in term for axis in factor.axes or (factor,))
        return Term(
            ":".join(factor.text for factor in term),
            columns,
            len(term) == 1 and bool(self.memory[term[0]].categorical),
            {axis.text: partial(_axis_values, axis, readings) for axis in axes},
        )

    def _evaluate(self, expression: Expression, readings: Readings, n_rows: int) -> Any:
        values = expression.evaluate(readings, self.memory[expression].state)
        if not isinstance(values, dict) and np.shape(plain(values))[:1] != (n_rows,):
            raise SkepiError(f"{expression.text!r} must give one value for each row of X.")
        return values

    def _encode(self, expression: Expression, values: Any, reduced: bool) -> dict[str, Column]:
        text, memory = expression.text, self.memory[expression]
        if memory.categorical is None:  # settled once, since new rows may come in another dtype
            memory.categorical = _is_categorical(values)
        if memory.categorical:
            return _dummies(expression, values, reduced, memory)
        if isinstance(values, dict) or np.ndim(values) == 2:
            parts = values.items() if isinstance(values, dict) else enumerate(values.T)
            return {f"{text}[{k}]": Column(finite(v, text)) for k, v in parts}
        return {text: Column(_numbers(expression, values))}


def _axis_values(axis: Expression, readings: Readings) -> np.ndarray | pd.Categorical:
    values = axis.evaluate(readings, {})
    if isinstance(values, Lagged):
        return values.current
    if isinstance(values, pd.Categorical):  # missing where category() keeps the row
        return values
    return _labels(axis, values) if _is_categorical(values) else np.asarray(values)


def _dummies(
    expression: Expression, values: Any, reduced: bool, memory: _Memory
) -> dict[str, Column]:
    text, labels = expression.text, _labels(expression, values)
    _, contrasts, order = values if isinstance(values, Factor) else Factor(values)
    coded = contrasts is not None or order is not None
    trained = memory.trained_levels
    if memory.levels is None:
        if trained is None:
            refuse_identifiers(text, labels)
        memory.levels = labels.categories
        if coded and trained is not None and memory.levels.isin(trained).all():
            memory.levels = trained  # a contrast may name a level that these rows lack
    codes = match_labels(labels, memory.levels, f"level of {text}")
    check_width(len(codes), len(memory.levels) - reduced)
    if not coded or (trained is not None and memory.levels is not trained):
        kept = list(enumerate(memory.levels))[int(reduced) :]
        return {f"{text}[{level}]": Column.of_level(codes, k) for k, level in kept}
    levels = pd.Series(pd.Categorical(memory.levels, categories=memory.levels))
    try:
        coding = encode_contrasts(
            levels, contrasts, levels=order, reduced_rank=reduced, output="pandas"
        )
    except ValueError as error:
        raise SkepiError(f"Cannot code {text!r}: {error}") from error
    return {f"{text}[{k}]": Column(np.asarray(v, dtype=float)[codes]) for k, v in coding.items()}


def _is_categorical(values: Any) -> bool:
    return isinstance(values, Factor) or getattr(values, "dtype", np.dtype(float)).kind in "OUS"


def _labels(expression: Expression, values: Any) -> pd.Categorical:
    values = plain(values)
    if values.ndim != 1:
        raise SkepiError(f"{expression.text!r} must give one label for each row.")
    if expression.code is None and isinstance(values, pd.Categorical) and all_used(values):
        return values  # as it was read
    labels = as_labels(values, expression.text)
    if n_missing := (labels.codes < 0).sum():
        raise SkepiError(
            f"{expression.text!r} is undefined on {n_missing} row(s). Make it cover every value, "
            "or wrap it in category() to give those rows a level of their own."
        )
    return labels


def _numbers(expression: Expression, values: Any) -> Floats:
    if expression.code is not None:
        return finite(values, expression.text)
    return values if isinstance(values, np.ndarray) else as_numbers(values, expression.text)


def _interact(left: dict[str, Column], right: dict[str, Column]) -> dict[str, Column]:
    return {f"{a}:{b}": u * v for b, v in right.items() for a, u in left.items()}
