"""The compiled pass: predict, apply the loss and add to the gradient on a few rows while they are in cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.costs import Loss
from downslope.models.compiled import flat_pieces, frozen, kernel, sparse_parts
from downslope.models.lanes import LANES, load, minus, prefetch, repeat, store, total
from downslope.models.linear.kernel_losses import RECIPES, SOFTMAX, one_output, softmax
from downslope.models.linear.passes import Line
from downslope.rows import Block

Recipe = tuple[int, float, float, float]  # the loss's kind, its two numbers, and the width of its smoothing


def has_kernel(loss: Loss) -> bool:
    return type(loss) in RECIPES


def loss_and_gradient(block: Block, line: Line, loss: Loss) -> tuple[float, Array]:
    kind, low, high = RECIPES[type(loss)](loss)
    recipe = (kind, float(low), float(high), float(getattr(loss, "width", 0.0)))
    table, gradient = frozen(line.table), np.zeros(line.table.shape)

    def targets(piece: Block) -> tuple[Array, Array, Array]:
        return frozen(piece.y), frozen(piece.weights), frozen(piece.offset)

    if is_sparse(block.X):
        summed = _sparse_pass(*sparse_parts(block.X), frozen(line.shift), table, recipe, *targets(block), gradient)
    else:
        summed = sum(_dense_pass(*rows, table, recipe, *targets(piece), gradient) for piece, rows in _runs(block, line))
    return summed, gradient


def raw_predictions(X: Array, line: Line) -> Array:
    """The first half of the dense pass alone."""
    table = frozen(line.table)
    parts = [_dense_predictions(*rows, table, len(piece.X)) for piece, rows in _runs(Block(X), line)]
    p = parts[0] if len(parts) == 1 else np.hstack(parts)
    return p[0] if len(table) == 1 else p.T


def _runs(block: Block, line: Line) -> Iterator[tuple[Block, tuple[Array, int, bool, int, Array]]]:
    """Dense rows as the kernels take them, with how many rows fit in cache at a time."""
    n_columns = block.X.shape[1]
    shift = frozen(np.zeros(n_columns) if line.shift is None else line.shift)
    for piece, flat, stride, by_rows in flat_pieces(block):
        run = min(max(2048 // n_columns // 8 * 8, 16), 256) if by_rows else min(max(65536 // n_columns, 256), 1024)
        yield piece, (flat, stride, by_rows, run, shift)


@kernel
def _dense_predictions(
    flat: Array, stride: int, by_rows: bool, run: int, shift: Array, table: Array, n_rows: int
) -> Array:
    p = np.empty((len(table), n_rows + 4))
    for first in range(0, n_rows, run):
        n = min(run, n_rows - first)
        for k in range(len(table)):
            if by_rows:
                _predict_rows(flat[first * stride :], stride, n, shift, table[k], p[k, first:], 4 * (k == 0))
            else:
                _predict_columns(flat[first:], stride, shift, table[k], p[k, first : first + n])
    for k in range(len(table)):
        line = p[k]
        for i in range(n_rows):
            line[i] += table[k, -1]
    return p[:, :n_rows]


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
) -> float:
    p, scratch, summed = np.empty((len(table), run)), np.empty((4, run)), 0.0
    sums = np.zeros((len(table), len(shift) + LANES))  # with room for whole lanes
    for first in range(0, len(y), run):
        n = min(run, len(y) - first)
        X = flat[first * stride :] if by_rows else flat[first:]
        for k in range(len(table)):
            if by_rows:
                _predict_rows(X, stride, n, shift, table[k], p[k], 2 * (k == 0))
            else:
                _predict_columns(X, stride, shift, table[k], p[k, :n])
        summed += _apply_loss(recipe, table, first, n, y, weights, offset, p, scratch, gradient)
        for k in range(len(table)):
            if by_rows:
                _add_rows(X, stride, n, shift, p[k], sums[k], k == 0)
            else:
                _add_columns(X, stride, shift, p[k, :n], sums[k])
    for k in range(len(table)):
        for j in range(len(shift)):
            gradient[k, j] += sums[k, j]
    return summed


@kernel(forceinline=True)
def _apply_loss(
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
        gradient[k, -1] += _weigh(p[k, :n], weights)
    return _weigh(values[:n], weights)


@kernel(forceinline=True)
def _weigh(values: Array, weights: Array) -> float:
    """Multiply by the weights, if there are any, and add up."""
    for i in range(len(weights)):
        values[i] = weights[i] * values[i] if weights[i] > 0 else 0.0
    summed = 0.0
    for i in range(len(values)):
        summed += values[i]
    return summed


# Rows go four at a time, so that each coefficient is loaded once for all four. Memory would stand idle while the
# cached rows are worked on, so both halves of the pass ask for a share of the next run's rows meanwhile.


@kernel(forceinline=True)
def _four_rows(X: Array, stride: int, shift: Array, i: int, last: int, j: int) -> Any:
    """The lanes from column j of rows i to i + 3, shifted. Past the last row, that row is repeated."""
    if j + LANES <= len(shift):  # a count that the compiler knows needs no mask, and reads memory faster
        return _load_four(X, stride, shift, i, last, j, LANES)
    return _load_four(X, stride, shift, i, last, j, len(shift) - j)


@kernel(forceinline=True)
def _load_four(X: Array, stride: int, shift: Array, i: int, last: int, j: int, count: int) -> Any:
    s = load(shift, j, count)
    return (
        load(X, i * stride + j, count) - s,
        load(X, min(i + 1, last) * stride + j, count) - s,
        load(X, min(i + 2, last) * stride + j, count) - s,
        load(X, min(i + 3, last) * stride + j, count) - s,
    )


@kernel(forceinline=True)
def _predict_rows(X: Array, stride: int, n: int, shift: Array, coefficients: Array, p: Array, fetch: int) -> None:
    """For every four rows, `fetch` rows of the next run are asked for."""
    for i in range(0, n, 4):
        pa = pb = pc = pd = repeat(0.0)
        for j in range(0, len(shift), LANES):
            for row in range(fetch):
                prefetch(X, (n + i // 4 * fetch + row) * stride + j)
            a, b, c, d = _four_rows(X, stride, shift, i, n - 1, j)
            w = load(coefficients, j, len(shift) - j)
            pa, pb, pc, pd = pa + a * w, pb + b * w, pc + c * w, pd + d * w
        p[i], p[i + 1], p[i + 2], p[i + 3] = total(pa), total(pb), total(pc), total(pd)


@kernel(forceinline=True)
def _add_rows(X: Array, stride: int, n: int, shift: Array, slopes: Array, sums: Array, fetch: bool) -> None:
    for i in range(n, (n + 3) // 4 * 4):
        slopes[i] = 0.0
    for i in range(0, n, 4):
        sa, sb, sc, sd = repeat(slopes[i]), repeat(slopes[i + 1]), repeat(slopes[i + 2]), repeat(slopes[i + 3])
        for j in range(0, len(shift), LANES):
            if fetch:
                prefetch(X, (n + (n + i) // 2) * stride + j)
                prefetch(X, (n + (n + i) // 2 + 1) * stride + j)
            a, b, c, d = _four_rows(X, stride, shift, i, n - 1, j)
            store(sums, j, load(sums, j, LANES) + (sa * a + sb * b + sc * c + sd * d))


@kernel
def _predict_columns(X: Array, stride: int, shift: Array, coefficients: Array, p: Array) -> None:
    for i in range(len(p)):
        p[i] = 0.0
    for j in range(0, len(shift) - 3, 4):
        a, b, c, d = X[j * stride :], X[(j + 1) * stride :], X[(j + 2) * stride :], X[(j + 3) * stride :]
        sa, sb, sc, sd = shift[j], shift[j + 1], shift[j + 2], shift[j + 3]
        wa, wb, wc, wd = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        for i in range(len(p)):
            p[i] += wa * minus(a[i], sa) + wb * minus(b[i], sb) + wc * minus(c[i], sc) + wd * minus(d[i], sd)
    for j in range(len(shift) - len(shift) % 4, len(shift)):
        column, s, coefficient = X[j * stride :], shift[j], coefficients[j]
        for i in range(len(p)):
            p[i] += coefficient * minus(column[i], s)


@kernel
def _add_columns(X: Array, stride: int, shift: Array, slopes: Array, gradient: Array) -> None:
    for j in range(len(shift)):
        column, s, summed = X[j * stride :], shift[j], 0.0
        for i in range(len(slopes)):
            summed += slopes[i] * minus(column[i], s)
        gradient[j] += summed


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
        summed += _apply_loss(recipe, table, first, n, y, weights, offset, p, scratch, gradient)
        for k in range(len(table)):
            line = gradient[k]
            for i in range(n):
                slope = p[k, i]
                if slope != 0:
                    for place in range(starts[first + i], starts[first + i + 1]):
                        j = indices[place]
                        line[j] += slope * minus(data[place], shift[j] if shifts else 0.0)
    return summed
