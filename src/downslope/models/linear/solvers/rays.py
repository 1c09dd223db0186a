"""Directions along which the cost falls for ever, as a descent's own steps reveal them."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from downslope.arrays import Array, Matrix, appended, namespace
from downslope.costs import Loss
from downslope.costs.class_losses import is_class
from downslope.descent import falls_for_ever
from downslope.models.columns import piece_rows
from downslope.models.linear.data import Data
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian.coded import block_of_each_row
from downslope.models.linear.passes import LinearPredictor, apply, magnitudes, rows_at_once, weighted
from downslope.models.linear.pieces import shifted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solvers.second_order import NewtonIterate
from downslope.rows import Block

LONG = 0.1  # of the predictions' scale: a shorter step is no sign of a ray
#: Shares of a direction's largest part, below which a part is taken for rounding. The first blames fewer columns.
FAINT = 1e-2, 1e-6


def find_ray(problem: LinearProblem, iterate: NewtonIterate, near: bool, height: float) -> Array | None:
    """The places in a line of the table along which the cost falls for ever, if this step or this point shows any.

    The sign is a step that stays long while it gains next to nothing, or a cost that is vanishing.
    """
    loss, baseline, params = problem.loss, problem.baseline, iterate.point.params
    if not (loss.opaque or loss.fades):
        return None
    vanishing = height <= (1e-9 if loss.opaque else 1e-6) * baseline.constant_height
    far_out = problem.blur(params) > 1e-3 * baseline.scale
    for direction, suspect in ((iterate.step.direction, near or vanishing), (params, vanishing or far_out)):
        if not suspect or not (loss.coupled or _is_long(problem, direction.reshape(loss.outputs, -1))):
            continue
        table = _unhindered(problem, direction)
        if _is_long(problem, table):
            used = _falls_along(problem, iterate, table) if loss.opaque else _separating(problem, table)
            if used is not None:
                return used
    return None


def _is_long(problem: LinearProblem, table: Array) -> bool:
    return bool((abs(table) @ _extents(problem.data)).max() > LONG * problem.baseline.scale)


def _unhindered(problem: LinearProblem, direction: Array) -> Array:
    """As a table, the part of a direction that no penalty would stop."""
    penalty, table = problem.penalty, direction.reshape(problem.loss.outputs, -1)
    if problem.loss.coupled:
        table = table - np.median(table, axis=0) * problem.free
    open_ended = np.where(table.ravel() > 0, penalty.high == np.inf, penalty.low == -np.inf)
    return table * (open_ended & (penalty.l2 == 0) & (penalty.l1 == 0)).reshape(table.shape)


def _extents(data: Data) -> Array:
    columns = data.columns
    return appended(columns.highest - columns.lowest if data.has_intercept else columns.root_mean_square, 1.0)


def _separating(problem: LinearProblem, table: Array) -> Array | None:
    """The places that a direction uses, if by the loss's own account it makes no row worse however far it goes."""
    effect = abs(table) * _extents(problem.data)
    if (partition := problem.data.all.eliminated()) and (used := _in_blocks(problem, partition, table, effect)).any():
        return used
    for faint in FAINT:
        kept = table * (effect > faint * effect.max())
        used = (kept != 0).any(axis=0)
        work = partial(_largest_margins, table=kept, shift=problem.data.shift, loss=problem.loss)
        if used[:-1].any() and _is_ray(*reduce(np.maximum, problem.data.rows.map(work))):
            return used
    return None


def _in_blocks(problem: LinearProblem, partition: Partition, table: Array, effect: Array) -> Array:
    """The same for each eliminated block's part on its own, since one may be a million times as long as another."""
    parts, effects = partition.split(table.T)[0], partition.split(effect.T)[0]
    largest = effects.max(axis=(1, 2), keepdims=True)
    pending, used = largest.ravel() > LONG * problem.baseline.scale, np.zeros(partition.places.shape, bool)
    for faint in FAINT:
        if not pending.any():
            break
        kept = parts * (effects > faint * largest)
        line = LinearPredictor(partition.joined(kept).T, problem.data.shift)
        work = partial(_margins_by_block, line=line, loss=problem.loss, partition=partition)
        found = pending & _is_ray(*reduce(np.maximum, problem.data.rows.map(work)))
        used[found] = kept[found].any(axis=2)
        pending &= ~found
    return partition.joined(used)


def _is_ray(worst: Array, worst_share: Array, best: Array) -> Array:
    return (best > 0) & (worst <= 1e-5 * best) & (worst_share <= 1e-5)


def _largest_margins(block: Block, table: Array, shift: Array | None, loss: Loss) -> Array:
    each = _margins(block, LinearPredictor(table, shift), loss)
    return np.max([[0.0] * 3, *([float(part.max()) for part in parts] for _, parts in each)], axis=0)


def _margins_by_block(block: Block, line: LinearPredictor, loss: Loss, partition: Partition) -> Array:
    largest = np.zeros((3, len(partition.places) + 1))
    for Z, parts in _margins(block, line, loss):
        codes = block_of_each_row(Z, partition)
        for own, part in zip(largest, parts, strict=True):
            np.maximum.at(own, codes, part)
    return largest[:, 1:]


def _margins(block: Block, line: LinearPredictor, loss: Loss) -> Iterator[tuple[Matrix, list[Array]]]:
    """For some rows at a time: what each loses, the same as a share of the terms that make it up, and what it gains."""
    for piece in block.split(min(piece_rows(block), rows_at_once(block, line, compiled=False))):
        Z, xp = shifted(piece.X, line.shift), namespace(piece.y)
        moves, terms = apply(Z, line.table), apply(magnitudes(Z), abs(line.table).sum(axis=0, keepdims=True))
        if moves.ndim == 1:
            way = loss.recedes(piece.y)
            least = most = xp.where(way == 0, -abs(moves), way * moves)
        else:
            own = xp.sum(is_class(piece.y, moves) * moves, axis=1)
            least, most = own - xp.max(moves, axis=1), own - xp.min(moves, axis=1)
        counts = weighted(piece, xp.ones_like(piece.y)) > 0
        yield Z, [xp.where(counts, part, 0.0) for part in (-least, -least / (terms + 1e-300), most)]


def _falls_along(problem: LinearProblem, iterate: NewtonIterate, table: Array) -> Array | None:
    """The same for a user's loss, which gives no account of itself, by trying ever longer steps."""
    effect = abs(table) * problem.data.sizes
    used = effect > 1e-4 * effect.max()
    direction, params = (table * used).ravel(), iterate.point.params

    def cost_at(distance: float) -> float:
        return iterate.objective.at(params + distance * direction).cost if distance else iterate.point.cost

    return used.any(axis=0) if falls_for_ever(cost_at, farthest=1e36, may_level_off=True) else None
