"""Columns along which the cost falls for ever: they separate the classes, or mark rows with no events."""

from functools import partial

import numpy as np

from downslope.arrays import Array, beside, namespace, to_numpy
from downslope.costs import Loss
from downslope.costs.class_losses import is_class
from downslope.descent import falls_for_ever
from downslope.models.columns import Columns, describe_block, piece_rows
from downslope.models.linear.data import Data, Subset
from downslope.models.linear.newton import Iterate
from downslope.models.linear.passes import Line, apply, magnitudes, rows_at_once, weighted
from downslope.models.linear.pieces import shifted
from downslope.models.linear.problem import LinearProblem
from downslope.rows import Block


def separating_alone(data: Data, loss: Loss, suspects: Array) -> Array:
    """Those of the suspects in which one threshold puts some classes wholly on one side and the rest on the other."""
    for rows in filter(None, [data.probe, data.sample, data.all]):  # a few rows clear most columns
        whole = rows.rows.n_rows >= data.counted_rows
        alone = _separating_in(rows, loss, data.has_intercept)
        suspects = suspects & (not whole if alone is None else alone)
        if whole or not suspects.any():
            break
    return suspects


def _separating_in(rows: Subset, loss: Loss, has_intercept: bool) -> Array | None:
    """A constant column counts, so one that a sample clears is cleared for all rows. None if they lack a class."""
    parts = rows.rows.map(partial(_extremes_by_group, loss=loss, compiled=rows.compiled))
    lowest, highest = next(parts)
    for low, high in parts:
        lowest, highest = np.minimum(lowest, low), np.maximum(highest, high)
    if np.isinf(lowest).any():
        return None
    if loss.classes is None:  # the rows that don't recede must all sit on the threshold
        on_threshold = (lowest[1] == highest[1]) & (has_intercept | (lowest[1] == 0))
        return on_threshold & ((lowest[0] >= highest[1]) | (highest[0] <= lowest[1]))
    order = np.argsort(lowest / 2 + highest / 2, axis=0)
    below = np.maximum.accumulate(np.take_along_axis(highest, order, 0))[:-1]
    above = np.minimum.accumulate(np.take_along_axis(lowest, order, 0)[::-1])[::-1][1:]
    return np.asarray(((below <= above) & (has_intercept | ((below <= 0) & (above >= 0)))).any(axis=0))


def _extremes_by_group(block: Block, loss: Loss, compiled: bool) -> tuple[Array, Array]:
    y = to_numpy(block.y)
    groups, count = (loss.recedes(y) == 0, 2) if loss.classes is None else (y, loss.classes)
    counted = True if block.weights is None else to_numpy(block.weights) > 0

    def of_group(member: Array) -> Columns:
        if count == 2:
            return describe_block(Block(block.X, weights=1.0 * member), compiled)
        places = np.flatnonzero(member) if member.any() else np.zeros(1, int)  # a row of weight 0 stands for none
        return describe_block(Block(block.X[beside(block.X, places)], weights=1.0 * member[places]), compiled)

    described = [of_group((groups == group) & counted) for group in range(count)]
    return np.array([one.lowest for one in described]), np.array([one.highest for one in described])


def find_ray(problem: LinearProblem, iterate: Iterate, near: bool, height: float) -> Array | None:
    """The places in a line of the table along which the cost falls for ever, if this step or this point shows any.

    The sign is a step that stays long while it gains next to nothing, or a cost that is vanishing.
    """
    loss, baseline, params = problem.loss, problem.baseline, iterate.point.params
    if not (loss.opaque or loss.fades):
        return None
    vanishing = height <= (1e-9 if loss.opaque else 1e-6) * baseline.constant_height
    far_out = problem.blur(params) > 1e-3 * baseline.scale
    for direction, suspect in ((iterate.step.direction, near or vanishing), (params, vanishing or far_out)):
        table = _unhindered(problem, direction) if suspect else np.zeros((1, 1))
        if table.any() and (abs(table) @ _extents(problem.data)).max() > 0.1 * baseline.scale:
            used = _falls_along(problem, iterate, table) if loss.opaque else _separating_together(problem, table)
            if used is not None:
                return used
    return None


def _unhindered(problem: LinearProblem, direction: Array) -> Array:
    """As a table, the part of a direction that no penalty would stop."""
    penalty, table = problem.penalty, direction.reshape(problem.loss.outputs, -1)
    if problem.loss.coupled:
        table = table - np.median(table, axis=0) * problem.free
    open_ended = np.where(table.ravel() > 0, penalty.high == np.inf, penalty.low == -np.inf)
    return table * (open_ended & (penalty.l2 == 0) & (penalty.l1 == 0)).reshape(table.shape)


def _extents(data: Data) -> Array:
    columns = data.columns
    return np.append(columns.highest - columns.lowest if data.has_intercept else columns.root_mean_square, 1.0)


def _separating_together(problem: LinearProblem, table: Array) -> Array | None:
    """The places that a direction uses, if by the loss's own account it makes no row worse however far it goes."""
    effect = abs(table) * _extents(problem.data)  # by which traces of rounding are told from its real part
    for faint in (1e-2, 1e-6):  # blame as few columns as will do
        kept = table * (effect > faint * effect.max())
        used = (kept != 0).any(axis=0)
        if not used[:-1].any():
            continue
        work = partial(_margins, table=kept, shift=problem.data.shift, loss=problem.loss)
        worst, worst_share, best = np.max(list(problem.data.rows.map(work)), axis=0)
        if best > 0 and worst <= 1e-5 * best and worst_share <= 1e-5:
            return used
    return None


def _margins(block: Block, table: Array, shift: Array | None, loss: Loss) -> Array:
    """The most that any row loses, the same as a share of the terms that make it up, and the most that any gains."""
    found = np.zeros(3)
    for piece in block.split(min(piece_rows(block), rows_at_once(block, Line(table, shift), compiled=False))):
        Z, xp = shifted(piece.X, shift), namespace(piece.y)
        moves, terms = apply(Z, table), apply(magnitudes(Z), abs(table).sum(axis=0, keepdims=True))
        if moves.ndim == 1:
            way = loss.recedes(piece.y)
            least = most = xp.where(way == 0, -abs(moves), way * moves)
        else:
            own = xp.sum(is_class(piece.y, moves) * moves, axis=1)
            least, most = own - xp.max(moves, axis=1), own - xp.min(moves, axis=1)
        counts = weighted(piece, xp.ones_like(piece.y)) > 0
        parts = (-least, -least / (terms + 1e-300), most)
        found = np.maximum(found, [float(xp.max(xp.where(counts, part, 0.0))) for part in parts])
    return found


def _falls_along(problem: LinearProblem, iterate: Iterate, table: Array) -> Array | None:
    """The same for a user's loss, which gives no account of itself, by trying ever longer steps."""
    effect = abs(table) * problem.data.sizes
    used = effect > 1e-4 * effect.max()
    direction, params = (table * used).ravel(), iterate.point.params

    def cost_at(distance: float) -> float:
        return iterate.objective.at(params + distance * direction).cost if distance else iterate.point.cost

    return used.any(axis=0) if falls_for_ever(cost_at, farthest=1e36, may_level_off=True) else None
