"""Compiled twins of the column sums in `columns.py`."""

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.models.compiled import flat_pieces, frozen, kernel, sparse_parts
from downslope.rows import Block


def column_sums(block: Block, weights: Array, centre: Array) -> tuple[Array, ...]:
    n_columns = len(centre)
    totals = np.tile([0.0, 0.0, np.inf, -np.inf, 0.0, 0.0], (n_columns, 1))
    if is_sparse(block.X):
        _add_sparse(*sparse_parts(block.X), frozen(weights), frozen(centre), totals)
        return tuple(totals.T)
    sums, squares, lowest, highest, *unused = totals.T.copy()
    for piece, flat, stride, by_rows in flat_pieces(Block(block.X, weights=weights)):
        add = _add_rows if by_rows else _add_columns
        add(flat, stride, frozen(piece.weights), frozen(centre), sums, squares, lowest, highest)
    return sums, squares, lowest, highest, *unused


@kernel
def _add_rows(
    flat: Array, stride: int, weights: Array, centre: Array, sums: Array, squares: Array, lowest: Array, highest: Array
) -> None:
    for i in range(len(weights)):
        row, weight = flat[i * stride :], weights[i]
        for j in range(len(centre)):
            centred = row[j] - centre[j]
            sums[j] += weight * centred
            squares[j] += weight * centred * centred
        if weight > 0:
            for j in range(len(centre)):
                lowest[j] = row[j] if row[j] < lowest[j] else lowest[j]
                highest[j] = row[j] if row[j] > highest[j] else highest[j]


@kernel
def _add_columns(
    flat: Array, stride: int, weights: Array, centre: Array, sums: Array, squares: Array, lowest: Array, highest: Array
) -> None:
    size = 256
    for j in range(len(centre)):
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
