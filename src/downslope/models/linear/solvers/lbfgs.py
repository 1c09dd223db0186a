"""For so many parameters that their Hessian would cost more than the passes it saves: L-BFGS as Newton's model."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.descent import Point, StepMemory
from downslope.models.linear import policy
from downslope.models.linear.hessian import NullSpace, as_kronecker, as_products
from downslope.models.linear.hessian.covariances import SharedCovariance
from downslope.models.linear.hessian.kronecker import suits_kronecker
from downslope.models.linear.hessian.passes import HessianWeights
from downslope.models.linear.measuring import even_curvature
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.solvers.newton import ProximalNewton
from downslope.models.linear.solvers.proposals import proved_by_gradient
from downslope.models.linear.solvers.second_order import line_search
from downslope.models.linear.subproblem.model import LocalModel, NewtonStep
from downslope.models.linear.subproblem.quadratic_model import QuadraticModel, smooth_step

FIRST_PATIENCE = 2  # slow steps. It triples with each preconditioner, since the Hessian changes ever less


@dataclass(eq=False)
class QuasiNewtonModel(LocalModel):
    """A rough inverse of the Hessian, corrected to agree with the last steps. The penalty must be smooth."""

    precondition: Callable[[Array], Array]
    memory: StepMemory
    null_space: NullSpace
    method: str
    patience: float = math.inf
    rescales: bool = False  # whether the preconditioner has the right shape but not the right size
    covariance: SharedCovariance | None = None  # that the classes share
    covariance_age: int = 0  # in steps
    decrement: float = math.inf  # of the last step
    pace: float = 1.0  # that over the one before

    def step(self, point: Point) -> NewtonStep:
        direction = self.memory.direction(point.gradient, self.precondition, self.rescales)
        step = smooth_step(point, self.null_space.smallest(direction))
        self.pace, self.decrement = min(step.decrement / (self.decrement or 1e-300), 1.0), step.decrement
        return step

    def learn(self, before: Point, after: Point) -> None:
        self.memory.remember(before, after)
        self.covariance_age += 1


def lbfgs(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    return proved_by_gradient(problem, _while_gaining(problem, params))


def _while_gaining(problem: LinearProblem, params: Array) -> Iterator[tuple[Measured, float, str]]:
    """It ends when so many steps have failed to gain a digit: few where a matrix could take over, and else many."""
    most_in_matrix = policy.MOST_COUPLED_IN_MATRIX if problem.loss.coupled else policy.MOST_IN_MATRIX
    no_matrix = problem.precondition is not None or problem.movable.sum() * problem.loss.outputs > most_in_matrix
    recent = deque[float](maxlen=policy.QUASI_NEWTON_PATIENCE[bool(no_matrix)])
    method = ProximalNewton(problem.objective(), partial(_model, problem), line_search=line_search(problem))
    for iterate in method.iterates(params):
        recent.append(iterate.step.decrement)
        yield iterate.point, iterate.step.decrement, iterate.model.method
        if len(recent) == recent.maxlen and not recent[-1] < 0.1 * recent[0]:
            return


def _model(
    problem: LinearProblem, objective: LinearObjective, point: Measured, radius: float, last: QuasiNewtonModel | None
) -> QuasiNewtonModel:
    """A new preconditioner, with the last model's memory; or the last model, if at its pace the end is near."""
    if last is not None and last.pace > 0:
        ahead = last.decrement * last.pace**policy.STEPS_WORTH_A_PRECONDITIONER
        if ahead <= problem.aim(problem.height(point)):
            return last
    data, loss, null_space = problem.data, problem.loss, problem.null_space
    memory = StepMemory(10 if len(point.params) < 500_000 else 5) if last is None else last.memory
    if problem.precondition is not None:
        method = "descent preconditioned by a curvature at hand"
        return QuasiNewtonModel(problem.precondition, memory, null_space, method)

    columns, covariance, age = np.flatnonzero(problem.movable), None, 0
    weighting = HessianWeights(data.line(point.params), loss, coupled=loss.coupled, compiled=data.compiled)
    if suits_kronecker(data.all, weighting, columns):
        at_hand = _covariance_at_hand(problem, columns, last)
        curvature = as_kronecker(data.all, weighting, columns, at_hand)
        covariance = curvature.parts[0].covariance
        if last is not None and at_hand is not None:
            age = last.covariance_age
        method = "descent preconditioned by a curvature that the classes share"
    else:
        even = even_curvature(problem, weighting)
        known = replace(data.exact_columns, weight=even * data.weight) if even else None
        curvature = as_products(data.all, weighting, columns, null_space, known)
        method = "descent preconditioned by the columns' own curvatures"
    patience = math.inf if loss.quadratic else FIRST_PATIENCE if last is None else 3 * last.patience
    precondition = QuadraticModel(curvature, problem.penalty).precondition
    return QuasiNewtonModel(precondition, memory, null_space, method, patience, True, covariance, age)


def _covariance_at_hand(
    problem: LinearProblem, columns: Array, last: QuasiNewtonModel | None
) -> SharedCovariance | None:
    """At first the columns' own. One is kept until the passes since have cost as many multiplications as it."""
    if last is None:
        gram = problem.null_space.rough_gram
        return None if gram is None or problem.warm else SharedCovariance.of_gram(gram, columns)
    rows = problem.data.rows
    in_passes = 4 * last.covariance_age * problem.loss.outputs
    return last.covariance if in_passes < min(rows.n_values / rows.n_rows, rows.n_rows) else None
