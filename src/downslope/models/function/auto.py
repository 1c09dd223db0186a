"""The default method: descend with BFGS, and wherever it comes to rest, look for another way down."""

import math
from itertools import pairwise

import numpy as np

from downslope.arrays import Array
from downslope.descent import SMOOTH_TOLERANCE, Objective, Point, falls_for_ever
from downslope.models.function.bfgs import BFGS
from downslope.models.function.frame import MOST_DENSE
from downslope.models.function.neighbourhood import FoundLower, Neighbourhood
from downslope.models.function.objective import CLEAR, FAR, FunctionObjective
from downslope.models.function.optimality import examine
from downslope.models.function.ridges import valley_before_ridge
from downslope.models.function.status import PointKind, Status
from downslope.models.function.valleys import descend_valley

MOST_EXAMINATIONS = 60
CRAWL = 200  # a descent that takes so many steps without coming to rest is likely to be in a bent valley
RETRACED = 30  # a descent's first steps, which may have passed over a valley
MOST_RETURNS = 3  # to such a valley
ASTRONOMICAL = 1e12  # a parameter that has grown so many times has left the cost's smaller terms in its rounding


class Auto:
    """It ends only with a `status`, which says what kind of point it ended at."""

    def __init__(self, objective: FunctionObjective) -> None:
        self.objective = objective
        self.bfgs = BFGS(objective)
        self.status: Status | None = None
        self.examinations = 0
        self.examined: Point | None = None
        self.gain = math.inf  # between the last two examinations
        self.coarseness = 1.0
        self.far = FAR  # the growth of a parameter at which to look next for a fall without end
        self.trail: list[Array] = []
        self.returns = 0
        self.milestone: Array | None = None
        # Measuring the scales takes a given gradient for each parameter, or a few gradients by differences.
        self.next_rescaling = 30 if objective.derivative is None else objective.start.size

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if len(self.trail) <= RETRACED:
            self.trail.append(point.params)
        return self._go_on(point, iteration) or self._go_to_bound(point) or self._go_back()

    def _go_on(self, point: Point, iteration: int) -> Point | None:
        self.status = self._runaway(point)
        if self.status is not None:
            return None
        size = point.params.size
        if size > MOST_DENSE and iteration == self.next_rescaling:  # the axes' scales don't learn from steps
            self.next_rescaling *= 10
            point = self.bfgs.begin(point.params)
        if 1 < size <= MOST_DENSE and iteration % CRAWL == 0 and (ahead := self._stride(point)):
            return ahead
        return self.bfgs.advance(self.objective, point, iteration) or self._examine(point)

    def _stride(self, point: Point) -> Point | None:
        """Go on along the valley's floor, the way that the descent has been crawling."""
        before, self.milestone = self.milestone, point.params
        if before is None:
            return None
        lower = descend_valley(Neighbourhood(self.objective, point), (point.params - before) / 4)
        return None if lower is None else self.bfgs.begin(lower)

    def _go_to_bound(self, point: Point) -> Point | None:
        """A cost that levels off toward a bound is lowest there, although rounding hides the rest of the way."""
        box, status = self.objective.box, self.status
        if box is None or status is None or status.kind is not PointKind.ASYMPTOTE:
            return None
        index, params = status.parameter, point.params.copy()
        params[index] = (box.high if params[index] > self.objective.start[index] else box.low)[index]
        if math.isinf(params[index]) or params[index] == point.params[index]:
            return None
        self.status = None
        if not math.isfinite(self.objective.value(params)):
            self.status = Status(PointKind.UNCONFIRMED)
            return None
        return self.bfgs.begin(params)

    def _go_back(self) -> Point | None:
        """Before saying that no minimum lies this way, look for one that the steps passed over."""
        if self.status is None or not self.status.is_endless or self.returns == MOST_RETURNS:
            return None
        for before, after in pairwise(self.trail):
            if (floor := valley_before_ridge(self.objective, before, after)) is not None:
                self.status = self.examined = None
                self.trail = []
                self.far = FAR
                self.returns += 1
                return self.bfgs.begin(floor)
        return None

    def _examine(self, point: Point) -> Point | None:
        objective = self.objective
        noise, last = objective.noise(point.params, point.cost), self.examined
        gain = math.inf if last is None else last.cost - point.cost
        if not gain > 2 * self.gain:  # while it is picking up speed, there is no hurry to give up
            self.examinations += 1
        self.gain = gain
        if self.examinations > MOST_EXAMINATIONS:
            self.status = Status(PointKind.UNCONFIRMED)
            return None
        heading = None if last is None else point.params - last.params
        has_stayed = heading is not None and np.all(abs(heading) <= 0.01 * objective.sizes(point.params))
        if has_stayed and gain < CLEAR * self.coarseness * noise:  # so the rounding is coarser than it measured
            self.coarseness = min(4 * self.coarseness, CLEAR)
        else:
            self.coarseness = 1.0
        self.examined = point
        try:
            self.status = examine(objective, point, self.coarseness, heading)
        except FoundLower as lower:
            if lower.frame is None or not lower.frame.is_dense or self.examinations % 3 == 0:
                return self.bfgs.at_zero(self.bfgs.begin(lower.params))
            self.bfgs.stalled_steps = 0
            objective.use(lower.frame, math.sqrt(CLEAR * noise))
            return self.bfgs.at_zero(objective.at(lower.params))
        if self.status.is_minimum and self._may_be_rounding(point, self.status):
            self.status = Status(PointKind.UNCONFIRMED)
        return None

    def _may_be_rounding(self, point: Point, status: Status) -> bool:
        """Far out, rounding swallows the cost's smaller terms. It makes false pits, cliffs and level floors."""
        objective = self.objective
        growth = objective.growth(point.params)
        if status.kind is PointKind.MINIMUM and not status.kinked:
            return bool(growth > ASTRONOMICAL and CLEAR * status.doubt >= objective.start_cost - point.cost)
        is_blurred = SMOOTH_TOLERANCE * abs(point.cost) < status.rounding < abs(point.cost) / CLEAR
        is_vague = CLEAR * status.unseen > objective.start_cost - point.cost
        if is_vague or (is_blurred and status.kind is PointKind.FLAT_MINIMUM):
            return growth > FAR
        return growth > ASTRONOMICAL

    def _runaway(self, point: Point) -> Status | None:
        """Whether the cost falls without end: ahead of a growing parameter, or as a shrinking one reaches zero."""
        objective, params = self.objective, point.params
        growth = abs(params) / objective.first_sizes
        vanishing = (growth < 1e-12) & (params != 0)
        if vanishing.any() and objective.value(np.where(vanishing, 0 * params, params)) == -math.inf:
            return Status(PointKind.BOTTOMLESS, int(np.argmax(vanishing)))
        index = int(growth.argmax())
        if point.cost < -1e280 or growth[index] > 1e100:
            return Status(PointKind.BOTTOMLESS, self._cause(point))
        if growth[index] > self.far:
            self.far = 10 * growth[index]
            travelled = params - objective.start
            if any(self._falls_for_ever(point, way) for way in (travelled, travelled * (growth == growth[index]))):
                return Status(PointKind.BOTTOMLESS, self._cause(point))
        return None

    def _cause(self, point: Point) -> int:
        """The parameter that the fall owes most to. Another may have been carried farther, even uphill."""
        start, indices = self.objective.start, np.arange(point.params.size)
        put_back = [self.objective.value(np.where(indices == index, start, point.params)) for index in indices]
        return int(np.argmax(np.nan_to_num(put_back, nan=-math.inf)))

    def _falls_for_ever(self, point: Point, direction: Array) -> bool:
        return falls_for_ever(lambda distance: self.objective.value(point.params + distance * direction), 0.01)
