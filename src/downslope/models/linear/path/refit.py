"""Following a path with the ordinary solver, each fit from the one before. It is slower, and takes any problem."""

from collections.abc import Iterator, Sequence

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.data import Data
from downslope.models.linear.data.regularisation import unused
from downslope.models.linear.passes import reshifted
from downslope.models.linear.path.sums import Passes, Trial
from downslope.models.linear.path.task import PathTask, Stop, Strength, at_strength
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solve import solve
from downslope.rows import Rows


def refit(task: PathTask, strengths: Sequence[Strength], start: Array) -> Iterator[Stop]:
    rows = [task.folds.training(fold) for fold in range(len(task.folds))]
    fits, passes = [_tables(task, own, strengths, start) for own in (*rows, None)], Passes(task)
    for *tables, on_all_rows in zip(*fits, strict=True):
        outcomes = passes.outcomes([Trial(fold, table) for fold, table in enumerate(tables)])
        yield Stop(np.array([outcome.tested for outcome in outcomes]), on_all_rows)


def _tables(task: PathTask, rows: Rows | None, strengths: Sequence[Strength], start: Array) -> Iterator[Array]:
    """One fit's solutions. With no `rows`, it is the fit to all of them."""
    whole = task.data
    data = whole if rows is None else Data(rows, task.loss, whole.has_intercept, whole.names, whole.random_state, True)
    (baseline, own), held = task.baseline_of(data), unused(data, task.loss.outputs, task.unit)
    params = reshifted(start, whole.shift, data.shift).ravel()
    curvature = None
    for strength in strengths:
        penalty = at_strength(task.unit, strength) + held
        problem = LinearProblem(
            baseline, penalty, may_polish=False, warm=True, names_redundant=False, curvature=curvature
        )
        if own is not None and not baseline.convex:  # the valley that a strong penalty chose may not stay the lowest
            params = min(params, own, key=lambda params: problem.objective().at(params).cost)
        solution = solve(problem, params)
        params = solution.point.params
        if task.loss.quadratic and solution.curvature and solution.curvature.rows is data.all:
            curvature = solution.curvature
        yield reshifted(params.reshape(start.shape), data.shift, whole.shift)
