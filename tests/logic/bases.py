"""Base models for the searches to add a rule to."""

import numpy as np

from skepi.families import Normal
from skepi.solver.fit import fit_glm


def linear(y, design=None, strata=None):
    return fit_glm(Normal.of(y, strata), np.empty((len(y), 0)) if design is None else design)
