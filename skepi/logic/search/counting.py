"""How many rules a search could have found."""

from math import comb, factorial

import numpy as np

from skepi._arrays import Floats


def count_trees(n_indicators: int, max_leaves: int) -> Floats:
    """The trees with 1, 2... leaves, counting a rule and its complement once.

    Each leaf is one of the indicators or its negation, and the order of branches does not matter.
    """
    rooted = [0, 1]  # trees on n distinct leaves with AND at the root, or a lone leaf
    either = [1, 1]  # with AND or OR at the root
    for n in range(2, max_leaves + 1):
        # The branch that holds the first leaf has k leaves; the rest form one branch or several.
        rooted.append(sum(comb(n - 1, k - 1) * rooted[k] * either[n - k] for k in range(1, n)))
        either.append(2 * rooted[n])
    sizes = range(1, max_leaves + 1)
    return np.array([either[n] * (2 * n_indicators) ** n / factorial(n) / 2 for n in sizes])
