"""Cheap ways to get near the minimum before the descent proper begins."""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solvers.second_order import NewtonIterate, newton
from downslope.models.linear.solvers.smoothing import aim, continuation, is_smooth, smoothing_gap


def solve_on_samples(problem: LinearProblem, params: Array) -> NewtonIterate | None:
    """Descend on each sample to within its own error, past which it has nothing to tell about all rows.

    A loss with corners takes only the largest, or all rows if there is none.
    """
    loss, found, width = problem.loss, None, 1.5 * problem.baseline.scale
    for sample in (problem.samples[-1:] or [problem.data.all]) if loss.kinked and loss.cornered else problem.samples:
        objective = problem.objective(sample)
        if loss.fades:  # a sample alone may be separable
            ridge = np.append(problem.data.columns.variance, 0.0) * 0.1 / sample.rows.n_rows
            objective = replace(objective, penalty=problem.penalty + Penalty.quadratic(np.tile(ridge, loss.outputs)))
        smaller = found.model.curvature if found is not None and is_smooth(problem, params) else None
        steps = continuation(
            problem, objective, params, width, smaller and smaller.rows, smaller, 0.8 * _few(problem, sample)
        )
        found = None
        for found in islice(steps, policy.MOST_STEPS_ON_A_SAMPLE):
            if _is_close_enough(problem, found):
                break
        if found is None:
            return None
        params, width = found.point.params, found.objective.width
    return found


def _few(problem: LinearProblem, sample: Subset) -> float:
    """So many rows near a kink still measure the curvature there."""
    return 2 * math.sqrt(problem.movable.sum() * sample.rows.n_rows)


def _is_close_enough(problem: LinearProblem, iterate: NewtonIterate) -> bool:
    n_rows, size = iterate.objective.rows.rows.n_rows, len(iterate.point.params)
    if is_smooth(problem, iterate.point.params) or smoothing_gap(iterate) <= aim(problem, iterate) / 2:
        usual_height = problem.aim(problem.height(iterate.point)) / problem.baseline.tolerance
        return iterate.step.decrement <= 0.1 * size / n_rows * usual_height
    few_are_curved = iterate.model.curvature.curved_rows <= _few(problem, iterate.objective.rows)
    return few_are_curved and iterate.step.decrement <= 0.1 * smoothing_gap(iterate)


def ease_in_l1(problem: LinearProblem, params: Array) -> Array:
    """With few rows for the columns, start from a strong L1 penalty and weaken it, so that few enter at a time."""
    penalty = problem.penalty
    if problem.data.rows.n_rows > 2 * len(problem.movable_places) or not penalty.l1.any():
        return params
    objective = problem.objective(width=problem.baseline.scale)
    strength = (abs(objective.at(params).gradient)[penalty.l1 > 0] / penalty.l1[penalty.l1 > 0]).max() / 5
    for _ in range(8):
        if not strength > 3:
            break
        stronger = replace(objective, penalty=penalty + Penalty.lasso((strength - 1) * penalty.l1))
        for iterate in islice(newton(problem, stronger, params), 15):
            params = iterate.step.target if problem.loss.quadratic else iterate.point.params
            if iterate.step.decrement <= 1e-3 * problem.height(iterate.point):
                break
        strength /= 5
    return params
