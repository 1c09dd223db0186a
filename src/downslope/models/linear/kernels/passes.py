"""The compiled pass: predict, apply the loss and add to the gradient on a few rows while they are in cache."""

from collections.abc import Iterator

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.costs import Loss
from downslope.jit.compiled import flat_pieces, frozen, inner, kernel, sparse_parts
from downslope.jit.lanes import LANES, minus
from downslope.models.linear.kernels.losses import RECIPES, SOFTMAX, one_output, softmax
from downslope.models.linear.kernels.products import add_columns, predict_columns, sweep_rows
from downslope.rows import Block

Recipe = tuple[int, float, float, float]  # the loss's kind, its two numbers, and the width of its smoothing


def has_kernel(loss: Loss) -> bool:
    return type(loss) in RECIPES


def recipe_of(loss: Loss) -> Recipe:
    kind, low, high = RECIPES[type(loss)](loss)
    return kind, float(low), float(high), float(getattr(loss, "width", 0.0))


def targets(piece: Block) -> tuple[Array, Array, Array]:
    return frozen(piece.y), frozen(piece.weights), frozen(piece.offset)


def loss_and_gradient(block: Block, table: Array, shift: Array | None, loss: Loss) -> tuple[float, Array, Array]:
    """And for each output the summed size of the weighted slopes, or 0 where a kernel doesn't add those up."""
    recipe, table, gradient, sizes = recipe_of(loss), frozen(table), np.zeros(table.shape), np.zeros(len(table))
    if is_sparse(block.X):
        summed = _sparse_pass(*sparse_parts(block.X), frozen(shift), table, recipe, *targets(block), gradient)
    else:
        pieces = runs(block, shift)
        summed = sum(_dense_pass(*rows, table, recipe, *targets(piece), gradient, sizes) for piece, rows in pieces)
    return summed, gradient, sizes


def raw_predictions(X: Array, table: Array, shift: Array | None) -> Array:
    """The first half of the dense pass alone."""
    table = frozen(table)
    parts = [_dense_predictions(*rows, table, len(piece.X)) for piece, rows in runs(Block(X), shift)]
    p = parts[0] if len(parts) == 1 else np.hstack(parts)
    return p[0] if len(table) == 1 else p.T


def apply_transposed(X: Array, shift: Array | None, values: Array) -> Array:
    """The second half alone. `values` has a line for each output."""
    table, first = np.zeros((len(values), X.shape[1] + LANES)), 0
    for piece, rows in runs(Block(X), shift):
        _dense_sums(*rows, frozen(values[:, first : first + len(piece.X)]), table)
        first += len(piece.X)
    return np.column_stack([table[:, :-LANES], values.sum(axis=1)])


