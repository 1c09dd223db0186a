"""The ways to the minimum, the quickest first. Each starts from the lowest point of those before it."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

from downslope.arrays import Array
from downslope.models.linear import policy
from downslope.models.linear.problem import LinearProblem, Proposal, Route
from downslope.models.linear.reduce.few_columns import on_components, on_growing_sets, suits_growing_sets
from downslope.models.linear.reduce.kernel_form import has_few_rows, in_row_space, suits_row_space
from downslope.models.linear.reduce.row_band import on_a_band, on_all_rows, suits_band
from downslope.models.linear.reduce.working_set import on_working_sets, suits_working_sets
from downslope.models.linear.solvers.dual_ascent import dual_ascent, suits_dual
from downslope.models.linear.solvers.initial_points import ease_in_l1, solve_on_samples
from downslope.models.linear.solvers.lbfgs import lbfgs
from downslope.models.linear.solvers.proposals import proved_by_model
from downslope.models.linear.solvers.second_order import newton
from downslope.models.linear.solvers.smoothing import aim, continuation, is_smooth, smoothing_gap


def routes(problem: LinearProblem) -> Iterator[Route]:
    loss = problem.loss
    if problem.precondition and not loss.kinked:
        yield lbfgs
    if suits_working_sets(problem):
        yield partial(on_working_sets, plain_newton)
    if suits_row_space(problem):
        yield in_row_space
    if suits_dual(problem):
        yield dual_ascent
    if loss.cornered and loss.kinked:
        if suits_growing_sets(problem):
            yield on_growing_sets
        if has_few_rows(problem):
            yield on_components
        if suits_band(problem):
            yield on_a_band
    else:
        if _is_too_large_for_newton(problem):
            yield lbfgs
        elif problem.samples:
            yield guided_newton
        yield plain_newton
    if loss.cornered:
        yield on_all_rows
    if loss.cornered or not loss.kinked:
        yield sturdy_newton


def _is_too_large_for_newton(problem: LinearProblem) -> bool:
    loss = problem.loss
    costly_matrix = loss.coupled and problem.coupled_size > policy.MOST_COUPLED_IN_MATRIX
    return (problem.wide or costly_matrix) and problem.penalty.is_smooth and not loss.kinked


def guided_newton(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """From a sample's solution, with that sample's Hessian. Each pass gains about three digits."""
    loss, baseline, sample = problem.loss, problem.baseline, problem.samples[-1]
    width, curvature = baseline.scale, None
    if not problem.warm:
        if (start := solve_on_samples(problem, params)) is None:
            return
        params, width = start.point.params, start.objective.width
        measured = start.model.curvature
        at_the_constant = not measured.weighting.line.table[:, :-1].any()  # there it is far from the Hessian here
        if measured.rows is sample and (loss.quadratic or not at_the_constant):
            curvature = measured
        if loss.kinked and is_smooth(problem, params):  # then its Hessian is the same at any width
            width /= min(max(math.sqrt(8 * smoothing_gap(start) / aim(problem, start)), 1.0), 1e5)
    if loss.fades and problem.objective().at(params).cost > baseline.cost + baseline.constant_height:
        return  # it has overshot at a row that the sample lacks
    if is_smooth(problem, params):
        iterates = continuation(problem, problem.objective(), params, width, sample, curvature)
    else:  # near a narrow kink the sample has too few curved rows
        iterates = continuation(problem, problem.objective(), params, width)
    yield from proved_by_model(problem, iterates)


def plain_newton(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    if not problem.warm:
        params = ease_in_l1(problem, params)
    iterates = continuation(problem, problem.objective(), params, problem.baseline.scale, curvature=problem.curvature)
    return proved_by_model(problem, islice(iterates, policy.MOST_STEPS_PAST_CORNERS if problem.loss.cornered else None))


def sturdy_newton(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """Afresh from the constant, with heavy damping at first and the whole Hessian at every step."""
    if problem.loss.kinked:
        return proved_by_model(problem, continuation(problem, problem.objective(), params, problem.baseline.scale))
    start = problem.penalty.clip(problem.baseline.constant)
    return proved_by_model(problem, newton(problem, problem.objective(), start, sturdy=True))
