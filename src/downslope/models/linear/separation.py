"""Columns along which the cost falls for ever: they separate the classes, or mark rows with no events."""

from functools import partial

import numpy as np

from downslope.arrays import Array, is_sparse, namespace, to_numpy
from downslope.costs import Loss, Poisson
from downslope.costs.class_losses import is_class
from downslope.descent import Point
from downslope.models.columns import Columns, describe_block, piece_rows
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.passes import apply, shifted, weighted
from downslope.models.linear.shape import Shape
from downslope.rows import Block, Rows


def separating_alone(rows: Rows, loss: Loss, has_intercept: bool, compiled: bool) -> Array | None:
    """The columns in which one threshold puts some classes wholly on one side and the rest on the other.

    A constant column counts, so a column that is cleared by a sample is cleared for all rows. None if the rows lack
    a class.
    """
    parts = rows.map(partial(_extremes_by_group, loss=loss, compiled=compiled))
    lowest, highest = next(parts)
    for low, high in parts:
        lowest, highest = np.minimum(lowest, low), np.maximum(highest, high)
    if np.isinf(lowest).any():
        return None
    if isinstance(loss, Poisson):  # rows with events must all sit on the threshold
        on_threshold = (lowest[1] == highest[1]) & (has_intercept | (lowest[1] == 0))
        return on_threshold & ((lowest[0] >= highest[1]) | (highest[0] <= lowest[1]))
    order = np.argsort(lowest / 2 + highest / 2, axis=0)
    below = np.maximum.accumulate(np.take_along_axis(highest, order, 0))[:-1]
    above = np.minimum.accumulate(np.take_along_axis(lowest, order, 0)[::-1])[::-1][1:]
    return np.asarray(((below <= above) & (has_intercept | ((below <= 0) & (above >= 0)))).any(axis=0))


def _extremes_by_group(block: Block, loss: Loss, compiled: bool) -> tuple[Array, Array]:
    y = to_numpy(block.y)
    groups, count = (y > 0, 2) if isinstance(loss, Poisson) else (y, max(2, loss.outputs))
    counted = True if block.weights is None else to_numpy(block.weights) > 0
    described: list[Columns] = [
        describe_block(Block(block.X, weights=1.0 * ((groups == group) & counted)), compiled) for group in range(count)
    ]
    return np.array([one.lowest for one in described]), np.array([one.highest for one in described])


def separating_together(objective: LinearObjective, size: Array, point: Point, direction: Array) -> Array | None:
    """The columns that `direction` uses, if it makes no row's loss worse however far it is followed.

    `size` is each column's range, by which the traces of rounding in the direction are told from its real part.
    """
    table = objective.coordinates.table(direction) * ~objective.penalty.applies
    if len(table) > 1:
        table = table - np.median(table, axis=0)
    effect = abs(table) * np.append(size, 1.0)
    for faint in (1e-2, 1e-6):  # blame as few columns as will do
        kept = table * (effect > faint * effect.max())
        work = partial(_margins, table=kept, shift=objective.coordinates.shift, loss=objective.loss)
        worst, worst_share, best = np.max(list(objective.rows.map(work)), axis=0)
        used = (kept[:, :-1] != 0).any(axis=0)
        if best > 0 and worst <= 1e-5 * best and worst_share <= 1e-5 and used.any():
            return used
    return None


def _margins(block: Block, table: Array, shift: Array | None, loss: Loss) -> Array:
    """The most that any row loses, the same as a share of the terms that make it up, and the most that any gains."""
    found = np.zeros(3)
    for piece in block.split(piece_rows(block)):
        Z, xp = shifted(piece.X, shift), namespace(piece.y)
        moves = apply(Z, table)
        magnitudes = type(Z)((abs(Z.data), Z.indices, Z.indptr), Z.shape) if is_sparse(Z) else abs(Z)
        terms = apply(magnitudes, abs(table).sum(axis=0, keepdims=True))
        if isinstance(loss, Poisson):
            least = most = xp.where(piece.y > 0, -abs(moves), -moves)
        elif moves.ndim == 1:
            least = most = (2 * piece.y - 1) * moves
        else:
            own = xp.sum(is_class(piece.y, moves) * moves, axis=1)
            least, most = own - xp.max(moves, axis=1), own - xp.min(moves, axis=1)
        counts = weighted(piece, xp.ones_like(piece.y)) > 0
        parts = (-least, -least / (terms + 1e-300), most)
        found = np.maximum(found, [float(xp.max(xp.where(counts, part, 0.0))) for part in parts])
    return found


def falls_for_ever(
    objective: LinearObjective, shape: Shape, scale: float, point: Point, direction: Array
) -> Array | None:
    """The same for a user's loss, of which nothing is known, by trying ever longer steps."""
    effect = abs(direction).reshape(-1, len(shape.mean)) * np.sqrt(shape.squares)
    used = effect > 1e-4 * effect.max()
    direction = direction * used.ravel()
    if not shape.length(direction) > 1e-3 * scale:
        return None
    previous, most_gain = point.cost, 0.0
    for power in range(60):
        cost = objective.at(point.params + 4.0**power * direction).cost
        gain = previous - cost
        if not gain >= -1e-14 * abs(point.cost) or (power < 2 and not gain > 0):
            return None
        if cost == -np.inf or (power >= 4 and gain <= 1e-6 * most_gain):  # off the scale, or levelled out
            break
        previous, most_gain = cost, max(most_gain, gain)
    return used[:, :-1].any(axis=0)
