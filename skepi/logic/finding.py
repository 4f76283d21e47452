"""The rules that logic regression found, with their fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skepi._arrays import TINY, Bools, Floats
from skepi.data.study import Study
from skepi.exceptions import SkepiError, listed, warn
from skepi.families import Family
from skepi.inference.finding import SearchFinding
from skepi.inference.model import AdjustedFit, ColumnsFit
from skepi.inference.selection import SearchCorrection
from skepi.logic.rule import Indicator, Rule
from skepi.logic.search.additive import Trees, bonferroni
from skepi.logic.search.path import Path


@dataclass(frozen=True)
class Rules(SearchFinding):
    """``path`` has the best rules of each size. ``n_trees`` is the most that were allowed."""

    rules: tuple[Rule, ...]
    exposures: list[str]
    path: pd.DataFrame
    n_trees: int

    @classmethod
    def of(
        cls,
        study: Study,
        family: Family,
        dispersion: float | None,
        models: list[Trees],
        path: Path,
        n_trees: int,
    ) -> Self:
        names = study.exposure_names
        indicators = [Indicator(name) for name in names]
        by_size = [tuple(Rule.of(tree, indicators) for tree in trees) for trees in models]
        rules = by_size[path.size - 1]
        model = AdjustedFit.of(study, family, _columns(rules, study.exposures, names), dispersion)
        table = path.table(indicators, max(model.dispersion, TINY**0.5)).drop(columns="rule")
        table = table.rename(columns={"days": family.size})
        return cls(
            model, rules, names, table.assign(rules=pd.Series(by_size, table.index)), n_trees
        )

    def columns(self, exposures: Floats) -> Floats:
        used = np.isin(self.exposures, [column for rule in self.rules for column in rule.columns])
        if (recoded := used & _is_binary(self.model.exposures) & ~_is_binary(exposures)).any():
            raise SkepiError(
                f"{listed(np.array(self.exposures)[recoded])} held only 0 and 1 in fit, and now "
                "holds other values. Code it as it was: 1 for yes and 0 for no."
            )
        return _columns(self.rules, exposures, self.exposures)

    @property
    def names(self) -> list[str]:
        return [str(rule) for rule in self.rules]

    @property
    def n_leaves(self) -> int:
        return sum(rule.n_leaves for rule in self.rules)

    @property
    def correction(self) -> SearchCorrection:
        return bonferroni(len(self.exposures), self.n_trees, max(self.n_leaves, 1))

    def attributes(self) -> dict[str, object]:
        own = {"rules_": list(self.rules), "n_leaves_": self.n_leaves, "path_": self.path}
        return super().attributes() | own

    def table(
        self, model: ColumnsFit, confidence_level: float, search: SearchCorrection | None
    ) -> pd.DataFrame:
        table = model.effects(np.eye(len(self.rules))).table(confidence_level, search)
        family, n_rows = model.family, model.columns.sum(axis=0).astype(int)
        table.insert(0, family.size, n_rows)
        table["relative_to"] = f"{family.rows} on which it fails"
        table[f"referent_{family.size}"] = len(model.columns) - n_rows
        return table.set_axis(self.index)


def _columns(rules: tuple[Rule, ...], exposures: Floats, names: list[str]) -> Floats:
    columns = [rule.holds(exposures, names) for rule in rules]
    return np.array(columns, dtype=float).reshape(len(columns), len(exposures)).T


def _is_binary(exposures: Floats) -> Bools:
    return np.asarray(((exposures == 0) | (exposures == 1)).all(axis=0))


def binarised(exposures: Floats, names: list[str]) -> Bools:
    ones, twos = exposures == 1, exposures == 2
    if (coded := (ones | twos).all(axis=0) & ones.any(axis=0) & twos.any(axis=0)).any():
        raise SkepiError(
            f"{listed(np.array(names)[coded])} is coded 1 and 2, and both would be read as yes. "
            "Pass a column that is true for yes, such as X['smoker'] == 1."
        )
    if (other := ~_is_binary(exposures)).any():
        warn(
            f"The values of {listed(np.array(names)[other])} are not all 0 or 1, so they are read "
            "as 'above 0'. For another threshold, pass a column such as X['t'] > 30."
        )
    return exposures > 0
