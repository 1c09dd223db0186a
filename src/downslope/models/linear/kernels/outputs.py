"""Passes for many outputs: two matrix products on rows that are in cache, with a kernel for the loss between them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.compiled import frozen, inner, kernel
from downslope.models.linear.kernels.losses import softmax
from downslope.models.linear.kernels.passes import Recipe, apply_loss, recipe_of, targets, weigh
from downslope.models.linear.passes import rows_for_a_table, shifted
from downslope.rows import Block

CACHED_VALUES = 65_536


def loss_and_gradient(block: Block, table: Array, shift: Array | None, loss: Loss) -> tuple[float, Array]:
    """The products are in the table's own precision."""
    return _sweep(block, table, shift, len(table), partial(_slopes, recipe_of(loss), frozen(table), *targets(block)))


def softmax_product(block: Block, table: Array, shift: Array | None, radius: float, step: Array) -> Array:
    """Softmax's Hessian at `table`, damped as in `Bending`, times `step`, in the step's precision."""
    both = np.vstack([step, table], dtype=step.dtype)
    return _sweep(block, both, shift, len(table), partial(_changes, 1 / radius, frozen(both), *targets(block)[:2]))[1]


def _sweep(
    block: Block, table: Array, shift: Array | None, outputs: int, between: Callable[[int, Array, Array], float]
) -> tuple[float, Array]:
    """`between(first_row, p, sums)` turns the first `outputs` lines of products into factors for the rows."""
    X, coefficients = block.X, np.ascontiguousarray(table[:, :-1])
    # Each run adds a whole table to the sums, so a large table needs more rows to pay for that.
    run = max(CACHED_VALUES // (X.shape[1] + outputs) // 16 * 16, 32, min(2 * outputs, 256) // 16 * 16)
    run = max(run, rows_for_a_table(X))
    summed, of_columns, of_intercept = 0.0, np.zeros_like(coefficients[:outputs]), np.zeros((outputs, 1))
    for first in range(0, X.shape[0], run):
        rows = X[first : first + run]
        Z = (rows if shift is None else shifted(rows, shift)).astype(table.dtype, copy=False)
        p = np.ascontiguousarray(coefficients @ Z.T)
        summed += between(first, p, of_intercept)
        of_columns += p[:outputs] @ Z
    return summed, np.hstack([of_columns, of_intercept])


@kernel
def _slopes(
    recipe: Recipe, table: Array, y: Array, weights: Array, offset: Array, first: int, p: Array, sums: Array
) -> float:
    n = p.shape[1]
    summed = apply_loss(recipe, table, first, n, y, weights, offset, p, np.empty((4, n)), sums)
    _flush(p)
    return summed


@kernel
def _changes(damping: float, both: Array, y: Array, weights: Array, first: int, p: Array, sums: Array) -> float:
    """A class's slope changes by its chance times how much more its prediction moves than the chances' average."""
    outputs, n = len(sums), p.shape[1]
    y, weights, moves, chances = y[first : first + n], weights[first : first + n], p[:outputs], p[outputs:]
    for k in range(len(p)):
        line, intercept = p[k], both[k, -1]
        for i in range(n):
            line[i] += intercept
    total, average = np.zeros(n), np.zeros(n)
    softmax(y, chances, np.zeros(n), np.empty((3, n)))
    for k in range(outputs):
        line, move = chances[k], moves[k]
        for i in range(n):
            line[i] += (y[i] == k) + damping * abs(line[i])
            total[i] += line[i]
            average[i] += line[i] * move[i]
    for i in range(n):
        average[i] /= total[i]
    for k in range(outputs):
        line, move = chances[k], moves[k]
        for i in range(n):
            move[i] = line[i] * (move[i] - average[i])
        sums[k, 0] += weigh(move, weights)
    _flush(moves)
    return 0.0


@inner
def _flush(p: Array) -> None:
    """Some processors take a hundred times as long over numbers at the bottom of single precision's range."""
    if p.itemsize == 4:
        for k in range(len(p)):
            line = p[k]
            for i in range(len(line)):
                line[i] = np.float32(0) if abs(line[i]) < np.float32(1e-25) else line[i]
