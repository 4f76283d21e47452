"""The terms of each stick's regression, and their scaling."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.data.study import Study
from skepi.exceptions import TooFewDaysError, check_memory, listed, warn
from skepi.inference.steps import interquartile_ranges
from skepi.solver.basis import orthonormal_basis

_IQR_OVER_SD = 1.349


@dataclass(frozen=True)
class Terms:
    """An intercept, the exposures, their products in ``pairs``, and the ``kept`` confounders.

    The model sees exposures and confounders as ``(x - centres) / spreads``. In the user's units,
    each is as it was given, and a product is of exposures less their means.
    """

    names: list[str]
    n_exposures: int
    pairs: Ints
    kept: Ints
    centres: Floats
    spreads: Floats

    @classmethod
    def of(
        cls, study: Study, exposures: list[str], interactions: bool, scale_confounders: bool
    ) -> "Terms":
        values = study.exposures
        chosen = [*combinations(range(len(exposures)), 2)] if interactions else []
        pairs = np.array(chosen, dtype=np.intp).reshape(-1, 2)
        width = 1 + len(exposures) + len(pairs) + len(study.confounder_names)
        check_memory(len(values), 4 * width, "The terms", "Use fewer columns, or no interactions.")
        if (flat := np.ptp(values, axis=0) == 0).any():
            raise TooFewDaysError(
                f"{listed(np.array(exposures)[flat])} is constant in the {len(values)} sample(s), "
                "so its effect cannot be estimated. Leave it out."
            )
        kept = _independent(study.dense_confounders, values, exposures)
        confounders = study.dense_confounders[:, kept]
        ranges = interquartile_ranges(values)
        ranges = np.where(ranges > 0, ranges, _IQR_OVER_SD * values.std(axis=0))
        spreads = np.append(
            _or_step(values, ranges), _or_step(confounders, confounders.std(axis=0))
        )
        centres = np.append(values.mean(axis=0), confounders.mean(axis=0))
        if not scale_confounders:
            centres[len(exposures) :], spreads[len(exposures) :] = 0, 1
        products = [f"{exposures[a]}:{exposures[b]}" for a, b in pairs]
        labels = {
            variable.name: variable.label
            for variable in study.frame.readings
            if variable.source != "y"
        }
        others = [labels.get(study.confounder_names[j], study.confounder_names[j]) for j in kept]
        names = ["intercept", *exposures, *products, *others]
        return cls(names, len(exposures), pairs, kept, centres, spreads)

    @property
    def exposures(self) -> list[str]:
        return self.names[1 : 1 + self.n_exposures]

    def design(self, exposures: Floats, confounders: Floats) -> Floats:
        scaled = np.hstack([exposures, confounders[:, self.kept]])
        scaled -= self.centres
        scaled /= self.spreads
        own, others = np.hsplit(scaled, [self.n_exposures])
        return np.hstack([np.ones((len(own), 1)), own, own[:, self.pairs].prod(axis=2), others])

    def by_term(self, values: Floats) -> Floats:
        """From a step for each exposure and confounder, one for each term."""
        own, others = np.split(values, [self.n_exposures])
        return np.concatenate([[1], own, own[self.pairs].prod(axis=1), others])

    def in_units(self, coef: Floats) -> Floats:
        coef = coef / self.by_term(self.spreads)
        centres = np.insert(self.centres, self.n_exposures, np.zeros(len(self.pairs)))
        coef[..., 0] -= coef[..., 1:] @ centres
        return coef


def _or_step(values: Floats, spreads: Floats) -> Floats:
    """A column with two values is scaled by the step between them."""
    low, high = values.min(axis=0), values.max(axis=0)
    two: Bools = ((values == low) | (values == high)).all(axis=0)
    return np.where(two, high - low, spreads)


def _independent(confounders: Floats, exposures: Floats, names: list[str]) -> Ints:
    """The confounders that do not repeat earlier ones. An exposure that does is named."""
    columns = np.hstack([confounders, exposures])
    basis = orthonormal_basis(columns - columns.mean(axis=0), np.linalg.norm(columns, axis=0))
    if not (known := basis.estimable(np.eye(columns.shape[1])[confounders.shape[1] :])).all():
        warn(
            f"The adjustment and the other exposures fully explain "
            f"{listed(np.array(names)[~known])}, so that effect comes from the prior, not from "
            "the data. Leave one out."
        )
    return np.flatnonzero(basis.transform[: confounders.shape[1]].any(axis=1))
