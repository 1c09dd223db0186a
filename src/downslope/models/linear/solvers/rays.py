"""Directions along which the cost falls for ever, as a descent's own steps reveal them."""

from functools import partial

import numpy as np

from downslope.arrays import Array, namespace
from downslope.costs import Loss
from downslope.costs.class_losses import is_class
from downslope.descent import falls_for_ever
from downslope.models.columns import piece_rows
from downslope.models.linear.data import Data
from downslope.models.linear.passes import Line, apply, magnitudes, rows_at_once, weighted
from downslope.models.linear.pieces import shifted
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.solvers.second_order import NewtonIterate
from downslope.rows import Block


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


def _falls_along(problem: LinearProblem, iterate: NewtonIterate, table: Array) -> Array | None:
    """The same for a user's loss, which gives no account of itself, by trying ever longer steps."""
    effect = abs(table) * problem.data.sizes
    used = effect > 1e-4 * effect.max()
    direction, params = (table * used).ravel(), iterate.point.params

    def cost_at(distance: float) -> float:
        return iterate.objective.at(params + distance * direction).cost if distance else iterate.point.cost

    return used.any(axis=0) if falls_for_ever(cost_at, farthest=1e36, may_level_off=True) else None
