"""Turn metrics, thresholds and perhaps a given rule into the candidates to try."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skepi._parameters import check_choice, check_count, check_names
from skepi.data.table import Table
from skepi.exceptions import SkepiError, listed
from skepi.logic.expression import Expression
from skepi.logic.heat.candidates import Candidate, Curve
from skepi.logic.heat.metrics import LAG, Metrics, Thresholds, find_metrics
from skepi.logic.rule import Indicator, Rule


def as_rule(rule: Any) -> Rule | None:
    rule = rule if rule is None or isinstance(rule, Rule) else Rule(rule)
    if rule is not None and not rule.indicators:
        raise SkepiError(f"The rule is always {rule}, so it has no days to compare.")
    return rule


def lag_pattern(rule: Rule) -> Expression | None:
    """For a rule such as ``"lag0 and lag1"``, its tree with the lags as leaves."""
    found = [i.threshold is None and re.fullmatch(r"lag(\d+)", i.column) for i in rule.indicators]
    lags = [int(match[1]) for match in found if match]
    return rule.tree.renumbered(lags) if len(lags) == len(found) else None


def metrics_to_try(metrics: Any, rule: Rule | None, table: Table, adjusted: bool) -> Any:
    """Those named, or else those of a given rule. None stands for all that X holds."""
    if rule and any("_percentile_lag" in c and not table.has(c) for c in rule.columns):
        raise SkepiError(
            "The rule is in percentiles, which are not columns of X. Name the metric and give the "
            "rule's pattern, such as rule='lag0 and lag1' with quantiles=[0.98]."
        )
    if metrics is None and rule and not lag_pattern(rule) and table.named:
        return [found[1] if (found := LAG.fullmatch(c)) else c for c in rule.columns]
    if metrics is None and adjusted:
        raise SkepiError(
            "With adjust=, name the metrics, since X holds other columns too: for example "
            "metrics=['tmax']."
        )
    return metrics


def find_covariates(table: Table, metrics: Metrics, covariates: Any) -> dict[str, list[str]]:
    if not isinstance(covariates, Mapping | None):
        example = {next(iter(metrics)): "dew_point"}
        raise SkepiError(f"covariates must be a dict of columns by metric, such as {example}.")
    check_names("covariates", covariates or {}, metrics, "metrics")
    return {name: table.select((covariates or {}).get(name, [])) for name in metrics}


@dataclass(frozen=True)
class Plan:
    """``temperature`` is "capped", "uncapped" or None.

    ``curve_columns`` are, by metric and threshold, those that its curves read in place of its own.
    """

    metrics: Metrics
    covariates: dict[str, list[str]]
    temperature: str | None
    curve_columns: dict[tuple[str, float], list[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        table: Table,
        metrics: Any,
        max_lag: Any,
        covariates: Any,
        temperature: Any,
        date: str | None,
    ) -> "Plan":
        columns = find_metrics(table, metrics, check_count("max_lag", max_lag, 0, 30), date)
        if temperature is not None:
            check_choice("temperature, unless it is None,", temperature, ("capped", "uncapped"))
        return cls(columns, find_covariates(table, columns, covariates), temperature)

    @property
    def columns(self) -> list[str]:
        groups = [*self.metrics.values(), *self.curve_columns.values(), *self.covariates.values()]
        return list(dict.fromkeys(column for group in groups for column in group))

    def apart(
        self, thresholds: Thresholds, fixed: Expression | None, *, one_base: bool
    ) -> list[Candidate]:
        """One for each metric and threshold."""
        if fixed and (longest := max(fixed.leaves).index) >= min(map(len, self.metrics.values())):
            raise SkepiError(f"The rule uses lag{longest}. Raise max_lag, and add that lag to X.")
        candidates = [
            self._candidate(self._indicators(metric, threshold), quantile, fixed)
            for metric in self.metrics
            for threshold, quantile in thresholds[metric].items()
        ]
        return _on_one_base(candidates) if one_base else candidates

    def together(self, thresholds: Thresholds) -> list[Candidate]:
        every = [i for m in self.metrics for t in thresholds[m] for i in self._indicators(m, t)]
        return [self._candidate(every, np.nan, None)]

    def given(self, rule: Rule) -> list[Candidate]:
        known = [column for columns in self.metrics.values() for column in columns]
        if unknown := [column for column in rule.columns if column not in known]:
            remedy = (
                f"Give its lag, as in '{unknown[0]}_lag0'."
                if unknown[0] in self.metrics
                else "Name its metric in metrics=, or raise max_lag."
            )
            raise SkepiError(
                f"The rule uses {listed(unknown)}, which is not among the metrics' lags "
                f"({listed(known)}). {remedy}"
            )
        if bare := [i.column for i in rule.indicators if i.threshold is None]:
            raise SkepiError(
                f"Give {listed(bare)} a threshold in the rule, as in '{bare[0]} > 30'."
            )
        return [self._candidate([*rule.indicators], np.nan, rule.tree)]

    def _indicators(self, metric: str, threshold: float) -> list[Indicator]:
        return [Indicator(column, threshold) for column in self.metrics[metric]]

    def _candidate(
        self, indicators: list[Indicator], quantile: float, fixed: Expression | None
    ) -> Candidate:
        """A metric's curves, of the same day and of earlier ones, stop at its lowest threshold."""
        used = {
            metric: thresholds
            for metric, columns in self.metrics.items()
            if (thresholds := {i.threshold or 0.0 for i in indicators if i.column in columns})
        }
        curves = tuple(
            Curve(tuple(columns), min(thresholds) if self.temperature == "capped" else np.inf)
            for metric, thresholds in used.items()
            for lags in [self.curve_columns.get((metric, min(thresholds)), self.metrics[metric])]
            for columns in (lags[:1], lags[1:])
            if columns and self.temperature
        )
        others = dict.fromkeys(column for metric in used for column in self.covariates[metric])
        first, *more = (threshold for thresholds in used.values() for threshold in thresholds)
        covariates = tuple(Curve((column,)) for column in others)
        threshold = np.nan if more else first
        return Candidate(
            ", ".join(used), threshold, quantile, tuple(indicators), curves, covariates, fixed
        )


def _on_one_base(candidates: list[Candidate]) -> list[Candidate]:
    """It has every metric's curves, capped at its lowest threshold, and all the covariates.

    On bases of their own, the highest cap would fit best whatever its rule did. The model that is
    reported differs from the base only in that its own metric's cap is at its own threshold.
    """
    lowest = {c.metric: c.temperature for c in sorted(candidates, key=lambda c: -c.threshold)}
    lowest = {c.metric: lowest[c.metric] for c in candidates}
    covariates = tuple(dict.fromkeys(curve for c in candidates for curve in c.covariates))
    shared = tuple(curve for curves in lowest.values() for curve in curves) + covariates
    return [
        replace(
            c,
            temperature=c.temperature
            + tuple(curve for metric in lowest if metric != c.metric for curve in lowest[metric]),
            covariates=covariates,
            shared=shared,
        )
        for c in candidates
    ]
