"""Linear models, for every loss and penalty."""

from downslope.models.linear.constant import best_constant, null_model
from downslope.models.linear.fit import fit_and_solution, fit_linear
from downslope.models.linear.inference import Sampling, Uncertainty, uncertainty
from downslope.models.linear.model import CostFunction, LinearFit, LinearModel
from downslope.models.linear.path.result import PenaltyPath

__all__ = [
    "CostFunction",
    "LinearFit",
    "LinearModel",
    "PenaltyPath",
    "Sampling",
    "Uncertainty",
    "best_constant",
    "fit_and_solution",
    "fit_linear",
    "null_model",
    "uncertainty",
]
