"""The whole analysis of susceptibility to a pollutant, as one estimator."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from skepi._arrays import Bools, Floats, Ints
from skepi._estimator import checked_fit
from skepi._parameters import check_choice, check_count, check_number, draw_seed
from skepi.base import AdjustedEstimator
from skepi.bicluster import DoubleKMeans
from skepi.data.frame import ModelFrame
from skepi.data.inputs import one_column, training_tables
from skepi.data.table import Table
from skepi.data.variables import Variable
from skepi.exceptions import SkepiError, listed
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.genetics.levels import has_order, in_order
from skepi.genetics.snps.genotypes import GenotypeCoder
from skepi.genetics.snps.selection import Growth
from skepi.genetics.susceptibility import groups as grouping
from skepi.genetics.susceptibility.crossfit import Learner, stratified_folds
from skepi.genetics.susceptibility.effects import Sample
from skepi.genetics.susceptibility.odds import (
    confounder_table,
    left_out,
    sample_of,
    specification_of,
)
from skepi.genetics.susceptibility.report import Finding, Report, snp_table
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

    References
    ----------
    *Modeling Unobserved Heterogeneity in Susceptibility to Ambient Benzo[a]pyrene Concentration
    among Children with Allergic Asthma Using an Unsupervised Learning Algorithm*.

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
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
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

    @checked_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        confounders: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Self:
        """``y`` is the severity, as numbers or an ordered categorical. The lowest are controls."""
        given = training_tables(X, y=y, confounders=confounders, strata=strata)
        specification = specification_of(given, self.exposure, self.adjust)
        specification = replace(specification, outcome=_SEVERITY)
        table, levels = given["X"], _levels_of(given["y"])
        seed = draw_seed(self.random_state)
        growth = Growth.of(self.n_leaves, self.max_leaves, self.min_leaf, seed)
        check_choice("risk_allele", self.risk_allele, ["exposure", "cases", "minor"])
        check_choice("candidates", self.candidates, ["all", "cluster"])
        extras, traits = self._extras(table), self._traits_of(table, specification)
        frame = specification.read(given)
        frame.readings.update({variable: variable.read(table) for variable in extras.values()})
        coder, frame, counts = self._genotypes(table, frame.usable(), traits)
        specification, study = specification.fit(frame)

        labels = _labels_of(table, study.frame, extras)
        severity = study.frame.readings[_SEVERITY].set_categories(levels)
        sample = sample_of(study, severity.codes > 0, self.log, labels.get("cluster"))
        severity, selection, case = severity.remove_unused_categories(), None, sample.case
        if self.min_change is not None:
            selection, kept = confounder_table(sample, study, self.min_change)
            sample = replace(sample, confounders=sample.confounders[:, kept])
        scored = grouping.score_severity(severity, sample, self.stereotype, self.merge_tolerance)
        scores = scored.merged_score.to_numpy()[severity.codes[case]]
        clusters = self._bicluster(counts[case], coder.columns_, scores, seed)
        groups = self._groups(clusters, scores, severity, labels, case)
        folds = self._folds(groups.codes, sample, seed)
        columns = clusters.column_labels_ if clusters and self.candidates == "cluster" else None
        learner = Learner(growth, self.risk_allele, columns)
        report = Report(
            exposure=study.exposures[:, 0],
            log=self.log,
            crossed=self.confounder_interactions,
            severity=severity,
            severity_table=scored,
            groups=groups,
            traits=pd.DataFrame({t: table.column(t)[frame.rows] for t in traits}, range(len(case))),
            findings={
                group: Finding.of(~case | (groups == group), sample, counts, learner, folds)
                for group in groups.categories[1:]
            },
        )

        cross_fitted, in_sample = report.scores(frame, table.index)
        return self._store(
            table,
            specification,
            study,
            _report=report,
            coder_=coder,
            clusters_=clusters,
            confounders_=selection,
            groups_=pd.Categorical.from_codes(frame.in_place(groups.codes, -1), dtype=groups.dtype),
            folds_=None if folds is None else frame.in_place(folds, -1),
            snps_=snp_table(report.findings, coder.snps_.loc[coder.columns_]),
            scores_=cross_fitted,
            naive_scores_=in_sample,
            dropped_rows_=left_out(study.frame.dropped, sample),
        )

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
    ) -> tuple[GenotypeCoder, ModelFrame, Floats]:
        """The fitted coder, and the rows and counts without the people who have no call at all."""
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
        coder.set_params(columns=snps).fit(table.data)
        counts = np.asarray(coder.transform(table.data))[frame.rows]
        called = np.asarray(~np.isnan(counts).all(axis=1))
        frame = frame.take(called, +Counter({"no calls": int((~called).sum())}))
        return coder, frame, counts[called]

    def _bicluster(
        self, counts: Floats, snps: list[str], scores: Floats, seed: int
    ) -> DoubleKMeans | None:
        """Of the cases, if their groups or the candidate SNPs depend on it."""
        n_groups, n_scores = check_count("n_groups", self.n_groups), len(np.unique(scores.round(6)))
        weight = counts.shape[1] if self.outcome_weight is None else self.outcome_weight
        guided = check_number("outcome_weight", weight, 0, closed="left") > 0
        if self.groups is not None and self.candidates != "cluster":
            return None
        return DoubleKMeans(
            min(n_groups, n_scores) if guided else n_groups,
            self.n_column_clusters,
            outcome_weight=weight * (n_scores > 1),
            random_state=seed,
        ).fit(pd.DataFrame(counts, columns=snps), scores)

    def _groups(
        self,
        clusters: DoubleKMeans | None,
        scores: Floats,
        severity: pd.Categorical,
        labels: dict[str, pd.Categorical],
        case: Bools,
    ) -> pd.Categorical:
        """Everyone's group. ``clusters`` and ``scores`` are of the cases alone."""
        if clusters and self.groups is None:
            found = grouping.clustered_groups(clusters.row_labels_, scores)
        elif isinstance(self.groups, Mapping):
            found = grouping.mapped_groups(severity[case], self.groups)
        else:
            found = labels["groups"][case]
        return grouping.with_controls(found, case)

    def _folds(self, groups: Ints, sample: Sample, seed: int) -> Ints | None:
        if self.n_folds is None:
            return None
        n_units = len(groups) if sample.sets is None else len(np.unique(sample.sets))
        if check_count("n_folds", self.n_folds, 2) > n_units:
            raise SkepiError(
                f"n_folds={self.n_folds} is more than the {n_units} matched sets or people. Lower "
                "it, or move a factor with few levels from strata to the formula."
            )
        return stratified_folds(groups, sample.sets, self.n_folds, np.random.default_rng(seed))


def _levels_of(y: Table) -> list[Hashable]:
    column, labels = y.column("y"), y.labels("y")
    if not has_order(column, labels) or len(labels.categories) > _MOST_LEVELS:
        raise SkepiError(
            f"y must be at most {_MOST_LEVELS} levels of severity, as numbers or an ordered "
            f"categorical with the controls lowest, unlike {listed(labels.categories)}."
        )
    return in_order(column, labels)


def _labels_of(
    table: Table, frame: ModelFrame, extras: dict[str, Variable]
) -> dict[str, pd.Categorical]:
    """The columns of clusters and of groups. The groups keep the order that their column has."""
    labels = {name: frame.readings[variable] for name, variable in extras.items()}
    if "groups" in extras:
        column, groups = table.column(extras["groups"].name), labels["groups"]
        labels["groups"] = groups.set_categories(
            in_order(column, groups), has_order(column, groups)
        )
    return labels
