"""A study set up for sampling: scaled exposures and confounders, and their priors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skepi._arrays import Floats
from skepi.data.labels import match_labels
from skepi.data.study import Study
from skepi.data.variables import OUTCOME
from skepi.exceptions import TooFewDaysError, check_memory
from skepi.inference.model import counts_of
from skepi.profile.priors import ExposurePrior, Priors
from skepi.profile.scale import ExposureScale
from skepi.solver.basis import Basis
from skepi.solver.fit import whiten


@dataclass(frozen=True)
class Baseline:
    """The counts' expectation and the confounders, as the sampler sees them.

    Confounders that repeat others or the strata are not among ``columns``. The rest are centred
    and have unit standard deviation, so that their prior does not depend on their units.
    """

    log_rate: float
    basis: Basis
    columns: Any
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, study: Study) -> "Baseline":
        counts = counts_of(study)
        n_rows, width = study.dense_confounders.shape
        check_memory(max(n_rows, width), 12 * width, "The confounders", "Use fewer, or strata=.")
        basis = whiten(counts, study.dense_confounders, counts.null_means)[0]
        columns = np.flatnonzero(basis.transform.any(axis=1))
        if counts.df <= len(columns):
            raise TooFewDaysError(
                f"The {n_rows} usable rows leave no degrees of freedom after the strata and "
                f"{len(columns)} columns. Use more rows, wider strata or fewer terms."
            )
        offset = np.zeros(n_rows) if study.offset is None else study.offset
        log_rate = float(np.log(study.y.sum()) - np.logaddexp.reduce(offset))
        used = study.dense_confounders[:, columns]
        return cls(log_rate, basis, columns, used.mean(axis=0), used.std(axis=0))

    def design(self, study: Study) -> Floats:
        return np.ascontiguousarray(
            (study.dense_confounders[:, self.columns] - self.centre) / self.spread
        )

    def expected(self, study: Study) -> Floats:
        offset = np.zeros(len(study.dense_confounders)) if study.offset is None else study.offset
        return np.exp(self.log_rate + offset)


@dataclass(frozen=True)
class ProfileModel:
    """``baseline`` is None if there are no counts."""

    study: Study
    scale: ExposureScale
    priors: Priors
    exposure_prior: ExposurePrior
    baseline: Baseline | None

    @classmethod
    def of(
        cls, study: Study, names: list[str], logged: list[str], priors: Priors
    ) -> "ProfileModel":
        baseline = Baseline.of(study) if OUTCOME in study.frame.readings else None
        scale = ExposureScale.of(study.exposures, names, logged)
        return cls(
            study,
            scale,
            priors,
            priors._of_exposures(scale.scores(study.exposures), scale),
            baseline,
        )

    def start(self, starts: list[int], rng: np.random.Generator, n_warmup: int) -> list[Any]:
        """A chain from each of these numbers of clusters."""
        from skepi.profile.components.exposures import NormalExposures
        from skepi.profile.components.outcome import PoissonOutcome
        from skepi.profile.sampler.chain import ProfileChain

        study, scores = self.study, self.scale.scores(self.study.exposures)
        settings = self.priors._of_concentration(), n_warmup
        prior, chains = self.priors._of_outcome(), []
        for n_clusters, own in zip(starts, rng.spawn(len(starts)), strict=True):
            outcome = None
            if self.baseline is not None:
                strata = None if study.strata is None else self.strata_of(study)
                arrays = self.baseline.expected(study), self.baseline.design(study)
                outcome = PoissonOutcome(self.study.y, *arrays, strata, prior)
            exposures = NormalExposures(scores, self.exposure_prior)
            chains.append(ProfileChain.start(exposures, outcome, n_clusters, own, *settings))
        return chains

    def strata_of(self, study: Study) -> Any:
        known = self.study.strata
        if known is None or study.strata is None:
            return np.zeros(len(study.dense_confounders), dtype=np.intp)
        return match_labels(study.strata, known.categories, "stratum")
