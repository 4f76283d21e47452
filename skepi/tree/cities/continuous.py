"""The comparison models, in which exposures are continuous."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi.exceptions import SkepiError
from skepi.inference.effects import Effects
from skepi.inference.pooled_model import PooledFit, check_pooled_size
from skepi.inference.selection import ANY, SearchCorrection
from skepi.inference.wald import WaldTest

MODELS = ("linear", "interactions", "squares")
_MOST_INTERACTING = 8  # exposures: each one more doubles the terms, and a fit soon takes minutes


@dataclass(frozen=True)
class Comparison:
    """One model's effects of moving from the referent's concentrations to each group's."""

    differences: dict[str, pd.DataFrame]
    effects: dict[str, Effects]
    tests: dict[str, WaldTest]

    @classmethod
    def of(cls, model: str, pooled: PooledFit, typical: dict[str, pd.DataFrame]) -> "Comparison":
        """``typical`` holds mean and median concentrations: the referent's, then each group's."""
        exposures, n_linear = pooled.exposures, typical["mean"].shape[1]
        widths = {"linear": n_linear, "interactions": 2**n_linear - 1, "squares": 2 * n_linear}
        width, remedy = widths[model], "Leave it out with models=, or use fewer exposures."
        if model == "interactions" and n_linear > _MOST_INTERACTING:
            raise SkepiError(
                f"The interactions model would have {width:,} terms, as it takes every product of "
                f"{n_linear} exposures. It allows {_MOST_INTERACTING} exposures. {remedy}"
            )
        check_pooled_size(len(exposures), width, f"The {model} model", remedy)
        centre = exposures.mean(axis=0)  # else a product would be little more than its factors
        fit = PooledFit.of(
            pooled.studies, _terms(model, exposures - centre), pooled.fixed_dispersion
        )

        effects = {}
        for at, table in typical.items():
            terms = _terms(model, table.to_numpy() - centre)
            effects[at] = fit.effects(terms[1:] - terms[0])
        tests = {"all": fit.test(np.eye(width))}
        if width > n_linear:
            tests["beyond linear"] = fit.test(np.eye(width)[n_linear:])
        return cls({at: t.iloc[1:] - t.iloc[0] for at, t in typical.items()}, effects, tests)

    def table(self, confidence_level: float) -> pd.DataFrame:
        """The search chose the concentrations, so the intervals hold for any that it might have."""
        tables = {}
        for at, differences in self.differences.items():
            search = SearchCorrection(None, np.full(len(differences), ANY), self.tests["all"].df)
            table = self.effects[at].table(confidence_level, search).set_axis(differences.index)
            table["relative_to"] = f"the {at} concentrations of the referent days"
            tables[at] = table.join(differences.add_suffix(" difference"))
        return pd.concat(tables, names=["at"])


def _terms(model: str, exposures: Floats) -> Floats:
    if model == "interactions":
        columns = range(exposures.shape[1])
        subsets = (subset for k in columns for subset in combinations(columns, k + 1))
        return np.column_stack([exposures[:, subset].prod(axis=1) for subset in subsets])
    return np.hstack([exposures, exposures**2]) if model == "squares" else exposures
