"""Coordinate descent on a quadratic model (Friedman, Hastie and Tibshirani 2010). `active_set` is its reference."""

import numpy as np

from downslope.arrays import Array
from downslope.models.compiled import inner, kernel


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
    curvatures: tuple[Array, Array, Array, Array],
    penalty: tuple[Array, ...],
    params: Array,
    gradient: Array,
    tolerance: float,
    most_sweeps: int,
) -> None:
    """The same for the Hessian Zᵀ h Z - coupling leanᵀ, with Z in CSC form. It is content with 99% of the gain."""
    (data, rows, starts), (h, diagonal, coupling, lean) = columns, curvatures
    forces, leaning, previous, total = np.zeros(len(h)), 0.0, 0.0, 0.0  # h Z move, and lean · move
    for _ in range(most_sweeps):
        gain = 0.0
        for j in range(len(params)):
            slope = gradient[j] - coupling[j] * leaning
            for place in range(starts[j], starts[j + 1]):
                slope += data[place] * forces[rows[place]]
            best = _best(penalty, j, diagonal[j], params[j], slope)
            move = best - params[j]
            if move != 0:
                params[j] = best
                gain += (diagonal[j] + penalty[0][j]) * move * move / 2
                leaning += lean[j] * move
                for place in range(starts[j], starts[j + 1]):
                    forces[rows[place]] += move * data[place] * h[rows[place]]
        total += gain
        if _is_done(gain, previous, max(tolerance, total / 100)):
            return
        previous = gain
