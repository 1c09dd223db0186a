"""A loss's own parameters, fitted with the coefficients by Newton's method on both.

Near the minimum, or where a step is short or slow, the linear solver finds the coefficients for the new parameters,
and proves them. It does so after every step under the lasso or bounds, and for a user's loss, which may have kinks.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.costs.parametric import ParametricLoss
from downslope.descent import KINK_TOLERANCE, Objective, Point, Run, descend
from downslope.errors import InputError
from downslope.models.linear.measuring import measuring_along
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.profiled import Profile, identified, profile_at
from downslope.models.linear.solve import LossSearch, Solution, solve
from downslope.models.linear.solvers.schedules import WHOLE_STEP
from downslope.models.linear.starts import baseline_near
from downslope.settings import Settings

ENOUGH_ITERATIONS = 100
MOST_HALVINGS, LONGEST = 40, 1024.0  # in a line search
POLISH = 1e-4  # of the accepted gap, where passes are cheap
FLAT = 1e-10  # a curvature, in units of each parameter's own
SLIGHT = 1e-4  # of the constant's height: a gain that is worth no longer step
UNSETTLED = 0.1  # of that height: with more to gain, the coefficients step alone
LONG = 0.1  # of the predictions' scale: a step that gains next to nothing and is so long shows a ray
#: How many times its start a parameter must be: to be suspected of running away, to be blamed for a fit that fell
#: short, and to end the search before it overflows.
FAR, BLAMED, ENDLESS = 4.0, 1e6, 1e40


def solve_jointly(
    problem: LinearProblem, start: Array | None = None, own: Array | None = None, loop: Settings | None = None
) -> Solution:
    """As `solve`, which is all that it is for a loss with no parameters to fit."""
    loss, loop = problem.loss, loop or Settings()
    if not isinstance(loss, ParametricLoss) or loss.held:
        return solve(problem, start, own, loop)
    search, objective = _Search(problem, _first_iterate(problem, start, own), loop.tol), problem.objective()
    if (first := search.now.solution) is None:
        run = Run(objective, search.now.point, loop, ENOUGH_ITERATIONS)
    else:
        _, params, cost = first.run.history.entries[0]
        run = Run(objective, Point(params, cost, np.zeros_like(params)), loop, ENOUGH_ITERATIONS)
        run.record(first.point)
    if run.ending is None:
        descend(objective, search, run, search.arrived)
    return search.result(run)


def _takes_bare_steps(problem: LinearProblem) -> bool:
    """Whether a step needs no solve after it."""
    return problem.penalty.is_smooth and not problem.loss.opaque and not problem.wide


def _objective(problem: LinearProblem) -> LinearObjective:
    """For a bare step, a cheap Hessian comes in the same pass as the cost."""
    return measuring_along(problem, problem.objective()) if _takes_bare_steps(problem) else problem.objective()


def _first_iterate(problem: LinearProblem, start: Array | None, own: Array | None) -> "_Iterate":
    none = np.zeros(len(problem.loss.parameter_names), bool)
    if _takes_bare_steps(problem):
        problem = replace(problem, may_polish=False)  # the steps in both do that
        objective, baseline = _objective(problem), problem.baseline
        offered = (objective.at(problem.penalty.clip(params)) for params in (start, own) if params is not None)
        point = next((point for point in offered if point.cost < baseline.cost), None)
        point = point or objective.at(problem.penalty.clip(baseline.constant))
        if math.isfinite(point.cost):
            return _Iterate(problem, point, none)
    solution = solve(problem, start, own)
    return _Iterate(problem, solution.point, none, solution)


class _Step(NamedTuple):
    of_loss: Array
    of_coefficients: Array
    gap: float  # what it is expected to gain
    bends_down: bool


@dataclass(frozen=True, eq=False)
class _Iterate:
    problem: LinearProblem  # with no solution, its baseline was measured for the loss at an earlier point
    point: Measured
    runaway: Array  # for each parameter
    solution: Solution | None = None

    @property
    def loss(self) -> ParametricLoss:
        assert isinstance(self.problem.loss, ParametricLoss)
        return self.problem.loss

    @cached_property
    def allowed(self) -> float:
        """As a scale runs away the constant's height does too, and would excuse any gap as rounding."""
        most = KINK_TOLERANCE * max(abs(self.point.cost), 1)
        return min(self.problem.baseline.allowed(self.problem.height(self.point)), most)

    @cached_property
    def profile(self) -> Profile:
        """A sample's Hessian will do for a bare step. The verdict and the errors need that of all rows."""
        problem = self.problem
        is_rough = self.solution is None and not self.point.along and problem.samples
        guide = problem.samples[-1] if is_rough else problem.data.all
        return profile_at(problem, self.point, not _takes_bare_steps(problem), guide)

    @cached_property
    def step(self) -> _Step:
        """Newton's, downhill whatever the curvature, among the parameters that no limit holds back."""
        profile, (low, high) = self.profile, self.loss.limits
        blocked = np.where(profile.gradient > 0, low >= self.loss.point, high <= self.loss.point) | (low == high)
        own_gain = float(-self.point.gradient @ profile.to_minimum / 2)
        if own_gain > UNSETTLED * self.problem.baseline.constant_height and not self.loss.has_thresholds:
            blocked[:] = True  # a scale would move to suit residuals that are about to shrink
        values, lines = profile.inverse(identified(self.loss) & ~blocked & ~self.runaway)
        step = -(lines @ profile.gradient / np.maximum(abs(values), FLAT)) @ lines
        gap = own_gain - profile.gradient @ step / 2
        return _Step(step, profile.to_minimum - step @ profile.followers, float(gap), bool((values < -SLIGHT).any()))

    @property
    def room(self) -> float:
        """How many times the step fits before a parameter meets its limit."""
        step, (low, high) = self.step.of_loss, self.loss.limits
        distances = np.where(step < 0, low, high) - np.array(self.loss.point)
        return float((distances[step != 0] / step[step != 0]).min(initial=math.inf))

    def at(self, loss: ParametricLoss, params: Array) -> "_Iterate | None":
        """None where the cost has no meaning."""
        if not loss.is_valid:
            return None
        problem = self.problem.with_baseline(replace(self.problem.baseline, loss=loss))
        point = _objective(problem).at(params)
        return _Iterate(problem, point, self.runaway) if math.isfinite(point.cost) else None

    def moved(self, length: float) -> "_Iterate | None":
        """The coefficients follow the parameters only as far as their limits let those go."""
        loss = self.loss.at(np.clip(self.loss.point + length * self.step.of_loss, *self.loss.limits))
        change = length * self.profile.to_minimum - np.subtract(loss.point, self.loss.point) @ self.profile.followers
        return self.at(loss, self.problem.penalty.clip(self.point.params + change))

    def solved(self, tol: float | None) -> "_Iterate":
        problem, params = self.problem, self.point.params
        baseline = baseline_near(problem.data, self.loss, tol, problem.penalty, params)
        solution = solve(problem.with_baseline(baseline), own=params)
        return _Iterate(solution.problem, solution.point, self.runaway, solution)


