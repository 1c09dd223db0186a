"""Is this point a minimum? Every test compares changes of the cost with its own rounding, so none has units."""

import math
from dataclasses import replace

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.descent import Point
from downslope.models.function.bfgs import slide
from downslope.models.function.curvature import principal_lines, weakest_lines
from downslope.models.function.finding import Finding, Ground, worst
from downslope.models.function.frame import MOST_DENSE, Frame
from downslope.models.function.kinks import gradients_balance, sampling_height
from downslope.models.function.neighbourhood import Coarser, FoundLower, Line, Neighbourhood
from downslope.models.function.objective import CLEAR, FAR, FunctionObjective
from downslope.models.function.rays import DROP
from downslope.models.function.sides import Axis, examine_axes, fades_along, judge_sides
from downslope.models.function.valleys import descend_crack, descend_valley, filled, follow_valley, holding

CUSP = 0.9  # a rise of a lower order, such as sqrt(abs(x)), is sharper than a kink
NUDGES = (1e-5, 1e-3)  # as shares of the parameters' sizes


def examine(objective: FunctionObjective, point: Point, coarseness: float, heading: Array | None = None) -> Finding:
    """Raises FoundLower if there is a way down.

    `coarseness` multiplies the changes that count as rounding. `heading` is where the descent has lately been going.
    """
    learned, least_noise = objective.frame, 0.0
    for _ in range(4):
        try:
            return _examine(Neighbourhood(objective, point, coarseness, least_noise), point, learned, heading)
        except Coarser as coarser:
            least_noise = coarser.noise
    return Finding(Ground.UNCONFIRMED)


def _examine(around: Neighbourhood, point: Point, learned: Frame, heading: Array | None) -> Finding:
    objective = around.objective
    if heading is not None:
        around.ray(heading)
    if objective.growth(around.params) >= FAR:  # no measured direction keeps to a long valley as well as the way here
        around.ray(around.params - objective.start)
    axes = examine_axes(around)
    if any(axis.blocked for axis in axes):
        return _examine_edge(around, axes, around.cost < point.cost)
    if around.cost < point.cost:
        raise FoundLower(around.params)
    size, widths, orders = len(axes), np.array([axis.width for axis in axes]), np.array([axis.order for axis in axes])
    if has_cusp := size > 1 and bool(np.any(orders < CUSP)):
        descend_crack(around, int(np.argmin(np.where(orders < CUSP, widths / around.sizes, math.inf))))
    scattered = [around.line(widths * objective.rng.normal(size=size) / size**0.5) for _ in range(6 * (size > 1))]
    finding = worst([*(axis.finding for axis in axes), fades_along(around, around.params) if size > 1 else None])
    if not finding.is_minimum:
        return finding
    if _is_too_noisy(around, widths):
        return Finding(Ground.UNCONFIRMED)

    lines, is_quadratic = (
        principal_lines(around, widths, learned) if size <= MOST_DENSE else weakest_lines(around, widths)
    )
    rounding = DROP * around.noise * size
    is_quadratic &= not _may_hide_a_valley(around, lines, widths)
    if is_quadratic and np.all(abs(orders - 2) < 0.2) and all(line.is_quadratic for line in scattered):
        return Finding(Ground.MINIMUM, rounding=rounding)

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
                return Finding(Ground.UNCONFIRMED, kinked=True)
        _nudge(around)
        finding = worst([finding, _examine_onward(around) or _examine_valleys(around, lines, widths)])
    return replace(finding, rounding=CLEAR * around.noise if unseen else rounding, unseen=unseen, kinked=kinked)


def _may_hide_a_valley(around: Neighbourhood, lines: list[Line], widths: Array) -> bool:
    """Whether rounding is so coarse here that a bent valley could look like a bowl."""
    is_far_out = around.objective.growth(around.params) >= FAR
    takes_long_steps = any(np.max(abs(line.step) / around.sizes) > NUDGES[-1] for line in lines)
    # At a cost of 0, the parameters' last digits always show.
    has_few_digits = np.any(widths < CLEAR * EPSILON * abs(around.params)) and abs(around.cost) > CLEAR * around.noise
    return bool(is_far_out or takes_long_steps or has_few_digits)


def _is_too_noisy(around: Neighbourhood, widths: Array) -> bool:
    """Noise well above rounding that hides both a real share of the fall and large changes of a parameter."""
    fall = around.objective.start_cost - around.cost
    blurred = np.any(widths > 0.3 * around.sizes)
    return bool(blurred and around.noise > max(CLEAR * EPSILON * abs(around.cost), 1e-5 * fall, 1e-270))


def _nudge(around: Neighbourhood) -> None:
    """Descend again from points close by, to slip off a saddle that neither curvature nor gradients can show."""
    rng, size = around.objective.rng, len(around.sizes)
    for _ in range(3 if around.frame.is_dense else 1):
        _slide_from(around, around.params + around.frame.move(30 * rng.normal(size=size)))


