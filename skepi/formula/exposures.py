"""Exposures that are terms, such as ``ns(temperature, 4)``, rather than columns."""

import re
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from skepi._arrays import Floats
from skepi.data.frame import ModelFrame
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.exceptions import SkepiError, listed
from skepi.formula.curve import Curve
from skepi.formula.design import Design
from skepi.formula.expression import Expression
from skepi.formula.parse import parse_expression


@dataclass(frozen=True)
class ExposureTerms:
    """Their knots are learned once, and held-out rows get the same."""

    design: Design
    names: list[str] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table, exposures: object, *, allowed: bool) -> Self | None:
        """None if all are columns. The name of a column is never taken for code."""
        given = [*exposures] if isinstance(exposures, list | tuple) else [exposures]
        if not (texts := [x for x in given if isinstance(x, str) and _is_term(x, table)]):
            return None
        if not allowed:
            raise SkepiError(
                f"X has no column {texts[0]!r}. Only the regressions of skepi.glm take a term as "
                "an exposure. To adjust for it, put it in the Adjustment."
            )
        terms = [
            parse_expression(x, "number")
            if x in texts
            else Expression.column(table.select(x)[0], "number")
            for x in given
        ]
        return cls(Design(tuple((term,) for term in terms)))

    @property
    def texts(self) -> list[str]:
        return [term.text for (term,) in self.design.terms]

    def fit(self, frame: ModelFrame) -> Self:
        if self.curves:
            return self
        design, study = self.design.fit(Study.of_rows(frame))
        y, width, curves = frame.events, len(study.confounder_names), []
        assert y is not None
        for (expression,), term in zip(design.terms, study.terms, strict=True):
            first, variable = term.columns.start, expression.variables[0]
            x, state = frame.readings[variable], design.memory[expression].state
            numeric = len(expression.variables) == 1 and (variable.history or x.dtype.kind == "f")
            single = term.columns.stop == first + 1
            if term.is_factor or not (numeric or single):
                raise SkepiError(
                    f"The exposure {term.name!r} must be a curve of one number, or one column. "
                    "Give several terms as a list, and each level of a category as a 0/1 column."
                )
            if variable.history or not single or (numeric and _is_basis(expression)):
                curves.append(Curve.of(expression, state, x, y, first, width))
            else:
                values = study.dense_confounders[:, first]
                curves.append(Curve.line(term.name, values, y, first, width))
        names = [curve.name for curve in curves]
        if twice := {name for name in names if names.count(name) > 1}:
            raise SkepiError(f"{listed(twice)} is among the exposures twice. Give it one term.")
        return replace(self, design=design, names=study.confounder_names, curves=curves)

    def columns(self, frame: ModelFrame) -> Floats:
        if not len(frame.rows):
            return np.empty((0, len(self.names)))
        return self.design.apply(Study.of_rows(frame)).dense_confounders


def _is_basis(expression: Expression) -> bool:
    """Even if it has one column, a unit of that means nothing to the reader."""
    return (expression.code or "").startswith(("ns(", "bs(", "poly("))


def _is_term(exposure: str, table: Table) -> bool:
    return not table.has(exposure) and bool(re.fullmatch(r"(?s)[\w.]+\(.*\)", exposure))
