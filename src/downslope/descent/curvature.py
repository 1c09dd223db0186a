"""How sharply a cost bends, from its gradient alone."""

import math
from collections.abc import Callable

import numpy as np

from downslope.arrays import Array


def largest_curvature(gradient_at: Callable[[Array], Array], params: Array, rounds: int = 30) -> float:
    """Lanczos's method on the Hessian, whose product with a direction is the change of the gradient along it.

    Among the directions that it makes, the Hessian has three diagonals, and soon the same extreme eigenvalues.
    """
    with np.errstate(all="ignore"):
        gradient = gradient_at(params)
        direction = np.random.default_rng(0).normal(size=params.size).astype(params.dtype)
        direction /= np.linalg.norm(direction)
        reach = float(np.finfo(params.dtype).eps) ** 0.4 * (float(np.linalg.norm(params)) or 1.0)
        hessian, known, curvature = np.zeros((rounds + 1, rounds + 1)), 0 * direction, 0.0
        for count in range(1, min(rounds, params.size) + 1):
            change = (gradient_at(params + reach * direction) - gradient) / reach
            own = float(change @ direction)
            change = change - own * direction - known
            if not math.isfinite(rest := float(np.linalg.norm(change))):
                break
            hessian[count - 1, count - 1] = own
            hessian[count, count - 1] = hessian[count - 1, count] = rest
            # With the line that leads on to the next direction, this is how far the Hessian stretches any so far.
            previous, curvature = curvature, float(np.linalg.svd(hessian[: count + 1, :count], compute_uv=False)[0])
            if curvature - previous <= 1e-5 * curvature or rest <= 1e-5 * curvature:
                break
            known, direction = rest * direction, change / rest
    return curvature
