"""Rules for measurements, yes/no outcomes and matched sets, against refits of every candidate."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalLogit

from skepi.logic import LogicRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*separation")

MIN_ROWS = 15
SHARES = {"5% cases": 0.05, "50% cases": 0.5, "unadjusted": 0.05}
SETS = {"1:1": (1, 2), "1:4": (1, 5), "3:1": (3, 4), "2:3": (2, 5)}  # cases, members


def people(kind, n_indicators, seed):
    """Indicators, an outcome that depends on them a little, and the fit params."""
    rng, n = np.random.default_rng(seed), 120 if kind in SETS else 600
    z = rng.normal(size=(n, 2))
    x = rng.random((n, n_indicators)) < expit(np.linspace(-1.5, 0, n_indicators) + 0.5 * z[:, :1])
    eta, params = z @ [0.6, -0.3] + 0.5 * (x[:, 0] & x[:, 1]), {"confounders": z}
    if kind == "normal":
        y = rng.normal(eta)
    elif kind in SETS:
        cases, members = SETS[kind]
        ranks = (eta + rng.gumbel(size=n)).reshape(-1, members).argsort().argsort()
        y, params["strata"] = (ranks >= members - cases).ravel(), np.arange(n) // members
    else:
        y = (eta + rng.logistic(size=n)).argsort().argsort() < SHARES[kind] * n
    X = pd.DataFrame(x, columns=list("abcdefgh")[:n_indicators])
    return X, 1.0 * y, {} if kind == "unadjusted" else params


def model(kind, **settings):
    return LogicRegressor(family="normal" if kind == "normal" else "binomial", **settings)


def deviance(kind, y, columns, confounders=None, strata=None):
    design = np.column_stack([np.ones(len(y)), *([] if confounders is None else [confounders])])
    design = np.column_stack([design, *columns])
    if strata is not None:
        logit = ConditionalLogit(y, design[:, 1:], groups=strata)
        return -2 * logit.fit(method="bfgs", gtol=1e-7, disp=False).llf
    family = sm.families.Gaussian() if kind == "normal" else sm.families.Binomial()
    return sm.GLM(y, design, family).fit(tol=1e-10).deviance


def candidates(X, max_leaves):
    """For each size, the columns that no smaller rule gives; one of each and its complement."""
    levels = [{tuple(column ^ flip) for column in X.to_numpy().T for flip in (False, True)}]
    for size in range(1, max_leaves):
        pairs = ((a, b) for k in range(size) for a in levels[k] for b in levels[size - 1 - k])
        both = [np.logical_and(a, b) for a, b in pairs]
        levels.append({tuple(c ^ flip) for c in both for flip in (False, True)}.difference(*levels))
    return [
        [c for c in level if not c[0] and MIN_ROWS <= sum(c) <= len(X) - MIN_ROWS]
        for level in levels
    ]


@pytest.mark.filterwarnings("ignore:::statsmodels")
@pytest.mark.parametrize(
    ("kind", "n_indicators", "n_leaves"),
    [(kind, *size) for kind in ("normal", *SHARES) for size in [(3, 6), (4, 3), (5, 3)]]
    + [(kind, *size) for kind in SETS for size in [(3, 3), (5, 2)]],
)
def test_each_size_has_the_rule_of_least_deviance(kind, n_indicators, n_leaves):
    X, y, params = people(kind, n_indicators, seed=1)
    least = [
        min((deviance(kind, y, [column], **params) for column in level), default=np.inf)
        for level in candidates(X, n_leaves)
    ]
    least = np.minimum.accumulate(least)
    fitted = model(kind, n_leaves=n_leaves).fit(X, y, **params)
    columns = [rule.holds(X.to_numpy(float), list(X)) for (rule,) in fitted.path_.rules]
    found = [deviance(kind, y, [column], **params) for column in columns]
    np.testing.assert_allclose(found, least, atol=1e-5, rtol=0)
    drops = deviance(kind, y, [], **params) - least
    np.testing.assert_allclose(fitted.path_.score * fitted.dispersion_, drops, atol=1e-5)


@pytest.mark.parametrize("kind", ["normal", "5% cases", "unadjusted", "1:4"])
@pytest.mark.parametrize(
    ("n_indicators", "settings"),
    [(4, {}), (8, {}), (5, {"n_trees": 2, "max_leaves": 2}), (6, {"cluster": "site"})],
    ids=["exact", "annealed", "two trees", "clusters"],
)
def test_the_order_of_people_changes_nothing(kind, n_indicators, settings):
    X, y, params = people(kind, n_indicators, seed=2)
    settings = {"exposures": list(X), "n_leaves": "cv", "max_leaves": 3} | settings
    X["site"] = np.arange(len(y)) // 5
    first, *others = (
        model(kind, **settings).fit(
            X.iloc[rows], y[rows], **{k: v[rows] for k, v in params.items()}
        )
        for rows in (np.arange(len(y)), np.random.default_rng(0).permutation(len(y)), y.argsort())
    )
    for other in others:
        assert other.rules_ == first.rules_
        pd.testing.assert_frame_equal(other.path_, first.path_, rtol=1e-6)
        pd.testing.assert_frame_equal(other.summary(), first.summary(), rtol=1e-6)
