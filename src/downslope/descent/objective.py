"""What the loop asks of a cost."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.descent.curvature import largest_curvature
from downslope.descent.gradient_descent import Rule
from downslope.errors import InputError

#: From a `PureRule`, parameters, a rate and what shuffles the rows, to the parameters and the rule an epoch later.
Epoch = Callable[[Any, Array, float, np.random.Generator], tuple[Array, Any]]


class Point(NamedTuple):
    params: Array
    cost: float
    gradient: Array


class Objective(ABC):
    """A cost over one flat array of parameters, in the coordinates that the descent moves in."""

    #: What a cost of 1 is in the data's units, for an objective that scales its target.
    cost_unit: float = 1.0

    @abstractmethod
    def at(self, params: Array) -> Point:
        """The cost and its gradient. Where the cost is undefined it is NaN or infinite."""

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        """One epoch: for each batch of rows, a function from parameters to that batch's gradient."""
        raise InputError("batch_size needs rows to deal into batches, and this cost has none. Leave it out.")

    def compiled_epoch(self, rule: Rule, size: int, most_epochs: int) -> Epoch | None:
        """A quicker way to take this rule's steps along `batch_gradients`, where there is one."""
        return None

    def batch_curvature(self, params: Array, size: int, rng: np.random.Generator, curvature: float) -> float:
        """What a step on one batch has to be safe for, where all rows together have this largest `curvature`."""
        batches = islice(self.batch_gradients(size, rng), 100)
        return max(curvature, *(largest_curvature(gradient_at, params, 3) for gradient_at in batches))

    def in_data_units(self, params: Array) -> Array:
        """Parameters as the user sees them, for one point or for a whole path."""
        return params

    def slope(self, point: Point, direction: Array) -> float:
        """How fast the cost changes on leaving `point` along `direction`."""
        return float(point.gradient.dot(direction))

    def proximal(self, params: Array, step_size: Callable[[], Array | float]) -> Array:
        """What follows a rule's step where the cost has a part that the gradient leaves out, such as an L1 penalty."""
        return params
