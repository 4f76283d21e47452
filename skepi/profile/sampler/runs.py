"""A run of chains that can go on, and the analyses that start new ones."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from skepi._parameters import check_count
from skepi.exceptions import check_memory
from skepi.inference.chains import run_chains
from skepi.profile.model import ProfileModel
from skepi.profile.posterior import MOST_DETAILED, Posterior
from skepi.profile.sampler.chain import Draw, ProfileChain


@dataclass(frozen=True)
class Run:
    posterior: Posterior
    chains: list[ProfileChain]
    starts: list[int]
    seed: int

    @classmethod
    def of(
        cls,
        model: ProfileModel,
        starts: list[int],
        n_warmup: int,
        n_draws: int,
        seed: int,
        n_jobs: int | None,
    ) -> "Run":
        from skepi.profile.sampler.sweep import Sampler  # it loads numba

        rng, prior = np.random.default_rng(seed), model.priors._of_concentration()
        chains = [
            ProfileChain(Sampler.init(model.components(), n_clusters, prior, n_warmup, own))
            for n_clusters, own in zip(starts, rng.spawn(len(starts)), strict=True)
        ]
        chains, draws = _sample(chains, n_draws, n_jobs)
        return cls(Posterior.of(model, draws, rng), chains, starts, seed)

    def resumed(self, n_draws: int, discard: bool, n_jobs: int | None) -> "Run":
        """The chains are copied, so that an interruption leaves this run as it was."""
        _check_draws(self.posterior.model, n_draws * len(self.chains))
        chains, draws = _sample(deepcopy(self.chains), n_draws, n_jobs)
        old = self.posterior
        posterior = (
            Posterior.of(old.model, draws, self.generator()) if discard else old.extended(draws)
        )
        return replace(self, posterior=posterior, chains=chains)

    def generator(self) -> np.random.Generator:
        """The same each time, so that a fitted model always gives the same answers."""
        return np.random.default_rng(self.seed)


def starts_of(
    model: ProfileModel,
    initial_clusters: int | Sequence[int],
    n_chains: int,
    n_warmup: int,
    n_draws: int,
) -> list[int]:
    """The number of clusters that each chain starts from, if such chains fit in memory."""
    given = [check_count("initial_clusters", k) for k in np.ravel(initial_clusters).tolist() or [0]]
    (n_days, width), n_confounders = model.study.exposures.shape, _n_confounders(model)
    n_clusters = min(max(given[:n_chains]), n_days)
    check_memory(n_days, 3 * n_clusters, "The first clusters", "Lower initial_clusters.")
    state = n_days * (width + 2 * n_confounders + 25) + n_clusters * width**2 + 1000
    check_memory(n_chains, state + 20 * n_warmup, "The chains", "Lower n_chains or n_warmup.")
    _check_draws(model, n_chains * n_draws)
    return [given[k % len(given)] for k in range(n_chains)]


def _n_confounders(model: ProfileModel) -> int:
    return len(model.baseline.columns) if model.baseline else 0


def _check_draws(model: ProfileModel, n_kept: int) -> None:
    size = len(model.study.exposures) // 8 + 3 * _n_confounders(model) + 100
    remedy = "Lower n_chains, or take fewer draws at a time and go on with resume()."
    check_memory(n_kept, size, "The draws", remedy)


def _sample(
    chains: list[ProfileChain], n_draws: int, n_jobs: int | None
) -> tuple[list[ProfileChain], list[list[Draw]]]:
    n_kept = n_draws * len(chains)
    for chain in chains:
        chain.detail_every, chain.n_draws = -(-n_kept // MOST_DETAILED), 0
    return run_chains(chains, n_draws, n_jobs)


def sensitivity(
    run: Run, concentrations: Sequence[tuple[float, float] | float], n_jobs: int | None
) -> pd.DataFrame:
    main, model = run.posterior, run.posterior.model
    analyses = {
        f"concentration {prior}": (
            replace(model, priors=replace(model.priors, concentration=prior)),
            run.starts,
        )
        for prior in concentrations
    }
    for other, _ in analyses.values():
        other.priors._of_concentration()  # refuse a bad one before any long work
    analyses |= {f"start with {k}": (model, [k] * len(run.starts)) for k in (1, 30)}
    lengths = run.chains[0].sampler.n_warmup, main.arrays["n_clusters"].shape[1]
    rows = {"main": _outline(main, main)}
    for k, (name, (other, starts)) in enumerate(analyses.items(), start=1):
        rows[name] = _outline(Run.of(other, starts, *lengths, run.seed + k, n_jobs).posterior, main)
    return pd.DataFrame(rows.values(), pd.Index(rows, name="analysis"))


def _outline(posterior: Posterior, main: Posterior) -> dict[str, float]:
    row = {
        "clusters": len(posterior.sizes),
        "mean_n_clusters": posterior.arrays["n_clusters"].mean(),
        "agreement": adjusted_rand_score(main.labels, posterior.labels),
    }
    if posterior.model.baseline is not None:
        ratios = np.median(posterior.pooled("cluster_rate_ratio"), axis=0)
        row |= {"lowest_ratio": ratios.min(), "highest_ratio": ratios.max()}
    return row | {"r_hat": posterior.diagnostics.r_hat.max()}
