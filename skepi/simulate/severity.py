"""Cases in six classes of severity, some of whose outcomes are only partly known."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.utils import Bunch

from skepi._arrays import Bools, Floats, Ints
from skepi._parameters import check_choice, check_count, check_number, generator
from skepi.exceptions import SkepiError, check_memory
from skepi.multinomial.labels import join_labels

_CLASSES = ("asymptomatic", "symptomatic", "hospitalized", "icu", "ventilator", "death")
_STICKS = np.array([1, 0, 2, 3, 4, 5])  # the largest class first
_CORRELATION = np.array([[1, -0.13, 0.02], [-0.13, 1, -0.86], [0.02, -0.86, 1]])
_INTERCEPTS = {  # without a signal, and with one
    "data": ((1.2, 0.8, 0.6, 0.2, 0.1), (1.8, 0.5, 0, 0, 0)),
    "equal": ((-1.8, -1.5, -1, -0.5, -0.3), (-2.8, -2.5, -2.2, -1.3, -0.5)),
}

# Denver's fully known cases by class, and its other cases by the classes that they could be.
_KNOWN = 20872 * np.array([0.15, 0.76, 0.06, 0.01, 0.01, 0.01])
_UNRESOLVED = np.array([2916, 59, 8725, 22701])
_PATTERNS = np.array(
    [[1, 1, 0, 0, 0, 0], [0, 1, 1, 1, 0, 0], [0, 1, 1, 1, 1, 0], [1, 1, 1, 1, 1, 0]], dtype=bool
)
# Means and standard deviations, in ug/m3, ppb and degrees Fahrenheit.
_EXPOSURES = {"pm25": (7.5, 0.5), "ozone": (48.0, 1.2), "temperature": (51.0, 0.6)}
# Each stick's log odds per standard deviation of the exposures, and then of their products.
_EXPOSURE_SLOPES = np.array(
    [
        [0.02, 0.00, -0.03, 0.02, 0.00, 0.00],
        [-0.12, 0.00, 0.05, -0.10, 0.00, 0.04],
        [0.10, -0.05, 0.00, 0.00, 0.05, 0.00],
        [0.00, 0.00, 0.00, 0.00, 0.00, 0.00],
        [-0.05, -0.10, 0.00, 0.00, 0.00, 0.00],
    ]
)
# A confounder's slope is its risk per unit, times how far the stick leans towards severity.
_LEANINGS = np.array([-0.2, -1.0, -0.3, -0.2, -0.5])
_RISKS = {
    "age": 0.03, "age_over_40": 0.02, "age_over_65": 0.01, "day": -0.003, "day_over_120": 0.002,
    "day_over_240": 0.001, "male": 0.3, "gender_unknown": 0.0, "pregnant": 1.0,
    "pregnancy_unknown": 0.0, "hispanic": 0.2, "black": 0.5, "asian": 0.2, "american_indian": 0.6,
    "other_race": 0.0, "race_unknown": -0.3, "income": -0.004, "unemployed": 0.02,
    "low_education": 0.0, "poverty": 0.01,
}  # fmt: skip
_RACES = {
    "hispanic": 0.45, "black": 0.06, "asian": 0.03, "american_indian": 0.01, "other_race": 0.02,
    "race_unknown": 0.1,
}  # fmt: skip


def make_severity(
    n_rows: int = 5000,
    *,
    probabilities: str = "data",
    signal: bool = True,
    missing: float = 0.5,
    partly: bool = True,
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
) -> Bunch:
    """Simulate one of the eight scenarios of Hoskovec et al.'s stick-breaking regression.

    Three exposures, correlated -0.13, 0.02 and -0.86, and five independent confounders are all
    standard normal.

    Parameters
    ----------
    n_rows : int, default=5000
    probabilities : {"data", "equal"}, default="data"
        Classes as unequal as Denver's, from about 75% to 1%, or of roughly one size.
    signal : bool, default=True
        Draw every slope from a standard normal. Otherwise they are zero.
    missing : float, default=0.5
        The share of rows, chosen at random, whose class is not known.
    partly : bool, default=True
        Such a row could be its true class or one to four others. Otherwise it could be any.
    random_state : int, RandomState or Generator, optional
        For a given seed, ``missing`` and ``partly`` change nothing but the ``outcome``.

    Returns
    -------
    sklearn.utils.Bunch
        frame : DataFrame
            The ``outcome``, as classes joined by ``|``, then the exposures and the confounders.
        exposures, confounders : list of str
            Their names.
        classes, stick_order : list of str
            From the least to the most severe, and as the true model breaks its sticks.
        coef : ndarray of shape (5, 9)
            The truth, laid out as ``StickBreakingMultinomial.coef_`` is in that stick order.
        labels : ndarray of shape (n_rows,)
            Each row's true class.

    Examples
    --------
    >>> cases = make_severity(missing=0.2, random_state=0)
    >>> int((cases.frame.outcome != cases.labels).sum()), cases.coef.shape
    (1000, (5, 9))
    """
    intercepts = _INTERCEPTS[check_choice("probabilities", probabilities, _INTERCEPTS)]
    if not 0 <= check_number("missing", missing) <= 1:
        raise SkepiError(f"missing must be a share from 0 to 1, not {missing!r}.")
    rng = generator(random_state)
    exposures = _correlated(rng, check_count("n_rows", n_rows))
    confounders = rng.standard_normal((n_rows, 5))
    slopes = rng.standard_normal((5, 8)) if signal else np.zeros((5, 8))
    coef = np.column_stack([intercepts[bool(signal)], slopes])
    truth = _draw_classes(rng, coef[:, 0] + np.hstack([exposures, confounders]) @ slopes.T)

    allowed = truth[:, None] == np.arange(len(_CLASSES))
    hidden = rng.permutation(n_rows)[: round(missing * n_rows)]
    allowed[hidden] = _with_others(rng, allowed[hidden]) if partly else True
    return _cases(
        pd.DataFrame(exposures, columns=["x1", "x2", "x3"]),
        pd.DataFrame(confounders, columns=["w1", "w2", "w3", "w4", "w5"]),
        coef,
        truth,
        allowed,
    )


def make_denver_cases(
    n_rows: int = 55273,
    *,
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
) -> Bunch:
    """Simulate COVID-19 cases in the shape of Hoskovec et al.'s Denver study.

    The study gives the exposures' correlations, the four patterns of the 62% of outcomes that are
    partly known, and the classes' shares among the rest. Every class in a pattern has the same
    chance of being reported as that pattern, as the model assumes. The effects, and the levels of
    the exposures and confounders, are invented.

    Parameters
    ----------
    n_rows : int, default=55273
    random_state : int, RandomState or Generator, optional

    Returns
    -------
    sklearn.utils.Bunch
        As from ``make_severity``. The exposures are ``pm25`` in ug/m3, ``ozone`` in ppb and
        ``temperature`` in Fahrenheit. The 20 confounders are linear splines in age and the day of
        report, flags for gender, pregnancy and race, and the neighbourhood's income (in thousands
        of dollars) and percentages. ``coef`` is shaped (5, 27), for ``interactions=True``; its
        intercepts are set so that the sample's expected shares are the study's.

    Examples
    --------
    >>> cases = make_denver_cases(2000, random_state=0)
    >>> cases.exposures, len(cases.confounders), cases.coef.shape
    (['pm25', 'ozone', 'temperature'], 20, (5, 27))
    """
    rng = generator(random_state)
    scores = _correlated(rng, check_count("n_rows", n_rows))
    means, spreads = np.transpose([*_EXPOSURES.values()])
    exposures, confounders = means + spreads * scores, _residents(rng, scores[:, 0])
    pairs = np.array([*combinations(range(len(means)), 2)])
    products = (exposures - exposures.mean(axis=0))[:, pairs].prod(axis=2)
    slopes = np.hstack(
        [
            _EXPOSURE_SLOPES / np.append(spreads, spreads[pairs].prod(axis=1)),
            np.outer(_LEANINGS, [_RISKS[name] for name in confounders]),
        ]
    )
    predictors = np.hstack([exposures, products, confounders]) @ slopes.T
    shares, chances = _denver_shares()
    intercepts = _intercepts(predictors, shares[_STICKS])
    truth = _draw_classes(rng, intercepts + predictors)

    bounds = (chances * _PATTERNS.T).cumsum(axis=1)[truth]
    pattern = (bounds <= rng.random((n_rows, 1))).sum(axis=1)
    options = np.vstack([_PATTERNS, np.eye(len(_CLASSES), dtype=bool)])
    allowed = options[np.where(pattern < len(_PATTERNS), pattern, len(_PATTERNS) + truth)]
    coef = np.column_stack([intercepts, slopes])
    return _cases(pd.DataFrame(exposures, columns=[*_EXPOSURES]), confounders, coef, truth, allowed)


def _cases(
    exposures: pd.DataFrame, confounders: pd.DataFrame, coef: Floats, truth: Ints, allowed: Bools
) -> Bunch:
    outcome = pd.Series(join_labels(allowed, _CLASSES), name="outcome")
    return Bunch(
        frame=pd.concat([outcome, exposures, confounders], axis=1),
        exposures=[*exposures],
        confounders=[*confounders],
        classes=[*_CLASSES],
        stick_order=[_CLASSES[k] for k in _STICKS],
        coef=coef,
        labels=np.array(_CLASSES, dtype=object)[truth],
    )


def _correlated(rng: np.random.Generator, n_rows: int) -> Floats:
    check_memory(n_rows, 60, "The cases", "Lower n_rows.")
    return rng.standard_normal((n_rows, 3)) @ np.linalg.cholesky(_CORRELATION).T


def _draw_classes(rng: np.random.Generator, predictors: Floats) -> Ints:
    """A row stops at the first stick that takes it. Returns positions in order of severity."""
    passed = rng.random(predictors.shape) >= expit(predictors)
    return _STICKS[passed.cumprod(axis=1).sum(axis=1)]


def _with_others(rng: np.random.Generator, true: Bools) -> Bools:
    """Each row's true class and one to four others, all equally likely."""
    ranks = np.where(true, -1, rng.random(true.shape)).argsort(axis=1).argsort(axis=1)
    return ranks <= rng.integers(1, 5, (len(true), 1))


