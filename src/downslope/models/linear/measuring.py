"""Measuring the curvature at a point: in which form, how often, and with how few passes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian import Curvature, as_matrices, as_products, fits_matrix
from downslope.models.linear.hessian.matrix import for_columns
from downslope.models.linear.hessian.passes import HessianWeights, hessians
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.passes import LinearPredictor
from downslope.models.linear.problem import LinearProblem
from downslope.rows import Block

#: Radii of the damping, in scales of the predictions: heavy, light, and the largest.
HEAVY, LIGHT, FARTHEST = 10.0, 1e3, 1e8


def measure(
    problem: LinearProblem,
    objective: LinearObjective,
    rows: Subset,
    point: Measured,
    columns: Array,
    radius: float,
    sturdy: bool = False,
) -> Curvature:
    null_space = problem.null_space
    weighting = _weighting(problem, objective, rows, objective.line(point.params), radius)
    plain = objective.penalty.is_smooth and problem.baseline.convex and rows is problem.data.all and not sturdy
    single = (
        problem.single_precision_gram
        if plain and len(columns) >= policy.SINGLE_PRECISION_FROM and not problem.wide
        else None
    )
    if single and len(columns) == len(single.places) and (even := even_curvature(problem, weighting)):
        return Curvature(
            rows, weighting._replace(radius=math.inf), columns, [single.times(even)], rows.rows.n_rows, even
        )
    if not fits_matrix(rows, weighting, len(columns), sturdy, under_l1=bool(objective.penalty.l1.any())):
        return as_products(rows, weighting, columns, null_space)
    scale = problem.baseline.scale
    never_cut = radius >= (HEAVY if objective.loss.cornered else LIGHT) * scale
    if point.along and never_cut and rows is objective.rows and len(columns) == problem.movable.sum():
        sums, weighting = point.along, weighting._replace(radius=FARTHEST * scale)
    elif sums := from_gram(problem, rows, weighting, columns):
        weighting = weighting._replace(radius=math.inf)
    return as_matrices(rows, weighting, columns, null_space, problem.free, sums)


def from_gram(problem: LinearProblem, rows: Subset, weighting: HessianWeights, columns: Array) -> tuple[Any, ...]:
    """What `hessians` would add up to, where the Gram matrix that showed the null space gives it with no pass."""
    known = problem.null_space.gram
    if known is None or known[0] is not rows or not (even := even_curvature(problem, weighting)):
        return ()
    if for_columns(rows, weighting, columns)[0].columns is not None:
        return ()
    grams = np.empty(1, object)
    grams[0] = known[1] * (even * rows.weight)
    return grams, np.array([rows.rows.n_rows, even * rows.weight])


def even_curvature(problem: LinearProblem, weighting: HessianWeights) -> float | None:
    """The rows' curvature, if it is the same in all: a quadratic's, or some losses' at a constant prediction."""
    loss, table, probe = weighting.loss or problem.loss, weighting.line.table, problem.data.probe.block
    if loss.quadratic:
        return loss.largest_curvature
    if table[:, :-1].any() or loss.outputs > 1 or loss.kinked or loss.cornered or probe.offset is not None:
        return None
    curvatures = loss.curvature(probe.y, table[0, -1] + 0 * probe.y)
    return float(curvatures[0]) if np.ptp(probe.y) and not np.ptp(curvatures) else None


def _weighting(
    problem: LinearProblem, objective: LinearObjective, rows: Subset, line: LinearPredictor, radius: float
) -> HessianWeights:
    foresight = problem.baseline.scale * (objective.loss.kinked and rows is problem.data.all)
    return HessianWeights(
        line, objective.loss, radius, foresight, coupled=objective.loss.coupled, compiled=rows.compiled
    )


def is_worth_measuring_often(objective: LinearObjective, size: int) -> bool:
    """Whether to measure the Hessian of so many parameters at every step."""
    rows = objective.rows.rows
    if objective.loss.cornered or objective.loss.kinked:  # which rows are curved changes at every step
        return True
    if rows.remote:
        return size <= policy.MOST_MEASURED_ALONG
    work = policy.curvature_work(rows, (rows.n_columns + 1) * objective.loss.outputs) + size**3 / 10
    return work <= policy.CHEAP_CURVATURE


def measuring_along(problem: LinearProblem, objective: LinearObjective) -> LinearObjective:
    """The same objective. Where it adds little to a pass, each pass also gives the Hessian, all but undamped."""
    loss, columns = objective.loss, np.flatnonzero(problem.movable)
    size = len(columns) * loss.outputs
    if loss.quadratic or loss.kinked or size > policy.MOST_MEASURED_ALONG:
        return objective
    if loss.cornered and problem.data.in_memory:  # its damping is worth more than the pass
        return objective
    if not is_worth_measuring_often(objective, size):
        return objective
    weighting = _weighting(problem, objective, objective.rows, problem.data.line(problem.baseline.constant), math.inf)
    weighting = for_columns(objective.rows, weighting._replace(radius=FARTHEST * problem.baseline.scale), columns)[0]

    def along(line: LinearPredictor) -> Callable[[Block], tuple[Any, ...]] | None:
        here = weighting._replace(line=line)
        return None if from_gram(problem, objective.rows, here, columns) else partial(hessians, weighting=here)

    return replace(objective, along=along)
