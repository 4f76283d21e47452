"""The paper's three sensitivity analyses."""

from dataclasses import replace

import numpy as np
import pandas as pd

from skepi.logic.expression import Leaf, join
from skepi.logic.heat.candidates import Curve
from skepi.logic.heat.metrics import Metrics
from skepi.logic.heat.search import HeatSearch
from skepi.logic.rule import Indicator, Rule

OTHER_DAYS = "the other days modelled"


def sensitivity(report: HeatSearch, metrics: Metrics, confidence_level: float) -> pd.DataFrame:
    """The simpler rules follow from the chosen one, so they share the allowance for its search."""
    lags = {column: columns for columns in metrics.values() for column in columns}
    first = report.rule.indicators[0]
    same_day_and_eve = [Indicator(column, first.threshold) for column in lags[first.column][:2]]
    conventional = Rule.of(join(True, *map(Leaf, range(len(same_day_and_eve)))), same_day_and_eve)
    analyses = {
        "main": (report, report.rule),
        "two consecutive days": (report, conventional),
        "gaps filled, no NOTs": (report, filled(report.rule, lags)),
    }
    if len(same_day_and_eve) < 2:
        del analyses["two consecutive days"]
    if any(np.isfinite(curve.cap) for curve in report.winner.candidate.temperature):
        again = _uncapped(report)
        analyses["uncapped temperature"] = again, again.rule
    rows = {}
    for name, (source, rule) in analyses.items():
        table = source.fit_rule(rule).table(confidence_level, source.correction_for(rule))
        rows[name] = table.assign(rule=[rule], **labels(source))
    return pd.concat(rows, names=["analysis"]).droplevel(1)


def labels(report: HeatSearch) -> dict[str, str]:
    """What the rule's ratio is relative to, and what it measures."""
    curves = report.winner.candidate.temperature
    if not curves:
        words = OTHER_DAYS, "the effect of heat days, with no temperature curve of the model's own"
    elif np.isfinite(curves[0].cap):
        words = (
            "days at the threshold",
            "the excess above the threshold, beyond curves capped there",
        )
    else:
        words = "days as hot, outside the rule", "the effect added to a smooth temperature curve"
    return dict(zip(("relative_to", "estimand"), words, strict=True))


def filled(rule: Rule, lags: dict[str, list[str]]) -> Rule:
    """In each clause, drop the NOTs and take in every lag between those that are left."""
    indicators: list[Indicator] = []
    clauses = []
    for clause in rule.clauses:
        spans: dict[Indicator, list[int]] = {}
        for column, threshold in (
            rule.indicators[leaf.index] for leaf in clause if not leaf.negated
        ):
            spans.setdefault(Indicator(lags[column][0], threshold), []).append(
                lags[column].index(column)
            )
        start = len(indicators)
        for (column, threshold), used in spans.items():
            indicators += [Indicator(c, threshold) for c in lags[column][min(used) : max(used) + 1]]
        if spans:
            clauses.append(join(True, *map(Leaf, range(start, len(indicators)))))
    return Rule.of(join(False, *clauses), indicators)


def _uncapped(report: HeatSearch) -> HeatSearch:
    def uncapped(curves: tuple[Curve, ...]) -> tuple[Curve, ...]:
        return tuple(replace(curve, cap=np.inf) for curve in curves)

    candidates = [
        replace(c, temperature=uncapped(c.temperature), shared=c.shared and uncapped(c.shared))
        for c in (found.candidate for found in report.fits if found.rule)
    ]
    return HeatSearch.of(
        report.days, report.weather, report.settings, report.dispersion, candidates
    )
