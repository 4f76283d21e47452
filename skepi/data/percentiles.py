"""One scale for places whose exposures differ: each place's own percentiles."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from skepi._arrays import Floats, Ints
from skepi.data.labels import rows_by_label
from skepi.data.table import Table
from skepi.exceptions import SkepiError

_FEWEST = 50  # values that a group's percentiles may rest on
_SPREAD = 10  # on the common scale, of a standard deviation beyond the outer percentiles


class Source(NamedTuple):
    """A new column is made from ``column``, by the percentiles of ``reference``.

    With a ``level`` it is exact only there, and linear throughout, so that a curve of it is a curve
    in the column's own units.
    """

    column: str
    reference: str
    level: float | None = None


Reference = Callable[[str, Ints], Floats]
"""From a column's name and one group's rows, to the values whose percentiles count."""


@dataclass(frozen=True)
class Percentiles:
    """Adds columns that are above 95, say, just where a value is above its group's 95th percentile.

    They are exact at the ``levels``, and linear between and beyond them.

    Attributes
    ----------
    columns : dict
        The source of each new column.
    known : dict
        By group as text, and by column: the values at the ``levels``, then the standard deviation.
    """

    by: str
    levels: Floats
    columns: dict[str, Source]
    known: dict[str, dict[str, Floats]]

    @classmethod
    def of(
        cls,
        table: Table,
        by: str,
        quantiles: Floats,
        columns: dict[str, Source],
        reference: Reference,
    ) -> Self:
        if taken := [name for name in columns if table.has(name)]:
            raise SkepiError(f"by= makes a column called {taken[0]!r}, which X has. Rename it.")
        levels, names = as_levels(quantiles), dict.fromkeys(s.reference for s in columns.values())
        present = {name: ~np.isnan(table.numbers(name)) for name in names}
        known = {
            group: {
                name: _learn(reference, name, group, rows, levels)
                for name in names
                if present[name][rows].any()
            }
            for group, rows in _rows_by_group(table, by).items()
        }
        return cls(by, levels, columns, known)

    def added_to(self, table: Table, reference: Reference) -> Table:
        """A group that was not seen before takes the percentiles of its rows in this table."""
        groups = cache(partial(_rows_by_group, table, self.by))
        scaled = partial(self._scaled, table, groups, reference)
        return table.with_columns({name: partial(scaled, of) for name, of in self.columns.items()})

    def table(self) -> pd.DataFrame:
        """A row for each group, and a column for each exposure and percentile."""
        rows = {
            group: {
                (name, level): cut
                for name, cuts in own.items()
                for level, cut in zip(self.levels.tolist(), cuts, strict=False)
            }
            for group, own in self.known.items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index")
        return table.rename_axis(index="group", columns=["exposure", "percentile"])

    def _scaled(
        self,
        table: Table,
        groups: Callable[[], dict[str, Ints]],
        reference: Reference,
        source: Source,
    ) -> Floats:
        name = source.reference
        exact = np.flatnonzero((self.levels == source.level) | (source.level is None))
        values, scaled = table.numbers(source.column), np.full(table.n_rows, np.nan)
        for group, rows in groups().items():
            if np.isnan(values[rows]).all():  # incomplete rows, which need no scale
                continue
            known = self.known.get(group, {}).get(name)
            own = _learn(reference, name, group, rows, self.levels) if known is None else known
            scaled[rows] = _rescaled(
                values[rows], own[exact], self.levels[exact], _SPREAD / (own[-1] or 1)
            )
        return scaled


def as_levels(quantiles: Floats) -> Floats:
    return np.round(100 * quantiles, 10)


def _rows_by_group(table: Table, by: str) -> dict[str, Ints]:
    return {str(group): rows for group, rows in rows_by_label(table.labels(by)).items()}


def _learn(reference: Reference, name: str, group: str, rows: Ints, levels: Floats) -> Floats:
    try:
        values = reference(name, rows)
    except SkepiError as error:
        raise SkepiError(f"In group {group!r}: {error}") from error
    if len(values := values[~np.isnan(values)]) < _FEWEST:
        raise SkepiError(
            f"The group {group!r} has {len(values)} value(s) of {name!r}, too few for percentiles "
            f"of its own, which need {_FEWEST}. Give all its days, or leave it out."
        )
    return np.append(np.quantile(values, levels / 100), values.std())


def _rescaled(values: Floats, cuts: Floats, levels: Floats, slope: float) -> Floats:
    """Rounding must not move a value across a cut. One that equals tied cuts takes the lowest."""
    n_passed = np.searchsorted(cuts, values)
    scaled = np.interp(values, cuts, levels) + slope * (values - values.clip(cuts[0], cuts[-1]))
    floors, ceilings = np.append(-np.inf, np.nextafter(levels, 101)), np.append(levels, np.inf)
    return scaled.clip(floors[n_passed], ceilings[n_passed])
