"""Minimising a plain function: a formula, or Python on NumPy, PyTorch or JAX arrays."""

from downslope.models.function.fit import minimize_cost
from downslope.models.function.start import read_problem
from downslope.models.function.structure import Structure
from downslope.models.function.user_cost import UserCost

__all__ = ["Structure", "UserCost", "minimize_cost", "read_problem"]
