"""The rows that a regression, or a pool of them, gives each exposure in its summary."""

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi._parameters import check_names
from skepi.exceptions import SkepiError, listed
from skepi.formula.curve import Curve
from skepi.inference.response import Response
from skepi.inference.steps import steps_of

_SHOWN = {1: "1st", 99: "99th"}  # the percentiles at which a curve is summarised


def chosen_exposure(curves: list[Curve], exposure: str | None) -> int:
    """The position of the exposure named; by default the only one, or the only curved or lagged."""
    names = [curve.name for curve in curves]
    if exposure is not None:
        check_names("exposure", [exposure], names, "exposures")
        return names.index(exposure)
    shaped = [j for j, curve in enumerate(curves) if curve.expression is not None]
    if len(candidates := shaped or range(len(names))) > 1:
        raise SkepiError(f"Choose one of {listed(names[j] for j in candidates)} with exposure=.")
    return candidates[0]


def steps_for(per: object, curves: list[Curve]) -> Floats:
    """The rise in each exposure that a slope is given for."""
    names = [curve.name for curve in curves]
    ranges = [np.ptp(curve.percentiles[[25, 75]]) for curve in curves if isinstance(per, str)]
    return steps_of(per, names, np.array(ranges))


def summary_rows(
    response: Response, step: float, confidence_level: float, reference: float | None = None
) -> pd.DataFrame:
    """A slope's effect for a rise of ``step``, or a curve's at two percentiles, over all lags."""
    curve = response.curve
    if curve.is_slope:
        effects = response.estimates.effects(summary_contrasts(response, step))
        table = effects.table(confidence_level)
        table.insert(0, "per", step)
        side, place = curve.threshold or ("", None)
        words = spell_step(-step if side == "below" else step) + (
            f", {side} {place:.4g}" if side else ""
        )
        return table.assign(relative_to=words).set_axis(row_names(curve))
    values = curve.percentiles[[*_SHOWN]]
    table = response.exposure_response(values, reference, confidence_level)
    table.insert(0, "value", values)
    return table.drop(columns=["percentile", "reference"]).set_axis(row_names(curve))


def summary_contrasts(response: Response, step: float) -> Floats:
    """Those behind ``summary_rows``."""
    curve = response.curve
    if curve.is_slope:
        return curve.contrasts(np.array([[step]]))
    return curve.contrasts(response.steps(curve.percentiles[[*_SHOWN]], response.reference(None)))


def row_names(curve: Curve) -> pd.Index:
    shown = [f"{curve.name}, {rank} percentile" for rank in _SHOWN.values()]
    return pd.Index([curve.name] if curve.is_slope else shown, name="exposure")


def spell_step(step: float) -> str:
    return f"{abs(step):g} unit{'s' * (abs(step) != 1)} {'less' if step > 0 else 'more'}"


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Lines have a ``per`` and curves a ``value``, which come first."""
    table = pd.concat(tables)
    first = [name for name in ("per", "value") if name in table]
    return table[[*first, *table.columns.drop(first)]]
