"""The models of people, rather than of days, are left as they were by a fit that fails."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skepi import Adjustment, DoubleKMeans, SkepiError, StickBreakingMultinomial
from skepi.exceptions import SkepiWarning
from skepi.genetics import OrderedStereotype, SusceptibilityAnalysis
from skepi.simulate import make_susceptibility

DATA = make_susceptibility(n_snps=12, interaction=4, letters=False, random_state=0)
X, Y = DATA.frame, DATA.frame.severity.clip(upper=3)
ADJUST = Adjustment("bmi")

# Each model, the settings under which it fails once the long work is done, and what it then says.
MODELS = [
    (
        StickBreakingMultinomial("bap", adjust=ADJUST, sampler="laplace", random_state=0),
        {"sampler": "gibbs", "n_warmup": 0, "n_draws": 10},
        "Raise n_draws",
    ),
    (
        DoubleKMeans(columns=DATA.snps, adjust=ADJUST, n_init=2, random_state=0),
        {"max_iter": 1},
        "still moving",
    ),
    (OrderedStereotype("bap", adjust=ADJUST), {"exposures": "noise"}, "too weak"),
    (
        SusceptibilityAnalysis("bap", snps=DATA.snps, adjust=ADJUST, n_leaves=3, n_folds=2),
        {"n_folds": 10_000},
        "n_folds=10000 is more than",
    ),
]


@pytest.mark.parametrize(
    ("estimator", "failing", "message"), MODELS, ids=[type(m[0]).__name__ for m in MODELS]
)
@pytest.mark.parametrize("fitted_before", [False, True])
def test_a_fit_that_fails_late_or_is_given_weights_changes_nothing(
    estimator, failing, message, fitted_before
):
    model = clone(estimator)
    summary = model.fit(X, Y).summary() if fitted_before else None
    rng = np.random.default_rng(0)
    other = X.assign(bmi=rng.normal(25, 3, len(X)), noise=rng.normal(size=len(X)))[1:]
    before = pickle.dumps(model.set_params(**failing))

    with warnings.catch_warnings():
        warnings.simplefilter("error", SkepiWarning)
        with pytest.raises((SkepiWarning, SkepiError), match=message):
            model.fit(other, Y[1:])
    for method in ("fit", "fit_predict", "fit_transform"):
        if hasattr(model, method):
            with pytest.raises(SkepiError, match=f"{type(model).__name__} takes no sample_weight"):
                getattr(model, method)(X, Y, sample_weight=np.ones(len(X)))

    assert pickle.dumps(model) == before
    if fitted_before:
        pd.testing.assert_frame_equal(model.summary(), summary, check_exact=True)
    else:
        with pytest.raises(NotFittedError):
            model.summary()
