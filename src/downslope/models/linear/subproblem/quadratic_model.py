"""The cost near a point, as its gradient and curvature describe it, plus the penalty. Its minimum is Newton's step."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.models.linear import policy
from downslope.models.linear.hessian import Curvature, Hessian, MatrixHessian
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.hessian.matrix import Solve


class Step(NamedTuple):
    direction: Array
    target: Array  # where it ends: exactly at 0 or a bound, where adding the direction might miss by a digit
    decrement: float  # how far the model falls


class QuadraticModel:
    def __init__(self, curvature: Curvature, penalty: Penalty, convex: bool = True) -> None:
        self.curvature, self.penalty, self.convex = curvature, penalty, convex
        self.parts = [(part, penalty[part.places]) for part in curvature.parts]

    def minimise(self, params: Array, gradient: Array, tolerance: float = 0.0) -> Step:
        """`tolerance` is for conjugate gradients. Above 0 it also lets a matrix neglect its flattest directions."""
        if self.penalty.is_smooth:
            direction = -self.solve(gradient, tolerance)
            return Step(direction, params + direction, -float(gradient @ direction) / 2)
        direction, target, decrement = np.zeros_like(params), params.copy(), 0.0
        for hessian, penalty in self.parts:
            at = hessian.places
            rough = tolerance if not hessian.is_matrix else 1e-13 * self.convex
            finest = rough if tolerance else 0.0
            direction[at], target[at], fall = active_set(hessian, penalty, params[at], gradient[at], rough, finest)
            decrement += fall
        return Step(direction, target, decrement)

    def solve(self, vector: Array, tolerance: float = 0.0) -> Array:
        """With the curvature of the loss and the quadratic penalty."""
        solves = self._factored if self.curvature.is_matrix else self._solvers(tolerance)
        return self._part_by_part(solves, vector)

    def precondition(self, vector: Array) -> Array:
        """A rough `solve` that takes no pass."""
        return self._part_by_part(self._factored, vector)

    def balanced(self, gradient: Array, direction: Array) -> Array:
        """The direction, mended so that it leaves no slope at all in the parameters that have no penalty."""
        direction = direction.copy()
        for hessian, penalty in self.parts:
            if penalty.free.any() and not penalty.free[penalty.movable].all():
                own = direction[hessian.places]
                left = gradient[hessian.places] + (hessian.multiply(own) if own.any() else 0.0)
                direction[hessian.places] -= hessian.solver(penalty.l2, penalty.free, 0.0)(left)
        return direction

    def downhill(self) -> Array | None:
        """A direction in which the cost bends down, as it does at a saddle."""
        for hessian, penalty in self.parts:
            if isinstance(hessian, MatrixHessian) and penalty.is_smooth:
                found = hessian.inverse(penalty.l2, penalty.movable).downhill
                if found is not None:
                    direction = np.zeros(len(self.penalty.l2))
                    direction[hessian.places[penalty.movable]] = found
                    return direction
        return None

    @cached_property
    def diagonal(self) -> Array:
        diagonal = np.zeros(len(self.penalty.l2))
        for hessian, penalty in self.parts:
            diagonal[hessian.places] = hessian.diagonal + penalty.l2
        return diagonal

    def _solvers(self, tolerance: float) -> list[Solve]:
        return [hessian.solver(penalty.l2, penalty.movable, tolerance) for hessian, penalty in self.parts]

    @cached_property
    def _factored(self) -> list[Solve]:
        return [
            hessian.solver(penalty.l2, penalty.movable, 0.0)
            if hessian.is_matrix
            else hessian.preconditioner(penalty.l2, penalty.movable)
            for hessian, penalty in self.parts
        ]

    def _part_by_part(self, solves: list[Solve], vector: Array) -> Array:
        solution = np.zeros_like(vector)
        for solve, hessian in zip(solves, self.curvature.parts, strict=True):
            solution[hessian.places] = solve(vector[hessian.places])
        return solution


def active_set(hessian: Hessian, penalty: Penalty, params: Array, gradient: Array, rough: float, finest: float) -> Step:
    """The model's minimum under L1 or bounds.

    Once it is guessed which parameters rest at a kink or a wall, the penalty on the others is smooth, and one solve
    gives their minimum. Each round walks toward it, leaves behind whatever meets a kink or a wall, and mends the guess.
    """
    direction, decrement, tolerance = np.zeros_like(params), 0.0, rough
    for _ in range(policy.MOST_ACTIVE_SET_ROUNDS if hessian.is_matrix else 4):
        slopes = penalty.least_subgradient(params, gradient)
        loose = penalty.differentiable(params)
        urge = ~loose * abs(slopes) / np.sqrt(hessian.diagonal + penalty.l2 + SMALLEST)
        entering = most_urgent(urge, max(10, int(loose.sum())))
        while True:
            step = -hessian.solver(penalty.l2, loose | entering, tolerance)(slopes)
            backwards = entering & (step * slopes >= 0)
            if not backwards.any():
                break
            entering = entering & ~backwards
        walked = walk(hessian, penalty, params, slopes, step)
        gain, whole = 0.0, True
        if walked is not None:
            params, move, pushed, gain, whole = walked
            direction, gradient, decrement = direction + move, gradient + pushed, decrement + gain
        resting = ~penalty.differentiable(params)
        if whole and (gain <= 1e-12 * decrement or not penalty.least_subgradient(params, gradient)[resting].any()):
            if tolerance == finest:
                break
            tolerance = finest  # one last round, for every digit
    return Step(direction, params, decrement)


def most_urgent(urge: Array, count: int) -> Array:
    return urge > (np.partition(urge, -count - 1)[-count - 1] * (1 - 1e-9) if count < len(urge) else 0.0)


def walk(
    hessian: Any, penalty: Penalty, params: Array, slopes: Array, step: Array
) -> tuple[Array, Array, Array, float, bool] | None:
    """The new parameters, the move, the change of the gradient, the gain, and whether the step was taken whole."""
    low, high = penalty.smooth_piece(params, np.sign(step))
    end = np.where(step > 0, high, low)
    reaches_end = np.divide(end - params, step, out=np.full(len(step), np.inf), where=step != 0)
    first_end = reaches_end.min(initial=np.inf)  # up to here the model is smooth, so it must fall
    for length in [*(length for length in (1.0, 0.5, 0.25, 0.1, 0.01) if length > first_end), min(first_end, 1.0)]:
        stopped = reaches_end <= length
        move = np.where(stopped, end - params, length * step)
        pushed = hessian.multiply(move) + penalty.l2 * move
        gain = -float(move @ (slopes + pushed / 2))
        if gain > 0:
            return np.where(stopped, end, np.clip(params + move, low, high)), move, pushed, gain, first_end > 1
    return None
