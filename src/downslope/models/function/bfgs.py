"""Descent that learns the cost's curvature from its own steps. It also works its way along kinks."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.descent import Objective, Point, Run, StepMemory, descend, search_line
from downslope.models.function.frame import MOST_DENSE, Frame
from downslope.models.function.objective import FunctionObjective
from downslope.settings import Settings


class BFGS:
    """Steps against the gradient in a frame, and reshapes the frame so that the cost looks round in it.

    With many parameters the frame keeps to their axes, and a memory of recent steps corrects it (L-BFGS).
    Steps are clipped to any bounds, and a parameter on one moves by its own slope alone (projected quasi-Newton).
    """

    def __init__(self, objective: FunctionObjective) -> None:
        self.objective = objective
        self.memory = StepMemory(20)
        self.stalled_steps = 0  # steps in a row that gained no more than rounding, or ran into an edge
        self.patience = 3 + min(objective.start.size, 20)

    def begin(self, params: Array) -> Point:
        """Scale each parameter by its own curvature, but so that no first step is longer than the parameter."""
        objective = self.objective
        params = objective.clip(params)
        sizes, cost = objective.sizes(params), objective.value(params)
        objective.use(axes := Frame(sizes), 1e-6)
        if math.isfinite(cost):
            slopes, lengths = abs(objective.differences(params, cost)), 100 * objective.lengths
            steps = (length * axes.step(index) for index, length in enumerate(lengths))
            bends = abs(np.array([objective.value(params + s) + objective.value(params - s) for s in steps]) - 2 * cost)
            measured = np.isfinite(bends) & (bends > 10 * objective.noise(params, cost))
            curvatures = np.where(measured, bends / lengths / lengths, slopes)
            has_size = (params != 0) & (params.size <= MOST_DENSE)  # L-BFGS is too slow to unlearn a cautious scale
            stiffness = np.where(has_size, np.maximum(curvatures, slopes), curvatures)
            shrink = np.where((stiffness > 0) & np.isfinite(stiffness), np.sqrt(stiffness), 1.0)
            objective.frame, objective.lengths = Frame(sizes / shrink), objective.lengths * shrink
        self.memory.steps.clear()
        self.stalled_steps = 0
        return objective.with_gradient(params, cost)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if self.stalled_steps >= self.patience:
            return None
        on_bounds = self.objective.on_bounds(point.params)
        frame = self.objective.frame = self.objective.frame.parted(on_bounds)
        noise = self.objective.noise(point.params, point.cost)
        direction = self.memory.direction(point.gradient, lambda g: frame.move(frame.slopes(g)), rescale=True)
        if on_bounds.any():
            direction[on_bounds & ~(direction * point.gradient < 0)] = 0.0
        following = self._search(point, direction, noise)
        if following is None:
            return None
        self.objective.pass_through(following.params)
        length = (point.gradient @ (following.params - point.params)) / (point.gradient @ direction)
        stopped = self.objective.on_bounds(following.params) & (direction != 0)
        blocked = (
            not stopped.any() and length < 1e3 and following.gradient @ direction < 0.9 * (point.gradient @ direction)
        )
        self.stalled_steps = self.stalled_steps + 1 if blocked or point.cost - following.cost <= noise else 0
        if point.params.size <= MOST_DENSE:
            if not stopped.any():  # a clipped step says little of the curvature along `direction`
                self._reshape(point, following, length)
        else:
            gradient = np.where(stopped, point.gradient, following.gradient)
            self.memory.remember(point, following._replace(gradient=gradient))
            if not self.memory.steps and length > 1:
                self.objective.frame = frame.stretched(math.sqrt(length))
        return self.at_zero(following)

    def _search(self, point: Point, direction: Array, noise: float) -> Point | None:
        if not -(point.gradient @ direction) > 1e-8 * noise:
            return None
        objective = self.objective
        return search_line(objective, point, direction, longest=2e3, weak=True, noise=noise, at_most=objective.at_most)

    def _reshape(self, before: Point, after: Point, length: float) -> None:
        """The BFGS update of the inverse curvature B Bᵀ, made on its factor B."""
        frame = self.objective.frame
        amounts = -length * frame.slopes(before.gradient)
        change = frame.slopes(after.gradient - before.gradient)
        bend = amounts @ change
        if bend * length > 1e-2 * (amounts @ amounts):
            correction = amounts / (np.linalg.norm(amounts) * np.sqrt(bend)) - change / bend
        else:  # the slope hasn't eased, so there is nothing to learn but to go further
            correction = (math.sqrt(max(length, 1)) - 1) * amounts / (amounts @ amounts)
        steps = frame.matrix + np.outer(frame.move(amounts), correction)
        if np.isfinite(steps).all():
            self.objective.frame = Frame(steps)

    def at_zero(self, point: Point) -> Point:
        """Floating point gets ever finer toward zero, so a parameter that is heading there would never arrive."""
        vanishing = (abs(point.params) < 1e-12 * self.objective.sizes(point.params)) & (point.params != 0)
        if vanishing.any():
            params = np.where(vanishing, 0.0, point.params)
            if -math.inf < (cost := self.objective.value(params)) <= point.cost:
                return self.objective.with_gradient(params, cost)
        return point


def slide(objective: FunctionObjective, params: Array, limit: int = 300) -> Point:
    """Where plain BFGS comes to rest, starting from `params`."""
    method = BFGS(objective)
    point = method.begin(params)
    if not math.isfinite(point.cost):
        return point
    return descend(objective, method, Run(objective, point, Settings(), limit), lambda _: False).point
