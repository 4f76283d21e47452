"""Two exact samplers of one posterior."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from skepi._arrays import Floats, Ints
from skepi.multinomial.likelihood import Posterior
from skepi.multinomial.mode import Mode

_ACCEPTANCE = 0.8
_MOST_LEAPS = 200
_DIVERGENT = 100.0  # of error in the energy
_PRIOR_DRAWS = 20  # the weight of the metric so far, against warm-up's draws


class Hamiltonian:
    """Hamiltonian Monte Carlo where the posterior is near a standard normal.

    There a quarter turn gives an independent draw, so paths are about that long. Warm-up tunes the
    step, and twice corrects the metric for a posterior that is wider than its mode suggests.
    """

    def __init__(
        self, posterior: Posterior, mode: Mode, n_warmup: int, rng: np.random.Generator
    ) -> None:
        self.posterior, self.root, self.n_warmup, self.rng = posterior, mode.root, n_warmup, rng
        self.coef = mode.at(rng.standard_normal(mode.coef.size)).ravel()
        self.value, self.gradient = self._evaluate(self.coef)
        self.log_step = np.log(1.5 * mode.coef.size**-0.25)
        self.n_steps = self.n_divergent = self.n_tuned = 0
        self.seen: list[tuple[Floats, Floats]] = []

    def step(self) -> Floats | None:
        error = self._move()
        self.n_steps += 1
        if self.n_steps > self.n_warmup:
            self.n_divergent += error > _DIVERGENT
            return self.coef.reshape(self.posterior.shape)
        self.n_tuned += 1
        self.log_step += (np.exp(-max(error, 0)) - _ACCEPTANCE) / (2 + self.n_tuned) ** 0.7
        self.log_step = min(self.log_step, 0.0)
        if self.n_warmup // 10 < self.n_steps <= 3 * self.n_warmup // 4:
            self.seen.append((self.coef, self.gradient))
            if self.n_steps in (self.n_warmup // 3, 3 * self.n_warmup // 4):
                self._reshape()
        return None

    def _move(self) -> float:
        """Returns the error in the energy."""
        rng, root, coef = self.rng, self.root, self.coef
        step = np.exp(self.log_step) * rng.uniform(0.7, 1.2)
        n_leaps = int(np.clip(np.ceil(np.pi / 2 * rng.uniform(0.7, 1.3) / step), 1, _MOST_LEAPS))
        momentum = rng.standard_normal(len(coef))
        energy, force = momentum @ momentum / 2 - self.value, self.gradient @ root
        for _ in range(n_leaps):
            momentum = momentum + step / 2 * force
            coef = coef + step * root @ momentum
            value, gradient = self._evaluate(coef)
            force = gradient @ root
            momentum += step / 2 * force
        error = float(np.nan_to_num(momentum @ momentum / 2 - value - energy, nan=np.inf))
        if rng.exponential() > error:
            self.coef, self.value, self.gradient = coef, value, gradient
        return error

    def _evaluate(self, coef: Floats) -> tuple[float, Floats]:
        value, gradient = self.posterior.with_gradient(coef.reshape(self.posterior.shape))
        return value, gradient.ravel()

    def _reshape(self) -> None:
        """To the geometric mean of the draws' covariance and the inverse of the gradients'.

        For a normal posterior their sampling errors cancel exactly, so few draws do no harm.
        """
        draws, gradients = (np.array(values) for values in zip(*self.seen, strict=True))
        spread, pull = (
            (c := values - values.mean(axis=0)).T @ c + _PRIOR_DRAWS * np.eye(len(self.root))
            for values in (np.linalg.solve(self.root, draws.T).T, gradients @ self.root)
        )
        lower = np.linalg.cholesky(pull)
        values, vectors = np.linalg.eigh(lower.T @ spread @ lower)
        self.root = self.root @ solve_triangular(lower.T, vectors * values**0.25)
        self.seen, self.n_tuned = [], 0


class Gibbs:
    """The paper's sampler: impute the classes, then draw each stick by Polya-gamma variables."""

    n_divergent = 0

    def __init__(
        self, posterior: Posterior, mode: Mode, n_warmup: int, rng: np.random.Generator
    ) -> None:
        self.posterior, self.n_warmup, self.rng, self.n_steps = posterior, n_warmup, rng, 0
        self.coef = mode.at(rng.standard_normal(mode.coef.size))

    def step(self) -> Floats | None:
        # Its other methods are wrong for large linear predictors, or biased.
        from polyagamma import random_polyagamma

        posterior, rng = self.posterior, self.rng
        information = np.tile(np.diag(posterior.precisions), (len(self.coef), 1, 1))
        scores = np.zeros_like(self.coef)
        for design, _, given, _ in posterior.blocks(self.coef):
            classes = draw_classes(given, rng)
            for k, coef in enumerate(self.coef):
                weights = random_polyagamma(1, design @ coef, method="alternate", random_state=rng)
                weighted = design * np.sqrt(weights)[:, None]
                information[k] += weighted.T @ weighted
                scores[k] += ((classes == k) - 0.5) @ design
                design, classes = design[classes > k], classes[classes > k]
                if not len(classes):
                    break
        lowers, noise = np.linalg.cholesky(information), rng.standard_normal(self.coef.shape)
        self.coef = np.array(
            [
                cho_solve((lower, True), score + lower @ z)
                for lower, score, z in zip(lowers, scores, noise, strict=True)
            ]
        )
        self.n_steps += 1
        return self.coef if self.n_steps > self.n_warmup else None


def draw_classes(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """One for each column. A class of probability zero is never drawn."""
    cumulative = probabilities.cumsum(axis=0)
    return (cumulative[:-1] <= rng.random(probabilities.shape[1]) * cumulative[-1]).sum(axis=0)
