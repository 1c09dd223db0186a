"""Fitting a linear model: the defaults, the penalties, and what is said about the result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.costs import Absolute, Hinge, Huber, Loss, Poisson, SquaredHinge, huber_delta
from downslope.descent import Assessment, RuleRun, Run, conclude, given_start, make_rng, make_rule
from downslope.models.linear.auto import Solution, Solver
from downslope.models.linear.model import LinearFit, LinearModel
from downslope.models.linear.named_rules import curvature_range, rule_coordinates, run_named_rule, stable_rate
from downslope.models.linear.objective import Coordinates, Penalty
from downslope.models.linear.passes import predictions, shifted
from downslope.models.linear.problem import Problem
from downslope.models.linear.separation import separating_alone
from downslope.rows import MemoryRows, Rows, single_threaded_blas
from downslope.settings import Settings

WEAK_PENALTY = 1e-4  # or 1 / rows where that is less, so that it fades as the evidence grows


def fit_linear(
    rows: Rows, loss: Loss, settings: Settings, names: Sequence[str] | None = None, categorical: Array | None = None
) -> LinearFit:
    """`categorical` marks a table's category columns, which are never standardised."""
    make_rule(settings.optimizer)  # refuses an unknown one before any work is done
    with single_threaded_blas(), np.errstate(all="ignore"):
        return _Fit(Problem(rows, loss, settings, names), loss, categorical).result()


