"""New days, assigned to each draw's clusters by their exposures alone."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import wishart

from skepi._arrays import Floats
from skepi.data.study import Study
from skepi.exceptions import ExtrapolationWarning, SkepiError, check_memory, listed, warn
from skepi.families import Poisson
from skepi.inference.chains import credible
from skepi.inference.checks import checked_outcome
from skepi.profile.posterior import Posterior
from skepi.profile.sampler.chain import Draw
from skepi.solver.fit import fit_glm

_PRIOR_DRAWS = 200
_MOST_LEVERAGE = 0.9


class NewDays:
    """Only occupied clusters take them: under the prior, a new one's mean rate is infinite."""

    def __init__(self, posterior: Posterior, exposures: Floats) -> None:
        from skepi.profile.components.exposures import Exposures

        self.posterior, self.model, self.exposures = posterior, posterior.model, exposures
        self.data = Exposures.of(self.model.scale.scores(exposures))

    def assigned(self) -> Iterator[tuple[Draw, Floats, Floats]]:
        """Each draw, its clusters' probabilities shaped (clusters, days), and the log density."""
        for draw in self.posterior.detailed:
            roots, floor = draw.values["roots"].astype(float), self.model.exposure_prior.floor
            logs = self.data.log_densities(draw.values["means"], roots, floor)
            logs += np.log(np.bincount(draw.labels))[:, None]
            highest = logs.max(axis=0)
            weights = np.exp(np.maximum(logs - highest, -600))
            totals = weights.sum(axis=0)
            yield draw, weights / totals, highest + np.log(totals)

    def membership(self) -> Floats:
        total = 0.0
        for draw, probabilities, _ in self.assigned():
            shares = self.posterior.overlap(draw)
            total = total + probabilities.T @ (shares / shares.sum(axis=1, keepdims=True))
        return np.divide(total, len(self.posterior.detailed))

    def rate_ratios(self) -> Floats:
        total = sum(np.exp(_centred(draw)) @ p for draw, p, _ in self.assigned())
        return np.divide(total, len(self.posterior.detailed))

    def novelty(self) -> Floats:
        """The probability that each day belongs to none of the clusters seen."""
        fresh, total = self._prior_log_density(), np.zeros(len(self.exposures))
        for draw, _, log_density in self.assigned():
            total = total + 1 / (
                1 + np.exp(np.minimum(log_density - fresh, 600)) / draw.concentration
            )
        return np.divide(total, len(self.posterior.detailed))

    def expected(self, study: Study) -> Iterator[Floats]:
        """Each draw's expected counts."""
        baselines = self.baselines(study)
        for (draw, probabilities, _), baseline in zip(self.assigned(), baselines, strict=True):
            yield baseline * (_mean_rates(draw) @ probabilities)

    def intervals(
        self, baselines: Iterator[Floats], alpha: float, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Of the counts: each draw picks a cluster, an error and Poisson noise for each day."""
        n_draws, n_days = len(self.posterior.detailed), len(self.exposures)
        check_memory(2 * n_draws, n_days, "The predictive draws", "Predict fewer days at a time.")
        counts, expected = np.empty((n_draws, n_days)), np.zeros(n_days)
        for row, (draw, probabilities, _), baseline in zip(
            counts, self.assigned(), baselines, strict=True
        ):
            expected += baseline * (_mean_rates(draw) @ probabilities)
            clusters = (probabilities[:-1].cumsum(axis=0) < rng.random(n_days)).sum(axis=0)
            noise = draw.values["sigma"] * rng.standard_normal(n_days)
            row[:] = rng.poisson(
                np.minimum(baseline * np.exp(draw.values["effects"][clusters] + noise), 1e15)
            )
        table = pd.DataFrame({"expected": expected / n_draws, **credible(counts, alpha, "median")})
        return table.drop(columns="median").assign(new_cluster=self.novelty())

    def baselines(self, study: Study) -> Iterator[Floats]:
        """Each draw's expected counts, but for the cluster's effect and the error."""
        baseline = self.model.baseline
        assert baseline is not None
        design, expected = baseline.design(study), baseline.expected(study)
        strata = self.model.strata_of(study)
        for draw in self.posterior.detailed:
            yield expected * np.exp(design @ draw.values["coef"] + draw.values["levels"][strata])

    def _prior_log_density(self) -> Floats:
        """By averaging over fixed draws of the precision, with the mean integrated out."""
        prior = self.model.exposure_prior
        width = len(prior.mean)
        white = wishart.rvs(prior.df, np.eye(width), _PRIOR_DRAWS, np.random.default_rng(0))
        values, vectors = np.linalg.eigh(white.reshape(-1, width, width))
        # With few degrees of freedom some draws are all but singular. They add nothing to the mean.
        factors = np.linalg.cholesky(prior.scatter) @ vectors / np.sqrt(values.clip(1e-6))[:, None]
        covariances = factors @ factors.mT + np.diag(prior.mean_sd**2)
        roots = np.linalg.cholesky(np.linalg.inv(covariances)).mT.copy()
        logs = self.data.log_densities(
            np.tile(prior.mean, (_PRIOR_DRAWS, 1)), roots, 0 * prior.floor
        )
        return np.asarray(logsumexp(logs, axis=0) - np.log(_PRIOR_DRAWS))


def _mean_rates(draw: Draw) -> Floats:
    """The clusters' rates, averaged over the lognormal error."""
    return np.exp(draw.values["effects"] + draw.values["sigma"] ** 2 / 2)


def _centred(draw: Draw) -> Floats:
    """The clusters' log rates, less that of the average day."""
    return draw.values["effects"] - draw.values["effects"][draw.labels].mean()


def compare_scenarios(
    posterior: Posterior, study: Study, changed: Floats, alpha: float
) -> pd.DataFrame:
    """``study`` is the baseline. ``changed`` has exposures for all its rows, usable or not."""
    if len(changed) != study.frame.n_given:
        raise SkepiError(
            f"The baseline has {study.frame.n_given} rows but the scenario has "
            f"{len(changed)}. Give one row of exposures for each baseline day."
        )
    arms = [NewDays(posterior, x) for x in (study.exposures, changed[study.frame.rows])]
    before, after = (np.array([e.sum() for e in arm.expected(study)]) for arm in arms)
    changes = {"percent change": 100 * (after / before - 1), "counts avoided": before - after}
    table = pd.DataFrame(
        {name: credible(draws, alpha, "estimate") for name, draws in changes.items()}
    ).T
    table["probability_of_a_fall"] = (after < before).mean()
    return table.assign(
        days=len(study.exposures),
        days_outside=_count_outside(arms[1]),
        relative_to="the baseline exposures",
    )


def _count_outside(days: NewDays) -> int:
    """The days beyond the range or the clusters seen, with a warning if they are many."""
    seen = days.model.study.exposures
    beyond = (days.exposures < np.nanmin(seen, axis=0)) | (days.exposures > np.nanmax(seen, axis=0))
    n_outside = int((beyond.any(axis=1) | (days.novelty() > 0.5)).sum())
    if n_outside > len(beyond) / 20:
        names = np.array(days.model.scale.names)[beyond.any(axis=0)].tolist()
        warn(
            f"{n_outside} of the scenario's {len(beyond)} days lie outside the exposures "
            f"seen{f' (in {listed(names)})' if names else ''}. They get the risk of the cluster "
            "that fits them best, which need not be the nearest, so the change may be wrong.",
            ExtrapolationWarning,
        )
    return n_outside


def held_out_intervals(
    posterior: Posterior, study: Study, alpha: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Refit the adjustment with the clusters' effects as an offset, leaving out each day."""
    days, counts = NewDays(posterior, study.exposures), checked_outcome(study, Poisson)
    ratios = days.rate_ratios()
    counts = counts.shifted(np.log(ratios))
    fit = fit_glm(counts, study.dense_confounders)
    changes = fit.change_in_fit(np.linalg.cholesky(fit.solve(np.eye(fit.rank))))
    shares = fit.means * counts.strata.inverse_totals(fit.means)[counts.strata.codes]
    leverage = shares + (changes**2).sum(axis=1)
    known = (leverage < _MOST_LEVERAGE) & (fit.means > 0)
    odds = np.divide(leverage, (1 - leverage) * fit.means, out=np.zeros(len(ratios)), where=known)
    without = np.maximum(fit.means - odds * fit.means * (counts.y - fit.means), 0) / ratios
    spreads = np.sqrt(np.log1p(odds * fit.dispersion))

    def baselines() -> Iterator[Floats]:
        for draw in posterior.detailed:
            level = draw.values["effects"][draw.labels].mean() + draw.values["sigma"] ** 2 / 2
            yield without * np.exp(
                spreads * rng.standard_normal(len(ratios)) - spreads**2 / 2 - level
            )

    table = days.intervals(baselines(), alpha, rng)
    table.insert(0, "observed", counts.y)
    table["inside"] = table.observed.between(table.lower, table.upper).astype(float)
    table.loc[~known, ["expected", "lower", "upper", "inside"]] = np.nan
    return table
