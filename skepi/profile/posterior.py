"""The chains' draws, boiled down to what does not depend on how clusters are labelled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skepi._arrays import Floats, Ints
from skepi.inference.chains import credible, diagnose, warn_unless_converged
from skepi.inference.curves import curves_of
from skepi.profile.model import ProfileModel
from skepi.profile.representative import membership, overlap, representative_partition
from skepi.profile.sampler.chain import Draw

MOST_DETAILED = 1000
_OF_THE_PARTITION = ["concentration", "n_clusters"]


@dataclass(frozen=True)
class Posterior:
    """``arrays`` hold every draw. ``detailed`` are up to 1,000 of them, with their labels.

    ``labels`` are the representative clusters, numbered from the largest.
    """

    model: ProfileModel
    labels: Ints
    arrays: dict[str, Floats]
    detailed: list[Draw]

    @classmethod
    def of(
        cls, model: ProfileModel, draws: list[list[Draw]], rng: np.random.Generator
    ) -> "Posterior":
        detailed = _thinned([draw for chain in draws for draw in chain if draw.detailed])
        labels = representative_partition(np.array([draw.labels for draw in detailed]), rng)
        labels = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
        return cls(model, labels, _arrays(model, draws, labels), detailed)

    def extended(self, draws: list[list[Draw]]) -> "Posterior":
        """The earlier draws' labels are gone, so the representative clusters must stay."""
        more = _arrays(self.model, draws, self.labels)
        arrays = {
            name: np.concatenate([old, more[name]], axis=1) for name, old in self.arrays.items()
        }
        share = len(draws[0]) / arrays["n_clusters"].shape[1]
        new = _thinned([d for chain in draws for d in chain if d.detailed], share * MOST_DETAILED)
        return replace(
            self, arrays=arrays, detailed=_thinned(self.detailed, MOST_DETAILED - len(new)) + new
        )

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.labels)

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(len(self.sizes), name="cluster")

    def membership(self) -> Floats:
        return membership(np.array([draw.labels for draw in self.detailed]), self.labels)

    def overlap(self, draw: Draw) -> Ints:
        return overlap(draw.labels, self.labels, len(self.sizes))

    def pooled(self, name: str) -> Floats:
        return np.concatenate(self.arrays[name])

    def ratios(self, alpha: float, reference: int | None) -> pd.DataFrame:
        ratios = self.pooled("cluster_rate_ratio")
        if reference is not None:
            ratios = ratios / ratios[:, [reference]]
        columns = {"days": self.sizes, **credible(ratios, alpha, "rate_ratio")}
        columns["probability_above_1"] = np.where(
            self.index == reference, np.nan, (ratios > 1).mean(axis=0)
        )
        against = "the average day" if reference is None else f"cluster {reference}"
        return pd.DataFrame(columns, self.index).assign(relative_to=against)

    def profile_draws(self) -> Floats:
        """The mean of each cluster's days' centres, shaped (draws, clusters, exposures)."""
        sums = np.array([self.overlap(draw).T @ draw.values["means"] for draw in self.detailed])
        return self.model.scale.in_units(sums / self.sizes[:, None])

    def profiles(self, alpha: float) -> pd.DataFrame:
        draws = self.profile_draws()
        average = np.einsum("dcj,c->dj", draws, self.sizes / self.sizes.sum())[:, None]
        columns = credible(draws, alpha, "mean")
        columns["probability_above_average"] = (draws > average + 1e-12 * abs(average)).mean(axis=0)
        index = pd.MultiIndex.from_product(
            [self.index, self.model.scale.names], names=["cluster", "exposure"]
        )
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    @property
    def confounders(self) -> list[str]:
        """The names of those that have a coefficient."""
        names, baseline = self.model.study.confounder_names, self.model.baseline
        return [names[j] for j in baseline.columns] if baseline else []

    def confounder_curves(self, alpha: float) -> pd.DataFrame:
        baseline, coef = self.model.baseline, self.pooled("confounder_coef")
        assert baseline is not None

        def ratios(steps: Floats) -> pd.DataFrame:
            draws = np.exp(coef @ steps[:, baseline.columns].T)
            table = pd.DataFrame(credible(draws, alpha, "rate_ratio"))
            return table.where(pd.Series(baseline.basis.estimable(steps)), axis=0)

        return curves_of(self.model.study, ratios)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        labels: dict[str, Sequence[int] | Sequence[str]] = {
            "cluster_rate_ratio": range(len(self.sizes)),
            "confounder_coef": self.confounders,
        }
        return diagnose(
            {name: (draws, labels.get(name, [""])) for name, draws in self.arrays.items()}
        )

    def check_convergence(self) -> None:
        table = self.diagnostics
        of_partition = table.index.get_level_values("quantity").isin(_OF_THE_PARTITION)
        warn_unless_converged(table[~of_partition], "Do not report them yet. Run on with resume().")
        warn_unless_converged(
            table[of_partition],
            "Skewed exposures can be covered by several sets of overlapping clusters, between "
            "which chains move slowly, so read no meaning into their number. Run on with resume().",
        )


def _thinned(draws: list[Draw], most: float = MOST_DETAILED) -> list[Draw]:
    return [
        draws[k] for k in np.linspace(0, len(draws) - 1, min(len(draws), int(most))).astype(int)
    ]


def _arrays(model: ProfileModel, draws: list[list[Draw]], labels: Ints) -> dict[str, Floats]:
    def each(value: Callable[[Draw], ArrayLike]) -> Floats:
        return np.array([[value(draw) for draw in chain] for chain in draws])

    arrays = {
        "concentration": each(lambda d: d.concentration),
        "n_clusters": each(lambda d: d.n_clusters),
    }
    if model.baseline is None:
        return arrays
    sizes = np.bincount(labels)
    sums = each(lambda draw: np.bincount(labels, draw.values["effects"][draw.labels]))
    logs = sums / sizes - sums.sum(axis=2, keepdims=True) / len(labels)
    return {
        # Clusters that a draw merges must tie, or rounding error would count as a higher risk.
        "cluster_rate_ratio": np.exp(logs.round(12)),
        "confounder_coef": each(lambda draw: draw.values["coef"]) / model.baseline.spread,
        "sigma": each(lambda draw: draw.values["sigma"]),
    } | arrays
