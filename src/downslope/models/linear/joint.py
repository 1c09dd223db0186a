"""A loss's own parameters u, fitted with the coefficients b: Newton's method on the profile of the cost.

At each u the linear solver finds b, and proves it. With the joint curvature [[A, B], [Bᵀ, D]], b follows a change of
u by -A⁻¹ B, and the profile's curvature is D - Bᵀ A⁻¹ B.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Penalty
from downslope.costs.parametric import ParametricLoss
from downslope.descent import KINK_TOLERANCE, Objective, Point, Run, descend
from downslope.errors import InputError
from downslope.models.linear.data import Data
from downslope.models.linear.data.null_model import Baseline
from downslope.models.linear.measuring import measure
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.passes import LinearPredictor, predicted, summed_rows
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solve import LossSearch, Solution, solve
from downslope.rows import Block, add_up
from downslope.settings import Settings

ENOUGH_ITERATIONS = 100
MOST_HALVINGS, LONGEST = 40, 1024.0  # in a line search
HELD_AT_ONCE = 65_536  # numbers, one for each row and parameter
WIDTH = 1e-3  # of the predictions' scale, over which a user's loss is differenced
POLISH = 1e-4  # of the accepted gap, where passes are cheap
MOST_FOLLOWED = 100.0  # times a parameter's own curvature. With more, A is only rounding
FLAT = 1e-10  # a curvature, in units of each parameter's own
SLIGHT = 1e-4  # of the constant's height: a gain that is worth no longer step
LONG = 0.1  # of the predictions' scale: a step that gains next to nothing and is so long shows a ray
#: How many times its start a parameter must be: to be suspected of running away, to be blamed for a fit that fell
#: short, and to end the search before it overflows.
FAR, BLAMED, ENDLESS = 4.0, 1e6, 1e40

#: From the rows, a loss, the tolerance, the penalty and some good parameters.
BaselineNear = Callable[[Data, Loss, float | None, Penalty, Array], Baseline]


class Profile(NamedTuple):
    """The derivatives of the lowest cost in the loss's parameters."""

    gradient: Array
    curvature: Array
    own_curvatures: Array  # the diagonal of D, which sets the units
    followers: Array  # A⁻¹ B, with a line for each parameter

    def inverse(self, among: Array) -> tuple[Array, Array]:
        """The curvature's eigenvalues in those units, and lines such that its inverse is the sum of line² / value."""
        units = np.sqrt(np.where(self.own_curvatures > 0, self.own_curvatures, 1.0))[among]
        values, vectors = np.linalg.eigh(self.curvature[np.ix_(among, among)] / np.outer(units, units))
        lines = np.zeros((len(values), len(among)))
        lines[:, among] = vectors.T / units
        return values, lines


def differenced(problem: LinearProblem) -> LinearObjective:
    """The objective whose slopes and curvatures have the most digits."""
    return problem.objective(width=WIDTH * problem.baseline.scale * problem.loss.opaque)


def profile_at(problem: LinearProblem, point: Measured) -> Profile:
    """Two passes. A coefficient that a bound or the lasso holds doesn't follow."""
    objective, data, penalty, params = differenced(problem), problem.data, problem.penalty, point.params
    work = partial(_sums, objective.loss, objective.line(params), data.compiled)
    gradient, own, crossed = (np.nan_to_num(total / data.weight) for total in data.rows.reduce(work))
    moves = problem.movable & (params > penalty.low) & (params < penalty.high) & ((params != 0) | (penalty.l1 == 0))
    followers = np.zeros_like(crossed)
    if moves.any():
        hessian = measure(problem, objective, data.all, point, np.flatnonzero(moves), math.inf).parts[0]
        solver = hessian.solver(penalty.l2[moves], np.ones(moves.sum(), bool), 1e-8)
        followers[:, moves] = np.nan_to_num([solver(line) for line in crossed[:, moves]])
    if (abs(np.vecdot(followers, crossed)) > MOST_FOLLOWED * abs(own.diagonal())).any():
        followers[:] = 0.0
    return Profile(gradient, own - followers @ crossed.T, abs(own.diagonal()), followers)


