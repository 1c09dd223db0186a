"""Linear models, for every loss and penalty."""

from downslope.models.linear.fit import fit_linear
from downslope.models.linear.inference import standard_errors
from downslope.models.linear.model import LinearFit, LinearModel, cost_function

__all__ = ["LinearFit", "LinearModel", "cost_function", "fit_linear", "standard_errors"]
