"""One output's quadratic model on a copy of some columns, and its minimum under l1 by coordinate descent."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.costs import Penalty
from downslope.jit.compiled import frozen, sparse_parts
from downslope.models.linear import policy
from downslope.models.linear.centred_model import STIFFENING, Model, penalty_parts
from downslope.models.linear.hessian.factoring import SMALLEST, Cholesky
from downslope.models.linear.hessian.matrix import embedded
from downslope.models.linear.hessian.passes import weighted_gram
from downslope.models.linear.subproblem.quadratic_model import walk
from downslope.rows.threads import map_in_order

SWEEPS = 5  # in a round, between two extrapolations
MOST_ROUNDS = 400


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
        cuts = [slice(first, first + 64) for first in range(0, len(X), 64)]  # so few are transposed within the cache
        list(map_in_order(lambda rows: np.copyto(Z[rows], X[rows].take(columns, axis=1)), cuts, n_threads))
    return Z if shift is None else np.subtract(Z, shift[columns], out=Z)


def _parts(Z: Matrix) -> tuple[Array, Array, Array]:
    if is_sparse(Z):
        return sparse_parts(Z)
    return frozen(Z.ravel("F")), frozen(None, np.uint32), frozen(np.arange(Z.shape[1] + 1) * len(Z), np.uint64)


class ColumnModel(Model):
    """`Z` are `copied_columns`, and `h` is each row's curvature. `A` is Z with each row times the root of its h."""

    outputs = 1

    def __init__(self, Z: Matrix, h: Array, has_intercept: bool) -> None:
        from downslope.models.linear.kernels.coordinates import weigh

        weighed, (self.coupling, squares) = np.empty(Z.size), np.empty((2, Z.shape[1]))
        weigh(_parts(Z), frozen(np.sqrt(h)), weighed, self.coupling, squares)
        self.A: Matrix = (
            type(Z)((weighed, Z.indices, Z.indptr), Z.shape) if is_sparse(Z) else weighed.reshape(Z.T.shape).T
        )
        self.give = np.array([[has_intercept / max(h.sum(), SMALLEST)]])
        self.lean = self.give * self.coupling
        self.diagonal = abs(squares - self.coupling * self.lean[0]) + STIFFENING * squares + SMALLEST
        self._covered, self._matrix = np.zeros(len(squares), bool), np.zeros((0, 0))

    def multiply(self, vector: Array) -> Array:
        return (self.A @ vector) @ self.A - self.coupling * (self.lean @ vector)

    def energy(self, vector: Array) -> float:
        moves = self.A @ vector
        return float(moves @ moves - (self.coupling @ vector) * (self.lean[0] @ vector))

    def solver(self, ridge: Array, among: Array) -> Callable[[Array], Array]:
        if (among & ~self._covered).any():
            self._covered = covered = among | self._covered
            A = self.A[:, covered]
            gram = weighted_gram(A.tocsr(), np.ones(A.shape[0]), True)[:-1, :-1] if is_sparse(A) else A.T @ A
            self._matrix = gram - np.outer(self.coupling[covered], self.lean[0, covered])
            np.fill_diagonal(self._matrix, self.diagonal[covered])
        kept = among[self._covered]
        return embedded(
            Cholesky(self._matrix if kept.all() else self._matrix[kept][:, kept], ridge[among]).solve, among
        )

    def sweeps_per_solve(self, among: Array, ridge: Array) -> float:
        """How many sweeps over these columns take as long as solving for them."""
        count, n_rows = int(among.sum()), self.A.shape[0]
        if not 0 < count <= policy.MOST_IN_MATRIX or np.count_nonzero(ridge[among] == 0) >= n_rows:
            return math.inf
        if not is_sparse(self.A):
            return count * (1 + count / n_rows) / policy.COLUMNS_SOLVED_PER_SWEEP
        values = int(np.diff(self.A.indptr) @ among) + 1
        return 5 + values / n_rows + count**3 / values / policy.COLUMNS_SOLVED_PER_SWEEP / 5


