"""Set groups of days, one at a time, against all the days outside them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skepi._arrays import TINY, Bools, Floats
from skepi._parameters import error_rate
from skepi.data.study import Study
from skepi.inference.intervals import interval_table
from skepi.inference.model import ColumnsFit
from skepi.inference.noise import Noise
from skepi.inference.selection import SearchCorrection
from skepi.solver.fit import GLMFit, extend_fit


@dataclass(frozen=True)
class _OneGroup(ColumnsFit):
    """The noise is that of the ``whole`` model, where other groups' effects are not part of it."""

    whole: ColumnsFit

    @property
    def exposures(self) -> Floats:
        return self.whole.exposures

    def by_series(self) -> dict[str, Study]:
        return self.whole.by_series()

    def alone(self) -> GLMFit:
        return self.whole.alone()

    def _estimate_noise(self) -> Noise:
        return self.whole.noise


def against_other_days(
    model: ColumnsFit,
    alone: GLMFit,
    groups: list[Bools],
    z: Floats,
    search: SearchCorrection,
    confidence_level: float,
) -> pd.DataFrame:
    """A row for each group, from adding it to the adjustment ``alone``.

    The p-values are those of the score statistics ``z``, and the limits are Wald's. In the rare
    case that they disagree about no effect, the nearer limit takes the error that ``z`` implies.
    """
    alpha, family, rows = error_rate(confidence_level), model.family, []
    p_values, critical = search.p_values(z), search.critical_values(alpha)
    for k, group in enumerate(groups):
        column, own = 1.0 * group[:, None], replace(search, sizes=search.sizes[[k]])
        fit = _OneGroup(column, extend_fit(alone, column), model.fixed_dispersion, model)
        effects = fit.effects(np.eye(1))
        estimate, limits = effects.estimate, effects.limits(confidence_level, own)
        if np.isfinite(limits).all() and (limits.prod() > 0) != (p_values[k] < alpha):
            limits[int(estimate[0] < 0)] = estimate * (1 - critical[k] / (z[k] + TINY))
        p_value = np.where(np.isnan(estimate) & (z[k] == 0), np.nan, p_values[k])
        searched = interval_table(family.measure, estimate, limits, p_value, "")
        rows.append(effects.table(confidence_level).assign(**searched))
    table = pd.concat(rows, ignore_index=True)
    table.insert(0, family.size, np.count_nonzero(groups, axis=1))
    table["relative_to"] = f"all other {family.rows}"
    return table
