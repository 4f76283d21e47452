"""The descriptive tables of a study of several cities."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Ints
from skepi.data.cities import city_positions
from skepi.data.frame import ModelFrame
from skepi.data.table import Table
from skepi.data.variables import Variable
from skepi.formula.specification import Specification
from skepi.inference import describe_groups
from skepi.tree.cities.finding import OTHER, PooledFinding
from skepi.tree.grow import Tree
from skepi.tree.levels import distinct_day_types, spell

_MOST_UNSEEN = 4096  # day-types, above which only those that occur are listed


def list_mixtures(report: PooledFinding) -> pd.DataFrame:
    agreements = report.mixtures.agreements
    columns = {
        "day_types": [box.spell() for box in agreements],
        "n_day_types": [box.n_day_types for box in agreements],
        "days": report.model.columns.sum(axis=0)[:-1].astype(np.int64),
        "agreement": [*agreements.values()],
        "conditions": [report.grid.conditions(box) for box in agreements],
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(agreements) + 1, name="mixture"))


def describe_referent(
    table: Table, labels: Ints, specification: Specification, columns: Any
) -> pd.DataFrame:
    """By default, describe the dates and the exposures."""
    date = specification.date if specification.date and table.has(specification.date) else None
    names = (
        [*filter(None, [date]), *specification.exposures]
        if columns is None
        else table.select(columns)
    )
    kinds = pd.Categorical.from_codes(np.minimum(labels, 1), ["referent", "non-referent"])
    frame = pd.DataFrame({name: table.column(name) for name in names})
    cities = [] if specification.by is None else [Variable(specification.by, "label")]
    tables = {
        city: describe_groups(frame.iloc[rows], kinds[rows], date=date if date in names else None)
        for city, rows in city_positions(
            ModelFrame.read(cities, {"X": table}), specification.by
        ).items()
    }
    return pd.concat(tables, axis=1, names=["city"])


def describe_day_types(report: PooledFinding, trees: Mapping[Any, Tree]) -> pd.DataFrame:
    levels, whole = report.levels, report.grid.whole
    every = product(*(range(1, top + 1) for top in whole.high))
    unseen = np.array([*every]) if whole.n_day_types < _MOST_UNSEEN else levels[:0]
    day_types, types = distinct_day_types(np.vstack([levels, unseen]))
    index = pd.MultiIndex.from_arrays(
        [spell(day_types), _names(report)[report.mixtures.apply(day_types)]],
        names=["day_type", "mixture"],
    )
    tables = {}
    for city, own in report.model.by_city(types[: len(levels)]).items():
        days = np.bincount(own, minlength=len(day_types))
        columns = {"days": days, "share": days / len(own), "leaf": trees[city].apply(day_types)}
        tables[city] = pd.DataFrame(columns, index)
    return pd.concat(tables, axis=1, names=["city", "statistic"])


def describe_mixtures(report: PooledFinding) -> pd.DataFrame:
    exposures = pd.DataFrame(report.model.exposures, columns=[*report.grid.cuts])
    names, labels = _names(report)[: len(report.groups) + 1], report.labels
    every = np.arange(len(labels))
    cities, tables = report.model.by_city(every), []
    for rows in (every, *cities.values()):
        groups = exposures.iloc[rows].groupby(labels[rows])
        table = groups.agg(["mean", "std"]).rename(columns={"std": "sd"}, level=1)
        table = table.set_axis([" ".join(pair) for pair in table], axis=1).reindex(
            range(len(names))
        )
        table.insert(0, "days", np.bincount(labels[rows], minlength=len(names)))
        tables.append(table.set_axis(pd.Index(names, name="mixture")))
    return pd.concat(tables, keys=["all cities", *cities], names=["city"]).swaplevel().loc[[*names]]


def correlations(report: PooledFinding) -> pd.DataFrame:
    names = pd.Index(report.grid.cuts, name="exposure")
    studies = report.model.studies.items()
    tables = {c: pd.DataFrame(s.exposures, columns=names).corr("spearman") for c, s in studies}
    return pd.concat(tables, names=["city"])


def _names(report: PooledFinding) -> Any:
    return np.array(["referent", *range(1, report.mixtures.other), OTHER], dtype=object)
