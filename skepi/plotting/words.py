"""Conditions and rules as a figure states them. Tables and printed rules keep the exact text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import floor, log10
from typing import Any, Self

from skepi.plotting.formats import spell_cut

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_NAME = r"(?:`[^`]*`|\w+)"
_BOUNDS = re.compile(rf"(?:({_NUMBER}) < )?(.+) (<=|>) ({_NUMBER})")
_LEAF = re.compile(rf"(?:not )?({_NAME})(?: (<=|>) ({_NUMBER}))?")
_CLAUSE = re.compile(rf"{_LEAF.pattern}(?: and {_LEAF.pattern})*")
_LAG = re.compile(r"(.+)_lag(\d+)")
_SYMBOLS = {"Celsius": "°C", "Fahrenheit": "°F", "kelvin": "K"}
_PERCENTILE = "_percentile"


def short_cuts(cuts: Iterable[float]) -> dict[float, str]:
    """Each cut in the fewest digits that keep them apart, and three at least unless it is exact.

    >>> [*short_cuts([33.0014, 40, 44.8547]).values()]
    ['33.0', '40', '44.9']
    """
    values = sorted({float(cut) for cut in cuts})
    for digits in range(3, 18):
        texts = {cut: _rounded(cut, digits) for cut in values}
        if len({float(text) for text in texts.values()}) == len(values):
            break
    return texts


def _rounded(cut: float, digits: int) -> str:
    if not 1e-4 <= abs(cut) < 1e9:
        return f"{cut + 0:.{digits}g}"
    text = f"{cut:.{max(digits - 1 - floor(log10(abs(float(f'{cut:.{digits}g}')))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text and float(text) == cut else text


@dataclass(frozen=True)
class Wording:
    """The ``cuts`` that one figure must keep apart, and the ``units`` that are known, by column.

    >>> rule = "tmax_lag0 > 30.2041 and tmax_lag2 > 30.2041"
    >>> Wording(units={"tmax_lag0": "°C"}).knowing(rules=[rule]).rule(rule)
    'tmax above 30.2 °C today and 2 days ago'
    """

    cuts: Mapping[str, Sequence[float]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_rule(cls, rule: Any) -> Self:
        """With a ``Rule``'s thresholds, and the units of the weather that it was learned from."""
        cuts: dict[str, list[float]] = {}
        for column, threshold in rule.indicators:
            cuts.setdefault(column, []).extend([] if threshold is None else [threshold])
        names = {column: climate.unit.name for column, climate in rule._climates.items()}
        return cls(cuts, {column: _SYMBOLS.get(name, name) for column, name in names.items()})

    def knowing(self, conditions: Iterable[str] = (), rules: Iterable[str] = ()) -> Self:
        """With the cuts in these texts too."""
        parts = (_BOUNDS.fullmatch(part) for text in conditions for part in text.split(" and "))
        found = [(m[2], number) for m in parts if m for number in (m[1], m[4]) if number]
        found += [(m[1].strip("`"), m[3]) for text in rules for m in _LEAF.finditer(text) if m[3]]
        cuts = {name: [*values] for name, values in self.cuts.items()}
        for name, number in found:
            if self._exact(name, number) not in self._cuts(name):
                cuts.setdefault(name, []).append(float(number))
        return type(self)(cuts, self.units)

    def name(self, column: str) -> str:
        return column.removesuffix(_PERCENTILE) if self.is_percentile(column) else column

    def is_percentile(self, column: str) -> bool:
        """Whether it holds each group's own percentiles, as a search with ``by`` names them."""
        return column.endswith(_PERCENTILE) and all(0 <= cut <= 100 for cut in self._cuts(column))

    def number(self, column: str, cut: float) -> str:
        """Such as "33.0", or "98th" for a percentile."""
        if not self.is_percentile(column):
            return short_cuts([*self._cuts(column), cut])[cut]
        text = short_cuts([*self._cuts(column), cut, 100])[cut]
        text = text.rstrip("0").rstrip(".") if "." in text else text
        endings = {} if text[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}
        return text + endings.get(text[-1], "th")

    def bound(self, column: str, cut: float, above: bool, symbol: bool = False) -> str:
        """Such as "above 30.2 °C", "> 30.2" or "at or below its 98th percentile"."""
        number, side = self.number(column, cut), "above" if above else "at or below"
        if self.is_percentile(column):
            return f"{side} its {number} percentile"
        if symbol:
            return f"{'>' if above else '≤'} {number}"
        units = (f" {unit}" for name, unit in self.units.items() if _metric(name) == column)
        return f"{side} {number}{next(units, '')}"

    def conditions(self, text: str) -> str:
        """A box of day-types, from the text in a table."""
        return " and ".join(map(self._condition, text.split(" and ")))

    def _condition(self, text: str) -> str:
        if not (match := _BOUNDS.fullmatch(text)):
            return text
        lower, column, side, number = match.groups()
        name, cut = self.name(column), self._exact(column, number)
        if not lower:
            return f"{name} {self.bound(column, cut, side == '>', symbol=True)}"
        low, high = self.number(column, self._exact(column, lower)), self.number(column, cut)
        if self.is_percentile(column):
            return f"{name} between its {low} and {high} percentiles"
        return f"{low} < {name} {side.replace('<=', '≤')} {high}"

    def rule(self, text: str) -> str:
        """A rule, from the text that it prints. Any other text is left as it is."""
        clauses = [match[0] for match in _CLAUSE.finditer(text) if match[0] != "or"]
        bracketed = (f"({c})" if len(_leaves(c)) > 1 < len(clauses) else c for c in clauses)
        if " or ".join(bracketed) != text:
            return text
        leaves = [_leaves(clause) for clause in clauses]
        lone = self._phrases([clause[0] for clause in leaves if len(clause) == 1], "or")
        joint = [self._phrases(clause, "and") for clause in leaves if len(clause) > 1]
        texts = [(", and " if " and " in "".join(p) else " and ").join(p) for p in joint]
        return " or ".join([*lone, *(f"({t})" if len(clauses) > 1 else t for t in texts)])

    def _phrases(self, leaves: list[re.Match[str]], joint: str) -> list[str]:
        """The days on which one metric is on one side of one threshold share a phrase."""
        days: dict[tuple[str, bool], list[str]] = {}
        for leaf in leaves:
            if not leaf[3]:
                days[leaf[0], False] = []
                continue
            column = leaf[1].strip("`")
            metric, lag = _metric(column), _LAG.fullmatch(column)
            bound = self.bound(metric, self._exact(column, leaf[3]), leaf[2] == ">")
            when = days.setdefault((f"{self.name(metric)} {bound}", bool(lag)), [])
            when += [spell_lag(int(lag[2]))] if lag else []
        texts = (f"{phrase} {_series(when, joint)}".rstrip() for (phrase, _), when in days.items())
        return [re.sub(r"(?<=\d) (?=\d+ days ago)", ", ", text) for text in texts]

    def _cuts(self, column: str) -> list[float]:
        """Those of all its lags."""
        alike = (cuts for name, cuts in self.cuts.items() if _metric(name) == _metric(column))
        return [cut for cuts in alike for cut in cuts]

    def _exact(self, column: str, number: str) -> float:
        """The cut that a table or a rule prints as this number."""
        cuts = self._cuts(column)
        return next((cut for cut in cuts if spell_cut(cut) == number), float(number))


def spell_lag(lag: int) -> str:
    return {0: "today", 1: "yesterday"}.get(lag, f"{lag} days ago")


def _metric(column: str) -> str:
    return match[1] if (match := _LAG.fullmatch(column)) else column


def _leaves(clause: str) -> list[re.Match[str]]:
    return [match for match in _LEAF.finditer(clause) if match[0] != "and"]


def _series(items: list[str], joint: str) -> str:
    return f" {joint} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
