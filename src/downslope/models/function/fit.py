"""From a function and the settings to a Descent."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.descent import (
    KINK_TOLERANCE,
    SMOOTH_TOLERANCE,
    Assessment,
    Descent,
    Ending,
    Point,
    Run,
    conclude,
    descend,
    follow_rule,
    largest_curvature,
    make_rule,
)
from downslope.errors import InputError
from downslope.models.footprint import Footprint
from downslope.models.function.auto import Auto
from downslope.models.function.bfgs import local_descent
from downslope.models.function.explanations import (
    describe,
    is_stuck,
    mention_bounds,
    mention_float32,
    mention_saddle_ahead,
)
from downslope.models.function.frame import MOST_DENSE
from downslope.models.function.gradient_check import gradient_fault
from downslope.models.function.objective import FunctionObjective, zero_if_tiny
from downslope.models.function.status import PointKind, Status
from downslope.models.function.user_cost import UserCost
from downslope.settings import Settings

ENOUGH_ITERATIONS = 10_000
SCOUTING_ITERATIONS = 1_000  # that `auto` gets, unseen, to find out how far another run is from its minimum


@dataclass
class Bottom:
    """Where `auto` ends from some point, and what it finds there."""

    point: Point
    status: Status | None

    @property
    def is_minimum(self) -> bool:
        return self.status is not None and self.status.is_minimum


def minimize_cost(cost: UserCost, start: Array, settings: Settings) -> Descent:
    make_rule(settings.optimizer)  # a misspelt name is refused before any work
    Footprint("function", start.size).require("Use fewer parameters, or `train` for a PyTorch model.")
    with np.errstate(all="ignore"):
        cost.check_start(start)
        if fault := gradient_fault(cost, start):
            raise InputError(fault)
        minimisation = Minimisation(cost, start, settings)
        return minimisation.run_auto() if settings.automatic else minimisation.run_rule()


def _source_of_slopes(cost: UserCost) -> str:
    if cost.formula is not None:
        return "the formula's derivatives"
    if cost.autodiff is not None:
        return f"{cost.autodiff.value}'s derivatives"
    return "finite differences" if cost.derivative is None else "the given gradient"


class Minimisation:
    def __init__(self, cost: UserCost, start: Array, settings: Settings) -> None:
        self.cost, self.settings = cost, settings
        self.objective = FunctionObjective(cost.value, cost.derivative and cost.gradient, start, cost.box, cost.epsilon)
        self.start = self.objective.afresh().at(start)
        self.slopes = f"with {_source_of_slopes(cost)}"

    def descend_from(self, params: Array, settings: Settings, enough: int) -> tuple[Run, Bottom]:
        objective = self.objective.afresh()
        method = Auto(objective)
        run = descend(objective, method, Run(objective, method.bfgs.begin(params), settings, enough), lambda _: False)
        return run, Bottom(run.point, method.status)

    def scout(self, params: Array) -> Bottom:
        return self.descend_from(params, Settings(), SCOUTING_ITERATIONS)[1]

    def run_auto(self) -> Descent:
        size = self.start.params.size
        run, bottom = self.descend_from(self.start.params, self.settings, ENOUGH_ITERATIONS + 10 * size)
        if bottom.status is None:
            bottom = self.scout(run.point.params)
        found = self.assess(run, bottom, self.curvature(bottom))
        method = "L-BFGS" if size > MOST_DENSE else "BFGS"
        return conclude(run, found, self.cost.calls, f"auto ({method}) {self.slopes}")

    def run_rule(self) -> Descent:
        bottom = self.scout(self.start.params)
        curvature = self.curvature(bottom)
        distance = np.linalg.norm(bottom.point.params - self.start.params)
        stand_in = float(np.linalg.norm(self.start.gradient) / distance) if bottom.is_minimum else 0.0
        previous = self.start
        count = 0
        next_look = 4

        def arrived(point: Point) -> bool:
            """A rule may head for another minimum than `auto` did, so look again when it slows down."""
            nonlocal bottom, previous, count, next_look
            count += 1
            slowed = abs(point.cost - previous.cost) <= SMOOTH_TOLERANCE * (self.start.cost - point.cost)
            if count > 1 and not point.gradient.any() and np.array_equal(point.params, previous.params):
                return True  # no rule will ever move from here, whatever kind of point it is
            previous = point
            if slowed and count >= next_look and not self.is_at(point, bottom, 1e-4):
                bottom, next_look = self.scout(point.params), 2 * count
            return self.is_at(point, bottom, self.settings.tol)

        objective = self.objective.afresh()
        outcome = follow_rule(objective, self.start, self.settings, arrived, max(curvature or 0.0, stand_in))
        run = outcome.run
        blew_up = run.ending is Ending.DIVERGED and run.point.cost >= self.start.cost
        if not blew_up and not self.is_at(run.point, bottom, self.settings.tol):
            bottom = self.scout(run.point.params)
            curvature = self.curvature(bottom)
        found = self.assess(run, bottom, curvature)
        if blew_up:
            found.unbounded = None
        is_unexplained = not (found.at_minimum or found.obstacle or run.ending is Ending.DIVERGED)
        if is_unexplained and self.heads_for_saddle(run.point, bottom):
            mention_saddle_ahead(found)
        return conclude(outcome, found, self.cost.calls, self.slopes)

    def heads_for_saddle(self, point: Point, bottom: Bottom) -> bool:
        """Whether following the gradient alone, however long, comes to rest above the minimum that `auto` finds."""
        if not bottom.is_minimum:
            return False
        rest = local_descent(self.objective.afresh(), point.params)
        return not self.is_at(rest, bottom, 1e-4) and is_stuck(rest, self.start, bottom.point)

    def is_at(self, point: Point, bottom: Bottom, tol: float | None) -> bool:
        """Near enough in cost and in every parameter: a steep start alone would make any gap look small."""
        status = bottom.status
        if status is None or not status.is_minimum:
            return False
        tol = tol or (KINK_TOLERANCE if status.kinked else SMOOTH_TOLERANCE)
        gap, best = point.cost - bottom.point.cost, bottom.point.params
        if abs(gap) > max(tol * (self.start.cost - bottom.point.cost), status.rounding):
            return False
        sizes = np.maximum(abs(best), abs(self.start.params - best))
        near = abs(point.params - best) <= math.sqrt(tol) * np.where(sizes > 0, sizes, math.inf)
        return abs(gap) <= status.rounding or bool(near.all())

    def curvature(self, bottom: Bottom) -> float | None:
        """The larger of the sharpest curvatures at the start and at the minimum. A kink has none."""
        if bottom.status is not None and bottom.status.kinked:
            return None
        objective = self.objective.afresh()
        rounds = 100
        if objective.derivative is None:  # each takes a gradient by differences
            rounds = 30 if objective.start.size <= MOST_DENSE else 8

        def sharpest(params: Array) -> float:
            scale = 100 * objective.sizes(params).min()  # so that the probe suits even the smallest parameter
            scale *= (objective.epsilon / EPSILON) ** 0.25
            if objective.box is not None:  # on a bound, the projected gradient jumps
                params = objective.box.inside(params, 1e-3 * objective.sizes(params))
            return largest_curvature(lambda u: objective.gradient_at(params + scale * u) / scale, 0 * params, rounds)

        curvature = sharpest(self.start.params)
        if bottom.status is not None and bottom.status.is_minimum:
            measured = bottom.status.curvature if objective.derivative else None  # by differences, it is too rough
            curvature = max(curvature, measured or sharpest(bottom.point.params))
        return curvature or None

    def assess(self, run: Run, bottom: Bottom, curvature: float | None) -> Assessment:
        is_borne_out = bottom.point is run.point and bottom.status is not None and bottom.status.curvature is not None
        fault = None
        if run.ending is not Ending.DIVERGED and not is_borne_out:
            fault = gradient_fault(self.cost, run.point.params)
        if fault:  # it was right at the start by chance, and can't be trusted with the verdict
            self.objective.derivative = None
            bottom, curvature = self.scout(run.point.params), None
        found = Assessment(self.is_at(run.point, bottom, self.settings.tol), local=True, names=self.cost.names)
        if bottom.status is not None and bottom.status.is_minimum:
            found.gap = zero_if_tiny(max(0.0, run.point.cost - bottom.point.cost) + bottom.status.doubt)
            found.best = bottom.point.params
        if curvature is not None and (bottom.status is None or bottom.status.kind is not PointKind.BOTTOMLESS):
            found.stable_rate = 2 / curvature
        describe(found, run, self.start, bottom.point, bottom.status)
        if self.cost.box is not None and bottom.status is not None and bottom.is_minimum:
            mention_bounds(found, self.cost.box.reached(bottom.point.params), bottom.status)
        if self.cost.epsilon > EPSILON and found.at_minimum:
            mention_float32(found)
        if fault:
            found.remark = found.obstacle = fault
        return found
