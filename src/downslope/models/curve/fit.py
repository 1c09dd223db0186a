"""Fitting a curve, from rows and settings to a model and its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Penalty
from downslope.descent import Assessment, Descent, RuleRun, Run, conclude, given_start, make_rng, make_rule
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.bounds import coefficient_bounds
from downslope.models.curve.constant import beats_constant
from downslope.models.curve.model import Curve, CurveModel
from downslope.models.curve.named_rules import run_named_rule
from downslope.models.curve.objective import PIECE_ROWS, Measured
from downslope.models.curve.optimality import Optimality, involved
from downslope.models.curve.origins import refuse_far_origins
from downslope.models.curve.problem import CurveProblem
from downslope.models.curve.solve import Solver
from downslope.models.footprint import Footprint
from downslope.models.linear.alternation import Pilot, alternate
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.settings import Settings
from downslope.text import listing

NO_BETTER = (
    "The curve does no better than a constant, beyond what its parameters would gain on noise. It may not suit the "
    "data, or may need another start."
)


@dataclass(frozen=True, eq=False)
class CurveFit:
    model: CurveModel
    descent: Descent
    at_bound: Array  # each of these three has a value for every parameter
    undetermined: Array
    unit: Array  # a change that moves the predictions by about 1
    notes: list[str]


def fit_curve(rows: Rows, curve: Curve, loss: Loss, settings: Settings) -> CurveFit:
    """`settings.start` may be a mapping, which needn't name every parameter."""
    _check(loss, settings)
    size = len(curve.parameters)
    jacobian_values = min(rows.n_rows, PIECE_ROWS) * size
    Footprint("linear", size, size**2, jacobian_values=jacobian_values).require("Use fewer parameters.")
    low, high = coefficient_bounds(settings.bounds, (1, len(curve.parameters)), curve.parameters)
    rng = make_rng(settings.random_state)
    given = _given(settings, curve, rng)
    passes_before = rows.passes
    with single_threaded_blas(), np.errstate(all="ignore"):
        problem = CurveProblem.of(rows, curve, loss.stand_in, Penalty.box(low[0], high[0]), settings.tol, rng)
        try:
            solved = _solve(problem, loss, given, settings, rng)
        except InputError:
            refuse_far_origins(problem, rng)
            raise
        if not solved.optimality.is_clear:
            refuse_far_origins(solved.problem, rng)
        sample_passes = 0 if problem.all.rows is rows else problem.all.rows.passes
        return _concluded(solved, max(rows.passes - passes_before, sample_passes))


class _Solved(NamedTuple):
    problem: CurveProblem
    outcome: Run | RuleRun
    assessment: Assessment
    optimality: Optimality  # after a named rule, at its valley's minimum
    method: str
    notes: list[str]
    searched: bool = False


def _solve(problem: CurveProblem, loss: Loss, given: Array, settings: Settings, rng: np.random.Generator) -> _Solved:
    loss, start = alternate(loss, lambda: problem.block, partial(_pilot, problem, given, rng))
    notes = loss.notes()
    if start is not None:
        problem, given = problem.with_loss(loss), start if settings.automatic else given
    if not settings.automatic:
        method = "on scaled parameters" if settings.standardizes() else "on the parameters as they are"
        return _Solved(problem, *run_named_rule(problem, given, settings, rng), method, notes)
    solver = Solver(problem, given, rng)
    run, optimality = solver.run(settings)
    if solver.rescued:
        notes.append("The start led to no clear minimum, so this one comes from a search.")
    return _Solved(
        problem,
        run,
        _assess(problem, optimality, solver),
        optimality,
        _method(solver),
        notes,
        solver.search is not None,
    )


def _concluded(solved: _Solved, passes: int) -> CurveFit:
    problem, optimality, notes = solved.problem, solved.optimality, solved.notes
    curve, loss, point = problem.curve, problem.loss, optimality.point
    is_convex = curve.linear.all() and loss.convex and not loss.link.written
    assessment = replace(solved.assessment, names=curve.parameters, local=not is_convex)
    if loss.classes and loss.fades and problem.height(point) <= 1e-9 * problem.constant_height:
        assessment.unbounded = (
            "There is no minimum: the curve separates the classes, so a steeper one is always better."
        )
    descent = replace(conclude(solved.outcome, assessment, passes, solved.method), searched=solved.searched)
    if descent.succeeded:
        notes = notes + _notes(curve, optimality)
    if descent.verdict != "diverged" and not beats_constant(problem, point):
        notes = [*notes, NO_BETTER]
    descent = replace(descent, notes=notes)
    undetermined = optimality.idle | optimality.confused
    return CurveFit(CurveModel(curve, descent.params, loss), descent, ~point.free, undetermined, point.unit, notes)


