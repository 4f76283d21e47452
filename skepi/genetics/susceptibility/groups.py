"""From levels of severity to scores, and from scores and genotypes to groups of cases."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Floats, Ints
from skepi.exceptions import SkepiError, listed
from skepi.genetics.stereotype.estimator import OrderedStereotype
from skepi.genetics.susceptibility.effects import Sample

CONTROLS = "controls"
_FEWEST_IN_LEVEL = 10


def score_severity(
    severity: pd.Categorical, sample: Sample, stereotype: bool, tolerance: float
) -> pd.DataFrame:
    """Each level's score, before and after merging. The controls' level is never merged.

    The scores are equally spaced if the stereotype model is not wanted or is not identified.
    """
    ranks = severity.codes.astype(np.intp)
    sizes = np.bincount(ranks)
    levels = np.arange(len(sizes))
    merged, first, final, note = levels, levels + 1.0, levels + 1.0, "equally spaced"
    if stereotype and len(sizes) > 2:
        model = OrderedStereotype(merge_tolerance=tolerance, merge=_pool_rare(sizes))
        confounders = sample.confounders if sample.confounders.size else None
        model.fit(pd.DataFrame({"exposure": sample.exposure}), ranks, confounders)
        note = "equally spaced: the stereotype scores are not identified"
        if model.identified_:
            first, runs = model.level_scores(levels), [*_pool_rare(sizes), *model.proposed_merge_]
            joined = np.isin(levels, [k for run in runs for k in run[1:] if k > 1])
            merged = np.cumsum(~joined) - 1
            model = model.merged([np.flatnonzero(merged == k).tolist() for k in np.unique(merged)])
            final, note = model.level_scores(levels), ""
    columns = {
        "n": sizes,
        "score": first,
        "merged_level": merged + 1,
        "merged_n": np.bincount(merged, sizes).astype(int)[merged],
        "merged_score": final,
        "note": note,
    }
    return pd.DataFrame(columns, pd.Index(severity.categories, name="severity"))


def _pool_rare(sizes: Ints) -> list[list[int]]:
    """Runs of case levels, each large enough for a score: a few people could get any score."""
    runs: list[list[int]] = []
    for level in range(len(sizes) - 1, 0, -1):
        if not runs or sizes[runs[0]].sum() >= _FEWEST_IN_LEVEL:
            runs.insert(0, [])
        runs[0].insert(0, level)
    if len(runs) > 1 and sizes[runs[0]].sum() < _FEWEST_IN_LEVEL:
        runs[:2] = [runs[0] + runs[1]]
    return [run for run in runs if len(run) > 1]


def clustered_groups(labels: Ints, scores: Floats) -> pd.Categorical:
    """Name the cases' clusters, from the least severe."""
    ranks = (np.bincount(labels, scores) / np.bincount(labels)).argsort(kind="stable").argsort()
    names = [f"group {k + 1}" for k in range(len(ranks))] if len(ranks) > 1 else ["cases"]
    return pd.Categorical.from_codes(ranks[labels], names, ordered=True)


def mapped_groups(severity: pd.Categorical, groups: Mapping[Any, Any]) -> pd.Categorical:
    """The cases' groups, given as a label for each level of severity."""
    severity = severity.remove_unused_categories()
    if lacking := [level for level in severity.categories if level not in groups]:
        raise SkepiError(f"groups has no label for the severity {listed(lacking)}.")
    labels = [groups[level] for level in severity.categories]
    names = list(dict.fromkeys(labels))
    codes = np.array([names.index(label) for label in labels])
    return pd.Categorical.from_codes(codes[severity.codes], names, ordered=True)


def with_controls(of_cases: pd.Categorical, case: Any) -> pd.Categorical:
    """Everyone's group, with the controls first."""
    if of_cases.isna().any():
        raise SkepiError(
            f"groups is missing for {of_cases.isna().sum()} case(s). Label or remove them."
        )
    of_cases = of_cases.remove_unused_categories()
    if CONTROLS in of_cases.categories:
        raise SkepiError(f"Some cases have the group {CONTROLS!r}, which is kept for the controls.")
    codes = np.zeros(len(case), dtype=int)
    codes[case] = of_cases.codes + 1
    return pd.Categorical.from_codes(codes, [CONTROLS, *of_cases.categories], of_cases.ordered)
