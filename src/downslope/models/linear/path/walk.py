"""Following a path by Newton's method, with all folds in the same passes. It is for losses without kinks.

Each fit keeps its quadratic model from one strength to the next. Under l1 the model covers only a working set: the
columns in use, and those nearest to entering. Every pass checks all of the others.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.jit.compiled import can_compile
from downslope.models.linear import policy
from downslope.models.linear.path.model import BySpectrum, MatrixModel, by_coordinates
from downslope.models.linear.path.sums import Moments, Outcome, Passes, Trial, passes_for
from downslope.models.linear.path.task import Stop, Strength, Task, at_strength
from downslope.models.linear.subproblem.centred import CentredHessian, Subsolver, by_solving
from downslope.models.linear.subproblem.columns import ColumnHessian, copied_columns
from downslope.models.linear.subproblem.coordinate_descent import CoordinateDescent
from downslope.models.linear.subproblem.selection import largest

TOLERANCE, SMALL_JOBS_TOLERANCE = 1e-6, 1e-8  # what a fit may have left to gain, as a share of the constant's height
MOST_HELD = 40_000_000  # values, in a matrix for each fit
MOST_STEPS = 60  # at one strength
AHEAD = 6  # strengths that a working set is chosen for, and that least squares solves between two passes
HEAVY_FROM = 200  # parameters, from which solving a model takes longer than calling NumPy
COMPILED_FROM = 60  # parameters, from which the whole path repays loading a kernel


def most_parameters(task: Task) -> int:
    most = policy.MOST_IN_MATRIX if task.loss.outputs == 1 else policy.MOST_COUPLED_IN_MATRIX
    return min(most, int(np.sqrt(MOST_HELD / len(task.fitted))))


def sums_for(task: Task, sparse_solutions: bool) -> Passes:
    rows = task.data.rows
    fits_matrix = rows.n_columns <= most_parameters(task)
    mostly_unused = sparse_solutions and rows.n_columns > max(rows.n_rows, policy.WORKING_SET_FROM)
    return Moments(task) if task.loss.quadratic and fits_matrix and not mostly_unused else passes_for(task)


def walk(task: Task, sums: Passes, strengths: Sequence[Strength]) -> Iterator[Stop]:
    """It ends early where a model would be too large, or where Newton's method gets no further."""
    if task.loss.kinked:
        return
    starts = sums.outcomes([Trial(fit, task.constant) for fit in range(len(task.fitted))])
    walkers = [Walker(sums, fit, strengths, start) for fit, start in enumerate(starts)]
    for place in range(len(strengths)):
        while any(walker.place <= place for walker in walkers):
            if not _advance(sums, [walker for walker in walkers if walker.place < min(place + AHEAD, len(strengths))]):
                return
        yield Stop(np.array([walker.tested[place] for walker in walkers[:-1]]), walkers[-1].tables[place])


def _advance(sums: Passes, walkers: list["Walker"]) -> bool:
    """One pass for any curvatures, and one for all steps. False if some fit can't go on."""
    if stale := [walker for walker in walkers if walker.needs_matrix()]:
        if any(walker.size > most_parameters(sums.task) for walker in stale):
            return False
        for walker, matrices in zip(stale, sums.curvatures([walker.trial() for walker in stale]), strict=True):
            walker.learn_matrix(matrices)
    heavy = max(walker.size for walker in walkers) >= HEAVY_FROM  # or threads would only queue for the interpreter
    each = sums.side_by_side if heavy else lambda work, items: list(map(work, items))
    proposed = list(zip(walkers, each(Walker.propose, walkers), strict=True))
    outcomes = iter(sums.outcomes([Trial(walker.fit, table) for walker, tables in proposed for table in tables]))
    found = [(walker, [next(outcomes) for _ in tables]) for walker, tables in proposed]
    each(lambda pair: pair[0].learn(pair[1]), found)
    return all(walker.steps <= MOST_STEPS for walker in walkers)


