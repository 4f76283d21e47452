"""What all of skepi's estimators share: safe pickles, and searches that stop rather than mislead.

A search turns a failure into a warning and a NaN, and if all scores are NaN it names the first
candidate as best. A filter that raises those warnings is the only public way to stop it.
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from sklearn.base import BaseEstimator

from skepi._version import __version__
from skepi.exceptions import SkepiError, TooFewDaysError

_P = ParamSpec("_P")
_R = TypeVar("_R")

_FAILED_ON_OUR_ERROR = r"(?s)Scoring failed.*skepi\.exceptions\.\w+Error"
_FAILED_ON_NAN = r"(?s)Scoring failed.*ValueError: Input \w* ?contains NaN"
_ALL_NAN = r"One or more of the test scores are non-finite: \[(\s*nan)+\]"


class VersionedPickle:
    """Its pickle fails in any other version of skepi, rather than load as a wrong model."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_skepi_version": __version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (saved := state.pop("_skepi_version", "0.1.0")) != __version__:
            raise SkepiError(
                f"This {type(self).__name__} was pickled by skepi {saved}, and this is "
                f"{__version__}. Fit it again, or load it under the version that saved it."
            )
        self.__dict__.update(state)


class Estimator(VersionedPickle, BaseEstimator):
    """It knows when it is a candidate in a search.

    A search clones the estimator that it is given, then clones that clone for each candidate and
    sets its parameters. Users seldom clone an unfitted clone themselves.
    """

    _times_cloned = 0
    _adjustment_searched = False

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone._times_cloned = 1 + self._times_cloned * (not hasattr(self, "n_features_in_"))
        if clone._is_candidate:
            warnings.filterwarnings("error", _ALL_NAN, UserWarning)
        return clone

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as for any scikit-learn estimator."""
        if not self._is_candidate or hasattr(self, "n_features_in_"):
            self._adjustment_searched = False
            super().set_params(**params)
        else:
            before = self._adjustment_params()
            super().set_params(**params)
            self._adjustment_searched |= self._adjustment_params() != before
        return self

    @property
    def _is_candidate(self) -> bool:
        return self._times_cloned > 1

    def _adjustment_params(self) -> dict[str, str]:
        return {k: repr(value) for k, value in self.get_params().items() if "adjust__" in k}

    def _refuse_search_of_adjustments(self) -> None:
        if self._adjustment_searched:
            raise SkepiError(
                "score cannot choose among adjustments: a weaker one leaves more for the exposures "
                "to explain, so the most confounded would win. Give the estimator one adjust=, "
                "take it out of the search's grid, and use skepi.glm.compare_adjustments."
            )


def stops_searches(
    method: Callable[Concatenate[Any, _P], _R],
) -> Callable[Concatenate[Any, _P], _R]:
    """End a search if a prediction or scoring method fails, or a scorer fails on its NaN."""

    @functools.wraps(method)
    def wrapper(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if getattr(self, "_is_candidate", False):
            warnings.filterwarnings("error", _FAILED_ON_NAN, UserWarning)
        try:
            return method(self, *args, **kwargs)
        except SkepiError as error:
            warnings.filterwarnings("error", _FAILED_ON_OUR_ERROR, UserWarning)
            _name_subsampling(self, error)
            raise

    return wrapper


def checked_fit(
    fit: Callable[Concatenate[Any, _P], _R],
) -> Callable[Concatenate[Any, _P], _R]:
    """Refuse weights that a ``fit`` does not take, and explain too few rows in a search."""
    takes_weights = "sample_weight" in inspect.signature(fit).parameters

    @functools.wraps(fit)
    def wrapper(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if not takes_weights:
            refuse_weights(self, kwargs.pop("sample_weight", None))
        try:
            return fit(self, *args, **kwargs)
        except SkepiError as error:
            _name_subsampling(self, error)
            raise

    return wrapper


def refuse_weights(estimator: object, sample_weight: object) -> None:
    if sample_weight is not None:
        raise SkepiError(
            f"{type(estimator).__name__} takes no sample_weight. The regressions of skepi.glm do. "
            "A model of counts allows for unequal populations by an offset."
        )


def _name_subsampling(estimator: Any, error: BaseException) -> None:
    """Add the likely cause to an error of too few rows in a search."""
    if isinstance(error, TooFewDaysError) and getattr(estimator, "_is_candidate", False):
        note = (
            " HalvingGridSearchCV and HalvingRandomSearchCV subsample the rows at random, which "
            "breaks up strata and series. If this is one of those, use GridSearchCV."
        )
        error.args = (str(error).removesuffix(note) + note,)
