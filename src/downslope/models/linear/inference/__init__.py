"""The covariance of a fit's parameters: classical, or a sandwich over rows, clusters or stretches of time."""

from downslope.models.linear.inference.clustered import nested_levels
from downslope.models.linear.inference.covariance import Covariance
from downslope.models.linear.inference.influence import Influence
from downslope.models.linear.inference.standard_errors import Minimum, Sampling, Uncertainty, obstacle, uncertainty

__all__ = ["Covariance", "Influence", "Minimum", "Sampling", "Uncertainty", "nested_levels", "obstacle", "uncertainty"]