class Walker:
    """One fit, on its way down the path. `now` is the last point that a pass has measured and found no worse."""

    def __init__(self, sums: Passes, fit: int, strengths: Sequence[Strength], start: Outcome) -> None:
        self.sums, self.task, self.fit, self.strengths, self.now = sums, sums.task, fit, strengths, start
        self.tested_weight = float(self.task.tested[fit] @ sums.part_weights)
        self.tested: list[float] = []  # at each strength that is done
        self.tables: list[Array] = []  # kept for the fit to all rows
        self.model: CentredHessian | None = None
        self.Z: Matrix = None  # the working set's columns, if its model is `by_columns`
        self.step: tuple[Array, float] | None = None  # from `now`: where it ends, and the model's decrement
        self.steps, self.length, self.fresh = 0, 1.0, False
        self._work_on(None)
        if strengths[0].l1 and self.size > policy.WORKING_SET_FROM:
            self._choose_columns()

    @property
    def place(self) -> int:
        return len(self.tested)

    @property
    def size(self) -> int:
        return len(self.places)

    @property
    def tolerance(self) -> float:
        small = not self.task.data.compiled and self.size < HEAVY_FROM
        return self.task.height * (SMALL_JOBS_TOLERANCE if small else TOLERANCE)

    @property
    def is_exact(self) -> bool:
        """Whether the model is the cost itself, and is solved to the end. Then no step needs a pass to judge it."""
        return self.task.loss.quadratic and not self.by_columns

    def trial(self) -> Trial:
        return Trial(self.fit, self.now.table, self.columns)

    def needs_matrix(self) -> bool:
        """Where a column outside the working set is about to enter, another set is chosen first."""
        soon = self.strengths[min(self.place + (AHEAD - 1) * self.is_exact, len(self.strengths) - 1)]
        if self._has_outsiders(self.now, soon):
            self._choose_columns()
        return self.model is None and not self.by_columns

    def learn_matrix(self, matrices: Array) -> None:
        task = self.task
        self.model = model = MatrixModel.of(matrices, task.loss.outputs, task.data.has_intercept)
        self.step, self.fresh = None, True
        self.method: Subsolver = by_solving
        if at_strength(self.unit, self.strengths[0]).is_smooth:
            if task.loss.quadratic and task.is_evenly_scaled:
                self.method = BySpectrum(model, self.unit)
        elif task.data.compiled or (self.size >= COMPILED_FROM and can_compile()):
            self.method = partial(by_coordinates, self.tolerance / 100)

    def _measure_columns(self) -> None:
        assert self.columns is not None
        if self.Z is None:
            self.Z = copied_columns(self.task.data.all.block.X, self.task.data.shift, self.columns)
        h, chosen = self.sums.row_curvatures(self.trial(), self.Z)[:, None], np.ones((1, len(self.columns)), bool)
        self.model = ColumnHessian(self.Z, chosen, h, None, self.task.data.has_intercept)
        tolerance = np.sqrt(self.tolerance / 10 * self.model.diagonal / len(self.columns))
        self.step, self.fresh, self.method = None, True, CoordinateDescent(tolerance, 0.01)

    def propose(self) -> list[Array]:
        """Tables for the next pass to measure."""
        if self.model is None:
            self._measure_columns()
        params, gradient = self._here()
        if not self.is_exact:
            self.step = self.step or self._minimum(params, gradient, self.strengths[self.place])
            target = self.step[0]
            return [self._table(target if self.length == 1 else params + self.length * (target - params))]
        assert isinstance(self.model, MatrixModel)
        tables = []
        for strength in self.strengths[self.place :][: AHEAD if self.columns is not None else 2 * AHEAD]:
            target = self._minimum(params, gradient, strength)[0]
            params, gradient = target, gradient + self.model.hessian @ (target - params)
            tables.append(self._table(target))
        return tables

    def learn(self, outcomes: list[Outcome]) -> None:
        self.steps += 1
        if not self.is_exact:
            self._after_step(outcomes[0])
            return
        for self.now in outcomes:
            if self._has_outsiders(self.now, self.strengths[self.place]):
                break
            self._arrive(self.now.table, self.now.tested)

    def _after_step(self, outcome: Outcome) -> None:
        assert self.model is not None and self.step is not None
        (before, old_gradient), promised = self._here(), self.step[1]
        if not self._cost(outcome) <= self._cost(self.now) + self.tolerance / 10:
            self.model, self.length = (self.model, self.length / 4) if self.fresh else (None, 1.0)
            return
        self.now, self.length, self.fresh = outcome, 1.0, False
        params, gradient = self._here()
        if isinstance(self.model, MatrixModel):
            self.model = self.model.corrected(params - before, gradient - old_gradient)
        elif not self.task.loss.quadratic:
            self._measure_columns()
        self.step = self._minimum(params, gradient, self.strengths[self.place])
        if not self.step[1] <= self.tolerance:
            self.model = self.model if self.by_columns or self.step[1] <= 0.05 * promised else None
        elif not self._has_outsiders(outcome, self.strengths[self.place]):
            # The last short step needs no pass. The tested rows' loss falls along it about as the fitted rows' does.
            fall = self.tested_weight * float(gradient @ (params - self.step[0]))
            self._arrive(self._table(self.step[0]), outcome.tested - fall)

    def _arrive(self, table: Array, tested: float) -> None:
        self.tested.append(tested)
        self.tables += [table] * (self.fit == len(self.task.folds))
        self.steps, self.step = 0, None

    def _minimum(self, params: Array, gradient: Array, strength: Strength) -> tuple[Array, float]:
        assert self.model is not None
        return self.model.minimum(params, gradient, at_strength(self.unit, strength), self.method)

    def _cost(self, outcome: Outcome) -> float:
        coefficients = outcome.table.take(self.places[: -self.task.loss.outputs])
        return outcome.loss + at_strength(self.unit, self.strengths[self.place]).value(coefficients)

    def _here(self) -> tuple[Array, Array]:
        return self.now.table.take(self.places), self.now.gradient.take(self.places)

    def _table(self, params: Array) -> Array:
        table = np.zeros(self.now.table.shape)
        table.put(self.places, params)
        return table

    def _work_on(self, columns: Array | None) -> None:
        outputs, size = self.now.table.shape
        firsts = size * np.arange(outputs)
        of_columns = (firsts[:, None] + (np.arange(size - 1) if columns is None else columns)).ravel()
        self.columns, self.places = columns, np.append(of_columns, firsts + size - 1)
        self.unit, self.model = self.task.unit[of_columns], None
        self.Z, self.by_columns = None, False
        if columns is not None and outputs == 1 and self.task.data.in_memory:
            rows = self.task.data.rows
            self.by_columns = len(columns) > max(HEAVY_FROM, 2 * rows.n_values / rows.n_columns) and can_compile()

    def _choose_columns(self) -> None:
        in_use = self.now.table[:, :-1].any(axis=0)
        urges = self.task.urges(self.now.gradient) * ~in_use
        columns = np.flatnonzero(in_use | largest(urges, max(100 // self.task.loss.outputs, 20, in_use.sum())))
        self._work_on(columns if len(columns) else np.arange(1))

    def _has_outsiders(self, outcome: Outcome, strength: Strength) -> bool:
        if self.columns is None:
            return False
        urges = self.task.urges(outcome.gradient)
        urges[self.columns] = 0.0
        return bool(urges.max() > strength.l1)
