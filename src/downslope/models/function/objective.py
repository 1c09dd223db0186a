"""A function's cost, its gradient, and how much of either is only rounding."""

import math
from collections.abc import Callable

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.descent import Objective, Point
from downslope.models.function.box import Box
from downslope.models.function.frame import MOST_DENSE, Frame

TINY = 1e-280  # changes of the cost below this are too near underflow to compute with
CLEAR = 1e3  # a change this many times the noise is known to three digits
REFRESH = 8  # gradients by differences between two measurements of the noise
FAR = 100.0  # a parameter this many times its first size may be running away


def zero_if_tiny(number: float) -> float:
    return 0.0 if abs(number) < 1e20 * TINY else number


class FunctionObjective(Objective):
    """Uses `derivative` where it is given and finite, and otherwise central differences along the frame.

    With `box`, a point is clipped to them, and its gradient is projected: it leaves out what pushes against one.
    """

    def __init__(
        self,
        value: Callable[[Array], float],
        derivative: Callable[[Array], Array] | None,
        start: Array,
        box: Box | None,
        epsilon: float,
    ) -> None:
        self.value, self.derivative, self.start, self.box = value, derivative, start, box
        self.epsilon = epsilon  # the relative rounding of the cost's arithmetic
        self.probe = epsilon**0.375  # a small share of a parameter whose effect shows: about 1e-6 in float64
        self._largest, self._from_zero = abs(start), np.flatnonzero(start == 0)
        self.first_sizes = self._known_sizes = self.sizes(start)
        self.use(Frame(self.first_sizes), self.probe)
        self._noise, self._noise_cost = 0.0, 0.0  # as last measured, and the cost there
        self._gradient = self._zeros = np.zeros(start.size)
        self._differences_taken = 0

    def afresh(self) -> "FunctionObjective":
        """The same cost, with nothing learned about it."""
        return FunctionObjective(self.value, self.derivative, self.start, self.box, self.epsilon)

    @cached_property
    def start_cost(self) -> float:
        return self.value(self.start)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def sizes(self, params: Array) -> Array:
        """A first guess at each parameter's scale. It says where searches begin and end, not what they find."""
        sizes = np.maximum(abs(params), self._largest)
        return np.where(sizes > 1e-50, sizes, 1.0)

    def shares_left(self, params: Array) -> Array:
        """Each parameter over its size at the start or, from a start of zero, over the largest that it has had."""
        return abs(params) / self._known_sizes

    def growth(self, params: Array) -> float:
        return float(np.max(~self.on_bounds(params) * abs(params) / np.maximum(abs(self.start), 1)))

    def on_bounds(self, params: Array) -> Array:
        return np.zeros(params.size, bool) if self.box is None else self.box.reached(params)

    def clip(self, params: Array) -> Array:
        return params if self.box is None else self.box.clip(params)

    def inward(self, params: Array, direction: Array) -> Array:
        """The direction, with each part that would cross a bound turned back. A parameter with no room stays."""
        if self.box is None:
            return direction
        return np.where(self.box.blocking(params, direction), -direction, direction) * (self.box.low < self.box.high)

    def pass_through(self, params: Array) -> None:
        """A start of zero says nothing of a parameter's scale, but the places it has been do."""
        if len(which := self._from_zero):
            self._largest[which] = np.maximum(self._largest[which], abs(params[which]))
            self._known_sizes = self.sizes(self._zeros)

    def use(self, frame: Frame, length: float) -> None:
        self.frame, self.lengths = frame, np.full(self.start.size, length)
        self._bends = np.full(self.start.size, math.nan)  # f(x + h) + f(x - h) - 2 f(x) for each step h, as last seen

    def at(self, params: Array) -> Point:
        return self.at_most(params, math.inf)

    def at_most(self, params: Array, ceiling: float) -> Point:
        """As `at`, but no gradient is worked out for a cost above the ceiling."""
        cost = self.value(params := self.clip(params))
        return self.with_gradient(params, cost) if cost <= ceiling else Point(params, cost, params * math.nan)

    def gradient_at(self, params: Array) -> Array:
        """Close to a point whose cost is known to be defined, a given gradient needs no cost beside it."""
        if self.derivative is not None and self.box is None and np.isfinite(slopes := self.derivative(params)).all():
            return slopes
        return self.at(params).gradient

    def with_gradient(self, params: Array, cost: float) -> Point:
        if not math.isfinite(cost):
            return Point(params, cost, np.full(params.size, math.nan))
        gradient = None if self.derivative is None else self.derivative(params)
        usable = gradient is not None and math.isfinite(gradient.dot(self._zeros))
        if gradient is None or not usable:
            gradient = self.frame.gradient(self.differences(params, cost))
        if self.box is not None:
            gradient = np.where(self.box.blocking(params, -gradient), 0.0, gradient)
        if usable or np.isfinite(gradient).all():
            self._gradient = gradient
        return Point(params, cost, gradient)

    def differences(self, params: Array, cost: float) -> Array:
        """The slope along each step of the frame."""
        is_due = self._differences_taken % REFRESH == 0
        self._differences_taken += 1
        if is_due:
            self.measure_noise(params, cost)
        elif params.size > MOST_DENSE and np.isfinite(self._bends).all():
            slopes = np.array([self._forward_difference(params, cost, index) for index in range(params.size)])
            if np.isfinite(slopes).all():
                return slopes
        noise = self.noise(params, cost)
        return np.array([self._central_difference(params, cost, noise, index) for index in range(params.size)])

    def _forward_difference(self, params: Array, cost: float, index: int) -> float:
        """With the bend of the last central difference taken off, one call is nearly as precise as two."""
        length = self.lengths[index]
        return (self.value(params + length * self.frame.step(index)) - cost - self._bends[index] / 2) / length

    def _central_difference(self, params: Array, cost: float, noise: float, index: int) -> float:
        """The step is as short as it can be while the bend, or a millionth of the slope, stands clear of the noise."""
        step, length = self.frame.step(index), self.lengths[index]
        short, long = 0.0, math.inf
        slope, self._bends[index] = 0.0, math.nan
        for _ in range(12):
            ahead, behind = self.value(params + length * step) - cost, self.value(params - length * step) - cost
            rise, bend = (ahead - behind) / 2, abs(ahead + behind)
            if math.isfinite(ahead) != math.isfinite(behind):  # at the edge of the domain, use the side there is
                rise = ahead if math.isfinite(ahead) else -behind
                bend = abs(rise)
            signal = (bend + 1e-6 * abs(rise)) / (CLEAR * noise)
            if signal <= 10 or (math.isfinite(signal) and not short):
                slope = rise / length
            if 0.3 <= signal <= 10:
                self.lengths[index], self._bends[index] = length, ahead + behind
                break
            short, long = (length, long) if signal < 0.3 else (short, length)
            length *= min(np.float64(signal / 2) ** -0.6, 1e3) if math.isfinite(signal) else 1e-3
            if not short < length < long:
                length = math.sqrt(short) * math.sqrt(long)
            if not length or long < 1.5 * short:
                break
        return slope

    def noise(self, params: Array, cost: float) -> float:
        """How much of a change in the cost may be only rounding: in the sum itself, or in the parameters."""
        measured = self._noise * (abs(cost / self._noise_cost) if abs(cost) < abs(self._noise_cost) else 1.0)
        return max(TINY, measured, self.epsilon * max(abs(cost), float(abs(self._gradient).dot(abs(params)))))

    def measure_noise(self, params: Array, cost: float) -> float:
        """The lesser of two opposite ways, because noise is on every side and a real jump only on one."""
        signs = self.rng.choice([-1.0, 1.0], params.size)
        amounts = [self._scatter(params, cost, way) for way in (signs, -signs)] if params.any() else []
        self._noise = min(filter(math.isfinite, amounts), default=0.0)
        self._noise_cost, self._gradient = cost, np.zeros(params.size)
        return self.noise(params, cost)

    def _scatter(self, params: Array, cost: float, signs: Array) -> float:
        """Over a stretch just long enough to change the cost, whatever a parabola doesn't explain is noise."""
        last_digits = abs(self.value(params + self.inward(params, 2 * self.epsilon * signs * params)) - cost)
        direction = self.inward(params, self.frame.move(signs))
        longest = 8 * self.probe / np.max(abs(direction) / self.sizes(params))
        length = min(45 * self.epsilon / np.max(abs(direction[params != 0] / params[params != 0])), longest)
        while 0 < length < longest and self.value(params + length * direction) == cost:
            length *= 10
        changes = np.array([0.0, *(self.value(params + place * length * direction) - cost for place in _PLACES[1:])])
        sizes = np.append(abs(changes), last_digits) / np.maximum(abs(changes).max(), last_digits)
        is_one_step = np.all((sizes < 1e-6) | (sizes > 1 - 1e-6))
        if is_one_step and max(changes.max(), last_digits) > 1e-3 * max(abs(cost), abs(self.start_cost - cost)):
            return math.nan  # a cliff that the function was built with
        return float(np.maximum(last_digits, 3 * abs(_OFF_PARABOLA @ changes).max()))


def off_polynomial(places: Array, degree: int) -> Array:
    """The matrix that takes values at these places to what the best polynomial leaves of them."""
    basis = np.linalg.qr(np.vander(places - places.mean(), degree + 1))[0]
    return np.eye(len(places)) - basis @ basis.T


_PLACES = np.arange(8) ** 1.1  # uneven, so as not to fall in step with the rounding
_OFF_PARABOLA = off_polynomial(_PLACES, 2)
