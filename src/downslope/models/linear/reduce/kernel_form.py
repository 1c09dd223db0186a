"""Under l2 the coefficients are a combination of the rows. With fewer rows than columns, solve for that combination.

Give each row an amount a. The coefficients are Zᵀ a / l2, and the predictions K a + b, with K = Z Zᵀ / l2. At the
minimum each amount is minus its row's weighted slope, and with an intercept they add up to 0. K is measured once, in
single precision if that will do. A pass then shows what its rounding has left, and the search goes on from there.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.costs import Penalty
from downslope.descent import Point
from downslope.models.linear import policy
from downslope.models.linear.hessian.factoring import Cholesky
from downslope.models.linear.hessian.passes import HessianWeights
from downslope.models.linear.hessian.syrk import row_products
from downslope.models.linear.objective import Measured, PenalisedObjective
from downslope.models.linear.passes import (
    Evaluated,
    LinearPredictor,
    combination_of_rows,
    predicted,
    weighted,
)
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.solvers.dual_points import expected_gap
from downslope.models.linear.solvers.newton import ProximalNewton
from downslope.models.linear.solvers.proposals import proved_by_gradient
from downslope.models.linear.solvers.second_order import first_damping, line_search
from downslope.models.linear.subproblem.model import LocalModel, NewtonStep
from downslope.models.linear.subproblem.quadratic_model import smooth_step
from downslope.rows import Block

METHOD = "Newton's method on a rows-by-rows matrix"
MOST_STEPS = 50  # of Newton's, between two passes


def has_few_rows(problem: LinearProblem) -> bool:
    """Whether one output has fewer dense rows in memory than columns, and all of those are under l2 alone."""
    data, loss, penalty = problem.data, problem.loss, problem.penalty
    few_rows = data.rows.n_rows < problem.factored_size and data.rows.n_rows <= policy.MOST_IN_MATRIX
    if not (problem.wide and few_rows and data.in_memory and data.rows.n_values >= policy.SWEPT_FROM):
        return False
    only_l2 = penalty.is_smooth and not problem.free[:-1].any() and not penalty.clip(0 * penalty.l2).any()
    return only_l2 and not data.rows.sparse and loss.outputs == 1


def suits_row_space(problem: LinearProblem) -> bool:
    return not problem.loss.kinked and problem.baseline.convex and has_few_rows(problem)


def inverse_l2(problem: LinearProblem) -> Array:
    """1 / l2 for each column that can move, and else 0."""
    return problem.movable[:-1] / np.where(problem.movable[:-1], problem.penalty.l2[:-1], 1.0)


def combined(problem: LinearProblem, amounts: Array, intercept: float, centre: Array) -> Array:
    """The parameters that these amounts of the centred rows make."""
    data = problem.data
    coefficients = inverse_l2(problem) * combination_of_rows(data.rows, centre, amounts, data.compiled)[:-1]
    return np.append(coefficients, intercept - coefficients @ (centre if data.shift is None else centre - data.shift))


def in_row_space(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """A start needn't be a combination of the rows. So unless it is the minimum already, begin at the constant."""
    return proved_by_gradient(problem, chain(_if_minimum(problem, params), _refined(problem)))


def _if_minimum(problem: LinearProblem, params: Array) -> Iterator[tuple[Measured, float, str]]:
    if problem.warm:
        point = problem.objective().at(params)
        height = problem.height(point)
        if (gap := expected_gap(problem, point, height)) <= problem.aim(height):
            yield point, gap, METHOD


def _refined(problem: LinearProblem) -> Iterator[tuple[Measured, float, str]]:
    """Iterative refinement, in each precision for as long as a round gains two digits."""
    data = problem.data
    objective = replace(problem.objective(), along=lambda line: partial(_predictions, line, data.compiled))
    centre = data.columns.mean * data.has_intercept
    point = objective.at(problem.penalty.clip(problem.baseline.constant))
    amounts, intercept = np.zeros(data.rows.n_rows), point.params[-1]
    yield point, math.inf, METHOD
    for dtype in (np.float32, np.float64):
        kernel, model, last_gap = _Kernel(problem, centre, dtype), None, math.inf
        while True:
            reduced = _KernelObjective(problem, amounts, np.concatenate(point.along[0]))
            change, model = _minimum(reduced, kernel, model)
            found = amounts + change[: len(amounts)], intercept + change[-1]
            following = objective.at(combined(problem, *found, centre))
            if not following.cost <= point.cost + problem.aim(problem.height(point)):
                break
            point, (amounts, intercept) = following, found
            gap = expected_gap(problem, point, problem.height(point))
            is_quick = gap < 0.01 * last_gap
            # Once rounds are slow there is nothing left to polish.
            yield point, gap if is_quick or gap > problem.aim(problem.height(point)) else 0.0, METHOD
            if not is_quick:
                break
            last_gap = gap


