"""The `auto` method with its optimality test: when to step, when to narrow a kink's smoothing, and when to stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs import KinkedLoss
from downslope.descent import Objective, Point
from downslope.models.linear.newton import Newton


@dataclass
class Goal:
    height: Callable[[Point], float]  # of the cost above a perfect fit
    tolerance: float  # the gap that counts as converged, as a share of that height
    polish: bool  # whether to go on from there to full precision
    scale: float  # a change of the predictions that matters
    ceiling: float = math.inf  # of the height to aim by, since outliers can make it huge and the fit no harder
    runs_away: Callable[[Point, Array], Array | None] | None = None  # the columns that a direction follows for ever


class SmoothSearch:
    def __init__(self, newton: Newton, goal: Goal, reach: float) -> None:
        self.newton, self.goal, self.reach = newton, goal, reach
        self.proven: tuple[float, float] | None = None  # a cost, and a bound on its gap
        self.runaway: Array | None = None
        self.last_fall = math.inf
        self.first_height: float | None = None

    def allowed(self, point: Point) -> float:
        return self.goal.tolerance * self.goal.height(point) + self.rounding(point)

    def rounding(self, point: Point) -> float:
        return self.newton.rounding(point)

    def noise(self, point: Point) -> float:
        """How much rounding can change the cost."""
        rounding = self.newton.rounding(point)
        return rounding + 2 * math.sqrt(rounding * self.goal.height(point)) + 64 * EPSILON * abs(point.cost)

    def gap(self, point: Point) -> float:
        """The best proven bound; infinite if there is none."""
        loss = self.newton.objective.loss
        bound = self.goal.height(point) if loss.convex and not loss.fades else math.inf
        if self.proven is not None:
            cost, gap = self.proven
            bound = min(bound, max(gap + min(point.cost - cost, 0.0), min(gap, self.estimate(point))))
        return bound

    def estimate(self, point: Point) -> float:
        return max(self.newton.plan(point).fall, 0.0)

    def prove(self, point: Point) -> None:
        bound, move = self.newton.most_fall(point, self.reach, self.goal.scale)
        if bound <= self.allowed(point):
            self.proven = point.cost, bound
        if self.goal.runs_away is not None and (self.proven is None or not self.newton.curvature(point).exact):
            for direction in (move.direction, point.params):
                self.runaway = self.runaway if self.runaway is not None else self.goal.runs_away(point, direction)

    def at_minimum(self, point: Point) -> bool:
        if self.gap(point) > self.allowed(point):
            self.prove(point)
        return self.gap(point) <= self.allowed(point)

    def arrived(self, point: Point) -> bool:
        fall, height = self.newton.plan(point).fall, self.goal.height(point)
        self.first_height = self.first_height or height
        if self.proven is None:
            aim = self.goal.tolerance * min(height, self.goal.ceiling) + self.rounding(point)
            vanishing = self.goal.runs_away is not None and height <= 1e-6 * self.first_height
            if fall * self.newton.caution <= aim or vanishing:
                self.prove(point)
        if self.runaway is not None or self.gap(point) <= self.rounding(point) / 1e4:
            return True
        if self.gap(point) > self.allowed(point):
            return False
        if self.proven is None and self.gap(point) > self.rounding(point):
            return False
        still_gaining, self.last_fall = fall < 0.5 * self.last_fall, fall
        return not (self.goal.polish and still_gaining and fall > 1e-2 * EPSILON**2 * height)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        newton = self.newton
        if (downhill := newton.curvature(point).downhill()) is not None and (off := self._slide(point, downhill)):
            return off
        if self.proven is None:
            return newton.step(point, self.noise(point))
        following = newton.objective.at(point.params + newton.plan(point).direction)  # too close for a search to judge
        if not following.cost <= point.cost + self.noise(point):
            return None
        newton.took(point, following)
        return following

    def _slide(self, point: Point, downhill: Array) -> Point | None:
        """Off a saddle, where the gradient shows no way down."""
        height = self.goal.height(point)
        if self.newton.plan(point).fall > 1e-4 * height:
            return None
        for length in math.sqrt(height) * np.array([1, -1, 0.1, -0.1, 0.01, -0.01]):
            trial = self.newton.objective.at(point.params + length * downhill)
            if trial.cost < point.cost - 1e-4 * length**2 and np.isfinite(trial.gradient).all():
                return trial
        return None


class KinkSearch(SmoothSearch):
    """Descend on the loss averaged over p ± width, then narrow the width, until the difference no longer matters."""

    def __init__(self, newton: Newton, goal: Goal) -> None:
        super().__init__(newton, goal, math.inf)
        self.factor = 4.0
        self.steps_at_width = 0

    @property
    def loss(self) -> KinkedLoss:
        assert isinstance(self.newton.objective.loss, KinkedLoss)
        return self.newton.objective.loss

    def smoothing_gap(self, point: Point) -> float:
        """How far the smoothed cost's minimum can be from the true one's: only rows within the width add to it."""
        return self.newton.curvature(point).mean * self.loss.width**2 / 2

    def is_smooth_here(self, point: Point) -> bool:
        """A user's loss that curves at most rows has no kinks to speak of."""
        return not self.loss.convex and self.newton.curvature(point).curved_rows > self.newton.guide.rows.n_rows / 2

    def narrowest(self, point: Point) -> float:
        return max(200 * self.newton.blur(point), 1e-15 * self.goal.scale)

    def rounding(self, point: Point) -> float:
        from_differences = 0.0 if self.loss.convex else 4e-13 * abs(point.cost)
        at_limit = self.loss.width <= 2 * self.narrowest(point)
        return self.newton.rounding(point) + from_differences + 2 * at_limit * self.smoothing_gap(point)

    def noise(self, point: Point) -> float:
        return super().noise(point) + self.smoothing_gap(point)  # the true cost may rise while the smoothed one falls

    def estimate(self, point: Point) -> float:
        return super().estimate(point) + self.smoothing_gap(point)

    def aim(self, point: Point) -> float:
        tolerance = self.goal.tolerance
        if self.goal.polish or self.is_smooth_here(point):
            tolerance *= 1e-6 if self.goal.polish and self.loss.convex else 1e-3
        return tolerance * min(self.goal.height(point), self.goal.ceiling) + self.rounding(point)

    def prove(self, point: Point) -> None:
        # A row that the step pushes across the edge of the width could hide a fall of its share of the cost.
        share = min(0.1, 0.3 * self.goal.tolerance * self.newton.objective.rows.n_rows)
        reach = 1e-3 * self.goal.scale if self.is_smooth_here(point) else share * self.loss.width
        bound, move = self.newton.most_fall(point, reach + 8 * self.newton.blur(point), self.goal.scale)
        bound += self.smoothing_gap(point)
        if bound < math.inf and (self.proven is None or point.cost - bound > self.proven[0] - self.proven[1]):
            self.proven = point.cost, bound
        if self.goal.runs_away is not None and (bound == math.inf or not move.fall):
            self.runaway = self.goal.runs_away(point, move.direction if move.fall else point.params)

    def gap(self, point: Point) -> float:
        bound = self.goal.height(point) if self.loss.convex else math.inf
        return bound if self.proven is None else min(bound, max(self.proven[1] + (point.cost - self.proven[0]), 0.0))

    def arrived(self, point: Point) -> bool:
        fall, smoothing, aim = self.newton.plan(point).fall, self.smoothing_gap(point), self.aim(point)
        good_enough = self.goal.polish and self.gap(point) > self.allowed(point) and self._is_done_at_width(point)
        if fall * self.newton.caution + smoothing <= (self.allowed(point) if good_enough else aim):
            self.prove(point)
        if self.gap(point) <= self.allowed(point) and self.steps_at_width > 30:
            return True  # polishing has stopped paying
        return self.runaway is not None or self.gap(point) <= aim

    def _is_done_at_width(self, point: Point) -> bool:
        return self.newton.plan(point).fall <= 0.01 * self.smoothing_gap(point)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        can_narrow = self.smoothing_gap(point) > self.aim(point) / 2
        if not (can_narrow and self._is_done_at_width(point)):
            self.steps_at_width += 1
            downhill = self.newton.curvature(point).downhill()
            following = None if downhill is None else self._slide(point, downhill)
            following = following or self.newton.step(point, self.noise(point))
            blocked = following is None or (
                self.steps_at_width > 20 and following.cost >= point.cost and not self.loss.convex
            )
            if not (blocked and can_narrow):
                return following
        return self._narrow(point)

    def _narrow(self, point: Point) -> Point:
        """The minimum moves in a straight line as the width shrinks, so the old bowl predicts where it goes."""
        newton, width, smoothing = self.newton, self.loss.width, self.smoothing_gap(point)
        self.factor = min(self.factor**1.5, 1e3) if self.steps_at_width <= 1 else 4.0
        factor = min(self.factor, max(2.0, math.sqrt(3 * smoothing / self.aim(point))))
        narrower = max(width / factor, self.narrowest(point))
        direction = None
        if not self.is_smooth_here(point):
            nudged = replace(newton.objective, loss=self.loss.smoothed(width * 0.999)).at(point.params)
            expected = point.gradient + (nudged.gradient - point.gradient) / 0.001 * (1 - narrower / width)
            direction = newton.curvature(point).move(point.params, expected).direction
            newton.radius = min(newton.radius or math.inf, 10 * width)
        newton.objective = replace(newton.objective, loss=self.loss.smoothed(narrower))
        newton.forget()
        self.steps_at_width = 0
        if direction is not None:
            predicted = newton.objective.at(point.params + direction)
            if predicted.cost <= point.cost + smoothing / factor and np.isfinite(predicted.gradient).all():
                return predicted
        return newton.objective.at(point.params)
