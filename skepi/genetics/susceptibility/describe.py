"""Traits by group of people, and by band of polygenic score."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, kruskal

from skepi._arrays import Floats
from skepi._parameters import check_count
from skepi.data.columns import as_covariate
from skepi.data.inputs import tables_of
from skepi.data.table import Table
from skepi.exceptions import SkepiError
from skepi.genetics.levels import has_order, in_order
from skepi.genetics.trend import jonckheere_terpstra
from skepi.inference.describe import describe_groups

_TESTS = ["p_value", "trend_p_value"]


def cluster_table(frame: Any, groups: Any, *, columns: Any = None) -> pd.DataFrame:
    """Describe each group of people, and test whether the groups differ.

    The parameters are those of ``describe_groups``.

    Returns
    -------
    DataFrame
        That of ``describe_groups``, with each mean's ``se`` and two more columns, filled on a
        variable's first row. ``p_value`` is Kruskal-Wallis for numbers and chi-square for labels.
        ``trend_p_value`` is Jonckheere-Terpstra, for numbers in groups that are numbered or an
        ordered categorical. The tests ignore any matching.

    Examples
    --------
    >>> table = cluster_table(pd.DataFrame({"age": [6, 8, 12, 14]}), [1, 1, 2, 2])
    >>> table.loc[("age", "se"), [1, 2]].tolist()
    [1.0, 1.0]
    """
    described, table = describe_groups(frame, groups, columns=columns), Table(frame, "frame")
    source = table if isinstance(groups, str) else tables_of(table, groups=groups)["groups"]
    name = groups if isinstance(groups, str) else source.names[0]
    labels = source.labels(name)
    ordered = has_order(source.column(name), labels)
    labels = labels.reorder_categories(in_order(source.column(name), labels))
    if set(_TESTS) & set(described.columns):
        raise SkepiError(f"No group may be called {_TESTS[0]!r} or {_TESTS[1]!r}. Rename it.")

    sizes, rows = described.iloc[0].to_numpy(), {}
    for position, (key, line) in enumerate(zip(described.index, described.to_numpy(), strict=True)):
        variable, statistic = key
        tests = [np.nan, np.nan]
        if position < 2:
            variable = "people"
        elif statistic == "mean" or statistic.startswith("share "):
            first = position == 2 or described.index[position - 1][0] != variable
            if first:
                tests = _compare(as_covariate(table.column(variable), variable), labels, ordered)
        rows[variable, statistic] = [*line, *tests]
        if statistic == "sd":
            present = sizes - described.loc[(variable, "missing")].to_numpy()
            rows[variable, "se"] = [*line / np.sqrt(np.maximum(present, 1)), *tests]
    index = pd.MultiIndex.from_tuples(rows, names=described.index.names)
    return pd.DataFrame(list(rows.values()), index, [*described.columns, *_TESTS])


def score_bands(scores: Any, n_bands: int = 4) -> pd.Categorical:
    """Ordered bands of about equal size, such as ``"3 to 4"``. Ties can make them fewer.

    Examples
    --------
    >>> score_bands([1, 2, 3, 3, 4, 7], 3).tolist()
    ['1 to 2', '1 to 2', '3', '3', '4 to 7', '4 to 7']
    """
    table = Table.of_columns(scores, "scores")
    values = table.numbers(table.names[0])
    known = ~np.isnan(values)
    if len(table.names) != 1 or not known.any():
        raise SkepiError("scores must be one column, with at least one value.")
    n_bands = min(check_count("n_bands", n_bands), 2 * len(values))  # more would change nothing
    shares = np.arange(1, n_bands) / n_bands
    tops = np.unique(np.quantile(values[known], shares, method="inverted_cdf"))
    codes = np.where(known, np.searchsorted(tops, values), -1)
    spans = [np.unique(values[codes == band])[[0, -1]] for band in range(codes.max() + 1)]
    for digits in range(3, 18):
        names = [" to ".join(dict.fromkeys(f"{end:.{digits}g}" for end in span)) for span in spans]
        if len(set(names)) == len(names):
            break
    return pd.Categorical.from_codes(codes, names, ordered=True)


def _compare(values: Floats | pd.Categorical, groups: pd.Categorical, ordered: bool) -> list[float]:
    known = ~pd.isna(values) & (groups.codes >= 0)
    values, codes = values[known], groups.codes[known]
    if len(np.unique(codes)) < 2 or len(pd.unique(values)) < 2:
        return [np.nan, np.nan]
    if isinstance(values, pd.Categorical):
        return [chi2_contingency(pd.crosstab(values.codes, codes), correction=False).pvalue, np.nan]
    any_difference = kruskal(*(values[codes == code] for code in np.unique(codes))).pvalue
    return [any_difference, jonckheere_terpstra(values, codes).p_value if ordered else np.nan]
