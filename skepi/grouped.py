"""The base class of searches that can span several places or subgroups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi._parameters import check_count
from skepi.base import SearchModel
from skepi.data.cities import CityResults, city_positions, split_cities
from skepi.data.frame import ModelFrame
from skepi.data.inputs import Tables
from skepi.data.labels import WITHOUT_ADJUSTMENT
from skepi.data.percentiles import Percentiles, Reference
from skepi.data.study import Study
from skepi.data.table import Table, TableLike
from skepi.data.variables import OUTCOME
from skepi.exceptions import SkepiError, TooFewDaysError
from skepi.families import Family, Poisson
from skepi.families.poisson import refuse_negative_counts, refuse_yes_or_no
from skepi.formula.specification import Specification
from skepi.inference.checks import checked_outcome
from skepi.inference.curves import confounder_curves
from skepi.inference.diagnostics import describe_fit, residual_autocorrelation
from skepi.inference.finding import SearchFinding
from skepi.inference.groups import group_effects, groups_forest
from skepi.inference.model import AdjustedFit, ColumnsFit
from skepi.inference.plot import ForestDisplay
from skepi.inference.pooled_model import PooledFit
from skepi.inference.wald import heterogeneity

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Groups:
    """Each group's study and the specification that made it, and why others were left out."""

    specifications: dict[Any, Specification]
    studies: dict[Any, Study]
    left_out: dict[Any, str]
    dropped_rows: dict[str, int]

    @classmethod
    def of(cls, specification: Specification, frame: ModelFrame) -> Self:
        refuse_negative_counts(complete := frame.usable())
        work = partial(_checked_study, lambda _: specification)
        fitted = CityResults.of(work, split_cities(frame, specification.by), called="group")
        studies = {group: study for group, (_, study) in fitted.results.items()}
        if len(studies) < 2:
            raise TooFewDaysError(
                f"by= needs two groups or more, and {specification.by!r} has only {[*studies]} "
                "that can be fitted. Name another column, or leave by= out."
            )
        n_lost = len(complete.rows) - sum(len(study.y) for study in studies.values())
        dropped = complete.dropped | ({"in a group left out": n_lost} if n_lost else {})
        own = {group: fitted for group, (fitted, _) in fitted.results.items()}
        return cls(own, studies, fitted.left_out, dropped)

    @property
    def exposures(self) -> Floats:
        return np.vstack([study.exposures for study in self.studies.values()])


