"""What a figure needs to know of a table of effects."""

import pandas as pd

from skepi.exceptions import SkepiError, listed
from skepi.plotting.formats import NO_EFFECT


def check_columns(table: pd.DataFrame, columns: list[str], what: str) -> None:
    if missing := [column for column in columns if column not in table]:
        raise SkepiError(f"{what} lacks the columns {listed(missing)}, so it cannot be drawn.")


def measure_of(table: pd.DataFrame, what: str = "The table") -> str:
    """The name of the column that holds the effects."""
    present = [measure for measure in NO_EFFECT if measure in table]
    if not present:
        raise SkepiError(f"{what} needs one of the columns {listed(NO_EFFECT)} to be drawn.")
    if table.loc[table[present[0]].isna(), present].notna().any(axis=None):
        raise SkepiError(f"{what} mixes rows of {listed(present)}. Give a table for each.")
    return present[0]
