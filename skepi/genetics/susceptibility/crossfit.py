"""Polygenic scores that are learned on some people and given to others."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.genetics.snps.selection import Growth, falls_with, mean_counts, risk_alleles
from skepi.genetics.susceptibility.effects import Sample, Scores, even_cut, standardised
from skepi.genetics.susceptibility.logistic import informative


@dataclass(frozen=True)
class ScoreRule:
    """The chosen columns, how to count them, and the lowest high score."""

    snps: Ints
    means: Floats
    flipped: Bools
    cut: float

    def scores(self, counts: Floats) -> Floats:
        return risk_alleles(counts[:, self.snps], self.means, self.flipped).sum(axis=1)


@dataclass(frozen=True)
class Learner:
    """With ``column_clusters``, a label for each SNP, only one cluster's SNPs are candidates."""

    growth: Growth
    risk_allele: str
    column_clusters: Ints | None

    def learn(self, counts: Floats, sample: Sample) -> ScoreRule | None:
        """None if no SNP is selected, or if there are too few cases for a tree."""
        case = sample.case
        if case.sum() < self.growth.fewest_rows:
            return None
        candidates = self._candidates(counts, case)
        snps = candidates[self.growth.select(counts[case][:, candidates], sample.exposure[case])]
        if not len(snps):
            return None
        chosen, flipped = counts[:, snps], np.zeros(len(snps), dtype=bool)
        if self.risk_allele == "exposure":
            flipped = falls_with(chosen[case], sample.exposure[case])
        elif self.risk_allele == "cases":
            flipped = falls_with(chosen, case.astype(float))
        means = mean_counts(chosen)
        cut = even_cut(risk_alleles(chosen[case], means, flipped).sum(axis=1))
        return ScoreRule(snps, means, flipped, cut)

    def _candidates(self, counts: Floats, case: Bools) -> Ints:
        labels = self.column_clusters
        if labels is None:
            return np.arange(counts.shape[1])
        spread = np.sqrt(mean_counts((counts - mean_counts(counts)) ** 2))
        gaps = (mean_counts(counts[case]) - mean_counts(counts[~case])) / np.where(
            spread, spread, 1
        )
        differences = np.bincount(labels, gaps) / np.bincount(labels)
        return np.flatnonzero(labels == np.abs(differences).argmax())


def stratified_folds(
    groups: Ints, sets: Ints | None, n_folds: int, rng: np.random.Generator
) -> Ints:
    """Each row's fold. Matched sets stay whole, and each group's are spread evenly."""
    units = np.arange(len(groups)) if sets is None else np.unique(sets, return_inverse=True)[1]
    kinds = np.zeros(units.max() + 1, dtype=int)
    np.maximum.at(kinds, units, groups)
    turns = np.lexsort((rng.random(len(kinds)), kinds)).argsort()
    return np.asarray(turns % n_folds)[units]


def cross_fit(
    learner: Learner, counts: Floats, sample: Sample, folds: Ints, n_folds: int
) -> tuple[list[ScoreRule | None], Scores]:
    """The rule learned without each fold, and the scores that it gives to that fold."""
    rules = [learner.learn(counts[folds != k], sample.take(folds != k)) for k in range(n_folds)]
    return rules, scores_by_fold(rules, counts, folds)


def scores_by_fold(rules: list[ScoreRule | None], counts: Floats, folds: Ints) -> Scores:
    """Standardised within each fold, since the folds' rules count different SNPs."""
    values, high = np.full(len(folds), np.nan), np.zeros(len(folds), dtype=bool)
    for k, rule in enumerate(rules):
        if rule is not None:
            scores = rule.scores(counts[folds == k])
            values[folds == k], high[folds == k] = standardised(scores), scores >= rule.cut
    return Scores(values, high)


def fold_inflation(rules: list[ScoreRule | None], counts: Floats, sample: Sample) -> float:
    """How much the folds' dependence multiplies the variance of the pooled interaction.

    Fold k's cases help to choose the score that fold l tests, and the reverse. Take K folds that
    use one SNP, each with the sign of the others' standard normal statistics Z. The covariance of
    two folds' signed statistics is E[Z_k sign(Z_l + R) Z_l sign(Z_k + R)] = 2 / (pi sqrt(2K - 3)),
    where R is the sum over the rest. Only the cases' part of a test's variance is shared in this
    way, and that part is the controls' share of the people. Each pair of folds gets the product,
    times how far their SNPs overlap. It is an approximation, whose level is measured by
    benchmarks/susceptibility_error_rates.py.
    """
    chosen = [counts[:, rule.snps] for rule in rules if rule is not None]
    centred = [np.nan_to_num(columns - mean_counts(columns)) for columns in chosen]
    overlap = sum(_overlap(a, b) for a, b in combinations(centred, 2))
    controls = ~sample.case[informative(sample.case, sample.sets)]
    covariance = controls.sum() / max(len(controls), 1) * 2 / (np.pi * np.sqrt(2 * len(rules) - 3))
    return float(1 + 2 * covariance * overlap / max(len(chosen), 1))


def _overlap(a: Floats, b: Floats) -> float:
    """The RV coefficient: about the share of SNPs in common, counting linked SNPs as alike."""
    return float(((a.T @ b) ** 2).sum() / (np.linalg.norm(a.T @ a) * np.linalg.norm(b.T @ b)))
