"""Coordinate descent on a quadratic model (Friedman, Hastie and Tibshirani 2010). `active_set` is its reference."""

from downslope.arrays import Array
from downslope.jit.compiled import inner, kernel


@inner
def _best(penalty: tuple[Array, ...], j: int, curvature: float, param: float, slope: float) -> float:
    """The minimum along one coordinate."""
    l2, l1, low, high = penalty
    pull = curvature * param - slope
    return min(max((pull - min(max(pull, -l1[j]), l1[j])) / (curvature + l2[j]), low[j]), high[j])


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
    columns: tuple[Array, Array, Array],
    curvatures: tuple[Array, Array, Array],
    penalty: tuple[Array, ...],
    gradient: Array,
    order: Array,
    params: Array,
    moves: Array,
) -> float:
    """One sweep for the Hessian Aᵀ A - coupling leanᵀ. Returns a lower bound on its gain.

    A is in CSC form, or dense with no `rows`. `gradient` is where the model began. `moves` has A times the way that
    `params` have come from there, and then lean times it.
    """
    (data, rows, starts), (diagonal, coupling, lean), gain = columns, curvatures, 0.0
    for j in order:
        values, where = data[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
        slope = gradient[j] - coupling[j] * moves[-1] + _product(values, where, moves)
        best = _best(penalty, j, diagonal[j], params[j], slope)
        move = best - params[j]
        if move != 0:
            params[j] = best
            gain += (diagonal[j] + penalty[0][j]) * move * move / 2
            moves[-1] += lean[j] * move
            _add(values, where, move, moves)
    return gain


@kernel
def weigh(columns: tuple[Array, Array, Array], roots: Array, weighed: Array, coupling: Array, squares: Array) -> None:
    """Multiply each row by its root. Sum each column's products with the roots, and its squares."""
    data, rows, starts = columns
    for j in range(len(squares)):
        values, where = data[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
        own, product, square = weighed[starts[j] : starts[j + 1]], 0.0, 0.0
        for i in range(len(values)):
            root = roots[where[i]] if len(where) else roots[i]
            own[i] = values[i] * root
            product, square = product + own[i] * root, square + own[i] * own[i]
        coupling[j], squares[j] = product, square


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
def _add(values: Array, where: Array, factor: float, vector: Array) -> None:
    if len(where):
        for i in range(len(values)):
            vector[where[i]] += factor * values[i]
    else:
        for i in range(len(values)):
            vector[i] += factor * values[i]
