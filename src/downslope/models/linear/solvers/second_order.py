"""Newton's method with a Hessian that is measured: on the objective's own rows, or on a sample of them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian import Curvature
from downslope.models.linear.measuring import FARTHEST, HEAVY, LIGHT, is_worth_measuring_often, measure, measuring_along
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solvers.newton import Iterate, LineSearch, ProximalNewton
from downslope.models.linear.solvers.schedules import Damping
from downslope.models.linear.subproblem.quadratic_model import QuadraticModel
from downslope.models.linear.subproblem.selection import priorities, working_set

NewtonIterate = Iterate[LinearObjective, QuadraticModel]


def newton(
    problem: LinearProblem,
    objective: LinearObjective,
    params: Array,
    guide: Subset | None = None,
    curvature: Curvature | None = None,
    damping: Damping | None = None,
    sturdy: bool = False,
) -> Iterator[NewtonIterate]:
    """Ends where no step helps, or where the Hessian of a `guide`, which is a sample, has proven a poor one.

    `curvature` is one at hand. `sturdy` measures it at every step, and as a matrix at almost any cost.
    """
    guided = guide is not None and guide is not objective.rows
    is_plain = problem.baseline.convex and not (sturdy or objective.loss.kinked or objective.loss.cornered)
    measuring = objective if guided or sturdy else measuring_along(problem, objective)
    is_model_cheap = guided or (is_plain and measuring.along is not None)
    method = ProximalNewton(
        measuring,
        partial(_measured_model, problem, guide or objective.rows, sturdy),
        damping or first_damping(problem, heavy=sturdy),
        line_search(problem, flatness=0.9 if is_model_cheap else 0.2),
        without_hessian=objective if is_plain else None,
    )
    model = None if curvature is None else _model(problem, objective, curvature, sturdy)
    if problem.baseline.convex:
        return method.iterates(params, model)
    return _past_saddles(problem, method, params, model)


def first_damping(problem: LinearProblem, heavy: bool = False) -> Damping:
    loss, scale = problem.loss, problem.baseline.scale
    if loss.quadratic:
        return Damping()
    if loss.kinked:
        return Damping(HEAVY * scale, least=scale / 3, most=FARTHEST * scale)
    return Damping((HEAVY if heavy or loss.cornered else LIGHT) * scale, most=FARTHEST * scale, fading=scale)


def line_search(problem: LinearProblem, flatness: float = 0.9) -> LineSearch:
    """Among several valleys, a rise of the true cost could lead out of this one."""
    share = 1.0 if problem.baseline.convex else 0.01
    return LineSearch(flatness, problem.baseline.perfect, share, share * problem.baseline.constant_height)


def sample_ratio(iterate: NewtonIterate) -> float:
    """How many times the objective's rows outweigh those of the Hessian."""
    return iterate.objective.rows.weight / iterate.model.curvature.rows.weight


def _measured_model(
    problem: LinearProblem,
    rows: Subset,
    sturdy: bool,
    objective: LinearObjective,
    point: Measured,
    radius: float,
    last: QuadraticModel | None,
) -> QuadraticModel | None:
    if rows is not objective.rows and last is not None and last.covers(point):  # the sample has no more to tell
        return None
    columns = _columns(problem, objective, point)
    return _model(problem, objective, measure(problem, objective, rows, point, columns, radius, sturdy), sturdy)


def _columns(problem: LinearProblem, objective: LinearObjective, point: Measured) -> Array:
    """The places in a line of the table to measure the Hessian among: all that can move, or a working set's."""
    penalty, loss = objective.penalty, objective.loss
    levels_are_cheap = objective.rows.eliminated(loss.outputs if loss.coupled else 1) and not problem.wide
    if penalty.is_smooth or problem.factored_size <= policy.WORKING_SET_FROM or levels_are_cheap:
        return problem.movable_places
    priority = priorities(penalty, problem.data.sizes, point.params, point.gradient).max(axis=0)
    columns = np.flatnonzero(working_set(priority, looks_ahead=False))
    return columns if len(columns) else problem.movable_places[:1]


def _model(problem: LinearProblem, objective: LinearObjective, curvature: Curvature, sturdy: bool) -> QuadraticModel:
    left_out = None
    if len(curvature.columns) < len(problem.movable_places):
        outside = problem.movable.copy()
        outside[curvature.columns] = False
        left_out = np.tile(outside, objective.loss.outputs)
    patience = _patience(problem, objective, curvature, sturdy)
    return QuadraticModel(curvature, objective.penalty, problem.baseline.convex, patience, problem.null_space, left_out)


def _patience(problem: LinearProblem, objective: LinearObjective, curvature: Curvature, sturdy: bool) -> float:
    rows, size = curvature.rows, problem.factored_size * objective.loss.outputs
    if rows is not objective.rows:
        if objective.rows.rows.remote and size <= policy.MOST_MEASURED_ALONG:
            return 1  # on a cluster, the Hessian of all rows costs less than one more pass
        return policy.patience(rows.rows, size, rows.compiled) + 1
    if objective.loss.quadratic:
        return math.inf
    if sturdy or not curvature.is_matrix or is_worth_measuring_often(objective, size):
        return 0
    if not objective.penalty.is_smooth:  # an active set's solves cost as much as measuring does
        return 1
    return policy.patience(rows.rows, size, rows.compiled)


def _past_saddles(
    problem: LinearProblem,
    method: ProximalNewton[LinearObjective, QuadraticModel],
    params: Array,
    model: QuadraticModel | None,
) -> Iterator[NewtonIterate]:
    """Where the gradient shows no way down but the curvature does, start again from below."""
    while True:
        for iterate in method.iterates(params, model):
            yield iterate
            if (lower := _below_saddle(problem, iterate)) is not None:
                break
        else:
            return
        method, params, model = replace(method, damping=iterate.damping), lower.params, None


def _below_saddle(problem: LinearProblem, iterate: NewtonIterate) -> Measured | None:
    point, height = iterate.point, problem.height(iterate.point)
    if iterate.step.decrement > 1e-4 * height or (downhill := iterate.model.downhill()) is None:
        return None
    for length in math.sqrt(height) * np.array([1, -1, 0.1, -0.1, 0.01, -0.01]):
        trial = iterate.objective.at(point.params + length * downhill)
        if trial.cost < point.cost - 1e-4 * length**2 and np.isfinite(trial.gradient).all():
            return trial
    return None
