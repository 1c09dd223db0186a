"""A linear model under a named rule. `auto` finds the minimum first, so that the verdict can say how far off."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import EPSILON, Array, is_all
from downslope.costs import Penalty, Squared
from downslope.deferred import Deferred
from downslope.descent import (
    DEFAULT_OPTIMIZER,
    Assessment,
    Ending,
    Point,
    RuleRun,
    Run,
    Valley,
    follow_rule,
    largest_curvature,
    within_own_noise,
)
from downslope.models.linear.certificate import certify
from downslope.models.linear.data import Data, Subset
from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.hessian import MatrixHessian
from downslope.models.linear.hessian.passes import HessianWeights, hessians
from downslope.models.linear.measuring import is_worth_measuring_often
from downslope.models.linear.passes import LinearPredictor
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.sgd.objective import RuleObjective
from downslope.models.linear.sgd.steepness import largest_mean_square
from downslope.models.linear.solve import Solution, solve
from downslope.models.linear.solvers.smoothing import is_smooth
from downslope.settings import Settings

MOST_FOR_EIGENVALUES = 200  # columns; past this, power iteration is the cheaper


def rule_coordinates(problem: LinearProblem, scale: Array | None) -> Coordinates:
    """Standardised by `scale`, or the columns as they are."""
    data, penalty = problem.data, problem.penalty
    free = problem.movable
    if not is_all(free):  # a parameter that is held anywhere but at 0 takes part too
        free = free | (penalty.low != 0).reshape(problem.loss.outputs, -1).any(axis=0)
    if scale is None:
        return Coordinates(free)
    scale = np.where(scale > 0, scale, 1.0)
    if not data.has_intercept:
        return Coordinates(free, scale=scale)
    mean = data.exact_columns.mean
    if data.rows.sparse:
        return Coordinates(free, data.shift, mean if data.shift is None else mean - data.shift, scale)
    return Coordinates(free, mean, None, scale)


def _penalty_in(coordinates: Coordinates, problem: LinearProblem) -> Penalty:
    if coordinates.scale is None:
        return problem.penalty
    return problem.penalty.scaled(np.tile(np.append(coordinates.scale, 1.0), problem.loss.outputs))


def _objective(problem: LinearProblem, rows: Subset, coordinates: Coordinates, width: float = 0.0) -> RuleObjective:
    return RuleObjective(rows, problem.loss.smoothed(width), _penalty_in(coordinates, problem), coordinates)


def curvature_range(objective: RuleObjective, points: list[Array]) -> tuple[float, float | None]:
    """The cost's largest curvature at these points, or anywhere if the loss bounds it; and its smallest, if known."""
    bound, coordinates, rows = objective.loss.largest_curvature, objective.coordinates, objective.rows
    size = len(coordinates.free)
    l2 = objective.penalty.l2[:size]
    if bound is None:
        return max(largest_curvature(lambda params: objective.at(params).gradient, at) for at in points), None
    if size > MOST_FOR_EIGENVALUES:
        squared = replace(objective, loss=Squared(), penalty=Penalty.quadratic(0 * l2))
        largest = largest_curvature(lambda params: squared.at(params).gradient, np.zeros(size))
        return bound / 2 * largest + l2.max(), None
    weighting = HessianWeights(LinearPredictor(np.zeros((1, size)), coordinates.shift), None, compiled=rows.compiled)
    gram = rows.rows.reduce(partial(hessians, weighting=weighting))[0][0] / rows.weight
    return _extreme_curvatures(bound * gram, coordinates.shift, coordinates, l2)


