"""A loss with corners on many columns. The interior point method runs on a few columns in place of all.

Under l1 they are a working set, which grows until the rows' slopes leave no other column wanting to enter. Under l2,
with few rows, they are the rows' principal components.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.costs import Penalty
from downslope.descent import conjugate_gradients
from downslope.jit.compiled import can_compile
from downslope.models.columns import describe_block
from downslope.models.footprint import Footprint
from downslope.models.linear import policy
from downslope.models.linear.certificate import GivenSlopes
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.factoring import Cholesky
from downslope.models.linear.hessian.matrix import Solve, embedded
from downslope.models.linear.hessian.passes import weighted_gram
from downslope.models.linear.hessian.products import CentredDiagonal
from downslope.models.linear.hessian.syrk import principal_components, row_products
from downslope.models.linear.objective import Measured
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.reduce.kernel_form import combined, inverse_l2
from downslope.models.linear.reduce.row_band import POLISHED
from downslope.models.linear.solvers.interior_point import Inside, RowMap, interior_point, weighted_corners
from downslope.models.linear.subproblem.columns import copied_columns
from downslope.models.linear.subproblem.selection import priorities, working_set
from downslope.rows import Block

TELLING = 0.3  # of the height: the gap below which the slopes say which columns want to enter
MOST_SETS = 60


def suits_growing_sets(problem: LinearProblem) -> bool:
    return problem.wide and problem.is_under_l1


def on_growing_sets(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """One output after another. Each goes on a little past what a proof needs, to tell which coefficients rest at 0."""
    data, outputs, method = problem.data, problem.loss.outputs, "an interior point method on working sets of columns"
    X = data.all.block.X.tocsc() if data.rows.sparse else data.all.block.X
    gradient = problem.objective(width=problem.baseline.scale).at(params).gradient
    lowest, finished = problem.objective().at(params), list[Array]()
    yield Proposal(lowest, method)
    for output in range(outputs):
        line, slopes = problem.line_of(output), None
        for inside, complete in _grown(problem, X, output, params[line], gradient[line], problem.height(lowest)):
            found = lowest.params.copy()
            found[line] = inside.params
            lowest = _lower(problem, lowest, found, inside.gap)
            aim = problem.aim(problem.height(lowest)) / outputs
            slopes = inside.slopes() if (near := complete and inside.gap <= aim / 2) else slopes
            dual_point = _dual_point(problem, [*finished, slopes]) if near and output == outputs - 1 else None
            polishing = not near or inside.gap > 1e-3 * aim or not np.array_equal(lowest.params, found)
            yield Proposal(lowest, method, dual_point, polishing)
            if (not polishing and dual_point is None) or (near and inside.gap <= 0.01 * POLISHED * aim):
                break
        if slopes is None:
            return
        finished.append(slopes)


def _grown(
    problem: LinearProblem, X: Matrix, output: int, params: Array, gradient: Array, height: float
) -> Iterator[tuple[Inside, bool]]:
    """One output's steps among all of its parameters, and whether no column outside the set wants to enter.

    A new set starts the method afresh. That costs little, since its first steps need no matrix.
    """
    data, penalty = problem.data, problem.penalty[problem.line_of(output)]
    rows, stalls, most_used = _counted(problem, data.all, data.shift), 0, 0
    places = _likely_places(problem, penalty, params, gradient)
    for _ in range(MOST_SETS):
        if not data.rows.sparse and len(places) * data.rows.n_rows > policy.MOST_IN_CORNERED_SET:
            return
        Z, entering = copied_columns(X, data.shift, places[:-1], problem.n_threads), 0
        for inside in _on_columns(problem, Z, output, penalty[places], params[places], data.sizes[places]):
            if inside.gap > TELLING * height / problem.loss.outputs:
                continue
            params, gradient = np.zeros(len(params)), rows.backward(inside.unbalanced)
            params[places] = inside.params
            violations = np.delete(penalty.least_subgradient(params, gradient), places)
            before, entering, used = entering, int(np.count_nonzero(violations)), int(np.count_nonzero(params))
            yield inside._replace(params=params), not entering
            if entering > used / 20 or (entering and before):  # a few may yet draw back
                break
        if not entering:
            return
        gradient[places] = np.clip(gradient, -penalty.l1, penalty.l1)[places]  # as they will be, once balanced
        likely = _likely_places(problem, penalty, params, gradient)
        stalls, most_used = stalls + (used < 1.1 * most_used), max(used, most_used)
        places = likely if stalls < 3 else np.union1d(likely, places)  # so that none can go and come for ever


def _likely_places(problem: LinearProblem, penalty: Penalty, params: Array, gradient: Array) -> Array:
    """One output's working set, with whatever rests at a bound other than 0, and the intercept."""
    chosen = working_set(priorities(penalty, problem.data.sizes, params, gradient)[0]) | (params != 0)
    chosen[-1] = True
    return np.flatnonzero(chosen)


