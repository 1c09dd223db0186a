"""The route for so many columns that a matrix of their curvature would cost more than the passes it saves."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.descent import StepMemory, search_line
from downslope.models.linear import policy
from downslope.models.linear.certificate import Tilt
from downslope.models.linear.hessian import as_products
from downslope.models.linear.hessian.passes import Bending
from downslope.models.linear.measuring import even_curvature, measure
from downslope.models.linear.objective import Measured
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.quadratic_model import QuadraticModel


def lbfgs(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """L-BFGS from a rough preconditioner, while it gains quickly. Under l2 a small gradient is proof enough."""
    objective, columns = problem.objective(), np.flatnonzero(problem.movable)
    precondition = given = problem.precondition
    patience = policy.QUASI_NEWTON_PATIENCE[bool(given) or len(columns) * problem.loss.outputs > policy.MOST_IN_MATRIX]
    memory, recent = StepMemory(10 if len(params) < 500_000 else 5), deque[float](maxlen=patience)
    point, by = objective.at(params), "a curvature at hand" if given else "the columns' own curvatures"
    method = f"descent preconditioned by {by}"
    for steps in range(10_000):
        due = not problem.loss.quadratic and (steps in (3, 8) or steps % 25 == 0)
        if precondition is None or (due and not given and _is_slow(recent, problem.aim(problem.height(point)))):
            precondition = _preconditioned(problem, point, columns).precondition
        direction = memory.direction(point.gradient, precondition, rescale=not given)
        recent.append(-float(point.gradient @ direction) / 2)
        near = recent[-1] <= problem.aim(problem.height(point))
        if near and problem.free[:-1].any():  # the proof needs Newton's own step
            yield Proposal(point, method)
            return
        polishing = problem.polishes() and recent[-1] > 1e-22 * problem.height(point)
        yield Proposal(point, method, _by_intercepts(problem, point) if near else None, polishing)
        following = search_line(objective, point, direction, slack=64 * EPSILON * abs(point.cost))
        if following is None or (len(recent) == patience and not recent[-1] < 0.1 * recent[0]):
            return
        memory.remember(point, following)
        point = following  # type: ignore[assignment]


def _preconditioned(problem: LinearProblem, point: Measured, columns: Array) -> QuadraticModel:
    data, loss = problem.data, problem.loss
    bending = Bending(data.line(point.params), loss, coupled=loss.coupled, compiled=data.compiled)
    few_rows = data.rows.n_rows < min(len(columns), policy.MOST_WOODBURY_ROWS)
    even = even_curvature(problem, bending)
    known = replace(data.exact_columns, weight=even * data.weight) if even else None
    return QuadraticModel(as_products(data.all, bending, columns, problem.null_space, few_rows, known), problem.penalty)


def _is_slow(decrements: deque[float], aim: float) -> bool:
    """Whether more steps seem to be left, at this pace, than measuring the curvature again is worth."""
    pace = min(decrements[-1] / (decrements[-2] or 1e-300), 1.0)
    return decrements[-1] * pace**policy.STEPS_WORTH_A_PRECONDITIONER > aim


def _by_intercepts(problem: LinearProblem, point: Measured) -> Tilt:
    """The rows' own slopes, with a few of them tilted to leave the intercepts none."""
    objective, probe, intercept = problem.objective(), problem.data.probe, np.array([problem.data.rows.n_columns])
    curvature = measure(problem, objective, probe, point, intercept, math.inf)
    direction = -QuadraticModel(curvature, problem.penalty).solve(point.gradient) * problem.data.weight / probe.weight
    return Tilt(probe, 0.0, partial(curvature.bending.changes, direction.reshape(problem.loss.outputs, -1)))
