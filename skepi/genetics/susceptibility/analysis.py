"""The whole analysis of susceptibility to a pollutant, as one estimator."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from skepi._arrays import Floats, Ints
from skepi._parameters import check_choice, check_count, check_number, draw_seed
from skepi.base import AdjustedEstimator
from skepi.bicluster import DoubleKMeans
from skepi.data.frame import ModelFrame
from skepi.data.inputs import one_column
from skepi.data.table import Table
from skepi.data.variables import Variable
from skepi.exceptions import SkepiError, listed
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.genetics.levels import has_order, in_order
from skepi.genetics.snps.genotypes import GenotypeCoder
from skepi.genetics.snps.selection import Growth
from skepi.genetics.susceptibility import groups as grouping
from skepi.genetics.susceptibility.crossfit import Learner, deal_folds
from skepi.genetics.susceptibility.effects import Sample
from skepi.genetics.susceptibility.odds import (
    confounder_table,
    left_out,
    sample_of,
    specification_of,
)
from skepi.genetics.susceptibility.report import Finding
from skepi.genetics.susceptibility.tables import SusceptibilityTables

_SEVERITY = Variable("y", "label", "y")
_MOST_LEVELS = 30


class SusceptibilityAnalysis(SusceptibilityTables, AdjustedEstimator):
    """Whether a polygenic score changes an exposure's odds ratio, in each group of cases.

    It codes the genotypes, scores the levels of severity, clusters the cases, chooses SNPs that
    predict the exposure in each group, and estimates odds ratios by the score of those SNPs. Since
    that is circular, each person's score is learned on other folds.

    The models are those of ``odds_ratios``: their main effects are curved, so that SNPs that go
    with the exposure in the population, as through ancestry, do not pass for an interaction.

    Parameters
    ----------
    exposure : str or int
    snps : list or column selector, optional
        By default all columns that have no other role.
    adjust : Adjustment, optional
        Confounders, and as ``strata`` the matched sets. Or pass them to ``fit``.
    coder : GenotypeCoder, optional
        For other quality filters than its defaults.
    stereotype : bool
        Score the levels by ``OrderedStereotype`` on the exposure and confounders, or else equally.
    merge_tolerance : float
        As in ``OrderedStereotype``.
    groups : str or dict, optional
        In place of clustering: a column with each case's group, or a group for each level of y.
    n_groups, n_column_clusters : int
        For ``DoubleKMeans`` of the cases. Guided groups are no more than the distinct scores.
    outcome_weight : float, optional
        The number of SNPs that the severity score counts as. By default all of them.
    candidates : {"all", "cluster"}
        The trees get all SNPs, or the column cluster that differs most from the controls.
    n_leaves, max_leaves, min_leaf
        As in ``select_snps``.
    risk_allele : {"exposure", "cases", "minor"}
        The allele of the more exposed cases, that which is commoner in cases, or the minor one.
    n_folds : int or None
        None gives only the in-sample figures.
    min_change : float, optional
        If given, such as 0.1, only the confounders that ``select_confounders`` keeps are used.
    cluster : str, optional
        A column of units, such as monitors, for jackknife errors.
    confounder_interactions, log : bool
        As in ``odds_ratios``.
    traits : list or column selector, optional
        The columns to describe. By default the exposure and those of the confounders.
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    groups_ : Categorical of shape (n_rows,)
        ``"controls"`` or a group of cases; NaN for a row that is left out.
    scores_, naive_scores_ : DataFrame of shape (n_rows, n_groups)
        The standardised cross-fitted score and the in-sample count of risk alleles. They are NaN
        for other groups' cases, and where no SNP was selected.
    folds_ : ndarray of shape (n_rows,) or None
    snps_ : DataFrame
        Each SNP that a tree chose: its alleles, whether ``in_sample``, and in ``n_folds`` folds.
    coder_, clusters_, confounders_
        The fitted ``GenotypeCoder`` and ``DoubleKMeans``, and the table of ``select_confounders``.
        The last two are None if that step was not needed.
    exposures_, dropped_rows_, adjust_

    Examples
    --------
    >>> from skepi.simulate import make_susceptibility
    >>> data = make_susceptibility(n_snps=20, interaction=4, random_state=0)
    >>> model = SusceptibilityAnalysis("bap", snps=data.snps, n_leaves=4, random_state=0)
    >>> model.fit(data.frame, data.frame.severity).summary().index.names
    FrozenList(['group', 'effect'])
    """

    __metadata_request__fit: ClassVar = {"confounders": True, "strata": True}

    def __init__(
        self,
        exposure: str | int = 0,
        *,
        snps: Any = None,
        adjust: Adjustment | None = None,
        coder: GenotypeCoder | None = None,
        stereotype: bool = True,
        merge_tolerance: float = 0.1,
        groups: Any = None,
        n_groups: int = 2,
        n_column_clusters: int = 3,
        outcome_weight: float | None = None,
        candidates: str = "all",
        n_leaves: int | str = "cv",
        max_leaves: int = 8,
        min_leaf: int = 5,
        risk_allele: str = "exposure",
        n_folds: int | None = 5,
        min_change: float | None = None,
        cluster: str | None = None,
        confounder_interactions: bool = False,
        log: bool = True,
        traits: Any = None,
        random_state: Any = None,
    ) -> None:
        self.exposure = exposure
        self.snps = snps
        self.adjust = adjust
        self.coder = coder
        self.stereotype = stereotype
        self.merge_tolerance = merge_tolerance
        self.groups = groups
        self.n_groups = n_groups
        self.n_column_clusters = n_column_clusters
        self.outcome_weight = outcome_weight
        self.candidates = candidates
        self.n_leaves = n_leaves
        self.max_leaves = max_leaves
        self.min_leaf = min_leaf
        self.risk_allele = risk_allele
        self.n_folds = n_folds
        self.min_change = min_change
        self.cluster = cluster
        self.confounder_interactions = confounder_interactions
        self.log = log
        self.traits = traits
        self.random_state = random_state

    def fit(self, X: Any, y: Any, confounders: Any = None, strata: Any = None) -> Self:
        """``y`` is the severity, as numbers or an ordered categorical. The lowest are controls."""
        return self._fit_or_keep(X, y=y, confounders=confounders, strata=strata)

    def _specification_of(self, tables: dict[str, Table]) -> Specification:
        specification = specification_of(tables, self.exposure, self.adjust)
        column, labels = tables["y"].column("y"), tables["y"].labels("y")
        if not has_order(column, labels) or len(labels.categories) > _MOST_LEVELS:
            raise SkepiError(
                f"y must be at most {_MOST_LEVELS} levels of severity, as numbers or an ordered "
                f"categorical with the controls lowest, unlike {listed(labels.categories)}."
            )
        self._levels = in_order(column, labels)
        return replace(specification, outcome=_SEVERITY)

    def _fit(self, table: Table, specification: Specification, frame: ModelFrame) -> Self:
        seed = draw_seed(self.random_state)
        growth = Growth.of(self.n_leaves, self.max_leaves, self.min_leaf, seed)
        check_choice("risk_allele", self.risk_allele, ["exposure", "cases", "minor"])
        check_choice("candidates", self.candidates, ["all", "cluster"])
        extras = self._extras(table)
        readings = frame.readings | {v: v.read(table) for v in extras.values()}
        frame = replace(frame, readings=readings)
        traits = self._traits_of(table, specification)
        frame, counts = self._genotypes(table, frame.usable(), traits)
        study = self._study_of(table, specification, frame)
        read = {name: study.frame.readings[variable] for name, variable in extras.items()}
        if "groups" in extras:
            column, labels = table.column(extras["groups"].name), read["groups"]
            read["groups"] = labels.set_categories(
                in_order(column, labels), has_order(column, labels)
            )

        severity = study.frame.readings[_SEVERITY].set_categories(self._levels)
        sample = sample_of(study, severity.codes > 0, self.log, read.get("cluster"))
        severity, self.confounders_ = severity.remove_unused_categories(), None
        if self.min_change is not None:
            self.confounders_, kept = confounder_table(sample, study, self.min_change)
            sample = replace(sample, confounders=sample.confounders[:, kept])
        self._severity_table = grouping.score_severity(
            severity, sample, self.stereotype, self.merge_tolerance
        )
        groups = self._group(counts[sample.case], severity[sample.case], read, sample, seed)
        folds = self._folds(groups.codes, sample, seed)
        columns = self.clusters_.column_labels_ if self.candidates == "cluster" else None
        learner = Learner(growth, self.risk_allele, columns)
        findings = {
            group: Finding.of(~sample.case | (groups == group), sample, counts, learner, folds)
            for group in groups.categories[1:]
        }
        self._remember(table, left_out(study.frame.dropped, sample))
        self.folds_ = None if folds is None else frame.in_place(folds, -1)
        self._crossed, self._log = self.confounder_interactions, self.log
        self._keep(table, study, traits, severity, groups, findings)
        return self

    def _extras(self, table: Table) -> dict[str, Variable]:
        extras = {}
        if self.cluster is not None:
            extras["cluster"] = Variable(one_column(table, self.cluster, "cluster"), "label")
        if not isinstance(self.groups, Mapping | None):
            name = one_column(table, self.groups, "groups")
            extras["groups"] = Variable(name, "label", optional=True)
        return extras

    def _traits_of(self, table: Table, specification: Specification) -> list[str]:
        if self.traits is not None:
            return table.select(self.traits)
        used = specification.design.confounder_variables
        return list(
            dict.fromkeys(specification.exposures + [v.name for v in used if v.source == "X"])
        )

    def _genotypes(
        self, table: Table, frame: ModelFrame, traits: list[str]
    ) -> tuple[ModelFrame, Floats]:
        """The counts, without the people who have no call at all."""
        if not isinstance(self.coder, GenotypeCoder | None):
            raise SkepiError(f"coder must be a GenotypeCoder, not {self.coder!r:.60}.")
        coder = GenotypeCoder() if self.coder is None else clone(self.coder)
        snps = coder.columns if self.snps is None else self.snps
        if snps is None:
            used = {v.name for v in frame.readings if v.source == "X"}.union(traits)
            snps = [name for name in table.names if name not in used]
            if not snps or len(frame.rows) < 2:
                raise SkepiError(
                    f"X has {len(frame.rows)} sample(s) to use and {len(table.names)} "
                    f"feature(s), of which {len(snps)} can be SNPs. It needs cases, controls and "
                    "a column of genotypes."
                )
            y = frame.readings[_SEVERITY].tolist()
            for name in snps:
                if pd.Series(table.column(name)[frame.rows]).dropna().tolist() == y:
                    raise SkepiError(
                        f"The column {name!r} is equal to y. Name the SNPs with snps=."
                    )
        self.coder_ = coder.set_params(columns=snps).fit(table.data)
        counts = np.asarray(self.coder_.transform(table.data))[frame.rows]
        called = ~np.isnan(counts).all(axis=1)
        return frame.take(called, +Counter({"no calls": int((~called).sum())})), counts[called]

    def _group(
        self, counts: Floats, severity: Any, read: dict[str, Any], sample: Sample, seed: int
    ) -> pd.Categorical:
        """``counts`` and ``severity`` are the cases'."""
        scores = self._severity_table.merged_score.to_numpy()[severity.codes]
        n_groups, n_scores = check_count("n_groups", self.n_groups), len(np.unique(scores.round(6)))
        weight = counts.shape[1] if self.outcome_weight is None else self.outcome_weight
        guided = check_number("outcome_weight", weight, 0, closed="left") > 0
        self.clusters_: Any = None
        if self.groups is None or self.candidates == "cluster":
            self.clusters_ = DoubleKMeans(
                min(n_groups, n_scores) if guided else n_groups,
                self.n_column_clusters,
                outcome_weight=weight * (n_scores > 1),
                random_state=seed,
            ).fit(pd.DataFrame(counts, columns=self.coder_.columns_), scores)
        if self.groups is None:
            found = grouping.clustered_groups(self.clusters_.row_labels_, scores)
        elif isinstance(self.groups, Mapping):
            found = grouping.mapped_groups(severity, self.groups)
        else:
            found = read["groups"][sample.case]
        return grouping.with_controls(found, sample.case)

    def _folds(self, groups: Ints, sample: Sample, seed: int) -> Ints | None:
        if self.n_folds is None:
            return None
        n_units = len(groups) if sample.sets is None else len(np.unique(sample.sets))
        if check_count("n_folds", self.n_folds, 2) > n_units:
            raise SkepiError(
                f"n_folds={self.n_folds} is more than the {n_units} matched sets or people. Lower "
                "it, or move a factor with few levels from strata to the formula."
            )
        return deal_folds(groups, sample.sets, self.n_folds, np.random.default_rng(seed))
