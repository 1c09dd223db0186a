"""The ground around one point: how the cost changes along straight lines through it."""

import math
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.descent import Point
from downslope.models.function.frame import Frame
from downslope.models.function.objective import CLEAR, FunctionObjective
from downslope.models.function.rays import DROP, Change, Meets, Ray, walk


class FoundLower(Exception):
    """Ends the tests of a point, from whichever of them came upon a lower one."""

    def __init__(self, params: Array, frame: Frame | None = None) -> None:
        self.params, self.frame = params, frame


class Coarser(Exception):
    """Ends the tests of a point, whose rounding has turned out to be coarser than they took it for."""

    def __init__(self, noise: float) -> None:
        self.noise = noise


class LineProbe(NamedTuple):
    """The cost along one line through the point."""

    step: Array  # along which the cost rises by about CLEAR times the noise
    order: float  # it rises like this power of the distance: 2 in a bowl, 1 at a kink, NaN with no walls
    ahead: Ray  # in multiples of the step that was asked about
    behind: Ray

    @property
    def is_quadratic(self) -> bool:
        return 1.8 < self.order < 2.2


class Neighbourhood:
    def __init__(
        self, objective: FunctionObjective, point: Point, coarseness: float = 1.0, least_noise: float = 0.0
    ) -> None:
        self.objective, self.params, self.cost = objective, point.params, point.cost
        self.measured_noise = objective.measure_noise(point.params, point.cost)
        self.coarseness, self.noise = coarseness, max(coarseness * self.measured_noise, least_noise)
        self.least_gain = 0.01 * self.noise  # where a descent that only looks for a lower point may rest
        self.nudge = max(1e-3, 30 * objective.probe)  # a share of the parameters' sizes that stands clear of rounding
        self.sizes = objective.sizes(point.params)
        self.frame = Frame(self.sizes)  # to be replaced by steps such as a LineProbe's

    def along(self, step: Array) -> Change:
        return lambda distance: (self.objective.value(self.params + distance * step) - self.cost) / self.noise

    def _size(self, step: Array) -> float:
        """The distance at which some parameter has changed by its own size."""
        return float(1 / (abs(step) / self.sizes).max())

    def ray(self, step: Array) -> Ray:
        size = self._size(step)
        if not 0 < size < math.inf:
            return Ray(Meets.NOTHING, 1.0, 0.0)
        change_at, first = self.along(step), min(1.0, 0.01 * size)
        ray = walk(change_at, first, size, 1e30 * size)
        if ray.meets is Meets.LOWER:
            self.offer(self.params + ray.distance * step)
            # That fall was only rounding, so go on past it.
            ray = walk(lambda distance: float(np.maximum(change_at(distance), 0)), first, size, 1e30 * size)
        return ray

    def offer(self, params: Array) -> None:
        """Raise FoundLower if the cost is really lower there: far away, its rounding may be coarser than here."""
        cost = self.objective.value(params)
        fall = self.cost - cost
        if DROP * self.noise < fall < math.inf and fall > DROP * self.objective.measure_noise(params, cost):
            raise FoundLower(params, self.frame.stretched((2 * CLEAR * self.noise) ** -0.5))

    def line(self, step: Array) -> LineProbe:
        return self._parabola(step) or self._walked(step)

    def _parabola(self, step: Array) -> LineProbe | None:
        """The usual case takes three values: a wall on each side, and one between that bears out their parabola."""
        if not 0 < (size := self._size(step)) < math.inf:
            return None
        change_at = self.along(step)
        farthest = 10 * self.nudge * size
        distance = min(1.0, farthest)
        ahead = change_at(distance)
        if 0 < ahead < math.inf and not CLEAR / 2 <= ahead <= 8 * CLEAR:
            distance = min(distance * math.sqrt(2 * CLEAR / ahead), farthest)
            ahead = change_at(distance)
        if not CLEAR / 2 <= ahead <= 16 * CLEAR or not CLEAR / 2 <= (behind := change_at(-distance)) <= 16 * CLEAR:
            return None
        bend, tilt = (ahead + behind) / 2, abs(ahead - behind) / 2
        between = change_at(distance / 4 if ahead < behind else -distance / 4) + tilt / 4  # where any dip would be
        if tilt * tilt / (4 * bend) > DROP / 2 or not between > 0:  # that is how far the parabola dips
            return None
        walls = Ray(Meets.WALL, distance, ahead), Ray(Meets.WALL, distance, behind)
        line = LineProbe(step * (distance * math.sqrt(CLEAR / bend)), math.log(bend / between, 4), *walls)
        return line if abs(line.order - 2) < 0.1 else None

    def _walked(self, step: Array) -> LineProbe:
        ahead, behind = self.ray(step), self.ray(-step)
        distance = min(ahead.distance, behind.distance)
        if {ahead.meets, behind.meets} <= {Meets.WALL, Meets.JUMP}:
            change_at = self.along(distance * step)
            near, far = change_at(1) + change_at(-1), change_at(2) + change_at(-2)
            if 0 < near < math.inf and 0 < far < math.inf:
                order = math.log2(far / near)
                return LineProbe(step * distance * (2 * CLEAR / near) ** (1 / max(order, 1)), order, ahead, behind)
        return LineProbe(step * distance, math.nan, ahead, behind)

    def slopes(self, frame: Frame, amounts: Array) -> Array:
        """The gradient after so much of each step, in the frame's units: for a Hessian of I it equals `amounts`."""
        gradient = self.objective.gradient_at(self.params + frame.move(amounts))
        return np.nan_to_num(frame.slopes(gradient) / (2 * CLEAR * self.noise), posinf=0, neginf=0)

    def adopt(self, frame: Frame) -> None:
        self.frame = frame
        self.objective.use(frame, 1.0)
        if self.objective.derivative is None:  # differences along the new frame go by it
            self.objective.measure_noise(self.params, self.cost)
