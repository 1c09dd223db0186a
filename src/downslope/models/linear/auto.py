"""Finding a linear model's minimum with nothing to tune: first on a sample, if the rows are many, then on all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Huber, KinkedLoss, Loss, Squared, SquaredHinge
from downslope.descent import Objective, Point, Run, descend
from downslope.models.linear.kink_search import KinkSearch
from downslope.models.linear.newton import Newton
from downslope.models.linear.objective import LinearObjective, Penalty
from downslope.models.linear.openings import can_start_from, ease_in_l1, first_point, solve_roughly
from downslope.models.linear.problem import POLISHED_UP_TO, Problem
from downslope.models.linear.search import RunsAway, Search
from downslope.models.linear.separation import falls_for_ever, separating_together
from downslope.models.linear.shape import FullShape, Shape
from downslope.models.linear.yardstick import Yardstick
from downslope.rows import MemoryRows
from downslope.settings import Settings

POLISHED_PASSES = 7  # on a cluster or a GPU, where even a pass over few rows has its price
ENOUGH_ITERATIONS = 1_000  # ten times as many for wide data or several outputs


@dataclass
class Solution:
    run: Run
    search: Search


class Solver:
    opens_on_sample = True

    def __init__(self, problem: Problem, loss: Loss, penalty: Penalty, offers: Sequence[Array] = ()) -> None:
        self.problem = problem
        self.objective = LinearObjective(
            problem.rows, problem.weight, problem.perfect, loss, problem.coordinates, penalty, problem.compiled
        )
        self._take_measure(offers)

    def _take_measure(self, offers: Sequence[Array]) -> None:
        self.yardstick, loss = Yardstick(self.problem, self.objective, offers), self.objective.loss
        if isinstance(loss, KinkedLoss):
            self.objective = replace(self.objective, loss=loss.smoothed(self.yardstick.scale))

    def solve(self, settings: Settings, start: Array | None) -> Solution:
        """`settings` are those of the loop alone: its limit, stop rule, callback and log."""
        problem, loss = self.problem, self.objective.loss
        own_start_allowed = start is None or self.yardstick.convex  # otherwise the start chooses the valley
        opened = self._open_on_sample() if own_start_allowed and self.opens_on_sample else None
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
        method = _Opening(search, own if own is not None and own.cost < first.cost else None)
        run = Run(self.objective, first, settings, ENOUGH_ITERATIONS * (10 if problem.wide or loss.outputs > 1 else 1))
        return Solution(descend(self.objective, method, run, method.arrived), search)

    def _open_on_sample(self) -> tuple[Search, Point] | None:
        """A search on all rows, and the sample's solution to start it from. None if the sample is no help."""
        problem, loss, sample = self.problem, self.objective.loss, self.problem.sample
        if sample is None or not can_start_from(sample, loss):
            return None
        objective = self.objective.on(sample)
        if loss.fades:  # a sample can be separable where all rows aren't
            ridge = np.append(problem.columns.variance, 0.0) * 0.1 / sample.n_rows
            objective = replace(objective, penalty=objective.penalty._replace(l2=objective.penalty.l2 + ridge))
        on_sample = self._search(objective)
        first = first_point(on_sample, self.yardstick.start)
        if not math.isfinite(first.cost):
            return None
        found = solve_roughly(on_sample, first)

        # Near a narrow kink, the sample has too few curved rows to speak for the others.
        smooth = not isinstance(on_sample, KinkSearch) or on_sample.is_smooth_here(found)
        guide = sample if smooth and self._sample_shape.is_complete else None
        search = self._search(replace(self.objective, loss=on_sample.newton.objective.loss), guide)
        search.newton.radius, search.first_height = on_sample.newton.radius, on_sample.first_height
        if guide is not None and not loss.fades:  # with the sample's ridge it would bound nothing
            search.newton.measured = on_sample.newton.measured
        point = search.newton.objective.at(search.newton.shape.without_idle_part(found.params))
        if not np.isfinite(point.gradient).all() or not math.isfinite(point.cost):
            problem.refuse_bad_values()
            return None
        overshot = loss.fades and search.height(point) > 4 * on_sample.first_height  # at a row that the sample lacks
        return None if overshot else (search, point)

    def _search(self, objective: LinearObjective, guide: MemoryRows | None = None) -> Search:
        problem, loss = self.problem, objective.loss
        whole = objective.rows is problem.rows
        shape = self._shape_of_all_rows() if whole and guide is None else self._sample_shape
        straight = isinstance(loss, KinkedLoss | Huber | SquaredHinge)
        newton = Newton(
            objective, shape, 10 * self.yardstick.scale if straight else None, guide, self._shape_of_all_rows
        )
        work = problem.rows.n_values * loss.outputs * (10 if problem.wide else 1)
        spare = POLISHED_UP_TO / max(work, 1) if whole and not problem.settings.tol else 0.0
        kind = KinkSearch if isinstance(loss, KinkedLoss) else Search
        search = kind(newton, self.yardstick, spare, self._runs_away(shape) if whole else None)
        search.polish_until = math.inf if problem.in_memory else problem.passes_before + POLISHED_PASSES
        return search

    def _runs_away(self, shape: Shape) -> RunsAway | None:
        objective, columns = self.objective, self.problem.columns
        if self.yardstick.survey is not None:
            return partial(falls_for_ever, objective, shape, self.yardstick.scale)
        if objective.loss.fades and (objective.coordinates.free & ~objective.penalty.applies)[:-1].any():
            size = columns.highest - columns.lowest if self.problem.has_intercept else columns.root_mean_square
            return partial(separating_together, objective, size)
        return None

    def _measure_shape(self, objective: LinearObjective) -> Shape:
        if self.problem.wide:
            return Shape(objective, self.problem.exact_columns)
        typical = None if isinstance(objective.loss, Squared) else self.problem.typical
        return FullShape(objective, self.problem.columns, typical)

    @cached_property
    def _sample_shape(self) -> Shape:
        sample = self.problem.sample
        assert sample is not None
        if sample.n_rows > 200 * sample.n_columns and not isinstance(self.objective.loss, Squared):
            fewer = MemoryRows(sample.block.take(slice(None, None, 4)), sample.n_jobs)
            shape = self._measure_shape(self.objective.on(fewer))
            if isinstance(shape, FullShape) and shape.is_complete:
                shape.rows = sample  # close enough for the first step on it
                return shape
        return self._measure_shape(self.objective.on(sample))

    @cached_property
    def _exact_shape(self) -> Shape:
        return self._measure_shape(self.objective)

    def _shape_of_all_rows(self) -> Shape:
        """A complete sample's will do, except for least squares, whose shape is its curvature."""
        sampled = self.problem.sample is not None and not isinstance(self.objective.loss, Squared)
        return self._sample_shape if sampled and self._sample_shape.is_complete else self._exact_shape

    def describe(self, search: Search) -> str:
        newton = search.newton
        if self.problem.wide:
            how = "a working set of columns" if newton.objective.l1 is not None else "the columns' own curvatures"
        elif newton.sample is not None:
            how = f"the curvature of {newton.sample.n_rows:,} sampled rows"
        else:
            how = "the curvature of all rows"
        smoothed = (
            f", the loss smoothed to a width of {search.loss.width:.2g}" if isinstance(search, KinkSearch) else ""
        )
        return f"auto: descent preconditioned by {how}{smoothed}{', compiled' if self.problem.compiled else ''}"


@dataclass
class _Opening:
    """The search, after a first step to the model's own start where that is lower than the one given."""

    search: Search
    better_start: Point | None

    def arrived(self, point: Point) -> bool:
        return self.better_start is None and self.search.arrived(point)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if self.better_start is not None:
            point, self.better_start = self.better_start, None
            return point
        return self.search.advance(objective, point, iteration)