def _cost(iterate: _Iterate | None) -> float:
    return math.inf if iterate is None else iterate.point.cost


class _Search:
    """A method of the loop."""

    def __init__(self, problem: LinearProblem, first: _Iterate, tol: float | None) -> None:
        self.problem, self.now, self.tol = problem, first, tol
        self.start = np.array(first.loss.point)
        self.last_gap = math.inf
        self.first_height = first.problem.baseline.constant_height

    @property
    def height(self) -> float:
        return min(self.first_height, self.now.problem.baseline.constant_height)

    @property
    def polish(self) -> float:
        """The share of the accepted gap to go on to."""
        return POLISH if self.problem.polishes() or self.now.loss.opaque else 1.0

    def arrived(self, point: Point) -> bool:
        if self._why_unbounded(ENDLESS) or self._ray() is not None:
            return True
        if self.now.solution is None or self.now.step.gap > self.now.allowed:
            return False
        if (runaway := self._runaway()).sum() > self.now.runaway.sum():
            self.now = replace(self.now, runaway=runaway)
        return self.now.step.gap <= self.now.allowed * self.polish

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        now = self.now
        following, length = self._line_search()
        goes_well = length > WHOLE_STEP and now.step.gap < self.last_gap / 2
        self.last_gap = now.step.gap
        if following is not None and goes_well and self._is_far() and _takes_bare_steps(now.problem):
            self.now = following
            return following.point
        if following is None and now.solution is not None:
            return None
        try:
            following = (following or now).solved(self.tol)
        except InputError:  # so far out, a user's loss may no longer depend on the prediction
            if now.solution is None:
                raise
            return None
        assert following.solution is not None
        if now.solution is not None and not following.point.cost < now.point.cost and following.solution.ray is None:
            return None
        self.now = following
        return following.point

    def _is_far(self) -> bool:
        """Whether one more step would leave too large a gap. Each squares it, as a share of the height."""
        return self.now.step.gap > self.height * math.sqrt(self.now.problem.baseline.tolerance * self.polish)

    def _line_search(self) -> tuple[_Iterate | None, float]:
        """Halved until the cost falls. Far from its best value a scale needs many Newton steps, so it may double."""
        now, length = self.now, 1.0
        before, found = now.point.cost, now.moved(1.0)
        if _cost(found) < before:
            # A limit can be a local minimum, as Poisson's is, and a step that it stops may have passed a lower one.
            if 0 < now.room < 1 and _cost(halfway := now.moved(now.room / 2)) < _cost(found):
                return halfway, now.room / 2
            gain = before - _cost(found)
            while gain > SLIGHT * self.height and before - _cost(found) > 1.1 * now.step.gap and length < LONGEST:
                farther = now.moved(2 * length)
                gain = _cost(found) - _cost(farther)
                if gain > 0:
                    found, length = farther, 2 * length
            return found, length
        for _ in range(MOST_HALVINGS if now.step.gap > now.allowed else 0):
            length /= 2
            if _cost(found := now.moved(length)) < before:
                return found, length
        return None, 0.0

    def _ray(self) -> Array | None:
        """The columns along which the cost falls for ever, alone or as thresholds move apart."""
        now, problem = self.now, self.now.problem
        if now.solution is None:
            return None
        if now.solution.ray is not None or not now.loss.has_thresholds or now.step.gap > 1e-2 * SLIGHT * self.height:
            return now.solution.ray
        columns = problem.data.columns
        moves = np.append(abs(now.step.of_coefficients[:-1]) * (columns.highest - columns.lowest), 0.0)
        moves *= (problem.penalty.l2 == 0) & (problem.penalty.l1 == 0)
        stays_long = moves.max() > LONG * problem.baseline.scale and abs(now.step.of_loss).max() > LONG
        return moves > 1e-2 * moves.max() if stays_long else None

    def _runaway(self) -> Array:
        """The parameters that have gone far, and might as well go twice as far."""
        now, point = self.now, np.array(self.now.loss.point)
        runaway = now.runaway.copy()
        for j in np.flatnonzero(~runaway & (abs(point) > FAR * np.maximum(abs(self.start), 1.0))):
            doubled = now.at(now.loss.at(point * (1 + np.eye(len(point))[j])), now.point.params)
            runaway[j] = abs(_cost(doubled) - now.point.cost) <= FAR * now.allowed
        return runaway

    def result(self, run: Run) -> Solution:
        if self.now.solution is None:  # cut short: the certificate still has to speak of the coefficients
            self.now = self.now.solved(self.tol)
            run.point = self.now.point
        now, ray = self.now, self._ray()
        solution, problem, point = now.solution, now.problem, now.point
        assert solution is not None
        names = np.array(now.loss.parameter_names)
        loss = replace(now.loss, held=True, runaway=tuple(names[now.runaway].tolist()))
        converged = ray is None and now.step.gap <= now.allowed and not now.step.bends_down
        is_proven = loss.unimodal_if_penalised if problem.penalty.shrinks else loss.unimodal
        unbounded = self._why_unbounded(ENDLESS if converged and solution.certificate.converged else BLAMED)
        converged = converged and not unbounded
        if loss.has_thresholds:
            intercept = problem.coordinates.in_data_units(point.params)[-1]
            loss, point = loss.at(loss.point - intercept), _lowered(point, intercept)
            run.in_data_units = partial(_less_intercept, run.in_data_units, intercept)
        problem = problem.with_baseline(replace(problem.baseline, loss=loss))
        found = LossSearch(converged, now.step.gap, is_proven, now.profile, unbounded)
        best = point if converged and solution.best is not None else None
        method = f"{solution.method}, in Newton's method for the loss's parameters"
        return replace(
            solution, problem=problem, run=run, point=point, method=method, ray=ray, best=best, of_loss=found
        )

    def _why_unbounded(self, factor: float) -> str | None:
        loss = self.now.loss
        for name, start, end in zip(loss.parameter_names, self.start, loss.point, strict=True):
            if start and end and not 1 / factor < abs(end / start) < factor:
                return (
                    f"There is no minimum: the cost keeps falling as the loss's {name} runs to "
                    f"{loss.parameters[name]:.3g} and beyond. Either the columns fit the target exactly, or the loss "
                    "lacks a term that holds it back."
                )
        return None


def _lowered(point: Measured, intercept: float) -> Measured:
    """The same fit, once the thresholds have moved in the intercept's place."""
    moved = Measured(np.append(point.params[:-1], point.params[-1] - intercept), point.cost, point.gradient)
    moved.mean_loss = point.mean_loss
    return moved


def _less_intercept(in_data_units: Callable[[Array], Array], intercept: float, params: Array) -> Array:
    """So that every point of the path goes with the last thresholds."""
    params = np.array(in_data_units(params))
    params[..., -1] -= intercept
    return params
