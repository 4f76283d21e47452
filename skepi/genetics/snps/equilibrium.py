"""Tests of Hardy-Weinberg equilibrium."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, gammaln

from skepi._arrays import Bools, Floats, Ints
from skepi.data.inputs import tables_of
from skepi.data.table import Table
from skepi.exceptions import SkepiError

_EQUALLY_LIKELY = 1e-7  # log probabilities this close differ only by rounding
_CELLS = 2**22


def hardy_weinberg(counts: Any, controls: Any = None) -> pd.DataFrame:
    """Test each SNP's genotypes against the proportions that random mating gives.

    Parameters
    ----------
    counts : DataFrame or array of shape (n_rows, n_snps), or one column
        0, 1 or 2 copies of either allele, or NaN, as ``GenotypeCoder`` gives them.
    controls : booleans of shape (n_rows,), optional
        True for the rows to test, since a real association disturbs the proportions in cases.

    Returns
    -------
    DataFrame
        A row for each SNP: the rows with each count (``n_0``, ``n_1``, ``n_2``), the counted
        allele's ``frequency``, ``expected_n_1``, Pearson's ``chi_square`` without a continuity
        correction, its ``chi_square_p_value``, and the ``exact_p_value``. With one allele there is
        no chi-square and the exact p-value is 1; with no calls both are NaN.

    Examples
    --------
    >>> table = hardy_weinberg([0] * 30 + [1] * 40 + [2] * 30)
    >>> table[["expected_n_1", "chi_square", "exact_p_value"]].round(3).to_numpy().tolist()
    [[50.0, 4.0, 0.047]]
    """
    table = Table.of_columns(counts, "counts")
    tallies = _tallies(table, _tested_rows(table, controls))
    with np.errstate(invalid="ignore", divide="ignore"):
        n_calls = tallies.sum(axis=1)
        frequency = tallies @ [0, 1, 2] / (2 * n_calls)
        expected = 2 * n_calls * frequency * (1 - frequency)
        chi_square = n_calls * (1 - tallies[:, 1] / expected) ** 2  # n times F squared
    columns = {
        **{f"n_{copies}": tallies[:, copies] for copies in range(3)},
        "frequency": frequency,
        "expected_n_1": expected,
        "chi_square": chi_square,
        "chi_square_p_value": chdtrc(1, chi_square),
        "exact_p_value": exact_p_values(tallies),
    }
    return pd.DataFrame(columns, index=pd.Index(table.names, name="snp"))


def exact_p_values(tallies: Ints) -> Floats:
    """The chance, given the allele counts, of a number of heterozygotes no likelier than this one.

    ``tallies`` holds the numbers of the three genotypes, shaped (SNPs, 3).
    """
    distinct, positions = np.unique(tallies, axis=0, return_inverse=True)
    log_factorial = gammaln(np.arange(tallies.sum(axis=1).max(initial=0) + 1) + 1)
    p_values = np.full(len(distinct), np.nan)
    for row, (n_0, n_1, n_2) in enumerate(distinct.tolist()):
        if n_calls := n_0 + n_1 + n_2:
            n_rare = n_1 + 2 * min(n_0, n_2)
            mixed = np.arange(n_rare % 2, n_rare + 1, 2)
            rare = (n_rare - mixed) // 2
            logs = mixed * np.log(2) - log_factorial[[mixed, rare, n_calls - mixed - rare]].sum(0)
            weights = np.exp(logs - logs.max())
            p_values[row] = weights[logs <= logs[n_1 // 2] + _EQUALLY_LIKELY].sum() / weights.sum()
    return p_values[positions.ravel()]


def _tested_rows(table: Table, controls: Any) -> Bools:
    if controls is None:
        return np.ones(table.n_rows, dtype=bool)
    given = tables_of(table, controls=controls)["controls"]
    flags = np.asarray(given.column(given.names[0]))
    if len(given.names) > 1 or pd.api.types.infer_dtype(flags, skipna=False) != "boolean":
        raise SkepiError(
            "controls must be one column of True or False with none missing, since a 1 often "
            "marks a case. Pass a comparison, such as controls=(status == 0)."
        )
    if not flags.any():
        raise SkepiError("controls is False on every row, so there is nobody to test.")
    return flags.astype(bool)


def _tallies(table: Table, rows: Bools) -> Ints:
    try:
        counts = table.block(table.names)
    except SkepiError as error:
        raise SkepiError(f"{error} GenotypeCoder turns letters into counts.") from None
    tallies = np.empty((counts.shape[1], 3), dtype=np.intp)
    width = max(_CELLS // max(table.n_rows, 1), 1)
    for start in range(0, len(tallies), width):
        block = counts[:, start : start + width][rows]
        found = np.column_stack([(block == copies).sum(axis=0) for copies in range(3)])
        if (bad := found.sum(axis=1) + np.isnan(block).sum(axis=0) < len(block)).any():
            value = np.setdiff1d(block[:, bad.argmax()], [0, 1, 2])[0]
            raise SkepiError(
                f"{table.names[start + bad.argmax()]!r} holds {value:g}, but counts must be 0, 1 "
                "or 2, with NaN for no call. Pass the SNPs alone."
            )
        tallies[start : start + width] = found
    return tallies
