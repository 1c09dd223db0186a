"""The compiled epoch: for each batch in turn, its gradient and then the rule's step. `Stepper` is the reference."""

from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import inner, kernel
from downslope.jit.lanes import LANES, load, minus, prefetch_scattered, repeat, repeat_from, store, total
from downslope.models.linear.kernels.losses import SOFTMAX, one_output, softmax
from downslope.models.linear.kernels.steps import (
    Idling,
    Shrinkage,
    State,
    lookahead,
    penalised,
    sit_out,
    step,
    write,
)

RUN = 32  # rows that are predicted together, and stay in cache until their slopes are known
AHEAD = 32  # rows; shuffled ones are far apart in memory, and are asked for this long before their turn


class Columns(NamedTuple):
    """The descent sees (x - shift - centre) * unit. Filled out to whole lanes; the intercept is a column of ones."""

    intercept: int  # its place, after all of X's own
    shift: Array
    centre: Array  # empty if there is none
    unit: Array


class Deal(NamedTuple):
    """The rows in `order`, `size` at a time."""

    order: Array
    size: int
    y: Array
    weights: Array
    offset: Array
    recipe: Any
    usual_weight: float  # of a row; a batch's own would bias the mean


@kernel
def dense_epoch(
    X: Array,
    stride: int,
    deal: Deal,
    columns: Columns,
    rule: Any,
    rate: float,
    taken: int,
    state: State,
    penalty: Shrinkage,
) -> None:
    """X is flat, with `stride` from row to row. `taken` steps came before."""
    width, order = len(columns.unit), deal.order
    outputs = len(state.params) // width
    Z, p, scratch = np.empty(RUN * width), np.empty((outputs, RUN)), np.zeros((5, RUN))
    for first in range(0, len(order), deal.size):
        last = min(first + deal.size, len(order))
        for run in range(first, last, RUN):
            if last - run == 1:  # with the count known, the compiler drops every loop over rows
                _add_dense_rows(X, stride, deal, run, 1, columns, rule, state, Z, p, scratch)
            else:
                _add_dense_rows(X, stride, deal, run, min(RUN, last - run), columns, rule, state, Z, p, scratch)
        taken += 1
        _step_all(rule, state, penalty, 1 / (deal.usual_weight * (last - first)), rate, float(taken))


@inner
def _add_dense_rows(
    X: Array,
    stride: int,
    deal: Deal,
    first: int,
    n: int,
    columns: Columns,
    rule: Any,
    state: State,
    Z: Array,
    p: Array,
    scratch: Array,
) -> None:
    width, order = len(columns.unit), deal.order
    for i in range(n):
        row, coming = order[first + i], _ask_for_targets(deal, first + i)
        prefetch_scattered(X, coming * stride + width - 1)  # a load waits even for the lanes that it leaves out
        for j in range(0, width, LANES):
            prefetch_scattered(X, coming * stride + j)
            x = load(X, row * stride + j, columns.intercept - j) - load(columns.shift, j, LANES)
            store(Z, i * width + j, x * load(columns.unit, j, LANES))
        for k in range(len(p)):
            product = repeat(0.0)
            for j in range(0, width, LANES):
                product = product + load(Z, i * width + j, LANES) * lookahead(rule, state, k * width + j, product)
            p[k, i] = total(product)
    _to_slopes(deal, first, n, p, scratch)
    for k in range(len(p)):
        for j in range(0, width, LANES):
            summed = load(state.gradient, k * width + j, LANES)
            for i in range(n):
                summed = summed + repeat_from(p, k * RUN + i) * load(Z, i * width + j, LANES)
            store(state.gradient, k * width + j, summed)


@inner
def _ask_for_targets(deal: Deal, turn: int) -> int:
    """Those of a row whose turn is coming, which is returned."""
    coming = deal.order[min(turn + AHEAD, len(deal.order) - 1)]
    prefetch_scattered(deal.y, coming)
    if len(deal.weights):
        prefetch_scattered(deal.weights, coming)
    if len(deal.offset):
        prefetch_scattered(deal.offset, coming)
    return coming


@inner
def _to_slopes(deal: Deal, first: int, n: int, p: Array, scratch: Array) -> None:
    """Replace the predictions of n rows by their weighted slopes."""
    kind, low, high, width = deal.recipe
    values, y = scratch[3], scratch[4, :n]
    for i in range(n):
        y[i] = deal.y[deal.order[first + i]]
    for k in range(len(p)):
        for i in range(n if len(deal.offset) else 0):
            p[k, i] += deal.offset[deal.order[first + i]]
        if kind != SOFTMAX:
            one_output(kind, low, high, width, k if len(p) > 1 else 1, y, p[k], values)
    if kind == SOFTMAX:
        softmax(y, p, values, scratch)
    for i in range(n if len(deal.weights) else 0):
        weight = deal.weights[deal.order[first + i]]
        for k in range(len(p)):
            p[k, i] = weight * p[k, i] if weight > 0 else 0.0


@inner
def _step_all(rule: Any, state: State, penalty: Shrinkage, share: float, rate: float, count: float) -> None:
    if rule.per_length:
        squares = repeat(0.0)
        for place in range(0, len(state.params), LANES):
            gradient = penalised(rule, state, penalty, place, repeat(share))
            squares = squares + gradient * gradient
        rate /= np.sqrt(total(squares)) or 1.0
    for place in range(0, len(state.params), LANES):
        step(rule, state, penalty, place, penalised(rule, state, penalty, place, repeat(share)), rate, count)
        store(state.gradient, place, repeat(0.0))


