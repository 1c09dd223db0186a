"""Is this point a minimum? Every test compares changes of the cost with its own rounding, so none has units."""

import math
from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.descent import Point
from downslope.models.function.bfgs import local_descent
from downslope.models.function.curvature import principal_lines, weakest_lines
from downslope.models.function.frame import MOST_DENSE, Frame
from downslope.models.function.kinks import gradients_balance, sampling_height
from downslope.models.function.neighbourhood import Coarser, FoundLower, LineProbe, Neighbourhood
from downslope.models.function.objective import CLEAR, FAR, FunctionObjective
from downslope.models.function.rays import DROP
from downslope.models.function.second_order import confirm_minimum
from downslope.models.function.sides import Axis, examine_axes, fades_along, judge_sides
from downslope.models.function.status import PointKind, Status, worst
from downslope.models.function.valleys import (
    VALLEY_DISTANCES,
    descend_crack,
    descend_valley,
    filled,
    follow_valley,
    holding,
)

SCATTERED = 6  # random lines, to meet kinks that lie across the axes
CUSP = 0.9  # a rise of a lower order, such as sqrt(abs(x)), is sharper than a kink


def examine(objective: FunctionObjective, point: Point, coarseness: float, heading: Array | None = None) -> Status:
    """Raises FoundLower if there is a way down.

    `coarseness` multiplies the changes that count as rounding. `heading` is where the descent has lately been going.
    """
    if status := confirm_minimum(objective, point, objective.noise(point.params, point.cost), 1 / objective.probe):
        return status
    learned, least_noise = objective.frame, 0.0
    for _ in range(4):
        try:
            return _examine(Neighbourhood(objective, point, coarseness, least_noise), point, learned, heading)
        except Coarser as coarser:
            least_noise = coarser.noise
    return Status(PointKind.UNCONFIRMED)


def _examine(around: Neighbourhood, point: Point, learned: Frame, heading: Array | None) -> Status:
    objective = around.objective
    if status := confirm_minimum(objective, point, around.noise, CLEAR / 10):
        return status
    if heading is not None:
        around.ray(heading)
    if objective.growth(around.params) >= FAR:  # no measured direction keeps to a long valley as well as the way here
        around.ray(around.params - objective.start)
    axes = examine_axes(around)
    if any(axis.blocked for axis in axes):
        return _examine_edge(around, axes, around.cost < point.cost)
    if around.cost < point.cost:
        raise FoundLower(around.params)
    size = len(axes)
    widths = np.array([axis.width for axis in axes])
    orders = np.array([axis.order for axis in axes])
    has_cusp = size > 1 and bool(np.any(orders < CUSP))
    if has_cusp:
        descend_crack(around, int(np.argmin(np.where(orders < CUSP, widths / around.sizes, math.inf))))
    statuses = [axis.status for axis in axes]
    scattered = []
    if size > 1:
        scattered = [around.line(widths * objective.rng.normal(size=size) / size**0.5) for _ in range(SCATTERED)]
        statuses.append(fades_along(around, around.params))
    status = worst(statuses)
    if not status.is_minimum:
        return status
    if _is_too_noisy(around, np.where(np.isnan(orders), 0.0, widths)):
        return Status(PointKind.UNCONFIRMED)

    rounding = DROP * around.noise * size
    if size <= MOST_DENSE:
        lines = principal_lines(around, widths, learned)
    else:
        lines, is_quadratic = weakest_lines(around, widths)
        is_bowl = is_quadratic and np.all(abs(orders - 2) < 0.2) and all(line.is_quadratic for line in scattered)
        if is_bowl and not _may_hide_a_valley(around, lines, widths):
            return Status(PointKind.MINIMUM, rounding=rounding)

    # The curvature doesn't settle it: there is a kink, or a direction flatter than any parabola.
    kinked = any(order < 1.5 for order in [*orders, *(line.order for line in lines + scattered)])
    unseen = 0.0
    if size > 1:
        if kinked:
            height = sampling_height(around, widths, orders)
            # A crack's floor is descended by differences, and those see no change of less than CLEAR times the noise.
            unseen = (CLEAR if has_cusp else height) * around.noise
            balanced = gradients_balance(around, widths, orders, height)
            _displace(around)
            if not balanced:
                return Status(PointKind.UNCONFIRMED, kinked=True)
        _nudge(around)
        status = worst([status, _examine_onward(around) or _examine_valleys(around, lines, widths)])
    return replace(status, rounding=CLEAR * around.noise if unseen else rounding, unseen=unseen, kinked=kinked)


def _may_hide_a_valley(around: Neighbourhood, lines: list[LineProbe], widths: Array) -> bool:
    """Whether rounding is so coarse here that a bent valley could look like a bowl."""
    is_far_out = around.objective.growth(around.params) >= FAR
    sizes = np.maximum(around.sizes, around.objective.first_sizes)
    takes_long_steps = any(np.max(abs(line.step) / sizes) > around.nudge for line in lines)
    # At a cost of 0, the parameters' last digits always show.
    is_narrow = np.any(widths < CLEAR * around.objective.epsilon * abs(around.params))
    has_few_digits = is_narrow and abs(around.cost) > CLEAR * around.noise
    return bool(is_far_out or takes_long_steps or has_few_digits)


def _is_too_noisy(around: Neighbourhood, widths: Array) -> bool:
    """Noise well above rounding that hides both a real share of the fall and large changes of a parameter."""
    fall = around.objective.start_cost - around.cost
    blurred = np.any(widths > 0.3 * around.sizes)
    return bool(
        blurred and around.noise > max(CLEAR * around.objective.epsilon * abs(around.cost), 1e-5 * fall, 1e-270)
    )


