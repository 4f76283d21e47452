"""A fitted stick-breaking model: its draws, and the class probabilities that follow from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from skepi._arrays import Bools, Floats, Ints
from skepi._parameters import check_choice, check_count, check_number, draw_seed, generator
from skepi.data.study import Study
from skepi.exceptions import ConvergenceWarning, SkepiError, check_memory, warn
from skepi.inference.chains import diagnose, run_chains, warn_unless_converged
from skepi.multinomial.labels import Classes
from skepi.multinomial.likelihood import Posterior, break_sticks, log_probabilities, resolve
from skepi.multinomial.mode import Mode
from skepi.multinomial.samplers import Gibbs, Hamiltonian, draw_classes
from skepi.multinomial.terms import Terms

SAMPLERS = {"hmc": Hamiltonian, "gibbs": Gibbs, "laplace": None}
_CELLS = 2**14  # draws x rows at a time


@dataclass(frozen=True)
class Settings:
    sampler: str
    precisions: Floats
    n_chains: int
    n_warmup: int
    n_draws: int
    seed: int
    n_jobs: int | None

    @classmethod
    def of(cls, params: Mapping[str, Any], n_terms: int) -> "Settings":
        """From the estimator's parameters."""
        intercept, slope = (
            0.0 if params[name] == np.inf else check_number(name, params[name], 0) ** -2
            for name in ("intercept_scale", "prior_scale")
        )
        return cls(
            check_choice("sampler", params["sampler"], SAMPLERS),
            np.array([intercept] + [slope] * (n_terms - 1)),
            check_count("n_chains", params["n_chains"]),
            check_count("n_warmup", params["n_warmup"], 0),
            check_count("n_draws", params["n_draws"]),
            draw_seed(generator(params["random_state"])),
            params["n_jobs"],
        )

    def check_memory(self, n_rows: int, n_sticks: int) -> None:
        """A chain's arrays are small, so their overhead counts: about 40 floats for each draw."""
        n_terms, n_kept = len(self.precisions), self.n_chains * self.n_draws
        size, remedy = n_sticks * n_terms, "Lower n_chains or n_draws, or use fewer terms."
        check_memory(10 * size + 3 * n_kept, size, "The posterior", remedy)
        if self.sampler != "laplace":
            check_memory(n_kept, 3 * size + 40, "The draws", remedy)
            tuning = size**2 + self.n_warmup * (size + 20) if self.sampler == "hmc" else 0
            copied = 0 if self.n_jobs in (None, 1) else n_rows * (n_terms + n_sticks)
            remedy = "Lower n_chains or n_warmup."
            check_memory(self.n_chains, tuning + copied + 600, "The chains", remedy)


@dataclass(frozen=True)
class Outcome:
    """What each row could be. ``sticks`` are positions in the order of severity, as are the rows of
    ``allowed``. ``weights`` are the classes' relative chances of being left unresolved.
    """

    classes: Classes
    sticks: Ints
    allowed: Bools
    weights: Floats

    @classmethod
    def of(cls, classes: Classes, allowed: Bools, stick_order: Any, given: Any) -> "Outcome":
        if not isinstance(given, Mapping | None):
            raise SkepiError("unresolved_weights must be a dict by class, such as {'death': 0.5}.")
        weights = np.ones(len(classes.order))
        for name, weight in (given or {}).items():
            (k,) = classes.positions([name], "In unresolved_weights,")
            weights[k] = check_number(f"The weight of {name!r}", weight, 0)
        return cls(classes, classes.sticks(stick_order, allowed), allowed, weights)

    def weighted(self, allowed: Bools) -> Floats:
        """In stick order."""
        weights = np.where(allowed.sum(axis=0) > 1, self.weights[:, None], 1.0)
        return np.where(allowed, weights, 0.0)[self.sticks]


