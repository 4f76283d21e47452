"""Regressions of counts, of yes/no outcomes and of measurements, adjusted for confounders."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skepi._parameters import check_names
from skepi.formula import Adjustment
from skepi.glm.slopes import AdjustedGLM
from skepi.inference.diagnostics import attributable
from skepi.inference.steps import by_exposure


class AdjustedPoissonRegressor(AdjustedGLM):
    """Quasi-Poisson regression of daily counts on exposures, adjusted for confounders.

    With strata it is the conditional Poisson model, which equals a case-crossover analysis.
    ``predict_rate_ratio`` is relative to a day with every exposure at zero, and every curve at its
    point of least risk.

    Parameters
    ----------
    exposures : str, int, list or column selector, optional
        The exposure columns of X. By default all of them; with ``adjust`` they must be named.
        One may be a term, such as ``"ns(temp, 4)"`` or ``"distributed_lag(temp, 21)"``.
    adjust : Adjustment, optional
        Confounders, strata and an offset from the columns of X. Or pass them to ``fit``.
    date : str, optional
        The date column, for serial correlation. By default that of ``adjust``, or any that makes
        the rows a series.
    dispersion : "pearson" or float
        Estimated by default; 1 gives plain Poisson.
    dependence : {"auto", "serial", "independent"}
        Whether nearby days are correlated. "auto" is serial for counts, whose rows must be in time
        order if they have no dates. For other outcomes it is serial only if a date is named.
    cluster : str, optional
        A column of X, such as the area. Rows of one cluster may be correlated in any way.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefficients,)
        Log rate ratios per unit. NaN where the data cannot tell, and infinite under separation.
        A term has one for each column of its basis; read those with ``exposure_response``.
    covariance_ : ndarray of shape (n_coefficients, n_coefficients)
        That of ``coef_``, allowing for the dependence between rows.
    exposures_ : list of str
        The columns and terms, as they were given.
    dispersion_, deviance_ : float
    dropped_rows_ : dict
        The rows left out, by cause.
    adjust_ : Adjustment or None
        With the knots and levels of the rows used.

    References
    ----------
    Armstrong, Gasparrini and Tobias (2014). BMC Medical Research Methodology 14:122.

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
        dependence: str = "auto",
        cluster: str | None = None,
    ) -> None:
        super().__init__(
            exposures, adjust=adjust, date=date, dependence=dependence, cluster=cluster
        )
        self.dispersion = dispersion

    def attributable(self, confidence_level: float = 0.95, *, baseline: Any = None) -> pd.DataFrame:
        """The events, and their fraction, due to each exposure and to ``"all"`` together.

        They are those that would not have happened had the exposure been at ``baseline`` on every
        day used: a number, or a dict by exposure with 0 for the rest. Days below it count too.

        If an exposure is a curve or has lags, rows are indexed by exposure and ``part``, and there
        is no "all". A curve's baseline is by default its point of least risk: "cold" is the part
        below that, "heat" the part above, and "total" both.
        """
        check_is_fitted(self)
        if self._finding.study.curves:
            names = [curve.name for curve in self._finding.curves]
            given = baseline if isinstance(baseline, Mapping) else dict.fromkeys(names, baseline)
            check_names("baseline", given, names, "exposures")
            tables = {}
            for name, response in zip(names, self._finding.responses, strict=True):
                table = response.attributable(given.get(name), confidence_level)
                tables[name] = table.loc[["total"]] if response.curve.is_line else table
            return pd.concat(tables, names=["exposure"])
        levels = by_exposure(0 if baseline is None else baseline, "baseline", self.exposures_, 0)
        table = attributable(self._model, self._model.columns - levels, confidence_level)
        states = [f"{name} = {x:g}" for name, x in zip(self.exposures_, levels, strict=True)]
        table["relative_to"] = [*states, ", ".join(states)]
        return table.set_axis(pd.Index([*self.exposures_, "all"], name="exposure"))


class AdjustedLogisticRegressor(AdjustedGLM):
    """Logistic regression of a yes/no outcome on exposures, adjusted for confounders.

    y is 1 or True for a case. With strata it is the conditional logit for matched sets, whose
    likelihood is exact for any number of cases in a set. ``predict`` gives the chance of a yes.

    Parameters
    ----------
    exposures, adjust, date, dependence, cluster
        As in ``AdjustedPoissonRegressor``. Without a date, people are independent.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefficients,)
        Log odds ratios per unit. NaN where the data cannot tell, and infinite under separation.
    covariance_, exposures_, dispersion_, deviance_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    Examples
    --------
    >>> people = pd.DataFrame({"smoker": [1, 1, 0, 0], "case": [1, 0, 1, 0]})
    >>> people = people.loc[people.index.repeat([30, 20, 15, 30])]
    >>> model = AdjustedLogisticRegressor("smoker").fit(people, people.case)
    >>> model.summary()[["odds_ratio", "lower", "upper"]].round(2).to_numpy()
    array([[3.  , 1.3 , 6.94]])
    """

    family = "binomial"


class AdjustedLinearRegressor(AdjustedGLM):
    """Least squares regression of a measurement on exposures, adjusted for confounders.

    Strata are absorbed as fixed effects. Intervals use Student's t.

    Parameters
    ----------
    exposures, adjust, date, dependence, cluster
        As in ``AdjustedPoissonRegressor``. Without a date, people are independent, with one
        variance. For errors that allow unequal variances, name a column of ids as ``cluster``.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefficients,)
        Differences in the mean per unit. NaN where the data cannot tell.
    dispersion_, deviance_ : float
        The residual variance, and the residual sum of squares.
    covariance_, exposures_, dropped_rows_, adjust_
        As in ``AdjustedPoissonRegressor``.

    Examples
    --------
    >>> people = pd.DataFrame({"pm25": [5, 10, 15, 20], "pressure": [118, 121, 121, 124]})
    >>> model = AdjustedLinearRegressor("pm25").fit(people, people.pressure)
    >>> round(model.summary(per=10)["difference"].item(), 1)
    3.6
    """

    family = "normal"
