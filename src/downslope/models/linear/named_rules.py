"""A linear model under a named rule. `auto` finds the minimum first, so that the verdict can say how far off."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs import KinkedLoss, Squared
from downslope.descent import Assessment, Ending, Point, RuleRun, Run, follow_rule, largest_curvature, within_own_noise
from downslope.models.linear.auto import Solver
from downslope.models.linear.curvature_passes import Bending, hessians
from downslope.models.linear.kink_search import KinkSearch
from downslope.models.linear.objective import Coordinates, LinearObjective
from downslope.models.linear.passes import Line
from downslope.models.linear.problem import Problem
from downslope.models.linear.search import Solution
from downslope.settings import Settings

MOST_FOR_EIGENVALUES = 200  # columns; past this, power iteration is the cheaper


def rule_coordinates(problem: Problem, scale: Array | None) -> Coordinates:
    """Standardised by `scale`, or the columns as they are."""
    free = problem.coordinates.free
    if scale is None:
        return Coordinates(free)
    if not problem.has_intercept:
        return Coordinates(free, scale=scale)
    mean, shift = problem.exact_columns.mean, problem.coordinates.shift
    if problem.rows.sparse:
        return Coordinates(free, shift, mean if shift is None else mean - shift, scale)
    return Coordinates(free, mean, None, scale)


def curvature_range(
    objective: LinearObjective, points: list[Array], known: tuple[Array, Array | None] | None = None
) -> tuple[float, float | None]:
    """The cost's largest curvature at these points, or anywhere if the loss bounds it; and its smallest, if known.

    `known` is the Gram matrix, if it is at hand, and the shift that it was measured with.
    """
    bound, coordinates = objective.loss.largest_curvature, objective.coordinates
    size, l2 = len(coordinates.free), objective.penalty.l2 * coordinates.unit**2
    if bound is None:
        return max(largest_curvature(lambda params: objective.at(params).gradient, at) for at in points), None
    if size > MOST_FOR_EIGENVALUES:
        squared = replace(objective, loss=Squared(), penalty=objective.penalty._replace(l2=0 * l2))
        return bound / 2 * largest_curvature(
            lambda params: squared.at(params).gradient, np.zeros(size)
        ) + l2.max(), None
    if known is None:
        bending = Bending(Line(np.zeros((1, size)), coordinates.shift), None)
        known = objective.rows.reduce(partial(hessians, bending=bending))[0][0] / objective.weight, coordinates.shift
    gram, shift = known
    change = coordinates.table(np.eye(size))[:, 0]
    change[:, -1] += change[:, :-1] @ (_or_zeros(shift, size - 1) - _or_zeros(coordinates.shift, size - 1))
    hessian = (bound * change @ gram @ change.T + np.diag(l2))[np.ix_(coordinates.free, coordinates.free)]
    curvatures = np.linalg.eigvalsh(hessian) if len(hessian) else [0.0]
    return float(curvatures[-1]), float(curvatures[0])


def _or_zeros(shift: Array | None, size: int) -> Array:
    return np.zeros(size) if shift is None else shift


def stable_rate(curvature: float) -> float | None:
    return 2 / curvature if 0 < curvature < math.inf else None


def run_named_rule(
    solver: Solver, reference: Solution, coordinates: Coordinates, given_start: Array | None
) -> tuple[RuleRun, Assessment]:
    settings, loss, scale = solver.problem.settings, solver.objective.loss, solver.yardstick.scale
    objective = smoothed = replace(solver.objective, coordinates=coordinates)
    if isinstance(loss, KinkedLoss):  # the textbook's subgradient; for a user's loss, as near to it as differences get
        objective = replace(smoothed, loss=loss.smoothed(0.0 if loss.convex else 1e-6 * scale))
        smoothed = replace(smoothed, loss=reference.search.newton.objective.loss if _is_smooth(reference) else loss)
    objective = objective.for_many_steps()
    target = Target.of(reference)
    best = coordinates.from_data_units(target.best)
    start = np.zeros_like(best) if given_start is None else coordinates.from_data_units(given_start)
    if given_start is None and not loss.convex and not np.isfinite(objective.at(start).gradient).all():
        start = coordinates.from_data_units(solver.objective.in_data_units(solver.yardstick.start))  # undefined at 0
    largest, smallest = curvature_range(smoothed, [start, best])
    should_be_zero = None if objective.l1 is None else (best == 0) & (objective.l1 > 0)
    lowest, allowed = target.cost, target.allowed if target.proven else -1.0

    def arrived(point: Point) -> bool:
        if abs(point.cost - lowest) > allowed:
            return False
        return should_be_zero is None or point.cost <= lowest or not point.params[should_be_zero].any()

    def settled(run: Run, share: float = 0.1) -> bool:
        near = target.proven and run.point.cost - target.cost <= share * target.height
        return near and within_own_noise(run, target.best)

    # Unless the epochs are given, batches stop at their noise. A rate that is being eased can push that lower.
    stops_at_noise = settings.batch_size is not None and settings.max_iter is None
    early = partial(settled, share=1e-3 if settings.learning_rate is None else 0.1) if stops_at_noise else None
    outcome = follow_rule(objective, objective.at(start), settings, arrived, largest, early)
    end = outcome.run.point
    if not solver.yardstick.convex and outcome.run.ending is not Ending.DIVERGED and not arrived(end):
        in_its_valley = solver.objective.coordinates.from_data_units(coordinates.in_data_units(end.params))
        target = Target.of(solver.solve(Settings(), in_its_valley))

    gap = max(end.cost - target.cost, 0.0)
    # Where a perfect fit exists, a run goes on to the last digits. If cut short, a vanishing cost will do.
    allowed = target.allowed + EPSILON * reference.search.first_height * (target.height <= target.allowed)
    found = Assessment(gap <= allowed, gap, best=target.best) if target.proven else Assessment(False)
    found.stable_rate = stable_rate(largest) if _is_smooth(reference) else None
    if settings.batch_size is not None and settled(outcome.run):
        found.settled = (
            f"The fit is within its batches' own noise of the minimum: the cost is {gap:.3g} above it. "
            "For the exact minimum, leave batch_size and learning_rate out."
        )
    if smallest is not None and largest > 100 * smallest and outcome.run.ending is not Ending.CALLBACK:
        found.obstacle = _narrow_valley(solver.problem, coordinates, largest / max(smallest, 1e-15 * largest))
    return outcome, found


def _is_smooth(reference: Solution) -> bool:
    return not isinstance(reference.search, KinkSearch) or reference.search.is_smooth_here(reference.run.point)


class Target(NamedTuple):
    """The minimum that `auto` found."""

    best: Array  # in the data's units
    cost: float
    height: float
    allowed: float  # the gap that counts as reaching it
    proven: bool

    @classmethod
    def of(cls, reference: Solution) -> "Target":
        search, point = reference.search, reference.run.point
        proven, height = search.at_minimum(point), search.height(point)
        # Two costs are being subtracted, and small steps stall on rounding well before Newton's do.
        blurred = search.newton.rounding(point) if _is_smooth(reference) else 0.0
        rounding = 8 * EPSILON * abs(point.cost) + 2 * math.sqrt(blurred * height) + 1e5 * blurred
        allowed = (search.aim(point) if _is_smooth(reference) else search.allowed(point)) + rounding
        best = search.newton.objective.in_data_units(point.params)
        return cls(best, point.cost, height, allowed - min(search.gap(point), allowed / 2), proven)


def _narrow_valley(problem: Problem, coordinates: Coordinates, ratio: float) -> str:
    valley = f"the cost is {_times(ratio)} times flatter in one direction than in another"
    columns, free = problem.columns, coordinates.free[:-1]
    sizes = np.append(columns.root_mean_square[free], [1.0] * problem.has_intercept)
    spreads = np.append(columns.spread[free], 1.0) if problem.has_intercept else sizes
    if coordinates.scale is None and (sizes.max() / spreads.min()) ** 2 > math.sqrt(ratio):
        return (
            f"The cause is the columns' scale: {valley}, so a rate that is safe for the steep one crawls along the "
            "flat one, and the cost curve only looks finished. Leave learning_rate and optimizer at their defaults, "
            "or set standardize=True and leave the rate out."
        )
    return f"The cause is columns that nearly repeat each other: {valley}. Use the default optimizer with no rate."


def _times(ratio: float) -> str:
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if ratio >= size:
            return f"{ratio / size:.3g} {word}" if ratio < 1e14 else "over 100 trillion"
    return f"{ratio:,.0f}"