def runs(block: Block, shift: Array | None) -> Iterator[tuple[Block, tuple[Array, int, bool, int, Array]]]:
    """Dense rows as the kernels take them, with how many rows fit in cache at a time."""
    n_columns = block.X.shape[1]
    shift = frozen(np.zeros(n_columns) if shift is None else shift)
    for piece, flat, stride, by_rows in flat_pieces(block):
        run = min(max(2048 // n_columns // 8 * 8, 16), 256) if by_rows else min(max(65536 // n_columns, 256), 1024)
        yield piece, (flat, stride, by_rows, run, shift)


@kernel
def _dense_predictions(
    flat: Array, stride: int, by_rows: bool, run: int, shift: Array, table: Array, n_rows: int
) -> Array:
    p = np.zeros((len(table), n_rows + 4))
    for first in range(0, n_rows, run):
        n = min(run, n_rows - first)
        for k in range(len(table)):
            line, intercept = p[k, first:], table[k, -1]
            if by_rows:
                sweep_rows(flat, stride, shift, n_rows, n, first, table[k], line, first, line[:0])
            else:
                predict_columns(flat[first:], stride, shift, table[k], line[:n])
            for i in range(n):
                line[i] += intercept
    return p[:, :n_rows]


@kernel
def _dense_sums(flat: Array, stride: int, by_rows: bool, run: int, shift: Array, values: Array, sums: Array) -> None:
    n_rows, slopes = values.shape[1], np.zeros(run)
    for first in range(0, n_rows, run):
        n = min(run, n_rows - first)
        for k in range(len(values)):
            for i in range(run):
                slopes[i] = values[k, first + i] if i < n else 0.0
            if by_rows:
                sweep_rows(flat, stride, shift, n_rows, n, first, shift[:0], slopes, first, sums[k])
            else:
                add_columns(flat[first:], stride, shift, slopes[:n], sums[k])


@kernel
def _dense_pass(
    flat: Array,
    stride: int,
    by_rows: bool,
    run: int,
    shift: Array,
    table: Array,
    recipe: Recipe,
    y: Array,
    weights: Array,
    offset: Array,
    gradient: Array,
    sizes: Array,
) -> float:
    p, scratch, summed = np.zeros((len(table), run)), np.empty((4, run)), 0.0
    sums = np.zeros((len(table), len(shift) + LANES))  # with room for whole lanes
    before = n_before = 0  # the run whose slopes are in p
    for first in range(0, len(y) + run, run):
        n = max(min(run, len(y) - first), 0)
        for k in range(len(table)):
            if by_rows:
                for i in range(n_before, run):
                    p[k, i] = 0.0
                sweep_rows(flat, stride, shift, len(y), max(n, n_before), first, table[k], p[k], before, sums[k])
            else:
                add_columns(flat[before:], stride, shift, p[k, :n_before], sums[k])
                predict_columns(flat[first:], stride, shift, table[k], p[k, :n])
        summed += apply_loss(recipe, table, first, n, y, weights, offset, p, scratch, gradient)
        for k in range(len(table)):
            sizes[k] += _summed_size(p[k, :n])
        before, n_before = first, n
    for k in range(len(table)):
        for j in range(len(shift)):
            gradient[k, j] += sums[k, j]
    return summed


@inner
def apply_loss(
    recipe: Recipe,
    table: Array,
    first: int,
    n: int,
    y: Array,
    weights: Array,
    offset: Array,
    p: Array,
    scratch: Array,
    gradient: Array,
) -> float:
    """Turn the products in p into weighted slopes, see to the intercept, and return the rows' summed loss."""
    kind, low, high, width = recipe
    y, weights, offset, values = y[first : first + n], weights[first : first + n], offset[first : first + n], scratch[3]
    for i in range(n):
        values[i] = 0.0
    for k in range(len(table)):
        line, intercept = p[k], table[k, -1]
        for i in range(n):
            line[i] += intercept
        for i in range(len(offset)):
            line[i] += offset[i]
        if kind != SOFTMAX:
            one_output(kind, low, high, width, k if len(table) > 1 else 1, y, line, values)
    if kind == SOFTMAX:
        softmax(y, p, values, scratch)
    for k in range(len(table)):
        gradient[k, -1] += weigh(p[k, :n], weights)
    return weigh(values[:n], weights)


@inner
def _summed_size(values: Array) -> float:
    summed = 0.0
    for i in range(len(values)):
        summed += abs(values[i])
    return summed


@inner
def weigh(values: Array, weights: Array) -> float:
    """Multiply by the weights, if there are any, and add up."""
    for i in range(len(weights)):
        values[i] = weights[i] * values[i] if weights[i] > 0 else 0.0
    summed = 0.0
    for i in range(len(values)):
        summed += values[i]
    return summed


@kernel
def _sparse_pass(
    data: Array,
    indices: Array,
    starts: Array,
    shift: Array,
    table: Array,
    recipe: Recipe,
    y: Array,
    weights: Array,
    offset: Array,
    gradient: Array,
) -> float:
    run, shifts = 32, len(shift) > 0
    p, scratch, summed = np.empty((len(table), run)), np.empty((4, run)), 0.0
    for first in range(0, len(y), run):
        n = min(run, len(y) - first)
        for k in range(len(table)):
            coefficients = table[k]
            for i in range(n):
                product = 0.0
                for place in range(starts[first + i], starts[first + i + 1]):
                    j = indices[place]
                    product += minus(data[place], shift[j] if shifts else 0.0) * coefficients[j]
                p[k, i] = product
        summed += apply_loss(recipe, table, first, n, y, weights, offset, p, scratch, gradient)
        for k in range(len(table)):
            line = gradient[k]
            for i in range(n):
                slope = p[k, i]
                if slope != 0:
                    for place in range(starts[first + i], starts[first + i + 1]):
                        j = indices[place]
                        line[j] += slope * minus(data[place], shift[j] if shifts else 0.0)
    return summed
