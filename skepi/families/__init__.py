"""The distributions of the outcome.

To add one, subclass ``Family`` and list it in ``FAMILIES``. Tables and plots know three measures:
``"rate_ratio"``, ``"odds_ratio"`` and ``"difference"``. ``skepi.base``, ``skepi.inference`` and
``skepi.tree.grow`` test for particular families, so see which branch a new one takes there.
"""

from skepi.families.binomial import Binomial
from skepi.families.family import Family
from skepi.families.normal import Normal
from skepi.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {"poisson": Poisson, "normal": Normal, "binomial": Binomial}
