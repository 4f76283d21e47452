"""Poisson counts, with an effect for each cluster, confounders, strata and a normal error a day.

The errors would tie down everything else, so each is written as its approximate conditional mean
plus a standard normal times its approximate conditional spread. Moves that hold those standard
normals fixed behave as if the errors were integrated out. The approximation, a ``Geometry``, is
settled in warm-up. This is a partially non-centred parameterisation.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

from skepi._arrays import TINY, Bools, Floats, Ints
from skepi.families import Poisson
from skepi.profile.components.component import Accepted, Component, Parameters, Values
from skepi.profile.components.geometry import Geometry
from skepi.profile.priors import OutcomePrior
from skepi.solver.fit import fit_glm

_HALF = 0.5  # an event added to a cluster's count in the proposal for its effect
_WINDOW = 25  # sweeps of warm-up between adjustments
_WIDER = 1.15  # than the parabola, for the proposals of the errors, whose left tails are heavier


class PoissonOutcome(Component):
    """``log mean = log(expected) + effect of the cluster + rest + error``.

    ``rest`` is the confounders' part and the stratum's. Strata have a flat prior, which equals
    conditioning on their totals. ``expected`` is zero in a stratum without events.
    """

    def __init__(
        self, y: Floats, expected: Floats, design: Floats, strata: Ints | None, priors: OutcomePrior
    ) -> None:
        self.y, self.design, self.strata, self.priors = y, design, strata, priors
        self.totals = Poisson.of(y, strata).strata.totals(y.astype(float))
        self.expected = expected if strata is None else expected * (self.totals > 0)[strata]
        self.coef: Floats = np.zeros(design.shape[1])
        self.rest: Floats = np.zeros(len(y))
        self.errors: Floats = np.zeros(len(y))
        self.sigma, self.step, self.sigma_step = 0.1, 1.0, 0.02
        self._log_y, self._log_expected = np.log(y + _HALF), np.log(expected)
        self._alone = gammaln(y + _HALF) - _HALF * self._log_y
        self._window: list[tuple[float, float]] = []
        self._summed_log_rates = np.zeros(len(y))

    def start(self, rng: np.random.Generator) -> None:
        """From near the fit without clusters, so that the first clusters are not of the seasons."""
        known = self.expected > 0
        counts = Poisson.of(self.y, self.strata, np.log(self.expected + ~known))
        fit = fit_glm(counts, self.design)
        self.coef = (fit.coef * fit.bounded(np.eye(len(self.coef)))).clip(-3, 3)
        self.rest = self.design @ self.coef
        if self.strata is not None:
            sums = np.bincount(self.strata, self.expected * np.exp(self.rest))
            self.rest += np.log((self.totals + TINY) / (sums + TINY))[self.strata]
        self.sigma = rng.uniform(0.2, 1) / np.sqrt(self.y.mean() + 1)
        self.sigma_step = self.sigma / 10
        self.approximate(np.log((fit.means + TINY) / (self.expected + TINY)).clip(-10, None))

    def log_rates(self, labels: Ints) -> Floats:
        return self.parameters[0][labels] + self.rest + self.errors

    def record(self, detailed: bool) -> Values:
        values = Values(effects=self.parameters[0], coef=self.coef, sigma=self.sigma)
        if detailed:
            values["levels"] = self._levels()
        return values

    def _levels(self) -> Floats:
        """Each stratum's log rate; -inf if it has no events."""
        if self.strata is None:
            return np.zeros(1, dtype=np.float32)
        levels = np.empty(len(self.totals), dtype=np.float32)
        levels[self.strata] = self.rest - self.design @ self.coef
        return np.where(self.totals > 0, levels, -np.inf)

    def approximate(self, log_rates: Floats) -> None:
        """Lay the parabolas about these log rates."""
        curvature = self.expected * np.exp(log_rates)
        slope = curvature * log_rates + self.y - curvature
        self.geometry = Geometry.of(
            slope, curvature, self.sigma, self.design, self.strata, self.priors.coef.curvature
        )
        self._refresh()

    def adapt(self, labels: Ints, accepted: Accepted) -> None:
        """After each window, size the steps by their acceptance and lay the parabolas anew."""
        self._window.append((accepted["coef"], accepted["sigma"]))
        self._summed_log_rates += self.log_rates(labels)
        if len(self._window) == _WINDOW:
            of_coef, of_sigma = np.mean(self._window, axis=0)
            self.step = min(self.step * np.exp(2 * (of_coef - 0.6)), 1.0)
            self.sigma_step *= np.exp(3 * (of_sigma - 0.44))
            self.approximate(self._summed_log_rates / _WINDOW)
            self._window, self._summed_log_rates[:] = [], 0

    def log_likelihoods(self, parameters: Parameters) -> Floats:
        effects = parameters[0]
        return np.array([effects, -np.exp(effects)]).T @ self._by_day

    def singleton_weights(self) -> Floats:
        return self._singleton

    def weigh(
        self, days: Ints, labels: Ints, parameters: Parameters | None, rng: np.random.Generator
    ) -> tuple[Parameters, Floats]:
        return self._weigh(*self._sums(labels, self._by_day[:, days]), parameters, rng)

    def update(self, labels: Ints, rng: np.random.Generator) -> Accepted:
        """An independence sampler for each effect: a small cluster's is far from normal."""
        sums = self._sums(labels, self._by_day)
        (old,), before = self._weigh(*sums, self.parameters, rng)
        (new,), after = self._weigh(*sums, None, rng)
        accepted = rng.exponential(size=len(old)) > before - after
        self.parameters = (np.where(accepted, new, old),)
        return {"effects": _share(accepted)}

    def _sums(self, labels: Ints, by_day: Floats) -> tuple[Floats, Floats]:
        events, baselines = np.bincount(labels, by_day[0]), np.bincount(labels, by_day[1])
        return events + _HALF, cast(Floats, baselines)

    def _weigh(
        self,
        shapes: Floats,
        baselines: Floats,
        parameters: Parameters | None,
        rng: np.random.Generator,
    ) -> tuple[Parameters, Floats]:
        """The rate is proposed from a gamma, or from its prior if the days tell nothing."""
        known, logs, prior = baselines > 0, np.log(baselines + TINY), self.priors.effect
        effects: Floats = (
            parameters[0] if parameters else np.log(rng.standard_gamma(shapes) + TINY) - logs
        )
        if not parameters and not known.all():
            effects = np.where(known, effects, prior.draw(rng, len(known)))
        weights = prior.log_density(effects) + gammaln(shapes) - shapes * logs - _HALF * effects
        return (effects,), weights * known

    def update_shared(self, labels: Ints, rng: np.random.Generator) -> Accepted:
        """Move the errors, the coefficients with the effects, sigma and the strata."""
        linear: Floats = self.parameters[0][labels] + self.rest
        standard, of_errors = self._move_errors(linear, rng)
        current = self._log_density(linear, standard, self.sigma)
        linear, current, of_coef = self._move_coefficients(labels, linear, standard, current, rng)
        of_sigma = self._move_sigma(linear, standard, current, rng)
        if self.strata is not None:
            self._move_strata(self.strata, linear, rng)
        self._refresh()
        return {"errors": of_errors, "coef": of_coef, "sigma": of_sigma}

    def _refresh(self) -> None:
        logs = self.rest + self.errors
        self._by_day = np.array([self.y, self.expected * np.exp(logs)])
        logs += self._log_expected
        alone = self.priors.effect.log_density(self._log_y - logs) + self._alone - self.y * logs
        self._singleton = alone * (self.expected > 0)

    def _move_errors(self, linear: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        """An independence sampler for each. Returns them standardised, and the share accepted."""
        means, variances = self.geometry.errors_given(linear, self.sigma)
        spreads = np.sqrt(variances)
        standard = np.array(
            [(self.errors - means) / spreads, _WIDER * rng.standard_normal(len(means))]
        )
        errors = means + spreads * standard
        rates = self.expected * np.exp(linear + errors)
        fits = errors * (self.y - errors * (0.5 / self.sigma**2)) - rates
        fits += standard**2 * (0.5 / _WIDER**2)
        accepted = rng.standard_exponential(len(means)) > fits[0] - fits[1]
        return np.where(accepted, standard[1], standard[0]), _share(accepted)

    def _log_density(self, linear: Floats, standard: Floats, sigma: float) -> "_Point":
        means, variances = self.geometry.errors_given(linear, sigma)
        errors = means + np.sqrt(variances) * standard
        log_rates = linear + errors
        rates = self.expected * np.exp(log_rates)
        value = self.y @ log_rates - rates.sum() - errors @ errors / (2 * sigma**2)
        return _Point(value, errors, rates, variances)

    def _move_coefficients(
        self,
        labels: Ints,
        linear: Floats,
        standard: Floats,
        current: "_Point",
        rng: np.random.Generator,
    ) -> tuple[Floats, "_Point", bool]:
        """Metropolis-adjusted Langevin (MALA) for all effects and coefficients together.

        It is preconditioned by the information, so that Newton's step is its longest.
        """
        geometry, (effects,), priors = self.geometry, self.parameters, self.priors
        n_clusters = len(effects)
        root = geometry.root_information(labels, n_clusters, priors.effect.curvature)

        def gradient(point: _Point, effects: Floats, coef: Floats) -> Floats:
            share = point.variances * geometry.curvature
            by_day = (self.y - point.rates) * (1 - share) + point.errors * share / self.sigma**2
            for_coef = by_day @ geometry.whitened + priors.coef.slope(coef) @ geometry.transform
            if self.strata is not None:
                by_day -= geometry.weights * geometry.stratum_means(self.strata, by_day)
            for_effects = np.bincount(labels, by_day) + priors.effect.slope(effects)
            return lapack.dtrtrs(root, np.concatenate([for_effects, for_coef]), lower=True)[0]

        def log_prior(effects: Floats, coef: Floats) -> float:
            return priors.effect.log_density(effects).sum() + priors.coef.log_density(coef).sum()

        noise, variance = rng.standard_normal(len(root)), self.step * (2 - self.step)
        move = self.step * gradient(current, effects, self.coef) + np.sqrt(variance) * noise
        change = lapack.dtrtrs(root, move, lower=True, trans=1)[0]
        new_effects = effects + change[:n_clusters]
        coef = self.coef + geometry.transform @ change[n_clusters:]
        shift = geometry.whitened @ change[n_clusters:]
        if self.strata is not None:  # each stratum's level makes up for the change in its days
            shift -= geometry.stratum_means(self.strata, geometry.weights * change[labels])
        moved = new_effects[labels] + self.rest + shift
        proposed = self._log_density(moved, standard, self.sigma)
        back = move + self.step * gradient(proposed, new_effects, coef)
        gain = (
            proposed.value
            + log_prior(new_effects, coef)
            - current.value
            - log_prior(effects, self.coef)
        )
        if not rng.exponential() > (back @ back / variance - noise @ noise) / 2 - gain:
            return linear, current, False
        self.parameters, self.coef, self.rest = (new_effects,), coef, self.rest + shift
        return moved, proposed, True

    def _move_sigma(
        self, linear: Floats, standard: Floats, current: "_Point", rng: np.random.Generator
    ) -> float:
        """Two steps of random-walk Metropolis, reflected at zero. Returns the share accepted."""

        def rest(point: _Point, sigma: float) -> float:
            """The prior, the errors' normalising constant, and the Jacobian."""
            return self.priors.log_sigma(sigma) + np.log(point.variances / sigma**2).sum() / 2

        level, accepted = current.value + rest(current, self.sigma), 0.0
        for _ in range(2):
            sigma = abs(self.sigma + self.sigma_step * rng.standard_normal())
            proposed = self._log_density(linear, standard, sigma)
            new_level = proposed.value + rest(proposed, sigma)
            if rng.exponential() > level - new_level:
                self.sigma, current, level = sigma, proposed, new_level
                accepted += 0.5
        self.errors = current.errors
        return accepted

    def _move_strata(self, strata: Ints, linear: Floats, rng: np.random.Generator) -> None:
        """Gibbs, given the errors and then given each day's log rate."""
        sums = np.bincount(strata, self.expected * np.exp(linear + self.errors))
        known, sizes = self.totals > 0, np.bincount(strata)
        levels = known * np.log((rng.standard_gamma(self.totals) + TINY) / (sums + TINY))
        noise = self.sigma * np.sqrt(sizes) * rng.standard_normal(len(sizes))
        shifts = (np.bincount(strata, self.errors) + noise) * (known / sizes.clip(1))
        self.rest = self.rest + (levels + shifts)[strata]
        self.errors = self.errors - shifts[strata]


def _share(accepted: Bools) -> float:
    return int(np.count_nonzero(accepted)) / len(accepted)


@dataclass(frozen=True)
class _Point:
    """The log density of the counts and errors, and what it was made from."""

    value: float
    errors: Floats
    rates: Floats
    variances: Floats
