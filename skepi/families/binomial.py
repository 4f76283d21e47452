"""Yes or no, with a logit link: among independent people, or within matched sets."""

from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from skepi._arrays import Bools, Floats, Ints
from skepi.data.study import Study
from skepi.exceptions import SkepiError, TooFewDaysError, listed
from skepi.families.family import Family, FittedValues
from skepi.families.matched import SeveralCases
from skepi.families.strata import Strata


class Binomial(Family):
    """Logistic regression, with one intercept. Given strata, ``of`` gives ``MatchedSets``."""

    measure, events, dispersion = "odds_ratio", "cases", 1.0

    @classmethod
    def of(
        cls,
        y: Floats,
        strata: Ints | None = None,
        offset: Floats | None = None,
        sample_weight: Floats | None = None,
    ) -> Family:
        if strata is not None and cls is Binomial:
            return MatchedSets.of(y, strata, offset, sample_weight)
        return super().of(y, strata, offset, sample_weight)

    def at(self, predictor: Floats | float) -> FittedValues:
        if not self.informative.any():
            return FittedValues(self.y, 0 * self.y, 0 * self.y, 0.0)
        eta = predictor + self.offset
        return self.at_log_odds(eta + self.intercept(eta))

    def at_log_odds(self, log_odds: Floats) -> FittedValues:
        """The fitted values of independent people, with no offset or intercept added."""
        seen, unseen = self._chances(log_odds)
        residuals, weight = self._signs * unseen, self.sample_weight
        log_likelihood = float(weight @ np.log(seen))
        return FittedValues(
            self.y - residuals, weight * residuals, weight * seen * unseen, log_likelihood
        )

    def deviance(self, fitted: FittedValues) -> float:
        return -2 * fitted.log_likelihood

    def predict(self, trained: Floats, predictor: Floats, strata: Ints) -> Floats:
        return expit(predictor + self.intercept(trained))

    def check(self, study: Study) -> None:
        if not ((self.y == 0) | (self.y == 1)).all():
            values = listed(f"{value:g}" for value in np.unique(self.y))
            raise SkepiError(
                f"Only binary classification is supported: y must be 1 for yes and 0 for no, but "
                f"it holds {values}. Pass a comparison, such as X['diabetes'] == 1. For a count "
                "or a continuous measurement, use family='poisson' or 'normal'."
            )
        if np.ptp(self.y) == 0:
            raise TooFewDaysError(
                f"y is {self.y[0]:g} on all {len(self.y)} usable sample(s), which is one class. It "
                "needs both cases and controls."
            )

    @cached_property
    def cases(self) -> Floats:
        return self.strata.totals(self.y)

    @cached_property
    def informative(self) -> Bools:
        return (self.cases > 0) & (self.cases < self.strata.sizes)

    @property
    def on_boundary(self) -> Bools:
        return np.ones(len(self.y), dtype=bool)

    @cached_property
    def _signs(self) -> Floats:
        return 2 * self.y - 1

    def _chances(self, eta: Floats) -> tuple[Floats, Floats]:
        """Of the outcome seen and of the other. Each keeps its digits when it is near zero."""
        odds = np.exp(np.clip(-self._signs * eta, -600, 600))
        seen = 1 / (1 + odds)
        return seen, odds * seen

    def intercept(self, eta: Floats) -> float:
        """That at which the cases expected are those seen, by Newton's method within a bracket."""
        weight = self.sample_weight
        crude, signed = logit(weight @ self.y / weight.sum()), weight * self._signs
        low, high, intercept = crude - eta.max(), crude - eta.min(), crude - eta.mean()
        for _ in range(100):
            seen, unseen = self._chances(eta + intercept)
            step = signed @ unseen / (weight @ (seen * unseen))
            if not abs(step) > 1e-7:
                return float(intercept + step)
            low, high = (intercept, high) if step > 0 else (low, intercept)
            intercept = intercept + step if low < intercept + step < high else (low + high) / 2
        return float(intercept)


