"""What Newton's method decides between its steps: how much to damp, when to measure again, and when to give up.

Each object returns its next state. A step's `length` is the share of it that the line search kept, and its `decrement`
is the fall that the model promised.
"""

import math
from typing import NamedTuple

WHOLE_STEP = 0.3  # a length above this has borne the model out
SLOW_PACE = 0.05  # a step whose decrement is more than this share of the last one's is slow
MOST_IDLE_STEPS = 6


class Damping(NamedTuple):
    """Levenberg and Marquardt's, row by row: each row gets |slope| / radius more curvature. The default is none.

    A loss with straight parts has no curvature there to keep a step short.
    """

    radius: float = math.inf
    least: float = 0.0
    most: float = math.inf
    #: A dual point needs the damping to fade with the gap. So the radius keeps above this times cost / decrement.
    fading: float = 0.0

    def after(self, length: float, decrement: float, cost: float) -> "Damping":
        if length > WHOLE_STEP:
            faded = self.fading * abs(cost) / (abs(decrement) or 1e-300)
            radius = min(max(10 * self.radius, faded), self.most)
        else:
            radius = max(self.radius * max(length, 1e-3), self.least)
        return Damping(radius, self.least, self.most, self.fading)


class Refresh(NamedTuple):
    """A model is kept until its slow steps have cost about as much as a new one."""

    patience: float  # in slow steps. With 0 it serves for one step, and with infinity for ever
    is_fresh: bool = False  # whether it was made at this point
    slow_steps: float = 0
    decrement: float = math.inf  # of its last step

    @property
    def is_due(self) -> bool:
        return not self.is_fresh and self.slow_steps >= self.patience

    @property
    def could_help(self) -> bool:
        """Whether a new model would differ from this one."""
        return not self.is_fresh and self.patience < math.inf

    def after(self, length: float, decrement: float) -> "Refresh":
        crawled = not decrement <= SLOW_PACE * self.decrement
        mended = not self.is_fresh and not 0.9 < length < 1.1  # which took the line search more passes
        return Refresh(self.patience, False, self.slow_steps + (crawled or mended), decrement)

    def prolonged(self) -> "Refresh":
        """Even a model that was to serve for one step is kept until a step is slow."""
        return self._replace(patience=max(self.patience, 1))

    def expired(self) -> "Refresh":
        return self._replace(slow_steps=math.inf)


class Stall(NamedTuple):
    """Near a minimum rounding hides the fall of the cost, so a step counts too if it halves the decrement."""

    idle_steps: int = 0
    decrement: float = math.inf  # of the last step that counted, so that a cycle in the last digits can't

    @property
    def is_final(self) -> bool:
        return self.idle_steps > MOST_IDLE_STEPS

    def after(self, cost_fell: bool, decrement: float) -> "Stall":
        if cost_fell or abs(decrement) < self.decrement / 2:
            return Stall(0, abs(decrement))
        return Stall(self.idle_steps + 1, self.decrement)
