"""The three stages for one metric and threshold: base model, rule, refit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.families import Normal
from skepi.logic.expression import Expression
from skepi.logic.rule import Indicator, Rule
from skepi.logic.search import exact
from skepi.logic.search.path import Path, cells_of, find_path
from skepi.preprocessing.spline import Knots
from skepi.solver.fit import GLMFit, extend_fit, fit_glm


@dataclass(frozen=True)
class Weather:
    """Complete rows of named columns."""

    values: Floats
    names: list[str]

    def mean(self, columns: tuple[str, ...]) -> Floats:
        return np.asarray(self.values[:, [*map(self.names.index, columns)]].mean(axis=1))

    def above(self, indicators: tuple[Indicator, ...]) -> Bools:
        return np.column_stack([i.holds(self.mean((i.column,))) for i in indicators])

    def flags(self, rule: Rule) -> Floats:
        return rule.holds(self.values, self.names).astype(float)[:, None]


@dataclass(frozen=True)
class Curve:
    """A natural spline of the mean of some columns, which is flat above ``cap``."""

    columns: tuple[str, ...]
    cap: float = np.inf
    knots: Knots | None = None

    def values(self, weather: Weather) -> Floats:
        return np.minimum(weather.mean(self.columns), self.cap)

    def placed(self, weather: Weather) -> "Curve":
        """With two equally spaced inner knots; with none at all, if nothing varies."""
        values = self.values(weather)
        low, *inner, high = np.linspace(values.min(), values.max(), 4)
        return replace(self, knots=Knots(np.array(inner), (low, high)) if low < inner[0] else None)

    def basis(self, weather: Weather) -> Floats:
        values = self.values(weather)
        return self.knots.basis(values) if self.knots else np.empty((len(values), 0))


@dataclass(frozen=True)
class Candidate:
    """Some indicators to make a rule of, and the curves that its base model adjusts for.

    ``fixed`` is the rule, if it is not to be searched for. ``shared`` are the curves of a base
    model on which all candidates are compared, if there is one.
    """

    metric: str
    threshold: float
    quantile: float
    indicators: tuple[Indicator, ...]
    temperature: tuple[Curve, ...]
    covariates: tuple[Curve, ...]
    fixed: Expression | None = None
    shared: tuple[Curve, ...] | None = None

    @property
    def curves(self) -> tuple[Curve, ...]:
        return self.temperature + self.covariates

    @property
    def base_curves(self) -> tuple[Curve, ...]:
        """Those beside which its rule is found and judged."""
        return self.curves if self.shared is None else self.shared

    def placed(self, weather: Weather) -> "Candidate":
        return replace(
            self,
            temperature=tuple(curve.placed(weather) for curve in self.temperature),
            covariates=tuple(curve.placed(weather) for curve in self.covariates),
        )

    def design(self, weather: Weather) -> Floats:
        return design_of(self.curves, weather)

    def describe(self) -> str:
        return self.metric if np.isnan(self.threshold) else f"{self.metric} > {self.threshold:.4g}"


def design_of(curves: Iterable[Curve], weather: Weather) -> Floats:
    return np.hstack([weather.values[:, :0], *(curve.basis(weather) for curve in curves)])


@dataclass(frozen=True)
class Settings:
    """``folds`` choose the size of a rule. Without them it is at most ``max_leaves``.

    If ``sparing``, it is the smallest that the folds cannot tell from the best.
    """

    criterion: str
    max_leaves: int
    min_days: int
    folds: Ints | None
    seed: int
    harmful: bool
    sparing: bool

    def to_explain(self, base: GLMFit) -> GLMFit:
        """The base model, or else its Pearson residuals as measurements."""
        if self.criterion == "score":
            return base
        return fit_glm(Normal.of(base.residuals), np.empty((len(base.residuals), 0)))


@dataclass(frozen=True)
class CandidateFit:
    """A candidate's rule, if it has one, and the fit with it.

    ``scores`` are the base model's efficient scores for what any of its rules is made of: the
    fixed rule, or each pattern of up to four indicators, or else each indicator.
    """

    candidate: Candidate
    scores: Floats
    path: Path | None
    rule: Rule | None = None
    days: int = 0
    log_ratio: float = np.nan
    deviance: float = np.nan
    n_parameters: int = 0
    dispersion: float = np.nan

    @classmethod
    def of(
        cls, base: GLMFit, weather: Weather, candidate: Candidate, settings: Settings
    ) -> "CandidateFit":
        above = weather.above(candidate.indicators)
        path, expression = None, candidate.fixed
        scores = base.efficient_scores(_parts(above, expression))
        if expression is None:
            limits = settings.max_leaves, settings.min_days, settings.folds, settings.seed
            known = scores if settings.criterion == "score" else None
            path = find_path(
                settings.to_explain(base), above, *limits, known, harmful=settings.harmful
            )
            path = replace(
                path, simplest_within_error=settings.sparing, simplest_if_none=settings.sparing
            )
            expression = path.chosen
        nothing = cls(candidate, scores, path)
        if expression is None:
            return nothing
        rule = Rule.of(expression, candidate.indicators)
        flags = weather.flags(rule)
        fit = extend_fit(base, flags)
        log_ratio = float(fit.estimates(np.eye(1))[0])
        if np.isnan(log_ratio):
            return nothing
        # Each leaf that was searched for counts, or a large rule fitted to noise would often win.
        size = base.rank + (rule.n_leaves if path else 1)
        figures = int(flags.sum()), log_ratio, fit.deviance, size, fit.dispersion
        return cls(candidate, scores, path, rule, *figures)


def _parts(above: Bools, fixed: Expression | None) -> Floats:
    if fixed is not None:
        return fixed.evaluate(above)[:, None].astype(float)
    return above.astype(float) if above.shape[1] > exact.MOST_INDICATORS else cells_of(above)
