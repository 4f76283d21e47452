"""Cluster the rows and the columns of a matrix together."""

from skepi.bicluster.choice import sums_of_squares
from skepi.bicluster.estimator import DoubleKMeans

__all__ = ["DoubleKMeans", "sums_of_squares"]
