"""scikit-learn estimators for environmental epidemiology."""

from skepi.exceptions import SkepiError

__version__ = "0.1.0"
__all__ = ["SkepiError", "__version__"]
