"""Fitting a linear model, from rows and settings to a model and its verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs import Loss, Penalty
from downslope.costs.parametric import ParametricLoss
from downslope.descent import Assessment, Ending, RuleRun, Run, conclude, given_start, make_rng, make_rule
from downslope.descent.result import LinearCost
from downslope.errors import InputError
from downslope.models.bounds import coefficient_bounds
from downslope.models.columns import column_name
from downslope.models.linear.alternation import alternate, linear_pilot
from downslope.models.linear.data import Data
from downslope.models.linear.data.regularisation import Regularisation
from downslope.models.linear.data.scaling import zero_sum
from downslope.models.linear.empty_columns import columns_in_use, narrowed, widened
from downslope.models.linear.joint import solve_jointly
from downslope.models.linear.model import LinearFit, LinearModel, at_bound
from downslope.models.linear.path.choose import choose_penalty
from downslope.models.linear.path.result import PenaltyPath
from downslope.models.linear.problem import LinearProblem, require_room
from downslope.models.linear.sgd.named_rules import rule_coordinates, run_named_rule, stable_rate_of
from downslope.models.linear.solve import Solution
from downslope.models.linear.starts import baseline_and_start
from downslope.models.linear.warm import Warm
from downslope.models.linear.wording import bound_notes, column_notes, parameter_names, why_unbounded
from downslope.rows import MemoryRows, Rows, single_threaded_blas
from downslope.settings import Settings

FEWEST_SAMPLED, MOST_SAMPLED = 5_000, 50_000  # rows, for a first fit of a loss's parameters


def fit_linear(
    rows: Rows,
    loss: Loss,
    settings: Settings,
    names: Sequence[str] | None = None,
    categorical: Array | None = None,
    classes: Any = None,
    warm: LinearFit | bool = False,
) -> LinearFit:
    """`categorical` marks a table's category columns, which are never standardised. `classes` are the labels.

    `warm` is an earlier fit to start from, or True for the first of several. It saves passes on the same minimum.
    """
    return fit_and_solution(rows, loss, settings, names, categorical, classes, warm)[0]


def fit_and_solution(
    rows: Rows,
    loss: Loss,
    settings: Settings,
    names: Sequence[str] | None = None,
    categorical: Array | None = None,
    classes: Any = None,
    warm: LinearFit | bool = False,
    split_numbers: Sequence[Array] = (),
) -> tuple[LinearFit, Solution]:
    """The fit holds plain numbers. The solution holds the rows too, for whatever else is to be measured on them.

    Each of `split_numbers` has the columns that hold one number in the rows of one level each, as x:shop does.
    """
    if settings.names_a_rule:
        make_rule(settings.optimizer)  # refuses an unknown one before any work is done
    given_sparse = rows.sparse and categorical is None  # a table's categories are sparse only inside
    with single_threaded_blas(), np.errstate(all="ignore"):
        used = None if categorical is not None else columns_in_use(rows, settings)
        if used is not None:
            rows, names = narrowed(rows, used), [column_name(names, j) for j in np.flatnonzero(used).tolist()]
        require_room(rows.n_columns, loss)
        box = _box(settings, loss.outputs, rows.n_columns, names)
        exact = bool(settings.l2 or settings.l1)  # a penalty needs each column's true spread
        ahead = _ahead(warm, loss, rows.n_columns, settings)
        first_pass = None if ahead is None else ahead.first_pass
        data = Data(rows, loss, bool(settings.fit_intercept), names, settings.random_state, exact, first_pass)
        loss.check_targets(*data.target_range)
        regularisation = Regularisation.of(data, loss, settings, box, categorical, split_numbers, given_sparse)
        search = _search(loss, regularisation, ahead)
        left = Warm.of(search.solution, regularisation, with_curvature=bool(warm) and not settings.chosen)
        fit = _concluded(search, given_sparse, classes, left.after(getattr(warm, "warm", None)))
        return fit if used is None else widened(fit, used), search.solution


class _Search(NamedTuple):
    """The minimum, and what was chosen on the way to it."""

    solution: Solution
    loss: Loss
    regularisation: Regularisation
    start: Array | None  # in the data's units
    path: PenaltyPath | None
    notes: list[str]


def _box(settings: Settings, outputs: int, n_columns: int, names: Sequence[str] | None) -> Penalty | None:
    if settings.bounds is None:
        return None
    low, high = coefficient_bounds(settings.bounds, (outputs, n_columns), names)
    endless = np.full((outputs, 1), np.inf)  # for the intercept
    return Penalty.box(np.hstack([low, -endless]).ravel(), np.hstack([high, endless]).ravel())


def _ahead(earlier: LinearFit | bool, loss: Loss, n_columns: int, settings: Settings) -> Warm | None:
    """Where an earlier fit of the same shape expects this one's minimum."""
    warm: Warm | None = getattr(earlier, "warm", None)
    if warm is None or warm.shape != (loss.outputs, n_columns, bool(settings.fit_intercept)):
        return None
    return warm.moved_to(settings) if settings.automatic and not settings.chosen else warm


