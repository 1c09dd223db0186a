"""Minimising a plain function: a formula, or Python on one array."""

from downslope.models.function.fit import minimize_cost
from downslope.models.function.user_cost import UserCost, read_problem

__all__ = ["UserCost", "minimize_cost", "read_problem"]
