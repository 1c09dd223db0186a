"""Following a valley that bends: move one parameter, and let the others find the floor again."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.models.function.bfgs import local_descent
from downslope.models.function.neighbourhood import FoundLower, Neighbourhood
from downslope.models.function.objective import CLEAR, FAR, FunctionObjective
from downslope.models.function.rays import DROP, Meets, Ray
from downslope.models.function.sides import Side

VALLEY_DISTANCES = (1e-2, 0.3, 0.9, 5.0)  # in multiples of the leading parameter's size


def holding(objective: FunctionObjective, params: Array, free: Array) -> FunctionObjective:
    """The cost as a function of the `free` parameters, with the others held at `params`."""
    derivative = objective.derivative
    return FunctionObjective(
        lambda part: objective.value(filled(params, free, part)),
        derivative and (lambda part: derivative(filled(params, free, part))[free]),
        objective.start[free],
        objective.box and objective.box.of(free),
        objective.epsilon,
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
        point = local_descent(holding(objective, params, ~others), params[~others])
        if -math.inf < point.cost < least:
            lowest, least = filled(params, ~others, point.params), point.cost
        return point.cost

    box = objective.box and objective.box.of(others)
    local_descent(FunctionObjective(floor, None, lowest[others], box, objective.epsilon), lowest[others], limit=30)
    if around.cost - least > DROP * around.measured_noise:
        raise FoundLower(lowest)


class _Floor:
    """The floor of the valley that sets out along `step`. Distances are multiples of the leading parameter's size."""

    def __init__(self, around: Neighbourhood, step: Array, leader: int) -> None:
        self.around, self.step = around, step * (around.sizes[leader] / abs(step[leader]))
        self.free = np.arange(len(step)) != leader
        self.known = {0.0: around.params}

    def at(self, distance: float) -> tuple[Array, float, float]:
        """The lowest point found there, its cost, and the noise in that."""
        nearest, free = min(self.known, key=lambda known: abs(known - distance)), self.free
        heading = (self.known[nearest] - self.around.params) / nearest if nearest else self.step
        ahead = self.known[nearest] + (distance - nearest) * heading
        ahead = np.where(free, self.around.objective.clip(ahead), ahead)
        rest = holding(self.around.objective, ahead, free)
        starts = ahead[free], self.known[nearest][free]
        start = min(starts, key=lambda part: np.nan_to_num(rest.value(part), nan=math.inf))
        point = local_descent(rest, start, self.around.least_gain)
        if not math.isfinite(point.cost):
            return ahead, math.nan, math.nan
        self.known[distance] = filled(ahead, free, point.params)
        return self.known[distance], point.cost, rest.measure_noise(point.params, point.cost)


def descend_valley(around: Neighbourhood, step: Array) -> Array | None:
    """A straight step soon leaves a bent valley. So go along its floor, for `step` and on while that falls."""
    leader = int(np.argmax(shares := abs(step) / around.sizes))
    floor, distance = _Floor(around, step, leader), shares[leader]
    lowest, least = None, around.cost - DROP * around.noise
    while 0 < distance < 4:
        params, cost, noise = floor.at(distance)
        if not cost < least - DROP * noise:
            break
        lowest, least, distance = params, cost, 3 * distance
    return lowest


def follow_valley(around: Neighbourhood, step: Array, leader: int) -> Side:
    """What comes first along the floor."""
    floor = _Floor(around, step, leader)
    step = floor.step

    def change_at(distance: float) -> float:
        params, cost, noise = floor.at(distance)
        if math.isnan(cost):
            return math.nan
        around.offer(params)
        return (cost - around.cost) / around.noise if cost - around.cost > CLEAR * noise else 0.0

    distances = list(VALLEY_DISTANCES)
    # An asymptote may show only near the start or, if that is far out as well, near zero.
    back = (around.objective.start[leader] - around.params[leader]) / step[leader]
    if back > 1e-3:
        distances += [0.999 * back, back]
    value = around.params[leader]
    while value * step[leader] < 0 and abs(value) > FAR:
        value /= FAR
        distances.append((value - around.params[leader]) / step[leader])
    for distance in sorted(distances):
        if not (change := change_at(distance)) < CLEAR:
            return Side(Ray(Meets.WALL if math.isfinite(change) else Meets.EDGE, distance, change), change_at, step)
    return Side(Ray(Meets.NOTHING, distance, change), change_at, step)
