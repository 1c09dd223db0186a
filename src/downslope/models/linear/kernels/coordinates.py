"""Coordinate descent on a quadratic model (Friedman, Hastie and Tibshirani 2010). `active_set` is its reference."""

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import inner, kernel


@inner
def _best(penalty: tuple[Array, ...], j: int, curvature: float, param: float, slope: float) -> float:
    """The minimum along one coordinate."""
    l2, l1, low, high = penalty
    shrunk = curvature * param - slope
    return min(max((shrunk - min(max(shrunk, -l1[j]), l1[j])) / (curvature + l2[j]), low[j]), high[j])


@inner
def _is_done(gain: float, previous: float, tolerance: float) -> bool:
    """Gains that fall by the factor r in a sweep have gain r / (1 - r) to come."""
    return gain == 0 or (gain < tolerance and gain * gain < tolerance * (previous - gain))


@kernel
def on_matrix(
    hessian: Array, penalty: tuple[Array, ...], params: Array, gradient: Array, tolerance: float, most_sweeps: int
) -> bool:
    """Moves `params`, and the loss's `gradient` with them. Returns whether about `tolerance` is left to gain."""
    previous = 0.0
    for _ in range(most_sweeps):
        gain = 0.0
        for j in range(len(params)):
            best = _best(penalty, j, hessian[j, j], params[j], gradient[j])
            move, line = best - params[j], hessian[j]
            if move != 0:
                params[j] = best
                gain += (line[j] + penalty[0][j]) * move * move / 2
                for other in range(len(params)):
                    gradient[other] += move * line[other]
        if _is_done(gain, previous, tolerance):
            return True
        previous = gain
    return False


@kernel
def on_columns(
    columns: tuple[Array, ...],
    weights: tuple[Array, Array],
    centring: tuple[Array, Array, Array],
    penalty: tuple[Array, ...],
    gradient: Array,
    order: Array,
    trail: Array,
) -> float:
    """Sweeps on a `ColumnHessian`, from the first line of `trail`, each into its next line. Returns the gain.

    The columns are in CSC form, or dense with no `rows`. `gradient` is the loss's, at the start.
    """
    data, rows, starts, column_of, output_of = columns
    uncoupled, coupling = weights
    diagonal, with_intercepts, centres = centring
    # With m the move of a row's predictions, its slopes change by uncoupled m - coupling (coupling · m).
    forces, shared, fallen = np.zeros(uncoupled.shape), np.zeros(coupling.shape[1]), np.zeros(len(uncoupled))
    params, gain = trail[0].copy(), 0.0
    for sweep in range(1, len(trail)):
        for j in order:
            if sweep > 1 and params[j] == 0:  # the next round will tell whether it should come back
                continue
            first, last, k = starts[column_of[j]], starts[column_of[j] + 1], output_of[j]
            values, where = data[first:last], rows[first:last]
            slope = gradient[j] + _product(values, where, forces[k])
            if len(shared):
                slope -= _weighted_product(values, where, coupling[k], shared)
            for other in range(len(fallen)):
                slope -= with_intercepts[j, other] * fallen[other]
            before, best = params[j], _best(penalty, j, diagonal[j], params[j], slope)
            move = best - before
            if move == 0:
                continue
            params[j] = best
            gain -= move * (slope + diagonal[j] * move / 2 + penalty[0][j] * (best + before) / 2)
            gain -= penalty[1][j] * (abs(best) - abs(before))
            _add(values, where, move, uncoupled[k], forces[k])
            if len(shared):
                _add(values, where, move, coupling[k], shared)
            for other in range(len(fallen)):
                fallen[other] += centres[j, other] * move
        for j in order:
            trail[sweep, j] = params[j]
    return gain


@kernel
def moments(columns: tuple[Array, ...], h: Array, coupling: Array) -> tuple[Array, Array]:
    """For each coefficient: its line of the Hessian among the intercepts, and its own diagonal entry."""
    data, rows, starts, column_of, output_of = columns
    with_intercepts, squares = np.zeros((len(column_of), len(h))), np.zeros(len(column_of))
    for j in range(len(column_of)):
        first, last, k = starts[column_of[j]], starts[column_of[j] + 1], output_of[j]
        values, where, own = data[first:last], rows[first:last], h[k]
        for other in range(len(h) if coupling.shape[1] else 0):
            with_intercepts[j, other] = -_weighted_product(values, where, coupling[k], coupling[other])
        total, square = 0.0, 0.0
        for i in range(len(values)):
            term = values[i] * (own[where[i]] if len(where) else own[i])
            total, square = total + term, square + term * values[i]
        with_intercepts[j, k], squares[j] = total, square
    return with_intercepts, squares


@inner
def _product(values: Array, where: Array, vector: Array) -> float:
    product = 0.0
    if len(where):
        for i in range(len(values)):
            product += values[i] * vector[where[i]]
    else:
        for i in range(len(values)):
            product += values[i] * vector[i]
    return product


@inner
def _weighted_product(values: Array, where: Array, weights: Array, vector: Array) -> float:
    product = 0.0
    if len(where):
        for i in range(len(values)):
            product += values[i] * weights[where[i]] * vector[where[i]]
    else:
        for i in range(len(values)):
            product += values[i] * weights[i] * vector[i]
    return product


@inner
def _add(values: Array, where: Array, factor: float, weights: Array, vector: Array) -> None:
    if len(where):
        for i in range(len(values)):
            vector[where[i]] += factor * values[i] * weights[where[i]]
    else:
        for i in range(len(values)):
            vector[i] += factor * values[i] * weights[i]