def _sums(loss: Loss, line: LinearPredictor, compiled: bool, block: Block) -> tuple[Array, ...]:
    assert isinstance(loss, ParametricLoss)

    def of_piece(piece: Block) -> tuple[Array, Array, Array]:
        weights = piece.row_weights()
        scores, crossed, curvature = loss.derivatives(piece.y, predicted(piece, line, compiled), weights)
        return weights @ scores, curvature, summed_rows(piece, line.shift, crossed * weights[:, None], compiled)

    with np.errstate(all="ignore"):
        return add_up(map(of_piece, block.split(max(HELD_AT_ONCE // len(loss.point), 256))))


def identified(loss: ParametricLoss) -> Array:
    """Moving all thresholds is the same as moving the intercept, so the first stays where it is."""
    return np.arange(len(loss.point)) >= loss.has_thresholds


def solve_jointly(
    problem: LinearProblem,
    baseline_near: BaselineNear,
    start: Array | None = None,
    own: Array | None = None,
    loop: Settings | None = None,
) -> Solution:
    """As `solve`, which is all that it is for a loss with no parameters to fit."""
    loss, loop = problem.loss, loop or Settings()
    if not isinstance(loss, ParametricLoss) or loss.held:
        return solve(problem, start, own, loop)
    search = _Search(solve(problem, start, own), baseline_near, loop.tol)
    objective, first = problem.objective(), search.now.solution
    _, params, cost = first.run.history.entries[0]
    run = Run(objective, Point(params, cost, np.zeros_like(params)), loop, ENOUGH_ITERATIONS)
    run.record(first.point)
    if run.ending is None:
        descend(objective, search, run, search.arrived)
    return search.result(run)


class _Step(NamedTuple):
    of_loss: Array
    of_coefficients: Array
    gap: float  # what it is expected to gain
    bends_down: bool


@dataclass(frozen=True, eq=False)
class _Iterate:
    solution: Solution
    runaway: Array  # for each parameter

    @property
    def problem(self) -> LinearProblem:
        return self.solution.problem

    @property
    def loss(self) -> ParametricLoss:
        assert isinstance(self.problem.loss, ParametricLoss)
        return self.problem.loss

    @cached_property
    def allowed(self) -> float:
        """As a scale runs away the constant's height does too, and would excuse any gap as rounding."""
        point = self.solution.point
        return min(self.problem.baseline.allowed(self.problem.height(point)), KINK_TOLERANCE * max(abs(point.cost), 1))

    @cached_property
    def step(self) -> _Step:
        """Newton's, downhill whatever the curvature, among the parameters that no limit holds back."""
        profile, (low, high) = profile_at(self.problem, self.solution.point), self.loss.limits
        blocked = np.where(profile.gradient > 0, low >= self.loss.point, high <= self.loss.point) | (low == high)
        values, lines = profile.inverse(identified(self.loss) & ~blocked & ~self.runaway)
        step = -(lines @ profile.gradient / np.maximum(abs(values), FLAT)) @ lines
        return _Step(
            step, -step @ profile.followers, float(-profile.gradient @ step / 2), bool((values < -SLIGHT).any())
        )

    def cost_at(self, loss: ParametricLoss, params: Array) -> float:
        if not loss.is_valid:
            return math.inf
        cost = replace(self.problem.objective(), loss=loss).at(params).cost
        return cost if math.isfinite(cost) else math.inf

    def moved(self, length: float) -> tuple[ParametricLoss, Array]:
        loss = self.loss.at(np.clip(self.loss.point + length * self.step.of_loss, *self.loss.limits))
        return loss, self.problem.penalty.clip(self.solution.point.params + length * self.step.of_coefficients)


class _Search:
    """A method of the loop, whose every step ends with a whole solve for the coefficients."""

    def __init__(self, first: Solution, baseline_near: BaselineNear, tol: float | None) -> None:
        self.baseline_near, self.tol = baseline_near, tol
        self.now = _Iterate(first, np.zeros(len(first.problem.loss.parameter_names), bool))
        self.start = np.array(self.now.loss.point)
        self.first_height = first.problem.baseline.constant_height

    @property
    def slight(self) -> float:
        return SLIGHT * min(self.first_height, self.now.problem.baseline.constant_height)

    def arrived(self, point: Point) -> bool:
        if self._why_unbounded(ENDLESS) or self._ray() is not None:
            return True
        if self.now.step.gap > self.now.allowed:
            return False
        if (runaway := self._runaway()).sum() > self.now.runaway.sum():
            self.now = replace(self.now, runaway=runaway)
        is_cheap = self.now.problem.polishes() or self.now.loss.opaque
        return self.now.step.gap <= self.now.allowed * (POLISH if is_cheap else 1.0)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        now = self.now
        if not (length := self._length()):
            return None
        loss, params = now.moved(length)
        try:
            baseline = self.baseline_near(now.problem.data, loss, self.tol, now.problem.penalty, params)
        except InputError:  # so far out, a user's loss may no longer depend on the prediction
            return None
        solution = solve(now.problem.with_baseline(baseline), own=params)
        if not solution.point.cost < now.solution.point.cost and solution.ray is None:
            return None
        self.now = replace(now, solution=solution)
        return solution.point

    def _length(self) -> float:
        """Halved until the cost falls. Far from its best value a scale needs many Newton steps, so it may double."""
        now, length = self.now, 1.0
        before, cost = now.solution.point.cost, now.cost_at(*now.moved(1.0))
        if cost < before:
            gain = before - cost
            while gain > self.slight and before - cost > 1.1 * now.step.gap and length < LONGEST:
                gain = cost - now.cost_at(*now.moved(2 * length))
                if gain > 0:
                    length, cost = 2 * length, cost - gain
            return length
        for _ in range(MOST_HALVINGS if now.step.gap > now.allowed else 0):
            length /= 2
            if now.cost_at(*now.moved(length)) < before:
                return length
        return 0.0

    def _ray(self) -> Array | None:
        """The columns along which the cost falls for ever, alone or as thresholds move apart."""
        now, problem = self.now, self.now.problem
        if now.solution.ray is not None or not now.loss.has_thresholds or now.step.gap > 1e-2 * self.slight:
            return now.solution.ray
        columns = problem.data.columns
        moves = np.append(abs(now.step.of_coefficients[:-1]) * (columns.highest - columns.lowest), 0.0)
        moves *= (problem.penalty.l2 == 0) & (problem.penalty.l1 == 0)
        stays_long = moves.max() > LONG * problem.baseline.scale and abs(now.step.of_loss).max() > LONG
        return moves > 1e-2 * moves.max() if stays_long else None

    def _runaway(self) -> Array:
        """The parameters that have gone far, and might as well go twice as far."""
        now, point = self.now, np.array(self.now.loss.point)
        runaway, at = now.runaway.copy(), now.solution.point
        for j in np.flatnonzero(~runaway & (abs(point) > FAR * np.maximum(abs(self.start), 1.0))):
            doubled = now.loss.at(point * (1 + np.eye(len(point))[j]))
            runaway[j] = abs(now.cost_at(doubled, at.params) - at.cost) <= FAR * now.allowed
        return runaway

    def result(self, run: Run) -> Solution:
        now, ray = self.now, self._ray()
        solution, problem, point = now.solution, now.problem, now.solution.point
        names = np.array(now.loss.parameter_names)
        loss = replace(now.loss, held=True, runaway=tuple(names[now.runaway].tolist()))
        converged = ray is None and now.step.gap <= now.allowed and not now.step.bends_down
        is_proven = loss.unimodal_if_penalised if problem.penalty.shrinks else loss.unimodal
        unbounded = self._why_unbounded(ENDLESS if converged and solution.certificate.converged else BLAMED)
        converged = converged and not unbounded
        if loss.has_thresholds:
            loss, point = _without_intercept(problem, loss, point)
            run.point = point
        problem = problem.with_baseline(replace(problem.baseline, loss=loss))
        found = LossSearch(converged, now.step.gap, is_proven, unbounded)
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


def _without_intercept(
    problem: LinearProblem, loss: ParametricLoss, point: Measured
) -> tuple[ParametricLoss, Measured]:
    """The same fit, with the thresholds moved in its place."""
    intercept = problem.coordinates.in_data_units(point.params)[-1]
    moved = Measured(np.append(point.params[:-1], point.params[-1] - intercept), point.cost, point.gradient)
    moved.mean_loss = point.mean_loss
    return loss.at(loss.point - intercept), moved
