"""The steps of a gene-by-pollutant analysis, each usable alone."""

from skepi.genetics.equilibrium import hardy_weinberg
from skepi.genetics.genotypes import GenotypeCoder
from skepi.genetics.stereotype import OrderedStereotype
from skepi.genetics.trend import jonckheere_terpstra

__all__ = [
    "GenotypeCoder",
    "OrderedStereotype",
    "hardy_weinberg",
    "jonckheere_terpstra",
]
