"""A linear model under a named rule. `auto` finds the minimum first, so that the verdict can say exactly how far off."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs import KinkedLoss, Squared
from downslope.descent import Assessment, Point, RuleRun, Run, follow_rule, largest_curvature, within_own_noise
from downslope.models.linear.auto import Solution, Solver
from downslope.models.linear.curvature_passes import Bending, hessians
from downslope.models.linear.objective import Coordinates, LinearObjective
from downslope.models.linear.passes import Line
from downslope.models.linear.problem import Problem
from downslope.settings import Settings

MOST_FOR_EIGENVALUES = 200  # columns; past this, power iteration is the cheaper


def rule_coordinates(problem: Problem, standardize: bool, scale: Array | None) -> Coordinates:
    free = problem.coordinates.free
    if not standardize:
        return Coordinates(free)
    if not problem.has_intercept:
        return Coordinates(free, scale=scale)
    mean, shift = problem.exact_columns.mean, problem.coordinates.shift
    if problem.rows.sparse:
        return Coordinates(free, shift, mean if shift is None else mean - shift, scale)
    return Coordinates(free, mean, None, scale)


def curvature_range(objective: LinearObjective, points: list[Array]) -> tuple[float, float | None]:
    """The cost's largest curvature at these points, or anywhere if the loss bounds it; and its smallest, if known."""
    bound, coordinates = objective.loss.largest_curvature, objective.coordinates
    size, l2 = len(coordinates.free), objective.penalty.l2 * coordinates.unit**2
    if bound is None:
        return max(largest_curvature(lambda params: objective.at(params).gradient, at) for at in points), None
    if size > MOST_FOR_EIGENVALUES:
        squared = replace(objective, loss=Squared(), penalty=objective.penalty._replace(l2=0 * l2))
        return bound / 2 * largest_curvature(
            lambda params: squared.at(params).gradient, np.zeros(size)
        ) + l2.max(), None
    bending = Bending(Line(np.zeros((1, size)), coordinates.shift), None)
    gram = objective.rows.reduce(partial(hessians, bending=bending))[0][0] / objective.weight
    change = coordinates.table(np.eye(size))[:, 0]
    hessian = (bound * change @ gram @ change.T + np.diag(l2))[np.ix_(coordinates.free, coordinates.free)]
    curvatures = np.linalg.eigvalsh(hessian) if len(hessian) else [0.0]
    return float(curvatures[-1]), float(curvatures[0])


def stable_rate(curvature: float) -> float | None:
    return 2 / curvature if 0 < curvature < math.inf else None


