"""What lies to either side of each parameter, and what that means."""

import math
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.function.frame import Frame
from downslope.models.function.neighbourhood import Coarser, FoundLower, LineProbe, Neighbourhood
from downslope.models.function.objective import CLEAR
from downslope.models.function.rays import Change, Meets, Ray, fades, is_one_of_many
from downslope.models.function.status import PointKind, Status


class Side(NamedTuple):
    ray: Ray
    change_at: Change
    step: Array  # how the parameters set out, for a distance of 1


class Axis(NamedTuple):
    width: float  # the change of this parameter alone that clearly raises the cost
    order: float  # as in a LineProbe
    status: Status | None = None
    blocked: float = 0.0  # the signed distance to an edge, or to a jump that is on one side only
    retreat: float = 0.0  # how far it is to the wall opposite that edge


def examine_axes(around: Neighbourhood) -> list[Axis]:
    """Moves `around` to any lower point that it meets, so that one sweep gives every parameter its turn."""
    frame = around.objective.frame
    guesses = np.linalg.norm(frame.steps, axis=1) if frame.is_dense else frame.steps
    guesses = guesses * math.sqrt(2 * CLEAR * around.noise)
    steps = Frame(np.where((guesses > 0) & (guesses < around.sizes), guesses, 1e-6 * around.sizes))
    axes = []
    for index, guess in enumerate(steps.steps):
        axis = Axis(guess, math.nan)
        for _ in range(2):
            try:
                axis = _examine_axis(around, index, steps)
                break
            except FoundLower as lower:
                around.params, around.cost = lower.params, around.objective.value(lower.params)
        axes.append(axis)
    return axes


def _examine_axis(around: Neighbourhood, index: int, steps: Frame) -> Axis:
    step, unit = steps.step(index), steps.steps[index]
    line = around.line(step)
    axis = Axis(line.step[index], line.order)
    if -math.inf in (line.ahead.change, line.behind.change):
        return axis._replace(status=Status(PointKind.BOTTOMLESS, index))
    for ray in line.ahead, line.behind:
        if ray.meets is Meets.JUMP and is_one_of_many(around.along(step), ray, around.sizes[index] / unit):
            raise Coarser(ray.change * around.noise)
    if not line.order >= 0.1 and _is_pole(around, line, step, index):
        return axis._replace(status=Status(PointKind.POLE, index))
    nearest_first = sorted(
        [(line.ahead, line.behind, 1), (line.behind, line.ahead, -1)], key=lambda way: way[0].distance
    )
    for ray, opposite, sign in nearest_first:
        if ray.meets is Meets.EDGE or (ray.meets is Meets.JUMP and opposite.meets is Meets.WALL):
            kind = PointKind.BOUNDED_MINIMUM if opposite.meets in (Meets.WALL, Meets.JUMP) else PointKind.EDGE
            if around.objective.on_bounds(around.params)[index]:  # the user's own, and perhaps close to the other
                kind = PointKind.BOUNDED_MINIMUM
                if opposite.meets is Meets.NOTHING:
                    kind = PointKind.FLAT_MINIMUM if matters_nearby(around, index) else PointKind.PLATEAU
            blocked = sign * max(ray.distance * unit, math.ulp(around.params[index]))
            return axis._replace(status=Status(kind, index), blocked=blocked, retreat=opposite.distance * unit)
    up, down = Side(line.ahead, around.along(step), step), Side(line.behind, around.along(-step), -step)
    return axis._replace(status=judge_sides(around, index, up, down, straight=True))


def _is_pole(around: Neighbourhood, line: LineProbe, step: Array, index: int) -> bool:
    """At a pole, the last digits of a parameter change the cost far more than they do a little way to either side."""
    objective, reach = around.objective, 1e-6 * around.sizes[index] / step[index]
    for distance in (min(line.ahead.distance, reach), -min(line.behind.distance, reach)):
        cost = objective.value(place := around.params + distance * step)
        if not around.cost < cost < math.inf or around.measured_noise < 30 * objective.measure_noise(place, cost):
            return False
    return True


def judge_sides(around: Neighbourhood, index: int, up: Side, down: Side, straight: bool) -> Status | None:
    """What it means if the cost stays level as a parameter rises or falls, alone or leading along a valley."""
    walls = [side for side in (up, down) if side.ray.meets in (Meets.WALL, Meets.JUMP)]
    if Meets.NOTHING not in (up.ray.meets, down.ray.meets):
        return None
    travelled = around.params[index] - around.objective.start[index]
    if not walls and straight and travelled:  # the ray may have stepped over the slope that the descent came down
        side = down if travelled > 0 else up
        distance = abs(travelled / side.step[index])
        if (change := side.change_at(distance)) > CLEAR:
            walls = [side._replace(ray=Ray(Meets.WALL, distance, change))]
    if not walls:
        is_flat_minimum = not straight or matters_nearby(around, index)
        return Status(PointKind.FLAT_MINIMUM if is_flat_minimum else PointKind.NO_EFFECT, index)
    back = -travelled / walls[0].step[index]
    fading = fades(walls[0].change_at, walls[0].ray, back)
    if fading and back > 0:
        return Status(PointKind.ASYMPTOTE, index)
    return Status(
        PointKind.FLAT_MINIMUM if fading is False and (back > 0 or not straight) else PointKind.PLATEAU, index
    )


def matters_nearby(around: Neighbourhood, index: int) -> bool:
    """Whether a parameter that changes nothing here does as soon as the others move, like y in (x*y)**2 where x is 0.

    That is no plateau: the cost rises from it.
    """
    steps = around.objective.inward(around.params, around.nudge * around.sizes)
    aside = around.along(np.where(np.arange(len(steps)) == index, 0.0, steps))(1.0)
    return aside > CLEAR and abs(around.along(steps)(1.0) - aside) > CLEAR


def fades_along(around: Neighbourhood, way: Array) -> Status | None:
    """Some costs fade only as several parameters grow together, such as that of a classifier that makes no mistake."""
    if way.any() and all(around.along(way)(distance) < CLEAR for distance in (0.3, 1.0)):
        wall = around.ray(-way)
        if wall.meets is Meets.WALL and wall.distance < 2 and fades(around.along(-way), wall, 1.0):
            return Status(PointKind.ASYMPTOTE, int(np.argmax(abs(way) / around.objective.first_sizes)))
    return None
