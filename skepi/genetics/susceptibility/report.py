"""What a susceptibility analysis found in each group of cases, and its tables."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from skepi._arrays import Bools, Floats, Ints
from skepi.data.frame import ModelFrame
from skepi.genetics.susceptibility.crossfit import (
    Learner,
    ScoreRule,
    cross_fit,
    fold_inflation,
    scores_by_fold,
)
from skepi.genetics.susceptibility.describe import score_bands
from skepi.genetics.susceptibility.effects import (
    Effect,
    Sample,
    Scores,
    overall_effect,
    score_effects,
)


@dataclass(frozen=True)
class Finding:
    """One group of cases with the controls, who are together the ``rows`` of the study.

    ``rule``, ``alleles`` and ``naive`` come from all these rows; ``scores`` from the other folds.
    """

    rows: Bools
    sample: Sample
    rule: ScoreRule | None
    alleles: Floats
    naive: Scores
    fold_rules: list[ScoreRule | None]
    scores: Scores | None
    inflation: float
    fewest_cases: int
    most_training_cases: int = 0

    @classmethod
    def of(
        cls, rows: Bools, sample: Sample, counts: Floats, learner: Learner, folds: Ints | None
    ) -> Self:
        sample, counts = sample.take(rows), counts[rows]
        rule = learner.learn(counts, sample)
        alleles = np.full(len(counts), np.nan) if rule is None else rule.scores(counts)
        naive = scores_by_fold([rule], counts, np.zeros(len(counts), dtype=int))
        found = cls(rows, sample, rule, alleles, naive, [], None, 1, learner.growth.fewest_rows)
        if folds is None:
            return found
        rules, scores = cross_fit(learner, counts, sample, folds[rows], int(folds.max()) + 1)
        inflation = fold_inflation(rules, counts, sample)
        most = max(int(sample.case[folds[rows] != k].sum()) for k in range(len(rules)))
        return replace(
            found, fold_rules=rules, scores=scores, inflation=inflation, most_training_cases=most
        )

    def effects(self, kept: Bools, crossed: bool) -> tuple[list[Effect], list[Effect]]:
        """Cross-fitted and in-sample, on the rows of the study that are ``kept``."""
        kept = kept[self.rows]
        sample = self.sample.take(kept)
        overall, both = overall_effect(sample, crossed), []
        for scores, rules, inflation, why in (
            (self.scores, self.fold_rules, self.inflation, self.why_no_snps(in_folds=True)),
            (self.naive, [self.rule], 1, self.why_no_snps()),
        ):
            # A few folds would speak for all the people, from a small and noisy part of them.
            if scores is None or 2 * (n_used := sum(map(bool, rules))) < len(rules):
                if scores is not None and n_used:
                    why = f"SNPs selected in only {n_used} of {len(rules)} folds"
                note = "not cross-fitted" if scores is None else why
                both.append([overall] + [Effect(0, 0, note=note)] * 4)
            else:
                both.append(
                    [overall, *score_effects(sample, scores.take(kept), crossed, inflation)]
                )
        return both[0], both[1]

    def why_no_snps(self, in_folds: bool = False) -> str:
        n_cases = self.most_training_cases if in_folds else self.sample.case.sum()
        return "too few cases for a tree" if n_cases < self.fewest_cases else "no SNP selected"

    @property
    def bands(self) -> pd.Categorical:
        """The cases' quartiles of in-sample score, with a filled call rounded to a whole allele."""
        return score_bands(self.alleles[self.sample.case].round())


@dataclass(frozen=True)
class Report:
    """The ``findings`` by group of cases, with what the tables need of each row of the study.

    ``exposure`` is in its own units. ``crossed`` is ``confounder_interactions``.
    """

    exposure: Floats
    log: bool
    crossed: bool
    severity: pd.Categorical
    severity_table: pd.DataFrame
    groups: pd.Categorical
    traits: pd.DataFrame
    findings: dict[Hashable, Finding]

    def scores(self, frame: ModelFrame, index: pd.Index | None) -> list[pd.DataFrame]:
        """The cross-fitted scores and the in-sample ones, on all the given rows."""
        fitted, naive = np.full((2, frame.n_given, len(self.findings)), np.nan)
        for j, found in enumerate(self.findings.values()):
            naive[frame.rows[found.rows], j] = found.alleles
            if found.scores is not None:
                fitted[frame.rows[found.rows], j] = found.scores.values
        return [pd.DataFrame(scores, index, list(self.findings)) for scores in (fitted, naive)]


def snp_table(findings: dict[Hashable, Finding], snps: pd.DataFrame) -> pd.DataFrame:
    """Every SNP that any tree chose. ``snps`` has the ``major`` and ``minor`` of each candidate."""
    rows = []
    for group, found in findings.items():
        folds = Counter(j for rule in found.fold_rules if rule for j in rule.snps)
        chosen = dict(zip(found.rule.snps, found.rule.flipped, strict=True)) if found.rule else {}
        for j in dict.fromkeys([*chosen, *dict(folds.most_common())]):
            major, minor = snps.major.iloc[j], snps.minor.iloc[j]
            risk = (major if chosen[j] else minor) if j in chosen else ""
            rows.append((group, snps.index[j], major, minor, risk, j in chosen, folds[j]))
    columns = ["group", "snp", "major", "minor", "risk_allele", "in_sample", "n_folds"]
    table = pd.DataFrame(rows, columns=columns).astype({"in_sample": bool, "n_folds": int})
    return table.set_index(columns[:2])


def group_table(
    findings: dict[Hashable, Finding], severity: pd.Categorical, snps: pd.Index
) -> pd.DataFrame:
    """Each group's cases by level of severity, its in-sample SNPs and its lowest high score."""
    rows = {}
    for group, found in findings.items():
        levels = pd.Series(severity[found.rows][found.sample.case]).value_counts(sort=False)
        rows[group] = {
            "n": levels.sum(),
            **{f"severity {level}": n for level, n in levels.iloc[1:].items()},
            "snps": ", ".join(snps[found.rule.snps]) if found.rule else "",
            "cut": found.rule.cut if found.rule else np.nan,
            "note": "" if found.rule else found.why_no_snps(),
        }
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="group"))


def band_table(findings: dict[Hashable, Finding]) -> pd.DataFrame:
    rows = [
        (group, band, n, n / found.sample.case.sum())
        for group, found in findings.items()
        if found.rule
        for band, n in found.bands.value_counts().items()
    ]
    return pd.DataFrame(rows, columns=["group", "score", "n", "share"]).set_index(
        ["group", "score"]
    )


def holm(p_values: Floats) -> Floats:
    """Adjusted for the number of tests that are not NaN."""
    order = np.argsort(p_values)
    steps = (~np.isnan(p_values)).sum() - np.arange(len(order))
    return np.asarray(np.maximum.accumulate(p_values[order] * steps).clip(max=1)[order.argsort()])
