"""Learning the curvature from how the gradient changed over the last steps (L-BFGS)."""

from collections import deque
from collections.abc import Callable

from downslope.arrays import Array
from downslope.descent.objective import Point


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
