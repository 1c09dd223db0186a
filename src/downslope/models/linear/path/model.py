"""One fit as Newton's method sees it: the cost and its quadratic model, among a working set of columns."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.caching import cached_property
from downslope.costs import Penalty
from downslope.descent import Point
from downslope.jit.compiled import can_compile
from downslope.models.linear import policy
from downslope.models.linear.objective import Measured, PenalisedObjective
from downslope.models.linear.path.sums import Outcome, Passes, Trial
from downslope.models.linear.path.task import PathTask, Strength, at_strength
from downslope.models.linear.subproblem.centred import CentredHessian, Subsolver, by_solving
from downslope.models.linear.subproblem.columns import ColumnHessian, copied_columns
from downslope.models.linear.subproblem.coordinate_descent import CoordinateDescent
from downslope.models.linear.subproblem.dense import BySpectrum, DenseHessian, by_coordinates
from downslope.models.linear.subproblem.model import LocalModel, NewtonStep
from downslope.models.linear.subproblem.selection import working_set

#: What a fit may have left to gain, as a share of the constant's height.
TOLERANCE = 1e-6
SMALL_JOBS_TOLERANCE = 1e-8
#: With kinks, as a share of the fit's own height. Smoothing them has already cost more.
KINKED_TOLERANCE = 5e-4
MOST_LOSS_CHANGE = 3  # tolerances

MOST_HELD = 40_000_000  # values, in a matrix for each fit
HEAVY_FROM = 200  # parameters, from which solving a model takes longer than calling NumPy
COMPILED_FROM = 60  # parameters, from which the whole path repays loading a kernel


def most_parameters(task: PathTask) -> int:
    most = policy.MOST_IN_MATRIX if task.loss.outputs == 1 else policy.MOST_COUPLED_IN_MATRIX
    return min(most, int(np.sqrt(MOST_HELD / len(task.fitted))))


class Subspace:
    """The parameters that a fit moves: the coefficients of some `columns`, or of all, and then the intercepts."""

    def __init__(self, task: PathTask, columns: Array | None = None) -> None:
        self.task = task
        self.columns = columns
        outputs, size = task.constant.shape
        firsts = size * np.arange(outputs)
        coefficients = firsts[:, None] + (np.arange(size - 1) if columns is None else columns)
        self.places = np.append(coefficients, firsts + size - 1)  # in a table
        self.unit = task.unit[self.places]

    @classmethod
    def around(cls, task: PathTask, outcome: Outcome) -> "Subspace":
        """A working set: the columns in use, and those nearest to entering."""
        in_use = outcome.table[:, :-1].any(axis=0)
        priority = np.where(in_use, np.inf, task.entry_strengths(outcome.gradient))
        chosen = working_set(np.tile(priority, (task.loss.outputs, 1)), looks_ahead=False)
        columns = np.flatnonzero(chosen.any(axis=0))
        return cls(task, columns if len(columns) else np.arange(1))

    def __len__(self) -> int:
        return len(self.places)

    def table(self, params: Array) -> Array:
        table = np.zeros(self.task.constant.shape)
        table.put(self.places, params)
        return table

    def satisfies_kkt(self, outcome: Outcome, strength: Strength) -> bool:
        """Whether all of the columns that it leaves out would stay at 0."""
        if self.columns is None:
            return True
        entries = self.task.entry_strengths(outcome.gradient)
        entries[self.columns] = 0.0
        return not entries.max() > strength.l1

    def tolerance(self, point: Point) -> float:
        """What a fit may have left to gain at this point."""
        task = self.task
        if task.loss.kinked:
            return max(KINKED_TOLERANCE * (point.cost - task.baseline.perfect), TOLERANCE * task.height)
        is_small = not task.data.compiled and len(self) < HEAVY_FROM
        return task.height * (SMALL_JOBS_TOLERANCE if is_small else TOLERANCE)

    def is_last_step(self, point: Point, step: NewtonStep, loss_change: float) -> bool:
        """With kinks, the cost may be all but level along a step that trades much of the loss for the penalty."""
        tolerance = self.tolerance(point)
        if self.task.loss.kinked and abs(loss_change) > MOST_LOSS_CHANGE * tolerance:
            return False
        return abs(step.decrement) <= tolerance

    @cached_property
    def copy(self) -> Matrix | None:
        """Of a working set's columns, where they hold fewer values than its Hessian would."""
        data = self.task.data
        if self.columns is None or self.task.loss.outputs > 1 or not data.in_memory:
            return None
        if len(self.columns) > max(HEAVY_FROM, 2 * data.rows.n_values / data.rows.n_columns) and can_compile():
            return copied_columns(data.all.block.X, data.shift, self.columns)
        return None

    @property
    def is_exact(self) -> bool:
        """Whether its model is the cost itself, and is solved to the end."""
        return self.task.loss.quadratic and self.copy is None


