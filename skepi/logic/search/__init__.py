"""The search for Boolean rules: exact for a few indicators, and by annealing for more."""