def _displace(around: Neighbourhood) -> None:
    """Move one parameter, and let the others find the floor. This sees a slope along a kink however steep its walls."""
    steps = Frame(NUDGES[-1] * around.sizes)
    for index in around.objective.rng.permutation(len(around.sizes))[:3]:
        for step in steps.step(index), -steps.step(index):
            if (lower := descend_valley(around, step)) is not None:
                raise FoundLower(lower)


def _examine_onward(around: Neighbourhood) -> Finding | None:
    """Go as far again as the descent has come. If the floor there is as low, it may be the tail of an asymptote."""
    floor = _slide_from(around, 2 * around.params - around.objective.start)
    return (
        fades_along(around, floor - around.params) if np.any(abs(floor - around.params) > 0.01 * around.sizes) else None
    )


def _slide_from(around: Neighbourhood, params: Array) -> Array:
    objective = around.objective
    floor = slide(
        FunctionObjective(objective.value, objective.derivative, objective.start, objective.limits), params
    ).params
    around.offer(floor)
    return floor


def _examine_valleys(around: Neighbourhood, lines: list[Line], widths: Array) -> Finding:
    """A valley is a direction that takes the parameters much farther than any of them can go alone."""
    lengths = [float(np.max(abs(line.step) / widths)) for line in lines]
    around.sizes = np.where(around.objective.start == 0, np.maximum(around.sizes, 1e4 * widths), around.sizes)
    findings, leaders = [], set()
    for index in np.argsort(lengths)[::-1][:3]:
        step = lines[index].step
        involved = abs(step) / widths > 0.1 * lengths[index]
        leader = int(np.argmax(involved * abs(step) / around.sizes))
        if (lengths[index] > 10 or lines[index].order > 2.2 or lines[index].order < CUSP) and leader not in leaders:
            leaders.add(leader)
            step = step * np.sign(step[leader])
            up, down = follow_valley(around, step, leader), follow_valley(around, -step, leader)
            if finding := judge_sides(around, leader, up, down, straight=False):
                findings.append(replace(finding, in_valley=True))
    return worst(findings)


def _examine_edge(around: Neighbourhood, axes: list[Axis], moved: bool) -> Finding:
    """Hold the parameters that are at an edge, and examine the rest. That settles it if each edge is a plain bound."""
    params, free = around.params, np.array([not axis.blocked for axis in axes])
    if free.any():
        rest = holding(around.objective, params, free)
        point = slide(rest, params[free])
        around.offer(filled(params, free, point.params))
    if moved:
        raise FoundLower(params)
    findings = [axis.finding for axis in axes if axis.blocked]
    by_limits = bool(around.objective.on_bounds(params)[~free].all())
    if not by_limits and not _edges_are_bounds(around, axes):
        findings.append(Finding(Ground.EDGE, int(np.argmin(free))))
    rounding, unseen, kinked = DROP * around.noise * len(axes), 0.0, not by_limits
    if free.any():
        try:
            inside = examine(rest, rest.at(params[free]), around.coarseness)
        except FoundLower as lower:
            raise FoundLower(filled(params, free, lower.params)) from None
        findings.append(replace(inside, parameter=int(np.flatnonzero(free)[inside.parameter])))
        rounding, unseen, kinked = max(rounding, inside.rounding), inside.unseen, kinked or inside.kinked
    _nudge_inward(around, axes)
    finding = worst(findings)
    if finding.ground is Ground.PLATEAU and _is_level_only_on_edge(around, axes, finding.parameter):
        finding = replace(finding, ground=Ground.FLAT_MINIMUM)
    return replace(finding, rounding=rounding, unseen=unseen, kinked=kinked)


def _is_level_only_on_edge(around: Neighbourhood, axes: list[Axis], index: int) -> bool:
    """As y is in x*y where x is 0. That is no plateau: the cost rises from it, and y matters as soon as x leaves."""
    step = -np.sign([axis.blocked for axis in axes]) * NUDGES[-1] * around.sizes
    inside = around.along(step)(1.0)
    step[index] += around.objective.inward(around.params, NUDGES[-1] * around.sizes)[index]
    return inside > CLEAR and abs(around.along(step)(1.0) - inside) > CLEAR


def _nudge_inward(around: Neighbourhood, axes: list[Axis]) -> None:
    """Parameters that can't leave their edges alone may be able to together."""
    inward = -np.sign([axis.blocked for axis in axes]) * around.sizes
    for share in NUDGES if len(axes) > 1 else ():
        _slide_from(around, around.params + share * inward * around.objective.rng.uniform(0.5, 1, len(axes)))


def _edges_are_bounds(around: Neighbourhood, axes: list[Axis]) -> bool:
    """Whether each parameter stays blocked when the others step back from their edges, or move if they are free."""
    outward = np.array([axis.blocked for axis in axes])
    back = -np.sign(outward) * np.array([max(axis.retreat, 100 * abs(axis.blocked)) for axis in axes])
    aside = (outward == 0) * NUDGES[-1] * around.sizes * around.objective.rng.normal(size=len(axes))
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
