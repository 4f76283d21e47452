"""Cluster the rows and the columns of a matrix together."""

from skepi.bicluster.choice import sums_of_squares
from skepi.bicluster.estimator import DoubleKMeans
from skepi.bicluster.plot import BlockDisplay, SumsOfSquaresDisplay

__all__ = ["BlockDisplay", "DoubleKMeans", "SumsOfSquaresDisplay", "sums_of_squares"]