class _Fit:
    def __init__(self, problem: Problem, loss: Loss, categorical: Array | None) -> None:
        self.problem, self.settings, self.loss = problem, problem.settings, loss
        self.categorical = categorical
        self.given_sparse = problem.rows.sparse and categorical is None
        self.standardize = self.settings.standardizes(by_default=not self.given_sparse)
        self.rows_worth = max(problem.counted_rows, problem.weight)
        self.weak = float(f"{min(WEAK_PENALTY, 1 / self.rows_worth):.2g}")
        self.separating = np.zeros(problem.rows.n_columns, bool)
        self.notes: list[str] = []
        self.l2 = self._default_l2() if self.settings.l2 is None else self.settings.l2

    def _default_l2(self) -> float:
        if self.settings.l1:
            return 0.0
        if isinstance(self.loss, Hinge | SquaredHinge) or (getattr(self.loss, "classes", None) and not self.loss.fades):
            reason = "an SVM needs one"
        elif self.loss.name == "logistic" and self.given_sparse:
            reason = "sparse columns usually separate the classes"
        elif self.loss.name == "logistic" and self.problem.rows.n_columns > self.rows_worth:
            reason = "there are more columns than rows"
        else:
            return 0.0
        self.notes.append(f"A weak penalty, l2={self.weak:g}, is applied because {reason}. Set l2 to change it.")
        return self.weak

    def _spread(self) -> Array:
        columns = self.problem.exact_columns
        return columns.spread if self.problem.has_intercept else columns.root_mean_square

    def _scale(self) -> Array:
        if not self.standardize:
            return np.ones(self.problem.rows.n_columns)
        return self._spread() if self.categorical is None else np.where(self.categorical, 1.0, self._spread())

    def _penalty(self) -> Penalty:
        l2, l1 = np.zeros((2, self.problem.rows.n_columns + 1))
        if self.l2 or self.settings.l1:
            l2[:-1], l1[:-1] = self.l2 * self._scale() ** 2, (self.settings.l1 or 0.0) * self._scale()
        if self.separating.any() and self.settings.l2 is None:
            l2[:-1] = self.separating * self.weak * self._spread() ** 2
        return Penalty(l2 * self.problem.coordinates.free, l1 * self.problem.coordinates.free)

    def _start(self, coordinates: Coordinates) -> Array | None:
        outputs, n_columns = self.loss.outputs, self.problem.rows.n_columns
        size = outputs * (n_columns + self.problem.has_intercept)
        params = given_start(self.settings.start, size, make_rng(self.settings.random_state))
        if params is None:
            return None
        intercepts = params[outputs * n_columns :] if self.problem.has_intercept else np.zeros(outputs)
        coefficients = params[: outputs * n_columns].reshape(outputs, n_columns)
        if self.loss.fades and outputs > 1 and not self.settings.l1:
            coefficients, intercepts = coefficients - coefficients.mean(axis=0), intercepts - intercepts.mean()
        return coordinates.from_data_units(coefficients, intercepts)

    def _fix_huber_delta(self) -> None:
        """From the residuals of a median fit, which outliers can't pull."""
        problem = self.problem
        probe_rows = problem.sample or problem.rows
        settings = Settings(l2=self.l2, fit_intercept=problem.has_intercept, n_jobs=self.settings.n_jobs)
        rough = Problem(probe_rows, Absolute(), settings, problem.given_names)
        solver = Solver(rough, Absolute(), Penalty(0 * self._penalty().l2, 0 * self._penalty().l1))
        probe = rough.probe
        if rough.wide or rough.counted_rows <= 2 * rough.rows.n_columns:  # such a fit would leave no residuals
            residuals = probe.y - solver.constant
        else:
            line = solver.objective.line(solver.solve(Settings(), None).run.point.params)
            residuals = probe.y - predictions(probe, shifted(probe.X, line.shift), line.table)
        delta = huber_delta(residuals, probe.row_weights(), noise=1e-9 * solver.scale)
        self.loss = Huber(delta=float(f"{delta:.6g}"))
        self.notes.append(f"Huber's delta is {self.loss.delta:g}, from a robust scale of the residuals.")

    def _find_separating_columns(self) -> None:
        problem = self.problem
        if not self.loss.fades or self.l2 or self.settings.l1:
            return
        self.separating = problem.coordinates.free[:-1]
        probe = MemoryRows(problem.probe)
        in_order = [problem.rows] if probe.n_rows == problem.counted_rows else [probe, problem.sample, problem.rows]
        for rows in in_order:  # a few rows clear most columns
            if rows is not None and self.separating.any():
                alone = separating_alone(rows, self.loss, problem.has_intercept, problem.compiled)
                if rows is not problem.rows and len(
                    np.unique(rows.block.y > 0 if isinstance(self.loss, Poisson) else rows.block.y)
                ) < max(2, self.loss.outputs):  # type: ignore[attr-defined]
                    continue
                self.separating = self.separating & alone

    def _minimum(self) -> tuple[Solver, Solution]:
        """Solve with `auto`. Where that finds columns along which the cost falls for ever, penalise them and repeat."""
        settings = self.settings if self.settings.automatic else Settings()
        start = self._start(self.problem.coordinates)
        for attempt in range(6):
            solver = Solver(self.problem, self.loss, self._penalty())
            solution = solver.solve(settings, start if self.settings.automatic or not solver.convex else None)
            runaway = solution.search.runaway
            if runaway is None or not self.loss.fades:
                break
            if self.settings.l2 is not None:
                self.separating = self.separating if self.separating.any() else runaway
                break
            self.separating = self.separating | (runaway if attempt < 4 else self.problem.coordinates.free[:-1])
        return solver, solution

    def result(self) -> LinearFit:
        problem = self.problem
        if isinstance(self.loss, Huber) and self.loss.delta is None:
            self._fix_huber_delta()
        self._find_separating_columns()
        solver, solution = self._minimum()
        outcome: Run | RuleRun
        if self.settings.automatic:
            outcome, found, method = solution.run, self._assess(solver, solution), solution.method
        else:
            coordinates = rule_coordinates(problem, self.standardize, self._scale() if self.standardize else None)
            start = self._start(coordinates)
            start = np.zeros_like(solution.run.point.params) if start is None else start
            outcome, found = run_named_rule(solver, solution, coordinates, start, self.settings)
            method = "on standardised columns" if self.standardize else "on the columns as they are"

        found.local = not solver.convex
        found.names, found.importance = self._parameter_names(), self._importance()
        found.unbounded = self._explain_unbounded(solution.search.runaway)
        if found.unbounded:
            found.gap = found.best = None
        redundant = solution.search.newton.shape.redundant
        self._note_columns(redundant)
        descent = conclude(outcome, found, problem.rows.passes - problem.passes_before, method)
        descent = replace(descent, explanation=" ".join([descent.explanation, *self.notes]))

        count = self.loss.outputs * problem.rows.n_columns
        intercept = descent.params[count:].copy() if problem.has_intercept else np.zeros(self.loss.outputs)
        model = LinearModel(descent.params[:count].reshape(self.loss.outputs, -1).copy(), intercept, self.loss)
        penalised = solver.objective.penalty.applies[:-1]
        return LinearFit(
            model, descent, problem.has_intercept, problem.constant, redundant, self.separating, penalised, self.notes
        )

    def _assess(self, solver: Solver, solution: Solution) -> Assessment:
        search, point = solution.search, solution.run.point
        at_minimum = search.runaway is None and search.at_minimum(point)
        gap = search.gap(point) if at_minimum else min(search.gap(point), search.estimate(point))
        found = Assessment(at_minimum, gap if at_minimum or gap > search.allowed(point) else None)
        found.best = solver.objective.in_data_units(point.params) if at_minimum else None
        if not solver.kinked:
            # In the coordinates that a given learning rate would meet.
            standardize = self.settings.standardize is True
            coordinates = rule_coordinates(self.problem, standardize, self._scale() if standardize else None)
            table = solver.objective.coordinates.table(point.params)
            shift = solver.objective.coordinates.shift
            params = coordinates.from_data_units(
                table[:, :-1], table[:, -1] - (0 if shift is None else table[:, :-1] @ shift)
            )
            on_probe = replace(solver.objective, coordinates=coordinates, compiled=False).on(
                MemoryRows(self.problem.probe)
            )
            found.stable_rate = stable_rate(curvature_range(on_probe, [params])[0])
        return found

    def _parameter_names(self) -> list[str] | None:
        n_columns, outputs = self.problem.rows.n_columns, self.loss.outputs
        if n_columns * outputs > 10_000:
            return None
        of_class = [""] if outputs == 1 else [f" (class {k})" for k in range(outputs)]
        names = [self.problem.name(column) + suffix for suffix in of_class for column in range(n_columns)]
        return names + ["intercept" + suffix for suffix in of_class] * self.problem.has_intercept

    def _importance(self) -> Array:
        sizes = np.tile(self.problem.columns.root_mean_square, self.loss.outputs)
        return np.append(sizes, np.ones(self.loss.outputs * self.problem.has_intercept))

    def _listed(self, columns: Array) -> str:
        places = np.flatnonzero(columns)
        names = ", ".join(self.problem.name(place) for place in places[:30])
        return names + (f" and {len(places) - 30:,} more" if len(places) > 30 else "")

    def _separation(self) -> str:
        several = self.separating.sum() > 1
        if isinstance(self.loss, Poisson):
            return f"{self._listed(self.separating)} mark{'' if several else 's'} rows with no events"
        return f"{self._listed(self.separating)} separate{'' if several else 's'} the classes"

    def _explain_unbounded(self, runaway: Array | None) -> str | None:
        if self.separating.any() and self.settings.l2 is not None:
            return (
                f"There is no minimum: {self._separation()}, so the cost falls for ever as the coefficients grow. "
                "Leave l2 out for a weak penalty on those columns alone, or set it above 0."
            )
        if runaway is not None:
            along = f"the coefficients of {self._listed(runaway)} grow" if runaway.any() else "the intercept grows"
            return f"There is no minimum: the cost falls for ever as {along}. Check the loss, or set l2 above 0."
        return None

    def _note_columns(self, redundant: Array) -> None:
        if self.separating.any() and self.settings.l2 is None:
            self.notes.append(
                f"{self._separation()}, so the cost alone has no minimum. A weak penalty (l2={self.weak:g}, "
                "standardised) on only these columns keeps their coefficients finite: trust the sign, not the size."
            )
        if redundant.any():
            self.notes.append(
                f"Redundant columns: {self._listed(redundant)}. Each follows from the others, so the predictions are "
                "determined but these coefficients aren't; the smallest that fit are given."
            )
        if self.problem.constant.any() and not self.given_sparse:
            self.notes.append(f"Constant columns get coefficient 0: {self._listed(self.problem.constant)}.")
