"""Fitting a linear model, from rows and settings to a model and its verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import Huber, KinkedLoss, Loss, Softmax
from downslope.costs.user_losses import UserLoss
from downslope.descent import Assessment, Ending, RuleRun, Run, conclude, given_start, make_rng, make_rule
from downslope.models.columns import column_name
from downslope.models.linear.auto import Solver
from downslope.models.linear.empty_columns import columns_in_use, narrowed, widened
from downslope.models.linear.model import LinearFit, LinearModel
from downslope.models.linear.named_rules import Target, curvature_range, rule_coordinates, run_named_rule, stable_rate
from downslope.models.linear.objective import Penalty, zero_sum
from downslope.models.linear.penalties import Penalties
from downslope.models.linear.problem import Problem
from downslope.models.linear.rough_fits import MedianFit, user_loss_solver
from downslope.models.linear.search import Solution
from downslope.models.linear.shape import FullShape
from downslope.models.linear.wording import column_notes, parameter_names, why_unbounded
from downslope.rows import MemoryRows, Rows, single_threaded_blas
from downslope.settings import Settings

FINISHED_UNSEEN_UP_TO = 200_000  # values; a run that is cut short is then measured against the true minimum


def fit_linear(
    rows: Rows,
    loss: Loss,
    settings: Settings,
    names: Sequence[str] | None = None,
    categorical: Array | None = None,
    classes: Any = None,
) -> LinearFit:
    """`categorical` marks a table's category columns, which are never standardised. `classes` are the labels."""
    make_rule(settings.optimizer)  # refuses an unknown one before any work is done
    with single_threaded_blas(), np.errstate(all="ignore"):
        used = columns_in_use(rows, settings)
        if used is None:
            return _fit(Problem(rows, loss, settings, names), loss, categorical, classes)
        names = [column_name(names, column) for column in np.flatnonzero(used).tolist()]
        problem = Problem(narrowed(rows, used), loss, settings, names)
        return widened(_fit(problem, loss, None if categorical is None else categorical[used], classes), used)


def _fit(problem: Problem, loss: Loss, categorical: Array | None, classes: Any) -> LinearFit:
    make_solver: Callable[..., Solver] = partial(user_loss_solver if isinstance(loss, UserLoss) else Solver, problem)
    notes = []
    if isinstance(loss, Huber):
        median_fit = MedianFit(problem)
        make_solver = median_fit.solver
        if loss.delta is None:
            loss = Huber(delta=median_fit.delta)
            notes.append(f"Huber's delta is {loss.delta:g}, from a robust scale of the residuals.")
    penalties, start = Penalties(problem, loss, categorical), _given_start(problem, loss)
    solver, solution = _find_minimum(partial(make_solver, loss), penalties, start)
    penalty, redundant = solver.objective.penalty, solution.search.newton.shape.redundant
    notes += column_notes(penalties, loss, redundant)

    outcome: Run | RuleRun = solution.run
    if problem.settings.automatic:
        found, method = _assess(solver, solution, penalties), solver.describe(solution.search)
    else:
        outcome, found = run_named_rule(solver, solution, rule_coordinates(problem, penalties.scale), start)
        method = "on standardised columns" if penalties.standardize else "on the columns as they are"

    sizes = np.tile(problem.columns.root_mean_square, loss.outputs)
    found.names = parameter_names(problem, loss.outputs, classes)
    found.importance = np.append(sizes, np.ones(loss.outputs * problem.has_intercept))
    found.local, found.unbounded = not solver.yardstick.convex, why_unbounded(penalties, loss, solution.search.runaway)
    if found.unbounded:
        found.gap = found.best = None
    descent = conclude(outcome, found, problem.rows.passes - problem.passes_before, method)
    descent = replace(descent, explanation=" ".join([descent.explanation, *notes]))
    model = LinearModel.from_params(descent.params, problem.rows.n_columns, loss)
    return LinearFit(
        model, descent, problem.has_intercept, penalty, problem.constant, redundant, penalties.separating, notes
    )


def _given_start(problem: Problem, loss: Loss) -> Array | None:
    """In the data's units."""
    settings, n_columns = problem.settings, problem.rows.n_columns
    size = loss.outputs * (n_columns + problem.has_intercept)
    params = given_start(settings.start, size, make_rng(settings.random_state))
    if params is None or not isinstance(loss, Softmax) or settings.l1:
        return params
    return zero_sum(params, loss, np.ones(n_columns, bool))


def _find_minimum(
    make_solver: Callable[[Penalty], Solver], penalties: Penalties, start: Array | None
) -> tuple[Solver, Solution]:
    """Solve with `auto`. Where that finds columns along which the cost falls for ever, penalise them and repeat."""
    problem, settings = penalties.problem, penalties.settings
    for attempt in range(6):
        solver = make_solver(penalties.current())
        wanted = start is not None and (settings.automatic or not solver.yardstick.convex)
        params = problem.coordinates.from_data_units(start) if start is not None and wanted else None
        solution = solver.solve(settings if settings.automatic else Settings(), params)
        runaway = solution.search.runaway
        if runaway is None or not solver.objective.loss.fades:
            break
        if settings.l2 is not None:
            penalties.separating = penalties.separating if penalties.separating.any() else runaway
            break
        penalties.separating = penalties.separating | (runaway if attempt < 4 else problem.coordinates.free[:-1])
    return solver, solution


def _assess(solver: Solver, solution: Solution, penalties: Penalties) -> Assessment:
    search, point, problem = solution.search, solution.run.point, solver.problem
    params = solver.objective.in_data_units(point.params)
    cut_short = solution.run.ending is not Ending.STALLED and problem.rows.n_values <= FINISHED_UNSEEN_UP_TO
    if search.at_minimum(point):
        found = Assessment(True, search.gap(point), best=params)
    elif cut_short and (target := Target.of(solver.solve(Settings(), point.params))).proven:
        gap = max(point.cost - target.cost, 0.0)
        found = Assessment(gap <= target.allowed, gap, best=target.best)
    else:
        gap = min(search.gap(point), search.height(point), search.estimate(point))
        found = Assessment(False, gap if gap > search.allowed(point) else None, rough_gap=True)
        if solver.yardstick.survey is not None and solution.run.ending is Ending.STALLED and not problem.settings.tol:
            found.obstacle = (
                "The loss is undefined, or jumps, just beyond these predictions, so the lowest cost may lie on that "
                "edge. Write it so that every p is allowed, such as with exp(p) in place of a p that must be positive."
            )
    if not isinstance(solver.objective.loss, KinkedLoss):
        shape, shift = search.newton.shape, problem.coordinates.shift
        known = (shape.grams[0], shift) if isinstance(shape, FullShape) and shape.is_plain else None
        # From a few rows if need be, in the coordinates that a given learning rate would meet.
        coordinates = rule_coordinates(problem, penalties.scale if problem.settings.standardize is True else None)
        on_probe = replace(solver.objective, coordinates=coordinates, compiled=False).on(MemoryRows(problem.probe))
        found.stable_rate = stable_rate(curvature_range(on_probe, [coordinates.from_data_units(params)], known)[0])
    return found
