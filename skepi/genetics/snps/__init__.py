"""Genotype calls, their checks, and polygenic scores."""
