"""The compiled sum of h z zᵀ. A few rows at a time are shifted and scaled into a panel that stays in cache."""

import math

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.jit.compiled import flat_pieces, frozen, inner, kernel, sparse_parts
from downslope.jit.lanes import LANES, load, minus, prefetch, repeat, repeat_from, store, total
from downslope.rows import Block


def gram(X: Matrix, shift: Array | None, h: Array, fading: Array | None) -> Array:
    """With `fading`, each dense row's h is divided by 1 + sum(fading z²)."""
    if is_sparse(X):
        summed = np.zeros((X.shape[1] + 1,) * 2)
        _add_sparse_rows(*sparse_parts(X), frozen(np.zeros(X.shape[1]) if shift is None else shift), frozen(h), summed)
        _add_transpose(summed)
        return summed
    if (h < 0).any():  # the kernel takes roots
        return gram(X, shift, np.maximum(h, 0), fading) - gram(X, shift, np.maximum(-h, 0), fading)
    size = X.shape[1] + 1
    summed = np.zeros((math.ceil(size / LANES) * LANES,) * 2)
    shift, fading = frozen(np.zeros(size - 1) if shift is None else shift), frozen(fading)
    for piece, flat, stride, by_rows in flat_pieces(Block(X, weights=h)):
        _add_rows(flat, stride, by_rows, shift, frozen(piece.weights), fading, summed)
    return summed[:size, :size]


@kernel
def _add_sparse_rows(data: Array, indices: Array, starts: Array, shift: Array, h: Array, summed: Array) -> None:
    """Each pair of a row's entries is added once, and so each square by half: the transpose brings the rest."""
    last = len(shift)
    for i in range(len(h)):
        if h[i] == 0:
            continue
        summed[last, last] += h[i] / 2
        for place in range(np.int64(starts[i]), np.int64(starts[i + 1])):
            j = indices[place]
            z = minus(data[place], shift[j])
            line, force = summed[j], h[i] * z
            line[last] += force
            line[j] += force * z / 2
            for other in range(place + 1, np.int64(starts[i + 1])):
                line[indices[other]] += force * minus(data[other], shift[indices[other]])


@kernel
def _add_transpose(square: Array) -> None:
    """In place, and by strips, whose columns stay in cache."""
    for first in range(0, len(square), 32):
        for k in range(first, len(square)):
            for j in range(first, min(first + 32, k + 1)):
                square[j, k] = square[k, j] = square[j, k] + square[k, j]


@kernel
def _add_rows(X: Array, stride: int, by_rows: bool, shift: Array, h: Array, fading: Array, summed: Array) -> None:
    size, width = len(shift), len(summed)
    capacity = max(40, 3072 // width)
    panel, rows, factors = np.zeros(capacity * width + LANES), np.empty(capacity, np.int64), np.empty(capacity)
    panel = panel[LANES - np.int64(panel.ctypes.data // 8 % LANES) :]  # from the start of a cache line
    row = 0
    while row < len(h):
        n = 0
        while n < capacity and row < len(h):  # near a kink, few rows have any curvature
            rows[n], factors[n] = row, h[row]
            n, row = n + (h[row] != 0), row + 1
        _fill(panel, width, X, stride, by_rows, shift, rows[:n])
        _scale(panel, width, size, factors[:n], fading)
        for j in range(0, width, LANES):
            for k in range(j, width, LANES):
                add_tile(panel, width, n, j, k, summed.ravel())
    for j in range(width):
        for k in range(j):
            summed[j, k] = summed[k, j]


@inner
def _fill(panel: Array, width: int, X: Array, stride: int, by_rows: bool, shift: Array, rows: Array) -> None:
    size = len(shift)
    if by_rows:
        for i in range(len(rows)):
            for j in range(0, size, LANES):
                prefetch(X, (rows[i] + len(rows)) * stride + j)
                store(panel, i * width + j, load(X, rows[i] * stride + j, size - j) - load(shift, j, size - j))
    else:
        for j in range(size):
            for i in range(len(rows)):
                panel[np.uint64(i * width + j)] = X[np.uint64(j * stride + rows[i])] - shift[j]


@inner
def _scale(panel: Array, width: int, size: int, h: Array, fading: Array) -> None:
    """Multiply each row by the root of its h, and end it with the intercept's 1, multiplied likewise."""
    for i in range(len(h) if len(fading) else 0):
        squares = repeat(0.0)
        for j in range(0, size, LANES):
            z = load(panel, i * width + j, LANES)
            squares = squares + z * z * load(fading, j, size - j)
        h[i] /= 1 + total(squares)
    for i in range(len(h)):
        h[i] = math.sqrt(h[i])
    for i in range(len(h)):
        for j in range(i * width, i * width + size, LANES):
            store(panel, j, load(panel, j, LANES) * repeat(h[i]))
        panel[np.uint64(i * width + size)] = h[i]


@inner
def add_tile(panel: Array, width: int, n_rows: int, j: int, k: int, summed: Array) -> None:
    """Eight columns from j against eight from k. All 64 sums stay in registers."""
    a = b = c = d = e = f = g = h = repeat(0.0)
    for i in range(n_rows):
        left, right = i * width + j, load(panel, i * width + k, LANES)
        a, b = a + repeat_from(panel, left) * right, b + repeat_from(panel, left + 1) * right
        c, d = c + repeat_from(panel, left + 2) * right, d + repeat_from(panel, left + 3) * right
        e, f = e + repeat_from(panel, left + 4) * right, f + repeat_from(panel, left + 5) * right
        g, h = g + repeat_from(panel, left + 6) * right, h + repeat_from(panel, left + 7) * right
    for line, sums in enumerate((a, b, c, d, e, f, g, h)):
        place = (j + line) * width + k
        store(summed, place, load(summed, place, LANES) + sums)
