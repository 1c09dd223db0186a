"""Cheap ways to get near the minimum before the descent proper begins."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs.user_losses import UserLoss
from downslope.descent import Objective, Point, Run, descend
from downslope.models.linear.kink_search import KinkSearch
from downslope.models.linear.objective import Penalty
from downslope.models.linear.search import Search
from downslope.rows import MemoryRows
from downslope.settings import Settings


def first_point(search: Search, params: Array) -> Point:
    """The point at `params`, with a user's loss smoothed narrowly enough not to reach where it is undefined."""
    newton = search.newton
    point = newton.objective.at(newton.shape.without_idle_part(params))
    for _ in range(12):
        loss = newton.objective.loss
        if not isinstance(loss, UserLoss) or np.isfinite(point.gradient).all() or not math.isfinite(point.cost):
            break
        newton.change_to(replace(newton.objective, loss=loss.smoothed(loss.width / 8)))
        point = newton.objective.at(point.params)
    return point


def ease_in_l1(search: Search, point: Point) -> Point:
    """With few rows for the columns, start from a strong L1 penalty and weaken it, so that few enter at a time."""
    newton = search.newton
    objective, (l2, l1) = newton.objective, newton.objective.penalty
    if not l1.any() or objective.rows.n_rows > 2 * len(newton.shape.free):
        return point
    strength = (abs(point.gradient.reshape(-1, len(l1)))[:, l1 > 0] / l1[l1 > 0]).max() / 5
    stage = _Stage(search)
    for _ in range(8):
        if not strength > 3:
            break
        newton.change_to(replace(objective, penalty=Penalty(l2, strength * l1)))
        run = Run(objective, newton.objective.at(point.params), Settings(), 15)
        point = descend(objective, stage, run, stage.arrived).point
        strength /= 5
    newton.change_to(objective)
    return objective.at(point.params)


class _Stage(NamedTuple):
    """Newton's steps alone, with nothing proven and no width narrowed."""

    search: Search

    def arrived(self, point: Point) -> bool:
        newton = self.search.newton
        return newton.plan(point).fall <= 1e-3 * self.search.yardstick.height(newton.objective, point)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        return self.search.newton.step(point, self.search.noise(point))


class Rough(NamedTuple):
    """A sample's solution."""

    search: Search
    sample: MemoryRows
    params: Array
    speaks_for_all: bool  # whether its curvature does; near a narrow kink it has too few curved rows


def solve_roughly(search: Search, sample: MemoryRows, start: Point) -> Rough:
    """Descend on a sample to within its own error, past which more steps would learn nothing about all rows."""
    newton = search.newton
    n_rows, size = sample.n_rows, len(start.params)

    def close_enough(point: Point) -> bool:
        fall, height = newton.plan(point).fall, min(search.height(point), search.yardstick.ceiling)
        within_error = fall <= 0.1 * size / n_rows * height + search.rounding(point)
        if not isinstance(search, KinkSearch):
            return within_error
        smoothing = search.smoothing_gap(point)
        if smoothing <= search.aim(point) / 2 or search.is_smooth_here(point):
            return within_error
        return newton.curvature(point).curved_rows <= 2 * math.sqrt(size * n_rows) and fall <= 0.1 * smoothing

    found = descend(newton.objective, search, Run(newton.objective, start, Settings(), 60), close_enough).point
    smooth = not isinstance(search, KinkSearch) or search.is_smooth_here(found)
    if isinstance(search, KinkSearch) and smooth:
        search.narrow_at_once(found)
    return Rough(search, sample, found.params, smooth)
