"""The second stage, for one exposure: its curves in all places, and their meta-analysis."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from skepi._parameters import check_names, error_rate
from skepi.formula.curve import Curve
from skepi.inference.intervals import interval_table
from skepi.inference.meta import MetaAnalysis, PlaceEstimates
from skepi.inference.response import Response, burden_table
from skepi.inference.summary import row_names, summary_contrasts, summary_rows

ALL = "all"


@dataclass(frozen=True)
class Pool:
    """``design`` has a 1 for each place, and then its centred moderators."""

    curves: dict[Hashable, Curve]
    estimates: dict[Hashable, PlaceEstimates]
    design: pd.DataFrame

    @cached_property
    def meta(self) -> MetaAnalysis:
        """Of the coefficients of each place's curve, summed over lags."""
        summed = [
            self.estimates[place].of_contrasts(curve.contrasts(np.eye(curve.n_basis)))
            for place, curve in self.curves.items()
        ]
        return MetaAnalysis(summed, self.design.to_numpy())

    @cached_property
    def average(self) -> Curve:
        """The curve of a place whose every quantile is the mean of the places'."""
        shares, curves = np.linspace(0, 1, 1001), [*self.curves.values()]
        return curves[0].placed_on(np.mean([np.quantile(c.values, shares) for c in curves], axis=0))

    def response(self, group: Hashable = None) -> Response:
        """The pooled curve, or one place's, shrunken towards it."""
        if group is None:
            return self._pooled
        return self._shrunken[self._position(group)]

    def summary(self, step: float, confidence_level: float) -> pd.DataFrame:
        """The prediction interval is that of Higgins, Thompson and Spiegelhalter (2009), with
        Psi taken a standard error higher."""
        response, pooled = self._pooled, self.meta.pooled()
        contrasts = summary_contrasts(response, step)
        t = stdtrit(self.meta.df - 1, 1 - error_rate(confidence_level) / 2)
        effects = pooled.effects(contrasts)
        reach = np.outer([-1, 1], t * np.sqrt(pooled.prediction_variances(contrasts)))
        margins = effects.limits(confidence_level) - effects.estimate
        limits = effects.estimate + np.sign(margins) * np.maximum(np.abs(reach), np.abs(margins))
        new_place = interval_table(effects.measure, effects.estimate, limits, prefix="prediction_")
        return summary_rows(response, step, confidence_level).assign(**new_place)

    def group_ratios(self, step: float, confidence_level: float) -> pd.DataFrame:
        """A place's own curve takes the reference of its shrunken one."""
        tables = {}
        for place, shrunken, own in zip(self.curves, self._shrunken, self.meta.places, strict=True):
            alone = replace(shrunken, estimates=own)
            table = summary_rows(alone, step, confidence_level, shrunken.reference(None))
            drawn_in = summary_rows(shrunken, step, confidence_level)
            names = {own.measure: "shrunken", "lower": "shrunken_lower", "upper": "shrunken_upper"}
            tables[place] = table.join(drawn_in[[*names]].rename(columns=names))
        table = pd.concat(tables, names=["group"]).swaplevel()
        return table.loc[row_names(self.average)]

    def heterogeneity(self) -> pd.DataFrame:
        meta, moderators = self.meta, self.design.columns.get_level_values(0)
        shape = "unstructured" if meta.is_unstructured else "proportional to the groups' own"
        rows = {"between groups": {**meta.heterogeneity(), "covariance": shape}}
        if self.average.is_slope:
            rows["between groups"]["tau"] = np.sqrt(meta.between.item())
        for name in moderators[1:].unique():
            rows[name] = {**meta.moderator_test(np.flatnonzero(moderators == name).tolist())}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("test")

    def moderator_effects(self, step: float, confidence_level: float) -> pd.DataFrame:
        contrasts, rows = summary_contrasts(self._pooled, step), row_names(self.average)
        tables = {}
        for term, (label, reference) in enumerate(self.design.columns.droplevel(0)[1:], start=1):
            table = self.meta.pooled(term).effects(contrasts).table(confidence_level)
            tables[label] = table.assign(relative_to=reference).set_axis(rows)
        return pd.concat(tables, names=["moderator"]).swaplevel()

    def minimum_risk(self, confidence_level: float) -> pd.DataFrame:
        responses = zip([*self.curves, ALL], [*self._shrunken, self._pooled], strict=True)
        places, rows = zip(
            *((p, r.minimum_risk(confidence_level)) for p, r in responses), strict=True
        )
        return pd.DataFrame(rows, pd.Index(places, dtype=object, name="group"))

    def attributable(self, reference: float | None, confidence_level: float) -> pd.DataFrame:
        """Each place's burden follows from its shrunken curve, and they are added up."""
        burdens = [own.burden(own.reference(reference)) for own in self._shrunken]
        counts, slopes, totals = map(np.array, zip(*burdens, strict=True))
        effects = self.meta.of_shrunken(slopes).effects(np.eye(slopes.shape[1]))
        cost = self._pooled.cost_to_burden(reference, confidence_level)  # all move with the mean
        together = burden_table(counts.sum(axis=0), totals.sum(), effects, confidence_level, cost)
        tables = [own.attributable(reference, confidence_level) for own in self._shrunken]
        stated = set(pd.concat(tables).relative_to)
        tables += [
            together.assign(relative_to=stated.pop() if len(stated) == 1 else "each group's own")
        ]
        return pd.concat(tables, keys=[*self.curves, ALL], names=["group"])

    def lag_response(
        self,
        at: ArrayLike | None,
        reference: float | None,
        group: Hashable,
        confidence_level: float,
    ) -> pd.DataFrame:
        """For each value, the places' curves over lags at that point of the basis are pooled."""
        summed, lags = self.response(group), self.average.lags
        curve = self.average if group is None else [*self.curves.values()][self._position(group)]
        values, base = replace(summed, curve=curve).lagged_values(at), summed.reference(reference)
        tables = []
        for step in summed.steps(values, base):
            places = [
                self.estimates[place].of_contrasts(own.contrasts(step[None], np.eye(lags.shape[1])))
                for place, own in self.curves.items()
            ]
            if step.any():
                meta = MetaAnalysis(places, self.design.to_numpy())
                pooled = meta.pooled() if group is None else meta.shrunken(self._position(group))
                effects = pooled.effects(lags)
            else:  # the reference itself
                effects = places[0].effects(lags)
            tables.append(effects.table(confidence_level))
        table = pd.concat(tables, keys=values, names=[curve.name, "lag"])
        return summed.stated(table, reference)

    def _position(self, group: Hashable) -> int:
        check_names("group", [str(group)], names := [*map(str, self.curves)], "groups")
        return names.index(str(group))

    @cached_property
    def _pooled(self) -> Response:
        return Response(self.average.summed(), self.meta.pooled())

    @cached_property
    def _shrunken(self) -> list[Response]:
        curves = enumerate(self.curves.values())
        return [Response(curve.summed(), self.meta.shrunken(i)) for i, curve in curves]
