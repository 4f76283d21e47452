"""The distributions of the outcome. To add one, subclass ``Family`` and list it in ``FAMILIES``."""

from skepi.families.binomial import Binomial
from skepi.families.family import Family
from skepi.families.normal import Normal
from skepi.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {"poisson": Poisson, "normal": Normal, "binomial": Binomial}
