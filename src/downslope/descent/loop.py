"""The one loop that every fit runs."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from downslope.descent.objective import Objective, Point
from downslope.descent.run import Ending, Run


class Method(Protocol):
    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        """The next point, or None where no step helps. Iterations count from 1."""


def descend(objective: Objective, method: Method, run: Run, arrived: Callable[[Point], bool]) -> Run:
    """Go on from where `run` stands until it has `arrived`, or something else ends it."""
    run.ending = None
    with np.errstate(all="ignore"):  # a step too far overflows, and the run deals with that
        while run.ending is None:
            if run.stops_on_arrival and arrived(run.point):
                run.ending = Ending.ARRIVED
            elif run.iterations >= run.max_iter:
                run.ending = Ending.LIMIT
            elif (point := method.advance(objective, run.point, run.iterations + 1)) is None:
                run.stall()
            else:
                run.record(point)
    return run