@kernel
def sparse_epoch(
    X: Any,
    idling: Idling,
    deal: Deal,
    columns: Columns,
    rule: Any,
    rate: float,
    taken: int,
    state: State,
    penalty: Shrinkage,
) -> None:
    """X is CSR's three arrays. With `idling`, a column is left alone until a batch has a use for it."""
    _, indices, starts = X
    width, order, lazy = len(columns.unit), deal.order, len(idling.powers) > 0
    outputs = len(state.params) // width
    p, scratch, middle = np.empty((outputs, RUN)), np.zeros((5, RUN)), np.zeros(outputs)
    reached, used, done = np.zeros(width, np.int32), np.empty(width, np.int64), 0  # each column's steps, and all's
    for first in range(0, len(order), deal.size):
        last, n_used = min(first + deal.size, len(order)), 0
        for turn in range(first, last if lazy else first):
            for entry in range(starts[order[turn]], starts[order[turn] + 1]):
                j = indices[entry]
                if reached[j] <= done:
                    for k in range(outputs):
                        sit_out(rule, state, penalty, k * width + j, idling, done - reached[j], rate)
                    reached[j], used[n_used] = done + 1, j
                    n_used += 1
        _predict_zeros(rule, state, columns, middle)
        for run in range(first, last, RUN):
            _add_sparse_rows(X, deal, run, min(RUN, last - run), columns, rule, state, middle, p, scratch)
        _subtract_centre(state, columns)
        done += 1
        share, count = 1 / (deal.usual_weight * (last - first)), float(taken + done)
        if lazy:
            used[n_used] = columns.intercept
            _step_some(rule, state, penalty, used[: n_used + 1], width, share, rate, count)
        else:
            _step_all(rule, state, penalty, share, rate, count)
    for j in range(columns.intercept if lazy else 0):
        for k in range(outputs):
            sit_out(rule, state, penalty, k * width + j, idling, done - reached[j], rate)


@inner
def _add_sparse_rows(
    X: Any,
    deal: Deal,
    first: int,
    n: int,
    columns: Columns,
    rule: Any,
    state: State,
    middle: Array,
    p: Array,
    scratch: Array,
) -> None:
    data, indices, starts = X
    width, order = len(columns.unit), deal.order
    for i in range(n):
        prefetch_scattered(starts, _ask_for_targets(deal, first + i))
        coming = order[min(first + i + AHEAD // 2, len(order) - 1)]
        for entry in range(np.intp(starts[coming]), np.intp(starts[coming + 1]) + LANES - 1, LANES):
            prefetch_scattered(data, entry)
            prefetch_scattered(indices, entry)
        for k in range(len(p)):
            product = middle[k]
            for entry in range(starts[order[first + i]], starts[order[first + i] + 1]):
                j = indices[entry]
                product += _seen(data[entry], columns, j) * lookahead(rule, state, k * width + j, 0.0)
            p[k, i] = product
    _to_slopes(deal, first, n, p, scratch)
    for k in range(len(p)):
        gradient = state.gradient[k * width :]
        for i in range(n):
            slope = p[k, i]
            gradient[columns.intercept] += slope * columns.unit[columns.intercept]
            if slope != 0:
                for entry in range(starts[order[first + i]], starts[order[first + i] + 1]):
                    gradient[indices[entry]] += slope * _seen(data[entry], columns, indices[entry])


@inner
def _seen(x: float, columns: Columns, j: int) -> float:
    return minus(x, columns.shift[j]) * columns.unit[j]


@inner
def _predict_zeros(rule: Any, state: State, columns: Columns, p: Array) -> None:
    """The predictions for a row with no entries. Only a fit with an intercept has a centre."""
    width = len(columns.unit)
    for k in range(len(p)):
        product = repeat(0.0)
        for j in range(0, len(columns.centre), LANES):
            centre = load(columns.centre, j, LANES) * load(columns.unit, j, LANES)
            product = product + centre * lookahead(rule, state, k * width + j, centre)
        p[k] = columns.unit[columns.intercept] * lookahead(rule, state, k * width + columns.intercept, 0.0) - total(
            product
        )


@inner
def _subtract_centre(state: State, columns: Columns) -> None:
    for line in range(0, len(state.params), len(columns.unit)):
        slopes = state.gradient[line + columns.intercept]
        for j in range(0, len(columns.centre), LANES):
            centre = load(columns.centre, j, LANES) * load(columns.unit, j, LANES)
            store(state.gradient, line + j, load(state.gradient, line + j, LANES) - slopes * centre)


@inner
def _step_some(
    rule: Any, state: State, penalty: Shrinkage, used: Array, width: int, share: float, rate: float, count: float
) -> None:
    if rule.per_length:
        squares = 0.0
        for line in range(0, len(state.params), width):
            for j in used:
                squares += penalised(rule, state, penalty, line + j, share) ** 2
        rate /= np.sqrt(squares) or 1.0
    for line in range(0, len(state.params), width):
        for j in used:
            step(rule, state, penalty, line + j, penalised(rule, state, penalty, line + j, share), rate, count)
            write(state.gradient, line + j, 0.0)
