"""A Hessian among some coefficients, with the intercepts eliminated (a Schur complement), which centres the columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.models.linear.hessian.matrix import Solve
from downslope.models.linear.subproblem.active_set import STIFFENING, active_set
from downslope.models.linear.subproblem.model import penalty_rise

#: From a centred Hessian, the coefficients, the loss's gradient there and the penalty, to those at the minimum.
Subsolver = Callable[[Any, Array, Array, Penalty], Array]


class CentredHessian(ABC):
    is_matrix = True
    outputs: int
    diagonal: Array
    intercept_inverse: Array  # of the intercepts' own Hessian; zeros if there are none
    centres: Array  # (outputs, coefficients): how far the intercepts fall as each coefficient rises

    @abstractmethod
    def multiply(self, vector: Array) -> Array: ...

    @abstractmethod
    def solver(self, ridge: Array, among: Array, tolerance: float = 0.0) -> Solve: ...

    def energy(self, vector: Array) -> float:
        return float(vector @ self.multiply(vector))

    def minimum(self, params: Array, gradient: Array, penalty: Penalty, subsolver: Subsolver) -> tuple[Array, float]:
        """Where the model plus the penalty is lowest, and how far it falls.

        `params` are the coefficients and then the intercepts. `gradient` is the loss's alone.
        """
        coefficients, of_intercepts = params[: -self.outputs], gradient[-self.outputs :]
        centred = gradient[: -self.outputs] - of_intercepts @ self.centres
        target = subsolver(self, coefficients, centred, penalty)
        move, alone = target - coefficients, self.intercept_inverse @ of_intercepts
        fall = -penalty_rise(penalty, coefficients, target) - move @ centred - self.energy(move) / 2
        intercepts = params[-self.outputs :] - alone - self.centres @ move
        return np.concatenate([target, intercepts]), float(fall + alone @ of_intercepts / 2)


def by_solving(hessian: CentredHessian, params: Array, gradient: Array, penalty: Penalty) -> Array:
    gradient = gradient + penalty.l2 * params
    if penalty.is_smooth:
        return params - hessian.solver(penalty.l2, penalty.movable)(gradient)
    return active_set(hessian, penalty, params, gradient, STIFFENING).target