@dataclass(frozen=True)
class StickModel:
    """``coef`` is shaped (chain, draw, stick, term), for scaled terms.

    Results have their classes on the first axis, in order of severity.
    """

    study: Study
    terms: Terms
    outcome: Outcome
    settings: Settings
    mode: Floats
    coef: Floats

    @classmethod
    def of(cls, study: Study, terms: Terms, outcome: Outcome, settings: Settings) -> "StickModel":
        settings.check_memory(len(study.exposures), len(outcome.sticks) - 1)
        if outcome.allowed.all():
            raise SkepiError("Every outcome is wholly unknown, so there is nothing to learn from.")
        design = terms.design(study.exposures, study.dense_confounders)
        posterior = Posterior.of(design, outcome.weighted(outcome.allowed), settings.precisions)
        mode = Mode.of(posterior)
        model = cls(study, terms, outcome, settings, mode.coef, _sample(posterior, mode, settings))
        if settings.sampler != "laplace":
            warn_unless_converged(model.diagnostics, "Raise n_draws and n_warmup.")
        return model

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        broken = [self.outcome.classes.order[k] for k in self.outcome.sticks[:-1]]
        labels = [f"{stick}: {term}" for stick in broken for term in self.terms.names]
        return diagnose({"coef": (self.terms.in_units(self.coef), labels)})

    def refitted(self, outcome: Outcome) -> "StickModel":
        return self.of(self.study, self.terms, outcome, self.settings)

    @property
    def design(self) -> Floats:
        return self.design_of(self.study)

    def design_of(self, study: Study) -> Floats:
        return self.terms.design(study.exposures, study.dense_confounders)

    def draws(self, most: int | None = None) -> Floats:
        """All chains' draws, or ``most`` of them evenly spaced."""
        pooled = np.concatenate(self.coef)
        count = min(most or len(pooled), len(pooled))
        return pooled[np.linspace(0, len(pooled) - 1, count).astype(int)]

    def log_probabilities(self, design: Floats) -> Floats:
        """Shaped (classes, draws, rows)."""
        draws, n_classes = self.draws(), len(self.outcome.sticks)
        check_memory(
            4 * n_classes * len(draws), len(design), "The draws", "Take fewer rows at a time."
        )
        return self._by_severity(log_probabilities(draws.transpose(1, 0, 2) @ design.T))

    def mean_log_probabilities(self, design: Floats) -> Floats:
        """The log of the posterior mean, shaped (classes, rows)."""
        means = np.empty((len(self.outcome.sticks), len(design)))
        for rows, eta in self._predictors(design):
            means[:, rows] = break_sticks(eta)[0].mean(axis=1)
        logs = self._by_severity(np.log(means + 1e-300))
        for row in np.flatnonzero(means.min(axis=0) < 1e-200):
            each = self.log_probabilities(design[[row]])
            logs[:, row] = logsumexp(each, axis=(1, 2)) - np.log(each.shape[1])
        return logs

    def resolved(self, design: Floats, allowed: Bools) -> Floats:
        """The probabilities given the classes allowed, shaped (classes, rows)."""
        result, unsure = allowed.astype(float), np.flatnonzero(allowed.sum(axis=0) > 1)
        weights = self.outcome.weighted(allowed[:, unsure])[:, None]
        for rows, eta in self._predictors(design[unsure]):
            given = resolve(eta, weights[:, :, rows])[1]
            result[:, unsure[rows]] = self._by_severity(given.mean(axis=1))
        return result

    def imputed(
        self, design: Floats, allowed: Bools, n_draws: int, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Ints]]:
        """For each of some draws, the classes' probabilities and a class for each row."""
        draws, weights = self.draws(), self.outcome.weighted(allowed)
        for k in np.linspace(0, len(draws) - 1, n_draws).astype(int):
            predictors = draws[k] @ design.T
            classes = self.outcome.sticks[draw_classes(resolve(predictors, weights)[1], rng)]
            yield self._by_severity(break_sticks(predictors)[0]), classes

    def average_probabilities(self, design: Floats, most: int) -> Floats:
        """Over the rows, shaped (classes, draws)."""
        total = sum(break_sticks(eta)[0].sum(axis=2) for _, eta in self._predictors(design, most))
        return self._by_severity(np.divide(total, len(design)))

    def _predictors(
        self, design: Floats, most: int | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """For each block of rows, shaped (sticks, draws, rows)."""
        draws = self.draws(most).transpose(1, 0, 2)
        flat, size = draws.reshape(-1, draws.shape[2]), max(_CELLS // draws.shape[1], 8)
        for start in range(0, len(design), size):
            rows = slice(start, start + size)
            yield rows, (flat @ design[rows].T).reshape(*draws.shape[:2], -1)

    def _by_severity(self, values: Floats) -> Floats:
        return values[np.argsort(self.outcome.sticks)]


def _sample(posterior: Posterior, mode: Mode, settings: Settings) -> Floats:
    rng, kind = np.random.default_rng(settings.seed), SAMPLERS[settings.sampler]
    # Rounding can flip an eigenvector, and with it every draw. The triangular root is unique.
    upper = np.linalg.qr(mode.root.T).R
    mode = replace(mode, root=upper.T * np.sign(np.diagonal(upper)))
    if kind is None:
        return mode.approximate(posterior, (settings.n_chains, settings.n_draws), rng)
    chains: list[Any] = [
        kind(posterior, mode, settings.n_warmup, own) for own in rng.spawn(settings.n_chains)
    ]
    chains, draws = run_chains(chains, settings.n_draws, settings.n_jobs)
    n_divergent = sum(chain.n_divergent for chain in chains)
    if n_divergent > settings.n_chains * settings.n_draws / 100:
        warn(
            f"{n_divergent} of the paths diverged, so part of the posterior may be missed. Raise "
            "n_warmup, narrow the priors, or compare with sampler='gibbs'.",
            ConvergenceWarning,
        )
    return np.array(draws)
