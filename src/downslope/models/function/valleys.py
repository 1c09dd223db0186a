"""Following a valley that bends: move one parameter, and let the others find the floor again."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.models.function.bfgs import slide
from downslope.models.function.neighbourhood import FoundLower, Neighbourhood
from downslope.models.function.objective import CLEAR, FunctionObjective
from downslope.models.function.rays import DROP, Meets, Ray
from downslope.models.function.sides import Side


def holding(objective: FunctionObjective, params: Array, free: Array) -> FunctionObjective:
    """The cost as a function of the `free` parameters, with the others held at `params`."""
    derivative = objective.derivative
    return FunctionObjective(
        lambda part: objective.value(filled(params, free, part)),
        derivative and (lambda part: derivative(filled(params, free, part))[free]),
        objective.start[free],
    )


def filled(params: Array, free: Array, part: Array) -> Array:
    params = params.copy()
    params[free] = part
    return params


def descend_crack(around: Neighbourhood, across: int) -> None:
    """No gradient points along a crack, and no straight line stays in it.

    So let one parameter keep to its floor. What remains is an ordinary function of the others, and can be descended.
    """
    objective, others = around.objective, np.arange(len(around.params)) != across
    lowest, least = around.params, around.cost

    def floor(part: Array) -> float:
        nonlocal lowest, least
        params = filled(lowest, others, part)
        point = slide(holding(objective, params, ~others), params[~others])
        if -math.inf < point.cost < least:
            lowest, least = filled(params, ~others, point.params), point.cost
        return point.cost

    slide(FunctionObjective(floor, None, lowest[others]), lowest[others], 30)
    if around.cost - least > DROP * around.measured_noise:
        raise FoundLower(lowest)


def follow_valley(around: Neighbourhood, step: Array, leader: int) -> Side:
    """Set out along `step`. Distances are multiples of the size of the parameter that leads."""
    step = step * (around.sizes[leader] / abs(step[leader]))
    free = np.arange(len(step)) != leader
    floor = {0.0: around.params}

    def change_at(distance: float) -> float:
        nearest = min(floor, key=lambda known: abs(known - distance))
        heading = (floor[nearest] - around.params) / nearest if nearest else step
        ahead = floor[nearest] + (distance - nearest) * heading
        rest = holding(around.objective, ahead, free)
        starts = ahead[free], floor[nearest][free]
        point = slide(rest, min(starts, key=lambda part: np.nan_to_num(rest.value(part), nan=math.inf)))
        if not math.isfinite(point.cost):
            return math.nan
        floor[distance] = filled(ahead, free, point.params)
        around.offer(floor[distance])
        doubt = CLEAR * rest.measure_noise(point.params, point.cost)
        return (point.cost - around.cost) / around.noise if point.cost - around.cost > doubt else 0.0

    distances = [1e-3, 1e-2, 0.1, 0.3, 0.6, 0.9, 2.0, 5.0, 15.0]
    back = (around.objective.start[leader] - around.params[leader]) / step[leader]
    if back > 1e-3:  # an asymptote may show only near the start
        distances += [0.99 * back, 0.9999 * back, back]
    for distance in sorted(distances):
        if not (change := change_at(distance)) < CLEAR:
            return Side(Ray(Meets.WALL if math.isfinite(change) else Meets.EDGE, distance, change), change_at, step)
    return Side(Ray(Meets.NOTHING, distance, change), change_at, step)
