"""A quadratic model among some columns, with the intercepts eliminated.

Its parameters are those columns' coefficients, output by output, and then the intercepts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.jit.compiled import frozen
from downslope.models.linear.subproblem.quadratic_model import active_set

STIFFENING = 1e-13  # of the diagonal, so that columns which repeat each other can be solved for


class Model(ABC):
    """The intercepts are eliminated (a Schur complement), which centres the columns."""

    outputs: int
    give: Array  # the inverse of the intercepts' own curvature
    lean: Array  # how far they fall as each coefficient rises

    @abstractmethod
    def multiply(self, vector: Array) -> Array:
        """By the coefficients' curvature."""

    def energy(self, vector: Array) -> float:
        return float(vector @ self.multiply(vector))

    def minimum(self, params: Array, gradient: Array, penalty: Penalty, method: "Method") -> tuple[Array, float]:
        """Where the model plus the penalty is lowest, and how far it falls. `gradient` is the loss's alone."""
        coefficients, of_intercepts = params[: -self.outputs], gradient[-self.outputs :]
        slopes = gradient[: -self.outputs] - of_intercepts @ self.lean
        target = method(self, coefficients, slopes, penalty)
        move, alone = target - coefficients, self.give @ of_intercepts
        fall = penalty.value(coefficients) - penalty.value(target) - move @ slopes - self.energy(move) / 2
        intercepts = params[-self.outputs :] - alone - self.lean @ move
        return np.concatenate([target, intercepts]), float(fall + alone @ of_intercepts / 2)


#: From a model, its coefficients, the loss's slopes there and the penalty, to the coefficients at the minimum.
Method = Callable[[Any, Array, Array, Penalty], Array]


def by_solving(model: Any, params: Array, slopes: Array, penalty: Penalty) -> Array:
    gradient = slopes + penalty.l2 * params
    if penalty.is_smooth:
        return params - model.solver(penalty.l2, penalty.movable)(gradient)
    return active_set(model, penalty, params, gradient, STIFFENING, STIFFENING).target


def penalty_parts(penalty: Penalty) -> tuple[Array, ...]:
    """As the kernels take it."""
    return tuple(map(frozen, (penalty.l2, penalty.l1, penalty.low, penalty.high)))
