"""Coordinate descent on a quadratic model (Friedman, Hastie and Tibshirani 2010). `active_set` is its reference."""

from downslope.arrays import Array
from downslope.models.compiled import kernel


@kernel
def coordinate_descent(
    hessian: Array, penalty: tuple[Array, ...], params: Array, gradient: Array, tolerance: float, most_sweeps: int
) -> bool:
    """Moves `params`, and the loss's `gradient` with them. Returns whether about `tolerance` is left to gain."""
    l2, l1, low, high = penalty
    previous = 0.0
    for _ in range(most_sweeps):
        gain = 0.0
        for j in range(len(params)):
            stiffness, pull = hessian[j, j] + l2[j], hessian[j, j] * params[j] - gradient[j]
            best = min(max((pull - min(max(pull, -l1[j]), l1[j])) / stiffness, low[j]), high[j])
            move, line = best - params[j], hessian[j]
            if move != 0:
                params[j] = best
                gain += stiffness * move * move / 2
                for other in range(len(params)):
                    gradient[other] += move * line[other]
        # Gains that fall by the factor r in a sweep have gain r / (1 - r) to come.
        if gain == 0 or (gain < tolerance and gain * gain < tolerance * (previous - gain)):
            return True
        previous = gain
    return False
