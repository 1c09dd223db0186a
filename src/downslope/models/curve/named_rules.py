"""A curve under a named rule. `auto` finds the minimum of the valley, so that the verdict can say how far off."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import Array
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
from downslope.models.curve.objective import RuleObjective, has_smooth_steps
from downslope.models.curve.optimality import Optimality
from downslope.models.curve.problem import CurveProblem
from downslope.models.curve.search import Search
from downslope.models.curve.solve import Solver
from downslope.settings import Settings

GUESSES = 20


def _start(problem: CurveProblem, given: Array, rng: np.random.Generator) -> Array:
    """Zeros, as in the tutorials, for a curve that is linear in all its parameters. For another, a rough guess."""
    params = problem.box.clip(np.nan_to_num(given))
    if not np.isnan(given).any() or (problem.curve.linear.all() and np.isfinite(problem.sample.at(params).cost)):
        return params
    search = Search(problem, given, rng)
    drawn, heights = search.batch.projected(search.drawn(GUESSES * len(given)))
    return np.where(np.isnan(given), drawn[heights.argmin()], params)


def run_named_rule(
    problem: CurveProblem, given: Array, settings: Settings, rng: np.random.Generator
) -> tuple[RuleRun, Assessment, Optimality]:
    """Also what was found at the valley's minimum."""
    start = _start(problem, given, rng)
    reference = Solver(problem, start, rng).run(Settings())[1]
    best, loss, smooth = reference.point, problem.loss, has_smooth_steps(problem.loss)
    unit = np.where(best.unit > 0, best.unit, 1.0) if settings.standardizes() else np.ones(len(start))

    def objective_with(width: float) -> RuleObjective:
        return RuleObjective(replace(problem.all, loss=loss.smoothed(width * problem.scale)), unit)

    objective, blunt = objective_with(1e-6 * loss.opaque), objective_with(1.0)
    if smooth:
        curvature = float(np.linalg.eigvalsh(best.gram * unit * unit[:, None])[-1])
    else:
        curvature = largest_curvature(lambda params: blunt.at(params).gradient, best.params / unit)

    def is_near(point: Point, share: float) -> bool:
        room = share * problem.allowed(best) + 1e5 * problem.rounding(best) * smooth  # small steps stall on rounding
        return reference.at_minimum and abs(point.cost - best.cost) <= room + problem.noise(best)

    def settled(run: Run, share: float = 0.1) -> bool:
        is_close = run.point.cost - best.cost <= share * problem.height(best)
        return reference.at_minimum and is_close and within_own_noise(run, best.params)

    stops_at_noise = settings.batch_size is not None and settings.max_iter is None
    early = partial(settled, share=1e-3 if settings.learning_rate is None else 0.1) if stops_at_noise else None
    outcome = follow_rule(
        objective, objective.at(start / unit), settings, partial(is_near, share=0.9), curvature, early
    )
    end = outcome.run.point
    if outcome.run.ending is not Ending.DIVERGED and not is_near(end, 1.0):  # it may have found another valley
        reference = Solver(problem, end.params * unit, rng).run(Settings())[1]
        best = reference.point

    found = Assessment(is_near(end, 1.0))
    if reference.at_minimum:
        found.gap, found.best = max(end.cost - best.cost, 0.0), best.params
        found.importance = np.sqrt(best.gram.diagonal())
    found.stable_rate = 2 / curvature if not loss.kinked and 0 < curvature < np.inf else None
    if settings.batch_size is not None and settled(outcome.run):
        found.settled = f"The fit is within its batches' own noise of a minimum: the gap is {found.gap:.3g}."
        found.cures = [DEFAULT_OPTIMIZER]
    if smooth and reference.is_clear:
        flattest = np.linalg.eigvalsh(best.gram * unit * unit[:, None])[0]
        if 0 < 100 * flattest < curvature:
            found.valley = Valley(curvature / flattest)
    return outcome, found, reference
