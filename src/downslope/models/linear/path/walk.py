"""Following a path by Newton's method, each strength from the last one's minimum and Hessian.

Each fit's search is a generator that stops where it needs the rows, so that one pass answers all of them. Under l1 it
moves only a working set of columns, and every pass checks the KKT conditions of the others.

A loss with kinks is followed with those smoothed over a narrow width. The fit at the chosen strength is exact.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from downslope.arrays import Array
from downslope.models.linear import policy
from downslope.models.linear.path.model import (
    HEAVY_FROM,
    FoldModel,
    FoldObjective,
    Subspace,
    measured_model,
    most_parameters,
)
from downslope.models.linear.path.sums import Moments, Outcome, Passes, Trial
from downslope.models.linear.path.task import PathTask, Stop, Strength, at_strength
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solvers.newton import ProximalNewton
from downslope.models.linear.solvers.second_order import first_damping, line_search
from downslope.models.linear.subproblem.dense import DenseHessian

MOST_STEPS = 60  # of one search
MOST_SEARCHES = 20  # at one strength
AHEAD = 6  # strengths that one fit may be ahead of another, and that least squares solves between two passes
LEAST_SMOOTHED_HEIGHT = 0.1  # of the constant's

#: Yields the trials that it wants measured, and is sent their outcomes. Returns whether the fit can go on.
Search = Generator[list[Trial], list[Outcome], bool]


def sums_for(task: PathTask, sparse_solutions: bool) -> Passes:
    rows = task.data.rows
    fits_matrix = rows.n_columns <= most_parameters(task)
    mostly_unused = sparse_solutions and rows.n_columns > max(rows.n_rows, policy.WORKING_SET_FROM)
    return Moments(task) if task.loss.quadratic and fits_matrix and not mostly_unused else Passes(task)


def walk(sums: Passes, strengths: Sequence[Strength]) -> Iterator[Stop]:
    """It ends early where a model would be too large or too blurred, or where Newton's method gets no further."""
    task = sums.task
    if task.loss.kinked and not task.baseline.convex:
        return
    starts = sums.outcomes([Trial(fit, task.constant) for fit in range(len(task.fitted))])
    fits = [PathFit(sums, fit, strengths, start) for fit, start in enumerate(starts)]
    for place in range(len(strengths)):
        while behind := [fit for fit in fits if fit.n_done <= place]:
            if any(fit.has_failed for fit in behind):
                return
            end = min(place + AHEAD, len(strengths))
            _share_a_pass(sums, [fit for fit in fits if fit.n_done < end and not fit.has_failed])
        stop = Stop(np.array([fit.tested[place] for fit in fits[:-1]]), fits[-1].tables[place])
        if _is_blurred(sums, stop):
            return
        yield stop


def _is_blurred(sums: Passes, stop: Stop) -> bool:
    """Whether the residuals have become so small that smoothing a kink shows. A margin stays 1, however good a fit."""
    task = sums.task
    if not task.loss.kinked or task.loss.classes is not None:
        return False
    height = stop.tested.sum() / sums.tested_weights.sum() - task.baseline.perfect
    return not height > LEAST_SMOOTHED_HEIGHT * task.height


def _share_a_pass(sums: Passes, fits: list["PathFit"]) -> None:
    _for_each(sums, PathFit.begin, [fit for fit in fits if not fit.wanted])
    if asking := [fit for fit in fits if fit.wanted]:
        outcomes = iter(sums.outcomes([trial for fit in asking for trial in fit.wanted]))
        answers = {fit: list(islice(outcomes, len(fit.wanted))) for fit in asking}
        _for_each(sums, lambda fit: fit.resume(answers[fit]), asking)


def _for_each(sums: Passes, work: Callable[["PathFit"], None], fits: list["PathFit"]) -> None:
    """On threads, unless they would only queue for the interpreter or for the rows."""
    if sums.data.in_memory and any(len(fit.subspace) >= HEAVY_FROM for fit in fits):
        sums.side_by_side(work, fits)
    else:
        for fit in fits:
            work(fit)


