"""Series that a model could fit, but whose answer would mislead."""

import numpy as np
import pandas as pd

from skepi._arrays import Floats, Ints, dense
from skepi.data.series import is_steady
from skepi.data.study import Study
from skepi.exceptions import SkepiError

_BEYOND_CHANCE = 7  # days that should have been seen, for the lack of any to be no accident
_LONG_GAP = 90  # days, as between summers


def refuse_broken_series(study: Study, *, of_counts: bool) -> None:
    """Refuse stacked places that nothing tells apart, and counts whose low days were left out."""
    if study.dates is None or not (study.serial or study.clusters is not None):
        return
    days = study.dates.view(np.int64)
    if (days[1:] > days[:-1]).all() or pd.Index(cells := _cells(study, days)).is_unique:
        if of_counts:
            _refuse_absent_low_counts(study.y, days)
        return
    # Other outcomes that share a date are mostly people's, unless each date has as many.
    if not study.serial or not (of_counts or is_steady(np.unique(days, return_counts=True)[1])):
        return
    rows = pd.DataFrame(np.nan_to_num(study.exposures)).assign(cell=cells).drop_duplicates()
    if (alike := rows["cell"].duplicated()).any():
        raise SkepiError(
            f"{study.dates[alike.idxmax()]} has several rows with different exposures, as if "
            "cities were stacked, and the adjustment does not tell them apart. Their differences "
            "would pass for an effect. Select one city, or put the city (or area, or hour) in the "
            "strata, as in strata='city:year(date):month(date):weekday(date)', or in the formula "
            "as C(city). A tree or a heat rule takes by='city'. "
            "To compare places or people with each other on purpose, give a "
            "regression, a tree or a logic rule cluster='city', or dependence='independent'."
        )


def _cells(study: Study, days: Ints) -> Ints:
    """A code for each combination of date, stratum and the categories among the main effects.

    Only these give a place a rate of its own. An offset does not, since rates per head differ too.
    """
    cells = days
    for labels in study.strata, study.clusters:
        if labels is not None:
            cells = cells * len(labels.categories) + labels.codes
    if pd.Index(cells).is_unique:
        return cells
    for term in study.terms:
        columns = range(term.columns.start, term.columns.stop)
        for j in columns if term.is_factor or len(columns) == 1 else ():
            codes, levels = pd.factorize(dense(study.confounders[:, [j]])[:, 0])
            # A category that comes already coded has two values, or three as a contrast.
            if term.is_factor or len(levels) <= 2 or (len(levels) == 3 and {-1, 0} <= {*levels}):
                cells = pd.factorize(cells * len(levels) + codes)[0]
    return cells


def _refuse_absent_low_counts(y: Floats, days: Ints) -> None:
    """The days at the two lowest counts show how many lie just below, by Chao's lower bound."""
    lowest = y.min()
    if lowest < 1 or lowest % 1:
        return
    at_lowest, above = np.count_nonzero(y == lowest), np.count_nonzero(y == lowest + 1)
    # Each tally is moved by its standard error, towards the fewer days below.
    below = (at_lowest - at_lowest**0.5) ** 2 / (above + above**0.5 + 1) * lowest / (lowest + 1)
    if below < _BEYOND_CHANCE or not (above or lowest == 1):
        return
    distinct, n_places = np.unique(days, return_counts=True)
    gaps = np.diff(distinct)
    gaps = gaps[gaps <= _LONG_GAP]
    absent = (n_places.max() - n_places).sum() + (gaps // max(np.gcd.reduce(gaps), 1) - 1).sum()
    if absent >= below / 4:
        lost = "with no events" if lowest == 1 else f"with zero to {lowest - 1:g} events"
        raise SkepiError(
            f"y is {lowest:g} on {at_lowest} days and never lower, while {absent} days have no "
            f"count. The days {lost} seem to have been left out, which pulls every ratio towards "
            "1. Put them back: skepi.preprocessing.daily_counts makes a complete series from a "
            "row for each case, and fillna(0) mends counts that were joined to the weather."
        )
