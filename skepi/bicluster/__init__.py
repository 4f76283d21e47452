"""Cluster the rows and the columns of a matrix together."""

from skepi.bicluster.estimator import DoubleKMeans

__all__ = ["DoubleKMeans"]
