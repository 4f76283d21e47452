"""Matched cases and controls whose response to an exposure depends on a few SNPs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.utils import Bunch

from skepi._arrays import Floats, Ints
from skepi._parameters import check_choice, check_count, check_number, generator
from skepi.exceptions import SkepiError, check_memory

_SITES = np.array(["city", "town", "village"])
_SITE_EFFECTS = np.array([0.3, 0.0, -0.3])  # on log exposure
_TYPES = np.array(["control", "mild", "severe"])
_MILD_SHARE = 81 / 205
_SEVERE_LEVELS = np.array([76, 33, 12, 2, 1]) / 124  # the shares of levels 3 to 7
_SMOKER_EFFECTS = np.array([0.3, 0.6])  # on the log odds of mild and of severe disease
_MEDIAN_EXPOSURE = 4.0
_RESPONSES: dict[str, Callable[[Floats], Floats]] = {
    "linear": lambda x: x,
    "threshold": lambda x: 2 * np.maximum(x - 0.5, 0),
    "quadratic": lambda x: x**2 / 2,
    "saturating": lambda x: 1 - np.exp(-2 * x),
    "exponential": lambda x: np.expm1(x) / 2,
}


def make_susceptibility(
    n_cases: int = 205,
    n_controls: int = 179,
    *,
    n_snps: int = 619,
    n_causal: int = 2,
    odds_ratios: tuple[float, float] = (1.8, 3.2),
    snp_odds_ratio: float = 1.2,
    interaction: float = 1.0,
    response: str = "linear",
    exposure_shift: float = 0.0,
    missing: float = 0.02,
    letters: bool = True,
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
) -> Bunch:
    """Simulate a case-control study of asthma, by default 384 children and 619 SNPs.

    Children are drawn from a population in which mild and severe disease follow a multinomial
    logistic model, and are matched on site, sex and age. Smokers at home raise both the exposure
    and the odds. SNPs are independent of each other and, by default, of the population's exposure.

    Parameters
    ----------
    n_cases, n_controls : int
        There are as many matched sets as the smaller of the two, and each holds both kinds.
    n_snps : int
    n_causal : int
        The SNPs in each disease's true score, their standardised count of minor alleles.
    odds_ratios : (float, float)
        For mild and severe disease, per unit of log exposure, at a true score of 0.
    snp_odds_ratio : float
        Per unit of the true score, at an exposure of 4.
    interaction : float
        What each unit of the true score multiplies ``odds_ratios`` by. 1 means no interaction.
    response : {"linear", "threshold", "quadratic", "saturating", "exponential"}
        With x the log of exposure / 4, ``odds_ratios`` are per unit of x, ``2 max(x - 0.5, 0)``,
        ``x^2 / 2``, ``1 - exp(-2x)`` or ``(exp(x) - 1) / 2``. The last is a line in the exposure
        itself. The interaction is always with x.
    exposure_shift : float
        What each unit of either true score adds to the log exposure, from -1 to 1. It makes genes
        and exposure go together in the population, as ancestry can.
    missing : float
        The share of calls that are missing, at random.
    letters : bool
        Genotypes as letter pairs, such as ``"AG"``, or else as counts of the minor allele.
    random_state : int, RandomState or Generator, optional

    Returns
    -------
    sklearn.utils.Bunch
        frame : DataFrame
            ``severity`` (1 for controls, 2 for mild and 3 to 7 for severe cases), ``matched_set``,
            ``site``, ``sex``, ``age``, ``smokers``, ``bmi``, the exposure ``bap`` and the SNPs.
        snps : list of str
            The SNPs' names.
        groups : ndarray of shape (n_rows,)
            ``"control"``, ``"mild"`` or ``"severe"``.
        causal, scores : dict
            For ``"mild"`` and ``"severe"``: the causal SNPs, and each child's true score.

    Examples
    --------
    >>> make_susceptibility(random_state=0).frame.shape
    (384, 627)
    """
    rng = generator(random_state)
    n_cases, n_controls = check_count("n_cases", n_cases), check_count("n_controls", n_controls)
    n_causal = check_count("n_causal", n_causal)
    n_snps = check_count("n_snps", n_snps, 2 * n_causal)
    remedy = "Lower n_cases, n_controls or n_snps."
    check_memory(n_cases + n_controls + 50, 3 * n_snps + 20, "The genotypes", remedy)
    frequencies = rng.uniform(0.05, 0.45, n_snps)
    missing = check_number("missing", missing, 0, 1, closed="left")
    if np.shape(odds_ratios) != (2,):
        raise SkepiError("odds_ratios needs two values: for mild and for severe disease.")
    causal = np.sort(rng.choice(n_snps, (2, n_causal), replace=False))
    frequencies[causal] = rng.uniform(0.25, 0.35, causal.shape)
    population = _Population(
        frequencies[causal],
        np.log([check_number("An odds ratio", ratio, 0.01, 100) for ratio in odds_ratios]),
        np.log(check_number("snp_odds_ratio", snp_odds_ratio, 0.01, 100)),
        np.log(check_number("interaction", interaction, 0.01, 100)),
        _RESPONSES[check_choice("response", response, list(_RESPONSES))],
        check_number("exposure_shift", exposure_shift, -1, 1),
    )

    n_sets, n_rows = min(n_cases, n_controls), n_cases + n_controls
    sets = np.concatenate([np.arange(n_controls), np.arange(n_cases)]) % n_sets
    types = np.zeros(n_rows, dtype=int)
    types[n_controls:] = 1 + (rng.permutation(n_cases) >= round(_MILD_SHARE * n_cases))
    sites = rng.integers(len(_SITES), size=n_sets)[sets]
    counts = rng.binomial(2, frequencies, (n_rows, n_snps))
    counts[:, causal], smokers, log = population.enrol(rng, types, sites)
    traits = {
        "severity": types + 1 + (types == 2) * rng.choice(5, n_rows, p=_SEVERE_LEVELS),
        "matched_set": sets,
        "site": _SITES[sites],
        "sex": rng.choice(["female", "male"], n_sets)[sets],
        "age": 6 + 2 * rng.integers(5, size=n_sets)[sets] + rng.integers(2, size=n_rows),
        "smokers": smokers,
        "bmi": rng.lognormal(np.log(18.5), 0.15, n_rows).round(1),
        "bap": _MEDIAN_EXPOSURE * np.exp(log),
    }
    names = np.array([f"snp{j:03}" for j in range(n_snps)])
    lost = rng.random(counts.shape) < missing
    calls = np.where(lost, np.nan, _spell(rng, counts) if letters else counts)
    genotypes = pd.DataFrame(calls, columns=names, dtype=calls.dtype)
    kinds = _TYPES[1:].tolist()
    return Bunch(
        frame=pd.concat([pd.DataFrame(traits), genotypes], axis=1),
        snps=names.tolist(),
        groups=_TYPES[types],
        causal=dict(zip(kinds, names[causal].tolist(), strict=True)),
        scores=dict(zip(kinds, population.scores(counts[:, causal]).T, strict=True)),
    )


@dataclass(frozen=True)
class _Population:
    """``frequencies`` is shaped (types of disease, causal SNPs). Effects are log odds ratios."""

    frequencies: Floats
    exposure: Floats
    score: float
    interaction: float
    response: Callable[[Floats], Floats]
    shift: float

    def scores(self, counts: Ints) -> Floats:
        p = self.frequencies
        return np.asarray((counts - 2 * p).sum(axis=-1) / np.sqrt((2 * p * (1 - p)).sum(axis=-1)))

    def enrol(
        self, rng: np.random.Generator, types: Ints, sites: Ints
    ) -> tuple[Ints, Ints, Floats]:
        """Draw children at each row's site until one has that row's type of disease."""
        counts = np.zeros((len(types), *self.frequencies.shape), dtype=int)
        smokers, exposure = np.zeros(len(types), dtype=int), np.zeros(len(types))
        rows = np.arange(len(types))
        while n := len(rows):
            counts[rows] = rng.binomial(2, self.frequencies, counts[rows].shape)
            smokers[rows] = rng.poisson(0.8, n)
            s = self.scores(counts[rows])
            usual = _SITE_EFFECTS[sites[rows]] + 0.2 * smokers[rows] + self.shift * s.sum(axis=1)
            exposure[rows] = rng.normal(usual, 0.7)
            x = exposure[rows, None]
            logits = -3 + (self.score + self.interaction * x) * s + self.exposure * self.response(x)
            logits += _SMOKER_EFFECTS * smokers[rows, None]
            chances = softmax(np.column_stack([np.zeros(n), logits]), axis=1)
            rows = rows[rng.random(n) >= chances[np.arange(n), types[rows]]]
        return counts, smokers, exposure


def _spell(rng: np.random.Generator, counts: Ints) -> Any:
    pairs = [("A", "G"), ("G", "A"), ("C", "T"), ("T", "C"), ("A", "C"), ("T", "G")]
    spellings = np.array([[a + a, a + b, b + b] for a, b in pairs], dtype=object)
    return spellings[rng.integers(len(pairs), size=counts.shape[1]), counts]
