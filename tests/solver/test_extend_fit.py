import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

from skepi.families import Poisson
from skepi.solver.fit import extend_fit, fit_glm

rng = np.random.default_rng(0)
STRATA, OFFSET = np.arange(150) % 5, rng.normal(0, 0.3, 150)
DESIGN = rng.normal(size=(150, 5)) + rng.normal(size=(150, 1))
Y = rng.poisson(np.exp(2 + OFFSET + DESIGN @ [0.2, -0.1, 0.4, -0.3, 0.2])).astype(float)
BASE = fit_glm(Poisson.of(Y, STRATA, OFFSET), DESIGN[:, :2])


def test_extending_twice_equals_one_glm():
    full = np.column_stack([DESIGN, np.eye(5)[STRATA]])
    glm = sm.GLM(Y, full, sm.families.Poisson(), offset=OFFSET).fit(tol=1e-12)
    fit = extend_fit(extend_fit(BASE, DESIGN[:, 2:3]), DESIGN[:, 3:])
    assert_allclose(fit.coef, glm.params[3:5], rtol=1e-6)
    assert_allclose(fit.means, glm.mu, rtol=1e-6)
    assert_allclose(fit.dispersion, glm.pearson_chi2 / glm.df_resid, rtol=1e-6)


def test_columns_that_the_base_explains_add_nothing():
    explained = np.column_stack([DESIGN[:, :2] @ [1, 2], STRATA == 3])
    for design in (explained, explained[:, :0]):
        fit = extend_fit(BASE, design)
        assert_allclose(fit.means, BASE.means)
        assert fit.df_residual == BASE.df_residual
    fit = extend_fit(BASE, np.column_stack([explained, DESIGN[:, 2]]))
    assert fit.basis.estimable(np.eye(3)).tolist() == [False, False, True]
