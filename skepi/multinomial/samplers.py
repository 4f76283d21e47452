"""Two exact samplers of one posterior."""

from itertools import accumulate

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from skepi._arrays import Floats, Ints
from skepi.multinomial.likelihood import Posterior
from skepi.multinomial.mode import Mode

_ACCEPTANCE = 0.8
_MOST_LEAPS = 200
_DIVERGENT = 100.0  # of error in the energy
_HOPELESS = 1e4  # an error at which a path is given up, well before it overflows
_LOG_STEPS = (-12.0, 1.0)
_TURNS = (0.8, 1.4)  # a path's length, in quarter turns
_JITTER = (0.7, 1.3)  # of the number of steps in it
_PRIOR_DRAWS = 20  # the weight of the metric so far, against warm-up's draws


class Hamiltonian:
    """Hamiltonian Monte Carlo where the posterior is near a standard normal.

    Motion under that normal is a rotation, which is done exactly, so only the posterior's departure
    from it limits the step. A quarter turn gives an independent draw, so paths are about that long.
    Warm-up tunes the step, and twice corrects the normal's centre and shape.
    """

    def __init__(
        self, posterior: Posterior, mode: Mode, n_warmup: int, rng: np.random.Generator
    ) -> None:
        self.posterior, self.n_warmup, self.rng = posterior, n_warmup, rng
        self.centre, self.root = mode.coef.ravel(), mode.root
        self.position = rng.standard_normal(len(self.root))
        self.value, self.force = self._evaluate(self.position)
        self.log_step = np.log(0.5)
        self.n_steps = self.n_divergent = self.n_tuned = 0
        self.seen: list[tuple[Floats, Floats]] = []

    def step(self) -> Floats | None:
        error = self._move()
        self.n_steps += 1
        if self.n_steps > self.n_warmup:
            self.n_divergent += error > _DIVERGENT
            return self._coef(self.position)
        self.n_tuned += 1
        self.log_step += (np.exp(-max(error, 0)) - _ACCEPTANCE) / (2 + self.n_tuned) ** 0.7
        self.log_step = np.clip(self.log_step, *_LOG_STEPS)
        if self.n_warmup // 10 < self.n_steps <= 3 * self.n_warmup // 4:
            self.seen.append((self.position, self.force))
            if self.n_steps in (self.n_warmup // 3, 3 * self.n_warmup // 4):
                self._reshape()
        return None

    def _move(self) -> float:
        """Returns the error in the energy."""
        rng, position, force = self.rng, self.position, self.force
        angle = np.pi / 2 * rng.uniform(*_TURNS)
        n_leaps = int(np.ceil(angle / np.exp(self.log_step) * rng.uniform(*_JITTER)))
        step = angle / n_leaps
        cos, sin = np.cos(step), np.sin(step)
        momentum = rng.standard_normal(len(position))
        energy = momentum @ momentum / 2 - self.value
        for _ in range(min(n_leaps, _MOST_LEAPS)):
            momentum += step / 2 * (force + position)
            position, momentum = cos * position + sin * momentum, cos * momentum - sin * position
            value, force = self._evaluate(position)
            momentum += step / 2 * (force + position)
            error = float(momentum @ momentum / 2 - value - energy)
            if not error < _HOPELESS:
                return np.inf
        if rng.exponential() > error:
            self.position, self.value, self.force = position, value, force
        return error

    def _coef(self, position: Floats) -> Floats:
        return (self.centre + self.root @ position).reshape(self.posterior.shape)

    def _evaluate(self, position: Floats) -> tuple[float, Floats]:
        value, gradient = self.posterior.with_gradient(self._coef(position))
        return value, gradient.ravel() @ self.root

    def _reshape(self) -> None:
        """To the geometric mean of the draws' covariance and the inverse of the forces'.

        For a normal posterior their sampling errors cancel exactly, so few draws do no harm. So do
        those of the mean draw and the mean force, which give the centre.
        """
        positions, forces = (np.array(values) for values in zip(*self.seen, strict=True))
        spread, force_spread = (
            (c := values - values.mean(axis=0)).T @ c + _PRIOR_DRAWS * np.eye(len(self.root))
            for values in (positions, forces)
        )
        lower = np.linalg.cholesky(force_spread)
        values, vectors = np.linalg.eigh(lower.T @ spread @ lower)
        change = solve_triangular(lower.T, vectors * values**0.25)
        shift = positions.mean(axis=0) + change @ (forces.mean(axis=0) @ change)
        self.centre, self.root = self.centre + self.root @ shift, self.root @ change
        self.position = np.linalg.solve(change, self.position - shift)
        self.force = self.force @ change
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
    *partial, total = accumulate(probabilities)  # cumsum is slow along a short axis
    drawn, classes = rng.random(len(total)) * total, np.zeros(len(total), dtype=np.intp)
    for reached in partial:
        classes += reached <= drawn
    return classes
