"""Measuring the curvature at a point: in which form, how often, and with how few passes."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian import Curvature, as_matrices, as_products, fits_matrix
from downslope.models.linear.hessian.matrix import for_columns
from downslope.models.linear.hessian.passes import HessianWeights, hessians_along
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.passes import Along, LinearPredictor
from downslope.models.linear.problem import LinearProblem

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
    null_space, scale, line = problem.null_space, problem.baseline.scale, objective.line(point.params)
    never_cut = radius >= (HEAVY if objective.loss.cornered else LIGHT) * scale
    if point.along and never_cut and rows is objective.rows and len(columns) == len(problem.movable_places):
        weighting = _weighting(problem, objective, rows, line, FARTHEST * scale)
        return as_matrices(rows, weighting, columns, null_space, problem.free, point.along)
    weighting = _weighting(problem, objective, rows, line, radius)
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
    if not fits_matrix(rows, weighting, len(columns), sturdy, under_l1=bool(np.count_nonzero(objective.penalty.l1))):
        return as_products(rows, weighting, columns, null_space)
    return as_matrices_from_gram(problem, rows, weighting, columns, problem.free)


def as_matrices_from_gram(
    problem: LinearProblem, rows: Subset, weighting: HessianWeights, columns: Array, free: Array
) -> Curvature:
    """`as_matrices`. Where it can, the Gram matrix that showed the null space saves the pass and the factoring."""
    gram, even = problem.null_space.gram, _multiple_of_gram(problem, rows, weighting, columns)
    if gram is None or even is None:
        return as_matrices(rows, weighting, columns, problem.null_space, free)
    grams = np.empty(1, object)
    grams[0] = gram.matrix * (even * rows.weight)
    sums = grams, (rows.rows.n_rows, even * rows.weight)
    is_inverted = even > 0 and len(columns) == len(problem.movable_places)
    inverse = gram.inverse.over(even) if gram.inverse and is_inverted else None
    return as_matrices(rows, weighting._replace(radius=math.inf), columns, problem.null_space, free, sums, inverse)


def _multiple_of_gram(problem: LinearProblem, rows: Subset, weighting: HessianWeights, columns: Array) -> float | None:
    """Which multiple of the Gram matrix at hand this Hessian is, if any."""
    gram = problem.null_space.gram
    if gram is None or gram.rows is not rows or not (even := even_curvature(problem, weighting)):
        return None
    return even if for_columns(rows, weighting, columns)[0].columns is None else None


def even_curvature(problem: LinearProblem, weighting: HessianWeights) -> float | None:
    """The rows' curvature, if it is the same in all: a quadratic's, or a canonical loss's at a constant prediction."""
    loss, table, probe = weighting.loss or problem.loss, weighting.line.table, problem.data.probe.block
    if loss.quadratic:
        return loss.largest_curvature
    if not loss.canonical or np.count_nonzero(table[:, :-1]) or probe.offset is not None:
        return None
    curvature = float(loss.curvature(probe.y[:1], table[0, -1:])[0])
    return curvature if math.isfinite(curvature) else None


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
    loss, columns = objective.loss, problem.movable_places
    size = len(columns) * loss.outputs
    if loss.quadratic or loss.kinked or size > policy.MOST_MEASURED_ALONG:
        return objective
    if loss.cornered and problem.data.in_memory:  # its damping is worth more than the pass
        return objective
    if not is_worth_measuring_often(objective, size):
        return objective
    weighting = _weighting(problem, objective, objective.rows, problem.data.line(problem.baseline.constant), math.inf)
    weighting = for_columns(objective.rows, weighting._replace(radius=FARTHEST * problem.baseline.scale), columns)[0]

    def along(line: LinearPredictor) -> Along | None:
        here = weighting._replace(line=line)
        return None if _multiple_of_gram(problem, objective.rows, here, columns) else partial(hessians_along, here)

    return replace(objective, along=along)
