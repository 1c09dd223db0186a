"""Newton's method: step to the minimum of the quadratic model, and search along that line.

The gradient always comes from all of the objective's rows. The curvature may come from a sample of them, or from an
earlier point, and the last steps then correct it (L-BFGS).
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.descent import StepMemory, search_line
from downslope.models.linear import policy
from downslope.models.linear.certificate import CorrectedSlopes
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian import Curvature
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.hessian.passes import hessian_products
from downslope.models.linear.measuring import is_worth_measuring_often, measure, measuring_along
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.subproblem.quadratic_model import QuadraticModel, Step, most_urgent

FARTHEST = 1e8  # scales: the damping's largest radius
MOST_IDLE_STEPS = 6
WHOLE_STEP = 0.3  # a line search that keeps more of a step than this has borne the model out


class Iterate(NamedTuple):
    objective: LinearObjective
    point: Measured
    model: QuadraticModel
    step: Step
    radius: float

    @property
    def width(self) -> float:
        return getattr(self.objective.loss, "width", 0.0)

    @property
    def caution(self) -> float:
        """A sample's slopes must change this many times as much as those of all rows would."""
        return self.objective.rows.weight / self.model.curvature.rows.weight

    def dual_point(self) -> CorrectedSlopes:
        """The slopes that the model expects at its minimum, where they balance the penalty's."""
        curvature, point, direction = self.model.curvature, self.point, self.step.direction
        if not curvature.is_matrix:
            direction = self.model.minimise(point.params, point.gradient, self._tolerance()).direction
            direction = self.model.balanced(point.gradient, direction)
        left = abs(self.step.decrement) * curvature.error**2
        while (
            left > 1e-27 * abs(point.cost) > 0
        ):  # the slopes must balance to far more digits than single precision has
            direction, left = direction - self.model.solve(self._imbalance(direction)), left * curvature.error**2
        table = self.caution * direction.reshape(self.objective.loss.outputs, -1)
        return CorrectedSlopes(curvature.rows, self.width, partial(curvature.bending.changes, table))

    def _imbalance(self, direction: Array) -> Array:
        """The gradient that the exact curvature expects after this step, for one output."""
        curvature = self.model.curvature
        work = partial(hessian_products, bending=curvature.bending, outputs=range(1), tables=direction[None, None])
        change = curvature.rows.rows.reduce(work)[0].ravel() / curvature.rows.weight
        return self.point.gradient + change + self.model.penalty.l2 * direction

    def _tolerance(self) -> float:
        """Under l2 what conjugate gradients leave of the gradient only adds to the gap."""
        penalty = self.model.penalty
        return 1e-4 if penalty.is_smooth and penalty.free.sum() <= self.objective.loss.outputs else 0.0


def newton(
    problem: LinearProblem,
    objective: LinearObjective,
    params: Array,
    guide: Subset | None = None,
    curvature: Curvature | None = None,
    radius: float | None = None,
    sturdy: bool = False,
) -> Iterator[Iterate]:
    """Ends where no step helps, or where the curvature of a `guide`, which is a sample, has proven a poor one.

    `curvature` is one at hand. `sturdy` measures it at every step, and as a matrix at almost any cost.
    """
    loss, guide = objective.loss, guide or objective.rows
    guided, size = guide is not objective.rows, problem.factored_size * loss.outputs
    radius = _first_radius(problem, sturdy) if radius is None else radius
    every_step = not guided and not loss.quadratic and (sturdy or is_worth_measuring_often(objective, size))
    # On a cluster, measuring the curvature of all rows is cheaper than one more pass.
    hurried = guided and objective.rows.rows.remote and size <= policy.MOST_MEASURED_ALONG
    patience = 0 if hurried else policy.patience(guide.rows, size, guide.compiled)
    memory, model = StepMemory(), None if curvature is None else _model(problem, objective, curvature)
    slow, idle, previous, crawling = 0, 0, math.inf, False

    point = (measuring_along(problem, objective, radius) if every_step and model is None else objective).at(params)
    while math.isfinite(point.cost) and np.isfinite(point.gradient).all():
        columns = _working_set(problem, objective, point, model)
        if fresh := model is None or columns is not None:
            columns = np.flatnonzero(problem.movable) if columns is None else columns
            model = _model(problem, objective, measure(problem, objective, guide, point, columns, radius, sturdy))
            memory.steps.clear()
        assert model is not None
        step = _step(problem, model, point, careful=sturdy or crawling)
        if loss.kinked and radius == math.inf and step.decrement > problem.height(point):
            radius, model = _first_radius(problem, sturdy), None  # it promises too much: some column has no curved row
            continue
        crawling = crawling or 1e-6 * problem.baseline.constant_height > step.decrement > 0.1 * previous
        slow += not fresh and not step.decrement <= (0.03 if hurried else 0.1) * previous
        if slow > patience and not loss.quadratic and not guided:
            model, slow = None, 0
            continue
        iterate = Iterate(objective, point, model, step, radius)
        yield iterate
        if guided and slow > patience:
            return

        direction, noise, wider = step.direction, _noise(problem, model, point), _wider(problem, iterate)
        if memory.steps:
            direction = problem.null_space.smallest(memory.direction(point.gradient, model.solve, rescale=False))
        measuring = measuring_along(problem, objective, wider) if every_step else objective
        following = _off_saddle(problem, objective, point, model, step)
        if following is None and step.decrement <= noise:  # too close for a search to judge
            following = measuring.at(point.params + direction if memory.steps else step.target)
            following = following if following.cost <= point.cost + noise + point.fenchel_gap else None
        elif following is None:
            following = _search(problem, measuring, point, direction, noise, flatness=0.9 if guided else 0.2)

        gained = following is not None and following.cost < point.cost - noise
        idle = 0 if gained or step.decrement < 0.5 * previous else idle + 1
        if idle > MOST_IDLE_STEPS or (guided and following is None):
            return
        if following is None or np.array_equal(following.params, point.params):
            if fresh or loss.quadratic:
                return
            model = None
            continue
        taken = float(np.linalg.norm(following.params - point.params) / (np.linalg.norm(direction) or 1.0))
        radius = _next_radius(problem, iterate, wider, taken)
        slow += not (fresh or guided or 0.9 < taken < 1.1)  # mending an old curvature's step took passes
        if (guided or not (every_step or loss.quadratic)) and objective.penalty.is_smooth:
            memory.remember(point, following)
        if every_step or not (model.curvature.is_matrix or loss.quadratic):
            model = None
            following.along = following.along if taken > WHOLE_STEP else ()  # it was measured with too little damping
        point, previous = following, step.decrement


