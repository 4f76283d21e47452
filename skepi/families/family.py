"""What the solver and the searches ask of an outcome's distribution."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.data.study import Study
from skepi.families.strata import Strata


class FittedValues(NamedTuple):
    """A family at one linear predictor, with each stratum's level at its best.

    ``scores`` are the log-likelihood's derivatives by each row's predictor, ``y - means``, and
    ``weights`` are their variances. Both are multiplied by any sampling weights.
    """

    means: Floats
    scores: Floats
    weights: Floats
    log_likelihood: float


@dataclass(frozen=True)
class Family(ABC):
    """An outcome with its strata, offset and sampling weights, under a canonical link.

    Unlike a family in R or statsmodels, an instance holds the data. It also profiles or conditions
    out the intercept of each stratum, so a design needs no constant column.
    """

    y: Floats
    strata: Strata
    offset: Floats
    sample_weight: Floats

    measure: ClassVar[str]  # the name of its effect, in tables
    rows: ClassVar[str] = "rows"  # what messages call them
    size: ClassVar[str] = "n"  # and what tables call their number
    events: ClassVar[str | None] = None  # what the sum of y counts
    dispersion: ClassVar[float | None] = None  # if it is not estimated
    # A bound on the change in a log weight, for a unit change in the predictor. It is infinite if
    # the weights give the information only roughly; the solver then asks for ``exact_information``.
    log_weight_slope: ClassVar[float] = 1.0

    @classmethod
    def of(
        cls,
        y: Floats,
        strata: Ints | None = None,
        offset: Floats | None = None,
        sample_weight: Floats | None = None,
    ) -> "Family":
        """``strata`` holds codes from 0. The weights are scaled to a mean of 1."""
        zeros = np.zeros(len(y))
        return cls(
            np.asarray(y, dtype=float),
            Strata.of(zeros.astype(np.intp) if strata is None else strata),
            zeros if offset is None else offset,
            zeros + 1 if sample_weight is None else sample_weight / sample_weight.mean(),
        )

    @classmethod
    def of_study(cls, study: Study) -> "Family":
        strata = None if study.strata is None else study.strata.codes
        return cls.of(study.y, strata, study.offset, study.weights)

    @abstractmethod
    def at(self, predictor: Floats | float) -> FittedValues:
        """The fitted values for a predictor, to which the offset and the strata are added."""

    @abstractmethod
    def deviance(self, fitted: FittedValues) -> float: ...

    @abstractmethod
    def predict(self, trained: Floats, predictor: Floats, strata: Ints) -> Floats:
        """The means of new rows, from their linear ``predictor`` and the codes of their strata.

        ``trained`` is the linear predictor of the training rows, from which the strata's intercepts
        are recovered. Both predictors include the offset.
        """

    @abstractmethod
    def check(self, study: Study) -> None:
        """Refuse an outcome that this family cannot describe."""

    @property
    def informative(self) -> Bools:
        """The strata in which the outcome could have fallen otherwise."""
        return self.strata.sizes > 0

    @property
    def on_boundary(self) -> Bools:
        """The rows that only an infinite estimate fits exactly."""
        return np.zeros(len(self.y), dtype=bool)

    @property
    def predictor_scale(self) -> float:
        """The size of a large change in the linear predictor, which scales the tolerances."""
        return 1.0

    def exact_information(self, columns: Floats, predictor: Floats) -> Floats | None:
        """The columns' information, if the rows' weights give it only approximately."""
        return None

    @cached_property
    def null(self) -> FittedValues:
        """The fit of the strata and the offset alone."""
        return self.at(0.0)

    @cached_property
    def df(self) -> int:
        """Rows less strata, among the informative strata."""
        return int((self.strata.sizes - 1) @ self.informative)

    def take(self, rows: Ints) -> Self:
        strata = Strata.of(self.strata.codes[rows])
        return type(self)(self.y[rows], strata, self.offset[rows], self.sample_weight[rows])

    def shifted(self, effects: Floats) -> Self:
        """With known effects added to the offset."""
        return replace(self, offset=self.offset + effects)
