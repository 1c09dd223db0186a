"""Descent that learns the cost's curvature from its own steps. It also works its way along kinks."""

import math
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.descent import Objective, Point, Run, StepMemory, descend, search_line
from downslope.models.function.frame import MOST_DENSE, Frame
from downslope.models.function.objective import FunctionObjective
from downslope.models.function.scales import along_axes, usual_curvature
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
        point = objective.with_gradient(params, cost) if objective.derivative else None
        if point is not None and (usual := usual_curvature(objective, point)):
            objective.use(axes.stretched(usual**-0.5), 1e-6 * usual**0.5)
        elif math.isfinite(cost):
            slopes, curvatures = along_axes(objective, params, cost, point)
            has_size = (params != 0) & (params.size <= MOST_DENSE)  # L-BFGS is too slow to unlearn a cautious scale
            stiffness = np.where(has_size, np.maximum(curvatures, slopes), curvatures)
            shrink = np.where((stiffness > 0) & np.isfinite(stiffness), np.sqrt(stiffness), 1.0)
            objective.frame, objective.lengths = Frame(sizes / shrink), objective.lengths * shrink
        self.memory.steps.clear()
        self.stalled_steps = 0
        return objective.with_gradient(params, cost) if point is None else point

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if self.stalled_steps >= self.patience:
            return None
        limits, frame = self.objective.limits, self.objective.frame
        if limits is not None:
            on_bounds = limits.reached(point.params)
            frame = self.objective.frame = frame.parted(on_bounds)
        noise = self.objective.noise(point.params, point.cost)
        direction = self.memory.direction(point.gradient, frame.precondition, rescale=True)
        if limits is not None:
            direction[on_bounds & ~(direction * point.gradient < 0)] = 0.0
        slope = float(point.gradient.dot(direction))
        following = self._search(point, direction, noise) if -slope > 1e-8 * noise else None
        if following is None:
            return None
        self.objective.pass_through(following.params)
        length = float(point.gradient.dot(following.params - point.params)) / slope
        stopped: Any = [] if limits is None else np.flatnonzero(limits.reached(following.params) & (direction != 0))
        blocked = not len(stopped) and length < 1e3 and following.gradient.dot(direction) < 0.9 * slope
        self.stalled_steps = self.stalled_steps + 1 if blocked or point.cost - following.cost <= noise else 0
        if point.params.size <= MOST_DENSE:
            if not len(stopped):  # a clipped step says little of the curvature along `direction`
                self._reshape(point, following, length)
        else:
            self.memory.remember(point, _with_slopes_of(point, following, stopped) if len(stopped) else following)
            if not self.memory.steps and length > 1:
                self.objective.frame = frame.stretched(math.sqrt(length))
        return self.at_zero(following)

    def _search(self, point: Point, direction: Array, noise: float) -> Point | None:
        """Two costs can differ by a few times the noise. That mustn't veto the last steps, which the slope can see."""
        objective, noise = self.objective, noise * (1 if self.objective.derivative is None else 4)
        return search_line(objective, point, direction, longest=2e3, weak=True, noise=noise, at_most=objective.at_most)

    def _reshape(self, before: Point, after: Point, length: float) -> None:
        """The BFGS update of the inverse curvature B Bᵀ, made on its factor B.

        BFGS is slow to unlearn steps that are all too short. So where this one was, all others grow (self-scaling).
        """
        frame, growth = self.objective.frame, 1.0
        amounts = -length * frame.slopes(before.gradient)
        change = frame.slopes(after.gradient - before.gradient)
        bend, square = amounts.dot(change), amounts.dot(amounts)
        if bend * length > 1e-2 * square:
            growth = math.sqrt(max(bend / change.dot(change), 1.0))
            correction = amounts / (np.sqrt(square) * np.sqrt(bend)) - change * (growth / bend)
        else:  # the slope hasn't eased, so there is nothing to learn but to go further
            correction = (math.sqrt(max(length, 1)) - 1) * amounts / square
        steps = growth * frame.matrix + frame.move(amounts)[:, None] * correction
        if math.isfinite(steps.sum()):
            self.objective.frame = Frame(steps)

    def at_zero(self, point: Point) -> Point:
        """Floating point gets ever finer toward zero, so a parameter that is heading there would never arrive."""
        if (vanishing := self.objective.vanishing(point.params)) is not None:
            params = np.where(vanishing, 0.0, point.params)
            if -math.inf < (cost := self.objective.value(params)) <= point.cost:
                return self.objective.with_gradient(params, cost)
        return point


def _with_slopes_of(other: Point, point: Point, places: Any) -> Point:
    gradient = point.gradient.copy()
    gradient[places] = other.gradient[places]
    return point._replace(gradient=gradient)


def slide(objective: FunctionObjective, params: Array, limit: int = 300) -> Point:
    """Where plain BFGS comes to rest, starting from `params`."""
    method = BFGS(objective)
    point = method.begin(params)
    if not math.isfinite(point.cost):
        return point
    return descend(objective, method, Run(objective, point, Settings(), limit), lambda _: False).point
