"""Cut exposures into levels. A day's levels are its day-type."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Bools, Floats, Ints
from skepi._parameters import check_names, check_numbers, check_quantiles
from skepi.exceptions import SkepiError
from skepi.plotting.formats import spell_cut


@dataclass(frozen=True)
class Box:
    """The day-types whose levels all lie from ``low`` to ``high``."""

    low: tuple[int, ...]
    high: tuple[int, ...]

    def holds(self, levels: Ints) -> Bools:
        return np.asarray(((levels >= self.low) & (levels <= self.high)).all(axis=1))

    @property
    def n_day_types(self) -> int:
        """Not counting the referent."""
        spans = (high - low + 1 for low, high in zip(self.low, self.high, strict=True))
        return prod(spans) - (max(self.low) == 1)

    def spell(self) -> str:
        """Such as ``"1-2/1/2-3"``."""
        spans = zip(self.low, self.high, strict=True)
        return "/".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)

    def halves(self, exposure: int, level: int) -> tuple["Box", "Box"]:
        """The day-types at or below a level of one exposure, and those above it."""
        high = (*self.high[:exposure], level, *self.high[exposure + 1 :])
        low = (*self.low[:exposure], level + 1, *self.low[exposure + 1 :])
        return Box(self.low, high), Box(low, self.high)


@dataclass(frozen=True)
class Grid:
    """Each exposure's cuts, in its own units."""

    cuts: dict[str, list[float]]

    @classmethod
    def of(cls, names: list[str], exposures: Floats, quantiles: Any, cuts: Any) -> "Grid":
        """Use the ``cuts`` that are given, and the ``quantiles`` for the other exposures."""
        cuts, shares = check_cuts(cuts, names), check_quantiles(quantiles)
        chosen = {
            name: cuts[name] if name in cuts else np.quantile(values, shares)
            for name, values in zip(names, exposures.T, strict=True)
        }
        return cls({k: check_numbers(f"The cuts of {k!r}", v).tolist() for k, v in chosen.items()})

    @property
    def whole(self) -> Box:
        """The box of all day-types."""
        return Box((1,) * len(self.cuts), tuple(len(cuts) + 1 for cuts in self.cuts.values()))

    @property
    def referent(self) -> Box:
        return Box(self.whole.low, self.whole.low)

    def levels(self, exposures: Floats) -> Ints:
        """Levels from 1. A value equal to a cut is in the lower one."""
        pairs = zip(self.cuts.values(), exposures.T, strict=True)
        return np.column_stack([np.searchsorted(cuts, values) + 1 for cuts, values in pairs])

    def n_bounds(self, box: Box) -> int:
        """The number of bounds that define a box."""
        return sum(np.greater(box.low, 1)) + sum(np.less(box.high, self.whole.high))

    def describe(self, box: Box) -> str:
        """Such as ``"o3 > 45.6 and 33 < no2 <= 44.8"``."""
        conditions = []
        for (name, cuts), low, high in zip(self.cuts.items(), box.low, box.high, strict=True):
            if high <= len(cuts):
                above = f"{spell_cut(cuts[low - 2])} < " if low > 1 else ""
                conditions.append(f"{above}{name} <= {spell_cut(cuts[high - 1])}")
            elif low > 1:
                conditions.append(f"{name} > {spell_cut(cuts[low - 2])}")
        return " and ".join(conditions)

    def conditions(self, box: Box) -> str:
        """The days of a box, once the referent is withheld."""
        parts = [self.describe(box), "not referent" * (box.low == self.referent.low)]
        return " and ".join(filter(None, parts))


def check_cuts(cuts: object, names: list[str]) -> dict[str, Any]:
    if not isinstance(cuts, Mapping | None):
        example = {names[0]: [20, 40]}
        raise SkepiError(f"cuts must be a dict of lists, such as {example}.")
    check_names("cuts", cuts or {}, names, "exposures")
    return dict(cuts or {})


def distinct_day_types(levels: Ints) -> tuple[Ints, Ints]:
    """The day-types that occur, in order, and each day's position among them."""
    codes = np.zeros(len(levels), dtype=np.int64)
    for column in levels.T:
        codes = pd.factorize(codes * (column.max(initial=0) + 1) + column, sort=True)[0]
    examples = np.empty(codes.max(initial=-1) + 1, dtype=np.intp)
    examples[codes] = np.arange(len(codes))
    return levels[examples], codes


def spell(levels: Ints) -> list[str]:
    """Day-types as they are written, such as ``"2/2/4"``."""
    day_types, types = distinct_day_types(levels)
    spelled = ["/".join(map(str, day)) for day in day_types.tolist()]
    return [spelled[k] for k in types.tolist()]
