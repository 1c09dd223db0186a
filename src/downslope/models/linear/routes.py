"""The ways to the minimum, the quickest first. Each starts from the lowest point of those before it."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from downslope.arrays import EPSILON, Array
from downslope.models.linear import policy
from downslope.models.linear.problem import LinearProblem, Proposal, Route
from downslope.models.linear.reduce.few_columns import on_components, on_growing_sets
from downslope.models.linear.reduce.kernel_form import has_few_rows, in_row_space, suits_row_space
from downslope.models.linear.reduce.row_band import on_a_band, on_all_rows, suits_band
from downslope.models.linear.reduce.working_set import on_working_sets, suits_working_sets
from downslope.models.linear.solvers.dual_ascent import dual_ascent, suits_dual
from downslope.models.linear.solvers.initial_points import ease_in_l1, open_on_samples, send_off_pure_levels
from downslope.models.linear.solvers.lbfgs import lbfgs
from downslope.models.linear.solvers.newton import Iterate, newton
from downslope.models.linear.solvers.rays import find_ray
from downslope.models.linear.solvers.smoothing import aim, continuation, fenchel_gap, is_smooth, predicted_minimum


def routes(problem: LinearProblem) -> Iterator[Route]:
    loss = problem.loss
    if problem.precondition and not loss.kinked:
        yield lbfgs
    if suits_working_sets(problem):
        yield partial(on_working_sets, eased_newton)
    if suits_row_space(problem):
        yield in_row_space
    if suits_dual(problem):
        yield dual_ascent
    if loss.cornered and loss.kinked:
        yield from [on_growing_sets] * (problem.wide and problem.is_under_l1)
        yield from [on_components] * has_few_rows(problem)
        yield from [on_a_band] * suits_band(problem)
    else:
        costly_matrix = loss.coupled and problem.movable.sum() * loss.outputs > policy.MOST_COUPLED_IN_MATRIX
        if (problem.wide or costly_matrix) and problem.penalty.is_smooth and not loss.kinked:
            yield lbfgs
        elif problem.samples:
            yield guided_newton
        yield plain_newton
    if loss.cornered:
        yield on_all_rows
    yield sturdy_newton


def guided_newton(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """From a sample's solution, with that sample's curvature. Each pass gains about three digits."""
    sample, width, curvature = problem.samples[-1], problem.baseline.scale, None
    if not problem.warm:
        if (opening := open_on_samples(problem, params)) is None:
            return
        params, width = opening.point.params, opening.width
        curvature = opening.model.curvature
        at_the_constant = not curvature.bending.line.table[:, :-1].any()  # there it is far from the curvature here
        curvature = curvature if curvature.rows is sample and (problem.loss.quadratic or not at_the_constant) else None
        if problem.loss.kinked and is_smooth(problem, params):  # then its curvature is the same at any width
            width /= min(max(math.sqrt(8 * fenchel_gap(opening) / aim(problem, opening)), 1.0), 1e5)
    guide = sample if is_smooth(problem, params) else None  # near a narrow kink it has too few curved rows
    steps = continuation(problem, problem.objective(), params, width, guide, curvature if guide else None)
    for count, proposal in enumerate(_proposals(problem, steps)):
        if (
            not count
            and problem.loss.fades
            and proposal.point.cost > problem.baseline.cost + problem.baseline.constant_height
        ):
            return  # it has overshot at a row that the sample lacks
        yield proposal


def plain_newton(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    params = params if problem.warm else ease_in_l1(problem, send_off_pure_levels(problem, params))
    steps = continuation(problem, problem.objective(), params, problem.baseline.scale)
    return _proposals(problem, islice(steps, policy.MOST_STEPS_PAST_CORNERS if problem.loss.cornered else None))


def eased_newton(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """Afresh from the constant, under l1. A start with too many columns in use would be slow to shed them."""
    start = ease_in_l1(problem, problem.penalty.clip(problem.baseline.constant))
    return _proposals(problem, newton(problem, problem.objective(), start))


def sturdy_newton(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """Afresh from the constant, with heavy damping at first and the whole curvature at every step."""
    if problem.loss.kinked:
        steps = continuation(problem, problem.objective(), params, problem.baseline.scale)
        return _proposals(problem, steps if problem.loss.cornered else ())
    start = problem.penalty.clip(problem.baseline.constant)
    return _proposals(problem, newton(problem, problem.objective(), start, sturdy=True))


def _proposals(problem: LinearProblem, steps: Iterable[Iterate]) -> Iterator[Proposal]:
    """Evidence comes once the model promises too little, and a small job has been polished; and with the last step."""
    finest = 1e-2 * EPSILON**2 if problem.data.rows.n_values <= policy.FEW_VALUES else 1e-22
    previous, width, iterate, offered = math.inf, 0.0, None, True
    for iterate in steps:
        previous, width = previous if iterate.width == width else math.inf, iterate.width
        point, decrement, on_all = iterate.point, iterate.step.decrement, iterate.caution == 1
        height = problem.height(point)
        near = decrement * iterate.caution + fenchel_gap(iterate) <= aim(problem, iterate)
        if on_all and (ray := find_ray(problem, iterate, near, height)) is not None:
            yield Proposal(point, _method(iterate), ray=ray)
            return
        smooth = near and is_smooth(problem, point.params)
        exact = on_all and problem.loss.quadratic  # but for rounding, one step would be
        polishing = (
            smooth
            and (problem.polishes(0.1 if exact else 1.0) or (exact and iterate.model.curvature.error > 0))
            and finest * height < decrement < previous / 2
        )
        offered, previous = near and not polishing and _is_lowest_nearby(problem, iterate, height), decrement
        unsmoothing = offered and (problem.polishes(0.1) or not problem.penalty.is_smooth) and not smooth
        dual_point = iterate.dual_point() if offered else None
        yield Proposal(point, _method(iterate), dual_point, unsmoothing, curvature=iterate.model.curvature)
        if unsmoothing:
            yield Proposal(predicted_minimum(problem, iterate, 0.0), _method(iterate))
    if iterate is not None and not offered and on_all and _is_lowest_nearby(problem, iterate, height, last=True):
        yield Proposal(iterate.point, _method(iterate), iterate.dual_point())


def _is_lowest_nearby(problem: LinearProblem, iterate: Iterate, height: float, last: bool = False) -> bool:
    """Not while a step would put a parameter at rest. For a loss that isn't convex, not on a saddle or a plateau."""
    penalty = problem.penalty
    if not last and not penalty.is_smooth:
        loose_now, loose_then = (penalty.differentiable(at) for at in (iterate.point.params, iterate.step.target))
        if (loose_now & ~loose_then).any():
            return False
    if problem.baseline.convex:
        return True
    return bool(iterate.model.curvature.curved_rows or not height) and iterate.model.downhill() is None


def _method(iterate: Iterate) -> str:
    curvature, width = iterate.model.curvature, iterate.width
    rows = "all rows" if iterate.caution == 1 else f"{curvature.rows.rows.n_rows:,} sampled rows"
    how = f"descent preconditioned by the curvature of {rows}" + (
        "" if curvature.is_matrix else ", in conjugate gradients"
    )
    return how + (f", the loss smoothed to a width of {width:.2g}" if width else "")
