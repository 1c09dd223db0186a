"""A centred Hessian written out as a matrix, and the subsolvers that pay where one serves for many penalties."""

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.jit.compiled import frozen
from downslope.jit.twins import kernel_or_twin
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.hessian.matrix import Solve, embedded
from downslope.models.linear.subproblem.active_set import STIFFENING
from downslope.models.linear.subproblem.centred import CentredHessian, by_solving
from downslope.models.linear.subproblem.columns import penalty_parts

MOST_SWEEPS = 100  # past these the columns are so alike that solving is quicker


class DenseHessian(CentredHessian):
    """`hessian` is among the coefficients and then the intercepts."""

    def __init__(self, hessian: Array, outputs: int, has_intercept: bool) -> None:
        self.uncentred = hessian
        self.outputs = outputs
        self.has_intercept = has_intercept
        own = hessian[-outputs:, -outputs:]
        coupling = hessian[-outputs:, :-outputs]
        if np.count_nonzero(own) == np.count_nonzero(own.diagonal()) == outputs:
            inverse = np.diag(1 / own.diagonal())
        else:
            inverse = np.linalg.pinv(own, 1e-10, hermitian=True)
        self.intercept_inverse = has_intercept * inverse
        self.centres = self.intercept_inverse @ coupling
        self.matrix = np.dot(-coupling.T, self.centres)
        self.matrix += hessian[:-outputs, :-outputs]
        self.diagonal = abs(self.matrix.diagonal()) + STIFFENING * hessian.diagonal()[:-outputs] + SMALLEST
        np.fill_diagonal(self.matrix, self.diagonal)

    @classmethod
    def of(cls, matrices: Array, outputs: int, has_intercept: bool) -> "DenseHessian":
        """From a matrix for each output, or one for all. In those, each output's intercept follows its coefficients."""
        if outputs == 1:
            return cls(matrices[0], 1, has_intercept)
        size = matrices.shape[1]
        hessian = np.zeros((len(matrices) * size,) * 2)
        for k, matrix in enumerate(matrices):
            hessian[k * size : (k + 1) * size, k * size : (k + 1) * size] = matrix
        places = np.arange(len(hessian)).reshape(outputs, -1)
        order = np.append(places[:, :-1], places[:, -1])
        return cls(hessian.take(order, axis=0).take(order, axis=1), outputs, has_intercept)

    def corrected(self, move: Array, change: Array) -> "DenseHessian":
        """So that this move gives this change of the gradient (BFGS). A path's next move is much like its last."""
        pushed = self.uncentred @ move
        expected = move @ pushed
        found = move @ change
        if not 0 < 0.1 * expected < found < 10 * expected:
            return self
        update = np.array([change / found, -pushed / expected]).T @ np.array([change, pushed])
        return DenseHessian(self.uncentred + update, self.outputs, self.has_intercept)

    def multiply(self, vector: Array) -> Array:
        return self.matrix @ vector

    def solver(self, ridge: Array, among: Array, tolerance: float = 0.0) -> Solve:
        matrix = self.matrix.copy() if among.all() else self.matrix[among][:, among]
        diagonal = (self.diagonal + ridge)[among]
        np.fill_diagonal(matrix, diagonal)
        unit = 1 / np.sqrt(diagonal)
        matrix *= unit * unit[:, None]
        return embedded(lambda vector: unit * np.linalg.solve(matrix, unit * vector), among)


def by_coordinates(tolerance: float, hessian: DenseHessian, params: Array, gradient: Array, penalty: Penalty) -> Array:
    """Coordinate descent, until about `tolerance` is left to gain."""
    from downslope.models.linear.kernels.coordinates import on_matrix

    def by_kernel() -> Array:
        moved, slopes = params.copy(), gradient.copy()
        if on_matrix(frozen(hessian.matrix), penalty_parts(penalty), moved, slopes, tolerance, MOST_SWEEPS):
            return moved
        return by_solving(hessian, moved, slopes, penalty)

    return kernel_or_twin(by_kernel, lambda: by_solving(hessian, params, gradient, penalty))


class BySpectrum:
    """For many ridges on one Hessian that never changes: each only shifts its eigenvalues."""

    def __init__(self, hessian: DenseHessian, unit: Penalty) -> None:
        self.among = among = unit.movable
        self.scale = scale = np.sqrt(unit.l2[among])
        values, vectors = np.linalg.eigh(hessian.matrix[among][:, among] / scale / scale[:, None])
        self.values = values.clip(0.0)
        self.vectors = vectors / scale[:, None]

    def __call__(self, hessian: DenseHessian, params: Array, gradient: Array, penalty: Penalty) -> Array:
        strength = penalty.l2[self.among][0] / self.scale[0] ** 2
        along_vectors = (gradient + penalty.l2 * params)[self.among] @ self.vectors
        params = params.copy()
        params[self.among] -= self.vectors @ (along_vectors / (self.values + strength))
        return params
