"""Maximum likelihood for any family, with the strata absorbed."""
