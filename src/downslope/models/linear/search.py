"""`auto` on a smooth cost, with its optimality test: when to step, and when to stop."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs import Huber, Squared, SquaredHinge
from downslope.descent import Objective, Point, Run
from downslope.models.linear.newton import Newton
from downslope.models.linear.problem import FEW_VALUES
from downslope.models.linear.shape import FullShape
from downslope.models.linear.yardstick import Yardstick

#: Given a point and a direction: the columns that the direction uses, if the cost falls along it for ever.
RunsAway = Callable[[Point, Array], Array | None]


class Search:
    polish_until = math.inf  # the count of passes at which polishing stops

    def __init__(self, newton: Newton, yardstick: Yardstick, spare: float, runs_away: RunsAway | None) -> None:
        """`spare` is how many times over the job is small enough to polish."""
        self.newton, self.yardstick, self.spare, self.runs_away = newton, yardstick, spare, runs_away
        self.proven: tuple[float, float] | None = None  # a cost, and a bound on its gap
        #: A cost that no point is below, and the method that found it.
        self.floor, self.shortcut = -math.inf, ""
        self.runaway: Array | None = None
        self.first_height = 0.0
        self._last_fall = math.inf
        self._last_height: tuple[Point, float] | None = None

    def go_on_from(self, earlier: "Search") -> None:
        self.first_height = earlier.first_height
        self.newton.go_on_from(earlier.newton)

    @property
    def polish(self) -> bool:
        """Whether to go on to full precision: a few steps with a sample's curvature, and one or two with all rows'."""
        return self.spare >= (0.1 if self.newton.sample is None else 1.0)

    def height(self, point: Point) -> float:
        if self._last_height is None or self._last_height[0] is not point:
            self._last_height = point, self.yardstick.height(self.newton.objective, point)
            self.first_height = self.first_height or self._last_height[1]
        return self._last_height[1]

    def rounding(self, point: Point) -> float:
        """The gap that rounding alone would leave."""
        rounding = self.newton.rounding(point)
        # Wide data can often be fitted exactly, and cheap steps would take thousands of passes over the last digits.
        return rounding if isinstance(self.newton.shape, FullShape) else rounding + EPSILON * self.first_height

    def allowed(self, point: Point) -> float:
        """The gap that counts as converged."""
        return self.yardstick.tolerance * self.height(point) + self.rounding(point)

    def aim(self, point: Point) -> float:
        """The gap to stop at, which is never more than is allowed."""
        return self.yardstick.tolerance * min(self.height(point), self.yardstick.ceiling) + self.rounding(point)

    def noise(self, point: Point) -> float:
        """How much the cost can rise on a good step."""
        rounding = self.newton.rounding(point)
        return rounding + 2 * math.sqrt(rounding * self.height(point)) + 64 * EPSILON * abs(point.cost)

    def estimate(self, point: Point) -> float:
        """Of the gap, without proof."""
        return max(self.newton.plan(point).fall, 0.0)

    def raise_floor(self, floor: float, point: Point) -> None:
        """Less what rounding the predictions at `point` could have added to it."""
        self.floor = max(self.floor, floor - 2 * self.newton.blur(point))

    def is_on_floor(self, point: Point) -> bool:
        return point.cost - self.floor <= self.yardstick.tolerance * min(self.height(point), self.yardstick.ceiling)

    def gap(self, point: Point) -> float:
        """The best proven bound; infinite if there is none."""
        above_floor = max(point.cost - self.floor, EPSILON * abs(point.cost))
        return above_floor if self.is_on_floor(point) else min(above_floor, self._gap_by_curvature(point))

    def _gap_by_curvature(self, point: Point) -> float:
        loss = self.newton.objective.loss
        bound = self.height(point) if loss.convex and not loss.fades else math.inf
        if self.proven is None:
            return bound
        cost, gap = self.proven
        return min(bound, max(gap + min(point.cost - cost, 0.0), min(gap, self.estimate(point))))

    def _reach(self) -> float:
        """How far a row's prediction can move before its curvature has changed enough to spoil the bound."""
        loss = self.newton.objective.loss
        if isinstance(loss, Huber | SquaredHinge):
            return 0.01 * getattr(loss, "delta", 1.0)
        return math.inf if isinstance(loss, Squared) else 0.25 * self.yardstick.scale

    def prove(self, point: Point) -> None:
        most_fall = partial(
            self.newton.most_fall, point, self._reach(), self.yardstick.scale, self.runs_away is not None
        )
        bound, move = most_fall()
        curvature = self.newton.curvature(point)
        if bound > self.allowed(point) and curvature.params is not point.params and self.newton.is_quick_to_measure:
            self.newton.curvature(point, fresh=True)
            bound, move = most_fall()
        if bound <= self.allowed(point):
            self.proven = point.cost, bound
            self.newton.cheap = False  # from here on the curvature hardly changes
        has_minimum = bound < math.inf and curvature.exact and not self.newton.curvature(point).damping
        if self.runs_away is not None and not has_minimum:
            self.runaway = self.runs_away(point, move.direction)
            if self.runaway is None and self.height(point) <= 1e-6 * self.first_height:
                self.runaway = self.runs_away(point, point.params)

    def at_minimum(self, point: Point) -> bool:
        if self.is_on_floor(point):
            return True
        if self.runaway is None and self.gap(point) > self.allowed(point):
            self.prove(point)
        return self.runaway is None and self.gap(point) <= self.allowed(point)

    def arrived(self, point: Point) -> bool:
        fall, height = self.newton.plan(point).fall, self.height(point)
        vanishing = self.runs_away is not None and height <= 1e-6 * self.first_height
        if self.proven is None and (vanishing or self.newton.seems_within(point, self.aim(point))):
            self.prove(point)
        if self.runaway is not None:
            return True
        if self.gap(point) > (self.rounding(point) if self.proven is None else self.allowed(point)):
            return False
        still_gaining, self._last_fall = fall < 0.5 * self._last_fall, fall
        finest = 1e-2 * EPSILON**2 if self.newton.objective.rows.n_values <= FEW_VALUES else 1e-22
        affordable = self.newton.objective.rows.passes < self.polish_until
        return not (self.polish and affordable and still_gaining and fall > finest * height)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        newton = self.newton
        if self.proven is None:
            return newton.step(point, self.noise(point))
        following = newton.objective.at(point.params + newton.plan(point).direction)  # too close for a search to judge
        if not following.cost <= point.cost + self.noise(point) or np.array_equal(following.params, point.params):
            return None
        newton.took(point, following)
        return following


class Solution(NamedTuple):
    run: Run
    search: Search
