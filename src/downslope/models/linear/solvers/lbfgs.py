"""The route for so many parameters that a matrix of their curvature would cost more than the passes it saves."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.descent import StepMemory, search_line
from downslope.models.linear import policy
from downslope.models.linear.certificate import CorrectedSlopes
from downslope.models.linear.hessian import as_kronecker, as_products
from downslope.models.linear.hessian.covariances import Covariance, InMatrix
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.hessian.kronecker import KroneckerHessian, suits_kronecker
from downslope.models.linear.hessian.passes import Bending
from downslope.models.linear.measuring import by_intercepts, even_curvature
from downslope.models.linear.objective import Measured
from downslope.models.linear.passes import predicted, weighted
from downslope.models.linear.problem import LinearProblem, Proposal
from downslope.models.linear.single import in_single_precision, single_rounding
from downslope.models.linear.subproblem.quadratic_model import QuadraticModel


def lbfgs(problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """L-BFGS from a rough preconditioner, while it gains quickly. Under l2 a small gradient is proof enough."""
    exact, columns = problem.objective(), np.flatnonzero(problem.movable)
    objective = exact if problem.warm else in_single_precision(problem) or exact
    precondition = given = problem.precondition
    no_matrix = policy.MOST_COUPLED_IN_MATRIX if problem.loss.coupled else policy.MOST_IN_MATRIX
    patience = policy.QUASI_NEWTON_PATIENCE[bool(given) or len(columns) * problem.loss.outputs > no_matrix]
    memory, recent = StepMemory(10 if len(params) < 500_000 else 5), deque[float](maxlen=patience)
    point, guide = objective.at(params), _Guide(problem, columns)
    for steps in range(10_000):
        due = not problem.loss.quadratic and (steps in (3, 8) or steps % 25 == 0)
        if precondition is None or (due and not given and _is_slow(recent, problem.aim(problem.height(point)))):
            precondition = guide.measured(point, steps).precondition
        direction = problem.null_space.smallest(memory.direction(point.gradient, precondition, rescale=not given))
        recent.append(-float(point.gradient @ direction) / 2)
        height, rounding = problem.height(point), 0.0 if objective is exact else single_rounding(problem, point)
        if objective is not exact and not recent[-1] > max(rounding, problem.aim(height)):
            objective, point = exact, exact.at(point.params)
            continue
        near = recent[-1] <= problem.aim(height)
        vanishing = problem.loss.fades and height <= 1e-6 * problem.baseline.constant_height
        if problem.free[:-1].any() and (near or vanishing):  # a proof or a ray needs Newton's own step
            yield Proposal(point, guide.method)
            return
        polishing = problem.polishes() and recent[-1] > 1e-22 * height
        yield Proposal(point, guide.method, guide.dual_point(point) if near else None, polishing)
        following = search_line(objective, point, direction, slack=64 * EPSILON * abs(point.cost) + rounding)
        if following is not None and (len(recent) < patience or recent[-1] < 0.1 * recent[0]):
            memory.remember(point, following)
            point = following  # type: ignore[assignment]
        elif objective is exact:
            return
        else:
            objective, point = exact, exact.at(point.params)


class _Guide:
    """Measures preconditioners, and keeps what the next one and the proof can use."""

    def __init__(self, problem: LinearProblem, columns: Array) -> None:
        self.problem, self.columns = problem, columns
        self.method = "descent preconditioned by a curvature at hand"
        self.kronecker: KroneckerHessian | None = None
        self.covariance_from = 0  # the step

    def measured(self, point: Measured, step: int) -> QuadraticModel:
        problem, data, loss = self.problem, self.problem.data, self.problem.loss
        bending = Bending(data.line(point.params), loss, coupled=loss.coupled, compiled=data.compiled)
        if suits_kronecker(data.all, bending, self.columns):
            covariance = self._covariance_at_hand(step)
            curvature = as_kronecker(data.all, bending, self.columns, covariance)
            self.kronecker = curvature.parts[0]  # type: ignore[assignment]
            self.covariance_from = step if covariance is None else self.covariance_from
            self.method = "descent preconditioned by a curvature that the classes share"
        else:
            few_rows = data.rows.n_rows < min(len(self.columns), policy.MOST_WOODBURY_ROWS)
            even = even_curvature(problem, bending)
            known = replace(data.exact_columns, weight=even * data.weight) if even else None
            curvature = as_products(data.all, bending, self.columns, problem.null_space, few_rows, known)
            self.method = "descent preconditioned by the columns' own curvatures"
        return QuadraticModel(curvature, problem.penalty)

    def _covariance_at_hand(self, step: int) -> Covariance | None:
        """At first the columns' own. One is kept until the passes since have cost as many multiplications as it."""
        problem, rows = self.problem, self.problem.data.rows
        if self.kronecker is None:
            gram = problem.null_space.rough_gram
            return None if gram is None or problem.warm else InMatrix.of_gram(gram, self.columns)
        in_passes = 4 * (step - self.covariance_from) * problem.loss.outputs
        return self.kronecker.covariance if in_passes < min(rows.n_values / rows.n_rows, rows.n_rows) else None

    def dual_point(self, point: Measured) -> CorrectedSlopes | None:
        """Softmax's is costly to weigh. Its gap will be about g² / (2 l2) once the intercepts are level."""
        problem = self.problem
        if not problem.loss.coupled:
            return by_intercepts(problem, point)
        gradient, l2, moving = (
            part.reshape(problem.loss.outputs, -1)[:, self.columns]
            for part in (point.gradient, problem.penalty.l2, problem.penalty.movable & (problem.penalty.l2 > 0))
        )
        if self.kronecker is not None:
            gradient[:, : self.kronecker.centres.shape[1]] -= self.kronecker.centres * gradient[:, -1:]
        gap = np.sum(gradient[moving] ** 2 / l2[moving]) / 2
        return _by_all_intercepts(problem, point) if gap <= 1.5 * problem.aim(problem.height(point)) else None


def _is_slow(decrements: deque[float], aim: float) -> bool:
    """Whether more steps seem to be left, at this pace, than measuring the curvature again is worth."""
    pace = min(decrements[-1] / (decrements[-2] or 1e-300), 1.0)
    return decrements[-1] * pace**policy.STEPS_WORTH_A_PRECONDITIONER > aim


def _by_all_intercepts(problem: LinearProblem, point: Measured) -> CorrectedSlopes:
    """`by_intercepts` for softmax, whose curvature among them is one product of the chances with themselves."""
    data, line = problem.data, problem.data.line(point.params)
    rows, step = data.probe.block, np.zeros_like(line.table)
    if data.has_intercept:
        chances = problem.loss.predict(predicted(rows, line, compiled=False))
        shares = weighted(rows, chances) / data.weight
        totals = shares.sum(axis=0) + SMALLEST
        pin = np.outer(totals, totals / totals.sum())  # adding the same to every class changes nothing
        curvature = np.diag(totals * (1 + 1e-14)) - shares.T @ chances + pin
        step[:, -1] = -np.linalg.solve(curvature, point.gradient.reshape(step.shape)[:, -1])
    return CorrectedSlopes(data.probe, 0.0, partial(Bending(line, problem.loss, coupled=True).changes, step))
