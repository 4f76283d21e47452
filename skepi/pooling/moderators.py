"""What is known of each place, as the design of a meta-regression."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from skepi._arrays import Ints
from skepi.data.columns import as_covariate
from skepi.data.table import Table
from skepi.exceptions import SkepiError, listed


def moderator_values(table: Table, names: list[str], places: dict[Hashable, Ints]) -> pd.DataFrame:
    """By place: the mean of each number, and the one label of each category."""
    columns = {}
    for name in names:
        values = as_covariate(table.column(name), name)
        if isinstance(values, pd.Categorical):
            labels = {place: values[rows].dropna().unique() for place, rows in places.items()}
            if mixed := [place for place, own in labels.items() if len(own) > 1]:
                raise SkepiError(f"The moderator {name!r} has several labels in {listed(mixed)}.")
            firsts = [own[0] if len(own) else np.nan for own in labels.values()]
            columns[name] = pd.Series(firsts, dtype=values.dtype)
        else:
            columns[name] = pd.Series([pd.Series(values[rows]).mean() for rows in places.values()])
    moderators = pd.DataFrame(columns, range(len(places))).set_axis(
        pd.Index([*places], name="group")
    )
    if (unknown := moderators.isna()).to_numpy().any():
        raise SkepiError(
            f"The moderator {listed(moderators.columns[unknown.any()])} is missing throughout "
            f"{listed(moderators.index[unknown.any(axis=1)])}. Fill it, or leave those rows out."
        )
    return moderators


def centred_design(moderators: pd.DataFrame) -> pd.DataFrame:
    """Its columns are labelled by moderator, by name, and by what they are relative to."""
    columns = {("", "mean", ""): np.ones(len(moderators))}
    for name, values in moderators.items():
        own = {(name, name, "1 unit less"): values}
        if isinstance(values.dtype, pd.CategoricalDtype):
            first, *others = values.cat.remove_unused_categories().cat.categories
            own = {
                (name, f"{name} = {k}", f"{name} = {first}"): values == k for k in others or [first]
            }
        columns |= {key: column.to_numpy(float) - column.mean() for key, column in own.items()}
    design = pd.DataFrame(columns)
    if len(design) <= design.shape[1]:
        raise SkepiError(
            f"{len(design)} group(s) can be fitted, and pooling with {design.shape[1] - 1} columns "
            f"of moderators needs {design.shape[1] + 1}. Check by=, or use fewer moderators."
        )
    sizes = np.linalg.norm(design, axis=0)
    if not sizes.all() or np.linalg.matrix_rank(design / sizes, 1e-7) < design.shape[1]:
        raise SkepiError(
            f"The moderators ({listed(moderators)}) must vary between groups, each in its own way."
        )
    return design
