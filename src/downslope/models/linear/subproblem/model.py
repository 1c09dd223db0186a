"""What Newton's method asks of a model of the cost."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.descent import Point


class NewtonStep(NamedTuple):
    direction: Array
    target: Array  # where it ends: exactly at 0 or a bound, where adding the direction might miss by a digit
    decrement: float  # how far the model falls

    def share_taken(self, move: Array) -> float:
        """`move` is along the direction."""
        return math.sqrt(float(move.dot(move)) / (float(self.direction.dot(self.direction)) or 1.0))


class LocalModel(ABC):
    """An approximate Hessian, with the subsolver that minimises its quadratic model plus the penalty."""

    #: How many slow steps cost as much as a new model. With 0 it serves for one step, and with infinity for ever.
    patience: float = 0

    @abstractmethod
    def step(self, point: Point) -> NewtonStep:
        """To the minimum of the model with this point's gradient."""

    def covers(self, point: Point) -> bool:
        """Whether it has every parameter that should move from here. One for a working set may not."""
        return True

    def learn(self, before: Point, after: Point) -> None:  # noqa: B027
        """A quasi-Newton model corrects itself to agree with this step."""

    def rounding(self, params: Array) -> float:
        """How much the last digits of these parameters can raise the cost at its minimum."""
        return 0.0


def penalty_rise(penalty: Penalty, start: Array, end: Array) -> float:
    """With no subtraction of large numbers."""
    return float(penalty.l2 * (end + start) @ (end - start) / 2 + penalty.l1 @ (abs(end) - abs(start)))
