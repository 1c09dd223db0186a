"""Learning the curvature from how the gradient changed over the last steps (L-BFGS)."""

from collections import deque
from collections.abc import Callable

import numpy as np

from downslope.arrays import Array
from downslope.descent.objective import Point


class StepMemory:
    """Corrects a preconditioner, which is a rough inverse of the curvature, to agree with the last steps.

    Each of Nocedal's two loops solves a system with the triangle R, where R[i, j] is step i's move times step j's
    change of the gradient, for i no later than j. Keeping its inverse turns the loops into a few matrix products.
    """

    def __init__(self, size: int = 10) -> None:
        self.steps: deque[int] = deque(maxlen=size)  # the line that each is kept in, from the oldest
        self.moves = self.changes = np.empty((size, 0))
        self.bends, self.inverse = np.zeros(size), np.zeros((size, size))

    def remember(self, before: Point, after: Point) -> None:
        move, change = after.params - before.params, after.gradient - before.gradient
        bend, size = float(move.dot(change)), len(self.bends)
        if not bend > 0:
            return
        if self.moves.shape[1] != len(move):
            self.moves, self.changes = np.empty((2, size, len(move)))
        new = len(self.steps) if len(self.steps) < size else self.steps[0]
        self.steps.append(new)
        self.moves[new], self.changes[new], self.bends[new] = move, change, bend
        inverse = self.inverse[: len(self.steps), : len(self.steps)]
        inverse[new] = inverse[:, new] = 0.0
        inverse[:, new] = inverse.dot(self.moves[: len(self.steps)].dot(change)) / -bend
        inverse[new, new] = 1 / bend

    def direction(self, gradient: Array, precondition: Callable[[Array], Array], rescale: bool) -> Array:
        """`rescale` is for a preconditioner that has the right shape but not the right size."""
        if not (count := len(self.steps)):
            return precondition(-gradient)
        moves, changes, inverse = self.moves[:count], self.changes[:count], self.inverse[:count, :count]
        shares = inverse.dot(moves.dot(gradient))
        direction = precondition(shares.dot(changes) - gradient)
        if rescale:
            change = changes[self.steps[-1]]
            direction = direction * (self.bends[self.steps[-1]] / change.dot(precondition(change)))
        return direction - (self.bends[:count] * shares + changes.dot(direction)).dot(inverse).dot(moves)
