"""Solving with a symmetric matrix that is known only by its products with vectors."""

from collections.abc import Callable

import numpy as np

from downslope.arrays import EPSILON, Array


def conjugate_gradients(
    multiply: Callable[[Array], Array],
    target: Array,
    precondition: Callable[[Array], Array] | None = None,
    tolerance: float = 1e-8,
    most_steps: int = 2000,
    *,
    return_flat: bool = False,
) -> tuple[Array, bool]:
    """The x with H x = target, and whether it converged. `precondition` applies a rough inverse of H.

    It has converged when the residual is down to `tolerance` times the target, in the preconditioner's norm, and the
    steps have all but stopped adding to x·Hx: a small residual alone can hide a long way along a flat direction.

    A direction that doesn't curve upward ends it, unconverged. The result is then the solution so far, or at the first
    step the preconditioned target, so that x·target > 0 still holds. With `return_flat` it is that direction itself.
    """
    precondition = precondition or (lambda vector: vector)
    solution, residual = np.zeros(target.shape), target
    direction = precondition(residual)
    size = first_size = float(np.vdot(residual, direction))
    if size == 0:
        return solution, not target.any()
    energy = 0.0  # x·Hx
    for step in range(1, most_steps + 1):
        product = multiply(direction)
        curvature = float(np.vdot(direction, product))
        if not 0 < curvature < np.inf:
            return (direction.copy() if return_flat or step == 1 else solution), False
        length = size / curvature
        solution, residual = solution + length * direction, residual - length * product
        energy += (gain := length * size)
        preconditioned = precondition(residual)
        previous, size = size, float(np.vdot(residual, preconditioned))
        is_exact = abs(size) <= (4 * EPSILON) ** 2 * first_size
        if is_exact or (abs(size) <= tolerance**2 * first_size and step * gain <= tolerance**2 * energy):
            return solution, True
        direction = preconditioned + size / previous * direction
    return solution, False
