"""A tree in each of several cities, and the mixtures that they agree on."""
