"""The steps of a gene-by-pollutant analysis, each usable alone."""

from skepi.genetics.plot import ScoreDisplay
from skepi.genetics.snps.equilibrium import hardy_weinberg
from skepi.genetics.snps.genotypes import GenotypeCoder
from skepi.genetics.snps.selection import PolygenicScore, select_snps
from skepi.genetics.stereotype.estimator import OrderedStereotype
from skepi.genetics.susceptibility.analysis import SusceptibilityAnalysis
from skepi.genetics.susceptibility.describe import cluster_table, score_bands
from skepi.genetics.susceptibility.odds import odds_ratios, select_confounders
from skepi.genetics.trend import jonckheere_terpstra

__all__ = [
    "GenotypeCoder",
    "OrderedStereotype",
    "PolygenicScore",
    "ScoreDisplay",
    "SusceptibilityAnalysis",
    "cluster_table",
    "hardy_weinberg",
    "jonckheere_terpstra",
    "odds_ratios",
    "score_bands",
    "select_confounders",
    "select_snps",
]