def _nudge(around: Neighbourhood) -> None:
    """Descend again from points close by, to slip off a saddle that neither curvature nor gradients can show."""
    rng, size = around.objective.rng, len(around.sizes)
    for _ in range(3 if around.frame.is_dense else 1):
        _descend_from(around, around.params + around.frame.move(30 * rng.normal(size=size)))


def _displace(around: Neighbourhood) -> None:
    """Move one parameter, and let the others find the floor. This sees a slope along a kink however steep its walls."""
    steps = Frame(around.nudge * around.sizes)
    for index in around.objective.rng.permutation(len(around.sizes))[:3]:
        for step in steps.step(index), -steps.step(index):
            if (lower := descend_valley(around, step)) is not None:
                raise FoundLower(lower)


def _examine_onward(around: Neighbourhood) -> Status | None:
    """Go as far again as the descent has come. If the floor there is as low, it may be the tail of an asymptote."""
    floor = _descend_from(around, 2 * around.params - around.objective.start)
    if np.any(abs(floor - around.params) > 0.01 * around.sizes):
        return fades_along(around, floor - around.params)
    return None


def _descend_from(around: Neighbourhood, params: Array) -> Array:
    floor = local_descent(around.objective.afresh(), params, around.least_gain).params
    around.offer(floor)
    return floor


def _examine_valleys(around: Neighbourhood, lines: list[LineProbe], widths: Array) -> Status:
    """A valley is a direction that takes the parameters much farther than any of them can go alone."""
    lengths = [float(np.max(abs(line.step) / widths)) for line in lines]
    around.sizes = np.where(around.objective.start == 0, np.maximum(around.sizes, 1e4 * widths), around.sizes)
    statuses, followed = [], set()
    for index in np.argsort(lengths)[::-1][:3]:
        line = lines[index]
        if not (lengths[index] > 10 or line.order > 2.2 or line.order < CUSP):
            continue
        involved = abs(line.step) / widths > 0.1 * lengths[index]
        leaders = np.argsort(-abs(line.step) * involved / around.sizes)[: min(2, involved.sum())].tolist()
        if leaders and leaders[0] not in followed:
            followed.add(leaders[0])
            statuses.append(_examine_valley(around, line.step, leaders))
    return worst(statuses)


def _examine_valley(around: Neighbourhood, step: Array, leaders: list[int]) -> Status | None:
    """A level floor that ends both ways may only have turned its leading parameter back. Then the next one leads."""
    for leader in leaders:
        step = step * np.sign(step[leader])
        up, down = follow_valley(around, step, leader), follow_valley(around, -step, leader)
        if status := judge_sides(around, leader, up, down, straight=False):
            return replace(status, in_valley=True)
        if max(up.ray.distance, down.ray.distance) <= VALLEY_DISTANCES[0]:
            return None
    return Status(PointKind.FLAT_MINIMUM, leaders[0], in_valley=True)


def _examine_edge(around: Neighbourhood, axes: list[Axis], moved: bool) -> Status:
    """Hold the parameters that are at an edge, and examine the rest. That settles it if each edge is a plain bound."""
    params, free = around.params, np.array([not axis.blocked for axis in axes])
    if free.any():
        rest = holding(around.objective, params, free)
        point = local_descent(rest, params[free])
        around.offer(filled(params, free, point.params))
    if moved:
        raise FoundLower(params)
    statuses = [axis.status for axis in axes if axis.blocked]
    by_bounds = bool(around.objective.on_bounds(params)[~free].all())
    if not by_bounds and not _edges_are_bounds(around, axes):
        statuses.append(Status(PointKind.EDGE, int(np.argmin(free))))
    rounding = DROP * around.noise * len(axes)
    unseen = 0.0
    kinked = not by_bounds
    if free.any():
        try:
            inside = examine(rest, rest.at(params[free]), around.coarseness)
        except FoundLower as lower:
            raise FoundLower(filled(params, free, lower.params)) from None
        statuses.append(replace(inside, parameter=int(np.flatnonzero(free)[inside.parameter])))
        rounding = max(rounding, inside.rounding)
        unseen = inside.unseen
        kinked = kinked or inside.kinked
    _nudge_inward(around, axes)
    return replace(worst(statuses), rounding=rounding, unseen=unseen, kinked=kinked, curvature=None)


def _nudge_inward(around: Neighbourhood, axes: list[Axis]) -> None:
    """Parameters that can't leave their edges alone may be able to together."""
    inward = -np.sign([axis.blocked for axis in axes]) * around.sizes
    for share in (around.nudge / 100, around.nudge) if len(axes) > 1 else ():
        _descend_from(around, around.params + share * inward * around.objective.rng.uniform(0.5, 1, len(axes)))


def _edges_are_bounds(around: Neighbourhood, axes: list[Axis]) -> bool:
    """Whether each parameter stays blocked when the others step back from their edges, or move if they are free."""
    outward = np.array([axis.blocked for axis in axes])
    back = -np.sign(outward) * np.array([max(axis.retreat, 100 * abs(axis.blocked)) for axis in axes])
    aside = (outward == 0) * around.nudge * around.sizes * around.objective.rng.normal(size=len(axes))
    for index in np.flatnonzero(outward):
        beyond = 2 * outward * (np.arange(len(axes)) == index)
        jump = np.nan_to_num(around.along(beyond)(1.0), nan=math.inf, posinf=math.inf)
        if any(around.along(beyond + way)(1.0) - around.along(way)(1.0) < jump / 2 for way in (aside, -aside)):
            return False
        step = back.copy()
        step[index] = 0.0
        inside = around.along(step)(1.0)
        step[index] = 2 * outward[index]
        if not math.isfinite(inside) or around.along(step)(1.0) - inside < CLEAR:
            return False
    return True
