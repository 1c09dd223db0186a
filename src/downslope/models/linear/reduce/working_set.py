"""Under l1 most of many coefficients stay at 0. So Newton's model needs only a copy of the likely columns.

Coordinate descent minimises it, for any number of outputs. The gradient still comes from all columns, so each pass
checks the KKT conditions of the others.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import EPSILON, Array, Matrix
from downslope.descent import Point
from downslope.jit.compiled import can_compile
from downslope.models.linear import policy
from downslope.models.linear.hessian.passes import HessianWeights
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.passes import predictions
from downslope.models.linear.problem import LinearProblem, Proposal, Route
from downslope.models.linear.solvers.newton import ProximalNewton
from downslope.models.linear.solvers.proposals import proved_by_gradient
from downslope.models.linear.solvers.schedules import SLOW_PACE
from downslope.models.linear.solvers.second_order import first_damping, line_search
from downslope.models.linear.subproblem.columns import ColumnHessian, by_columns, copied_columns
from downslope.models.linear.subproblem.coordinate_descent import CoordinateDescent
from downslope.models.linear.subproblem.model import LocalModel, NewtonStep
from downslope.models.linear.subproblem.selection import priorities, satisfies_kkt, working_set

METHOD = "coordinate descent on working sets of columns"
ROUGH, FINE = 1e-2, 1e-4  # the share of its gain that a step may leave: while many coefficients enter, and after


def suits_working_sets(problem: LinearProblem) -> bool:
    data, loss = problem.data, problem.loss
    if problem.penalty.is_smooth or loss.kinked or not problem.baseline.convex:
        return False
    if not data.in_memory or data.rows.n_rows * data.rows.n_columns * loss.outputs < policy.SWEPT_FROM:
        return False
    if not loss.coupled:
        return problem.wide and problem.is_under_l1 and can_compile()
    size = problem.movable.sum() * loss.outputs
    many = size > policy.MOST_SPARSE_COLUMNS and (size > policy.MOST_COUPLED_IN_MATRIX or not problem.samples)
    return many and can_compile()


def on_working_sets(instead: Route, problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """Sweeps crawl where columns are much alike. Then `instead` starts afresh from the constant."""
    source = by_columns(problem.data.all.block.X, problem.data.shift)
    approximate = partial(_model, problem, *source)
    method = ProximalNewton(problem.objective(), approximate, first_damping(problem, heavy=True), line_search(problem))
    crawled = False

    def steps() -> Iterator[tuple[Measured, float, str]]:
        nonlocal crawled
        last_decrement = math.inf
        for _, point, model, step, _ in method.iterates(params):
            is_slow = model.is_unfinished and step.decrement > SLOW_PACE * last_decrement
            if crawled := is_slow and _fits_matrix(problem, step.target):
                return
            last_decrement = step.decrement
            yield point, step.decrement, METHOD

    yield from proved_by_gradient(problem, steps())
    if crawled:
        yield from instead(replace(problem, warm=False), problem.penalty.clip(problem.baseline.constant))


def _fits_matrix(problem: LinearProblem, params: Array) -> bool:
    """Whether the columns in use do. Under l1 alone they will end no more than the rows."""
    loss = problem.loss
    count = int(np.count_nonzero(params.reshape(loss.outputs, -1).any(axis=0)))
    if not problem.penalty.l2.any():
        count = min(count, problem.data.counted_rows)
    return count * (loss.outputs if loss.coupled else 1) <= policy.MOST_IN_MATRIX


@dataclass(eq=False)
class WorkingSetModel(LocalModel):
    problem: LinearProblem
    chosen: Array  # marks coefficients, in a table
    hessian: ColumnHessian
    patience: float
    is_unfinished: bool = False  # whether the last step's sweeps were cut short

    def step(self, point: Point) -> NewtonStep:
        penalty, size = self.problem.penalty, self.chosen.shape[1]
        coefficients = np.flatnonzero(self.chosen)
        places = np.append(coefficients, np.arange(size - 1, self.chosen.size, size))
        own, params = penalty[coefficients], point.params[coefficients]

        entering = (own.least_subgradient(params, point.gradient[coefficients]) != 0) & ~own.differentiable(params)
        if np.count_nonzero(entering) > np.count_nonzero(params) / 4:
            share = ROUGH
        else:
            share = 0.0 if self.problem.loss.quadratic else FINE
        subsolver = CoordinateDescent(self._forgiven(point)[coefficients], share)
        of_loss = (point.gradient - penalty.l2 * point.params)[places]
        target = point.params.copy()
        target[places], decrement = self.hessian.minimum(point.params[places], of_loss, own, subsolver)

        self.is_unfinished = subsolver.was_cut_short
        return NewtonStep(target - point.params, target, decrement)

    def covers(self, point: Point) -> bool:
        left_out = ~self.chosen
        left_out[:, -1] = False
        return satisfies_kkt(self.problem.penalty, point, left_out.ravel())

    def rounding(self, params: Array) -> float:
        return 16 * EPSILON**2 * float(self.hessian.diagonal @ params[self.chosen.ravel()] ** 2)

    def _forgiven(self, point: Point) -> Array:
        """KKT violations that a proof can bear: under l1 a share of the penalty's own slope, and under l2 far more."""
        problem, penalty = self.problem, self.problem.penalty
        by_l1 = 0.3 * problem.baseline.tolerance * penalty.l1
        if problem.polishes():
            return by_l1
        aim = problem.aim(abs(point.cost - problem.baseline.perfect)) / (1 + np.count_nonzero(point.params))
        return np.maximum(by_l1, np.sqrt(aim * penalty.l2))


def _model(
    problem: LinearProblem,
    X: Matrix,
    shift: Array | None,
    objective: LinearObjective,
    point: Measured,
    radius: float,
    last: WorkingSetModel | None,
) -> WorkingSetModel | None:
    """On the last working set while it will do, and else on a new one. None if that would take too much memory."""
    data, loss, line = problem.data, problem.loss, problem.data.line(point.params)
    is_kept = last is not None and last.covers(point)
    if last is not None and is_kept:
        chosen = last.chosen
    else:
        chosen = working_set(priorities(problem.penalty, data.sizes, point.params, point.gradient))
        chosen |= line.table != 0  # those at a bound are part of the predictions
        chosen[:, -1] = False
    columns = np.flatnonzero(chosen.any(axis=0))
    if not data.rows.sparse and len(columns) * data.rows.n_rows > policy.MOST_IN_WORKING_SET:
        return None
    Z = last.hessian.Z if last is not None and is_kept else copied_columns(X, shift, columns, problem.n_threads)

    block, weighting = data.all.block, HessianWeights(line, loss, radius, coupled=loss.coupled)
    p = predictions(block, Z, line.table[:, np.append(columns, -1)])
    h, coupling = weighting.curvatures(block, p)[0] / data.weight, weighting.coupling(block, p)
    if coupling is not None:
        coupling = coupling / math.sqrt(data.weight)
    hessian = ColumnHessian(Z, chosen[:, columns], h, coupling, data.has_intercept)
    return WorkingSetModel(problem, chosen, hessian, patience=math.inf if loss.quadratic else 0)
