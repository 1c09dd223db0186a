"""The model whose Hessian was measured on some rows: as a matrix, or by its products."""

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.caching import cached_property
from downslope.costs import Penalty
from downslope.descent import Point, StepMemory
from downslope.models.linear.hessian import Curvature, MatrixHessian, NullSpace
from downslope.models.linear.hessian.matrix import Solve
from downslope.models.linear.subproblem.active_set import STIFFENING, active_set
from downslope.models.linear.subproblem.model import LocalModel, NewtonStep
from downslope.models.linear.subproblem.selection import satisfies_kkt
from downslope.models.linear.subproblem.symmetry import NO_GROUPS

FORCING = 0.03  # the share of the gradient that conjugate gradients may leave in a step


class QuadraticModel(LocalModel):
    """Its subsolver is Cholesky's or conjugate gradients, and under l1 or bounds an active set around those.

    With a `null_space`, steps have no part along it. `left_out` marks what lies outside its working set.
    """

    def __init__(
        self,
        curvature: Curvature,
        penalty: Penalty,
        convex: bool = True,
        patience: float = 0,
        null_space: NullSpace | None = None,
        left_out: Array | None = None,
    ) -> None:
        self.curvature, self.penalty, self.convex = curvature, penalty, convex
        self.patience, self.null_space, self.left_out = patience, null_space, left_out
        self.memory: StepMemory | None = None
        self.is_whole = len(curvature.parts[0].places) == len(penalty.l2)  # one part has every parameter
        self.parts = [(part, penalty if self.is_whole else penalty[part.places]) for part in curvature.parts]

    def step(self, point: Point) -> NewtonStep:
        if self.memory is None:
            step = self.minimise(point.params, point.gradient, 0.0 if self.curvature.is_matrix else FORCING)
        else:
            step = smooth_step(point, self.memory.direction(point.gradient, self.solve, rescale=False))
        if self.null_space is None or self.null_space.is_trivial:
            return step
        direction = self.null_space.smallest(step.direction)
        return NewtonStep(direction, step.target + (direction - step.direction), step.decrement)

    def covers(self, point: Point) -> bool:
        return self.left_out is None or satisfies_kkt(self.penalty, point, self.left_out)

    def learn(self, before: Point, after: Point) -> None:
        """A Hessian from a sample or from an earlier point is corrected by L-BFGS."""
        if self.penalty.is_smooth and 0 < self.patience < np.inf:
            self.memory = self.memory or StepMemory()
            self.memory.remember(before, after)

    def rounding(self, params: Array) -> float:
        """A loss that fades takes the exponential of p, whose rounding counts even where p is 0."""
        loss = self.curvature.weighting.loss
        of_link = self.curvature.mean if loss is not None and loss.fades else 0.0
        return 16 * EPSILON**2 * (float(self.diagonal.dot(params * params)) + of_link)

    def minimise(self, params: Array, gradient: Array, tolerance: float = 0.0) -> NewtonStep:
        """`tolerance` is for conjugate gradients. Above 0 it also lets a matrix neglect its flattest directions."""
        if self.penalty.is_smooth:
            return smooth_step(Point(params, 0.0, gradient), -self.solve(gradient, tolerance))
        direction, target, decrement = np.zeros_like(params), params.copy(), 0.0
        for hessian, penalty in self.parts:
            at = hessian.places
            own = STIFFENING * self.convex if hessian.is_matrix else tolerance
            step = active_set(hessian, penalty, params[at], gradient[at], own, not tolerance, self._groups(penalty))
            direction[at], target[at], decrement = step.direction, step.target, decrement + step.decrement
        return NewtonStep(direction, target, decrement)

    def _groups(self, penalty: Penalty) -> Array:
        """Of softmax's symmetry, in the columns under l1 or bounds. The Hessian itself pins the others."""
        if not self.curvature.weighting.coupled:
            return NO_GROUPS
        places = np.arange(len(penalty.l2)).reshape(-1, len(self.curvature.columns))
        return places[:, penalty.sharp[places].all(axis=0)]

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
                found = hessian.inverse(penalty.l2, penalty.movable).negative_curvature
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
        if self.is_whole:
            return solves[0](vector)
        solution = np.zeros_like(vector)
        for solve, hessian in zip(solves, self.curvature.parts, strict=True):
            solution[hessian.places] = solve(vector[hessian.places])
        return solution


def smooth_step(point: Point, direction: Array) -> NewtonStep:
    """Where the penalty is smooth, and the direction is an inverse Hessian times minus the gradient."""
    return NewtonStep(direction, point.params + direction, -float(point.gradient.dot(direction)) / 2)
