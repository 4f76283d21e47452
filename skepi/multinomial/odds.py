"""Odds ratios along one variable, with all the others held at stated values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from skepi._arrays import Bools, Floats
from skepi.adjustment.expression import Variable
from skepi.adjustment.records import Records
from skepi.adjustment.study import Protocol
from skepi.exceptions import SkepiError, listed
from skepi.inference.chains import credible
from skepi.multinomial.model import StickModel
from skepi.preprocessing.table import Table

_HALF_POINTS = 20
_NEIGHBOURS = 5
_MOST_ROWS = 3000


@dataclass(frozen=True)
class Curves:
    """``profile`` has values for some confounders, or is "zeros" for all of their terms."""

    model: StickModel
    protocol: Protocol
    profile: Any = None

    @property
    def variables(self) -> dict[str, Variable]:
        """By what they are called. Of a column that is read in two ways, the numbers serve."""
        every = [*self.protocol.exposure_variables, *self.protocol.design.variables]
        readings = self.model.study.records.readings
        return {v.label: v for v in sorted(every, key=lambda v: readings[v].dtype.kind == "f")}

    def values(self, name: str) -> Any:
        if name not in self.variables:
            raise SkepiError(
                f"{name!r} is not among the model's variables ({listed(self.variables, 12)})."
            )
        return pd.Series(self.model.study.records.readings[self.variables[name]]).dropna()

    def held(self, quantile: float) -> dict[str, Any]:
        """The exposures at a quantile, and the confounders' variables at their medians or modes."""
        if not (isinstance(self.profile, Mapping | None) or self._zeros):
            raise SkepiError("profile must be a dict of confounders' values, or 'zeros'.")
        held = {}
        for name in self.variables:
            values = self.values(name)
            amount = values.dtype.kind in "fM" and (
                values.nunique() > 2 or name in self.protocol.exposures
            )
            at = quantile if name in self.protocol.exposures else 0.5
            held[name] = values.quantile(at) if amount else values.mode().iloc[0]
        for name, value in ({} if self._zeros else self.profile or {}).items():
            self.values(name)
            held[name] = value
        return held

    def grid(self, name: str, baseline: Any) -> tuple[Any, Any]:
        """The baseline, by default the mean, and points within two interquartile ranges of that."""
        values = self.values(name)
        if values.dtype.kind not in "fM" or values.nunique() <= 2:
            levels = values.drop_duplicates().sort_values().tolist()
            return levels[0] if baseline is None else baseline, levels
        mean, step = values.mean(), values.quantile(0.75) - values.quantile(0.25) or values.std()
        ends = max(mean - 2 * step, values.min()), min(mean + 2 * step, values.max())
        shares = np.linspace(0, 1, _HALF_POINTS + 1)
        points = pd.concat([pd.Series(mean + shares * (end - mean)) for end in ends])
        baseline = mean if baseline is None else baseline
        return baseline, sorted({*points.clip(*ends), baseline})

    def curve(
        self,
        name: str,
        points: list[Any],
        baseline: Any,
        quantile: float,
        against: int | None,
        alpha: float,
    ) -> pd.DataFrame:
        """Against the class at the position ``against``; if None, against all milder ones."""
        if self._zeros and name not in self.protocol.exposures:
            raise SkepiError(f"profile='zeros' holds {name!r} at zero, so it can have no curve.")
        rows = pd.DataFrame(self.held(quantile) | {name: [*points, baseline]})
        design, exposures = self._design(rows)
        logs = self.model.log_probabilities(design)
        if against is None:
            odds, positions = logs[1:] - np.logaddexp.accumulate(logs[:-1]), [*range(1, len(logs))]
        else:
            odds, positions = (
                np.delete(logs - logs[against], against, axis=0),
                [k for k in range(len(logs)) if k != against],
            )
        changes = (odds[..., :-1] - odds[..., -1:]) * (
            rows[name].iloc[:-1] != rows[name].iloc[-1]
        ).to_numpy()
        order, supported = (
            self.model.outcome.classes.order,
            _supported(self.model.study.exposures, exposures[:-1]),
        )
        tables = {}
        for k, change in zip(positions, changes, strict=True):
            with np.errstate(over="ignore"):
                ratios = {
                    key: np.exp(x) for key, x in credible(change, alpha, "odds_ratio").items()
                }
            others = "milder classes" if against is None else order[against]
            columns = {
                "value": points,
                **ratios,
                "supported": supported,
                "baseline": baseline,
                "relative_to": others,
            }
            tables[order[k]] = pd.DataFrame(columns)
        return pd.concat(tables, names=["class"]).droplevel(1)

    @property
    def _zeros(self) -> bool:
        return isinstance(self.profile, str) and self.profile == "zeros"

    def _design(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """Through the adjustment, so that its terms move with an exposure that they use."""
        columns: dict[str, dict[str, Any]] = {}
        for label, variable in self.variables.items():
            amount = self.values(label).dtype.kind in "fM"
            columns.setdefault(variable.source, {})[variable.name] = (
                rows[label] if amount else rows[label].astype("category")
            )
        tables = {source: Table(pd.DataFrame(own), source) for source, own in columns.items()}
        records = Records.read(self.protocol.undated().variables(tables), tables)
        if len(records.complete().rows) < len(rows):
            raise SkepiError(
                "The values of a curve, its baseline and its profile cannot be missing."
            )
        study = self.protocol.study(records, fit=False)
        confounders = study.confounding.confounders * (not self._zeros)
        return self.model.terms.design(study.exposures, confounders), study.exposures


def _supported(seen: Floats, points: Floats) -> Bools:
    """Whether each point has neighbours among the exposures seen as near as 99% of those do."""
    seen = np.unique(seen, axis=0)
    seen = seen[:: -(-len(seen) // _MOST_ROWS)]
    centre, spread = seen.mean(axis=0), seen.std(axis=0) + 1e-300
    _, sizes, axes = np.linalg.svd((seen - centre) / spread, full_matrices=False)
    whitening = axes.T / sizes.clip(1e-6 * sizes[0]) / spread[:, None]
    index = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(seen) - 1)).fit(
        (seen - centre) @ whitening
    )
    usual = np.quantile(index.kneighbors()[0][:, -1], 0.99)
    return np.asarray(
        index.kneighbors((points - centre) @ whitening)[0][:, -1] <= usual * (1 + 1e-9)
    )