def _model(problem: LinearProblem, objective: LinearObjective, curvature: Curvature) -> QuadraticModel:
    return QuadraticModel(curvature, objective.penalty, problem.baseline.convex)


def _step(problem: LinearProblem, model: QuadraticModel, point: Measured, careful: bool) -> Step:
    """With no part along a direction that changes no prediction."""
    step = model.minimise(point.params, point.gradient, 0.0 if careful and model.curvature.is_matrix else 0.03)
    if not len(problem.null_space.basis):
        return step
    direction = problem.null_space.smallest(step.direction)
    return Step(direction, step.target + (direction - step.direction), step.decrement)


def _first_radius(problem: LinearProblem, sturdy: bool) -> float:
    """A loss with straight parts has no curvature there to keep a step short."""
    loss, scale = problem.loss, problem.baseline.scale
    return math.inf if loss.quadratic else scale * (10 if loss.cornered or loss.kinked or sturdy else 1e3)


def _wider(problem: LinearProblem, iterate: Iterate) -> float:
    """The radius if this step succeeds. On straight parts damping spoils dual point, so there it fades with the gap."""
    loss, scale, radius = problem.loss, problem.baseline.scale, 10 * iterate.radius
    if loss.cornered and not loss.kinked:
        radius = max(radius, scale * problem.height(iterate.point) / (abs(iterate.step.decrement) or 1e-300))
    return min(radius, FARTHEST * scale)


def _next_radius(problem: LinearProblem, iterate: Iterate, wider: float, taken: float) -> float:
    """`taken` is the share of the step that the line search kept."""
    loss, scale = problem.loss, problem.baseline.scale
    if loss.quadratic:
        return iterate.radius
    if loss.kinked and loss.cornered and iterate.objective.rows is not problem.data.all:
        return math.inf if taken > WHOLE_STEP else 10 * scale  # with no damping, few rows need measuring
    radius = wider if taken > WHOLE_STEP else iterate.radius * max(taken, 1e-3)
    return max(radius, scale / 3) if loss.kinked else radius


def _working_set(
    problem: LinearProblem, objective: LinearObjective, point: Measured, model: QuadraticModel | None
) -> Array | None:
    """Under L1 most of many columns stay at zero. The others, unless the model at hand covers them."""
    penalty, outputs = objective.penalty, objective.loss.outputs
    if (
        penalty.is_smooth
        or problem.factored_size <= policy.WORKING_SET_FROM
        or (objective.rows.eliminated and not problem.wide and not objective.loss.coupled)
    ):
        return None
    in_use = penalty.differentiable(point.params).reshape(outputs, -1).any(axis=0)
    slopes = abs(penalty.least_subgradient(point.params, point.gradient)).reshape(outputs, -1).max(axis=0)
    urge = ~in_use * slopes / np.maximum(np.append(problem.data.columns.spread, 1.0), SMALLEST)
    columns = np.flatnonzero(in_use | most_urgent(urge, max(100, int(in_use.sum()))))
    if model is not None and np.isin(columns, model.curvature.columns).all():
        return None
    return columns if len(columns) else np.flatnonzero(problem.movable)[:1]


def _noise(problem: LinearProblem, model: QuadraticModel, point: Measured) -> float:
    """How much rounding can raise the cost on a good step."""
    squared = 16 * EPSILON**2 * (float(model.diagonal @ point.params**2) + model.curvature.mean * problem.loss.fades)
    return (
        squared + 2 * math.sqrt(squared * abs(point.cost - problem.baseline.perfect)) + 64 * EPSILON * abs(point.cost)
    )


def _search(
    problem: LinearProblem, objective: LinearObjective, point: Measured, direction: Array, noise: float, flatness: float
) -> Any:
    # The true cost may rise while the smoothed one falls. Among several valleys, that could lead out of this one.
    slack = noise + min(point.fenchel_gap, problem.baseline.constant_height) * (
        1.0 if problem.baseline.convex else 0.01
    )
    if objective.penalty.is_smooth:
        return search_line(objective, point, direction, flatness, slack)
    # The bottom may be a kink of the penalty, where no slope is level. A smoothed loss needs to come near it even so.
    return search_line(objective, point, direction, flatness, slack, 1.0, weak=not problem.loss.kinked)


def _off_saddle(
    problem: LinearProblem, objective: LinearObjective, point: Measured, model: QuadraticModel, step: Step
) -> Measured | None:
    """Where the gradient shows no way down but the curvature does."""
    if problem.baseline.convex or step.decrement > 1e-4 * (height := problem.height(point)):
        return None
    if (downhill := model.downhill()) is None:
        return None
    for length in math.sqrt(height) * np.array([1, -1, 0.1, -0.1, 0.01, -0.01]):
        trial = objective.at(point.params + length * downhill)
        if trial.cost < point.cost - 1e-4 * length**2 and np.isfinite(trial.gradient).all():
            return trial
    return None
