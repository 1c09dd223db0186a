"""One fit's quadratic model among some columns, which serves for many strengths.

Its parameters are those columns' coefficients, output by output, and then the intercepts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.costs import Penalty
from downslope.models.compiled import frozen, sparse_parts
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.quadratic_model import active_set

MOST_SWEEPS = 100  # past these the columns are so alike that solving is quicker
STIFFENING = 1e-13  # of the diagonal, so that columns which repeat each other can be solved for


class Model(ABC):
    """The intercepts are eliminated (a Schur complement), which centres the columns."""

    outputs: int
    give: Array  # the inverse of the intercepts' own curvature
    lean: Array  # how far they fall as each coefficient rises

    @abstractmethod
    def multiply(self, vector: Array) -> Array:
        """By the coefficients' curvature."""

    def minimum(self, params: Array, gradient: Array, penalty: Penalty, method: "Method") -> tuple[Array, float]:
        """Where the model plus the penalty is lowest, and how far it falls. `gradient` is the loss's alone."""
        coefficients, of_intercepts = params[: -self.outputs], gradient[-self.outputs :]
        slopes = gradient[: -self.outputs] - of_intercepts @ self.lean
        target = method(self, coefficients, slopes, penalty)
        move, alone = target - coefficients, self.give @ of_intercepts
        fall = penalty.value(coefficients) - penalty.value(target) - move @ (slopes + self.multiply(move) / 2)
        intercepts = params[-self.outputs :] - alone - self.lean @ move
        return np.concatenate([target, intercepts]), float(fall + alone @ of_intercepts / 2)


class MatrixModel(Model):
    is_matrix = True

    def __init__(self, hessian: Array, outputs: int, has_intercept: bool) -> None:
        self.hessian, self.outputs, self.has_intercept = hessian, outputs, has_intercept
        own, coupling = hessian[-outputs:, -outputs:], hessian[-outputs:, :-outputs]
        self.give = has_intercept * (1 / own if outputs == 1 else np.linalg.pinv(own, 1e-10, hermitian=True))
        self.lean = self.give @ coupling
        self.matrix = np.dot(-coupling.T, self.lean)
        self.matrix += hessian[:-outputs, :-outputs]
        self.diagonal = abs(self.matrix.diagonal()) + STIFFENING * hessian.diagonal()[:-outputs] + SMALLEST
        np.fill_diagonal(self.matrix, self.diagonal)

    @classmethod
    def of(cls, matrices: Array, outputs: int, has_intercept: bool) -> "MatrixModel":
        """From `Passes.curvatures`."""
        if outputs == 1:
            return cls(matrices[0], 1, has_intercept)
        size = matrices.shape[1]
        hessian = np.zeros((len(matrices) * size,) * 2)
        for k, matrix in enumerate(matrices):
            hessian[k * size : (k + 1) * size, k * size : (k + 1) * size] = matrix
        places = np.arange(len(hessian)).reshape(outputs, -1)
        order = np.append(places[:, :-1], places[:, -1])
        return cls(hessian[np.ix_(order, order)], outputs, has_intercept)

    def corrected(self, move: Array, change: Array) -> "MatrixModel":
        """So that this move gives this change of the gradient (BFGS). A path's next move is much like its last."""
        pushed = self.hessian @ move
        expected, found = move @ pushed, move @ change
        if not 0 < 0.1 * expected < found < 10 * expected:
            return self
        update = np.array([change / found, -pushed / expected]).T @ np.array([change, pushed])
        return MatrixModel(self.hessian + update, self.outputs, self.has_intercept)

    def multiply(self, vector: Array) -> Array:
        return self.matrix @ vector

    def solver(self, ridge: Array, among: Array, tolerance: float = 0.0) -> Callable[[Array], Array]:
        matrix = self.matrix.copy() if among.all() else self.matrix[among][:, among]
        diagonal = (self.diagonal + ridge)[among]
        np.fill_diagonal(matrix, diagonal)
        unit = 1 / np.sqrt(diagonal)
        matrix *= unit * unit[:, None]

        def solve(vector: Array) -> Array:
            solution = np.zeros(len(vector))
            solution[among] = unit * np.linalg.solve(matrix, unit * vector[among])
            return solution

        return solve


class ColumnModel(Model):
    """For one output, where a copy of the columns is smaller than their matrix. `h` is each row's curvature."""

    outputs = 1

    def __init__(self, Z: Matrix, h: Array, has_intercept: bool) -> None:
        self.Z, self.h, self.coupling, squares = Z, h, h @ Z, h @ Z.power(2)
        self.give = np.array([[has_intercept / h.sum()]])
        self.lean = self.give * self.coupling
        self.diagonal = abs(squares - self.coupling * self.lean[0]) + STIFFENING * squares + SMALLEST

    def multiply(self, vector: Array) -> Array:
        return (self.h * (self.Z @ vector)) @ self.Z - self.coupling * (self.lean @ vector)


#: From a model, its coefficients, the loss's slopes there and the penalty, to the coefficients at the minimum.
Method = Callable[[Any, Array, Array, Penalty], Array]


def by_solving(model: Any, params: Array, slopes: Array, penalty: Penalty) -> Array:
    gradient = slopes + penalty.l2 * params
    if penalty.is_smooth:
        return params - model.solver(penalty.l2, penalty.movable)(gradient)
    return active_set(model, penalty, params, gradient, STIFFENING, STIFFENING).target


def by_coordinates(tolerance: float, model: MatrixModel, params: Array, slopes: Array, penalty: Penalty) -> Array:
    from downslope.models.linear.path.kernel import on_matrix

    params, slopes = params.copy(), slopes.copy()
    if on_matrix(frozen(model.matrix), _parts(penalty), params, slopes, tolerance, MOST_SWEEPS):
        return params
    return by_solving(model, params, slopes, penalty)


def by_columns(tolerance: float, model: ColumnModel, params: Array, slopes: Array, penalty: Penalty) -> Array:
    from downslope.models.linear.path.kernel import on_columns

    params, curvatures = params.copy(), tuple(map(frozen, (model.h, model.diagonal, model.coupling, model.lean[0])))
    on_columns(sparse_parts(model.Z), curvatures, _parts(penalty), params, frozen(slopes), tolerance, 10 * MOST_SWEEPS)
    return params


def _parts(penalty: Penalty) -> tuple[Array, ...]:
    return tuple(map(frozen, (penalty.l2, penalty.l1, penalty.low, penalty.high)))


class BySpectrum:
    """For many ridges on one model that never changes: each only shifts its eigenvalues."""

    def __init__(self, model: MatrixModel, unit: Penalty) -> None:
        self.matrix, self.among = model.matrix, unit.movable
        self.scale = np.sqrt(unit.l2[self.among])

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self.matrix[self.among][:, self.among] / self.scale / self.scale[:, None])
        return values.clip(0.0), vectors / self.scale[:, None]

    def __call__(self, model: MatrixModel, params: Array, slopes: Array, penalty: Penalty) -> Array:
        (values, vectors), params = self.spectrum, params.copy()
        strength = penalty.l2[self.among][0] / self.scale[0] ** 2
        params[self.among] -= vectors @ ((slopes + penalty.l2 * params)[self.among] @ vectors / (values + strength))
        return params
