"""One fit across cities, each with its own strata and confounders, and some columns in common."""

from collections.abc import Sequence

import numpy as np

from skepi._arrays import Floats
from skepi.families import Family
from skepi.solver.blocks import Block, BlockInformation, stacked
from skepi.solver.fit import GLMFit
from skepi.solver.newton import maximise


def fit_pooled(cities: Sequence[Family], confounders: Sequence[Floats], common: Floats) -> GLMFit:
    """``common`` holds the cities' rows in turn. The fit's ``coef`` are those of its columns."""
    family = _joined(cities)
    rows = np.split(np.arange(len(common)), np.cumsum([len(city.y) for city in cities])[:-1])
    blocks = (Block.of(family, *city) for city in zip(rows, confounders, strict=True))
    start, basis, _ = BlockInformation.whiten(family, stacked(blocks), common)
    return GLMFit.of(maximise(family, start, np.zeros(start.rank)), basis)


def _joined(cities: Sequence[Family]) -> Family:
    firsts = np.cumsum([0, *(city.strata.count for city in cities[:-1])])
    codes = [city.strata.codes + first for city, first in zip(cities, firsts, strict=True)]
    return cities[0].of(
        np.concatenate([city.y for city in cities]),
        np.concatenate(codes),
        np.concatenate([city.offset for city in cities]),
        np.concatenate([city.sample_weight for city in cities]),
    )