def _predictions(line: LinearPredictor, compiled: bool, block: Block, known: Evaluated | None) -> tuple[list[Array]]:
    return ([predicted(block, line, compiled) if known is None else known.p],)


class _Kernel:
    """K over its mean diagonal, `size`, which keeps it within single precision's range."""

    def __init__(self, problem: LinearProblem, centre: Array, dtype: type) -> None:
        data, weights = problem.data, inverse_l2(problem)
        self.size = float((data.columns.variance + (data.columns.mean - centre) ** 2) @ weights)
        self.matrix = row_products(data.all.block.X, centre, np.sqrt(weights / self.size), dtype, problem.n_threads)
        # Centring leaves one direction flat. Amounts that add up to 0 don't feel what stiffens it.
        self.matrix += data.has_intercept / len(self.matrix)

    def times(self, amounts: Array) -> Array:
        largest = abs(amounts).max() or 1.0
        return (self.matrix @ (amounts / largest).astype(self.matrix.dtype)).astype(float) * largest * self.size


@dataclass(eq=False)
class _KernelObjective(PenalisedObjective):
    """The cost about these amounts and their exact predictions `p`, less the penalty there.

    Its parameters are a change d of the amounts, then K d, then the intercept's change. Every step keeps K d true to
    d, so no point needs a product with K. The penalty a·K a / 2 changes by (a + d / 2)·K d.
    """

    problem: LinearProblem
    amounts: Array
    p: Array

    def __post_init__(self) -> None:
        self.penalty = Penalty.quadratic(np.zeros(2 * len(self.p) + 1))

    def predictions(self, params: Array) -> Array:
        return self.p + params[len(self.p) : -1] + params[-1]

    def at(self, params: Array) -> Measured:
        data, (change, moves) = self.problem.data, params[:-1].reshape(2, -1)
        block = data.all.block
        values, slopes = self.problem.loss.value_and_slope(block.y, self.predictions(params))
        slopes, halfway = weighted(block, slopes) / data.weight, self.amounts + change / 2
        cost = float(weighted(block, values).sum()) / data.weight + float(halfway @ moves)
        return Measured(params, cost, np.concatenate([moves / 2, slopes + halfway, [slopes.sum()]]))


@dataclass(eq=False)
class _KernelModel(LocalModel):
    """Solves (K + 1 / h) d + the intercept's change = -(a + slopes) / h, where h is each row's Hessian weight."""

    objective: _KernelObjective
    kernel: _Kernel
    ridge: Array  # 1 / h, in the kernel's units
    cholesky: Cholesky
    patience: float

    @cached_property
    def _of_ones(self) -> Array:
        return self.cholesky.solve(np.ones(len(self.ridge)))

    def step(self, point: Point) -> NewtonStep:
        count = len(self.ridge)
        so_far = point.params[:count]
        change, level = -self.cholesky.solve(self.ridge * (point.gradient[count:-1] + so_far / 2)), 0.0
        if self.objective.problem.data.has_intercept:
            level = (change + so_far + self.objective.amounts).sum() / self._of_ones.sum()
            change -= level * self._of_ones
        return smooth_step(point, np.concatenate([change, self.kernel.times(change), [level * self.kernel.size]]))


def _model(
    kernel: _Kernel, objective: _KernelObjective, point: Measured, radius: float, last: _KernelModel | None
) -> _KernelModel | None:
    """None where K's precision is too coarse to factor it."""
    problem, data = objective.problem, objective.problem.data
    weighting = HessianWeights(data.line(problem.baseline.constant), problem.loss, radius)
    h = weighting.curvatures(data.all.block, objective.predictions(point.params))[0][:, 0] * kernel.size / data.weight
    ridge = 1 / np.maximum(h, 1e-14 * min(h.mean() or 1.0, 1.0))
    try:
        cholesky = Cholesky(kernel.matrix, ridge)
    except np.linalg.LinAlgError:
        return None
    return _KernelModel(objective, kernel, ridge, cholesky, patience=math.inf if problem.loss.quadratic else 1)


def _minimum(
    objective: _KernelObjective, kernel: _Kernel, model: _KernelModel | None
) -> tuple[Array, _KernelModel | None]:
    """As far as K's precision can tell, with the last model."""
    problem, precision = objective.problem, float(np.finfo(kernel.matrix.dtype).eps)
    method = ProximalNewton(
        objective, partial(_model, kernel), first_damping(problem, heavy=True), line_search(problem)
    )
    change, first = np.zeros(len(objective.penalty.l2)), None
    for iterate in islice(method.iterates(change, model and replace(model, objective=objective)), MOST_STEPS):
        change, model, first = iterate.point.params, iterate.model, first or iterate.step.decrement
        if problem.loss.quadratic or iterate.step.decrement <= precision * first:
            return iterate.step.target, model
    return change, model
