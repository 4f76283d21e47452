"""The results of ``SusceptibilityAnalysis``, as data frames and figures."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Ints
from skepi._parameters import error_rate
from skepi.genetics.plot import ScoreDisplay
from skepi.genetics.snps.genotypes import GenotypeCoder
from skepi.genetics.susceptibility import report
from skepi.genetics.susceptibility.describe import cluster_table
from skepi.genetics.susceptibility.effects import EFFECTS
from skepi.genetics.susceptibility.odds import Step, effect_table, modelled, untrimmed
from skepi.inference.plot import ForestDisplay, conventional
from skepi.plotting.display import state_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SusceptibilityTables:
    """The part of ``SusceptibilityAnalysis`` that reports."""

    coder_: GenotypeCoder
    folds_: Ints | None
    exposures_: list[str]
    _report: report.Report

    def summary(
        self,
        confidence_level: float = 0.95,
        *,
        per: float | Mapping[str, float] | str = 1,
        trim: bool = False,
    ) -> pd.DataFrame:
        """The table of ``odds_ratios``, cross-fitted, with the in-sample figures as ``naive_``.

        ``per`` is as there. ``trim`` refits the odds ratios, with the same scores, without the
        exposures that are over three times the 75th percentile.
        """
        return self._effects(EFFECTS, confidence_level, per, trim)

    def _effects(
        self,
        names: tuple[str, ...],
        confidence_level: float,
        per: float | Mapping[str, float] | str,
        trim: bool,
    ) -> pd.DataFrame:
        check_is_fitted(self)
        alpha, result = error_rate(confidence_level), self._report
        step = Step.of(per, self.exposures_[0], modelled(result.exposure, result.log), result.log)
        kept = untrimmed(result.exposure) if trim else np.ones(len(result.exposure), dtype=bool)
        both = {name: f.effects(kept, result.crossed) for name, f in result.findings.items()}
        fitted, naive = (
            effect_table({k: v[i] for k, v in both.items()}, alpha, step.size, names)
            for i in (0, 1)
        )
        return step.stated(pd.concat([fitted, naive.add_prefix("naive_")], axis=1))

    def interaction_test(
        self, confidence_level: float = 0.95, *, per: float | Mapping[str, float] | str = 1
    ) -> pd.DataFrame:
        """For each group, what one SD of score multiplies the exposure's odds ratio by.

        These are rows of ``summary``, with ``holm_p_value``, which allows for testing several
        groups, the ``folds_with_snps``, and the ``inflation`` of the variance for their dependence.
        """
        table = self._effects(EFFECTS[-1:], confidence_level, per, trim=False).droplevel("effect")
        table.insert(
            table.columns.get_loc("p_value") + 1,
            "holm_p_value",
            report.holm(table.p_value.to_numpy()),
        )
        return table.assign(
            folds_with_snps=[sum(map(bool, f.fold_rules)) for f in self._report.findings.values()],
            inflation=[found.inflation for found in self._report.findings.values()],
        )

    def severity_table(self) -> pd.DataFrame:
        """Each level's size and score, before and after neighbours are merged."""
        check_is_fitted(self)
        return self._report.severity_table.copy()

    def trait_table(self) -> pd.DataFrame:
        """The ``cluster_table`` of the traits, for the controls and each group of cases."""
        check_is_fitted(self)
        return cluster_table(self._report.traits, self._report.groups)

    def group_table(self) -> pd.DataFrame:
        """Each group's cases by severity, its in-sample SNPs, and its lowest high score."""
        check_is_fitted(self)
        return report.group_table(
            self._report.findings, self._report.severity, pd.Index(self.coder_.columns_)
        )

    def score_table(self) -> pd.DataFrame:
        """The cases in each quartile of in-sample score, for the groups that have one."""
        check_is_fitted(self)
        return report.band_table(self._report.findings)

    def band_table(self) -> pd.DataFrame:
        """The ``cluster_table`` by those quartiles, with columns by ``group`` and ``score``.

        The exposure is not in it, since the score was chosen to go with it.
        """
        check_is_fitted(self)
        traits, groups = self._report.traits, self._report.groups
        names = [name for name in traits if name not in self.exposures_]
        tables = {
            group: cluster_table(traits[groups == group], found.bands, columns=names)
            for group, found in self._report.findings.items()
            if found.rule
        }
        return pd.concat(tables, axis=1, names=["group", "score"]) if tables else pd.DataFrame()

    def tables(self) -> dict[int, pd.DataFrame]:
        """The paper's Tables 2 to 7, by number."""
        return {
            2: self.severity_table(),
            3: self.trait_table(),
            4: self.group_table(),
            5: self.score_table(),
            6: self.band_table(),
            7: self.summary(),
        }

    def plot_forest(
        self,
        *,
        confidence_level: float = 0.95,
        naive: bool = False,
        per: float | Mapping[str, float] | str = 1,
        ax: "Axes | None" = None,
    ) -> ForestDisplay:
        """Draw the ratios of ``summary``; with ``naive`` or without folds, the in-sample ones."""
        table = self.summary(confidence_level, per=per)
        tables = {} if self.folds_ is None else {"cross-fitted": table}
        if naive or not tables:
            tables["in-sample"] = conventional(table)
        display = ForestDisplay(tables, reference=table.relative_to.iloc[0]).plot(ax)
        state_level(display.ax_, confidence_level)
        return display

    def plot_scores(self, *, ax: "Axes | None" = None) -> ScoreDisplay:
        """Draw the in-sample counts of risk alleles, in the cases and controls of each group."""
        return ScoreDisplay.from_estimator(self, ax=ax)