@dataclass
class ByColumns:
    """A `Method`. It may leave `tolerance` to gain, or this `share` of what it has gained.

    It solves for the columns in use once they have settled, if the sweeps to come would take longer; and otherwise
    whenever the sweeps so far have taken twice as long.
    """

    tolerance: float
    share: float
    rounds: int = 0  # so far

    def __call__(self, model: ColumnModel, params: Array, slopes: Array, penalty: Penalty) -> Array:
        sweeps, gained, previous, swept = _Sweeps(model, params, slopes, penalty), 0.0, math.inf, 0
        for _ in range(MOST_ROUNDS):
            before, self.rounds = sweeps.loose, self.rounds + 1
            gain, swept = sweeps.round(), swept + SWEEPS
            gained, loose = gained + gain, sweeps.loose
            pace, enough = min(gain / previous, 0.99) or 0.5, max(self.tolerance, self.share * gained, SMALLEST)
            if gain <= 0 or (left := gain * pace / (1 - pace)) <= enough:
                break
            settled = previous < math.inf and np.array_equal(loose, before)
            worth = max(swept / 2, settled * SWEEPS * math.log(enough / left) / math.log(pace))
            previous = gain
            if model.sweeps_per_solve(loose, penalty.l2) < worth:
                gained, previous, swept = gained + sweeps.solve(), math.inf, 0
        return sweeps.params.copy()


class _Sweeps:
    """A state holds the parameters, and then the `moves` of `on_columns`."""

    def __init__(self, model: ColumnModel, start: Array, slopes: Array, penalty: Penalty) -> None:
        self.model, self.start, self.slopes, self.penalty = model, start, frozen(slopes), penalty
        curvatures = tuple(map(frozen, (model.diagonal, model.coupling, model.lean[0])))
        self.given = _parts(model.A), curvatures, penalty_parts(penalty), self.slopes
        self.state = np.concatenate([start, np.zeros(model.A.shape[0] + 1)])
        self.params, self.moves = np.split(self.state, [len(start)])
        self.trail, self.rise = np.empty((SWEEPS + 1, len(self.state))), 0.0

    @property
    def loose(self) -> Array:
        return np.asarray(self.penalty.differentiable(self.params))

    def round(self) -> float:
        """Sweep all columns, then only those in use, and extrapolate. Returns the gain."""
        from downslope.models.linear.kernels.coordinates import on_columns

        on_columns(*self.given, np.arange(len(self.params)), self.params, self.moves)
        self.trail[0], in_use = self.state, np.flatnonzero(self.loose)
        for sweep in range(1, SWEEPS + 1):
            on_columns(*self.given, in_use, self.params, self.moves)
            self.trail[sweep] = self.state
        before, self.rise = self.rise, self._rise(self.state)
        self._try(_extrapolated(self.trail))
        return before - self.rise

    def solve(self) -> float:
        """Walk toward the minimum among the columns in use. Returns the gain."""
        model, penalty, before = self.model, self.penalty, self.rise
        gradient = self.slopes + model.multiply(self.params - self.start) + penalty.l2 * self.params
        slopes = penalty.least_subgradient(self.params, gradient)
        with suppress(np.linalg.LinAlgError):
            if walked := walk(model, penalty, self.params, slopes, -model.solver(penalty.l2, self.loose)(slopes)):
                move = walked[0] - self.start
                self._try(np.concatenate([walked[0], model.A @ move, model.lean @ move]))
        return before - self.rise

    def _try(self, state: Array) -> None:
        params = state[: len(self.start)]
        if (rise := self._rise(state)) < self.rise and np.array_equal(self.penalty.clip(params), params):
            self.state[:], self.rise = state, rise

    def _rise(self, state: Array) -> float:
        """Of the model and the penalty since the start, with no subtraction of large numbers."""
        start, penalty = self.start, self.penalty
        params, moves = state[: len(start)], state[len(start) : -1]
        move = params - start
        straight = move * (self.slopes + penalty.l2 * (params + start) / 2) + penalty.l1 * (abs(params) - abs(start))
        return float(straight.sum() + (moves @ moves - (self.model.coupling @ move) * state[-1]) / 2)


def _extrapolated(trail: Array) -> Array:
    """Anderson's: the mean of the states, under the weights that make the same mean of their steps the shortest."""
    steps = np.diff(trail, axis=0)
    products = steps @ steps.T
    if not 0 < products.trace() < math.inf:
        return trail[-1]
    weights = np.linalg.solve(products / products.trace() + 1e-12 * np.eye(len(steps)), np.ones(len(steps)))
    return trail[-1] - np.cumsum(weights / weights.sum())[:-1] @ steps[1:]  # what never moved stays exactly as it is
