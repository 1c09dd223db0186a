"""The compiled passes over a coded X. A run of rows is worked on a line at a time, while it stays in cache."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.jit.compiled import frozen, inner, kernel
from downslope.jit.lanes import LANES, aligned_zeros, load, minus, repeat_from, store
from downslope.models.linear.kernels.gram import add_tile
from downslope.models.linear.kernels.passes import Recipe, apply_loss, recipe_of, targets
from downslope.models.linear.kernels.products import add_columns, predict_columns
from downslope.rows import Block
from downslope.rows.coded import Coded

RUN = 512


class Lines(NamedTuple):
    """A coded X's arrays as flat memory, each with the distance from one line to the next."""

    numbers: Array
    number_stride: int
    shift: Array
    codes: Array
    code_stride: int
    values: Array
    value_stride: int
    n_valued: int
    starts: Array  # where each line's code 0 lies in a padded vector

    @classmethod
    def of(cls, X: Coded) -> "Lines":
        shift = frozen(np.zeros(len(X.numbers)) if X.shift is None else X.shift)
        starts = X.layout.starts
        return cls(*_flat(X.numbers), shift, *_flat(X.codes), *_flat(X.values), len(X.values), frozen(starts, np.int64))


def _flat(lines: Array) -> tuple[Array, int]:
    if not lines.size:
        return frozen(None, lines.dtype), 0
    if lines.flags.c_contiguous or not lines.flags.aligned or lines.strides[1] != lines.itemsize:
        return frozen(np.require(lines, requirements="A"), lines.dtype).ravel(), lines.shape[1]
    stride = lines.strides[0] // lines.itemsize
    span = (len(lines) - 1) * stride + lines.shape[1]
    return np.lib.stride_tricks.as_strided(lines, (span,), (lines.itemsize,), writeable=False), stride


def padded(X: Coded, table: Array) -> Array:
    return frozen(np.concatenate([table, np.zeros((len(table), 1))], axis=1).take(X.layout.padding, axis=1))


def unpadded(X: Coded, sums: Array) -> Array:
    return np.array([np.bincount(X.layout.padding, line, X.shape[1] + 2)[:-1] for line in sums])


def raw_predictions(X: Coded, table: Array) -> Array:
    p = _predictions(Lines.of(X), padded(X, table), len(X))
    return p[0] if len(table) == 1 else p.T


def apply_transposed(X: Coded, values: Array) -> Array:
    """`values` has a line for each output."""
    lines = Lines.of(X)
    sums = np.zeros((len(values), lines.starts[-1] + 1))
    _sums(lines, frozen(values), sums)
    sums[:, -1] = values.sum(axis=1)
    return unpadded(X, sums)


def loss_and_gradient(block: Block, table: Array, shift: Array | None, loss: Loss) -> tuple[float, Array, Array]:
    X = block.X if shift is None else replace(block.X, shift=shift[block.X.layout.numbers])
    table = padded(X, table)
    sums = np.zeros(table.shape)
    return _pass(Lines.of(X), table, recipe_of(loss), *targets(block), sums), unpadded(X, sums), np.zeros(len(table))


