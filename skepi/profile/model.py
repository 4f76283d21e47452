"""A study set up for sampling: scaled exposures and confounders, and their priors."""

from dataclasses import dataclass

import numpy as np

from skepi._arrays import Floats, Ints
from skepi.data.labels import match_labels
from skepi.data.study import Study
from skepi.data.variables import OUTCOME
from skepi.exceptions import TooFewDaysError, check_memory
from skepi.families import Poisson
from skepi.inference.checks import checked_outcome
from skepi.profile.components.component import Component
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
    columns: Ints
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, study: Study) -> "Baseline":
        counts = checked_outcome(study, Poisson)
        n_rows, width = study.dense_confounders.shape
        check_memory(max(n_rows, width), 12 * width, "The confounders", "Use fewer, or strata=.")
        basis = whiten(counts, study.dense_confounders)[0]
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
    def of(cls, study: Study, logged: list[str], priors: Priors) -> "ProfileModel":
        baseline = Baseline.of(study) if OUTCOME in study.frame.readings else None
        scale = ExposureScale.of(study.exposures, study.exposure_names, logged)
        return cls(
            study,
            scale,
            priors,
            priors._of_exposures(scale.scores(study.exposures), scale),
            baseline,
        )

    def components(self) -> list[Component]:
        """New ones, for one chain. They load numba, so they are imported only here."""
        from skepi.profile.components.exposures import NormalExposures
        from skepi.profile.components.outcome import PoissonOutcome

        study, baseline, prior = self.study, self.baseline, self.priors._of_outcome()
        exposures = NormalExposures(self.scale.scores(study.exposures), self.exposure_prior)
        if baseline is None:
            return [exposures]
        strata = None if study.strata is None else self.strata_of(study)
        expected, design = baseline.expected(study), baseline.design(study)
        return [exposures, PoissonOutcome(study.y, expected, design, strata, prior)]

    def strata_of(self, study: Study) -> Ints:
        known = self.study.strata
        if known is None or study.strata is None:
            return np.zeros(len(study.dense_confounders), dtype=np.intp)
        return match_labels(study.strata, known.categories, "stratum")
