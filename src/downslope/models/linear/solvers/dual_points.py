"""The rows' slopes that a search suggests to the certificate."""

from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.certificate import CELL_ROUNDING, CorrectedSlopes
from downslope.models.linear.hessian.passes import HessianWeights, hessian_products, intercept_inverse
from downslope.models.linear.objective import Measured
from downslope.models.linear.passes import predicted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solvers.second_order import NewtonIterate, sample_ratio

#: Of the cost: about the decrement of a gradient that the certificate would forgive as rounding.
SLIGHT = CELL_ROUNDING**2


def at_models_minimum(iterate: NewtonIterate) -> CorrectedSlopes:
    """The slopes that the Hessian expects after its exact step, where they balance the penalty's."""
    model, point, outputs = iterate.model, iterate.point, iterate.objective.loss.outputs
    curvature, penalty = model.curvature, model.penalty
    if not curvature.is_matrix:
        # Under l2, what conjugate gradients leave of the gradient only adds to the gap.
        tolerance = 1e-4 if penalty.is_smooth and penalty.free.sum() <= outputs else 0.0
        direction = model.balanced(point.gradient, model.minimise(point.params, point.gradient, tolerance).direction)
    elif model.memory is not None:
        direction = -model.solve(point.gradient)
    else:
        direction = iterate.step.direction
    # The slopes must balance to far more digits than a Hessian in single precision has.
    left = abs(iterate.step.decrement) * curvature.error**2
    while left > 1e-27 * abs(point.cost) > 0:
        direction = direction - model.solve(_expected_gradient(iterate, direction))
        left *= curvature.error**2
    table = sample_ratio(iterate) * direction.reshape(outputs, -1)
    is_slight = abs(iterate.step.decrement) <= SLIGHT * abs(point.cost)
    return CorrectedSlopes(
        curvature.rows, iterate.objective.width, partial(curvature.weighting.changes, table), is_slight
    )


def with_unpenalised_balanced(iterate: NewtonIterate) -> CorrectedSlopes:
    """The slopes after a step in the parameters with no penalty alone. Under l1 only theirs must balance exactly.

    Where the cost is all but level along some direction, the whole step is long, and no tangents follow it.
    """
    point, curvature = iterate.point, iterate.model.curvature
    direction = iterate.model.balanced(point.gradient, np.zeros(len(point.params)))
    table = sample_ratio(iterate) * direction.reshape(iterate.objective.loss.outputs, -1)
    return CorrectedSlopes(curvature.rows, iterate.objective.width, partial(curvature.weighting.changes, table))


def _expected_gradient(iterate: NewtonIterate, direction: Array) -> Array:
    """After this step, by the exact Hessian, for one output."""
    curvature = iterate.model.curvature
    work = partial(hessian_products, weighting=curvature.weighting, outputs=range(1), tables=direction[None, None])
    change = curvature.rows.rows.reduce(work)[0].ravel() / curvature.rows.weight
    return iterate.point.gradient + change + iterate.model.penalty.l2 * direction


def own_slopes(problem: LinearProblem, point: Measured) -> CorrectedSlopes:
    """The rows' own, with a few changed so that the intercepts have none. It will do if every column is penalised."""
    data, loss, line = problem.data, problem.loss, problem.data.line(point.params)
    weighting, step = HessianWeights(line, loss, coupled=loss.coupled), np.zeros_like(line.table)
    if data.has_intercept:
        rows = data.probe.block
        p = predicted(rows, line, compiled=False)
        inverse = intercept_inverse(weighting.curvatures(rows, p)[0], weighting.coupling(rows, p))
        step[:, -1] = -data.weight * inverse @ point.gradient.reshape(step.shape)[:, -1]
    return CorrectedSlopes(data.probe, 0.0, partial(weighting.changes, step))


def expected_gap(problem: LinearProblem, point: Measured, height: float) -> float:
    """About what the certificate will find with `own_slopes`, at no cost in rows."""
    data, penalty = problem.data, problem.penalty
    table = (penalty.l2 * point.params - point.gradient).reshape(problem.loss.outputs, -1)
    if data.has_intercept:
        mean = data.columns.mean if data.shift is None else data.columns.mean - data.shift
        table = table - table[:, -1:] * np.append(mean, 1.0)
    wanted = table.ravel()
    if penalty.is_smooth:
        return penalty.fenchel_gap(point.params, wanted)
    kept, reached = penalty.within_reach(wanted)
    return (1 - kept) * height + penalty.fenchel_gap(point.params, reached)
