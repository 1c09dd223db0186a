"""A linear model's cost over some rows, as the loop sees it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Penalty
from downslope.descent import Objective, Point
from downslope.models.linear.data import Subset
from downslope.models.linear.data.scaling import Coordinates, zero_sum
from downslope.models.linear.passes import Along, LinearPredictor


class Measured(Point):
    """A point, with what else its pass gave."""

    mean_loss: float
    fenchel_gap: float = 0.0  # how far a smoothed loss's tangents lie below the true one; infinite if unknown
    along: tuple[Any, ...] = ()


class PenalisedObjective(Objective):
    """A data fit plus a penalty. The cost includes all of the penalty, and the gradient its quadratic part."""

    penalty: Penalty

    @abstractmethod
    def at(self, params: Array) -> Measured: ...

    def penalised(self, params: Array, cost: float, gradient: Array) -> Measured:
        """The point at which the data fit has this cost and gradient."""
        if not self.penalty.shrinks:
            return Measured(params, cost, gradient)
        return Measured(params, cost + self.penalty.value(params), gradient + self.penalty.l2 * params)

    def slope(self, point: Point, direction: Array) -> float:
        slope = float(point.gradient.dot(direction))
        if self.penalty.is_smooth:
            return slope
        away = np.where(point.params == 0, abs(direction), np.sign(point.params) * direction)
        return slope + float(self.penalty.l1 @ away)


@dataclass(eq=False)
class LinearObjective(PenalisedObjective):
    rows: Subset
    loss: Loss
    penalty: Penalty  # on the parameters that the descent moves
    coordinates: Coordinates
    #: Given the line, any work to do in the same pass as each gradient.
    along: Callable[[LinearPredictor], Along | None] | None = None

    def line(self, params: Array) -> LinearPredictor:
        return LinearPredictor(self.coordinates.table(params), self.coordinates.shift)

    def in_data_units(self, params: Array) -> Array:
        params = self.coordinates.in_data_units(params)
        if not self.loss.coupled:
            return params
        return zero_sum(params, self.loss.outputs, self.penalty.free_for_all(self.loss.outputs)[:-1])

    def at(self, params: Array) -> Measured:
        params = params if self.penalty.is_smooth else self.penalty.clip(params)  # a step may miss a bound by a digit
        line = self.line(params)
        sums = self.rows.sums(line, self.loss, None if self.along is None else self.along(line))
        point = self.penalised(params, sums.loss, self.coordinates.pull_back(sums.gradient))
        point.mean_loss, point.fenchel_gap, point.along = sums.loss, sums.fenchel_gap, sums.along
        return point

    @property
    def width(self) -> float:
        """Of the loss's smoothing."""
        return getattr(self.loss, "width", 0.0)
