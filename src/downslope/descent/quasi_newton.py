"""Learning the curvature from how the gradient changed over the last steps (L-BFGS)."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from downslope.arrays import Array
from downslope.descent.line_search import search_line
from downslope.descent.objective import Objective, Point


class StepMemory:
    """Corrects a preconditioner, which is a rough inverse of the curvature, to agree with the last steps."""

    def __init__(self, size: int = 10) -> None:
        self.steps: deque[tuple[Array, Array, float]] = deque(maxlen=size)

    def remember(self, before: Point, after: Point) -> None:
        move, change = after.params - before.params, after.gradient - before.gradient
        bend = float(move @ change)
        if bend > 0:
            self.steps.append((move, change, bend))

    def direction(self, gradient: Array, precondition: Callable[[Array], Array], rescale: bool) -> Array:
        """Nocedal's two loops. `rescale` is for a preconditioner that has the right shape but not the right size."""
        direction = -gradient
        shares = []
        for move, change, bend in reversed(self.steps):
            shares.append(float(move @ direction) / bend)
            direction -= shares[-1] * change
        direction = precondition(direction)
        if rescale and self.steps:
            _, change, bend = self.steps[-1]
            direction = direction * (bend / (change @ precondition(change)))
        for (move, change, bend), share in zip(self.steps, reversed(shares), strict=True):
            direction += (share - float(change @ direction) / bend) * move
        return direction


class QuasiNewton:
    """A method of the loop for any smooth cost whose parameters are of about the same size."""

    def __init__(self, memory: int = 10) -> None:
        self.memory = StepMemory(memory)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        direction = self.memory.direction(point.gradient, lambda vector: vector, rescale=True)
        if not self.memory.steps:
            direction /= float(np.linalg.norm(direction)) or math.inf
        following = search_line(objective, point, direction)
        if following is None and self.memory.steps:
            self.memory.steps.clear()
            return self.advance(objective, point, iteration)
        if following is not None:
            self.memory.remember(point, following)
        return following
