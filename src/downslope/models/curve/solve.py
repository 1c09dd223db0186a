"""From a start, or none, to a local minimum."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from downslope.arrays import Array
from downslope.descent import Objective, Point, Run, descend
from downslope.errors import InputError
from downslope.models.curve.marquardt import marquardt_steps
from downslope.models.curve.objective import Measured, has_smooth_steps
from downslope.models.curve.optimality import Finding, examine
from downslope.models.curve.problem import CurveProblem
from downslope.models.curve.search import Search
from downslope.models.curve.trust_region import trust_region_steps
from downslope.settings import Settings

ENOUGH_STEPS = {True: 500, False: 60}  # from one start, by whether they are smooth steps
MOST_RESTARTS = 20  # from a saddle or a kink


class Solver:
    """A method of the loop. `given` is the user's start: NaN for a parameter that has none."""

    def __init__(self, problem: CurveProblem, given: Array, rng: np.random.Generator) -> None:
        self.problem, self.given, self.rng, self.smooth = problem, given, rng, has_smooth_steps(problem.loss)
        self.searched = 0  # starts
        self.guess: Array | None = None
        self.rescued = False  # whether the search did better than the user's start
        self.finding: Finding | None = None
        self.steps: Iterator[Measured] = iter(())

    def run(self, settings: Settings) -> tuple[Run, Finding]:
        problem, partial = self.problem, bool(np.isnan(self.given).any())
        start = self._from_search(self.given) if partial else problem.all.at(problem.box.clip(self.given))
        if not np.isfinite(start.cost):
            raise InputError(
                f"The curve, or its loss, is undefined in some row at the {'best ' * partial}start. "
                "Check it for a logarithm, a root or a division that a column's values break, or change --start."
            )
        self.steps = self._all_steps(start)
        # Where a pass is cheap the record begins at a raw guess, so that figures have a descent to show.
        guess = problem.all.at(self.guess) if self.guess is not None and problem.all is problem.sample else start
        if guess.cost > start.cost:
            self.steps, start = chain([start], self.steps), guess
        run = descend(problem.all, self, Run(problem.all, start, settings, 100_000), lambda _: False)
        assert isinstance(run.point, Measured)
        is_known = self.finding is not None and self.finding.point is run.point
        return run, self.finding if self.finding and is_known else examine(problem, run.point)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        return next(self.steps, None)

    def _all_steps(self, point: Measured) -> Iterator[Measured]:
        """A start chooses the valley. But where it leads to no clear minimum, the search gets its turn."""
        if not self.searched and (opened := self._opened(point.params)) and opened.cost < point.cost:
            yield (point := opened)
        yield from self._down_from(point)
        assert self.finding
        if self.finding.is_clear or self.searched or self.problem.curve.linear.all():
            return
        own = self.finding
        other = self._from_search(np.full(len(self.given), np.nan))
        path = [other, *self._down_from(other)] if np.isfinite(other.cost) else []
        if path and path[-1].cost < own.point.cost - self.problem.allowed(own.point) - self.problem.noise(own.point):
            self.rescued = True
            yield from path
        else:
            self.finding = own

    def _down_from(self, point: Measured) -> Iterator[Measured]:
        for _ in range(MOST_RESTARTS):
            for point in self._steps(self.problem, point):  # noqa: B020
                yield point
            self.finding = examine(self.problem, point)
            if self.finding.lower is None:
                return
            yield (point := self.finding.lower)

    def _steps(self, problem: CurveProblem, point: Measured) -> Iterator[Measured]:
        if not self.smooth:
            return islice(trust_region_steps(problem, point, problem.box), ENOUGH_STEPS[False])
        damping = 1e-3 if problem.all is problem.sample else 0.0  # after a sample, the minimum is near
        return islice(marquardt_steps(problem, point, problem.box, damping), ENOUGH_STEPS[True])

    def _from_search(self, given: Array) -> Measured:
        search = Search(self.problem, self.rng)
        params = search.best(given, None if given is self.given else self.given)
        self.searched, self.guess = search.tried, search.first
        point = self._opened(params) if self.smooth else None
        return point if point and np.isfinite(point.cost) else self.problem.all.at(params)

    def _opened(self, params: Array) -> Measured | None:
        """Where cheaper steps lead: those on a sample, or those of reweighted least squares."""
        problem = self.problem
        if not self.smooth:
            return problem.all.at(Search(problem, self.rng).improved(params[None])[0][0])
        if problem.all is problem.sample or not np.isfinite((point := problem.sample.at(params)).cost):
            return None
        *_, point = point, *self._steps(problem.on_sample, point)
        return problem.all.at(point.params)
