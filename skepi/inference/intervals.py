"""The columns in which an estimate and its interval are reported."""

import numpy as np

from skepi._arrays import Floats


def interval_table(
    measure: str, estimate: Floats, limits: Floats, p_value: Floats | None = None, prefix: str = ""
) -> dict[str, Floats]:
    """The ``measure``, then ``lower``, ``upper`` and any ``p_value``, which take the prefix.

    ``estimate`` and ``limits``, shaped (2, n), are on the scale of the linear predictor. They are
    exponentiated if the measure ends in "_ratio".
    """
    if measure.endswith("_ratio"):
        with np.errstate(over="ignore"):
            estimate, limits = np.exp(estimate), np.exp(limits)
    table = {measure: estimate, f"{prefix}lower": limits[0], f"{prefix}upper": limits[1]}
    return table if p_value is None else table | {f"{prefix}p_value": p_value}