class MatchedSets(Binomial):
    """The conditional logit: the chance of these cases, given how many each stratum has.

    To pick a set's controls, with the signs reversed, is the same as to pick its cases. So the
    fewer are picked, and a set with one case or one control has the closed form of shares.
    """

    @property
    def log_weight_slope(self) -> float:  # type: ignore[override]
        return np.inf if self._several else 1.0

    def at(self, predictor: Floats | float) -> FittedValues:
        eta = self._set_signs * (predictor + self.offset)
        chances, logs = self.strata.shares(eta)
        chances, logs = chances * self._in_use, logs * self._picked
        weights = chances.copy()
        for sets in self._several:
            chances[sets.rows], weights[sets.rows], logs[sets.rows] = sets.at(eta)
        residuals, weight = self._set_signs * (self._picked - chances), self.sample_weight
        return FittedValues(
            self.y - residuals, weight * residuals, weight * weights, float(weight @ logs)
        )

    def exact_information(self, columns: Floats, predictor: Floats) -> Floats | None:
        if not self._several:
            return None
        eta, centred, weights = self._one_case_terms(columns, predictor)
        several = sum(sets.information(eta, centred, self.sample_weight) for sets in self._several)
        return centred.T @ (centred * weights[:, None]) + several

    def information_gradient(self, columns: Floats, predictor: Floats, metric: Floats) -> Floats:
        """The gradient of ``trace(metric @ information)``, for a symmetric ``metric``."""
        eta, centred, weights = self._one_case_terms(columns, predictor)
        centred *= self._set_signs[:, None]
        gradient = (weights * np.einsum("ij,ij->i", centred @ metric, centred)) @ centred
        for sets in self._several:
            gradient += sets.information_gradient(eta, centred, self.sample_weight, metric)
        return np.asarray(gradient)

    def predict(self, trained: Floats, predictor: Floats, strata: Ints) -> Floats:
        """Each row's chance of being a case, among the rows given of its set.

        A set has as many cases as in training. One that is new, with a code past those, has one.
        """
        sets, order = Strata.of(strata), np.argsort(strata, kind="stable")
        n_cases = np.append(self.cases, np.ones(sets.count))[strata]
        ranks = np.empty(len(strata))
        ranks[order] = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
        return MatchedSets.of(1.0 * (ranks < n_cases), strata).at(predictor).means

    def check(self, study: Study) -> None:
        super().check(study)
        if not self.informative.any():
            raise TooFewDaysError("No matched set holds both a case and a control. Check strata.")
        clusters = None if study.clusters is None else study.clusters.codes
        for values, name, remedy in (
            (study.weights, "sample_weight", "Give all its members the set's weight"),
            (clusters, "cluster", "Cluster by a unit that holds whole sets, such as the site"),
        ):
            if values is not None and self.strata.below_highest(1.0 * values).any():
                raise SkepiError(f"{name} varies within a matched set. {remedy}.")

    def _one_case_terms(self, columns: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        """The signed predictor, the centred columns, and the weights of the sets in closed form."""
        eta = self._set_signs * (predictor + self.offset)
        shares = self.strata.shares(eta)[0]
        weights = shares * self._in_use * self.sample_weight
        for sets in self._several:
            weights[sets.rows] = 0
        return eta, self.strata.centre(columns, shares), weights

    @cached_property
    def _set_signs(self) -> Floats:
        """-1 on the rows of a set with more cases than controls, whose controls are picked."""
        return np.where(2 * self.cases > self.strata.sizes, -1.0, 1.0)[self.strata.codes]

    @cached_property
    def _in_use(self) -> Bools:
        return self.informative[self.strata.codes]

    @cached_property
    def _picked(self) -> Floats:
        return 1.0 * (self._signs == self._set_signs)

    @cached_property
    def _several(self) -> list[SeveralCases]:
        return SeveralCases.by_size(self.strata, self._picked)