def _denver_shares() -> tuple[Floats, Floats]:
    """The true classes' shares, and each pattern's chance for a case of any class within it.

    Dividing each pattern's cases in proportion to the shares must give those shares back.
    """
    counts = _KNOWN
    for _ in range(100):
        chances = _UNRESOLVED / (_PATTERNS @ counts)
        counts = _KNOWN + counts * (chances @ _PATTERNS)
    return counts / counts.sum(), chances


def _intercepts(predictors: Floats, shares: Floats) -> Floats:
    """Those at which the mean probabilities are ``shares``, in stick order."""

    def excess(intercept: float, predictor: Floats, left: Floats, share: float) -> float:
        return float(np.mean(left * expit(intercept + predictor)) - share)

    intercepts, left = [], np.ones(len(predictors))
    for predictor, share in zip(predictors.T, shares[:-1], strict=True):
        intercepts.append(brentq(excess, -50, 50, args=(predictor, left, share)))
        left *= expit(-intercepts[-1] - predictor)
    return np.array(intercepts)


def _residents(rng: np.random.Generator, pollution: Floats) -> pd.DataFrame:
    """Poorer neighbourhoods are more polluted, so leaving them out confounds."""
    n_rows = len(pollution)
    age, day = np.floor(100 * rng.beta(2.2, 3.6, n_rows)), np.ceil(360 * rng.beta(2, 1.3, n_rows))
    gender = rng.choice(["male", "female", "unknown"], n_rows, p=[0.48, 0.5, 0.02])
    pregnancy = np.where((gender != "male") & (age >= 15) & (age < 45), rng.random(n_rows), np.nan)
    race = rng.choice([*_RACES, "white"], n_rows, p=[*_RACES.values(), 1 - sum(_RACES.values())])
    deprivation = 0.4 * pollution + 0.9 * rng.standard_normal(n_rows)
    tract = 0.8 * deprivation + 0.6 * rng.standard_normal((4, n_rows))
    columns = {
        "age": age,
        **{f"age_over_{knot}": np.maximum(age - knot, 0) for knot in (40, 65)},
        "day": day,
        **{f"day_over_{knot}": np.maximum(day - knot, 0) for knot in (120, 240)},
        "male": gender == "male",
        "gender_unknown": gender == "unknown",
        "pregnant": pregnancy < 0.05,
        "pregnancy_unknown": pregnancy > 0.6,
        **{name: race == name for name in _RACES},
        "income": 68 * np.exp(-0.35 * tract[0]),
        "unemployed": 100 * expit(-3.3 + 0.5 * tract[1]),
        "low_education": 100 * expit(-1.9 + 0.8 * tract[2]),
        "poverty": 100 * expit(-1.9 + 0.6 * tract[3]),
    }
    return pd.DataFrame(columns, dtype=float)
