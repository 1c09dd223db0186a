"""The Hessian among a working set of coefficients, held as a copy of their columns and each row's Hessian weights."""

import math

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.costs import Penalty
from downslope.jit.compiled import frozen, sparse_parts
from downslope.jit.twins import kernel_or_twin
from downslope.models.linear import policy
from downslope.models.linear.hessian.factoring import SMALLEST, Cholesky
from downslope.models.linear.hessian.matrix import Solve, embedded
from downslope.models.linear.hessian.passes import intercept_inverse, weighted_gram
from downslope.models.linear.pieces import shifted
from downslope.models.linear.subproblem.active_set import STIFFENING
from downslope.models.linear.subproblem.centred import CentredHessian
from downslope.models.linear.subproblem.symmetry import NO_GROUPS
from downslope.rows.threads import map_in_order

ROWS_IN_CACHE = 64  # that are transposed at once
FEW_TO_SHED = 5


def copied_columns(X: Matrix, shift: Array | None, columns: Array, n_threads: int = 1) -> Matrix:
    """Shifted, in float64, and stored column by column."""
    if not isinstance(X, np.ndarray):
        Z = X[:, columns].tocsc().astype(float, copy=False)
        if shift is not None:
            Z.data -= np.repeat(shift[columns], np.diff(Z.indptr))
        return Z
    if X.strides[0] < X.strides[1]:
        Z = X.T[columns].T.astype(float, copy=False)
    else:
        Z = np.empty((len(X), len(columns)), order="F")
        cuts = [slice(first, first + ROWS_IN_CACHE) for first in range(0, len(X), ROWS_IN_CACHE)]
        list(map_in_order(lambda rows: np.copyto(Z[rows], X[rows].take(columns, axis=1)), cuts, n_threads))
    return Z if shift is None else np.subtract(Z, shift[columns], out=Z)


def by_columns(X: Matrix, shift: Array | None) -> tuple[Matrix, Array | None]:
    """X in the form that `copied_columns` reads the quickest, and the shift that is left to subtract."""
    if isinstance(X, np.ndarray) or (X.nnz > policy.MOST_IN_WORKING_SET and is_sparse(X)):
        return X, shift
    if is_sparse(X):
        return X.tocsc(), shift
    return shifted(X, shift).as_sparse().tocsc(), None  # a coded X's numbers are shifted even where they are 0


