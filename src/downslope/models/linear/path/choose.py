"""Choosing the penalty with the lowest cross-validated loss."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, to_numpy
from downslope.costs import Loss, Penalty
from downslope.costs.base import has_sharp_corners
from downslope.descent import make_rng
from downslope.errors import InputError
from downslope.models.linear import policy
from downslope.models.linear.data import Data
from downslope.models.linear.data.null_model import Baseline
from downslope.models.linear.data.regularisation import Regularisation
from downslope.models.linear.passes import weighted
from downslope.models.linear.path import strengths as ranges
from downslope.models.linear.path.refit import refit
from downslope.models.linear.path.result import PenaltyPath
from downslope.models.linear.path.ridge import ridge_stops
from downslope.models.linear.path.row_space import from_amounts, in_row_space, suits_row_space
from downslope.models.linear.path.sums import Moments, Passes
from downslope.models.linear.path.task import PathTask, Stop, Strength
from downslope.models.linear.path.walk import sums_for, walk
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solve import solve
from downslope.rows import Block
from downslope.rows.folds import NEVER_TESTED, NO_PART, Folds
from downslope.settings import Settings

FOLDS = 5
REFIT_TOLERANCE = 1e-6, 1e-4  # without kinks, and with them

BaselineOf = Callable[[Data, Loss, Regularisation, Array | None], tuple[Baseline, Array | None]]


def choose_penalty(regularisation: Regularisation, loss: Loss, baseline_of: BaselineOf) -> tuple[PenaltyPath, Array]:
    """The path, and its parameters at the best strength in the data's units, for the final fit to start from."""
    settings = regularisation.settings
    l1, l2 = settings.l1 or 0.0, settings.l2 or 0.0
    task, gradient, slope = _set_up(regularisation, loss, baseline_of)
    paths = ranges.paths(task, l1, l2, regularisation.spread, gradient, slope)
    usual = ranges.usual_count(task, l1)
    in_data_units = LinearProblem(task.baseline, task.unit).coordinates.in_data_units

    follow, back, weights, cheap = _follower(task, bool(l1))
    report = settings.progress or (lambda done, total: None)
    best: tuple[float, list[Strength], Array, list[Array]] | None = None
    for number, strengths in enumerate(paths):
        tested, tables = np.empty((0, len(weights))), []
        for stop in follow(strengths):
            tested = np.vstack([tested, np.nan_to_num(stop.tested, nan=np.inf, posinf=np.inf)])
            tables.append(stop.table)
            report(number * usual + min(len(tables), usual - 1), len(paths) * usual)
            heights = (tested - weights * task.baseline.perfect) / weights.sum()
            if ranges.is_enough(task, heights, usual, cheap):
                break
        if best is not None and not tested.sum(axis=1).min() < best[0]:
            break  # more l2 has stopped helping
        best = tested.sum(axis=1).min(), strengths[: len(tables)], tested, tables
    report(len(paths) * usual, len(paths) * usual)

    assert best is not None
    lowest, strengths, tested, tables = best
    if not np.isfinite(lowest):
        raise InputError("The loss isn't finite on the tested rows at any strength, so no penalty can be chosen.")
    params = in_data_units(back(np.array(tables)).reshape(len(tables), -1))
    coefficients = params[:, : loss.outputs * task.data.rows.n_columns].reshape(len(params), loss.outputs, -1)
    means = tested.sum(axis=1) / weights.sum()
    errors = np.sqrt((tested / weights - means[:, None]) ** 2 @ weights / weights.sum() / max(len(weights) - 1, 1))
    l1s, l2s = np.array(strengths).T
    each = coefficients[:, 0] if loss.outputs == 1 else coefficients
    path = PenaltyPath(settings.chosen, l1s, l2s, means, errors, each, len(weights))
    return path, params[path.best]


class Follower(NamedTuple):
    stops: Callable[[Sequence[Strength]], Iterator[Stop]]
    back: Callable[[Array], Array]  # from a stack of the stops' tables to the task's own
    weights: Array  # of each fold's tested rows
    cheap: bool  # whether a further strength costs next to nothing


def _follower(task: PathTask, has_l1: bool) -> Follower:
    has_few_rows = not has_l1 and suits_row_space(task)
    if has_few_rows and task.loss.quadratic:
        weights = Passes(task).tested_weights[:-1]
        return Follower(partial(ridge_stops, task), partial(from_amounts, task), weights, cheap=True)
    working, back = in_row_space(task) if has_few_rows else (task, np.asarray)
    sums = sums_for(working, has_l1)
    cheap = isinstance(sums, Moments) and (not has_l1 or task.data.rows.n_columns <= policy.WORKING_SET_FROM)
    return Follower(partial(_follow, working, sums), back, sums.tested_weights[:-1], cheap)


def _follow(task: PathTask, sums: Passes, strengths: Sequence[Strength]) -> Iterator[Stop]:
    """The quick way, as far as it gets, and then the way that always works."""
    done, table = 0, task.constant
    for stop in walk(sums, strengths):
        done, table = done + 1, stop.table
        yield stop
    if done < len(strengths):
        yield from refit(task, strengths[done:], table)


