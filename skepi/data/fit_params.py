"""An adjustment that is given as the fit params ``confounders``, ``strata`` and ``offset``."""

from dataclasses import dataclass, field, replace
from functools import partial
from operator import getitem
from typing import Self

import pandas as pd

from skepi.data.columns import all_used, as_labels, as_numbers
from skepi.data.inputs import ADJUSTMENT_PARAMS, Tables
from skepi.data.labels import crossed, match_labels, refuse_identifiers
from skepi.data.matrix import Column, as_matrix, check_width
from skepi.data.study import Study, Term
from skepi.data.variables import Variable
from skepi.exceptions import SkepiError, listed


@dataclass(frozen=True)
class FitParams:
    """The columns of each fit param, and the ``levels`` of the confounders that are categories."""

    confounder_variables: tuple[Variable, ...] = ()
    strata: tuple[Variable, ...] = ()
    offset: Variable | None = None
    levels: dict[Variable, pd.Index] | None = field(default=None, compare=False)
    date = months = None  # which only a formula can name

    @classmethod
    def of(cls, tables: Tables) -> Self:
        confounders, strata, offset = (
            tables[param].names if param in tables else [] for param in ADJUSTMENT_PARAMS
        )
        return cls(
            tuple(Variable(name, "covariate", "confounders") for name in confounders),
            tuple(Variable(name, "label", "strata") for name in strata),
            Variable(offset[0], "number", "offset") if offset else None,
        )

    @property
    def variables(self) -> list[Variable]:
        return [*self.strata, *self.confounder_variables, *filter(None, [self.offset])]

    def fit(self, study: Study) -> tuple[Self, Study]:
        """Learn the levels. Which columns are categories is settled by the first fit."""
        levels = {}
        for variable in self.confounder_variables:
            values = study.frame.readings[variable]
            if self.levels is None and isinstance(values, pd.Categorical):
                refuse_identifiers(variable.name, labels := as_labels(values, variable.name))
                levels[variable] = labels.categories
            elif variable in (self.levels or ()):
                levels[variable] = as_labels(values, variable.name).categories
        fitted = replace(self, levels=levels)
        return fitted, fitted.apply(study)

    def apply(self, study: Study) -> Study:
        """The study with its adjustment. A category loses its first level, as in R."""
        readings, levels, n_rows = study.frame.readings, self.levels or {}, len(study.exposures)
        n_dummies = sum(len(known) - 2 for known in levels.values())
        check_width(n_rows, len(self.confounder_variables) + n_dummies)
        names: list[str] = []
        columns, terms = [], []
        for variable in self.confounder_variables:
            name, values, first = variable.name, readings[variable], len(names)
            if variable in levels:
                codes = match_labels(as_labels(values, name), levels[variable], f"level of {name}")
                names += [f"{name}[{level}]" for level in levels[variable][1:]]
                columns += [Column.of_level(codes, k) for k in range(1, len(levels[variable]))]
            else:
                names.append(name)
                is_text = isinstance(values, pd.Categorical)
                columns.append(Column(as_numbers(values, name) if is_text else values))
            axes = {name: partial(getitem, readings, variable)}
            terms.append(Term(name, slice(first, len(names)), variable in levels, {**axes}))
        strata = {variable.name: readings[variable] for variable in self.strata}
        return replace(
            study,
            confounders=as_matrix(columns, n_rows),
            confounder_names=names,
            terms=terms,
            strata=crossed([v if all_used(v) else as_labels(v, k) for k, v in strata.items()]),
            offset=readings[self.offset] if self.offset else None,
        )


def match_fit_params(variables: list[Variable], tables: Tables) -> None:
    """A later call needs the fit params that ``fit`` had. Arrays take the training names."""
    fitted = {p: [v.name for v in variables if v.source == p] for p in ADJUSTMENT_PARAMS}
    if lacking := [name for name, columns in fitted.items() if columns and name not in tables]:
        raise SkepiError(
            f"fit was given {listed(lacking)}, so this call needs the same for its rows. In a "
            "search or a pipeline, either call sklearn.set_config(enable_metadata_routing="
            "True), or keep the confounders in X and pass adjust=Adjustment(...)."
        )
    given = {name: tables[name] for name in fitted if name in tables and tables[name].names}
    if unexpected := [name for name in given if not fitted[name]]:
        raise SkepiError(f"fit was not given {listed(unexpected)}, so it cannot be used now.")
    for name, table in given.items():
        columns = fitted[name]
        had_names = columns not in ([name], [f"x{j}" for j in range(len(columns))])
        if had_names and table.named and table.names != [name]:
            continue
        if len(table.names) != len(columns):
            raise SkepiError(
                f"{name} has {len(table.names)} columns, but had {len(columns)} in fit. "
                "Build both with the same fitted Adjustment."
            )
        table.names = columns
