"""A loss with corners on many columns. The interior point method runs on a few columns that stand in for all.

Under l1 they are a working set, which grows until the rows' slopes leave no other column wanting to enter. Under l2,
with few rows, they are the rows' principal components.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.costs import Penalty
from downslope.descent import Point, conjugate_gradients
from downslope.models.columns import describe_block
from downslope.models.linear import policy
from downslope.models.linear.certificate import Slopes
from downslope.models.linear.column_model import copied_columns
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.factoring import Cholesky
from downslope.models.linear.hessian.matrix import Solve, embedded
from downslope.models.linear.hessian.passes import weighted_gram
from downslope.models.linear.hessian.products import CentredDiagonal
from downslope.models.linear.hessian.syrk import principal_components, row_products
from downslope.models.linear.interior_point import Inside, RowMap, interior_point
from downslope.models.linear.objective import Measured
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.reductions.cornered import POLISHED, weighted_corners
from downslope.models.linear.reductions.row_space import combined, gives
from downslope.models.linear.reductions.working_sets import MOST_SETS, likely_places
from downslope.rows import Block

TELLING = 0.3  # of the height: the gap below which the slopes say which columns want to enter


def on_growing_sets(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """A new set starts the method afresh. That costs little, since its first steps need no matrix."""
    data, objective, penalty = problem.data, problem.objective(), problem.penalty
    method, rows = "an interior point method on working sets of columns", _counted(problem, data.all, data.shift)
    X = data.all.block.X.tocsc() if data.rows.sparse else data.all.block.X
    priced: Point = problem.objective(width=problem.baseline.scale).at(params)
    lowest, places = objective.at(params), likely_places(problem, priced, policy.FEWEST_ENTERING)
    near_misses = 0
    for _ in range(MOST_SETS):
        yield Proposal(lowest, method)
        if not data.rows.sparse and len(places) * data.rows.n_rows > policy.MOST_IN_WORKING_SET:
            return
        Z, entering = copied_columns(X, data.shift, places[:-1], problem.n_threads), 0
        for inside in _on_columns(problem, Z, penalty[places], priced.params[places], data.sizes[places]):
            if inside.gap > TELLING * problem.height(lowest):
                continue
            params = np.zeros(len(params))
            params[places] = inside.params
            lowest, aim = _lower(problem, lowest, params, inside.gap), problem.aim(problem.height(lowest))
            priced = Point(params, math.nan, rows.backward(inside.unbalanced))
            urges = np.delete(penalty.least_subgradient(params, priced.gradient), places)
            before, entering, used = entering, int(np.count_nonzero(urges)), int(np.count_nonzero(params))
            if entering > used / 20 or (entering and (before or inside.gap <= aim)):  # a few may yet draw back
                break
            if inside.gap <= aim / 2:  # it goes on a little, to tell which rest at 0
                yield Proposal(lowest, method, _evidence(problem, rows, inside), polishing=inside.gap > 1e-3 * aim)
        else:
            return
        likely = likely_places(problem, priced, max(policy.FEWEST_ENTERING, min(3 * used, 2 * entering + used // 4)))
        near_misses += entering <= used / 20
        places = likely if near_misses < 3 else np.union1d(likely, places)  # so that none can go and come for ever


def on_components(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    data, give = problem.data, gives(problem)
    method, rows = "an interior point method on the rows' components", _counted(problem, data.all, data.shift)
    centre, lowest = data.columns.mean * data.has_intercept, problem.objective().at(params)
    yield Proposal(lowest, method)
    kernel = row_products(data.all.block.X, centre, np.sqrt(give), float, problem.n_threads)
    vectors, lengths = principal_components(kernel, data.all.block.row_weights() > 0)
    reach = np.append(np.full(len(lengths), np.inf), np.inf if data.has_intercept else 0.0)
    penalty = Penalty.quadratic(np.append(np.ones(len(lengths)), 0.0)) + Penalty.box(-reach, reach)
    start = penalty.clip(np.append(0 * lengths, problem.baseline.constant[-1]))
    for inside in _on_columns(problem, vectors * lengths, penalty, start, np.ones(len(start))):
        if inside.gap <= TELLING * problem.height(lowest):
            params = combined(problem, vectors @ (inside.params[:-1] / lengths), inside.params[-1], centre)
            lowest, aim = _lower(problem, lowest, params, inside.gap), problem.aim(problem.height(lowest))
            evidence = _evidence(problem, rows, inside) if inside.gap <= aim / 2 else None
            yield Proposal(lowest, method, evidence, problem.polishes(0.5) and inside.gap > POLISHED * aim)


def _lower(problem: LinearProblem, lowest: Measured, params: Array, gap: float) -> Measured:
    """At much the same cost the later point wins, since it knows better which coefficients are 0."""
    point = problem.objective().at(params)
    return point if point.cost <= lowest.cost + min(gap, POLISHED * problem.aim(problem.height(point))) else lowest


def _counted(problem: LinearProblem, rows: Subset, shift: Array | None) -> RowMap:
    return RowMap(rows, shift, problem.data.all.block.row_weights() > 0)


def _evidence(problem: LinearProblem, rows: RowMap, inside: Inside) -> Slopes:
    data = problem.data
    parts = data.rows.per_block(rows.spread(inside.slopes()) * data.weight / data.all.block.row_weights())
    return Slopes([(np.ones(len(part), bool), part) for part in parts])


def _on_columns(problem: LinearProblem, Z: Matrix, penalty: Penalty, params: Array, sizes: Array) -> Iterator[Inside]:
    data = problem.data
    targets = data.all.block._replace(X=None, weights=data.all.block.row_weights())
    corners = weighted_corners(problem.loss, targets.take(targets.weights > 0), data.weight)[0]
    rows = _counted(problem, Subset.of(Block(Z.tocsr() if is_sparse(Z) else Z), problem.n_threads), None)
    solver = _Solver(rows, penalty.movable, problem.n_threads)
    return interior_point(rows, corners, 0 * params, penalty, params, problem.baseline.scale, sizes, solver)


class _Solver:
    """Conjugate gradients need more steps as the gap closes. Once they cost more than a matrix, it takes over."""

    def __init__(self, rows: RowMap, movable: Array, n_threads: int) -> None:
        self.rows, self.Z, self.movable, self.n_threads = rows, rows.rows.block.X, movable, n_threads
        self.most_steps = policy.products_per_factoring(rows.rows.rows) // 2  # two solves share a factoring
        self.by_products = self.most_steps >= policy.FEWEST_CONJUGATE_STEPS

    def __call__(self, curvatures: Array, ridge: Array) -> Solve:
        h = self.rows.spread(curvatures)
        factored = cache(partial(self._factored, h, ridge))
        if not self.by_products:
            return factored()
        guide = CentredDiagonal(describe_block(Block(self.Z, weights=h), compiled=True), True, None)
        precondition, transposed = guide.solver(ridge, self.movable, 0.0), self.Z.T

        def multiply(vector: Array) -> Array:
            forces = h * (self.Z @ vector[:-1] + vector[-1])
            return self.movable * (np.append(transposed @ forces, forces.sum()) + ridge * vector)

        def solve(vector: Array) -> Array:
            if self.by_products:
                found, done = conjugate_gradients(multiply, self.movable * vector, precondition, 1e-4, self.most_steps)
                if done or len(ridge) > policy.MOST_IN_CORNERED_MATRIX:
                    return found
                self.by_products = False
            return factored()(vector)

        return solve

    def _factored(self, h: Array, ridge: Array) -> Solve:
        """Near the end, columns that repeat each other have no ridge left to tell them apart."""
        gram, movable = weighted_gram(self.Z, h, compiled=True), self.movable
        gram, ridge = gram if movable.all() else gram[np.ix_(movable, movable)], ridge[movable]
        for stiffening in (1e-14, 1e-11, 1e-8):
            with suppress(np.linalg.LinAlgError):
                return embedded(Cholesky(gram, ridge + stiffening * gram.diagonal(), self.n_threads).solve, movable)
        return partial(np.full_like, fill_value=math.nan)