def _set_up(regularisation: Regularisation, loss: Loss, baseline_of: BaselineOf) -> tuple[PathTask, Array, float]:
    """With the gradient at the best constant, and the root mean square of the rows' slopes there."""
    data, settings = regularisation.data, regularisation.settings
    folds = _folds(data, loss, settings)
    unit = replace(regularisation, settings=Settings(l1=1.0, l2=1.0)).penalty

    def roughly(data: Data) -> tuple[Baseline, Array | None]:
        size, rough = data.rows.n_columns, Settings(l2=0.0, tol=REFIT_TOLERANCE[loss.kinked])
        bounds = regularisation.box
        if size != regularisation.data.rows.n_columns:  # the rows' principal components have none
            bounds = Penalty.quadratic(np.zeros(loss.outputs * (size + 1)))
        plain = replace(regularisation, data=data, settings=rough, box=bounds, separating=np.zeros(size, bool))
        return baseline_of(data, loss, plain, None)

    baseline = roughly(data)[0]
    rest = unit.clip(np.zeros(len(unit.l1)))
    intercepts = np.arange(len(rest)) % (data.rows.n_columns + 1) == data.rows.n_columns
    held = Penalty.box(np.where(intercepts, unit.low, rest), np.where(intercepts, unit.high, rest))
    params = held.clip(baseline.constant)
    if loss.quadratic:  # a sample's mean is near the true one, and one step from there is exact
        residual = data.rows.reduce(partial(_summed_slopes, loss, params[-1:]))[0] / data.weight
        params = held.clip(params - intercepts * residual / loss.largest_curvature)
    elif has_sharp_corners(loss):  # many constants are equally good, and each home of rows would find another
        sample = data.same_sample_anywhere()
        params[intercepts] = loss.best_corners(sample.y, sample.row_weights())
        params = held.clip(params)
    else:
        params = solve(LinearProblem(baseline, held, may_polish=False)).point.params
    smoothed, line = baseline.loss.smoothed(1e-3 * baseline.scale), data.line(params)
    sums, squares = (
        data.all.sums(line, smoothed),
        data.rows.reduce(partial(_summed_slopes, smoothed, line.table[:, -1]))[1],
    )
    height = baseline.height(params, sums.loss) or baseline.constant_height or 1.0
    slope = float(np.sqrt(squares / data.weight / loss.outputs))
    slope = slope if 0 < slope < np.inf else height / baseline.scale
    return PathTask(baseline, roughly, folds, unit, line.table, height), np.nan_to_num(sums.gradient), slope


def _summed_slopes(loss: Loss, intercepts: Array, block: Block) -> tuple[float, float]:
    """And their summed squares, where no column is used."""
    block = Block(None, *map(to_numpy, block[1:]))
    p = intercepts + (np.zeros(len(block.y)) if block.offset is None else block.offset)[:, None]
    slopes = loss.slope(block.y, p[:, 0] if loss.outputs == 1 else p)
    return float(weighted(block, slopes).sum()), float(weighted(block, slopes**2).sum())


def _folds(data: Data, loss: Loss, settings: Settings) -> Folds:
    """A fold that fitted no row of some class, or no event, would have no minimum. A few such rows are never tested."""
    has_kinds = loss.classes is not None or loss.fades
    if isinstance(settings.cv, Folds):
        folds = settings.cv.over(data.rows)
    elif settings.cv is not None and not isinstance(settings.cv, int | np.integer):
        folds = Folds.of_splits(data.rows, settings.cv)
    else:
        folds = Folds(data.rows, int(settings.cv or FOLDS), make_rng(settings.random_state), loss.classes is not None)
    if not has_kinds:
        return folds
    kinds, parts = np.concatenate(list(data.rows.map(partial(_kinds, loss)))), folds.parts.copy()
    size = folds.fitted.shape[1]
    present = np.zeros((loss.classes or 2, size), bool)
    present[kinds, parts] = True
    present[:, NO_PART] = False
    needed = present.any(axis=1) & (np.arange(len(present)) > 0 if loss.classes is None else True)
    for kind in np.flatnonzero(needed & ~(present @ folds.fitted.T).all(axis=1)):
        first = int(np.argmax(present[kind]))
        parts[(kinds == kind) & (parts == first)], present[kind, first] = NEVER_TESTED, False
    if present[needed][:, folds.tested].any(axis=1).sum() < (1 if loss.classes is None else 2):
        what = "events" if loss.classes is None else "rows of the rarer classes"
        raise InputError(
            f"There are too few {what} to choose a penalty by cross-validation: they all fall into one fold, so none "
            "can be tested by a model that has seen another. Give l1 or l2 as a number."
        )
    return folds.over(data.rows, parts)


def _kinds(loss: Loss, block: Block) -> Array:
    """Each row's class, or whether it has an event."""
    y = to_numpy(block.y)
    return (y if loss.classes is not None else loss.recedes(y) == 0).astype(np.int16)