def _check(loss: Loss, settings: Settings) -> None:
    make_rule(settings.optimizer)  # refuses an unknown one before any work is done
    if loss.outputs > 1:
        raise InputError(f"A curve gives one number for a row, so it can fit two classes, and not {loss.classes}.")
    if settings.l1 or settings.l2:
        raise InputError(
            f"A curve takes no {named('l1')} or {named('l2')}, since its parameters have no common scale. Limit them "
            f"with {named('bounds')}."
        )


def _given(settings: Settings, curve: Curve, rng: np.random.Generator) -> Array:
    """NaN for a parameter with no start."""
    start, names = settings.start, curve.parameters
    given = np.full(len(names), np.nan)
    if not isinstance(start, Mapping):
        params = given_start(start, len(names), rng)
        return given if params is None else params
    for name in start:
        if name not in names:
            raise InputError(
                f"{named('start')} names {name!r}, which is no parameter of the curve. It has {listing(names, 20)}."
            )
    given[[names.index(name) for name in start]] = given_start(list(start.values()), len(start), rng)
    return given


def _pilot(problem: CurveProblem, given: Array, rng: np.random.Generator, loss: Loss, sample: Block) -> Pilot[Array]:
    params = Solver(replace(problem, all=problem.sample), given, rng).run(Settings())[1].point.params
    return Pilot(params, CurveModel(problem.curve, params, loss).raw(sample.X), len(params) + 1)


def _method(solver: Solver) -> str:
    steps = "Levenberg-Marquardt" if solver.smooth else "linear fits in a trust region"
    search = f", after a search from {solver.n_starts:,} starts" if solver.search else ""
    return f"auto: {steps}{search}"


def _listed(curve: Curve, which: Array) -> str:
    return listing(name for name, chosen in zip(curve.parameters, which, strict=True) if chosen)


def _assess(problem: CurveProblem, optimality: Optimality, solver: Solver) -> Assessment:
    point, gap = optimality.point, optimality.gap
    found = Assessment(optimality.at_minimum, gap if gap is not None and np.isfinite(gap) else None, rough_gap=True)
    if solver.search and not problem.curve.linear.all():
        found.remark = f"It is the lowest that a search from {solver.n_starts:,} starts found."
    if optimality.at_minimum and gap is None:
        found.remark = f"It lies on a kink of the curve, and was tested by moving each parameter. {found.remark or ''}"
    if not optimality.at_minimum and solver.optimality is optimality:  # it ended of its own accord
        found.gap = None
        found.obstacle = _obstacle(problem, point)
    return found


def _obstacle(problem: CurveProblem, point: Measured) -> str:
    root = point.inverse.root
    widths = np.linalg.norm(root * np.sqrt(point.gram.diagonal())[:, None], axis=0)
    in_a_long_valley = involved(point, root[:, widths > 1e3], 0.01)
    hardly_felt = np.linalg.norm(root, axis=1) * problem.scale > 1e6 * abs(point.params)
    loose = in_a_long_valley | hardly_felt
    if loose.any():
        return (
            f"The data doesn't settle {_listed(problem.curve, loose)}: the cost goes on falling, ever more slowly, so "
            f"there may be no best value. Use a simpler curve, or set {named('bounds')}."
        )
    return (
        "The curve, or its loss, is undefined or jumps just beyond these parameters. Keep them off that edge with "
        f"{named('bounds')}, or try another {named('start')}."
    )


def _notes(curve: Curve, optimality: Optimality) -> list[str]:
    said = [
        (
            optimality.confused,
            "The data can't tell {} apart: other values fit just as well. Fix one, or simplify the curve.",
        ),
        (optimality.idle, "A small change of {} moves no prediction, so other values fit just as well."),
        (~optimality.point.free, "At a bound, which sets their value, and so with no standard error: {}."),
    ]
    return [text.format(_listed(curve, which)) for which, text in said if which.any()]
