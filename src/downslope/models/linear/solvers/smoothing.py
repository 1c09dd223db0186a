"""Newton's method for a loss with kinks anywhere: descend on it averaged over p ± width, narrow that, and repeat."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.descent import KINK_TOLERANCE, SMOOTH_TOLERANCE
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian import Curvature
from downslope.models.linear.measuring import LIGHT
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.passes import predicted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solvers.second_order import NewtonIterate, first_damping, newton

NARROWING = 4.0  # by which the width shrinks; more, once that takes no work


def continuation(
    problem: LinearProblem,
    objective: LinearObjective,
    params: Array,
    width: float,
    guide: Subset | None = None,
    curvature: Curvature | None = None,
    fewest_curved: float = 0.0,
) -> Iterator[NewtonIterate]:
    """For a loss with no kinks this is `newton`. Narrowing aims to leave `fewest_curved` rows inside the width."""
    if not problem.loss.kinked:
        yield from newton(problem, objective, params, guide, curvature)
        return
    width, factor = _defined_width(problem, objective, params, width), NARROWING
    damping = first_damping(problem)
    if is_smooth(problem, params):
        damping = damping._replace(radius=LIGHT * problem.baseline.scale)
    while True:
        steps, iterate = 0, None
        smoothed = replace(objective, loss=problem.loss.smoothed(width))
        for steps, iterate in enumerate(newton(problem, smoothed, params, guide, curvature, damping)):
            yield iterate
            if _is_done_at_width(problem, iterate, steps):
                break
        if (
            iterate is None
            or width <= 1.5 * _narrowest(problem, iterate)
            or smoothing_gap(iterate) < 1e-3 * aim(problem, iterate)
        ):
            return
        smooth = is_smooth(problem, iterate.point.params)
        factor = min(factor**1.5, 1e3) if steps <= 1 else NARROWING
        factor = min(factor, max(iterate.model.curvature.curved_rows / fewest_curved, 1.5)) if fewest_curved else factor
        # The Fenchel gap falls at best with the square of the width.
        needed = math.sqrt(4 * smoothing_gap(iterate) / (aim(problem, iterate) or 1e-300))
        narrower = max(width / min(1e4 if smooth else factor, max(2.0, needed)), _narrowest(problem, iterate))
        enough_stay = iterate.model.curvature.curved_rows * narrower / width > 5 * len(params)  # inside the width
        params = (iterate.point if smooth or enough_stay else predicted_minimum(problem, iterate, narrower)).params
        width, damping = narrower, iterate.damping
        curvature = iterate.model.curvature if smooth and guide is not None else None


def smoothing_gap(iterate: NewtonIterate) -> float:
    """How far the smoothed cost's minimum can be from the true one's. Where the pass didn't say, an estimate."""
    if math.isfinite(iterate.point.fenchel_gap):
        return iterate.point.fenchel_gap
    return iterate.model.curvature.mean * iterate.objective.width**2 / 2


def aim(problem: LinearProblem, iterate: NewtonIterate) -> float:
    """A user's loss that shows no kinks is held to a smooth one's standard."""
    height = problem.height(iterate.point)
    if problem.baseline.tolerance == KINK_TOLERANCE and is_smooth(problem, iterate.point.params):
        height *= SMOOTH_TOLERANCE / KINK_TOLERANCE
    # Below the last term, a second difference of the loss would show nothing.
    return problem.aim(height) + 2000 * EPSILON * abs(iterate.point.cost) * problem.loss.opaque


def is_smooth(problem: LinearProblem, params: Array) -> bool:
    """Whether the loss shows no kinks near these predictions. With none, a Fenchel gap is curvature · width² / 2."""
    if problem.loss.cornered or not problem.loss.opaque:
        return not problem.loss.kinked
    rows, width = problem.data.probe.block, problem.baseline.scale / 30
    if len(rows.y) < 300:  # too few to count on one lying near a kink, so they are moved about
        rows = rows.take(np.tile(np.arange(len(rows.y)), 9))
        rows = rows._replace(
            offset=np.linspace(-8, 8, len(rows.y)) * width + (0 if rows.offset is None else rows.offset)
        )
    loss, p = problem.loss.smoothed(width), predicted(rows, problem.data.line(params), compiled=False)
    fenchel_gaps = loss.tangent(rows.y, p)[2]
    curved = abs(loss.curvature(rows.y, p)) * width**2 / 2
    return bool(np.nansum(abs(fenchel_gaps - curved)) < 0.02 * np.nansum(fenchel_gaps))


def _defined_width(problem: LinearProblem, objective: LinearObjective, params: Array, width: float) -> float:
    """Narrow enough not to reach where a user's loss is undefined."""
    for _ in range(12 * problem.loss.opaque):
        point = replace(objective, loss=problem.loss.smoothed(width)).at(params)
        if np.isfinite(point.gradient).all() or not math.isfinite(point.cost):
            break
        width /= 8
    return width


def _narrowest(problem: LinearProblem, iterate: NewtonIterate) -> float:
    """Differences of a user's loss need more room above rounding than exact slopes do."""
    blur = max(problem.blur(iterate.point.params), 0.02 * EPSILON * problem.baseline.scale)
    return (1000 if problem.loss.opaque else 100) * blur


def _can_narrow(problem: LinearProblem, iterate: NewtonIterate) -> bool:
    return (
        iterate.objective.width > 1.5 * _narrowest(problem, iterate)
        and smoothing_gap(iterate) > aim(problem, iterate) / 2
    )


def _is_done_at_width(problem: LinearProblem, iterate: NewtonIterate, steps: int) -> bool:
    """With few rows inside the width, each one matters, and the next width needs exactly the right ones."""
    crowded = iterate.model.curvature.curved_rows > 3 * len(iterate.model.curvature.columns)
    share = 1e-2 if crowded or steps > 30 else 1e-5
    return iterate.step.decrement <= share * smoothing_gap(iterate) and _can_narrow(problem, iterate)


def predicted_minimum(problem: LinearProblem, iterate: NewtonIterate, narrower: float) -> Measured:
    """The minimum moves in a straight line as the width shrinks, so the present model predicts where it goes."""
    objective, point, width = iterate.objective, iterate.point, iterate.objective.width
    nudge = max(1e-4, min(0.1, 1e5 * problem.blur(point.params) / width))
    nudged = replace(objective, loss=problem.loss.smoothed(width * (1 + nudge))).at(point.params)
    # Aiming a little too narrow keeps the rows at the edge of the width inside it, where they have curvature.
    expected = point.gradient + (point.gradient - nudged.gradient) / nudge * (1 - 0.8 * narrower / width)
    params = iterate.model.minimise(point.params, expected, tolerance=1e-3).target
    if not narrower:  # a coefficient that vanishes with the width is zero
        params = np.where((abs(params) < 0.1 * abs(point.params)) & (problem.penalty.l1 > 0), 0.0, params)
    found = replace(objective, loss=problem.loss.smoothed(narrower)).at(params)
    helps = (
        -math.inf < found.cost <= point.cost + smoothing_gap(iterate) * narrower / width
        and np.isfinite(found.gradient).all()
    )
    return found if helps else point
