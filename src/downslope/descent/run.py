"""One descent under way: where it stands, what it has been through, and what ended it."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from downslope.arrays import Array
from downslope.descent.history import History
from downslope.descent.objective import Objective, Point
from downslope.dialect import named
from downslope.errors import InputError
from downslope.settings import Settings

MAX_ITER_WITH_STOP = 1_000_000


class Ending(Enum):
    ARRIVED = auto()
    LIMIT = auto()
    STOP_RULE = auto()
    CALLBACK = auto()
    STALLED = auto()
    DIVERGED = auto()


@dataclass
class Step:
    """What a callback is shown after each iteration."""

    iteration: int
    cost: float
    _params: Array
    _in_data_units: Callable[[Array], Array]

    @property
    def params(self) -> Array:
        return np.array(self._in_data_units(self._params))

    def __repr__(self) -> str:
        if not self._params.size:
            return f"iteration {self.iteration}: cost {self.cost:.6g}"
        params = np.array2string(self.params, precision=8, separator=", ", threshold=12, max_line_width=1000)
        return f"iteration {self.iteration}: cost {self.cost:.12g}, params {params}"


def check_first_cost(cost: float) -> None:
    if not math.isfinite(cost):
        raise InputError(f"The cost at the start is {cost}, so there is no slope to follow. Change {named('start')}.")


class Run:
    """`enough` is the limit of iterations where the settings give none. A run for internal use takes `Settings()`."""

    def __init__(self, objective: Objective, start: Point, settings: Settings, enough: int) -> None:
        check_first_cost(start.cost)
        self.settings = settings
        self.in_data_units, self.cost_unit = objective.in_data_units, objective.cost_unit
        self.max_iter = settings.max_iter or (enough if settings.stop is None else MAX_ITER_WITH_STOP)
        self.stops_on_arrival = settings.stop is None and settings.tol != 0
        self.point = start
        self.iterations = 0
        self.ending: Ending | None = None
        self.overflowed = False  # it diverged by a step to a cost that isn't finite, which wasn't recorded
        self.left_domain = False  # that cost was undefined, and hadn't blown up
        self.history = History(start.params, start.cost)
        self.recent = deque([start], maxlen=min(21, max(3, self.history.capacity)))
        self.start_cost = self.lowest = start.cost
        self._first_change = 0.0
        self._rises = 0

    def record(self, point: Point) -> None:
        cost, previous, settings = point.cost, self.point.cost, self.settings
        if not math.isfinite(cost):  # the last finite point stays, so that the run can be drawn
            self.ending, self.overflowed = Ending.DIVERGED, True
            self.left_domain = math.isnan(cost) and previous <= self.start_cost
            return
        self.point = point
        self.iterations += 1
        self.history.add(self.iterations, point.params, cost)
        self.recent.append(point)
        if settings.log_every and self.iterations % settings.log_every == 0:
            print(self._step())
        if settings.callback is not None and settings.callback(self._step()):
            self.ending = Ending.CALLBACK
        elif self._blows_up(previous, cost):
            self.ending = Ending.DIVERGED
        elif settings.stop is not None and settings.stop(previous * self.cost_unit, cost * self.cost_unit):
            self.ending = Ending.STOP_RULE

    def stall(self) -> None:
        """No step helps. With `tol=0`, the iterations that are left are spent standing still."""
        while self.settings.tol == 0 and self.ending is None and self.iterations < self.max_iter:
            self.record(self.point)
        self.ending = self.ending or Ending.STALLED

    def _step(self) -> Step:
        return Step(self.iterations, self.point.cost * self.cost_unit, self.point.params, self.in_data_units)

    def _blows_up(self, previous: float, cost: float) -> bool:
        """Judged by differences of costs alone, so that scaling or shifting the cost changes nothing."""
        if not self._first_change:
            self._first_change = abs(cost - previous)
        if cost <= previous:
            self._rises = 0
            if cost < self.lowest:
                self.lowest = cost
            return False
        self._rises += 1
        growth = (cost - self.start_cost) / max(self._first_change, self.start_cost - self.lowest)
        return growth > (1e4 if self._rises >= 8 else 1e30)

    def is_climbing(self) -> bool:
        """Whether the cost is above its start and has been rising ever faster: a blow-up cut short by a limit."""
        rises = np.diff([point.cost for point in self.recent][-8:])
        return bool(self.point.cost > self.start_cost and len(rises) > 1 and rises[0] > 0) and bool(
            np.all(rises[1:] > rises[:-1] * (1 + 1e-9))
        )
