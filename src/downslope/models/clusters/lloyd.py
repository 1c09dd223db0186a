"""Lloyd's algorithm as a method of the loop: a gradient step in which each centre has its own rate."""

from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.descent import Method, Point, StepMemory
from downslope.errors import InputError
from downslope.models.clusters.nearest import find_nearest
from downslope.models.clusters.objective import ClusterCost

LEAP_PASSES = 4  # about what a leap costs


class Lloyd:
    """Every centre goes to the mean of its rows."""

    def advance(self, objective: Any, point: Point, iteration: int) -> Point | None:
        if objective.is_minimum(point, 1e-24):  # they are there already, but for rounding
            return None
        return fill_empty(objective, objective.at(point.params - objective.rates(point) * point.gradient))


class QuasiNewtonLloyd(Lloyd):
    """Where clusters touch, Lloyd's steps creep on in one direction. Quasi-Newton's memory lengthens them."""

    def __init__(self) -> None:
        self.memory = StepMemory(5)

    def advance(self, objective: Any, point: Point, iteration: int) -> Point | None:
        rates, gap = objective.rates(point), objective.gap(point)
        following = None
        if self.memory.steps and gap < 1e-3 * point.cost:
            direction = self.memory.direction(point.gradient, lambda gradient: rates * gradient, rescale=False)
            following = objective.at(point.params + direction)
            if not following.cost <= point.cost - gap or objective.has_empty(following):  # Lloyd's own step is better
                following = None
                self.memory.steps.clear()
        following = following or super().advance(objective, point, iteration)
        if following is not None:
            self.memory.remember(point, following)
        return following


class LeapingLloyd(QuasiNewtonLloyd):
    """Where the gap shrinks too slowly to end in a few passes, `leap`. One that fails is the last."""

    def __init__(self, leap: Callable[[Point], Point] | None, tol: float) -> None:
        super().__init__()
        self.leap, self.tol, self.last_gap = leap, tol, np.inf

    def advance(self, objective: Any, point: Point, iteration: int) -> Point | None:
        gap = objective.gap(point)
        ratio, self.last_gap = min(gap / (self.last_gap or gap or 1.0), 0.8), gap
        if self.leap is not None and gap * ratio**LEAP_PASSES > self.tol * point.cost:
            following = self.leap(point)
            if following.cost <= point.cost - gap and not objective.has_empty(following):
                self.memory.steps.clear()
                return following
            self.leap = None
        return super().advance(objective, point, iteration)


class BatchLloyd:
    """After each batch, every centre is the mean of the rows that it has won so far in this epoch.

    Its old place counts as a quarter of its old rows, so that the first batches don't throw it about.
    """

    def __init__(self, batch_size: int, rng: np.random.Generator) -> None:
        self.batch_size, self.rng = batch_size, rng

    def advance(self, objective: Any, point: Point, iteration: int) -> Point:
        centres, sizes = objective.centres(point.params), objective.tally(point.params).sizes / 4
        for batch in objective.rows.batches(self.batch_size, self.rng):
            found = find_nearest(batch, objective.stretch, centres, objective.compiled)
            sizes = sizes + found.sizes
            centres = centres + found.pulls / sizes[:, None]
        return fill_empty(objective, objective.at(centres.ravel()))


class JumpOnArrival:
    """Descend until close to the nearest minimum, and then go on from what `search` finds, if that is lower."""

    def __init__(
        self, before: Method, after: Method, arrived: Callable[[Point], bool], search: Callable[[Point], Point]
    ) -> None:
        self.before, self.after, self.at_bottom, self.search = before, after, arrived, search
        self.searched = False

    def arrived(self, point: Point) -> bool:
        return self.searched and self.at_bottom(point)

    def advance(self, objective: Any, point: Point, iteration: int) -> Point | None:
        if self.searched:
            return self.after.advance(objective, point, iteration)
        if not (self.at_bottom(point) or objective.is_minimum(point, 3e-3)):
            return self.before.advance(objective, point, iteration)
        self.searched = True
        return min(point, self.search(point), key=lambda found: found.cost)


def fill_empty(objective: ClusterCost, point: Point) -> Point:
    """Move each centre that has no rows onto a row that is far from every centre."""
    while np.isfinite(point.cost) and objective.has_empty(point):
        tally = objective.tally(point.params)
        outliers = [row for error, row in sorted(tally.outliers, key=lambda outlier: -outlier[0]) if error > 0]
        if not outliers:  # every row lies on a centre
            raise _too_few_points(int(np.count_nonzero(tally.sizes)), len(tally.sizes))
        centres = objective.centres(point.params).copy()
        for empty, row in zip(np.flatnonzero(tally.sizes == 0), outliers, strict=False):
            centres[empty] = row
        point = objective.at(centres.ravel())
    return point


def _too_few_points(n_points: int, n_clusters: int) -> InputError:
    points = "1 distinct point" if n_points == 1 else f"{n_points:,} distinct points"
    return InputError(f"The data has only {points}, too few for {n_clusters:,} clusters. Ask for at most {n_points:,}.")