class GroupedModel(SearchModel):
    """With a ``PooledFit``, each group has its own knots, strata and confounder effects, and the
    exposures' effects are common. Otherwise it is a ``SearchModel`` as any other."""

    _called = "group"
    _specifications: dict[Any, Specification]

    def diagnostics(self) -> pd.Series | pd.DataFrame:
        """Rows used and dropped, events, strata, dispersion and autocorrelation; by group."""
        if not self._is_pooled:
            return super().diagnostics()
        table = self._each(describe_fit, axis=1)
        dropped = table.index.str.startswith("days dropped")
        table[dropped] = table[dropped].where(table[dropped].notna(), 0)
        return table

    def residual_autocorrelation(self, max_lag: int = 14) -> pd.DataFrame:
        """The residuals' autocorrelation and partial autocorrelation by lag, and by group if any.

        Days are paired by date, so gaps do no harm. ``bound`` is the 95% limit for white noise.
        Matching on weekday makes lags 7, 14 and 21 negative by construction.
        """
        if not self._is_pooled:
            return super().residual_autocorrelation(max_lag)
        return self._each(residual_autocorrelation, check_count("max_lag", max_lag))

    def confounder_curves(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The fitted effect along each confounder, as in the regressions.

        With groups, each has its own curves, from fitting the same terms to that group alone.
        """
        if not self._is_pooled:
            return super().confounder_curves(confidence_level)
        groups = self._model.studies
        curves = {g: confounder_curves(self._model.apart(g), confidence_level) for g in groups}
        return pd.concat(curves, names=[self._called]).droplevel(1)

    @property
    def _is_pooled(self) -> bool:
        return isinstance(self._model, PooledFit)

    def _each(self, describe: Any, *args: Any, axis: int = 0) -> pd.DataFrame:
        tables = {group: describe(part, *args) for group, part in self._model.parts.items()}
        return pd.concat(tables, names=[self._called], axis=axis)

    def _expected(self, frame: ModelFrame) -> Floats:
        if not self._is_pooled:
            return super()._expected(frame)
        known = {str(group): group for group in self._model.studies}
        expected = np.empty(len(frame.rows))
        for group, rows in city_positions(frame, self._specification.by).items():
            if str(group) not in known:
                raise SkepiError(
                    f"Unseen {self._called}: {group!r}. Expected counts need its adjustment, which "
                    f"was not fitted. {WITHOUT_ADJUSTMENT}"
                )
            study = self._specification_in(group).apply(frame.take(rows))
            expected[rows] = self._expected_in(known[str(group)], study)
        return expected

    def _expected_in(self, group: Any, study: Study) -> Floats:
        return self._model.expected_in(group, study, self._finding.columns(study.exposures))

    def _held_out(self, frame: ModelFrame) -> Iterator[tuple[Study, Family]]:
        """A group without events adds nothing to a score, but some group must have them."""
        if not self._is_pooled:
            yield from super()._held_out(frame)
            return
        frame = frame.usable()
        refuse_negative_counts(frame)
        if not frame.readings[OUTCOME].any():
            raise SkepiError(
                f"The counts in y are all zero on the {len(frame.rows)} usable row(s)."
            )
        for group, own in split_cities(frame, self._specification.by).items():
            study = self._specification_in(group).study(own)
            yield study, Poisson.of_study(study)

    def _refit(self, frame: ModelFrame) -> ColumnsFit:
        if not self._is_pooled:
            return super()._refit(frame)
        refuse_negative_counts(frame.usable())
        work = partial(_checked_study, self._specification_in)
        frames = split_cities(frame, self._specification.by)
        fitted = CityResults.of(work, frames, called=self._called).results
        studies = {group: study for group, (_, study) in fitted.items()}
        columns = np.vstack([self._finding.columns(study.exposures) for study in studies.values()])
        return self._model.of(studies, columns, self._model.fixed_dispersion)

    def _specification_in(self, group: Any) -> Specification:
        """A new group takes after the first, such as in its knots per year."""
        designs = {str(g): own.design for g, own in self._specifications.items()}
        return replace(
            self._specification, design=designs.get(str(group), next(iter(designs.values())))
        )


class GroupedSearch(GroupedModel):
    """With ``by``, one search over all groups, each on the scale of its own percentiles."""

    by: str | int | None
    _percentiles: Percentiles | None = None

    def group_ratios(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """With ``by``: the rows of ``summary`` in each group alone.

        Each interval allows for the search, but they do not hold for all groups at once.
        """
        finding, model = self._pooled_finding(), self._model
        search = finding.correction
        tables = {g: finding.table(model.apart(g), confidence_level, search) for g in model.studies}
        return pd.concat(tables, names=["group"]).swaplevel().loc[[*finding.index]]

    def heterogeneity(self) -> pd.DataFrame:
        """With ``by``: Cochran's ``q`` and ``i_squared`` for each ratio across the groups."""
        finding = self._pooled_finding()
        table = heterogeneity(group_effects(self._model, len(finding.names)))
        return table.rename(columns={"cities": "groups"}).set_axis(finding.index)

    def plot_groups(
        self, *, confidence_level: float = 0.95, ax: "Axes | None" = None
    ) -> ForestDisplay:
        """With ``by``: draw each ratio in each group and in all together."""
        pooled = self._pooled_finding().summary(confidence_level)
        return groups_forest(self.group_ratios(confidence_level), pooled, confidence_level, ax)

    def _pooled_finding(self) -> SearchFinding:
        if not self._is_pooled:
            raise SkepiError("This model has no groups. Name their column with by=, and fit again.")
        return self._finding

    def _reference(self, tables: Tables, specification: Specification) -> Reference:
        """The values that a group's percentiles are of."""
        numbers = cache(tables["X"].numbers)
        return lambda name, rows: numbers(name)[rows]

    def _tables(self, X: TableLike, **given: object) -> Tables:
        tables = super()._tables(X, **given)
        if self._percentiles is None:
            return tables
        reference = self._reference(tables, self._specification)
        return tables | {"X": self._percentiles.added_to(tables["X"], reference)}

    def _store_groups(
        self,
        table: Table,
        specification: Specification,
        groups: Groups,
        percentiles: Percentiles | None,
        finding: SearchFinding,
    ) -> Self:
        """``table`` is the user's own, and ``exposures_`` are its columns."""
        made = percentiles.columns if percentiles else {}
        sources = (made[name].column if name in made else name for name in specification.exposures)
        own = {
            "_finding": finding,
            "_fitted_family": Poisson,
            "_specifications": groups.specifications,
            "_percentiles": percentiles,
            "adjust_": None,
            "exposures_": [*dict.fromkeys(sources)],
            "groups_": [*groups.studies],
            "dropped_groups_": groups.left_out,
            "dropped_rows_": groups.dropped_rows,
            "percentiles_": percentiles and percentiles.table(),
        }
        first = next(iter(groups.studies))
        specification = replace(specification, design=groups.specifications[first].design)
        return self._store(
            table, specification, groups.studies[first], **own, **finding.attributes()
        )

    def _store(
        self, table: Table, specification: Specification, study: Study, **fitted: object
    ) -> Self:
        """A fit without groups must not keep those of an earlier one."""
        none = dict.fromkeys(["_percentiles", "groups_", "dropped_groups_", "percentiles_"])
        return super()._store(table, specification, study, **none | fitted)


def _checked_study(
    specification_in: Callable[[Any], Specification], group: Any, frame: ModelFrame
) -> tuple[Specification, Study]:
    """Refused if its days cannot support its adjustment."""
    specification, study = specification_in(group).fit(frame)
    refuse_yes_or_no(study)
    counts = checked_outcome(study, Poisson)
    if counts.df <= len(study.confounder_names):  # only a fit can tell if some are redundant
        AdjustedFit.of(study, counts, study.exposures[:, :0], None)
    return specification, study
