"""The loop, its rules, and the verdict. Nothing here knows of rows or models."""

from downslope.descent.advice import more_iterations
from downslope.descent.assessment import Assessment, Valley
from downslope.descent.conjugate_gradients import conjugate_gradients
from downslope.descent.cures import DEFAULT_OPTIMIZER
from downslope.descent.curvature import largest_curvature
from downslope.descent.gradient_descent import GradientDescent, Memory, PureRule, Rule
from downslope.descent.gradient_sampling import sample_gradients
from downslope.descent.line_search import search_line
from downslope.descent.loop import Method, descend
from downslope.descent.objective import Epoch, Objective, Point
from downslope.descent.quasi_newton import StepMemory
from downslope.descent.ray import falls_for_ever
from downslope.descent.result import Descent
from downslope.descent.rules import RULES, Adagrad, Adam, FixedStep, Momentum, Nesterov, RMSProp, make_rule
from downslope.descent.run import Ending, Run, Step
from downslope.descent.stepping import RuleRun, Stepper, follow_rule, given_start, make_rng
from downslope.descent.stopping import CostBelow, CostChange
from downslope.descent.verdict import KINK_TOLERANCE, SMOOTH_TOLERANCE, conclude, within_own_noise

__all__ = [
    "DEFAULT_OPTIMIZER",
    "KINK_TOLERANCE",
    "RULES",
    "SMOOTH_TOLERANCE",
    "Adagrad",
    "Adam",
    "Assessment",
    "CostBelow",
    "CostChange",
    "Descent",
    "Ending",
    "Epoch",
    "FixedStep",
    "GradientDescent",
    "Memory",
    "Method",
    "Momentum",
    "Nesterov",
    "Objective",
    "Point",
    "PureRule",
    "RMSProp",
    "Rule",
    "RuleRun",
    "Run",
    "Step",
    "StepMemory",
    "Stepper",
    "Valley",
    "conclude",
    "conjugate_gradients",
    "descend",
    "falls_for_ever",
    "follow_rule",
    "given_start",
    "largest_curvature",
    "make_rng",
    "make_rule",
    "more_iterations",
    "sample_gradients",
    "search_line",
    "within_own_noise",
]