def _search(loss: Loss, regularisation: Regularisation, warm: Warm | None) -> _Search:
    data, settings, own = regularisation.data, regularisation.settings, None
    notes: list[str] = []
    start, path, is_near = _given_start(regularisation, loss) if warm is None else warm.start, None, warm is not None
    if isinstance(loss, ParametricLoss) and not loss.held:  # the solver moves them with the coefficients
        sample = data.same_sample_anywhere()
        loss = loss.started(sample.y, sample.row_weights())
        if start is None and (rough := _on_a_sample(loss, regularisation)):
            (loss, start), is_near = rough, True
    else:
        loss, own = alternate(loss, data.same_sample_anywhere, partial(linear_pilot, data))
    if settings.chosen:
        loss = _ready_for_path(loss, regularisation)
        path, on_path = choose_penalty(regularisation, loss, baseline_and_start)
        settings = replace(settings, **{name: getattr(path, name) for name in path.chosen})
        regularisation, notes = replace(regularisation, settings=settings), [*notes, path.note]
        start = on_path if settings.automatic and settings.start is None else start
    solution, regularisation = _find_minimum(loss, regularisation, start, own, bool(path) or is_near, warm is None)
    if path and isinstance(loss, ParametricLoss) and solution.of_loss and solution.of_loss.unbounded:
        loss = replace(loss, held=True)
        solution, regularisation = _find_minimum(loss, regularisation, start, own, True, True)
        held = ", ".join(f"{name}={value:.4g}" for name, value in loss.parameters.items())
        notes.append(
            f"The loss's parameters couldn't be fitted, and are held at {held}: the columns can fit the target "
            "exactly, where the likelihood has no maximum. Trust the coefficients, and not those values."
        )
    if solution.of_loss:
        loss = solution.problem.loss
    return _Search(solution, loss, regularisation, start, path, [*loss.notes(), *notes])


def _concluded(search: _Search, given_sparse: bool, classes: Any, warm: Warm) -> LinearFit:
    """Run any named rule, and put the model and its verdict in the data's units."""
    solution, loss, regularisation, start, path, notes = search
    problem, data, settings = solution.problem, regularisation.data, regularisation.settings
    outcome: Run | RuleRun = solution.run
    if settings.automatic:
        found, method = _assess(solution, regularisation), f"auto: {solution.method}"
    else:
        outcome, found = run_named_rule(solution, settings, rule_coordinates(problem, regularisation.scale), start)
        method = "on standardised columns" if regularisation.standardize else "on the columns as they are"

    found.names = parameter_names(data, loss.outputs, classes)
    if not found.at_minimum:
        sizes = np.tile(data.columns.root_mean_square, loss.outputs)
        found.importance = np.append(sizes, np.ones(loss.outputs * data.has_intercept))
    found.local = found.local or not problem.baseline.convex
    found.unbounded = why_unbounded(regularisation, loss, solution.ray) or found.unbounded
    if found.unbounded:
        found.gap = found.best = None
    redundant = problem.null_space.involved[:-1]
    notes = notes + column_notes(regularisation, loss, redundant, given_sparse)
    found.notes = notes
    found.linear_cost = LinearCost(loss.spec, loss.classes is not None, data.has_intercept, regularisation.standardize)
    descent = conclude(outcome, found, data.rows.passes - data.passes_before, method)

    if solution.of_loss and loss.has_thresholds:  # they have taken all of the intercept but its rounding
        descent = replace(descent, params=np.append(descent.params[:-1], 0.0))
    if settings.bounds is not None:
        params = _on_bounds(descent.params, problem)
        held = at_bound(LinearModel.from_params(params, data.rows.n_columns, loss), problem.penalty, data.constant)
        notes = notes + bound_notes(data, held)
        descent = replace(descent, params=params, notes=notes)
    model = LinearModel.from_params(descent.params, data.rows.n_columns, loss)
    columns = data.constant, redundant, regularisation.separating
    return LinearFit(
        model, descent, data.has_intercept, problem.penalty, *columns, notes, *regularisation.strengths, path, warm
    )


