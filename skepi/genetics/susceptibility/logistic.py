"""Logistic and conditional logistic fits, by maximum likelihood or with Firth's penalty."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skepi._arrays import Bools, Floats, Ints
from skepi.families.binomial import Binomial, MatchedSets
from skepi.families.family import FittedValues
from skepi.families.strata import Strata
from skepi.genetics.susceptibility.firth import Likelihood, Profile, firth_estimate, spectrum
from skepi.solver.basis import Basis
from skepi.solver.fit import fit_glm


@dataclass(frozen=True)
class LogisticFit:
    """The coefficients of the likelihood's columns, of which any intercept is the last."""

    basis: Basis
    likelihood: Likelihood
    coef: Floats

    def penalised(self) -> Self:
        """Firth's estimate, which is always finite and lacks the first-order small-sample bias."""
        return replace(self, coef=firth_estimate(self.likelihood, self.coef))

    def profile(self, contrast: Floats) -> Profile:
        """For a fit that is ``penalised``."""
        return Profile(self.likelihood, self.coef, self._directions(contrast[None])[0])

    def estimates(self, contrasts: Floats) -> Floats:
        return self._directions(contrasts) @ self.coef

    def covariance_of(self, contrasts: Floats, clusters: Ints | None = None) -> Floats:
        """From the information, or else the jackknife over two or more clusters of rows.

        Each cluster is left out by one Newton step. The plain sandwich is too small unless the
        clusters are many, since a fit follows the noise of each.
        """
        directions, (fitted, information) = self._directions(contrasts), self._at
        if clusters is None:
            # Not by the inverse: if one estimate runs away, its rounding swamps the others' errors.
            values, vectors = spectrum(information)
            roots = directions @ vectors / np.sqrt(values)
            return np.asarray(roots @ roots.T)
        family, columns = self.likelihood.family, self.likelihood.columns
        matched, shifts = isinstance(family, MatchedSets), []
        # A penalty moves the scores off zero. Each independent set or person has an equal part.
        mean_score = fitted.scores @ columns / (family.strata.count if matched else len(columns))
        for label in np.unique(clusters):
            rows = np.flatnonzero(clusters == label)
            own = _family(family.y[rows], family.strata.codes[rows] if matched else None)
            own_information = Likelihood(own, columns[rows]).at(self.coef)[1]
            n_units = own.strata.count if matched else len(rows)
            score = fitted.scores[rows] @ columns[rows] - n_units * mean_score
            rest = np.linalg.pinv(information - own_information, 1e-9, hermitian=True)
            shifts.append(directions @ rest @ score)
        return np.transpose(shifts) @ shifts * (1 - 1 / len(shifts))

    @cached_property
    def _at(self) -> tuple[FittedValues, Floats]:
        return self.likelihood.at(self.coef)

    def _directions(self, contrasts: Floats) -> Floats:
        directions = np.zeros((len(contrasts), len(self.coef)))
        directions[:, : self.basis.transform.shape[1]] = contrasts @ self.basis.transform
        return directions


def informative(case: Bools, sets: Ints | None) -> Bools:
    """The rows whose matched set holds both a case and a control."""
    if sets is None:
        return np.ones(len(case), dtype=bool)
    cases, sizes = np.bincount(sets, case), np.bincount(sets)
    return np.asarray(((cases > 0) & (cases < sizes))[sets])


def fit_logistic(design: Floats, case: Bools, sets: Ints | None = None) -> LogisticFit:
    """Maximise the likelihood, with an intercept, or conditional on each set's number of cases.

    Under separation the likelihood still converges, and the variance of whatever runs away is huge.
    """
    family = _family(case, sets)
    fit = fit_glm(family, design)
    # Firth's searches take their steps on columns with a weighted mean square of 1.
    scale = np.sqrt(family.null.weights.sum())
    columns, coef = fit.information.predictor(scale * np.eye(fit.rank)), fit.basis_coef / scale
    if sets is None:
        coef = np.append(coef, family.intercept(columns @ coef))
        columns = np.column_stack([columns, np.ones(len(case))])
    basis = replace(fit.basis, transform=scale * fit.basis.transform)
    return LogisticFit(basis, Likelihood(family, columns), coef)


def label_variances(design: Floats, case: Bools) -> Floats:
    """p(1 - p) by an unmatched model: largest where cases and controls are hard to tell apart."""
    return np.maximum(fit_glm(_family(case, None), design).weights, 1e-12)


def _family(case: Bools | Floats, sets: Ints | None) -> Binomial:
    zeros = np.zeros(len(case))
    if sets is None:
        return Binomial(1.0 * case, Strata.of(zeros.astype(np.intp)), zeros, zeros + 1)
    return MatchedSets(
        1.0 * case, Strata.of(np.unique(sets, return_inverse=True)[1]), zeros, zeros + 1
    )