class FoldObjective(PenalisedObjective):
    """One fit's cost at one strength. Each point has its `Outcome` along, and only an unexpected one takes a pass."""

    def __init__(self, sums: Passes, fit: int, subspace: Subspace, strength: Strength, known: Outcome) -> None:
        self.sums = sums
        self.fit = fit
        self.subspace = subspace
        self.penalty = at_strength(subspace.unit, strength)
        self.known = known

    def trial(self, params: Array) -> Trial:
        return Trial(self.fit, self.subspace.table(self.penalty.clip(params)), self.subspace.columns)

    def expect(self, outcome: Outcome) -> None:
        """Take note of a point that a shared pass has measured."""
        self.known = outcome

    def at(self, params: Array) -> Measured:
        places = self.subspace.places
        params = self.penalty.clip(params)  # a step may miss a bound by a digit
        outcome = self.known
        if (params != outcome.table.take(places)).any():
            (outcome,) = self.sums.outcomes([self.trial(params)])
        point = self.penalised(params, outcome.loss, outcome.gradient.take(places))
        point.fenchel_gap = math.inf if self.sums.task.loss.kinked else 0.0
        point.along = (outcome,)
        return point


@dataclass(eq=False)
class FoldModel(LocalModel):
    """Its Hessian is the loss's alone, so it serves for any strength."""

    hessian: CentredHessian
    subsolver: Subsolver
    penalty: Penalty
    measured_at: Outcome
    patience: float

    @cached_property
    def _of_coefficients(self) -> Penalty:
        return self.penalty[: -self.hessian.outputs]

    def step(self, point: Point) -> NewtonStep:
        params = point.params
        of_loss = point.gradient - self.penalty.l2 * params
        target, decrement = self.hessian.minimum(params, of_loss, self._of_coefficients, self.subsolver)
        return NewtonStep(target - params, target, decrement)

    def learn(self, before: Point, after: Point) -> None:
        if isinstance(self.hessian, DenseHessian) and 0 < self.patience < math.inf:
            move = after.params - before.params
            self.hessian = self.hessian.corrected(move, after.gradient - before.gradient - self.penalty.l2 * move)


def measured_model(
    objective: FoldObjective, point: Measured, radius: float, last: FoldModel | None
) -> FoldModel | None:
    """None where its matrix would be too large."""
    (outcome,) = point.along
    if last is not None and last.measured_at is outcome:
        return last
    sums, subspace, task = objective.sums, objective.subspace, objective.sums.task
    trial = Trial(objective.fit, outcome.table, subspace.columns)
    tolerance = subspace.tolerance(point)
    hessian: CentredHessian
    subsolver: Subsolver
    if (Z := subspace.copy) is not None:
        weights = sums.hessian_weights(trial, radius, Z)
        hessian = ColumnHessian(Z, np.ones((1, Z.shape[1]), bool), weights, None, task.data.has_intercept)
        subsolver = CoordinateDescent(np.sqrt(tolerance / 10 * hessian.diagonal / Z.shape[1]), 0.01)
    elif len(subspace) <= most_parameters(task):
        hessian = DenseHessian.of(sums.hessians(trial, radius), task.loss.outputs, task.data.has_intercept)
        subsolver = _dense_subsolver(hessian, subspace, objective.penalty, tolerance)
    else:
        return None
    if task.loss.quadratic:
        patience = math.inf
    elif Z is not None or task.loss.kinked:  # weights take no pass; and which rows are near a kink keeps changing
        patience = 0
    else:
        patience = 1
    return FoldModel(hessian, subsolver, objective.penalty, outcome, patience)


def _dense_subsolver(hessian: DenseHessian, subspace: Subspace, penalty: Penalty, tolerance: float) -> Subsolver:
    task = subspace.task
    if penalty.is_smooth:
        if task.loss.quadratic and task.is_evenly_scaled:
            return BySpectrum(hessian, subspace.unit[: -hessian.outputs])
    elif task.data.compiled or (len(subspace) >= COMPILED_FROM and can_compile()):
        return partial(by_coordinates, tolerance / 100)
    return by_solving