def _on_a_sample(loss: ParametricLoss, regularisation: Regularisation) -> tuple[Loss, Array] | None:
    """A start for the loss's parameters and the coefficients, from a twentieth of the rows or fewer."""
    data, settings = regularisation.data, regularisation.settings
    size = min(data.rows.n_rows // 20, MOST_SAMPLED)
    if size < max(FEWEST_SAMPLED, 50 * data.rows.n_columns) or settings.chosen:
        return None
    sample = MemoryRows(data.rows.sample(size, make_rng(settings.random_state)), settings.n_jobs)
    rough = Settings(l1=settings.l1, l2=settings.l2, fit_intercept=settings.fit_intercept, tol=1e-6)
    try:
        fit = fit_linear(sample, loss, rough, categorical=regularisation.categorical)
    except InputError:  # it may have missed every event
        return None
    assert isinstance(fit.model.loss, ParametricLoss)
    return (fit.model.loss.released(), fit.descent.params) if fit.descent.succeeded else None


def _ready_for_path(loss: Loss, regularisation: Regularisation) -> Loss:
    """A path holds the loss's parameters, so they are first fitted under the penalty that their start would choose."""
    if not isinstance(loss, ParametricLoss) or loss.held:
        return loss
    path, start = choose_penalty(regularisation, loss, baseline_and_start)
    settings = replace(regularisation.settings, **{name: getattr(path, name) for name in path.chosen})
    solution, _ = _find_minimum(loss, replace(regularisation, settings=settings), start, None, True, False)
    fitted = solution.problem.loss
    assert isinstance(fitted, ParametricLoss)
    return fitted.released() if solution.best else loss


def _on_bounds(params: Array, problem: LinearProblem) -> Array:
    """Undoing a named rule's standardisation can leave a coefficient a digit away from its bound."""
    ends = (problem.penalty.low, problem.penalty.high)
    for end in (end.reshape(problem.loss.outputs, -1)[:, :-1].ravel() for end in ends):
        near = np.isfinite(end) & (abs(params[: len(end)] - end) <= 4 * EPSILON * abs(end))
        params = np.concatenate([np.where(near, end, params[: len(end)]), params[len(end) :]])
    return params


def _given_start(regularisation: Regularisation, loss: Loss) -> Array | None:
    """In the data's units."""
    settings, data = regularisation.settings, regularisation.data
    if settings.start is None:
        return None
    size = loss.outputs * (data.rows.n_columns + data.has_intercept)
    params = given_start(settings.start, size, make_rng(settings.random_state))
    if params is None or not loss.coupled or not regularisation.penalty.is_smooth:
        return params
    return zero_sum(params, loss.outputs, np.ones(data.rows.n_columns, bool))


def _find_minimum(
    loss: Loss, regularisation: Regularisation, start: Array | None, own: Array | None, warm: bool, may_polish: bool
) -> tuple[Solution, Regularisation]:
    """Solve with `auto`. Where that finds columns along which the cost falls for ever, penalise them and repeat."""
    data, settings = regularisation.data, regularisation.settings
    baseline, own = baseline_and_start(data, loss, regularisation, own)
    may_polish = may_polish and not settings.tol
    for attempt in range(6):
        problem = LinearProblem(
            baseline, regularisation.penalty, may_polish, warm, names_redundant=regularisation.names_redundant
        )
        wanted = start is not None and (settings.automatic or not baseline.convex)
        params = problem.coordinates.from_data_units(start) if start is not None and wanted else None
        solution = solve_jointly(problem, params, own, settings if settings.automatic else None)
        if attempt < 5 and _is_out_of_reach(solution, regularisation):
            regularisation = regularisation.weak_for_all("some levels have too few rows for their own coefficients")
            continue
        if solution.ray is None or not loss.fades:
            break
        if settings.l2 is not None:
            known = regularisation.separating.any()
            return solution, regularisation if known else regularisation.also_separating(solution.ray[:-1])
        regularisation = regularisation.also_separating(solution.ray[:-1] if attempt < 4 else ~data.constant)
    return solution, regularisation


def _is_out_of_reach(solution: Solution, regularisation: Regularisation) -> bool:
    """A level's own curve can nearly separate or join its rows, which puts the minimum where rounding hides it."""
    settings, problem = regularisation.settings, solution.problem
    is_open = settings.l2 is None and not (settings.l1 or settings.tol or regularisation.reason)
    is_stuck = solution.run.ending is Ending.STALLED and solution.ray is None and not solution.certificate.converged
    weak_in_any_units = problem.loss.fades or problem.loss.quadratic  # of the target
    return is_open and is_stuck and weak_in_any_units and bool(regularisation.split_numbers)


def assessment_of(solution: Solution, settings: Settings) -> Assessment:
    problem, certificate = solution.problem, solution.certificate
    found = Assessment(certificate.converged, certificate.gap if math.isfinite(certificate.gap) else None)
    if solution.best is not None:
        found.best = problem.objective().in_data_units(solution.best.params)
        found.gap = found.gap if certificate.converged else max(certificate.cost - solution.best.cost, 0.0)
    else:
        found.rough_gap = True
        if problem.loss.opaque and solution.run.ending is Ending.STALLED and not settings.tol:
            found.obstacle = (
                "The loss is undefined, or jumps, just beyond these predictions, so the lowest cost may lie on that "
                "edge. Write it so that every p is allowed, such as with exp(p) in place of a p that must be positive."
            )
    found.local = not problem.baseline.convex
    if search := solution.of_loss:
        found.at_minimum = found.at_minimum and search.converged
        found.gap = None if found.gap is None else found.gap + search.gap
        found.local, found.unbounded = not search.is_proven, search.unbounded
    return found


def _assess(solution: Solution, regularisation: Regularisation) -> Assessment:
    problem, settings = solution.problem, regularisation.settings
    found = assessment_of(solution, settings)
    if not problem.loss.kinked:  # in the coordinates that a given learning rate would meet
        coordinates = rule_coordinates(problem, regularisation.scale if settings.standardize is True else None)
        found.deferred_rate = stable_rate_of(solution, coordinates)
    return found
