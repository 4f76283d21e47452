"""The posterior's mode, and the normal approximation about it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from skepi._arrays import Floats
from skepi.exceptions import ConvergenceWarning, SkepiError, warn
from skepi.multinomial.likelihood import Posterior

_MOST_STEPS = 200
_MOST_HALVINGS = 60
_TINY = 1e-100  # keeps the inverse of no information finite, and its square
_FLAT = 1e-6  # information, on scaled terms, that only a runaway estimate falls below
_N_WEIGHTS = 200
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Mode:
    """``coef + root @ z``, for standard normal z, is the normal approximation."""

    coef: Floats
    root: Floats

    @classmethod
    def of(cls, posterior: Posterior) -> "Mode":
        """Newton's method. Partly known outcomes can make the curvature negative on the way."""
        coef: Floats = np.zeros(posterior.shape)
        met_saddle = False
        value, gradient = posterior.with_gradient(coef)
        for _ in range(_MOST_STEPS):
            information = posterior.information(coef)
            scales = np.sqrt(np.abs(np.diagonal(information)) + _TINY)
            values, vectors = np.linalg.eigh(information / scales / scales[:, None])
            root = vectors / scales[:, None] / np.sqrt(np.abs(values).clip(1e-14))
            whitened = gradient.ravel() @ root
            if whitened @ whitened < 1e-12:
                if values[0] > -_FLAT:
                    break
                whitened[0], met_saddle = 1, True  # leave it by the way that curves upwards
            step = (root @ whitened).reshape(coef.shape)
            coef, value, gradient = _climb(posterior, coef, value, step)
        else:
            warn("The search for the mode did not converge.", ConvergenceWarning)
        if not posterior.precisions.all() and (root**2).sum(axis=1).max() > 1 / _FLAT:
            raise SkepiError(
                "With a flat prior, an estimate runs to infinity or cannot be told from others, "
                "as when a class is rare or set apart. Give prior_scale and intercept_scale a size."
            )
        if met_saddle:
            warn(
                "The posterior has more than one mode, and the draws may show only one. That comes "
                "of classes that the outcomes never tell apart. Merge them into one class.",
                ConvergenceWarning,
            )
        return cls(coef, root)

    def at(self, whitened: Floats) -> Floats:
        return self.coef + (whitened @ self.root.T).reshape(*whitened.shape[:-1], *self.coef.shape)

    def approximate(
        self, posterior: Posterior, shape: tuple[int, int], rng: np.random.Generator
    ) -> Floats:
        """Independent draws, with a warning if importance weights show them to be poor."""
        trial = rng.standard_normal((_N_WEIGHTS, self.coef.size))
        logs = [posterior.with_gradient(self.at(z))[0] + z @ z / 2 for z in trial]
        if (share := 1 / (softmax(logs) ** 2).sum() / _N_WEIGHTS) < _LEAST_SHARE:
            warn(
                f"The normal approximation is poor here: importance weights keep {share:.0%} of "
                "its draws. That comes of rare classes or few rows. Use sampler='hmc' to report.",
                ConvergenceWarning,
            )
        return self.at(rng.standard_normal((*shape, self.coef.size)))


def _climb(
    posterior: Posterior, coef: Floats, value: float, step: Floats
) -> tuple[Floats, float, Floats]:
    """Halve the step until it goes uphill, or else stay. Returns the value and gradient too."""
    for halvings in range(_MOST_HALVINGS):
        trial = coef + step / 2.0**halvings
        reached, gradient = posterior.with_gradient(trial)
        if reached >= value - 1e-13 * abs(value):
            return trial, reached, gradient
    return coef, *posterior.with_gradient(coef)
