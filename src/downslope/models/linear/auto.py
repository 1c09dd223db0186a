"""Finding a linear model's minimum with nothing to tune: first on a sample, if the rows are many, then on all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Hinge, Huber, KinkedLoss, Loss, Squared, SquaredHinge
from downslope.descent import Objective, Point, Run, descend
from downslope.models.linear.band import TwoSided
from downslope.models.linear.band_search import BandSearch
from downslope.models.linear.class_search import ClassSearch, suits_classes
from downslope.models.linear.dual_search import DualSearch, suits_dual
from downslope.models.linear.kink_search import KinkSearch
from downslope.models.linear.newton import Newton
from downslope.models.linear.objective import LinearObjective, Penalty
from downslope.models.linear.openings import Rough, ease_in_l1, first_point, solve_roughly
from downslope.models.linear.problem import POLISHED_UP_TO, Problem
from downslope.models.linear.samples import Samples
from downslope.models.linear.search import RunsAway, Search, Solution
from downslope.models.linear.separation import falls_for_ever, separating_together
from downslope.models.linear.shape import Shape
from downslope.models.linear.yardstick import Yardstick
from downslope.settings import Settings

POLISHED_PASSES = 7  # on a cluster or a GPU, where even a pass over few rows has its price
ENOUGH_ITERATIONS = 1_000  # ten times as many for wide data or several outputs

Stepper = Search | DualSearch | ClassSearch


class Solver:
    def __init__(
        self, problem: Problem, loss: Loss, penalty: Penalty, offers: Sequence[Array] = (), already_near: bool = False
    ) -> None:
        """`offers` are starts. If they are `already_near` the minimum, a sample has nothing to add."""
        self.problem, self.already_near = problem, already_near
        self.objective = LinearObjective(
            problem.rows, problem.weight, problem.perfect, loss, problem.coordinates, penalty, problem.compiled
        )
        self.samples = Samples(problem, self.objective)
        self._take_measure(offers)

    def _take_measure(self, offers: Sequence[Array]) -> None:
        self.yardstick, loss = Yardstick(self.problem, self.objective, offers), self.objective.loss
        if isinstance(loss, KinkedLoss):
            self.objective = replace(self.objective, loss=loss.smoothed(self.yardstick.scale))

    def solve(self, settings: Settings, start: Array | None) -> Solution:
        """`settings` are those of the loop alone: its limit, stop rule, callback and log."""
        problem, loss = self.problem, self.objective.loss
        own_start_allowed = start is None or self.yardstick.convex  # otherwise the start chooses the valley
        use_samples = own_start_allowed and not self.already_near and not suits_classes(problem, loss)
        opened = self._open_on_samples() if use_samples else None
        own: Point | None
        if opened is not None:
            search, own = opened
        else:
            search = self._search(self.objective)
            wanted = start is None or (own_start_allowed and not isinstance(loss, Squared))
            own = ease_in_l1(search, first_point(search, self.yardstick.start)) if wanted else None
        first = own if start is None else first_point(search, start)
        assert first is not None
        if not np.isfinite(first.gradient).all():
            problem.refuse_bad_values()
            survey = self.yardstick.survey
            if start is None and survey is not None and survey.offer is not None:  # undefined at a row not surveyed
                self._take_measure(offers=[])
                return self.solve(settings, None)
        method = _Opening(self._stepper(search), own if own is not None and own.cost < first.cost else None)
        run = Run(self.objective, first, settings, ENOUGH_ITERATIONS * (10 if problem.wide or loss.outputs > 1 else 1))
        return Solution(descend(self.objective, method, run, method.arrived), search)

    def _stepper(self, search: Search) -> Stepper:
        """A shortcut, where one suits the cost. Each falls back on the search."""
        problem, penalty = self.problem, self.objective.penalty
        if suits_dual(problem, self.objective):
            return DualSearch(problem, search)
        if suits_classes(problem, self.objective.loss):
            return ClassSearch(problem, search, lambda part: Solver(part, Hinge(), penalty).solve(Settings(), None))
        return search

    def _open_on_samples(self) -> tuple[Search, Point] | None:
        """A search on all rows, and a sample's solution to start it from. None if the samples are no help."""
        problem, loss = self.problem, self.objective.loss
        samples = self.samples.to_open_on()
        if not samples:
            return None
        earlier, params = None, self.yardstick.start
        for sample in samples:
            search = self._search(self.samples.cost_on(sample, self.objective), earlier)
            first = first_point(search, params)
            if not math.isfinite(first.cost):
                return None
            earlier = solve_roughly(search, sample, first)
            params = earlier.params
        search = self._search(self.objective, earlier)
        point = search.newton.objective.at(search.newton.shape.without_idle_part(params))
        if not np.isfinite(point.gradient).all() or not math.isfinite(point.cost):
            problem.refuse_bad_values()
            return None
        overshot = loss.fades and search.height(point) > 4 * search.first_height  # at a row that the sample lacks
        return None if overshot else (search, point)

    def _search(self, objective: LinearObjective, earlier: Rough | None = None) -> Search:
        """It goes on from an `earlier` one on a sample of its rows, and takes that sample's curvature if it can."""
        problem, whole = self.problem, objective.rows is self.problem.rows
        guide = None
        if earlier is not None:
            objective = replace(objective, loss=earlier.search.newton.objective.loss)
            guide = earlier.sample if earlier.speaks_for_all and self.samples.shape.is_complete else None
        shape = self.samples.shape_of_all_rows() if whole and guide is None else self.samples.shape
        loss = objective.loss
        radius = 10 * self.yardstick.scale if isinstance(loss, KinkedLoss | Huber | SquaredHinge) else None
        newton = Newton(objective, shape, radius, guide, self.samples.shape_of_all_rows)
        work = problem.rows.n_values * loss.outputs * (10 if problem.wide else 1)
        spare = POLISHED_UP_TO / max(work, 1) if whole and not problem.settings.tol else 0.0
        has_band = whole and problem.sample is not None and isinstance(loss, TwoSided) and loss.outputs == 1
        kind = Search if not isinstance(loss, KinkedLoss) else BandSearch if has_band else KinkSearch
        search = kind(newton, self.yardstick, spare, self._runs_away(shape) if whole else None)
        search.polish_until = math.inf if problem.in_memory else problem.passes_before + POLISHED_PASSES
        if earlier is not None:
            search.go_on_from(earlier.search)
        return search

    def _runs_away(self, shape: Shape) -> RunsAway | None:
        objective, columns = self.objective, self.problem.columns
        if self.yardstick.survey is not None:
            return partial(falls_for_ever, objective, shape, self.yardstick.scale)
        if objective.loss.fades and (objective.coordinates.free & ~objective.penalty.applies)[:-1].any():
            size = columns.highest - columns.lowest if self.problem.has_intercept else columns.root_mean_square
            return partial(separating_together, objective, size)
        return None

    def describe(self, search: Search) -> str:
        newton, compiled = search.newton, ", compiled" * self.problem.compiled
        if search.shortcut:
            return f"auto: {search.shortcut}{compiled}"
        if self.problem.wide:
            how = "a working set of columns" if newton.objective.l1 is not None else "the columns' own curvatures"
        elif newton.sample is not None:
            how = f"the curvature of {newton.sample.n_rows:,} sampled rows"
        else:
            how = "the curvature of all rows"
        if isinstance(search, KinkSearch):
            how += f", the loss smoothed to a width of {search.loss.width:.2g}"
        return f"auto: descent preconditioned by {how}{compiled}"


@dataclass
class _Opening:
    """The search, after a first step to the model's own start where that is lower than the one given."""

    search: Stepper
    better_start: Point | None

    def arrived(self, point: Point) -> bool:
        return self.better_start is None and self.search.arrived(point)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if self.better_start is not None:
            point, self.better_start = self.better_start, None
            return point
        return self.search.advance(objective, point, iteration)