def _extreme_curvatures(
    hessian: Array, shift: Array | None, coordinates: Coordinates, l2: Array
) -> tuple[float, float]:
    """The largest and the smallest in these coordinates, from the loss's Hessian for columns less this shift."""
    change = coordinates.table(np.eye(len(hessian)))[:, 0]
    if shift is not None or coordinates.shift is not None:
        moved = (0.0 if shift is None else shift) - (0.0 if coordinates.shift is None else coordinates.shift)
        change[:, -1] += change[:, :-1] @ moved
    change = change[coordinates.free]
    hessian = change @ hessian @ change.T
    hessian.flat[:: len(hessian) + 1] += l2[coordinates.free]
    curvatures = np.linalg.eigvalsh(hessian) if len(hessian) else [0.0]
    return float(curvatures[-1]), float(curvatures[0])


def _stable_rate(curvature: float) -> float | None:
    return 2 / curvature if 0 < curvature < math.inf else None


def stable_rate_of(solution: Solution, coordinates: Coordinates) -> Deferred[float | None]:
    """From a few rows, unless the Hessian of more is at hand. Then it can wait until a figure or a user asks."""
    problem, size = solution.problem, len(coordinates.free)
    data, bound = problem.data, problem.loss.largest_curvature
    hessian = _hessian_at_hand(solution) if size <= MOST_FOR_EIGENVALUES else None
    if hessian is not None:
        l2 = _penalty_in(coordinates, problem).l2[:size]
        return Deferred(partial(_stable_rate_under, hessian, data.shift, coordinates, l2), hessian.nbytes)
    on_probe = _objective(problem, data.probe, coordinates)
    if bound is not None and not data.rows.sparse and size > MOST_FOR_EIGENVALUES:
        largest = largest_mean_square(data.probe.block, coordinates, data.counted_rows)
        return Deferred.done(_stable_rate(bound * largest + on_probe.penalty.l2.max()))
    largest, _ = curvature_range(on_probe, [coordinates.from_data_units(solution.params)])
    return Deferred.done(_stable_rate(largest))


def _stable_rate_under(hessian: Array, shift: Array | None, coordinates: Coordinates, l2: Array) -> float | None:
    return _stable_rate(_extreme_curvatures(hessian, shift, coordinates, l2)[0])


def _hessian_at_hand(solution: Solution) -> Array | None:
    """The most that the loss's can be, if that is bounded. Else the one that guided the last step to the minimum."""
    problem, curvature = solution.problem, solution.curvature
    bound, gram, size = problem.loss.largest_curvature, problem.null_space.gram, len(problem.movable)
    if bound is not None:
        return bound * gram.matrix if gram and isinstance(gram.matrix, np.ndarray) else None
    if curvature is None or solution.best is None or not problem.baseline.convex or len(curvature.columns) < size:
        return None
    last = curvature.parts[0]
    is_plain = len(curvature.parts) == 1 and type(last) is MatrixHessian and not len(last.pins)
    is_recent = curvature.rows is problem.data.all and is_worth_measuring_often(problem.objective(), size)
    return last.matrix if is_plain and is_recent else None


