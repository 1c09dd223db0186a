"""From a start, or none, to a local minimum."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from downslope.arrays import Array
from downslope.descent import Objective, Point, Run, descend
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.curve.batch import Batch
from downslope.models.curve.jumps import with_jumps_moved
from downslope.models.curve.marquardt import marquardt_steps
from downslope.models.curve.objective import Measured, has_smooth_steps
from downslope.models.curve.optimality import Optimality, examine
from downslope.models.curve.problem import CurveProblem
from downslope.models.curve.search import Search, few_rows
from downslope.models.curve.trust_region import trust_region_steps
from downslope.settings import Settings

MOST_SMOOTH_STEPS, MOST_TRUST_REGION_STEPS = 500, 60  # from one start
MOST_RESTARTS = 20  # from a saddle, a kink or a jump


class Solver:
    """A method of the loop. `given` is the user's start: NaN for a parameter that has none."""

    def __init__(self, problem: CurveProblem, given: Array, rng: np.random.Generator) -> None:
        self.problem, self.given, self.rng = problem, given, rng
        self.smooth = has_smooth_steps(problem.loss)
        self.search: Search | None = None
        self.rescued = False  # whether the search did better than the user's start
        self.optimality: Optimality | None = None  # at the lowest point where a descent has ended
        self.steps: Iterator[Measured] = iter(())

    @property
    def n_starts(self) -> int:
        return self.search.tried if self.search else 0

    def run(self, settings: Settings) -> tuple[Run, Optimality]:
        problem = self.problem
        if np.isnan(self.given).any():
            self.search = Search(problem, self.given, self.rng)
            start = self._from_search(self.search)
        else:
            start = problem.all.at(problem.box.clip(self.given))
        if not np.isfinite(start.cost):
            raise InputError(
                f"The curve, or its loss, is undefined in some row at the {'best start' if self.search else 'start'}. "
                "Check it for a logarithm, a root or a division that a column's values break, or change "
                f"{named('start')}."
            )
        self.steps = self._all_steps(start)
        # Where a pass is cheap the record begins at a raw guess, so that figures have a descent to show.
        if self.search and self.search.first is not None and problem.all is problem.sample:
            guess = problem.all.at(self.search.first)
            if guess.cost > start.cost:
                self.steps = chain([start], self.steps)
                start = guess
        run = descend(problem.all, self, Run(problem.all, start, settings, 100_000), lambda _: False)
        assert isinstance(run.point, Measured)
        if self.optimality is not None and self.optimality.point is run.point:
            return run, self.optimality
        return run, examine(problem, run.point)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        return next(self.steps, None)

    def _all_steps(self, point: Measured) -> Iterator[Measured]:
        """A start chooses the valley. But where it leads to no clear minimum, the search gets its turn."""
        if self.search is None:
            opened = self._after_cheap_steps(point.params)
            if opened is not None and opened.cost < point.cost:
                point = opened
                yield point
        yield from self._down_from(point)
        assert self.optimality
        own = self.optimality
        if self.search is None:
            if own.is_clear or self.problem.curve.linear.all():
                return
            self.search = Search(self.problem, np.full(len(self.given), np.nan), self.rng, near=self.given)
            yield from self._rival_path(self._from_search(self.search))
        yield from self._to_missed_features(self.search)
        self.rescued = self.search.near is not None and self.optimality is not own
        if self.search.near is None:
            yield from self._to_plus_signs(self.search.unknown)

    def _to_plus_signs(self, unknown: Array) -> Iterator[Measured]:
        """The last descent may have carried a width past 0, where either sign gives the same curve."""
        assert self.optimality
        problem, point = self.problem, self.optimality.point
        for place in np.flatnonzero(unknown & (point.params < 0) & (-point.params <= problem.box.high)):
            params = point.params.copy()
            params[place] *= -1
            if problem.sample.at(params).cost != problem.sample.at(point.params).cost:  # which spares a pass
                continue
            flipped = problem.all.at(params)
            if self.optimality.at_minimum and flipped.cost == point.cost:
                point = flipped
                self.optimality = replace(self.optimality, point=point)
                yield point

    def _to_missed_features(self, search: Search) -> Iterator[Measured]:
        """Each search may find one more, and each needs a parameter of its own."""
        for _ in range(search.unknown.sum()):
            assert self.optimality
            params = search.again(self.optimality.point.params)
            path = [] if params is None else self._rival_path(self.problem.all.at(params))
            if not path:
                return
            yield from path

    def _rival_path(self, start: Measured) -> list[Measured]:
        """The descent from another start, if it ends lower than any before."""
        problem, own = self.problem, self.optimality
        assert own
        path = [start, *self._down_from(start)] if np.isfinite(start.cost) else []
        if path and path[-1].cost < own.point.cost - problem.allowed(own.point) - problem.noise(own.point):
            return path
        self.optimality = own
        return []

    def _down_from(self, point: Measured) -> Iterator[Measured]:
        for _ in range(MOST_RESTARTS):
            for point in self._steps(self.problem, point):  # noqa: B020
                yield point
            self.optimality = examine(self.problem, point)
            lower = self._across_a_jump(point) or self.optimality.lower
            if lower is None:
                return
            point = lower
            yield point

    def _across_a_jump(self, point: Measured) -> Measured | None:
        problem = self.problem
        started = ~np.isnan(self.search.given if self.search else self.given)
        for params in with_jumps_moved(problem, point.params, started):
            moved = problem.all.at(params)
            if moved.cost < point.cost - problem.allowed(point) - problem.noise(point):
                return moved
        return None

    def _steps(self, problem: CurveProblem, point: Measured) -> Iterator[Measured]:
        if not self.smooth:
            return islice(trust_region_steps(problem, point, problem.box), MOST_TRUST_REGION_STEPS)
        damping = 1e-3 if problem.all is problem.sample else 0.0  # after a sample, the minimum is near
        return islice(marquardt_steps(problem, point, problem.box, damping), MOST_SMOOTH_STEPS)

    def _from_search(self, search: Search) -> Measured:
        params = search.best()
        point = self._after_cheap_steps(params) if self.smooth else None
        return point if point and np.isfinite(point.cost) else self.problem.all.at(params)

    def _after_cheap_steps(self, params: Array) -> Measured | None:
        """Those on a sample, or those of reweighted least squares. None where there are no cheaper ones."""
        problem = self.problem
        if not self.smooth:
            batch = Batch(problem, problem.block, few_rows(problem, problem.block, self.rng))
            return problem.all.at(batch.improved(params[None])[0][0])
        if problem.all is problem.sample:
            return None
        start = problem.sample.at(params)
        if not np.isfinite(start.cost):
            return None
        path = [start, *self._steps(problem.on_sample, start)]
        return problem.all.at(path[-1].params)
