"""Odds ratios along one variable, with all the others held at stated values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.neighbors import NearestNeighbors

from skepi._arrays import Bools, Floats
from skepi._parameters import check_names, check_number, check_numbers
from skepi.data.columns import distinct_rows
from skepi.data.frame import ModelFrame
from skepi.data.lagged import Lagged
from skepi.data.table import Table
from skepi.data.variables import Variable
from skepi.exceptions import SkepiError, listed
from skepi.formula.specification import Specification
from skepi.inference.chains import credible
from skepi.inference.steps import steps_of
from skepi.multinomial.labels import Classes
from skepi.multinomial.model import StickModel

_HALF_POINTS = 20
_NEIGHBOURS = 5
_MOST_ROWS = 3000


def reference_of(classes: Classes, reference: Any, incremental: bool) -> int | None:
    """The position of the class that odds are against; None for all milder ones."""
    if not incremental:
        return 0 if reference is None else classes.positions([reference], "The reference")[0]
    if reference is not None:
        raise SkepiError("Incremental odds are against all milder classes, so take no reference.")
    classes.check_known("An incremental odds ratio")
    return None


@dataclass(frozen=True)
class Curves:
    """``profile`` has values for some confounders, or is "zeros" for all of their terms."""

    model: StickModel
    specification: Specification
    profile: Any = None

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """By what they are called. Of a column that is read in two ways, the numbers serve."""
        every = [*self.specification.exposure_variables, *self.specification.design.variables]
        readings = self.model.study.frame.readings
        return {v.label: v for v in sorted(every, key=lambda v: readings[v].dtype.kind == "f")}

    def values(self, name: str) -> Any:
        if name not in self.variables:
            raise SkepiError(
                f"{name!r} is not among the model's variables ({listed(self.variables, 12)})."
            )
        values = self.model.study.frame.readings[self.variables[name]]
        return pd.Series(values.current if isinstance(values, Lagged) else values).dropna()

    def held(self, quantile: float) -> dict[str, Any]:
        """The exposures at a quantile, and the confounders' variables at their medians or modes."""
        if not (isinstance(self.profile, Mapping | None) or self._zeros):
            raise SkepiError("profile must be a dict of confounders' values, or 'zeros'.")
        exposures = self.specification.exposures
        check_number("others", quantile, 0, 1)
        held = {
            name: self.values(name).quantile(quantile) if name in exposures else self._typical[name]
            for name in self.variables
        }
        for name, value in ({} if self._zeros else self.profile or {}).items():
            self.values(name)
            if name in exposures:
                raise SkepiError(f"{name!r} is an exposure, so set it with others=, not profile=.")
            held[name] = value
        return held

    def grid(self, name: str, baseline: Any) -> tuple[Any, Any]:
        """The baseline, by default the mean, and points within two interquartile ranges of that."""
        values = self.values(name)
        if not _is_amount(values):
            levels = values.drop_duplicates().sort_values().tolist()
            return levels[0] if baseline is None else baseline, levels
        mean, step = values.mean(), values.quantile(0.75) - values.quantile(0.25) or values.std()
        ends = max(mean - 2 * step, values.min()), min(mean + 2 * step, values.max())
        shares = np.linspace(0, 1, _HALF_POINTS + 1)
        points = pd.concat([pd.Series(mean + shares * (end - mean)) for end in ends])
        baseline = mean if baseline is None else baseline
        return baseline, sorted({*points.clip(*ends), baseline})

    def step(self, name: str, baseline: Any, per: Any) -> tuple[Any, Any]:
        """The baseline and the point ``per`` above it. By default, midway between the quartiles."""
        values = self.values(name)
        if values.dtype.kind != "f":
            raise SkepiError(f"per= is for amounts, which {name!r} is not. Give its values=.")
        low, high = values.quantile([0.25, 0.75] if _is_amount(values) else [0, 1])
        spreads = dict(zip(self.model.terms.exposures, self.model.terms.spreads, strict=False))
        (rise,) = steps_of(per, [name], np.array([spreads.get(name, high - low)]))
        baseline = (
            max(low + (high - low - rise) / 2, values.min()) if baseline is None else baseline
        )
        return baseline, [check_number("baseline", baseline) + rise]

    def table(
        self,
        variables: Any,
        values: Any,
        baseline: Any,
        per: Any,
        others: Any,
        against: int | None,
        alpha: float,
    ) -> pd.DataFrame:
        """A curve for each variable, at each quantile of the other exposures."""
        names = self.specification.exposures if variables is None else np.ravel(variables).tolist()
        if values is not None and per is not None:
            raise SkepiError("Give values= for a curve, or per= for one step, but not both.")
        values = _by_variable(names, "values", values, None)
        baseline = _by_variable(names, "baseline", baseline, None)
        steps, curves = _by_variable(names, "per", per, 1), {}
        for name in names:
            if per is None:
                start, points = self.grid(name, baseline[name])
                points = points if values[name] is None else [*np.ravel(values[name])]
            else:
                start, points = self.step(name, baseline[name], steps[name])
            for quantile in check_numbers("others", others).tolist():
                curves[name, quantile] = self.curve(name, points, start, quantile, against, alpha)
        return pd.concat(curves, names=["variable", "others"])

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
        if self._zeros and name not in self.specification.exposures:
            raise SkepiError(f"profile='zeros' holds {name!r} at zero, so it can have no curve.")
        rows = pd.DataFrame(self.held(quantile) | {name: [*points, baseline]})
        design, exposures = self._design(rows)
        logs, order = self.model.log_probabilities(design), self.model.outcome.classes.order
        moved = (rows[name].iloc[:-1] != rows[name].iloc[-1]).to_numpy()
        supported, seen = self._support.holds(exposures[:-1]), self.values(name)
        if seen.dtype.kind == "f":
            supported &= rows[name].iloc[:-1].between(seen.min(), seen.max()).to_numpy()
        tables = {}
        for k in range(len(order)):
            if k == (against or 0):
                continue
            odds = logs[k] - (logsumexp(logs[:k], axis=0) if against is None else logs[against])
            change = credible((odds[:, :-1] - odds[:, -1:]) * moved, alpha, "odds_ratio")
            with np.errstate(over="ignore"):
                table = pd.DataFrame({"value": points} | {c: np.exp(x) for c, x in change.items()})
            reference = "milder classes" if against is None else order[against]
            tables[order[k]] = table.assign(
                supported=supported, baseline=baseline, relative_to=reference
            )
        return pd.concat(tables, names=["class"]).droplevel(1)

    @cached_property
    def _typical(self) -> dict[str, Any]:
        confounders = {
            n: self.values(n) for n in self.variables if n not in self.specification.exposures
        }
        return {
            name: values.quantile(0.5) if _is_amount(values) else values.mode().iloc[0]
            for name, values in confounders.items()
        }

    @cached_property
    def _support(self) -> "_Support":
        return _Support.of(self.model.study.exposures)

    @property
    def _zeros(self) -> bool:
        return isinstance(self.profile, str) and self.profile == "zeros"

    def _design(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """Through the adjustment, so that its terms move with an exposure that they use."""
        columns: dict[str, dict[str, Any]] = {}
        readings = self.model.study.frame.readings
        for label, variable in self.variables.items():
            amount = variable.history or readings[variable].dtype.kind in "fM"
            columns.setdefault(variable.source, {})[variable.name] = (
                rows[label] if amount else rows[label].astype("category")
            )
        for variable in readings:
            if history := variable.history:  # held over all its lags
                lags = [f"{variable.name}_lag{k + 1}" for k in range(history.lag)]
                held = dict.fromkeys(history.by, 0) | dict.fromkeys(lags, rows[variable.label])
                columns["X"] = held | columns["X"]
        tables = {source: Table(pd.DataFrame(own), source) for source, own in columns.items()}
        frame = ModelFrame.read(self.specification.for_prediction().variables(tables), tables)
        if len(frame.complete().rows) < len(rows):
            raise SkepiError(
                "The values of a curve, its baseline and its profile cannot be missing."
            )
        study = self.specification.apply(frame)
        confounders = study.dense_confounders * (not self._zeros)
        return self.model.terms.design(study.exposures, confounders), study.exposures


def _by_variable(names: list[str], parameter: str, given: Any, default: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | pd.DataFrame) and not _is_by_name(given, names):
        return dict.fromkeys(names, given)
    check_names(parameter, given.keys(), names, "variables asked for")
    return dict.fromkeys(names, default) | dict(given)


def _is_by_name(given: Any, names: list[str]) -> bool:
    """A Series may be a row of a table, or the values of one variable."""
    return isinstance(given, pd.Series) and given.index.isin(names).any()


def _is_amount(values: pd.Series) -> bool:
    return values.dtype.kind in "fM" and values.nunique() > 2


@dataclass(frozen=True)
class _Support:
    """Where a point has neighbours among the exposures seen as near as 99% of those do."""

    centre: Floats
    whitening: Floats
    index: NearestNeighbors
    usual: float

    @classmethod
    def of(cls, seen: Floats) -> "_Support":
        seen = distinct_rows(seen)[0]
        seen = seen[:: -(-len(seen) // _MOST_ROWS)]
        centre, spread = seen.mean(axis=0), seen.std(axis=0) + 1e-300
        _, sizes, axes = np.linalg.svd((seen - centre) / spread, full_matrices=False)
        whitening = axes.T / sizes.clip(1e-6 * sizes[0]) / spread[:, None]
        index = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(seen) - 1))
        usual = np.quantile(index.fit((seen - centre) @ whitening).kneighbors()[0][:, -1], 0.99)
        return cls(centre, whitening, index, usual)

    def holds(self, points: Floats) -> Bools:
        distances = self.index.kneighbors((points - self.centre) @ self.whitening)[0][:, -1]
        return np.asarray(distances <= self.usual * (1 + 1e-9))
