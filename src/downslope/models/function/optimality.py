"""Is this point a minimum? Every test compares changes of the cost with its own rounding, so none has units."""

import math
from dataclasses import replace

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.descent import Point
from downslope.models.function.bfgs import slide
from downslope.models.function.curvature import principal_lines, weakest_lines
from downslope.models.function.finding import Finding, Ground, worst
from downslope.models.function.frame import MOST_DENSE
from downslope.models.function.kinks import WIDER, gradients_balance
from downslope.models.function.objective import CLEAR, FunctionObjective
from downslope.models.function.rays import DROP
from downslope.models.function.sides import Axis, examine_axes, fades_along, judge_sides
from downslope.models.function.survey import FoundLower, Line, Survey
from downslope.models.function.valleys import descend_crack, filled, follow_valley, holding

CUSP = 0.9  # a rise of a lower order, such as sqrt(abs(x)), is sharper than a kink


def examine(objective: FunctionObjective, point: Point, coarseness: float, heading: Array | None = None) -> Finding:
    """Raises FoundLower if there is a way down.

    `coarseness` multiplies the changes that count as rounding. `heading` is where the descent has lately been going.
    """
    learned, survey = objective.frame, Survey(objective, point, coarseness)
    if heading is not None:
        survey.ray(heading)
    axes = examine_axes(survey)
    if any(axis.blocked for axis in axes):
        return _examine_edge(survey, axes, survey.cost < point.cost, coarseness)
    if survey.cost < point.cost:
        raise FoundLower(survey.params)
    size, widths, orders = len(axes), np.array([axis.width for axis in axes]), np.array([axis.order for axis in axes])
    if has_cusp := size > 1 and bool(np.any(orders < CUSP)):
        descend_crack(survey, int(np.argmin(np.where(orders < CUSP, widths / survey.sizes, math.inf))))
    scattered = [survey.line(widths * objective.rng.normal(size=size) / size**0.5) for _ in range(6 * (size > 1))]
    finding = worst([*(axis.finding for axis in axes), fades_along(survey, survey.params) if size > 1 else None])
    if not finding.is_minimum:
        return finding
    if _is_too_noisy(survey, widths):
        return Finding(Ground.UNCONFIRMED)

    lines, is_bowl = principal_lines(survey, widths, learned) if size <= MOST_DENSE else weakest_lines(survey, widths)
    doubt = DROP * survey.noise * size
    if is_bowl and np.all(abs(orders - 2) < 0.2) and all(line.is_bowl for line in scattered):
        return Finding(Ground.MINIMUM, doubt=doubt)

    # The curvature doesn't settle it: there is a kink, or a direction flatter than any parabola.
    kinked = any(order < 1.5 for order in [*orders, *(line.order for line in lines + scattered)])
    if size > 1:
        frame = survey.frame
        _nudge(survey)
        if kinked:
            doubt = doubt if has_cusp else WIDER * CLEAR * survey.noise
            if not gradients_balance(survey, np.array([line.order for line in lines]) if frame.is_dense else orders):
                return Finding(Ground.UNCONFIRMED, kinked=True)
        finding = worst([finding, _examine_onward(survey) or _examine_valleys(survey, lines, widths)])
    return replace(finding, doubt=doubt, kinked=kinked)


def _is_too_noisy(survey: Survey, widths: Array) -> bool:
    """Noise well above rounding that hides both a real share of the fall and large changes of a parameter."""
    fall = survey.objective.start_cost - survey.cost
    blurred = np.any(widths > 0.3 * survey.sizes)
    return bool(blurred and survey.noise > max(CLEAR * EPSILON * abs(survey.cost), 1e-5 * fall, 1e-270))


def _nudge(survey: Survey) -> None:
    """Descend again from points close by. A saddle too flat for its curvature to show lets the descent slip off."""
    for _ in range(3 if survey.frame.is_dense else 1):
        _slide_from(survey, survey.params + survey.frame.move(30 * survey.objective.rng.normal(size=len(survey.sizes))))


def _examine_onward(survey: Survey) -> Finding | None:
    """Go as far again as the descent has come. If the floor there is as low, it may be the tail of an asymptote."""
    floor = _slide_from(survey, 2 * survey.params - survey.objective.start)
    return (
        fades_along(survey, floor - survey.params) if np.any(abs(floor - survey.params) > 0.01 * survey.sizes) else None
    )


def _slide_from(survey: Survey, params: Array) -> Array:
    objective = survey.objective
    floor = slide(FunctionObjective(objective.value, objective.derivative, objective.start), params).params
    survey.offer(floor)
    return floor


def _examine_valleys(survey: Survey, lines: list[Line], widths: Array) -> Finding:
    """A valley is a direction that takes the parameters much farther than any of them can go alone."""
    lengths = [float(np.max(abs(line.step) / widths)) for line in lines]
    survey.sizes = np.where(survey.objective.start == 0, np.maximum(survey.sizes, 1e4 * widths), survey.sizes)
    findings, leaders = [], set()
    for index in np.argsort(lengths)[::-1][:3]:
        step = lines[index].step
        involved = abs(step) / widths > 0.1 * lengths[index]
        leader = int(np.argmax(involved * abs(step) / survey.sizes))
        if (lengths[index] > 10 or lines[index].order > 2.2 or lines[index].order < CUSP) and leader not in leaders:
            leaders.add(leader)
            step = step * np.sign(step[leader])
            up, down = follow_valley(survey, step, leader), follow_valley(survey, -step, leader)
            findings.append(judge_sides(survey, leader, up, down, straight=False))
    return worst(findings)


def _examine_edge(survey: Survey, axes: list[Axis], moved: bool, coarseness: float) -> Finding:
    """Hold the parameters that are at an edge, and examine the rest. That settles it if each edge is a plain bound."""
    params, free = survey.params, np.array([not axis.blocked for axis in axes])
    if free.any():
        rest = holding(survey.objective, params, free)
        point = slide(rest, params[free])
        survey.offer(filled(params, free, point.params))
    if moved:
        raise FoundLower(params)
    findings = [axis.finding for axis in axes if axis.blocked]
    if not _edges_are_bounds(survey, axes):
        findings.append(Finding(Ground.EDGE, int(np.argmin(free))))
    doubt = DROP * survey.noise * len(axes)
    if free.any():
        try:
            inside = examine(rest, rest.at(params[free]), coarseness)
        except FoundLower as lower:
            raise FoundLower(filled(params, free, lower.params)) from None
        findings.append(replace(inside, parameter=int(np.flatnonzero(free)[inside.parameter])))
        doubt = max(doubt, inside.doubt)
    return replace(worst(findings), doubt=doubt, kinked=True)


def _edges_are_bounds(survey: Survey, axes: list[Axis]) -> bool:
    """Whether each parameter stays blocked when the others step back from their edges."""
    outward = np.array([axis.blocked for axis in axes])
    back = -np.sign(outward) * np.array([max(axis.retreat, 100 * abs(axis.blocked)) for axis in axes])
    for index in np.flatnonzero(outward):
        step = back.copy()
        step[index] = 0.0
        inside = survey.along(step)(1.0)
        step[index] = 2 * outward[index]
        if not math.isfinite(inside) or survey.along(step)(1.0) - inside < CLEAR:
            return False
    return True
