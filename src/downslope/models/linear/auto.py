"""Finding a linear model's minimum with nothing to tune: first on a sample, if the rows are many, then on all."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Huber, KinkedLoss, Loss, Squared, SquaredHinge
from downslope.costs.survey import survey_loss
from downslope.costs.user_losses import UserLoss
from downslope.descent import KINK_TOLERANCE, SMOOTH_TOLERANCE, Objective, Point, Run, descend
from downslope.models.linear.newton import Newton
from downslope.models.linear.objective import LinearObjective, Penalty
from downslope.models.linear.passes import predictions, shifted
from downslope.models.linear.problem import Problem
from downslope.models.linear.search import Goal, KinkSearch, SmoothSearch
from downslope.models.linear.separation import separating_together
from downslope.models.linear.shape import FullShape, Shape
from downslope.rows import MemoryRows
from downslope.settings import Settings

POLISHED_UP_TO = 10_000_000  # values in X times outputs; a thirtieth of it for a loss with a kink
ENOUGH_ITERATIONS = 1_000  # ten times as many for wide data, where an iteration is one cheap pass


@dataclass
class Solution:
    run: Run
    search: SmoothSearch
    method: str


class Solver:
    def __init__(self, problem: Problem, loss: Loss, penalty: Penalty) -> None:
        self.problem = problem
        probe = problem.probe
        weights = probe.row_weights()
        self.survey = survey_loss(loss, probe.y, weights) if isinstance(loss, UserLoss) else None
        self.convex = loss.convex if self.survey is None else self.survey.convex
        if self.survey is None:
            self.constant, self.scale = loss.best_constant(probe.y, weights), loss.scale(probe.y)
        else:
            self.constant, self.scale = self.survey.constant, self.survey.scale
        if probe.offset is not None:
            self.constant = self.constant - np.average(probe.offset, weights=weights)
        self.kinked = isinstance(loss, KinkedLoss)
        loss = loss.smoothed(self.scale) if isinstance(loss, KinkedLoss) else loss
        self.objective = LinearObjective(
            problem.rows, problem.weight, loss, problem.coordinates, penalty, problem.compiled
        )
        self.tolerance = problem.settings.tol or (KINK_TOLERANCE if self.kinked else SMOOTH_TOLERANCE)
        self._shapes: dict[bool, Shape] = {}

    def solve(self, settings: Settings, start: Array | None, known_runaway: bool = False) -> Solution:
        """`settings` are those of the loop alone: its limit, stop rule, callback and log."""
        problem, objective = self.problem, self.objective
        own_start, sample, radius = self._constant_start(), problem.sample, None
        wants_own_start = start is None or (self.convex and not isinstance(objective.loss, Squared))
        point = None
        if sample is not None and self._sample_is_usable(sample) and (start is None or self.convex):
            point, sample, radius = self._start_from_sample(sample, own_start)
            objective = self.objective
        else:
            sample = None
        search = self._search(objective, sample, self._goal(objective, known_runaway), radius)
        if point is None and wants_own_start:
            point = self._defined_at(search, own_start)
        first = point if start is None and point is not None else self._defined_at(search, start)
        if not np.isfinite(first.gradient).all():
            problem.exact_columns  # noqa: B018 (raises if X is to blame)
        run = Run(
            objective, first, settings, ENOUGH_ITERATIONS * (10 if problem.wide or objective.loss.outputs > 1 else 1)
        )
        method = _Opening(search, point if point is not None and point.cost < first.cost else None, settings.tol == 0)
        descend(objective, method, run, method.arrived)
        return Solution(run, search, self._describe(search))

    def _constant_start(self) -> Array:
        table = np.zeros((self.objective.loss.outputs, self.problem.rows.n_columns + 1))
        table[:, -1] = self.constant * self.problem.has_intercept
        return table.ravel()

    def _defined_at(self, search: SmoothSearch, params: Array | None) -> Point:
        """The point at `params`, with a user's loss smoothed narrowly enough not to reach where it is undefined."""
        assert params is not None
        newton = search.newton
        point = newton.objective.at(newton.shape.without_idle_part(params))
        for _ in range(12):
            loss = newton.objective.loss
            if not isinstance(loss, UserLoss) or np.isfinite(point.gradient).all() or not math.isfinite(point.cost):
                break
            newton.objective = replace(newton.objective, loss=loss.smoothed(loss.width / 8))
            point = newton.objective.at(point.params)
        return point

    def _sample_is_usable(self, sample: MemoryRows) -> bool:
        """A class that the sample has hardly any rows of would send its solution far astray."""
        loss, y = self.objective.loss, sample.block.y
        if not loss.fades:
            return sample.n_rows > 2 * sample.n_columns
        counts = (
            [np.count_nonzero(y)]
            if loss.name == "poisson"
            else np.bincount(y.astype(int), minlength=max(2, loss.outputs))
        )
        return min(counts) >= 10

    def _start_from_sample(
        self, sample: MemoryRows, start: Array
    ) -> tuple[Point | None, MemoryRows | None, float | None]:
        """The sample's solution as a point on all rows, and the sample again if its curvature can guide them."""
        problem, loss = self.problem, self.objective.loss
        objective = self.objective.on(sample)
        if loss.fades:  # a sample can be separable where all rows aren't
            ridge = np.append(problem.columns.variance, 0.0) * 0.1 / sample.n_rows
            objective = replace(objective, penalty=objective.penalty._replace(l2=objective.penalty.l2 + ridge))
        size = (sample.n_columns + 1) * loss.outputs
        goal = replace(self._goal(objective, False), polish=False, runs_away=None)
        search = self._search(objective, None, goal, None, on_sample=True)
        newton = search.newton

        def close_enough(point: Point) -> bool:
            """To within the sample's own error, past which more steps would learn nothing about all rows."""
            fall = newton.plan(point).fall
            if not isinstance(search, KinkSearch):
                return fall <= 0.03 * size / sample.n_rows * min(goal.height(point), goal.ceiling) + search.rounding(
                    point
                )
            smoothing = search.smoothing_gap(point)
            few_curved = newton.curvature(point).curved_rows <= 2 * math.sqrt(size * sample.n_rows)
            return (few_curved and fall <= 0.1 * smoothing) or fall + smoothing <= search.aim(point) / 2

        first = self._defined_at(search, start)
        if not math.isfinite(first.cost):
            return None, None, None
        found = descend(objective, search, Run(objective, first, Settings(), 60), close_enough).point
        guides = not self.kinked or (isinstance(search, KinkSearch) and search.is_smooth_here(found))
        guides = guides and not self.shape(sample).redundant.any()
        narrowed = replace(self.objective, loss=newton.objective.loss)
        point = narrowed.at(self.shape(sample if guides or self.kinked else None).without_idle_part(found.params))
        if not np.isfinite(point.gradient).all() or not math.isfinite(point.cost):
            problem.exact_columns  # noqa: B018 (raises if X is to blame)
            return None, None, None
        if loss.fades and point.cost - problem.perfect > 4 * abs(first.cost - problem.perfect) + abs(problem.perfect):
            return None, None, None
        self.objective = narrowed
        return point, sample if guides else None, newton.radius

    def shape(self, sample: MemoryRows | None) -> Shape:
        """Of the sample, or of all rows. A sample in which nothing is redundant speaks for all rows."""
        problem, loss = self.problem, self.objective.loss
        if sample is None and True in self._shapes and not isinstance(loss, Squared):
            sample = None if self._shapes[True].redundant.any() else problem.sample
        key = sample is not None
        if key not in self._shapes:
            if problem.wide:
                self._shapes[key] = Shape(self.objective, problem.exact_columns)
            else:
                objective = self.objective if sample is None else self.objective.on(sample)
                typical = None if isinstance(loss, Squared) else problem.typical
                self._shapes[key] = FullShape(objective, problem.columns, typical)
        return self._shapes[key]

    def _search(
        self,
        objective: LinearObjective,
        sample: MemoryRows | None,
        goal: Goal,
        radius: float | None,
        on_sample: bool = False,
    ) -> SmoothSearch:
        loss = objective.loss
        straight = self.kinked or isinstance(loss, Huber | SquaredHinge)
        shape_of = (lambda _: self.shape(self.problem.sample)) if on_sample else self.shape
        newton = Newton(objective, shape_of, sample, (radius or 10 * self.scale) if straight else None)
        if self.kinked:
            return KinkSearch(newton, goal)
        if isinstance(loss, Huber):
            return SmoothSearch(newton, goal, 0.01 * loss.delta)
        return SmoothSearch(newton, goal, math.inf if isinstance(loss, Squared) else 0.01 if straight else 0.25)

    def _goal(self, objective: LinearObjective, known_runaway: bool) -> Goal:
        problem, loss = self.problem, objective.loss
        work = problem.rows.n_values * loss.outputs * (30 if self.kinked or problem.wide else 1)
        polish = (
            not problem.settings.tol and work <= POLISHED_UP_TO and (problem.in_memory or problem.rows.n_values <= 1e5)
        )
        ceiling = math.inf
        if isinstance(loss, Huber) or (self.kinked and self.survey is None):
            ceiling = 10 * self.scale * (loss.delta if isinstance(loss, Huber) else 1.0)
        unpenalised = (objective.coordinates.free & ~objective.penalty.applies)[:-1].any()
        runs_away = None
        if self.survey is not None:
            runs_away = self._falls_for_ever
        elif loss.fades and unpenalised:
            runs_away = self._separates
        height = self.height
        if objective.rows is not problem.rows and self.survey is None and isinstance(objective.rows, MemoryRows):
            block = objective.rows.block
            perfect = float(np.average(loss.perfect(block.y) + np.zeros(len(block.y)), weights=block.weights))
            height = partial(_above, perfect)
        return Goal(height, self.tolerance, polish, self.scale, ceiling, runs_away)

    def height(self, point: Point) -> float:
        """How far the cost is above that of a perfect fit. For a user's loss, as seen on a few rows."""
        if self.survey is None:
            return _above(self.problem.perfect, point)
        probe, line = self.problem.probe, self.objective.line(point.params)
        losses = self.objective.loss.value(probe.y, predictions(probe, shifted(probe.X, line.shift), line.table))
        penalty = self.objective._penalised(point.params, 0.0, point.gradient).cost
        return float(np.average(abs(losses - self.survey.perfect), weights=probe.weights)) + penalty

    def _separates(self, point: Point, direction: Array) -> Array | None:
        columns = self.problem.columns
        size = columns.highest - columns.lowest if self.problem.has_intercept else columns.root_mean_square
        return separating_together(self.objective, direction, size)

    def _falls_for_ever(self, point: Point, direction: Array) -> Array | None:
        """For a user's loss, about which nothing is known, by trying ever longer steps."""
        shape = self.shape(None)
        effect = abs(direction).reshape(-1, len(shape.mean)) * np.sqrt(shape.squares)
        used = effect > 1e-4 * effect.max()
        direction = direction * used.ravel()
        if not shape.length(direction) > 1e-3 * self.scale:
            return None
        costs = [point.cost, *(self.objective.at(point.params + 4**power * direction).cost for power in range(5))]
        falling = costs[1] < costs[0] and all(np.diff(costs) <= 1e-14 * abs(point.cost))
        return used[:, :-1].any(axis=0) if falling else None

    def _describe(self, search: SmoothSearch) -> str:
        newton = search.newton
        if self.problem.wide:
            how = "a working set of columns" if newton.objective.l1 is not None else "the columns' own curvatures"
        elif newton.sample is not None:
            how = f"the curvature of {newton.sample.n_rows:,} sampled rows"
        else:
            how = "the curvature of all rows"
        smoothing = (
            f", the loss smoothed to a width of {search.loss.width:.2g}" if isinstance(search, KinkSearch) else ""
        )
        kernels = ", compiled" if self.problem.compiled else ""
        return f"auto: descent preconditioned by {how}{smoothing}{kernels}"


def _above(perfect: float, point: Point) -> float:
    return max(point.cost - perfect, 0.0)


@dataclass
class _Opening:
    """The search, after a first step to the model's own start where that is lower than the one given."""

    search: SmoothSearch
    better_start: Point | None
    never_stalls: bool

    def arrived(self, point: Point) -> bool:
        return self.better_start is None and self.search.arrived(point)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if self.better_start is not None:
            point, self.better_start = self.better_start, None
            return point
        return self.search.advance(objective, point, iteration) or (point if self.never_stalls else None)
