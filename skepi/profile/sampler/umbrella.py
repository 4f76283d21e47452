"""Umbrella sampling on the sizes of clusters.

A large cluster is born, or dies, only by way of small ones, which the posterior may all but forbid.
Chains then keep whatever number of clusters they first found. So the chain runs under a prior with
a bonus for each small cluster, and a sweep is kept with probability ``exp(-bonus)``. The kept
sweeps follow the true posterior exactly.
"""

import numpy as np

from skepi._arrays import Floats, Ints

_WANTED = 0.12  # clusters at a time for each doubling of size
_GAIN = 0.1
_MOST_DOUBLINGS = 7
_HIGHEST = 20.0
_SWEEPS_A_DRAW = 3
_PATIENCE = 500  # sweeps behind that pace, after which the bonus is taken to be too high


class Umbrella:
    """``heights`` are the bonuses at sizes 1, 2, 4... It is linear in the log size between them."""

    def __init__(self, n_days: int) -> None:
        doublings = np.arange(int(np.clip(np.log2(n_days) - 3, 1, _MOST_DOUBLINGS)))
        self.shares = np.zeros((n_days + 1, len(doublings)))
        self.shares[1:] = (1 - np.abs(np.log2(np.arange(1, n_days + 1))[:, None] - doublings)).clip(
            0
        )
        self.heights = np.zeros(len(doublings))
        self.history: list[Floats] = []
        self.waited = 0

    @property
    def bonus(self) -> Floats:
        return self.shares @ self.heights

    def learn(self, sizes: Ints) -> None:
        """Raise the bonus for the sizes that are seldom seen, and lower it for the others."""
        seen = self.shares[sizes].sum(axis=0)
        self.heights = (self.heights + _GAIN * (_WANTED - seen)).clip(0, _HIGHEST)
        self.history.append(self.heights)

    def settle(self) -> None:
        if self.history:
            self.heights, self.history = np.mean(self.history[len(self.history) // 2 :], axis=0), []

    def keeps(self, sizes: Ints, rng: np.random.Generator) -> bool:
        seen = self.shares[sizes].sum(axis=0)
        kept = bool(rng.exponential() >= seen @ self.heights)
        self.waited = max(self.waited + 1 - _SWEEPS_A_DRAW * kept, 0)
        return kept

    def lower_if_stuck(self, sizes: Ints) -> bool:
        """Lower the bonus that holds the chain, if draws come too slowly. Says whether it did."""
        if self.waited < _PATIENCE:
            return False
        self.heights, self.waited = (self.heights - self.shares[sizes].sum(axis=0)).clip(0), 0
        return True