class ColumnHessian(CentredHessian):
    """`Z` are `copied_columns`. `chosen` marks the coefficients, in a table of outputs by those columns.

    A row's Hessian in its outputs has the diagonal `h`, and elsewhere -c_k c_l if there is a `coupling` c. Both have a
    line for each row, and include its share of the weight.
    """

    def __init__(self, Z: Matrix, chosen: Array, h: Array, coupling: Array | None, has_intercept: bool) -> None:
        from downslope.models.linear.kernels.coordinates import moments

        self.Z, self.chosen, self.outputs = Z, chosen, len(chosen)
        self.output_of, self.column_of = map(np.ascontiguousarray, np.nonzero(chosen))
        self.h = frozen(h.T)
        self.coupling = frozen(np.empty((self.outputs, 0)) if coupling is None else coupling.T)
        self.is_coupled = coupling is not None
        places = np.cumsum(chosen).reshape(chosen.shape) - 1
        self.groups = places[:, chosen.all(axis=0)] if self.is_coupled else NO_GROUPS
        #: A row's Hessian is diag(uncoupled) - c cᵀ.
        self.uncoupled = frozen(self.h + self.coupling**2) if self.is_coupled else self.h

        #: Each coefficient's line of the Hessian, among the intercepts.
        self.with_intercepts: Array
        self.with_intercepts, squares = kernel_or_twin(
            lambda: moments(self._columns, self.h, self.coupling), self._moments
        )
        self.intercept_inverse = intercept_inverse(h, coupling) * has_intercept
        self.centres = (self.with_intercepts @ self.intercept_inverse).T
        centred = squares - (self.with_intercepts * self.centres.T).sum(axis=1)
        self.diagonal = abs(centred) + STIFFENING * squares + SMALLEST
        self._covered, self._matrix = np.zeros(len(squares), bool), np.zeros((0, 0))
        self.factorings = 0  # so far

    @property
    def _columns(self) -> tuple[Array, ...]:
        """As the kernels take them."""
        Z = self.Z
        if is_sparse(Z):
            return *sparse_parts(Z), self.column_of, self.output_of
        starts = frozen(np.arange(Z.shape[1] + 1) * len(Z), np.uint64)
        return frozen(Z.ravel("F")), frozen(None, np.uint32), starts, self.column_of, self.output_of

    def _moments(self) -> tuple[Array, Array]:
        """Each coefficient's line of the Hessian among the intercepts, and its own diagonal entry."""
        Z, own = self.Z, (self.column_of, self.output_of)
        with_intercepts = np.zeros((len(self.column_of), self.outputs))
        if self.is_coupled:
            for other, line in enumerate(self.coupling):
                with_intercepts[:, other] = -(Z.T @ (self.coupling * line).T)[own]
        with_intercepts[np.arange(len(with_intercepts)), self.output_of] = (Z.T @ self.h.T)[own]
        squares = Z.multiply(Z) if is_sparse(Z) else Z * Z
        return with_intercepts, (squares.T @ self.h.T)[own]

    def multiply(self, vector: Array) -> Array:
        product = (self.Z.T @ self._forces(self._moves(vector)).T).T[self.chosen]
        return product - self.with_intercepts @ (self.centres @ vector)

    def energy(self, vector: Array) -> float:
        moves = self._moves(vector)
        return float(np.vdot(moves, self._forces(moves)) - (vector @ self.with_intercepts) @ (self.centres @ vector))

    def _moves(self, vector: Array) -> Array:
        """Of the predictions, with a line for each output."""
        table = np.zeros(self.chosen.shape)
        table[self.chosen] = vector
        return (self.Z @ table.T).T

    def _forces(self, moves: Array) -> Array:
        """The changes of the rows' slopes."""
        forces = self.uncoupled * moves
        if self.is_coupled:
            forces -= self.coupling * (self.coupling * moves).sum(axis=0)
        return forces

    def sweep(self, penalty: Penalty, params: Array, gradient: Array, order: Array, sweeps: int) -> tuple[Array, float]:
        """Coordinate descent in this order: the coefficients before it and after each sweep, and its gain."""
        from downslope.models.linear.kernels.coordinates import on_columns

        weights = self.uncoupled, self.coupling
        centring = frozen(self.diagonal), frozen(self.with_intercepts), frozen(self.centres.T)
        trail = np.tile(params, (sweeps + 1, 1))
        parts = penalty_parts(penalty)
        gain = kernel_or_twin(
            lambda: on_columns(self._columns, weights, centring, parts, frozen(gradient), order, trail),
            lambda: self._sweep(penalty, gradient, order, trail),
        )
        return trail, gain

    def _sweep(self, penalty: Penalty, gradient: Array, order: Array, trail: Array) -> float:
        """From the first line of `trail`, each sweep into its next line. Returns the gain."""
        forces = np.zeros(self.uncoupled.shape)
        shared = np.zeros(self.Z.shape[0])
        fallen = np.zeros(self.outputs)
        params, gain = trail[0].copy(), 0.0
        for sweep in range(1, len(trail)):
            for j in (order if sweep == 1 else order[params[order] != 0]).tolist():
                k, before, curvature = self.output_of[j], params[j], self.diagonal[j]
                rows, values = self._column(self.column_of[j])
                slope = gradient[j] + values @ forces[k][rows] - self.with_intercepts[j] @ fallen
                if self.is_coupled:
                    slope -= (values * self.coupling[k][rows]) @ shared[rows]
                l2, l1, pull = penalty.l2[j], penalty.l1[j], curvature * before - slope
                best = (pull - min(max(pull, -l1), l1)) / (curvature + l2)
                params[j] = best = min(max(best, penalty.low[j]), penalty.high[j])
                move = best - before
                if move == 0:
                    continue
                gain -= move * (slope + curvature * move / 2 + l2 * (best + before) / 2) + l1 * (
                    abs(best) - abs(before)
                )
                forces[k][rows] += move * values * self.uncoupled[k][rows]
                if self.is_coupled:
                    shared[rows] += move * values * self.coupling[k][rows]
                fallen += self.centres[:, j] * move
            trail[sweep] = params
        return float(gain)

    def _column(self, column: int) -> tuple[Array | slice, Array]:
        """The rows in which it has values, and those."""
        Z = self.Z
        if isinstance(Z, np.ndarray):
            return slice(None), Z[:, column]
        stored = slice(Z.indptr[column], Z.indptr[column + 1])
        return Z.indices[stored], Z.data[stored]

    def solver(self, ridge: Array, among: Array, tolerance: float = 0.0) -> Solve:
        if (among & ~self._covered).any():
            self._covered = among | self._covered
            self._matrix = self._written_out(self._covered)
        self.factorings += 1
        kept = among[self._covered]
        matrix = self._matrix if kept.all() else self._matrix[kept][:, kept]
        return embedded(Cholesky(matrix, ridge[among]).solve, among)

    def _written_out(self, among: Array) -> Array:
        Z, output_of = self.Z[:, self.column_of[among]], self.output_of[among]
        if not self.is_coupled:
            matrix = np.zeros((Z.shape[1],) * 2)
        elif is_sparse(Z):
            factors = self.coupling[np.repeat(output_of, np.diff(Z.indptr)), Z.indices]
            matrix = -_gram(type(Z)((Z.data * factors, Z.indices, Z.indptr), Z.shape), np.ones(Z.shape[0]))
        else:
            matrix = -_gram(Z * self.coupling[output_of].T, np.ones(len(Z)))
        starts = np.searchsorted(output_of, np.arange(self.outputs + 1))
        for output in np.unique(output_of):
            own = slice(*starts[output : output + 2])
            matrix[own, own] = _gram(Z[:, own], self.h[output])
        matrix -= self.with_intercepts[among] @ self.centres[:, among]
        np.fill_diagonal(matrix, self.diagonal[among])
        return matrix

    def sweeps_per_solve(self, among: Array, ridge: Array) -> float:
        """How many sweeps over these coefficients take as long as solving for them. Infinite where that won't help.

        With no ridge and more coefficients than predictions, a solve puts only one of them at rest.
        """
        count, n_rows = int(among.sum()), self.Z.shape[0]
        if not 0 < count <= policy.MOST_IN_MATRIX or np.count_nonzero(ridge[among] == 0) > self.h.size + FEW_TO_SHED:
            return math.inf
        if not is_sparse(self.Z):
            return count * (1 + count / n_rows) / policy.COLUMNS_SOLVED_PER_SWEEP
        values = int(np.diff(self.Z.indptr)[self.column_of] @ among) + policy.VALUES_PER_ROUND
        return 5 + values / n_rows + count**3 / values / policy.COLUMNS_SOLVED_PER_SWEEP / 5


def _gram(Z: Matrix, h: Array) -> Array:
    return weighted_gram(Z.tocsr() if is_sparse(Z) else Z, h, compiled=True)[:-1, :-1]


def penalty_parts(penalty: Penalty) -> tuple[Array, ...]:
    """As the kernels take it."""
    return tuple(map(frozen, (penalty.l2, penalty.l1, penalty.low, penalty.high)))
