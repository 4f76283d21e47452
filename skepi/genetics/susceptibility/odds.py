"""Odds ratios and the choice of confounders, for a table of cases and controls."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skepi._arrays import Bools, Floats, Ints
from skepi._parameters import check_number, error_rate
from skepi.data.frame import ModelFrame
from skepi.data.inputs import one_column, tables_of
from skepi.data.study import Study
from skepi.data.table import Table
from skepi.data.variables import Variable
from skepi.exceptions import SkepiError, listed, warn
from skepi.formula import Adjustment
from skepi.formula.specification import Specification
from skepi.genetics.susceptibility.effects import (
    EFFECTS,
    Effect,
    Sample,
    Scores,
    even_cut,
    overall_effect,
    score_effects,
    standardised,
)
from skepi.genetics.susceptibility.logistic import informative
from skepi.inference.steps import interquartile_ranges, steps_of

_RATIOS_OF_RATIOS = {
    "high / low": "the ratio at a low score",
    "per SD of score": "the ratio at one SD less",
}
UNMATCHED = "in a matched set without both a case and a control"


def odds_ratios(
    X: Any,
    y: Any,
    exposure: str | int,
    *,
    score: Any = None,
    cut: float | None = None,
    groups: Any = None,
    adjust: Adjustment | None = None,
    confounders: Any = None,
    strata: Any = None,
    cluster: Any = None,
    confounder_interactions: bool = False,
    log: bool = True,
    per: Any = 1,
    trim: bool = False,
    confidence_level: float = 0.95,
) -> pd.DataFrame:
    """Odds ratios per unit of log exposure, for each group of cases against the controls.

    The score is taken as given. If its SNPs were chosen on these people, the interaction is
    overstated: ``SusceptibilityAnalysis`` allows for that.

    The models with a score hold splines of the exposure and of the score, and the products of each
    with the confounders, any of which could otherwise pass for an interaction. They take Firth's
    penalty, as does the overall model if that moves its estimate by a tenth.

    Parameters
    ----------
    X : DataFrame or array
    y : array-like of shape (n_rows,)
        1 or True for a case, 0 or False for a control.
    exposure : str or int
        A column of X.
    score, groups, cluster : str or array-like, optional
        A column of X, or a value for each row: a polygenic score; each case's group; and units such
        as monitors, for jackknife errors. A matched set must lie within one cluster.
    cut : float, optional
        The lowest high score. By default the one that splits each group's cases most evenly.
    adjust : Adjustment, optional
        Confounders, and as ``strata`` the matched sets, which make the model conditional.
    confounders, strata : array-like, optional
        The same as arrays.
    confounder_interactions : bool
        Put every confounder x exposure term in every model, the overall one too. The odds ratios
        are then at the confounders' means.
    log : bool
        If False, the odds ratios are per unit of the exposure as it is.
    per : float or "iqr"
        The rise that a ratio is for. With ``log`` it is in the logarithm: ``np.log(2)`` is a
        doubling.
    trim : bool
        Leave out exposures over three times the 75th percentile.
    confidence_level : float

    Returns
    -------
    DataFrame
        Indexed by ``group`` and ``effect``, with ``per``, ``n_cases``, ``n_controls``,
        ``odds_ratio``, ``lower``, ``upper``, ``p_value``, the ``method``, a ``note`` that explains
        any NaN, and what the ratio is ``relative_to``. A score
        adds ``"low score"``, ``"high score"`` and two interactions, ``"high / low"`` and
        ``"per SD of score"``. ``attrs["dropped_rows"]`` counts the rows left out, by cause.

    Examples
    --------
    >>> from skepi.simulate import make_susceptibility
    >>> children = make_susceptibility(n_snps=4, random_state=0).frame
    >>> adjust = Adjustment("smokers", strata="matched_set")
    >>> table = odds_ratios(children, children.severity > 1, "bap", adjust=adjust)
    >>> bool(table.lower["cases", "overall"] > 1)
    True
    """
    alpha, table = error_rate(confidence_level), Table(X)
    extras = {"score": score, "groups": groups, "cluster": cluster}
    arrays = {name: given for name, given in extras.items() if not isinstance(given, str)}
    tables = tables_of(table, y=y, confounders=confounders, strata=strata, **arrays)
    variables = {k: _variable(tables, k, v) for k, v in extras.items() if v is not None}
    if cut is not None and score is None:
        raise SkepiError("cut divides a score, so give score= too.")
    study, case = _read(tables, exposure, adjust, list(variables.values()))
    read = {name: study.frame.readings[variable] for name, variable in variables.items()}
    sample = sample_of(study, case, log, read.get("cluster"))
    labels = read.get("groups", pd.Categorical(["cases"] * len(case)))
    if (n_unlabelled := (case & labels.isna()).sum()) > 0:
        raise SkepiError(f"groups is missing for {n_unlabelled} case(s). Label or remove them.")
    kept = untrimmed(study.exposures[:, 0]) if trim else np.ones(len(case), dtype=bool)

    effects = {}
    for label in labels[case].remove_unused_categories().categories:
        rows = ~case | (labels == label)
        part = sample.take(rows & kept)
        effects[label] = [overall_effect(part, confounder_interactions)]
        if score is not None:
            values = read["score"][rows]
            if np.isnan(scaled := standardised(values)).all():
                raise SkepiError(f"score does not vary among the controls and {label!r}.")
            lowest = even_cut(values[case[rows]]) if cut is None else check_number("cut", cut)
            scores = Scores(scaled, values >= lowest).take(kept[rows])
            effects[label] += score_effects(part, scores, confounder_interactions)
    step = Step.of(per, table.select(exposure)[0], sample.exposure, log)
    result = step.stated(effect_table(effects, alpha, step.size))
    result.attrs["dropped_rows"] = left_out(study.frame.dropped, sample, kept)
    return result


def select_confounders(
    X: Any,
    y: Any,
    exposure: str | int,
    *,
    adjust: Adjustment | None = None,
    confounders: Any = None,
    strata: Any = None,
    min_change: float = 0.1,
    log: bool = True,
) -> pd.DataFrame:
    """Keep the confounders without which the exposure's coefficient moves by over ``min_change``.

    From the model with every term, the term that matters least is removed, for as long as the
    coefficient stays that near to the full model's. So of two terms that stand in for each other,
    one is kept. Every model is fitted to the same rows. The other parameters are as in
    ``odds_ratios``.

    Returns
    -------
    DataFrame
        A row per term: the ``odds_ratio`` without it and those removed before it, the relative
        ``change`` in the coefficient, and whether it is ``kept``. ``attrs["dropped_rows"]`` counts
        the rows left out.
    """
    tables = tables_of(Table(X), y=y, confounders=confounders, strata=strata)
    study, case = _read(tables, exposure, adjust, [])
    sample = sample_of(study, case, log)
    table = confounder_table(sample, study, min_change)[0]
    table.attrs["dropped_rows"] = left_out(study.frame.dropped, sample)
    return table


def confounder_table(sample: Sample, study: Study, min_change: float) -> tuple[pd.DataFrame, Bools]:
    """The table of ``select_confounders``, and which columns are kept."""
    min_change = check_number("min_change", min_change, 0, closed="left")
    if not study.terms:
        raise SkepiError("There are no confounders to select from. Give the candidates in adjust=.")
    used = [term for term in study.terms if term.columns.stop > term.columns.start]
    terms = [term.name for term in used]
    codes = np.repeat(np.arange(len(used)), [t.columns.stop - t.columns.start for t in used])
    full, without, kept = _eliminate(sample, codes, min_change)
    columns = {"odds_ratio": np.exp(without), "change": np.abs(without / full - 1), "kept": kept}
    return pd.DataFrame(columns, pd.Index(terms, name="term")), kept[codes]


def _eliminate(sample: Sample, terms: Ints, min_change: float) -> tuple[float, Floats, Bools]:
    # One method throughout, so that a change of method is not taken for confounding.
    full = overall_effect(sample, correct=False)
    if full.note or full.log_ratio == 0:
        raise SkepiError(
            "Confounders cannot be selected, since the model with all of them gives the exposure "
            f"no coefficient to compare with ({full.note or 'it is 0'}). Try fewer candidates."
        )
    kept, without = np.ones(terms.max() + 1, dtype=bool), np.empty(terms.max() + 1)
    while kept.any():
        for term in np.flatnonzero(kept):
            columns = sample.confounders[:, kept[terms] & (terms != term)]
            reduced = replace(sample, confounders=columns)
            without[term] = overall_effect(reduced, correct=False).log_ratio
        changes = np.where(kept & ~np.isnan(without), np.abs(without / full.log_ratio - 1), np.inf)
        if changes.min() > min_change:
            break
        kept[changes.argmin()] = False
    return full.log_ratio, without, kept


def specification_of(tables: dict[str, Table], exposure: Any, adjust: Any) -> Specification:
    if "y" not in tables:
        raise SkepiError("y is needed, to tell the cases from the controls.")
    specification = Specification.of(
        tables, [one_column(tables["X"], exposure, "exposure")], adjust
    )
    if specification.design.offset:
        raise SkepiError("A case-control model takes no offset. Remove it from the adjustment.")
    return specification.for_prediction()


def sample_of(
    study: Study, case: Bools, log: bool, clusters: pd.Categorical | None = None
) -> Sample:
    """Check the design, and warn of matched sets that say nothing and of too few clusters."""
    if case.all() or not case.any():
        raise SkepiError("y must hold both cases and controls among the complete rows.")
    strata, exposure = study.strata, modelled(study.exposures[:, 0], log)
    sets, units = (None if c is None else c.codes.astype(np.intp) for c in (strata, clusters))
    if strata is not None and (lone := ~informative(case, sets)).any():
        if lone.all():
            raise SkepiError("No matched set holds both a case and a control. Check strata.")
        warn(
            f"The matched set(s) {listed(strata[lone].unique())} have no case or no control, so "
            f"their {lone.sum()} row(s) add nothing to the odds ratios."
        )
    if units is not None:
        if sets is not None and len(np.unique([sets, units], axis=1).T) > len(np.unique(sets)):
            raise SkepiError(
                "Some matched sets span two clusters, which are then not independent. "
                "Cluster by a unit that holds whole sets, such as the site."
            )
        if (n_clusters := len(np.unique(units))) < 10:
            warn(f"Errors from {n_clusters} cluster(s) are unreliable; ten or more are needed.")
    return Sample(case, exposure, study.dense_confounders, sets, units)


def modelled(exposure: Floats, log: bool) -> Floats:
    if log and (n_bad := (exposure <= 0).sum()):
        raise SkepiError(
            f"The exposure is zero or negative on {n_bad} row(s), so it has no logarithm. "
            "Correct those values, or set log=False."
        )
    return np.log(exposure) if log else exposure


def untrimmed(exposure: Floats) -> Bools:
    if (quartile := np.quantile(exposure, 0.75)) <= 0:
        raise SkepiError("trim needs an exposure whose 75th percentile is above 0.")
    return np.asarray(exposure <= 3 * quartile)


def left_out(dropped: dict[str, int], sample: Sample, kept: Bools | None = None) -> dict[str, int]:
    part = sample if kept is None else sample.take(kept)
    causes = {
        "exposure over 3 x the 75th percentile": len(sample.case) - len(part.case),
        UNMATCHED: int((~informative(part.case, part.sets)).sum()),
    }
    return dropped | {cause: n for cause, n in causes.items() if n}


@dataclass(frozen=True)
class Step:
    """The rise in the modelled exposure that odds ratios are for."""

    size: float
    reference: str

    @classmethod
    def of(cls, per: Any, name: str, exposure: Floats, log: bool) -> "Step":
        (size,) = steps_of(per, [name], interquartile_ranges(exposure[:, None]))
        less = f"{'less' if size > 0 else 'plus'} {abs(size):g}"
        return cls(size, f"{name} divided by {np.exp(size):.4g}" if log else f"{name} {less}")

    def stated(self, table: pd.DataFrame) -> pd.DataFrame:
        table.insert(0, "per", self.size)
        effects = table.index.get_level_values("effect")
        return table.assign(relative_to=[_RATIOS_OF_RATIOS.get(e, self.reference) for e in effects])


def effect_table(
    effects: dict[Any, list[Effect]], alpha: float, per: float, names: tuple[str, ...] = EFFECTS
) -> pd.DataFrame:
    rows = {
        (group, name): effect.row(alpha, per)
        for group, found in effects.items()
        for name, effect in zip(EFFECTS, found, strict=False)
        if name in names
    }
    # Levels in the rows' own order, so that pandas counts the index as sorted.
    levels = [list(dict.fromkeys(keys)) for keys in zip(*rows, strict=True)]
    index = pd.MultiIndex(levels, np.indices(tuple(map(len, levels))).reshape(2, -1))
    return pd.DataFrame(list(rows.values()), index.set_names(["group", "effect"]))


def _variable(tables: dict[str, Table], name: str, given: Any) -> Variable:
    if isinstance(given, str):
        column, source = given, "X"
    elif len(tables[name].names) == 1:
        column, source = tables[name].names[0], name
    else:
        raise SkepiError(f"{name} must be one column, but it has {len(tables[name].names)}.")
    return Variable(
        column, "number" if name == "score" else "label", source, optional=name == "groups"
    )


def _read(
    tables: dict[str, Table], exposure: Any, adjust: Any, extras: list[Variable]
) -> tuple[Study, Bools]:
    specification = specification_of(tables, exposure, adjust)
    study = specification.study(
        ModelFrame.read([*specification.variables(tables), *extras], tables).usable()
    )
    if len(others := np.setdiff1d(study.y, [0, 1])):
        raise SkepiError(f"y must be 1 for a case and 0 for a control, not {listed(others)}.")
    return study, study.y == 1
