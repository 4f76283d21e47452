"""The Markov chain, and its moves on the partition."""
