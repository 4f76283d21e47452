"""What a fit leaves behind. An estimator keeps one, and all its tables and plots come from it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from skepi._arrays import Floats
from skepi.formula.curve import Curve
from skepi.inference.model import ColumnsFit
from skepi.inference.selection import SearchCorrection


@dataclass(frozen=True)
class Finding(ABC):
    """A way to turn exposures into columns of effects, and the ``model`` with those columns."""

    model: ColumnsFit

    @abstractmethod
    def columns(self, exposures: Floats) -> Floats:
        """The columns of effects for complete rows."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """What messages call the effects that are reported."""

    @property
    def baseline(self) -> Floats:
        """The columns of the row that rate ratios are relative to."""
        return np.zeros((1, self.model.columns.shape[1]))

    @cached_property
    def curves(self) -> list[Curve]:
        """Each effect that is reported, as a line in its column."""
        model, names = self.model, self.names
        y = model.family.y * model.family.sample_weight
        return [
            Curve.line(n, model.columns[:, j].copy(), y, j, len(names)) for j, n in enumerate(names)
        ]

    def attributes(self) -> dict[str, object]:
        """The estimator's fitted attributes."""
        return {
            "coef_": self.model.reported_coef(self.names),
            "dispersion_": self.model.dispersion,
            "deviance_": self.model.fit.deviance,
        }

    def effect_of(self, exposures: Floats) -> Floats:
        """What ``score`` carries to other rows, on the scale of the linear predictor."""
        return self.columns(exposures) @ self.model.finite_coef


@dataclass(frozen=True)
class SearchFinding(Finding):
    """Groups of rows that were chosen because they stood out."""

    @property
    def index(self) -> pd.Index:
        """That of its tables."""
        return pd.Index(self.names, name="rule")

    @property
    @abstractmethod
    def correction(self) -> SearchCorrection | None:
        """What to allow for the search. It is worked out on first use, so tuning never pays."""

    @abstractmethod
    def table(
        self, model: ColumnsFit, confidence_level: float, search: SearchCorrection | None
    ) -> pd.DataFrame:
        """The groups' effects in their own model, or in one of other data."""

    def summary(self, confidence_level: float) -> pd.DataFrame:
        return self.table(self.model, confidence_level, self.correction)
