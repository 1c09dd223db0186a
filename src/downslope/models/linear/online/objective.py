"""A stream's cost as Newton's method sees it: a chunk's loss, a quadratic prior from earlier rows, and the penalty."""

import math
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Penalty
from downslope.descent import Point, StepMemory
from downslope.models.linear.data import Subset
from downslope.models.linear.objective import Measured, PenalisedObjective
from downslope.models.linear.online.summary import Summary, curvature_of, diagonal_of, inverse, plus_diagonal
from downslope.models.linear.passes import LinearPredictor
from downslope.models.linear.solvers.newton import ProximalNewton
from downslope.models.linear.subproblem.model import LocalModel, NewtonStep

MOST_STEPS = 300
MOST_HALVINGS = 40
PATIENCE = 10  # slow steps, after which the chunk's Hessian is measured again
RESOLUTION = 1e-10  # of a parameter: a smaller step is taken for rounding


@dataclass(eq=False)
class StreamObjective(PenalisedObjective):
    """Sums over rows, not means."""

    rows: Subset
    shift: Array | None
    loss: Loss
    prior: Summary
    penalty: Penalty

    def line(self, params: Array) -> LinearPredictor:
        return LinearPredictor(params.reshape(self.prior.point.shape), self.shift)

    def at(self, params: Array) -> Measured:
        if not self.penalty.is_smooth:
            params = self.penalty.clip(params)  # a step may miss a bound by a digit
        prior, weight, line = self.prior, self.rows.weight, self.line(params)
        sums = self.rows.sums(line, self.loss)
        prior_gradient = prior.slope(line.table)
        prior_cost = float(np.vdot(prior.gradient + prior_gradient, line.table - prior.point)) / 2
        gradient = weight * sums.gradient + prior_gradient
        point = self.penalised(params, weight * sums.loss + prior_cost, gradient.ravel())
        point.fenchel_gap = weight * sums.fenchel_gap
        return point

    def chunk_hessian(self, params: Array) -> Array:
        """In the prior's form."""
        return curvature_of(self.rows, self.line(params), self.loss, not self.prior.is_diagonal)


@dataclass(eq=False)
class OrthantModel(LocalModel):
    """L-BFGS from a Hessian or its diagonal, within one smooth piece of the penalty (Andrew and Gao 2007)."""

    hessian: Array  # with the penalty's quadratic part
    penalty: Penalty
    patience: float
    moving: Array = field(default_factory=lambda: np.empty(0, bool))

    @classmethod
    def of(cls, objective: StreamObjective, chunk_hessian: Array) -> "OrthantModel":
        prior, penalty = objective.prior, objective.penalty
        hessian = plus_diagonal(prior.curvature + chunk_hessian, penalty.l2.reshape(prior.point.shape))
        return cls(hessian, penalty, math.inf if objective.loss.quadratic else PATIENCE)

    def step(self, point: Point) -> NewtonStep:
        penalty, params = self.penalty, point.params
        if penalty.is_smooth:
            direction = self._direction(point.gradient, penalty.movable)
            return NewtonStep(direction, params + direction, -float(point.gradient @ direction) / 2)
        slopes = penalty.least_subgradient(params, point.gradient)
        direction = self._direction(slopes, penalty.movable & ((slopes != 0) | penalty.differentiable(params)))
        low, high = penalty.smooth_piece(params, -np.sign(slopes))
        for halvings in range(MOST_HALVINGS):  # stopping some parameters short can turn the step uphill
            target = np.clip(params + direction / 2**halvings, low, high)
            if slopes @ (target - params) < 0:
                break
        return NewtonStep(target - params, target, -float(slopes @ direction) / 2)

    def _direction(self, slopes: Array, moving: Array) -> Array:
        if not np.array_equal(moving, self.moving):
            self.moving = moving
            self._memory = StepMemory()
            self._solve = inverse(self.hessian, moving.reshape(len(self.hessian), -1))
        return moving * self._memory.direction(slopes, self._solve, rescale=self.hessian.ndim == 2)

    def learn(self, before: Point, after: Point) -> None:
        self._memory.remember(before, after._replace(gradient=np.where(self.moving, after.gradient, before.gradient)))

    def rounding(self, params: Array) -> float:
        return RESOLUTION**2 * float(diagonal_of(self.hessian).ravel() @ params**2) / 2


def minimum(objective: StreamObjective, chunk_hessian: Array, tolerance: float) -> tuple[Array, bool]:
    """From the prior's point, as a table; and whether the decrement fell to `tolerance` times its first value."""
    method = ProximalNewton(objective, _measured_model)
    params = objective.prior.point.ravel()
    first = 0.0
    iterates = method.iterates(params, OrthantModel.of(objective, chunk_hessian))
    for _, point, model, step, _ in islice(iterates, MOST_STEPS):
        params = point.params
        first = first or step.decrement
        if not step.decrement > tolerance * first + model.rounding(params):
            return objective.line(params).table, math.isfinite(step.decrement)
    return objective.line(params).table, False


def _measured_model(
    objective: StreamObjective, point: Measured, radius: float, last: OrthantModel | None
) -> OrthantModel:
    return OrthantModel.of(objective, objective.chunk_hessian(point.params))
