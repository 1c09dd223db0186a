"""From Newton's iterates to proposals: when to polish, and when a proof is worth trying."""

import math
from collections.abc import Iterable, Iterator

from downslope.models.linear import policy
from downslope.models.linear.objective import Measured
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.solvers.dual_points import (
    at_models_minimum,
    expected_gap,
    own_slopes,
    with_unpenalised_balanced,
)
from downslope.models.linear.solvers.rays import find_ray
from downslope.models.linear.solvers.second_order import NewtonIterate, sample_ratio
from downslope.models.linear.solvers.smoothing import aim, is_smooth, predicted_minimum, smoothing_gap

ONLY_ROUNDING = 1e-3  # of the aim: if a step that gains no more has given no proof, it may be mostly rounding
POLISHED = 1e-22  # of the height: the decrement that a small job goes on to


def proved_by_model(problem: LinearProblem, iterates: Iterable[NewtonIterate]) -> Iterator[Proposal]:
    """A dual point comes once the model promises too little and a small job is polished; and with the last step."""
    last_decrement, width = math.inf, 0.0
    unproved = None
    for iterate in iterates:
        point, decrement, ratio = iterate.point, iterate.step.decrement, sample_ratio(iterate)
        method, height = _method(iterate), problem.height(iterate.point)
        if iterate.objective.width != width:
            last_decrement, width = math.inf, iterate.objective.width

        target = aim(problem, iterate)
        near = decrement * ratio + smoothing_gap(iterate) <= target
        if ratio == 1 and (ray := find_ray(problem, iterate, near, height)) is not None:
            yield Proposal(point, method, ray=ray)
            return
        smooth = near and is_smooth(problem, point.params)
        polishing = smooth and decrement < last_decrement / 2 and _wants_polish(problem, iterate, height)
        last_decrement = decrement
        if not near or polishing or _comes_to_rest(problem, iterate) or not _is_in_a_valley(problem, iterate, height):
            unproved = iterate if ratio == 1 else None
            yield Proposal(point, method, curvature=iterate.model.curvature)
            continue

        unproved = None
        unsmoothing = not smooth and (problem.polishes(0.1) or not problem.penalty.is_smooth)
        yield Proposal(point, method, at_models_minimum(iterate), unsmoothing, curvature=iterate.model.curvature)
        if smooth and problem.penalty.l1.any() and decrement <= ONLY_ROUNDING * target:
            yield Proposal(point, method, with_unpenalised_balanced(iterate), curvature=iterate.model.curvature)
        if unsmoothing:
            yield Proposal(predicted_minimum(problem, iterate, 0.0), method)
    if unproved is not None and _is_in_a_valley(problem, unproved, problem.height(unproved.point)):
        yield Proposal(unproved.point, _method(unproved), at_models_minimum(unproved))


def proved_by_gradient(problem: LinearProblem, steps: Iterable[tuple[Measured, float, str]]) -> Iterator[Proposal]:
    """For a rough model's points, decrements and methods. Where every column is penalised, a small gradient is proof.

    Elsewhere a proof or a ray needs Newton's exact step, so this ends near the minimum or where the cost is vanishing.
    """
    penalty = problem.penalty
    unpenalised = (penalty.movable & (penalty.l1 == 0) & (penalty.l2 == 0)).reshape(problem.loss.outputs, -1)
    needs_newton = unpenalised[:, :-1].any()
    unproved = None
    for point, decrement, method in steps:
        height = problem.height(point)
        target = problem.aim(height)
        vanishing = problem.loss.fades and height <= 1e-6 * problem.baseline.constant_height
        if needs_newton and (decrement <= target or vanishing):
            yield Proposal(point, method)
            return
        unproved = Proposal(point, method) if decrement <= target else None
        polishing = decrement > POLISHED * height and problem.polishes()
        if unproved is None or polishing or expected_gap(problem, point, height) > target:
            yield Proposal(point, method)
        else:
            unproved = None
            yield Proposal(point, method, own_slopes(problem, point))
    if unproved is not None:
        yield unproved._replace(dual_point=own_slopes(problem, unproved.point))


def _wants_polish(problem: LinearProblem, iterate: NewtonIterate, height: float) -> bool:
    finest = POLISHED * height
    if problem.data.rows.n_values <= policy.FEW_VALUES:
        finest = min(finest, iterate.model.rounding(iterate.point.params))
    if iterate.step.decrement <= finest:
        return False
    if problem.loss.quadratic and sample_ratio(iterate) == 1:  # but for rounding, one step would be exact
        return problem.polishes(0.1) or iterate.model.curvature.error > 0
    return problem.polishes()


def _comes_to_rest(problem: LinearProblem, iterate: NewtonIterate) -> bool:
    """Whether the step would put a parameter at a kink or a bound."""
    penalty = problem.penalty
    if penalty.is_smooth:
        return False
    return bool((penalty.differentiable(iterate.point.params) & ~penalty.differentiable(iterate.step.target)).any())


def _is_in_a_valley(problem: LinearProblem, iterate: NewtonIterate, height: float) -> bool:
    """A loss that isn't convex may be on a saddle or a plateau."""
    if problem.baseline.convex:
        return True
    return bool(iterate.model.curvature.curved_rows or not height) and iterate.model.downhill() is None


def _method(iterate: NewtonIterate) -> str:
    curvature, width = iterate.model.curvature, iterate.objective.width
    rows = "all rows" if sample_ratio(iterate) == 1 else f"{curvature.rows.rows.n_rows:,} sampled rows"
    method = f"descent preconditioned by the curvature of {rows}"
    if not curvature.is_matrix:
        method += ", in conjugate gradients"
    if width:
        method += f", the loss smoothed to a width of {width:.2g}"
    return method
