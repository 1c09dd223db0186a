"""One fit's quadratic model as a matrix among some columns, which serves for many strengths."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.jit.compiled import frozen
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.subproblem.active_set import STIFFENING
from downslope.models.linear.subproblem.centred import CentredHessian, by_solving
from downslope.models.linear.subproblem.columns import penalty_parts

MOST_SWEEPS = 100  # past these the columns are so alike that solving is quicker


class MatrixModel(CentredHessian):
    def __init__(self, hessian: Array, outputs: int, has_intercept: bool) -> None:
        self.hessian, self.outputs, self.has_intercept = hessian, outputs, has_intercept
        own, coupling = hessian[-outputs:, -outputs:], hessian[-outputs:, :-outputs]
        inverse = 1 / own if outputs == 1 else np.linalg.pinv(own, 1e-10, hermitian=True)
        self.intercept_inverse = has_intercept * inverse
        self.centres = self.intercept_inverse @ coupling
        self.matrix = np.dot(-coupling.T, self.centres)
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


def by_coordinates(tolerance: float, model: MatrixModel, params: Array, slopes: Array, penalty: Penalty) -> Array:
    from downslope.models.linear.kernels.coordinates import on_matrix

    params, slopes = params.copy(), slopes.copy()
    if on_matrix(frozen(model.matrix), penalty_parts(penalty), params, slopes, tolerance, MOST_SWEEPS):
        return params
    return by_solving(model, params, slopes, penalty)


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
