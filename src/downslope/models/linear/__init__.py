"""Linear models, for every loss and penalty."""

from downslope.models.linear.fit import fit_linear
from downslope.models.linear.inference import standard_errors
from downslope.models.linear.model import CostFunction, LinearFit, LinearModel

__all__ = ["CostFunction", "LinearFit", "LinearModel", "fit_linear", "standard_errors"]
