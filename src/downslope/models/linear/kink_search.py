"""`auto` on a cost with kinks: descend on the loss averaged over p ± width, then narrow the width, and repeat.

A user's loss comes here too, since it may have kinks anywhere.
"""

import math
from dataclasses import replace

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs import KinkedLoss
from downslope.descent import KINK_TOLERANCE, SMOOTH_TOLERANCE, Objective, Point
from downslope.models.linear.search import Search

FIRST_FACTOR = 4.0  # by which the width shrinks; more, once that takes no work


class KinkSearch(Search):
    factor = FIRST_FACTOR
    steps_at_width = 0
    finishing = False

    @property
    def loss(self) -> KinkedLoss:
        assert isinstance(self.newton.objective.loss, KinkedLoss)
        return self.newton.objective.loss

    def smoothing_gap(self, point: Point) -> float:
        """How far the smoothed cost's minimum can be from the true one's: only rows within the width add to it."""
        return self.newton.curvature(point).smoothing_gap

    def is_smooth_here(self, point: Point) -> bool:
        """Whether a user's loss shows no kinks near these predictions."""
        return not self.loss.convex and self.newton.curvature(point).smooth

    def _narrowest(self, point: Point) -> float:
        """Differences of a user's loss need more room above rounding than exact slopes do."""
        return (200 if self.loss.convex else 4000) * max(self.newton.blur(point), 0.02 * EPSILON * self.yardstick.scale)

    def rounding(self, point: Point) -> float:
        rounding, width = super().rounding(point), self.loss.width
        at_limit = width <= 2 * self._narrowest(point)
        if self.loss.convex:
            return rounding + at_limit * 2 * width * self.loss.outputs
        height = self.height(point)
        rounding += 2000 * EPSILON * abs(point.cost)  # for second differences to show
        if self.is_smooth_here(point):
            rounding += min(2000 * self.newton.blur(point) / self.yardstick.scale, 1e-4) * height
        # At the narrowest width what is left of a kink is rounding, but what is left of a jump or a pole isn't.
        return rounding + at_limit * 2 * min(self.smoothing_gap(point), 1e-4 * height)

    def aim(self, point: Point) -> float:
        rounding = self.rounding(point)
        finer = self.is_smooth_here(point) and not self.yardstick.tolerance_given
        return (super().aim(point) - rounding) * (SMOOTH_TOLERANCE / KINK_TOLERANCE if finer else 1.0) + rounding

    def noise(self, point: Point) -> float:
        # The true cost may rise while the smoothed one falls. Among several valleys, that could lead out of this one.
        return super().noise(point) + self.smoothing_gap(point) * (1.0 if self.yardstick.convex else 0.01)

    def estimate(self, point: Point) -> float:
        return super().estimate(point) + self.smoothing_gap(point)

    def _gap_by_curvature(self, point: Point) -> float:
        if self.yardstick.is_perfect(point, self.height(point), self._narrowest(point)):
            return 0.0
        bound = self.height(point) if self.loss.convex else math.inf
        return bound if self.proven is None else min(bound, max(self.proven[1] + (point.cost - self.proven[0]), 0.0))

    def prove(self, point: Point) -> None:
        # A row that the step pushes across the edge of the width could hide a fall of its share of the cost.
        share = min(0.1, 0.3 * self.yardstick.tolerance * self.yardstick.n_rows)
        reach = 1e-3 * self.yardstick.scale if self.is_smooth_here(point) else share * self.loss.width
        bound, move = self.newton.most_fall(point, reach + 8 * self.newton.blur(point), self.yardstick.scale)
        bound += self.smoothing_gap(point)
        if not self.yardstick.convex and not self.newton.curvature(point).curved_rows and self.height(point):
            bound = math.inf  # a plateau
        if bound < math.inf and (self.proven is None or point.cost - bound > self.proven[0] - self.proven[1]):
            self.proven = point.cost, bound
        if self.runs_away is not None and move.fall <= 1e-6 * self.first_height:
            self.runaway = self.runs_away(point, move.direction)

    def arrived(self, point: Point) -> bool:
        if self.finishing or self.is_on_floor(point):
            return True
        height, fall, aim = self.height(point), self.newton.plan(point).fall, self.aim(point)
        if self.runs_away is not None and self.newton.shape.length(point.params) > 1e13 * self.yardstick.scale:
            self.runaway = self.runs_away(point, point.params)
        elif self.runs_away is not None and height <= 1e-9 * self.first_height:
            self.runaway = self.runs_away(point, self.newton.plan(point).direction)
        if self.runaway is None and fall * self.newton.caution + self.smoothing_gap(point) <= aim:
            self.prove(point)
        if self.runaway is not None:
            return True
        if self.gap(point) > (self.allowed(point) if self.steps_at_width > 20 else aim):
            return False
        self.finishing = self.polish or self.newton.objective.l1 is not None
        return not self.finishing

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if self.finishing:
            return self._last_step(point)
        can_narrow = self.smoothing_gap(point) > self.aim(point) / 2 and self.loss.width > 1.5 * self._narrowest(point)
        if can_narrow and self._is_done_at_width(point):
            return self._narrow(point)
        self.steps_at_width += 1
        following = self._off_saddle(point) or self.newton.step(point, self.noise(point))
        gain = 0.0 if following is None else point.cost - following.cost
        if following is not None and self.loss.convex and self.steps_at_width > 8 and gain > 10 * self.loss.width:
            self._set_width(gain)  # the predictions have far to go, and a narrow width would have them zigzag
            return self.newton.objective.at(following.params)
        if following is not None and (self.loss.convex or gain > 0):
            return following
        # A wide smoothing can't get near the edge of where a user's loss is defined, nor into a narrow valley.
        patience = 40 if not can_narrow else 20 if self.yardstick.convex else 3
        if following is not None and self.steps_at_width <= patience:
            return following
        return self._narrow(point) if can_narrow else None

    def _last_step(self, point: Point) -> Point | None:
        """To where the minimum would be with no smoothing at all."""
        objective = self.newton.objective
        params = point.params + (
            self.newton.plan(point).direction if self.is_smooth_here(point) else self._toward(point, 0.0)
        )
        if objective.l1 is not None:  # a coefficient that vanishes with the width is zero
            params[(abs(params) < 0.1 * abs(point.params)) & (objective.l1 > 0)] = 0.0
        last = objective.at(params)
        return last if -math.inf < last.cost <= point.cost else None

    def _is_done_at_width(self, point: Point) -> bool:
        """With few rows inside the width, each one matters, and the next width needs exactly the right ones."""
        newton = self.newton
        curvature, move, smoothing = newton.curvature(point), newton.plan(point), self.smoothing_gap(point)
        share = 1e-2 if curvature.curved_rows > 3 * len(curvature.bowls[0].places) else 1e-6
        if self.steps_at_width > 30 and move.fall <= 1e-5 * smoothing:  # rounding is all that is left
            return True
        held_back = curvature.held_back(move, self.yardstick.scale)
        return move.fall <= share * smoothing + newton.rounding(point) and held_back <= smoothing

    def _narrow(self, point: Point) -> Point:
        newton, width, smoothing = self.newton, self.loss.width, self.smoothing_gap(point)
        smooth = self.is_smooth_here(point)
        self.factor = min(self.factor**1.5, 1e3) if self.steps_at_width <= 1 else FIRST_FACTOR
        factor = min(100.0 if smooth else self.factor, max(2.0, self._least_factor(point)))
        narrower = max(width / factor, self._narrowest(point))
        crowded = newton.curvature(point).curved_rows > 5 * factor * len(point.params)  # enough will stay inside anyway
        # Aiming a little too narrow keeps the rows at the edge of the width inside it, where they have curvature.
        direction = None if smooth or crowded else self._toward(point, 0.8 * narrower)
        self._set_width(narrower)
        if direction is not None:
            predicted = newton.objective.at(point.params + direction)
            if -math.inf < predicted.cost <= point.cost + smoothing / factor and np.isfinite(predicted.gradient).all():
                return predicted
        return newton.objective.at(point.params)

    def _least_factor(self, point: Point) -> float:
        """By which the width must still shrink: the smoothing gap falls at best with its square."""
        return math.sqrt(4 * self.smoothing_gap(point) / (self.aim(point) or 1e-300))

    def narrow_at_once(self, point: Point) -> None:
        """For a smooth loss, whose curvature is the same at any width and so needn't be measured again."""
        curvature, width = self.newton.curvature(point), self.loss.width
        self._set_width(max(width / min(max(self._least_factor(point), 1.0), 1e5), self._narrowest(point)))
        curvature.smoothing_gap *= (self.loss.width / width) ** 2
        self.newton.measured = curvature

    def _set_width(self, width: float) -> None:
        self.newton.least_radius = max(1e3 * width, 1e-2 * self.yardstick.scale)
        self.newton.change_to(replace(self.newton.objective, loss=self.loss.smoothed(width)))
        self.steps_at_width = 0

    def _toward(self, point: Point, narrower: float) -> Array:
        """The minimum moves in a straight line as the width shrinks, so the present bowl predicts where it goes."""
        newton, width = self.newton, self.loss.width
        nudge = max(1e-4, min(0.1, 1e5 * newton.blur(point) / width))
        nudged = replace(newton.objective, loss=self.loss.smoothed(width * (1 + nudge))).at(point.params)
        expected = point.gradient + (point.gradient - nudged.gradient) / nudge * (1 - narrower / width)
        return newton.curvature(point).move(point.params, expected).direction

    def _off_saddle(self, point: Point) -> Point | None:
        """Where the gradient shows no way down but the curvature does."""
        downhill = None if self.loss.convex else self.newton.curvature(point).downhill()
        if downhill is None or self.newton.plan(point).fall > 1e-4 * self.height(point):
            return None
        for length in math.sqrt(self.height(point)) * np.array([1, -1, 0.1, -0.1, 0.01, -0.01]):
            trial = self.newton.objective.at(point.params + length * downhill)
            if trial.cost < point.cost - 1e-4 * length**2 and np.isfinite(trial.gradient).all():
                return trial
        return None