def run_named_rule(
    reference: Solution, settings: Settings, coordinates: Coordinates, given_start: Array | None
) -> tuple[RuleRun, Assessment]:
    problem, baseline, loss = reference.problem, reference.problem.baseline, reference.problem.loss
    smooth = is_smooth(problem, reference.point.params)
    # At a kink the textbook's subgradient; for a user's loss, as near to it as differences get.
    objective = _objective(problem, problem.data.all, coordinates, 1e-6 * baseline.scale * loss.opaque).for_many_steps()
    penalty, best = objective.penalty, coordinates.from_data_units(reference.params)
    start = penalty.clip(np.zeros_like(best) if given_start is None else coordinates.from_data_units(given_start))
    if given_start is None and loss.opaque and not np.isfinite(objective.at(start).gradient).all():  # undefined at 0
        start = coordinates.from_data_units(problem.coordinates.in_data_units(reference.run.history.entries[0][1]))
    # A kink is blurred over the way that predictions have to go, which a close fit's residuals say nothing of.
    way = baseline.scale if baseline.profile is None else max(baseline.scale, float(baseline.profile.start.std()))
    smoothed = _objective(problem, problem.data.all, coordinates, 1e-3 * baseline.scale if smooth else way)
    largest, smallest = curvature_range(smoothed, [start, best])
    at_rest = ~problem.penalty.differentiable(reference.point.params) & problem.penalty.sharp
    proven, lowest, height = reference.best is not None, reference.point.cost, problem.height(reference.point)
    close = _close_enough(reference, smooth) if proven else -1.0

    def arrived(point: Point) -> bool:
        if abs(point.cost - lowest) > close:
            return False
        return point.cost <= lowest or not penalty.differentiable(point.params)[at_rest].any()

    def settled(run: Run, share: float = 0.1) -> bool:
        return proven and run.point.cost - lowest <= share * height and within_own_noise(run, reference.params)

    # Unless the epochs are given, batches stop at their noise. A rate that is being eased can push that lower.
    stops_at_noise = settings.batch_size is not None and settings.max_iter is None
    early = partial(settled, share=1e-3 if settings.learning_rate is None else 0.1) if stops_at_noise else None
    outcome = follow_rule(objective, objective.at(start), settings, arrived, largest, early)
    end = outcome.run.point
    params = problem.penalty.clip(problem.coordinates.from_data_units(coordinates.in_data_units(end.params)))
    if not baseline.convex and outcome.run.ending is not Ending.DIVERGED and not arrived(end):
        reference = solve(problem, params)  # in its own valley

    found = Assessment(False)
    if reference.best is not None:
        certificate = certify(baseline, problem.penalty, params).with_bound_of(reference.certificate)
        found = Assessment(certificate.converged, max(end.cost - reference.point.cost, 0.0), best=reference.params)
    found.stable_rate = _stable_rate(largest) if smooth else None
    if settings.batch_size is not None and settled(outcome.run):
        found.settled = f"The fit is within its batches' own noise of the minimum: the gap is {found.gap:.3g}."
        found.cures = [DEFAULT_OPTIMIZER]
    if smallest is None and not found.at_minimum and len(coordinates.free) <= MOST_FOR_EIGENVALUES:
        on_probe = _objective(
            problem, problem.data.probe, coordinates
        )  # the columns make the valley, whatever the loss
        largest, smallest = curvature_range(replace(on_probe, loss=Squared(), penalty=Penalty.quadratic(0 * best)), [])
    if smallest is not None and largest > 100 * smallest:
        found.valley = _narrow_valley(problem.data, coordinates, largest / max(smallest, 1e-15 * largest))
    return outcome, found


def _close_enough(reference: Solution, smooth: bool) -> float:
    """How near the minimum's cost a run stops. Where a perfect fit exists, it goes on to the last digits."""
    problem, certificate = reference.problem, reference.certificate
    room = 0.9 * (certificate.allowed - certificate.gap)
    if not smooth:
        return room
    height, scale = problem.height(reference.point), problem.baseline.scale
    # Two costs are being subtracted, and small steps stall on rounding well before Newton's do.
    blurred = 32 * (problem.blur(reference.point.params) / scale) ** 2 * problem.baseline.constant_height
    rounding = 8 * EPSILON * abs(certificate.cost) + 2 * math.sqrt(blurred * height) + 1e5 * blurred
    tolerance = problem.baseline.tolerance * (1e-3 if problem.loss.kinked and problem.may_polish else 1.0)
    return min(room, tolerance * height + rounding) + 4 * EPSILON * abs(certificate.cost)


def _narrow_valley(data: Data, coordinates: Coordinates, ratio: float) -> Valley:
    columns, free = data.columns, coordinates.free[:-1]
    sizes = np.append(columns.root_mean_square[free], [1.0] * data.has_intercept)
    spreads = np.append(columns.spread[free], 1.0) if data.has_intercept else sizes
    from_scale = coordinates.scale is None and (sizes.max() / spreads.min()) ** 2 > math.sqrt(ratio)
    return Valley(ratio, bool(from_scale), "columns that nearly repeat each other")