def number_sums(X: Coded, h: Array) -> tuple[Array, list[Array]]:
    lines, size = Lines.of(X), len(X.numbers) + 1
    width = -(-size // LANES) * LANES
    panel, gram, sums = (aligned_zeros((n, width)) for n in (2 * max(40, 1024 // width), 2 * width, lines.starts[-1]))
    _number_sums(lines, frozen(h), panel.ravel(), gram.ravel(), sums.ravel(), width)
    upper = np.triu(gram[1::2][:size, :size])
    return upper + np.triu(upper, 1).T, [part[:, :size] for part in np.split(sums, lines.starts[:-1])[1:]]


def pair_sums(left: Array, right: Array, factors: Array, shape: tuple[int, int]) -> Array:
    sums = np.zeros(shape)
    _pair_sums(frozen(left, np.uint32), frozen(right, np.uint32), frozen(factors), sums)
    return sums


def by_rows(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> tuple[Array, Array, Array]:
    """Scattered entries as CSR's three arrays, with those in one place added up. SciPy's would sort each row too."""
    starts = np.zeros(shape[0] + 2, np.int32)
    data, indices = _by_rows(frozen(values), frozen(rows, np.int32), frozen(columns, np.int32), shape[1], starts)
    return data, indices, starts[:-1]


@inner
def _predict(X: Lines, first: int, line: Array, p: Array) -> None:
    predict_columns(X.numbers[first:], X.number_stride, X.shift, line, p)
    for e in range(len(X.starts) - 1):
        codes, coefficients = X.codes[e * X.code_stride + first :], line[X.starts[e] :]
        if e < X.n_valued:
            values = X.values[e * X.value_stride + first :]
            for i in range(len(p)):
                p[i] += coefficients[codes[i]] * values[i]
        else:
            for i in range(len(p)):
                p[i] += coefficients[codes[i]]


@inner
def _place(X: Lines, line: int, row: int) -> Any:
    """Of an entry, in a padded vector. Unsigned places need no test for a negative one."""
    return np.uint64(X.starts[np.uint64(line)] + X.codes[np.uint64(line * X.code_stride + row)])


@inner
def _add(X: Lines, first: int, slopes: Array, sums: Array) -> None:
    add_columns(X.numbers[first:], X.number_stride, X.shift, slopes, sums)
    for i in range(len(slopes)):  # row by row, or each addition would wait for the last one to the same level
        slope = slopes[i]
        for e in range(X.n_valued):
            sums[_place(X, e, first + i)] += slope * X.values[np.uint64(e * X.value_stride + first + i)]
        for e in range(X.n_valued, len(X.starts) - 1):
            sums[_place(X, e, first + i)] += slope


@kernel
def _predictions(X: Lines, table: Array, n_rows: int) -> Array:
    p = np.empty((len(table), n_rows))
    for first in range(0, n_rows, RUN):
        for k in range(len(table)):
            line = p[k, first : first + RUN]
            _predict(X, first, table[k], line)
            for i in range(len(line)):
                line[i] += table[k, -1]
    return p


@kernel
def _sums(X: Lines, values: Array, sums: Array) -> None:
    for first in range(0, values.shape[1], RUN):
        for k in range(len(values)):
            _add(X, first, values[k, first : first + RUN], sums[k])


@kernel
def _pass(X: Lines, table: Array, recipe: Recipe, y: Array, weights: Array, offset: Array, sums: Array) -> float:
    p, scratch, summed = np.empty((len(table), RUN)), np.empty((4, RUN)), 0.0
    for first in range(0, len(y), RUN):
        n = min(RUN, len(y) - first)
        for k in range(len(table)):
            _predict(X, first, table[k], p[k, :n])
        summed += apply_loss(recipe, table, first, n, y, weights, offset, p, scratch, sums)
        for k in range(len(table)):
            _add(X, first, p[k, :n], sums[k])
    return summed


@kernel
def _number_sums(X: Lines, h: Array, panel: Array, gram: Array, sums: Array, width: int) -> None:
    """A run's rows are laid out as z and then h z, so that one instruction adds eight numbers to a level."""
    size, run = len(X.shift), len(panel) // (2 * width)
    panel[size :: 2 * width] = 1.0
    for first in range(0, len(h), run):
        n = min(run, len(h) - first)
        for j in range(size):
            column, shift = X.numbers[j * X.number_stride + first :], X.shift[j]
            for i in range(n):
                panel[np.uint64(2 * i * width + j)] = minus(column[i], shift)
        for j in range(0, width, LANES):
            for i in range(n):
                row = load(panel, 2 * i * width + j, LANES) * repeat_from(h, first + i)
                store(panel, (2 * i + 1) * width + j, row)
                for e in range(len(X.starts) - 1):
                    place = np.int64(_place(X, e, first + i)) * width + j
                    entry = row * repeat_from(X.values, e * X.value_stride + first + i) if e < X.n_valued else row
                    store(sums, place, load(sums, place, LANES) + entry)
            for k in range(0, j + 1, LANES):
                add_tile(panel, 2 * width, n, k, width + j, gram)


@kernel
def _pair_sums(left: Array, right: Array, factors: Array, sums: Array) -> None:
    for i in range(len(factors)):
        sums[left[i], right[i]] += factors[i]


@kernel
def _by_rows(values: Array, rows: Array, columns: Array, width: int, starts: Array) -> tuple[Array, Array]:
    """A counting sort by row, and then each row is closed up in place."""
    data, indices = np.empty(len(values)), np.empty(len(values), np.int32)
    for row in rows:
        starts[row + 2] += 1
    for row in range(2, len(starts)):
        starts[row] += starts[row - 1]
    for i in range(len(values)):
        place = starts[rows[i] + 1]
        data[place], indices[place], starts[rows[i] + 1] = values[i], columns[i], place + 1
    last_place, kept, first = np.full(width, -1), 0, 0
    for row in range(len(starts) - 2):
        for place in range(first, starts[row + 1]):
            column = indices[place]
            if last_place[column] >= starts[row]:
                data[last_place[column]] += data[place]
            else:
                data[kept], indices[kept], last_place[column] = data[place], column, kept
                kept += 1
        first, starts[row + 1] = starts[row + 1], kept
    return data[:kept], indices[:kept]
