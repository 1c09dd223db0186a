"""Compiled twins of the column sums in `columns.py`."""

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.jit.compiled import flat_pieces, frozen, kernel, sparse_parts
from downslope.jit.lanes import LANES, extremes, fetch_column, load, prefetch, repeat, repeat_from, store
from downslope.rows import Block


def column_sums(block: Block, weights: Array, centre: Array) -> tuple[Array, ...]:
    n_columns = len(centre)
    totals = np.tile([0.0, 0.0, np.inf, -np.inf, 0.0, 0.0], (n_columns + LANES, 1))  # with room for whole lanes
    if is_sparse(block.X):
        _add_sparse(*sparse_parts(block.X), frozen(weights), frozen(centre), totals)
        return tuple(totals[:n_columns].T)
    totals = totals.T.copy()
    for piece, flat, stride, by_rows in flat_pieces(Block(block.X, weights=weights)):
        add = _add_rows if by_rows else _add_columns
        add(flat, stride, frozen(piece.weights), frozen(centre), *totals[:4])
    return tuple(totals[:, :n_columns])


def code_totals(codes: Array, weights: Array | None, size: int) -> Array:
    totals = np.zeros(size)
    _add_codes(frozen(codes, np.uint32), frozen(weights), totals)
    return totals


@kernel
def _add_codes(codes: Array, weights: Array, totals: Array) -> None:
    for i in range(len(codes)):
        totals[codes[i]] += weights[i] if len(weights) else 1.0


@kernel
def _add_rows(
    flat: Array, stride: int, weights: Array, centre: Array, sums: Array, squares: Array, lowest: Array, highest: Array
) -> None:
    run = 8 + 1024 // len(centre)
    for first in range(0, len(weights), run):
        for j in range(0, len(centre), LANES):
            middle, low, high = load(centre, j, len(centre) - j), load(lowest, j, LANES), load(highest, j, LANES)
            total = total_square = repeat(0.0)
            for i in range(first, min(first + run, len(weights))):
                prefetch(flat, (i + run) * stride + j)
                values = load(flat, i * stride + j, len(centre) - j)
                weighted = repeat_from(weights, i) * (values - middle)
                total, total_square = total + weighted, total_square + weighted * (values - middle)
                if weights[i] > 0:
                    low, high = extremes(low, high, values)
            store(sums, j, load(sums, j, LANES) + total)
            store(squares, j, load(squares, j, LANES) + total_square)
            store(lowest, j, low)
            store(highest, j, high)


@kernel
def _add_columns(
    flat: Array, stride: int, weights: Array, centre: Array, sums: Array, squares: Array, lowest: Array, highest: Array
) -> None:
    size = 256
    for j in range(len(centre)):
        fetch_column(flat, stride, j, len(centre), len(weights))
        for first in range(0, len(weights), size):
            column, weight = flat[j * stride + first :], weights[first : first + size]
            total = total_square = 0.0
            outside = 0
            for i in range(len(weight)):
                centred = column[i] - centre[j]
                total += weight[i] * centred
                total_square += weight[i] * centred * centred
                outside += (column[i] < lowest[j]) | (column[i] > highest[j])
            sums[j] += total
            squares[j] += total_square
            if outside:  # seldom true, and counting vectorises where a running minimum doesn't
                for i in range(len(weight)):
                    if weight[i] > 0:
                        lowest[j], highest[j] = min(lowest[j], column[i]), max(highest[j], column[i])


@kernel
def _add_sparse(data: Array, indices: Array, starts: Array, weights: Array, centre: Array, totals: Array) -> None:
    for i in range(len(weights)):
        weight = weights[i]
        for place in range(starts[i], starts[i + 1]):
            j, value = indices[place], data[place]
            centred = value - centre[j]
            totals[j, 0] += weight * centred
            totals[j, 1] += weight * centred * centred
            if weight > 0:
                totals[j, 2] = min(totals[j, 2], value)
                totals[j, 3] = max(totals[j, 3], value)
                totals[j, 4] += weight
                totals[j, 5] += 1
