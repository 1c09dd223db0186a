"""Passes for many outputs: two matrix products on rows that are in cache, with the loss between them."""

from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (kernels multiply with its BLAS, whose threads can be limited only once it is loaded)

from downslope.arrays import Array, is_sparse
from downslope.costs import Loss
from downslope.jit.compiled import flat_pieces, frozen, inner, kernel
from downslope.models.linear.kernels.losses import SOFTMAX, softmax
from downslope.models.linear.kernels.passes import apply_loss, recipe_of, targets, weigh
from downslope.models.linear.pieces import rows_for_a_table, shifted
from downslope.rows import Block, single_threaded_blas

CACHED_VALUES = 65_536


def loss_and_gradient(block: Block, table: Array, shift: Array | None, loss: Loss) -> tuple[float, Array, Array]:
    return *_sweep(block, table, shift, len(table), recipe_of(loss), 0.0), np.zeros(len(table))


def softmax_product(block: Block, table: Array, shift: Array | None, radius: float, step: Array) -> Array:
    """Softmax's Hessian at `table`, damped as in `HessianWeights`, times `step`."""
    both = np.vstack([step, table])
    return _sweep(block, both, shift, len(table), (SOFTMAX, 0.0, 0.0, 0.0), 1 / radius)[1]


def _sweep(
    block: Block, table: Array, shift: Array | None, outputs: int, recipe: Any, damping: float
) -> tuple[float, Array]:
    n_columns, coefficients, summed = block.X.shape[1], np.array(table[:, :-1], order="C"), 0.0
    of_columns, of_intercept = np.zeros_like(coefficients[:outputs]), np.zeros((outputs, 1))
    # Each run adds a whole table to the sums, so a large table needs more rows to pay for that.
    run = max(CACHED_VALUES // (n_columns + outputs), 32, min(2 * outputs, 256)) // 16 * 16
    if is_sparse(block.X):
        for piece in block.split(max(run, rows_for_a_table(block.X))):
            Z = shifted(piece.X, shift).astype(float, copy=False)
            p = np.ascontiguousarray(coefficients @ Z.T)
            summed += _between((recipe, damping, frozen(table), *targets(piece), of_intercept), 0, p)
            of_columns += p[:outputs] @ Z
    else:
        shift = frozen(np.zeros(n_columns) if shift is None else shift)
        with single_threaded_blas():
            for piece, *rows in flat_pieces(block):
                job = recipe, damping, frozen(table), *targets(piece), of_intercept
                summed += _dense_sweep(*rows, len(piece.X), run, shift, coefficients, job, of_columns)
    return summed, np.hstack([of_columns, of_intercept])


@kernel(fastmath=False)
def _dense_sweep(
    flat: Array,
    stride: int,
    by_rows: bool,
    n_rows: int,
    run: int,
    shift: Array,
    coefficients: Array,
    job: Any,
    sums: Array,
) -> float:
    """All in one kernel: threads that came back to Python between such short products would mostly wait for the GIL."""
    size, summed = len(shift), 0.0
    copy, added = np.empty(run * size), np.empty_like(sums)
    for first in range(0, n_rows, run):
        n = min(run, n_rows - first)
        if by_rows:
            Z = copy[: n * size].reshape(n, size)
            for i in range(n):
                row, line = flat[(first + i) * stride :], Z[i]
                for j in range(size):
                    line[j] = row[j] - shift[j]
            p = np.dot(coefficients, Z.T)
        else:
            Z = copy[: n * size].reshape(size, n)
            for j in range(size):
                column, line, by = flat[j * stride + first :], Z[j], shift[j]
                for i in range(n):
                    line[i] = column[i] - by
            p = np.dot(coefficients, Z)
        summed += _between(job, first, p)
        if by_rows:
            np.dot(p[: len(sums)], Z, added)
        else:
            np.dot(p[: len(sums)], Z.T, added)
        for k in range(len(sums)):
            line, more = sums[k], added[k]
            for j in range(size):
                line[j] += more[j]
    return summed


@kernel
def _between(job: Any, first: int, p: Array) -> float:
    """Turn products into the rows' factors, and add those to the intercepts' sums. Returns the rows' loss.

    The factors are slopes, or where the table is a step above a point, their changes.
    """
    recipe, damping, table, y, weights, offset, sums = job
    n, summed = p.shape[1], 0.0
    if len(table) == len(sums):
        summed = apply_loss(recipe, table, first, n, y, weights, offset, p, np.empty((4, n)), sums)
    else:
        _changes(damping, table, y, weights, first, p, sums)
    _flush(p[: len(sums)])
    return summed


@kernel
def _changes(damping: float, both: Array, y: Array, weights: Array, first: int, p: Array, sums: Array) -> None:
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


@inner
def _flush(p: Array) -> None:
    """Some processors take a hundred times as long over numbers at the bottom of single precision's range."""
    if p.itemsize == 4:
        for k in range(len(p)):
            line = p[k]
            for i in range(len(line)):
                line[i] = np.float32(0) if abs(line[i]) < np.float32(1e-25) else line[i]
