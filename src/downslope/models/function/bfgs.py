"""Descent that learns the cost's curvature from its own steps. It also works its way along kinks."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.descent import Objective, Point, Run, StepMemory, descend, search_line
from downslope.models.function.frame import MOST_DENSE, Frame
from downslope.models.function.objective import FunctionObjective
from downslope.models.function.scales import along_axes
from downslope.settings import Settings

VANISHING = (1e-3, 1e-12)  # shares of their sizes at which parameters may be on their way to 0


class BFGS:
    """Steps against the gradient in a frame, and reshapes the frame so that the cost looks round in it.

    With many parameters the frame keeps to their axes, and a memory of recent steps corrects it (L-BFGS).
    Steps are clipped to any bounds, and a parameter on one moves by its own slope alone (projected quasi-Newton).
    """

    def __init__(self, objective: FunctionObjective, least_gain: float = 0.0) -> None:
        self.objective = objective
        self.least_gain = least_gain  # it rests when a step promises less
        self.tried_at_zero: set[tuple[int, int]] = set()  # how many parameters, and their power of ten
        self.memory = StepMemory(20)
        self.stalled_steps = 0  # steps in a row that gained no more than rounding, or ran into an edge
        self.patience = 3 + min(objective.start.size, 20)

    def begin(self, params: Array) -> Point:
        """Scale each parameter by its own curvature, but so that no first step is longer than the parameter."""
        objective = self.objective
        params = objective.clip(params)
        sizes, cost = objective.sizes(params), objective.value(params)
        objective.use(Frame(sizes), objective.probe)
        if math.isfinite(cost):
            slopes, curvatures = along_axes(objective, params, cost)
            has_size = (params != 0) & (params.size <= MOST_DENSE)  # L-BFGS is too slow to unlearn a cautious scale
            stiffness = np.where(has_size, np.maximum(curvatures, slopes), curvatures)
            shrink = np.where((stiffness > 0) & np.isfinite(stiffness), np.sqrt(stiffness), 1.0)
            objective.frame, objective.lengths = Frame(sizes / shrink), objective.lengths * shrink
        self.memory.steps.clear()
        self.tried_at_zero.clear()
        self.stalled_steps = 0
        return objective.with_gradient(params, cost)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if self.stalled_steps >= self.patience:
            return None
        noise = self.objective.noise(point.params, point.cost)
        direction = self._direction(point)
        slope = float(point.gradient.dot(direction))
        if not -slope > max(1e-8 * noise, self.least_gain):
            return None
        following = self._search(point, direction, noise)
        if following is None:
            return None
        self.objective.pass_through(following.params)
        length = float(point.gradient.dot(following.params - point.params)) / slope
        clipped = None if self.objective.box is None else self.objective.on_bounds(following.params) & (direction != 0)
        if clipped is not None and not clipped.any():
            clipped = None
        met_edge = clipped is None and length < 1e3 and following.gradient.dot(direction) < 0.9 * slope
        if met_edge or point.cost - following.cost <= noise:
            self.stalled_steps += 1
        else:
            self.stalled_steps = 0
        if point.params.size > MOST_DENSE:
            self._remember(point, following, length, clipped)
        elif clipped is None:  # a clipped step says little of the curvature along `direction`
            self._reshape(point, following, length)
        return self.at_zero(following)

    def _direction(self, point: Point) -> Array:
        objective = self.objective
        if objective.box is None:
            return self.memory.direction(point.gradient, objective.frame.precondition, rescale=True)
        on_bounds = objective.box.reached(point.params)
        objective.frame = objective.frame.parted(on_bounds)
        direction = self.memory.direction(point.gradient, objective.frame.precondition, rescale=True)
        direction[on_bounds & ~(direction * point.gradient < 0)] = 0.0
        return direction

    def _search(self, point: Point, direction: Array, noise: float) -> Point | None:
        """Two costs can differ by a few times the noise. That mustn't veto the last steps, which the slope can see."""
        objective = self.objective
        if objective.derivative is not None:
            noise *= 4
        return search_line(objective, point, direction, longest=2e3, weak=True, noise=noise, at_most=objective.at_most)

    def _remember(self, before: Point, after: Point, length: float, clipped: Array | None) -> None:
        """The L-BFGS update. A slope that a bound has just projected away says nothing of the curvature."""
        if clipped is not None:
            after = after._replace(gradient=np.where(clipped, before.gradient, after.gradient))
        self.memory.remember(before, after)
        if not self.memory.steps and length > 1:
            self.objective.frame = self.objective.frame.stretched(math.sqrt(length))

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
        """Floating point gets ever finer toward zero, so parameters that are heading there would never arrive.

        So try them at 0, once for each power of ten that they shrink by.
        """
        shares = self.objective.shares_left(point.params)
        for share in VANISHING:
            vanishing = (shares < share) & (shares > 0)
            if not vanishing.any():
                break
            trial = int(vanishing.sum()), math.floor(math.log10(shares[vanishing].max()))
            if trial in self.tried_at_zero:
                continue
            self.tried_at_zero.add(trial)
            params = np.where(vanishing, 0.0, point.params)
            if -math.inf < (cost := self.objective.value(params)) <= point.cost:
                return self.objective.with_gradient(params, cost)
        return point


def local_descent(objective: FunctionObjective, params: Array, least_gain: float = 0.0, limit: int = 300) -> Point:
    """Where plain BFGS comes to rest, starting from `params`."""
    method = BFGS(objective, least_gain)
    point = method.begin(params)
    if not math.isfinite(point.cost):
        return point
    return descend(objective, method, Run(objective, point, Settings(), limit), lambda _: False).point
