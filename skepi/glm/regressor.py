"""Log-linear effects of exposures on counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats
from skepi.data.table import Table
from skepi.exceptions import SkepiError, listed
from skepi.formula import Adjustment
from skepi.glm.base import CountModel
from skepi.inference.diagnostics import attributable
from skepi.inference.plot import ForestDisplay
from skepi.inference.steps import by_exposure, interquartile_ranges, steps_of


class AdjustedPoissonRegressor(CountModel):
    """Quasi-Poisson regression of daily counts on exposures, adjusted for confounders.

    With strata it is the conditional Poisson model, which equals a case-crossover analysis.
    ``predict_rate_ratio`` is relative to a day with every exposure at zero.

    Parameters
    ----------
    exposures : str, int, list or column selector, optional
        The exposure columns of X. By default all of them; with ``adjust`` they must be named.
    adjust : Adjustment, optional
        Confounders, strata and an offset from the columns of X. Or pass them to ``fit``.
    date : str, optional
        The date column, for serial correlation. By default that of ``adjust``; without one, the
        rows must be in time order.
    dispersion : "pearson" or float
        Estimated by default; 1 gives plain Poisson.

    Attributes
    ----------
    coef_ : ndarray of shape (n_exposures,)
        Log rate ratios per unit. NaN where the data cannot tell, and infinite under separation.
    exposures_ : list of str
    dispersion_, deviance_ : float
    dropped_rows_ : dict
        The rows left out, by cause.
    adjust_ : Adjustment or None
        With the knots and levels of the rows used.

    Examples
    --------
    >>> from skepi import Adjustment
    >>> from skepi.simulate import make_day_types
    >>> days = make_day_types(random_state=0).frame
    >>> adjust = Adjustment.case_crossover(temperature="temperature")
    >>> model = AdjustedPoissonRegressor("no2", adjust=adjust).fit(days, days.deaths)
    >>> bool(model.summary(per=10).loc["no2", "lower"] > 1)
    True
    """

    def __init__(
        self,
        exposures: Any = None,
        *,
        adjust: Adjustment | None = None,
        date: str | None = None,
        dispersion: str | float = "pearson",
    ) -> None:
        self.exposures = exposures
        self.adjust = adjust
        self.date = date
        self.dispersion = dispersion

    def summary(self, confidence_level: float = 0.95, *, per: Any = 1) -> pd.DataFrame:
        """Each exposure's rate ratio, with the other exposures held fixed.

        ``lower``, ``upper`` and ``p_value`` allow for serial correlation, one exposure at a time.
        The ``naive_`` columns are the conventional figures.

        Parameters
        ----------
        confidence_level : float
        per : float, dict or "iqr"
            The rise that a ratio is for, in the exposure's units. A dict gives it by exposure,
            with 1 for the rest; "iqr" is the interquartile range on the days used.
        """
        check_is_fitted(self)
        steps = steps_of(per, self.exposures_, interquartile_ranges(self._model.columns))
        table = self._model.effects(np.diag(steps)).table(confidence_level)
        table.insert(0, "per", steps)
        table.insert(1, "days", len(self._model.columns))
        table["relative_to"] = [
            f"{abs(x):g} unit{'s' * (abs(x) != 1)} {'less' if x > 0 else 'more'}"
            for x in steps.tolist()
        ]
        return table.set_axis(pd.Index(self.exposures_, name="exposure"))

    def contrast(self, a: Any, b: Any, confidence_level: float = 0.95) -> pd.DataFrame:
        """The rate ratio of the exposures ``a`` relative to ``b``.

        Each is a dict or a Series for one day, or a table of several; one day is compared with
        all on the other side. An exposure that neither names is held fixed. Values without names
        are in the order of ``exposures_``.
        """
        check_is_fitted(self)
        (named_a, days_a), (named_b, days_b) = self._scenarios(a, "a"), self._scenarios(b, "b")
        if named_a != named_b:
            lone = listed(sorted(named_a ^ named_b))
            raise SkepiError(f"Give {lone} in both a and b, or in neither to hold it fixed.")
        if len(days_a) != len(days_b) and 1 not in (len(days_a), len(days_b)):
            raise SkepiError(f"a has {len(days_a)} rows but b has {len(days_b)}.")
        table = self._model.effects(days_a - days_b).table(confidence_level)
        labelled = [s for s in (a, b) if isinstance(s, pd.DataFrame) and len(s) == len(table)]
        return table.set_axis(labelled[0].index) if labelled else table

    def attributable(self, confidence_level: float = 0.95, *, baseline: Any = 0) -> pd.DataFrame:
        """The events, and their fraction, due to each exposure and to ``"all"`` together.

        They are those that would not have happened had the exposure been at ``baseline`` on every
        day used: a number, or a dict by exposure with 0 for the rest. Days below it count too.
        """
        check_is_fitted(self)
        levels = by_exposure(baseline, "baseline", self.exposures_, 0)
        table = attributable(self._model, self._model.columns - levels, confidence_level)
        states = [f"{name} = {x:g}" for name, x in zip(self.exposures_, levels, strict=True)]
        table["relative_to"] = [*states, ", ".join(states)]
        return table.set_axis(pd.Index([*self.exposures_, "all"], name="exposure"))

    def plot_forest(
        self, *, confidence_level: float = 0.95, naive: bool = False, per: Any = 1, ax: Any = None
    ) -> ForestDisplay:
        """Draw the ratios of ``summary``; with ``naive``, the conventional intervals too."""
        return ForestDisplay.from_estimator(
            self, confidence_level=confidence_level, naive=naive, per=per, ax=ax
        )

    def _columns(self, exposures: Floats) -> Floats:
        return exposures

    def _effect_names(self) -> list[str]:
        return self._specification.exposures

    def _scenarios(self, days: Any, role: str) -> tuple[set[str], Floats]:
        """The exposures that are named, and all exposures, with the others at zero."""
        if isinstance(days, Mapping | pd.Series):
            self._specification.check_exposures(days.keys(), role)
            lengths = {len(values) for _, values in days.items() if np.ndim(values)}
            if len(lengths) > 1:
                raise SkepiError(f"The lists in {role} must all have the same length.")
            days = pd.DataFrame(dict(days), index=None if lengths else [0])
        table = Table(np.reshape(days, (1, -1)) if np.ndim(days) < 2 else days, role)
        if not table.named and len(table.names) == len(self.exposures_):
            table.names = self.exposures_
        named = set(self.exposures_) & set(table.names)
        if not named:
            raise SkepiError(
                f"{role} must give values for the exposures {listed(self.exposures_)}."
            )
        zeros = np.zeros(table.n_rows)
        values = np.array([table.numbers(n) if n in named else zeros for n in self.exposures_]).T
        if np.isnan(values).any():
            raise SkepiError(f"{role} has missing values, so its rate ratio is undefined.")
        return named, values