def run_named_rule(
    solver: Solver, reference: Solution, coordinates: Coordinates, start: Array, settings: Settings
) -> tuple[RuleRun, Assessment]:
    def convert(params: Array, source: Coordinates, target: Coordinates) -> Array:
        table = source.table(params)
        intercepts = table[:, -1] - (0 if source.shift is None else table[:, :-1] @ source.shift)
        return target.from_data_units(table[:, :-1], intercepts)

    auto_coordinates, loss = solver.objective.coordinates, solver.objective.loss
    smoothed = replace(solver.objective, coordinates=coordinates)
    objective = smoothed
    if isinstance(loss, KinkedLoss):  # the textbook's subgradient; for a user's loss, as near to it as differences get
        objective = replace(smoothed, loss=loss.smoothed(0.0 if solver.survey is None else 1e-6 * solver.scale))
        smoothed = replace(smoothed, loss=loss.smoothed(solver.scale))
    objective = objective.for_many_steps()
    best = convert(reference.run.point.params, auto_coordinates, coordinates)
    largest, smallest = curvature_range(smoothed, [start, best])
    lowest, allowed, trusted = _target(reference)
    height = solver.height(reference.run.point)
    best_in_data_units = coordinates.in_data_units(best)

    def arrived(point: Point) -> bool:
        if abs(point.cost - lowest) > allowed or not trusted:
            return False
        return objective.l1 is None or point.cost <= lowest or not point.params[(best == 0) & (objective.l1 > 0)].any()

    def settled(run: Run, share: float = 0.1) -> bool:
        return trusted and run.point.cost - lowest <= share * height and within_own_noise(run, best_in_data_units)

    # Unless the epochs are given, batches stop at their noise. A rate that is being eased can push that lower.
    stops_at_noise = settings.batch_size is not None and settings.max_iter is None
    early = partial(settled, share=1e-4 if settings.learning_rate is None else 0.1) if stops_at_noise else None
    outcome = follow_rule(objective, objective.at(start), settings, arrived, largest, early)
    end = outcome.run.point
    if not solver.convex and outcome.working_rate is None and abs(end.cost - lowest) > allowed:
        reference = solver.solve(Settings(), convert(end.params, coordinates, auto_coordinates))  # its own valley
        lowest, allowed, trusted = _target(reference)
        best_in_data_units = auto_coordinates.in_data_units(reference.run.point.params)

    gap = max(end.cost - lowest, 0.0)
    found = Assessment(
        trusted and gap <= allowed, gap if trusted else None, best=best_in_data_units if trusted else None
    )
    if not (solver.kinked and not (solver.survey and reference.search.is_smooth_here(reference.run.point))):  # type: ignore[attr-defined]
        found.stable_rate = stable_rate(largest)
    if settings.batch_size is not None and settled(outcome.run):
        found.settled = (
            f"The fit is within its batches' own noise of the minimum: the cost is {gap:.3g} above it. "
            "For the exact minimum, leave batch_size and learning_rate out."
        )
    found.obstacle = _obstacle(solver.problem, coordinates, largest, smallest, outcome)
    return outcome, found


def _target(reference: Solution) -> tuple[float, float, bool]:
    """The lowest cost, the gap that counts as reaching it, and whether `auto` proved it to be the minimum."""
    search, point = reference.search, reference.run.point
    trusted = search.runaway is None and search.at_minimum(point)
    # Small steps stall on rounding well before Newton's do, and two costs are being subtracted.
    stalled = 1e5 * 16 * search.newton.blur(point) ** 2 * (search.newton.objective.loss.largest_curvature or 0.0)
    rounding = 8 * EPSILON * abs(point.cost) + 2 * math.sqrt(stalled / 1e5 * search.goal.height(point))
    allowed = search.allowed(point) + stalled + rounding
    return point.cost, allowed - min(search.gap(point), allowed / 2), trusted


def _obstacle(
    problem: Problem, coordinates: Coordinates, largest: float, smallest: float | None, outcome: RuleRun
) -> str | None:
    """Why the run was slow, where the bowl's shape explains it."""
    if smallest is None or largest < 100 * smallest or outcome.run.ending is None:
        return None
    if outcome.run.settings.callback is not None and outcome.run.ending.name == "CALLBACK":
        return None
    ratio = largest / max(smallest, 1e-15 * largest)
    valley = f"the cost is {_times(ratio)} times flatter in one direction than in another"
    columns, free = problem.columns, coordinates.free[:-1]
    sizes = np.append(columns.root_mean_square[free], [1.0] * problem.has_intercept)
    spreads = np.append(columns.spread[free], 1.0) if problem.has_intercept else sizes
    if coordinates.scale is None and (sizes.max() / spreads.min()) ** 2 > math.sqrt(ratio):
        return (
            f"The cause is the columns' scale: {valley}, so a rate that is safe for the steep one crawls along the "
            "flat one, and the cost curve only looks finished. Leave learning_rate and optimizer at their defaults, "
            "or set standardize=True with a rate near 0.1."
        )
    return f"The cause is columns that nearly repeat each other: {valley}. Use the default optimizer with no rate."


def _times(ratio: float) -> str:
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if ratio >= size:
            return f"{ratio / size:.3g} {word}" if ratio < 1e14 else "over 100 trillion"
    return f"{ratio:,.0f}"
