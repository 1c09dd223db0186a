"""Under l2 the coefficients are a combination of the rows. With fewer rows than columns, solve for that combination.

Give each row an amount a. The coefficients are Zᵀ a / l2, and the predictions K a + b, with K = Z Zᵀ / l2. At the
minimum each amount is minus its row's weighted slope, and with an intercept they add up to 0. K is measured once, in
single precision if that will do, and a pass then shows what its rounding has left.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.models.linear import policy
from downslope.models.linear.hessian.factoring import Cholesky
from downslope.models.linear.hessian.passes import Bending
from downslope.models.linear.hessian.syrk import row_products
from downslope.models.linear.measuring import by_intercepts
from downslope.models.linear.objective import Measured
from downslope.models.linear.passes import Line, predicted, summed_rows, weighted
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.rows import Block, add_up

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


def gives(problem: LinearProblem) -> Array:
    """1 / l2 for each column that can move, and else 0."""
    return problem.movable[:-1] / np.where(problem.movable[:-1], problem.penalty.l2[:-1], 1.0)


def combined(problem: LinearProblem, amounts: Array, intercept: float, centre: Array) -> Array:
    """The parameters that these amounts of the centred rows make."""
    data = problem.data
    works = [partial(_summed, centre, data.compiled, part) for part in data.rows.per_block(amounts)]
    coefficients = gives(problem) * add_up(data.rows.map_each(works))[0][:-1]
    return np.append(coefficients, intercept - coefficients @ (centre if data.shift is None else centre - data.shift))


class Combination(NamedTuple):
    amounts: Array
    intercept: float  # for the centred columns
    p: Array


def in_row_space(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """It starts from the constant, since other parameters needn't be a combination of the rows."""
    data, give = problem.data, gives(problem)
    objective = replace(problem.objective(), along=lambda line: partial(_predictions, line, data.compiled))
    centre = data.columns.mean * data.has_intercept
    point = objective.at(problem.penalty.clip(problem.baseline.constant))
    now = Combination(np.zeros(data.rows.n_rows), point.params[-1], np.concatenate(point.along[0]))
    yield Proposal(point, METHOD)
    for dtype in (np.float32, np.float64):
        kernel, previous = _Kernel(problem, centre, give, dtype), math.inf
        while (found := kernel.minimum(now)) is not None:
            following = objective.at(combined(problem, found.amounts, found.intercept, centre))
            if not following.cost <= point.cost + problem.aim(problem.height(point)):
                break
            point, now = following, found._replace(p=np.concatenate(following.along[0]))
            gap, height = _gap(problem, point, give), problem.height(point)
            near, quick = gap <= problem.aim(height) / 2, gap < 0.01 * previous
            polishing = quick and problem.polishes() and gap > 1e-22 * height
            yield Proposal(point, METHOD, by_intercepts(problem, point) if near else None, polishing)
            if not quick:
                break
            previous = gap


def _predictions(line: Line, compiled: bool, block: Block) -> tuple[list[Array]]:
    return ([predicted(block, line, compiled)],)


def _summed(centre: Array, compiled: bool, amounts: Array, block: Block) -> tuple[Array]:
    return (summed_rows(block, centre, amounts, compiled)[0],)


def _gap(problem: LinearProblem, point: Measured, give: Array) -> float:
    """About what the certificate will find."""
    return float((abs(point.gradient[:-1]) + abs(point.gradient[-1]) * problem.data.sizes[:-1]) ** 2 @ give / 2)


class _Kernel:
    """K over its mean diagonal, `size`, which keeps it within single precision's range."""

    def __init__(self, problem: LinearProblem, centre: Array, give: Array, dtype: Any) -> None:
        data, self.problem, self.block = problem.data, problem, problem.data.all.block
        self.size = float((data.columns.variance + (data.columns.mean - centre) ** 2) @ give)
        self.matrix = row_products(self.block.X, centre, np.sqrt(give / self.size), dtype, problem.n_threads)
        # Centring leaves one direction flat. Amounts that add up to 0 don't feel what stiffens it.
        self.matrix += data.has_intercept / len(self.matrix)
        self.factored: tuple[Cholesky, Array, Array] | None = None
        self.radius = math.inf if problem.loss.quadratic else 10 * problem.baseline.scale
        self.precision = float(np.finfo(dtype).eps)

    def minimum(self, start: Combination) -> Combination | None:
        """By Newton's method, as far as K's precision can tell. None if no step helps."""
        now, first, previous = start, 0.0, math.inf
        for _ in range(MOST_STEPS):
            misfit = now.amounts + self._shared(self.problem.loss.slope(self.block.y, now.p))
            try:
                step = self._step(now, misfit)
            except np.linalg.LinAlgError:
                break
            decrement = -float(misfit @ step.p) / 2
            if (following := self._search(now, step, decrement)) is None:
                break
            now, first = following, first or decrement
            if self.problem.loss.quadratic or decrement <= self.precision * min(first, 1e3 * previous) * 1e-3:
                break
            self.factored, previous = self.factored if decrement < 1e-3 * min(previous, first) else None, decrement
        return None if now is start else now

    def _step(self, now: Combination, misfit: Array) -> Combination:
        """Solves (K + 1 / h) change + the intercept's change = -misfit / h, where h is each row's curvature."""
        if self.factored is None:
            bending = Bending(self.problem.data.line(self.problem.baseline.constant), self.problem.loss, self.radius)
            h = bending.curvatures(self.block, now.p)[0][:, 0] / self.problem.data.weight
            ridge = 1 / np.maximum(h * self.size, 1e-14 * min(h.mean() * self.size or 1.0, 1.0))
            cholesky = Cholesky(self.matrix, ridge, self.problem.n_threads)
            self.factored = cholesky, ridge, cholesky.solve(np.ones(len(h)))
        (cholesky, ridge, of_ones), level = self.factored, 0.0
        change = -cholesky.solve(ridge * misfit)
        if self.problem.data.has_intercept:
            level = (change.sum() + now.amounts.sum()) / of_ones.sum()
            change -= level * of_ones
        largest = abs(change).max() or 1.0
        moves = (self.matrix @ (change / largest).astype(self.matrix.dtype)).astype(float) * largest
        return Combination(change, level * self.size, (moves + level) * self.size)

    def _search(self, now: Combination, step: Combination, decrement: float) -> Combination | None:
        """The penalty is a K a / 2."""
        loss, y, moves = self.problem.loss, self.block.y, step.p - step.intercept
        before = float(self._shared(loss.value(y, now.p)).sum())
        noise = 64 * EPSILON * (abs(before) + self.problem.baseline.constant_height)
        for length in 0.5 ** np.arange(30) if decrement > -noise else ():
            rise = self._shared(loss.value(y, now.p + length * step.p)).sum() - before
            if rise + length * (now.amounts + length / 2 * step.amounts) @ moves <= noise - 0.01 * length * decrement:
                self.radius *= 10 if length == 1 else length
                return Combination(*(part + length * change for part, change in zip(now, step, strict=True)))
        return None

    def _shared(self, values: Array) -> Array:
        return weighted(self.block, values) / self.problem.data.weight