class PathFit:
    """One fit, on its way down the path."""

    def __init__(self, sums: Passes, fit: int, strengths: Sequence[Strength], start: Outcome) -> None:
        self.sums = sums
        self.task = sums.task
        self.fit = fit
        self.strengths = strengths
        self.now = start  # the last point that a pass has measured and a search has kept
        self.subspace = Subspace(self.task)
        if strengths[0].l1 and len(self.subspace) > policy.WORKING_SET_FROM:
            self.subspace = Subspace.around(self.task, start)
        self.model: FoldModel | None = None
        self.tested: list[float] = []  # the summed loss of its tested rows, at each strength that is done
        self.tables: list[Array] = []  # kept only for the fit to all rows
        self.wanted: list[Trial] = []  # by its search. Empty between two searches
        self.n_searches = 0  # at this strength
        self.has_failed = False

    @property
    def n_done(self) -> int:
        return len(self.tested)

    def begin(self) -> None:
        """A new search, on a new working set if another column is about to enter."""
        coming = self.strengths[self.n_done :][: AHEAD if self.subspace.is_exact else 1]
        if not self.subspace.satisfies_kkt(self.now, coming[-1]):
            self.subspace = Subspace.around(self.task, self.now)
            self.model = None
        self.n_searches += 1
        self._search = self._by_exact_steps(coming) if self.subspace.is_exact else self._by_newton(coming[0])
        self.resume([])

    def resume(self, outcomes: list[Outcome]) -> None:
        try:
            self.wanted = self._search.send(outcomes) if outcomes else next(self._search)
        except StopIteration as end:
            self.wanted = []
            self.has_failed = not end.value or self.n_searches >= MOST_SEARCHES

    def _by_newton(self, strength: Strength) -> Search:
        """To the minimum, or until another column should enter."""
        subspace = self.subspace
        objective = FoldObjective(self.sums, self.fit, subspace, strength, self.now)
        problem = LinearProblem(self.task.baseline, objective.penalty)
        method = ProximalNewton(objective, measured_model, first_damping(problem), line_search(problem))
        model = None if self.model is None else replace(self.model, penalty=objective.penalty)
        iterates = method.iterates(self.now.table.take(subspace.places), model)
        for count, (_, point, self.model, step, _) in enumerate(islice(iterates, MOST_STEPS)):
            (self.now,) = point.along
            change = float(self.now.gradient.take(subspace.places) @ step.direction)  # of the loss, along the step
            is_done = subspace.is_last_step(point, step, change)
            if (count or is_done) and not subspace.satisfies_kkt(self.now, strength):
                return True
            if is_done:
                # The last short step needs no pass. The tested rows' loss changes along it about as the others' does.
                self._record(subspace.table(step.target), self.now.tested + change * self.sums.tested_weights[self.fit])
                return True
            outcomes = yield [objective.trial(point.params + step.direction)]  # the line search's first trial
            objective.expect(outcomes[0])
        return False

    def _by_exact_steps(self, strengths: Sequence[Strength]) -> Search:
        """Least squares takes one step for each strength and no line search, so one pass checks several."""
        subspace = self.subspace
        params = self.now.table.take(subspace.places)
        gradient = self.now.gradient.take(subspace.places)
        if self.model is None:
            objective = FoldObjective(self.sums, self.fit, subspace, strengths[0], self.now)
            self.model = measured_model(objective, objective.at(params), np.inf, None)
        if self.model is None:
            return False
        hessian = self.model.hessian
        assert isinstance(hessian, DenseHessian)
        unit = subspace.unit[: -hessian.outputs]
        trials = []
        for strength in strengths:
            target, _ = hessian.minimum(params, gradient, at_strength(unit, strength), self.model.subsolver)
            gradient = gradient + hessian.uncentred @ (target - params)
            params = target
            trials.append(Trial(self.fit, subspace.table(target)))
        outcomes = yield trials
        for self.now, strength in zip(outcomes, strengths, strict=True):
            if not subspace.satisfies_kkt(self.now, strength):
                break
            self._record(self.now.table, self.now.tested)
        return True

    def _record(self, table: Array, tested: float) -> None:
        self.tested.append(tested)
        if self.fit == len(self.task.folds):
            self.tables.append(table)
        self.n_searches = 0