def on_components(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    data = problem.data
    method = "an interior point method on the rows' components"
    centre, lowest = data.columns.mean * data.has_intercept, problem.objective().at(params)
    yield Proposal(lowest, method)
    kernel = row_products(data.all.block.X, centre, np.sqrt(inverse_l2(problem)), float, problem.n_threads)
    vectors, lengths = principal_components(kernel, data.all.block.row_weights() > 0)
    reach = np.append(np.full(len(lengths), np.inf), np.inf if data.has_intercept else 0.0)
    penalty = Penalty.quadratic(np.append(np.ones(len(lengths)), 0.0)) + Penalty.box(-reach, reach)
    start = penalty.clip(np.append(0 * lengths, problem.baseline.constant[-1]))
    for inside in _on_columns(problem, vectors * lengths, 0, penalty, start, np.ones(len(start))):
        if inside.gap <= TELLING * problem.height(lowest):
            params = combined(problem, vectors @ (inside.params[:-1] / lengths), inside.params[-1], centre)
            lowest, aim = _lower(problem, lowest, params, inside.gap), problem.aim(problem.height(lowest))
            dual_point = _dual_point(problem, [inside.slopes()]) if inside.gap <= aim / 2 else None
            yield Proposal(lowest, method, dual_point, problem.polishes(0.5) and inside.gap > POLISHED * aim)


def _lower(problem: LinearProblem, lowest: Measured, params: Array, gap: float) -> Measured:
    """At much the same cost the later point wins, since it knows better which coefficients are 0."""
    point = problem.objective().at(params)
    return point if point.cost <= lowest.cost + min(gap, POLISHED * problem.aim(problem.height(point))) else lowest


def _counted(problem: LinearProblem, rows: Subset, shift: Array | None) -> RowMap:
    return RowMap(rows, shift, problem.data.all.block.row_weights() > 0)


def _dual_point(problem: LinearProblem, slopes: list[Any]) -> GivenSlopes:
    """From each output's slopes, which include their rows' shares of the weight."""
    data, weights = problem.data, problem.data.all.block.row_weights()
    table = np.full((len(weights), len(slopes)), np.nan)
    table[weights > 0] = np.transpose(slopes) * data.weight / weights[weights > 0, None]
    return GivenSlopes.of_all(data.rows, table)


def _on_columns(
    problem: LinearProblem, Z: Matrix, output: int, penalty: Penalty, params: Array, sizes: Array
) -> Iterator[Inside]:
    data = problem.data
    targets = data.all.block._replace(X=None, weights=data.all.block.row_weights())
    corners = weighted_corners(problem.loss, targets.take(targets.weights > 0), data.weight)[output]
    rows = _counted(problem, Subset.of(Block(Z.tocsr() if is_sparse(Z) else Z), problem.n_threads), None)
    solver = _Solver(rows, penalty.movable)
    return interior_point(rows, corners, 0 * params, penalty, params, problem.baseline.scale, sizes, solver)


class _Solver:
    """Conjugate gradients need more steps as the gap closes. Once they cost more than a matrix, it takes over."""

    def __init__(self, rows: RowMap, movable: Array) -> None:
        self.rows, self.Z, self.movable = rows, rows.rows.block.X, movable
        self.most_steps = policy.products_per_factoring(rows.rows.rows) // 2  # two solves share a factoring
        self.by_products = self.most_steps >= policy.FEWEST_CONJUGATE_STEPS

    def __call__(self, curvatures: Array, ridge: Array) -> Solve:
        h = self.rows.spread(curvatures)
        factored = cache(partial(self._factored, h, ridge))
        if not self.by_products:
            return factored()
        guide = CentredDiagonal(describe_block(Block(self.Z, weights=h), compiled=can_compile()), True, None)
        precondition, transposed = guide.solver(ridge, self.movable, 0.0), self.Z.T

        def multiply(vector: Array) -> Array:
            forces = h * (self.Z @ vector[:-1] + vector[-1])
            return self.movable * (np.append(transposed @ forces, forces.sum()) + ridge * vector)

        def solve(vector: Array) -> Array:
            if self.by_products:
                found, done = conjugate_gradients(multiply, self.movable * vector, precondition, 1e-4, self.most_steps)
                size = len(ridge)
                if done or size > policy.MOST_IN_CORNERED_MATRIX or not Footprint(matrix_values=size**2).fits:
                    return found
                self.by_products = False
            return factored()(vector)

        return solve

    def _factored(self, h: Array, ridge: Array) -> Solve:
        """Near the end, columns that repeat each other have no ridge left to tell them apart."""
        gram, movable = weighted_gram(self.Z, h, compiled=can_compile()), self.movable
        gram, ridge = gram if movable.all() else gram[np.ix_(movable, movable)], ridge[movable]
        for stiffening in (1e-14, 1e-11, 1e-8):
            with suppress(np.linalg.LinAlgError):
                return embedded(Cholesky(gram, ridge + stiffening * gram.diagonal()).solve, movable)
        return partial(np.full_like, fill_value=math.nan)
