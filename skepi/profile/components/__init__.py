"""The parts of the likelihood."""
